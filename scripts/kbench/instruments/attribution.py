"""Which of all that the kernel did during an operation is that operation's work."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from kbench.errors import LabError
from kbench.instruments.counts import Section, Stack
from kbench.results import metrics
from kbench.results.records import Value
from kbench.workloads.base import Operation

# The innermost frame that any of these names decides. A stack with none is not counted: the
# worker's other system calls, the idle loop, and the thread that drives grace periods.
_DEFERRED = re.compile(r"process_(one_work|scheduled_works)|rcu_do_batch|rcu_core|call_timer_fn")
_WORK = re.compile(r"\w*sys_(sendto|recvfrom|unshare)|proc_sys_call_handler|net_[rt]x_action")
_BY_CHANCE = re.compile(
    r"(asm_)?(exc_page_fault|common_interrupt|sysvec_\w+)|__schedule|try_to_wake_up|"
    r"vmstat_\w+|neigh_(periodic|managed)_work|deferred_probe_\w+|"
    r"crng_reseed|mix_interrupt_randomness|"
    r"rcu_accelerate_cbs\w*|note_gp_changes|rcu_force_quiescent_state|rcu_check_quiescent_state|"
    # When a CPU's list of free pages is filled or emptied depends on all that ran before.
    r"free_pcppages_bulk|__rmqueue_pcplist|rmqueue_bulk"
)
# The ways in which any program asks for networking.
_NETWORKING = re.compile(
    r"\w*sys_(send|recv)(to|from|m?msg)|\w*sys_(socket|bind|connect|listen|accept4?|shutdown)|"
    r"\w*sys_([gs]etsockopt|getsockname)|sock_(ioctl|close|poll|(read|write)_iter|splice_\w+)|"
    r"copy_net_ns|netns_install|net_[rt]x_action|tun_chr_\w+|netdev_(show|store)|"
    r"(?!kernfs|sysfs)\w+_seq_(start|next|show)"
)
# The C library makes these calls by itself, when it looks for a name service.
_OF_ANY_PROGRAM = re.compile(r"\w*sys_(socket|connect)|sock_close")
# What starting programs and reading files leaves to RCU, timers and workqueues. Any other
# deferred work counts, so that a name which is missing here adds noise and hides no cost.
_LEFT_BY_PROGRAMS = re.compile(
    r"delayed_(put_task_struct|put_pid|fput|mntput|free_\w+)|__put_task_struct\w*|put_cred_rcu|"
    r"thread_stack_\w+|vm_area_free\w*|mt_free_\w+|radix_tree_node_rcu_free|tlb_remove_table_rcu|"
    r"file_free_rcu|free_fdtable_rcu|i_callback|__d_free\w*|rcu_free_slab|pte_free_now|"
    r"(p9|v9fs|netfs|virtio|wb|writeback|jump_label|blk|fsnotify|srcu|psi|memcg|lru)_\w+|"
    r"free_work|drain_vmap_area_work|pcpu_balance_workfn|mmput_async_fn|process_srcu|"
    r"process_timeout|delayed_work_timer_fn|(idle_worker|pool_mayday)_timeout|idle_cull_fn|"
    r"flush_memcg_stats_dwork|clocksource_watchdog|tsc_\w+|mce_timer_fn|toggle_allocation_gate|"
    r"kfree_rcu_monitor|fill_page_cache_func|sync_rcu_\w+|wait_rcu_exp_gp|rcu_sr_normal_\w+|"
    r"rcu_barrier_callback|wakeme_after_rcu|rcu_tasks_\w+|call_rcu_tasks_\w+|"
    r"free_task|put_pid\w*|sched_\w+|inode_free_by_rcu|delayed_vfree_work|vfree_atomic|"
    # A callback that only frees memory does not show whose that was.
    r"kmem_cache_free|kv?free|kfree_rcu_work|__call_rcu_common|call_rcu"
)
# These lead from RCU, a timer or a workqueue to a callback, and run for every one of them.
_DISPATCHING = re.compile(
    r"_*(rcu|raw_spin|x86|local_bh|cond_resched|pv_queued|timer|mod_timer|queue_work|pwq|wq|"
    r"worker|move_linked|assign_work|kick_pool|set_work|strscpy|sized_strscpy|sched_clock|"
    r"native|raise_softirq|invoke_rcu|check_cpu|print_cpu|do_softirq|srso|its|swake_up|wake_up|"
    r"complete|strnlen|list_|do_nocb|lock_timer|enqueue_timer|calc_wheel|radix_tree|idr_find|"
    r"queue_delayed|clear_pending|irq_entries)\w*"
)
# Their costs follow a program's process id, and the slabs that earlier programs left.
_BY_CHANCE_IN_A_SCRIPT = ("__netlink_lookup", "__slab_free")
_SYSCTL = "proc_sys_call_handler"
_FULL_WAITS, _EXPEDITED = {"synchronize_rcu", "rcu_barrier"}, "synchronize_rcu_expedited"
_WAITS = {*_FULL_WAITS, _EXPEDITED}
_LEAST_SHARE = 0.001  # of the instructions, for a function's own to be stored

_Rule = Callable[[Stack], bool]


@functools.cache
def _is_own_work(stack: Stack) -> bool:
    if not stack or _BY_CHANCE.fullmatch(stack[-1]):
        return False
    is_root = _WORK.fullmatch(stack[-1]) or _DEFERRED.fullmatch(stack[-1])
    return bool(is_root) or _is_own_work(stack[:-1])


@functools.cache
def _root(stack: Stack) -> str:
    """Return the innermost frame that says what a script's stack is for, or "" for nothing."""
    if not stack or _BY_CHANCE.fullmatch(name := stack[-1]) or name in _BY_CHANCE_IN_A_SCRIPT:
        return ""
    if _NETWORKING.fullmatch(name) or _DEFERRED.fullmatch(name):
        return name
    if name == _SYSCTL and "vfs_write" in stack:  # any program may read one
        return name
    if not _DEFERRED.fullmatch(root := _root(stack[:-1])):
        return root
    return "" if _LEFT_BY_PROGRAMS.fullmatch(name) else root if _DISPATCHING.match(name) else name


def _is_networking(stack: Stack) -> bool:
    return bool(root := _root(stack)) and not _DEFERRED.fullmatch(root)


def _waits(calls: Mapping[Stack, int], counts: _Rule) -> dict[Stack, int]:
    """Return the calls that wait for RCU. One kind of wait may call another, which is no more."""
    return {
        stack: number
        for stack, number in calls.items()
        if number and stack[-1] in _WAITS and _WAITS.isdisjoint(stack[:-1]) and counts(stack)
    }


def _holder(hold: Mapping[Stack, int]) -> str:
    """Name the function that took the lock, or the one that it called for most of the hold."""
    taker, callees = min(hold, key=len), Counter[str]()
    for stack, instructions in hold.items():
        callees["".join(stack[len(taker) :][:1]) or taker[-1]] += instructions
    ((name, most),) = callees.most_common(1)
    return name if 2 * most > callees.total() else taker[-1]


def _of_rtnl(operation: str, section: Section) -> Iterator[Value]:
    """Yield the longest hold of the lock, whoever held it, and the waits under any hold."""
    names = f"{operation}_rtnl_instructions", f"{operation}_rtnl_waits"
    if not section.follows_rtnl:
        reason = "the QEMU plugin did not find this kernel's RTNL lock"
        yield from (metrics.value(name, None, reason=reason) for name in names)
        return
    hold = {s: n for s, n in section.longest_hold.items() if not any(map(_BY_CHANCE.fullmatch, s))}
    longest = sum(hold.values())
    yield metrics.value(names[0], longest, functions={_holder(hold): longest} if hold else None)
    waiters = Counter[str]()
    for stack, number in _waits(section.locked_calls, bool).items():
        callers = (name for name in reversed(stack[:-1]) if not name.startswith("synchronize_"))
        waiters[next(callers, stack[-1])] += number
    yield metrics.value(names[1], waiters.total(), functions=dict(sorted(waiters.items())) or None)


def _by_function(counted: Mapping[Stack, NDArray[np.int64]], counter: str) -> Counter[str]:
    column, found = list(metrics.COUNTERS).index(f"{metrics.LOOKUP}_{counter}"), Counter[str]()
    for stack, counts in counted.items():
        found[stack[-1]] += int(counts[column])
    return found


def _of_work(operation: str, section: Section, is_work: _Rule, is_profile: bool) -> Iterator[Value]:
    counted = {stack: both[1] for stack, both in section.counts.items() if is_work(stack)}
    if not counted:
        cause = f"the QEMU plugin saw none of the work of {operation}"
        raise LabError(cause, "Please report it, with the kernel's version.")
    own, calls = _by_function(counted, "instructions"), Counter[str]()
    for stack, number in section.calls.items() if is_profile else ():
        if is_work(stack):
            calls[stack[-1]] += number
    least = 0 if is_profile else _LEAST_SHARE * own.total()
    yield metrics.value(
        f"{operation}_instructions",
        own.total(),
        functions={name: count for name, count in sorted(own.items()) if count >= least},
        blocks=section.blocks(is_work),
        calls=dict(calls) or None,
    )
    waits = _waits(section.calls, is_work)
    full = sum(number for stack, number in waits.items() if stack[-1] in _FULL_WAITS)
    yield metrics.value(f"{operation}_rcu_waits", sum(waits.values()))
    yield metrics.value(f"{operation}_full_rcu_waits", full)
    for counter in [
        "atomics",
        "l1_misses",
        "l2_misses",
        *(["mispredictions"] if is_profile else []),
    ]:
        parts = _by_function(counted, counter)
        functions = dict(sorted((+parts).items())) if is_profile else None
        yield metrics.value(f"{operation}_{counter}", parts.total(), functions=functions)
    yield from _of_rtnl(operation, section)


def values(operation: Operation, section: Section, is_profile: bool = False) -> Iterator[Value]:
    name = operation.name
    if not operation.runs_programs:
        yield from _of_work(name, section, _is_own_work, is_profile)
        return
    left_out = (int(both[1][0]) for s, both in section.counts.items() if not _is_networking(s))
    yield metrics.value(f"{name}_left_out", sum(left_out))
    roots = {root for root in map(_root, section.counts) if not _OF_ANY_PROGRAM.fullmatch(root)}
    if _SYSCTL in roots or any(map(_NETWORKING.fullmatch, roots)):
        yield from _of_work(name, section, _is_networking, is_profile)
    else:
        reason = "the script asked the kernel for no networking, so there is nothing to count"
        yield metrics.value(f"{name}_instructions", None, reason=reason)
