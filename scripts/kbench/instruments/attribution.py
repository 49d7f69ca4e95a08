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
# lab's other system calls, the idle loop, and the thread that drives grace periods.
_OF_RCU = {"rcu_do_batch", "rcu_core"}
_DISPATCHERS = {"process_one_work", "process_scheduled_works", "call_timer_fn", *_OF_RCU}
_DEFERRED = re.compile("|".join(sorted(_DISPATCHERS)))
_WORK = re.compile(
    r"\w*sys_(sendto|recvfrom|unshare)|proc_sys_call_handler|net_[rt]x_action|netif_receive_skb"
)
# Interrupts, faults in the caller's memory and the scheduler are not the networking code's work.
_UNRELATED = re.compile(
    r"(asm_)?(exc_page_fault|common_interrupt|sysvec_\w+)|__schedule|try_to_wake_up"
)
# The ways in which any program asks for networking.
_NETWORKING = re.compile(
    r"\w*sys_(send|recv)(to|from|m?msg)|\w*sys_(socket|bind|connect|listen|accept4?|shutdown)|"
    r"\w*sys_([gs]etsockopt|getsockname)|sock_(ioctl|close|poll|(read|write)_iter|splice_\w+)|"
    r"copy_net_ns|netns_install|net_[rt]x_action|tun_chr_\w+|netdev_(show|store)|"
    r"(?!kernfs|sysfs)\w+_seq_(start|next|show|stop)"
)
# The C library makes these calls by itself, when it looks for a name service.
_OF_ANY_PROGRAM = re.compile(r"\w*sys_(socket|connect)|sock_close")
# A CPU moves free pages to and from its own list in bulk. Under a script, those are the pages of
# its programs, whichever call happens to find the list full or empty.
_MOVES_PAGES = {"free_pcppages_bulk", "__rmqueue_pcplist", "rmqueue_bulk"}
_SLEEPING = re.compile(r"schedule|sleep|wait|synchronize_|rcu_barrier|flush_work")
_SYSCTL = "proc_sys_call_handler"
_FULL_WAITS, _EXPEDITED = {"synchronize_rcu", "rcu_barrier"}, "synchronize_rcu_expedited"
_WAITS = {*_FULL_WAITS, _EXPEDITED}

_Rule = Callable[[Stack], bool]


@functools.cache
def _role(function: str) -> re.Pattern[str] | None:
    kinds = (_UNRELATED, _DEFERRED, _WORK, _NETWORKING)
    return next((kind for kind in kinds if kind.fullmatch(function)), None)


def _callback(stack: Stack) -> Stack:
    """Return the innermost dispatcher of deferred work, with the function that it called."""
    for depth in reversed(range(len(stack))):
        if stack[depth] in _DISPATCHERS:
            return stack[depth : depth + 2]
    return ()


def left_by_programs(control: Section) -> set[Stack]:
    """Return the deferred work of a script that did no networking, which any script may have."""
    return {callback for stack in control.counts if (callback := _callback(stack))}


def housekeeping(idle: Section) -> set[Stack]:
    """Return the timers and works that ran in an idle lab, and so belong to no operation."""
    return {callback for callback in left_by_programs(idle) if callback[0] not in _OF_RCU}


def _is_own_work(stack: Stack) -> bool:
    for function in reversed(stack):
        if (role := _role(function)) and role is not _NETWORKING:
            return role is not _UNRELATED
    return False


def _root(stack: Stack) -> str:
    """Return the innermost frame that says what a script's stack is for, or "" for nothing."""
    for function in reversed(stack):
        if (role := _role(function)) is _UNRELATED:
            return ""
        # Any program may read a sysctl, and start a namespace of another kind.
        if function == _SYSCTL and "vfs_write" not in stack:
            continue
        if role and not function.endswith("sys_unshare"):
            return function
    return ""


def _is_networking(stack: Stack) -> bool:
    return bool(_root(stack)) and _MOVES_PAGES.isdisjoint(stack)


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
    hold = {s: n for s, n in section.longest_hold.items() if _UNRELATED not in map(_role, s)}
    longest = sum(hold.values())
    yield metrics.value(names[0], longest, functions={_holder(hold): longest} if hold else None)
    waiters = Counter[str]()
    for stack, number in _waits(section.locked_calls, bool).items():
        callers = (name for name in reversed(stack[:-1]) if not name.startswith("synchronize_"))
        waiters[next(callers, stack[-1])] += number
    yield metrics.value(names[1], waiters.total(), functions=dict(sorted(waiters.items())) or None)


def elapsed(operation: str, section: Section, seconds: float, jiffy: int) -> Iterator[Value]:
    """Yield how long the operation and its slowest hold of RTNL took, on the lab's own clock.

    A sleep ends at a tick, so a difference of under half a jiffy is no wait.
    """
    yield metrics.value(f"{operation}_elapsed", round(seconds * 1e9), resolution=jiffy / 2)
    if section.follows_rtnl:
        instructions, halts = section.slowest_hold
        sleeps = {s: n for s, n in section.locked_calls.items() if s[-1] == "schedule" and halts}
        sleepers = Counter[str]()
        for stack, number in sleeps.items():
            sleepers[next((f for f in reversed(stack) if not _SLEEPING.search(f)), stack[0])] += (
                number
            )
        # The plugin does not say which sleep lasted how long, so only a lone sleeper is named.
        functions = dict.fromkeys(sleepers, halts * jiffy) if len(sleepers) == 1 else None
        ticks = instructions + halts * jiffy
        yield metrics.value(
            f"{operation}_rtnl_elapsed", ticks, resolution=jiffy / 2, functions=functions
        )


def _by_function(counted: Mapping[Stack, NDArray[np.int64]]) -> dict[str, Counter[str]]:
    """Return each function's own part of each count, such as "l1_misses"."""
    functions, places = np.unique([stack[-1] for stack in counted], return_inverse=True)
    sums = np.zeros((len(functions), len(metrics.COUNTERS)), np.int64)
    np.add.at(sums, places, list(counted.values()))
    return {
        name.removeprefix(f"{metrics.LOOKUP}_"): Counter(
            dict(zip(functions.tolist(), column, strict=True))
        )
        for name, column in zip(metrics.COUNTERS, sums.T.tolist(), strict=True)
    }


def _of_work(operation: str, section: Section, is_work: _Rule, is_profile: bool) -> Iterator[Value]:
    counted = {stack: both[1] for stack, both in section.counts.items() if is_work(stack)}
    if not counted:
        cause = f"the QEMU plugin saw none of the work of {operation}"
        raise LabError(cause, "Please report it, with the kernel's version.")
    by_function = _by_function(counted)
    own, calls = by_function["instructions"], Counter[str]()
    for stack, number in section.calls.items() if is_profile else ():
        if is_work(stack):
            calls[stack[-1]] += number
    yield metrics.value(
        f"{operation}_instructions",
        own.total(),
        functions=dict(+own),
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
        parts = by_function[counter]
        functions = dict(sorted((+parts).items())) if is_profile else None
        yield metrics.value(f"{operation}_{counter}", parts.total(), functions=functions)
    yield from _of_rtnl(operation, section)


def values(
    operation: Operation, section: Section, foreign: set[Stack], is_profile: bool = False
) -> Iterator[Value]:
    """Yield an operation's counts. `foreign` has the deferred work that is not its own."""
    name, rule = operation.name, _is_networking if operation.runs_programs else _is_own_work

    @functools.cache
    def is_work(stack: Stack) -> bool:
        return rule(stack) and _callback(stack) not in foreign

    if not operation.runs_programs:
        yield from _of_work(name, section, is_work, is_profile)
        return
    left_out = (int(both[1][0]) for s, both in section.counts.items() if not is_work(s))
    yield metrics.value(f"{name}_left_out", sum(left_out))
    roots = {root for root in map(_root, section.counts) if not _OF_ANY_PROGRAM.fullmatch(root)}
    if _SYSCTL in roots or any(map(_NETWORKING.fullmatch, roots)):
        yield from _of_work(name, section, is_work, is_profile)
    else:
        reason = "the script asked the kernel for no networking, so there is nothing to count"
        yield metrics.value(f"{name}_instructions", None, reason=reason)
