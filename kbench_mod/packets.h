/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files that make, forward and catch whole packets share. */
#ifndef _KBENCH_PACKETS_H
#define _KBENCH_PACKETS_H

#include <linux/netdevice.h>
#include <linux/percpu.h>
#include <linux/skbuff.h>

#include "run.h"

/* The datagrams that sockets have sent by the module's links, on one CPU. */
struct kb_sent {
	u32 datagrams;
	u32 hops;	/* the sum of theirs */
	u8 mac[ETH_ALEN];	/* that the last went to */
};

/* conntrack.c */
bool kb_opened_flow(const struct sk_buff *packet);
int kb_conntrack_get(void);
void kb_conntrack_put(void);
void kb_end_flow(struct sk_buff *packet);

/* frames.c */
int kb_frame_for(struct net_device *dev, struct kb_frame *frame);
struct sk_buff *kb_make(const struct kb_flow *flow, const struct kb_headers *headers, u32 number);
bool kb_was_forwarded(const struct sk_buff *packet, const struct sk_buff *model, u32 *number);
bool kb_reply_to(const struct sk_buff *packet, const struct sk_buff *model,
		 struct kb_headers *reply);

/* links.c */
DECLARE_PER_CPU(struct sk_buff_head *, kb_caught);	/* where a batch gathers, or NULL */
DECLARE_PER_CPU(struct kb_sent, kb_sent);
bool kb_is_own_ethernet(const struct net_device *dev);
int kb_confine(struct kb_run *run);
void kb_release(void);

/* wire.c */
bool kb_wire_take(struct sk_buff *packet);

static inline bool kb_is_ipv4(const struct sk_buff *packet)
{
	return packet->protocol == htons(ETH_P_IP);
}

static inline size_t kb_addr_len(const struct sk_buff *packet)
{
	return kb_is_ipv4(packet) ? sizeof(__be32) : sizeof(struct in6_addr);
}

/* With @dependent, a fence keeps the CPU from starting on a packet before the last is done. */
static __always_inline void kb_receive_singly(struct list_head *packets, bool dependent)
{
	struct sk_buff *packet, *next;

	list_for_each_entry_safe(packet, next, packets, list) {
		skb_list_del_init(packet);
		netif_receive_skb(packet);
		if (dependent)
			asm volatile("lfence");
	}
}

#endif /* _KBENCH_PACKETS_H */
