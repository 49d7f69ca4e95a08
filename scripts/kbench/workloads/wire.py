"""Exchanges of frames with a small router, through the module's wire. A size counts packets."""

from collections.abc import Callable, Iterator
from pathlib import Path

from kbench.errors import InputError, WrongAnswer
from kbench.network import site
from kbench.network.site import EDGE, Site
from kbench.protocol import Readings, Step, joined_file, split_file
from kbench.routes.addresses import IPV6
from kbench.routes.routeset import RouteSet
from kbench.workloads import keys, neighbours, odd_packets, steps
from kbench.workloads.base import SETUP, Inputs, Operation, Outcome, Parameters, Workload
from kbench.workloads.exchange import Exchange, Kind, setting

_KINDS = {kind.operation: kind for kind in (*odd_packets.KINDS, *neighbours.KINDS)}
_MOST_THAT_WAIT = 1000  # more would still be coming in when the first one's timer ran out
_USUAL_LIMIT, _SPARE = 1024, 64  # neighbours
_BYTES_FOR_EACH = 20_000  # packet, with its copies, its answers and its exception
_SOME_TICKS_S = 0.05


class Wire(Workload):
    operations = tuple(_KINDS)
    uses_routes = False

    def __init__(self, point: Parameters) -> None:
        super().__init__(point)
        self._exchanges: dict[Operation, Exchange] = {}
        self._kinds = [_KINDS[operation] for operation in self.asked]
        self._table = f"net.{point.family.name}.neigh.default"

    def conflict(self) -> InputError | None:
        point, first = self.point, self.asked[0].name
        others = [name for name in point.named if all(name != own.name for own in self.asked)]
        others += [k for k in point.case if not (k == SETUP or "." in k or keys.is_variable(k))]
        if others:
            cause = f"{first} has a router of its own, and does not go with {others[0]}"
            return InputError(cause, "Give each a scenario of its own.")
        for kind in self._kinds:
            if kind.is_ipv6_only and point.family is not IPV6:
                return InputError(f"{kind.operation.name} is for IPv6", 'Add family = "ipv6".')
        return None

    def refusal(self, routes: Callable[[], RouteSet], seed: int) -> InputError | None:
        for kind in self._kinds:
            operation = kind.operation
            most = _MOST_THAT_WAIT if operation.waits else site.MOST_HOSTS
            if kind.fills_table:
                most = min(most, 2**16 - site.FIRST_HOST - 1 - self._limit)
            elif kind.uses_edge:
                most = min(most, (self._limit - _SPARE) // self._entries_for_each)
            if self.point.size > most:
                cause = f"{operation.name} takes at most {operation.of_size(max(most, 0))} here"
                return InputError(cause, "Ask for a smaller size, or set gc_thresh3 to suit it.")
        return None

    @property
    def needs(self) -> dict[str, object]:
        return {"packets": True, "exceptions": True}

    @property
    def memory_bytes(self) -> int:
        return (self.point.size + self._limit) * _BYTES_FOR_EACH

    @property
    def _entries_for_each(self) -> int:
        """IPv6 also has an entry for the multicast address at which it asks for a neighbour."""
        return 2 if self.point.family is IPV6 else 1

    @property
    def _limit(self) -> int:
        """Return the size of the neighbour table. It grows with the point, unless it is to fill."""
        must_fit = not any(kind.fills_table for kind in self._kinds)
        entries = self._entries_for_each * self.point.size + _SPARE
        usual = max(_USUAL_LIMIT, entries if must_fit else 0)
        return self.point.number(f"{self._table}.gc_thresh3", usual)

    def sysctls(self) -> dict[str, int]:
        """Lift the limits on ICMP as a whole. They stay in use, so that their cost counts."""
        family, plenty = self.point.family, 1 << 30
        fragments = "ip6frag" if family is IPV6 else "ipfrag"
        return {
            "net.ipv4.icmp_msgs_per_sec": 1_000_000,
            "net.ipv4.icmp_msgs_burst": 1_000_000,
            "net.ipv6.icmp.ratelimit" if family is IPV6 else "net.ipv4.icmp_ratelimit": 0,
            "net.core.wmem_default": plenty // 16,
            f"net.{family.name}.{fragments}_high_thresh": plenty,
            f"{self._table}.gc_thresh3": self._limit,
            **{name: n for kind in self._kinds for name, n in kind.sysctls.items()},
        }

    def _built(self, messages: list[bytes]) -> list[Step]:
        """Return the steps that make links, and wait for their addresses and reports."""
        return [steps.request(messages, "a link"), steps.step("sleep", seconds=_SOME_TICKS_S)]

    def _measured(self, inputs: Inputs, kind: Kind, exchange: Exchange) -> Step:
        name = kind.operation.name
        before = [*exchange.before, steps.step("open_wire", port=site.PORT)]
        after = [*exchange.after]
        if kind.uses_edge:
            before[:0] = self._built(Site(self.point.family).new_link(EDGE))
            after.append(steps.request([site.deletion(EDGE)], "to delete a link"))
        if exchange.earlier:
            file = inputs.file(f"{name}-earlier", joined_file(exchange.earlier))
            before.append(steps.step("exchange", file=file, messages="", wait_s=0))
        before += exchange.between
        measured = steps.step(
            "exchange",
            file=inputs.file(name, joined_file(exchange.frames)),
            messages=inputs.file(f"{name}-messages", exchange.messages),
            wait_s=exchange.wait_s,
        )
        return kind.operation.step(measured, before, [steps.step("close_wire", name=name), *after])

    def steps(self, inputs: Inputs) -> Iterator[Step]:
        from kbench.network.frames import Frames  # which takes a while to import

        family = self.point.family
        if family is IPV6:  # or a new link's reports would fall into whichever operation came next
            yield setting(IPV6, "conf/default/mldv2_unsolicited_report_interval", 1)
        yield from self._built(Site(family).messages())
        for kind in self._kinds:
            senders = site.FIRST_BEHIND_LAN + self.operations.index(kind.operation)
            net = Frames(family, senders, self._limit)
            yield steps.request([net.route(senders, site.LAN)], "a route")
            self._exchanges[kind.operation] = exchange = kind.make(net, self.point.size)
            yield self._measured(inputs, kind, exchange)

    def check(self, inputs: Inputs, out: Path, readings: Readings) -> Outcome:
        from kbench.network import frames

        outcome = Outcome()
        for operation, exchange in self._exchanges.items():
            if operation.name not in readings["operations"]:
                continue
            found = frames.counted(split_file((out / f"{operation.name}.frames").read_bytes()))
            for link, kind in {**exchange.answers, **found}:
                wanted, sent = exchange.answers.get((link, kind), 0), found[link, kind]
                allowed = wanted if isinstance(wanted, range) else range(wanted, wanted + 1)
                if sent not in allowed:
                    frames_of = f'frames of the kind "{kind}" by {site.NAMES[link]}'
                    raise WrongAnswer(
                        f"wrong answers: to {operation.description}, the kernel should send "
                        f"{allowed[-1]:,} {frames_of}, and it sent {sent:,}"
                    )
            outcome.answers += len(exchange.frames) + len(exchange.earlier)
            if exchange.figure:
                outcome.figures.append((exchange.figure, found.total(), {}))
        return outcome
