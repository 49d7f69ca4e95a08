"""Which of all that the kernel did during an operation is that operation's work."""

import functools
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from kbench.errors import LabError
from kbench.instruments.counts import Section, Stack
from kbench.results import metrics
from kbench.results.records import Value

# The innermost frame that either names decides. A stack with none is not counted: the worker's
# other system calls, the idle loop, and the thread that drives grace periods.
_WORK = re.compile(
    r"\w*sys_(sendto|recvfrom|unshare)|proc_sys_call_handler|process_(one_work|scheduled_works)|"
    r"rcu_do_batch|rcu_core|call_timer_fn|net_[rt]x_action"
)
_BY_CHANCE = re.compile(
    r"(asm_)?(exc_page_fault|common_interrupt|sysvec_\w+)|__schedule|try_to_wake_up|"
    r"vmstat_\w+|neigh_(periodic|managed)_work|deferred_probe_\w+|"
    r"crng_reseed|mix_interrupt_randomness|"
    r"rcu_accelerate_cbs\w*|note_gp_changes|rcu_force_quiescent_state|rcu_check_quiescent_state|"
    # When a CPU's list of free pages is filled or emptied depends on all that ran before.
    r"free_pcppages_bulk|__rmqueue_pcplist|rmqueue_bulk"
)
_FULL_WAITS, _EXPEDITED = {"synchronize_rcu", "rcu_barrier"}, "synchronize_rcu_expedited"
_LEAST_SHARE = 0.001  # of the instructions, for a function's own to be stored


@functools.cache
def _is_work(stack: Stack) -> bool:
    if not stack or _BY_CHANCE.fullmatch(stack[-1]):
        return False
    return bool(_WORK.fullmatch(stack[-1])) or _is_work(stack[:-1])


def _waits(section: Section) -> tuple[int, int]:
    """Count all RCU waits, and those that are not expedited. Either kind may call the other."""
    calls: Counter[str] = Counter()
    for (*callers, name), count in section.calls.items():
        if _is_work((*callers, name)) and not {*_FULL_WAITS, _EXPEDITED}.intersection(callers):
            calls[name] += count
    full = sum(calls[name] for name in _FULL_WAITS)
    return full + calls[_EXPEDITED], full


def values(operation: str, section: Section) -> Iterator[Value]:
    counted = {stack: both[1] for stack, both in section.counts.items() if _is_work(stack)}
    if not counted:
        cause = f"the QEMU plugin saw none of the work of {operation}"
        raise LabError(cause, "Please report it, with the kernel's version.")
    instructions, atomics, l1, l2, *_ = np.sum(list(counted.values()), axis=0).tolist()
    own: Counter[str] = Counter()
    for stack, counts in counted.items():
        own[stack[-1]] += int(counts[0])
    large = {name: n for name, n in sorted(own.items()) if n >= _LEAST_SHARE * instructions}
    blocks = section.blocks(_is_work)
    yield metrics.value(f"{operation}_instructions", instructions, functions=large, blocks=blocks)
    others = (*_waits(section), atomics, l1, l2)
    names = ("rcu_waits", "full_rcu_waits", "atomics", "l1_misses", "l2_misses")
    for name, figure in zip(names, others, strict=True):
        yield metrics.value(f"{operation}_{name}", figure)
