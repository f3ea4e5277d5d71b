"""Fabrics with no tiers: torus, mesh and dragonfly. Their switches are `router0`, `router1` and so on."""

import itertools
import math

import networkx as nx

from simulator.catalog.links import Link
from simulator.errors import InputError
from simulator.scenario.cluster import Fabric
from simulator.topology import grids
from simulator.topology.edges import edge
from simulator.topology.fat_tree import Ports

MAX_ROUTER_PAIRS = 2**22


def torus(graph: nx.Graph, ports: Ports, fabric: Fabric, link: Link) -> None:
    """One position per node. A lone GPU with no NIC is its own router; spare positions still forward."""
    shape = grids.grid_shape(len(ports), fabric.shape, fabric.dimensions, fabric.wraparound, "cluster.fabric.shape")
    routers = [f"router{i}" for i in range(math.prod(shape))]
    direct = len(ports[0]) == 1 and graph.nodes[ports[0][0]]["kind"] == "accelerator"
    if direct:
        routers[: len(ports)] = [node[0] for node in ports]
    graph.add_nodes_from(routers[len(ports) if direct else 0 :], kind="switch")
    nx.set_node_attributes(graph, dict(zip(routers, grids.positions(shape), strict=True)), "coords")
    if not direct:
        graph.add_edges_from(((p, routers[i]) for i, node in enumerate(ports) for p in node), **edge(link, "nic"))
    wrapped = grids.wrapped_axes(shape, fabric.wraparound if fabric.kind == "torus" else "never")
    width = fabric.links_per_neighbor or len(ports[0])
    attributes = edge(link, "fabric", width, added_latency_s=fabric.added_latency)
    graph.add_edges_from(((routers[a], routers[b]) for a, b in grids.neighbours(shape, wrapped)), **attributes)


def _dragonfly_sizes(fabric: Fabric, ports_per_node: int) -> tuple[int, int]:
    """Nodes under a router, and routers in a group."""
    nodes_per_router = fabric.nodes_per_leaf or max(fabric.radix // 4 // ports_per_node, 1)
    return nodes_per_router, fabric.switches_per_group or fabric.radix // 2


def check_dragonfly(fabric: Fabric, nodes: int, ports_per_node: int) -> None:
    """Its links grow with the square of the groups and of their size, so refuse too many before building any."""
    nodes_per_router, size = _dragonfly_sizes(fabric, ports_per_node)
    routers = math.ceil(nodes / nodes_per_router)
    groups = math.ceil(routers / size)
    if math.comb(groups, 2) + groups * math.comb(min(size, routers), 2) > MAX_ROUTER_PAIRS:
        message = f"{routers:,} routers in groups of {size:,} make over the limit of {MAX_ROUTER_PAIRS:,} pairs."
        raise InputError(f"{message} Try {round((2 * routers) ** (1 / 3))}.", "cluster.fabric.switches_per_group")


def dragonfly(graph: nx.Graph, ports: Ports, fabric: Fabric, link: Link) -> None:
    """Fully connected groups of routers, and every pair of groups joined (Kim et al., ISCA 2008).

    A balanced router has as much global capacity as it has ports to nodes, and twice as much local.
    """
    nodes_per_router, size = _dragonfly_sizes(fabric, len(ports[0]))
    routers = [f"router{i}" for i in range(math.ceil(len(ports) / nodes_per_router))]
    graph.add_nodes_from(routers, kind="switch")
    access = ((port, routers[i // nodes_per_router]) for i, node in enumerate(ports) for port in node)
    graph.add_edges_from(access, **edge(link, "nic", added_latency_s=fabric.added_latency / 2))

    down = nodes_per_router * len(ports[0])
    groups = [routers[first : first + size] for first in range(0, len(routers), size)]
    for group in groups:
        cables = max(2 * down // len(group), 1)
        graph.add_edges_from(itertools.combinations(group, 2), **edge(link, "uplinks", cables))

    next_router = [itertools.cycle(group) for group in groups]
    for a, b in itertools.combinations(range(len(groups)), 2):
        capacity = len(groups[b]) * down / fabric.oversubscription[0] / (len(groups) - 1)
        cables = max(round(capacity), 1)
        for _ in range(cables):
            ends = next(next_router[a]), next(next_router[b])
            parallel = graph.edges[ends]["links"] if graph.has_edge(*ends) else 0
            graph.add_edge(*ends, **edge(link, "core", parallel + 1, capacity / cables))
