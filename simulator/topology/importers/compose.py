"""Files and options to the sections of one topology."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import networkx as nx

from simulator.catalog.accelerators import Accelerator
from simulator.catalog.links import Link
from simulator.catalog.tables import table
from simulator.errors import InputError, blaming
from simulator.fields import fold, look_up
from simulator.files import read_text
from simulator.scenario.cluster import MAX_GPUS
from simulator.topology.importers import ibnetdiscover, nccl_xml, nvidia_smi, slurm, slurm_yaml
from simulator.topology.importers.fabric import fabric_keys, speeds_of
from simulator.topology.importers.found import FoundFabric, FoundNode, Notes, named, usual
from simulator.topology.importers.links import gigabits, link_at
from simulator.topology.importers.pcie import compute_nics, pcie_keys, with_even_nics, with_nics
from simulator.topology.importers.scale_up import scale_up_keys
from simulator.units import counted, parse_bandwidth

MAX_FILE_BYTES = 128 * 2**20
DEFAULT_GPUS_PER_NODE = 8

# Each has a pattern `SIGN` that marks its files, and a function `read`. The vaguest sign comes last.
FORMATS = {
    "NCCL topology XML": nccl_xml,
    "Slurm topology.conf": slurm,
    "Slurm topology.yaml": slurm_yaml,
    "ibnetdiscover": ibnetdiscover,
    "nvidia-smi topo -m": nvidia_smi,
}

_Link = str | dict[str, Any]


@dataclass(frozen=True)
class Composed:
    """The sections of a topology file, with how they came about."""

    sections: dict[str, Any]
    files: list[dict[str, Any]]
    notes: Notes


def compose(paths: Sequence[Path], accelerator: str | None, link: str | None, gpus_per_node: int | None) -> Composed:
    """From a node file, a fabric file, or one of each. The options fill what the files omit."""
    notes = Notes()
    node, fabric, files = _read_files(paths, notes)
    option = _link_option(link) if link else None
    if node:
        node, fabric = _agree_on_nics(node, fabric, notes)
    measured = _measured_speed(node, fabric, notes)
    needs = {
        "--accelerator, such as h100-sxm, since no file names the GPU": not (
            accelerator or (node and node.accelerator)
        ),
        "--link, such as infiniband-ndr, since no file gives the fabric's speed": fabric and not (option or measured),
    }
    if missing := [need for need, applies in needs.items() if applies]:
        raise InputError(f"give {', and '.join(missing)}. `simulate list` has the names.")
    keys = _node_keys(node, fabric, _accelerator(node, accelerator, notes), gpus_per_node, notes)
    sections: dict[str, Any] = {"description": f"Imported from {' and '.join(p.name for p in paths)}", "node": keys}
    chosen = _chosen_link(measured, option, notes)
    if fabric and chosen:
        if len(fabric.hosts) * keys["gpus"] > MAX_GPUS:
            raise InputError(f"{len(fabric.hosts):,} hosts of {keys['gpus']} GPUs are over the limit of {MAX_GPUS:,}.")
        _note_fabric_assumptions(fabric, measured is not None, notes)
        speed = measured[0] if measured else Link.model_validate(chosen).bandwidth
        sections["fabric"] = {"link": chosen, "routing": "adaptive"} | fabric_keys(fabric, keys["nics"], speed, notes)
    elif chosen:
        notes.assumed.append("Jobs of several such nodes run on a rail-optimised fat tree with no oversubscription.")
        sections["fabric"] = {"kind": "fat-tree", "link": chosen}
    else:
        notes.assumed.append("One node alone. Give --link, or a fabric file, to run on several.")
    return Composed(sections, files, notes)


def _read_files(
    paths: Sequence[Path], notes: Notes
) -> tuple[FoundNode | None, FoundFabric | None, list[dict[str, Any]]]:
    if not paths:
        raise InputError(f"give a file to import: {', '.join(FORMATS)}.")
    seen: dict[type, tuple[Path, Any]] = {}
    files = []
    for path in paths:
        text = read_text(path, MAX_FILE_BYTES)
        name = next((name for name, reader in FORMATS.items() if reader.SIGN.search(text)), None)
        if name is None:
            problem = "is none of the formats that can be imported" if text.strip() else "is empty. It should be one of"
            raise InputError(f"{problem}: {', '.join(FORMATS)}.", where=str(path))
        found = FORMATS[name].read(text, path, notes)
        if type(found) in seen:
            what = "a node" if isinstance(found, FoundNode) else "a fabric"
            message = f"describes {what}, as {seen[type(found)][0]} does. Give one node file, one fabric file, or both."
            raise InputError(message, where=str(path))
        seen[type(found)] = path, found
        files.append({"path": str(path), "format": name, "counts": found.counts})
    return seen.get(FoundNode, (None, None))[1], seen.get(FoundFabric, (None, None))[1], files


def _agree_on_nics(node: FoundNode, fabric: FoundFabric | None, notes: Notes) -> tuple[FoundNode, FoundFabric | None]:
    """Keep the NICs that serve GPUs and, if the fabric shows adapters, that have a cable."""
    chosen, cabled = compute_nics(node), fabric.nic_names if fabric else []
    names = [node.nics[j].name for j in chosen]
    if far := [nic.name for j, nic in enumerate(node.nics) if j not in chosen]:
        notes.ignored.append(f"{counted(len(far), 'NIC')} near no GPU, as for storage: {named(far)}.")
    by_name = len(set(cabled)) == len(cabled) and set(cabled) <= {*names, *far} and set(cabled) & set(names)
    if fabric and by_name:
        if idle := [name for name in names if name not in cabled]:
            notes.ignored.append(f"{counted(len(idle), 'NIC')} that most hosts have no cable for: {named(idle)}.")
        kept = [name for name in names if name in cabled]
        number = {old: kept.index(name) for old, name in enumerate(cabled) if name in kept}
        hosts = {
            host: [port._replace(nic=number[port.nic]) for port in ports if port.nic in number]
            for host, ports in fabric.hosts.items()
        }
        return with_nics(node, [chosen[names.index(name)] for name in kept]), replace(fabric, hosts=hosts)
    if chosen and len(cabled) in (0, len(chosen)):
        if cabled:
            notes.assumed.append("The two files name the NICs differently, so they are matched in order.")
        return with_nics(node, chosen), fabric
    count = len(cabled) or node.gpus
    why = f"the fabric shows {len(cabled)} per host" if cabled else "the file shows none"
    why += f", where the node has {len(chosen)}" if chosen else ""
    notes.assumed.append(f"{counted(count, 'NIC')} per node, spread evenly over the GPUs: {why}.")
    return with_even_nics(node, count), fabric


def _link_option(given: str) -> _Link:
    """A catalog name, or a bandwidth."""
    with blaming("--link"):
        if given.strip()[:1].isdigit():
            link = {"bandwidth": gigabits(parse_bandwidth(given))}
            if not 1e3 <= parse_bandwidth(given) <= 1e15:
                raise InputError(f"'{given}' is no speed of a link. Write it like '400 Gb/s'.")
            return link
        look_up(given, table("links"), "link")
    return fold(given)


def _measured_speed(node: FoundNode | None, fabric: FoundFabric | None, notes: Notes) -> tuple[float, str] | None:
    """The usual speed and the family of the hosts' links, if a file gives them."""
    if fabric and (speeds := [speed for speed in speeds_of(fabric) if speed]):
        return usual(speeds), "infiniband"
    if not node or not (known := {nic: nic.bytes_per_s for nic in node.nics if nic.bytes_per_s}):
        return None
    speed = usual(known.values())
    for nic, own in known.items():
        if own < speed:
            notes.slow(nic.name, "fabric", 1, own, speed)
    if len(set(known.values())) > 1:
        notes.assumed.append(f"Every NIC runs at {gigabits(speed)}, as most do.")
    return speed, usual(nic.family for nic in known)


def _chosen_link(measured: tuple[float, str] | None, option: _Link | None, notes: Notes) -> _Link | None:
    if measured is None and isinstance(option, dict):
        notes.assumed.append("A link given by its speed has no latency or overhead. A catalog name has measured ones.")
    if measured is None or (isinstance(option, str) and Link.model_validate(option).bandwidth == measured[0]):
        return option
    if option and Link.model_validate(option).bandwidth != measured[0]:
        notes.overruled("--link", f"the file gives {gigabits(measured[0])}")
    return link_at(*measured)


def _accelerator(node: FoundNode | None, option: str | None, notes: Notes) -> str:
    if option:
        look_up(option, table("accelerators"), "accelerator", "--accelerator")
    name = (node and node.accelerator) or fold(option)
    if option and fold(option) != name:
        notes.overruled(f"--accelerator {option}", f"the file's PCI ids are those of {name}")
    return name


def _node_keys(
    node: FoundNode | None, fabric: FoundFabric | None, name: str, gpus: int | None, notes: Notes
) -> dict[str, Any]:
    device = Accelerator.model_validate(name)
    if gpus is not None and not 1 <= gpus <= 4096:
        raise InputError(f"must be from 1 to 4,096, not {gpus}.", "--gpus-per-node")
    if node is None:
        count = gpus or DEFAULT_GPUS_PER_NODE
        nics = len(fabric.nic_names) if fabric and fabric.nic_names else count
        notes.assumed.append(
            f"Each host has {count} {name} ({device.interconnect}) and {counted(nics, 'NIC')}, spread evenly over"
            f" them. A node file{'' if gpus else ' or --gpus-per-node'} would tell more."
        )
        return {"accelerator": name, "gpus": count, "interconnect": device.interconnect, "nics": nics}
    if gpus not in (None, node.gpus):
        notes.overruled(f"--gpus-per-node {gpus}", f"the file shows {counted(node.gpus, 'GPU')}")
    fast = scale_up_keys(node, device, notes)
    if node.nvlinks is None:
        carries_peers = device.interconnect in ("pcie", "nvlink-pairs")
    else:
        linked = nx.empty_graph(("gpu", i) for i in range(node.gpus))
        linked.add_edges_from(node.nvlinks)
        carries_peers = not nx.is_connected(linked)
    keys = {"accelerator": name, "gpus": node.gpus, "nics": len(node.nics)}
    return keys | fast | pcie_keys(node, device, carries_peers, notes)


def _note_fabric_assumptions(fabric: FoundFabric, has_speeds: bool, notes: Notes) -> None:
    if not fabric.nic_names:
        several = any(len(ports) > 1 for ports in fabric.hosts.values())
        notes.assumed.append(
            "A host's NICs are dealt in turn to the leaves that list it."
            if several
            else "All NICs of a host go to its one leaf, with no rails."
        )
    elif has_speeds and (unknown := speeds_of(fabric).count(None)):
        notes.assumed.append(f"The usual speed for {counted(unknown, 'link')} to hosts that show none.")
    if fabric.uplinks:
        notes.assumed.append("No oversubscription: the file counts no uplinks. Set `fabric.oversubscription` if any.")
    notes.assumed.append("Adaptive routing. Set `fabric.routing: ecmp` if flows are hashed or routed statically.")
