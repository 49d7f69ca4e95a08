"""A sentence on what a router holds in one family."""

from collections import Counter
from collections.abc import Mapping

from kbench.linux import TABLES
from kbench.routes.addresses import Family

_TYPES = {1: "unicast", 6: "blackhole", 7: "unreachable", 8: "prohibit", 9: "throw"}
_TABLE_NAMES = {number: name for name, number in TABLES.items()}
_MOST_TABLES = 6

# Routes, by their table, their type and whether they have several paths.
Counts = Mapping[tuple[int, int, bool], int]


def table_name(number: int) -> str:
    return _TABLE_NAMES.get(number, str(number))


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def sentence(family: Family, counts: Counts, rules: int, next_hops: int) -> str:
    """Leave out the routes for the router's own addresses, and for broadcast and multicast."""
    tables, types = Counter[int](), Counter[str]()
    for (table, kind, has_several), count in counts.items():
        if kind in _TYPES:
            tables[table] += count
            types["ECMP" if has_several else _TYPES[kind]] += count
    places = [f"{n:,} in {table_name(table)}" for table, n in tables.most_common(_MOST_TABLES)]
    if len(tables) > _MOST_TABLES:
        places.append(f"{len(tables) - _MOST_TABLES:,} more")
    kinds = [f"{count:,} {name}" for name, count in types.most_common()]
    details = [f" ({', '.join(words)})" if words else "" for words in (kinds, places)]
    return (
        f"{family.title} has {counted(tables.total(), 'route')}{details[0]} in "
        f"{counted(len(tables), 'table')}{details[1]}, {counted(rules, 'rule')}, and "
        f"{counted(next_hops, 'next-hop object')} named by routes."
    )
