"""Reading the links and routes that the calling thread's namespace holds."""

import struct
from collections.abc import Callable

import numpy as np
from pyroute2 import IPRoute

from kbench.routes.addresses import Family
from kbench.routes.routeset import RouteSet
from kbench.worker import MAIN_TABLE, netlink

_RTM_NEWROUTE, _RTM_GETROUTE, _RTA_DST, _RTN_UNICAST = 24, 26, 1, 1
# Of nlmsghdr and rtmsg: length, type, prefix length, table and the route's type.
_HEAD, _ATTRIBUTE = struct.Struct("=IH11xB2xB2xB4x"), struct.Struct("=HH")


def links() -> dict[str, bool]:
    """In order, each with whether its packets are routed by a VRF's table."""
    with IPRoute() as route:
        found = sorted(route.get_links(), key=lambda link: link["index"])
    vrfs = {one["index"] for one in found if one.get(("linkinfo", "kind")) == "vrf"}
    return {one.get("ifname"): bool(vrfs & {one["index"], one.get("master")}) for one in found}


def routes(family: Family, pause: Callable[[], None]) -> RouteSet:
    """The unicast ones of the main table. One that comes or goes meanwhile may be in or out."""
    addresses, lengths, width = bytearray(), bytearray(), family.width

    def take(messages: memoryview) -> None:
        start = 0
        while start + _HEAD.size <= len(messages):
            size, kind, length, table, sort = _HEAD.unpack_from(messages, start)
            at, start = start + _HEAD.size, start + size
            if (kind, table, sort) != (_RTM_NEWROUTE, MAIN_TABLE, _RTN_UNICAST):
                continue
            while length and (attribute := _ATTRIBUTE.unpack_from(messages, at))[1] != _RTA_DST:
                at += attribute[0] + 3 & ~3
            addresses.extend(messages[at + 4 : at + 4 + width] if length else bytes(width))
            lengths.append(length)

    netlink.dump(_RTM_GETROUTE, struct.pack("=B11x", family.af), pause, take=take)
    found = np.frombuffer(addresses, np.uint8).reshape(-1, width)
    return RouteSet(family, found, np.frombuffer(lengths, np.uint8)).distinct()
