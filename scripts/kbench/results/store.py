"""A run on disk: manifest.json, and points.jsonl with one line for each boot.

docs/results.md describes the format. Every released version of it must stay readable.
"""

import json
import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from kbench import paths, ui
from kbench.errors import InputError

FORMAT = 1
MANIFEST = "manifest.json"
POINTS = "points.jsonl"
POINT_COLUMNS = ("scenario", "family", "table", "routes", "params")

Record = dict[str, Any]
_MANIFEST_KEYS = {"kind", "plan", "engine", "machine", "kernels", "route_sets", "started"}
_RECORD_KEYS = {"kernel", *POINT_COLUMNS, "boot", "sitting", "time", "load", "values"}


def point_name(columns: Mapping[str, Any]) -> str:
    scenario, family = columns["scenario"], columns["family"]
    words = [
        scenario,
        "" if scenario.startswith(family) else family,
        f"({columns['table']})",
        columns["params"],
    ]
    return f"{' '.join(filter(None, words))}, {columns['routes']:,} routes"


@dataclass(frozen=True)
class Run:
    folder: Path
    manifest: dict[str, Any]
    points: list[Record]

    @property
    def kernels(self) -> list[dict[str, Any]]:
        """Those that have a point, in the order given."""
        measured = {point["kernel"] for point in self.points}
        return [kernel for kernel in self.manifest["kernels"] if kernel["label"] in measured]

    @property
    def timed(self) -> bool:
        return bool(self.manifest["engine"]["unit"] == "ns")


def _object(text: bytes, keys: set[str], where: str, remedy: str) -> dict[str, Any]:
    try:
        found = json.loads(text)
    except ValueError as error:
        raise InputError(f"{where} is damaged: {error}", remedy) from error
    if isinstance(found, dict) and found.get("format", FORMAT) != FORMAT:
        cause = f"{where} has format {found['format']}, and this kbench reads {FORMAT}"
        raise InputError(cause, "Upgrade kbench.")
    if not isinstance(found, dict) or not keys <= found.keys():
        raise InputError(f"{where} is not as kbench writes it", remedy)
    return found


def _whole_lines(points: Path) -> bytes:
    """A full disk or a power cut may leave part of a last line."""
    data = points.read_bytes() if points.exists() else b""
    if data[data.rfind(b"\n") + 1 :].rstrip().endswith(b"]}"):  # whole, but for its newline
        return data + b"\n"
    return data[: data.rfind(b"\n") + 1]


def _manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} holds no run: it has no {MANIFEST}", "Name a run's folder.")
    remedy = "Restore it, or measure again."
    return _object((folder / MANIFEST).read_bytes(), _MANIFEST_KEYS, str(folder / MANIFEST), remedy)


def _points(folder: Path) -> list[Record]:
    return [
        _object(line, _RECORD_KEYS, f"{folder / POINTS}, line {number}", "Remove that line.")
        for number, line in enumerate(_whole_lines(folder / POINTS).splitlines(), 1)
        if line.strip()
    ]


def read(folder: Path) -> Run:
    run = Run(folder, _manifest(folder), _points(folder))
    if not run.points:
        raise InputError(f"{folder} holds no finished point", "Run its command again.")
    return run


def _resumes(stored: dict[str, Any], wanted: dict[str, Any]) -> bool:
    keys = {kernel["label"]: kernel["key"] for kernel in stored["kernels"]}
    return stored["plan"] == wanted["plan"] and all(
        keys.get(kernel["label"], kernel["key"]) == kernel["key"]
        for kernel in wanted.get("kernels", [])
    )


def require_resumable(folder: Path, wanted: dict[str, Any]) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder", "Name another with -o.")
    if (folder / MANIFEST).exists() and not _resumes(_manifest(folder), wanted):
        cause = f"{folder} holds a run with other kernels, routes, options or machine settings"
        raise InputError(cause, "Name another folder with -o, or remove this one.")


def unfinished(home: Path, wanted: dict[str, Any]) -> Path | None:
    """The newest run of the same plan, if it did not finish."""
    for folder in sorted((path.parent for path in home.glob(f"*/{MANIFEST}")), reverse=True):
        try:
            stored = _manifest(folder)
        except InputError:
            continue
        if _resumes(stored, wanted):
            return None if stored.get("complete") else folder
    return None


def new_folder(home: Path, manifest: dict[str, Any]) -> Path:
    return home / f"{datetime.now():%Y%m%d-%H%M%S}-{manifest['kind']}-{manifest['engine']['name']}"


class Writer:
    def __init__(self, folder: Path, manifest: dict[str, Any]) -> None:
        self.folder = folder
        self.kind: str = manifest["kind"]
        self.cpu: int = manifest["machine"]["pinned_to"]
        self._manifest: dict[str, Any] = {
            "format": FORMAT,
            "kbench": metadata.version("kbench"),
            "command": shlex.join(["kbench", *sys.argv[1:]]),
            "started": datetime.now(UTC).isoformat(timespec="seconds"),
            "route_sets": {},
        } | manifest
        if (folder / MANIFEST).exists():
            stored = _manifest(folder)
            known = {kernel["label"]: kernel for kernel in stored["kernels"]}
            kernels = {kernel["label"]: kernel for kernel in manifest["kernels"]} | known
            self._manifest = stored | {"kernels": list(kernels.values())}
        self._done = {self._key(p["kernel"], p, p["boot"]) for p in _points(folder)}
        if self._done:
            ui.say(f"Resuming {folder}, which has {len(self._done)} points")
        whole = _whole_lines(folder / POINTS)
        if not (folder / POINTS).exists() or whole != (folder / POINTS).read_bytes():
            with paths.staged(folder / POINTS) as partial:
                partial.write_bytes(whole)
        self._save(complete=False)

    @staticmethod
    def _key(kernel: str, columns: Mapping[str, Any], boot: int) -> tuple[str, str, int]:
        return kernel, point_name(columns), boot

    def has(self, kernel: str, columns: Mapping[str, Any], boot: int) -> bool:
        return self._key(kernel, columns, boot) in self._done

    def has_any(self, kernel: str) -> bool:
        return any(key[0] == kernel for key in self._done)

    def _save(self, **changes: Any) -> None:
        self._manifest |= changes
        with paths.staged(self.folder / MANIFEST) as partial:
            partial.write_text(json.dumps(self._manifest, indent=1) + "\n")

    def append(self, record: Record, route_set_digest: str) -> None:
        """What only a boot can tell, the command line and the TSC's rate, goes to the manifest."""
        kernel = next(k for k in self._manifest["kernels"] if k["label"] == record["kernel"])
        kernel.setdefault("cmdline", record.pop("cmdline"))
        self._manifest["machine"].setdefault("tsc_khz", record["tsc_khz"])
        self._manifest["route_sets"][point_name(record)] = route_set_digest
        self._save()
        with (self.folder / POINTS).open("a") as file:
            file.write(json.dumps(record, separators=(",", ":")) + "\n")
            file.flush()
            os.fsync(file.fileno())
        self._done.add(self._key(record["kernel"], record, record["boot"]))

    def finish(self, left_out: dict[str, str], complete: bool) -> None:
        self._save(left_out=left_out, complete=complete)


@contextmanager
def writer(folder: Path, manifest: dict[str, Any]) -> Iterator[Writer]:
    """Start a run, or resume the same one."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another kbench is writing {folder}", "Wait, or use -o.") from None
    try:
        require_resumable(folder, manifest)
        yield Writer(folder, manifest)
    finally:
        (folder / ".lock").unlink(missing_ok=True)
        lock.release()
