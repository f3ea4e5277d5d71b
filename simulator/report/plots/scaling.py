"""Speedup and efficiency curves against the ideal line."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from simulator.report.plots.heat_map import plot_heat_map, swept_keys
from simulator.report.plots.style import (
    COLOURS,
    GREY,
    MARKERS,
    axes,
    new_figure,
    percent,
    shortened,
    titled,
    value_label,
)
from simulator.report.words import Data
from simulator.units import counted

_DASHES = ("-", "-.", ":")
# Beyond this many no legend helps. The fastest keep their colours, and the others go grey.
MAX_NAMED_SERIES = 12
_MAX_TICKS, _MAX_MARKERS = 11, 24


def plot_speedup(sweep: Data, ax: Axes | None = None) -> Axes:
    """Throughput over that of the baseline."""
    ax = _curves(sweep, "speedup", axes(ax))
    if sweep["baseline"]:
        ax.set_yscale("log", base=2)
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}x"))
        ax.yaxis.set_minor_locator(NullLocator())
    return ax


def plot_efficiency(sweep: Data, ax: Axes | None = None) -> Axes:
    """Throughput per GPU over that of the baseline."""
    ax = _curves(sweep, "efficiency", axes(ax))
    ax.set_ylim(0, 1.05 * max(ax.dataLim.y1, 1))
    ax.yaxis.set_major_formatter(percent())
    return ax


def sweep_plots(sweep: Data) -> list[Callable[[Axes], Axes]]:
    """What suits a sweep: curves if the GPUs vary, and heat maps if one or two things do and not the GPUs alone."""
    keys = swept_keys(sweep)
    maps = len(keys) in (1, 2) and keys != ["gpus"]
    plots: list[Callable[[Axes], Axes]] = []
    if "gpus" in keys or not maps:
        plots += [partial(plot_speedup, sweep), partial(plot_efficiency, sweep)]
    if maps:
        against_baseline = "efficiency" if "gpus" in keys else "speedup"
        plots += [partial(plot_heat_map, sweep, metric) for metric in ("step_time_s", against_baseline)]
    return plots


def scaling_figure(sweep: Data) -> Figure:
    """The first two of `sweep_plots`, side by side."""
    figure = new_figure((12, 5))
    for plot, ax in zip(sweep_plots(sweep), figure.subplots(1, 2), strict=False):
        plot(ax)
    return figure


def _curves(sweep: Data, metric: str, ax: Axes) -> Axes:
    counts = sorted({row["gpus"] for row in sweep["rows"]})
    ax.set_xscale("log", base=2)
    key = [*_ideal(sweep, metric, counts, ax), *_draw_series(sweep, metric, ax), *_mark_missing(sweep, ax)]
    _label_counts(ax, counts)
    titled(ax, sweep["name"], f"{sweep['scaling']} scaling")
    columns = min(max(80 // (max(len(str(line.get_label())) for line in key) + 7), 1), 4)
    below: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (0, -0.17), "ncols": columns, "borderaxespad": 0}
    ax.legend(
        handles=key,
        title=", ".join(shortened(key.rpartition(".")[2]) for key in sweep["varied"]) or None,
        title_fontsize="small",
        alignment="left",
        frameon=False,
        fontsize="small",
        **(below if len(key) > 4 else {}),
    )
    return ax


def _ideal(sweep: Data, metric: str, counts: list[int], ax: Axes) -> list[Line2D]:
    """The baseline, scaled without loss. The axis names it, since every series is measured against that one point."""
    if not (baseline := sweep["baseline"]):
        ax.text(0.5, 0.5, "No point fits in memory.", ha="center", transform=ax.transAxes)
        ax.set_yticks([])
        return []
    series = f"\n({_label(sweep, baseline)})" if sweep["varied"] else ""
    ax.set_ylabel(f"{metric} against {counted(baseline['gpus'], 'GPU')}{series}")
    # From the baseline on, or the marks of smaller points that do not fit would seem to lie on it.
    reach = [gpus for gpus in counts if gpus >= baseline["gpus"]]
    ideal = [gpus / baseline["gpus"] if metric == "speedup" else 1 for gpus in reach]
    return ax.plot(reach, ideal, "--", color=GREY, label="ideal")


def _draw_series(sweep: Data, metric: str, ax: Axes) -> list[Line2D]:
    series, key = _series(sweep), list[Line2D]()
    best = [max(row["speedup"] for row in rows if row["fits"]) for rows in series]
    named = sorted(range(len(series)), key=lambda index: -best[index])[:MAX_NAMED_SERIES]
    for index, rows in enumerate(series):
        # A point that cannot be had breaks the line, so that nothing is claimed for it.
        points = [row["gpus"] for row in rows], [row[metric] if row["fits"] else math.nan for row in rows]
        if index in named:
            size = 6 if len(rows) <= _MAX_MARKERS else 2.5
            key += ax.plot(*points, **_look(len(key)), markersize=size, label=_label(sweep, rows[0]) or "simulated")
        else:
            ax.plot(*points, color="#CCCCCC", marker=".", linewidth=0.8, zorder=1.5)
    if len(series) > len(named):
        key.append(Line2D([], [], color="#CCCCCC", label=f"{len(series) - len(named):,} slower"))
    return key


def _series(sweep: Data) -> list[list[Data]]:
    """The rows of each combination of the varied keys that has a point to show, smallest first."""
    series = defaultdict(list)
    for row in sweep["rows"]:
        series[repr([row[key] for key in sweep["varied"]])].append(row)
    return [sorted(rows, key=lambda row: row["gpus"]) for rows in series.values() if any(row["fits"] for row in rows)]


def _label(sweep: Data, row: Data) -> str:
    return ", ".join(value_label(row[key]) for key in sweep["varied"])


def _look(index: int) -> dict[str, Any]:
    """Yellow, the last of the colours, is too faint for a line."""
    turn, colour = divmod(index, len(COLOURS) - 1)
    return {"color": COLOURS[colour], "marker": MARKERS[index % len(MARKERS)], "linestyle": _DASHES[turn]}


def _mark_missing(sweep: Data, ax: Axes) -> list[Line2D]:
    """Marks on the axis itself, where they stand for no speed."""
    key = []
    for label, marker, failed in (("does not fit", "x", False), ("cannot run", "1", True)):
        counts = sorted({row["gpus"] for row in sweep["rows"] if not row["fits"] and ("error" in row) == failed})
        if counts:
            label = f"some {label.replace('does', 'do')}" if sweep["varied"] else label
            look: dict[str, Any] = {"color": "black", "markersize": 7 + 4 * failed, "linestyle": "", "label": label}
            key += ax.plot(counts, [0.03] * len(counts), marker=marker, transform=ax.get_xaxis_transform(), **look)
    return key


def _label_counts(ax: Axes, counts: list[int]) -> None:
    """Ticks at the swept counts, less those that would collide."""
    ticks, gap = counts[:1], (counts[-1] / counts[0]) ** (1 / _MAX_TICKS)
    for gpus in counts[1:]:
        if gpus >= ticks[-1] * gap:
            ticks.append(gpus)
    ax.set_xticks(ticks, [f"{gpus:,}" for gpus in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set(xlabel="GPUs", xlim=(counts[0] / 1.2, counts[-1] * 1.2))
