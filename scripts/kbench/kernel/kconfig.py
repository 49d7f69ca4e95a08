"""The options that a kernel is asked to have, and the check that it got them."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from kbench import ui
from kbench.errors import InputError
from kbench.kernel.spec import PRODUCTION, Spec

_FRAGMENTS = Path(__file__).with_name("configs")
_STAMP = "kbench-configured"
_LINE = re.compile(
    r"^[ \t]*(\??)(?:(CONFIG_\w+)=(.*?)|# (CONFIG_\w+) is not set)\s*$", re.MULTILINE
)
_ROUTING = re.compile(r"CONFIG_(IP_\w+|IPV6_(?!SIT)\w+|NET_VRF|SMP|CC_OPTIMIZE_FOR_SIZE)")
# Every kernel that kbench builds gets these, but a lab boots without them.
_ONLY_BETTER = {
    f"CONFIG_{name}"
    for name in (
        *("HYPERVISOR_GUEST", "PARAVIRT", "KVM_GUEST", "PVH", "X86_MPPARSE"),
        *("PCI_MSI", "ACPI", "MODULE_UNLOAD"),
    )
}


class IfDropped(Enum):
    IGNORE = auto()
    WARN = auto()
    FAIL = auto()


@dataclass(frozen=True)
class Wish:
    value: str
    if_dropped: IfDropped = IfDropped.FAIL


def _wishes(text: str, if_dropped: IfDropped = IfDropped.FAIL) -> dict[str, Wish]:
    return {
        name or unset: Wish(value or "n", IfDropped.IGNORE if optional else if_dropped)
        for optional, name, value, unset in _LINE.findall(text)
    }


def read(config: Path) -> dict[str, str]:
    return {name: wish.value for name, wish in _wishes(config.read_text(errors="replace")).items()}


def _fragment(name: str, arch: str, if_dropped: IfDropped) -> dict[str, Wish]:
    files = [_FRAGMENTS / f"{name}.config", _FRAGMENTS / f"{name}-{arch}.config"]
    return _wishes("".join(file.read_text() for file in files if file.exists()), if_dropped)


def _users_config(config: Path) -> dict[str, Wish]:
    text = config.read_text(encoding="utf-8-sig", errors="replace")
    # A generated config also holds what Kconfig worked out for another version and compiler.
    generated = "Automatically generated" in text
    if not (wishes := _wishes(text, IfDropped.WARN if generated else IfDropped.FAIL)):
        raise InputError(f"{config} sets no CONFIG_ option", "Give an uncompressed .config file.")
    return wishes


def _base(spec: Spec, arch: str) -> list[dict[str, Wish]]:
    """Return the layers of the SPEC's config, before its own options and the scenarios'."""
    # An option that the user turns off takes those that depend on it along.
    casualty = IfDropped.WARN if spec.options else IfDropped.FAIL
    if isinstance(config := spec.chosen_config, Path):
        layers = [_users_config(config), _fragment("foreign", arch, casualty)]
    else:
        layers = [_fragment("minimal", arch, casualty)]
    if config == PRODUCTION:
        layers.append(_fragment("production", arch, casualty))
    if config == PRODUCTION or spec.is_router:
        layers.append(_fragment("router", arch, casualty))
    return layers


def router_options() -> list[str]:
    """Return the options that a router's snapshot may need."""
    return list(_fragment("router", "", IfDropped.IGNORE))


def added(spec: Spec, arch: str) -> tuple[str, ...]:
    """Return the options that the scenarios need, and that the config does not ask for anyway."""
    has = {name for layer in _base(spec, arch) for name, wish in layer.items() if wish.value == "y"}
    return tuple(name for name in spec.needs if name not in has)


def wanted(spec: Spec, arch: str) -> dict[str, Wish]:
    """Return every option that is asked for, in order: in a Kconfig choice the last one wins."""
    base = _base(spec, arch)
    overrides = {name: Wish(value) for name, value in spec.options.items()}
    needs = dict.fromkeys(spec.needs, Wish("y"))
    merged: dict[str, Wish] = {}
    for layer in (*base, _fragment("lab", arch, IfDropped.FAIL), overrides, needs):
        # An option that keeps its value keeps its place, and so the kernel its cache key.
        merged = {n: wish for n, wish in merged.items() if layer.get(n, wish).value == wish.value}
        merged |= layer
    return merged


def _unmet(
    wishes: dict[str, Wish], options: dict[str, str], modular: Collection[str], source: Path | None
) -> list[str]:
    """List the unmet wishes. What an old `source` has no option for, it has always or never."""
    unmet = [
        name
        for name, wish in wishes.items()
        if options.get(name, "n") not in (wish.value, "m" if name in modular else "")
    ]
    defined = _defined(source) if unmet and source else unmet
    return [f"{name}={wishes[name].value}" for name in unmet if name in defined]


def lacking(
    options: dict[str, str], arch: str, modular: Collection[str], source: Path | None = None
) -> list[str]:
    """List the options that a lab needs and a built kernel lacks. `modular` ones may be modules."""
    needed = {
        name: wish
        for name, wish in _fragment("lab", arch, IfDropped.FAIL).items()
        if wish.if_dropped is IfDropped.FAIL and name not in _ONLY_BETTER
    }
    return _unmet(needed, options, modular, source)


def unlike_minimal(options: dict[str, str], source: Path | None) -> list[str]:
    """List the minimal config's routing options that a built kernel does not match."""
    wishes = _fragment("minimal", "x86_64", IfDropped.FAIL)
    routing = {name: wish for name, wish in wishes.items() if _ROUTING.fullmatch(name)}
    return _unmet(routing, options, ["CONFIG_NET_VRF"], source)


def text_of(options: dict[str, str]) -> str:
    return "".join(
        f"# {name} is not set\n" if value == "n" else f"{name}={value}\n"
        for name, value in options.items()
    )


def text(wishes: dict[str, Wish]) -> str:
    return text_of({name: wish.value for name, wish in wishes.items()})


def _defined(source: Path) -> set[str]:
    pattern = re.compile(r"^\s*(?:menu)?config\s+(\w+)", re.MULTILINE)
    texts = (
        file.read_text(errors="replace") for file in source.rglob("Kconfig*") if file.is_file()
    )
    return {f"CONFIG_{name}" for content in texts for name in pattern.findall(content)}


def require_defined(options: Collection[str], source: Path) -> None:
    """Raise for an option that `source` does not define: CONFIG_X=n holds for any misspelt name."""
    if options and (unknown := sorted(set(options) - _defined(source))):
        raise InputError(f"this kernel has no option {', '.join(unknown)}", "Check the spelling.")


def check(wishes: dict[str, Wish], config: Path) -> None:
    """Raise or warn for each option that Kconfig dropped, which it does silently."""
    got = read(config)
    dropped = [
        name
        for name, wish in wishes.items()
        if got.get(name, "n").strip('"') != wish.value.strip('"')
    ]
    if errors := [name for name in dropped if wishes[name].if_dropped is IfDropped.FAIL]:
        listed = (f"{name}={wishes[name].value} (got {got.get(name, 'n')})" for name in errors)
        raise InputError(
            f"Kconfig dropped {', '.join(listed)}",
            "Add the options that it depends on to the SPEC or to the scenario's config, "
            "or give the SPEC the value that it got. "
            "User-mode Linux lacks many options of x86: try --engine icount. "
            "Build a kernel that is older than 5.10 yourself, and name it as built:DIR.",
        )
    if changed := [name for name in dropped if wishes[name].if_dropped is IfDropped.WARN]:
        more = f" and {len(changed) - 5} more" if changed[5:] else ""
        ui.warn(f"Kconfig also changed {', '.join(changed[:5])}{more}. To insist, add to the SPEC.")


def is_current(build: Path, source: Path) -> bool:
    """Return whether a build's config is newer than all its inputs, which kbuild has listed."""
    listing, stamp = build / "include/config/auto.conf.cmd", build / _STAMP
    if not (listing.exists() and stamp.exists() and stamp.read_text() == build.name):
        return False
    files = [source / name for name in re.findall(r"^\t(\S*Kconfig\S*)", listing.read_text(), re.M)]
    files += [*source.glob("kernel/configs/tiny*"), *source.glob("arch/x86/configs/tiny*")]
    made = stamp.stat().st_mtime_ns
    return all(file.exists() and file.stat().st_mtime_ns < made for file in files)


def mark_current(build: Path) -> None:
    (build / _STAMP).write_text(build.name)


def mark_stale(build: Path) -> None:
    (build / _STAMP).unlink(missing_ok=True)
