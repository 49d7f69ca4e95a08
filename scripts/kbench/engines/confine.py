"""The last step before a lab's program: it gives up what no lab needs, and starts that program.

It is run as a script inside the sandbox, so it imports only the standard library, and little of
that. Its arguments are a socket's descriptor, the paths that stay writable, `--` and the command.
With no such path, nothing is given up.
"""

import ctypes
import errno
import os
import signal
import struct
import sys

_LIBC = ctypes.CDLL(None, use_errno=True)

# System calls of x86-64.
_PRCTL, _SECCOMP, _SOCKETPAIR = 157, 317, 53
_LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 444, 445, 446
_REFUSED = {
    # A read-only mount does not keep a process from the sockets in it.
    "socket": 41,
    "connect": 42,
    "bind": 49,
    # kbench opens the files of a lab's folder from outside, so none may be a link or a FIFO.
    "link": 86,
    "linkat": 265,
    "symlink": 88,
    "symlinkat": 266,
    "mknod": 133,
    "mknodat": 259,
    # An overlay or a ring would do those things on the lab's behalf.
    "mount": 165,
    "fsopen": 430,
    "io_uring_setup": 425,
    # The user's keys are in no namespace.
    "add_key": 248,
    "request_key": 249,
    "keyctl": 250,
}

_PR_SET_DUMPABLE, _PR_SET_SECUREBITS, _PR_SET_NO_NEW_PRIVS, _PR_CAP_AMBIENT = 4, 28, 38, 47
_NO_ROOT_FOR_GOOD, _AMBIENT_LOWER, _CAP_SETPCAP = 0b11, 3, 8
_SET_MODE_FILTER, _SPEC_ALLOW = 1, 4
_WRITE_FILE, _PATH_BENEATH = 2, 1
_X86_64, _FIRST_OF_X32 = 0xC000003E, 0x40000000
_SOCK_STREAM, _SOCK_TYPE_MASK = 1, 0xF
# Classic BPF, and the offsets in struct seccomp_data.
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCH, _SECOND_ARGUMENT = 0, 4, 24


def _call(number: int, *arguments: int | bytes) -> int:
    words = [word if isinstance(word, bytes) else ctypes.c_long(word) for word in arguments]
    result: int = _LIBC.syscall(ctypes.c_long(number), *words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _instruction(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, value)


def _filter() -> list[bytes]:
    allow, refuse = _instruction(_RETURN, 0x7FFF0000), _instruction(_RETURN, 0x50000 | errno.EPERM)
    program = [_instruction(_LOAD, _ARCH), _instruction(_IF_EQUAL, _X86_64, skip_if_true=1), refuse]
    program += [_instruction(_LOAD, _NUMBER)]
    program += [_instruction(_IF_AT_LEAST, _FIRST_OF_X32, skip_if_false=1), refuse]
    for number in _REFUSED.values():
        program += [_instruction(_IF_EQUAL, number, skip_if_false=1), refuse]
    # User-mode Linux needs pairs of streams. One of a pair for datagrams could send to any socket.
    program += [_instruction(_IF_EQUAL, _SOCKETPAIR, skip_if_true=1), allow]
    program += [_instruction(_LOAD, _SECOND_ARGUMENT), _instruction(_AND, _SOCK_TYPE_MASK)]
    return [*program, _instruction(_IF_EQUAL, _SOCK_STREAM, skip_if_true=1), refuse, allow]


def _refuse_system_calls() -> None:
    """bubblewrap can load a filter too, but Linux before 5.16 would then slow the lab down.

    There, a filter that lacks SPEC_ALLOW turns on mitigations against speculation.
    """
    program = _filter()
    code = ctypes.create_string_buffer(b"".join(program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    _call(_SECCOMP, _SET_MODE_FILTER, _SPEC_ALLOW, header)


def _refuse_writes_outside(writable: list[str]) -> None:
    """A FIFO can be written to on a read-only mount. Landlock stops that, where Linux has it."""
    try:
        rules = _call(_LANDLOCK_CREATE_RULESET, struct.pack("=Q", _WRITE_FILE), 8, 0)
    except OSError:
        return
    for path in writable:
        place = os.open(path, os.O_PATH)
        _call(_LANDLOCK_ADD_RULE, rules, _PATH_BENEATH, struct.pack("=Qi", _WRITE_FILE, place), 0)
        os.close(place)
    _call(_LANDLOCK_RESTRICT_SELF, rules, 0)
    os.close(rules)


def _give_up_being_root() -> None:
    """Keep root's programs from claiming every capability as they start.

    The kernel would refuse that, but also reset their personality. A recent User-mode Linux
    starts itself anew until its own personality has held, and so would never boot.
    """
    _call(_PRCTL, _PR_SET_SECUREBITS, _NO_ROOT_FOR_GOOD, 0, 0, 0)
    _call(_PRCTL, _PR_CAP_AMBIENT, _AMBIENT_LOWER, _CAP_SETPCAP, 0, 0)


def _fork_and_wait() -> None:
    """Return in a child, since a namespace's first process ignores most signals.

    The first process ends when that child does, and the kernel then kills all the others.
    """
    _call(_PRCTL, _PR_SET_DUMPABLE, 0)  # so that the lab cannot trace it, and keep it alive
    if not (child := os.fork()):
        return
    while (ended := os.wait())[0] != child:
        pass
    os._exit(1 if ended[1] else 0)


def _main() -> None:
    end = sys.argv.index("--")
    to_kbench, writable, command = int(sys.argv[1]), sys.argv[2:end], sys.argv[end + 1 :]
    if writable:
        _call(_PRCTL, _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
        _refuse_writes_outside(writable)
        _refuse_system_calls()
    if os.getpid() == 1:  # which it is only in the sandbox
        if os.geteuid() == 0:
            _give_up_being_root()
        _fork_and_wait()
    os.write(to_kbench, b".")  # the kernel adds the id by which kbench knows this process
    os.close(to_kbench)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvp(command[0], command)


if __name__ == "__main__":
    try:
        _main()
    except OSError as error:
        sys.exit(f"the lab cannot be started: {error.strerror}")
