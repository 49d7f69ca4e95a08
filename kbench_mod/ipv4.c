// SPDX-License-Identifier: GPL-2.0-only
/* The IPv4 lookup functions. */

#include <linux/inetdevice.h>
#include <linux/ip.h>

#include "clock.h"
#include "compat/ipv4.h"

/* A lookup writes into its flow, so each gets a new one. */
static __always_inline void fill(struct flowi4 *fl4, const struct kb_flow *flow, const u8 *dst)
{
	kb_clear(fl4, sizeof(*fl4));
	fl4->flowi4_iif = flow->iif;
	fl4->flowi4_oif = flow->oif;
	fl4->flowi4_mark = flow->mark;
	fl4->saddr = flow->src.v4;
	fl4->daddr = *(const __be32 *)dst;
}

static void set_gateway(struct kb_answer *answer, u8 family, const void *gateway)
{
	if (family == AF_INET)
		memcpy(answer->gateway, gateway, sizeof(__be32));
	else if (family == AF_INET6)
		memcpy(answer->gateway, gateway, sizeof(struct in6_addr));
}

/* An rtable belongs to a next hop, and holds no prefix. */
static void answer_with(struct kb_answer *answer, const struct rtable *rt)
{
	answer->hit = true;
	answer->prefix_len = KB_PREFIX_UNKNOWN;
	set_gateway(answer, kb_rt_gateway_family(rt), kb_rt_gateway(rt));
}

/* It takes no reference. */
static __always_inline bool find_table(const struct kb_flow *flow, const u8 *dst,
				       struct fib_result *res)
{
	struct flowi4 fl4;

	fill(&fl4, flow, dst);
	return !fib_lookup(flow->net, &fl4, res, 0);
}

static __always_inline bool lookup_table(const struct kb_flow *flow, const u8 *dst,
					 unsigned long *token)
{
	struct fib_result res;

	if (!find_table(flow, dst, &res))
		return false;
	*token = (unsigned long)kb_next_hop(&res);
	return true;
}

static u64 time_table(const struct kb_flow *flow, struct kb_batch *batch)
{
	return kb_time_loop(flow, batch, sizeof(__be32), lookup_table);
}

static void answer_table(const struct kb_flow *flow, const u8 *dst, struct kb_answer *answer)
{
	struct fib_result res;

	answer->hit = find_table(flow, dst, &res);
	if (!answer->hit)
		return;
	answer->prefix_len = res.prefixlen;
	set_gateway(answer, kb_fib_gateway_family(&res), kb_fib_gateway(&res));
}

static const struct kb_function table_function = {
	.name = "fib_lookup",
	.level = KB_TABLE,
	.time = time_table,
	.answer = answer_table,
};

/* The caller releases the rtable. */
static __always_inline struct rtable *find_output(const struct kb_flow *flow, const u8 *dst)
{
	struct flowi4 fl4;

	fill(&fl4, flow, dst);
	fl4.flowi4_flags = FLOWI_FLAG_ANYSRC;	/* as in IPv6, src need not be this machine's */
	return ip_route_output_flow(flow->net, &fl4, NULL);
}

static __always_inline bool lookup_output(const struct kb_flow *flow, const u8 *dst,
					  unsigned long *token)
{
	struct rtable *rt = find_output(flow, dst);

	*token = (unsigned long)rt;
	if (IS_ERR(rt))
		return false;
	ip_rt_put(rt);
	return true;
}

static u64 time_output(const struct kb_flow *flow, struct kb_batch *batch)
{
	return kb_time_loop(flow, batch, sizeof(__be32), lookup_output);
}

static void answer_output(const struct kb_flow *flow, const u8 *dst, struct kb_answer *answer)
{
	struct rtable *rt = find_output(flow, dst);

	if (IS_ERR(rt))
		return;
	answer_with(answer, rt);
	ip_rt_put(rt);
}

static const struct kb_function output_function = {
	.name = "ip_route_output_flow",
	.level = KB_OUTPUT,
	.time = time_output,
	.answer = answer_output,
};

/* Leaves its result on the packet, even for a miss. The caller drops it. */
static __always_inline bool find_input(const struct kb_flow *flow, const u8 *dst)
{
	struct sk_buff *packet = flow->packet;
	__be32 daddr = *(const __be32 *)dst;

	ip_hdr(packet)->daddr = daddr;	/* ECMP hashes the header */
	return !ip_route_input_noref(packet, daddr, flow->src.v4, 0, packet->dev) &&
	       !skb_dst(packet)->error;
}

static __always_inline bool lookup_input(const struct kb_flow *flow, const u8 *dst,
					 unsigned long *token)
{
	bool hit = find_input(flow, dst);

	*token = flow->packet->_skb_refdst;
	skb_dst_drop(flow->packet);
	return hit;
}

static u64 time_input(const struct kb_flow *flow, struct kb_batch *batch)
{
	return kb_time_loop(flow, batch, sizeof(__be32), lookup_input);
}

static void answer_input(const struct kb_flow *flow, const u8 *dst, struct kb_answer *answer)
{
	if (find_input(flow, dst))
		answer_with(answer, skb_rtable(flow->packet));
	skb_dst_drop(flow->packet);
}

/* Either would turn every lookup into a miss. */
static const char *refuse_input(const struct kb_flow *flow)
{
	struct in_device *in = __in_dev_get_rcu(flow->packet->dev);

	if (!flow->src.v4)
		return "a packet from 0.0.0.0 is not forwarded: set src";
	if (!in || !IN_DEV_FORWARD(in))
		return "iif does not forward: run sysctl net.ipv4.ip_forward=1";
	return NULL;
}

static const struct kb_function input_function = {
	.name = "ip_route_input_noref",
	.level = KB_INPUT,
	.refusal = refuse_input,
	.time = time_input,
	.answer = answer_input,
};

static const struct kb_function *const functions[] =
	KB_FUNCTIONS(&table_function, &output_function, &input_function);

static void put_header(struct sk_buff *packet, const union kb_addr *src)
{
	struct iphdr *header = skb_put_zero(packet, sizeof(*header));

	packet->protocol = htons(ETH_P_IP);
	header->version = 4;
	header->ihl = sizeof(*header) / 4;
	header->tot_len = htons(sizeof(*header) + KB_UDP_BYTES);
	header->protocol = IPPROTO_UDP;
	header->saddr = src->v4;
}

struct kb_family kb_ipv4 = {
	.name = "ipv4",
	.addr_len = sizeof(__be32),
	.default_start.v4 = cpu_to_be32(0x01000000),	/* 1.0.0.0 */
	.default_end.v4 = cpu_to_be32(0xdfffffff),	/* 223.255.255.255 */
	.functions = functions,
	.put_header = put_header,
};
