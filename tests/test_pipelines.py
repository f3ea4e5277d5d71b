"""Pipeline schedules against their closed forms, and how layers are split among stages."""

from itertools import combinations, pairwise, product

import numpy as np
import pytest
from ideal import BANDWIDTH, INSTANT, ideal_scenario
from shapes import parallel

from simulator import load_scenario
from simulator.run.run import Run
from simulator.workload.schedules import SCHEDULES, Action
from simulator.workload.split import split_layers

FORWARD_S, BACKWARD_S = 0.06, 0.12
COMPUTE_S = FORWARD_S + BACKWARD_S


def pipeline(pp, micro_batches, changes=None, **more):
    settings = {"cluster.fabric.link": INSTANT, "model.layers": 120, "training.global_batch": micro_batches}
    return Run(ideal_scenario(pp, settings | parallel(pp=pp, **more) | (changes or {})))


@pytest.mark.parametrize("schedule", ["gpipe", "1f1b"])
@pytest.mark.parametrize(("pp", "m"), [(1, 4), (2, 1), (3, 7), (4, 2), (5, 5), (8, 8), (6, 1001)])
def test_a_balanced_pipeline_idles_only_to_fill_and_drain(schedule, pp, m):
    step = pipeline(pp, m, schedule=schedule).step
    assert step.time_s == pytest.approx((m + pp - 1) * COMPUTE_S / pp)
    assert step.breakdown_s["bubble"] / step.time_s == pytest.approx((pp - 1) / (m + pp - 1), abs=1e-9)


@pytest.mark.parametrize("schedule", ["interleaved", "1f1b", "gpipe"])
@pytest.mark.parametrize(("pp", "v", "m"), [(2, 2, 2), (3, 5, 6), (4, 3, 8), (4, 2, 7), (5, 3, 13), (8, 3, 1003)])
def test_virtual_stages_divide_the_bubble(schedule, pp, v, m):
    step = pipeline(pp, m, schedule=schedule, virtual_stages=v).step
    assert step.time_s == pytest.approx((m + (pp - 1) / v) * COMPUTE_S / pp)


@pytest.mark.parametrize(("pp", "m"), [(2, 4), (3, 7), (4, 8), (8, 1001)])
def test_zero_bubble_leaves_a_third_of_the_bubble(pp, m):
    """ZB-H1 idles for (p - 1)(F + B - W), and the three are equal here (Qi et al., arXiv:2401.10241, table 2)."""
    step = pipeline(pp, m, schedule="zero-bubble").step
    assert step.time_s == pytest.approx((m * COMPUTE_S + (pp - 1) * FORWARD_S) / pp)


@pytest.mark.parametrize("schedule", ["gpipe", "1f1b", "zero-bubble"])
def test_every_count_of_micro_batches_finishes_between_the_bounds(schedule):
    for pp, v, m in product((2, 3, 5), (1, 2, 4), (1, 2, 4, 9)):
        time_s = pipeline(pp, m, schedule=schedule, virtual_stages=v).step.time_s
        assert m * COMPUTE_S / pp < time_s < (m + pp - 1) * COMPUTE_S / pp + 1e-9, (pp, v, m)


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_a_schedule_runs_each_pass_once_and_in_order(schedule):
    for stages, chunks, m in product((1, 3, 4), (1, 3), (1, 4, 11)):
        for stage in range(stages):
            passes = {key: [] for key in product(range(chunks), range(m))}
            for kind, chunk, index in SCHEDULES[schedule](stage, stages, chunks, m):
                passes[chunk, index].append(kind)
            expected = ["forward", "inputs", "weights"] if schedule == "zero-bubble" else ["forward", "backward"]
            assert all(kinds == expected for kinds in passes.values())


def test_a_schedule_of_ones_own_is_found_by_name(monkeypatch):
    def one_at_a_time(stage, stages, chunks, micro_batches):
        return (Action(kind, 0, i) for i in range(micro_batches) for kind in ("forward", "backward"))

    monkeypatch.setitem(SCHEDULES, "one_at_a_time", one_at_a_time)
    assert pipeline(4, 1000, schedule="one_at_a_time").step.time_s == pytest.approx(1000 * COMPUTE_S)


def test_the_slowest_stage_sets_the_pace():
    run = pipeline(4, 50, schedule="gpipe", layers_per_stage=[20, 50, 30, 20])
    assert run.step.time_s == pytest.approx(COMPUTE_S + 49 * COMPUTE_S * 50 / 120)


@pytest.mark.parametrize(("pp", "v"), [(2, 1), (2, 3), (3, 1), (5, 2)])
def test_each_boundary_between_chunks_is_crossed_once_each_way(pp, v):
    run = pipeline(pp, 10, {"model.boundary": "8 MB"}, virtual_stages=v)
    assert run.traffic.sent_bytes()["pp"] == pytest.approx(2 * 10 * (pp * v - 1) * 8e6)


def test_a_send_beside_compute_delays_only_the_fill_and_a_blocking_one_every_micro_batch():
    changes = {"cluster.fabric.link": {"bandwidth": "10 GB/s"}, "model.boundary": "50 MB"}
    send_s, stage_s = 50e6 / BANDWIDTH, COMPUTE_S / 4
    beside = pipeline(4, 8, changes, schedule="gpipe")
    blocking = pipeline(4, 8, changes | {"training.overlap": False}, schedule="gpipe")
    assert beside.step.time_s == pytest.approx(11 * stage_s + 2 * 3 * send_s)
    assert blocking.step.time_s == pytest.approx(beside.step.time_s + 2 * 7 * send_s)


def test_a_long_wire_costs_its_latency_once_per_stage_and_not_per_micro_batch():
    def step_s(m):
        return pipeline(4, m, {"cluster.fabric.added_latency": "50 ms", "model.boundary": "1 MB"}, schedule="gpipe")

    for m in (1, 16):
        assert step_s(m).step.time_s == pytest.approx((m + 3) * COMPUTE_S / 4 + 2 * 3 * 0.05)


@pytest.mark.parametrize("seed", range(12))
def test_the_split_is_within_a_few_percent_of_the_best_by_brute_force(seed):
    rng = np.random.default_rng(seed)
    costs, chunks, head = rng.choice([1.0, 1.6], rng.integers(7, 14)), int(rng.integers(2, 6)), rng.uniform(0, 3)

    def slowest(bounds):
        return max(costs[a:b].sum() + head * (i == chunks - 1) for i, (a, b) in enumerate(pairwise(bounds)))

    split = split_layers(tuple(costs), chunks, 0.0, head)
    best = min(slowest([0, *cuts, len(costs)]) for cuts in combinations(range(1, len(costs) + 1), chunks - 1))
    assert sum(split) == len(costs)
    assert slowest([0, *np.cumsum(split)]) <= 1.05 * best


def test_the_embedding_and_the_head_can_each_take_a_chunk():
    changes = {"cluster.gpus": 128, "training.global_batch": 16}
    assert Run(load_scenario("llama405b_16384xh100", changes)).job.layers_per_chunk == [0, *[1] * 126, 0]


def test_layers_that_divide_are_split_evenly_unless_the_framework_balances_them():
    def split(framework):
        scenario = {"model": "llama3.2-1b", "parallelism": {"pp": 2}, "training": {"framework": framework}}
        return Run(load_scenario(scenario | {"cluster": {"topology": "dgx_h100_infiniband"}})).job.layers_per_chunk

    assert split("megatron-lm") == [8, 8]
    assert split("nanotron") == [10, 6]  # the head costs what 3.4 layers do


LONG_STEPS = {
    "uneven stages": parallel(pp=4, layers_per_stage=[5, 7, 6, 6]),
    "a slow first stage": parallel(pp=4, schedule="zero-bubble", layers_per_stage=[7, 6, 6, 5]),
    "left-over micro-batches": parallel(pp=4, virtual_stages=2, layers_per_stage=[2, 3, 3, 4, 3, 3, 3, 3]),
    "a slow network": parallel(pp=4, virtual_stages=3, sharding="zero1") | {"model.boundary": "100 MB"},
    "sharded weights": parallel(pp=2, sharding="zero3") | {"model.boundary": "100 MB", "model.layers": 6},
    "a loader barely too slow": {"training.loader": {"samples_per_s": 1 / 0.182, "prefetch": 2}},
    "a loader and a pipeline": parallel(pp=4) | {"training.loader": {"samples_per_s": 1 / 0.046, "prefetch": 2}},
}


@pytest.mark.parametrize("case", LONG_STEPS)
def test_two_short_steps_predict_a_long_one(case):
    changes, m = LONG_STEPS[case], 403
    gpus = 2 * changes.get("parallelism.pp", 1)
    sampled, whole = (Run(ideal_scenario(gpus, changes | {"training.global_batch": 2 * m})) for _ in range(2))
    whole.job.samples = lambda: [(m, 1.0)]
    assert len(sampled.job.samples()) == 2
    assert sampled.step.time_s == pytest.approx(whole.step.time_s, rel=0.01)
    assert sampled.traffic.sent_bytes() == pytest.approx(whole.traffic.sent_bytes())
