"""What a kernel keeps after its lab is gone, and its base does not."""

from kbench.results.records import AREAS, WORKERS, Record

# The per-CPU allocator takes pages ahead of need, and may keep them.
_AREA_STEP_KIB = 256
_OBJECTS_OF_A_THREAD = 3  # in one cache at most: its worker, its kthread and its name


def leaked(base: Record, new: Record) -> dict[str, int]:
    """Return what only the new kernel holds. An object that changed its size is no more."""
    before, after = base.left_over, new.left_over
    if before is None or after is None:
        return {}
    more = {name: after.get(name, 0) - before.get(name, 0) for name in sorted({*before, *after})}
    # A workqueue starts a thread whenever it is short of one.
    of_threads = max(more.pop(WORKERS, 0), 0) * _OBJECTS_OF_A_THREAD
    areas = {name: kib for name in AREAS if (kib := more.pop(name, 0)) > _AREA_STEP_KIB}
    if sum(count for name, count in more.items() if name.startswith("kmalloc")) <= 0:
        more = {name: count for name, count in more.items() if not name.startswith("kmalloc")}
    return {name: count for name, count in more.items() if count > of_threads} | areas
