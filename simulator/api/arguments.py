"""Arguments that several public functions take, checked and made plain."""

import warnings
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import networkx as nx

from simulator.errors import InputError, InputWarning
from simulator.scenario.document import Document
from simulator.scenario.scenario import Scenario, load_scenario
from simulator.topology.graphs import as_topology
from simulator.units import parse_count

ScenarioLike = Scenario | str | Path | Mapping[str, Any]


def as_scenario(given: ScenarioLike, topology: nx.Graph | None = None) -> Scenario:
    """The scenario, on that graph if one is given."""
    scenario = given if isinstance(given, Scenario) else load_scenario(given)
    return scenario if topology is None else _on_graph(scenario, as_topology(topology))


def _on_graph(scenario: Scenario, graph: nx.Graph) -> Scenario:
    """A graph overrules a larger `cluster.gpus`, which was written for another cluster."""
    asked, present = scenario.cluster.gpus, sum(kind == "accelerator" for _, kind in graph.nodes(data="kind"))
    if asked and asked != present and not scenario.faults.other_job:
        message = (
            f"cluster.gpus is {asked}, but the graph has {present} accelerators: the job uses {min(asked, present)}."
        )
        warnings.warn(f"{message} Set cluster.gpus to {present} or None to use all.", InputWarning, stacklevel=4)
    return (scenario.set({"cluster.gpus": present}) if asked and asked > present else scenario).wired_as(graph)


def is_several(given: object) -> bool:
    """Whether this holds values, and is not itself one."""
    return isinstance(given, Iterable) and not isinstance(given, str | Mapping)


def gpu_counts(given: Any) -> list[int] | None:
    """One count or several, each once and as a plain number."""
    if given is None:
        return None
    try:
        counts = [parse_count(count) for count in (given if is_several(given) else [given])]
    except InputError as error:
        raise InputError(error.message, "gpus") from None
    return list(dict.fromkeys(counts))


def varied_values(vary: Mapping[str, Iterable[Any]] | None, most: int) -> dict[str, list[Any]]:
    """Each key's values, each once, as the plain data that a file would hold. It reads no further than past `most`."""
    varied = {}
    for key, given in (vary or {}).items():
        plain = Document().set({"values": list(islice(given, most + 1)) if is_several(given) else []}).get("values")
        if not plain:
            raise InputError("needs a list of one or more values.", key)
        varied[key] = list({repr(value): value for value in plain}.values())
    return varied
