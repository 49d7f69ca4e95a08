"""bpf_fib_lookup(), called from a BPF program. It needs no module."""

from kbench.errors import InputError
from kbench.protocol import BPF_FUNCTION
from kbench.workloads.functions import Case, Function

BPF = "bpf"


class _Helper(Function):
    finds_neighbour, marked = True, False

    def obstacle(self, case: Case) -> InputError | None:
        if case.get("readers") or case.keys() & {"churn", "writer"}:
            return InputError(f"{self.name}() is timed on one CPU", "Use --function input.")
        return None


FUNCTIONS = [_Helper(BPF_FUNCTION, BPF, family) for family in ("ipv4", "ipv6")]
