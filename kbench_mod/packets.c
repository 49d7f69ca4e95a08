// SPDX-License-Identifier: GPL-2.0-only
/*
 * Whole packets, for both families. They are made before the timed region, and
 * leave by one of the module's links, which hands them back to be checked after it.
 */

#include <linux/jhash.h>

#include "clock.h"
#include "packets.h"

/* Flows go to QUIC's port, which more firewalls let out than any other of UDP. */
#define FLOW_PORT	443

/* What is known of the last packet of a batch that was forwarded. */
struct departure {
	u8 mac[ETH_ALEN];
	int ifindex;
	struct kb_headers *reply;	/* optional. Its ifindex stays 0 if there can be none */
};

int kb_packets_begin(struct kb_run *run)
{
	struct net_device *dev;
	int err;

	run->traffic.flows = run->settings->flows;
	run->traffic.src_count = run->settings->src_count;
	run->flow.traffic = &run->traffic;
	if (run->settings->function->level == KB_SOCKET &&
	    (run->traffic.flows != KB_UNANSWERED || run->settings->time_misses))
		return kb_refuse(run, -EINVAL,
				 "flows and time_misses are not for sockets: reset them");
	if (run->traffic.flows != KB_UNANSWERED && run->settings->time_misses)
		return kb_refuse(run, -EINVAL, "a miss opens no flow: clear time_misses");

	rcu_read_lock();
	dev = dev_get_by_index_rcu(run->flow.net, run->flow.iif);
	err = dev ? kb_frame_for(dev, &run->traffic.frame) : 0;
	rcu_read_unlock();
	if (err)
		return kb_refuse(run, err, "iif lies on over %d VLANs: set another", KB_MAX_TAGS);

	err = kb_confine(run);
	if (!err && run->traffic.flows == KB_NEW && kb_conntrack_get()) {
		kb_release();
		return kb_refuse(run, -EOPNOTSUPP, "new flows need conntrack: load nf_conntrack");
	}
	return err;
}

void kb_packets_end(struct kb_run *run)
{
	if (run->traffic.flows == KB_NEW)
		kb_conntrack_put();
	kb_release();
}

/*
 * Each destination has its own source, which is the same in every run. A new
 * flow's port is used by no other packet of its batch, and by no established flow.
 */
static void fill(struct kb_headers *headers, const struct kb_flow *flow, const u8 *dst, u32 number)
{
	const struct kb_traffic *traffic = flow->traffic;
	size_t addr_len = kb_addr_len(flow->packet);

	headers->frame = traffic->frame;
	headers->src = flow->src;
	be32_add_cpu(&headers->src.v6.s6_addr32[addr_len / sizeof(__be32) - 1],
		     jhash(dst, addr_len, 0) % traffic->src_count);
	memcpy(&headers->dst, dst, addr_len);
	headers->sport = htons(KB_SOURCE_PORT + (traffic->flows == KB_NEW ? 1 + number : 0));
	headers->dport = htons(traffic->flows == KB_UNANSWERED ? KB_DISCARD_PORT : FLOW_PORT);
}

/* Each link's packets stay together, as they do when the links are polled in turn. */
static void enqueue(struct sk_buff *packet, struct list_head *packets)
{
	struct sk_buff *other;

	list_for_each_entry_reverse(other, packets, list) {
		if (other->dev == packet->dev) {
			list_add(&packet->list, &other->list);
			return;
		}
	}
	list_add_tail(&packet->list, packets);
}

static void make_batch(const struct kb_flow *flow, const struct kb_batch *batch,
		       struct list_head *packets)
{
	struct kb_headers headers;
	struct sk_buff *packet;
	u32 i;

	for (i = 0; i < batch->size; i++) {
		if (batch->replies)
			headers = batch->replies[i];
		else
			fill(&headers, flow, batch->dst + i * kb_addr_len(flow->packet), i);
		packet = kb_make(flow, &headers, i);
		if (packet)
			enqueue(packet, packets);
	}
}

/* A packet that conntrack takes for another kind than the one that is timed costs another sum. */
static bool is_of_kind(const struct sk_buff *packet, enum kb_flows flows)
{
	return flows == KB_UNANSWERED || kb_opened_flow(packet) == (flows == KB_NEW);
}

static void note_departure(const struct sk_buff *packet, const struct sk_buff *model,
			   struct departure *last)
{
	if (packet->dev->hard_header_len)
		memcpy(last->mac, packet->data, ETH_ALEN);
	else
		memset(last->mac, 0, ETH_ALEN);
	last->ifindex = packet->dev->ifindex;
	if (last->reply && !kb_reply_to(packet, model, last->reply))
		last->reply->frame.ifindex = 0;
}

/* Counts the packets that left as they should, and frees all. */
static void account(struct sk_buff_head *queue, const struct kb_flow *flow,
		    struct kb_batch *batch, struct departure *last)
{
	enum kb_flows flows = flow->traffic->flows;
	struct sk_buff *packet;
	u32 number;

	batch->hits = 0;
	while ((packet = __skb_dequeue(queue))) {
		if (kb_was_forwarded(packet, flow->packet, &number)) {
			note_departure(packet, flow->packet, last);
			batch->hits += number < batch->size && is_of_kind(packet, flows) &&
				       (!batch->hops || batch->hops[number] == kb_hop(last->mac));
			if (flows == KB_NEW && kb_opened_flow(packet))
				kb_end_flow(packet);
		}
		dev_consume_skb_any(packet);
	}
}

static __always_inline u64 forward(const struct kb_flow *flow, struct kb_batch *batch, bool listed,
				   struct departure *last)
{
	const bool dependent = batch->dependent;
	struct sk_buff_head queue;
	LIST_HEAD(packets);
	u64 start, ticks;

	make_batch(flow, batch, &packets);
	__skb_queue_head_init(&queue);
	this_cpu_write(kb_caught, &queue);

	start = kb_start();
	if (listed)
		netif_receive_skb_list(&packets);
	else
		kb_receive_singly(&packets, dependent);
	ticks = kb_stop() - start;

	this_cpu_write(kb_caught, NULL);
	account(&queue, flow, batch, last);
	return ticks;
}

static u64 time_packets(const struct kb_flow *flow, struct kb_batch *batch)
{
	struct departure last = {};

	return forward(flow, batch, false, &last);
}

static u64 time_list(const struct kb_flow *flow, struct kb_batch *batch)
{
	struct departure last = {};

	return forward(flow, batch, true, &last);
}

/* Sends a packet to @dst, or else @reply, and returns whether it is a hit. */
static bool send_one(const struct kb_flow *flow, const u8 *dst, const struct kb_headers *reply,
		     struct departure *last)
{
	struct kb_batch batch = { .dst = dst, .replies = reply, .size = 1 };

	forward(flow, &batch, false, last);
	return batch.hits == 1;
}

/*
 * Opens the flow, answers it, and then sends a packet of the kind that is timed.
 * A flowtable has taken the flow over by then.
 */
static bool establish(const struct kb_flow *flow, const u8 *dst, struct departure *last)
{
	struct kb_headers reply = {};
	struct departure first = { .reply = &reply };

	send_one(flow, dst, NULL, &first);
	if (reply.frame.ifindex)
		send_one(flow, NULL, &reply, last);
	if (flow->traffic->flows == KB_ESTABLISHED)
		return send_one(flow, dst, NULL, last);
	*flow->reply = reply;
	return reply.frame.ifindex && send_one(flow, NULL, &reply, last);
}

/* In the gateway's place it gives the MAC address that the packet went to, and its link. */
static void answer_packet(const struct kb_flow *flow, const u8 *dst, struct kb_answer *answer)
{
	enum kb_flows flows = flow->traffic->flows;
	struct departure last = {};

	if (flows == KB_ESTABLISHED || flows == KB_REPLIES)
		answer->hit = establish(flow, dst, &last);
	else
		answer->hit = send_one(flow, dst, NULL, &last);
	answer->prefix_len = KB_PREFIX_UNKNOWN;
	memcpy(answer->gateway, last.mac, ETH_ALEN);
	memcpy(answer->gateway + KB_ANSWER_IFINDEX, &last.ifindex, sizeof(last.ifindex));
}

const struct kb_function kb_receive = {
	.name = "netif_receive_skb",
	.level = KB_PACKET,
	.time = time_packets,
	.answer = answer_packet,
};

const struct kb_function kb_receive_list = {
	.name = "netif_receive_skb_list",
	.level = KB_PACKET,
	.time = time_list,
	.answer = answer_packet,
};
