"""Options that several commands share, and the printing of results."""

import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from simulator.errors import InputError
from simulator.files import check_output
from simulator.report.images import check_image_name

if TYPE_CHECKING:
    from simulator.api.results import Reported

ScenarioArgument = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A YAML file, or a name from `simulate list`.")
]
TopologyArgument = Annotated[
    str, typer.Argument(metavar="TOPOLOGY", help="A YAML or GraphML file, or a name from `simulate list`.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document and nothing else.")]
Sets = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a dotted key. Repeatable.")]
Jobs = Annotated[int | None, typer.Option(min=1, max=1024, help="Processes; by default as many as pays.")]
ClusterGpus = Annotated[int | None, typer.Option(help="How many GPUs; by default as the file says, or one node.")]
Csv = Annotated[Path | None, typer.Option(help="Write the rows as CSV.")]


def plot_option(what: str) -> Any:
    """`--plot`, whose suffix is checked before any work is done."""

    def checked(path: Path | None) -> Path | None:
        if path:
            check_image_name(path)
        return path

    return typer.Option(callback=checked, help=f"Draw {what} (.png, .svg or .pdf).")


Plot = Annotated[Path | None, plot_option("the result")]


def split_assignment(written: str, option: str) -> tuple[str, str]:
    key, equals, value = written.partition("=")
    if not equals or not key.strip():
        raise InputError(f"{option} needs KEY=VALUE, such as cluster.gpus=256, not '{written}'.")
    return key.strip(), value


def changes(sets: list[str] | None) -> dict[str, Any]:
    """The dotted keys and values of every `--set`."""
    from simulator.scenario.document import read_value

    return {key: read_value(value) for key, value in (split_assignment(each, "--set") for each in sets or ())}


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuse outputs that cannot be written, or that would replace an input or one another."""
    paths = [path for path in outputs if path]
    inputs = list(inputs) if paths else []
    for index, path in enumerate(paths):
        check_output(path, inputs)
        if path.resolve() in [earlier.resolve() for earlier in paths[:index]]:
            raise InputError("is named for two outputs. Give each its own file.", where=str(path))


def show(result: "Reported", as_json: bool) -> None:
    """Print a result on stdout."""
    try:
        if as_json:
            print(json.dumps(result.to_dict(), indent=2, allow_nan=False))
        else:
            from simulator.report.terminal import print_report

            print_report(result.report())
        print(end="", flush=True)
    except BrokenPipeError:
        raise  # the reader has seen enough, and typer leaves quietly
    except OSError as error:
        with suppress(OSError):
            sys.stdout.close()  # or Python would try again as it exits
        raise InputError(f"cannot be written: {error.strerror}.", where="standard output") from None
