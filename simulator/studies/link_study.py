"""Which links are busy and which of them limit the step, as plain data."""

from collections.abc import Iterable, Mapping
from typing import Any

from simulator.run.link_loads import LinkLoads
from simulator.run.run import Run
from simulator.studies.bottlenecks import core_follows_uplinks, least_bisection
from simulator.topology.edges import KINDS, TIERS
from simulator.workload.layout import TRAFFIC


def study_links(loads: LinkLoads, bottlenecks: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Each tier's load beside what doubling it saves, the hottest links, the cut, and the bisection that is enough."""
    saved_s = {row["resource"]: row["saved_s"] for row in bottlenecks}
    return {
        "tiers": [
            row
            | {
                "saved_s": saved_s.get(row["tier"], 0.0),
                "set": loads.run.scenario.changes_to_speed_up({row["tier"]: 2}),
            }
            for row in loads.tiers()
        ],
        "core_follows_uplinks": core_follows_uplinks(loads.run),
        "hottest": loads.hottest(),
        "cut": loads.cut(),
        "sent_per_gpu_bytes": sent_per_gpu(loads.run),
        "least_bisection": least_bisection(loads.run),
    }


def sent_per_gpu(run: Run) -> dict[str, dict[str, float]]:
    """The payload that the average GPU puts on each kind of link in a step, by kind of traffic.

    What a GPU forwards for another counts again. What a switch forwards does not.
    """
    network, link_bytes = run.machine.network, run.traffic.link_bytes()
    entering = network.kind[network.tail] != KINDS.index("switch")
    sent = {}
    for tier in ("scale_up", "nic", "fabric"):
        links, by_kind = entering & (network.tier == TIERS.index(tier)), dict.fromkeys(TRAFFIC.values(), 0.0)
        for (kind, _), carried in link_bytes.items():
            by_kind[kind] += float(carried[links].sum()) / run.gpus
        if any(by_kind.values()):
            sent[tier] = by_kind
    return sent
