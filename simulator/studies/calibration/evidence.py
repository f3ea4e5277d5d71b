"""Logs, tables and measured steps, as series of times that the simulator can predict."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from simulator.catalog.constants import Constants
from simulator.errors import InputError, blaming
from simulator.network.network import NIC_TIER
from simulator.run.collective import op_name, time_collective
from simulator.run.machine import Machine, machine_for
from simulator.run.run import Run
from simulator.scenario.scenario import Hardware, Scenario
from simulator.studies.calibration.logs import LoggedTest
from simulator.studies.validation.collective_runs import collective_hardware, collective_predictor
from simulator.studies.validation.kinds import COLLECTIVE, kind_of, measured_s
from simulator.studies.validation.predictions import without_answers
from simulator.studies.validation.tables import Row
from simulator.studies.validation.training_runs import training_scenario
from simulator.units import counted


class Point(NamedTuple):
    label: str
    size_bytes: int | None
    measured_s: float
    predict: Callable[[Constants], float]


@dataclass(frozen=True)
class Series:
    """One collective on one set of GPUs at several sizes, or training steps, for which `op` is None."""

    name: str
    points: Sequence[Point]
    op: str | None = None
    ranks: int | None = None
    nodes: int | None = None
    fabric_links: frozenset[str] = frozenset()
    """The technologies between a collective's nodes; none if it stays in one."""


def log_series(test: LoggedTest, hardware: Hardware, algorithm: str | None) -> Series:
    """A logged test on the hardware that it ran on."""

    def predict(size_bytes: int, constants: Constants) -> float:
        capacities = machine.capacities(hardware, constants)
        return float(time_collective(machine, capacities, test.op, size_bytes, forced)["time_s"])

    forced = algorithm or test.algorithm or "auto"
    points = [Point(test.where, size, time_s, partial(predict, size)) for size, time_s in test.times_s]
    with blaming(where=test.where):
        machine = machine_for(hardware)
        points[0].predict(Constants())
    return _collective_series(test.op, machine, points)


def _collective_series(op: str, machine: Machine, points: Sequence[Point]) -> Series:
    network, nodes = machine.network, int(machine.node_of_rank.max()) + 1
    between = {network.technologies[index] for index in set(network.technology[network.tier >= NIC_TIER].tolist())}
    name = f"{op}, {counted(machine.gpus, 'GPU')}{f' on {nodes:,} nodes' * (nodes > 1)}"
    return Series(name, points, op, machine.gpus, nodes, frozenset(between if nodes > 1 else ()))


def step_point(label: str, scenario: Scenario, step_time_s: float) -> Point:
    """One measured training step."""
    run = Run(scenario)
    _ = run.step
    return Point(label, None, step_time_s, lambda constants: run.simulator.step(constants=constants).time_s)


def table_series(rows: Sequence[Row], file: str, notes: list[str]) -> list[Series]:
    """The rows of a table that were measured and can run."""
    points: dict[tuple[str, ...], list[tuple[Row, Point]]] = defaultdict(list)
    problems = []
    for row in rows:
        if time_s := measured_s(row):
            try:
                point = _table_point(row, time_s)
            except InputError as error:
                problems.append(f"{row.where}: {error}")
                continue
            setting = [cell for column, cell in without_answers(row).items() if column != "bytes"]
            points[tuple(setting if point.size_bytes else ())].append((row, point))
    if not points:
        raise InputError(f"has no row with a measured time that can run. {''.join(problems[:1])}".strip(), where=file)
    if problems:
        notes.append(f"Left out {counted(len(problems), 'row')} that cannot run, the first at {problems[0]}")
    return [_rows_series(file, alike[0][0], [point for _, point in alike]) for alike in points.values()]


def _table_point(row: Row, time_s: float) -> Point:
    label, setting = row["id"] or row.where, without_answers(row)
    if kind_of(row) is COLLECTIVE:
        predict = collective_predictor(setting)
        return Point(label, max(round(float(row["bytes"])), 1), time_s, predict)
    return step_point(label, training_scenario(setting), time_s)


def _rows_series(file: str, row: Row, points: Sequence[Point]) -> Series:
    if kind_of(row) is COLLECTIVE:
        return _collective_series(op_name(row["collective"]), machine_for(collective_hardware(row)), points)
    return Series(f"steps of {file}", points)
