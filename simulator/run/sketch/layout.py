"""What every layout gives, and what they all need."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from string import digits

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from simulator.arrays import Bools, Floats, Ints
from simulator.network.network import Network
from simulator.topology.edges import KINDS

MAX_BUNDLES = 300
_BY_STEM = {
    "leaf": "leaves",
    "spine": "spines",
    "core": "core switches",
    "router": "routers",
    "nvswitch": "NVSwitches",
    "pcie": "PCIe switches",
}
_BY_KIND = {"accelerator": "GPUs", "nic": "NICs", "switch": "switches", "cpu": "CPUs"}


@dataclass(frozen=True)
class Layout:
    """Which box each vertex is in (-1 if it is left out), and where the boxes lie in the unit square."""

    kind: str
    box_of: Ints
    places: Floats
    names: list[str]
    """What is written in each box."""
    note: str = ""
    rows: list[tuple[float, str]] = field(default_factory=list)
    """The height of each row, and what it holds."""


def nearest(network: Network, sources: Ints, links: Bools | None = None) -> tuple[Ints, Ints]:
    """For each vertex, the hops from the nearest source and that source, or -1 for both if none leads to it."""
    usable = np.ones(network.link_count, dtype=bool) if links is None else links
    ends = (end[usable].astype(np.int32) for end in (network.tail, network.head))
    graph = csr_array((np.ones(usable.sum()), tuple(ends)), shape=(network.vertex_count,) * 2)
    hops, _, source = dijkstra(graph, indices=sources, unweighted=True, min_only=True, return_predecessors=True)
    reached = np.isfinite(hops)
    return np.where(reached, hops, -1).astype(np.int64), np.where(reached, source, -1).astype(np.int64)


def bundle_of(network: Network, box_of: Ints) -> tuple[Ints, Ints]:
    """The links whose ends are both drawn, and for each a number that its pair of boxes alone has."""
    tail, head = box_of[network.tail], box_of[network.head]
    drawn = np.flatnonzero((tail >= 0) & (head >= 0))
    return drawn, (np.minimum(tail, head) * (box_of.max() + 1) + np.maximum(tail, head))[drawn]


def is_readable(network: Network, box_of: Ints) -> bool:
    """Whether those boxes have few enough bundles between and inside them to be told apart."""
    return len(np.unique(bundle_of(network, box_of)[1])) <= MAX_BUNDLES + int(box_of.max())


def merged(labels: Ints, most: int) -> Ints:
    """Labels 0, 1, 2 ... with neighbours joined in runs of equal length, so that at most so many remain.

    >>> merged(np.arange(6), 4).tolist()
    [0, 0, 1, 1, 2, 2]
    """
    return labels // -(-(int(labels.max()) + 1) // most)


def plural(network: Network, vertices: Ints) -> str:
    """What to call several vertices."""
    by_kind = " and\n".join(_BY_KIND[KINDS[kind]] for kind in np.unique(network.kind[vertices]))
    return _BY_STEM.get(_stem([network.names[vertex] for vertex in vertices]), by_kind)


def _stem(names: Sequence[str]) -> str:
    """What names like `leaf0` and `leaf1` have before their numbers; empty if they differ there or have none."""
    stems = {name.rstrip(digits) for name in names}
    return stems.pop() if len(stems) == 1 and not stems & set(names) else ""


def short_names(names: Sequence[str]) -> list[str]:
    """Only the numbers of names that share a stem."""
    shared = _stem(names)
    return [name.removeprefix(shared) for name in names]
