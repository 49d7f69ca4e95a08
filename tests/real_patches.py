"""Real routing patches, each written anew for Linux 6.12 from its idea: undone, or else made."""

_NEXTHOP = "net/ipv4/nexthop.c"

# 5eb902b8e719: the collector walks the whole tree again.
WALK_TO_EXPIRE = [
    (
        "net/ipv6/ip6_fib.c",
        "void fib6_run_gc(",
        "static int planted_age(struct fib6_info *rt, void *args)\n"
        "{\n\treturn fib6_age(rt, args);\n}\n\nvoid fib6_run_gc(",
    ),
    ("net/ipv6/ip6_fib.c", "static void fib6_gc_all(", "static void __maybe_unused fib6_gc_all("),
    (
        "net/ipv6/ip6_fib.c",
        "\tfib6_gc_all(net, &gc_args);",
        "\tfib6_clean_all(net, planted_age, &gc_args);",
    ),
]
# b0ac6d3b56a2: a next hop that is in no group waits for RCU again.
ALWAYS_WAIT = [
    (_NEXTHOP, "\tif (list_empty(&nh->grp_list))\n\t\treturn;\n\n\tlist_for", "\tlist_for")
]
# df6afe2f7c19: that wait is no longer expedited.
WAIT_IN_FULL = [
    *ALWAYS_WAIT,
    (
        _NEXTHOP,
        "rtnl */\n\tsynchronize_net();\n\n\t/* Now",
        "rtnl */\n\tsynchronize_rcu();\n\n\t/* Now",
    ),
]
# 5236f57e7c03: a dump goes on where it stopped.
RESUME_THE_DUMP = [
    (
        _NEXTHOP,
        "\tfor (node = rb_first(root); node; node = rb_next(node)) {\n\t\tstruct nexthop *nh;\n\n"
        "\t\tnh = rb_entry(node, struct nexthop, rb_node);\n\t\tif (nh->id < s_idx)",
        "\tnode = NULL;\n"
        "\tfor (struct rb_node *at = root->rb_node; at;) {\n"
        "\t\tbool early = rb_entry(at, struct nexthop, rb_node)->id < s_idx;\n\n"
        "\t\tnode = early ? node : at;\n"
        "\t\tat = early ? at->rb_right : at->rb_left;\n\t}\n"
        "\tfor (; node; node = rb_next(node)) {\n\t\tstruct nexthop *nh;\n\n"
        "\t\tnh = rb_entry(node, struct nexthop, rb_node);\n\t\tif (nh->id < s_idx)",
    )
]
# 35ce55100c61: the routes of all a link's next hops go in one walk.
_EACH_OF_THE_LINK = "\thlist_for_each_entry_safe(nhi, n, head, dev_hash) {\n"
_SKIP_OTHERS = "\t\tif (nhi->fib_nhc.nhc_dev != dev)\n\t\t\tcontinue;\n\n\t\tif (nhi->reject_nh"
FLUSH_ONCE = [
    (
        _NEXTHOP,
        _EACH_OF_THE_LINK + _SKIP_OTHERS,
        "\tbool any = false;\n\n"
        "\thlist_for_each_entry(nhi, head, dev_hash) {\n\t\tstruct fib_info *fi;\n\n"
        "\t\tif (nhi->fib_nhc.nhc_dev != dev || nhi->reject_nh)\n\t\t\tcontinue;\n"
        "\t\tlist_for_each_entry(fi, &nhi->nh_parent->fi_list, nh_list) {\n"
        "\t\t\tfi->fib_flags |= RTNH_F_DEAD;\n\t\t\tany = true;\n\t\t}\n\t}\n"
        "\tif (any)\n\t\tfib_flush(net);\n" + _EACH_OF_THE_LINK + _SKIP_OTHERS,
    )
]
# d07418afea8f: links of all namespaces share their buckets again.
SHARED_BUCKETS = [
    ("net/ipv4/fib_semantics.c", "net_hash_mix(dev_net(dev)) ^ dev->ifindex;", "dev->ifindex;")
]
# 02b24941619f: each packet of a list gets a lookup of its own again.
NO_HINTS = [
    (
        "net/ipv4/ip_input.c",
        "\tif (ip_can_use_hint(skb, iph, hint)) {",
        "\tif (0 && ip_can_use_hint(skb, iph, hint)) {",
    )
]
