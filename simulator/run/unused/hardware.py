"""Where the keys of a cluster have no effect."""

from collections.abc import Iterator

import numpy as np

from simulator.network.network import CORE, NIC_TIER, SCALE_UP, UPLINKS
from simulator.run.machine import Machine
from simulator.scenario.scenario import Hardware
from simulator.topology.edges import TIERS

# Whether the rule applies, why, and the section and names of the keys that it makes idle.
Rule = tuple[bool, str, str, str]

_NODE, _FABRIC = "cluster.node", "cluster.fabric"
_GRID = "shape dimensions wraparound links_per_neighbor"
_TREE = "rail_optimized rails tiers leaves_per_pod"
_SWITCHED = f"{_TREE} nodes_per_leaf radix oversubscription switches_per_group"
_WIRING = f"kind added_latency {_GRID} {_SWITCHED}"


def hardware_rules(hardware: Hardware, machine: Machine) -> Iterator[Rule]:
    """Of two rules that name one key, the first gives the reason."""
    tiers = set(np.unique(machine.network.tier).tolist())
    yield from _given_wiring_rules(hardware, machine)
    yield from _one_node_rules(hardware, machine)
    yield from _node_rules(hardware, machine)
    yield from _fabric_rules(hardware, machine, tiers)
    absent = " ".join(name for tier, name in enumerate(TIERS) if tier not in tiers and name != "pcie")
    yield True, "the cluster has no such links", "what_if", absent


def survey_rules(hardware: Hardware, machine: Machine) -> Iterator[Rule]:
    """What only a job would give an effect."""
    yield not has_random_network(hardware, machine), "nothing here is random", "simulation", "seed"
    yield True, "no job is run", "simulation", "detail"
    yield True, "no job is run", "what_if", "compute memory_bandwidth input"
    yield True, "no job is run", "faults", "slow_gpus throttled_gpus mixed_devices speed_spread jitter"


def has_fabric(machine: Machine) -> bool:
    """Whether there is anything between nodes."""
    return bool(machine.intact_network.outside.any())


def has_random_network(hardware: Hardware, machine: Machine) -> bool:
    """Whether the seed places the nodes or picks the paths."""
    cluster = hardware.cluster
    if cluster.placement == "random" and not _nodes_are_alike(hardware, machine):
        return True
    return cluster.fabric.routing == "ecmp" and not _is_flat(machine)


def _is_flat(machine: Machine) -> bool:
    """Whether at most one switch lies between any two NICs."""
    outside = machine.intact_network.outside
    return machine.is_generated and bool((machine.intact_network.tier[outside] == NIC_TIER).all())


def _nodes_are_alike(hardware: Hardware, machine: Machine) -> bool:
    return _is_flat(machine) and not (any(hardware.faults.link_faults) and has_fabric(machine))


def _given_wiring_rules(hardware: Hardware, machine: Machine) -> Iterator[Rule]:
    from_graph, cables = hardware.is_on_graph, hardware.cluster.fabric.cables
    reason = "the graph gives the wiring"
    yield from_graph, reason, _FABRIC, f"link {_WIRING} hosts other_hosts switches cables"
    yield from_graph, reason, _NODE, "interconnect link nics scale_up pcie sockets gpus_per_switch peer_to_peer"
    yield from_graph, reason, _NODE, "shape dimensions wraparound" + " gpus" * bool(machine.node_of_rank.max())
    reason = "`cables` give the wiring"
    yield bool(cables), reason, _FABRIC, f"kind {_GRID} {_TREE} nodes_per_leaf radix switches_per_group"
    unsized = bool(cables) and not any(cable.is_sized for cable in cables)
    yield unsized, "no cable has `links: auto`", _FABRIC, "oversubscription"
    yield not cables, "there are no `cables`", _FABRIC, "hosts other_hosts switches"


def _one_node_rules(hardware: Hardware, machine: Machine) -> Iterator[Rule]:
    node, reason = hardware.cluster.node, "the job fits in one node"
    if not machine.is_generated or has_fabric(machine) or node.gpus == 1:
        return
    slice_keys = "the slice is one node: use cluster.node.shape or cluster.node.wraparound"
    yield node.wiring == "torus", slice_keys, _FABRIC, f"kind {_GRID}"
    yield True, reason, _FABRIC, f"{_WIRING} routing flows_per_connection pxn sharp"
    yield True, reason, "cluster", "placement"
    yield not node.pcie, reason, _NODE, "nics"
    yield not _describes_machine(hardware, f"{_FABRIC}.link"), reason, _FABRIC, "link"


def _describes_machine(hardware: Hardware, key: str) -> bool:
    """Whether the key stands in a topology file or beside a description, which need it for their larger sizes."""
    own, naming, described = (hardware.origin(each) for each in (key, "cluster.topology", "cluster.description"))
    if own is None or own.file is None:
        return False
    return bool((naming and own.file != naming.file) or (described and own.file == described.file))


def _node_rules(hardware: Hardware, machine: Machine) -> Iterator[Rule]:
    node = hardware.cluster.node
    # The name of the wiring also tells where the NICs sit, and a PCIe node's `link` is that to the host.
    names = "link" if has_fabric(machine) else "interconnect link"
    yield bool(node.scale_up) and node.wiring != "pcie", "`scale_up` gives the wiring", _NODE, names
    yield bool(node.pcie), "`pcie` gives the wiring", _NODE, "sockets"
    lone = node.gpus == 1 or len(machine.network.accelerators) == 1
    yield lone, "no node has a second GPU", _NODE, "scale_up" + " interconnect link" * (node.wiring != "pcie")
    yield node.wiring != "torus", "the node is no torus", _NODE, "shape dimensions wraparound"
    on_pcie = node.wiring in ("pcie", "nvlink-pairs") or bool(node.pcie or node.scale_up)
    behind_cpu = node.wiring == "full-mesh"
    names = "sockets peer_to_peer" + " gpus_per_switch" * (not behind_cpu)
    yield not on_pcie, "the GPUs do not talk over PCIe", _NODE, names


def _fabric_rules(hardware: Hardware, machine: Machine, tiers: set[int]) -> Iterator[Rule]:
    fabric, node = hardware.cluster.fabric, hardware.cluster.node
    yield fabric.routing != "ecmp", "routing is not ecmp", _FABRIC, "flows_per_connection"
    if not machine.is_generated:
        return
    yield not (fabric.link and fabric.link.in_switch_reduction), "these switches cannot reduce", _FABRIC, "sharp"
    kind, is_grid = fabric.kind, fabric.kind in ("torus", "mesh")
    yield is_grid, f"the fabric is a {kind}", _FABRIC, _SWITCHED
    yield not is_grid, "the fabric is no torus or mesh", _FABRIC, _GRID
    yield fabric.shape is not None, "`shape` is given", _FABRIC, "dimensions"
    yield kind == "mesh", "a mesh never wraps around", _FABRIC, "wraparound"
    yield kind == "dragonfly", "the fabric is a dragonfly", _FABRIC, _TREE
    yield kind != "dragonfly", "the fabric is no dragonfly", _FABRIC, "switches_per_group"
    yield kind == "rail-only", "each rail has a tree of its own", _FABRIC, "rail_optimized"
    yield kind == "fat-tree" and not fabric.rail_optimized, "`rail_optimized` is false", _FABRIC, "rails"
    yield node.nic_count == 1, "a node has one NIC", _FABRIC, "rail_optimized rails pxn"
    yield SCALE_UP not in tiers, "no fast links join the GPUs of a node", _FABRIC, "pxn"
    one_leaf = NIC_TIER in tiers and not is_grid and not tiers & {UPLINKS, CORE}
    spines = "oversubscription routing flows_per_connection leaves_per_pod"
    yield one_leaf, "every node is under one leaf of each rail", _FABRIC, spines
    yield one_leaf and _nodes_are_alike(hardware, machine), "every node is under one leaf", "cluster", "placement"
    yield kind == "dragonfly" and CORE not in tiers, "the dragonfly has one group", _FABRIC, "oversubscription"
    upper_only = len(fabric.oversubscription) > 1 and fabric.oversubscription[0] == 1
    yield upper_only and CORE not in tiers, "there are only two tiers", _FABRIC, "oversubscription"
