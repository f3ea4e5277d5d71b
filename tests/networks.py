"""Small networks whose links cost exactly their figures."""

import networkx as nx
import numpy as np

from simulator.collectives.tuning import plan
from simulator.run.machine import Machine
from simulator.scenario.document import Document
from simulator.scenario.scenario import Hardware, load_hardware
from simulator.topology.graphs import as_topology

RATE = 10e9
LINK = {"bandwidth": "10 GB/s"}
GIB = 2**30


class Built:
    """A machine and its speeds."""

    def __init__(self, hardware, graph=None):
        self.machine = Machine(hardware if graph is None else hardware.wired_as(as_topology(graph)))
        self.network, self.router = self.machine.network, self.machine.router
        self.capacities = self.machine.capacities(hardware)

    def plan(self, op, size_bytes=GIB, algorithm="auto", ranks=None):
        ranks = np.arange(self.machine.gpus) if ranks is None else np.array(ranks)
        (communicator,) = self.machine.communicators(ranks[None])
        return plan(communicator, op, size_bytes, algorithm, self.capacities)

    def time_s(self, *arguments, **options):
        return self.plan(*arguments, **options).time_alone_s(self.capacities)

    def link_bytes(self, chosen):
        """The payload on each directed link."""
        carried = np.zeros(self.network.link_count)
        for leg in chosen.legs:
            carried[leg.route.links] += leg.route.share * leg.size_bytes
        return carried

    def route(self, source, target):
        vertex = self.machine.vertex_of_rank
        return self.router.route(vertex[source], vertex[target], np.ones(len(source)))


def ideal(gpus, node=None, fabric=None, graph=None, **sections):
    """One GPU and one NIC per node unless `node` says otherwise, on one switch unless `fabric` does."""
    cluster = {
        "gpus": gpus,
        "node": {"accelerator": "h100-sxm", "gpus": 1} | (node or {}),
        "fabric": {"link": LINK, "nodes_per_leaf": 4096} | (fabric or {}),
    }
    return Built(Hardware.build(Document().set({"cluster": cluster, **sections}), {}), graph)


def grid(kind, shape, **sections):
    """Chips wired straight into a torus or mesh."""
    return ideal(None, {"nics": 0}, {"kind": kind, "shape": shape, "nodes_per_leaf": None}, **sections)


def shipped(name, gpus, changes=None):
    return Built(load_hardware(name, {"gpus": gpus, **(changes or {})}))


def own(edges, kind=nx.Graph, **sections):
    """A user's graph. A vertex's kind follows from its first letter; an edge may end with its attributes."""
    kinds = {"g": "accelerator", "n": "nic", "s": "switch", "c": "cpu"}
    graph = kind()
    graph.add_nodes_from((v, {"kind": kinds[v[0]]}) for v in sorted({v for edge in edges for v in edge[:2]}))
    graph.add_edges_from((a, b, {"bytes_per_s": RATE} | dict(*more)) for a, b, *more in edges)
    return ideal(None, graph=graph, **sections)


def random_graph(seed, gpus, switches):
    """A connected graph of accelerators, NICs, CPUs and switches, wired with no plan at all."""
    rng = np.random.default_rng(seed)
    names = [f"g{i:02}" for i in range(gpus)] + [f"{rng.choice(list('ssssnc'))}{i}" for i in range(switches)]
    names = rng.permutation(names).tolist()
    pairs = {frozenset((name, names[rng.integers(i)])) for i, name in enumerate(names) if i}
    pairs |= {frozenset(rng.choice(names, 2, replace=False).tolist()) for _ in range(rng.integers(len(names) + 1))}
    return [(a, b, {"bytes_per_s": RATE * rng.integers(1, 5)}) for a, b in sorted(map(sorted, pairs))]
