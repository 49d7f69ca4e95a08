"""Reading the links of the calling thread's network namespace."""

from kbench.linux import uapi
from kbench.network.links import Link, Links


def links() -> Links:
    """Return the links in the order of their indices."""
    from pyroute2 import IPRoute  # only here, since the commands are also imported off Linux

    with IPRoute() as route:
        found = sorted(route.get_links(), key=lambda link: link["index"])
    names = {link["index"]: link.get("ifname") for link in found}
    records = []
    for link in found:
        kind = link.get(("linkinfo", "kind")) or ""
        record = Link(
            index=link["index"],
            name=link.get("ifname"),
            kind=kind,
            is_up=bool(link["flags"] & uapi.IFF_UP),
            has_carrier=bool(link["flags"] & uapi.IFF_RUNNING),
            master=names.get(link.get("master"), ""),
            number=link.get(("linkinfo", "data", "vrf_table")) if kind == "vrf" else 0,
        )
        records.append(record)
    return Links(records)


def with_global_address(af: int) -> set[int]:
    """Return the indices of the links that have a global address of a family."""
    from pyroute2 import IPRoute

    with IPRoute() as route:
        return {a["index"] for a in route.get_addr() if a["family"] == af and not a["scope"]}
