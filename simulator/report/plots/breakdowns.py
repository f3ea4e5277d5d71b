"""Where a run's time and memory go, what would save time, and how busy the links are."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from simulator.report.plots.style import ACTIVITY_COLOURS, COLOURS, FAINT, GREY, axes, legend_beside, percent, time_unit
from simulator.report.words import ACTIVITIES, NEGLIGIBLE, Data
from simulator.units import format_memory, format_time

SIZE = (6.4, 3.4)
_MEMORY_COLOURS = (*COLOURS[:6], GREY, COLOURS[7], FAINT)


def plot_breakdown(run: Data, ax: Axes | None = None) -> Axes:
    """The step's time by activity, averaged over the GPUs."""
    spent = sorted(((s, name) for name, s in run["breakdown_s"].items() if s), reverse=True)
    rows = [(ACTIVITIES[name], s, ACTIVITY_COLOURS.get(name, GREY)) for s, name in spent]
    ax = _time_bars(axes(ax, SIZE), rows, run["step_time_s"], "time per GPU")
    ax.set_title(f"Where the {format_time(run['step_time_s'])} of a step go", loc="left")
    return ax


def plot_bottlenecks(run: Data, ax: Axes | None = None) -> Axes:
    """The time that a step saves when each resource in turn is made twice as fast."""
    step_s = run["step_time_s"]
    rows = [
        (
            row["resource"].replace("_", " "),
            row["saved_s"],
            COLOURS[1] if row["saved_s"] >= NEGLIGIBLE * step_s else GREY,
        )
        for row in run["bottlenecks"]
    ]
    ax = _time_bars(axes(ax, SIZE), rows, step_s, "time saved per step")
    ax.set_title("What doubling each resource saves", loc="left")
    return ax


def _time_bars(ax: Axes, rows: Sequence[tuple[str, float, str]], step_s: float, quantity: str) -> Axes:
    scale, unit = time_unit(step_s)
    names, seconds, colours = zip(*rows, strict=True)
    ax.barh(names, np.array(seconds) / scale, color=colours, height=0.7)
    for place, each in enumerate(seconds):
        label = f"{format_time(each)}, {each / step_s:.1%}"
        ax.annotate(label, (max(each, 0) / scale, place), (4, 0), textcoords="offset points", va="center", size="small")
    ax.set(xlim=(min(*seconds, 0) / scale, 1.4 * max(*seconds, step_s / 100) / scale), xlabel=f"{quantity} ({unit})")
    _as_list(ax, len(rows))
    return ax


def _as_list(ax: Axes, rows: int) -> None:
    ax.set_ylim(max(rows, 3) - 0.4, -0.6)
    ax.grid(visible=False, axis="y")
    ax.tick_params(axis="y", length=0)


def plot_tiers(run: Data, ax: Axes | None = None) -> Axes:
    """For each tier of links, how long one is full beside what doubling them saves: busy against limiting."""
    ax, tiers = axes(ax, SIZE), run["links"]["tiers"]
    places = np.arange(len(tiers))
    bars = (
        ("full_s", "busy: a link is full", COLOURS[5], -0.19),
        ("saved_s", "limiting: doubling saves", COLOURS[1], 0.19),
    )
    for key, label, colour, offset in bars:
        shares = [tier[key] / run["step_time_s"] for tier in tiers]
        drawn = ax.barh(places + offset, shares, height=0.36, color=colour, label=label)
        ax.bar_label(drawn, [f"{share:.1%}" for share in shares], padding=3, size="small")
    ax.set_yticks(places, [tier["tier"].replace("_", " ") for tier in tiers])
    low, high = ax.dataLim.x0, 1.18 * max(ax.dataLim.x1, 0.05)
    ax.set(xlim=(low - 0.15 * high if low < 0 else 0, high), xlabel="share of the step")
    ax.xaxis.set_major_formatter(percent())
    _as_list(ax, len(tiers))
    ax.set_title("Busy links against limiting links", loc="left", pad=22)
    legend_beside(ax, loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
    return ax


def plot_memory(run: Data, ax: Axes | None = None) -> Axes:
    """The peak on one GPU of each pipeline stage, by part, against what the device holds."""
    ax, memory = axes(ax, SIZE), run["memory"]
    stages, below = memory["stages_bytes"], np.zeros(len(memory["stages_bytes"]))
    for index, part in enumerate(stages[0]):
        gib = np.array([stage[part] for stage in stages]) / 2**30
        if gib.any():
            colour = _MEMORY_COLOURS[index % len(_MEMORY_COLOURS)]
            ax.bar(range(len(stages)), gib, 0.8 if len(stages) <= 32 else 1, below, color=colour, label=part)
        below = below + gib
    capacity = ax.axhline(memory["capacity_bytes"] / 2**30, color="black", linestyle="--", label="capacity")
    margin = 0.6 + max(3 - len(stages), 0) / 2
    ax.set(
        xlim=(-margin, len(stages) - 1 + margin), ylim=(0, 1.08 * max(below.max(), memory["capacity_bytes"] / 2**30))
    )
    ax.set(xlabel="pipeline stage" if len(stages) > 1 else "every GPU", ylabel="memory per GPU (GiB)")
    ax.set_xticks([s for s in MaxNLocator(8, integer=True).tick_values(0, len(stages)) if 0 <= s < len(stages) > 1])
    ax.grid(visible=False, axis="x")
    peak, holds = format_memory(memory["peak_bytes"]), format_memory(memory["capacity_bytes"])
    ax.set_title(f"Memory {'fits' if memory['fits'] else 'does not fit'}: {peak} of {holds}", loc="left")
    legend_beside(ax, handles=[capacity, *ax.containers[::-1]])
    return ax
