"""The options of a comparison, and their runs. One option that cannot run does not lose the others."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from simulator.errors import InputError
from simulator.run.run import Run
from simulator.scenario.scenario import Scenario
from simulator.studies.parallel import Workers, reason
from simulator.studies.search.fastest import fastest_layout, with_varied_pinned
from simulator.studies.search.layouts import Query
from simulator.studies.spelling import spelled
from simulator.studies.summary import title

MAX_OPTIONS = 32


class Option(NamedTuple):
    """A scenario, and the varied values that it already has."""

    scenario: Scenario
    varied: dict[str, Any]


def named_options(scenarios: Sequence[Scenario], axes: Mapping[str, list[Any]]) -> dict[str, Option]:
    """Each scenario at each combination of the varied values, named by what sets it apart."""
    count = len(scenarios) * math.prod(map(len, axes.values()))
    if count < 2:
        raise InputError("a comparison needs two options or more. Name another scenario, or vary a key.")
    if count > MAX_OPTIONS:
        raise InputError(f"the options are over the limit of {MAX_OPTIONS} for a comparison. Use a sweep.")
    options: dict[str, Option] = {}
    for scenario, values in itertools.product(scenarios, itertools.product(*axes.values())):
        point = dict(zip(axes, values, strict=True))
        own = [title(scenario) or scenario.model.name] if len(scenarios) > 1 else []
        name = ", ".join([*own, *(_label(*change) for change in point.items())])
        numbered = (f"{name} ({number})" if number > 1 else name for number in itertools.count(1))
        options[next(each for each in numbered if each not in options)] = Option(scenario.set(point), point)
    return options


def _label(key: str, value: object) -> str:
    """A name speaks for itself; a number needs its key."""
    return value if isinstance(value, str) and value[:1].isalpha() else f"{key.rpartition('.')[2]} {spelled(value)}"


def run_options(
    options: Mapping[str, Option], query: Query | None, workers: Workers, progress: Callable[[int, int], None]
) -> dict[str, Run | InputError]:
    """Each option by name, simulated with its own layout or with the fastest that the query finds."""
    names, runs = list(options), dict[str, Run | InputError]()
    if query:
        workers.use_all_cores()
    for finished in workers.each_finished(partial(_layout, query), list(options.values())):
        name, error = names[finished.index], finished.error
        runs[name] = InputError(reason(error)) if error else _simulated(options[name].scenario, finished.value)
        progress(len(runs), len(names))
    return {name: runs[name] for name in names}


def _layout(query: Query | None, option: Option) -> dict[str, Any]:
    return dict(fastest_layout(option.scenario, with_varied_pinned(query, *option))["set"]) if query else {}


def _simulated(scenario: Scenario, layout: dict[str, Any] | None) -> Run | InputError:
    try:
        run = Run(scenario.set(layout) if layout else scenario)
        _ = run.step, run.training_steps
    except InputError as error:
        return error
    return run
