"""Assembles the subcommands, runs one, and turns any failure into an exit status."""

import sys
from collections.abc import Callable

import typer

from kbench import ui
from kbench.cli import (
    check,
    coverage,
    live,
    pictures,
    results,
    routes,
    run,
    streams,
    surveys,
    system,
    verdict,
)
from kbench.host import process


def _group(purpose: str) -> typer.Typer:
    return typer.Typer(
        help=purpose,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


def commands() -> typer.Typer:
    app = _group("The benchmark for route lookups in the Linux kernel.")
    every: list[Callable[..., None]] = [
        *(check.check, run.run, results.show, results.plot, results.report),
        *(verdict.compare, verdict.bisect, coverage.coverage, surveys.history, surveys.variants),
        *(pictures.profile, pictures.tree, live.live, live.snapshot, run.shell, system.doctor),
    ]
    for command in every:
        app.command(cls=verdict.BisectCommand if command is verdict.bisect else None)(command)
    tables = _group("Read, list, fetch or inject routes.")
    for verb in (routes.info, routes.list_, routes.export, routes.inject, routes.fetch):
        tables.command(verb.__name__.rstrip("_"))(verb)
    app.add_typer(tables, name="routes")
    cache = _group("List or prune the cache.")
    cache.command("list")(system.list_cache)
    cache.command("prune")(system.prune_cache)
    app.add_typer(cache, name="cache")
    return app


def _run() -> int:
    """Run the command, and return the status that typer would have exited with."""
    try:
        commands()(prog_name="kbench")
    except SystemExit as done:
        sys.stdout.flush()  # here, where a full disk can still be reported
        return done.code if isinstance(done.code, int) else 0
    return 0


def exit_status(interrupted: Callable[[], bool]) -> int:
    """Run the command line, report any failure, and return the exit status.

    `interrupted` says whether Ctrl-C or a signal to stop has come.
    """
    streams.ignore_broken_pipes()
    try:
        return _run()
    except Exception as error:  # left to Python, a bug would exit 1, which means a regression
        failure = process.explained(error)
    if interrupted():  # and a library has made another error of that
        raise KeyboardInterrupt
    ui.report(failure)
    return failure.status
