"""Putting route sets into a named network namespace, to be left there."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pyroute2 import IPRoute, netns

from kbench import ui
from kbench.errors import InputError, LabError
from kbench.linux import Failure, netlink, procfs
from kbench.network import gateways, route_messages, topology
from kbench.routes.routeset import RouteSet

_THIS_NAMESPACE = Path("/proc/thread-self/ns/net")


@contextmanager
def _inside(name: str) -> Iterator[None]:
    """Enter the namespace. One that is made here is removed again if anything fails."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise InputError(f"{name!r} cannot name a namespace", "Use letters, digits, . _ and -.")
    path = Path(netns.NETNS_RUN_DIR, name)
    if path.exists() and path.samefile(_THIS_NAMESPACE):
        raise InputError(f"{name} is the namespace that kbench runs in", "Name another.")
    if os.geteuid():
        raise LabError("injecting routes needs root", "Use sudo, or run it in `kbench shell`.")
    new = not path.exists()
    try:
        netns.pushns(name)
        try:
            yield
        finally:
            netns.popns()
    except BaseException:
        if new and path.exists():
            netns.remove(name)
        raise


def _link_index() -> int:
    with IPRoute() as route:
        indices = {link.get_attr("IFLA_IFNAME"): link["index"] for link in route.get_links()}
    if topology.LINK in indices:
        return int(indices[topology.LINK])
    index = int(max(gateways.LINK_INDEX, *(used + 1 for used in indices.values())))
    with netlink.connect() as sock:
        messages = topology.link_messages(index)
        try:
            netlink.send(sock, messages.pop(0))
        except netlink.Refused:  # cloud and container kernels often lack dummy links
            messages = topology.link_messages(index, "veth")
        for message in messages:
            netlink.send(sock, message)
    return index


def _send(routes: RouteSet, index: int) -> None:
    family = routes.family
    before = procfs.route_count(family.name)
    with netlink.connect() as sock, ui.progress() as bar:
        task = bar.add_task(f"{family.title} routes", total=len(routes))
        for message in topology.neighbour_messages(family, index):
            netlink.send(sock, message)
        messages = route_messages.of(routes, index).ravel().data
        try:
            netlink.send_all(sock, messages, lambda n: bar.update(task, completed=n))
        except netlink.Refused as error:
            raise Failure(
                f"the kernel refused {routes.prefix(error.index)}: {error.reason}"
            ) from error
    procfs.check_count(family.name, before, len(routes))


def inject(sets: Iterable[RouteSet], name: str) -> None:
    try:
        with _inside(name):
            procfs.lift_route_limit()
            index = _link_index()
            for routes in sets:
                _send(routes, index)
    except Failure as error:
        remedy = (
            "Use a new namespace, on a kernel with dummy or veth links. "
            "One that existed before may now hold part of the set."
        )
        raise LabError(f"namespace {name}: {error}", remedy) from error
