"""Faults applied to a graph, and the GPUs that feel them."""

import re
from collections.abc import Collection, Container, Iterator
from functools import cached_property
from itertools import chain

import networkx as nx
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from simulator.arrays import Floats, Ints, totals
from simulator.errors import InputError, nearest_fix
from simulator.fields import fold
from simulator.network.network import Network
from simulator.scenario.faults import Faults

Ends = tuple[str, str]
_TREE_SWITCH = re.compile(r"(leaf|spine|core)\d+")


def unbuilt(faults: Faults, vertices: Container[str]) -> list[str]:
    """The faults' switches that a generated tree would have only if it were larger, and so had more tiers."""
    links = chain(*faults.failed_links, *((a, b) for a, b, _ in faults.degraded_links))
    named = dict.fromkeys((*links, *faults.failed_switches, *faults.degraded_switches))
    tiers = {name: _TREE_SWITCH.fullmatch(fold(name)) for name in named}
    return [name for name, tier in tiers.items() if tier and f"{tier[1]}0" not in vertices]


def damaged(graph: nx.Graph, faults: Faults, spared: Collection[str]) -> nx.Graph:
    """The same graph, changed in place, less the faults of the `spared`. A failed switch stays, without links."""
    shares = list(_shares_left(_Finder(graph), faults, set(spared)))
    for ends, share in shares:
        graph.edges[ends]["bytes_per_s"] *= share
    graph.remove_edges_from(ends for ends, share in shares if not share)
    return graph


def _shares_left(find: "_Finder", faults: Faults, spared: set[str]) -> Iterator[tuple[Ends, float]]:
    links = [(f"failed_links.{index}", (a, b, 0.0)) for index, (a, b) in enumerate(faults.failed_links)]
    links += [(f"degraded_links.{index}", row) for index, row in enumerate(faults.degraded_links)]
    for key, (a, b, share) in links:
        ends = [find.vertex(end, f"faults.{key}") for end in (a, b) if end not in spared]
        if len(ends) == 2:
            yield find.link(a, b, f"faults.{key}"), share
    switches = [(f"failed_switches.{index}", name, 0.0) for index, name in enumerate(faults.failed_switches)]
    switches += [(f"degraded_switches.{name}", name, share) for name, share in faults.degraded_switches.items()]
    for key, name, share in switches:
        if name not in spared:
            yield from ((ends, share) for ends in find.links_of_switch(name, f"faults.{key}"))


class _Finder:
    """Finds parts of a graph by name, however it is spelled."""

    def __init__(self, graph: nx.Graph) -> None:
        self.graph = graph

    @cached_property
    def _folded(self) -> dict[str, str]:
        return {fold(name): name for name in self.graph}

    def vertex(self, name: str, key: str) -> str:
        if name in self.graph:
            return name
        if fold(name) in self._folded:
            return self._folded[fold(name)]
        alike = [other for other in self.graph if fold(other)[:2] == fold(name)[:2]]
        fix = nearest_fix(name, (alike or list(self.graph))[:4096])
        raise InputError(f"the graph has no '{name}'. {fix} `simulate topology --graphml` exports the names.", key)

    def link(self, first: str, second: str, key: str) -> Ends:
        a, b = self.vertex(first, key), self.vertex(second, key)
        if not self.graph.has_edge(a, b):
            raise InputError(f"no link joins {a} and {b}. {nearest_fix(b, self.graph[a])}", key)
        return a, b

    def links_of_switch(self, name: str, key: str) -> list[Ends]:
        switch = self.vertex(name, key)
        if self.graph.nodes[switch]["kind"] == "accelerator":
            raise InputError(f"{switch} is an accelerator, not a switch. Use `slow_gpus`, or name its links.", key)
        return list(self.graph.edges(switch))


def link_health(intact: Network, now: Network) -> Floats:
    """Per vertex, a score that is 1 where nothing on the way up from it is damaged, and falls with the damage."""
    graph = csr_array((np.ones(intact.link_count), (intact.tail, intact.head)), shape=(intact.vertex_count,) * 2)
    distance = dijkstra(graph, indices=intact.accelerators, unweighted=True, min_only=True)
    height: Ints = np.where(np.isfinite(distance), distance, -1).astype(np.int64)

    def upward_rate(network: Network) -> Floats:
        up = height[network.head] >= height[network.tail]
        return totals(network.tail[up], network.line_rate[up], network.vertex_count)

    before = upward_rate(intact)
    health: Floats = np.divide(upward_rate(now), before, out=np.ones_like(before), where=before > 0)
    for level in range(height.max() - 1, -1, -1):
        up = (height[intact.tail] == level) & (height[intact.head] > level)
        loss = totals(intact.tail[up], 1 - health[intact.head[up]], len(health))
        health *= 1 - loss / np.bincount(intact.tail[up], minlength=len(health)).clip(1)
    return health
