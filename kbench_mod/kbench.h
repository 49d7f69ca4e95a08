/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef _KBENCH_H
#define _KBENCH_H

#include <linux/in6.h>
#include <linux/if_ether.h>
#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/netdevice.h>
#include <linux/seq_file.h>
#include <linux/types.h>
#include <linux/udp.h>

#include "compat/compat.h"

#define KB_MAX_COUNT		1000000
#define KB_MAX_WARMUP		100
#define KB_MAX_BATCH		1024
#define KB_MAX_DESTINATIONS	BIT(23)
#define KB_MAX_READERS		256
#define KB_MAX_SOURCES		65536
#define KB_MAX_TAGS		2

#define KB_SOURCE_PORT		49152
#define KB_DISCARD_PORT		9

/*
 * Figures are fixed-point, in 1/KB_ONE of the unit. Samples are rounded to
 * KB_SAMPLE_STEP, which leaves room for every statistic of them to be exact.
 */
#define KB_ONE			100000
#define KB_SAMPLE_STEP		100

union kb_addr {
	__be32 v4;
	struct in6_addr v6;
};

/* Which of a flow's packets are timed. */
enum kb_flows {
	KB_UNANSWERED,	/* those of a flow that never gets a reply */
	KB_ESTABLISHED,	/* those of a flow that has had one */
	KB_REPLIES,	/* those that come back */
	KB_NEW,		/* the first, after which the flow is forgotten */
};

/* A VLAN's tag, as it stands in a frame. */
struct kb_tag {
	__be16 proto;
	__be16 tci;
};

/* How a packet arrives. A link with no link header needs only @ifindex. */
struct kb_frame {
	int ifindex;
	u8 dest[ETH_ALEN];
	u8 source[ETH_ALEN];
	u32 nr_tags;
	struct kb_tag tags[KB_MAX_TAGS];	/* the outer one first */
};

/* All that tells one whole packet from another. */
struct kb_headers {
	struct kb_frame frame;
	union kb_addr src;
	union kb_addr dst;
	__be16 sport;
	__be16 dport;
};

/* What a run's whole packets share. */
struct kb_traffic {
	enum kb_flows flows;
	u32 src_count;
	struct kb_frame frame;
};

/* What a lookup is given, apart from its destination. */
struct kb_flow {
	struct net *net;
	union kb_addr src;
	u32 mark;
	int iif;
	int oif;
	struct sk_buff *packet;	/* for the input path; each reader has its own */
	const struct kb_traffic *traffic;	/* for whole packets */
	struct kb_headers *reply;	/* under KB_REPLIES, where an answer leaves its reply */
	struct kb_sockets *sockets;	/* for calls on them; each reader has its own */
};

/* A packet ends with this, by which it is known whatever was put in front of it. */
struct kb_payload {
	u32 owner;	/* a hash of its buffer's address */
	u32 number;	/* in its batch */
} __packed;

#define KB_UDP_BYTES	(sizeof(struct udphdr) + sizeof(struct kb_payload))

/* How much of the stack a function covers. */
enum kb_level {
	KB_CONTROL,
	KB_TABLE,	/* rules and tables: no path is picked, and no dst is made */
	KB_OUTPUT,	/* what a packet sent from this machine needs */
	KB_INPUT,	/* what a packet that is forwarded needs */
	KB_PACKET,	/* all of forwarding, from the receive path to the outgoing link */
	KB_SOCKET,	/* a program's call on a socket, with all that follows from it */
};

#define KB_PREFIX_UNKNOWN	0xff
#define KB_ANSWER_IFINDEX	8	/* where in a packet's gateway its outgoing link is */

/* One record of the "answers" file. */
struct kb_answer {
	u8 gateway[16];
	u8 hit;
	u8 prefix_len;
};

/* One sample: @size lookups of consecutive packed addresses. */
struct kb_batch {
	const u8 *dst;
	u32 size;
	bool dependent;
	void *memory;	/* a control's own */
	const u32 *hops;	/* of packets: as in struct kb_list, or NULL */
	const struct kb_headers *replies;	/* the same. They are sent in place of @dst */
	u32 hits;	/* out */
};

/**
 * struct kb_function - something that can be timed
 * @name: its name in the "function" file
 * @level: how much of the stack it covers
 * @receives: at KB_SOCKET, whether packets come in for it
 * @open: at KB_SOCKET, makes one sampler's sockets
 * @unavailable: why this kernel cannot offer it, or NULL
 * @refusal: optional. Says why it cannot look this flow up, or returns NULL.
 * @time: runs a batch and returns its TSC ticks. The loop is inside, so that
 *	  no indirect call is timed.
 * @answer: one untimed lookup. NULL for a control, which has no destinations.
 * @memory_size: of the zeroed memory that a control wants in each batch
 * @fill: optional. Prepares that memory.
 *
 * @refusal, @time and @answer are called in an RCU read section with bottom
 * halves off, as forwarding is. At KB_SOCKET they are not, and may sleep.
 */
struct kb_function {
	const char *name;
	enum kb_level level;
	bool receives;
	int (*open)(const struct kb_flow *flow);
	const char *unavailable;
	const char *(*refusal)(const struct kb_flow *flow);
	u64 (*time)(const struct kb_flow *flow, struct kb_batch *batch);
	void (*answer)(const struct kb_flow *flow, const u8 *dst,
		       struct kb_answer *answer);
	size_t memory_size;
	void (*fill)(u8 *memory, size_t size);
};

/* The end of a MAC address, which tells one gateway from another. */
static inline u32 kb_hop(const u8 *mac)
{
	u32 hop;

	memcpy(&hop, mac + ETH_ALEN - sizeof(hop), sizeof(hop));
	return hop;
}

/* Packed addresses of one family, in memory from kb_alloc(). */
struct kb_list {
	u8 *addrs;
	u32 len;
	u32 *hops;	/* for packets: the end of the MAC address that each must go to */
	struct kb_headers *replies;	/* under KB_REPLIES: what each sends back */
};

struct kb_settings {
	const struct kb_function *function;
	u32 count;
	u32 warmup;
	u32 rewarm;
	u32 batch;
	u32 mark;
	u32 dependent;
	u32 time_misses;
	u32 readers;
	u32 writer;
	u32 modelled;
	u32 table;
	u32 src_count;
	enum kb_flows flows;
	union kb_addr src;
	union kb_addr dst_start;
	union kb_addr dst_end;
	char iif[IFNAMSIZ];
	char oif[IFNAMSIZ];
	struct kb_list list;	/* replaces the range, unless empty */
	int list_error;	/* that ended the last upload */
};

/* Of the samples that no interrupt fell into. */
struct kb_total {
	s64 sum;
	u32 count;
};

/* Immutable once published; each open file holds a reference. */
struct kb_result {
	struct kref ref;
	s64 *samples;		/* in the order taken */
	s64 *sorted;
	u32 nr_samples;
	struct kb_total total;
	struct kb_answer *answers;
	u32 nr_answers;
};

/**
 * struct kb_family - IPv4 or IPv6, and its debugfs folder
 * @name: the folder's name
 * @addr_len: bytes in an address
 * @default_start: where the range of destinations starts by default
 * @default_end: where it ends
 * @functions: NULL-terminated; the first is the default
 * @put_header: starts a packet from @src, to be followed by KB_UDP_BYTES
 * @settings: under kb_lock
 * @uploaded: an upload that was closed and is yet to be adopted, or NULL
 * @last: the last run's result or NULL, under kb_lock
 */
struct kb_family {
	const char *name;
	u32 addr_len;
	union kb_addr default_start;
	union kb_addr default_end;
	const struct kb_function *const *functions;
	void (*put_header)(struct sk_buff *packet, const union kb_addr *src);
	struct kb_settings settings;
	struct kb_upload *uploaded;
	struct kb_result *last;
};

/* What an open "slices" file keeps from its first run, for those that follow. */
struct kb_series {
	struct kb_settings settings;
	struct kb_list timed;
	u32 next;
	bool started;
};

/* What one read of "run" prints. */
struct kb_text {
	int error;
	size_t len;
	char buf[1024 + 32 * KB_MAX_READERS];
};

#define kb_printf(text, ...) ({						\
	struct kb_text *__t = (text);					\
									\
	__t->len += scnprintf(__t->buf + __t->len,			\
			      sizeof(__t->buf) - __t->len, __VA_ARGS__);	\
})

/* Held for a whole run, so that two runs never disturb each other. */
extern struct mutex kb_lock;

extern struct kb_family kb_ipv4, kb_ipv6;
extern const struct kb_function kb_chain_256, kb_chain_512, kb_chase_16k, kb_chase_256k,
				kb_chase_16m, kb_locks_16, kb_shared_line, kb_own_line,
				kb_loop_8, kb_loop_64, kb_fences_16, kb_divisions_16,
				kb_indirect_16, kb_receive, kb_receive_list, kb_udp_sendto,
				kb_udp_send, kb_udp_receive, kb_tcp_connect, kb_tcp_request;

/* A family's functions: its own, those of whole packets and of sockets, and the controls. */
#define KB_FUNCTIONS(...) {							\
	__VA_ARGS__, &kb_receive, &kb_receive_list,				\
	&kb_udp_sendto, &kb_udp_send, &kb_udp_receive, &kb_tcp_connect,		\
	&kb_tcp_request, &kb_chain_256, &kb_chain_512, &kb_chase_16k,		\
	&kb_chase_256k, &kb_chase_16m, &kb_locks_16, &kb_shared_line,		\
	&kb_own_line, &kb_loop_8, &kb_loop_64, &kb_fences_16,			\
	&kb_divisions_16, &kb_indirect_16, NULL					\
}

/* alloc.c */
void *kb_alloc(size_t n, size_t size);

/* ballast.c */
void kb_ballast_create_file(struct dentry *dir);

/* destinations.c */
bool kb_addr_parse(const struct kb_family *family, const char *text, void *addr);
int kb_destinations(const struct kb_family *family, struct kb_list *list);
void kb_list_free(struct kb_list *list);
void kb_destinations_adopt(struct kb_family *family);
void kb_destinations_forget(struct kb_family *family);
void kb_destinations_create_file(struct kb_family *family, struct dentry *dir);

/* ipv6_tree.c */
void kb_ipv6_tree_create_files(struct dentry *dir);

/* links.c */
int kb_link_register(void);
void kb_link_unregister(void);

/* measure.c */
int kb_measure(struct kb_family *family, struct kb_series *series, struct kb_text *out);

/* namespaces.c */
void kb_namespaces_create_file(struct dentry *dir);

/* operations.c */
void kb_operations_create_files(struct dentry *dir);

/* output.c */
void kb_output_create_files(struct kb_family *family, struct dentry *dir);

/* result.c */
void kb_result_put(struct kb_result *result);
void kb_result_publish(struct kb_family *family, struct kb_result *result);

/* settings.c */
void kb_settings_reset(struct kb_family *family);
void kb_settings_create_files(struct kb_family *family, struct dentry *dir);

/* stats.c */
#define KB_FIGURE_LEN 32
const char *kb_figure(char buf[KB_FIGURE_LEN], s64 value);
void kb_sort(s64 *values, u32 n);
s64 kb_percentile(const s64 *sorted, u32 n, u32 percent);
int kb_stats_print(const struct kb_result *result, struct kb_text *out);

/* wire.c */
void kb_wire_create_file(struct dentry *dir);

/* writer.c */
void kb_writer_create_file(struct dentry *dir);

#endif /* _KBENCH_H */
