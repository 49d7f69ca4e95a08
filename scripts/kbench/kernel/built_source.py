"""The source of a base and of its patched kernel, of which a workspace holds only one at a time."""

import re
import shlex
import subprocess
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kbench import ui
from kbench.host import paths, process
from kbench.kernel import layouts
from kbench.kernel.build import Build
from kbench.kernel.layouts import Layout

_OWN_CACHE = r"(?:KMEM_CACHE\w*\(%(name)s,|kmem_cache_create\w*\([^;]*\(struct %(name)s\))[^;]*"
_BY_VALUE = r"\tstruct %(name)s\s+\w+\s*[;=,\[]"  # on a stack, or in another structure
_KMALLOC_SIZES = sorted([96, 192, *(1 << shift for shift in range(3, 14))])
_LINE_BYTES, _WORD_BYTES = 64, 8


class BuiltSource:
    """One kernel's source: the workspace's tree, under a folder with that kernel's changed files.

    Laying a base out again would have make rebuild all that includes a changed header.
    """

    def __init__(self, tree: Path, overlay: Path, build: Path) -> None:
        self._tree, self._overlay, self._build = tree, overlay, build
        self._lines: dict[str, list[str]] = {}
        self._compiled: set[str] = set()
        self.layouts: dict[str, Layout] = {}  # of the structures that `learn` has found

    def _path(self, file: str) -> Path:
        return own if (own := self._overlay / file).exists() else self._tree / file

    def line(self, file: str, number: int) -> str:
        """Return a line of the source, or "" for one of a generated file."""
        if file not in self._lines:
            path = self._path(file)
            self._lines[file] = path.read_text("latin-1").split("\n") if path.exists() else []
        return "".join(self._lines[file][number - 1 : number])

    def _compiler_command(self, name: str) -> str:
        """Return kbuild's command for an object, without its files, and with the overlay first."""
        saved = (self._build / name).with_name(f".{Path(name).name}.cmd").read_text()
        command = saved.partition(" := ")[2].partition(" -c -o ")[0]
        command = re.sub(r" -Wp,-M\S+", "", command)
        tree = re.escape(str(self._tree))
        command = re.sub(rf"-I ?{tree}(\S*)", rf"-I{self._overlay}\1 \g<0>", command)
        return f"{command} -iquote {shlex.quote(str((self._tree / name).parent))}"

    def learn(self, objects: Iterable[str]) -> None:
        """Add the structures that these objects use, by compiling each with debug information."""
        for name in sorted(set(objects) - self._compiled):
            self._compiled.add(name)
            file = str(Path(name).with_suffix(".c"))
            if not (original := self._path(file)).exists():
                continue
            # A copy finds the headers beside it in the overlay before those of the tree.
            (copy := self._overlay / file).parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(original.read_bytes())
            files = shlex.join(["-o", str(target := copy.with_suffix(".o")), str(copy)])
            try:
                command = f"{self._compiler_command(name)} -g -gdwarf-4 -w -c {files}"
                process.output(["sh", "-c", command], cwd=self._build)
            except (subprocess.CalledProcessError, FileNotFoundError):
                ui.warn(f"{file} does not compile by itself, so its structures are not named")
                continue
            self.layouts = {each.name: each for each in layouts.read(target)} | self.layouts

    def _of_network(self, name: str) -> str:
        """Return the text of the network's files that name a structure."""
        files: set[str] = set()
        for top in (self._tree, self._overlay):
            folders = [folder for folder in ("net", "include/net") if (top / folder).exists()]
            with suppress(subprocess.CalledProcessError):  # which means that it found none
                grep = ["grep", "-rlw", "--include=*.[ch]", "-e", name, *folders]
                files.update(process.output(grep, cwd=top).splitlines() if folders else ())
        return "".join(self._path(file).read_text("latin-1") for file in sorted(files))

    def slab_size(self, layout: Layout) -> int:
        """Return the bytes that one takes in its own cache of net/, or else from kmalloc().

        An array of no fixed length at its end counts as one element, such as one next hop.
        Return 0 for a structure with no cache that is also declared by value.
        """
        size, name = layout.size + layout.element_size, {"name": layout.name}
        text = self._of_network(layout.name)
        if not (creation := "".join(re.findall(_OWN_CACHE % name, text))):
            buckets = (bucket for bucket in _KMALLOC_SIZES if bucket >= size)
            return 0 if re.search(_BY_VALUE % name, text) else next(buckets, 0)
        step = _LINE_BYTES if "HWCACHE_ALIGN" in creation else _WORD_BYTES
        while step > _WORD_BYTES and size <= step // 2:  # small objects still share a line
            step //= 2
        return -(-size // step) * step


@contextmanager
def of_both(base: Build, new: Build, changed: Collection[str]) -> Iterator[list[BuiltSource]]:
    """Yield the sources of two kernels that share a build folder and differ in these files."""
    with new.beside(base) as snapshots, paths.scratch(paths.cache()) as scratch:
        tree, repository, sides = new.laid_out(), new.workspace.repository(), []
        for number, snapshot in enumerate(snapshots):
            (overlay := scratch / str(number)).mkdir()
            repository.copy_out(snapshot, changed, overlay)
            sides.append(BuiltSource(tree, overlay, new.folder))
        yield sides
