"""One metric of a sweep over the two things that it varies."""

import math
from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import FuncFormatter, NullLocator

from simulator.arrays import Floats
from simulator.errors import InputError, nearest_fix
from simulator.report.plots.style import FAINT, HEAT, axes, ink_on, literal, shortened, titled, value_label
from simulator.report.words import Data, dollars
from simulator.units import format_count, format_memory, format_time

_METRICS: dict[str, tuple[str, Callable[[float], str]]] = {
    "step_time_s": ("step time", format_time),
    "speedup": ("speedup", "{:.3g}x".format),
    "efficiency": ("efficiency", "{:.1%}".format),
    "scaling_efficiency": ("scaling efficiency", "{:.1%}".format),
    "mfu": ("MFU", "{:.1%}".format),
    "tokens_per_s": ("tokens/s", format_count),
    "samples_per_s": ("samples/s", format_count),
    "usd_per_million_tokens": ("cost of 1M tokens", dollars),
    "peak_bytes": ("memory per GPU", format_memory),
}
_MORE_IS_BETTER = ("speedup", "efficiency", "mfu", "per_s", "headroom_bytes")
_MAX_WRITTEN_COLUMNS, _MAX_WRITTEN_ROWS, _MAX_TICKS = 9, 12, 12
_ROOM_ACROSS = 48


def swept_keys(sweep_data: Data) -> list[str]:
    """The columns of a sweep that take more than one value, `gpus` first."""
    return [key for key in ("gpus", *sweep_data["varied"]) if len(_values(sweep_data, key)) > 1]


def plot_heat_map(sweep_data: Data, metric: str = "step_time_s", ax: Axes | None = None) -> Axes:
    """A cell per point, with the first swept key across. Points that do not fit or cannot run are grey."""
    keys = swept_keys(sweep_data)
    if len(keys) not in (1, 2):
        varies = f"{len(keys)}: {', '.join(keys)}" if keys else "nothing"
        raise InputError(f"a heat map shows one or two swept keys, and this sweep varies {varies}.")
    name, spell = _metric(sweep_data, metric)
    keys = [*keys, *(key for key in (*sweep_data["varied"], "gpus", "") if key not in keys)][:2]
    across, up = (_values(sweep_data, key) for key in keys)
    cells, words = np.full((len(up), len(across)), np.nan), {}
    for row in sweep_data["rows"]:
        place = list(up).index(repr(row.get(keys[1]))), list(across).index(repr(row[keys[0]]))
        if row["fits"] and row.get(metric) is not None:
            cells[place], words[place] = row[metric], spell(row[metric])
        else:
            words[place] = "cannot\nrun" if "error" in row else "" if row["fits"] else "does\nnot fit"
    ax = axes(ax)
    _draw_cells(ax, cells, words, spell, metric.endswith(_MORE_IS_BETTER))
    for axis, key, values in zip((ax.xaxis, ax.yaxis), keys, (across, up), strict=True):
        every = math.ceil(len(values) / _MAX_TICKS)
        axis.set_ticks(range(0, len(values), every), list(values.values())[::every])
        axis.set_label_text("GPUs" if key == "gpus" else shortened(key))
    if sum(len(label.get_text()) + 1 for label in ax.get_xticklabels()) > _ROOM_ACROSS:
        ax.set_xticks(ax.get_xticks(), [x.get_text() for x in ax.get_xticklabels()], rotation=30, ha="right")
    titled(ax, sweep_data["name"], name)
    return ax


def _values(sweep_data: Data, key: str) -> dict[str, str]:
    """The label of each value of a key, in the order swept. Values may be lists, so they go by their `repr`."""
    return {repr(row.get(key)): value_label(row[key]) if key else "" for row in sweep_data["rows"]}


def _metric(sweep_data: Data, metric: str) -> tuple[str, Callable[[float], str]]:
    numeric = [key for row in sweep_data["rows"] for key, value in row.items() if isinstance(value, float)]
    if metric not in (known := dict.fromkeys([*_METRICS, *numeric])):
        raise InputError(f"unknown metric '{metric}'. {nearest_fix(metric, known)}")
    return _METRICS.get(metric, (shortened(metric), format_time if metric.endswith("time_s") else format_count))


def _draw_cells(
    ax: Axes, cells: Floats, words: dict[tuple[int, int], str], spell: Callable[[float], str], more_is_better: bool
) -> None:
    """Darker is worse."""
    colours = HEAT.reversed() if more_is_better else HEAT
    given = cells[np.isfinite(cells)]
    low: float
    high: float
    low, high = (given.min(), given.max()) if len(given) else (0, 1)
    # A scale at least 5% wide keeps a difference too small to matter from looking like a large one.
    low, high = (min(low, 0.95 * high), high) if more_is_better else (low, max(high, 1.05 * low))
    scale = LogNorm(low, high) if 0 < 8 * low < high else Normalize(low, high if high > low else low + 1)
    mesh = ax.pcolormesh(*(np.arange(n + 1) - 0.5 for n in cells.shape[::-1]), cells, cmap=colours, norm=scale)
    ax.set_facecolor(FAINT)
    ax.grid(visible=False)
    if len(given):
        ticks = scale.inverse(np.linspace(0, 1, 5))
        bar = ax.figure.colorbar(mesh, ax=ax, ticks=ticks, format=FuncFormatter(lambda value, _: literal(spell(value))))
        bar.ax.yaxis.set_minor_locator(NullLocator())
    if cells.shape[0] <= _MAX_WRITTEN_ROWS and cells.shape[1] <= _MAX_WRITTEN_COLUMNS:
        mesh.set(edgecolor="white", linewidth=1)
        for (y, x), word in words.items():
            ink = ink_on(colours(scale(cells[y, x]))) if np.isfinite(cells[y, x]) else "black"
            ax.text(x, y, word, ha="center", va="center", size="small" if cells.shape[1] < 7 else "x-small", color=ink)
