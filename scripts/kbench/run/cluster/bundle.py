"""Objects packed with the files that they name, for a machine that has none of those files."""

import hashlib
import io
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cloudpickle

from kbench.host import paths
from kbench.run import fingerprint

_Name = tuple[bool, str]  # whether the file is kbench's own, and its relative path


@dataclass
class Bundle:
    """The files that packed objects name. Each is stored once, and keeps its own name."""

    files: dict[str, bytes] = field(default_factory=dict)

    def pack(self, item: object) -> bytes:
        packer = cloudpickle.Pickler(packed := io.BytesIO())
        packer.persistent_id = self._add
        packer.dump(item)
        return packed.getvalue()

    def _add(self, item: object) -> _Name | None:
        """Store the file that a Path names, and return its name in the bundle. pickle calls it.

        A worker has kbench's own files already. A copy elsewhere would pass for the user's, whose
        points are always measured, and whose scripts do not run in a sealed lab.
        """
        if not (isinstance(item, Path) and item.is_file()):
            return None
        if item in fingerprint.data_files():
            return True, str(item.relative_to(paths.ROUTES))
        name = f"{hashlib.sha256(bytes(item.absolute())).hexdigest()[:16]}/{item.name}"
        if name not in self.files:
            self.files[name] = item.read_bytes()
        return False, name

    def open(self, folder: Path) -> None:
        """Write the files into `folder`."""
        for name, content in self.files.items():
            with paths.staged(folder / name) as partial:
                partial.write_bytes(content)


class _Unpacker(pickle.Unpickler):
    folder: Path

    def persistent_load(self, name: _Name) -> Path:
        is_own, relative = name
        return (paths.ROUTES if is_own else self.folder) / relative


def unpack(packed: bytes, folder: Path) -> Any:
    """Unpickle an object, with its paths pointing into `folder`, where the bundle was opened."""
    unpacker = _Unpacker(io.BytesIO(packed))
    unpacker.folder = folder
    return unpacker.load()
