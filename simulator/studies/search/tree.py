"""Layouts in the order of their floors, by branch and bound. Dearer floors are taken only as a branch survives."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from simulator.errors import InputError
from simulator.run.devices import Devices
from simulator.run.step import StepSimulator
from simulator.studies.search.estimates import Shared, Split
from simulator.studies.search.floors import StepFloor, timer_of
from simulator.studies.search.space import Choice, Space
from simulator.workload.job import Job
from simulator.workload.memory import memory

MEMORY, UNRUNNABLE = "memory", "unrunnable"
# The last floor runs the whole step, so like the simulations it has a limit.
MAX_UNCONTENDED = 600


class Branch(NamedTuple):
    """Layouts that share the first few settings of `choice`. `open` settles the next, and is None at a leaf."""

    floor_s: float
    choice: Choice
    layouts: int
    open: Callable[["Branch"], Iterator["Branch"]] | None


class Tree:
    """Iterating gives each layout that fits and may beat `cutoff_s(choice)`, the lowest floor first.

    More recomputation is only slower, so a layout comes with the least that makes it fit.
    """

    def __init__(
        self, space: Space, cutoff_s: Callable[[Choice], float], runnable: Callable[[Job], bool] = lambda job: True
    ) -> None:
        self.space, self._cutoff_s, self._runnable = space, cutoff_s, runnable
        self._shared, self._recomputes = Shared(space), space.recomputes
        self._uncontended_left = MAX_UNCONTENDED
        self.rejected: Counter[str] = Counter()
        self.splits: dict[Choice, Split] = {}
        self.impossible: list[InputError] = []
        """Why each way of splitting the GPUs that was refused cannot work."""
        self.heap = sorted(self._roots())
        self.layouts = sum(branch.layouts for branch in self.heap)

    def __iter__(self) -> Iterator[Branch]:
        while self.heap:
            branch = heapq.heappop(self.heap)
            if branch.floor_s > self._cutoff_s(branch.choice):
                continue
            if branch.open is None:
                yield branch
                continue
            for child in branch.open(branch):
                heapq.heappush(self.heap, child._replace(floor_s=max(child.floor_s, branch.floor_s)))

    def _roots(self) -> Iterator[Branch]:
        for degrees in self.space.degrees():
            try:
                split = self.splits[degrees] = Split(self._shared, degrees)
            except InputError as error:
                self.impossible.append(error)
                continue
            if layouts := _variants(split) * len(split.sizes) * len(self._recomputes):
                yield Branch(0.0, degrees, layouts, self._by_size)

    def _by_size(self, branch: Branch) -> Iterator[Branch]:
        split, left = self.splits[branch.choice], branch.layouts
        for size in split.sizes:
            choices = self._with_recomputation(branch.choice._replace(micro_batch=size), self._recomputes[0])
            choice = next((each for each in choices if not split.overflows_always(each)), None)
            if choice is None:
                break
            left -= (layouts := _variants(split) * self._policies_left(choice))
            yield Branch(split.least_work_s(choice), choice, layouts, self._by_pipeline)
        self.rejected[MEMORY] += left

    def _by_pipeline(self, branch: Branch) -> Iterator[Branch]:
        split = self.splits[branch.choice.degrees]
        layouts = len(split.shardings) * self._policies_left(branch.choice)
        for count, schedules in split.pipelines.items():
            for schedule in schedules:
                choice = branch.choice._replace(virtual_stages=count, schedule=schedule)
                yield Branch(split.floor_s(choice), choice, layouts, self._by_sharding)

    def _by_sharding(self, branch: Branch) -> Iterator[Branch]:
        for sharding in self.splits[branch.choice.degrees].shardings:
            yield from self._least_recomputed(branch.choice._replace(sharding=sharding))

    def _least_recomputed(self, first: Choice) -> Iterator[Branch]:
        split = self.splits[first.degrees]
        for choice in self._with_recomputation(first, first.recompute):
            if not split.overflows(choice):
                yield Branch(split.floor_s(choice), choice, self._policies_left(choice), self._in_full)
                return
            self.rejected[MEMORY] += 1

    def _in_full(self, branch: Branch) -> Iterator[Branch]:
        choice, job = branch.choice, self.space.job(branch.choice)
        if not Devices(job).held_to_smallest(memory(job)).fits:
            self.rejected[MEMORY] += 1
            for heavier in self._with_recomputation(choice, choice.recompute)[1:2]:
                yield from self._least_recomputed(heavier)
        elif self._runnable(job):
            timer, paces = timer_of(job, self._shared.capacities.constants), self.splits[choice.degrees].paces
            yield Branch(StepFloor(job, timer, paces(choice.sharding)).seconds(), choice, 1, self._uncontended)
        else:
            self.rejected[UNRUNNABLE] += branch.layouts

    def _uncontended(self, branch: Branch) -> Iterator[Branch]:
        floor_s = branch.floor_s
        self._uncontended_left -= 1
        if self._uncontended_left >= 0:
            with suppress(InputError):  # the layout's simulation will report it
                floor_s = StepSimulator(self.space.job(branch.choice), self.space.machine).uncontended_s()
        yield Branch(floor_s, branch.choice, 1, None)

    def _with_recomputation(self, choice: Choice, least: str) -> list[Choice]:
        return [choice._replace(recompute=name) for name in self._recomputes[self._recomputes.index(least) :]]

    def _policies_left(self, choice: Choice) -> int:
        return len(self._recomputes) - self._recomputes.index(choice.recompute)


def _variants(split: Split) -> int:
    """The layouts of a split for one micro-batch and one recomputation."""
    return sum(map(len, split.pipelines.values())) * len(split.shardings)
