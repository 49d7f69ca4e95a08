"""A router's links and how they are stacked, whether read from a snapshot or from the kernel."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

LOOPBACK = 1


@dataclass(frozen=True)
class Link:
    index: int
    name: str
    kind: str
    is_up: bool
    has_carrier: bool
    master: str
    number: int  # a VRF's table or, in a snapshot, a VLAN's id
    # The rest is needed only to rebuild the link in a lab, so only a snapshot gives it.
    mtu: int = 0
    group: int = 0
    parent: str = ""  # of a VLAN, if that is in the same namespace
    mac: bytes = b""  # empty unless it has an Ethernet address
    is_point_to_point: bool = False  # it has no link header
    is_ppp: bool = False
    has_service_tag: bool = False  # a VLAN of 802.1ad
    filters_vlans: bool = False  # a bridge
    has_xdp: bool = False
    qdisc: str = ""

    @property
    def is_live(self) -> bool:
        return self.is_up and self.has_carrier


class Links(dict[str, Link]):
    """A router's links, by their names."""

    def __init__(self, found: Iterable[Link] = ()) -> None:
        super().__init__((each.name, each) for each in found)
        self.by_index = {each.index: each for each in self.values()}
        self._members: dict[str, list[Link]] = defaultdict(list)
        for index in sorted(self.by_index):
            self._members[self.by_index[index].master].append(self.by_index[index])

    def table_of(self, member: Link) -> int:
        """Return the table of the VRF that a link is in, or 0."""
        master = self.get(member.master)
        return master.number if master and master.kind == "vrf" else 0

    def is_port(self, link: Link) -> bool:
        """Return whether a link hands its frames to a bridge or a bond, and so routes nothing."""
        return bool(link.master) and not self.table_of(link)

    def can_be_entrance(self, link: Link) -> bool:
        """Return whether packets from outside the machine can come in by a link and be routed."""
        is_internal = link.index == LOOPBACK or link.kind == "vrf"
        return link.is_live and not is_internal and not self.is_port(link)

    def ports(self, bridge: Link) -> list[Link]:
        """Return the ports of a bridge, in order. One that can pass no frame is built with none."""
        found = self._members[bridge.name] if bridge.kind == "bridge" and bridge.is_live else []
        return found if any(port.is_live for port in found) else []

    def stack(self, top: Link, lost: Link | None = None) -> list[Link]:
        """Return the links through which a frame of `top` passes, from that one down.

        A bridge's hosts are all on its first port that works, as the module takes them to be.
        """
        found = [top]
        while True:
            ports = (port for port in self.ports(found[-1]) if port.is_live and port is not lost)
            below = next(ports, None) or self.get(found[-1].parent)
            if not below or below in found:
                return found
            found.append(below)
