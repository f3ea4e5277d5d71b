"""Routing within one kind of network: the scale-up links, the hosts' PCIe, or the fabric."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from simulator.arrays import Bools, Hashes, Ints, place_among_equals, present, totals
from simulator.errors import InputError
from simulator.network.dragonfly import Dragonfly
from simulator.network.flows import Flows, Loads
from simulator.network.grid import Grid
from simulator.network.network import Network
from simulator.network.twins import UNREACHABLE, Distances, TwinGraph


class Plane:
    """Some links of a network, and the terminals between which they carry traffic.

    A terminal with a single link is routed as the switch at the other end, its anchor, so that tables grow
    with the leaves and not with the GPUs. Separate components share the columns of one table.
    """

    def __init__(self, network: Network, links: Ints, terminals: Ints, relays: Bools) -> None:
        self.network, self.links, self.relays = network, links, relays
        self.component = network.components(links)
        tail, head = network.tail[links], network.head[links]
        degree = np.bincount(tail, minlength=network.vertex_count)
        hanging = (degree[tail] == 1) & (degree[head] > 1) & relays[head]
        if network.coords.size:
            hanging &= network.coords[tail, 0] < 0
        self.uplink = np.full(network.vertex_count, -1)
        self.uplink[tail[hanging]] = links[hanging]
        self.anchor = np.arange(network.vertex_count)
        self.anchor[tail[hanging]] = head[hanging]
        self.inner_links = links[(self.uplink[tail] < 0) & (self.uplink[head] < 0)]
        self.anchors = present(self.anchor[terminals])
        self.column = np.full(network.vertex_count, -1)
        self.column[self.anchors] = place_among_equals(self.component[self.anchors])

    @cached_property
    def grid(self) -> Grid | None:
        """The torus or mesh that the inner links form, if they do."""
        if not Grid.describes(self.network, self.inner_links, self.component):
            return None
        return Grid(
            self.network, self.inner_links, self.component, lambda f: route_anywhere(self.network, self.inner_links, f)
        )

    @cached_property
    def dragonfly(self) -> Dragonfly | None:
        """The dragonfly that the inner links form, if they do."""
        if not Dragonfly.describes(self.network, self.inner_links, self.anchors):
            return None
        return Dragonfly(self.network, self.inner_links, self._spread)

    @cached_property
    def twins(self) -> TwinGraph:
        return TwinGraph(self.network, self.inner_links, self.anchors, self.relays)

    @cached_property
    def table(self) -> Distances:
        return self.twins.distances(self.twins.class_of[self.anchors], self.column[self.anchors])

    def hops(self, source: Ints, target: Ints) -> Ints:
        """Links between terminals, or `UNREACHABLE`."""
        start, end = self.anchor[source], self.anchor[target]
        inner = self.table[self.twins.class_of[start], self.column[end]].astype(np.int64)
        hops = np.minimum(inner + (start != source) + (end != target), UNREACHABLE)
        return np.asarray(np.where(self.component[source] == self.component[target], hops, UNREACHABLE))

    def joins(self, source: Ints, target: Ints) -> Bools:
        """Whether this plane can carry traffic between the terminals."""
        if self.grid or self.relays.all():
            return np.equal(self.component[source], self.component[target])
        return self.hops(source, target) < UNREACHABLE

    def route(self, flows: Flows, key: Hashes | None = None) -> Iterator[Loads]:
        """The loads of flows between terminals that this plane joins.

        Under ECMP, `key` has a row for each flow, with the hash of each path that the flow is split over.
        """
        for link, direction in ((self.uplink[flows.source], 0), (self.uplink[flows.target], 1)):
            hanging = link >= 0
            yield Loads(link[hanging] ^ direction, flows.share[hanging])
        start, end = self.anchor[flows.source], self.anchor[flows.target]
        inner = flows.between(start, end)
        if not len(inner.source):
            return
        if self.grid:
            yield from self.grid.route(inner)
        elif key is not None:
            column = self.column[inner.target]
            yield from self.twins.hashed(self.table, inner.source, column, inner.share, key[start != end])
        elif self.dragonfly:
            leaving = self.uplink[flows.source] >= 0
            sent = totals(self.uplink[flows.source[leaving]], flows.share[leaving], self.network.link_count)
            yield from self.dragonfly.route(inner, harmless=float((sent / self.network.line_rate).max()))
        else:
            yield from self._spread(inner)

    def _spread(self, flows: Flows) -> Iterator[Loads]:
        start, column = self.twins.class_of[flows.source], self.column[flows.target]
        yield self.twins.spread(self.table, start, column, flows.share)


def route_anywhere(network: Network, links: Ints, flows: Flows) -> Iterator[Loads]:
    """The last resort for a few flows: shortest paths over these links, with every vertex forwarding."""
    twins = TwinGraph(network, links, np.union1d(flows.source, flows.target), np.ones(network.vertex_count, bool))
    targets, column = np.unique(flows.target, return_inverse=True)
    table = twins.distances(twins.class_of[targets], np.arange(len(targets)))
    start = twins.class_of[flows.source]
    for lost in np.flatnonzero(table[start, column] == UNREACHABLE)[:1]:
        ends = " and ".join(network.names[end[lost]] for end in (flows.source, flows.target))
        raise InputError(f"the network is disconnected: no path joins {ends}.", "cluster.topology")
    yield twins.spread(table, start, column, flows.share)
