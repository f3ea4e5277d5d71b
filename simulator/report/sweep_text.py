"""A sweep in the terminal."""

from collections.abc import Callable, Iterator
from itertools import groupby

from rich.console import Group, RenderableType

from simulator.report import words
from simulator.report.terminal import spaced, table, text
from simulator.report.words import Data, dollars
from simulator.studies.spelling import spelled
from simulator.units import counted, format_count, format_memory, format_time

_LOSSES = {
    "bubble": "bubble",
    "tp": "TP",
    "cp": "CP",
    "ep": "EP",
    "dp": "DP",
    "interference": "interference",
    "batch_limit": "batch limit",
    "stragglers": "stragglers",
    "other": "other",
}
# A share of the GPUs' time under this is not shown as a loss.
_VISIBLE = 0.0005
_MAX_REASONS = 12
_MAX_SERIES_NAMED = 4
_OPTIONAL = ("tokens/s", "samples/s", "MFU", "$/M", "memory")

Columns = dict[str, list[str | None]]


def sweep_report(sweep: Data) -> Group:
    """The answer, a row per point, where efficiency was lost, and why any point could not run."""
    answer = _deadline_sentences(sweep) if sweep["deadline"] else _reach(sweep)
    lead = [text(sweep["name"], "bold")] if sweep["name"] else []
    lead += map(text, filter(None, (" ".join(answer), _baseline(sweep))))
    points = _table(sweep, sweep["rows"], _figures(sweep))
    return spaced([Group(*lead), *_seeds(sweep), points, *_losses(sweep), *_layouts(sweep), *_notes(sweep)])


def _short_keys(sweep: Data) -> dict[str, str]:
    """The last part of each varied key, unless two would then read the same."""
    ends = [key.rpartition(".")[2] for key in sweep["varied"]]
    return {key: end if ends.count(end) == 1 else key for key, end in zip(sweep["varied"], ends, strict=True)}


def _series(sweep: Data, row: Data) -> str:
    return ", ".join(f"{short} {spelled(row[key])}" for key, short in _short_keys(sweep).items() if key in row)


def _point(sweep: Data, row: Data) -> str:
    return ", ".join(filter(None, (counted(row["gpus"], "GPU"), _series(sweep, row))))


def _baseline(sweep: Data) -> str:
    """Which kind of scaling this is, and what speedup is measured against."""
    kind = f"{sweep['scaling'].capitalize()} scaling{' with the best layout at each point' * sweep['best_layout']}"
    if not (baseline := sweep["baseline"]):
        return "No point both runs and fits in memory, so there is no speedup."
    if not _is_by_size(sweep):
        return f"Speedup is against {_point(sweep, baseline)}{', each with its best layout' * sweep['best_layout']}."
    whose = "every series " * (len(sweep["efficient"]) > 1)
    return f"{kind}, {whose}against the smallest point that fits: {_point(sweep, baseline)}."


def _is_by_size(sweep: Data) -> bool:
    return not sweep["varied"] or len({row["gpus"] for row in sweep["rows"]}) > 1


def _reach(sweep: Data) -> Iterator[str]:
    """Where adding GPUs stops paying, for each of a few series. For a single one, also why."""
    fitting, series = {row["gpus"]: row for row in sweep["rows"] if row["fits"]}, sweep["efficient"]
    if len(fitting) < 2 or len(series) > _MAX_SERIES_NAMED:
        return
    reaches = (
        (f"up to {counted(each['up_to_gpus'], 'GPU')}" if each["up_to_gpus"] else "at no size")
        + f" with {_series(sweep, each)}" * (len(series) > 1)
        for each in series
    )
    yield f"Efficiency is {series[0]['least']:.0%} or more {'; '.join(reaches)}."
    if len(series) == 1 and (row := fitting.get(series[0]["falls_at_gpus"])):
        cause = _LOSSES[max(row["loss"], key=row["loss"].get)]
        yield f"On {row['gpus']:,} it is {row['efficiency']:.1%}, and the largest loss is '{cause}'."


def _deadline_sentences(sweep: Data) -> Iterator[str]:
    def takes(row: Data) -> str:
        cost = "" if row["usd"] is None else f" and for {dollars(row['usd'])}"
        return f"{_point(sweep, row)}, in {format_time(row['expected_time_s'])}{cost}"

    deadline = sweep["deadline"]
    limit, row, larger = format_time(deadline["time_s"]), deadline["row"], deadline["with_more_batch"]
    if deadline["gpus"]:
        batch = f", at a global batch of {row['global_batch']:,}" * (sweep["scaling"] == "weak")
        yield f"Fewest tried that finish within {limit}: {takes(row)}{batch}."
        return
    if larger:
        batch = f"if the global batch grows to {larger['global_batch']:,} (--weak)"
        yield f"Fewest tried that finish within {limit}: {takes(larger)}, {batch}."
    closest = f": the closest is {takes(row)}" if row else ""
    yield f"No point finishes {'in time at the batch given' if larger else f'within {limit}'}{closest}."
    if not sweep["best_layout"]:
        yield "--best-layout can spread the same batch over more GPUs."


def _seeds(sweep: Data) -> Iterator[RenderableType]:
    if spreads := sweep["over_seeds"]:
        rows = (
            [
                _point(sweep, each),
                each["seeds"],
                *(format_time(each[f"{key}_s"]) for key in ("least", "median", "most")),
            ]
            for each in spreads
        )
        yield table(["step over seeds", "seeds", "least", "median", "most"], rows, ["step over seeds"])


def _table(sweep: Data, rows: list[Data], columns: Columns) -> RenderableType:
    """The columns that have anything to say. Points go by the last thing swept, under headings for the others."""
    keys, shown = _short_keys(sweep), {name: cells for name, cells in columns.items() if any(cells)}
    by_size = _is_by_size(sweep)
    last, header = ("gpus", "GPUs") if by_size else keys.popitem()
    if not by_size:
        shown.pop("effic.", None)

    def heading(index: int) -> str:
        return ", ".join(f"{short} {spelled(rows[index][key])}" for key, short in keys.items())

    parts: list[RenderableType] = []
    for title, indices in groupby(range(len(rows)), heading):
        names = {i: f"{rows[i][last]:,}" if by_size else spelled(rows[i][last]) for i in indices}
        cells = [[name, *(column[i] for column in shown.values())] for i, name in names.items()]
        grid = table([header, *shown], cells, ["layout", *[header] * (not by_size)], _OPTIONAL)
        parts.append(Group(text(title, "italic"), grid) if title else grid)
    return spaced(parts)


def _figures(sweep: Data) -> Columns:
    rows = sweep["rows"]
    unit = sweep["unit"]

    def column(key: str, spell: Callable[[float], str], achievable: bool = True) -> list[str | None]:
        return [None if row[key] is None or (achievable and not row["fits"]) else spell(row[key]) for row in rows]

    steps = column("step_time_s", format_time)
    return {
        "step": [
            cell or ("cannot run" if "error" in row else "does not fit") for cell, row in zip(steps, rows, strict=True)
        ],
        f"{unit}/s": column(f"{unit}_per_s", format_count),
        "speedup": column("speedup", "{:.2f}".format),
        "effic.": column("efficiency", "{:.1%}".format),
        "MFU": column("mfu", "{:.0%}".format),
        "memory": column("peak_bytes", format_memory, achievable=False),
        "to train": column("expected_time_s", format_time),
        "$/M": column(f"usd_per_million_{unit}", format_count),
    }


def _losses(sweep: Data) -> Iterator[RenderableType]:
    rows = [row for row in sweep["rows"] if row["fits"]]
    if sweep["deadline"] or len({row["gpus"] for row in rows}) < 2:
        return
    rows = [row for row in rows if max(map(abs, row["loss"].values())) >= _VISIBLE]
    columns: Columns = {
        name: [f"{row['loss'][part]:.1%}" if abs(row["loss"][part]) >= _VISIBLE else None for row in rows]
        for part, name in _LOSSES.items()
    }
    if rows:
        yield Group(text("Efficiency lost since the baseline, by cause", "bold"), _table(sweep, rows, columns))


def _layouts(sweep: Data) -> Iterator[RenderableType]:
    if rows := [row for row in sweep["rows"] if "layout" in row]:
        cut_short = (" (search cut short)" * (not row["complete"]) for row in rows)
        layouts = (words.layout(row["layout"], micro_batch=True) for row in rows)
        yield _table(sweep, rows, {"layout": [layout + note for layout, note in zip(layouts, cut_short, strict=True)]})


def _notes(sweep: Data) -> Iterator[RenderableType]:
    rows, price = sweep["rows"], f"usd_per_million_{sweep['unit']}"
    failed = [f"{_point(sweep, row)}: {row['error']}" for row in rows if "error" in row]
    notes = failed[:_MAX_REASONS]
    if len(failed) > len(notes):
        notes.append(f"{counted(len(failed) - len(notes), 'more point')} cannot run; --csv and --json say why.")
    if (
        not sweep["best_layout"]
        and sweep["scaling"] == "strong"
        and any("training.global_batch" in each for each in failed)
    ):
        notes.append("--weak grows the batch with the GPUs, and --best-layout finds a split that suits it.")
    if any(key.startswith(("cluster.fabric", "cluster.topology")) for key in sweep["varied"]):
        notes.append(words.NOT_MODELLED)
    if priced := next((row for row in rows if row["fits"] and row[price] is not None), None):
        examples = f", at example prices from {priced['example_prices']}" if priced["example_prices"] else ""
        notes.append(f"$/M is dollars per million {sweep['unit']}{examples}.")
    if priced or any(row["fits"] and row["expected_time_s"] for row in rows):
        notes.append("Costs and times to train include failures and checkpoints.")
    if notes:
        yield Group(*map(text, notes))
