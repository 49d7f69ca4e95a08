"""Dumping the rules and the routes without holding up a router that is at work.

Each call that reads IPv6 routes holds the table's lock, with bottom halves off. If a route came
since the last call, the kernel first walks again past all that it has sent. So the cost of a call
is bounded only while the table is quiet, or while little has been sent.
"""

import select
import time
from collections.abc import Callable
from contextlib import suppress

from kbench.linux import Failure, decode, encode, netlink, uapi
from kbench.routes.addresses import IPV6, Family

SLOW_CALL_S = 0.010  # of CPU time
_WALKED_AGAIN_BYTES = 1 << 21  # about 18,000 routes, which the kernel passes in a few milliseconds
_TRIES, _BETWEEN_TRIES_S = 10, 0.2
_RTMGRP_IPV6_ROUTE = 0x400


class Busy(Failure):
    """The table cannot be read now without holding up those who update it."""

    def __init__(self, family: Family, reason: str) -> None:
        super().__init__(
            f"kbench stopped reading the {family.title} table, so as not to hold up its updates: "
            f"{reason}"
        )


class _Changed(Exception):
    """The next call would be slow."""


def _try(family: Family, pause: Callable[[], None]) -> list[bytes]:
    """Dump the routes once. An IPv4 dump goes on from a key, so it needs no guard."""
    parts: list[bytes] = []
    guarded, size, called = family is IPV6, 0, time.thread_time()

    def take(part: memoryview) -> None:
        nonlocal size
        if guarded and (spent := time.thread_time() - called) > SLOW_CALL_S:
            raise Busy(family, f"one call that read it took {1000 * spent:.0f} ms")
        parts.append(bytes(part))
        size += len(part)

    def before_call() -> None:
        nonlocal called
        pause()
        if size > _WALKED_AGAIN_BYTES and changes.poll(0):
            raise _Changed
        called = time.thread_time()

    with netlink.connect() as listener:
        listener.bind((0, _RTMGRP_IPV6_ROUTE if guarded else 0))
        (changes := select.poll()).register(listener, select.POLLIN)
        netlink.dump(uapi.RTM_GETROUTE, encode.route_header(family.af), before_call, take=take)
    return parts


def routes(family: Family, pause: Callable[[], None]) -> list[bytes]:
    """Return the kernel's replies for all tables. `pause` is called between two calls.

    It starts afresh when the next call would be slow, and raises Busy after a few tries. It gives
    up at once if a call was slow all the same, so at most one ever is. A route that comes or goes
    meanwhile may be in or out.
    """
    for _ in range(_TRIES):
        try:
            return _try(family, pause)
        except _Changed:
            time.sleep(_BETWEEN_TRIES_S)
    raise Busy(family, f"it changed during each of {_TRIES} tries")


def rules(family: Family, pause: Callable[[], None]) -> list[bytes]:
    """Return the body of each rule's message. A kernel that is built without rules has none."""
    replies: list[bytes] = []
    with suppress(Failure):
        request = encode.rule_header(family.af)
        netlink.dump(
            uapi.RTM_GETRULE, request, pause, take=lambda part: replies.append(bytes(part))
        )
    return list(decode.bodies(replies))
