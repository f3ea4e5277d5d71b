"""Rows of written-out wiring to edges, and those of them that lie inside a node."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import networkx as nx

from simulator.catalog.links import Link, catalog_link, known_link
from simulator.errors import InputError, blaming
from simulator.scenario import hostlists
from simulator.scenario.cables import MAX_CABLES, Cable
from simulator.scenario.cluster import Node
from simulator.topology.edges import Attributes, edge
from simulator.topology.graphs import add_parallel

MAX_NODE_PAIRS = 16_384

Vertex = TypeVar("Vertex", str, tuple[str, int])
Part = tuple[str, int]

_PART = re.compile(r"([a-z]+)([0-9]{1,7})")


def pairs_of(cable: Cable, key: str, find: Callable[[str], Sequence[Vertex]]) -> list[tuple[Vertex, Vertex]]:
    """The pairs of vertices that a row joins, each once. `find` gives the vertices that a name stands for."""
    with blaming(key):
        near, far = ([v for name in hostlists.expand(end) for v in find(name)] for end in (cable.join, cable.to))
    if len(near) * len(far) > MAX_CABLES:
        raise InputError(f"joins over the limit of {MAX_CABLES:,} pairs.", key)
    return list({frozenset(pair): pair for pair in itertools.product(near, far) if pair[0] != pair[1]}.values())


def _node_pairs(node: Node, section: str, prefixes: Sequence[str]) -> Iterator[tuple[Cable, Part, Part]]:
    def find(name: str) -> list[Part]:
        match = _PART.fullmatch(name.lower())
        if match is None or match[1] not in prefixes:
            raise InputError(f"'{name}' is no part of this wiring. Number them like {'0, '.join(prefixes)}0.")
        present = {"gpu": node.gpus, "nic": node.nic_count}.get(match[1])
        if present is not None and int(match[2]) >= present:
            raise InputError(f"there is no '{name}': the node has `{match[1]}s: {present}`, numbered from 0.")
        return [(match[1], int(match[2]))]

    total = 0
    for index, cable in enumerate(getattr(node, section)):
        key = f"cluster.node.{section}.{index}"
        total += hostlists.count(cable.join) * hostlists.count(cable.to)
        if total > MAX_NODE_PAIRS:
            raise InputError(f"joins over the limit of {MAX_NODE_PAIRS:,} pairs in one node.", key)
        if cable.is_sized:
            raise InputError("`links: auto` is for the fabric's uplinks. Give a number.", key)
        yield from ((cable, a, b) for a, b in pairs_of(cable, key, find))


def _placed(graph: nx.Graph, pairs: list[tuple[Cable, Part, Part]]) -> Iterator[tuple[Cable, Part, Part]]:
    """The pairs whose GPUs and NICs the node has, with their switches and CPUs added and numbered from 0."""
    present = [row for row in pairs if all(part in graph or part[0] not in ("gpu", "nic") for part in row[1:])]
    new = sorted({part for row in present for part in row[1:] if part not in graph})
    renamed = {
        part: (prefix, number)
        for prefix, parts in itertools.groupby(new, lambda part: part[0])
        for number, part in enumerate(parts)
    }
    graph.add_nodes_from((part, {"kind": "cpu" if part[0] == "cpu" else "switch"}) for part in renamed.values())
    return ((cable, renamed.get(a, a), renamed.get(b, b)) for cable, a, b in present)


def wire_scale_up(graph: nx.Graph, node: Node) -> None:
    """Join the node's GPUs as its `scale_up` rows say."""
    own = node.accelerator.scale_up_link
    for cable, a, b in _placed(graph, list(_node_pairs(node, "scale_up", ("gpu", "nvswitch")))):
        link = cable.link or (catalog_link(own) if own else None)
        if link is None:
            message = f"{node.accelerator.name} has no such links of its own. Give each row a `link`."
            raise InputError(message, "cluster.node.scale_up")
        add_parallel(graph, a, b, edge(link, "scale_up", cable.links))


def wire_pcie(graph: nx.Graph, node: Node, usual: Link, slot: Attributes, carries_peers: bool) -> None:
    """Join the node's GPUs, NICs and CPUs as its `pcie` rows say. `slot` is the usual edge of a NIC."""
    pairs = list(_placed(graph, list(_node_pairs(node, "pcie", ("gpu", "nic", "pcie", "cpu")))))
    # As in a generated tree: GPUs talk directly only as a lone pair or where there are PCIe switches.
    switched = node.gpus <= 2 or any({a[0], b[0]} == {"gpu", "pcie"} for _, a, b in pairs)
    direct = node.accelerator.peer_to_peer and switched if node.peer_to_peer is None else node.peer_to_peer
    for cable, a, b in pairs:
        ends = {a[0], b[0]}
        link = cable.link or (catalog_link("cpu-socket") if ends == {"cpu"} else usual)
        attributes = edge(link, "pcie", cable.links)
        if "cpu" not in ends and ("nic" in ends or not carries_peers):
            attributes |= {key: slot[key] for key in ("technology", "efficiency") if key in slot}
        elif "nic" not in ends and not direct and (staged := known_link(f"{link.name}-staged")):
            attributes["technology"] = staged.name
        add_parallel(graph, a, b, attributes)
    joined = nx.node_connected_component(graph, ("gpu", 0))
    for prefix, number in graph:
        if prefix == "gpu" and carries_peers and not direct:
            graph.nodes[prefix, number]["peer_to_peer"] = False
        if prefix in ("gpu", "nic") and (prefix, number) not in joined:
            raise InputError(f"nothing joins {prefix}{number} to gpu0. Add a row for it.", "cluster.node.pcie")
