"""The constants of links and of the collective library: what they mean, what is known of them, and the data.

Priors come from NCCL's own tuner and from line rates. A constant tied to another's name moves from it only as
far as the measurements insist, so one odd cluster cannot drag a whole technology with it.
"""

import math

from simulator.catalog.constants import lineage
from simulator.catalog.links import known_link
from simulator.studies.fitting.solver import ROWS_PER_SOURCE, TYPICAL_ERROR, Observation, Prior
from simulator.studies.validation.collective_runs import collective_predictor
from simulator.studies.validation.scorecard import LARGE_BYTES
from simulator.studies.validation.tables import shipped_rows

# Of 10, 5 and 2.5, this best balances the systems in the fit against those left out of it.
REACH = 5

MEANINGS = {
    "efficiency": "Share of the line rate that a long ring moves as payload.",
    "ceiling_bytes_per_s": "The most that the host's software moves through one NIC.",
    "one_way_gain": "How much faster a PCIe link is while its other direction is idle.",
    "base_s": "Cost of launching a collective.",
    "step_s": "Software cost of one step between two ranks, in the LL protocol.",
    "peer_s": "Cost of each peer of an all-to-all.",
    "ll128_latency": "Cost of a step in the LL128 protocol, over that in LL.",
    "simple_latency": "Cost of a step in the Simple protocol, over that in LL.",
    "ll_efficiency": "Share of LL's payload rate (half the link's) that its kernels reach.",
    "ll128_efficiency": "Share of LL128's payload rate (120/128 of the link's) that its kernels reach.",
    "overlap": "Exponent that joins a ring's waits and its transfer: 1 adds them, and more hides the shorter.",
    "fill_s": "Ramp to full rate: a transfer of time T takes sqrt(fill_s x T) longer.",
    "copy_cost": "Time to copy a rank's own part in memory, as a share of the time to send it.",
    "chunk_s": "Time for the largest chunk to pass one step of a tree or chain.",
    "sharp_chunk_s": "The same for a reduction in the fabric's switches.",
    "chunk_growth": "How early a tree's chunks reach their largest size as messages grow.",
    "channel_bytes_per_s": "What one channel of a ring moves between nodes; a collective has 16 to cover its NICs.",
    "relay_s": "What a ring across nodes adds to each step inside a node, before the protocol's factor; LL adds none.",
    "tree_efficiency": "A tree's rate on a link, as a share of a ring's.",
    "tree_bytes_per_s": "The most that the channels of a tree move through one NIC.",
    "pair_tree_bytes_per_s": "The same on two nodes, where a tree sends half as much.",
    "nvls_efficiency": "Rate of a reduction in an NVSwitch, as a share of a ring's on the same link.",
    "nvls_tree_efficiency": "Share of each NIC that an NVLS tree fills on more than two nodes.",
    "rack_nvls_efficiency": "A further share where that switch joins more than eight GPUs.",
    "all_to_all_efficiency": "Rate of point-to-point transfers, as a share of a ring's.",
    "stream_bytes_per_s": "What one channel moves to one peer; send_recv has few per peer on many nodes.",
}


def _fixed(value: float) -> Prior:
    return Prior(value, 2, value, value)


def _share(centre: float | str, factor: float) -> Prior:
    return Prior(centre, factor, most=1.0)


# `default` stands for an RDMA network. A factor alone ties a constant to the same one of the owner's parent.
_OWNERS: dict[str, dict[str, Prior | float]] = {
    "default": {
        "efficiency": _share(0.96, 1.04),
        "ceiling_bytes_per_s": _fixed(1e15),
        "one_way_gain": _fixed(1.0),
        "base_s": Prior(12e-6, 1.5),
        "step_s": Prior(5e-6, 1.05),
        "peer_s": Prior(5e-6, 2),
        "ll128_latency": Prior(1.6, 1.5, 1),
        "simple_latency": Prior(4, 1.5, 1),
        "ll_efficiency": _share(0.3, 2),
        "ll128_efficiency": _share(0.9, 1.3),
        "overlap": Prior(2, 1.5, 1, 4),
        "fill_s": Prior(5e-6, 3),
        "copy_cost": _fixed(1e-9),
        "chunk_s": Prior(60e-6, 2),
        "sharp_chunk_s": Prior(500e-6, 4),
        "chunk_growth": Prior(2, 2),
        "channel_bytes_per_s": Prior(22e9, 1.05),
        "relay_s": Prior(1e-6, 3),
        "tree_efficiency": _share(0.92, 1.1),
        "tree_bytes_per_s": Prior(24e9, 1.3),
        "pair_tree_bytes_per_s": Prior(21e9, 1.3),
        "nvls_efficiency": _share(0.8, 1.2),
        "nvls_tree_efficiency": _share(0.87, 1.1),
        "rack_nvls_efficiency": _share(0.9, 1.2),
        "all_to_all_efficiency": _share(0.92, 1.1),
        "stream_bytes_per_s": Prior(15e9, 1.5),
    },
    "infiniband": {"efficiency": 1.04, "step_s": 1.4, "chunk_s": 1.5, "channel_bytes_per_s": 1.02},
    "roce": {"efficiency": 1.005, "step_s": 1.03, "chunk_s": 1.5, "channel_bytes_per_s": 1.02},
    "slingshot": {
        "efficiency": _share(0.8, 1.2),
        "step_s": 2,
        "peer_s": 2,
        "ll128_latency": Prior(4, 2, 1),
        "simple_latency": Prior(12, 2, 1),
        "chunk_s": 2,
        "all_to_all_efficiency": _share(0.7, 1.4),
    },
    "efa": {
        "ll128_latency": Prior(1.2, 1.3, 1),
        "simple_latency": Prior(2, 1.5, 1),
        "efficiency": 1.04,
        "step_s": Prior(20e-6, 2),
        "chunk_s": 1.5,
        "channel_bytes_per_s": 1.02,
    },
    "efa-v0": {"efficiency": _share(0.5, 1.5), "step_s": 3},
    "efa-v1": {"efficiency": 1.05, "step_s": 3, "chunk_s": 2},
    "omnipath": {"efficiency": _share(0.7, 1.3), "step_s": Prior(8e-6, 2)},
    "tcp": {
        "simple_latency": Prior(3, 2, 1),
        "efficiency": _share(0.94, 1.03),
        "ceiling_bytes_per_s": Prior(4.4e9, 1.005),
        "step_s": Prior(25e-6, 2),
        "peer_s": Prior(15e-6, 2),
        "chunk_s": 3,
        "fill_s": 4,
        "ll_efficiency": 2,
    },
    "nvlink": {
        "efficiency": _share(0.8, 1.1),
        "base_s": Prior(6.6e-6, 1.5),
        "step_s": Prior(0.8e-6, 1.5),
        "peer_s": Prior(0.5e-6, 2),
        "ll128_latency": Prior(3.2, 1.5, 1),
        "simple_latency": Prior(5.7, 1.5, 1),
        "ll_efficiency": _share(0.76, 1.5),
        "ll128_efficiency": _share(0.9, 1.3),
        "fill_s": Prior(5e-6, 3),
        "overlap": Prior(1.5, 1.5, 1, 4),
        "copy_cost": Prior(0.3, 2),
        "chunk_s": Prior(40e-6, 3),
        "tree_efficiency": _share(0.6, 1.4),
        "all_to_all_efficiency": _share(0.95, 1.1),
    },
    "nvlink2": {
        "tree_bytes_per_s": Prior(10e9, 1.3),
        "pair_tree_bytes_per_s": Prior(9.25e9, 1.1),
        "efficiency": 1.1,
        "base_s": 2,
        "step_s": 1.3,
    },
    "nvlink3": {
        "tree_bytes_per_s": Prior(17.8e9, 1.3),
        "pair_tree_bytes_per_s": Prior(11.8e9, 1.3),
        "efficiency": 1.1,
        "base_s": 1.5,
        "step_s": 1.5,
        "fill_s": 2,
        "copy_cost": 1.5,
    },
    "nvlink4": {
        "nvls_tree_efficiency": _share(0.92, 1.02),
        "tree_bytes_per_s": Prior(36e9, 1.3),
        "efficiency": 1.1,
        "base_s": 1.5,
        "step_s": 1.5,
        "fill_s": 2,
        "copy_cost": 1.5,
        "nvls_efficiency": 1.1,
    },
    "nvlink5": {
        "nvls_tree_efficiency": 1.2,
        "efficiency": 1.1,
        "base_s": 1.5,
        "step_s": 1.5,
        "fill_s": 2,
        "copy_cost": 1.5,
        "nvls_efficiency": 1.1,
        "all_to_all_efficiency": 1.1,
    },
    "xgmi": {"efficiency": 1.2, "base_s": 2, "step_s": 3, "fill_s": 3, "copy_cost": 3, "all_to_all_efficiency": 1.1},
    "xgmi-mi355x": {"efficiency": 1.1},
    "pcie": {
        "efficiency": _share(0.7, 1.2),
        "one_way_gain": Prior(1.15, 1.1, 1, 1.3),
        "base_s": Prior(6.6e-6, 1.5),
        "step_s": Prior(1e-6, 1.5),
        "peer_s": Prior(0.8e-6, 2),
        "simple_latency": Prior(5.7, 1.5, 1),
        "ll_efficiency": _share(0.76, 1.5),
        "fill_s": Prior(2e-6, 3),
        "overlap": Prior(1.5, 1.5, 1, 4),
        "copy_cost": Prior(0.1, 3),
        "chunk_s": Prior(20e-6, 3),
        "all_to_all_efficiency": _share(0.95, 1.2),
    },
    "cpu-socket": {"efficiency": _share(0.9, 1.2)},
    "pcie-staged": {
        "efficiency": _share(0.45, 1.3),
        "one_way_gain": Prior(1.4, 1.1, 1, 1.8),
        "all_to_all_efficiency": Prior(1, 1.2),
        "copy_cost": 2,
        "base_s": 2,
        "step_s": 2,
    },
    "pcie5": {"efficiency": 1.1, "copy_cost": 2},
    "pcie5-staged": {"efficiency": 1.2, "step_s": 2, "base_s": 2},
    "pcie3-staged": {"efficiency": 1.4, "one_way_gain": Prior(2, 1.3, 1, 3)},
    # No collective on a TPU is in the table. Google plans with 90% of the line rate and 1 us a hop.
    "ici": {
        "efficiency": _share(0.9, 1.1),
        "base_s": Prior(5e-6, 2),
        "step_s": Prior(0.1e-6, 2),
        "peer_s": Prior(0.02e-6, 2),
        "simple_latency": _fixed(1.0),
        "fill_s": Prior(0.5e-6, 3),
        "chunk_s": Prior(2e-6, 3),
    },
}


def _prior(owner: str, quantity: str, given: Prior | float) -> Prior:
    if isinstance(given, Prior):
        return given
    link = known_link(owner)
    parents = lineage("link", owner, link.family if link else None)[1:]
    parent = next(each for each in parents if quantity in _OWNERS.get(each, ()))
    return Prior(f"link.{parent}.{quantity}", given, most=1.0 if quantity.endswith("efficiency") else math.inf)


def _narrowed(prior: Prior) -> Prior:
    """The rows of one system share its quirks, yet pull together, with a force that does not fade with distance.

    Narrowed so, a prior lets one system move a constant by at most `REACH` times its own spread (in logarithms).
    """
    pull = ROWS_PER_SOURCE / TYPICAL_ERROR
    return prior._replace(factor=math.exp(math.sqrt(REACH * math.log(prior.factor) / pull)))


PRIORS = {
    f"link.{owner}.{quantity}": _narrowed(_prior(owner, quantity, given))
    for owner, constants in _OWNERS.items()
    for quantity, given in constants.items()
}


def observations() -> list[Observation]:
    """The measured collectives. A system's large and small messages count as two sources, as in the scores."""
    rows = shipped_rows("collectives")
    return [
        Observation(
            f"{row['source']} ({'large' if float(row['bytes']) >= LARGE_BYTES else 'small'})",
            float(row["time_us"]) * 1e-6,
            collective_predictor(row),
        )
        for row in rows
    ]
