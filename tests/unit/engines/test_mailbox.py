"""The memory through which a sealed lab's files go in and out."""

import mmap

import pytest

from kbench import mailbox


def test_each_file_is_taken_once_and_only_from_its_own_direction():
    memory = mmap.mmap(-1, 4096)
    (writer, other), (reader, _) = mailbox.both(memory), mailbox.both(memory)
    writer.put("job", b"one")
    writer.put("empty", b"")
    assert list(reader.take()) == [("job", b"one"), ("empty", b"")]
    writer.put("job", b"two")
    assert (list(reader.take()), list(other.take())) == ([("job", b"two")], [])


def test_a_file_that_does_not_fit_is_refused_and_spoils_nothing():
    inward, outward = mailbox.both(mmap.mmap(-1, 4096))
    with pytest.raises(MemoryError, match="routes does not fit"):
        inward.put("routes", b"\xff" * 2048)
    assert list(inward.take()) == list(outward.take()) == []
