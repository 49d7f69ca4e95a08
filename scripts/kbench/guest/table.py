"""The actions that read the routing table: its memory, its shape and its answers."""

from pathlib import Path

from kbench.guest import debugfs
from kbench.guest.lab import Lab
from kbench.linux import MAIN_TABLE, netlink, procfs
from kbench.protocol import TREE, Figures, Memory, Settings

_MOST_WAITS = 5


def _shape(lab: Lab, table: int) -> Figures:
    return procfs.ipv4_shape(table) if lab.family == "ipv4" else lab.module.tree(table)


def read_shape(lab: Lab, table: int) -> None:
    lab.readings["shape"] = _shape(lab, table)
    if TREE in lab.job["artifacts"]:
        nodes = procfs.ipv4_trie(table) if lab.family == "ipv4" else lab.module.nodes(table)
        lab.outputs[TREE] = nodes.encode()


def _memory(lab: Lab) -> Memory:
    if not lab.job["module"] or "memory" in lab.missing:
        return {"slabs": {}, "free_at_hand": 0, "merged": [], "meminfo": {}}
    lab.beat()
    lab.module.reset()
    return procfs.memory(lab.family)


def read_empty_memory(lab: Lab, files: list[str]) -> None:
    """Read the memory, once the frees that booting left for later are done.

    Until the last reading no file may be opened for the first time, since its inode would count.
    """
    lab.loaded |= {name: lab.input(name) for name in files}
    procfs.route_count(lab.family)
    _shape(lab, MAIN_TABLE)
    with netlink.connect() as sock:  # the first that is closed shrinks the kernel's table of them
        sock.bind((0, 0))
    # A counted lab's sleep takes no real time, and a sealed one has slept before it was saved.
    lab.wait_for_deferred_frees(always=lab.counts_operations and not lab.is_sealed)
    now = _memory(lab)
    for _ in range(_MOST_WAITS):
        earlier, now = now, _memory(lab)
        slabs = earlier["slabs"].items()
        if all(now["slabs"].get(name, (0, 0))[0] == live for name, (live, _) in slabs):
            break
    lab.readings["memory"]["empty"] = now


def read_memory(lab: Lab, moment: str, after_frees: bool) -> None:
    if after_frees:
        lab.wait_for_deferred_frees()
    lab.readings["memory"][moment] = _memory(lab)


def read_script_memory(lab: Lab, moment: str) -> None:
    """Read the memory, without what the kernel only keeps of the files that programs have read."""
    for _ in range(2):  # a folder is let go only after its files
        Path("/proc/sys/vm/drop_caches").write_text("3")
        lab.settle()
    lab.wait_for_deferred_frees(always=lab.counts_operations and not lab.is_sealed)
    lab.readings["memory"][moment] = _memory(lab)


def answer(lab: Lab, name: str, file: str, settings: Settings) -> None:
    if lab.job["module"]:
        debugfs.unspoiled(lab.module.run(settings, lab.input(file)))
        answers = lab.module.read("answers")
    else:
        from kbench.linux import bpf_lookup

        with bpf_lookup.Probe(lab.family, settings, lab.beat) as probe:
            answers = probe.answer(bpf_lookup.packed(lab.family, lab.input(file)))
    lab.outputs[f"{name}.answers"] = answers
