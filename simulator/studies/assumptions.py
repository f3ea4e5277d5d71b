"""The assumptions on which a run's answer depends most. Their weights take no further simulation."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from simulator.catalog.constants import Constants
from simulator.catalog.models import Measured
from simulator.run.run import Run
from simulator.studies.cost import PRICES
from simulator.studies.goodput import expected_stretch
from simulator.topology.edges import TIERS
from simulator.workload.layout import TRAFFIC

SHOWN = 3
# How far off each input may well be, as a share. Quotes for one GPU differ by a third or more either way.
SPEED_DOUBT = 0.1
OVERLAP_DOUBT = 0.25
PRICE_DOUBT = 0.3
# Of ByteDance's large jobs, this share ran at least 10% slow (arXiv:2505.05713).
LAGGING_JOBS = 0.425

# The share by which the time or the cost may move, and the sentence.
Weighed = tuple[float, str]


def weightiest_assumptions(run: Run, bottlenecks: Sequence[Mapping[str, Any]], cost: Mapping[str, Any]) -> list[str]:
    """Sentences, the weightiest first."""
    saved = {row["resource"]: row["saved_s"] / run.step.time_s for row in bottlenecks}
    weighed = [*_speeds(run, saved), *_overlap(run), *_failures(run), *_prices(cost)]
    return [sentence for weight, sentence in sorted(weighed, key=lambda each: -each[0])[:SHOWN] if weight >= 0.005]


def _speeds(run: Run, saved: Mapping[str, float]) -> Iterator[Weighed]:
    def added(*resources: str) -> float:
        """If doubling saves a share of the step, the resource sets the pace of twice that share."""
        return SPEED_DOUBT * min(2 * sum(saved.get(resource, 0.0) for resource in resources), 1.0)

    kernels, links, doubt = added("compute", "memory_bandwidth"), added(*TIERS), f"{SPEED_DOUBT:.0%} slower"
    yield kernels, f"Kernels run {_kernel_speed(run)}: {doubt} adds about {kernels:.0%} to the step."
    yield links, f"Links carry their usual payload: {doubt} adds about {links:.0%} to the step."
    yield added("input"), f"The loader keeps its rate: {doubt} adds about {added('input'):.0%} to the step."
    if run.gpus > 1 and not run.scenario.faults.slows_gpus:
        yield LAGGING_JOBS * kernels, f"No GPU is faulty: a single one {doubt} adds up to {kernels:.0%} to the step."


def _kernel_speed(run: Run) -> str:
    if isinstance(run.scenario.model, Measured):
        return "as you measured"
    device = run.job.accelerator
    constant = Constants(run.scenario.profile).of("device", device.name, device.family).source("matmul")
    if (owner := constant.removeprefix("device.").removesuffix(".matmul")) in (device.name, device.family):
        return "at their fitted speeds"
    return f"as efficiently as those of {'a typical GPU' if owner == 'default' else owner}, for want of their own fit"


def _overlap(run: Run) -> Iterator[Weighed]:
    step = run.step
    alone_s = sum(
        share * runs * binding.collective.repeats * max(plan.time_alone_s(step.capacities) for plan in binding.plans)
        for (binding, runs), share in zip(step.collectives, step.gpu_shares, strict=True)
    )
    exposed_s = sum(step.breakdown_s[activity] for activity in (*dict.fromkeys(TRAFFIC.values()), "interference"))
    # Time spent waiting for data would take up traffic at no cost.
    hidden = (alone_s - exposed_s - step.breakdown_s["input"]) / step.time_s
    if run.scenario.training.overlap:
        yield (
            OVERLAP_DOUBT * hidden,
            f"Traffic overlaps compute: if it did not, the step would grow by about {hidden:.0%}.",
        )


def _failures(run: Run) -> Iterator[Weighed]:
    given, now, doubled = run.scenario.reliability, expected_stretch(run), expected_stretch(run, failure_rate=2.0)
    if run.training_steps and now and doubled:
        whose = "Llama 3's" if given.failures_per_1000_node_days is None and not given.node_mtbf else "the given"
        added = doubled / now - 1
        yield added, f"Nodes fail at {whose} rate: twice that adds {added:.0%} to the run."


def _prices(cost: Mapping[str, Any]) -> Iterator[Weighed]:
    if cost["example_prices"] and cost["usd_per_hour"] is not None:
        key = PRICES[cost["basis"]]
        yield PRICE_DOUBT, f"Prices are examples from {cost['example_prices']}: give yours as cost.{key}."
