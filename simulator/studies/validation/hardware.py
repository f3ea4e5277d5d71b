"""The words in which tables of measurements describe a cluster, as the `cluster` of a scenario."""

import math
from typing import Any

from simulator.catalog.accelerators import Accelerator
from simulator.catalog.links import catalog_link, known_link
from simulator.catalog.tables import table
from simulator.errors import InputError
from simulator.fields import fold, look_up
from simulator.topology.nodes import INTERCONNECTS

_WIRINGS = {name: name for name in INTERCONNECTS} | {
    "nvlink": "nvswitch",
    "nvlink-mesh": "full-mesh",
    "xgmi-mesh": "full-mesh",
    "roce-mesh": "full-mesh",
    "nvlink-cube-mesh": "cube-mesh",
    "ici": "torus",
    "neuronlink": "torus",
    **{f"pcie{generation}": "pcie" for generation in range(3, 7)},
}
_FAMILIES = {name: name for name in ("infiniband", "roce", "efa", "tcp", "slingshot", "omnipath", "dcn")} | {
    "ib": "infiniband",
    "ethernet": "tcp",
    "omni-path": "omnipath",
}
# The usual NIC of a server, by its PCIe generation.
_USUAL_GBPS = {"pcie3": 100, "pcie4": 200, "pcie6": 800}
# Chips per host, and which axes of a slice wrap around.
_SLICES = {"tpu-v5e": (8, "axis-of-16"), "tpu-v6e": (8, "axis-of-16")}
_FULL_SERVER = {"nvswitch": 8, "cube-mesh": 8, "full-mesh": 4}


def table_cluster(
    accelerator: str,
    gpus: int,
    gpus_per_node: int,
    intra_node: str | None,
    inter_node: str | None,
    nics: int | None,
    nic_gbps: float | None,
    added_latency_ms: float = 0,
) -> dict[str, Any]:
    """A cluster on a non-blocking fabric. What is empty or None takes the value usual for that device.

    `gpus_per_node` counts the GPUs in use and `nics` the NICs installed. `nic_gbps` is the rate of one NIC or,
    where `nics` is None, of all a node's NICs together.

    >>> table_cluster("a100-sxm-80gb", 64, 8, "nvswitch", "infiniband", None, 800)["node"]["nics"]
    4
    """
    device = Accelerator.model_validate(look_up(accelerator, {name: name for name in table("accelerators")}, "device"))
    node: dict[str, Any] = {"accelerator": device.name, "gpus": gpus_per_node}
    wiring = device.interconnect
    if intra_node and fold(intra_node) != "none":
        wiring = node["interconnect"] = look_up(intra_node, _WIRINGS, "intra_node")  # type: ignore[assignment]
        if wiring == "pcie" and known_link(intra_node):
            node["host_link"] = fold(intra_node)
    if wiring == "pcie" and node.get("host_link", device.host_link) == "pcie3" and gpus_per_node > 2:
        # The CPUs of that time had too few lanes to go without switches.
        node["gpus_per_switch"] = 2 if device.peer_to_peer else 1
    if device.family == "tpu":
        node["wraparound"] = _SLICES.get(device.name, (4, "whole-cubes"))[1]
    if gpus <= gpus_per_node:
        return {"gpus": gpus, "node": node}

    if nic_gbps == 0:
        raise InputError("the network's rate is 0, but there are several nodes. Give it, or leave the cell empty.")
    link = _fabric_link(device, inter_node)
    if nics is None:
        nics, nic_gbps = _usual_nics(device, gpus_per_node, link, nic_gbps)
    elif device.host_link != "nvlink-c2c":
        # Only the NICs beside the GPUs in use carry traffic.
        full = 8 if device.interconnect == "full-mesh" else _FULL_SERVER.get(wiring, 1)
        nics = math.ceil(nics * gpus_per_node / max(full, gpus_per_node))
    rate = nic_gbps or _usual_gbps(device, link)
    if link == "roce" and rate == 200 and fold(intra_node) in ("nvlink-mesh", "mi250x"):
        # Tables file Slingshot under RoCE. Ethernet at 200G on these nodes is an HPE Cray machine.
        link = "slingshot"
    fabric = {
        "link": {"base": _nearest_link(device, link, rate), "bandwidth": f"{rate} Gb/s"},
        "rail_optimized": wiring != "torus",
        "rails": min(nics, 8),
        "added_latency": f"{added_latency_ms} ms",
    }
    return {"gpus": gpus, "node": node | {"nics": nics}, "fabric": fabric}


def _fabric_link(device: Accelerator, inter_node: str | None) -> str:
    """A catalog link, or a family of them."""
    if not inter_node:
        return {"tpu": "dcn", "trainium": "efa", "gaudi": "roce"}.get(device.family, "infiniband")
    if fold(inter_node) == "none":
        raise InputError("inter_node is `none`, but there are several nodes. Name their network.")
    return fold(inter_node) if known_link(inter_node) else look_up(inter_node, _FAMILIES, "inter_node")


def _usual_gbps(device: Accelerator, link: str) -> float:
    if named := known_link(link):
        return named.bandwidth * 8e-9
    if device.family == "gaudi" and device.scale_up_link:
        return catalog_link(device.scale_up_link).bandwidth * 8e-9
    if link == "efa":
        return 400 if device.family == "blackwell" else 100
    return {"tcp": 25, "omnipath": 100, "slingshot": 200}.get(link) or _USUAL_GBPS.get(device.host_link, 400)


def _usual_nics(device: Accelerator, gpus: int, link: str, node_gbps: float | None) -> tuple[int, float]:
    """How many NICs a node has and the rate of each, from their total if that is known."""
    usual = _usual_gbps(device, link)
    if link == "dcn":
        nics = math.ceil(gpus / _SLICES.get(device.name, (4,))[0])
    elif link == "tcp":
        nics = 1
    elif node_gbps is None:
        nics = gpus * (3 if device.family == "gaudi" else 1)
    else:
        nics = max(round(node_gbps / usual), 1)
    return nics, usual if node_gbps is None else node_gbps / nics


def _nearest_link(device: Accelerator, link: str, gbps: float) -> str:
    """The catalog link of that family that is nearest in rate."""
    if known_link(link):
        return link
    if link == "efa" and gbps <= 100:
        # Three generations of EFA have 100G ports, and each came with one generation of GPU.
        return {"volta": "efa-v0", "ampere": "efa-v1"}.get(device.family, "efa-v2")
    names = [name for name, figures in table("links").items() if figures["family"] == link]
    return min(names, key=lambda name: abs(math.log(catalog_link(name).bandwidth * 8e-9 / gbps)))
