"""A row of a table of measured collectives, as hardware and a prediction."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache

from simulator.catalog.constants import Constants
from simulator.errors import InputError
from simulator.run.collective import time_collective
from simulator.run.machine import Machine
from simulator.scenario.document import Document
from simulator.scenario.scenario import Hardware
from simulator.studies.validation.cells import count, number
from simulator.studies.validation.hardware import table_cluster

Row = Mapping[str, str]
_HARDWARE = ("accelerator", "nodes", "gpus_per_node", "ranks", "intra_node", "inter_node", "nics_per_node", "nic_gbps")


def collective_hardware(row: Row) -> Hardware:
    """The cluster that a row describes. Any two of `nodes`, `gpus_per_node` and `ranks` give its size."""
    nodes, per_node, ranks = (count(row, column) for column in ("nodes", "gpus_per_node", "ranks"))
    if not (ranks := ranks or (per_node or 0) * (nodes or 1)):
        raise InputError("the row needs `ranks`, or `nodes` and `gpus_per_node`.")
    per_node = per_node or (math.ceil(ranks / nodes) if nodes else min(ranks, 8))
    if nodes and nodes != math.ceil(ranks / per_node):
        raise InputError(f"{nodes} nodes of {per_node} GPUs do not make {ranks} ranks.")
    # A rate with no count of NICs is that of one NIC per GPU.
    gbps = number(row, "nic_gbps")
    nics = count(row, "nics_per_node") if ranks > per_node else None
    rate = gbps * per_node if gbps and not nics else gbps
    words = (_text(row, "intra_node"), _text(row, "inter_node"))
    cluster = table_cluster(_required(row, "accelerator"), ranks, per_node, *words, nics, rate)
    return Hardware.build(Document().set({"cluster": cluster}), {})


def collective_predictor(row: Row) -> Callable[[Constants], float]:
    """The row's time in seconds as a function of the constants. Labels and measured columns are never read."""
    hardware, machine = _built(tuple(_text(row, column) for column in _HARDWARE))
    op, algorithm = _required(row, "collective"), _text(row, "algorithm") or "auto"
    size_bytes = number(row, "bytes")
    if not size_bytes:
        raise InputError("the row needs `bytes`, above zero.")
    if machine.gpus < 2:
        raise InputError("a collective needs at least two ranks.")

    def predict(constants: Constants) -> float:
        capacities = machine.capacities(hardware, constants)
        return float(time_collective(machine, capacities, op, size_bytes, algorithm)["time_s"])

    predict(Constants())
    return predict


@lru_cache(maxsize=16)
def _built(cells: tuple[str, ...]) -> tuple[Hardware, Machine]:
    """Rows of one system share its graph and its routes."""
    hardware = collective_hardware(dict(zip(_HARDWARE, cells, strict=True)))
    return hardware, Machine(hardware)


def _text(row: Row, column: str) -> str:
    return (row.get(column) or "").strip()


def _required(row: Row, column: str) -> str:
    if not _text(row, column):
        raise InputError(f"the row needs `{column}`.")
    return _text(row, column)
