"""Fair shares for the transfers in flight, found without visiting every link that they use.

Few links end up full. So the shares are solved on the most crowded links alone, checked on all, and solved again
with any that they overload. The check is cheap too: few routes change from one set in flight to the next, and most
run at one speed per flow, so the loads follow from a running count of flows and a few corrections.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from simulator.arrays import Floats, Ints, totals
from simulator.network.classes import LinkClasses
from simulator.network.fairness import FULL, TIE, max_min_rates

MAX_KEPT_SOLUTIONS = 2**14
# These set the speed alone. The first turn takes links at least this crowded, as a part of the most crowded,
_CROWDED = 0.75
# and at most this many beside one for each route. Each further turn may take four times more.
FIRST_LINKS = 8


class Shares(NamedTuple):
    """The rates of some transfers, and the link classes that they fill."""

    rates: list[float]
    full: Ints


Share = Callable[[tuple[int, ...]], Shares]
"""Solves for transfers on these routes. A route may appear twice."""


class _Crowd:
    """The flows on each class of links. A route's are counted in the size that they have on its tightest link."""

    def __init__(self, classes: LinkClasses) -> None:
        self._links, uses = classes.links, classes.uses
        tightest = classes.tightest(classes.network.line_rate[classes.example])
        flow_share = uses.share[tightest] / uses.connections[tightest]
        self._flow_share: list[float] = flow_share.tolist()
        flows = uses.share / flow_share[uses.route]
        # Rounded so that sums are exact, and so do not depend on what was in flight before.
        grain = np.ldexp(1.0, np.frexp(totals(uses.link, flows))[1] - 48)[uses.link]
        self._flows = classes.by_route(np.rint(flows / grain) * grain)
        self._counts: Mapping[int, int] = {}
        self.flows, self._carried = np.zeros((2, len(classes.example)))
        self._speeds: dict[int, float] = {}

    def change_to(self, counts: Mapping[int, int]) -> None:
        """That many transfers on each route."""
        before, self._counts, self._speeds = self._counts, counts, {}
        changes = {route: counts.get(route, 0) - before.get(route, 0) for route, _ in counts.items() ^ before.items()}
        if len(changes) > len(counts):
            self.flows[:], changes = 0.0, dict(counts)
        for route, change in changes.items():
            np.add.at(self.flows, self._links[route], self._flows[route] * change)

    def carried(self, rates: Mapping[int, float]) -> Floats:
        """The bytes per second on each class at these rates of the routes, corrected from the last answer."""
        speeds = {route: rate * self._flow_share[route] for route, rate in rates.items()}
        if not self._speeds:
            usual = sorted(speeds.values())[len(speeds) // 2]
            self._speeds, self._carried = dict.fromkeys(speeds, usual), self.flows * usual
        for route, speed in speeds.items():
            if abs(change := speed - self._speeds[route]) > 1e-12 * speed:
                np.add.at(self._carried, self._links[route], self._flows[route] * (change * self._counts[route]))
        self._speeds = speeds
        return self._carried


class _Limits(NamedTuple):
    capacity: Floats
    seconds_per_byte: Floats
    full_from: Floats
    tightest: list[int]
    """For each route, the class that limits it on an idle network."""


class Sharing:
    """Solves for any set of some routes, at any capacities, and remembers its answers."""

    def __init__(self, classes: LinkClasses) -> None:
        self.classes, self._crowd = classes, _Crowd(classes)
        self._solvers = lru_cache(maxsize=2)(self._solver)

    def at(self, capacity: Floats) -> Share:
        """The solver for these capacities of the classes. What-ifs that change no link share one."""
        return self._solvers(capacity.tobytes())

    def _solver(self, capacities: bytes) -> Share:
        capacity = np.frombuffer(capacities)
        tightest = self.classes.uses.link[self.classes.tightest(capacity)].tolist()
        limits = _Limits(capacity, 1 / capacity, capacity * FULL, tightest)
        return lru_cache(maxsize=MAX_KEPT_SOLUTIONS)(partial(self._share, limits))

    def _share(self, limits: _Limits, in_flight: tuple[int, ...]) -> Shares:
        counts = Counter(in_flight)
        self._crowd.change_to(counts)
        held, most = {limits.tightest[route] for route in counts}, FIRST_LINKS + len(counts)
        crowding = self._crowd.flows * limits.seconds_per_byte
        suspects = (crowding >= _CROWDED * crowding[crowding.argmax()]).nonzero()[0]
        excess = crowding[suspects]
        while True:
            held.update((suspects[excess.argpartition(-most)[-most:]] if len(suspects) > most else suspects).tolist())
            rates = self._rates_on(np.fromiter(held, np.int64), counts, limits.capacity)
            carried = self._crowd.carried(rates)
            full = (carried >= limits.full_from).nonzero()[0]
            excess = carried[full] / limits.capacity[full]
            over = (excess > TIE).nonzero()[0]
            suspects, excess, most = full[over], excess[over], 4 * most
            if held.issuperset(suspects.tolist()):
                return Shares([rates[route] for route in in_flight], full)

    def _rates_on(self, links: Ints, counts: Mapping[int, int], capacity: Floats) -> dict[int, float]:
        """Each route's rate if there were only these links. Transfers on one route are solved as one."""
        uses, (entry, link) = self.classes.uses, self.classes.entries_on(links)
        owner_of, routes = np.full(len(self.classes.routes), -1), np.fromiter(counts, np.int64)
        owner_of[routes] = np.arange(len(routes))
        owner = owner_of[uses.route[entry]]
        ours = (owner >= 0).nonzero()[0]
        entry, owner = entry[ours], owner[ours]
        copies = np.fromiter(counts.values(), np.float64)[owner]
        share, connections = uses.share[entry] * copies, uses.connections[entry] * copies
        return dict(
            zip(counts, max_min_rates(owner, link[ours], share, connections, capacity[links]).tolist(), strict=True)
        )
