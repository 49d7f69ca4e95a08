"""A router's policy rules. Each is known by the body of its netlink message."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from kbench.linux import TABLES, encode, uapi
from kbench.linux.encode import attribute, u32
from kbench.routes.addresses import IPV4, Family
from kbench.snapshots import files
from kbench.snapshots.files import LeftOut, Words

_REJECTIONS = {
    "blackhole": uapi.FR_ACT_BLACKHOLE,
    "unreachable": uapi.FR_ACT_UNREACHABLE,
    "prohibit": uapi.FR_ACT_PROHIBIT,
}
# With -Numeric, iproute2 gives a rejection as its number.
_ACTIONS = {"nop": uapi.FR_ACT_NOP} | _REJECTIONS | {str(n): n for n in _REJECTIONS.values()}
_IP_PROTOCOLS = {"icmp": 1, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "ipv6-icmp": 58, "sctp": 132}
_NOT_REBUILT = ("realms", "tun_id", "dscp", "flowlabel", "map-to", "masquerade")


@dataclass(frozen=True)
class Rule:
    body: bytes
    priority: int = field(compare=False)
    text: str = field(compare=False)
    mark: int = field(default=0, compare=False)  # that it selects


def _range(form: str, bits: int) -> Callable[[str], bytes]:
    def pack(word: str) -> bytes:
        if "/" in word:
            raise LeftOut("rules with a mask for a port")
        low, _, high = word.partition("-")
        return struct.pack(form, *(files.number(end, bits=bits) for end in (low, high or low)))

    return pack


def _word32(word: str) -> bytes:
    return struct.pack("=I", files.number(word, {"default": 0}))


def _ip_protocol(word: str) -> bytes:
    return bytes([files.number(word.removeprefix("ipproto-"), _IP_PROTOCOLS, 8)])


# The selectors that are one attribute each.
_PLAIN: dict[str, tuple[int, Callable[[str], bytes]]] = {
    "iif": (uapi.FRA_IIFNAME, files.name_bytes),
    "oif": (uapi.FRA_OIFNAME, files.name_bytes),
    "suppress_ifgroup": (uapi.FRA_SUPPRESS_IFGROUP, _word32),
    "suppress_prefixlength": (uapi.FRA_SUPPRESS_PREFIXLEN, _word32),
    "uidrange": (uapi.FRA_UID_RANGE, _range("=II", 32)),
    "ipproto": (uapi.FRA_IP_PROTO, _ip_protocol),
    "sport": (uapi.FRA_SPORT_RANGE, _range("=HH", 16)),
    "dport": (uapi.FRA_DPORT_RANGE, _range("=HH", 16)),
}


def parse(line: str, family: Family) -> Rule:
    words = Words(line)
    priority = files.number(words.take().removesuffix(":"))
    found = {uapi.FRA_PRIORITY: u32(uapi.FRA_PRIORITY, priority)}
    lengths = {uapi.FRA_DST: 0, uapi.FRA_SRC: 0}
    tos = flags = action = mark = 0
    while words:
        if (word := words.keyword()) in _PLAIN:
            found[_PLAIN[word][0]] = attribute(_PLAIN[word][0], _PLAIN[word][1](words.take()))
        elif word in ("from", "to"):
            if not words.accept("all"):
                kind = uapi.FRA_SRC if word == "from" else uapi.FRA_DST
                start, lengths[kind] = files.prefix(words.take(), family.af)
                found[kind] = attribute(kind, start) if lengths[kind] else b""
        elif word == "fwmark":
            value, _, mask = words.take().partition("/")
            found[uapi.FRA_FWMARK] = u32(uapi.FRA_FWMARK, mark := files.number(value))
            found[uapi.FRA_FWMASK] = u32(uapi.FRA_FWMASK, files.number(mask or "0xffffffff"))
        elif word == "lookup" and words.accept("[l3mdev-table]"):
            action = uapi.FR_ACT_TO_TBL
            found[uapi.FRA_L3MDEV] = encode.u8(uapi.FRA_L3MDEV, 1)
        elif word in ("lookup", "table"):
            action = uapi.FR_ACT_TO_TBL
            found[uapi.FRA_TABLE] = u32(uapi.FRA_TABLE, words.number(TABLES))
        elif word == "goto":
            action = uapi.FR_ACT_GOTO
            found[uapi.FRA_GOTO] = u32(uapi.FRA_GOTO, words.number())
        elif word == "tos":
            tos = words.number(bits=8)
        elif word == "not":
            flags = uapi.FIB_RULE_INVERT
        elif word == "proto":  # which says only who added it
            words.take()
        elif word in _ACTIONS:
            action = _ACTIONS[word]
        elif word in _NOT_REBUILT:
            raise LeftOut(f"rules with {word}")
        elif word not in ("[detached]", "[unresolved]"):
            raise ValueError(f"kbench does not know the word {word[:50]!r}")
    if not action:
        raise ValueError("it has no action, such as lookup")
    dst_len, src_len = lengths[uapi.FRA_DST], lengths[uapi.FRA_SRC]
    header = encode.rule_header(
        family.af, dst_len=dst_len, src_len=src_len, tos=tos, action=action, flags=flags
    )
    body = header + b"".join(found[kind] for kind in sorted(found))
    return Rule(body, priority, " ".join(line.split()), mark)


def defaults(family: Family, has_vrf: bool) -> list[Rule]:
    """Return the rules that the kernel makes by itself."""
    lines = ["0: lookup local", "32766: lookup main"]
    if has_vrf:
        lines.insert(1, "1000: lookup [l3mdev-table]")
    if family is IPV4:
        lines.append("32767: lookup default")
    return [parse(line, family) for line in lines]


def messages(wanted: list[Rule], present: list[Rule]) -> Iterator[bytes]:
    """Yield what turns the kernel's own rules into these. Any change makes each lookup dearer."""
    # A new rule goes behind those of its priority, so the kernel's own stays only if it is first.
    firsts = {rule.priority: rule for rule in reversed(wanted)}
    kept = [rule for rule in present if firsts.get(rule.priority) == rule]
    for rule in present:
        if rule not in kept:
            yield encode.message(uapi.RTM_DELRULE, rule.body, encode.REQUEST)
    for rule in wanted:
        if rule in kept:
            kept.remove(rule)
        else:
            yield encode.message(uapi.RTM_NEWRULE, rule.body, encode.REQUEST | uapi.NLM_F_CREATE)
