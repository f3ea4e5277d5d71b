"""The words that every kind of report uses for a run's figures."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from simulator.studies.spelling import spelled
from simulator.units import counted, format_bandwidth, format_count, format_memory, format_size, format_time

Data = Mapping[str, Any]

ACTIVITIES = {
    "forward": "forward",
    "backward": "backward",
    "optimizer": "optimizer",
    "offload": "offload copies",
    "tp": "tensor-parallel traffic",
    "cp": "context-parallel traffic",
    "ep": "expert all-to-all",
    "dp": "data-parallel traffic",
    "pp": "pipeline sends",
    "interference": "compute slowed by traffic",
    "stragglers": "waiting for the slowest GPU",
    "bubble": "pipeline bubble",
    "input": "waiting for data",
}
RESOURCES = {
    "compute": "compute",
    "memory_bandwidth": "memory bandwidth",
    "input": "the data loader",
    "latency": "network latency",
    "scale_up": "the links inside a node",
    "pcie": "PCIe",
    "nic": "the NICs",
    "uplinks": "the leaf uplinks",
    "core": "the core links",
    "fabric": "the torus or mesh links",
}
# A saving under this share of the step is not worth acting on.
NEGLIGIBLE = 0.01
# A bubble over this share of the step is the layout's fault, whatever faster hardware would save.
LARGE_BUBBLE = 0.3
# Less free memory than this share is within the error of the memory model.
TIGHT_FIT = 0.03
NOT_MODELLED = "Flows share links max-min fairly. PFC pauses, incast and other packet-level effects are not modelled."


def plain(text: object) -> str:
    """A user's text with nothing that a terminal would act on."""
    return "".join(character if character.isprintable() else " " for character in str(text))


def percent(share: float | None, sign: str = "") -> str:
    """To a tenth of a per cent.

    >>> percent(0.1234), percent(-1e-9, "+"), percent(None)
    ('12.3%', '+0.0%', '')
    """
    return "" if share is None else f"{share:{sign}z,.1%}"


def dollars(usd: float) -> str:
    """Three significant figures.

    >>> dollars(12_893_361), dollars(377.6), dollars(0.004218), dollars(0)
    ('$12.9M', '$378', '$0.00422', '$0')
    """
    return f"${format_count(usd)}" if usd else "$0"


def watts(kilowatts: float) -> str:
    """Power in its natural unit.

    >>> watts(0.81), watts(10.2), watts(29_400)
    ('810 W', '10.2 kW', '29.4 MW')
    """
    return _si(kilowatts * 1e3, "W")


def watt_hours(megawatt_hours: float) -> str:
    """Energy, in MWh unless it is small."""
    return f"{megawatt_hours:,.0f} MWh" if megawatt_hours >= 100 else _si(megawatt_hours * 1e6, "Wh")


def _si(value: float, unit: str) -> str:
    return format_size(value).removesuffix("B") + unit


def is_tight(peak_bytes: float, capacity_bytes: float) -> bool:
    return (1 - TIGHT_FIT) * capacity_bytes < peak_bytes <= capacity_bytes


def unit_price(row: Data) -> tuple[str, float | None]:
    """The unit in which a row's cost is quoted, and the price of a million."""
    unit = "tokens" if row["tokens_per_s"] else "samples"
    return unit, row[f"usd_per_million_{unit}"]


def set_flags(changes: Data) -> str:
    """Dotted keys as options to paste.

    >>> set_flags({"training.recompute": "full", "parallelism.dp": None})
    '--set training.recompute=full --set parallelism.dp=null'
    """
    return " ".join(f"--set {shlex.quote(f'{key}={spelled(value)}')}" for key, value in changes.items())


def verdict(run: Data) -> str:
    """The answer in a sentence or two. If the job does not fit, that comes first."""
    name, memory = run["name"] or run["model"]["name"], run["memory"]
    step = f"{format_time(run['step_time_s'])} a step"
    if not memory["fits"]:
        change = memory["change_that_fits"]
        fix = f"It fits with {set_flags(change)}" if change else "No change of layout or size makes it fit."
        needs = f"{format_memory(memory['peak_bytes'])} per GPU and has {format_memory(memory['capacity_bytes'])}"
        return f"{name} does not fit in memory: it needs {needs}. {fix}"
    mfu = "" if run["mfu"] is None else f" at {run['mfu']:.0%} MFU"
    return f"{name} takes {step}{mfu}{_whole_run(run)}. {_limit(run)}"


def _limit(run: Data) -> str:
    if (bubble := run["breakdown_s"]["bubble"] / run["step_time_s"]) > LARGE_BUBBLE:
        return f"Its pipeline is idle for {bubble:.0%} of the step: try more micro-batches, or `simulate search`."
    return f"It is limited most by {RESOURCES[run['bottlenecks'][0]['resource']]}."


def _whole_run(run: Data) -> str:
    time_s, usd = run["expected_time_s"], run["cost"]["usd"]
    if not run["reliability"]["goodput"]:
        return ", but fails too often ever to finish"
    price = "" if usd is None else f" and {dollars(usd)}"
    return f": {format_time(time_s)}{price} to train{', failures included' * failures_show(run)}" if time_s else ""


def failures_show(run: Data) -> bool:
    """Whether failures and checkpoints change the time to train as it is printed."""
    return format_time(run["expected_time_s"]) != format_time(run["training_time_s"])


def span(range_s: Sequence[float]) -> str:
    """A range of times, with its unit once if both ends have the same.

    >>> span([32.4, 41.2]), span([0.744, 1.23])
    ('32.4 to 41.2 s', '744 ms to 1.23 s')
    """
    low, high = map(format_time, range_s)
    return f"{low.removesuffix(high[high.index(' ') :])} to {high}"


def layout(given: Data, *, micro_batch: bool = False) -> str:
    """How a job is split, in one line, with its precision and framework if those are given.

    >>> layout({"tp": 8, "cp": 1, "pp": 4, "dp": 2, "ep": 1, "sharding": "zero1", "schedule": "interleaved",
    ...     "virtual_stages": 5, "micro_batch": 1, "recompute": "none"}, micro_batch=True)
    'tp 8 x pp 4 x dp 2, zero1, interleaved x5, micro-batch 1'
    """
    parts = [
        " x ".join(f"{name} {given[name]}" for name in ("tp", "cp", "pp", "dp") if given[name] > 1 or name == "dp"),
        given["ep"] > 1 and f"ep {given['ep']}",
        given["sharding"] != "none" and given["sharding"],
        schedule(given),
        micro_batch and f"micro-batch {given['micro_batch']}",
        given.get("precision"),
        given["recompute"] != "none" and f"{given['recompute']} recompute{_recomputed_layers(given)}",
        given.get("framework"),
    ]
    return ", ".join(part for part in parts if part)


def _recomputed_layers(layout: Data) -> str:
    layers = layout.get("recompute_layers")
    return "" if layers is None else f" of {counted(layers, 'layer')} a chunk"


def schedule(layout: Data) -> str:
    chunks = f" x{layout['virtual_stages']}" * (layout["virtual_stages"] > 1)
    return f"{layout['schedule']}{chunks}" if layout["pp"] > 1 else ""


def model(run: Data) -> str:
    given = run["model"]
    others = [
        f"{format_count(given[key])} {word}"
        for key, word in (("active_parameters", "active"), ("trained_parameters", "trained"))
        if given[key] != given["parameters"]
    ]
    left_out = [f"without {given['left_out']}"] if given["left_out"] else []
    return ", ".join([given["name"], f"{format_count(given['parameters'])} parameters", *others, *left_out])


def bisection(figures: Data) -> str:
    bound = f"best cut found; at least {format_bandwidth(figures['lower_bound_bytes_per_s'])}"
    return f"{format_bandwidth(figures['bytes_per_s'])} ({'exact' if figures['exact'] else bound})"


def bisection_verdict(run: Data) -> str:
    """Whether the outermost links that the step uses hold it up."""
    outermost = run["bisection"]["bottleneck"]
    if not outermost or (share := outermost["saved_s"] / run["step_time_s"]) < NEGLIGIBLE:
        return f"Bisection is not your bottleneck.{' The NICs are.' * (run['bottlenecks'][0]['resource'] == 'nic')}"
    if outermost["resource"] in ("uplinks", "core", "fabric"):
        return f"Bisection limits this job: doubling it saves {share:.0%} of the step."
    return f"Doubling {RESOURCES[outermost['resource']]} saves {share:.0%} of the step; no uplink is used."
