"""What all figures share: colour-blind-safe colours, literal text, and saving."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from simulator.files import replacing
from simulator.report.images import check_image_name
from simulator.report.words import plain
from simulator.studies.spelling import spelled

# Okabe and Ito's palette.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
MARKERS = "osD^vP*X"
GREY = "#777777"
FAINT = "#DDDDDD"
# From light to dark, so that it reads in grey and with any colour vision. The ends would vanish on white or under text.
HEAT = ListedColormap(colormaps["magma_r"](np.linspace(0.08, 0.85, 256)))
# Compute is blue, traffic is warm or green, and waiting is grey.
ACTIVITY_COLOURS = {
    "forward": "#56B4E9",
    "backward": "#0072B2",
    "optimizer": "#000000",
    "offload": "#332288",
    "tp": "#E69F00",
    "cp": "#F0E442",
    "ep": "#CC79A7",
    "dp": "#D55E00",
    "pp": "#009E73",
    "interference": "#882255",
    "stragglers": "#AAAAAA",
    "bubble": FAINT,
    "input": GREY,
}


def literal(content: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return plain(content).replace("$", r"\$")


def shortened(content: object, length: int = 60) -> str:
    """Literal text that cannot crowd a figure out. The middle goes, since long names and paths differ at an end."""
    text, half = plain(content), (length - 1) // 2
    return literal(text if len(text) <= length else f"{text[:half]}\N{HORIZONTAL ELLIPSIS}{text[-half:]}")


def titled(ax: Axes, name: str, subject: str) -> None:
    """What the plot shows, after the scenario's name if it has one."""
    ax.set_title(f"{shortened(name, 40)}: {subject}" if name else subject, loc="left")


def value_label(value: object) -> str:
    """A swept value, short enough for a legend or a tick."""
    return f"{value:,}" if type(value) is int else shortened(spelled(value), 40)


def ink_on(fill: Any) -> str:
    """Black or white, whichever reads on that colour."""
    return "black" if np.dot(to_rgb(fill), (0.3, 0.59, 0.11)) > 0.5 else "white"


def percent() -> FuncFormatter:
    """Tick labels for fractions, with no more digits than they have."""
    return FuncFormatter(lambda value, _: f"{100 * value:.6g}%")


def time_unit(longest_s: float) -> tuple[float, str]:
    """Seconds per unit, and the unit's name, for an axis that runs to that time."""
    return (1.0, "s") if longest_s >= 2 else (1e-3, "ms") if longest_s >= 2e-3 else (1e-6, "us")


def legend_beside(ax: Axes, **options: Any) -> None:
    """A legend to the right of the axes, where it hides nothing."""
    ax.legend(**({"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False, "fontsize": "small"} | options))


def axes(ax: Axes | None, size: tuple[float, float] = (7, 4.4)) -> Axes:
    """The given axes or those of a new pyplot figure, lightly gridded."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="#E5E5E5")
    ax.set_axisbelow(True)
    return ax


def new_figure(size: tuple[float, float] = (7, 4.4)) -> Figure:
    """A figure for a file, which needs no screen and which pyplot does not keep."""
    return Figure(figsize=size, layout="constrained")


def drawn(plot: Callable[[Axes], object], size: tuple[float, float] = (7, 4.4)) -> Figure:
    """A figure for a file, with one plot on it."""
    figure = new_figure(size)
    plot(figure.subplots())
    return figure


def save(figure: Figure, path: Path) -> None:
    """Write an image in the format that the suffix names."""
    check_image_name(path)
    with replacing(path) as draft:
        figure.savefig(draft, dpi=150)
