// SPDX-License-Identifier: GPL-2.0-only
/*
 * The "lacks" file, which says what a lab cannot do on this kernel and why, and
 * the stand-ins for the parts of the module that were left out.
 */

#include <linux/debugfs.h>
#include <linux/in.h>
#include <linux/module.h>

#include "../run.h"

#define NO_PACKETS	"kbench's link needs the way of picking a queue that came in 5.2"

static const char *const lacks[] = {
#ifdef KB_LACKS_NHA_RES_GROUP
	"resilient_groups=resilient next-hop groups came in 5.13",
#endif
#if defined(KB_LACKS_KVFREE_RCU_BARRIER) && defined(CONFIG_SMP)
	"free_barrier=the kernel does not export kvfree_rcu_barrier()",
#endif
#ifdef KB_LACKS_IRQENTRY_ENTER
	"counts=kbench tells an operation from interrupts by the entry code that came in 5.9",
#endif
#ifdef KB_LACKS_RTM_NEWNEXTHOP
	"objects=next-hop objects came in 5.3",
	"exceptions=kbench cannot make IPv6 exceptions on a kernel from before 5.3",
#endif
#ifdef KB_LACKS_NETDEV_PICK_TX
	"packets=" NO_PACKETS,
#endif
#ifdef KB_LACKS_SYSCTL_FIB_SYNC_MEM
	"sync_mem=net.ipv4.fib_sync_mem came in 5.2",
#endif
#ifdef KB_LACKS_NETLINK_GET_STRICT_CHK
	"table_dumps=a dump of one table came in 4.20",
#endif
#ifdef KB_LACKS_NET_RWSEM
	"namespaces=kbench awaits a namespace's end by a lock that came in 4.17",
#endif
#if defined(KB_LACKS_L3MDEV_FIB_RULE_MATCH)
	"l3mdev=the l3mdev rule of VRFs came in 4.8",
#elif !IS_ENABLED(CONFIG_NET_VRF)
	"l3mdev=the kernel was built without CONFIG_NET_VRF",
#endif
#ifdef KB_LACKS_RTA_EXPIRES
	"expiry=netlink can give a route a lifetime only since 4.5",
#endif
#if defined(KB_LACKS_FIB6_INFO) && !defined(KB_LACKS_RTF_PCPU)
	"long_sends=from 4.2 to 4.17, adding an IPv6 route cannot wait for per-CPU memory",
#endif
#ifdef KB_LACKS_RTF_PCPU
	"bare_lookups=an IPv6 lookup leaves a cache entry in the tree before 4.2",
#endif
#ifdef KB_LACKS_IFLA_INET6_ADDR_GEN_MODE
	"bare_links=a link can do without a link-local address only since 3.17",
#endif
#if defined(KB_LACKS_RT6I_NSIBLINGS) && defined(KB_LACKS_FIB6_NSIBLINGS)
	"ipv6_ecmp=IPv6 ECMP came in 3.8",
#endif
#ifdef KB_LACKS_LOOPBACK_IFINDEX	/* which came with it */
	"link_numbers=a new link can be given its index only since 3.7",
#endif
	NULL
};

static int lacks_show(struct seq_file *seq, void *unused)
{
	const char *const *line;

	for (line = lacks; *line; line++)
		seq_printf(seq, "%s\n", *line);
	if (ipv4_is_zeronet(htonl(1)))
		seq_puts(seq, "net_zero=0.0.0.0/8 is routed only since 5.3\n");
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(lacks);

void kb_lacks_create_file(struct dentry *dir)
{
	debugfs_create_file("lacks", 0400, dir, NULL, &lacks_fops);
}

#ifdef KB_LACKS_NETDEV_PICK_TX
#define WITHOUT_LINK(its_name, its_level) \
	{ .name = (its_name), .level = (its_level), .unavailable = NO_PACKETS }

const struct kb_function kb_receive = WITHOUT_LINK("netif_receive_skb", KB_PACKET);
const struct kb_function kb_receive_list = WITHOUT_LINK("netif_receive_skb_list", KB_PACKET);
const struct kb_function kb_udp_sendto = WITHOUT_LINK("udp_sendto", KB_SOCKET);
const struct kb_function kb_udp_send = WITHOUT_LINK("udp_send", KB_SOCKET);
const struct kb_function kb_udp_receive = WITHOUT_LINK("udp_receive", KB_SOCKET);
const struct kb_function kb_tcp_connect = WITHOUT_LINK("tcp_connect", KB_SOCKET);
const struct kb_function kb_tcp_request = WITHOUT_LINK("tcp_request", KB_SOCKET);

int kb_sockets_open(struct kb_flow *flow, const struct kb_function *function)
{
	return -EOPNOTSUPP;
}

void kb_sockets_close(struct kb_flow *flow)
{
}

void kb_wire_create_file(struct dentry *dir)
{
}

int kb_link_register(void)
{
	return 0;
}

void kb_link_unregister(void)
{
}

int kb_packets_begin(struct kb_run *run)
{
	return -EOPNOTSUPP;
}

void kb_packets_end(struct kb_run *run)
{
}
#endif

#ifdef KB_LACKS_NET_RWSEM
void kb_namespaces_create_file(struct dentry *dir)
{
}
#endif
