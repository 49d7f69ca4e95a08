"""Sending ready-made netlink messages, and reading every error."""

import errno
import os
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise

from kbench.linux import Failure, encode, uapi

Messages = bytes | bytearray | memoryview  # all of one size

MESSAGES_PER_SEND = 1000
patient = False  # True for an old kernel, which may run short of memory that it will soon refill
_SHORT_SEND, _TRIES, _REFILL_S = 16, 20, 0.001
_BYTES_PER_SEND = 1 << 17  # a send that passes the socket's buffer fails whole

SOL_NETLINK, _NETLINK_CAP_ACK, _NETLINK_EXT_ACK = 270, 10, 11
_NETLINK_GET_STRICT_CHK = 12
_NLMSGERR_ATTR_MSG = 1
_DONE = struct.pack("=IH", 20, uapi.NLMSG_DONE)  # how NLMSG_DONE starts
_DUMP_SEQUENCE = 0x6B62A55A
# nlmsghdr, the error, and the request's nlmsghdr: type, flags, error, sequence number.
_ERROR = struct.Struct("=4xHH8xi8xI4x")


class Refused(Failure):
    """The kernel refused the message with the sequence number `index`."""

    def __init__(self, index: int, reason: str, code: int = 0) -> None:
        super().__init__(index, reason)
        self.index = index
        self.reason = reason
        self.code = code

    def __str__(self) -> str:
        return f"the kernel refused message {self.index}: {self.reason}"


def _ask_for(sock: socket.socket, option: int) -> None:
    """Turn on a socket option if the kernel has it. A lab on an old kernel can do without."""
    with suppress(OSError):
        sock.setsockopt(SOL_NETLINK, option, 1)


def connect() -> socket.socket:
    """Open a routing netlink socket in the calling thread's network namespace."""
    sock = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
    _ask_for(sock, _NETLINK_CAP_ACK)
    _ask_for(sock, _NETLINK_EXT_ACK)
    return sock


def _explanation(attributes: bytes | bytearray) -> str:
    if len(attributes) < 4:
        return ""
    length, kind = struct.unpack_from("=HH", attributes)
    text = attributes[4:length].rstrip(b"\0").decode(errors="replace")
    return f" ({text})" if kind == _NLMSGERR_ATTR_MSG else ""


def raise_any_error(reply: bytes | bytearray) -> None:
    if len(reply) >= _ERROR.size:
        kind, flags, code, index = _ERROR.unpack_from(reply)
        if kind == uapi.NLMSG_ERROR and code:
            attributes = reply[_ERROR.size :] if flags & uapi.NLM_F_ACK_TLVS else b""
            raise Refused(index, os.strerror(-code) + _explanation(attributes), -code)


def send(sock: socket.socket, messages: Messages) -> None:
    """Send messages and raise any error. The kernel queues its errors before send() returns."""
    sock.send(messages)
    overflowed = False
    while True:
        try:
            reply = sock.recv(8192, socket.MSG_DONTWAIT)
        except BlockingIOError:
            break
        except OSError as error:
            if error.errno != errno.ENOBUFS:
                raise
            overflowed = True  # the earliest replies are still queued
            continue
        raise_any_error(reply)
    if overflowed:
        raise Failure("netlink replies were lost, so an error may have gone unseen")


def _size(messages: Messages) -> int:
    return int(struct.unpack_from("=I", messages)[0]) if messages else 1


def count(messages: Messages) -> int:
    return len(messages) // _size(messages)


def withdrawals(messages: bytes) -> bytearray:
    """Return the messages as deletions: the next type, and only NLM_F_REQUEST (little-endian)."""
    total, size, changed = count(messages), _size(messages), bytearray(messages)
    changed[4::size], changed[7::size] = bytes(t + 1 for t in messages[4:5]) * total, bytes(total)
    return changed


def batches(messages: list[str]) -> list[bytearray]:
    """Join hexadecimal messages of any sizes into buffers that fit a send, asking for no ACK."""
    joined = [bytearray()]
    for message in map(bytearray.fromhex, messages):
        message[encode.FLAGS_AT] &= ~uapi.NLM_F_ACK
        if len(joined[-1]) + len(message) > _BYTES_PER_SEND:
            joined.append(bytearray())
        joined[-1] += message
    return joined


def dump(
    kind: int,
    body: bytes,
    beat: Callable[[], None],
    clock: Callable[[], float] = float,
    take: Callable[[memoryview], None] = lambda _: None,
) -> tuple[int, float]:
    """Pass a dump to `take`. Return its number of messages, and the time in send and receive."""
    request = encode.message(kind, body, encode.REQUEST | uapi.NLM_F_DUMP, _DUMP_SEQUENCE)
    buffer, received = bytearray(1 << 16), 0
    with connect() as sock:
        _ask_for(sock, _NETLINK_GET_STRICT_CHK)
        started = clock()
        sock.send(request)
        spent = clock() - started
        header = struct.pack("=II", _DUMP_SEQUENCE, sock.getsockname()[0])
        while True:
            started = clock()
            try:  # each call has the kernel make the next part
                size = sock.recv_into(buffer, 0, socket.MSG_DONTWAIT)
            except BlockingIOError as error:
                raise Failure("the kernel ended a dump with an error") from error
            spent += clock() - started
            raise_any_error(buffer[:size])
            received += buffer.count(header, 0, size)
            take(memoryview(buffer)[:size])
            if buffer.startswith(_DONE, size - 20) and not any(buffer[size - 4 : size]):
                return received - 1, spent
            beat()


def split(messages: memoryview, parts: int) -> list[memoryview]:
    """Split the messages into `parts`, as evenly as whole messages allow."""
    cuts = [count(messages) * part // parts * _size(messages) for part in range(parts + 1)]
    return [messages[start:end] for start, end in pairwise(cuts)]


def _send_again(sock: socket.socket, message: memoryview) -> None:
    """Resend a message, retrying on ENOMEM. EEXIST means that it was taken the first time."""
    for tries_left in reversed(range(_TRIES)):
        try:
            return send(sock, message)
        except Refused as error:
            if error.code == errno.EEXIST:
                return None
            if error.code != errno.ENOMEM or not tries_left:
                raise
        time.sleep(_REFILL_S)
    return None


def _send_patiently(sock: socket.socket, messages: memoryview) -> None:
    try:
        send(sock, messages)
    except Refused as error:
        if error.code != errno.ENOMEM:
            raise
        with suppress(BlockingIOError):
            while sock.recv(8192, socket.MSG_DONTWAIT):
                pass
        for message in split(messages, count(messages)):
            _send_again(sock, message)


def send_all(
    sock: socket.socket, messages: Messages, on_send: Callable[[int], None] = lambda _: None
) -> None:
    """Send the messages in batches, calling `on_send` after each with the number sent so far."""
    size, total, view = _size(messages), count(messages), memoryview(messages)
    step = min(_SHORT_SEND if patient else MESSAGES_PER_SEND, _BYTES_PER_SEND // size)
    for first in range(0, total, step):
        last = min(first + step, total)
        (_send_patiently if patient else send)(sock, view[first * size : last * size])
        on_send(last)
