"""A BPF program as an instrument. It gives the module's figures, so the meter reads them."""

from kbench.linux.bpf_lookup import FUNCTION
from kbench.workloads.functions import BPF, Function

FUNCTIONS = (Function(FUNCTION, BPF, "ipv4"), Function(FUNCTION, BPF, "ipv6"))
