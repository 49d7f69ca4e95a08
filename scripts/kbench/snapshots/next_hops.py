"""A router's next-hop objects and their groups."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from kbench.linux import encode, uapi
from kbench.network.links import Links
from kbench.snapshots import files, paths
from kbench.snapshots.files import LeftOut, Words
from kbench.snapshots.paths import Path

_WITHOUT_EFFECT = {"scope", "proto", "type", "idle_timer", "unbalanced_timer", "unbalanced_time"}
_WITHOUT_EFFECT |= {"hw_stats", "used"}


@dataclass(frozen=True)
class NextHop:
    """One that has neither a path nor members is a blackhole."""

    path: Path | None = None
    members: tuple[tuple[int, int], ...] = ()  # ids, with their weights
    buckets: int = 0  # of a resilient group


NextHops = Mapping[int, NextHop]  # by their ids


def _member(word: str) -> tuple[int, int]:
    number, _, weight = word.partition(",")
    if not 0 < (heavy := files.number(weight or "1")) <= 256:
        raise LeftOut("with a weight of over 256")
    return files.number(number), heavy


def _next_hop(words: Words, links: Links) -> NextHop:
    path, members, buckets, is_blackhole = Path(), tuple[tuple[int, int], ...](), 0, False
    while words:
        if changed := paths.with_word(path, word := words.keyword(), words, 0, links):
            path = changed
        elif word == "group":
            members = tuple(map(_member, words.take().split("/")))
        elif word == "buckets":
            buckets = words.number(bits=16)
        elif word == "blackhole":
            is_blackhole = True
        elif word == "fdb":
            raise LeftOut("of a bridge's table")
        elif word in _WITHOUT_EFFECT:
            words.take()
        else:
            raise ValueError(f"kbench does not know the word {word[:50]!r}")
    if not (members or is_blackhole or path.link):
        raise ValueError("it names no link with dev")
    return NextHop(None if members or is_blackhole else path, members, buckets)


def _id(words: Words) -> int:
    if not words.accept("id"):
        raise ValueError("it does not start with id")
    return words.number()


def id_of(line: str) -> int:
    return _id(Words(line))


def parse(line: str, links: Links) -> tuple[int, NextHop | str]:
    """Return an id with its next hop, or with the reason why a lab cannot have it."""
    number = _id(words := Words(line))
    try:
        return number, _next_hop(words, links)
    except LeftOut as reason:
        return number, str(reason)


def paths_of(number: int, known: NextHops) -> list[Path | None]:
    hop = known[number]
    weighted = ((known[member].path, weight) for member, weight in hop.members)
    return [p and replace(p, weight=weight) for p, weight in weighted] or [hop.path]


def _body(number: int, hop: NextHop, af: int) -> bytes:
    if hop.members:
        return encode.next_hop_group(number, hop.members, hop.buckets)
    if path := hop.path:
        af = files.af_of(path.gateway) if path.gateway else af
        body = encode.next_hop(number, af, path.link, path.gateway, path.flags)
        return body + path.encap_attributes(uapi.NHA_ENCAP_TYPE, uapi.NHA_ENCAP)
    blackhole = encode.attribute(uapi.NHA_BLACKHOLE, b"")
    return encode.next_hop_header(af) + encode.u32(uapi.NHA_ID, number) + blackhole


def messages(used: Iterable[int], known: NextHops, af: int) -> Iterator[bytes]:
    """Yield the objects that routes of one family use. One with no gateway gets that family."""
    wanted = {*used}
    wanted.update(member for number in [*wanted] for member, _ in known[number].members)
    for number in sorted(wanted, key=lambda number: (bool(known[number].members), number)):
        yield encode.message(uapi.RTM_NEWNEXTHOP, _body(number, known[number], af))
