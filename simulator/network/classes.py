"""Routes over classes of links, and which routes can meet."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from simulator.arrays import Bools, Floats, Ints, distinct, fingerprint, mix, present, runs
from simulator.network.fairness import FULL
from simulator.network.flows import Route
from simulator.network.network import Network


class Uses(NamedTuple):
    """What routes put on links, an entry for each pair: bytes per byte of payload, and flows."""

    route: Ints
    link: Ints
    share: Floats
    connections: Floats


class LinkClasses:
    """Links of one speed that every route loads alike stand as one. Those that can never be full are left out.

    Within one plane of the network, all of a route's flows count as being of their average size.
    """

    def __init__(self, network: Network, routes: Sequence[Route]) -> None:
        self.network, self.routes = network, routes
        fillable = _fillable(network, routes)
        loading, company = np.zeros((2, network.link_count), dtype=np.uint64)
        for number, route in enumerate(routes):
            links = route.links[ours := fillable[route.links]]
            loading[links] += mix(number, fingerprint(route.share[ours]))
            company[links] += mix(number)
        used = np.flatnonzero(fillable)
        _, first, label = np.unique(mix(loading[used], network.link_type[used]), return_index=True, return_inverse=True)
        self.example: Ints = used[first]
        """One link of each class."""
        self.class_of = np.full(network.link_count, -1)
        self.class_of[used] = label

        is_example = np.zeros(network.link_count, dtype=bool)
        is_example[self.example] = True
        kept = [np.flatnonzero(is_example[route.links]) for route in routes]
        sizes = np.array([len(each) for each in kept], dtype=np.int64)
        self._starts, owner = sizes.cumsum() - sizes, np.arange(len(routes)).repeat(sizes)
        link = np.concatenate([used[:0], *(route.links[k] for route, k in zip(routes, kept, strict=True))])
        share = np.concatenate([[], *(route.share[k] for route, k in zip(routes, kept, strict=True))])
        flow_share = np.array([route.flow_share for route in routes], ndmin=2)[owner, network.plane[link]]
        self.uses = Uses(owner, self.class_of[link], share, share / flow_share)
        """In the order of the routes."""
        self.links: list[Ints] = self.by_route(self.uses.link)
        self.meets = _meetings(self.links, distinct(company[self.example])[1])
        """For each route, those that share a link with it, itself included."""

    def by_route(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        """A value for each entry of `uses`, cut into an array for each route."""
        return np.split(values, self._starts[1:])[: len(self.routes)]

    def tightest(self, capacity: Floats) -> Ints:
        """For each route, its entry for the class that limits it on an idle network."""
        seconds = self.by_route(self.uses.share / capacity[self.uses.link])
        return np.array([start + each.argmax() for start, each in zip(self._starts, seconds, strict=True)], np.int64)

    def entries_on(self, links: Ints) -> tuple[Ints, Ints]:
        """Every entry of `uses` on those classes, each with the place of its class in `links`."""
        order, counts, starts = self._by_link
        place, offset = runs(counts[links])
        return order[starts[links][place] + offset], place

    @cached_property
    def _by_link(self) -> tuple[Ints, Ints, Ints]:
        counts = np.bincount(self.uses.link)
        return np.argsort(self.uses.link, kind="stable"), counts, counts.cumsum() - counts


def _fillable(network: Network, routes: Sequence[Route]) -> Bools:
    """The links that some of the routes could fill, at any speeds.

    A route goes no faster than its busiest link of a type allows, which bounds what it takes of the others.
    """
    taken = np.zeros(network.link_count)
    for route in routes:
        link_type, busiest = network.link_type[route.links], np.zeros(len(network.link_of_type))
        np.maximum.at(busiest, link_type, route.share)
        taken[route.links] += route.share / busiest[link_type]
    return taken >= FULL


def _meetings(links: Sequence[Ints], company: Ints) -> list[list[int]]:
    """For each route's links, the routes that use any. Links that the same routes use have one label in `company`."""
    rows = [present(company[each]) for each in links]
    bounds, columns = np.cumsum([0, *map(len, rows)]), np.concatenate([np.empty(0, dtype=np.int64), *rows])
    uses = csr_array((np.ones(len(columns), dtype=bool), columns, bounds), shape=(len(rows), len(company)))
    meeting = (uses @ uses.T).tocsr()
    return [row.tolist() for row in np.split(meeting.indices, meeting.indptr[1:-1])]
