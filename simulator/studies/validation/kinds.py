"""The two kinds of table, told by their columns, and the measurements in their rows."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from simulator.errors import InputError, InputWarning
from simulator.studies.validation import training_runs
from simulator.studies.validation.cells import number
from simulator.studies.validation.tables import Row


class Kind(NamedTuple):
    name: str
    shipped: str
    required: tuple[str, ...]
    time_column: str
    unit_s: float


TRAINING = Kind("training", "training_runs", training_runs.REQUIRED, "step_time_s", 1.0)
COLLECTIVE = Kind("collective", "collectives", ("accelerator", "collective", "bytes"), "time_us", 1e-6)


def kind_of(row: Row) -> Kind:
    """The kind of table that a row is from."""
    return COLLECTIVE if {"collective", "bytes", "time_us"} & row.keys() and "global_batch" not in row else TRAINING


def check_columns(rows: Sequence[Row], file: str, measured: bool = False) -> None:
    """Refuse a table that lacks a column which every row needs."""
    kind = kind_of(rows[0])
    needed = (*kind.required, kind.time_column) if measured else kind.required
    if missing := [column for column in needed if column not in rows[0]]:
        message = f"has no column {', '.join(missing)}. A table of {kind.name} runs needs {', '.join(needed)}."
        raise InputError(message, where=file)


def measurement(row: Row, column: str, unit: float = 1.0) -> float | None:
    """A measured cell times its unit. One that is no positive number is left out, with a warning."""
    if not row[column]:
        return None
    with suppress(InputError):
        if value := number(row, column):
            return value * unit
    message = f"{row.where}: {column}: '{row[column]}' is not a positive number, so it is not compared."
    warnings.warn(message, InputWarning, stacklevel=2)
    return None


def measured_s(row: Row) -> float | None:
    """The time that a row reports, if any."""
    kind = kind_of(row)
    return measurement(row, kind.time_column, kind.unit_s)
