"""The sizes that a job can take, and a scenario on another number of GPUs."""

import math
from typing import Any

from simulator.run.machine import machine_for
from simulator.scenario.scenario import Scenario
from simulator.topology.build import generated_gpus


def divisors(total: int, most: float = math.inf) -> list[int]:
    """In rising order.

    >>> divisors(96, most=12)
    [1, 2, 3, 4, 6, 8, 12]
    """
    small = [d for d in range(1, int(min(math.isqrt(total), most)) + 1) if total % d == 0]
    return sorted(d for d in {*small, *(total // d for d in small)} if d <= most)


def own_gpus(scenario: Scenario) -> int:
    """How many GPUs the scenario's job has."""
    cluster = scenario.cluster
    return generated_gpus(cluster) if cluster.gpus or not scenario.is_on_graph else machine_for(scenario).gpus


def own_batch(scenario: Scenario, gpus: int) -> int:
    """The scenario's global batch on that many GPUs: if it gives none, one micro-batch for each replica."""
    given, training = scenario.parallelism, scenario.training
    return training.global_batch or max(gpus // (given.tp * given.cp * given.pp), 1) * training.micro_batch


def regridded(scenario: Scenario, gpus: int) -> dict[str, Any]:
    """A torus or mesh of another size keeps its number of axes, and takes the squarest shape that holds it."""
    cluster, shape = scenario.cluster, scenario.cluster.fabric.shape
    if not shape or scenario.is_on_graph or cluster.fabric.kind not in ("torus", "mesh"):
        return {}
    if gpus in (cluster.gpus, math.prod(shape) * cluster.node.gpus):
        return {}
    return {"cluster.fabric.shape": None, "cluster.fabric.dimensions": len(shape)}


def resized(scenario: Scenario, gpus: int) -> dict[str, Any]:
    """The dotted keys that run the same global batch on that many GPUs."""
    batch = own_batch(scenario, own_gpus(scenario))
    implied = {} if scenario.training.global_batch else {"training.global_batch": batch}
    return {"cluster.gpus": gpus} | regridded(scenario, gpus) | implied
