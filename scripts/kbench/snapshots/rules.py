"""A router's policy rules. Each is known by the body of its netlink message."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from kbench.network.netlink import REQUEST
from kbench.routes.addresses import IPV4, Family
from kbench.snapshots import files, shapes
from kbench.snapshots.files import LeftOut, Words
from kbench.snapshots.wire import attribute, message, u32

_NEW, _DELETE, _APPEND = 32, 33, 0x401
_DST, _SRC, _TARGET, _PRIORITY, _MARK, _TABLE, _MASK, _L3MDEV, _PROTOCOL = (
    1,
    2,
    4,
    6,
    10,
    15,
    16,
    19,
    21,
)
_LOOKUP, _GOTO, _INVERT = 1, 2, 0x2
_ACTIONS = {"nop": 3, "blackhole": 6, "unreachable": 7, "prohibit": 8, "6": 6, "7": 7, "8": 8}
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
    "iif": (3, files.name_bytes),
    "oif": (17, files.name_bytes),
    "suppress_ifgroup": (13, _word32),
    "suppress_prefixlength": (14, _word32),
    "uidrange": (20, _range("=II", 32)),
    "ipproto": (22, _ip_protocol),
    "sport": (23, _range("=HH", 16)),
    "dport": (24, _range("=HH", 16)),
}


def parse(line: str, family: Family) -> Rule:
    words = Words(line)
    priority = files.number(words.take().removesuffix(":"))
    found, lengths = {_PRIORITY: u32(_PRIORITY, priority)}, {_DST: 0, _SRC: 0}
    tos = flags = action = mark = 0
    while words:
        if (word := words.keyword()) in _PLAIN:
            found[_PLAIN[word][0]] = attribute(_PLAIN[word][0], _PLAIN[word][1](words.take()))
        elif word in ("from", "to"):
            if not words.accept("all"):
                kind = _SRC if word == "from" else _DST
                start, lengths[kind] = files.prefix(words.take(), family.af)
                found[kind] = attribute(kind, start) if lengths[kind] else b""
        elif word == "fwmark":
            value, _, mask = words.take().partition("/")
            found[_MARK] = u32(_MARK, mark := files.number(value))
            found[_MASK] = u32(_MASK, files.number(mask or "0xffffffff"))
        elif word == "lookup" and words.accept("[l3mdev-table]"):
            action, found[_L3MDEV] = _LOOKUP, attribute(_L3MDEV, b"\1")
        elif word in ("lookup", "table"):
            action, found[_TABLE] = _LOOKUP, u32(_TABLE, words.number(shapes.TABLES))
        elif word == "goto":
            action, found[_TARGET] = _GOTO, u32(_TARGET, words.number())
        elif word == "tos":
            tos = words.number(bits=8)
        elif word == "not":
            flags = _INVERT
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
    head = struct.pack("=BBBB3xBI", family.af, lengths[_DST], lengths[_SRC], tos, action, flags)
    body = head + b"".join(found[kind] for kind in sorted(found))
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
    yield from (message(_DELETE, rule.body, REQUEST) for rule in present if rule not in kept)
    for rule in wanted:
        if rule in kept:
            kept.remove(rule)
        else:
            yield message(_NEW, rule.body, _APPEND)
