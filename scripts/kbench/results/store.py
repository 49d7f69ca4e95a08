"""A run on disk: manifest.json, and points.jsonl with one line for each boot.

records.py defines the format. Every released version of it must stay readable.
"""

import itertools
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import filelock
import msgspec
from msgspec.structs import replace

from kbench import ui
from kbench.errors import InputError
from kbench.host import paths
from kbench.results import metrics, records, upgrade
from kbench.results.records import FORMAT, KernelFacts, Manifest, PointKey, Record
from kbench.workloads.base import SCRIPT, SETUP

MANIFEST = "manifest.json"
POINTS, SUPERSEDED = "points.jsonl", "superseded.jsonl"
_LOCK = ".kbench-lock"

_Stored = TypeVar("_Stored")


@dataclass(frozen=True)
class Run:
    folder: Path
    manifest: Manifest
    points: list[Record]
    repeated_lines: int = 0
    timed: dict[str, "Run"] = field(default_factory=dict)  # within it, by the patched kernel

    @property
    def complete(self) -> bool:
        """Return whether the run finished, and has lost nothing since."""
        return self.manifest.complete and len(self.points) == self.manifest.records

    @property
    def wrong(self) -> list[Record]:
        """Return the boots in which a kernel gave a wrong answer."""
        return [point for point in self.points if point.wrong]

    @property
    def failed_kernels(self) -> set[str]:
        """Return the labels of those that are left out, or have a fault, or answered wrongly."""
        faulty = (fault.kernel for fault in self.manifest.faults)
        return {
            *self.manifest.left_out,
            *self.manifest.failed_points,
            *faulty,
            *(p.kernel for p in self.wrong),
        }

    @property
    def kernels(self) -> list[KernelFacts]:
        """Return the kernels that have a point, or all if none has, in the user's order."""
        if not (measured := {point.kernel for point in self.points}):
            return self.manifest.kernels
        return [kernel for kernel in self.manifest.kernels if kernel.label in measured]


class _Versioned(msgspec.Struct):
    format: int = FORMAT


def encode(stored: Manifest | Record) -> bytes:
    return msgspec.json.encode(stored, enc_hook=records.encode_params)


def _decode(text: bytes, kind: type[_Stored], where: str, remedy: str) -> _Stored:
    try:
        return msgspec.json.decode(text, type=kind, dec_hook=records.decode_params)
    except msgspec.ValidationError as error:
        raise InputError(f"{where} is not as kbench writes it: {error}", remedy) from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is damaged: {error}", remedy) from error


def _whole_lines(points: Path) -> bytes:
    """Read the file without the partial last line that a full disk or a power cut may leave."""
    data = points.read_bytes() if points.exists() else b""
    if data[data.rfind(b"\n") + 1 :].rstrip().endswith(b"]}"):  # whole, but for its newline
        return data + b"\n"
    return data[: data.rfind(b"\n") + 1]


def _manifest(folder: Path) -> Manifest:
    if not (file := folder / MANIFEST).is_file():
        raise InputError(f"{folder} holds no run: it has no {MANIFEST}", "Name a run's folder.")
    text, remedy = file.read_bytes(), "Restore it, or measure again."
    if (version := _decode(text, _Versioned, str(file), remedy).format) != FORMAT:
        cause = f"{file} has format {version}, and this kbench reads {FORMAT}"
        raise InputError(cause, "Upgrade kbench.")
    return _decode(text, Manifest, str(file), remedy)


def _mismatch(point: Record, manifest: Manifest, labels: set[str]) -> str:
    """Return what shows that a line is not of this run or was edited, or "" if nothing does."""
    if point.kernel not in labels:
        return f"its kernel {point.kernel!r} is not in {MANIFEST}"
    if point.point_name not in manifest.route_sets:
        return f"its point {point.point_name!r} is not in {MANIFEST}"
    if len({(value.metric, value.function, value.pattern) for value in point.values}) < len(
        point.values
    ):
        return "it has a figure twice"
    for value in point.values:
        metric = metrics.find(value.metric)
        if metric.meaning and value.unit != (unit := metric.unit or manifest.engine.unit):
            return f"its {value.metric} is in {value.unit!r}, and not in {unit}"
    return ""


def _run(folder: Path) -> Run:
    manifest = _manifest(folder)
    labels = {kernel.label for kernel in manifest.kernels}
    numbered = enumerate(_whole_lines(folder / POINTS).splitlines(), 1)
    lines = [(number, line) for number, line in numbered if line.strip()]
    boots: dict[object, tuple[int, Record]] = {}
    for number, line in lines:
        where = f"{folder / POINTS}, line {number}"
        point = _decode(line, Record, where, "Restore that line, or remove it.")
        if mismatch := _mismatch(point, manifest, labels):
            remedy = "Undo the edit, or remove that line. To name a kernel, use label= in its SPEC."
            raise InputError(f"{where}: {mismatch}", remedy)
        boot = point.kernel, point.point_key, point.boot, point.session
        first, same = boots.setdefault(boot, (number, point))
        if same != point:
            cause = f"{where} gives other figures for the boot of line {first}"
            raise InputError(cause, "Remove the one that kbench did not write.")
    manifest, points = upgrade.upgraded(manifest, [point for _, point in boots.values()])
    if manifest.complete and manifest.records is not None and len(points) > manifest.records:
        cause = f"{folder / POINTS} has {len(boots):,} boots, and the run made {manifest.records:,}"
        raise InputError(
            cause, "Remove the added lines. `kbench plot` draws several runs together."
        )
    inner = {timing.kernel: folder / timing.folder for timing in manifest.timings if timing.folder}
    timed = {label: _run(own) for label, own in inner.items() if (own / MANIFEST).exists()}
    return Run(folder, manifest, points, len(lines) - len(boots), timed)


def read(folder: Path, for_verdict: bool = False) -> Run:
    """Read a run. A patch that does not build, or changes no code, has a verdict and no point."""
    run = _run(folder)
    needs_no_point = (
        run.manifest.faults or run.manifest.left_out or (run.manifest.code and run.complete)
    )
    if not (run.points or (for_verdict and needs_no_point)):
        raise InputError(f"{folder} holds no finished point", "Run its command again.")
    return run


def _resumes(stored: Manifest, wanted: Manifest) -> bool:
    keys = {kernel.label: kernel.key for kernel in stored.kernels}
    return (stored.plan, stored.fingerprint) == (wanted.plan, wanted.fingerprint) and all(
        keys.get(kernel.label, kernel.key) == kernel.key for kernel in wanted.kernels
    )


def require_resumable(folder: Path, wanted: Manifest) -> None:
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))  # noqa: PTH110 (pathlib's raises)
    if not nearest.is_dir():
        raise InputError(f"{nearest} is not a folder", "Name another with -o.")
    if not os.access(nearest, os.W_OK):
        raise InputError(
            f"you cannot write in {nearest.absolute()}", "Name another folder with -o."
        )
    if not (folder / MANIFEST).exists():
        paths.require_own(folder / POINTS, lambda content: not content)
    elif not _resumes(stored := _manifest(folder), wanted):
        cause = f"{folder} holds a run with other kernels, routes, options or machine settings"
        edited = (
            name for name, text in wanted.scripts.items() if stored.scripts.get(name, text) != text
        )
        if script := next(edited, ""):
            cause = f"{script.partition('/')[2]} was edited since the run in {folder}"
        if tools := records.unlike(stored.fingerprint, wanted.fingerprint):
            cause = f"the run in {folder} and this one differ in {', '.join(tools)}"
        raise InputError(cause, "Name another folder with -o, or remove this one.")


def unfinished(home: Path, wanted: Manifest) -> Path | None:
    """Return the newest run of the same plan, if it did not finish or holds a wrong answer."""
    for folder in sorted((path.parent for path in home.glob(f"*/{MANIFEST}")), reverse=True):
        try:
            if _resumes(_manifest(folder), wanted):
                run = _run(folder)
                return None if run.complete and not run.wrong else folder
        except InputError:
            continue
    return None


def new_folder(home: Path, manifest: Manifest) -> Path:
    return home / f"{datetime.now():%Y%m%d-%H%M%S}-{manifest.kind}-{manifest.engine.name}"


def _write_manifest(folder: Path, manifest: Manifest) -> None:
    with paths.staged(folder / MANIFEST) as partial:
        partial.write_bytes(msgspec.json.format(encode(manifest), indent=1) + b"\n")


def amend(folder: Path, **changes: Any) -> None:
    """Change fields in the manifest of a run that this process has just finished."""
    _write_manifest(folder, replace(_manifest(folder), **changes))


class Writer:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        points = []
        if (folder / MANIFEST).exists():
            run = _run(folder)
            stored, points = run.manifest, run.points
            kernels = {kernel.label: kernel for kernel in [*manifest.kernels, *stored.kernels]}
            # What failed is tried again.
            self.manifest = replace(stored, kernels=list(kernels.values()), faults=[])
            points = self._without_scripts(points)
        self._done = {(point.kernel, point.point_key, point.boot) for point in points}
        self.points = points
        if self._done:
            ui.say(f"Resuming {folder}, which has {len(self._done)} points")
        whole = _whole_lines(folder / POINTS)
        if not (folder / POINTS).exists() or whole != (folder / POINTS).read_bytes():
            with paths.staged(folder / POINTS) as partial:
                partial.write_bytes(whole)
        self._save(complete=False)

    def _without_scripts(self, points: list[Record]) -> list[Record]:
        """Move the boots that ran a script to another file, so that they are measured again.

        A script may read any file of this machine, and nothing shows whether one has changed.
        """
        scripted = [point for point in points if point.params.keys() & {SETUP, SCRIPT}]
        if not scripted:
            return points
        ui.say(f"Measuring the scripts again. Their earlier figures go to {SUPERSEDED}.")
        with (self.folder / SUPERSEDED).open("ab") as file:
            file.writelines(encode(point) + b"\n" for point in scripted)
        kept = [point for point in points if not point.params.keys() & {SETUP, SCRIPT}]
        self._save(complete=False)
        with paths.staged(self.folder / POINTS) as partial:
            partial.write_bytes(b"".join(encode(point) + b"\n" for point in kept))
        return kept

    def has(self, kernel: str, point: PointKey, boot: int) -> bool:
        return (kernel, point, boot) in self._done

    def has_any(self, kernel: str) -> bool:
        return any(key[0] == kernel for key in self._done)

    def done(self, kernel: str) -> frozenset[tuple[PointKey, int]]:
        return frozenset((point, boot) for label, point, boot in self._done if label == kernel)

    def add_kernel(self, kernel: KernelFacts) -> None:
        """Add a kernel that was not yet built when the run began."""
        if kernel.label not in (known.label for known in self.manifest.kernels):
            self._save(kernels=[*self.manifest.kernels, kernel])

    def add_code(self, change: records.CodeChange) -> None:
        self._save(code=[*self.manifest.code, change])

    def add_data(self, change: records.DataChange) -> None:
        self._save(data=[*self.manifest.data, change])

    def add_callers(self, callers: list[records.Caller]) -> None:
        self._save(callers=list(dict.fromkeys([*self.manifest.callers, *callers])))

    def add_fault(self, fault: records.Fault, log: str) -> None:
        """Store a kernel's fault, with the console or the compiler's output in a new file."""
        names = (f"fault-{number}.log" for number in itertools.count(1))
        name = next(name for name in names if not os.path.lexists(self.folder / name))
        with paths.staged(self.folder / name) as partial:
            partial.write_text(log)
        self._save(faults=[*self.manifest.faults, replace(fault, log=name)])

    def order_kernels(self, labels: list[str]) -> None:
        """Sort the manifest's kernels as `labels` are, with any others last."""
        places = {label: place for place, label in enumerate(labels)}
        kernels = sorted(self.manifest.kernels, key=lambda k: places.get(k.label, len(places)))
        self._save(kernels=kernels)

    def _save(self, **changes: Any) -> None:
        self.manifest = replace(self.manifest, **changes)
        _write_manifest(self.folder, self.manifest)

    def append(self, record: Record, route_set_digest: str, cmdline: str) -> None:
        """Store a boot. The manifest is written only if the boot adds something to it."""
        machine, route_sets = self.manifest.machine, self.manifest.route_sets
        kernels = [
            replace(k, cmdline=cmdline) if k.label == record.kernel and not k.cmdline else k
            for k in self.manifest.kernels
        ]
        machine = replace(machine, tsc_khz=machine.tsc_khz or record.tsc_khz)
        is_known = route_sets.get(record.point_name) == route_set_digest
        if not is_known or (kernels, machine) != (self.manifest.kernels, self.manifest.machine):
            route_sets = route_sets | {record.point_name: route_set_digest}
            self._save(kernels=kernels, machine=machine, route_sets=route_sets)
        with (self.folder / POINTS).open("ab") as file:
            file.write(encode(record) + b"\n")
            file.flush()
            os.fsync(file.fileno())
        self.points.append(record)
        self._done.add((record.kernel, record.point_key, record.boot))

    def finish(
        self,
        left_out: dict[str, str],
        complete: bool,
        code_sizes: dict[str, dict[str, int]],
        failures: Sequence[records.Failure] = (),
    ) -> None:
        """Write the final manifest. `code_sizes` has the size of each function, by kernel."""
        functions = sorted({name for point in self.points for name in point.functions})
        kernels = [
            replace(kernel, code_sizes={name: sizes.get(name, 0) for name in functions})
            if (sizes := code_sizes.get(kernel.label))
            else kernel
            for kernel in self.manifest.kernels
        ]
        self._save(
            kernels=kernels,
            left_out=left_out,
            failed_points=dict(Counter(failure.kernel for failure in failures)),
            failures=list(failures),
            complete=complete,
            records=len(self.points),
        )


@contextmanager
def writer(folder: Path, manifest: Manifest) -> Iterator[Writer]:
    """Start a run, or resume the same one."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / _LOCK)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another kbench is writing {folder}", "Wait, or use -o.") from None
    try:
        require_resumable(folder, manifest)
        yield Writer(folder, manifest)
    finally:
        (folder / _LOCK).unlink(missing_ok=True)
        lock.release()
