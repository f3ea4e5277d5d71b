"""Arguments to library calls, and nothing else. Commands import the library only when they run."""

import difflib
import gc
import io
import os
import pkgutil
import signal
import sys
import warnings
from importlib import import_module
from typing import Annotated, Any

import typer

from simulator.cli import commands
from simulator.errors import InputError, InputWarning
from simulator.files import is_present
from simulator.run.garbage import SELDOM

COMMANDS = {module.name.rstrip("_"): module.name for module in pkgutil.iter_modules(commands.__path__)}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("training-cluster-simulator"))
        raise typer.Exit


def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    """Those that come before a command."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Simulate AI training clusters. `simulate SCENARIO` is short for `simulate run SCENARIO`.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name, module in COMMANDS.items():
        app.command(name)(import_module(f"simulator.cli.commands.{module}").command)
    return app


def _say(kind: str, message: object) -> None:
    from simulator.report.words import plain

    print(f"{kind}: {plain(message)}", file=sys.stderr)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    _say("warning", message)


def _with_command(arguments: list[str]) -> list[str]:
    """The first word is a command or a scenario. One that is no file and nearly a command is a slip."""
    if not arguments or (first := arguments[0]) in (*COMMANDS, "-h", "--help", "--version"):
        return arguments
    if not is_present(first) and (close := difflib.get_close_matches(first[:40].lower(), COMMANDS, 1, 0.75)):
        raise InputError(f"'{first}' is no command and no file. Did you mean `simulate {close[0]}`?")
    return ["run", *arguments]


def run_command(arguments: list[str]) -> None:
    """Run one command line, and end in `SystemExit`: 0 with a result, 2 for a user's mistake."""
    with warnings.catch_warnings():
        warnings.simplefilter("default", InputWarning)
        warnings.showwarning = _show_warning
        try:
            build_app()(_with_command(arguments), prog_name="simulate")
        except InputError as error:
            _say("error", error)
            raise SystemExit(2) from None


def main() -> None:
    """The `simulate` command."""
    # Nothing here gains from BLAS threads or from collecting garbage often, and both slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(SELDOM)
    # A batch system ends a job with this signal. Leaving by an exception removes draft files and stops the workers.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a pipe on Windows cannot encode every name
    try:
        run_command(sys.argv[1:])
    finally:
        gc.freeze()
