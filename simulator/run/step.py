"""One training step, simulated."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from simulator.catalog.constants import Constants
from simulator.catalog.models import Measured
from simulator.collectives.tuning import Plan, Tuner
from simulator.engine import cohorts
from simulator.engine.cohorts import Cohort, Outcome, Span
from simulator.engine.links import Lanes, Solution
from simulator.errors import InputError, blaming
from simulator.network.capacity import Capacities
from simulator.network.classes import LinkClasses
from simulator.run.devices import Devices
from simulator.run.garbage import NEVER, collecting_every
from simulator.run.grouping import Pipelines, group_ranks
from simulator.run.machine import Machine
from simulator.run.other_job import crowded
from simulator.run.pacing import Pacing
from simulator.run.wiring import Binding, Lane, Teams, Wiring, collectives_in
from simulator.topology.edges import TIERS
from simulator.workload.instructions import Collective, Instruction
from simulator.workload.job import Job
from simulator.workload.operators import Timer
from simulator.workload.program import ProgramWriter

ACTIVITIES = (
    "forward",
    "backward",
    "optimizer",
    "offload",
    "tp",
    "cp",
    "ep",
    "dp",
    "pp",
    "interference",
    "stragglers",
    "bubble",
    "input",
)
MAX_INSTRUCTIONS = 10_000_000


@dataclass(frozen=True)
class Step:
    """How long a step took, and what it did."""

    time_s: float
    breakdown_s: dict[str, float]
    """The mean over GPUs of the time in each activity. Traffic counts only while compute waits for it."""
    collectives: list[tuple[Binding, float]]
    """Each bound collective, and how many times it ran."""
    capacities: Capacities
    classes: LinkClasses
    lanes: list[Lane]
    solutions: list[tuple[Solution, float]]
    """Each way in which the lanes shared the classes of links, and for how long."""
    spans: list[Span]
    gpu_shares: list[float]
    """For each of `collectives`, the share of all GPUs that take part."""


class _Written(NamedTuple):
    writer: ProgramWriter
    programs: list[list[list[Instruction]]]
    """By sample and stage."""
    collectives: list[dict[Collective, str]]


class _Cast(NamedTuple):
    """A step made ready to run at one set of speeds."""

    written: _Written
    weights: tuple[float, ...]
    """Of the samples."""
    wiring: Wiring


_OF_PROGRAMS, _OF_LINKS = ("compute", "memory_bandwidth", "input", "pcie"), ("latency", *TIERS)
_Speedups = tuple[tuple[str, float], ...]
_Weighted = list[tuple[Outcome, float]]


def _among(speedups: Mapping[str, float], resources: tuple[str, ...]) -> _Speedups:
    return tuple((name, speedups[name]) for name in resources if name in speedups)


def _time_s(weighted: _Weighted) -> float:
    return sum(weight * outcome.end_s for outcome, weight in weighted)


def _mean_step(spells: list[tuple[float, _Weighted]]) -> _Weighted:
    """The mean over steps, from each spell's share of the time. A slow spell holds fewer steps."""
    steps = [share / _time_s(weighted) for share, weighted in spells]
    return [
        (outcome, weight * (count / sum(steps)))
        for count, (_, weighted) in zip(steps, spells, strict=True)
        for outcome, weight in weighted
    ]


class StepSimulator:
    """Simulates one job on one machine, as often as asked and at whatever speeds."""

    def __init__(self, job: Job, machine: Machine) -> None:
        self.job, self.machine = job, machine
        self.devices, pipelines = Devices(job), Pipelines(job)
        self.grouping = group_ranks(job, machine, self.devices, pipelines)
        self._pacing = Pacing(job, self.devices, pipelines, self.grouping)
        self._teams = Teams(job, machine, self.grouping)
        self._constants = Constants(job.scenario.profile)
        # A what-if seldom changes both the programs and the links.
        self._written, self._tuner = lru_cache(maxsize=1)(self._write), lru_cache(maxsize=1)(self._tune)

    def step(
        self,
        what_if: Mapping[str, float] | None = None,
        constants: Constants | None = None,
        record_micro_batches: int | None = None,
    ) -> Step:
        """The step, with speedups on top of the scenario's own. To record spans, say over how many micro-batches."""
        with collecting_every(NEVER):
            cast = self._cast(what_if or {}, constants or self._constants, record_micro_batches)
            classes, lanes_by_share = self._spells(cast.wiring)
            spells = [(share, self._run(cast, lanes, bool(record_micro_batches))) for share, lanes in lanes_by_share]
        return self._combine(_mean_step(spells), cast, classes)

    def uncontended_s(self) -> float:
        """The step's time if no two transfers shared a link. It is a floor, and takes few events."""
        with collecting_every(NEVER):
            cast = self._cast({}, self._constants, None)
            return _time_s(self._run(cast, cast.wiring.apart(), record=False))

    def plans(self, what_if: Mapping[str, float]) -> list[list[Plan]]:
        """How each of a step's `collectives` would be run and priced with these speedups."""
        return [binding.plans for binding in self._cast(what_if, self._constants, None).wiring.bindings.values()]

    def _cast(self, what_if: Mapping[str, float], constants: Constants, micro_batches: int | None) -> _Cast:
        speedups = self.job.scenario.speedups(what_if)
        counts, weights = zip(*([(micro_batches, 1.0)] if micro_batches else self._pacing.samples()), strict=True)
        self._check_size(counts[-1])
        written = self._written(constants, _among(speedups, _OF_PROGRAMS), counts)
        tuner = self._tuner(constants, _among(speedups, _OF_LINKS))
        return _Cast(written, weights, Wiring(self._teams, tuner, written.collectives))

    def _run(self, cast: _Cast, lanes: Lanes, record: bool) -> _Weighted:
        # Measured times are used as given.
        interference = 0.0 if isinstance(self.job.model, Measured) else cast.written.writer.timer.device["interference"]
        samples = (self._cohorts(programs, cast.wiring, len(cast.weights) > 1) for programs in cast.written.programs)
        outcomes = (cohorts.run(sample, lanes, interference, record) for sample in samples)
        return list(zip(outcomes, cast.weights, strict=True))

    def _write(self, constants: Constants, speedups: _Speedups, counts: tuple[int, ...]) -> _Written:
        job = self.job
        timer = Timer(job.accelerator, job.training, constants, dict(speedups))
        writer = ProgramWriter(job, timer, barriers=self.grouping.parts_replicas)
        programs = [[writer.program(stage, count) for stage in range(job.layout.pp)] for count in counts]
        return _Written(writer, programs, [collectives_in(chain(*each)) for each in zip(*programs, strict=True)])

    def _tune(self, constants: Constants, speedups: _Speedups) -> Tuner:
        capacities = Capacities(self.machine.network, constants, dict(speedups))
        with blaming("communication.algorithm"):
            return Tuner(self.job.scenario.communication.algorithm, capacities)

    def _spells(self, wiring: Wiring) -> tuple[LinkClasses, list[tuple[float, Lanes]]]:
        """The share of time in which the other job is silent, then that in which it sends, with the lanes of each."""
        other = self.job.scenario.faults.other_job
        busy = other.busy if other else 0.0
        classes, quiet = wiring.shared(self.machine.other_job_route(other.op) if other and busy else None)
        spells = [(1 - busy, quiet)] if busy < 1 else []
        if busy:
            spells.append((busy, Lanes(crowded(quiet.share, classes), quiet.routes, quiet.rivals)))
        return classes, spells

    def _check_size(self, micro_batches: int) -> None:
        job = self.job
        if 6 * job.units_per_pass * micro_batches * len(self.grouping.stages) / job.layout.pp > MAX_INSTRUCTIONS:
            message = f"this step is over the limit of {MAX_INSTRUCTIONS:,} simulated instructions."
            raise InputError(f"{message} Use fewer pipeline chunks or less detail.", "parallelism.pp")

    def _cohorts(self, programs: list[list[Instruction]], wiring: Wiring, extrapolated: bool) -> list[Cohort]:
        grouping = self.grouping
        return [
            Cohort(name, programs[stage], wiring.exchanges[i], self._pacing.slowdowns(i, programs[stage], extrapolated))
            for i, (name, stage) in enumerate(zip(grouping.names, grouping.stages, strict=True))
        ]

    @cached_property
    def _gpu_shares(self) -> list[float]:
        return list((np.bincount(self.grouping.cohort_of_rank) / self.machine.gpus).tolist())

    def _combine(self, weighted: _Weighted, cast: _Cast, classes: LinkClasses) -> Step:
        time_s, wiring, straggling = _time_s(weighted), cast.wiring, cast.written.writer.passes.straggling
        seconds: defaultdict[str, float] = defaultdict(float)
        early = "bubble" if self.job.layout.pp > 1 else "dp"
        for outcome, weight in weighted:
            for spent, share in zip(outcome.seconds, self._gpu_shares, strict=True):
                for activity, duration_s in (*spent.items(), (early, outcome.end_s - sum(spent.values()))):
                    seconds[activity] += weight * share * duration_s
        for activity in ("forward", "backward"):
            waited_s = seconds[activity] * straggling / (1 + straggling)
            seconds[activity] -= waited_s
            seconds["stragglers"] += waited_s
        seconds = defaultdict(float, {name: s for name, s in seconds.items() if s > 1e-9 * time_s})
        scale = time_s / sum(seconds.values())
        runs = [
            (binding, sum(w * o.runs[exchange] for o, w in weighted)) for exchange, binding in wiring.bindings.items()
        ]
        solutions = [(each, weight * s) for outcome, weight in weighted for each, s in outcome.solutions.items()]
        breakdown_s = {activity: seconds[activity] * scale for activity in ACTIVITIES}
        taking_part = dict.fromkeys(wiring.bindings, 0.0)
        for exchanges, share in zip(wiring.exchanges, self._gpu_shares, strict=True):
            for exchange in exchanges.values():
                taking_part[exchange] += share
        spans, shares = weighted[-1][0].spans, list(taking_part.values())
        return Step(time_s, breakdown_s, runs, wiring.capacities, classes, list(wiring.lanes), solutions, spans, shares)
