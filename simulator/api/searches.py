"""The search for the best layouts."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import networkx as nx

from simulator.api.arguments import ScenarioLike, as_scenario, gpu_counts
from simulator.api.progress import progress_bar
from simulator.api.results import Study
from simulator.errors import InputError
from simulator.fields import look_up
from simulator.scenario.scenario import Scenario
from simulator.studies.parallel import Workers
from simulator.studies.search import ranking
from simulator.studies.search.launch import LAUNCHERS
from simulator.studies.search.layouts import Query
from simulator.studies.search.space import read_pins

if TYPE_CHECKING:
    from rich.console import RenderableType


def search(
    scenario: ScenarioLike,
    top: int = 5,
    *,
    topology: nx.Graph | None = None,
    pin: Mapping[str, Any] | None = None,
    gpus: Iterable[int] | int | None = None,
    objective: str = "fastest",
    runs_on: str | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = True,
) -> "SearchResult":
    """The `top` layouts that fit, for the scenario's model, cluster and global batch.

    The scenario's own layout is not kept: `pin={"tp": 8, "pp": [4, 8]}` limits settings to those values.
    With several `gpus`, `objective` is `fastest` or `cheapest` over all of them. `runs_on` keeps to what
    `megatron-lm` or `torchtitan` can express. `topology`, `jobs` and `scheduler` are those of `sweep`.
    """
    scenario = as_scenario(scenario, topology, resized=gpus is not None)
    objective = look_up(objective, {name: name for name in ranking.OBJECTIVES}, "objective")
    sizes = gpu_counts(gpus)
    query = layout_query(scenario, pin, runs_on, top=top, by_kind=len(sizes or ()) <= 1)
    with Workers(jobs, scheduler) as workers, progress_bar("Searching", progress) as update:
        found = ranking.search(scenario, query, workers, sizes, objective, update)
    return SearchResult(scenario, found)


def layout_query(scenario: Scenario, pin: Mapping[str, Any] | None, runs_on: str | None, **wanted: Any) -> Query:
    frameworks = {name: name for name in LAUNCHERS} | {"megatron": "megatron-lm", "megatron-core": "megatron-lm"}
    framework = None if runs_on is None else look_up(runs_on, frameworks, "framework")
    return Query(read_pins(scenario, pin or {}), runs_on=framework, **wanted)


def point_query(
    scenario: Scenario, best_layout: bool, pin: Mapping[str, Any] | None, runs_on: str | None
) -> Query | None:
    """What a sweep or a comparison searches for at each point, if it searches."""
    if (pin or runs_on) and not best_layout:
        raise InputError("pins and a framework to run on apply only with the best layout (--best-layout).")
    return layout_query(scenario, pin, runs_on) if best_layout else None


class SearchResult(Study):
    """The best layouts, best first."""

    @property
    def best(self) -> Scenario:
        """The scenario with the best layout, ready for `simulate`."""
        if not self._data["rows"]:
            raise InputError("no layout fits in memory. Search on more GPUs.")
        return self.scenario.set(self._data["rows"][0]["set"])

    def report(self) -> "RenderableType":
        from simulator.report.search_text import search_report

        return search_report(self._data)
