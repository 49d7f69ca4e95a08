"""Checking that a lab holds the router: the same routes and rules, and the same answers."""

import functools
import re
from collections import Counter
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kbench.errors import InputError, LabError
from kbench.network.rule_lookup import Packet
from kbench.routes import addresses, lpm
from kbench.routes.addresses import IPV6
from kbench.routes.routeset import RouteSet
from kbench.snapshots import files, routes, rules, shapes
from kbench.snapshots.files import LeftOut
from kbench.snapshots.router import Router
from kbench.snapshots.routes import Routes
from kbench.snapshots.routing import Tables
from kbench.snapshots.shapes import Shape
from kbench.snapshots.snapshot import Answer

# A router's table goes on changing between its dump and its answers.
_MOST_OTHER_ANSWERS = 0.01
# glibc's words for the errors of a lookup, by musl's.
_GLIBC_WORDS = {
    "Network unreachable": "Network is unreachable",
    "Host is unreachable": "No route to host",
}
_UNLIKE = "Put # in front of that line of the snapshot, and please report it."


def _compared(router: Router, listed: Routes) -> Routes:
    """Leave out the routes for broadcast and multicast, which follow from a link's own flags.

    The local routes follow from the addresses, which a changing router saved at another moment.
    """
    automatic = () if router.snapshot.was_changing else (shapes.LOCAL,)
    return listed[listed.having(lambda shape: not shape.is_automatic or shape.type in automatic)]


def _lab_shape(router: Router, kind: str, text: str) -> Shape:
    return shapes.parse(kind, text, router.family, router.snapshot.links, router.next_hops)


def require_routes(router: Router, dump: Path) -> None:
    parse, name = functools.partial(_lab_shape, router), f"{router.family.name}-routes.txt"
    try:
        held = _compared(router, routes.read(dump, router.family, parse, Counter(), whole=False))
    except InputError as error:
        raise LabError(
            f"the lab's own routes cannot be read: {error}", "Please report it."
        ) from error
    wanted, numbers = _compared(router, router.routes), dict[Shape, int]()
    saved, rebuilt = (addresses.keys(side.rows(numbers)) for side in (wanted, held))
    if np.array_equal(np.sort(saved), np.sort(rebuilt)):
        return
    for row in np.flatnonzero(~np.isin(saved, rebuilt))[:1].tolist():
        route = f"{wanted.prefixes.prefix(row)} of {name}:{wanted.lines[row]}"
        raise LabError(f"the lab does not hold the route {route} as it is written", _UNLIKE)
    extra = held.prefixes.prefix(int(np.argmax(~np.isin(rebuilt, saved))))
    raise LabError(f"the lab has a route to {extra} that {name} has not", "Please report it.")


def require_rules(router: Router, dump: Path) -> None:
    parse = functools.partial(rules.parse, family=router.family)
    held = files.parsed(dump, parse, lambda _: None, whole=False)
    wanted = router.snapshot.rules[router.family.name]
    for saved, rebuilt in zip_longest(wanted or router.snapshot.default_rules(router.family), held):
        if saved != rebuilt:
            texts = [repr(rule.text) if rule else "none" for rule in (rebuilt, saved)]
            raise LabError(f"the lab has the rule {' in place of '.join(texts)}", _UNLIKE)


def _meaning(router: Router, text: str) -> object:
    """Return what tells one route from another, or an error's words."""
    try:
        kind, start, length, rest = routes.split(text, router.family)
    except ValueError:
        words = text.rpartition(": ")[2].strip()
        return _GLIBC_WORDS.get(words, words)
    return kind, start, length, re.findall(r"\b(?:table|metric) \d+", rest)


def _ways(router: Router, shape: Shape) -> set[tuple[int, bytes]]:
    return {(path.link, path.gateway) for path in router.paths_of(shape)}


def _lead_alike(router: Router, answer: Answer, text: str, keys: NDArray[Any]) -> bool:
    """Return whether two IPv6 answers could both stand for one route to the address.

    All the routes over a next-hop object share a dst, so the kernel names any one of them.
    """
    if router.family is not IPV6 or " nhid " not in answer.text + text:
        return False
    try:
        kind, _, _, rest = routes.split(answer.text, IPV6)
        theirs = router.snapshot.shape(IPV6, kind, rest)
        kind, _, _, rest = routes.split(text, IPV6)
        ours = _ways(router, _lab_shape(router, kind, rest))
    except (LeftOut, ValueError):
        return False
    lengths = np.arange(IPV6.bits + 1, dtype=np.uint8)
    around = RouteSet(IPV6, IPV6.parse(answer.address) & IPV6.masks, lengths).keys()
    table, places = router.routes, np.searchsorted(around, keys).clip(max=IPV6.bits)
    found = (table.shapes[number] for number in table.shape_numbers[around[places] == keys])
    saved = _ways(router, theirs)
    return any(ways & ours and ways & saved for ways in (_ways(router, s) for s in found))


def _is_rebuilt(router: Router, text: str) -> bool:
    try:
        kind, _, _, rest = routes.split(text, router.family)
        router.snapshot.shape(router.family, kind, rest)
    except (LeftOut, ValueError) as error:
        return not isinstance(error, LeftOut)
    return True


def _in_the_saved_tables(router: Router, answer: Answer, row: int) -> bool:
    if row == lpm.MISS:
        return False
    try:
        kind, start, length, rest = routes.split(answer.text, router.family)
        theirs = router.snapshot.shape(router.family, kind, rest)
    except (LeftOut, ValueError):
        return False
    table = router.snapshot.routes[router.family.name]
    ours, prefix = table.shapes[table.shape_numbers[row]], table.prefixes
    is_same_prefix = (start, length) == (prefix.addresses[row].tobytes(), prefix.lengths[row])
    return is_same_prefix and (theirs.table, theirs.metric) == (ours.table, ours.metric)


def _confirmed_by_tables(router: Router, answers: list[Answer]) -> Iterator[Answer]:
    """Yield the answers that the saved tables give too. The others are of another moment."""
    saved, family = router.snapshot, router.family
    tables = Tables(saved, saved.routes[family.name], saved.next_hops)
    for vrf in sorted({answer.vrf for answer in answers} & {0, *saved.links.by_index}):
        of_vrf = [answer for answer in answers if answer.vrf == vrf]
        packet = Packet("lo", saved.links.by_index[vrf].number if vrf else 0)
        rows = tables.find(packet, np.array([family.parse(answer.address) for answer in of_vrf]))
        for answer, row in zip(of_vrf, rows.tolist(), strict=True):
            if _in_the_saved_tables(router, answer, row):
                yield answer


def questions(router: Router) -> list[Answer]:
    """Return the router's answers that the lab should repeat."""
    if not router.has_saved_routes:
        return []
    saved = router.snapshot.answers[router.family.name]
    if router.snapshot.was_changing:
        return list(_confirmed_by_tables(router, saved))
    return [answer for answer in saved if _is_rebuilt(router, answer.text)]


def batch(asked: list[Answer]) -> str:
    """Return the input of `ip -batch` that asks them. It holds no name."""
    lines = []
    for answer in asked:
        by = f" oif if{answer.vrf}" if answer.vrf else ""
        lines.append(f"route get fibmatch {answer.address}{by}\n")
    return "".join(lines)


def other_answers(router: Router, asked: list[Answer], output: Path, errors: Path) -> int:
    """Return how many of the lab's answers are not the router's, and raise if they are many."""
    complaints = errors.read_text(errors="replace")
    failed = {int(n): why for why, n in re.findall(r"(.*)\nCommand failed -:(\d+)", complaints)}
    found = iter(output.read_text(errors="surrogateescape").splitlines())
    others, keys = [], router.routes.prefixes.keys()
    for number, answer in enumerate(asked, 1):
        text = failed.get(number) or next(found, "")
        is_same = _meaning(router, text) == _meaning(router, answer.text)
        if not (is_same or _lead_alike(router, answer, text, keys)):
            others.append((answer, text))
    if len(others) > _MOST_OTHER_ANSWERS * len(asked):
        (answer, text), name = others[0], f"{router.family.name}-answers.txt"
        raise LabError(
            f"{len(others):,} of the lab's {len(asked):,} answers are not the router's. For "
            f"{answer.address}, it gave {text.strip()!r}, and the router gave {answer.text!r}",
            f"If you have edited the routes or the rules, leave only the last line in {name}.",
        )
    return len(others)
