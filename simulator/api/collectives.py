"""One collective over a whole cluster, at one size or many."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import networkx as nx

from simulator.api.arguments import one_or_several
from simulator.api.networks import Topology, load_topology
from simulator.api.results import Drawn, Tabulated
from simulator.collectives.tuning import algorithm_name
from simulator.errors import InputError
from simulator.run.collective import op_name, time_collective
from simulator.units import parse_size

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from rich.console import RenderableType

Size = str | float
# 1 KiB to 16 GiB, in steps of four.
SIZES = tuple(2**power for power in range(10, 35, 2))
MAX_BYTES = 2**50


def collective(
    topology: str | Path | nx.Graph | Topology,
    gpus: int | None = None,
    op: str = "all_reduce",
    sizes: Size | Iterable[Size] | None = None,
    algorithm: str = "auto",
    changes: Mapping[str, Any] | None = None,
) -> "CollectiveResult":
    """Time a collective on an idle network, as nccl-tests would. Sizes are bytes, or text such as `1 GiB`."""
    op, algorithm = op_name(op), algorithm_name(algorithm)
    sizes_bytes = [_size_bytes(size) for size in (SIZES if sizes is None else one_or_several(sizes))]
    if not sizes_bytes:
        raise InputError("no size was given. Try 1GiB.")
    if not isinstance(topology, Topology):
        topology = load_topology(topology, gpus, changes)
    elif gpus is not None or changes:
        raise InputError("a topology that is already built takes no `gpus` or `changes`. Give them to load_topology.")
    with topology.hardware.locating_errors():
        rows = [time_collective(topology.machine, topology.capacities, op, size, algorithm) for size in sizes_bytes]
    return CollectiveResult(topology, op, rows)


def _size_bytes(size: Size) -> int:
    number = parse_size(size) if isinstance(size, str) and not size.strip().isdecimal() else float(size)
    if not 1 <= number <= MAX_BYTES:
        raise InputError(f"the size {size} is not between 1 byte and 1 PiB.")
    return round(number)


class CollectiveResult(Tabulated, Drawn):
    """A collective's time at each size, and how it was run."""

    def __init__(self, topology: Topology, op: str, rows: list[dict[str, Any]]) -> None:
        self.topology, self.op, machine = topology, op, topology.machine
        size = {"gpus": machine.gpus, "nodes": int(machine.node_of_rank.max()) + 1}
        self._data = {"name": topology.hardware.name, "op": op, **size, "rows": rows}

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Bus bandwidth against size, marked by algorithm."""
        from simulator.report.plots.collective import plot_collective

        return plot_collective(self._data, ax)

    def _figure(self) -> "Figure":
        from simulator.report.plots.style import drawn

        return drawn(self.plot)

    def report(self) -> "RenderableType":
        from simulator.report.collective_text import collective_report

        return collective_report(self._data)
