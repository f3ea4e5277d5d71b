"""The lines of a run's report that look past one step: time to train, failures, cost and power."""

from rich.text import Text

from simulator.report.words import Data, dollars, failures_show, plain, span, watt_hours, watts
from simulator.studies.cost import PRICES
from simulator.units import counted, format_count, format_size, format_time


def plan_lines(run: Data) -> list[tuple[str, object]]:
    """Labelled lines, empty where there is nothing to say."""
    return [
        ("Training", run["training_steps"] and _training(run)),
        ("Finish", run["expected_time_s"] and _finish(run["reliability"])),
        ("Sooner", run["sooner"] and _sooner(run["sooner"])),
        ("Goodput", _goodput(run)),
        ("Cost", _cost(run)),
        ("Power", _power(run["cost"])),
        ("Assumes", Text("\n".join(map(plain, run["assumptions"])))),
    ]


def _training(run: Data) -> str:
    undisturbed = f"{counted(run['training_steps'], 'step')} in {format_time(run['training_time_s'])}"
    if run["expected_time_s"] is None:
        return f"{undisturbed}, were there no failures"
    disturbed = f", or {format_time(run['expected_time_s'])} with failures" * failures_show(run)
    return f"{undisturbed}{disturbed}; 80% range {span(run['expected_time_range_s'])}"


def _finish(given: Data) -> str:
    """Dates if the run has a start; else times, where luck makes a difference to them."""
    dates = given["finish_date"]
    median, late = (dates[key] or format_time(given["finish_s"][key]) for key in ("median", "p90"))
    if not given["mtbf_s"] or (median == late and not dates["median"]):
        return dates["median"] or ""
    return f"median {median}, 90th percentile {late}, by the luck of failures alone"


def _sooner(sooner: Data) -> str:
    days, gpus = round(sooner["time_s"] / 86400), counted(sooner["gpus_at_this_rate"], "GPU")
    return f"{days} days would take {gpus} at this efficiency. To simulate it: sweep --deadline {days}d"


def _goodput(run: Data) -> str:
    given = run["reliability"]
    interval_s, best_s = given["checkpoint_interval_s"], given["best_interval_s"]
    if interval_s is None or (interval_s == best_s and interval_s >= (run["training_time_s"] or float("inf"))):
        return ""
    failures = f"a failure every {format_time(given['mtbf_s'])}" if given["mtbf_s"] else "no failures"
    best = "best" if best_s == interval_s else best_s and f"best {format_time(best_s)}"
    saving = f"{format_size(given['checkpoint_bytes'])} saved in {format_time(given['checkpoint_time_s'])}"
    return f"{given['goodput']:.1%}: {failures}; {saving} every {format_time(interval_s)}" + (
        f" ({best})" if best else ""
    )


def _cost(run: Data) -> str:
    """On the basis that leads, then on the other."""
    if not run["reliability"]["goodput"]:
        return ""
    cost, unit = run["cost"], "tokens" if run["tokens_per_s"] else "samples"
    basis, other = sorted(PRICES, key=lambda name: name != cost["basis"])
    hours = cost["gpu_hours_billed"] and f"{format_count(cost['gpu_hours_billed'])} GPU-hours"
    if leading := _priced(cost, basis):
        leading += f" ({dollars(cost[f'usd_per_million_{unit}'])} per 1M {unit})"
    else:
        leading = f"for a price, give cost.{PRICES[basis] if cost[basis][PRICES[basis]] is None else 'node_power'}"
    if (second := _priced(cost, other)) and cost[other]["example_prices"] and not cost["example_prices"]:
        second += " (example prices)"
    return "; ".join(filter(None, (hours, leading, second)))


def _priced(cost: Data, basis: str) -> str:
    """For the whole run or, if that has no length, for an hour."""
    key, per = ("usd", "") if cost["gpu_hours_billed"] else ("usd_per_hour", "/h")
    if (usd := cost[basis][key]) is None:
        return ""
    if basis == "rental":
        return f"{dollars(usd)}{per} rented at {dollars(cost[basis]['usd_per_gpu_hour'])}/GPU-h"
    return f"{dollars(usd)}{per} owned, in write-off and power"


def _power(cost: Data) -> str:
    power = cost["power"]
    if power["total_kw"] is None:
        return ""
    network = f" with {counted(cost['switches'], 'switch')}" if cost["switches"] else ""
    energy = f"; {watt_hours(cost['energy_mwh'])}" if cost["energy_mwh"] else ""
    return (
        f"{watts(power['node_kw'])} a node; {watts(power['total_kw'])} in all{network} at PUE {power['pue']:g}{energy}"
    )
