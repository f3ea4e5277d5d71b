"""The figures that sweeps and searches give for each run."""

from collections.abc import Iterable
from typing import Any

from simulator.run.run import Run
from simulator.studies.cost import cost
from simulator.studies.goodput import expected_time_s

Row = dict[str, Any]

# Layouts of one job share most of the model's error, so only a lead under this is in doubt.
LAYOUT_TIE = 0.03
COSTS = ("usd_per_step", "usd_per_million_tokens", "usd_per_million_samples", "usd", "energy_mwh")
FIGURES = (
    "step_time_s",
    "fits",
    "samples_per_s",
    "tokens_per_s",
    "mfu",
    "peak_bytes",
    "headroom_bytes",
    "global_batch",
    "training_time_s",
    "expected_time_s",
    *COSTS,
    "example_prices",
    "breakdown_s",
)


def work_unit(rows: Iterable[Row]) -> str:
    """What throughput is compared in: tokens if all the rows have them, since samples may differ in length."""
    return "tokens" if all(row["tokens_per_s"] for row in rows) else "samples"


def figures(run: Run) -> Row:
    """A value for each of `FIGURES`."""
    memory, costs = run.memory, cost(run)
    return {
        "step_time_s": run.step.time_s,
        "fits": memory.fits,
        "samples_per_s": run.samples_per_s,
        "tokens_per_s": run.tokens_per_s,
        "mfu": run.mfu,
        "peak_bytes": memory.peak_bytes,
        "headroom_bytes": memory.capacity_bytes - memory.peak_bytes,
        "global_batch": run.job.global_batch,
        "training_time_s": run.training_time_s,
        "expected_time_s": expected_time_s(run),
        **{key: costs[key] for key in (*COSTS, "example_prices")},
        "breakdown_s": run.step.breakdown_s,
    }
