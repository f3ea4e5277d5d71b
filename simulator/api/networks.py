"""A cluster's network, without a job."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import networkx as nx

from simulator.api.results import Drawn
from simulator.errors import InputWarning
from simulator.run.machine import machine_for
from simulator.run.survey import bisection_of, survey
from simulator.run.unused import unused_hardware_keys
from simulator.scenario.scenario import Hardware, load_hardware
from simulator.topology.graphs import as_topology, write_graphml

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from rich.console import RenderableType

    from simulator.run.sketch.sketch import Sketch


def load_topology(
    source: str | Path | nx.Graph, gpus: int | None = None, changes: Mapping[str, Any] | None = None
) -> "Topology":
    """A shipped topology by name, a YAML or GraphML file, or a graph, with dotted keys changed as by `--set`."""
    changes = {**(changes or {}), **({} if gpus is None else {"cluster.gpus": gpus})}
    if isinstance(source, nx.Graph):
        return Topology(load_hardware(None, changes).wired_as(as_topology(source)))
    return Topology(load_hardware(source, changes))


class Topology(Drawn):
    """A built network."""

    def __init__(self, hardware: Hardware) -> None:
        self.hardware = hardware
        with hardware.locating_errors():
            self.machine = machine_for(hardware)
        self.capacities = self.machine.capacities(hardware)
        for sentence in unused_hardware_keys(hardware, self.machine):
            warnings.warn(sentence, InputWarning, stacklevel=3)

    @cached_property
    def graph(self) -> nx.Graph:
        """An ordinary networkx graph, which `simulate` takes back as its `topology`."""
        return self.machine.graph()

    @cached_property
    def _data(self) -> dict[str, Any]:  # type: ignore[override]
        return survey(self.machine, self.capacities)

    def write_graphml(self, path: str | Path) -> None:
        """`graph` as a file, which is a topology again."""
        write_graphml(self.graph, Path(path))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The network in its natural layout, coloured by tier, with its bisection drawn."""
        from simulator.report.plots.topology import plot_topology

        return plot_topology(self._sketch, self.hardware.name, ax)

    def _figure(self) -> "Figure":
        from simulator.report.plots.style import drawn
        from simulator.report.plots.topology import topology_size

        return drawn(self.plot, topology_size(self._sketch))

    @cached_property
    def _sketch(self) -> "Sketch":
        from simulator.run.sketch.sketch import sketch

        return sketch(self.machine, bisection_of(self.machine, self.capacities))

    def report(self) -> "RenderableType":
        from simulator.report.topology_text import topology_report

        return topology_report(self.hardware.name, self._data)
