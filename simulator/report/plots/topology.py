"""A network in its natural layout, coloured by load, with its bisection drawn."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from simulator.arrays import Bools, Floats, Ints
from simulator.report.plots.style import COLOURS, FAINT, HEAT, axes, ink_on, legend_beside, literal, percent, shortened
from simulator.report.words import bisection
from simulator.run.sketch.layout import Layout
from simulator.run.sketch.sketch import Sketch
from simulator.run.survey import describe_bisection
from simulator.topology.edges import TIERS
from simulator.units import counted

_LONGEST_INSIDE = 3
_CUT: dict[str, Any] = {"color": "black", "linestyle": (0, (5, 3)), "linewidth": 1.6}
_CENTRED: dict[str, Any] = {"ha": "center", "va": "center_baseline", "zorder": 5}
_BACKING = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 1}
_SHADE = "#EAF3FA"


def topology_size(sketch: Sketch) -> tuple[float, float]:
    layout = sketch.layout
    return (10, min(2.4 + 0.9 * len(layout.rows), 7.5)) if layout.kind == "tiered" else (7.4, 6.8)


def plot_topology(sketch: Sketch, name: str = "", ax: Axes | None = None) -> Axes:
    """Lines and boxes take the colour of the busiest link that they stand for or, with no job, that of its tier."""
    ax, layout = axes(ax, topology_size(sketch)), sketch.layout
    loaded = sketch.load is not None and sketch.load.any()
    colours, key = _colour_by_load(ax, np.asarray(sketch.load)) if loaded else _colour_by_tier(sketch)
    inside = sketch.ends[:, 0] == sketch.ends[:, 1]
    fills = np.ones((len(layout.places), 4))
    fills[sketch.ends[inside, 0]] = colours[inside]
    _draw_bundles(ax, sketch, colours, ~inside)
    _draw_boxes(ax, layout, fills)
    cut = f"bisection: {bisection(describe_bisection(sketch.bisection))}"
    if np.ptp(sketch.in_first_half.astype(int)):
        _draw_cut(ax, sketch)
        key.insert(0, Line2D([], [], label=cut, **_CUT))
    elif sketch.gpus > 1:
        key.insert(0, Line2D([], [], label=f"{cut}, inside the boxes", linestyle=""))
    _frame(ax, sketch, name, key)
    return ax


def _frame(ax: Axes, sketch: Sketch, name: str, key: list[Line2D]) -> None:
    """The title, the rows' captions and the legend, with no axes to be seen."""
    layout, wraps = sketch.layout, _wraps(sketch).any()
    ax.set(xlim=(0, 1), ylim=(0, 1), xticks=[], aspect="auto" if layout.kind == "tiered" else "equal")
    captions = ["\n".join(map(literal, text.split("\n"))) for _, text in layout.rows]
    ax.set_yticks([height for height, _ in layout.rows], captions, size="small")
    ax.tick_params(length=0)
    ax.grid(visible=False)
    ax.spines[:].set_visible(False)
    about = counted(sketch.gpus, "GPU") + f": {layout.note}" * bool(layout.note)
    ax.set_title("\n".join(filter(None, [shortened(name), shortened(about, 70)])), loc="left")
    if wraps:
        ax.set_xlabel("Lines that leave one edge come back at the opposite one.", size="small", loc="left")
    if key:
        legend_beside(ax, handles=key, bbox_to_anchor=(0, -0.05 * wraps), ncols=6 if layout.kind == "tiered" else 3)


def _draw_bundles(ax: Axes, sketch: Sketch, colours: Floats, chosen: Bools) -> None:
    layout, wraps = sketch.layout, _wraps(sketch)
    hottest_last = np.argsort(sketch.tier if sketch.load is None else sketch.load, kind="stable")
    lines = [(line, i) for i in hottest_last if chosen[i] for line in _lines(layout, sketch.ends[i], wraps[i])]
    width = np.clip(13 / max(len(lines), 1) ** 0.5, 0.8, 2.4) * (3 if layout.kind == "grid" else 1)
    inks = colours[[bundle for _, bundle in lines]]
    ax.add_collection(LineCollection([line for line, _ in lines], colors=inks, linewidths=width))


def _colour_by_tier(sketch: Sketch) -> tuple[Floats, list[Line2D]]:
    key = [Line2D([], [], color=COLOURS[tier], linewidth=3, label=TIERS[tier]) for tier in np.unique(sketch.tier)]
    return to_rgba_array(list(COLOURS))[sketch.tier], key


def _colour_by_load(ax: Axes, load: Floats) -> tuple[Floats, list[Line2D]]:
    scale = ScalarMappable(Normalize(0, load.max()), HEAT)
    bar = ax.figure.colorbar(scale, ax=ax, format=percent(), ticks=MaxNLocator(5), shrink=0.8, aspect=30, pad=0.02)
    bar.set_label("load of the busiest link")
    colours = np.where(load[:, None] > 0, scale.to_rgba(load), to_rgba_array(FAINT))
    return colours, [Line2D([], [], color=FAINT, linewidth=3, label="idle")] * bool((load == 0).any())


def _wraps(sketch: Sketch) -> Bools:
    """Which bundles run from one edge of a grid round to the opposite one."""
    places = sketch.layout.places
    apart = np.abs(places[sketch.ends[:, 0]] - places[sketch.ends[:, 1]])
    return np.asarray((apart > 0.6).any(axis=1) & (apart == 0).any(axis=1) & (sketch.layout.kind == "grid"))


def _lines(layout: Layout, ends: Ints, wraps: bool) -> list[Floats]:
    """A straight line; two stubs for a wraparound; an arc within a row, where a line would hide behind others."""
    start, end = layout.places[ends]
    if wraps:
        way = np.sign(end - start)
        return [np.array([start, end - way]), np.array([end, start + way])]
    if layout.kind == "tiered" and start[1] == end[1]:
        along = np.linspace(0, 1, 17)[:, None]
        sag = abs(end[0] - start[0]) ** 0.5 * 0.7 / len(layout.rows)
        return [start + along * (end - start) - 4 * along * (1 - along) * np.array([0, sag])]
    return [np.array([start, end])]


def _draw_boxes(ax: Axes, layout: Layout, fills: Floats) -> None:
    """Sizes are in points. A short name goes inside its box, and a long one under it if there is room."""
    heights = layout.places[:, 1]
    abreast = (heights == heights[:, None]).sum(axis=1)
    room = {"tiered": 420 / abreast, "grid": 190 / abreast.max(), "ring": 750 / len(heights)}[layout.kind]
    sides = np.broadcast_to(np.minimum(room, 19), len(heights))
    marker = "o" if layout.kind == "ring" else "s"
    x, y = layout.places.T
    ax.scatter(x, y, s=sides**2, c=fills, marker=marker, edgecolors="#333333", linewidths=0.7, zorder=4)
    for name, place, fill, side, others in zip(layout.names, layout.places, fills, sides, abreast, strict=True):
        if name and len(name) <= _LONGEST_INSIDE and side >= 11:
            ax.annotate(literal(name), place, size=side / 2.3, color=ink_on(fill), **_CENTRED)
        elif name and (others <= 12 if layout.kind == "tiered" else len(heights) <= 24):
            label = shortened(name, 110 // max(others, 7))
            ax.annotate(label, place, (0, -side), textcoords="offset points", size=7, bbox=_BACKING, **_CENTRED)


def _draw_cut(ax: Axes, sketch: Sketch) -> None:
    """The line that is as near to one half's boxes as to the other's. Every cut bundle has to cross it."""
    places, first = sketch.layout.places, sketch.in_first_half
    x, y = np.meshgrid(*[np.linspace(0, 1, 161)] * 2)
    gaps = np.abs(np.stack([x, y], axis=-1)[:, :, None, :] - places)
    if sketch.layout.kind == "tiered":
        # Each box claims its whole share of its row, so that the line runs squarely between rows and boxes.
        rows = len(sketch.layout.rows)
        gaps[..., 0] = (gaps[..., 0] - 0.5 / (places[:, 1] == places[:, 1, None]).sum(axis=1)).clip(0)
        gaps[..., 1] = (gaps[..., 1] - 0.5 / rows).clip(0)
    distance = np.linalg.norm(gaps, axis=-1)
    lead = distance[..., first].min(axis=-1) - distance[..., ~first].min(axis=-1)
    ax.contourf(x, y, lead, [-9, 0], colors=_SHADE, zorder=0)
    ax.contour(x, y, lead, [0], zorder=3, colors="white", linewidths=4)
    line: dict[str, Any] = {f"{key}s": [value] for key, value in _CUT.items()}
    ax.contour(x, y, lead, [0], zorder=3, **line)
    # A wraparound is cut too, where its two stubs leave the picture.
    for start, end in places[sketch.ends[_wraps(sketch) & (first[sketch.ends[:, 0]] != first[sketch.ends[:, 1]])]]:
        way, middle = np.abs(np.sign(end - start)), np.minimum(start, end)
        reach = (1 - way) * places.min(axis=0)
        for at in (middle * (1 - way) + way * 0.004, middle * (1 - way) + way * 0.996):
            ax.plot(*np.array([at - reach, at + reach]).T, zorder=3, **_CUT)
