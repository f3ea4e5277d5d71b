"""What a step sends: by kind of traffic, on each link, and across the bisection."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np

from simulator.arrays import Bools, Floats, Ints, totals
from simulator.network.flows import Route
from simulator.run.step import Step
from simulator.topology.edges import TIERS
from simulator.workload.layout import TRAFFIC


class Traffic:
    """Payload bytes of one step."""

    def __init__(self, step: Step) -> None:
        self.step, self.network = step, step.capacities.network
        self._payload: defaultdict[tuple[str, str, Route], float] = defaultdict(float)
        for (collective, _, plans), runs in step.collectives:
            kind = TRAFFIC[collective.dimension]
            for leg in (leg for plan in plans for leg in plan.legs):
                self._payload[kind, collective.op, leg.route] += runs * collective.repeats * leg.size_bytes

    def sent_bytes(self) -> dict[str, float]:
        """By kind of traffic, what all ranks together send."""
        sent = dict.fromkeys(TRAFFIC.values(), 0.0)
        for (kind, _, route), payload in self._payload.items():
            sent[kind] += payload * float(route.flows.share.sum())
        return sent

    def link_bytes(self) -> dict[tuple[str, str], Floats]:
        """By kind of traffic and collective, what each directed link carries."""
        carried: defaultdict[tuple[str, str], Floats] = defaultdict(lambda: np.zeros(self.network.link_count))
        for (kind, op, route), payload in self._payload.items():
            carried[kind, op][route.links] += payload * route.share
        return dict(carried)

    def full_seconds(self) -> Floats:
        """How long each directed link is full."""
        _, full, seconds = self._full
        by_class = totals(full, seconds, len(self.step.classes.example) + 1).clip(0, self.step.time_s)
        return by_class.take(self.step.classes.class_of)

    def filling_bytes(self, link: int) -> dict[tuple[str, str], float]:
        """By kind of traffic and collective, what a link carries while it is full."""
        step, (solution, full, seconds) = self.step, self._full
        shares = [float(lane.route.share[lane.route.links == link].sum()) for lane in step.lanes]
        carried: defaultdict[tuple[str, str], float] = defaultdict(float)
        for entry in np.flatnonzero(full == step.classes.class_of[link]):
            for lane, rate in step.solutions[solution[entry]][0].paces:
                kind = TRAFFIC[step.lanes[lane].dimension], step.lanes[lane].op
                carried[kind] += float(seconds[entry]) * rate * shares[lane]
        return dict(carried)

    @cached_property
    def _full(self) -> tuple[Ints, Ints, Floats]:
        """An entry for each solution and each class of links that it fills, with the solution's seconds."""
        solutions = self.step.solutions
        which = np.arange(len(solutions)).repeat([len(each.full) for each, _ in solutions])
        full = np.concatenate([which[:0], *(each.full for each, _ in solutions)])
        return which, full, np.array([seconds for _, seconds in solutions])[which]

    def tiers_used(self) -> list[str]:
        return [TIERS[tier] for tier in np.unique(self.network.tier[self.step.classes.example])]

    def crossing_bytes(self, side: Bools) -> float:
        """What the ranks on one side send to those on the other, in the busier direction."""
        crossing = np.zeros(2)
        for (_, _, route), payload in self._payload.items():
            source, target = side[route.flows.source], side[route.flows.target]
            crossing += [payload * route.flows.share[way].sum() for way in (source & ~target, target & ~source)]
        return float(crossing.max())

    def collectives(self) -> list[dict[str, Any]]:
        """Each kind of collective with the algorithm that it used, those that move most first."""
        rows: dict[tuple[Any, ...], dict[str, Any]] = {}
        for (collective, group_size, plans), runs in self.step.collectives:
            if collective.op == "barrier":
                continue
            row: dict[str, Any] = {
                "traffic": TRAFFIC[collective.dimension],
                "op": collective.op,
                "group_size": group_size,
            }
            row |= {"algorithm": plans[0].algorithm, "protocol": plans[0].protocol}
            row = rows.setdefault(tuple(row.values()), row | {"largest_bytes": 0.0, "sent_bytes": 0.0})
            row["largest_bytes"] = max(row["largest_bytes"], collective.size_bytes)
            sent = sum(leg.size_bytes * float(leg.route.flows.share.sum()) for plan in plans for leg in plan.legs)
            row["sent_bytes"] += runs * collective.repeats * sent
        return sorted(rows.values(), key=lambda row: -row["sent_bytes"])
