"""A cluster made ready to simulate: its network, its routes and where each rank sits."""

import math
from collections.abc import Container
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache, partial

import networkx as nx
import numpy as np

from simulator.arrays import Ints, relabel
from simulator.catalog.constants import Constants
from simulator.collectives.algorithms import ALGORITHMS
from simulator.collectives.communicator import Communicator
from simulator.collectives.group import alike_groups
from simulator.errors import InputError
from simulator.network.capacity import Capacities
from simulator.network.classes import LinkClasses
from simulator.network.flows import Route
from simulator.network.network import Network
from simulator.network.routing import Router
from simulator.network.sharing import Sharing
from simulator.run.damage import damaged, unbuilt
from simulator.run.garbage import NEVER, collecting_every
from simulator.run.noise import Source, stream
from simulator.run.other_job import other_job_route, share_nodes
from simulator.scenario.cluster import MAX_GPUS, Cluster
from simulator.scenario.faults import OtherJob
from simulator.scenario.scenario import Hardware
from simulator.topology.build import FABRICS, cluster_graph, generated_gpus


class Machine:
    """Keeps the routes that it has found, so that runs on the same hardware share them."""

    def __init__(self, hardware: Hardware) -> None:
        self._hardware, cluster = hardware, hardware.cluster
        with collecting_every(NEVER):
            self.network = Network(self.graph(), separate_cables=cluster.fabric.routing == "ecmp")
        self.router = Router(self.network, cluster.fabric, hardware.simulation.seed)
        self.vertex_of_rank, self._other_job = self._place_ranks()
        self.node_of_rank = relabel(self._intact_domain[self.vertex_of_rank])
        self.network.check_connected(
            np.append(self.vertex_of_rank, self._other_job),
            "faults" if hardware.faults.cuts_links else "cluster.topology",
        )
        self._communicators = lru_cache(maxsize=8192)(self._build_communicators)
        self.sharing = lru_cache(maxsize=4)(self._build_sharing)
        self.other_job_route = cache(partial(other_job_route, self.router, self._other_job))

    @property
    def gpus(self) -> int:
        return len(self.vertex_of_rank)

    @property
    def is_generated(self) -> bool:
        return self._hardware.is_generated

    def graph(self) -> nx.Graph:
        """The graph with its faults, built anew: at scale it takes far more memory than its arrays."""
        graph = self._intact_graph()
        return damaged(graph, self._hardware.faults, self.unbuilt_switches(graph))

    def unbuilt_switches(self, vertices: Container[str]) -> list[str]:
        """Those that the faults name in a tier that this size does not need. A sweep's small points have such."""
        is_tree = self.is_generated and self._hardware.cluster.fabric.kind in ("fat-tree", "rail-only")
        return unbuilt(self._hardware.faults, vertices) if is_tree else []

    def _intact_graph(self) -> nx.Graph:
        if self._hardware.own_graph is not None:
            return self._hardware.own_graph.copy()
        cluster, other = self._hardware.cluster, self._hardware.faults.other_job
        return cluster_graph(_with_room(cluster, other) if other and self.is_generated else cluster)

    @cached_property
    def intact_network(self) -> Network:
        """The network as it was built, before any fault."""
        if not any(self._hardware.faults.link_faults):
            return self.network
        with collecting_every(NEVER):
            return Network(self._intact_graph())

    @cached_property
    def _intact_domain(self) -> Ints:
        """A GPU that loses its links inside a node is still in that node: faults move no rank and no shard."""
        if not self._hardware.faults.cuts_links:
            return self.router.domain
        return Router(self.intact_network, self._hardware.cluster.fabric, self._hardware.simulation.seed).domain

    @property
    def node_gpus(self) -> int:
        """The job's GPUs in its fullest node."""
        if self.is_generated:
            return min(self._hardware.cluster.node.gpus, self.gpus)
        sizes = np.bincount(self.node_of_rank)
        # The chips of a user's torus are one domain, though no one node.
        return min(self._hardware.cluster.node.gpus, self.gpus) if len(sizes) == 1 else int(sizes.max())

    def capacities(self, hardware: Hardware, constants: Constants | None = None) -> Capacities:
        """The speeds of the links under that hardware's profile and what-ifs."""
        return Capacities(self.network, constants or Constants(hardware.profile), dict(hardware.what_if.items()))

    def communicators(self, groups: Ints) -> list[Communicator]:
        """For rows of ranks, one communicator per way in which they lie over the nodes."""
        return self._communicators(np.ascontiguousarray(groups).tobytes(), groups.shape[1])

    def _build_communicators(self, ranks: bytes, size: int) -> list[Communicator]:
        groups = self.vertex_of_rank[np.frombuffer(ranks, dtype=np.int64).reshape(-1, size)]
        return [Communicator(self.router, alike) for alike in alike_groups(self.router, groups)]

    def _build_sharing(self, routes: tuple[Route, ...]) -> Sharing:
        return Sharing(LinkClasses(self.network, routes))

    def _place_ranks(self) -> tuple[Ints, Ints]:
        """The accelerators of this job by rank, and those of the other job."""
        cluster, accelerators = self._hardware.cluster, self.network.accelerators
        other = self._hardware.faults.other_job
        gpus = generated_gpus(cluster) if self.is_generated else self._gpus_on_graph(other.gpus if other else 0)
        places = np.arange(len(accelerators))
        node = places // cluster.node.gpus if self.is_generated else relabel(self._intact_domain[accelerators])
        if cluster.placement == "random":
            # A part-filled node stays last, so groups keep whole.
            sizes = np.bincount(node)
            turn = stream(self._hardware.simulation.seed, Source.PLACEMENT).permutation(len(sizes))
            places = np.lexsort((turn[node], -sizes[node]))
        if other is None:
            return accelerators[places[:gpus]], accelerators[:0]
        ours, theirs = share_nodes(relabel(node[places]), gpus, other)
        return accelerators[places[ours]], accelerators[places[theirs]]

    def _gpus_on_graph(self, taken: int) -> int:
        asked, present = self._hardware.cluster.gpus, len(self.network.accelerators)
        if asked and asked > present:
            raise InputError(f"{asked} is more than the graph's {present} accelerators.", "cluster.gpus")
        return asked or max(present - taken, 1)


def _with_room(cluster: Cluster, other: OtherJob) -> Cluster:
    """The cluster, grown by the other job's nodes."""
    size = cluster.node.gpus
    nodes = math.ceil(generated_gpus(cluster) / size) + math.ceil(other.gpus / size)
    if nodes * size > MAX_GPUS:
        raise InputError(f"the two jobs are over the limit of {MAX_GPUS:,} GPUs.", "faults.other_job.gpus")
    return cluster.model_copy(update={"gpus": nodes * size})


@dataclass(frozen=True)
class _Order:
    """Hardware, equal to any other that makes the same machine."""

    essence: tuple[object, ...]
    hardware: Hardware = field(compare=False)


@lru_cache(maxsize=2)
def _recent_machine(order: _Order) -> Machine:
    return Machine(order.hardware)


def machine_for(hardware: Hardware) -> Machine:
    """The machine for that hardware. The last few are kept, for the points of a study that share one."""
    cluster, faults = hardware.cluster, hardware.faults
    stored = cluster.graph.stat() if cluster.graph and cluster.graph.exists() else None
    version = stored and (stored.st_ino, stored.st_mtime_ns, stored.st_size)
    other = faults.other_job and (faults.other_job.gpus, faults.other_job.placement)
    # A notebook may register its own fabric or algorithm again under the same name.
    registered = (*FABRICS.values(), *ALGORITHMS.values())
    essence = (cluster, hardware.own_graph, faults.link_faults, other, hardware.simulation.seed, version, registered)
    return _recent_machine(_Order(essence, hardware))
