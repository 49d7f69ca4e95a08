"""What runs inside the lab, the same on every engine.

It may run emulated, so it imports only the standard library, and little of that.
It takes a job from `measure.job`, and writes raw readings for `measure.metrics`.
"""

MAIN_TABLE = 254

# Files that it writes.
HEARTBEAT = "heartbeat"
READINGS = "readings.json"
SYMBOLS = "kallsyms"


class Failure(Exception):
    """Stops one point; the message is for the user."""
