"""The ways in which people and spreadsheets spell a number, a yes or no, and nothing."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from simulator.errors import InputError, blaming
from simulator.units import parse_count, quoted

BLANKS = {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "?", "n/a", "#n/a", "na", "nan", "null", "\\n"}
FLAGS = {
    word: flag
    for flag, words in {
        "true": "true t yes y on 1 1.0 1,0 x wahr vrai verdadero",
        "false": "false f no n off 0 0.0 0,0 falsch faux falso",
    }.items()
    for word in words.split()
}
# Columns are named for their unit, by these endings.
_UNITS = {
    "_s": "s|sec",
    "_ms": "ms",
    "_us": "us|\N{GREEK SMALL LETTER MU}s",
    "_gib": "GiB",
    "gbps": "Gb/s|Gbps|Gbit/s",
    "params_b": "B",
    "bytes": "B|bytes",
}
_SPACING = re.compile(r"(?<=\d)[\s_'\N{RIGHT SINGLE QUOTATION MARK}](?=\d{3}(?!\d))|^'")
_OTHER = {".": ",", ",": "."}
_NUMERALS = {
    mark: re.compile(rf"[-+]?((\d+|[1-9]\d{{0,2}}([{other}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d\d?)?")
    for mark, other in _OTHER.items()
}


def number(row: Mapping[str, str], column: str) -> float | None:
    """A cell that has been respelled, as a figure of zero or more. None if it is empty."""
    if not (cell := row.get(column)):
        return None
    try:
        value = float(cell)
    except ValueError:
        value = math.nan
    if not (value == 0 or 1e-12 < value <= 1e18):
        raise InputError(f"needs a positive number, not {quoted(cell)}.", column)
    return value


def count(row: Mapping[str, str], column: str) -> int | None:
    """A cell as a whole number above zero. None if it is empty."""
    if not (cell := row.get(column)):
        return None
    with blaming(column):
        if not 0 < (value := parse_count(cell)) <= 10**18:
            raise InputError(f"needs a positive number, not {quoted(cell)}.")
    return value


def without_unit(cell: str, column: str) -> str:
    """A number without its column's own unit.

    >>> without_unit("400 Gb/s", "nic_gbps"), without_unit("12 ms", "step_time_s")
    ('400', '12 ms')
    """
    units = [unit for ending, unit in _UNITS.items() if column.removesuffix("_per_node").endswith(ending)]
    return re.sub(rf"(?<=\d) ?({units[0]})$", "", cell) if units else cell


def _readings(cell: str) -> dict[str, Decimal]:
    """The cell's value under each decimal mark that can make a number of it."""
    text = _SPACING.sub("", cell)
    return {
        mark: Decimal(text.replace(_OTHER[mark], "").replace(mark, "."))
        for mark, pattern in _NUMERALS.items()
        if pattern.fullmatch(text)
    }


def _marks_shown(cells: Iterable[str]) -> set[str]:
    """The decimal marks of those cells that can be read in one way only."""
    return {mark for readings in map(_readings, set(cells)) if len(readings) == 1 for mark in readings}


class Numerals:
    """Reads a table's numbers. What `1,234` means is settled by the rest of its column, or else of the table."""

    def __init__(self, columns: Mapping[str, Sequence[str]], delimiter: str) -> None:
        shown = {name: _marks_shown(cells) for name, cells in columns.items()}
        anywhere = set().union(*shown.values())
        self._marks = {name: marks or anywhere for name, marks in shown.items()}
        self._delimiter = delimiter

    def plain(self, cell: str, column: str, whole: bool, where: str) -> str:
        """A number as Python writes it, without a point if it is whole. Anything else comes back unchanged."""
        readings = _readings(cell)
        if not readings:
            return cell
        values = set(readings.values())
        if len(values) > 1 and whole:
            values = {value for value in values if value == int(value)}
        if len(values) > 1:
            # Semicolons are what spreadsheets write where the comma is the decimal mark.
            usual = {"."} if "." in cell and self._delimiter != ";" else set(readings)
            values = {readings[mark] for mark in self._marks[column] or usual}
        if len(values) > 1:
            low, high = (_written(value) for value in sorted(values))
            fix = f"Write {high}, or {min(values):.4f}."
            raise InputError(f"'{cell}' could be {low} or {high}. {fix}", column, where)
        return _written(values.pop())


def _written(value: Decimal) -> str:
    return str(int(value)) if value == int(value) else f"{value.normalize():f}"
