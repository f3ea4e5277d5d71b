"""The speed of the links between nodes at which two layouts change places."""

from typing import Any

from simulator.network.network import NIC_TIER
from simulator.run.run import Run
from simulator.studies.bottlenecks import core_follows_uplinks
from simulator.studies.turning import turning_factor

# The links are tried at up to 2**_OCTAVES times their speed, and down to its inverse.
_OCTAVES, _HALVINGS = 4, 7


def crossover(winner: Run, runner_up: Run) -> dict[str, Any] | None:
    """The factor on every link between nodes, within 2%, at which the runner-up's step becomes the shorter.

    The factor is None if the winner leads at both ends of the range. There is no answer unless the two run the same
    batch on one cluster in different layouts, and send between nodes.
    """
    first, second = winner.scenario, runner_up.scenario
    same = all(getattr(first, name) == getattr(second, name) for name in ("model", "cluster", "own_graph", "what_if"))
    work = [(run.job.global_batch, run.job.seq_len) for run in (winner, runner_up)]
    tiers = ["nic", "uplinks", "fabric", *["core"] * (not core_follows_uplinks(winner))]
    tiers = [tier for tier in tiers if any(tier in run.traffic.tiers_used() for run in (winner, runner_up))]
    if not (same and tiers and work[0] == work[1] and first.parallelism != second.parallelism):
        return None

    def turned(factor: float) -> bool:
        winner_s, other_s = (run.simulator.step(dict.fromkeys(tiers, factor)).time_s for run in (winner, runner_up))
        return other_s < winner_s

    end = next((octaves for octaves in (_OCTAVES, -_OCTAVES) if turned(2.0**octaves)), None)
    factor = None if end is None else turning_factor(turned, 0, end, _HALVINGS)
    what_if: dict[str, float] = dict(first.what_if.items())
    nics = (winner.machine.network.tier == NIC_TIER).nonzero()[0][:1]
    nic_rate = next(iter(winner.step.capacities.line_rate(nics).tolist()), None)
    return {
        "factor": factor,
        "tried": [2.0**-_OCTAVES, 2.0**_OCTAVES],
        "nic_bytes_per_s": factor and nic_rate and factor * nic_rate,
        "set": factor and {f"what_if.{tier}": factor * what_if.get(tier, 1.0) for tier in tiers},
    }
