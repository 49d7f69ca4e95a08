// SPDX-License-Identifier: GPL-2.0-only
/*
 * The module's own links, which hand the packets that leave by them back to be
 * checked. No link that could lead out of the namespace may be up meanwhile.
 */

#include <linux/etherdevice.h>
#include <linux/if_arp.h>
#include <linux/module.h>
#include <net/rtnetlink.h>
#include <net/sock.h>

#include "packets.h"

DEFINE_PER_CPU(struct sk_buff_head *, kb_caught);	/* see packets.h */
DEFINE_PER_CPU(struct kb_sent, kb_sent);

static void note_datagram(const struct sk_buff *packet)
{
	struct kb_sent *sent = this_cpu_ptr(&kb_sent);

	if (!packet->sk || !sk_fullsock(packet->sk) || packet->sk->sk_protocol != IPPROTO_UDP)
		return;
	sent->datagrams++;
	if (packet->dev->hard_header_len) {
		memcpy(sent->mac, packet->data, ETH_ALEN);
		sent->hops += kb_hop(packet->data);
	}
}

static netdev_tx_t link_xmit(struct sk_buff *packet, struct net_device *dev)
{
	struct sk_buff_head *queue = this_cpu_read(kb_caught);

	if (queue) {
		__skb_queue_tail(queue, packet);
	} else if (!kb_wire_take(packet)) {
		note_datagram(packet);
		dev_consume_skb_any(packet);
	}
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

bool kb_is_own_ethernet(const struct net_device *dev)
{
	return dev->netdev_ops == &link_ops && dev->type == ARPHRD_ETHER;
}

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

/* As WireGuard or a tun device: it has no link header, and IPv4 has one neighbour on it. */
static void tun_setup(struct net_device *dev)
{
	dev->netdev_ops = &link_ops;
	dev->needs_free_netdev = true;
	dev->type = ARPHRD_NONE;
	dev->mtu = ETH_DATA_LEN;
	dev->flags = IFF_POINTOPOINT | IFF_NOARP;
	dev->priv_flags |= IFF_NO_QUEUE;
}

/* A firewall can tell PPP from other tunnels by its type. */
static void ppp_setup(struct net_device *dev)
{
	tun_setup(dev);
	dev->type = ARPHRD_PPP;
}

static unsigned int link_queues(void)
{
	return nr_cpu_ids;
}

static struct rtnl_link_ops link_kinds[] = {
	{ .kind = KBUILD_MODNAME, .setup = link_setup, .get_num_tx_queues = link_queues },
	{ .kind = KBUILD_MODNAME "-tun", .setup = tun_setup, .get_num_tx_queues = link_queues },
	{ .kind = KBUILD_MODNAME "-ppp", .setup = ppp_setup, .get_num_tx_queues = link_queues },
};

static void unregister_first(size_t count)
{
	while (count--)
		rtnl_link_unregister(&link_kinds[count]);
}

int kb_link_register(void)
{
	size_t i;
	int err;

	for (i = 0; i < ARRAY_SIZE(link_kinds); i++) {
		err = rtnl_link_register(&link_kinds[i]);
		if (err) {
			unregister_first(i);
			return err;
		}
	}
	return 0;
}

void kb_link_unregister(void)
{
	unregister_first(ARRAY_SIZE(link_kinds));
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
