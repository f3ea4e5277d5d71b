"""What a run costs in money and energy, rented or owned."""

from typing import Any, NamedTuple

import numpy as np

from simulator.catalog.accelerators import Accelerator
from simulator.catalog.tables import table
from simulator.network.network import CORE, FABRIC, NIC_TIER, SWITCH, UPLINKS
from simulator.run.run import Run
from simulator.scenario.planning import Cost
from simulator.studies.goodput import expected_stretch

HOUR_S = 3600.0
# On each basis, the key that holds the price of one GPU.
PRICES = {"rental": "usd_per_gpu_hour", "owned": "usd_per_gpu"}


class Parts(NamedTuple):
    """The fabric's bill of materials. Ports are counted at the speed of the catalog's example port."""

    switches: int
    optics: int
    switch_ports: float
    optic_ports: float
    share: float
    """The job's part of the fabric, where that serves more GPUs than its own."""


def fabric_parts(run: Run) -> Parts:
    """Switches and optics between the nodes, as built: before any fault. What is inside a node comes with it."""
    network = run.machine.intact_network
    outside = np.isin(network.tier, (NIC_TIER, UPLINKS, CORE))
    is_switch = np.zeros(network.vertex_count, dtype=bool)
    is_switch[network.tail[outside]] = True
    is_switch &= network.kind == SWITCH
    # A directed link stands for the end of the cable that it leaves.
    ends = outside | ((network.tier == FABRIC) & is_switch[network.tail])
    tail, cables = network.tail[ends], network.cables[ends]
    ports = network.line_rate[ends] / table("prices")["port"]["bytes_per_s"]
    in_use = np.bincount(tail, ports, network.vertex_count)[is_switch]
    if run.machine.is_generated and len(in_use) and not (network.tier[ends] == FABRIC).any():
        # Empty ports are paid for too.
        in_use = np.maximum(in_use, run.scenario.cluster.fabric.radix * (ports / cables).max())
    share = run.gpus / len(network.accelerators)
    return Parts(len(in_use), int(cables.sum()), float(in_use.sum()), float(ports.sum()), share)


def _example(device: Accelerator, key: str) -> float | None:
    found: float | None = table("prices")["device"].get(device.name, {}).get(key)
    return found


def _node_w_per_gpu(device: Accelerator) -> float | None:
    rated = device.power and device.power * table("prices")["site"]["node_power_over_devices"]
    return _example(device, "node_w_per_gpu") or rated


def _mean_over_gpus(run: Run, figures: list[float | None]) -> float | None:
    """From a figure for each type of device; None if any is unknown."""
    known = [figure for figure in figures if figure is not None]
    return float(np.average(known, weights=list(run.devices.values()))) if len(known) == len(figures) else None


def _price(run: Run, given: Cost, key: str) -> float | None:
    own: float | None = getattr(given, key)
    return _mean_over_gpus(run, [_example(device, key) for device in run.devices]) if own is None else own


def _site(given: Cost, key: str) -> float:
    own = getattr(given, key)
    return float(table("prices")["site"][key] if own is None else own)


def _fabric_totals(parts: Parts, per_switch: float | None, per_optic: float | None, unit: str) -> dict[str, float]:
    """The job's share of the switches' and the optics' dollars or watts."""
    port = table("prices")["port"]
    switches = parts.switch_ports * port[f"switch_{unit}"] if per_switch is None else parts.switches * per_switch
    optics = parts.optic_ports * port[f"optic_{unit}"] if per_optic is None else parts.optics * per_optic
    return {"switches": switches * parts.share, "optics": optics * parts.share}


def _times(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first * second


def _power(run: Run, given: Cost, parts: Parts) -> dict[str, Any]:
    node_gpus = run.machine.node_gpus
    w_per_gpu = _mean_over_gpus(run, [_node_w_per_gpu(device) for device in run.devices])
    w_per_gpu = given.node_power / node_gpus if given.node_power else w_per_gpu
    network_w = sum(_fabric_totals(parts, given.switch_power, given.optic_power, "w").values())
    pue = _site(given, "pue")
    return {
        "node_kw": _times(w_per_gpu, node_gpus / 1e3),
        "network_kw": network_w / 1e3,
        "pue": pue,
        "total_kw": w_per_gpu and (w_per_gpu * run.gpus + network_w) * pue / 1e3,
    }


def _owned(run: Run, given: Cost, parts: Parts, total_kw: float | None) -> dict[str, Any]:
    usd_per_gpu = _price(run, given, "usd_per_gpu")
    bill = {
        "devices": _times(usd_per_gpu, run.gpus + given.spare_gpus),
        **_fabric_totals(parts, given.usd_per_switch, given.usd_per_optic, "usd"),
    }
    purchase = None if usd_per_gpu is None else sum(usd or 0.0 for usd in bill.values())
    written_off = _times(purchase, HOUR_S / (given.lifetime * given.utilization))
    electricity = _times(total_kw, _site(given, "usd_per_kwh"))
    return {
        "usd_per_gpu": usd_per_gpu,
        "purchase_usd": purchase,
        "purchase_parts_usd": bill,
        "electricity_usd_per_hour": electricity,
        "usd_per_hour": None if written_off is None or electricity is None else written_off + electricity,
    }


def _basis(given: Cost) -> str:
    only_bought = given.usd_per_gpu is not None and given.usd_per_gpu_hour is None
    return given.basis or ("owned" if only_bought else "rental")


def cost(run: Run, prices: Cost | None = None) -> dict[str, Any]:
    """GPU-hours, dollars and energy, with None where there is no price, power rating or length of run.

    `usd_per_step` is for one undisturbed step. Every other figure includes failures and checkpoints.
    `prices` takes the place of the scenario's `cost` section.
    """
    given, parts, step_h = prices or run.scenario.cost, fabric_parts(run), run.step.time_s / HOUR_S
    power, paid_gpus = _power(run, given, parts), run.gpus + given.spare_gpus
    rent = _price(run, given, "usd_per_gpu_hour")
    rental = {"usd_per_gpu_hour": rent, "usd_per_hour": _times(rent, paid_gpus)}
    bases: dict[str, dict[str, Any]] = {"rental": rental, "owned": _owned(run, given, parts, power["total_kw"])}
    stretch = expected_stretch(run)
    useful_h = _times(run.training_steps, step_h)
    billed_h = _times(useful_h, stretch)
    hours_per_million = _times(stretch, 1e6 / HOUR_S)
    for name, each in bases.items():
        each["example_prices"] = table("prices")["date"] if getattr(given, PRICES[name]) is None else None
        per_million = _times(each["usd_per_hour"], hours_per_million)
        each["usd_per_step"] = _times(each["usd_per_hour"], step_h)
        each["usd_per_million_tokens"] = _times(per_million, run.tokens_per_s and 1 / run.tokens_per_s)
        each["usd_per_million_samples"] = _times(per_million, 1 / run.samples_per_s)
        each["usd"] = _times(each["usd_per_hour"], billed_h)
    basis = _basis(given)
    leading = ("usd", "usd_per_hour", "usd_per_step", "usd_per_million_tokens", "usd_per_million_samples")
    return {
        "basis": basis,
        "example_prices": bases[basis]["example_prices"],
        **{key: bases[basis][key] for key in leading},
        "gpu_hours_billed": _times(billed_h, paid_gpus),
        "gpu_hours_useful": _times(useful_h, run.gpus),
        **bases,
        "switches": parts.switches,
        "optics": parts.optics,
        "power": power,
        "energy_mwh": _times(power["total_kw"], billed_h and billed_h / 1e3),
    }
