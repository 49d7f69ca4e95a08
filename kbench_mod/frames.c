// SPDX-License-Identifier: GPL-2.0-only
/* Making a packet as a driver would, and reading one that has left. */

#include <linux/etherdevice.h>
#include <linux/hash.h>
#include <linux/if_arp.h>
#include <linux/if_vlan.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <net/ip.h>

#include "packets.h"

#define TTL		64
#define HEADROOM	256	/* what a driver that supports XDP leaves */

/* A bridge drops a frame that has no valid source. */
static const u8 sender[ETH_ALEN] = { 0x02, 'k', 'b', 0, 0, 1 };

static bool is_ethernet(const struct net_device *dev)
{
	return dev->type == ARPHRD_ETHER || dev->type == ARPHRD_LOOPBACK;
}

/* Of the bridge's ports that have a carrier, the one with the lowest index, or NULL. */
static struct net_device *first_port(struct net_device *bridge)
{
	struct net_device *dev, *first = NULL;

	for_each_netdev_rcu(dev_net(bridge), dev) {
		if (netdev_master_upper_dev_get_rcu(dev) == bridge && netif_running(dev) &&
		    netif_carrier_ok(dev) && (!first || dev->ifindex < first->ifindex))
			first = dev;
	}
	return first;
}

/**
 * kb_frame_for() - work out how a frame arrives that is to be routed as coming from a link
 * @dev: that link. The caller is in an RCU read section.
 * @frame: the result
 *
 * It comes in by the link at the bottom: a VLAN's with a tag, and a bridge's by a port.
 *
 * Return: 0, or -E2BIG if it would need too many tags.
 */
int kb_frame_for(struct net_device *dev, struct kb_frame *frame)
{
	struct net_device *below;

	*frame = (struct kb_frame){};
	memcpy(frame->source, sender, ETH_ALEN);
	if (is_ethernet(dev))
		memcpy(frame->dest, dev->dev_addr, ETH_ALEN);
	for (; dev; dev = below) {
		frame->ifindex = dev->ifindex;
		below = netif_is_bridge_master(dev) ? first_port(dev) : NULL;
		if (!is_vlan_dev(dev))
			continue;
		if (frame->nr_tags++ == KB_MAX_TAGS)
			return -E2BIG;
		memmove(frame->tags + 1, frame->tags, (KB_MAX_TAGS - 1) * sizeof(*frame->tags));
		frame->tags[0].proto = vlan_dev_vlan_proto(dev);
		frame->tags[0].tci = htons(vlan_dev_vlan_id(dev));
		below = dev_get_by_index_rcu(dev_net(dev), dev_get_iflink(dev));
	}
	return 0;
}

/* A network card takes the outer tag off, and leaves any other in the frame. */
static void put_link_header(struct sk_buff *packet, const struct kb_frame *frame, __be16 protocol)
{
	skb_put_data(packet, frame->dest, ETH_ALEN);
	skb_put_data(packet, frame->source, ETH_ALEN);
	if (frame->nr_tags) {
		__vlan_hwaccel_put_tag(packet, frame->tags[0].proto, ntohs(frame->tags[0].tci));
		skb_put_data(packet, frame->tags + 1, (frame->nr_tags - 1) * VLAN_HLEN);
	}
	skb_put_data(packet, &protocol, sizeof(protocol));
}

static void put_datagram(struct sk_buff *packet, const struct sk_buff *model,
			 const struct kb_headers *headers, u32 number)
{
	void *start = skb_put_data(packet, model->data, model->len);
	struct udphdr *udp = start + model->len - KB_UDP_BYTES;
	struct kb_payload *payload = (struct kb_payload *)(udp + 1);
	struct ipv6hdr *ipv6 = start;
	struct iphdr *ipv4 = start;

	udp->source = headers->sport;
	udp->dest = headers->dport;
	payload->owner = hash_ptr(packet, 32);
	payload->number = number;
	if (kb_is_ipv4(model)) {
		ipv4->saddr = headers->src.v4;
		ipv4->daddr = headers->dst.v4;
		ipv4->ttl = TTL;
		ip_send_check(ipv4);
	} else {
		ipv6->saddr = headers->src.v6;
		ipv6->daddr = headers->dst.v6;
		ipv6->hop_limit = TTL;
	}
}

/* Returns NULL if the link has gone, or if there is no memory. */
struct sk_buff *kb_make(const struct kb_flow *flow, const struct kb_headers *headers, u32 number)
{
	struct net_device *dev = dev_get_by_index_rcu(flow->net, headers->frame.ifindex);
	const struct sk_buff *model = flow->packet;
	struct sk_buff *packet;

	if (!dev)
		return NULL;
	packet = netdev_alloc_skb_ip_align(dev, HEADROOM - NET_SKB_PAD + ETH_HLEN + model->len +
					   (KB_MAX_TAGS - 1) * VLAN_HLEN);
	if (!packet)
		return NULL;
	skb_reserve(packet, HEADROOM - NET_SKB_PAD);
	if (is_ethernet(dev)) {
		put_link_header(packet, &headers->frame, model->protocol);
		put_datagram(packet, model, headers, number);
		packet->protocol = eth_type_trans(packet, dev);
	} else {
		skb_reserve(packet, ETH_HLEN);
		skb_reset_mac_header(packet);
		put_datagram(packet, model, headers, number);
		packet->protocol = model->protocol;
	}
	packet->mark = model->mark;
	packet->ip_summed = CHECKSUM_UNNECESSARY;
	skb_reset_network_header(packet);
	return packet;
}

/* The header of a packet that was encapsulated is out of sight, and is not checked. */
static bool has_sound_header(const struct sk_buff *packet, const struct sk_buff *model)
{
	if (packet->protocol != model->protocol ||
	    packet->len != packet->dev->hard_header_len + model->len)
		return true;
	if (!kb_is_ipv4(packet))
		return ipv6_hdr(packet)->hop_limit == TTL - 1;
	return ip_hdr(packet)->ttl == TTL - 1 && !ip_fast_csum(ip_hdr(packet), ip_hdr(packet)->ihl);
}

/* An ICMP error ends with the same payload, but in a buffer of its own. */
bool kb_was_forwarded(const struct sk_buff *packet, const struct sk_buff *model, u32 *number)
{
	struct kb_payload payload;

	if (packet->len < packet->dev->hard_header_len + model->len ||
	    skb_copy_bits(packet, packet->len - sizeof(payload), &payload, sizeof(payload)))
		return false;
	*number = payload.number;
	return payload.owner == hash_ptr(packet, 32) && has_sound_header(packet, model);
}

static bool mirror_frame(const struct sk_buff *packet, struct kb_frame *frame)
{
	struct kb_tag tag;

	*frame = (struct kb_frame){ .ifindex = packet->dev->ifindex };
	if (!is_ethernet(packet->dev))
		return true;
	if (skb_copy_bits(packet, 0, frame->source, ETH_ALEN) ||
	    skb_copy_bits(packet, ETH_ALEN, frame->dest, ETH_ALEN))
		return false;
	while (!skb_copy_bits(packet, 2 * ETH_ALEN + frame->nr_tags * VLAN_HLEN, &tag, VLAN_HLEN) &&
	       eth_type_vlan(tag.proto)) {
		if (frame->nr_tags == KB_MAX_TAGS)
			return false;
		frame->tags[frame->nr_tags++] = tag;
	}
	return true;
}

/**
 * kb_reply_to() - work out what the far end would send back
 * @packet: one that was forwarded, and so has the addresses and ports that NAT gave it
 * @model: the run's
 * @reply: the result. It comes in by the link that @packet left by, and is never encapsulated.
 *
 * Return: false if the packet's own headers cannot be found at its end.
 */
bool kb_reply_to(const struct sk_buff *packet, const struct sk_buff *model,
		 struct kb_headers *reply)
{
	union {
		struct iphdr v4;
		struct ipv6hdr v6;
	} ip;
	struct udphdr udp;

	if (skb_copy_bits(packet, packet->len - model->len, &ip, model->len - KB_UDP_BYTES) ||
	    skb_copy_bits(packet, packet->len - KB_UDP_BYTES, &udp, sizeof(udp)) ||
	    !mirror_frame(packet, &reply->frame))
		return false;
	reply->sport = udp.dest;
	reply->dport = udp.source;
	if (kb_is_ipv4(model)) {
		reply->src.v4 = ip.v4.daddr;
		reply->dst.v4 = ip.v4.saddr;
		return ip.v4.version == 4 && ip.v4.protocol == IPPROTO_UDP;
	}
	reply->src.v6 = ip.v6.daddr;
	reply->dst.v6 = ip.v6.saddr;
	return ip.v6.version == 6 && ip.v6.nexthdr == IPPROTO_UDP;
}
