"""Adaptive routing on a dragonfly, whose shortest paths are too few to spread over.

Traffic is split between the shortest paths and detours through an evenly chosen router (Valiant's routing), in
the proportion that loads the busiest link least. That is where UGAL settles. Because every source uses the same
mix of routers, the detours' loads follow from each router's totals, whoever it sends to.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from simulator.arrays import Bools, Floats, Ints, place_among_equals, present, relabel, totals
from simulator.network.flows import Flows, Loads, summed
from simulator.network.network import CORE, UPLINKS, Network

_DETOUR_SHARES = np.linspace(0, 1, 65)


class Dragonfly:
    """Groups of routers. Links of the tier `uplinks` lie inside a group, and those of `core` between two."""

    def __init__(self, network: Network, links: Ints, shortest: Callable[[Flows], Iterable[Loads]]) -> None:
        self.network, self.shortest = network, shortest
        self.local, self.far = (links[network.tier[links] == tier] for tier in (UPLINKS, CORE))
        self.routers = present(network.tail[links])
        self.group, self.place = np.full((2, network.vertex_count), -1)
        self.group[self.routers] = relabel(network.components(self.local)[self.routers])
        self.place[self.routers] = place_among_equals(self.group[self.routers])
        self.router_at = np.full((self.group.max() + 1, self.place.max() + 1), -1)
        self.router_at[self.group[self.routers], self.place[self.routers]] = self.routers

        groups, size = self.router_at.shape
        tail, head = network.tail[self.local], network.head[self.local]
        self._local_pair = (self.group[tail], self.place[tail], self.place[head])
        self._far_pair = (self.group[network.tail[self.far]], self.group[network.head[self.far]])
        self._local_part, joined = _parts(self._local_pair, network.line_rate[self.local], (groups, size, size))
        self._missing = ~joined & ~np.eye(size, dtype=bool)
        self._far_part, joined = _parts(self._far_pair, network.line_rate[self.far], (groups, groups))
        # Only a group that has a link to every other can take detours.
        self.hubs = (self.router_at >= 0) & (joined | np.eye(groups, dtype=bool)).all(axis=1, keepdims=True)

    @staticmethod
    def describes(network: Network, links: Ints, anchors: Ints) -> bool:
        """Whether these links join only switches that have nodes, in groups that are nearly fully connected."""
        if not len(links) or not np.isin(network.tier[links], (UPLINKS, CORE)).all():
            return False
        routers, local = present(network.tail[links]), links[network.tier[links] == UPLINKS]
        if not np.isin(routers, anchors).all() or len(np.unique(network.components(links)[routers])) > 1:
            return False
        sizes = np.unique(network.components(local)[routers], return_counts=True)[1]
        dense = 2 * len(local) >= (sizes * (sizes - 1)).sum() and 2 * len(links) >= len(sizes) * (len(sizes) - 1)
        return bool(dense and len(sizes) * sizes.max() ** 2 <= 8 * len(links))

    def route(self, flows: Flows, harmless: float) -> Iterator[Loads]:
        """Traffic inside a group detours within it; traffic between groups, through any router.

        No detour is taken to bring a link's share per line rate under `harmless`.
        """
        near = self.group[flows.source] == self.group[flows.target]
        for part, anywhere in ((flows.where(near), False), (flows.where(~near), True)):
            if not len(part.source):
                continue
            direct = summed(self.shortest(part), self.network)
            around = self._detours(part, anywhere) if self.hubs.any() or not anywhere else direct
            used = np.flatnonzero(direct + around)
            loads = [each[used] / self.network.line_rate[used] for each in (direct, around)]
            worst = np.array([((1 - share) * loads[0] + share * loads[1]).max() for share in _DETOUR_SHARES])
            share = _DETOUR_SHARES[np.argmax(worst <= max(worst.min(), harmless) * (1 + 1e-9))]
            yield Loads(used, (1 - share) * direct[used] + share * around[used])

    def to_hubs(self, amount: Floats, anywhere: bool = True) -> Floats:
        """The load on each link when every vertex deals its amount evenly to the hubs, or to its own group."""
        network, present = self.network, self.router_at >= 0
        sent = np.where(present, amount[self.router_at], 0.0)
        if not anywhere:
            return self._inside_groups(sent, present / present.sum(axis=1, keepdims=True))
        hubs = self.hubs / self.hubs.sum()
        taken = hubs.sum(axis=1)[self._far_pair[1]] * self._far_part
        crossing = sent.sum(axis=1)[self._far_pair[0]] * taken
        exits = totals(network.tail[self.far], taken, network.vertex_count)[self.router_at] * present
        arrived = totals(network.head[self.far], crossing, network.vertex_count)[self.router_at] * present
        load = self._inside_groups(sent, hubs + exits)
        load += self._inside_groups(arrived, present / present.sum(axis=1, keepdims=True))
        load[self.far] += crossing
        return load

    def _detours(self, flows: Flows, anywhere: bool) -> Floats:
        """From the sources to the hubs, and on to the targets by the way that those would reach the hubs."""
        count = self.network.vertex_count
        out, back = (self.to_hubs(totals(ends, flows.share, count), anywhere) for ends in flows[:2])
        return np.asarray(out + back[np.arange(len(back)) ^ 1])

    def _inside_groups(self, sent: Floats, shares: Floats) -> Floats:
        """Each router deals what it has sent to the routers of its group by their shares."""
        moved = sent[:, :, None] * shares[:, None, :]
        load = np.zeros(self.network.link_count)
        load[self.local] = moved[self._local_pair] * self._local_part
        group, source, target = np.nonzero(self._missing & (moved > 0))
        if len(group):
            ends, lost = (self.router_at[group, source], self.router_at[group, target]), moved[group, source, target]
            load += summed(self.shortest(Flows(*ends, lost)), self.network)
        return load


def _parts(pair: tuple[Ints, ...], rate: Floats, shape: tuple[int, ...]) -> tuple[Floats, Bools]:
    """Each link's part of the capacity between its pair, and which pairs have any."""
    capacity = np.zeros(shape)
    np.add.at(capacity, pair, rate)
    return rate / capacity[pair], capacity > 0
