"""How busy each link is during a step, and the same by tier. Busy is not limiting: see `studies.bottlenecks`."""

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np

from simulator.arrays import Bools, Floats, Ints, fingerprint, mix
from simulator.run.run import Run
from simulator.topology.edges import TIERS
from simulator.workload.layout import TRAFFIC

KINDS_OF_TRAFFIC = tuple(dict.fromkeys(TRAFFIC.values()))


class LinkLoads:
    """Arrays with one entry per directed link."""

    def __init__(self, run: Run) -> None:
        self.run, self.network = run, run.machine.network
        links = np.arange(self.network.link_count)
        self._by_collective = run.traffic.link_bytes()
        self.carried_bytes: Floats = sum(self._by_collective.values(), np.zeros(len(links)))
        self.line_rate = run.step.capacities.line_rate(links)
        self._most_bytes = run.step.capacities.payload_rate(links) * run.step.time_s
        self.load: Floats = self.carried_bytes / self._most_bytes
        """The payload that a link carries in a step, over the most that it could."""
        self.full_s = run.traffic.full_seconds()

    @cached_property
    def crosses_cut(self) -> Bools:
        side = self.run.bisection.side
        crosses: Bools = side[self.network.tail] != side[self.network.head]
        return crosses

    @cached_property
    def _by_kind(self) -> dict[str, Floats]:
        carried: defaultdict[str, Floats] = defaultdict(lambda: np.zeros(self.network.link_count))
        for (kind, _), each in self._by_collective.items():
            carried[kind] += each
        return {kind: carried[kind] for kind in KINDS_OF_TRAFFIC}

    @cached_property
    def _hottest_first(self) -> Ints:
        """Longest full first, then most loaded. Rounding keeps equal links in graph order."""
        return np.lexsort((-self.load.round(9), -(self.full_s / self.run.step.time_s).round(9)))

    def columns(self) -> dict[str, Any]:
        """A table with a row per directed link, the hottest first."""
        network, names = self.network, np.array(self.network.names, dtype=object)
        columns: dict[str, Any] = {
            "source": names[network.tail],
            "target": names[network.head],
            "tier": np.array(TIERS, dtype=object)[network.tier],
            "technology": np.array(network.technologies, dtype=object)[network.technology],
            "cables": network.cables,
            "bytes_per_s": self.line_rate,
            "carried_bytes": self.carried_bytes,
            **{f"{kind}_bytes": carried for kind, carried in self._by_kind.items()},
            "load": self.load,
            "full_s": self.full_s,
            "crosses_bisection": self.crosses_cut,
        }
        return {name: column[self._hottest_first] for name, column in columns.items()}

    def tiers(self) -> list[dict[str, Any]]:
        """Each tier's load on average and at its busiest link, and the longest that any of its links is full."""
        return [self._tier(tier, self.network.tier == tier) for tier in np.unique(self.network.tier).tolist()]

    def _tier(self, tier: int, ours: Bools) -> dict[str, Any]:
        return {
            "tier": TIERS[tier],
            "links": int(self.network.cables[ours].sum()) // 2,
            "mean_load": float(self.carried_bytes[ours].sum() / self._most_bytes[ours].sum()),
            "peak_load": float(self.load[ours].max()),
            "full_s": float(self.full_s[ours].max()),
            "carried_bytes": {kind: float(carried[ours].sum()) for kind, carried in self._by_kind.items()},
        }

    def hottest(self, per_tier: int = 2) -> list[dict[str, Any]]:
        """The hottest links of each tier by name. One row stands for all of its tier with the same figures."""
        rows = []
        ranked = self._hottest_first[self.carried_bytes[self._hottest_first] > 0]
        for tier in np.unique(self.network.tier[ranked]):
            links = ranked[self.network.tier[ranked] == tier]
            figures = mix(fingerprint(self.load[links].round(9)), fingerprint(self.full_s[links]))
            for first in np.sort(np.unique(figures, return_index=True)[1])[:per_tier]:
                rows.append(self._alike(links[figures == figures[first]]))
        return sorted(rows, key=lambda row: (-row["full_s"], -row["load"]))

    def _alike(self, links: Ints) -> dict[str, Any]:
        network, link = self.network, links[0]
        (kind, op), carried = max(self._by_collective.items(), key=lambda item: item[1][link])
        return {
            "source": network.names[network.tail[link]],
            "target": network.names[network.head[link]],
            "tier": TIERS[network.tier[link]],
            "alike": len(links) - 1,
            "load": float(self.load[link]),
            "full_s": float(self.full_s[link]),
            "mostly": {"traffic": kind, "op": op, "share": float(carried[link] / self.carried_bytes[link])},
            "when_full": self._when_full(link),
        }

    def _when_full(self, link: int) -> dict[str, Any] | None:
        """The collective that takes most of a link while it is full, and how much of it. None if it never is."""
        if not self.full_s[link]:
            return None
        (kind, op), carried = max(self.run.traffic.filling_bytes(link).items(), key=lambda item: item[1])
        most = self._most_bytes[link] * self.full_s[link] / self.run.step.time_s
        return {"traffic": kind, "op": op, "share": float(np.clip(carried / most, 0, 1))}

    def cut(self) -> list[dict[str, Any]]:
        """The links that the bisection cuts, by tier."""
        rows = []
        for tier in np.unique(self.network.tier[self.crosses_cut]):
            ours = self.crosses_cut & (self.network.tier == tier)
            rows.append(self._tier(int(tier), ours) | {"bytes_per_s": float(self.line_rate[ours].sum()) / 2})
        return rows
