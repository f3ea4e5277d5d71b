"""Collectives in progress: the parties meet, and their bytes cross the network."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import simpy

from simulator.engine.links import Lanes, SharedLinks


class Move(NamedTuple):
    """A latency, then bytes along a lane."""

    latency_s: float
    lane: int
    size_bytes: float


@dataclass(eq=False, slots=True)
class Exchange:
    """A collective bound to the network. It starts when all its parties arrive; its branches run at once."""

    activity: str
    parties: int
    branches: list[list[Move]]
    receivers: Sequence[int] = ()
    """The cohorts that get a message when it ends."""


@dataclass(slots=True)
class _Course:
    """How an exchange runs once its parties are there, and how often it has."""

    exchange: Exchange
    dimension: str
    branches: list[list[Move]]
    duration_s: float | None
    """Known beforehand if it can meet no other exchange on any link."""
    delivery_s: float
    """From its end until its message arrives."""
    runs: int = 0


@dataclass(slots=True)
class _Meeting:
    over: simpy.Event
    start_s: float = 0.0
    arrived: int = 0


class Exchanges:
    """Carries out one step's exchanges. `deliver` takes a cohort, a dimension, and when the message is there."""

    def __init__(self, env: simpy.Environment, lanes: Lanes, deliver: Callable[[int, str, float], None]) -> None:
        self.env, self.lanes, self._deliver = env, lanes, deliver
        self._links = SharedLinks(env, lanes)
        self._meetings: dict[Exchange, _Meeting] = {}
        self._courses: tuple[dict[Exchange, _Course], ...] = ({}, {})
        """Of those that a program waits for, and of those launched on a stream."""

    def join(self, exchange: Exchange, dimension: str, at_s: float, launched: bool) -> float | simpy.Event:
        """Arrive at an exchange. Gives the time of its end if that is known, or else an event with that value."""
        over = None
        if exchange.parties > 1:
            meeting = self._meetings.get(exchange) or self._meetings.setdefault(exchange, _Meeting(self.env.event()))
            meeting.start_s, meeting.arrived = max(meeting.start_s, at_s), meeting.arrived + 1
            if meeting.arrived < exchange.parties:
                return meeting.over
            over, at_s = meeting.over, self._meetings.pop(exchange).start_s
        if (course := self._courses[launched].get(exchange)) is None:
            course = self._courses[launched][exchange] = self._plan(exchange, dimension, launched)
        course.runs += 1
        if course.duration_s is not None:
            return self._end(course, over, at_s + course.duration_s)
        over = over or simpy.Event(self.env)
        _Crossing(self._links, course.branches, at_s, partial(self._end, course, over))
        return over

    def _end(self, course: _Course, over: simpy.Event | None, end_s: float) -> float:
        for receiver in course.exchange.receivers:
            self._deliver(receiver, course.dimension, end_s + course.delivery_s)
        if over is not None:
            over.succeed(end_s)
        return end_s

    def close(self) -> Counter[Exchange]:
        """How often each ran. The time of those that never had to share is added to that of the links they filled."""
        runs: Counter[Exchange] = Counter()
        for course in (course for courses in self._courses for course in courses.values()):
            runs[course.exchange] += course.runs
            if course.duration_s is not None:
                for move in (move for branch in course.branches for move in branch):
                    self.lanes.solution(1 << move.lane).seconds += course.runs * self._alone_s(move)
        return runs

    def _alone_s(self, move: Move) -> float:
        [(_, rate)] = self.lanes.solution(1 << move.lane).paces
        return move.size_bytes / rate

    def _plan(self, exchange: Exchange, dimension: str, launched: bool) -> _Course:
        branches, delivery_s = exchange.branches, 0.0
        if launched and exchange.receivers:
            # A stream is free once the last byte of a send has left, while the message is still on the wire.
            delivery_s = max(sum(move.latency_s for move in branch) for branch in branches)
            branches = [[move._replace(latency_s=0.0) for move in branch] for branch in branches]
        if any(self.lanes.rivals[move.lane] for branch in branches for move in branch):
            return _Course(exchange, dimension, [branch for branch in branches if branch], None, delivery_s)
        duration_s = max(sum(move.latency_s + self._alone_s(move) for move in branch) for branch in branches)
        return _Course(exchange, dimension, branches, duration_s, delivery_s)


class _Crossing:
    """An exchange on links that others may share. Each branch makes its moves in turn."""

    def __init__(
        self, links: SharedLinks, branches: list[list[Move]], start_s: float, end: Callable[[float], object]
    ) -> None:
        self._links, self._unfinished, self._end = links, len(branches), end
        for branch in branches:
            self._go_on(iter(branch), start_s - links.env.now)

    def _go_on(self, moves: Iterator[Move], delay_s: float = 0.0) -> None:
        links = self._links
        if (move := next(moves, None)) is None:
            self._unfinished -= 1
            if not self._unfinished:
                self._end(links.env.now)
            return
        links.transfer(move.lane, move.size_bytes, delay_s + move.latency_s, partial(self._go_on, moves))
