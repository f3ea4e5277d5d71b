"""Binds the collectives of programs to the network: who meets, by which algorithm, along which lanes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simulator.arrays import Ints, distinct, present
from simulator.collectives.communicator import Communicator
from simulator.collectives.tuning import Plan, Tuner
from simulator.engine.cohorts import Exchange, Move
from simulator.engine.links import Lanes
from simulator.network.classes import LinkClasses
from simulator.network.flows import Route
from simulator.network.network import connected
from simulator.network.sharing import Shares
from simulator.run.grouping import Grouping
from simulator.run.machine import Machine
from simulator.workload.instructions import INLINE, Collective, Instruction, Launch
from simulator.workload.job import Job
from simulator.workload.layout import TRAFFIC

# Where links are unevenly loaded, up to this many data-parallel groups of a stage keep their own pace.
MAX_SEPARATE_GROUPS = 16
# Scattered over a large cluster, every stage's groups meet all others', and each has so many flows that its worst
# link is much like another's. There the limit is on the groups of all stages together.
MAX_SCATTERED_GROUPS, LARGE_CLUSTER_GPUS = 32, 1024


class Team(NamedTuple):
    """Cohorts that meet for one dimension's collectives, and the groups of ranks that they stand for."""

    parties: tuple[int, ...]
    receivers: tuple[int, ...]
    communicators: list[Communicator]


class Teams:
    """The teams of each dimension and stage. They depend on the layout alone, not on any speed."""

    def __init__(self, job: Job, machine: Machine, grouping: Grouping) -> None:
        self.job, self.machine, self.grouping = job, machine, grouping
        cluster = job.scenario.cluster
        scattered = cluster.placement == "random"
        uneven = scattered or cluster.fabric.routing == "ecmp" or any(job.scenario.faults.link_faults)
        self._most_apart = MAX_SEPARATE_GROUPS if uneven else 0
        if scattered and machine.gpus > LARGE_CLUSTER_GPUS:
            self._most_apart = min(MAX_SEPARATE_GROUPS, MAX_SCATTERED_GROUPS // job.layout.pp)
        self._found: dict[tuple[str, int], list[Team]] = {}

    def of(self, dimension: str, stage: int) -> list[Team]:
        if (dimension, stage) not in self._found:
            self._found[dimension, stage] = list(self._find(dimension, stage))
        return self._found[dimension, stage]

    def _find(self, dimension: str, stage: int) -> Iterator[Team]:
        groups = self.job.layout.groups(dimension, stage)
        cohorts = self.grouping.cohort_of_rank[groups]
        count = len(self.grouping.stages)
        team = _teams_of(distinct((cohorts[:, :1] * count + cohorts).ravel("F"))[0].tobytes(), count)[cohorts[:, 0]]
        for label in present(team):
            ours = team == label
            sends = dimension in ("next", "previous")
            parties, receivers = (cohorts[ours, 0], cohorts[ours, 1]) if sends else (cohorts[ours], cohorts[:0])
            apart = TRAFFIC[dimension] == "dp" and ours.sum() <= self._most_apart
            bundles = groups[ours][:, None] if apart else [groups[ours]]
            communicators = [each for bundle in bundles for each in self.machine.communicators(bundle)]
            yield Team(_distinct(parties), _distinct(receivers), communicators)


@lru_cache(maxsize=4096)
def _teams_of(pairs: bytes, cohorts: int) -> Ints:
    """A label for each cohort, from the pairs that share a group. A search meets the same pairs in every layout."""
    return connected(*np.divmod(np.frombuffer(pairs, dtype=np.int64), cohorts), cohorts)


def _distinct(cohorts: Ints) -> tuple[int, ...]:
    return tuple(present(cohorts).tolist())


class Binding(NamedTuple):
    """A collective of the program, and the plan of each branch of its exchange."""

    collective: Collective
    group_size: int
    plans: list[Plan]


class Lane(NamedTuple):
    """The transfers of one kind that a stream sends along a route."""

    parties: tuple[int, ...]
    stream: str
    dimension: str
    op: str
    branch: int
    route: Route

    def takes_turns_with(self, other: "Lane") -> bool:
        """A stream runs one collective at a time, though its branches run at once."""
        in_one_queue = self.stream == other.stream and not set(self.parties).isdisjoint(other.parties)
        return in_one_queue and (
            (self.dimension, self.op) != (other.dimension, other.op) or self.branch == other.branch
        )


class Wiring:
    """The exchanges of every cohort, at one set of link speeds."""

    def __init__(self, teams: Teams, tuner: Tuner, collectives: Sequence[Mapping[Collective, str]]) -> None:
        self._tuner, self.capacities = tuner, tuner.capacities
        self.exchanges: list[dict[Collective, Exchange]] = [{} for _ in teams.grouping.stages]
        self.bindings: dict[Exchange, Binding] = {}
        self.lanes: dict[Lane, int] = {}
        for stage, streams in enumerate(collectives):
            for collective, stream in streams.items():
                for team in teams.of(collective.dimension, stage):
                    if collective not in self.exchanges[team.parties[0]]:
                        self._bind(collective, stream, team)
        self._machine = teams.machine

    def _bind(self, collective: Collective, stream: str, team: Team) -> None:
        plans = [self._tuner.plan(each, collective.op, collective.size_bytes) for each in team.communicators]
        branches: list[list[Move]] = [[] for _ in plans]
        for branch, chosen in enumerate(plans):
            for leg in chosen.legs:
                lane = Lane(team.parties, stream, collective.dimension, collective.op, branch, leg.route)
                index = self.lanes.setdefault(lane, len(self.lanes))
                branches[branch].append(
                    Move(leg.latency_s * collective.repeats, index, leg.wire_bytes * collective.repeats)
                )
        exchange = Exchange(TRAFFIC[collective.dimension], len(team.parties), branches, team.receivers)
        self.bindings[exchange] = Binding(collective, team.communicators[0].group.size, plans)
        for cohort in team.parties:
            self.exchanges[cohort][collective] = exchange

    def shared(self, other_job: Route | None = None) -> tuple[LinkClasses, Lanes]:
        """The lanes as the engine sees them, on classes of links that tell the other job's route apart too."""
        lanes = list(self.lanes)
        numbers = {route: i for i, route in enumerate(dict.fromkeys(lane.route for lane in lanes))}
        sharing = self._machine.sharing((*numbers, other_job) if other_job else tuple(numbers))
        classes, routes = sharing.classes, [numbers[lane.route] for lane in lanes]
        on_route = defaultdict(list)
        for index, route in enumerate(routes):
            on_route[route].append(index)
        rivals = [
            sum(
                1 << i for other in classes.meets[route] for i in on_route[other] if not lane.takes_turns_with(lanes[i])
            )
            for lane, route in zip(lanes, routes, strict=True)
        ]
        return classes, Lanes(sharing.at(self.capacities.payload_rate(classes.example)), routes, rivals)

    def apart(self) -> Lanes:
        """The lanes as if each had its links to itself."""
        rates, none = [self.capacities.rate_alone(lane.route) for lane in self.lanes], np.empty(0, np.int64)
        return Lanes(lambda alone: Shares([rates[alone[0]]], none), range(len(rates)), [0] * len(rates))


def collectives_in(program: Iterable[Instruction]) -> dict[Collective, str]:
    """The distinct collectives of a program, each with the stream that runs it."""
    found = {}
    for instruction in dict.fromkeys(program):
        if isinstance(instruction, Collective):
            found[instruction] = INLINE
        elif isinstance(instruction, Launch):
            found |= {job: instruction.stream for job in instruction.jobs if isinstance(job, Collective)}
    return found
