"""Tensor, context and expert parallelism: their bytes, their groups, and how they combine."""

from itertools import permutations

import numpy as np
import pytest
from shapes import DENSE, EXPERTS, FFN, HIDDEN, LAYERS, SEQ_LEN, SPARSE, VISITS, parallel, shape_run

from simulator.run.run import Run
from simulator.scenario.scenario import load_scenario

ACTIVATION_BYTES = 2 * SEQ_LEN * HIDDEN
SHARDINGS = ["none", "zero1", "zero2", "zero3", "hybrid"]


def sent_by_one(run, traffic):
    return run.traffic.sent_bytes()[traffic] / run.gpus


@pytest.mark.parametrize("tp", [1, 2, 3, 8])
@pytest.mark.parametrize("sequence_parallel", [False, True])
@pytest.mark.parametrize("tp_overlap", [False, True])
def test_tensor_parallelism_sums_each_layer_twice_forward_and_twice_backward(tp, sequence_parallel, tp_overlap):
    def sent(layers):
        changes = parallel(tp=tp, sequence_parallel=sequence_parallel, tp_overlap=tp_overlap)
        return sent_by_one(shape_run(tp, changes, DENSE | {"layers": layers}), "tp")

    assert sent(3) - sent(2) == pytest.approx(4 * 2 * (tp - 1) / tp * ACTIVATION_BYTES)


def test_full_recomputation_repeats_the_forward_sums():
    def sent(recompute):
        changes = {"parallelism.tp": 4, "training": {"recompute": recompute, "framework": "megatron-lm"}}
        return sent_by_one(shape_run(4, changes), "tp")

    assert sent("full") - sent("none") == pytest.approx(LAYERS * 2 * 2 * 3 / 4 * ACTIVATION_BYTES)


@pytest.mark.parametrize("cp", [1, 2, 3, 6])
def test_ring_attention_passes_keys_and_values_round_forward_and_with_their_gradients_backward(cp):
    run = shape_run(cp, parallel(cp=cp), DENSE | {"kv_heads": 6})
    keys_and_values = 2 * ACTIVATION_BYTES / 4
    assert sent_by_one(run, "cp") == pytest.approx(LAYERS * 3 * (cp - 1) / cp * keys_and_values)


@pytest.mark.parametrize("cp", [1, 2, 3, 6])
def test_all_to_all_attention_trades_four_tensors_each_way(cp):
    run = shape_run(cp, parallel(cp=cp, cp_method="all-to-all"))
    assert sent_by_one(run, "cp") == pytest.approx(LAYERS * 2 * 4 * (cp - 1) / cp * ACTIVATION_BYTES / cp)


@pytest.mark.parametrize("ep", [1, 2, 3, 12])
def test_each_token_goes_to_its_experts_and_back_in_both_passes(ep):
    run = shape_run(12, parallel(ep=ep), SPARSE)
    assert sent_by_one(run, "ep") == pytest.approx(LAYERS * 4 * (ep - 1) / ep * VISITS * ACTIVATION_BYTES)
    experts = LAYERS * EXPERTS * 2 * HIDDEN * FFN
    rest, copies = run.parameters - experts, 12 // ep
    assert sent_by_one(run, "dp") == pytest.approx(8 * (11 / 12 * rest + (copies - 1) / copies * experts / ep))


def test_dense_layers_and_shared_experts_send_no_tokens():
    run = shape_run(4, parallel(ep=4), SPARSE | {"dense_layers": 3, "shared_ffn_hidden": FFN})
    assert sent_by_one(run, "ep") == pytest.approx((LAYERS - 3) * 4 * 3 / 4 * VISITS * ACTIVATION_BYTES)


def test_a_hot_expert_slows_the_step_but_is_no_more_useful_work():
    even, hot = (shape_run(4, parallel(ep=4) | {"training.expert_imbalance": x}, SPARSE) for x in (1, 1.5))
    assert hot.step.breakdown_s["ep"] == pytest.approx(1.5 * even.step.breakdown_s["ep"])
    assert hot.mfu * hot.step.time_s == pytest.approx(even.mfu * even.step.time_s)


def test_tied_tables_at_the_two_ends_of_a_pipeline_sum_their_gradients():
    def sent(tied):
        run = shape_run(3, parallel(pp=3), DENSE | {"vocab": 1000, "tied_embeddings": tied})
        return run.traffic.sent_bytes()["pp"]

    assert sent(False) == pytest.approx(2 * 2 * ACTIVATION_BYTES)
    assert sent(True) - sent(False) == pytest.approx(2 * 4 * 1000 * HIDDEN)


def test_lora_reduces_only_its_adapters():
    run = shape_run(4, {"training.lora": {"rank": 8}})
    adapters = LAYERS * 8 * ((HIDDEN + 3 * HIDDEN) + 2 * HIDDEN + 2 * (HIDDEN + FFN))
    assert run.trained_parameters == adapters
    assert sent_by_one(run, "dp") == pytest.approx(2 * 3 / 4 * 4 * adapters)


def test_model_flops_are_six_per_parameter_and_token_plus_causal_attention():
    run = shape_run(6, parallel(tp=3, pp=2) | {"training.recompute": "full"})
    flops = LAYERS * SEQ_LEN * (6 * (4 * HIDDEN**2 + 2 * HIDDEN * FFN) + 6 * SEQ_LEN * HIDDEN)
    assert run.mfu == pytest.approx(flops / (run.step.time_s * 6 * run.job.accelerator.peak_flops_per_s("bf16")))


@pytest.mark.parametrize("sharding", SHARDINGS)
@pytest.mark.parametrize(
    "degrees",
    [{"tp": 3}, {"pp": 3}, {"cp": 3}, {"ep": 3}, {"tp": 3, "ep": 6}, {"tp": 2, "pp": 3, "cp": 2, "ep": 2}],
    ids=str,
)
def test_every_sharding_combines_with_every_dimension(sharding, degrees):
    changes = parallel(sharding=sharding, shard_size=2, **degrees) | {"training.global_batch": 48}
    run = shape_run(24, changes, SPARSE)
    layout = run.job.layout
    sent = run.traffic.sent_bytes()
    assert {kind for kind, size in sent.items() if size} == {"dp", *degrees}
    # However they are cut, the ranks of one replica hold every expert once.
    held = sum(block.experts.count * layout.ep * layout.expert_tp for stage in run.job.stages for block in stage[0])
    assert held == pytest.approx(LAYERS * EXPERTS * 2 * HIDDEN * FFN)
    assert sum(run.step.breakdown_s.values()) == pytest.approx(run.step.time_s)


@pytest.mark.parametrize("order", [*list(permutations(["tp", "cp", "dp", "pp"]))[::5], ["tp", "dp", "ep"]], ids=str)
def test_the_groups_of_each_dimension_partition_the_ranks_in_any_order(order):
    changes = parallel(tp=2, cp=2, pp=3, ep=3, order=list(order), sharding="hybrid", shard_size=2)
    layout = shape_run(72, changes, SPARSE).job.layout
    for dimension in ("tp", "cp", "ep", "shard", "replica", "expert_shard", "expert_replica"):
        groups = np.concatenate([layout.groups(dimension, stage) for stage in range(3)])
        assert groups.shape[1] == layout.size(dimension)
        assert sorted(groups.ravel()) == list(range(72))
    first = {"dp": layout.ranks[0, :, 0, 0], "pp": layout.ranks[:, 0, 0, 0]}
    neighbours = first[order[0]] if order[0] in first else layout.groups(order[0], 0)[0]
    assert list(neighbours) == list(range(len(neighbours)))


def test_the_tensor_parallelism_of_experts_means_nothing_to_a_dense_model():
    layout = parallel(tp=2, sharding="zero2")
    assert shape_run(2, layout | parallel(expert_tp=1)).step.time_s == shape_run(2, layout).step.time_s


def test_tensor_parallelism_across_nodes_is_slower_than_inside_them():
    inside = load_scenario("llama70b_tp8_pp4_128xh100", {"parallelism.tp_overlap": False})
    across = inside.set({"parallelism.order": ["pp", "dp", "tp"]})
    assert Run(across).step.breakdown_s["tp"] > 4 * Run(inside).step.breakdown_s["tp"]


@pytest.mark.parametrize("sharding", SHARDINGS)
def test_without_overlap_nothing_is_sent_beside_compute(sharding):
    changes = parallel(tp=2, cp=2, pp=2, ep=2, sharding=sharding, shard_size=2, sequence_parallel=True, tp_overlap=True)
    changes |= {"training": {"framework": "megatron-core", "global_batch": 4}, "communication.ep_overlap": True}

    def overlaps(run):
        work = [span for span in run.spans if span.activity in ("forward", "backward", "optimizer")]
        beside = [span for span in run.spans if span.stream != "compute"]
        return any(
            a.cohort == b.cohort and min(a.end_s, b.end_s) - max(a.start_s, b.start_s) > 1e-12
            for a in work
            for b in beside
        )

    assert overlaps(shape_run(16, changes, SPARSE))
    assert not overlaps(shape_run(16, changes | {"training.overlap": False}, SPARSE))


@pytest.mark.parametrize(
    "changes",
    [
        parallel(sharding="none"),
        parallel(sharding="zero3"),
        parallel(sharding="hybrid"),
        parallel(tp=4, pp=2, virtual_stages=2, sharding="zero1", sequence_parallel=True),
        parallel(cp=2, ep=4, pp=2, schedule="zero-bubble"),
    ],
    ids=lambda changes: " ".join(map(str, changes.values())),
)
def test_a_process_per_rank_equals_the_default_on_a_symmetric_cluster(changes):
    cluster = {"topology": "dgx_h100_infiniband", "gpus": 32}
    job = {"model": SPARSE | {"layers": 4}, "training": {"global_batch": 64, "framework": "megatron-core"}}
    scenario = load_scenario(job | {"cluster": cluster}, changes)
    default, by_rank = Run(scenario), Run(scenario.set({"simulation.detail": "rank"}))
    assert by_rank.step.time_s == pytest.approx(default.step.time_s)
    assert by_rank.step.breakdown_s == pytest.approx(default.step.breakdown_s, abs=1e-9)
    assert by_rank.traffic.sent_bytes() == pytest.approx(default.traffic.sent_bytes())


@pytest.mark.parametrize(
    ("gpus", "changes"),
    [
        (36, parallel(tp=3, cp=2, sharding="hybrid")),
        (36, parallel(tp=3, cp=2, sharding="zero1")),
        (48, parallel(tp=2, cp=2, order=["dp", "tp", "cp"]) | {"cluster.fabric.routing": "ecmp"}),
    ],
)
def test_a_process_per_rank_equals_the_default_where_groups_straddle_nodes(gpus, changes):
    cluster = {"topology": "dgx_a100_infiniband", "gpus": gpus, "fabric": {"nodes_per_leaf": 2, "oversubscription": 4}}
    scenario = load_scenario(
        {"model": DENSE | {"layers": 4}, "training": {"global_batch": 12}, "cluster": cluster}, changes
    )
    by_rank = Run(scenario.set({"simulation.detail": "rank"}))
    assert Run(scenario).step.time_s == pytest.approx(by_rank.step.time_s, rel=0.002)
