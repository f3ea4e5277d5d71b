"""Another job on the same fabric: a transfer that is always in flight, and shares links like any other."""

import numpy as np

from simulator.arrays import Ints
from simulator.collectives.communicator import Communicator
from simulator.collectives.group import alike_groups
from simulator.errors import InputError
from simulator.network.classes import LinkClasses
from simulator.network.flows import Route
from simulator.network.routing import Router
from simulator.network.sharing import Share, Shares
from simulator.scenario.faults import OtherJob

_ALGORITHM = {"all_reduce": "ring", "all_to_all": "direct"}


def share_nodes(node: Ints, gpus: int, other: OtherJob) -> tuple[Ints, Ints]:
    """Deal whole nodes to the two jobs. From each accelerator's node, the places of this job's and of the other's."""
    filled = np.cumsum(np.bincount(node))
    our_nodes = int(np.searchsorted(filled, gpus)) + 1
    nodes = int(np.searchsorted(filled, filled[our_nodes - 1] + other.gpus)) + 1
    is_ours = node * our_nodes % nodes < our_nodes if other.placement == "interleaved" else node < our_nodes
    ours, theirs = np.flatnonzero(is_ours & (node < nodes)), np.flatnonzero(~is_ours & (node < nodes))
    if len(ours) < gpus or len(theirs) < other.gpus:
        message = f"the graph's {len(node)} accelerators cannot hold jobs of {gpus} and {other.gpus} on separate nodes."
        raise InputError(f"{message} Lower this or `cluster.gpus`.", "faults.other_job.gpus")
    return ours[:gpus], theirs[: other.gpus]


def other_job_route(router: Router, accelerators: Ints, op: str) -> Route:
    """The load of its collective, over all of its accelerators."""
    communicator = Communicator(router, alike_groups(router, accelerators[np.newaxis])[0])
    phases = communicator.phases(op, _ALGORITHM[op])
    assert phases, f"{_ALGORITHM[op]} runs {op} on any group"
    return communicator.route(max(phases, key=lambda phase: phase.volume))


def crowded(share: Share, classes: LinkClasses) -> Share:
    """The same solver when the last route's transfer never ends.

    It competes with each set of transfers that share links as if that set were the only one to slow it.
    """
    other, touched = len(classes.routes) - 1, set(classes.meets[-1])

    def beside_other(in_flight: tuple[int, ...]) -> Shares:
        if touched.isdisjoint(in_flight):
            return share(in_flight)
        rates, full = share((*in_flight, other))
        return Shares(rates[:-1], full)

    return beside_other
