"""Time every feature through the command line and through Python: `python benchmarks/speed.py [WORD...]`.

Prints Markdown tables of CPU seconds and peak memory, each the least of `--repeats` runs in a fresh process.
With words, only the cases whose names hold one of them run. Needs a Unix, for `wait4`.
"""

import argparse
import compileall
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import simulator

Cost = tuple[float, float]


class Case(NamedTuple):
    name: str
    command: str
    """Arguments of `simulate`, or code after `python: `."""
    target_s: float | None = None
    target_mb: float | None = None


class Table(NamedTuple):
    cases: list[Case]
    times_first: float | None = None
    """Each case may take this many times the seconds of the first."""
    times_previous: float | None = None
    """Or this many times the seconds and the memory of the one before."""


def sets(**changes: object) -> str:
    return " ".join(f"--set {shlex.quote(key.replace('__', '.') + f'={value}')}" for key, value in changes.items())


def sized(scenario: str, gpus: int, batch: int, **changes: object) -> str:
    return f"{scenario} {sets(cluster__gpus=gpus, training__global_batch=batch, **changes)}"


def large(gpus: int = 16384, **changes: object) -> str:
    """Llama 405B at TP 8 x PP 16 on InfiniBand, with 16 micro-batches at any size."""
    return sized(LLAMA_405B, gpus, gpus // 8, cluster__topology="dgx_h100_infiniband") + " " + sets(**changes)


HEADLINE, PIPELINED, LLAMA_405B = "llama70b_128xh100", "llama70b_tp8_pp4_128xh100", "llama405b_16384xh100"
DEEPSEEK, FABRICS = "deepseek_v3_2048xh800", ("torus", "mesh", "dragonfly", "rail-only")
IMPORT = "import topology.conf --accelerator h100-sxm --link infiniband-ndr -o"
HUGE = {"cluster.topology": "dgx_h100_infiniband", "cluster.gpus": 131072, "training.global_batch": 16384}
ODD = {"cluster.gpus": 96, "training.global_batch": 384}
SCATTERED = {"cluster__placement": "random"}
HASHED = {"cluster__fabric__routing": "ecmp"}

TARGETS = [
    Case("Help", "--help", 0.3),
    Case("Llama 70B, ZeRO-3, 128 GPUs", HEADLINE, 1, 150),
    Case("Llama 70B, ZeRO-3, 16,384 GPUs", sized(HEADLINE, 16384, 16384), 3),
    Case("Llama 70B, TP 8 x PP 4, 128 GPUs", PIPELINED, 1, 150),
    Case("Llama 70B, TP 8 x PP 4, 1,024 GPUs", sized(PIPELINED, 1024, 256), 1.2),
    Case("1 GiB all-reduce, 4,096 GPUs", "collective dgx_h100_infiniband --gpus 4096 --bytes 1GiB", 1.2),
    Case("Llama 405B, 16,384 GPUs, adaptive", large(), 3, 400),
    Case("Llama 405B, 16,384 GPUs, ECMP", large(**HASHED), 3, 400),
    Case("Llama 405B, 16,384 GPUs, Meta's fabric", LLAMA_405B, 3, 400),
    Case("Llama 405B, 131,072 GPUs, adaptive", large(131072), 15, 1500),
    Case("Llama 405B, 131,072 GPUs, ECMP", large(131072, **HASHED), 15, 1500),
    Case("DeepSeek-V3, EP 64, 2,048 GPUs", DEEPSEEK, 3),
    Case("Sweep, 64 to 8,192 GPUs", f"sweep {HEADLINE} --weak --gpus 64,128,256,512,1024,2048,4096,8192", 4),
    Case("Search, 175B on 1,024 GPUs", "search gpt3_175b_1024xa100", 15),
    Case("Search, 405B on 16,384 GPUs, InfiniBand", f"search {large()}", 60),
    Case("Search, 405B on 16,384 GPUs, Meta's fabric", f"search {LLAMA_405B}", 60),
    Case("Report and trace, 16,384 GPUs", f"{LLAMA_405B} --report r.html --trace t.json", 10),
    Case("Validate every shipped row", "validate --jobs 1", 240),
]
VARIANTS = [
    Case("Fat tree", large()),
    *(Case(kind.title(), large(cluster__fabric__kind=kind)) for kind in FABRICS),
    Case("Random placement", large(**SCATTERED)),
    Case("Random placement, ECMP, 4:1", large(**SCATTERED, **HASHED, cluster__fabric__oversubscription=4)),
    Case("Ten failed links", large(faults__failed_links=[[f"leaf{3 * i}", f"spine{i}"] for i in range(10)])),
    Case("Ten slow GPUs", large(faults__slow_gpus={1531 * i: 0.7 + i / 50 for i in range(10)})),
    Case("A spread of speeds", large(faults__speed_spread=0.03)),
    Case("Jitter", large(faults__jitter=0.05)),
    Case("Another job", large(**SCATTERED, faults__other_job__gpus=4096)),
    Case("Another job's all-to-all", large(faults__other_job__gpus=2048, faults__other_job__op="all_to_all")),
    Case("From GraphML", large(cluster__graph="big.graphml")),
    Case("Imported", large(cluster__topology="imported.yaml")),
]
ON_META = [
    Case("Meta's fabric, healthy", LLAMA_405B),
    Case("Meta's fabric, one slow GPU", f"{LLAMA_405B} {sets(faults__slow_gpus={17: 0.8})}"),
    Case(
        "Meta's fabric, another job's all-to-all",
        f"{LLAMA_405B} {sets(faults__other_job__gpus=2048, faults__other_job__op='all_to_all')}",
    ),
]
EXPERTS = [
    Case("DeepSeek-V3, fat tree", DEEPSEEK),
    *(Case(f"DeepSeek-V3, {kind}", f"{DEEPSEEK} {sets(cluster__fabric__kind=kind)}") for kind in FABRICS),
    Case("DeepSeek-V3, ECMP", f"{DEEPSEEK} {sets(**HASHED)}"),
]
ALL_TO_ALL = [
    Case(
        f"All-to-all table, 2,048 GPUs, {kind}", f"collective dgx_h100_infiniband --gpus 2048 --op all_to_all {chosen}"
    )
    for kind, chosen in ((kind, sets(cluster__fabric__kind=kind)) for kind in ("fat-tree", *FABRICS))
]
# A pipeline takes 128 GPUs, so these are the sizes nearest to a tenth and a hundredth of the largest.
GROWTH = [Case(f"Growth, {gpus:,} GPUs", large(gpus)) for gpus in (1280, 13184, 131072)]
OTHERS = [
    Case("Llama 70B, 1,003 GPUs", sized(HEADLINE, 1003, 3009)),
    Case("1,000 micro-batches", sized(PIPELINED, 128, 4000)),
    Case("128k context, CP 16", large(parallelism__cp=16, training__seq_len=131072, training__global_batch=128)),
    Case("TPU v5p, 6,144 chips", sized("llama8b_256xtpu_v4", 6144, 24576, cluster__topology="tpu_v5p")),
    Case("Every rank in detail, 128 GPUs", f"{PIPELINED} {sets(simulation__detail='rank')}"),
    Case("Links in depth, 16,384 GPUs", f"{LLAMA_405B} --links --csv links.csv"),
    Case("Topology and its plot, 131,072 GPUs", "topology dgx_h100_infiniband --gpus 131072 --plot t.png"),
    Case("Search, DeepSeek-V3 on 2,048 GPUs", f"search {DEEPSEEK}"),
    Case(
        "Search, 175B with two slow GPUs", f"search gpt3_175b_1024xa100 {sets(faults__slow_gpus={17: 0.7, 500: 0.8})}"
    ),
    Case("Sweep with the best layouts, 64 to 4,096 GPUs", f"sweep {HEADLINE} --best-layout --gpus 64,256,1024,4096"),
    Case("Sweep with a plot", f"sweep {HEADLINE} --gpus 32,64,128,256,512 --plot s.png"),
    Case("Compare two", f"compare {HEADLINE} {PIPELINED}"),
    Case("Compare two layouts, with their crossover", f"compare {DEEPSEEK} --vary parallelism.ep=32,64"),
    Case("Import 2,048 nodes", f"{IMPORT} again.yaml"),
    Case("Calibrate to a log", "calibrate all_reduce.log -o profile.yaml"),
    Case("List", "list"),
    Case("Python: step time only", f"python: simulate('{HEADLINE}').step_time_s"),
    Case("Python: whole result", f"python: simulate('{HEADLINE}').to_dict()"),
    Case("Python: 16,384 GPUs, links and spans", f"python: r = simulate('{LLAMA_405B}'); r.links, r.spans"),
    Case("Python: 131,072 GPUs", f"python: simulate(load_scenario('{LLAMA_405B}', {HUGE})).to_dict()"),
    Case("Python: sweep and plot", f"python: sweep('{HEADLINE}', [64, 512, 4096], weak=True).plot_speedup()"),
    Case("Python: search, 96 GPUs", f"python: search(load_scenario('{HEADLINE}', {ODD})).to_dict()"),
]
TABLES = [
    Table(TARGETS),
    *(Table(cases, times_first=3) for cases in (VARIANTS, ON_META, EXPERTS, ALL_TO_ALL)),
    Table(GROWTH, times_previous=12),
    Table(OTHERS),
]


def run(command: str, folder: Path) -> Cost:
    """CPU seconds, workers included, and the peak memory of the largest process in MB."""
    if command.startswith("python: "):
        arguments = ["-c", command.replace("python:", "from simulator import load_scenario, search, simulate, sweep;")]
    else:
        arguments = ["-m", "simulator", *shlex.split(command)]
    with tempfile.TemporaryFile() as errors:
        child = subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(f"{command}\n{errors.read().decode()}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def all_reduce_log() -> str:
    """What nccl-tests would print on four nodes that reach 300 GB/s."""
    ranks = [
        f"#  Rank {i} Group 0 Pid {i} on node{i // 8} device {i % 8} [0x1b] NVIDIA H100 80GB HBM3" for i in range(32)
    ]
    rows = []
    for size in (2**power for power in range(10, 34)):
        micros = 40 + size * (factor := 2 * 31 / 32) / 300e3
        timing = f"{micros:.1f} {size / micros / 1e3:.2f} {factor * size / micros / 1e3:.2f} 0"
        rows.append(f"{size} {size // 4} float sum -1 {timing} {timing}")
    header = "#  size  count  type  redop  root  time  algbw  busbw #wrong  time  algbw  busbw #wrong"
    return "\n".join(["# Collective test starting: all_reduce_perf", *ranks, header, *rows, ""])


def write_inputs(folder: Path) -> None:
    leaves = [f"SwitchName=leaf{i} Nodes=node[{32 * i}-{32 * i + 31}]" for i in range(64)]
    (folder / "topology.conf").write_text("\n".join([*leaves, "SwitchName=spine Switches=leaf[0-63]"]))
    (folder / "all_reduce.log").write_text(all_reduce_log())
    run(f"{IMPORT} imported.yaml", folder)
    run("topology dgx_h100_infiniband --gpus 16384 --graphml big.graphml", folder)


def limits(table: Table, case: Case, done: dict[Case, Cost], scale: float) -> tuple[float | None, float | None]:
    """The seconds and megabytes that a case may take, given those that have run."""
    place = table.cases.index(case)
    if table.times_first and (first := done.get(table.cases[0])):
        return table.times_first * first[0], None
    if table.times_previous and place and (previous := done.get(table.cases[place - 1])):
        return table.times_previous * previous[0], table.times_previous * previous[1]
    return case.target_s and case.target_s * scale, case.target_mb


def print_table(table: Table, chosen: list[Case], folder: Path, repeats: int, scale: float) -> None:
    print("\n| Case | CPU s | MB | Target |\n|---|--:|--:|---|")
    done: dict[Case, Cost] = {}
    for case in chosen:
        target_s, target_mb = limits(table, case, done, scale)
        first = run(case.command, folder)
        done[case] = min([first, *(run(case.command, folder) for _ in range(repeats - 1) if first[0] < 20)])
        seconds, megabytes = done[case]
        missed = seconds > (target_s or seconds) or megabytes > (target_mb or megabytes)
        target = [target_s and f"{target_s:.3g} s", target_mb and f"{target_mb:,.0f} MB", missed and "**missed**"]
        print(f"| {case.name} | {seconds:.2f} | {megabytes:,.0f} | {', '.join(filter(None, target))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the time targets, for this machine")
    options = parser.parse_args()
    # As pip does on installing.
    compileall.compile_dir(Path(simulator.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as name:
        write_inputs(Path(name))
        for table in TABLES:
            if chosen := [case for case in table.cases if any(w.lower() in case.name.lower() for w in options.words)]:
                print_table(table, chosen, Path(name), options.repeats, options.scale)


if __name__ == "__main__":
    main()
