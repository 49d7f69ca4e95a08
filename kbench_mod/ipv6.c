// SPDX-License-Identifier: GPL-2.0-only
/* The IPv6 lookup functions. */

#include "clock.h"
#include "compat/ipv6.h"

/* A lookup writes into its flow, so each gets a new one. */
static __always_inline void fill(struct flowi6 *fl6, const struct kb_flow *flow, const u8 *dst)
{
	kb_clear(fl6, sizeof(*fl6));
	fl6->flowi6_oif = flow->oif;
	fl6->flowi6_mark = flow->mark;
	fl6->saddr = flow->src.v6;
	fl6->daddr = *(const struct in6_addr *)dst;
}

static void answer_with(struct kb_answer *answer, struct dst_entry *entry)
{
	struct rt6_info *rt = container_of(entry, struct rt6_info, dst);

	answer->hit = !entry->error;
	if (!answer->hit)
		return;
	memcpy(answer->gateway, &rt->rt6i_gateway, sizeof(rt->rt6i_gateway));
	answer->prefix_len = kb_rt6_prefix_len(rt);
}

#ifdef kb_fib6_lookup
/* It takes no reference. */
static __always_inline bool find_table(const struct kb_flow *flow, const u8 *dst,
				       struct fib6_result *res)
{
	int flags = ipv6_addr_any(&flow->src.v6) ? 0 : RT6_LOOKUP_F_HAS_SADDR;
	struct flowi6 fl6;

	fill(&fl6, flow, dst);
	fl6.flowi6_iif = flow->iif;
	kb_clear(res, sizeof(*res));
	return !kb_fib6_lookup(flow->net, flow->oif, &fl6, res, flags) && res->f6i &&
	       !(res->fib6_flags & RTF_REJECT);
}

static __always_inline bool lookup_table(const struct kb_flow *flow, const u8 *dst,
					 unsigned long *token)
{
	struct fib6_result res;
	bool hit = find_table(flow, dst, &res);

	*token = (unsigned long)res.nh;
	return hit;
}

static u64 time_table(const struct kb_flow *flow, struct kb_batch *batch)
{
	return kb_time_loop(flow, batch, sizeof(struct in6_addr), lookup_table);
}

static void answer_table(const struct kb_flow *flow, const u8 *dst, struct kb_answer *answer)
{
	struct fib6_result res;

	answer->hit = find_table(flow, dst, &res);
	if (!answer->hit)
		return;
	answer->prefix_len = res.f6i->fib6_dst.plen;
	memcpy(answer->gateway, &res.nh->fib_nh_gw6, sizeof(struct in6_addr));
}
#endif

static const struct kb_function table_function = {
	.name = "fib6_lookup",
	.level = KB_TABLE,
#ifdef kb_fib6_lookup
	.time = time_table,
	.answer = answer_table,
#else
	.unavailable = KB_NO_FIB6_LOOKUP,
#endif
};

/* The caller releases the dst. */
static __always_inline struct dst_entry *find_output(const struct kb_flow *flow, const u8 *dst)
{
	struct flowi6 fl6;

	fill(&fl6, flow, dst);
	return ip6_route_output_flags(flow->net, NULL, &fl6, 0);
}

static __always_inline bool lookup_output(const struct kb_flow *flow, const u8 *dst,
					  unsigned long *token)
{
	struct dst_entry *entry = find_output(flow, dst);
	bool hit = !entry->error;

	*token = (unsigned long)entry;
	dst_release(entry);
	return hit;
}

static u64 time_output(const struct kb_flow *flow, struct kb_batch *batch)
{
	return kb_time_loop(flow, batch, sizeof(struct in6_addr), lookup_output);
}

static void answer_output(const struct kb_flow *flow, const u8 *dst, struct kb_answer *answer)
{
	struct dst_entry *entry = find_output(flow, dst);

	answer_with(answer, entry);
	dst_release(entry);
}

static const struct kb_function output_function = {
	.name = "ip6_route_output_flags",
	.level = KB_OUTPUT,
	.time = time_output,
	.answer = answer_output,
};

#ifndef KB_NO_INPUT_LOOKUP
/* As ip6_route_input() calls it, which few kernels export. */
static __always_inline struct dst_entry *find_input(const struct kb_flow *flow, const u8 *dst)
{
	struct sk_buff *packet = flow->packet;
	struct flowi6 fl6;

	fill(&fl6, flow, dst);
	fl6.flowi6_iif = flow->iif;
	fl6.flowi6_proto = IPPROTO_UDP;
	ipv6_hdr(packet)->daddr = *(const struct in6_addr *)dst;	/* ECMP hashes the header */
	return ip6_route_input_lookup(flow->net, packet->dev, &fl6, packet,
				      RT6_LOOKUP_F_HAS_SADDR | RT6_LOOKUP_F_DST_NOREF);
}

static __always_inline bool lookup_input(const struct kb_flow *flow, const u8 *dst,
					 unsigned long *token)
{
	struct dst_entry *entry = find_input(flow, dst);
	bool hit = !entry->error;

	*token = (unsigned long)entry;
	kb_input_done(entry);
	return hit;
}

static u64 time_input(const struct kb_flow *flow, struct kb_batch *batch)
{
	return kb_time_loop(flow, batch, sizeof(struct in6_addr), lookup_input);
}

static void answer_input(const struct kb_flow *flow, const u8 *dst, struct kb_answer *answer)
{
	struct dst_entry *entry = find_input(flow, dst);

	answer_with(answer, entry);
	kb_input_done(entry);
}
#endif

static const struct kb_function input_function = {
	.name = "ip6_route_input_lookup",
	.level = KB_INPUT,
#ifndef KB_NO_INPUT_LOOKUP
	.time = time_input,
	.answer = answer_input,
#else
	.unavailable = KB_NO_INPUT_LOOKUP,
#endif
};

static const struct kb_function *const functions[] =
	KB_FUNCTIONS(&output_function, &table_function, &input_function);

static void put_header(struct sk_buff *packet, const union kb_addr *src)
{
	struct ipv6hdr *header = skb_put_zero(packet, sizeof(*header));

	packet->protocol = htons(ETH_P_IPV6);
	header->version = 6;
	header->payload_len = htons(KB_UDP_BYTES);
	header->nexthdr = IPPROTO_UDP;
	header->saddr = src->v6;
}

struct kb_family kb_ipv6 = {
	.name = "ipv6",
	.addr_len = sizeof(struct in6_addr),
	/* 2000::/3, all global unicast */
	.default_start.v6.s6_addr = { 0x20 },
	.default_end.v6.s6_addr = { 0x3f, [1 ... 15] = 0xff },
	.functions = functions,
	.put_header = put_header,
};
