"""Which device each rank has, and how much slower than the node's own it is."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TypeVar

import numpy as np

from simulator.arrays import Floats, Ints
from simulator.catalog.accelerators import Accelerator
from simulator.catalog.constants import Constants
from simulator.catalog.models import Measured
from simulator.errors import InputError, blaming
from simulator.scenario.faults import rank_ranges
from simulator.workload.job import Job
from simulator.workload.memory import Memory
from simulator.workload.operators import Timer
from simulator.workload.optimizer import optimizer_step
from simulator.workload.passes import PassWriter

T = TypeVar("T")


@dataclass(frozen=True)
class _TightestStage(Memory):
    """With several sizes of device, the stage that counts is the one with least room to spare."""

    tightest: int = 0

    @property
    def fullest_stage(self) -> int:
        return self.tightest


class Devices:
    """The job's devices, with the faults that name ranks."""

    def __init__(self, job: Job) -> None:
        self.job, faults, gpus = job, job.scenario.faults, job.layout.gpus
        self.types = list(dict.fromkeys([job.accelerator, *faults.mixed_devices.values()]))
        self.type_of_rank: Ints = np.zeros(gpus, dtype=np.int64)
        self._clock, self._speed = np.ones(gpus), np.ones(gpus)
        for ranks, device in self._by_ranks(faults.mixed_devices, "mixed_devices"):
            self.type_of_rank[ranks] = self.types.index(device)
        for ranks, clock in self._by_ranks(faults.throttled_gpus, "throttled_gpus"):
            self._clock[ranks] = clock
        for ranks, speed in self._by_ranks(faults.slow_gpus, "slow_gpus"):
            self._speed[ranks] = speed
        for written, device in faults.mixed_devices.items():
            self._check(device, f"faults.mixed_devices.{written}")

    def _by_ranks(self, given: Mapping[str, T], name: str) -> Iterator[tuple[slice, T]]:
        """Where keys overlap, the later one holds."""
        gpus = self.job.layout.gpus
        for written, value in given.items():
            for ranks in rank_ranges(written):
                if ranks.stop > gpus:
                    raise InputError(f"the ranks run from 0 to {gpus - 1}.", f"faults.{name}.{written}")
                yield slice(ranks.start, ranks.stop), value

    def _check(self, device: Accelerator, key: str) -> None:
        with blaming(key):
            device.training_memory()
            if not isinstance(self.job.model, Measured):
                device.peak_flops_per_s(self.job.training.precision)

    @property
    def counts(self) -> dict[Accelerator, int]:
        """How many there are of each type."""
        counts = np.bincount(self.type_of_rank, minlength=len(self.types)).tolist()
        return {device: count for device, count in zip(self.types, counts, strict=True) if count}

    @cached_property
    def slowdown(self) -> Floats:
        """Per rank, the time of its passes over that of a healthy device of the node's type."""
        return self._slowdown(self._passes_s)

    @cached_property
    def update_slowdown(self) -> Floats:
        """The same for the optimizer's update."""
        return self._slowdown(self._update_s)

    def _slowdown(self, time_s: Callable[[int, Accelerator, float], float]) -> Floats:
        slowdown: Floats = 1 / self._speed
        unusual = (self.type_of_rank > 0) | (self._clock != 1)
        for stage, ranks in enumerate(self.job.layout.ranks):
            ranks = ranks[unusual[ranks]]
            conditions = np.column_stack([self.type_of_rank[ranks], self._clock[ranks]])
            distinct, which = np.unique(conditions, axis=0, return_inverse=True)
            times_s = [time_s(stage, self.types[int(kind)], clock) for kind, clock in distinct.tolist()]
            if times_s and (normal_s := time_s(stage, self.types[0], 1.0)):
                slowdown[ranks] *= np.array(times_s)[which.ravel()] / normal_s
        return slowdown

    def _passes_s(self, stage: int, device: Accelerator, clock: float) -> float:
        """One micro-batch of that stage, forward and backward."""
        passes, blocks = PassWriter(self.job, self._timer(device, clock)), chain(*self.job.stages[stage])
        return sum(passes.cost(block, kind).device_s for block in blocks for kind in ("forward", "backward"))

    def _update_s(self, stage: int, device: Accelerator, _clock: float) -> float:
        """An update is bound by memory, so the clock does not count."""
        update = optimizer_step(self.job, self._timer(device, 1.0), list(chain(*self.job.stages[stage])))
        return sum(compute.seconds for compute in update)

    def _timer(self, device: Accelerator, clock: float) -> Timer:
        return Timer(device, self.job.training, Constants(self.job.scenario.profile), {"compute": clock})

    def held_to_smallest(self, memory: Memory) -> Memory:
        """Each stage must fit the smallest device that it has."""
        if len(self.types) == 1:
            return memory
        sizes = np.array([device.training_memory()[0] for device in self.types])
        capacities = sizes[self.type_of_rank[self.job.layout.ranks]].min(axis=(1, 2, 3))
        tightest = int(np.argmax(np.array([sum(parts.values()) for parts in memory.stages]) - capacities))
        return _TightestStage(memory.stages, float(capacities[tightest]), tightest)
