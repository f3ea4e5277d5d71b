"""A comparison's report: the winners, then the options side by side."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.table import Table

from simulator.report import words
from simulator.report.terminal import spaced, table, text
from simulator.report.words import Data, dollars
from simulator.studies.cost import PRICES
from simulator.units import format_bandwidth, format_count, format_memory, format_size, format_time

# The least and the most that one option takes of a line, and the gap before it.
COLUMN_WIDTHS, GAP = (14, 30), 2
NO_FIGURE = "-"
_HOW = {"rental": "Rented", "owned": "Owned"}
_SENT = {"scale_up": "Sent in the node", "nic": "Sent by NIC", "fabric": "Sent on the grid"}
_PER = {"rental": "a GPU-hour", "owned": "a GPU"}


Line = list[str]
# A line's label, the key of its figure in a row, and how that is written.
Figure = tuple[str, str, Callable[[Any], str]]


def comparison_report(data: Data) -> Group:
    verdicts = (text(sentence, "bold") for sentence in _verdicts(data))
    return spaced([Group(*verdicts), _SideBySide(list(_lines(data))), Group(*map(text, _notes(data)))])


class _SideBySide:
    """A column for each option, in as few tables as the width allows without breaking a word."""

    def __init__(self, lines: list[Line]) -> None:
        self._labels, *self._options = zip(*lines, strict=True)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        least, most = COLUMN_WIDTHS
        room, count = options.max_width - max(map(len, self._labels)), len(self._options)
        longest = max(len(word) for column in self._options for cell in column for word in cell.split())
        tables = math.ceil(count / max(room // (min(max(least, longest), most) + GAP), 1))
        each = math.ceil(count / tables)
        width = max(min(room // each - GAP, most), least)
        yield spaced(self._table(self._options[first : first + each], width) for first in range(0, count, each))

    def _table(self, options: Sequence[Sequence[str]], width: int) -> Table:
        headers, *lines = zip(self._labels, *options, strict=True)
        grid = table(headers, (line for line in lines if set(line[1:]) != {NO_FIGURE}), words=[""])
        grid.columns[0].no_wrap = True
        for column in grid.columns[1:]:
            column.max_width = width
        return grid


def _verdicts(data: Data) -> Iterator[str]:
    able = {row["name"]: row for row in data["rows"] if row["fits"] and row["goodput"]}
    if data["fastest"] is None:
        which = f"Only {next(iter(able))}" if able else "No option"
        yield f"{which} fits in memory and finishes. `--best-layout` looks for layouts that fit."
        return
    yield f"Fastest: {_lead(data['fastest'], 'less time than', len(able))}.{_turn(data['crossover'])}"
    for basis, cheapest in data["cheapest"].items():
        if cheapest:
            turn = able[cheapest["name"]][f"break_even_{PRICES[basis]}"]
            turns = turn and len(cheapest["level"]) == 1 and not data["same_device"]
            until = f" It loses above {dollars(turn)} {_PER[basis]}." if turns else ""
            lead = _lead(cheapest, "under", len(able))
            yield f"Cheapest per {data['unit'][:-1]}, {_HOW[basis].lower()}: {lead}.{until}"


def _turn(crossover: Data | None) -> str:
    if not crossover:
        return ""
    if not (factor := crossover["factor"]):
        return f" It leads at each doubling and halving of the links between nodes, up to {crossover['furthest']}-fold."
    rate = f" ({8 * nic / 1e9:,.0f} Gb/s a NIC)" if (nic := crossover["nic_bytes_per_s"]) else ""
    return f" They cross with links between nodes {factor:g} times as fast{rate}."


def _lead(winner: Data, than: str, options: int) -> str:
    if (level := len(winner["level"])) > 1:
        return f"{'all' if level == options else ' and '.join(winner['level'])} are level"
    doubt = " (within the model's error)" * winner["within_error"]
    return f"{winner['name']}, {winner['saving']:.1%} {than} {winner['runner_up']}{doubt}"


def _lines(data: Data) -> Iterator[Line]:
    """A label and a cell for each option. What does not fit is given no speed and no price."""
    rows = data["rows"]
    yield ["", *(row["name"] for row in rows)]
    yield ["GPUs", *("" if "error" in row else f"{row['gpus']:,} x {row['accelerator']}" for row in rows)]
    yield ["Layout", *("" if "error" in row else _layout(row["layout"]) for row in rows)]
    yield ["Memory", *map(_memory, rows)]
    for label, key, write in (*_speeds(data), *_traffic(rows), *_costs(data)):
        figures = [row.get(key) if row["fits"] else None for row in rows]
        if any(figure is not None for figure in figures):
            yield [label, *(NO_FIGURE if figure is None else write(figure) for figure in figures)]


def _speeds(data: Data) -> Iterator[Figure]:
    yield "Step", "step_time_s", format_time
    yield f"{data['unit'].capitalize()}/s", f"{data['unit']}_per_s", format_count
    yield "Against the first", "speedup", "{:.3f}x".format
    if not data["same_device"]:
        yield "Dense peak", "peak_flops_per_s", lambda peak: f"{peak / 1e12:,.0f} TFLOP/s"
    yield "MFU", "mfu", words.percent
    yield "Goodput", "goodput", words.percent
    yield "Time to train", "time_to_train_s", format_time


def _traffic(rows: Sequence[Data]) -> Iterator[Figure]:
    yield "Bisection", "bisection", _bisection
    for tier, label in _SENT.items():
        for title, key in ((label, "sent_per_gpu_bytes"), ("  for experts", "ep_sent_per_gpu_bytes")):
            if any(row["fits"] and row[key].get(tier) for row in rows):
                yield title, key, partial(_sent, tier)
    yield "Switches", "switches", "{:,}".format


def _costs(data: Data) -> Iterator[Figure]:
    unit = data["unit"]
    yield "Power", "total_kw", words.watts
    yield "Energy", "energy_mwh", words.watt_hours
    for basis, price in PRICES.items():
        yield f"{_HOW[basis]}, 1M {unit}", f"{basis}_usd_per_million_{unit}", dollars
        yield "  to train", f"{basis}_usd", dollars
        yield f"  {unit} for {dollars(data['budget_usd'] or 0)}", f"{basis}_{unit}_in_budget", format_count
        yield f"  {_PER[basis]}", price, dollars
        # One price for all cannot change for a single option.
        if not data["same_device"]:
            yield "  breaks even at", f"break_even_{price}", dollars
    yield "To buy", "purchase_usd", dollars


def _layout(layout: Data) -> str:
    return words.layout(layout, micro_batch=layout["micro_batch"] > 1)


def _bisection(figures: Data) -> str:
    return "up to " * (not figures["exact"]) + format_bandwidth(figures["bytes_per_s"])


def _sent(tier: str, sent_bytes: Data) -> str:
    return format_size(sent_bytes.get(tier, 0.0))


def _memory(row: Data) -> str:
    if "error" in row:
        return "cannot run"
    return format_memory(row["peak_bytes"]) + ("" if row["fits"] else " (too much)")


def _notes(data: Data) -> Iterator[str]:
    rows = data["rows"]
    yield from (f"{row['name']} cannot run: {row['error']}" for row in rows if "error" in row)
    if any(row["fits"] and row["sent_per_gpu_bytes"] for row in rows):
        yield "Bytes sent are for one GPU and one step."
    if any(row["fits"] for row in rows):
        yield "Costs and times to train include failures. An owned cluster costs its write-off and its power."
    if not data["same_network"]:
        yield words.NOT_MODELLED
    if not data["same_model"]:
        yield "The options train different models, so their tokens are not worth the same."
    if dates := {row["example_prices"] for row in rows if row["fits"]} - {None}:
        yield f"Prices not given under `cost` are examples from {min(dates)}."
