"""What a kernel does wrong that its base does not: it fails to build, warns, crashes or leaks."""

from collections.abc import Iterator

from msgspec.structs import replace

from kbench.judge import leaks
from kbench.results.records import AREAS, Fault, FaultKind, KernelFacts, Record
from kbench.results.rows import by
from kbench.results.store import Run


def _described(name: str, amount: int) -> str:
    """Put an amount of leaked memory into words."""
    if name in AREAS:
        return f"{amount:,} KiB of {AREAS[name]}"
    return f"{amount:,} {'object' if amount == 1 else 'objects'} of the slab cache {name}"


def _of_boots(base: Record, new: Record) -> Iterator[tuple[int, Fault]]:
    """Yield a size and a fault for a boot warning, and for a leak, that only `new` has."""
    if new.boot_warning and not base.boot_warning:
        error = new.boot_warning.partition("\n")[0]
        yield 0, Fault(kernel=new.kernel, kind=FaultKind.WARNING, error=error)
    if leaked := leaks.leaked(base, new):
        largest = sorted(leaked, key=lambda name: -leaked[name])[:2]
        error = " and ".join(_described(name, leaked[name]) for name in largest)
        fault = Fault(kernel=new.kernel, kind=FaultKind.LEAK, error=error, point=new.point_key)
        yield leaked[largest[0]], fault


def _has_sound_base(run: Run, fault: Fault) -> bool:
    """Return whether the base kernel got through the build or the point that had this fault."""
    manifest = run.manifest
    built = [kernel.label for kernel in manifest.kernels]
    labels = manifest.labels if fault.kind is FaultKind.BUILD else built
    base = {new: base for base, new in manifest.mode.pairs(labels)}.get(fault.kernel)
    if fault.kind is FaultKind.BUILD:
        return base in built
    return any((point.kernel, point.point_key) == (base, fault.point) for point in run.points)


def _patched_pairs(run: Run) -> Iterator[tuple[KernelFacts, KernelFacts]]:
    """Yield the pairs of kernels that differ only by a patch.

    Another config or release keeps other objects allocated, which would look like a leak.
    """
    traced = {(change.base, change.kernel) for change in run.manifest.code}
    for base, new in run.manifest.mode.pairs(run.kernels):
        alike = (base.release, base.config_digest, base.append) == (
            new.release,
            new.config_digest,
            new.append,
        )
        if alike or ((base.label, new.label) in traced and base.append == new.append):
            yield base, new


def only_patched(run: Run) -> list[Fault]:
    """Return the faults that a kernel has and its base has not, in the order of the kernels.

    For each kernel, the faults that ended a lab come first, and then the leaks from the largest.
    """
    found = [fault for fault in run.manifest.faults if _has_sound_base(run, fault)]
    boots = {(point.kernel, point.point_key, point.boot): point for point in run.points}
    for base, new in _patched_pairs(run) if run.manifest.mode.looks_for_faults else ():
        sized = []
        for of_point in by((p for p in run.points if p.kernel == new.label), "point_key").values():
            both = ((boots.get((base.label, boot.point_key, boot.boot)), boot) for boot in of_point)
            each = [list(_of_boots(before, after)) for before, after in both if before]
            # A fault counts only if every boot of the point has one. Otherwise it was chance.
            sized += each[0] if each and all(each) else []
        found += dict.fromkeys(fault for _, fault in sorted(sized, key=lambda pair: -pair[0]))
    for timed in run.timed.values():
        for fault in only_patched(timed):
            found.append(replace(fault, log=fault.log and f"{timed.folder.name}/{fault.log}"))
    order = run.manifest.labels or [kernel.label for kernel in run.manifest.kernels]
    return sorted(found, key=lambda f: order.index(f.kernel) if f.kernel in order else len(order))
