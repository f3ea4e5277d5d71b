"""The way from one accelerator to another, as a collective library would choose it.

Inside a domain (a node, rack or slice) traffic takes the scale-up links if they join its ends, else PCIe.
Between domains it is striped over the NICs nearest its target, and leaves by the NIC of the same rail if a
scale-up link leads there (PXN), else by the sender's own.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from simulator.arrays import Bools, Floats, Hashes, Ints, mix, place_among_equals, present, runs
from simulator.network.flows import Flows, Loads, Route
from simulator.network.network import ACCELERATOR, CPU, NIC, PCIE, PLANES, SWITCH, Network
from simulator.network.plane import Plane, route_anywhere
from simulator.network.twins import UNREACHABLE
from simulator.scenario.cluster import Fabric

# Beyond this, connections are not split further: so many flows already spread evenly.
MAX_HASHED_FLOWS = 2**21
BATCH_FLOWS = 2**17


class _Leg(NamedTuple):
    """Flows on one part of their way. With no plane they go by any links."""

    plane: Plane | None
    flows: Flows
    key: Hashes | None = None


class Router:
    """Routes flows between accelerators. Its per-vertex tables also tell algorithms what is near what."""

    def __init__(self, network: Network, fabric: Fabric, seed: int) -> None:
        self.network, self.settings, self.seed = network, fabric, seed
        kind, tier = network.kind, network.tier
        outside = np.flatnonzero(network.outside)
        attached = present(network.tail[outside])
        self.ports = attached[np.isin(kind[attached], (NIC, ACCELERATOR))]

        everyone = np.ones(network.vertex_count, dtype=bool)
        self.scale_up = Plane(network, np.flatnonzero(network.fast), network.accelerators, everyone)
        hosts, bridges = np.flatnonzero(kind != SWITCH), np.isin(kind, (SWITCH, CPU))
        self.host = Plane(network, np.flatnonzero(tier == PCIE), hosts, bridges)
        self.fabric = Plane(network, outside, self.ports, kind == SWITCH)
        self.domain = network.components(np.flatnonzero(~network.outside))
        self._assign_ports()
        self._cpu = np.full(network.vertex_count, -1)
        staged, cpu = self._nearest(np.flatnonzero(network.staged), np.flatnonzero(kind == CPU))
        self._cpu[staged] = cpu

    def _nearest(self, accelerators: Ints, candidates: Ints) -> tuple[Ints, Ints]:
        """Pairs of an accelerator and each candidate that no other is nearer to it than, over PCIe."""
        host = self.host.component
        candidates = candidates[np.argsort(host[candidates], kind="stable")]
        first, last = (np.searchsorted(host[candidates], host[accelerators], side) for side in ("left", "right"))
        who, nth = runs(last - first)
        source, target = accelerators[who], candidates[first[who] + nth]
        if not len(source):
            return source, target
        hops = np.where(source == target, 0, self.host.hops(source, target))
        least = np.full(len(accelerators), UNREACHABLE - 1)
        np.minimum.at(least, who, hops)
        return source[hops == least[who]], target[hops == least[who]]

    def _assign_ports(self) -> None:
        """Find each accelerator's own ports, each port's rail, and the accelerator that forwards to it."""
        network, ports, count = self.network, self.ports, self.network.vertex_count
        accelerator, port = self._nearest(network.accelerators, ports)
        self.port_count = np.bincount(accelerator, minlength=count)
        self.has_port: Bools = self.port_count > 0
        self.own_ports = np.full((count, int(self.port_count.max(initial=1))), -1)
        self.own_ports[accelerator, place_among_equals(accelerator)] = port
        self._owner = np.full(count, -1)
        self._owner[port[::-1]] = accelerator[::-1]

        # An accelerator with no NIC of its own borrows those of its domain's others in turn.
        lenders = np.flatnonzero(self.has_port)
        lenders = lenders[np.argsort(self.domain[lenders], kind="stable")]
        available = np.bincount(self.domain[lenders], minlength=count)
        needy = network.accelerators[~self.has_port[network.accelerators]]
        needy = needy[available[self.domain[needy]] > 0]
        turn = place_among_equals(self.domain[needy]) % available[self.domain[needy]]
        lender = lenders[np.searchsorted(self.domain[lenders], self.domain[needy]) + turn]
        self.own_ports[needy], self.port_count[needy] = self.own_ports[lender], self.port_count[lender]

        ports = ports[self._owner[ports] >= 0]
        self._rail = np.zeros(count, dtype=np.int64)
        given = network.rail[ports]
        rails = np.where(given >= 0, given, place_among_equals(self.domain[ports]))
        self._rail[ports] = np.unique(rails, return_inverse=True)[1]
        self._port_on_rail = np.full((self.domain[network.accelerators].max() + 1, self._rail.max() + 1), -1)
        self._port_on_rail[self.domain[ports], self._rail[ports]] = ports

    def grid_position(self, accelerators: Ints) -> Ints:
        """Coordinates of each accelerator in its torus or mesh, or of its node's router; no columns if none."""
        coords = self.network.coords
        if self.fabric.grid:
            routers: Ints = self.fabric.anchor[self.own_ports[accelerators, 0]]
            return coords[routers]
        return coords[accelerators, : None if self.scale_up.grid else 0]

    def route(self, source: Ints, target: Ints, share: Floats) -> Route:
        """The links that these flows load, each flow carrying `share` bytes per byte of payload."""
        flows, planes = Flows(source, target, share).between(source, target), (self.scale_up, self.host, self.fabric)
        load, (sent, count) = np.zeros(self.network.link_count), np.zeros((2, len(PLANES)))
        for plane, part, key in self._legs(flows):
            on = planes.index(plane) if plane else slice(None)
            sent[on] += part.share.sum()
            count[on] += len(part.source)
            for loads in plane.route(part, key) if plane else self._anywhere(part):
                np.add.at(load, *loads)
        links = np.flatnonzero(load > 0)
        return Route(links, load[links], sent / np.maximum(count, 1), flows, self.network)

    def _legs(self, flows: Flows) -> Iterator[_Leg]:
        """A batch at a time, to bound the memory. A dragonfly's detours depend on all the flows at once."""
        total = max(len(flows.source), 1)
        paths = min(self.settings.flows_per_connection, MAX_HASHED_FLOWS // (total * self.own_ports.shape[1]))
        size = total if total <= BATCH_FLOWS or self.fabric.dragonfly else BATCH_FLOWS
        for start in range(0, total, size):
            batch = Flows(*(column[start : start + size] for column in flows))  # type: ignore[arg-type]
            local = self.domain[batch.source] == self.domain[batch.target]
            legs = chain(self._inside(batch.where(local)), self._across(batch.where(~local), paths))
            yield from (leg for leg in legs if len(leg.flows.source))

    def _inside(self, flows: Flows) -> Iterator[_Leg]:
        if not len(flows.source):
            return
        fast = self.scale_up.joins(flows.source, flows.target)
        yield _Leg(self.scale_up, flows.where(fast))
        if fast.all():
            return
        flows = flows.where(~fast)
        joined = self.host.joins(flows.source, flows.target)
        yield _Leg(None, flows.where(~joined))
        flows = flows.where(joined)
        via = np.where(self._cpu[flows.source] >= 0, self._cpu[flows.source], flows.target)
        yield _Leg(self.host, flows.between(flows.source, via))
        yield _Leg(self.host, flows.between(via, flows.target))

    def _across(self, flows: Flows, paths: int) -> Iterator[_Leg]:
        attached = (self.port_count[flows.source] > 0) & (self.port_count[flows.target] > 0)
        yield _Leg(None, flows.where(~attached))
        flows = flows.where(attached)
        if not len(flows.source):
            return
        stripes = np.maximum(self.port_count[flows.source], self.port_count[flows.target])
        flow, stripe = runs(stripes)
        flows = flows._replace(share=flows.share / stripes).where(flow)
        way_out, way_in = self._choose_ports(flows.source, flows.target, stripe)
        if not (joined := self.fabric.joins(way_out, way_in)).all():
            yield _Leg(None, flows.where(~joined))
            flows, stripe, way_out, way_in = flows.where(joined), stripe[joined], way_out[joined], way_in[joined]

        sender, receiver = self._forwarder(flows.source, way_out), self._forwarder(flows.target, way_in)
        yield from self._inside(flows.between(flows.source, sender))
        yield _Leg(self.host, flows.between(sender, way_out))
        yield _Leg(self.fabric, Flows(way_out, way_in, flows.share), self._hashes(flows, stripe, paths))
        yield _Leg(self.host, flows.between(way_in, receiver))
        yield from self._inside(flows.between(receiver, flows.target))

    def _hashes(self, flows: Flows, stripe: Ints, paths: int) -> Hashes | None:
        """Under ECMP, what is hashed for each path of each connection."""
        if self.settings.routing != "ecmp":
            return None
        key = mix(mix(self.seed, flows.source, flows.target), stripe)[:, None]
        return mix(key, np.arange(paths)) if paths > 1 else key

    def _choose_ports(self, source: Ints, target: Ints, stripe: Ints) -> tuple[Ints, Ints]:
        way_out = self.own_ports[source, stripe % self.port_count[source]]
        way_in = self.own_ports[target, stripe % self.port_count[target]]
        crossed = np.flatnonzero(self._rail[way_out] != self._rail[way_in])
        same_rail = self._port_on_rail[self.domain[source[crossed]], self._rail[way_in[crossed]]]
        crossed, same_rail = crossed[same_rail >= 0], same_rail[same_rail >= 0]
        near = self.scale_up.joins(source[crossed], self._owner[same_rail])
        wanted = near if self.settings.pxn and not self.scale_up.grid else np.zeros_like(near)
        wanted = wanted | ~self.fabric.joins(way_out[crossed], way_in[crossed])
        way_out[crossed[wanted]] = same_rail[wanted]
        return way_out, way_in

    def _forwarder(self, accelerator: Ints, port: Ints) -> Ints:
        """The accelerator whose PCIe link carries the traffic to that port."""
        own = (self.own_ports[accelerator] == port[:, None]).any(axis=1) & self.has_port[accelerator]
        owner = self._owner[port]
        only_pcie = (self.host.component[accelerator] == self.host.component[port]) & ~self.scale_up.joins(
            accelerator, owner
        )
        return np.where(own | only_pcie, accelerator, owner)

    def _anywhere(self, flows: Flows) -> Iterator[Loads]:
        return route_anywhere(self.network, np.arange(self.network.link_count), flows)
