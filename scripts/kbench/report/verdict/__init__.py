"""The verdict that says whether a kernel got worse than the one that it is compared with.

`whole.py` builds it, `short.py` shortens it, and `formats.py` and `document.py` print it. A pair is
two kernels that are compared, and a change is one figure on both. The ruling, from `judge/`, has
already decided the exit status.
"""
