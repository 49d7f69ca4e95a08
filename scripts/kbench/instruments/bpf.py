"""A BPF program as an instrument. It gives the module's figures, so the meter reads them."""

from kbench.scenarios.functions import BPF, Function
from kbench.worker.bpf_lookup import FUNCTION

FUNCTIONS = (Function(FUNCTION, BPF, "ipv4"), Function(FUNCTION, BPF, "ipv6"))
