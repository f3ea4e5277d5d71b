"""One run."""

import warnings
from collections.abc import Iterable
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import networkx as nx

from simulator.api.arguments import ScenarioLike, as_scenario
from simulator.api.results import Drawn, Reported
from simulator.errors import InputWarning
from simulator.run.link_loads import LinkLoads
from simulator.run.run import Run
from simulator.run.timeline import Timeline
from simulator.run.unused import unused_keys
from simulator.studies.goodput import expected_time_s
from simulator.studies.link_study import study_links
from simulator.studies.summary import summarize, title

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from rich.console import RenderableType

    from simulator.run.sketch.sketch import Sketch


def simulate(scenario: ScenarioLike, topology: nx.Graph | None = None) -> "Result":
    """Simulate one training step, on the scenario's cluster or on a networkx graph of one's own."""
    run = Run(as_scenario(scenario, topology))
    for sentence in unused_keys(run):
        warnings.warn(sentence, InputWarning, stacklevel=2)
    return Result(run)


class Result(Drawn):
    """A simulated step. Whatever takes further simulations, such as `bottlenecks`, runs on first use."""

    def __init__(self, run: Run) -> None:
        self.run, self.scenario, self.gpus = run, run.scenario, run.gpus
        self.step_time_s, self.breakdown_s = run.step.time_s, run.step.breakdown_s
        self.samples_per_s, self.tokens_per_s, self.mfu = run.samples_per_s, run.tokens_per_s, run.mfu
        self.training_time_s = run.training_time_s

    @cached_property
    def _data(self) -> dict[str, Any]:  # type: ignore[override]
        return summarize(self.run)

    @property
    def fits(self) -> bool:
        return self.run.memory.fits

    @property
    def expected_time_s(self) -> float | None:
        """`training_time_s` with failures and checkpoints, on average. Costs are for this time."""
        return expected_time_s(self.run)

    @property
    def scaling_efficiency(self) -> float:
        return self.run.scaling_efficiency

    @property
    def bottlenecks(self) -> list[dict[str, Any]]:
        """Each resource with the time that doubling it saves, largest first."""
        return deepcopy(list(self._data["bottlenecks"]))

    def report(self) -> "RenderableType":
        from simulator.report.run_text import run_report

        return run_report(self._data)

    @cached_property
    def _loads(self) -> LinkLoads:
        return LinkLoads(self.run)

    @cached_property
    def _timeline(self) -> Timeline:
        return Timeline.of(self.run)

    @cached_property
    def _sketch(self) -> "Sketch":
        from simulator.run.sketch.sketch import sketch

        return sketch(self.run.machine, self.run.bisection, self._loads.load)

    @cached_property
    def _in_depth(self) -> dict[str, Any]:
        return self._data | {"links": study_links(self._loads, self._data["bottlenecks"])}

    @property
    def link_study(self) -> "LinkStudy":
        """The links in depth, as `--links` shows them. It takes ten more simulations."""
        return LinkStudy(self._in_depth)

    @property
    def least_bisection(self) -> dict[str, Any] | None:
        """The least bisection bandwidth that costs under 1% of the step, and the `set` that reproduces it."""
        least: dict[str, Any] | None = deepcopy(self._in_depth["links"]["least_bisection"])
        return least

    @cached_property
    def links(self) -> "pd.DataFrame":
        """A row per directed link, the hottest first."""
        import pandas as pd

        return pd.DataFrame(self._loads.columns())

    @cached_property
    def spans(self) -> "pd.DataFrame":
        """A row for each thing that a stream of a cohort did."""
        import pandas as pd

        return pd.DataFrame(self._timeline.columns())

    def write_report(self, path: str | Path) -> None:
        """One HTML file with the verdict, the figures, the assumptions and the whole scenario."""
        from simulator.report.html import write_run_report

        write_run_report(self._in_depth, self._timeline, self._sketch, self.scenario, Path(path))

    def _figure(self) -> "Figure":
        from simulator.report.plots.style import drawn
        from simulator.report.plots.topology import topology_size

        return drawn(self.plot_topology, topology_size(self._sketch))

    def write_links(self, path: str | Path) -> None:
        """`links` as a CSV file."""
        from simulator.report.tables import write_csv

        columns = self._loads.columns()
        write_csv(Path(path), list(columns), zip(*(column.tolist() for column in columns.values()), strict=True))

    def write_trace(self, path: str | Path, whole: bool = False) -> None:
        """A trace that Perfetto opens. Unless `whole`, the middle of a very long step is left out."""
        from simulator.report.trace import MAX_SPANS, write_trace

        write_trace(self._timeline, title(self.scenario), Path(path), None if whole else MAX_SPANS)

    def plot_timeline(self, ax: "Axes | None" = None, cohorts: Iterable[int] | None = None) -> "Axes":
        """The step from left to right. `cohorts` picks stages, or ranks at `detail: rank`."""
        from simulator.report.plots.timeline import plot_timeline

        return plot_timeline(self._timeline, ax, cohorts)

    def plot_topology(self, ax: "Axes | None" = None) -> "Axes":
        """The network, coloured by load, with its bisection drawn."""
        from simulator.report.plots.topology import plot_topology

        return plot_topology(self._sketch, title(self.scenario), ax)

    def plot_breakdown(self, ax: "Axes | None" = None) -> "Axes":
        """Where the time goes."""
        from simulator.report.plots.breakdowns import plot_breakdown

        return plot_breakdown(self._data, ax)

    def plot_memory(self, ax: "Axes | None" = None) -> "Axes":
        """Each stage's memory by part."""
        from simulator.report.plots.breakdowns import plot_memory

        return plot_memory(self._data, ax)

    def plot_bottlenecks(self, ax: "Axes | None" = None) -> "Axes":
        """What doubling each resource saves."""
        from simulator.report.plots.breakdowns import plot_bottlenecks

        return plot_bottlenecks(self._data, ax)

    def plot_tiers(self, ax: "Axes | None" = None) -> "Axes":
        """How busy each tier of links is, beside how much it limits the step."""
        from simulator.report.plots.breakdowns import plot_tiers

        return plot_tiers(self._in_depth, ax)


class LinkStudy(Reported):
    """A run's report, followed by which links are busy and which limit it."""

    def __init__(self, data: dict[str, Any]) -> None:
        self._data = data

    def report(self) -> "RenderableType":
        from rich.console import Group

        from simulator.report.link_text import link_report
        from simulator.report.run_text import run_report

        return Group(run_report(self._data), "", link_report(self._data))
