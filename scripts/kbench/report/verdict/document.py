"""Writing a verdict as JSON, with every figure, for programs to read."""

import json
import math

import msgspec

from kbench.errors import KbenchError
from kbench.judge import causes
from kbench.judge.change import Change
from kbench.judge.compare import Comparison, Pair
from kbench.judge.coverage import Coverage
from kbench.judge.ruling import FAILED, Ruling
from kbench.report.verdict import method
from kbench.report.verdict.model import Verdict
from kbench.results.records import encode_params
from kbench.results.rows import Row, columns


def _location(pair: Pair, row: Row) -> dict[str, object]:
    sides = {"base": pair.base.label, "kernel": pair.new.label}
    return (
        sides | row.key_fields | {"params": str(row.params), **columns(row, "function", "pattern")}
    )


def _entry(pair: Pair, change: Change, decides: bool) -> dict[str, object]:
    return {
        **_location(pair, change.row),
        **({"base_params": str(change.base.params)} if pair.cases else {}),
        **columns(change.row, "metric", "unit"),
        **columns(change, "before", "after"),
        "change": change.change if math.isfinite(change.change) else None,
        **columns(change, "low", "high", "smallest", "p_value", "pairs", "verdict", "difference"),
        "decides": decides and not (change.differs and change.below_threshold),
        "causes": causes.of(pair, change),
        **(columns(change.row, "timed_share") if change.row.timed_part else {}),
    }


def _code(coverage: Coverage) -> dict[str, object]:
    code = coverage.code
    names: dict[str, object] = {"functions": list(code.functions), "data": list(code.data)}
    names |= {"unbuilt": code.unbuilt, "followed": coverage.ran is not None}
    gaps = {"never_ran": coverage.never_ran + coverage.unused, "missed": coverage.missed}
    gaps |= {"hardly_ran": coverage.hardly_ran}
    return columns(code, "base", "kernel", "bloat") | names | gaps | columns(coverage, "callers")


def as_json(comparison: Comparison, ruling: Ruling, verdict: Verdict) -> str:
    found = {
        "conclusion": verdict.conclusion or None,
        "status": ruling.status,
        "faults": ruling.faults,
        "wrong": [
            {"kernel": point.kernel, **point.key_fields, "boot": point.boot, "reason": point.wrong}
            for run in comparison.runs
            for point in run.wrong
        ],
        "engine": comparison.manifest.engine,
        "kernels": comparison.kernels,
        "left_out": comparison.manifest.left_out,
        "failures": [failure for run in comparison.runs for failure in run.manifest.failures],
        "threshold": comparison.threshold,
        "regression": ruling.status == FAILED,
        "warnings": comparison.warnings,
        "changes": [
            _entry(pair, change, ruling.decides(change))
            for pair in comparison.pairs
            for change in pair.changes
        ],
        "times": [
            _entry(pair, time, ruling.decides(time)) | columns(time.row, "engine")
            for pair in comparison.pairs
            for time in pair.times
        ],
        "data": [pair.data for pair in comparison.pairs if pair.data],
        "code": [_code(pair.coverage) for pair in comparison.pairs if pair.coverage],
        "not_judged": method.not_judged(comparison),
        "run": str(comparison.runs[-1].folder),
    }
    return json.dumps(msgspec.to_builtins(found, enc_hook=encode_params), indent=1)


def of_failure(conclusion: str, error: KbenchError) -> str:
    """Return the JSON for a command that failed before it had any results to judge."""
    found = {"conclusion": conclusion, "status": error.status, "regression": False}
    return json.dumps(found | {"faults": [], "failures": [], "wrong": [], "changes": []}, indent=1)
