"""What runs inside the lab, the same on every engine.

It may run emulated, so it imports only the standard library, and little of that.
`protocol` has the orders that it takes, and the readings that it gives.
"""

MAIN_TABLE, NEXT_HOP_TABLE, FIRST_OWN_TABLE = 254, 999, 10_000

ORDERS = "job.json"
# Files that it writes.
HEARTBEAT = "heartbeat"
READINGS = "readings.json"
COMPLAINT = "complaint.json"
RUNNING = "running"  # holds the name of an operation that has a time limit, while it runs
SYMBOLS, TREE, NAMES = "kallsyms", "tree", "names"
# To take a turn, the worker adds a line to ASKS, and waits for the file GO with that line's number.
ASKS, GO = "asks", "go-"
# The QEMU plugin writes these, from outside.
COUNTS, ADDRESSES, PROGRESS = "counts", "addresses", "progress"


class Failure(Exception):
    """Stops one point; the message is for the user."""


class Wrong(Failure):
    """The kernel routed wrongly, or did not do what it was told."""


class Lacking(Failure):
    """The kernel has not got what the point needs, which makes the point unavailable."""
