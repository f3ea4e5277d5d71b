"""Our fair sharing against SimGrid's, on the same links and routes: `python benchmarks/simgrid_comparison.py`.

Needs Debian's `python3-simgrid`; give another interpreter that has SimGrid as the argument. Both sides are timed
in CPU seconds after their imports. Exits with 1 if the answers differ or ours is not ten times faster at scale.
"""

import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import simpy

from simulator.api.collectives import collective
from simulator.api.networks import load_topology
from simulator.engine.links import Lanes, SharedLinks
from simulator.network.classes import LinkClasses
from simulator.network.sharing import Sharing

AGREEMENT = 1e-6
LEAST_SPEEDUP = 10
RING_BYTES = 2**30
CLUSTER = {
    "node.gpus": 1,
    "node.nics": 1,
    "fabric.link": {"bandwidth": "400 Gb/s"},
    "fabric.nodes_per_leaf": 16,
    "fabric.oversubscription": 2,
    "fabric.routing": "ecmp",
}


def routes_of(topology, pairs):
    gpu = topology.machine.vertex_of_rank
    return [topology.machine.router.route(gpu[[a]], gpu[[b]], np.ones(1)) for a, b in pairs]


def in_simgrid(python, topology, pairs, sizes, rounds=1):
    """When each flow of the last round ends, and the CPU time taken."""
    job = {
        "hosts": topology.machine.gpus,
        "bytes_per_s": topology.machine.network.line_rate.tolist(),
        "flows": [(*pair, route.links.tolist()) for pair, route in zip(pairs, routes_of(topology, pairs), strict=True)],
        "bytes": sizes,
        "rounds": rounds,
    }
    worker = [python, str(Path(__file__).with_name("simgrid_worker.py"))]
    done = subprocess.run(worker, input=json.dumps(job), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"SimGrid did not run under {python}. Try `apt install python3-simgrid`.\n{done.stderr}")
    answer = json.loads(done.stdout)
    return np.array(answer["finished_s"]), answer["cpu_s"]


def in_our_engine(topology, pairs, sizes):
    """When each flow ends, and the CPU time taken."""
    routes, started = routes_of(topology, pairs), time.process_time()
    classes, env, finished_s = LinkClasses(topology.machine.network, routes), simpy.Environment(), np.zeros(len(pairs))
    rivals = [sum(1 << other for other in met if other != i) for i, met in enumerate(classes.meets)]
    share = Sharing(classes).at(topology.capacities.payload_rate(classes.example))
    links = SharedLinks(env, Lanes(share, range(len(pairs)), rivals))

    def note(flow):
        finished_s[flow] = env.now

    for flow, size in enumerate(sizes):
        links.transfer(flow, size, 0.0, partial(note, flow))
    env.run()
    return finished_s, time.process_time() - started


def random_flows(python, seed, hosts=128, flows=500):
    """Flows of unequal size, so that the shares are solved again as each one ends."""
    rng, topology = np.random.default_rng(seed), load_topology("dgx_h100_infiniband", hosts, CLUSTER)
    pairs = [(a, b) for a in range(hosts) for b in range(hosts) if a != b]
    pairs = [pairs[i] for i in rng.choice(len(pairs), flows, replace=False)]
    sizes = rng.integers(10**8, 10**10, flows).tolist()
    return (
        f"{flows} random flows, seed {seed}",
        in_our_engine(topology, pairs, sizes),
        in_simgrid(python, topology, pairs, sizes),
    )


def ring_all_reduce(python, hosts):
    """SimGrid moves every chunk of every step. Our time includes building the graph and its routes."""
    started = time.process_time()
    result = collective(
        "dgx_h100_infiniband", hosts, "all_reduce", RING_BYTES, "ring", CLUSTER | {"simulation.seed": 1}
    )
    ours = result.rows[0]["time_s"], time.process_time() - started
    pairs = [(i, (i + 1) % hosts) for i in range(hosts)]
    finished_s, cpu_s = in_simgrid(python, result.topology, pairs, [RING_BYTES // hosts] * hosts, 2 * (hosts - 1))
    return f"ring all-reduce, {hosts:,} hosts", ours, (finished_s.max(), cpu_s)


def main(python="/usr/bin/python3"):
    cases = [partial(random_flows, python, seed) for seed in range(3)]
    cases += [partial(ring_all_reduce, python, hosts) for hosts in (128, 1024)]
    print(f"{'case':32}{'largest difference':>20}{'ours (s)':>10}{'SimGrid (s)':>13}")
    agree, speedup = True, 0.0
    for case in cases:
        name, (ours, our_cpu_s), (theirs, their_cpu_s) = case()
        difference = np.abs(ours / theirs - 1).max()
        print(f"{name:32}{difference:20.1e}{our_cpu_s:10.3f}{their_cpu_s:13.3f}", flush=True)
        agree, speedup = agree and difference <= AGREEMENT, their_cpu_s / our_cpu_s
    print(f"On the largest ring ours is {speedup:,.0f} times faster.")
    return 0 if agree and speedup >= LEAST_SPEEDUP else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
