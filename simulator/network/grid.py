"""Dimension-order routing on tori and meshes, from coordinates alone."""

from collections.abc import Callable, Iterator

import numpy as np

from simulator.arrays import Floats, Ints, mix, present, relabel, totals
from simulator.network.flows import Flows, Loads
from simulator.network.network import Network


class Grid:
    """One or more separate grids. Tables are indexed by grid and then by coordinates."""

    def __init__(self, network: Network, links: Ints, component: Ints, detour: Callable[[Flows], Iterator[Loads]]):
        self.network, self.detour = network, detour
        vertices = present(network.tail[links])
        self.grid_of = np.full(network.vertex_count, -1)
        self.grid_of[vertices] = relabel(component[vertices])
        axes = network.coords.shape[1]
        self.sides = np.zeros((self.grid_of.max() + 1, axes), dtype=np.int64)
        np.maximum.at(self.sides, self.grid_of[vertices], network.coords[vertices] + 1)
        self.shape = (len(self.sides), *self.sides.max(axis=0))
        self.vertex_at = np.full(self.shape, -1)
        self.vertex_at[self._place(vertices)] = vertices

        tail = network.tail[links]
        move = network.coords[network.head[links]] - network.coords[tail]
        axis = np.abs(move).argmax(axis=1)
        step = move.sum(axis=1)
        wrapping = np.abs(step) > 1
        self.wraps = np.zeros(self.sides.shape, dtype=bool)
        self.wraps[self.grid_of[tail[wrapping]], axis[wrapping]] = True
        self.link_at = np.full((axes, 2, *self.shape), -1)
        self.link_at[(axis, ((step < 0) != wrapping).astype(int), *self._place(tail))] = links

    @staticmethod
    def describes(network: Network, links: Ints, component: Ints) -> bool:
        """Whether these links join neighbours in full grids, so that coordinates can route over them."""
        vertices = present(network.tail[links])
        if not len(links) or not network.coords.size or (network.coords[vertices] < 0).any():
            return False
        sides = np.zeros((network.vertex_count, network.coords.shape[1]), dtype=np.int64)
        np.maximum.at(sides, component[vertices], network.coords[vertices] + 1)
        tail = network.tail[links]
        move = np.abs(network.coords[network.head[links]] - network.coords[tail])
        adjacent = ((move > 0).sum(axis=1) == 1) & ((move <= 1) | (move == sides[component[tail]] - 1)).all(axis=1)
        filled = np.bincount(component[vertices], minlength=len(sides)) == sides.prod(axis=1)
        distinct = len(np.unique(mix(component[vertices], *network.coords[vertices].T))) == len(vertices)
        return bool(adjacent.all() and filled.all() and distinct)

    def _place(self, vertices: Ints) -> tuple[Ints, ...]:
        return (self.grid_of[vertices], *self.network.coords[vertices].T)

    def route(self, flows: Flows) -> Iterator[Loads]:
        """Along the last axis first, the shorter way round; a tie sends half each way."""
        at, goal = list(self._place(flows.source)), self._place(flows.target)
        for axis in reversed(range(len(at) - 1)):
            for back, part, hops in self._ways(at[0], axis, at[axis + 1], goal[axis + 1]):
                going = np.flatnonzero(part)
                if len(going):
                    start = [coordinate[going] for coordinate in at]
                    share = self._along(axis, back, start, hops[going], flows.share[going] * part[going])
                    yield from self._on_links(axis, back, share)
            at[axis + 1] = goal[axis + 1]

    def all_pairs(self, weight: Floats) -> Iterator[Loads]:
        """The loads when each vertex sends its weight to all others, in proportion to theirs."""
        amount = np.where(self.vertex_at >= 0, weight[self.vertex_at], 0.0)
        spatial = tuple(range(1, amount.ndim))
        receiving = amount / np.maximum(amount.sum(axis=spatial, keepdims=True), 1e-300)
        for axis in range(amount.ndim - 1):
            # On this axis a flow has its target's later coordinates and its source's earlier ones.
            senders = np.moveaxis(amount.sum(axis=spatial[axis + 1 :], keepdims=True), axis + 1, -1)
            receivers = np.moveaxis(receiving.sum(axis=spatial[:axis], keepdims=True), axis + 1, -1)
            senders, receivers = np.broadcast_arrays(senders, receivers)
            lines = np.zeros((2, *senders.shape))
            for grid, side in enumerate(self.sides[:, axis]):
                ahead = [array[grid, ..., :side] for array in (senders, receivers)]
                lines[0, grid, ..., :side] = _forward_load(ahead[0], ahead[1], self.wraps[grid, axis])
                behind = [array[..., ::-1] for array in ahead]
                lines[1, grid, ..., :side] = _forward_load(behind[0], behind[1], self.wraps[grid, axis])[..., ::-1]
            for back in (0, 1):
                yield from self._on_links(axis, back, np.moveaxis(lines[back], -1, axis + 1))

    def _ways(self, grid: Ints, axis: int, start: Ints, goal: Ints) -> Iterator[tuple[int, Floats, Ints]]:
        """For each direction: the part of each flow that takes it, and for how many hops."""
        side, wraps = self.sides[grid, axis], self.wraps[grid, axis]
        for back, offset in enumerate((goal - start, start - goal)):
            hops = offset % side
            around = (hops > 0) * ((2 * hops < side) + 0.5 * (2 * hops == side))
            yield back, np.where(wraps, around, offset > 0), hops

    def _along(self, axis: int, back: int, start: list[Ints], hops: Ints, amount: Floats) -> Floats:
        """What leaves each position along one axis, as running sums of where flows join and leave."""
        side = self.sides[start[0], axis]
        first = (start[axis + 1] - hops + 1) % side if back else start[axis + 1]
        shape = list(self.shape)
        shape[axis + 1] += 1
        change = np.zeros(int(np.prod(shape)))
        last = first + hops
        for sign, place in ((1, first), (-1, np.minimum(last, side)), (1, 0 * first), (-1, np.maximum(last - side, 0))):
            cell = np.ravel_multi_index((*start[: axis + 1], place, *start[axis + 2 :]), shape)
            change += sign * totals(cell, amount, len(change))
        return np.delete(change.reshape(shape).cumsum(axis=axis + 1), -1, axis=axis + 1)

    def _on_links(self, axis: int, back: int, share: Floats) -> Iterator[Loads]:
        """Traffic that meets a failed link goes round it by the shortest paths, and carries on."""
        used = share > 1e-9 * share.max()
        link = self.link_at[axis, back]
        whole, broken = used & (link >= 0), np.nonzero(used & (link < 0))
        yield Loads(link[whole], share[whole])
        if len(broken[0]):
            beyond = list(broken)
            beyond[axis + 1] = (broken[axis + 1] + 1 - 2 * back) % self.sides[broken[0], axis]
            source, target = self.vertex_at[broken], self.vertex_at[tuple(beyond)]
            yield from self.detour(Flows(source, target, share[broken]))


def _forward_load(senders: Floats, receivers: Floats, wraps: bool) -> Floats:
    """Along the last axis, what crosses from each position to the next when all send to all."""
    side = senders.shape[-1]
    if not wraps:
        beyond = receivers.sum(axis=-1, keepdims=True) - receivers.cumsum(axis=-1)
        return np.asarray(senders.cumsum(axis=-1) * np.maximum(beyond, 0))
    load, reach = np.zeros(senders.shape), np.zeros(senders.shape)
    for hops in range(side // 2, 0, -1):
        reach += np.roll(receivers, -hops, axis=-1) * (0.5 if 2 * hops == side else 1.0)
        load += np.roll(senders * reach, hops - 1, axis=-1)
    return load
