"""Options side by side: which is fastest, which is cheapest, and the price at which that changes."""

from collections.abc import Mapping, Sequence
from typing import Any

from simulator.errors import InputError
from simulator.run.run import Run
from simulator.run.survey import describe_bisection
from simulator.scenario.scenario import Scenario
from simulator.studies.cost import PRICES, cost
from simulator.studies.crossover import crossover
from simulator.studies.goodput import expected_stretch, expected_time_s
from simulator.studies.link_study import sent_per_gpu
from simulator.studies.points import LAYOUT_TIE, Row, work_unit
from simulator.studies.summary import describe_layout
from simulator.studies.uncertainty import step_time_range

# One layout on the same devices has nearly the same error on any network, so a small lead is real.
SAME_JOB_TIE = 0.01
LEVEL = 0.001
_TRIAL_PRICE = 1e3


def comparison(options: Mapping[str, Run | InputError], budget_usd: float | None = None) -> dict[str, Any]:
    """A row for each named run, or for the reason why there is none. One that does not fit in memory wins nothing."""
    runs = {name: run for name, run in options.items() if isinstance(run, Run)}
    rows: list[Row] = [
        _row(name, runs[name]) if name in runs else {"name": name, "fits": False, "error": str(options[name])}
        for name in options
    ]
    able = [row for row in rows if row["fits"] and row["goodput"]]
    unit = work_unit(able)
    rate, per_million = f"{unit}_per_s", f"usd_per_million_{unit}"
    cheapest = {basis: _ranked(able, [row[f"{basis}_{per_million}"] for row in able]) for basis in PRICES}
    for row in able:
        row["speedup"] = row[rate] / able[0][rate]
        for basis, ranked in cheapest.items():
            to_beat, own = next((usd for usd, other in ranked if other is not row), None), row[f"{basis}_{per_million}"]
            row[f"break_even_{PRICES[basis]}"] = _break_even(runs[row["name"]], to_beat, basis, per_million)
            row[f"{basis}_{unit}_in_budget"] = 1e6 * budget_usd / own if budget_usd and own else None
    fastest = _winner(_ranked(able, [1 / (row[rate] * row["goodput"]) for row in able]))
    return {
        "unit": unit,
        "budget_usd": budget_usd,
        "same_network": len({_network(run.scenario) for run in runs.values()}) == 1,
        "same_model": len({row["model"] for row in able}) <= 1,
        "same_device": len({(row["accelerator"], *(row[price] for price in PRICES.values())) for row in able}) <= 1,
        "fastest": fastest,
        "crossover": crossover(runs[fastest["name"]], runs[fastest["runner_up"]]) if fastest else None,
        "cheapest": {basis: _winner(ranked) for basis, ranked in cheapest.items()},
        "rows": rows,
    }


def _network(scenario: Scenario) -> tuple[object, ...]:
    return scenario.cluster.fabric, scenario.cluster.graph, scenario.own_graph


def _row(name: str, run: Run) -> Row:
    stretch, money, sent = expected_stretch(run), cost(run), sent_per_gpu(run)
    totals = ("usd", "usd_per_hour", "usd_per_million_tokens", "usd_per_million_samples")
    return {
        "name": name,
        "model": run.scenario.model.name,
        "gpus": run.gpus,
        "accelerator": " + ".join(device.name for device in run.devices),
        "layout": describe_layout(run),
        "fits": run.memory.fits,
        "peak_bytes": run.memory.peak_bytes,
        "step_time_s": run.step.time_s,
        "step_time_range_s": step_time_range(run)["step_time_range_s"],
        "samples_per_s": run.samples_per_s,
        "tokens_per_s": run.tokens_per_s,
        "mfu": run.mfu,
        "peak_flops_per_s": run.mfu and run.job.accelerator.peak_flops_per_s(run.scenario.training.precision),
        "bisection": describe_bisection(run.bisection),
        "sent_per_gpu_bytes": {tier: sum(by_kind.values()) for tier, by_kind in sent.items()},
        "ep_sent_per_gpu_bytes": {tier: by_kind["ep"] for tier, by_kind in sent.items()},
        "goodput": 1 / stretch if stretch else 0.0,
        "time_to_train_s": expected_time_s(run),
        **{key: money[key] for key in ("switches", "optics", "energy_mwh")},
        "example_prices": money["rental"]["example_prices"] or money["owned"]["example_prices"],
        "total_kw": money["power"]["total_kw"],
        "purchase_usd": money["owned"]["purchase_usd"],
        **{price: money[basis][price] for basis, price in PRICES.items()},
        **{f"{basis}_{key}": money[basis][key] for basis in PRICES for key in totals},
    }


def _ranked(rows: Sequence[Row], figures: Sequence[float | None]) -> list[tuple[float, Row]]:
    """The rows that have a figure, the least first."""
    known = [(figure, row) for figure, row in zip(figures, rows, strict=True) if figure is not None]
    return sorted(known, key=lambda pair: pair[0])


def _winner(ranked: list[tuple[float, Row]]) -> dict[str, Any] | None:
    """`saving` is the share of the runner-up's time or cost that the winner does without.

    `level` names the winner and those that equal it.
    """
    if len(ranked) < 2:
        return None
    (least, winner), (next_least, runner_up) = ranked[:2]
    saving = 1 - least / next_least if next_least else 0.0
    doubt = 1 - winner["step_time_s"] / winner["step_time_range_s"][1]
    if winner["accelerator"] == runner_up["accelerator"]:
        doubt = SAME_JOB_TIE if winner["layout"] == runner_up["layout"] else LAYOUT_TIE
    lead = {"name": winner["name"], "runner_up": runner_up["name"], "saving": saving, "within_error": saving < doubt}
    return lead | {"level": [row["name"] for figure, row in ranked if figure <= least * (1 + LEVEL)]}


def _break_even(run: Run, to_beat: float | None, basis: str, per_million: str) -> float | None:
    """The price of one of its GPUs at which this option costs as much per token as the cheapest of the others."""
    # Cost is linear in that price, so two points give it, even for a device with no price of its own.
    trials = (run.scenario.cost.model_copy(update={PRICES[basis]: price}) for price in (0.0, _TRIAL_PRICE))
    free, dear = (cost(run, prices)[basis][per_million] for prices in trials)
    if to_beat is None or free is None or to_beat < free:
        return None
    return float(_TRIAL_PRICE * (to_beat - free) / (dear - free))
