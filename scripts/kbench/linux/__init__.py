"""Netlink, procfs and bpf(2), for a lab and for the host alike.

A lab may run emulated, so this imports only the standard library, and little of that.
"""

DEFAULT_TABLE, MAIN_TABLE, LOCAL_TABLE = 253, 254, 255
TABLES = {"default": DEFAULT_TABLE, "main": MAIN_TABLE, "local": LOCAL_TABLE}


class Failure(Exception):
    """The kernel cannot be measured. The message is for the user."""


class Wrong(Failure):
    """The kernel routed wrongly, or did not do what it was told."""
