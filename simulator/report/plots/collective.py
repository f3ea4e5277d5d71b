"""A collective's bus bandwidth against its size."""

from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator

from simulator.report.collective_text import collective_title
from simulator.report.plots.style import COLOURS, GREY, MARKERS, axes, shortened
from simulator.report.words import Data
from simulator.units import format_memory


def plot_collective(collective: Data, ax: Axes | None = None) -> Axes:
    """One curve, whose marks say which algorithm and protocol ran."""
    ax, rows = axes(ax), sorted(collective["rows"], key=lambda row: row["bytes"])
    sizes, rates = [row["bytes"] for row in rows], [row["busbw_bytes_per_s"] / 1e9 for row in rows]
    choices = [f"{row['algorithm']}, {row['protocol']}" for row in rows]
    ax.plot(sizes, rates, color=GREY, linewidth=1)
    for choice, colour, marker in zip(dict.fromkeys(choices), cycle(COLOURS), cycle(MARKERS)):
        chosen = [i for i, each in enumerate(choices) if each == choice]
        ax.plot(
            [sizes[i] for i in chosen], [rates[i] for i in chosen], marker, color=colour, label=choice, clip_on=False
        )
    ax.set_xscale("log", base=2)
    ax.set_xticks(sizes[:: -(-len(sizes) // 7)])
    ax.xaxis.set_major_formatter(FuncFormatter(lambda size, _: format_memory(size)))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_ylim(0, 1.08 * max(rates) or 1)
    ax.set(xlabel="buffer size", ylabel="bus bandwidth (GB/s)")
    ax.set_title(shortened(collective_title(collective), 70), loc="left")
    ax.legend(frameon=False)
    return ax
