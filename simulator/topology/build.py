"""A cluster's description to its graph."""

import math
from collections import Counter
from collections.abc import Callable

import networkx as nx

from simulator.catalog.links import Link
from simulator.errors import InputError
from simulator.fields import look_up
from simulator.scenario import hostlists
from simulator.scenario.cluster import MAX_GPUS, Cluster, Fabric
from simulator.topology.cabled_fabric import cabled_graph
from simulator.topology.direct import check_dragonfly, dragonfly, torus
from simulator.topology.fat_tree import Ports, fat_tree, rail_only
from simulator.topology.graphs import read_graphml
from simulator.topology.nodes import node_graph

MAX_NICS = 4 * MAX_GPUS
MAX_NICS_PER_GPU = 64

FABRICS: dict[str, Callable[[nx.Graph, Ports, Fabric, Link], None]] = {
    "fat-tree": fat_tree,
    "rail-only": rail_only,
    "torus": torus,
    "mesh": torus,
    "dragonfly": dragonfly,
}


def generated_gpus(cluster: Cluster) -> int:
    """How many GPUs a cluster without a graph has."""
    if cluster.fabric.cables:
        return cluster.gpus or cluster.node.gpus * hostlists.count(cluster.fabric.hosts)
    shape = cluster.fabric.shape if cluster.fabric.kind in ("torus", "mesh") else None
    gpus = cluster.gpus or cluster.node.gpus * math.prod(shape or ())
    if gpus > MAX_GPUS:
        raise InputError(f"{gpus:,} GPUs are over the limit of {MAX_GPUS:,}.", "cluster.fabric.shape")
    return gpus


def cluster_graph(cluster: Cluster) -> nx.Graph:
    """The cluster as a graph: `gpu0`, `nic0`, `nvswitch0` ... numbered across nodes, then its fabric.

    A job that fits one node has no use for NICs or a fabric, and its graph has neither.
    """
    if cluster.graph is not None:
        return read_graphml(cluster.graph)
    if cluster.fabric.cables:
        return cabled_graph(cluster)
    node, fabric = cluster.node, cluster.fabric
    wire = look_up(fabric.kind, FABRICS, "fabric", "cluster.fabric.kind")
    full_nodes, rest = divmod(generated_gpus(cluster), node.gpus)
    several = full_nodes + bool(rest) > 1
    if several and fabric.link is None:
        own = node.accelerator.scale_up_link if node.nic_count == 0 else None
        message = f"is needed to join the {full_nodes + bool(rest):,} nodes. Try {own or 'infiniband-ndr'}."
        raise InputError(message, "cluster.fabric.link")
    if node.nic_count > MAX_NICS_PER_GPU * node.gpus:
        raise InputError(f"is over the limit of {MAX_NICS_PER_GPU} NICs for each GPU.", "cluster.node.nics")
    if full_nodes * node.nic_count > MAX_NICS:
        raise InputError(f"the cluster would be over the limit of {MAX_NICS:,} NICs.", "cluster.node.nics")
    if wire is dragonfly:
        check_dragonfly(fabric, full_nodes + bool(rest), node.nic_count or node.gpus)

    graph, link = nx.Graph(), fabric.link if several else None
    numbers: Counter[str] = Counter()
    ports = []
    for gpus, copies in ((node.gpus, full_nodes), (rest, 1)):
        if gpus and copies:
            ports += _add_copies(graph, node_graph(node, gpus, link), copies, numbers)
    if link:
        wire(graph, ports, fabric, link)
    return graph


def _add_copies(graph: nx.Graph, node: nx.Graph, copies: int, numbers: Counter[str]) -> list[list[str]]:
    """Add copies of a node, numbered on from `numbers`. Returns the vertices by which each meets the fabric."""
    vertices = list(node)
    place = {vertex: i for i, vertex in enumerate(vertices)}
    attributes = [node.nodes[vertex] for vertex in vertices]
    edges = [(place[a], place[b], data) for a, b, data in node.edges(data=True)]
    per_node = Counter(prefix for prefix, _ in vertices)
    port_places = [place[v] for v in vertices if v[0] == ("nic" if per_node["nic"] else "gpu")]
    ports = []
    for _ in range(copies):
        names = [f"{prefix}{numbers[prefix] + i}" for prefix, i in vertices]
        numbers.update(per_node)
        graph.add_nodes_from(zip(names, attributes, strict=True))
        graph.add_edges_from([(names[a], names[b], data) for a, b, data in edges])
        ports.append([names[i] for i in port_places])
    return ports
