"""Which ranks are simulated together.

A *pipeline* here is the replicas that wait for one another in every pass: one replica, or several that are
tied together by sharded gradients or by expert parallelism. Pipelines meet only at the end of a step, so faults
in different pipelines do not add up. Those with the same faults, that lie over their nodes
alike, form a class, with one cohort per stage. Where only some of a cohort's groups straddle nodes, it is split.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simulator.arrays import Floats, Ints, fingerprint, hash_totals, mix, relabel, row_labels
from simulator.errors import InputError
from simulator.network.network import connected
from simulator.run.damage import link_health
from simulator.run.devices import Devices
from simulator.run.machine import Machine
from simulator.workload.job import Job

MAX_DETAILED_RANKS = 1024
# Merged classes follow their slowest GPU, which loses little, and wait for their worst links, which can lose much.
# So classes of links are kept up to the most, and classes of speed past the fewest only in a short step.
FEWEST_SPEED_CLASSES, FEWEST_LINK_CLASSES, MOST_CLASSES = 3, 4, 16
MAX_SPEED_PASSES = 4_000
MAX_COHORTS = 128
# Cohorts are split by node borders while a step stays within this many passes, some tenths of a second.
MAX_SPLIT_PASSES = 30_000


@dataclass(frozen=True)
class Grouping:
    """Cohorts, each within one pipeline stage."""

    cohort_of_rank: Ints
    stages: Ints
    names: list[str]
    parts_replicas: bool = False
    """Whether the ranks of one stage of a pipeline may be in different cohorts."""


class Pipelines:
    """The job's pipelines. `ranks` is by stage, place in the replica and replica, a pipeline's side by side."""

    def __init__(self, job: Job) -> None:
        self.job = job

    @cached_property
    def _of_replica(self) -> Ints:
        layout = self.job.layout
        replica_of_rank = np.empty(layout.gpus, dtype=np.int64)
        replica_of_rank[layout.ranks] = np.arange(layout.dp).reshape(1, -1, 1, 1)
        ties = ("ep", "shard", "expert_shard") if self.job.shards_gradients else ("ep",)
        groups = [replica_of_rank[layout.groups(dimension, 0)] for dimension in ties]
        firsts = np.concatenate([np.repeat(each[:, 0], each.shape[1]) for each in groups])
        return connected(firsts, np.concatenate([each.ravel() for each in groups]), layout.dp)

    @cached_property
    def ranks(self) -> Ints:
        layout = self.job.layout
        by_replica = layout.ranks.reshape(layout.pp, layout.dp, -1)[:, np.argsort(self._of_replica, kind="stable")]
        return np.ascontiguousarray(by_replica.swapaxes(1, 2))

    @cached_property
    def of_column(self) -> Ints:
        """The pipeline of each replica in `ranks`."""
        return np.sort(self._of_replica)

    def worst(self, values: Floats) -> Floats:
        """The largest of each pipeline, from values whose last two axes are those of `ranks`."""
        starts = np.flatnonzero(np.diff(self.of_column, prepend=-1))
        return np.maximum.reduceat(values.max(axis=-2), starts, axis=-1)


def check_detail(job: Job) -> None:
    if job.scenario.simulation.detail == "rank" and job.layout.gpus > MAX_DETAILED_RANKS:
        raise InputError(f"`rank` is limited to {MAX_DETAILED_RANKS:,} GPUs. Use `cohort`.", "simulation.detail")


def group_ranks(job: Job, machine: Machine, devices: Devices, pipelines: Pipelines) -> Grouping:
    """A cohort for each stage of each class of pipelines, or for each rank at `detail: rank`."""
    layout = job.layout
    stage_of_rank = np.empty(layout.gpus, dtype=np.int64)
    stage_of_rank[layout.ranks] = np.arange(layout.pp).reshape(-1, 1, 1, 1)
    if job.scenario.simulation.detail == "rank":
        check_detail(job)
        return Grouping(np.arange(layout.gpus), stage_of_rank, [f"rank {rank}" for rank in range(layout.gpus)], True)
    class_of_rank = np.empty(layout.gpus, dtype=np.int64)
    class_of_rank[pipelines.ranks] = _classes(job, machine, devices, pipelines)[pipelines.of_column]
    classes = class_of_rank.max() + 1
    names = [
        f"stage {stage}{whose}"
        for whose in (_replicas_in(class_of_rank[layout.ranks[0, :, 0, 0]], each) for each in range(classes))
        for stage in range(layout.pp)
    ]
    whole = Grouping(class_of_rank * layout.pp + stage_of_rank, np.tile(np.arange(layout.pp), classes), names)
    return _split_at_node_borders(whole, job, machine)


def _split_at_node_borders(grouping: Grouping, job: Job, machine: Machine) -> Grouping:
    """A cohort waits for its slowest group in every collective, though no one rank may be in all of those.

    So ranks part where their groups lie over the nodes differently, then where their peers have parted, and so on.
    """
    ranks, cohort = job.layout.ranks, grouping.cohort_of_rank
    passes = _passes(job) / job.layout.pp
    limit, nodes = min(MAX_COHORTS + 1, MAX_SPLIT_PASSES / passes), machine.node_of_rank[ranks]
    axes = np.flatnonzero(np.array(ranks.shape) > 1).tolist()
    borders = {axis: nodes != np.roll(nodes, 1, axis) for axis in axes}
    # Hashed flows collide by chance, so no two tensor- or context-parallel groups that leave their node are alike.
    chance = [axis for axis in axes if axis >= 2 and job.scenario.cluster.fabric.routing == "ecmp"]
    while cohort.max() + 1 < limit:
        marks = mix(cohort[ranks])
        for axis, border in borders.items():
            peers = mix(cohort[ranks], border * (ranks + 1 if axis in chance else 1))
            marks = mix(marks, peers.sum(axis, keepdims=True))
        finer = np.empty_like(cohort)
        finer[ranks] = relabel(marks.ravel()).reshape(ranks.shape)
        if not cohort.max() < finer.max() < limit:
            break
        cohort = finer
    if cohort is grouping.cohort_of_rank:
        return grouping
    _, first, sizes = np.unique(cohort, return_index=True, return_counts=True)
    stages = grouping.stages[grouping.cohort_of_rank[first]]
    names = [f"stage {s}, {_and_others('rank', rank, n)}" for s, rank, n in zip(stages, first, sizes, strict=True)]
    return Grouping(cohort, stages, names, True)


def _passes(job: Job) -> int:
    """What it costs to simulate one pipeline."""
    return 2 * job.units_per_pass * job.samples()[-1][0]


def _and_others(what: str, first: int | np.integer, count: int | np.integer) -> str:
    return f"{what} {first}" + (f" +{count - 1:,}" if count > 1 else "")


def _replicas_in(class_of_replica: Ints, which: int) -> str:
    replicas = np.flatnonzero(class_of_replica == which)
    if len(replicas) == len(class_of_replica):
        return ""
    return f", {_and_others('replica', replicas[0], len(replicas))}"


def _classes(job: Job, machine: Machine, devices: Devices, pipelines: Pipelines) -> Ints:
    """A class for each pipeline: by its worst link in every stage, and within limits by its nodes and its GPUs."""
    limit = int(np.clip(MAX_COHORTS // job.layout.pp, FEWEST_LINK_CLASSES, MOST_CLASSES))
    classes = np.zeros(pipelines.of_column[-1] + 1, dtype=np.int64)
    if machine.intact_network is not machine.network:
        health = link_health(machine.intact_network, machine.network)[machine.vertex_of_rank]
        damage = pipelines.worst(1 - health[pipelines.ranks]).round(9)
        classes = _worst_kept_apart(_alike(damage), damage.sum(axis=0), limit)
    classes = _refined(classes, _by_node_borders(machine, pipelines), limit)
    if not job.scenario.faults.slows_gpus:
        return classes
    slowdown = pipelines.worst(devices.slowdown[pipelines.ranks])
    room = min(max(MAX_SPEED_PASSES // _passes(job), FEWEST_SPEED_CLASSES), limit) - classes.max()
    slowest = _worst_kept_apart(_alike(slowdown), slowdown.max(axis=0), max(room, 1))
    return _refined(classes, slowest, limit)


def _refined(classes: Ints, further: Ints, limit: int) -> Ints:
    both = relabel(classes * len(classes) + further)
    return both if both.max() < limit else classes


def _alike(by_stage: Floats) -> Ints:
    return row_labels(fingerprint(by_stage.T))


def _by_node_borders(machine: Machine, pipelines: Pipelines) -> Ints:
    """Where replicas are not aligned with the nodes, each leaves its node at different points."""
    nodes = machine.node_of_rank[pipelines.ranks]
    borders = np.concatenate([nodes != nodes[:, :1], nodes != np.roll(nodes, 1, axis=0)])
    by_replica = row_labels(np.packbits(borders.reshape(-1, nodes.shape[-1]), axis=0).T)
    return relabel(hash_totals(pipelines.of_column, mix(by_replica), pipelines.of_column[-1] + 1))


def _worst_kept_apart(classes: Ints, harm: Floats, limit: int) -> Ints:
    """Past the limit the least harmed classes merge."""
    severity = np.zeros(classes.max() + 1)
    severity[classes] = harm
    place = np.argsort(np.argsort(-severity, kind="stable"))
    return relabel(place.clip(max=limit - 1)[classes])
