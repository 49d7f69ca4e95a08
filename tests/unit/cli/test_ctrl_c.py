"""A Ctrl-C ends kbench, even if a library catches it, and never cuts a clean-up short."""

import subprocess
import sys

COMMAND = """
import signal, time
from kbench.cli import app, main

def command():
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        pass
    try:
        time.sleep(30)
        print("went on")
    finally:
        time.sleep(0.7)
        print("cleaned up")
    return 0

app._run = command
main.main()
"""


def test_one_that_a_library_swallows_still_ends_the_command():
    ready = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    done = subprocess.run(
        [sys.executable, "-c", ready + COMMAND], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout, done.stderr) == (130, "cleaned up\n", "")
