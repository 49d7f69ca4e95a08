"""The engines by name, and what `auto` means on this machine."""

from kbench import ui
from kbench.engines.base import Engine
from kbench.engines.host import Host, HostWithoutModule
from kbench.engines.qemu import Icount, Kvm
from kbench.engines.uml import Uml
from kbench.errors import InputError, LabError
from kbench.host import packages

ENGINES: dict[str, Engine] = {engine.name: engine for engine in (Kvm(), Uml(), Icount(), Host())}


def obstacle(name: str) -> LabError | None:
    try:
        ENGINES[name].check()
    except LabError as error:
        return error
    return None


def timed() -> Engine:
    """Return kvm if it can run, or else uml. Raise if that cannot either."""
    return choose("uml" if obstacle("kvm") else "kvm")


def choose(name: str, needs_module: bool = True) -> Engine:
    """Return the named engine if it can run. `auto` never loads a module into this kernel."""
    name = name.lower()
    if name == "auto":
        if reason := packages.unsupported():
            raise LabError(reason, packages.ELSEWHERE)
        no_kvm = obstacle("kvm")
        name = "uml" if no_kvm else "kvm"
        why = f"kvm is unavailable: {no_kvm.cause}" if no_kvm else "a test guest ran under KVM"
        ui.say(f"Engine: {name} ({why})")
        if not obstacle("host"):
            ui.say("--engine host would work too: it measures the running kernel.")
    if name not in ENGINES:
        raise InputError(f"there is no engine {name!r}", f"Use auto, {', '.join(ENGINES)}.")
    engine = ENGINES[name] if needs_module or name != Host.name else HostWithoutModule()
    engine.check()
    return engine
