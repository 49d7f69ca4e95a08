"""What runs inside the lab, the same on every engine.

It may run emulated, so it imports only the standard library, and little of that.
`protocol` has the orders that it takes, and the readings that it gives.
"""

MAIN_TABLE = 254

ORDERS = "job.json"
# Files that it writes.
HEARTBEAT = "heartbeat"
READINGS = "readings.json"
COMPLAINT = "complaint.json"
SYMBOLS, TREE, NAMES = "kallsyms", "tree", "names"
# To take a turn, the worker adds a line to ASKS, and waits for the file GO with that line's number.
ASKS, GO = "asks", "go-"
# The QEMU plugin writes this one, from outside.
COUNTS = "counts"


class Failure(Exception):
    """Stops one point; the message is for the user."""
