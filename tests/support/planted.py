"""Faults and costs planted in the module and in the kernel, for kbench to find."""

import difflib
import re
import shutil
from dataclasses import replace

from kbench.kernel import sources
from running import ROOT, command

# Places in Linux 6.12: a file, and the text that something is put in front of.
IPV4_LOOKUP = ("net/ipv4/fib_trie.c", "\tpn = t->kv;\n\tcindex = 0;\n")
IPV6_LOOKUP = (
    "net/ipv6/route.c",
    "\tfn = fib6_node_lookup(&table->tb6_root, &fl6->daddr, &fl6->saddr);\n\tsaved_fn",
)
IPV4_INSERT = ("net/ipv4/fib_trie.c", "\tfi = fib_create_info(cfg, extack);\n")
IPV4_DELETE = ("net/ipv4/fib_trie.c", "\tfib_release_info(fa_to_delete->fa_info);\n")
IP_FORWARD = ("net/ipv4/ip_forward.c", "\tif (skb->pkt_type != PACKET_HOST)\n")
FIB_ALIAS = ("net/ipv4/fib_lookup.h", "\tstruct rcu_head\t\trcu;\n")
KEY_VECTOR = ("net/ipv4/fib_trie.c", "\tunsigned char pos;\t\t/* 2log(KEYLENGTH) bits needed */\n")
NEW_NEIGHBOUR = ("net/core/neighbour.c", "\tn = neigh_alloc(tbl, dev, flags, exempt_from_gc);\n")
NEVER_RUN = ("net/ipv4/route.c", "\trt = dst_alloc(&ipv4_dst_blackhole_ops, ")
NEW_SOCKET = ("net/core/sock.c", "\tsk_init_common(sk);\n\tsk->sk_send_head")

# On paths that no point takes, in functions that lookups or packets run.
COLD_PLACES = {
    "ip_forward": ("net/ipv4/ip_forward.c", " icmp_send(skb, ICMP_DEST_UNREACH, ICMP_SR_FAILED"),
    "ip6_forward": ("net/ipv6/ip6_output.c", "\t\t\ticmpv6_send(skb, ICMPV6_DEST_UNREACH,\n"),
    "fib_table_lookup": ("net/ipv4/fib_trie.c", "\t\t\t\terr = fib_props[RTN_BLACKHOLE].error;"),
}
# Twenty patches that only move code: a place, and the bytes that it grows by.
MOVES = [
    *(("ip_forward", size) for size in (11, 24, 40, 75, 190, 700, 1500, 4100)),
    *(("ip6_forward", size) for size in (11, 24, 40, 75, 700, 4100)),
    *(("fib_table_lookup", size) for size in (11, 24, 40, 75, 700, 4100)),
]
# On a host's paths, and on those of ICMP, fragments and neighbours, by their functions.
BEYOND_FORWARDING = {
    "udp_sendmsg": ("net/ipv4/udp.c", "\tif (len > 0xFFFF)\n\t\treturn -EMSGSIZE;\n"),
    "tcp_v6_connect": ("net/ipv6/tcp_ipv6.c", "\tif (usin->sin6_family != AF_INET6)\n"),
    "icmp6_send": ("net/ipv6/icmp.c", "\tif ((u8 *)hdr < skb->head ||\n"),
    "ip6_fragment": ("net/ipv6/ip6_output.c", "\tnexthdr = *prevhdr;\n"),
    "neigh_timer_handler": ("net/core/neighbour.c", "\tif (!(state & NUD_IN_TIMER))\n"),
}


def nops(count):
    return f'\tasm volatile(".rept {count}; nop; .endr");\n'


def loop(rounds):
    """One line that takes two instructions for each round, and one more."""
    return f'\t{{ int n = {rounds}; asm volatile("1: dec %0; jnz 1b" : "+r"(n) : : "cc"); }}\n'


def inserted(text, anchor, addition):
    assert text.count(anchor) == 1
    return text.replace(anchor, addition + anchor)


def patch(path, *additions):
    """Each addition is a place and its text. Returns the SPEC, labelled by the file's name."""
    return edited(path, *((file, anchor, text + anchor) for (file, anchor), text in additions))


def edited(path, *edits, source=""):
    """Each edit is a file, a text that it has once, and what takes its place."""
    source = sources.resolve(source)
    with source.workspace.locked():
        source.lay_out([])
        old = {name: (source.workspace.source / name).read_text() for name, _, _ in edits}
    new = dict(old)
    for name, before, after in edits:
        assert new[name].count(before) == 1, before
        new[name] = new[name].replace(before, after)
    with path.open("w") as file:
        for name in old:
            texts = old[name].splitlines(True), new[name].splitlines(True)
            file.writelines(difflib.unified_diff(*texts, f"a/{name}", f"b/{name}"))
    return f"patch={path},label={path.name}"


def reversed_patch(patch, path):
    """Writes the patch that undoes `patch`, and returns its path."""
    text = re.sub(r"@@ -(\S+) \+(\S+) @@", r"@@ -\2 +\1 @@", patch.read_text())
    path.write_text(re.sub(r"(?m)^(-(?!--)|\+(?!\+\+))", lambda m: "+-"[m[0] == "+"], text))
    return path


def in_module(kernel, folder, *edits):
    """Each edit is a file, its right text and the wrong one. `kernel` needs its headers."""
    source = shutil.copytree(
        ROOT / "kbench_mod", folder / "source", ignore=shutil.ignore_patterns("*.*o")
    )
    for file, right, wrong in edits:
        text = (source / file).read_text()
        assert right in text
        (source / file).write_text(text.replace(right, wrong))
    command("make", "-j2", "-C", source, f"KDIR={kernel.headers}", env={"PATH": "/usr/bin:/bin"})
    return replace(kernel, module=source / "kbench.ko")
