"""The speed of the links between nodes at which two layouts change places."""

from typing import Any

import numpy as np

from simulator.network.network import NIC_TIER
from simulator.run.run import Run
from simulator.studies.bottlenecks import between_switches
from simulator.studies.turning import turning_factor

# The links are doubled and halved up to this many times, and the doubling in which the lead turns is then bisected.
_OCTAVES, _HALVINGS = 4, 5
_SETTING = ("model", "cluster", "own_graph", "what_if", "faults", "profile")


def crossover(winner: Run, runner_up: Run) -> dict[str, Any] | None:
    """The factor on every link between nodes, within about 2%, at which the runner-up's step becomes the shorter.

    The factor is None if the winner leads at every doubling and halving. There is no answer unless the two run the
    same batch in the same setting in different layouts, send between nodes, and the winner's step is the shorter.
    """
    tiers = _tiers_between_nodes(winner, runner_up)
    if not (tiers and _differ_in_layout(winner, runner_up) and winner.step.time_s < runner_up.step.time_s):
        return None

    def turned(factor: float) -> bool:
        winner_s, other_s = (run.simulator.step(dict.fromkeys(tiers, factor)).time_s for run in (winner, runner_up))
        return other_s < winner_s

    doublings = ((way * octave, way * (octave + 1)) for octave in range(_OCTAVES) for way in (1, -1))
    found: dict[str, Any] = {"factor": None, "furthest": 2**_OCTAVES, "nic_bytes_per_s": None, "set": None}
    if turning := next((ends for ends in doublings if turned(2.0 ** ends[1])), None):
        found["factor"] = factor = turning_factor(turned, *turning, _HALVINGS)
        found["set"] = winner.scenario.changes_to_speed_up(dict.fromkeys(tiers, factor))
        if len(nics := np.flatnonzero(winner.machine.network.tier == NIC_TIER)):
            found["nic_bytes_per_s"] = factor * float(np.median(winner.step.capacities.line_rate(nics)))
    return found


def _tiers_between_nodes(*runs: Run) -> list[str]:
    """The resources that speed up every link between nodes that the runs use."""
    tiers = ("nic", *between_switches(runs[0]))
    return [tier for tier in tiers if any(tier in run.traffic.tiers_used() for run in runs)]


def _differ_in_layout(first: Run, second: Run) -> bool:
    same_setting = all(getattr(first.scenario, name) == getattr(second.scenario, name) for name in _SETTING)
    same_work = (first.job.global_batch, first.job.seq_len) == (second.job.global_batch, second.job.seq_len)
    return same_setting and same_work and first.scenario.parallelism != second.scenario.parallelism
