"""Reading the scripts that a scenario names."""

import re
from pathlib import Path

from kbench.errors import InputError
from kbench.results.records import Params
from kbench.scenarios.catalogue import Scenario
from kbench.workloads.base import SCRIPT, SETUP, Script

MAX_BYTES = 1 << 20


def _read(path: Path) -> Script:
    if not path.is_file():
        raise InputError(f"there is no script {path}", "Check the path.")
    if path.stat().st_size > MAX_BYTES:
        remedy = "Keep its data in a file beside it."
        raise InputError(f"{path} is over 1 MiB, which is the limit of a script", remedy)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        remedy = "Give a script in UTF-8. A compiled program can be called from one."
        raise InputError(f"{path} cannot be read as text: {error}", remedy) from error
    if not text.strip():
        raise InputError(f"{path} is empty", "Give a script with some commands.")
    return Script(path.resolve(), text)


def _label(file: str) -> str:
    """Return the one word by which a script goes in the results."""
    return re.sub(r"[\s=]|^(?=[\d.]+$)", "_", Path(file).name)


class ScriptFiles:
    """Those of one scenario. Each is read once, so that all its points run the same text."""

    def __init__(self, of: Scenario) -> None:
        self._read: dict[str, Script] = {}
        for file in {str(case[k]): 0 for case in of.cases for k in (SETUP, SCRIPT) if k in case}:
            script = _read(of.script_path(file))
            if self._read.setdefault(_label(file), script) != script:
                cause = f"two scripts would be called {_label(file)} in the results"
                raise InputError(cause, "Rename one.")

    def of_case(self, case: Params) -> tuple[Params, dict[str, Script]]:
        """Return the case with its scripts' labels in place of their paths, and those scripts."""
        labels = {key: _label(str(case[key])) for key in (SETUP, SCRIPT) if key in case}
        return Params(case, **labels), {key: self._read[label] for key, label in labels.items()}
