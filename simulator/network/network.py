"""The graph as arrays of vertices and directed links."""

from collections.abc import Mapping
from functools import cached_property
from operator import itemgetter

import networkx as nx
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from simulator.arrays import Bools, Floats, Ints, distinct, fingerprint, mix, relabel
from simulator.errors import InputError
from simulator.topology.edges import KINDS, TIERS

ACCELERATOR, NIC, SWITCH, CPU = range(len(KINDS))
SCALE_UP, PCIE, NIC_TIER, UPLINKS, CORE, FABRIC = range(len(TIERS))
PLANES = ("scale-up", "host", "fabric")


class Network:
    """Link `2k` and link `2k + 1` are the two directions of one connection.

    Parallel links count as one wide link, except between switches when `separate_cables` is set: hashed
    flows collide on single cables.
    """

    def __init__(self, graph: nx.Graph, separate_cables: bool = False) -> None:
        self.names: list[str] = list(graph)
        self.index = {name: i for i, name in enumerate(self.names)}
        vertices = [data for _, data in graph.nodes(data=True)]
        kinds = {kind: i for i, kind in enumerate(KINDS)}
        self.kind: Ints = np.array([kinds[data["kind"]] for data in vertices])
        self.rail: Ints = np.array([data.get("rail", -1) for data in vertices], dtype=np.int64)
        self.staged: Bools = np.array([not data.get("peer_to_peer", True) for data in vertices])
        self.coords = _coordinates(
            {i: data["coords"] for i, data in enumerate(vertices) if "coords" in data}, len(vertices)
        )

        edges = list(iter(graph.edges(data=True)))  # The view's own length would cost a pass.
        ends = np.array([[self.index[edge[side]] for edge in edges] for side in (0, 1)], dtype=np.int64).T
        data = [edge[2] for edge in edges]
        self.technologies: list[str] = list(dict.fromkeys(map(itemgetter("technology"), data)))

        def column(key: str, codes: tuple[str, ...] | list[str] = ()) -> Floats:
            values = map(itemgetter(key), data)
            return np.fromiter(map(codes.index, values) if codes else values, np.float64, len(data))

        tier, cables = column("tier", TIERS).astype(np.int64), column("links").astype(np.int64)
        copies = np.where(separate_cables & np.isin(tier, (UPLINKS, CORE)), cables, 1)
        edge_of_link = np.repeat(np.arange(len(edges)), 2 * copies)
        ends = np.repeat(ends, copies, axis=0)
        self.tail: Ints = ends.ravel()
        self.head: Ints = ends[:, ::-1].ravel()
        self.tier: Ints = tier[edge_of_link]
        self.cables: Ints = (cables // copies)[edge_of_link]
        self.line_rate: Floats = column("bytes_per_s")[edge_of_link] * self.cables
        self.latency_s: Floats = column("latency_s")[edge_of_link]
        self.technology: Ints = column("technology", self.technologies).astype(np.int64)[edge_of_link]
        # NaN stands for the technology's fitted efficiency.
        self.efficiency: Floats = np.array([edge.get("efficiency", np.nan) for edge in data])[edge_of_link]

    @property
    def vertex_count(self) -> int:
        return len(self.names)

    @property
    def link_count(self) -> int:
        return len(self.tail)

    @cached_property
    def accelerators(self) -> Ints:
        return np.flatnonzero(self.kind == ACCELERATOR)

    @cached_property
    def fast(self) -> Bools:
        """Per link, whether it is a scale-up link. Those of a torus are, where the chips themselves forward."""
        grid = self.tier == FABRIC
        return np.asarray((self.tier == SCALE_UP) | (grid & (self.kind[self.tail[grid]] == ACCELERATOR).any()))

    @cached_property
    def outside(self) -> Bools:
        """Per link, whether it lies between nodes."""
        return np.asarray(~self.fast & (self.tier != PCIE))

    @cached_property
    def plane(self) -> Ints:
        """Per link, which of `PLANES` it belongs to."""
        return np.where(self.fast, 0, 1 + self.outside)

    @cached_property
    def link_type(self) -> Ints:
        """Per link, a label that is equal where tier, technology and speed are."""
        speeds = (fingerprint(column[::2]) for column in (self.line_rate, np.nan_to_num(self.efficiency)))
        return np.repeat(distinct(mix(self.tier[::2], self.technology[::2], self.cables[::2], *speeds))[1], 2)

    @cached_property
    def link_of_type(self) -> Ints:
        """One link of each type."""
        links = np.empty(self.link_type.max(initial=-1) + 1, dtype=np.int64)
        links[self.link_type] = np.arange(self.link_count)
        return links

    def components(self, links: Ints) -> Ints:
        """A label per vertex, equal where those links connect them, numbered in graph order."""
        return connected(self.tail[links], self.head[links], self.vertex_count)

    def tier_speedups(self, what_if: Mapping[str, float]) -> Floats:
        """How many times faster each tier is made. The tiers above the leaves are sized to their uplinks."""
        factors = np.array([what_if.get(tier, 1.0) for tier in TIERS])
        factors[CORE] *= factors[UPLINKS] if self._is_tree else 1.0
        return factors

    @cached_property
    def _is_tree(self) -> bool:
        leaves = self.head[self.tier == NIC_TIER]
        return not np.isin(self.tail[self.tier == CORE], leaves).any()

    def check_connected(self, accelerators: Ints, key: str) -> None:
        """Refuse a job whose accelerators cannot all reach one another, naming those cut off."""
        part = self.components(np.arange(0, self.link_count, 2))[accelerators]
        cut_off = np.sort(accelerators[part != np.bincount(part).argmax()])
        if len(cut_off):
            names = ", ".join(self.names[vertex] for vertex in cut_off[:8])
            more = f" and {len(cut_off) - 8:,} more" if len(cut_off) > 8 else ""
            message = f"the network is disconnected: no path joins {names}{more} to the other accelerators."
            raise InputError(f"{message} Add or restore a link.", key)


def connected(tail: Ints, head: Ints, vertices: int) -> Ints:
    """A label per vertex, equal where the edges connect them, numbered in order of first appearance."""
    adjacency = coo_array((np.ones(len(tail), dtype=bool), (tail, head)), shape=(vertices, vertices))
    return relabel(connected_components(adjacency, directed=False)[1])


def _coordinates(written: dict[int, str], vertices: int) -> Ints:
    """Each vertex's place in a torus or mesh, or -1s if it has none."""
    rows = [[int(part) for part in text.split(",")] for text in written.values()]
    axes = max(map(len, rows), default=0)
    coords = np.full((vertices, axes), -1, dtype=np.int64)
    if rows:
        coords[list(written)] = [row + [0] * (axes - len(row)) for row in rows]
    return coords
