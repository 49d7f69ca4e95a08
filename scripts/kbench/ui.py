"""Messages and progress bars, all on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

from kbench.errors import KbenchError

# Messages quote users' text, which must never be read as rich's markup.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(text: str) -> str:
    return "".join(c if c.isprintable() or c in "\n\t" else "?" for c in text)


def say(text: str, style: str | None = None) -> None:
    console.print(printable(text), style=style)


def warn(text: str) -> None:
    say(f"warning: {text}", "yellow")


def report(error: KbenchError) -> None:
    for line in error.detail.splitlines():
        say(f"  | {line}", "dim")
    say(f"error: {error.cause}", "red")
    if error.remedy:
        say(f"  {error.remedy}")


def progress() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("left:"),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        speed_estimate_period=3600,
    )


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def silenced(wanted: bool) -> Iterator[None]:
    was, console.quiet = console.quiet, wanted
    try:
        yield
    finally:
        console.quiet = was
