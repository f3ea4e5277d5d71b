"""Several scenarios side by side."""

import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import networkx as nx

from simulator.api.arguments import ScenarioLike, as_scenario, varied_values
from simulator.api.progress import progress_bar
from simulator.api.results import Tabulated
from simulator.api.searches import point_query
from simulator.errors import InputError, InputWarning
from simulator.run.run import Run
from simulator.run.unused import unused_in_all
from simulator.scenario.planning import read_dollars
from simulator.scenario.scenario import Scenario
from simulator.studies.comparison import comparison
from simulator.studies.options import named_options, run_options
from simulator.studies.parallel import Workers

if TYPE_CHECKING:
    from rich.console import RenderableType


def compare(
    *scenarios: ScenarioLike | list[ScenarioLike],
    vary: Mapping[str, Iterable[Any]] | None = None,
    topology: nx.Graph | None = None,
    best_layout: bool = False,
    pin: Mapping[str, Any] | None = None,
    runs_on: str | None = None,
    budget: float | str | None = None,
    jobs: int | None = None,
    progress: bool = True,
) -> "Comparison":
    """Speed, cost and power of each scenario, at each combination of the values in `vary`.

    With `best_layout`, each option gets the fastest layout that a search finds; `pin`, `runs_on`, `jobs` and
    `topology` are those of `sweep`. With a `budget` in dollars, the rows say how many tokens that trains.
    """
    listed = (each for item in scenarios for each in (item if isinstance(item, list | tuple) else [item]))
    given = [as_scenario(each, topology) for each in listed]
    budget_usd = None if budget is None else read_dollars(budget, "budget")
    options = named_options(given, varied_values(vary))
    query = point_query(given[0], best_layout, pin, runs_on)
    with Workers(jobs) as workers, progress_bar("Comparing", progress) as update:
        runs = run_options(options, query, workers, update)
    if not (able := [run for run in runs.values() if isinstance(run, Run)]):
        raise next(error for error in runs.values() if isinstance(error, InputError))
    for sentence in unused_in_all(able):
        warnings.warn(sentence, InputWarning, stacklevel=2)
    data = comparison(runs, budget_usd)
    return Comparison(data, {name: run.scenario for name, run in runs.items() if isinstance(run, Run)})


class Comparison(Tabulated):
    """The options' rows, and the winners. `scenarios` holds each option by name, with the layout that it ran."""

    def __init__(self, data: dict[str, Any], scenarios: dict[str, Scenario]) -> None:
        self._data, self.scenarios = data, scenarios

    def report(self) -> "RenderableType":
        from simulator.report.comparison_text import comparison_report

        return comparison_report(self._data)
