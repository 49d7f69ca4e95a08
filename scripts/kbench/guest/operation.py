"""Measuring one piece of work: in its own turn, within its limit, and marked for an emulator."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from kbench.guest.lab import Lab
from kbench.guest.work import Work
from kbench.protocol import RUNNING, Cost


@contextmanager
def _counted(lab: Lab) -> Iterator[None]:
    """Mark the work. No other thread runs until this one waits, so every boot is the same."""
    usual = os.sched_getscheduler(0), os.sched_getparam(0)
    lab.settle()
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
    lab.reseed()
    lab.module.mark_operation(True)
    yield
    lab.wait_for_deferred_frees()
    lab.settle()
    lab.module.mark_operation(False)
    os.sched_setscheduler(0, *usual)


def measure(lab: Lab, name: str, work: Work, limited: bool, watch_rtnl: bool) -> Cost:
    lab.listeners.drain()
    lab.turns.next_stage()
    if limited:
        lab.settle()
        lab.publish(RUNNING, name)
    with ExitStack() as stack:
        if lab.counts_operations:
            stack.enter_context(_counted(lab))
        samples = stack.enter_context(lab.module.sampling_rtnl()) if watch_rtnl else {}
        cost = work()
    cost["rtnl"] = samples
    if limited:
        lab.publish(RUNNING, "")
    lab.turns.next_stage()
    return cost
