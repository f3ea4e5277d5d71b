"""The smallest change that makes a job fit in memory."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from simulator.errors import InputError
from simulator.run.devices import Devices
from simulator.run.run import Run
from simulator.scenario.cluster import MAX_GPUS
from simulator.studies.sizes import divisors, regridded
from simulator.workload.job import Job
from simulator.workload.memory import memory

Change = dict[str, Any]


def smallest_change_that_fits(run: Run) -> Change | None:
    """Dotted keys to set: one setting if any is enough, else as few as it finds. Buying GPUs comes last."""
    ladders = _ladders(run)
    for size in _sizes(run):
        if (least := _excess_bytes(run, size)) <= 0:
            return size
        # Each setting's strongest step that helps at all; if even those fail together, only GPUs can help.
        strongest: list[list[Change]] = []
        change = size
        for ladder in ladders:
            steps = [(_excess_bytes(run, change | step), i) for i, step in enumerate(ladder)]
            if steps and min(steps)[0] < least:
                least, best = min(steps)
                change = change | ladder[best]
                strongest.append(ladder[: best + 1])
        if least <= 0:
            singles = (size | step for ladder in ladders for step in ladder)
            return next((one for one in singles if _excess_bytes(run, one) <= 0), None) or _fewest(run, size, strongest)
    return None


def _fewest(run: Run, size: Change, ladders: list[list[Change]]) -> Change:
    """The fewest ladders whose top steps fit, each then lowered as far as it can be."""
    subsets = (subset for count in range(len(ladders) + 1) for subset in itertools.combinations(ladders, count))
    chosen = next(s for s in subsets if _excess_bytes(run, _merged(size, *(ladder[-1] for ladder in s))) <= 0)
    change = _merged(size, *(ladder[-1] for ladder in chosen))
    for ladder in chosen:
        change |= next(step for step in ladder if _excess_bytes(run, change | step) <= 0)
    return change


def _merged(*changes: Change) -> Change:
    return {key: value for change in changes for key, value in change.items()}


def _ladders(run: Run) -> list[list[Change]]:
    """For each setting, its values from the mildest on, the settings that cost least speed first."""
    job, layout = run.job, run.job.layout

    def after(key: str, value: str, values: list[str]) -> list[Change]:
        return [{key: later} for later in values[values.index(value) + 1 :]]

    def raised(name: str, most: int, also: Change | None = None) -> list[Change]:
        degrees = [degree for degree in divisors(layout.gpus, most) if degree > getattr(layout, name)]
        return [{f"parallelism.{name}": degree} | _free_replicas(run) | (also or {}) for degree in degrees]

    training, split = job.training, job.scenario.parallelism.layers_per_stage
    return [
        after("training.attention", training.attention, ["unfused", "fused"]),
        after("parallelism.sharding", job.sharding.replace("hybrid", "zero2"), ["none", "zero1", "zero2", "zero3"]),
        [{"parallelism.sequence_parallel": True}],
        [{"parallelism.schedule": "1f1b"}],
        [{"training.micro_batch": size} for size in divisors(training.micro_batch)[-2::-1]],
        [{"training.recompute_layers": None}] * (training.recompute_layers is not None),
        after("training.recompute", training.recompute, ["none", "selective", "full"]),
        raised("ep", getattr(job.model, "experts", 0)),
        raised("tp", min(job.node_gpus, 8)),
        raised("pp", 64, {"parallelism.layers_per_stage": None} if split else None),
        raised("cp", 64),
        [{"training.offload_optimizer": True}],
    ]


def _free_replicas(run: Run) -> Change:
    return {"parallelism.dp": None} if run.scenario.parallelism.dp else {}


def _sizes(run: Run) -> Iterator[Change]:
    """The cluster as it is, then doubled again and again if its wiring can be generated at any size."""
    yield {}
    grows = run.machine.is_generated
    for factor in (2**n for n in range(1, 13) if grows and run.gpus << n <= MAX_GPUS // 8):
        gpus, unit = run.gpus * factor, run.job.layout.dp * factor * run.job.training.micro_batch
        batch = -(-run.job.global_batch // unit) * unit
        grown = {"training.global_batch": batch} if run.job.training.global_batch not in (None, batch) else {}
        yield {"cluster.gpus": gpus} | regridded(run.scenario, gpus) | grown | _free_replicas(run)


def _excess_bytes(run: Run, change: Change) -> float:
    """By how much the changed job overflows its GPUs; infinite if it cannot be laid out."""
    gpus = change.get("cluster.gpus")
    nodes = np.arange(gpus) // run.scenario.cluster.node.gpus if gpus else run.machine.node_of_rank
    try:
        job = Job(run.scenario.set(change), nodes)
        needed = Devices(job).held_to_smallest(memory(job))
    except InputError:
        return np.inf
    return needed.peak_bytes - needed.capacity_bytes
