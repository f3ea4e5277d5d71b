"""One SimPy process per cohort: ranks that run the same program in lockstep.

A cohort keeps its own clock, which runs ahead of SimPy's through work whose length nothing else can change. It
yields only where the outcome depends on others: a shared link, a meeting, or a message that is not yet sent.
"""

from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import simpy

from simulator.engine.exchanges import Exchange, Exchanges, Move
from simulator.engine.links import Lanes, Solution
from simulator.engine.streams import Job, Milestones, Stream
from simulator.workload.instructions import Collective, Compute, Instruction, Launch, Pause, Wait

__all__ = ["Cohort", "DeadlockError", "Exchange", "Move", "Outcome", "Span", "run"]

Process = Generator[simpy.Event, Any, None]


class Cohort(NamedTuple):
    name: str
    program: Sequence[Instruction]
    exchanges: Mapping[Collective, Exchange]
    slowdowns: Iterator[float] = repeat(1.0)
    """A factor for each `Compute` in turn."""


class Span(NamedTuple):
    cohort: int
    stream: str
    activity: str
    label: str
    start_s: float
    end_s: float


@dataclass
class Outcome:
    """What happened in one step."""

    end_s: float
    seconds: list[defaultdict[str, float]]
    """Per cohort, time by activity. It adds up to when that cohort finished."""
    runs: Counter[Exchange]
    solutions: dict[Solution, float]
    """Each way in which the links were shared, and for how long."""
    spans: list[Span]


class DeadlockError(RuntimeError):
    """The programs cannot finish. A schedule or an algorithm is at fault, not the scenario."""


def run(cohorts: Sequence[Cohort], lanes: Lanes, interference: float = 0.0, record: bool = False) -> Outcome:
    """Run one step. Compute takes `interference` seconds longer for each second of collectives beside it."""
    env = simpy.Environment()
    runners: list[_Runner] = []
    exchanges = Exchanges(env, lanes, lambda cohort, dimension, at_s: runners[cohort].inboxes[dimension].add(at_s))
    runners += [_Runner(index, cohort, exchanges, interference, record) for index, cohort in enumerate(cohorts)]
    env.run()
    if stuck := [f"{each.cohort.name} waits for {each.waiting_for}" for each in runners if each.process.is_alive]:
        raise DeadlockError(f"no event is left, but {'; '.join(stuck[:8])}.")
    runs = exchanges.close()
    return Outcome(
        max(runner.end_s for runner in runners),
        [runner.seconds for runner in runners],
        runs,
        lanes.take_seconds(),
        sorted((span for runner in runners for span in runner.spans), key=lambda span: span.end_s),
    )


class _Runner:
    """A cohort's program, and the streams that run beside it."""

    def __init__(self, index: int, cohort: Cohort, exchanges: Exchanges, interference: float, record: bool) -> None:
        self.index, self.cohort, self.exchanges, self.interference = index, cohort, exchanges, interference
        self.inboxes: defaultdict[str, Milestones] = defaultdict(Milestones)
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.spans: list[Span] = []
        self.end_s = 0.0
        self._records = record
        self._streams: dict[str, Stream] = {}
        self._awaited: Instruction | None = None
        self.process = exchanges.env.process(self._run())

    @property
    def waiting_for(self) -> str:
        awaited = self._awaited
        if isinstance(awaited, Wait):
            return f"{_named(self._streams[awaited.stream].in_flight)} on its {awaited.stream} stream"
        return _named(awaited)

    def _run(self) -> Process:
        env, seconds, bound = self.exchanges.env, self.seconds, self.cohort.exchanges
        slowdowns, paced_s, now = self.cohort.slowdowns, 0.0, 0.0
        for instruction in self.cohort.program:
            start_s = now
            if isinstance(instruction, Compute):
                activity = instruction.activity
                now += instruction.seconds * next(slowdowns)
                if self.interference and now > start_s:
                    if (busy_s := self._communicates_until()) is None:
                        yield env.timeout(max(now - env.now, 0.0))
                        busy_s = self._communicates_until()
                    # Nothing is launched during compute, so the streams are busy from its start until they drain.
                    lost_s = self.interference * ((now if busy_s is None else min(busy_s, now)) - start_s)
                    if lost_s > 0:
                        now += lost_s
                        seconds["interference"] += lost_s
                        seconds[activity] -= lost_s
                if instruction.host_s:
                    now = paced_s = max(now, paced_s + instruction.host_s)
            elif isinstance(instruction, Launch):
                self._stream(instruction.stream).launch(instruction, now)
                continue
            elif isinstance(instruction, Collective):
                activity, self._awaited = bound[instruction].activity, instruction
                end = self.exchanges.join(bound[instruction], instruction.dimension, now, False)
                now = (yield end) if isinstance(end, simpy.Event) else end
            else:
                if isinstance(instruction, Wait):
                    activity, awaited = instruction.activity, self._stream(instruction.stream).launches
                    count = awaited.expected - instruction.pending
                else:
                    activity, awaited = "bubble", self.inboxes[instruction.dimension]
                    count = awaited.expected = awaited.expected + 1
                if count > len(awaited.times_s):
                    self._awaited = instruction
                    yield awaited.known(count, env)
                if count > 0:
                    now = max(now, awaited.times_s[count - 1])
                if not isinstance(instruction, Wait):
                    paced_s = now
            seconds[activity] += now - start_s
            if self._records and now > start_s:
                label = instruction.op if isinstance(instruction, Collective) else activity
                self.spans.append(Span(self.index, "compute", activity, label, start_s, now))
        self.end_s = now

    def _communicates_until(self) -> float | None:
        """When the last of the collectives launched so far ends; None while that is not known."""
        until_s = 0.0
        for stream in self._streams.values():
            if stream.in_flight:
                return None
            if stream.communicated_until_s > until_s:
                until_s = stream.communicated_until_s
        return until_s

    def _stream(self, name: str) -> Stream:
        if name not in self._streams:
            record = partial(self._record, name) if self._records else None
            self._streams[name] = Stream(self.exchanges, self.cohort.exchanges, record)
        return self._streams[name]

    def _record(self, stream: str, job: Job, start_s: float, end_s: float) -> None:
        activity, label = ("input", "load") if isinstance(job, Pause) else (self.cohort.exchanges[job].activity, job.op)
        self.spans.append(Span(self.index, stream, activity, label, start_s, end_s))


def _named(awaited: Instruction | None) -> str:
    """What a cohort can be stuck on, in words."""
    dimension = getattr(awaited, "dimension", "")
    if isinstance(awaited, Collective):
        return f"the other parties of {awaited.op} in its {dimension} group"
    return f"a message sent to the {dimension} stage"
