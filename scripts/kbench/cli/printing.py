"""Printing a verdict in the format that the user chose, for `check`, `compare` and `bisect`."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from kbench import ui
from kbench.errors import KbenchError
from kbench.host import process

if TYPE_CHECKING:
    from kbench.judge.compare import Comparison
    from kbench.judge.gate import Gate
    from kbench.judge.ruling import Ruling


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    JSON = "json"
    B4 = "b4"


FormatOption = Annotated[Format, Option("--format", case_sensitive=False)]
Verbose = Annotated[
    bool, Option("--verbose", help="Print every change, and then the method and its limits.")
]


def _of_failure(error: KbenchError, form: Format) -> str:
    from kbench.report.verdict import document
    from kbench.report.wording import layout

    conclusion = f"Not judged: {error.cause}."
    if form is Format.JSON:
        return document.of_failure(conclusion, error)
    if form is Format.B4:
        return "WARNING: " + " ".join(ui.printable(f"{conclusion} {error.remedy}").split())
    return layout.escaped(conclusion) if form is Format.MARKDOWN else layout.wrap(conclusion)


@contextmanager
def always_a_verdict(form: Format) -> Iterator[None]:
    """Print a "Not judged" verdict if the block fails, so that a program has output to read.

    For b4, standard error is silenced, since b4 takes any line there for a failed patch.
    """
    try:
        with ui.silenced(form is Format.B4):
            yield
    except Exception as error:
        failure = process.explained(error)
        print(_of_failure(failure, form))
        if form is Format.B4:
            raise Exit(failure.status) from error
        raise


def print_verdict(comparison: "Comparison", gate: "Gate", form: Format, verbose: bool) -> "Ruling":
    from kbench.judge.ruling import rule
    from kbench.report.verdict import document, formats, short, whole

    for warning in comparison.warnings:
        ui.warn(warning)
    ruling = rule(comparison, gate)
    verdict = whole.verdict(comparison, ruling)
    if form is Format.JSON:
        print(document.as_json(comparison, ruling, verdict))
        return ruling
    write = {Format.TEXT: formats.as_text, Format.MARKDOWN: formats.as_markdown}
    if text := write.get(form, formats.for_b4)(verdict if verbose else short.shortened(verdict)):
        print(text)
    return ruling
