"""Faults that `kbench check` must not pass. Each is a list of edits to Linux 6.12."""

from planted import IP_FORWARD, IPV4_LOOKUP, loop


def _before(place, text):
    file, anchor = place
    return [(file, anchor, text + anchor)]


_POL_ROUTE = ("net/ipv6/route.c", "\tstrict |= flags & RT6_LOOKUP_F_IFACE;\n")
_DELETION = ("net/ipv4/fib_trie.c", "\tfib_release_info(fa_to_delete->fa_info);\n")
_SLOW = loop(100_000)

WARNING = _before(IP_FORWARD, "\tWARN_ON_ONCE(1);\n")
WARNING_AT_BOOT = _before(
    ("net/ipv4/fib_trie.c", "\tfn_alias_kmem = kmem_cache_create("), "\tWARN_ON(1);\n"
)
CRASH = _before(_POL_ROUTE, "\tstrict = READ_ONCE(*(int *)READ_ONCE(rt));\n")
CRASH_AT_BOOT = _before(
    ("net/ipv4/fib_trie.c", "\tfn_alias_kmem = kmem_cache_create("),
    "\tWRITE_ONCE(*(int *)READ_ONCE(fn_alias_kmem), 1);\n",
)
ENDLESS_LOOKUP = _before(IPV4_LOOKUP, "\twhile (READ_ONCE(tb))\n\t\tbarrier();\n")
DEADLOCK = _before(_DELETION, "\trtnl_lock();\n")
LEAKED_DSTS = [
    (
        "net/ipv6/route.c",
        "\t\t\tdst_dev_put(&pcpu_rt->dst);\n\t\t\tdst_release(&pcpu_rt->dst);\n",
        "\t\t\tdst_dev_put(&pcpu_rt->dst);\n",
    )
]
LEAKED_LINK = [
    (
        "net/ipv4/fib_semantics.c",
        "\tnetdev_put(nhc->nhc_dev, &nhc->nhc_dev_tracker);\n\tlwt",
        "\tlwt",
    )
]
SLEEP_UNDER_RTNL = _before(
    ("net/ipv4/nexthop.c", "\t/* check that existing FIB entries are ok with the\n"),
    "\tmsleep(500);\n",
)
REFUSED_SYSCTL = _before(
    ("net/ipv6/addrconf.c", "\tif (p == &net->ipv6.devconf_dflt->ignore_routes_with_linkdown) {\n"),
    "\tif (newf) {\n\t\trtnl_unlock();\n\t\treturn -EINVAL;\n\t}\n",
)
# A cast in an inline function changes no code. The name of its callee starts with its own.
CAST_IN_A_HEADER = [
    (
        "include/net/route.h",
        "\terr = ip_route_input_noref(skb, dst, src, dscp, devin);",
        "\terr = (int)ip_route_input_noref(skb, dst, src, dscp, devin);",
    )
]
SYNTAX_ERROR = _before(IP_FORWARD, "\tint planted = ;\n")
LARGE_PACKETS = _before(IP_FORWARD, f"\tif (skb->len > 1000)\n\t{_SLOW}")
JUMBO_FRAMES = _before(IP_FORWARD, f"\tif (skb->len > 2000)\n\t{_SLOW}")
JUMBO_FRAMES_ON_ONE_LINE = _before(IP_FORWARD, "\tif (skb->len > 2000) udelay(100);\n")
OPTION_OFF = _before(IP_FORWARD, f"\tif (IS_ENABLED(CONFIG_NET_IPGRE))\n\t{_SLOW}")
EITHER_OPTION = _before(
    IP_FORWARD, f"#if defined(CONFIG_NET_IPGRE) || defined(CONFIG_NET_IPIP)\n{_SLOW}#endif\n"
)
OPTION_ON = _before(IP_FORWARD, f"\tif (!IS_ENABLED(CONFIG_SMP))\n\t{_SLOW}")
OPTION_IN_AN_EXPRESSION = [
    (
        IP_FORWARD[0],
        IP_FORWARD[1],
        "\tif (skb->pkt_type != PACKET_HOST || "
        "(IS_ENABLED(CONFIG_NET_IPGRE) && net_ratelimit()))\n",
    )
]
# Only a redirect on a link that is no shared medium uses this macro.
_SECURE = "IN_DEV_ORCONF((in_dev), \\\n\t\t\t\t\t\t      SECURE_REDIRECTS)"
MACRO_FOR_ERRORS = [("include/linux/inetdevice.h", _SECURE, f"({{ {_SLOW.strip()} {_SECURE}; }})")]
# The declaration alone would keep the variable in its section.
NOT_READ_MOSTLY = [
    (file, "ptype_base[PTYPE_HASH_SIZE] __read_mostly;", "ptype_base[PTYPE_HASH_SIZE];")
    for file in ("net/core/dev.c", "include/linux/netdevice.h")
]
# Every CPU writes one variable in each lookup.
SHARED_STORE = _before(
    IPV4_LOOKUP, "\t{ static t_key planted_last_key; WRITE_ONCE(planted_last_key, key); }\n"
)
PAUSE = _before(IPV4_LOOKUP, '\tasm volatile("pause");\n')
# Each forwarded packet writes a field that lies beside one which it reads.
FALSE_SHARING = _before(IP_FORWARD, "\tdev_net(skb->dev)->ipv4.ip_id_key.key[0]++;\n")
# Each node of the IPv4 trie grows, so that its first child lies on another cache line.
LARGER_NODES = [
    (
        "net/ipv4/fib_trie.c",
        "\tunsigned char slen;\n\tunion {",
        "\tunsigned char slen;\n\tchar planted[64];\n\tunion {",
    )
]
_PAUSES = '\tasm volatile("pause; pause; pause; pause");\n'
PAUSE_IN_A_PACKET = _before(IP_FORWARD, _PAUSES)
PAUSE_UNDER_SMP = _before(IP_FORWARD, f"#ifdef CONFIG_SMP\n{_PAUSES}#endif\n")
