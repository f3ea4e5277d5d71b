"""The default detail against `detail: rank` on random layouts: `python benchmarks/against_ranks.py [--seed N]`.

The fabrics are made uneven on purpose: small leaves, and in half of the draws each of ECMP, random placement and 4:1.
"""

import argparse
import random
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from simulator import InputError, load_scenario
from simulator.run.run import Run

Faults = Callable[[random.Random, list[int]], dict[str, Any]]
FAULTS: dict[str, Faults] = {
    "None": lambda rng, ranks: {},
    "Slow GPUs": lambda rng, ranks: {"slow_gpus": {rank: rng.uniform(0.5, 0.9) for rank in ranks}},
    "Slow NVLinks or NICs": lambda rng, ranks: {
        "degraded_links": [
            [f"gpu{rank}", rng.choice([f"nvswitch{rank // 8}", f"nic{rank}"]), rng.uniform(0.1, 0.6)] for rank in ranks
        ]
    },
    "A slow GPU and a slow NIC": lambda rng, ranks: {
        "slow_gpus": {ranks[0]: 0.7},
        "degraded_switches": {f"nic{ranks[1]}": 0.3},
    },
    "5% spread or jitter": lambda rng, ranks: {rng.choice(["speed_spread", "jitter"]): 0.05},
}


def draw_scenario(rng: random.Random, faults: Faults) -> dict[str, Any]:
    one_of = rng.choice
    gpus, tp, pp, cp = (
        one_of([64, 128, 128, 256]),
        one_of([1, 2, 4, 8, 8, 16]),
        one_of([1, 2, 4, 8]),
        one_of([1, 1, 2, 4]),
    )
    dp, model = max(gpus // (tp * pp * cp), 1), one_of(["llama3-8b", "llama3-70b", "mixtral-8x7b"])
    fabric = {"nodes_per_leaf": one_of([2, 4]), "rail_optimized": one_of([True, False])}
    fabric |= {"oversubscription": one_of([1, 4]), "routing": one_of(["ecmp", "adaptive"])}
    parallelism = {"tp": tp, "pp": pp, "cp": cp, "ep": min(one_of([4, 8]), dp * cp) if "mixtral" in model else 1}
    parallelism |= one_of([{}, {}, {"schedule": "gpipe"}, {"virtual_stages": 2}, {"schedule": "zero-bubble"}])
    parallelism["sharding"] = one_of(["none", "zero1", "zero1", *(["zero3", "hybrid"] if pp == 1 else [])])
    cluster = {"topology": one_of(["dgx_h100_infiniband", "dgx_a100_infiniband"]), "gpus": gpus, "fabric": fabric}
    training = {"seq_len": 4096 * cp, "global_batch": dp * pp * one_of([1, 2])}
    return {
        "model": {"base": model, "layers": 16},
        "cluster": cluster | {"placement": one_of(["packed", "random"])},
        "parallelism": parallelism,
        "training": training | {"framework": one_of(["megatron-lm", "torchtitan", "nemo"])},
        "faults": faults(rng, rng.sample(range(gpus), one_of([2, 5, 12]))),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--layouts", type=int, default=100, help="for each kind of fault")
    options = parser.parse_args()
    rng = random.Random(options.seed)
    print("| Faults | Median gap | Within 2% | Shortest | Longest |\n|---|--:|--:|--:|--:|")
    for name, faults in FAULTS.items():
        gaps: list[float] = []
        while len(gaps) < options.layouts:
            with suppress(InputError):  # the degrees may need more GPUs than were drawn
                scenario = load_scenario(draw_scenario(rng, faults))
                gaps.append(
                    Run(scenario).step.time_s / Run(scenario.set({"simulation.detail": "rank"})).step.time_s - 1
                )
        within = np.mean(np.abs(gaps) <= 0.02)
        print(
            f"| {name} | {np.median(np.abs(gaps)):.1%} | {within:.0%} | {min(gaps):+.1%} | {max(gaps):+.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
