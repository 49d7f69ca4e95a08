"""Running a command as a user who is not root."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}


def python_for_anyone():
    same = f"import sys; sys.exit(sys.version_info[:2] != {tuple(sys.version_info[:2])})"
    for python in (Path(sys.executable).resolve(), "/usr/bin/python3"):
        try:
            if subprocess.run([python, "-c", same], cwd="/", **NOBODY).returncode == 0:
                return python
        except OSError:
            continue
    return pytest.skip("no Python of this version can be run by another user")
