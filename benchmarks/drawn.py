"""Time jobs drawn at random, which nothing was tuned to: `python benchmarks/drawn.py [--seed N] [--jobs N]`.

Each job runs on a non-blocking fat tree, and again with one thing changed: the fabric, the routing, the placement
or a fault. Prints both times as a Markdown table, the worst ratio first.
"""

import argparse
import json
import random
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from speed import run, sets

MOST_TIMES = 3
# Each with its layers and its experts.
MODELS = {
    "llama3-8b": (32, 0),
    "qwen2.5-32b": (64, 0),
    "llama3-70b": (80, 0),
    "gpt3-175b": (96, 0),
    "llama3-405b": (126, 0),
    "mixtral-8x22b": (56, 8),
    "qwen3-235b-a22b": (94, 128),
    "deepseek-v3": (61, 256),
}


def draw_job(rng: random.Random) -> dict[str, Any]:
    model = rng.choice(list(MODELS))
    layers, experts = MODELS[model]
    tp, cp, pp = rng.choice([1, 2, 4, 8, 8]), rng.choice([1, 1, 1, 2, 8]), rng.choice([1, 1, 2, 4, 6, 8, 16])
    ep = min(rng.choice([8, 16, 64]), experts) or 1
    unit = tp * cp * pp * ep
    gpus = unit * max(round(2 ** rng.uniform(9, 14) / unit), 1)
    dp = gpus // (tp * cp * pp)
    parallelism = {"tp": tp, "cp": cp, "pp": pp, "ep": ep, "sequence_parallel": tp > 1}
    parallelism["sharding"] = rng.choice(["zero1", "zero3", "hybrid"] if pp == 1 else ["none", "zero1", "zero1"])
    if pp > 1:
        parallelism["virtual_stages"] = min(rng.choice([1, 1, 2, 4]), layers // pp)
        parallelism["schedule"] = rng.choice(["1f1b", "1f1b", "zero-bubble"])
    training = {"seq_len": 4096 * cp, "global_batch": dp * pp * rng.choice([1, 2, 4, 64])}
    training |= {"recompute": "full", "framework": rng.choice(["torchtitan", "nemo", "megatron-core"])}
    cluster = {"topology": "dgx_h100_infiniband", "gpus": gpus}
    return {"model": model, "cluster": cluster, "parallelism": parallelism, "training": training}


def changes(rng: random.Random, gpus: int) -> dict[str, str]:
    some = rng.sample(range(gpus), 6)
    return {
        **{kind: sets(cluster__fabric__kind=kind) for kind in ("torus", "mesh", "dragonfly", "rail-only")},
        "ECMP": sets(cluster__fabric__routing="ecmp"),
        "4:1": sets(cluster__fabric__oversubscription=4),
        "random placement": sets(cluster__placement="random"),
        "slow GPUs": sets(faults__slow_gpus={rank: round(rng.uniform(0.6, 0.9), 2) for rank in some}),
        "jitter": sets(faults__jitter=0.03, faults__speed_spread=0.02),
        "slow NICs": sets(faults__degraded_switches={f"nic{rank}": 0.5 for rank in some}),
        "a lost leaf": sets(faults__failed_switches="leaf3"),
        "another job": sets(faults__other_job__gpus=gpus // 4, faults__other_job__op="all_to_all"),
    }


def described(job: dict[str, Any]) -> str:
    layout = job["parallelism"]
    degrees = " ".join(f"{name} {layout[name]}" for name in ("tp", "cp", "pp", "ep") if layout[name] > 1)
    return f"{job['model']}, {job['cluster']['gpus']:,} GPUs, {degrees} {layout['sharding']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=48)
    options = parser.parse_args()
    rng, rows = random.Random(options.seed), []
    with tempfile.TemporaryDirectory() as folder:
        for number in range(options.jobs):
            job = draw_job(rng)
            variants = list(changes(rng, job["cluster"]["gpus"]).items())
            name, change = variants[number % len(variants)]
            Path(folder, "job.yaml").write_text(json.dumps(job))
            plain_s, changed_s = (run(f"job.yaml {each}", Path(folder))[0] for each in ("", change))
            rows.append((changed_s / plain_s, described(job), name, plain_s, changed_s))
    print("| Job | Change | Fat tree, CPU s | Changed, CPU s | Ratio |\n|---|---|--:|--:|--:|")
    for ratio, job_name, name, plain_s, changed_s in sorted(rows, reverse=True):
        print(f"| {job_name} | {name} | {plain_s:.2f} | {changed_s:.2f} | {ratio:.1f} |")
    ratios, plain = [row[0] for row in rows], [row[3] for row in rows]
    print(f"\nOn the fat tree: median {median(plain):.2f} s, longest {max(plain):.2f} s.")
    print(f"Ratio: median {median(ratios):.1f}; {sum(each > MOST_TIMES for each in ratios)} over {MOST_TIMES}.")


if __name__ == "__main__":
    main()
