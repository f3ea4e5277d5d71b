"""Traffic before routing (flows) and after it (loads on links)."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simulator.arrays import Bools, Floats, Ints, compacted
from simulator.network.network import Network


class Flows(NamedTuple):
    """Who sends to whom. `share` is bytes per byte of payload."""

    source: Ints
    target: Ints
    share: Floats

    def where(self, chosen: Bools | Ints) -> "Flows":
        if chosen.dtype == bool and chosen.all():
            return self
        return Flows(self.source[chosen], self.target[chosen], self.share[chosen])

    def between(self, source: Ints, target: Ints) -> "Flows":
        """The same traffic on one leg of its way, less the flows that have nowhere to go on that leg."""
        return Flows(source, target, self.share).where(source != target)


class Loads(NamedTuple):
    """Bytes per byte of payload on some links. A link may appear more than once."""

    link: Ints
    share: Floats


def summed(parts: Iterable[Loads], network: Network) -> Floats:
    """The load on every link."""
    total = np.zeros(network.link_count)
    for part in parts:
        np.add.at(total, part.link, part.share)
    return total


class Peak(NamedTuple):
    """A route's largest share on links of one type, of which it uses both directions or only one."""

    link_type: int
    two_way: bool
    share: float


@dataclass(frozen=True, eq=False)
class Route:
    """What a set of flows puts on each link that it uses, with the flows themselves."""

    links: Ints
    share: Floats
    flow_share: Floats
    """For each plane of the network, the share that one of the flows there carries on average."""
    flows: Flows
    network: Network

    @cached_property
    def peaks(self) -> list[Peak]:
        """All that the route's time on an idle network depends on, whatever the speeds."""
        paired = np.diff(self.links // 2) == 0
        two_way = (np.append(paired, False) | np.append(False, paired))[: len(self.links)]
        kinds, kind = compacted(2 * self.network.link_type[self.links] + two_way)
        most = np.zeros(len(kinds))
        np.maximum.at(most, kind, self.share)
        return [Peak(i // 2, bool(i % 2), share) for i, share in zip(kinds.tolist(), most.tolist(), strict=True)]
