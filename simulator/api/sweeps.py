"""Sweeps over GPU counts and any other keys."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import networkx as nx

from simulator.api.arguments import ScenarioLike, as_scenario, gpu_counts, varied_values
from simulator.api.progress import progress_bar
from simulator.api.results import Drawn, Study
from simulator.api.searches import point_query
from simulator.errors import InputError
from simulator.scenario.document import fold_key
from simulator.studies.parallel import Workers
from simulator.studies.sweep import GPUS, Plan, Sweep
from simulator.units import parse_time

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from rich.console import RenderableType


def sweep(
    scenario: ScenarioLike,
    gpus: Iterable[int] | int | None = None,
    vary: Mapping[str, Iterable[Any]] | None = None,
    *,
    topology: nx.Graph | None = None,
    weak: bool = False,
    best_layout: bool = False,
    pin: Mapping[str, Any] | None = None,
    runs_on: str | None = None,
    deadline: str | timedelta | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> "SweepResult":
    """Simulate each GPU count with each combination of the dotted keys in `vary`.

    Strong scaling keeps the global batch; `weak` keeps the scenario's batch per GPU. `best_layout` searches at each
    point, with `pin` and `runs_on` as in `search`. A `deadline` such as "90 days" finds the fewest GPUs in time,
    among `gpus` if those are given. `jobs` is the number of processes, by default as many as pays, and `scheduler`
    the address of a Dask cluster to use in their place. On a `topology`, each size takes the graph's first GPUs.
    """
    scenario, varied = as_scenario(scenario, topology, resized=gpus is not None), varied_values(vary)
    for key in [key for key in varied if fold_key(key) == GPUS]:
        if gpus is not None:
            raise InputError("is varied, and GPU counts are given too. Keep one.", key)
        gpus = varied.pop(key)
    layouts = point_query(scenario, best_layout, pin, runs_on)
    plan = Plan(gpu_counts(gpus), varied, weak, layouts, None if deadline is None else _seconds(deadline))
    with Workers(jobs, scheduler) as workers, progress_bar("Sweeping", progress) as update:
        data = Sweep(scenario, plan, workers, update).run()
    return SweepResult(scenario, data)


def _seconds(deadline: str | timedelta) -> float:
    try:
        seconds = deadline.total_seconds() if isinstance(deadline, timedelta) else parse_time(deadline)
    except InputError:
        seconds = 0.0
    if seconds <= 0:
        raise InputError(f"needs a length of time, such as '90 days', not '{deadline}'.", "deadline")
    return seconds


class SweepResult(Study, Drawn):
    """The points of a sweep."""

    @property
    def fewest_gpus(self) -> int | None:
        """The fewest that meet the deadline; None if there is no deadline or no point meets it."""
        gpus: int | None = (self._data["deadline"] or {}).get("gpus")
        return gpus

    def plot_speedup(self, ax: "Axes | None" = None) -> "Axes":
        from simulator.report.plots.scaling import plot_speedup

        return plot_speedup(self._data, ax)

    def plot_efficiency(self, ax: "Axes | None" = None) -> "Axes":
        from simulator.report.plots.scaling import plot_efficiency

        return plot_efficiency(self._data, ax)

    def plot_heat_map(self, metric: str = "step_time_s", ax: "Axes | None" = None) -> "Axes":
        """One column of the table over the one or two things swept, of which the GPU count may be one."""
        from simulator.report.plots.heat_map import plot_heat_map

        return plot_heat_map(self._data, metric, ax)

    def _figure(self) -> "Figure":
        from simulator.report.plots.scaling import scaling_figure

        return scaling_figure(self._data)

    def write_report(self, path: str | Path) -> None:
        """One HTML file with the tables and the plots."""
        from simulator.report.html import write_sweep_report

        write_sweep_report(self._data, self.scenario, Path(path))

    def report(self) -> "RenderableType":
        from simulator.report.sweep_text import sweep_report

        return sweep_report(self._data)
