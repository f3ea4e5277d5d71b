"""The hardware: nodes, the fabric between them, and how many accelerators there are."""

import re
from itertools import accumulate
from operator import mul
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from simulator.catalog.accelerators import Accelerator, Interconnect
from simulator.catalog.links import Link
from simulator.errors import InputError
from simulator.fields import Count, Delay, Name, Natural, Number, Section, Text, one_of
from simulator.scenario.cables import Cables, Hostlist

MAX_GPUS = 1_048_576
MAX_AXES = 12
MAX_TIERS = 8

_Wraparound = Literal["always", "never", "whole-cubes", "axis-of-16"]
Wraparound = Annotated[_Wraparound, one_of(*get_args(_Wraparound))]
Gpus = Annotated[Count, Field(le=MAX_GPUS)]
Axes = Annotated[Count, Field(le=MAX_AXES)]
Ports = Annotated[Count, Field(le=4096)]


def _ratios(given: Any) -> Any:
    """One figure per tier, from a number, `4:1`, or a list of those."""
    if isinstance(given, list | tuple):
        return [ratio for item in given for ratio in _ratios(item)]
    if not (isinstance(given, str) and ":" in given):
        return [given]
    try:
        down, up = (float(side) for side in given.split(":"))
        ratio = down / up
    except (ValueError, ZeroDivisionError):
        raise InputError(f"{given!r} is not a ratio. Write it like 4:1.") from None
    if 0 < ratio < 1:
        raise InputError(f"{given!r} is ambiguous. Write {up:g}:{down:g} for fewer uplinks, or {ratio:g}.")
    return [ratio]


def _not_too_wide(ratios: tuple[float, ...]) -> tuple[float, ...]:
    if min(accumulate(ratios, mul)) < 1 / 16:
        raise InputError("gives a tier over 16 times the capacity of the NICs. Write 4 for a quarter of it.")
    return ratios


Shape = Annotated[
    tuple[Count, ...],
    Field(min_length=1, max_length=MAX_AXES),
    BeforeValidator(
        lambda given: (
            re.split("[xX\N{MULTIPLICATION SIGN}]", given, maxsplit=MAX_AXES) if isinstance(given, str) else given
        )
    ),
]


class Node(Section, frozen=True):
    """One fast domain: a server, an NVL72 rack or a TPU slice."""

    accelerator: Accelerator = Field(description="Catalog name, or a mapping for one's own device.")
    gpus: Gpus = Field(default=8, description="Accelerators in a full node.")
    interconnect: Interconnect | None = Field(default=None, description="Wiring; by default the device's own.")
    link: Link | None = Field(
        default=None, description="Replaces the device's links inside the node. A mapping gives one GPU's total."
    )
    nics: Annotated[Natural, Field(le=MAX_GPUS)] | None = Field(
        default=None, description="NICs in a full node; by default one per GPU. 0 wires GPUs to the fabric."
    )
    host_link: Link | None = Field(default=None, description="The PCIe generation; by default the device's own.")
    sockets: Annotated[Count, Field(le=64)] | None = Field(
        default=None, description="PCIe nodes: CPUs; by default 2 for over 4 GPUs."
    )
    gpus_per_switch: Ports = Field(default=1, description="PCIe nodes: GPUs behind one PCIe switch; 1 for none.")
    peer_to_peer: bool | None = Field(
        default=None, description="PCIe nodes: false copies through host memory, as over 2 GPUs with no switch do."
    )
    shape: Shape | None = Field(default=None, description="Torus nodes: chips per axis; by default the squarest.")
    dimensions: Axes | None = Field(default=None, description="Torus nodes: axes; by default half a chip's links.")
    wraparound: Wraparound = Field(default="always", description="Torus nodes: which axes close into rings.")
    scale_up: Cables = Field(
        default=(), description="Links among `gpu0`... and `nvswitch0`, in place of `interconnect`."
    )
    pcie: Cables = Field(default=(), description="Links among `gpu0`..., `nic0`..., `pcie0`... and `cpu0`...")

    @property
    def wiring(self) -> str:
        return self.interconnect or self.accelerator.interconnect

    @property
    def nic_count(self) -> int:
        return self.gpus if self.nics is None else self.nics


class Fabric(Section, frozen=True):
    """The network between nodes."""

    kind: Name = Field(default="fat-tree", description="fat-tree, torus, mesh, dragonfly or rail-only.")
    link: Link | None = Field(default=None, description="Catalog name, or a mapping with `bandwidth`.")
    added_latency: Delay = Field(default=0.0, description="Extra one-way delay between nodes, as over a wide area.")
    routing: Annotated[Literal["adaptive", "ecmp"], one_of("adaptive", "ecmp")] = Field(
        default="adaptive", description="An even spread over the shortest paths, or a seeded hash per flow."
    )
    flows_per_connection: Annotated[Count, Field(le=128)] = Field(
        default=1, description="ECMP: separately hashed flows (queue pairs) between two NICs."
    )
    pxn: bool = Field(default=True, description="Change rails inside the sending node, over its fast links.")
    sharp: bool = Field(default=False, description="Let `auto` reduce in the InfiniBand switches.")

    nodes_per_leaf: Gpus | None = Field(default=None, description="By default what half a switch's ports hold.")
    rail_optimized: bool = Field(default=True, description="Each NIC of a node goes to a leaf of its own rail.")
    rails: Ports | None = Field(default=None, description="Leaves that a node's NICs are dealt to; one per NIC.")
    radix: Annotated[Ports, Field(ge=4)] = Field(default=64, description="Ports per switch.")
    tiers: Annotated[Count, Field(le=MAX_TIERS)] | None = Field(
        default=None, description="By default as the size needs."
    )
    leaves_per_pod: Gpus | None = Field(default=None, description="Leaves under one set of spines; half the radix.")
    oversubscription: Annotated[
        tuple[Annotated[Number, Field(gt=0, le=1e6)], ...],
        Field(min_length=1, max_length=MAX_TIERS),
        BeforeValidator(_ratios),
        AfterValidator(_not_too_wide),
    ] = Field(default=(1.0,), description="Downlink over uplink capacity at the leaves; a list has one per tier.")

    shape: Shape | None = Field(default=None, description="Torus, mesh: nodes per axis; by default the squarest.")
    dimensions: Axes = Field(default=3, description="Torus, mesh: axes, where `shape` is absent.")
    wraparound: Wraparound = Field(default="always", description="Torus: which axes close into rings.")
    links_per_neighbor: Ports | None = Field(default=None, description="Torus, mesh: by default one per NIC.")

    switches_per_group: Ports | None = Field(default=None, description="Dragonfly: by default half the radix.")

    hosts: Hostlist = Field(default="", description="With `cables`: the nodes' names, in rank order.")
    other_hosts: Hostlist = Field(default="", description="With `cables`: hosts whose GPUs, if any, are not used.")
    switches: Hostlist = Field(default="", description="With `cables`: the switches' names.")
    cables: Cables = Field(default=(), description="Links among hosts and switches, in place of `kind`.")


class Cluster(Section, frozen=True):
    """The machines that a job runs on."""

    topology: Text | None = Field(default=None, description="A name in `topologies/`, or a .yaml or .graphml path.")
    description: Text = Field(default="", description="One line for `simulate list`.")
    gpus: Gpus | None = Field(default=None, description="By default all of a graph or a `shape`, or else one node.")
    graph: Path | None = Field(default=None, description="A GraphML file that takes the place of generated wiring.")
    node: Node
    fabric: Fabric = Fabric.model_construct()
    placement: Annotated[Literal["packed", "random"], one_of("packed", "random")] = Field(
        default="packed", description="`random` shuffles whole nodes; rings follow rank order."
    )
