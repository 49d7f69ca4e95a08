// SPDX-License-Identifier: GPL-2.0-only
/*
 * What a host's programs ask of their sockets, for both families. These calls may
 * sleep, so they alone run outside an RCU read section and with bottom halves on.
 */

#include <linux/net.h>
#include <linux/slab.h>
#include <net/inet_sock.h>
#include <net/sock.h>
#include <net/tcp_states.h>

#include "clock.h"
#include "packets.h"

#define BACKLOG		16
#define BUFFER_BYTES	(KB_MAX_BATCH * PAGE_SIZE)	/* a whole batch may wait to be read */

/* One sampler's. Only TCP has @listener and @accepted. */
struct kb_sockets {
	struct socket *own;
	struct socket *listener;
	struct socket *accepted;
	u8 last_mac[ETH_ALEN];	/* that a datagram went to */
};

union endpoint {
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* With no @address, it is any of this machine's. Returns the endpoint's length. */
static int fill_endpoint(union endpoint *endpoint, const struct kb_flow *flow, const u8 *address,
			 __be16 port)
{
	*endpoint = (union endpoint){ .v6 = {} };
	if (kb_is_ipv4(flow->packet)) {
		endpoint->v4.sin_family = AF_INET;
		endpoint->v4.sin_port = port;
		if (address)
			memcpy(&endpoint->v4.sin_addr, address, sizeof(endpoint->v4.sin_addr));
		return sizeof(endpoint->v4);
	}
	endpoint->v6.sin6_family = AF_INET6;
	endpoint->v6.sin6_port = port;
	if (address)
		memcpy(&endpoint->v6.sin6_addr, address, sizeof(endpoint->v6.sin6_addr));
	return sizeof(endpoint->v6);
}

/* It is made as a program's would be, and no call on it waits for long. */
static int create(const struct kb_flow *flow, int type, struct socket **socket)
{
	int family = kb_is_ipv4(flow->packet) ? AF_INET : AF_INET6;
	int err = __sock_create(flow->net, family, type, 0, socket, false);
	struct sock *sk;

	if (err)
		return err;
	sk = (*socket)->sk;
	sk->sk_mark = flow->mark;
	sk->sk_rcvtimeo = HZ;
	sk->sk_sndtimeo = HZ;
	/* TCP then ends with a reset, or connections in TIME_WAIT would use up the ports. */
	sock_set_flag(sk, SOCK_LINGER);
	return 0;
}

static void release(struct socket **socket)
{
	if (*socket)
		sock_release(*socket);
	*socket = NULL;
}

static int create_bound(const struct kb_flow *flow, int type, struct socket **socket)
{
	union endpoint any;
	int len = fill_endpoint(&any, flow, NULL, 0);

	return create(flow, type, socket) ?: kernel_bind(*socket, (void *)&any, len);
}

static __be16 port_of(const struct socket *socket)
{
	return inet_sk(socket->sk)->inet_sport;
}

static int connect_to(struct socket *socket, const struct kb_flow *flow, const u8 *dst, __be16 port)
{
	union endpoint peer;
	int len = fill_endpoint(&peer, flow, dst, port);

	return kernel_connect(socket, (void *)&peer, len, 0);
}

/* A socket's first connect() only chooses its source, which ECMP's hash includes from then on. */
static int reconnect(struct socket *socket, const struct kb_flow *flow, const u8 *dst, __be16 port)
{
	int err = socket->sk->sk_state == TCP_ESTABLISHED ? 0 : connect_to(socket, flow, dst, port);

	return err ?: connect_to(socket, flow, dst, port);
}

/* With no @peer, the socket must be connected. */
static bool send(struct socket *socket, u32 number, union endpoint *peer, int peer_len)
{
	struct msghdr message = {
		.msg_name = peer, .msg_namelen = peer_len, .msg_flags = MSG_NOSIGNAL,
	};
	struct kb_payload payload = { .number = number };
	struct kvec data = { &payload, sizeof(payload) };

	return kernel_sendmsg(socket, &message, &data, 1, sizeof(payload)) == sizeof(payload);
}

static bool receive(struct socket *socket, u32 number, int flags)
{
	struct kb_payload payload;
	struct kvec data = { &payload, sizeof(payload) };
	struct msghdr message = {};
	int len = kernel_recvmsg(socket, &message, &data, 1, sizeof(payload), flags);

	return len == sizeof(payload) && payload.number == number;
}

static int open_udp(const struct kb_flow *flow)
{
	int err = create_bound(flow, SOCK_DGRAM, &flow->sockets->own);

	if (!err)
		flow->sockets->own->sk->sk_rcvbuf = BUFFER_BYTES;
	return err;
}

static int open_tcp(const struct kb_flow *flow)
{
	return create_bound(flow, SOCK_STREAM, &flow->sockets->listener) ?:
	       kernel_listen(flow->sockets->listener, BACKLOG);
}

/* After a failure too, the caller must call kb_sockets_close(). */
int kb_sockets_open(struct kb_flow *flow, const struct kb_function *function)
{
	flow->sockets = kcalloc(1, sizeof(*flow->sockets), GFP_KERNEL);
	return flow->sockets ? function->open(flow) : -ENOMEM;
}

static void hang_up(struct kb_sockets *sockets)
{
	release(&sockets->own);
	release(&sockets->accepted);
}

void kb_sockets_close(struct kb_flow *flow)
{
	if (!flow->sockets)
		return;
	hang_up(flow->sockets);
	release(&flow->sockets->listener);
	kfree(flow->sockets);
}

/*
 * A connected socket sends a whole batch to the first of its destinations. The hits are
 * all or none: so many datagrams must have left, and the sum of their hops must be right.
 */
static __always_inline u64 send_batch(const struct kb_flow *flow, struct kb_batch *batch,
				      bool connected)
{
	const size_t addr_len = kb_addr_len(flow->packet);
	const __be16 port = htons(KB_DISCARD_PORT);
	struct socket *socket = flow->sockets->own;
	struct kb_sent *sent = raw_cpu_ptr(&kb_sent);
	union endpoint peer;
	u64 start, ticks;
	u32 i;

	batch->hits = 0;
	if (connected && batch->size && reconnect(socket, flow, batch->dst, port))
		return 0;
	*sent = (struct kb_sent){};

	start = kb_start();
	for (i = 0; i < batch->size; i++) {
		if (connected)
			send(socket, i, NULL, 0);
		else
			send(socket, i, &peer,
			     fill_endpoint(&peer, flow, batch->dst + i * addr_len, port));
	}
	ticks = kb_stop() - start;

	for (i = 0; batch->hops && i < batch->size; i++)
		sent->hops -= batch->hops[connected ? 0 : i];
	if (sent->datagrams == batch->size && !(batch->hops && sent->hops))
		batch->hits = batch->size;
	memcpy(flow->sockets->last_mac, sent->mac, ETH_ALEN);
	return ticks;
}

/* The link counts on each CPU apart, so a batch during which the caller moved is sent again. */
static __always_inline u64 send_on_one_cpu(const struct kb_flow *flow, struct kb_batch *batch,
					   bool connected)
{
	u64 ticks;
	int cpu;

	do {
		cpu = raw_smp_processor_id();
		ticks = send_batch(flow, batch, connected);
	} while (cpu != raw_smp_processor_id());
	return ticks;
}

static u64 time_sendto(const struct kb_flow *flow, struct kb_batch *batch)
{
	return send_on_one_cpu(flow, batch, false);
}

static u64 time_send(const struct kb_flow *flow, struct kb_batch *batch)
{
	return send_on_one_cpu(flow, batch, true);
}

/* The packets come from the run's source, by its link, and are then read. */
static u64 time_receive(const struct kb_flow *flow, struct kb_batch *batch)
{
	struct kb_headers headers = {
		.frame = flow->traffic->frame, .src = flow->src,
		.sport = htons(KB_SOURCE_PORT), .dport = port_of(flow->sockets->own),
	};
	const size_t addr_len = kb_addr_len(flow->packet);
	struct sk_buff *packet;
	LIST_HEAD(packets);
	u32 i, hits = 0;
	u64 start, ticks;

	local_bh_disable();
	rcu_read_lock();
	for (i = 0; i < batch->size; i++) {
		memcpy(&headers.dst, batch->dst + i * addr_len, addr_len);
		packet = kb_make(flow, &headers, i);
		if (packet)
			list_add_tail(&packet->list, &packets);
	}

	start = kb_start();
	kb_receive_singly(&packets, false);
	rcu_read_unlock();
	local_bh_enable();
	for (i = 0; i < batch->size; i++)
		hits += receive(flow->sockets->own, i, MSG_DONTWAIT);
	ticks = kb_stop() - start;

	batch->hits = hits;
	return ticks;
}

/* Both ends are the sampler's own. After a failure too, the caller must hang up. */
static bool establish(const struct kb_flow *flow, const u8 *dst)
{
	struct kb_sockets *sockets = flow->sockets;

	return !create(flow, SOCK_STREAM, &sockets->own) &&
	       !connect_to(sockets->own, flow, dst, port_of(sockets->listener)) &&
	       !kernel_accept(sockets->listener, &sockets->accepted, 0);
}

static __always_inline bool connect_once(const struct kb_flow *flow, const u8 *dst,
					 unsigned long *token)
{
	bool established = establish(flow, dst);

	hang_up(flow->sockets);
	return established;
}

static u64 time_connect(const struct kb_flow *flow, struct kb_batch *batch)
{
	return __kb_time_loop(flow, batch, kb_addr_len(flow->packet), connect_once, false);
}

static __always_inline bool ask_once(const struct kb_flow *flow, const u8 *dst,
				     unsigned long *token)
{
	struct socket *client = flow->sockets->own, *server = flow->sockets->accepted;

	return send(client, 1, NULL, 0) && receive(server, 1, 0) &&
	       send(server, 2, NULL, 0) && receive(client, 2, 0);
}

/* One connection, to the first destination that takes it, serves the whole run. */
static u64 time_request(const struct kb_flow *flow, struct kb_batch *batch)
{
	if (batch->size && !flow->sockets->accepted && !establish(flow, batch->dst)) {
		hang_up(flow->sockets);
		batch->hits = 0;
		return 0;
	}
	return __kb_time_loop(flow, batch, kb_addr_len(flow->packet), ask_once, false);
}

static void answer_by(u64 (*time)(const struct kb_flow *flow, struct kb_batch *batch),
		      const struct kb_flow *flow, const u8 *dst, struct kb_answer *answer)
{
	struct kb_batch batch = { .dst = dst, .size = 1 };

	time(flow, &batch);
	answer->hit = batch.hits;
	answer->prefix_len = KB_PREFIX_UNKNOWN;
}

/* In the gateway's place it gives the MAC address that the datagram went to. */
static void note_gateway(const struct kb_flow *flow, struct kb_answer *answer)
{
	if (answer->hit)
		memcpy(answer->gateway, flow->sockets->last_mac, ETH_ALEN);
}

static void answer_sendto(const struct kb_flow *flow, const u8 *dst, struct kb_answer *answer)
{
	answer_by(time_sendto, flow, dst, answer);
	note_gateway(flow, answer);
}

static void answer_send(const struct kb_flow *flow, const u8 *dst, struct kb_answer *answer)
{
	answer_by(time_send, flow, dst, answer);
	note_gateway(flow, answer);
}

static void answer_receive(const struct kb_flow *flow, const u8 *dst, struct kb_answer *answer)
{
	answer_by(time_receive, flow, dst, answer);
}

static void answer_connect(const struct kb_flow *flow, const u8 *dst, struct kb_answer *answer)
{
	answer_by(time_connect, flow, dst, answer);
}

static void answer_request(const struct kb_flow *flow, const u8 *dst, struct kb_answer *answer)
{
	answer_by(time_request, flow, dst, answer);
}

const struct kb_function kb_udp_sendto = {
	.name = "udp_sendto",
	.level = KB_SOCKET,
	.open = open_udp,
	.time = time_sendto,
	.answer = answer_sendto,
};

const struct kb_function kb_udp_send = {
	.name = "udp_send",
	.level = KB_SOCKET,
	.open = open_udp,
	.time = time_send,
	.answer = answer_send,
};

const struct kb_function kb_udp_receive = {
	.name = "udp_receive",
	.level = KB_SOCKET,
	.receives = true,
	.open = open_udp,
	.time = time_receive,
	.answer = answer_receive,
};

const struct kb_function kb_tcp_connect = {
	.name = "tcp_connect",
	.level = KB_SOCKET,
	.open = open_tcp,
	.time = time_connect,
	.answer = answer_connect,
};

const struct kb_function kb_tcp_request = {
	.name = "tcp_request",
	.level = KB_SOCKET,
	.open = open_tcp,
	.time = time_request,
	.answer = answer_request,
};
