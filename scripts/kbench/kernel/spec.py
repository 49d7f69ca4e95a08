"""The grammar of a kernel SPEC: a source, then changes."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from kbench.errors import InputError
from kbench.host import paths

CONFIGS = MINIMAL, PRODUCTION = "minimal", "production"

_KEY = r"(?:patch|config|cc|append|label|origin|CONFIG_\w+)"
_GRAMMAR = (
    "A SPEC is a source (debian:6.12, 6.12.5, DIR, DIR@REV, FILE.tar.xz, built:DIR, "
    "debian-image:6.12, installed), then any of "
    ",patch=FILE ,config=minimal|production|FILE ,CONFIG_X=n "
    ",cc=gcc-11 ,append=ARGS ,label=NAME ,origin=TEXT."
)


@dataclass(frozen=True)
class Spec:
    """A parsed kernel SPEC. `source` is empty for the default kernel."""

    source: str = ""
    patches: tuple[Path, ...] = ()
    config: Path | str = ""  # the user's file or one of CONFIGS, if the SPEC names one
    options: dict[str, str] = field(default_factory=dict)
    cc: str = "gcc"
    append: str = ""
    label: str = ""
    origin: str = ""  # where a built kernel's source came from
    needs: tuple[str, ...] = ()  # the options that the scenarios need
    usual_config: str = MINIMAL  # of what is measured, which holds unless the SPEC names one
    is_router: bool = False  # a snapshot is rebuilt on it

    @property
    def chosen_config(self) -> Path | str:
        return self.config or self.usual_config

    @property
    def config_name(self) -> str:
        return Path(self.chosen_config).name

    @property
    def name(self) -> str:
        """Return a name for the kernel that needs no look at its source."""
        return self.named_after(Path(self.source).name or "default")

    def needing(self, options: tuple[str, ...], is_router: bool = False) -> "Spec":
        """Return the SPEC for scenarios with these options. With any, its config is production."""
        if off := [name for name in options if self.options.get(name, "y") != "y"]:
            cause = f"a scenario needs {off[0]}=y, and {self.name} sets it otherwise"
            raise InputError(cause, "Take it out of the SPEC.")
        usual = PRODUCTION if options or is_router else self.usual_config
        return replace(self, needs=options, usual_config=usual, is_router=is_router)

    def named_after(self, source: str) -> str:
        return self.label or ",".join([source, *self.changes])

    @property
    def changes(self) -> list[str]:
        """Return what sets this kernel apart from its source, as short KEY=VALUE words."""
        return [
            *(f"patch={patch.name}" for patch in self.patches),
            *([f"config={self.config_name}"] if self.config else []),
            *(f"{name}={value}" for name, value in self.options.items()),
            *([f"cc={self.cc}"] if self.cc != Spec.cc else []),
            *([f"append={self.append}"] if self.append else []),
        ]


def unknown_source(source: str) -> InputError:
    return InputError(f"kernel source {source!r}: no such file, folder or kind", _GRAMMAR)


def _file(key: str, value: str) -> Path:
    path = paths.typed(value).absolute()
    if not path.is_file():
        raise InputError(f"{key}={value}: no such file", _GRAMMAR)
    return path


def _config(value: str) -> Path | str:
    """A file that has the name of one of kbench's configs is given as ./NAME."""
    return value.lower() if value.lower() in CONFIGS else _file("config", value)


def parse(text: str) -> Spec:
    """Parse a SPEC. A comma splits only before a known key, so `append=isolcpus=1,2` is whole."""
    parts = re.split(rf"(?:^|,)\s*(?={_KEY}=)", text.strip())
    values: dict[str, list[str]] = {}
    for part in parts[1:]:
        key, value = part.split("=", 1)
        if not value or not value.isprintable():
            raise InputError(f"{key}= needs a value on one line, in {text!r}", _GRAMMAR)
        if key in values and key not in ("patch", "append"):
            raise InputError(f"{key}= is given twice in {text!r}", "Keep one.")
        values.setdefault(key, []).append(value)
    if any(words.count('"') % 2 for words in values.get("append", [])):
        raise InputError(f"append= opens a quote and does not close it, in {text!r}", "Close it.")
    first = {key: given[0] for key, given in values.items()}
    return Spec(
        source=parts[0],
        patches=tuple(_file("patch", value) for value in values.get("patch", [])),
        config=_config(first["config"]) if "config" in first else "",
        options={key: value for key, value in first.items() if key.startswith("CONFIG_")},
        cc=first.get("cc", Spec.cc),
        append=" ".join(values.get("append", [])),
        label=first.get("label", ""),
        origin=first.get("origin", ""),
    )
