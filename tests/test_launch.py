"""Each expectation restates a check or a default in the framework's own source."""

import math
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest

from simulator import load_scenario
from simulator.studies.search.launch import LAUNCHERS, megatron_layout
from simulator.workload.job import Job

DENSE = {"layers": 80, "hidden": 8192, "heads": 64, "kv_heads": 8, "vocab": 32000, "tied_embeddings": False}
EXPERTS = DENSE | {"experts": 16, "experts_per_token": 2, "bias": False}
MOE = {"model": EXPERTS}
EP_OVERLAP = MOE | {"communication.ep_overlap": True}
OFFLOAD = {"training.offload_optimizer": True}


def launch(name, layout, changes=None):
    scenario = {
        "model": DENSE,
        "cluster": {"gpus": 64, "node": {"accelerator": "h100-sxm", "gpus": 8}},
        "parallelism": layout,
        "training": {"seq_len": 2048, "global_batch": 64, "framework": "megatron-core"},
    }
    return LAUNCHERS[name].describe(Job(load_scenario(scenario, changes), np.arange(64) // 8))


def torchtitan_config(layout, changes=None):
    """What pasting the lines does, with stand-ins for the modules that they import."""
    config = SimpleNamespace(parallelism=SimpleNamespace(), training=SimpleNamespace(), precision=SimpleNamespace())
    balancer = SimpleNamespace(Config=lambda: "head-tail")
    modules = {
        "torchtitan.distributed.context_parallel": SimpleNamespace(HeadTailCPLoadBalancer=balancer),
        "torchtitan.distributed.activation_remat": SimpleNamespace(FullActivationRematConfig=lambda: "full"),
    }
    with patch.dict("sys.modules", modules):
        exec("\n".join(launch("torchtitan", layout, changes)["settings"]), {"config": config})
    return config


def test_megatron_flags():
    layout = {"tp": 2, "pp": 4, "virtual_stages": 5, "sharding": "zero1", "sequence_parallel": True}
    flags = launch("megatron-lm", layout, {"training.recompute": "full", "training.micro_batch": 2})["settings"]
    assert " ".join(flags) == (
        "--tensor-model-parallel-size 2 --pipeline-model-parallel-size 4 --num-layers-per-virtual-pipeline-stage 4 "
        "--sequence-parallel --tp-comm-overlap --use-distributed-optimizer --grad-reduce-in-bf16 --overlap-grad-reduce "
        "--overlap-param-gather --recompute-granularity full --recompute-method uniform --recompute-num-layers 1 "
        "--micro-batch-size 2 --global-batch-size 64 --seq-length 2048"
    )
    assert megatron_layout([0, 2, 2, 3, 1]) == "E|(tt|)*2,(ttt|)*1,tL"


@pytest.mark.parametrize(
    ("layout", "changes", "flag", "printed"),
    [
        ({"ep": 8}, MOE, "--moe-token-dispatcher-type alltoall", True),
        ({"ep": 8}, MOE, "--moe-grouped-gemm", True),
        ({"ep": 8}, EP_OVERLAP, "--overlap-moe-expert-parallel-comm", True),
        ({"tp": 2, "expert_tp": 1}, {}, "--expert-tensor-parallel-size", False),
        ({"sharding": "zero1"}, OFFLOAD, "--optimizer-cpu-offload --use-precision-aware-optimizer", True),
        ({"sharding": "hybrid", "shard_size": 1}, {}, "--use-distributed-optimizer", False),
        ({}, {"communication.gradient_precision": "fp32"}, "--grad-reduce-in-bf16", False),
        ({}, {"training.recompute": "full", "training.recompute_layers": 0}, "--recompute", False),
        ({"pp": 2, "order": ["tp", "cp", "pp", "dp"]}, {}, "--use-tp-pp-dp-mapping", True),
    ],
)
def test_megatron_flags_follow_what_was_simulated(layout, changes, flag, printed):
    flags = " ".join(launch("megatron-lm", layout, changes)["settings"])
    assert flags and (flag in flags) == printed


def test_what_no_setting_can_say_is_listed_apart():
    assert not launch("megatron-lm", {"pp": 2})["needs"]
    assert "export CUDA_DEVICE_MAX_CONNECTIONS=1" in launch("megatron-lm", {"tp": 2})["needs"][0]
    assert "unset" in launch("megatron-lm", {"tp": 2, "sharding": "zero3"})["needs"][0]
    assert "seq_len=2048, parallelism=config.parallelism" in launch("torchtitan", {})["needs"][0]
    assert "AsyncTensorP" in launch("torchtitan", {"tp": 2, "sequence_parallel": True, "tp_overlap": True})["needs"][1]


def test_torchtitan_settings_fill_the_cluster_and_place_every_layer_once():
    layout = {"tp": 2, "cp": 2, "pp": 2, "layers_per_stage": [41, 39], "sharding": "hybrid", "shard_size": 4}
    config = torchtitan_config(layout, {"training.recompute": "full"})
    given = vars(config.parallelism)
    assert math.prod(value for name, value in given.items() if name.endswith("degree")) == 64
    assert (given["data_parallel_shard_degree"], given["data_parallel_replicate_degree"]) == (2, 4)
    first, last = given["pipeline_parallel_module_fqns_per_model_part"]
    assert first + last == ["tok_embeddings", *(f"layers.{i}" for i in range(80)), "norm", "lm_head"]
    assert len(first) == 42
    assert 8 * given["num_pp_microbatches"] * config.training.num_tokens_per_microbatch_per_dp_rank == 64 * 2048
    assert (given["context_parallel_load_balancer"], config.activation_remat) == ("head-tail", "full")
    assert config.precision.reduce_dtype == "bfloat16"


def test_torchtitan_captures_no_graphs_of_expert_parallelism():
    assert torchtitan_config({"ep": 8, "sharding": "zero3"}, MOE).training.disable_accelerator_graphs


@pytest.mark.parametrize(
    ("name", "layout", "changes", "words"),
    [
        ("megatron-lm", {"pp": 2, "schedule": "zero-bubble"}, {}, "no zero-bubble"),
        ("megatron-lm", {"pp": 2, "sharding": "zero3"}, {}, "Megatron-FSDP"),
        ("megatron-lm", {"cp": 2}, {"training.seq_len": 2046}, "multiple of 4 tokens"),
        ("megatron-lm", {"tp": 8, "cp": 2, "cp_method": "a2a"}, {}, "8 key heads"),
        ("megatron-lm", {"cp": 2}, {"model.sliding_window": 128}, "sliding windows"),
        ("megatron-lm", {"cp": 2, "pp": 2, "order": ["tp", "cp", "pp", "dp"]}, {}, "pp before dp"),
        ("megatron-lm", {"ep": 2, "order": ["tp", "cp", "dp", "ep", "pp"]}, MOE, "ep after dp"),
        ("megatron-lm", {"tp": 2}, MOE, "need sequence parallelism"),
        ("megatron-lm", {"tp": 2, "sequence_parallel": True}, {"model": EXPERTS | {"bias": True}}, "biases"),
        ("megatron-lm", {"ep": 16, "sharding": "hybrid"}, MOE, "as many replicas"),
        ("megatron-lm", {"ep": 8, "pp": 2}, EP_OVERLAP, "without virtual stages"),
        ("megatron-lm", {"tp": 2, "tp_overlap": True}, {}, "`tp_overlap` needs sequence parallelism"),
        ("megatron-lm", {}, OFFLOAD, "sharded Adam"),
        ("megatron-lm", {}, {"training.recompute": "selective", "training.recompute_layers": 2}, "selective"),
        ("torchtitan", {"sharding": "zero1"}, {}, "shards the weights too"),
        ("torchtitan", {"tp": 16}, {}, "8 key heads"),
        ("torchtitan", {"pp": 2}, {"model.tied_embeddings": True}, "tie embeddings"),
        ("torchtitan", {"tp": 4, "sequence_parallel": True}, {"training.seq_len": 2046}, "multiple of 4 tokens"),
        ("torchtitan", {"sharding": "zero3"}, OFFLOAD, "offload"),
        ("torchtitan", {"ep": 8, "sharding": "zero3"}, EP_OVERLAP, "ep_overlap"),
    ],
)
def test_a_framework_says_what_it_cannot_express(name, layout, changes, words):
    described = launch(name, layout, changes)
    assert not described["settings"] and words in described["cannot"][0]
