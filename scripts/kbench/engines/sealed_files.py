"""The files of a sealed lab: this machine's Python and a few programs, in an initramfs."""

import functools
import importlib.util
import marshal
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from kbench.engines import vm
from kbench.host import packages, paths, process
from kbench.protocol import SEALED_IN, SEALED_OUT, SEALED_SCRIPTS

# Those of kbench's own scripts. One that this machine lacks is missed only by its script.
_PROGRAMS = ("bash", "ip", "nft", "awk", "seq", "cut", "head", "yes", "split", "sleep")
_SCRIPTS = paths.ROUTES / "scripts"
_VERSION = f"python{sys.version_info.major}.{sys.version_info.minor}"
_LIST_MODULES = """\
import sys
sys.path.append(sys.argv[1])
import encodings.ascii, kbench.guest.sealed, kbench.linux.bpf_lookup, traceback
for name, module in sys.modules.items():
    if file := getattr(module, "__file__", None):
        print(name, file)
"""
# Each sleep ends at a tick. Without them, a kernel that took a few more instructions to boot would
# have its ticks, and so RCU's frees, fall elsewhere in what follows, and its slabs fill otherwise.
_INIT = """\
#!/bin/busybox sh
export PATH=/bin LD_LIBRARY_PATH=/lib
busybox sleep 1
busybox mount -t proc proc /proc
busybox mount -t sysfs sysfs /sys
busybox mount -t debugfs debugfs /sys/kernel/debug
busybox mount -t devtmpfs devtmpfs /dev
busybox ln -s /proc/self/fd/0 /dev/stdin
busybox insmod /kbench.ko && busybox sleep 1 && PYTHONHOME=/ PYTHONHASHSEED=0 PYTHONUTF8=1 \\
    python -S -c 'from kbench.guest import sealed; sealed.serve()'
busybox reboot -f
"""


def _modules() -> Iterator[tuple[str, Path]]:
    """Yield the name and the file of each module that the lab's program imports."""
    listing = process.output(
        [sys.executable, "-I", "-S", "-c", _LIST_MODULES, paths.PACKAGE.parent]
    )
    for name, file in (line.split(" ", 1) for line in listing.splitlines()):
        yield name, Path(file)


def _programs() -> dict[str, Path]:
    found = {name: packages.which(name) for name in _PROGRAMS}
    programs = {name: Path(path).resolve() for name, path in found.items() if path}
    return programs | {"busybox": vm.busybox(), "python": Path(sys.executable).resolve()}


def _copy_stripped(source: Path, target: Path) -> None:
    """The kernel unpacks its files a byte at a time, and debug information may be most of them."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        process.output(["strip", "--strip-unneeded", "-o", target, source])
    except subprocess.CalledProcessError:
        shutil.copyfile(source, target)
    target.chmod(0o755)


def _add_module(root: Path, name: str, file: Path) -> None:
    library = root / "lib" / _VERSION
    if file.suffix == ".so":
        _copy_stripped(file, library / "lib-dynload" / file.name)
        return
    stem = name.replace(".", "/") + ("/__init__" if file.name == "__init__.py" else "")
    (target := library / f"{stem}.pyc").parent.mkdir(parents=True, exist_ok=True)
    code = compile(file.read_bytes(), f"{stem}.py", "exec", dont_inherit=True)
    # Version 2 of the format shares no objects, and so gives the same bytes every time.
    target.write_bytes(importlib.util.MAGIC_NUMBER + bytes(12) + marshal.dumps(code, 2))


def _fill(root: Path) -> None:
    modules, programs = dict(_modules()), _programs()
    for name, file in modules.items():
        _add_module(root, name, file)
    for name, program in programs.items():
        _copy_stripped(program, root / "bin" / name)
    native = [*programs.values(), *(file for file in modules.values() if file.suffix == ".so")]
    for library in {Path(path) for file in native for path in vm.libraries(file)}:
        is_loader = library.name.startswith("ld-")
        _copy_stripped(
            library, root / (library.relative_to("/") if is_loader else f"lib/{library.name}")
        )
    (root / "bin/sh").symlink_to("busybox")
    shutil.copytree(_SCRIPTS, root / SEALED_SCRIPTS.lstrip("/"))
    for folder in ("proc", "sys", "dev", "tmp", SEALED_IN, SEALED_OUT):
        (root / folder.lstrip("/")).mkdir(parents=True)
    (root / "init").write_text(_INIT)
    (root / "init").chmod(0o755)


@functools.cache
def identity() -> str:
    """Return a digest of all that the files are made from."""
    own = [paths.PACKAGE / name for name in ("guest", "linux")]
    sources = [file for folder in (*own, _SCRIPTS) for file in sorted(folder.glob("*.*"))]
    sources += [paths.PACKAGE / "protocol.py", paths.PACKAGE / "mailbox.py", Path(__file__)]
    programs = [(str(path), path.stat().st_mtime_ns) for path in _programs().values()]
    return paths.digest(sys.version, repr(programs), *(file.read_bytes() for file in sources))


def archive() -> Path:
    """Return the initramfs, without the module. It is made on first use."""
    if not (target := paths.cache("labs", f"{identity()}.cpio")).exists():
        with paths.staged(target) as partial:
            _fill(root := partial.with_name("root"))
            vm.pack(root, partial)
    return target
