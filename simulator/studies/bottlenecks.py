"""What limits a step, as a measured counterfactual: double each resource and simulate again."""

from functools import cache
from typing import Any

from simulator.catalog.models import Measured
from simulator.network.capacity import Capacities
from simulator.network.network import CORE
from simulator.run.run import Run
from simulator.run.survey import bisection_of, describe_bisection
from simulator.studies.turning import turning_factor

TOLERANCE = 0.01
# The links are tried at up to 2**_OCTAVES times their speed, and down to its inverse. The fastest stands for unlimited.
_OCTAVES, _HALVINGS, _RESOLUTION = 12.0, 10, 1.02


def resources_used(run: Run) -> list[str]:
    """The resources whose doubling could change anything."""
    training, tiers = run.scenario.training, run.traffic.tiers_used()
    used = {
        "compute": True,
        "memory_bandwidth": not isinstance(run.scenario.model, Measured),
        "input": training.loader is not None,
        "latency": bool(tiers),
        "pcie": training.offload_optimizer,
    }
    return list(dict.fromkeys([*(name for name, is_used in used.items() if is_used), *tiers]))


def bottlenecks(run: Run) -> list[dict[str, Any]]:
    """Each resource with the time that doubling it saves, largest first."""
    rows = []
    for resource in resources_used(run):
        doubled = {resource: 2.0}
        saved_s = 0.0 if _is_spare(run, doubled) else run.step.time_s - run.simulator.step(doubled).time_s
        rows.append({"resource": resource, "saved_s": saved_s if abs(saved_s) > 1e-9 * run.step.time_s else 0.0})
    return sorted(rows, key=lambda row: -row["saved_s"])


def _is_spare(run: Run, what_if: dict[str, float]) -> bool:
    """Whether the step would repeat itself: only links that are never full change, and no collective's price does."""
    network = run.machine.network
    faster = network.tier_speedups(what_if)[network.tier] > 1
    if not faster.any() or run.scenario.training.offload_optimizer or run.traffic.full_seconds()[faster].any():
        return False
    return run.simulator.plans(what_if) == [binding.plans for binding, _ in run.step.collectives]


def core_follows_uplinks(run: Run) -> bool:
    """Whether making the leaf uplinks faster does the same to the tiers above them, as it does in a tree."""
    network = run.machine.network
    return bool((network.tier == CORE).any() and network.tier_speedups({"uplinks": 2.0})[CORE] > 1)


def between_switches(run: Run) -> tuple[str, ...]:
    """The resources that together speed up each link between switches once."""
    return ("uplinks", "fabric") if core_follows_uplinks(run) else ("uplinks", "core", "fabric")


def bisection_resources(run: Run) -> list[str]:
    """The outermost tiers of links that the step uses: those that one would thin out to save on the bisection."""
    used = run.traffic.tiers_used()
    for tiers in (between_switches(run), ("nic",), ("scale_up", "pcie")):
        if chosen := [tier for tier in tiers if tier in used]:
            return chosen
    return []


def least_bisection(run: Run, tolerance: float = TOLERANCE) -> dict[str, Any] | None:
    """The least bisection bandwidth at which the step is within `tolerance` of its time with no limit there.

    The links of `bisection_resources` are scaled together and the step simulated again, until the factor is known
    to 2%. The answer is itself a simulated point, which `set` reproduces. None if the step sends nothing.
    """
    if not (resources := bisection_resources(run)):
        return None

    @cache
    def scaled(factor: float) -> tuple[float, Capacities]:
        step = run.step if factor == 1 else run.simulator.step(dict.fromkeys(resources, factor))
        return step.time_s, step.capacities

    unlimited_s, _ = scaled(2**_OCTAVES)
    factor = turning_factor(lambda f: scaled(f)[0] < unlimited_s * (1 + tolerance), -_OCTAVES, _OCTAVES, _HALVINGS)
    enough_s, capacities = scaled(factor)
    return describe_bisection(bisection_of(run.machine, capacities)) | {
        "tolerance": tolerance,
        "resources": resources,
        "factor": factor,
        "less_may_do": factor < _RESOLUTION * 2**-_OCTAVES,
        "step_time_s": enough_s,
        "unlimited_step_time_s": unlimited_s,
        "set": run.scenario.changes_to_speed_up(dict.fromkeys(resources, factor)),
    }
