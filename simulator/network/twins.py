"""Shortest-path routing on a graph whose interchangeable switches are merged.

Colour refinement finds classes of vertices that have the same links to every class. Distances to a pinned
vertex, and evenly spread traffic, are the same throughout a class, so both are computed once per class. A
healthy fat tree of any size shrinks to a plain tree; each fault splits only the classes that can see it.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from simulator.arrays import (
    Bools,
    Floats,
    Hashes,
    Ints,
    compacted,
    distinct,
    fingerprint,
    hash_totals,
    mix,
    present,
    runs,
    totals,
)
from simulator.errors import InputError
from simulator.network.flows import Loads
from simulator.network.network import Network

UNREACHABLE = np.iinfo(np.int16).max
MAX_TABLE_CELLS = 2**29
Distances = NDArray[np.int16]


def _refine(tail: Ints, head: Ints, rate: Floats, colour: Ints) -> Ints:
    """The coarsest split of the colours in which equal vertices have equal links to each colour."""
    rate_hash, classes = mix(fingerprint(rate)), 0
    while True:
        _, colour = np.unique(colour, return_inverse=True)
        if colour.max(initial=-1) + 1 == classes:
            return colour
        classes = int(colour.max()) + 1
        undecided = (np.bincount(colour) > 1)[colour[tail]]
        seen = mix(rate_hash[undecided], colour[head[undecided]])
        colour = mix(colour, hash_totals(tail[undecided], seen, len(colour))).view(np.int64)


class TwinGraph:
    """Some links of a network, between classes of vertices. Traffic passes only through `relays`."""

    def __init__(self, network: Network, links: Ints, pinned: Ints, relays: Bools) -> None:
        self.network = network
        vertices = present(np.append(network.tail[links], pinned))
        local = np.full(network.vertex_count, -1)
        local[vertices] = np.arange(len(vertices))
        colour = relays[vertices].astype(np.int64)
        colour[local[pinned]] = 2 + np.arange(len(pinned))
        rate = network.line_rate[links]
        colour = _refine(local[network.tail[links]], local[network.head[links]], rate, colour)

        self.class_of = np.full(network.vertex_count, -1)
        self.class_of[vertices] = colour
        self.size = np.bincount(colour)
        self.count = len(self.size)
        self.relays = np.zeros(self.count, dtype=bool)
        self.relays[colour] = relays[vertices]

        # Sorted so that every vertex of a class lists its links to each other class at the same places.
        order = np.argsort(network.tail[links] * self.count + self.class_of[network.head[links]], kind="stable")
        self.links, rate = links[order], rate[order]
        pair = self.class_of[network.tail[self.links]] * self.count + self.class_of[network.head[self.links]]
        pairs, self.arc_of_link = np.unique(pair, return_inverse=True)
        self.tail, self.head = np.divmod(pairs, max(self.count, 1))
        self.capacity = totals(self.arc_of_link, rate)
        self.link_fraction = rate / self.capacity[self.arc_of_link]
        self._by_arc = np.argsort(self.arc_of_link, kind="stable")
        self._first_of_arc = np.append(0, np.cumsum(np.bincount(self.arc_of_link)))
        self.first_arc = np.searchsorted(self.tail, np.arange(self.count + 1))
        self.first_link = np.searchsorted(network.tail[self.links], np.arange(network.vertex_count))
        self.choices = np.bincount(self.arc_of_link) // self.size[self.tail]
        before = np.cumsum(self.choices) - self.choices
        self.offset = before - before[self.first_arc[self.tail]]

    def distances(self, targets: Ints, columns: Ints) -> Distances:
        """Hops from each class to the nearest target of each column, by one bit-parallel search."""
        width = int(columns.max(initial=0)) + 1
        if self.count * width > MAX_TABLE_CELLS:
            message = f"routing among {width:,} unlike places is over the limit. Give a torus `coords`."
            raise InputError(message, "cluster.topology")
        frontier = np.zeros((self.count, -(-width // 64)), dtype="<u8")
        np.bitwise_or.at(frontier, (targets, columns // 64), np.uint64(1) << (columns % 64).astype(np.uint64))
        seen = frontier.copy()
        table = np.full((self.count, width), UNREACHABLE, dtype=np.int16)
        linked = np.flatnonzero(np.diff(self.first_arc))
        for hops in range(UNREACHABLE):
            rows = np.flatnonzero(frontier.any(axis=1))
            found = np.unpackbits(frontier[rows].view(np.uint8), axis=1, count=width, bitorder="little")
            table[rows] -= found * np.int16(UNREACHABLE - hops)
            if not len(rows) or not len(linked):
                break
            if hops:
                frontier[~self.relays] = 0
            frontier[linked] = np.bitwise_or.reduceat(frontier[self.head], self.first_arc[linked])
            frontier &= ~seen
            seen |= frontier
        return table

    def _next_arcs(self, table: Distances, at: Ints, column: Ints) -> tuple[Ints, Ints]:
        """For classes on the way to columns: every arc that leads one hop nearer, and whose it is."""
        state, nth = runs(self.first_arc[at + 1] - self.first_arc[at])
        arc = self.first_arc[at][state] + nth
        left = table[self.head[arc], column[state]]
        nearer = (left == table[at, column][state] - 1) & (self.relays[self.head[arc]] | (left == 0))
        return state[nearer], arc[nearer]

    def spread(self, table: Distances, start: Ints, column: Ints, share: Floats) -> Loads:
        """Adaptive routing: split traffic over all shortest paths, by what each can carry onward."""
        width = table.shape[1]
        states, entry = distinct(start * width + column)
        hops, sizes = [], [len(states)]
        while True:
            at, towards = np.divmod(states, width)
            state, arc = self._next_arcs(table, at, towards)
            if not len(arc):
                break
            states, successor = np.unique(self.head[arc] * width + towards[state], return_inverse=True)
            hops.append((state, arc, successor))
            sizes.append(len(states))

        fractions, onward = [], np.full(sizes[-1], np.inf)
        for (state, arc, successor), size in zip(hops[::-1], sizes[-2::-1], strict=True):
            room = np.minimum(self.capacity[arc], onward[successor])
            onward = totals(state, room, size)
            fractions.append(room / onward[state])
            onward[onward == 0] = np.inf

        amounts, moved = totals(entry, share), [np.empty(0)]
        for (state, _, successor), fraction in zip(hops, fractions[::-1], strict=True):
            moved.append(amounts[state] * fraction)
            amounts = totals(successor, moved[-1])
        arcs, which = compacted(np.concatenate([start[:0], *(arc for _, arc, _ in hops)]))
        return self._on_links(arcs, totals(which, np.concatenate(moved)))

    def _on_links(self, arcs: Ints, share: Floats) -> Loads:
        """What arcs carry, dealt to their links by capacity."""
        which, nth = runs(self._first_of_arc[arcs + 1] - self._first_of_arc[arcs])
        place = self._by_arc[self._first_of_arc[arcs[which]] + nth]
        return Loads(self.links[place], share[which] * self.link_fraction[place])

    @cached_property
    def _salt(self) -> Hashes:
        return mix(np.arange(self.network.vertex_count)) | np.uint64(1)

    def hashed(self, table: Distances, vertex: Ints, column: Ints, share: Floats, key: Hashes) -> Iterator[Loads]:
        """ECMP: hop by hop, each flow takes the link that its hash picks.

        A row of `key` is the flows of one connection. They all have the same number of hops to go.
        """
        width, paths = table.shape[1], key.shape[1]
        hops = table[self.class_of[vertex], column]
        vertex, column, share = vertex.repeat(paths), column.repeat(paths), (share / paths).repeat(paths)
        key, hops = key.ravel(), hops.repeat(paths)
        for taken in range(hops.max()):
            if not (moving := hops > taken).all():
                vertex, column, share, key, hops = (each[moving] for each in (vertex, column, share, key, hops))
            states, entry = distinct(self.class_of[vertex] * width + column)
            state, arc = self._next_arcs(table, *np.divmod(states, width))
            options = np.bincount(state, self.choices[arc]).astype(np.int64)
            which, nth = runs(self.choices[arc])
            offsets = (self.offset[arc] + self.choices[arc] - 1)[which] - nth
            # The top half of a product with the switch's own odd number is a universal hash (Dietzfelbinger et al.).
            draw = (key * self._salt[vertex] >> np.uint64(32)).view(np.int64) * options[entry] >> 32
            link = self.links[self.first_link[vertex] + offsets[draw + (np.cumsum(options) - options)[entry]]]
            yield Loads(link, share)
            vertex = self.network.head[link]
