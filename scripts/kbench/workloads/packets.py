"""Forwarding whole packets, from the receive path to a link of the module's own."""

from kbench.errors import InputError
from kbench.protocol import Settings
from kbench.workloads.functions import Case, Function
from kbench.workloads.slices import SMALLEST_BATCH

PACKET = "packet"
SINGLY, LISTED = "netif_receive_skb", "netif_receive_skb_list"

_BATCH = 64  # as many as a driver polls for at a time


class _Packets(Function):
    metric, needs, link_kind = PACKET, "packets", "kbench"
    finds_neighbour = answers_by_mac = True

    def obstacle(self, case: Case) -> InputError | None:
        if "churn" in case:
            return InputError("under churn, packets would be dropped", "Use --function input.")
        return None

    def sampled(self, settings: Settings) -> Settings:
        """Packets come in larger batches than lookups, so they get fewer batches."""
        if "batch" in settings:
            return settings
        count = -(-int(settings["count"]) * SMALLEST_BATCH // _BATCH)
        return settings | {"batch": _BATCH, "count": max(count, int(settings.get("readers", 0)))}


FUNCTIONS = [_Packets(name, PACKET, ip) for ip in ("ipv4", "ipv6") for name in (SINGLY, LISTED)]
