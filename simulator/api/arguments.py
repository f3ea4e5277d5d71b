"""Arguments that several public functions take, checked and made plain."""

import warnings
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import networkx as nx

from simulator.errors import InputError, InputWarning, blaming
from simulator.scenario.document import Document
from simulator.scenario.scenario import Scenario, load_scenario
from simulator.topology.graphs import as_topology
from simulator.units import parse_count

ScenarioLike = Scenario | str | Path | Mapping[str, Any]
MAX_VALUES = 10_000


def as_scenario(given: ScenarioLike, topology: nx.Graph | None = None, resized: bool = False) -> Scenario:
    """The scenario, on that graph if one is given. `resized` says that its own GPU count will not be run."""
    scenario = given if isinstance(given, Scenario) else load_scenario(given)
    if topology is None:
        return scenario
    graph = as_topology(topology)
    asked, present = scenario.cluster.gpus, sum(kind == "accelerator" for _, kind in graph.nodes(data="kind"))
    if resized or asked in (None, present):
        return scenario.wired_as(graph)
    # The graph overrules a larger count, which was written for another cluster.
    used = min(asked or present, present)
    if not scenario.faults.other_job:
        message = f"cluster.gpus is {asked}, but the graph has {present} accelerators: the job uses {used}."
        warnings.warn(f"{message} Set cluster.gpus to {present} or None to use all.", InputWarning, stacklevel=3)
    return (scenario if used == asked else scenario.set({"cluster.gpus": used})).wired_as(graph)


def _is_several(given: object) -> bool:
    """Whether this holds values, and is not itself one."""
    return isinstance(given, Iterable) and not isinstance(given, str | Mapping)


def one_or_several(given: Any) -> list[Any]:
    """A value or several, as a list."""
    values = list(islice(given, MAX_VALUES + 1)) if _is_several(given) else [given]
    if len(values) > MAX_VALUES:
        raise InputError(f"is over the limit of {MAX_VALUES:,} values.")
    return values


def gpu_counts(given: Any) -> list[int] | None:
    """One count or several, each once and as a plain number."""
    with blaming("gpus"):
        return None if given is None else list(dict.fromkeys(map(parse_count, one_or_several(given))))


def varied_values(vary: Mapping[str, Iterable[Any]] | None) -> dict[str, list[Any]]:
    """Each key's values, each once, as the plain data that a file would hold."""
    varied = {}
    for key, given in (vary or {}).items():
        with blaming(key):
            plain = Document().set({"values": one_or_several(given) if _is_several(given) else []}).get("values")
            if not plain:
                raise InputError("needs a list of one or more values.")
        varied[key] = list({repr(value): value for value in plain}.values())
    return varied
