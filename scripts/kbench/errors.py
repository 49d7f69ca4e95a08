"""The failures that users see, each with its exit status."""

import difflib
from collections.abc import Iterable


class KbenchError(Exception):
    """A failure with a known cause. `detail` is quoted output, such as the end of a log."""

    status = 3

    def __init__(self, cause: str, remedy: str = "", detail: str = "") -> None:
        super().__init__(cause, remedy, detail)  # all three, so that it can be pickled
        self.cause = cause
        self.remedy = remedy
        self.detail = detail

    def __str__(self) -> str:
        return self.cause


class InputError(KbenchError):
    """Bad input or usage."""

    status = 2


class LabError(KbenchError):
    """The lab could not be set up, or could not measure."""


class WrongAnswer(LabError):
    """The kernel routed wrongly, or did not do what it was told. This is stored as a result."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            cause, "The kernel routes wrongly, or something else changed the lab's routing."
        )
        self.args = (cause,)


class DiskFull(KbenchError):
    """A disk is full. No lab or kernel is to blame, and the next one would fail too."""

    def __init__(self, folder: object) -> None:
        super().__init__(
            f"the disk that holds {folder} is full",
            "Free some space there, which `kbench cache prune` may do, or choose another place: "
            "-o for results, KBENCH_CACHE for the cache, TMPDIR for the files of a lab.",
        )
        self.args = (folder,)


class KernelError(LabError):
    """One kernel does not build or boot; another might."""


class BuildError(KernelError):
    """The compiler or the linker refuses a kernel's own source. `first_error` is what it said."""

    def __init__(self, cause: str, first_error: str, detail: str) -> None:
        super().__init__(cause, "Mend the source; an old kernel may need an older cc=.", detail)
        self.first_error = first_error
        self.args = (cause, first_error, detail)


def unknown(what: str, word: object, known: Iterable[str]) -> InputError:
    """Return the error for a word that is not in `known`, suggesting the nearest if one is near."""
    names = list(known)
    near = difflib.get_close_matches(str(word).lower()[:100], names, 1)
    hint = "".join(f"The nearest is {name!r}. " for name in near)
    return InputError(f"there is no {what} {word!r}", f"{hint}Use {', '.join(names)}.")
