"""The choice of algorithm and protocol by least time, as in NCCL."""

from typing import NamedTuple

from simulator.collectives.algorithms import ALGORITHMS
from simulator.collectives.communicator import Communicator
from simulator.collectives.pricing import Leg, price, protocols
from simulator.errors import InputError
from simulator.fields import look_up
from simulator.network.capacity import Capacities


class Plan(NamedTuple):
    """How one collective of one size is run."""

    algorithm: str
    protocol: str
    legs: tuple[Leg, ...]

    def time_alone_s(self, capacities: Capacities) -> float:
        """Its time on an otherwise idle network."""
        return sum(leg.latency_s + leg.wire_bytes / capacities.rate_alone(leg.route) for leg in self.legs)


def algorithm_name(written: str) -> str:
    """`auto`, or the algorithm that a name stands for."""
    synonyms = dict.fromkeys(("collnet", "collnetdirect", "collnetchain"), "sharp") | {"nvlstree": "nvls-tree"}
    return look_up(written, {"auto": "auto"} | {name: name for name in ALGORITHMS} | synonyms, "algorithm")


def plan(communicator: Communicator, op: str, size_bytes: float, algorithm: str, capacities: Capacities) -> Plan:
    """The fastest way to run a collective, by the given algorithm unless that is `auto`.

    Like NCCL's tuner, the choice looks at one group on an idle network.
    """
    if communicator.group.size == 1 or op == "barrier":
        return Plan("none", "none", ())
    best, least_s = None, float("inf")
    for name in _candidates(communicator) if algorithm == "auto" else [algorithm]:
        phases = communicator.phases(op, name) or []
        for protocol in protocols(communicator, phases[0], capacities) if phases else ():
            legs = (price(communicator, each, protocol, size_bytes, capacities, not i) for i, each in enumerate(phases))
            option = Plan(name, protocol, tuple(legs))
            if (time_s := option.time_alone_s(capacities)) * (1 + 1e-9) < least_s:
                best, least_s = (option, phases), time_s
    if best is None:
        usable = ", ".join(name for name in ALGORITHMS if communicator.phases(op, name))
        raise InputError(f"{algorithm} cannot run {op} on these GPUs. Choose from auto, {usable}.")
    option, phases = best
    routes = map(communicator.route, phases)
    return option._replace(legs=tuple(leg._replace(route=each) for leg, each in zip(option.legs, routes, strict=True)))


class Tuner:
    """Plans each of a job's collectives once. A chosen algorithm applies wherever it can; the rest pick their own."""

    def __init__(self, algorithm: str, capacities: Capacities) -> None:
        self._algorithm, self.capacities = algorithm_name(algorithm), capacities
        self._plans: dict[tuple[Communicator, str, float], Plan] = {}

    def plan(self, communicator: Communicator, op: str, size_bytes: float) -> Plan:
        key = communicator, op, size_bytes
        if key not in self._plans:
            applies = self._algorithm != "auto" and communicator.phases(op, self._algorithm)
            self._plans[key] = plan(*key, self._algorithm if applies else "auto", self.capacities)
        return self._plans[key]


def _candidates(communicator: Communicator) -> list[str]:
    router, group = communicator.router, communicator.group
    if router.scale_up.grid:
        return ["torus", "ring", "hierarchical", "direct"]
    if group.nodes == 1:
        return ["ring", "nvls", "direct"]
    return ["ring", "tree", "nvls-tree", "pat", *(["sharp"] if router.settings.sharp else []), "direct"]
