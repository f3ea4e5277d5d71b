"""Transfers in flight, sharing links fairly and re-solved whenever one starts or ends."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import simpy

from simulator.arrays import Ints
from simulator.network.sharing import Share

_TIE = 1 + 1e-9


@dataclass(eq=False, slots=True)
class Solution:
    """The solution for one set of lanes, and how long it has applied."""

    paces: list[tuple[int, float]]
    """Each lane with its rate."""
    full: Ints
    seconds: float = 0.0


class Lanes:
    """A lane is a route that carries one transfer at a time. Sets of lanes are bit masks."""

    def __init__(self, share: Share, routes: Sequence[int], rivals: Sequence[int]) -> None:
        self.share, self.routes = share, routes
        self.rivals = rivals
        """For each lane, the others that can be in flight with it and share a link."""
        self._solved: dict[int, Solution] = {}

    def solution(self, mask: int) -> Solution:
        if mask not in self._solved:
            lanes = list(_members(mask))
            rates, full = self.share(tuple([self.routes[i] for i in lanes]))
            self._solved[mask] = Solution(list(zip(lanes, rates, strict=True)), full)
        return self._solved[mask]

    def reached(self, changed: int, active: int) -> Iterator[Solution]:
        """The solution for each set of active lanes that hangs together and holds a changed one."""
        while changed:
            reached = frontier = changed & -changed
            while frontier:
                lowest = frontier & -frontier
                new = self.rivals[lowest.bit_length() - 1] & active & ~reached
                reached, frontier = reached | new, frontier ^ lowest | new
            changed &= ~reached
            yield self.solution(reached)

    def take_seconds(self) -> dict[Solution, float]:
        """How long each solution has applied since this was last asked."""
        seconds = {solution: solution.seconds for solution in self._solved.values() if solution.seconds}
        for solution in seconds:
            solution.seconds = 0.0
        return seconds


def _members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


@dataclass(eq=False, slots=True)
class _Spell:
    """A solution in force: since when, and the timer of its first finisher."""

    solution: Solution
    since_s: float
    length_s: float
    timer: simpy.Event


class SharedLinks:
    """Only the lanes that a change can reach are solved again, once all changes of that instant are in."""

    def __init__(self, env: simpy.Environment, lanes: Lanes) -> None:
        self.env, self.lanes = env, lanes
        self._active = self._changed = 0
        self._left_bytes = [0.0] * len(lanes.routes)
        self._done: dict[int, Callable[[], None]] = {}
        self._spells: list[_Spell | None] = [None] * len(lanes.routes)

    def transfer(self, lane: int, size_bytes: float, delay_s: float, done: Callable[[], None]) -> None:
        """Start a transfer after a delay, and call `done` when its last byte is through."""
        self._left_bytes[lane], self._done[lane] = size_bytes, done
        if delay_s > 0:
            simpy.Timeout(self.env, delay_s).callbacks.append(partial(self._start, lane))
        else:
            self._start(lane)

    def _start(self, lane: int, _: simpy.Event | None = None) -> None:
        self._active |= 1 << lane
        if self.lanes.rivals[lane] & self._active:
            self._change(1 << lane)
        else:
            self._share(self.lanes.solution(1 << lane))

    def _change(self, mask: int) -> None:
        if not self._changed:
            self.env.timeout(0).callbacks.append(self._share_changed)
        self._changed |= mask

    def _share_changed(self, _: simpy.Event) -> None:
        changed, self._changed = self._changed & self._active, 0
        for solution in self.lanes.reached(changed, self._active):
            self._share(solution)

    def _share(self, solution: Solution) -> None:
        left, spells, now, first_s = self._left_bytes, self._spells, self.env.now, math.inf
        for lane, rate in solution.paces:
            if (earlier := spells[lane]) is not None:
                earlier.timer.callbacks.clear()
                self._settle(earlier, now - earlier.since_s)
            if (ends_s := left[lane] / rate) < first_s:
                first_s = ends_s
        first_s = max(first_s, 0.0)
        spell = _Spell(solution, now, first_s, simpy.Timeout(self.env, first_s))
        spell.timer.callbacks.append(partial(self._finish, spell))
        for lane, _ in solution.paces:
            spells[lane] = spell

    def _settle(self, spell: _Spell, elapsed_s: float) -> None:
        """Credit the progress of every lane that followed that solution."""
        left, spells = self._left_bytes, self._spells
        spell.solution.seconds += elapsed_s
        for lane, rate in spell.solution.paces:
            left[lane] -= rate * elapsed_s
            spells[lane] = None

    def _finish(self, spell: _Spell, _: simpy.Event) -> None:
        left, within_s = self._left_bytes, spell.length_s * _TIE
        finishers = [lane for lane, rate in spell.solution.paces if left[lane] / rate <= within_s]
        self._settle(spell, spell.length_s)
        rivals = 0
        for lane in finishers:
            self._active ^= 1 << lane
            rivals |= self.lanes.rivals[lane]
        if rivals & self._active:
            self._change(rivals & self._active)
        for lane in finishers:
            self._done.pop(lane)()
