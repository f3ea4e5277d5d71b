"""Options that sweeps, searches and comparisons share."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from simulator.cli.options import show, split_assignment
from simulator.errors import InputError

if TYPE_CHECKING:
    from simulator.api.results import Study
    from simulator.scenario.scenario import Scenario

Gpus = Annotated[str | None, typer.Option(metavar="N,N,...", help="GPU counts.")]
Vary = Annotated[list[str] | None, typer.Option(metavar="KEY=A,B", help="Values of a dotted key. Repeatable.")]
BestLayout = Annotated[bool, typer.Option("--best-layout", "--best", help="Search for the fastest layout of each.")]
Pins = Annotated[
    list[str] | None,
    typer.Option(
        "--pin",
        metavar="NAME=A,B",
        help="Search only these values of tp, pp, cp, ep, dp, sharding, schedule, virtual_stages, micro_batch, "
        "recompute or sequence_parallel. Repeatable.",
    ),
]
RunsOn = Annotated[
    str | None, typer.Option(metavar="FRAMEWORK", help="Search only what megatron-lm or torchtitan can express.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]

INTERRUPTED = 130
_GROUPED = re.compile(r"(?<![^,])\s*(\d{1,3}),(?=(\d{3})\s*(?:,|$))")


def _refuse_thousands(written: str, option: str) -> None:
    """No list has the value 024, and `8,192` is far likelier to be 8192 than 8 and 192."""
    for thousands, rest in _GROUPED.findall(written):
        whole = int(thousands + rest)
        if rest.startswith("0") or (whole & -whole) in (whole, whole / 3):
            fix = f"Write {whole}" + ("" if rest.startswith("0") else f", or '{thousands}, {rest}' for two values")
            raise InputError(f"commas separate values, so '{thousands},{rest}' is ambiguous. {fix}.", option)


def listed(written: str, option: str) -> list[Any]:
    """Values between commas, each read as `--set` would. Brackets and quotes keep a value's own commas.

    >>> listed("[4, 4],[2,8],400 Gb/s,4:1,1e3", "--vary")
    [[4, 4], [2, 8], '400 Gb/s', '4:1', 1000.0]
    """
    from simulator.scenario.document import read_value

    _refuse_thousands(written, option)
    try:
        values: list[Any] = read_value(f"[{written}]")
    except InputError:
        raise InputError(f"'{written}' is no list of values. Write it like 8,16 or [4,4],[2,8].", option) from None
    if not values:
        raise InputError("needs one or more values.", option)
    return values


def counts(written: str | None) -> list[Any] | None:
    """The values of `--gpus`, with or without brackets round them."""
    return None if written is None else listed(written.strip().removeprefix("[").removesuffix("]"), "--gpus")


def lists_by_key(assignments: list[str] | None, option: str) -> dict[str, list[Any]]:
    """The values of every `KEY=A,B`. A key that is given twice has the values of both."""
    found: dict[str, list[Any]] = {}
    for key, written in (split_assignment(each, option) for each in assignments or ()):
        found.setdefault(key, []).extend(listed(written, f"{option} {key}"))
    return found


def files_read(scenario: "Scenario", varied: dict[str, list[Any]]) -> Iterator[Path]:
    """The scenario's files, and those that any varied value names or leads to."""
    yield from scenario.files
    for key, value in ((key, value) for key, values in varied.items() for value in values):
        if isinstance(value, str):
            yield Path(value)
        if isinstance(value, str | dict):
            with suppress(InputError):  # the study reports it, unless other varied keys mend it
                yield from scenario.set({key: value}).files


def pinned(pins: list[str] | None, changed: dict[str, Any]) -> dict[str, Any]:
    """Every `--pin`, and every searched setting given with `--set`, which would otherwise have no effect."""
    from simulator.scenario.document import fold_key
    from simulator.studies.search.space import KEYS

    given = {key: value for key, value in changed.items() if fold_key(key) in KEYS.values() and value is not None}
    return given | lists_by_key(pins, "--pin")


def finish(result: "Study", as_json: bool) -> None:
    """Print the rows, and let a script know if Ctrl-C cut them short."""
    show(result, as_json)
    if result.interrupted:
        raise SystemExit(INTERRUPTED)
