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
# c436a624f89e: fib_table_lookup() is given the namespace as well. It uses it on a rare path.
ONE_MORE_ARGUMENT = [
    (file, f"{before}fib_table_lookup({after}", f"{before}fib_table_lookup({net}, {after}")
    for file, before, net, after in (
        ("net/core/filter.c", "", "net", "tb"),
        ("net/ipv4/fib_rules.c", "", "rule->fr_net", "tbl"),
        ("net/ipv4/devinet.c", "", "net", "local"),
        ("net/ipv4/fib_semantics.c", "", "net", "tbl"),
        ("net/ipv4/fib_frontend.c", "", "net", "table"),
        ("net/ipv4/fib_frontend.c", "", "net", "tb, "),
        ("net/ipv4/fib_trie.c", "int ", "struct net *net", "struct"),
        ("include/net/ip_fib.h", "int ", "struct net *net", "struct"),
        ("include/net/ip_fib.h", "", "net", "tb, flp, res, flags |"),
        ("include/net/ip_fib.h", "", "net", "tb, flp, res, flags);\n\n\tif (err != -EAGAIN)"),
        ("include/net/ip_fib.h", "", "net", "tb, flp, res, flags);\n\n"),
    )
] + [
    ("net/ipv4/fib_trie.c", "out_reject:\n", 'out_reject:\n\t\t\tasm volatile("" : : "r"(net));\n')
]
# 55cced4f813b: fib6_rule_lookup() calls through a pointer again.
INDIRECT_LOOKUP = [
    (
        "include/net/ip6_fib.h",
        "\treturn INDIRECT_CALL_4(lookup,\n"
        + "".join(
            f"\t\t\t       {name},\n"
            for name in (
                *("ip6_pol_route_output", "ip6_pol_route_input"),
                *("ip6_pol_route_lookup", "__ip6_route_redirect"),
            )
        )
        + "\t\t\t       net,",
        "\treturn lookup(net,",
    )
]
# b9aaec8f0be5: so do the rules.
INDIRECT_RULES = [
    ("net/core/fib_rules.c", "INDIRECT_CALL_INET(f, f2, f1, __VA_ARGS__)", "f(__VA_ARGS__)")
]
# 4ce5dc9316de: a dump of IPv4 routes takes RTNL again.
LOCKED_DUMP = [
    ("net/ipv4/fib_frontend.c", ".rtnl_held = false,", ".rtnl_held = true,"),
    ("net/ipv4/fib_frontend.c", "RTNL_FLAG_DUMP_UNLOCKED | RTNL_FLAG_DUMP_S", "RTNL_FLAG_DUMP_S"),
]
# 33f611cf7d52: each new IPsec policy walks all the others again.
WALK_THE_POLICIES = [
    (
        "net/xfrm/xfrm_policy.c",
        "pol->pos = xfrm_gen_pos(net);",
        "pol->pos = xfrm_gen_pos_slow(net);",
    ),
    (
        "net/xfrm/xfrm_policy.c",
        "static u32 xfrm_gen_pos(",
        "static __maybe_unused u32 xfrm_gen_pos(",
    ),
]
# "seg6: reallocate the skb head on L2 encapsulation only when needed".
COPY_ONLY_IF_NEEDED = [
    (
        "net/ipv6/seg6_iptunnel.c",
        "pskb_expand_head(skb, skb->mac_len, 0, GFP_ATOMIC) < 0",
        "skb_cow_head(skb, skb->mac_len) < 0",
    )
]
# fd3d73286662: Linux 6.12.122 masks the trie's indices, so these edits make the base.
_MASK, _AFTER_IT = (
    "\t\tindex = array_index_nospec(index, 1ul << n->bits);\n\n",
    "\t\t/* only record",
)
UNMASKED_INDEX = [("net/ipv4/fib_trie.c", _MASK + _AFTER_IT, _AFTER_IT)]
# 87b08913a9ae: the ICMP rate limiter's fields lie among those that lookups read again.
_LIMITER = "\tatomic_t\ticmp_global_credit;\n\tu32\t\ticmp_global_stamp;\n"
LIMITER_AMONG_READ_FIELDS = [
    (
        "include/net/netns/ipv4.h",
        f"\t__cacheline_group_begin_aligned(icmp);\n{_LIMITER}"
        "\t__cacheline_group_end_aligned(icmp);\n",
        "",
    ),
    ("include/net/netns/ipv4.h", "\tatomic_t\trt_genid;\n", f"{_LIMITER}\tatomic_t\trt_genid;\n"),
]
# f6e0a4984c2e: a link's state lies outside the group of fields that each packet reads again.
STATE_OUT_OF_ITS_GROUP = [
    ("include/linux/netdevice.h", "\t};\n\tunsigned long\t\tstate;\n", "\t};\n"),
    (
        "include/linux/netdevice.h",
        "\tunsigned long\t\tbase_addr;\n",
        "\tunsigned long\t\tbase_addr;\n\tunsigned long\t\tstate;\n",
    ),
    (
        "net/core/dev.c",
        "\tCACHELINE_ASSERT_GROUP_MEMBER(struct net_device, net_device_read_txrx, state);\n",
        "",
    ),
]
# "ipv4: avoid a stack canary in ip_finish_output2()": an array gives its caller one too.
_EGRESS = "\tret = BPF_CGROUP_RUN_PROG_INET_EGRESS(sk, skb);\n\tswitch (ret) {\n"
_IN_FINISH_OUTPUT = f"{_EGRESS}\tcase NET_XMIT_SUCCESS:\n\t\treturn __ip_finish_output"
_ARRAY = '\t{ char planted[16]; asm volatile("" : : "m"(planted)); }\n'
STACK_CANARY = [("net/ipv4/ip_output.c", _IN_FINISH_OUTPUT, _ARRAY + _IN_FINISH_OUTPUT)]
# The IPv6 tree is descended with no branch, which trades mispredictions for instructions.
_DESCENT = "\t\tdir = addr_bit_set(args->addr, fn->fn_bit);\n\n\t\tnext = "
BRANCHLESS_DESCENT = [
    (
        "net/ipv6/ip6_fib.c",
        _DESCENT + "dir ? rcu_dereference(fn->right) :\n\t\t\t     rcu_dereference(fn->left);",
        _DESCENT + "rcu_dereference((&fn->left)[!!dir]);",
    )
]
# 5405afd1a306, which a52ca62c4a67 mended: each resizing looks through the node for its suffix.
_NOT_HALVED = "\t/* update parent in case halve failed */\n"
SUFFIX_IN_EACH_RESIZE = [
    (
        "net/ipv4/fib_trie.c",
        _NOT_HALVED,
        "\tif (max_work == MAX_WORK && tn->slen > tn->pos)\n\t\tupdate_suffix(tn);\n" + _NOT_HALVED,
    ),
    (
        "net/ipv4/fib_trie.c",
        "min_t(unsigned char, tn->pos + tn->bits - 1, tn->slen)",
        "tn->pos + tn->bits - 1",
    ),
]
# adb03115f459, which a6211caa634d reverted: a packet's identity is taken in a loop of cmpxchg.
IDENTITY_IN_A_LOOP = [
    (
        "net/ipv4/route.c",
        "\treturn atomic_add_return(segs + delta, p_id) - segs;\n",
        "\tdo {\n\t\told = atomic_read(p_id);\n"
        "\t} while (atomic_cmpxchg(p_id, old, old + delta + segs) != old);\n"
        "\treturn old + delta;\n",
    )
]
