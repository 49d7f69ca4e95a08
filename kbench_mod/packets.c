// SPDX-License-Identifier: GPL-2.0-only
/*
 * Whole packets, for both families. They are made before the timed region, and
 * leave by a link of type "kbench", which hands them back to be checked after it.
 * No link that could lead out of the namespace may be up meanwhile.
 */

#include <linux/etherdevice.h>
#include <linux/hash.h>
#include <linux/if_vlan.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/module.h>
#include <net/ip.h>
#include <net/rtnetlink.h>

#include "clock.h"
#include "run.h"

#define TTL	64
#define HEADROOM	256	/* what a driver that supports XDP leaves */

/* Where this CPU's batch gathers its packets, or NULL. */
static DEFINE_PER_CPU(struct sk_buff_head *, caught);

static netdev_tx_t link_xmit(struct sk_buff *packet, struct net_device *dev)
{
	struct sk_buff_head *queue = this_cpu_read(caught);

	if (queue)
		__skb_queue_tail(queue, packet);
	else
		dev_consume_skb_any(packet);
	return NETDEV_TX_OK;
}

static u16 link_select_queue(struct net_device *dev, struct sk_buff *packet,
			     struct net_device *sb_dev)
{
	return raw_smp_processor_id() % dev->real_num_tx_queues;
}

static int link_change_carrier(struct net_device *dev, bool on)
{
	if (on)
		netif_carrier_on(dev);
	else
		netif_carrier_off(dev);
	return 0;
}

static const struct net_device_ops link_ops = {
	.ndo_start_xmit = link_xmit,
	.ndo_select_queue = link_select_queue,
	.ndo_set_mac_address = eth_mac_addr,
	.ndo_change_carrier = link_change_carrier,
};

/*
 * As a network card with a queue for each CPU, and no qdisc. With ARP, a packet
 * could wait for its neighbour, and cause an ICMP error after the run has ended.
 */
static void link_setup(struct net_device *dev)
{
	ether_setup(dev);
	eth_hw_addr_random(dev);
	dev->netdev_ops = &link_ops;
	dev->needs_free_netdev = true;
	dev->max_mtu = 0;
	dev->flags &= ~IFF_MULTICAST;
	dev->flags |= IFF_NOARP;
	dev->priv_flags |= IFF_NO_QUEUE;
}

static unsigned int link_queues(void)
{
	return nr_cpu_ids;
}

static struct rtnl_link_ops link_kind = {
	.kind = KBUILD_MODNAME,
	.setup = link_setup,
	.get_num_tx_queues = link_queues,
};

int kb_link_register(void)
{
	return rtnl_link_register(&link_kind);
}

void kb_link_unregister(void)
{
	rtnl_link_unregister(&link_kind);
}

/* The namespace whose run forwards packets, under kb_lock. */
static struct net *confined;

/* Each of these hands its packets to a route, or to a link below it. */
static bool is_stacked(const struct net_device *dev)
{
	static const char *const kinds[] = {
		"bond", "bridge", "gre", "gretap", "ip6gre", "ip6gretap", "ip6tnl", "ipip",
		"macvlan", "sit", "vlan", "vrf", "vxlan",
	};
	const struct rtnl_link_ops *ops = dev->rtnl_link_ops;

	if (!ops || match_string(kinds, ARRAY_SIZE(kinds), ops->kind) < 0)
		return false;
	if (ops->get_link_net)
		return net_eq(ops->get_link_net(dev), dev_net(dev));
	/* A tunnel that does not name its namespace may have its socket in another. */
	return netif_is_l3_master(dev) || netif_is_bridge_master(dev) || netif_is_bond_master(dev);
}

static bool leads_out(const struct net_device *dev)
{
	return dev->netdev_ops != &link_ops && !(dev->flags & IFF_LOOPBACK) && !is_stacked(dev);
}

static int keep_down(struct notifier_block *block, unsigned long event, void *info)
{
	struct net_device *dev = netdev_notifier_info_to_dev(info);

	if (event != NETDEV_PRE_UP || !net_eq(dev_net(dev), confined) || !leads_out(dev))
		return NOTIFY_DONE;
	NL_SET_ERR_MSG_MOD(netdev_notifier_info_to_extack(info),
			   "packets are being timed in this namespace: wait for the run to end");
	return notifier_from_errno(-EBUSY);
}

static struct notifier_block link_guard = { .notifier_call = keep_down };

/**
 * kb_confine() - let no packet out of the run's namespace until kb_release()
 * @run: a run of whole packets, which is refused if a link that leads out is up
 *
 * Routes, rules and filters can change at any time, and the kernel answers some
 * packets with others. None of them can use a link that is down.
 *
 * Return: 0, or an error, after which there is nothing to release.
 */
int kb_confine(struct kb_run *run)
{
	struct net_device *dev;
	int err;

	confined = run->flow.net;
	/* This takes the RTNL lock, so no link is halfway up when it returns. */
	err = register_netdevice_notifier(&link_guard);
	if (err)
		return err;
	rcu_read_lock();
	for_each_netdev_rcu(confined, dev) {
		if (dev->flags & IFF_UP && leads_out(dev)) {
			err = kb_refuse(run, -EPERM,
					"packets could leave by %s: use a namespace in which only links of type kbench, and VLANs and tunnels over them, are up",
					dev->name);
			break;
		}
	}
	rcu_read_unlock();
	if (err)
		kb_release();
	return err;
}

void kb_release(void)
{
	unregister_netdevice_notifier(&link_guard);
}

static bool is_ipv4(const struct sk_buff *packet)
{
	return packet->protocol == htons(ETH_P_IP);
}

/* As a driver leaves it. One for a VLAN comes in by the link below, with its tag taken off. */
static struct sk_buff *make(const struct sk_buff *model, const u8 *dst, u32 number)
{
	bool tagged = is_vlan_dev(model->dev);
	struct net_device *dev = tagged ? vlan_dev_real_dev(model->dev) : model->dev;
	struct kb_payload *payload;
	struct sk_buff *packet;
	struct ethhdr *frame;

	packet = netdev_alloc_skb_ip_align(dev, HEADROOM - NET_SKB_PAD + ETH_HLEN + model->len);
	if (!packet)
		return NULL;
	skb_reserve(packet, HEADROOM - NET_SKB_PAD);
	frame = skb_put_zero(packet, ETH_HLEN);
	memcpy(frame->h_dest, model->dev->dev_addr, ETH_ALEN);
	frame->h_proto = model->protocol;
	skb_put_data(packet, model->data, model->len);
	packet->protocol = eth_type_trans(packet, dev);
	packet->mark = model->mark;
	packet->ip_summed = CHECKSUM_UNNECESSARY;
	if (tagged)
		__vlan_hwaccel_put_tag(packet, vlan_dev_vlan_proto(model->dev),
				       vlan_dev_vlan_id(model->dev));
	skb_reset_network_header(packet);
	payload = (struct kb_payload *)skb_tail_pointer(packet) - 1;
	payload->owner = hash_ptr(packet, 32);
	payload->number = number;
	if (is_ipv4(packet)) {
		memcpy(&ip_hdr(packet)->daddr, dst, sizeof(__be32));
		ip_hdr(packet)->ttl = TTL;
		ip_send_check(ip_hdr(packet));
	} else {
		memcpy(&ipv6_hdr(packet)->daddr, dst, sizeof(struct in6_addr));
		ipv6_hdr(packet)->hop_limit = TTL;
	}
	return packet;
}

/* The header of a packet that was encapsulated is out of sight, and is not checked. */
static bool has_sound_header(const struct sk_buff *packet, const struct sk_buff *model)
{
	if (packet->protocol != model->protocol || packet->len != ETH_HLEN + model->len)
		return true;
	if (!is_ipv4(packet))
		return ipv6_hdr(packet)->hop_limit == TTL - 1;
	return ip_hdr(packet)->ttl == TTL - 1 && !ip_fast_csum(ip_hdr(packet), ip_hdr(packet)->ihl);
}

/* An ICMP error ends with the same payload, but in a buffer of its own. */
static bool was_forwarded(const struct sk_buff *packet, const struct sk_buff *model,
			  struct kb_payload *payload)
{
	return packet->len >= ETH_HLEN + model->len &&
	       !skb_copy_bits(packet, packet->len - sizeof(*payload), payload, sizeof(*payload)) &&
	       payload->owner == hash_ptr(packet, 32) && has_sound_header(packet, model);
}

/* Counts the packets that left as they should, and gives the last one's MAC address. */
static void account(struct sk_buff_head *queue, const struct sk_buff *model,
		    struct kb_batch *batch, u8 *mac)
{
	struct kb_payload payload;
	struct sk_buff *packet;

	batch->hits = 0;
	while ((packet = __skb_dequeue(queue))) {
		if (was_forwarded(packet, model, &payload)) {
			memcpy(mac, packet->data, ETH_ALEN);
			batch->hits += payload.number < batch->size &&
				       (!batch->hops || batch->hops[payload.number] == kb_hop(mac));
		}
		dev_consume_skb_any(packet);
	}
}

static __always_inline u64 forward(const struct kb_flow *flow, struct kb_batch *batch, bool listed,
				   u8 *mac)
{
	size_t addr_len = is_ipv4(flow->packet) ? sizeof(__be32) : sizeof(struct in6_addr);
	const bool dependent = batch->dependent;
	struct sk_buff *packet, *next;
	struct sk_buff_head queue;
	LIST_HEAD(packets);
	u64 start, ticks;
	u32 i;

	for (i = 0; i < batch->size; i++) {
		packet = make(flow->packet, batch->dst + i * addr_len, i);
		if (packet)
			list_add_tail(&packet->list, &packets);
	}
	__skb_queue_head_init(&queue);
	this_cpu_write(caught, &queue);

	start = kb_start();
	if (listed) {
		netif_receive_skb_list(&packets);
	} else {
		list_for_each_entry_safe(packet, next, &packets, list) {
			skb_list_del_init(packet);
			netif_receive_skb(packet);
			if (dependent)
				asm volatile("lfence");
		}
	}
	ticks = kb_stop() - start;

	this_cpu_write(caught, NULL);
	account(&queue, flow->packet, batch, mac);
	return ticks;
}

static u64 time_packets(const struct kb_flow *flow, struct kb_batch *batch)
{
	u8 mac[ETH_ALEN];

	return forward(flow, batch, false, mac);
}

static u64 time_list(const struct kb_flow *flow, struct kb_batch *batch)
{
	u8 mac[ETH_ALEN];

	return forward(flow, batch, true, mac);
}

/* In the gateway's place it gives the MAC address that the packet went to. */
static void answer_packet(const struct kb_flow *flow, const u8 *dst, struct kb_answer *answer)
{
	struct kb_batch batch = { .dst = dst, .size = 1 };

	forward(flow, &batch, false, answer->gateway);
	answer->hit = batch.hits == 1;
	answer->prefix_len = KB_PREFIX_UNKNOWN;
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
