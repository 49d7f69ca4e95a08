"""Reading route files: against bgpdump, and at ten times the size. All inputs are synthetic."""

import ipaddress
from functools import partial
from pathlib import Path

from xopen import xopen

from benchmarks import mrt_writer, timing
from benchmarks.timing import KBENCH, Cost
from kbench.scenarios import catalogue

_PREFIXES = 100_000
_PATHS = 50  # about RouteViews' number of full peers


def _info(path: Path) -> Cost:
    return timing.command(KBENCH, "routes", "info", path)


def _list(size: int) -> str:
    return "".join(catalogue.synthetic(catalogue.named("ipv4-full")[0], size, 1).text())


def _mrt(path: Path, prefixes: int, paths: int, copies: int = 1) -> Path:
    networks = list(map(ipaddress.ip_network, _list(prefixes).split()))
    # The fastest level: the writer's entries are all alike, and pack far better than real ones.
    with xopen(path, "wb", compresslevel=0) as file:
        file.write(mrt_writer.peer_table())
        for network in networks * copies:
            file.write(mrt_writer.rib(network, paths))
    return path


def _scaling(what: str, small: Path, repeated: Path, large: Path, rounds: int) -> None:
    print(f"{what} at ten times the size")
    names = ("once", "ten times the entries, the same prefixes", "ten times the prefixes")
    files = zip(names, (small, repeated, large), strict=True)
    one, same, more = timing.side_by_side(
        {name: partial(_info, path) for name, path in files}, rounds
    )
    growth = max(same.seconds, more.seconds) / one.seconds
    timing.target("time grows, at most 10", growth, growth <= 10)
    timing.target(
        "memory grows with repeats, at most 1.5", r := same.peak_mib / one.peak_mib, r <= 1.5
    )


def run(scratch: Path, real_mrt: Path | None, rounds: int) -> None:
    small = _mrt(scratch / "small.mrt.gz", _PREFIXES, _PATHS)
    dumps = {f"{_PREFIXES * _PATHS:,} synthetic entries": small}
    for what, dump in (dumps | ({real_mrt.name: real_mrt} if real_mrt else {})).items():
        print(f"MRT, {what}")
        ours, theirs = timing.side_by_side(
            {
                "kbench routes info, from start to exit": partial(_info, dump),
                "bgpdump -m": partial(timing.command, "bgpdump", "-m", dump),
            },
            rounds,
        )
        timing.target(
            "speed against bgpdump, at least 5", r := theirs.seconds / ours.seconds, r >= 5
        )

    repeated = _mrt(scratch / "repeated.mrt.gz", _PREFIXES, _PATHS, copies=10)
    large = _mrt(scratch / "large.mrt.gz", 10 * _PREFIXES, _PATHS)
    _scaling(f"MRT of {_PREFIXES * _PATHS:,} entries", small, repeated, large, rounds)

    texts = {"small": _list(400_000), "repeated": _list(400_000) * 10, "large": _list(4_000_000)}
    for name, text in texts.items():
        (scratch / name).write_text(text)
    _scaling(
        "A list of 400,000 prefixes",
        scratch / "small",
        scratch / "repeated",
        scratch / "large",
        rounds,
    )
