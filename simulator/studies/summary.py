"""Everything that a run's report says, as plain data."""

import math
from pathlib import Path
from typing import Any

from simulator.run.run import Run
from simulator.run.survey import describe_bisection
from simulator.scenario.scenario import Scenario
from simulator.studies.assumptions import weightiest_assumptions
from simulator.studies.bottlenecks import bisection_resources, bottlenecks
from simulator.studies.cost import cost
from simulator.studies.fitting_in import smallest_change_that_fits
from simulator.studies.goodput import expected_time_s, goodput
from simulator.studies.uncertainty import step_time_range
from simulator.units import counted

SOONER_S = 90 * 86400


def title(scenario: Scenario) -> str:
    """The scenario's name. A name tends to state the model and the cluster, so it is followed by changes to those."""
    cluster, named = scenario.cluster, scenario.origin("name")
    if not (named and named.file):
        return scenario.name
    stated = {
        "model": scenario.model.name,
        "cluster.gpus": counted(cluster.gpus or 0, "GPU"),
        "cluster.node.accelerator": cluster.node.accelerator.name,
        "cluster.topology": Path(cluster.topology or "").name,
    }
    changed = [word for key, word in stated.items() if (origin := scenario.origin(key)) and not origin.file]
    return f"{scenario.name} (now {', '.join(changed)})" if changed else scenario.name


def summarize(run: Run) -> dict[str, Any]:
    """Seconds, bytes and fractions, with None for what does not apply."""
    scenario, job, memory = run.scenario, run.job, run.memory
    limits, money, reliability = bottlenecks(run), cost(run), goodput(run)
    doubt, expected_s = step_time_range(run), expected_time_s(run)
    return {
        "name": title(scenario),
        "gpus": run.gpus,
        "accelerator": job.accelerator.name,
        "devices": [{"accelerator": device.name, "gpus": count} for device, count in run.devices.items()],
        "model": {
            "name": scenario.model.name,
            "parameters": run.parameters,
            "active_parameters": run.active_parameters,
            "trained_parameters": run.trained_parameters,
            "left_out": scenario.model.left_out or None,
        },
        "layout": describe_layout(run),
        "step_time_s": run.step.time_s,
        **doubt,
        "samples_per_s": run.samples_per_s,
        "tokens_per_s": run.tokens_per_s,
        "mfu": run.mfu,
        "scaling_efficiency": run.scaling_efficiency,
        "breakdown_s": run.step.breakdown_s,
        "training_steps": run.training_steps,
        "training_time_s": run.training_time_s,
        "expected_time_s": expected_s,
        "expected_time_range_s": expected_s and [expected_s * s / run.step.time_s for s in doubt["step_time_range_s"]],
        "memory": {
            "peak_bytes": memory.peak_bytes,
            "capacity_bytes": memory.capacity_bytes,
            "fits": memory.fits,
            "parts_bytes": memory.parts,
            "fullest_stage": memory.fullest_stage,
            "stages_bytes": memory.stages,
            "change_that_fits": None if memory.fits else smallest_change_that_fits(run),
        },
        "traffic_bytes": run.traffic.sent_bytes(),
        "collectives": run.traffic.collectives(),
        "bisection": _bisection(run, limits),
        "bottlenecks": limits,
        "faults": _faults(run),
        "sooner": _sooner(run.gpus, expected_s),
        "cost": money,
        "reliability": reliability,
        "assumptions": weightiest_assumptions(run, limits, money),
    }


def _bisection(run: Run, limits: list[dict[str, Any]]) -> dict[str, Any]:
    """With the bytes that cross it, and that one of the step's outermost tiers whose doubling saves most."""
    outermost = bisection_resources(run)
    return describe_bisection(run.bisection) | {
        "traffic_bytes": run.traffic.crossing_bytes(run.bisection.side),
        "bottleneck": next((row for row in limits if row["resource"] in outermost), None),
    }


def _sooner(gpus: int, time_s: float | None) -> dict[str, Any] | None:
    """For a run of over twice `SOONER_S`, the GPUs that would finish in that time if each kept its present rate."""
    if not time_s or time_s <= 2 * SOONER_S:
        return None
    return {"time_s": SOONER_S, "gpus_at_this_rate": math.ceil(gpus * time_s / SOONER_S)}


def _faults(run: Run) -> dict[str, Any] | None:
    healthy_s = run.healthy_step_time_s
    if healthy_s is None:
        return None
    given = [name for name, value in run.scenario.faults if value]
    return {"given": given, "healthy_step_time_s": healthy_s, "slowdown": run.step.time_s / healthy_s}


def describe_layout(run: Run) -> dict[str, Any]:
    job, training = run.job, run.scenario.training
    return {name: getattr(job.layout, name) for name in ("dp", "tp", "pp", "cp", "ep")} | {
        "sharding": job.sharding,
        "schedule": run.scenario.parallelism.schedule_name if job.layout.pp > 1 else None,
        "virtual_stages": job.virtual_stages,
        "layers_per_stage": job.layers_per_chunk,
        "global_batch": job.global_batch,
        "micro_batch": training.micro_batch,
        "micro_batches": job.micro_batches,
        "seq_len": job.seq_len,
        "precision": training.precision,
        "recompute": training.recompute,
        "recompute_layers": training.recompute_layers,
        "framework": training.framework.name,
    }
