"""A comparison as text for a commit message, Markdown or JSON."""

import json
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import msgspec

from kbench import ui
from kbench.judge.compare import (
    ALPHA,
    FASTER,
    POWER,
    SAME,
    SLOWER,
    UNJUDGED,
    Change,
    Comparison,
    Pair,
)
from kbench.present import captions
from kbench.records import KernelFacts, Mode, Place

WIDTH = 72
_LINE = "{:<10}{:>10}{:>9}{:>9}{:>9}  {}"


def _percent(fraction: float) -> str:
    return f"{fraction:+.1%}".replace("-0.0%", "+0.0%")


def _kernel(kernel: KernelFacts) -> str:
    changes = [change for change in kernel.changes if change not in kernel.label]
    config = f"{kernel.config} config, {'SMP' if kernel.smp else 'not SMP'}"
    return ", ".join([f"{kernel.label}: {kernel.commit}", *changes, kernel.release, config])


def _what(comparison: Comparison) -> str:
    rows = [change.row for change in comparison.changes]
    functions = " and ".join(dict.fromkeys(f"{row.function}()" for row in rows))
    unit = comparison.manifest.engine.unit
    version = comparison.manifest.kbench
    return f"Median cost of {functions} in {unit}, measured with kbench {version}."


def _method(comparison: Comparison) -> Iterator[str]:
    engine, machine = comparison.manifest.engine, comparison.manifest.machine
    timed = engine.unit == "ns"
    where = f" on {machine.cpu}" if timed else " (instructions counted in QEMU)"
    blind = f", blind to {engine.blind_to}" if engine.blind_to else ""
    yield f"Engine: {engine.name}{where}{blind}."
    threshold = f"changes under {comparison.threshold * 100:g}% do not count"
    if not timed:
        yield f"Counts need one boot; {threshold}."
    elif comparison.separate:
        yield (
            "No verdict: these are separate runs, and the machine may have changed between "
            "them. For one, give both kernels to one `kbench run`."
        )
    else:
        yield (
            f"{max(change.pairs for change in comparison.changes)} interleaved pairs of boots, "
            f"judged as log-ratios with Holm's correction at {ALPHA:.0%}; {threshold}. "
            f'"Could see" is the change that this run would find {POWER:.0%} of the time.'
        )
        if any(change.verdict == UNJUDGED for change in comparison.changes):
            yield "A verdict needs at least 3 pairs of boots: raise --repeat."
    for label, cause in comparison.manifest.left_out.items():
        yield f"Left out, so that any change of its own shows in the next: {label} ({cause})."


def _setting(change: Change) -> str:
    row = change.row
    family = "" if row.scenario.startswith(row.family) else row.family
    return ", ".join(filter(None, [family, row.table, str(row.params), captions.lookup(row)]))


def _evidence(change: Change) -> list[str]:
    """The difference, its interval and the smallest change; empty where there is none."""
    bounded = change.low is not None and change.high is not None
    return [
        f"{change.after - change.before:+.1f} {change.row.unit}".replace("-0.0", "+0.0"),
        f"{_percent(change.low or 0)} to {_percent(change.high or 0)}" if bounded else "",
        "" if change.smallest is None else f"{change.smallest:.1%}",
    ]


def _figures(change: Change) -> list[str]:
    sizes = f"{change.row.routes:,}", f"{change.before:.1f}", f"{change.after:.1f}"
    return [change.row.scenario, *sizes, _percent(change.change), change.verdict]


def _shown(comparison: Comparison, pair: Pair) -> list[Change]:
    """A series shows only what moved, or the commit that matters would be lost in it."""
    if comparison.manifest.mode is Mode.SERIES:
        return [change for change in pair.changes if change.verdict != SAME]
    return pair.changes


def _wrap(text: str, first: str = "", rest: str = "") -> str:
    return textwrap.fill(
        text, WIDTH, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _text_table(changes: list[Change]) -> Iterator[str]:
    yield _LINE.format("route set", "routes", "before", "after", "change", "verdict")
    for change in changes:
        difference, interval, smallest = _evidence(change)
        notes = [_setting(change), f"95%: {interval}" if interval else difference]
        yield _LINE.format(*_figures(change))
        yield _wrap("; ".join(notes + [f"could see {smallest}"] * bool(smallest)), "  ", "  ")


def _culprits(comparison: Comparison) -> Iterator[str]:
    for verdict in (SLOWER, FASTER) if comparison.manifest.mode is Mode.SERIES else ():
        for pair in comparison.pairs:
            if any(change.verdict == verdict for change in pair.changes):
                yield f"{verdict.capitalize()} from {pair.new.commit}."


def as_text(comparison: Comparison) -> str:
    blocks = [_wrap(_what(comparison))]
    base = None
    for pair in comparison.pairs:
        if pair.base is not base:
            blocks.append(_wrap(_kernel(pair.base), "before: ", " " * 8))
        base = pair.new if comparison.manifest.mode is Mode.SERIES else pair.base
        heading = _wrap(_kernel(pair.new), "after:  ", " " * 8)
        if changes := _shown(comparison, pair):
            blocks += [heading, "\n".join(_text_table(changes))]
        elif pair.changes:
            smallest = max(change.smallest or 0 for change in pair.changes)
            blocks.append(f"{heading}\n{' ' * 8}{SAME}; could see {smallest:.1%}")
    blocks += [*map(_wrap, _culprits(comparison)), _wrap(" ".join(_method(comparison)))]
    return ui.printable("\n\n".join(blocks).replace("\n\nafter:", "\nafter:", 1))


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~@#$])", r"\\\1", ui.printable(text))


def as_markdown(comparison: Comparison) -> str:
    headings = (
        "route set|routes|before|after|change|verdict|difference|95% interval|could see|setting"
    )
    blocks = [_escaped(_what(comparison))]
    for pair in comparison.pairs:
        table = [f"|{headings}|", "|---|--:|--:|--:|--:|---|--:|--:|--:|---|"]
        for change in pair.changes:
            cells = [*_figures(change), *_evidence(change), _setting(change)]
            table.append(f"|{'|'.join(map(_escaped, cells))}|")
        sides = f"- before: {_escaped(_kernel(pair.base))}\n- after: {_escaped(_kernel(pair.new))}"
        blocks += [sides, "\n".join(table)]
    return "\n\n".join([*blocks, *map(_escaped, [*_culprits(comparison), *_method(comparison)])])


def records(comparison: Comparison) -> list[dict[str, Any]]:
    """Changes, bounds and `smallest` are fractions."""
    figures = (
        "before",
        "after",
        "change",
        "low",
        "high",
        "smallest",
        "p_value",
        "pairs",
        "verdict",
    )
    return [
        {"base": pair.base.label, "kernel": pair.new.label}
        | {
            key: str(change.row.params) if key == "params" else getattr(change.row, key)
            for key in (*Place.__struct_fields__, "function", "pattern", "metric", "unit")
        }
        | {name: getattr(change, name) for name in figures}
        | {"difference": change.after - change.before}
        for pair in comparison.pairs
        for change in pair.changes
    ]


def as_json(comparison: Comparison) -> str:
    kernels = [kernel for pair in comparison.pairs for kernel in (pair.base, pair.new)]
    document = {
        "engine": comparison.manifest.engine,
        "kernels": [kernel for i, kernel in enumerate(kernels) if kernel not in kernels[:i]],
        "left_out": comparison.manifest.left_out,
        "threshold": comparison.threshold,
        "regression": comparison.regressed,
        "warnings": comparison.warnings,
        "changes": records(comparison),
    }
    return json.dumps(msgspec.to_builtins(document), indent=1)
