"""Many netlink messages of one shape, as the rows of an array.

One message is encoded with a marker in each place that varies, and numpy fills in its copies.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from kbench.linux import encode
from kbench.routes.addresses import Bytes


def markers(count: int, width: int) -> Bytes:
    """Return rows of bytes that no other part of a message has, to find their places by."""
    rows = np.full((count, width), 0xA5, np.uint8)
    rows[:, 0], rows[:, -1] = 0x5A, np.arange(count)
    return rows


def words(numbers: ArrayLike) -> Bytes:
    """Return each number as a row of four bytes, in this machine's byte order."""
    return np.ascontiguousarray(numbers, np.uint32).reshape(-1, 1).view(np.uint8)


# The marker of a 32-bit number, which differs from all that `markers` returns.
NUMBER = 0x7F5A5AA5
(NUMBER_MARKER,) = words([NUMBER])


def set_flags(messages: Bytes, flags: int) -> None:
    """Change the flags of the one message in each row."""
    messages[:, encode.FLAGS_AT : encode.FLAGS_AT + 2] = words([flags])[:, :2]


def copies(
    template: bytes, marks: Sequence[Bytes], columns: Sequence[Bytes], flags: int = encode.CREATE
) -> Bytes:
    """Return one copy of `template` for each row, with each marker replaced from its column."""
    first = np.frombuffer(bytearray(template), np.uint8)[None]
    set_flags(first, flags)
    messages = np.tile(first, (len(columns[0]), 1))
    for mark, column in zip(marks, columns, strict=True):
        start = template.index(mark.tobytes(), encode.BODY_AT)
        messages[:, start : start + len(mark)] = column
    return messages


def with_attribute(messages: Bytes, attribute: bytes) -> Bytes:
    """Return the messages with the same attribute added to each."""
    added = np.tile(np.frombuffer(attribute, np.uint8), (len(messages), 1))
    longer = np.hstack([messages, added])
    longer[:, encode.LENGTH_AT : encode.LENGTH_AT + 4] = words([longer.shape[1]])
    return longer
