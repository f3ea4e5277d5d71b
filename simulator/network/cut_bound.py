"""Lower bounds on the bisection, each proven by a routing.

Let every accelerator send one unit, all to the same mix of hubs. Scale the flows of one half up and subtract
those of the other: the hubs cancel, and what is left runs from half to half. No connection then carries more
than the sum of all the original flows on it, in both directions. So a bisection is at least half the
accelerators divided by the worst such load per unit of capacity.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from simulator.arrays import Floats, Ints, totals
from simulator.network.flows import Loads, summed
from simulator.network.routing import Router
from simulator.network.twins import UNREACHABLE, TwinGraph

# The most (start, hub) pairs to route. Fewer hubs give a weaker bound, never a false one.
BUDGET = 2**18
LEVELS_TRIED = 4


def lower_bounds(router: Router, accelerators: Ints, line_rate: Floats) -> Iterator[float]:
    """Bounds from hubs at the top of the fabric and then, where that may do better, from all pairs."""
    network = router.network
    twins = TwinGraph(network, np.arange(network.link_count), accelerators, np.ones(network.vertex_count, bool))
    start = twins.class_of[accelerators]

    def bound(parts: Iterable[Loads]) -> float:
        load = summed(parts, network).reshape(-1, 2).sum(axis=1)
        return _whole_links(len(accelerators) // 2 / float(np.max(load / line_rate[::2])), line_rate)

    grid = router.fabric.grid or (router.scale_up.grid if not len(router.ports) else None)
    if grid and len(grid.sides) == 1:
        access, arrived = _to_nearest(twins, accelerators, grid.vertex_at.ravel())
        yield bound([access, *grid.all_pairs(arrived)])
        return
    if (dragonfly := router.fabric.dragonfly) and dragonfly.hubs.any():
        access, arrived = _to_nearest(twins, accelerators, dragonfly.routers)
        load = dragonfly.to_hubs(arrived)
        yield bound([access, Loads(np.arange(len(load)), load)])
        return

    height = twins.distances(start, 0 * start)[:, 0]
    # The highest vertices of an irregular fabric may be a few strays, with the real spines below them.
    levels = np.unique(height[height < UNREACHABLE])[::-1][: LEVELS_TRIED if len(start) <= BUDGET // 64 else 1]
    for level in levels:
        yield bound([_to_hubs(twins, start, np.flatnonzero(height == level))])
    if levels[-1] and len(start) ** 2 <= BUDGET:
        yield bound([_to_hubs(twins, start, start)])


def _to_nearest(twins: TwinGraph, accelerators: Ints, routers: Ints) -> tuple[Loads, Floats]:
    """Every accelerator's unit on its way to the nearest router, and how much that leaves at each vertex."""
    network, ones = twins.network, np.ones(len(accelerators))
    table = twins.distances(twins.class_of[routers], 0 * routers)
    access = twins.spread(table, twins.class_of[accelerators], 0 * accelerators, ones)
    arrived = totals(accelerators, ones, network.vertex_count)
    for end, sign in ((network.head, 1), (network.tail, -1)):
        arrived += sign * totals(end[access.link], access.share, network.vertex_count)
    return access, arrived


def _to_hubs(twins: TwinGraph, start: Ints, hubs: Ints) -> Loads:
    """Every start's unit, divided among the hubs by their capacity."""
    most = max(BUDGET // len(start), 16)
    if len(hubs) > most:
        hubs = np.random.default_rng(0).choice(hubs, most, replace=False)
    weight = totals(twins.tail, twins.capacity)[hubs]
    share = np.tile(weight / weight.sum(), len(start))
    columns = np.arange(len(hubs))
    table = twins.distances(hubs, columns)
    return twins.spread(table, np.repeat(start, len(hubs)), np.tile(columns, len(start)), share)


def _whole_links(bound: float, line_rate: Floats) -> float:
    """Where every link's rate is a multiple of the least, so is every cut."""
    multiples = line_rate / line_rate.min()
    if np.allclose(multiples, np.round(multiples), rtol=1e-12, atol=0):
        return float(np.ceil(bound / line_rate.min() * (1 - 1e-9)) * line_rate.min())
    return bound
