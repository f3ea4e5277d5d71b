"""Small scenarios of every kind, and another value for every key of the schema."""

from simulator.catalog.frameworks import Framework
from simulator.scenario.document import read_value
from simulator.scenario.scenario import RESOURCES

DENSE = {"layers": 4, "hidden": 4096, "heads": 32, "seq_len": 4096, "vocab": 4096}
WORDY = DENSE | {"vocab": 2**18}
SPARSE = DENSE | {"experts": 16, "experts_per_token": 4, "ffn_hidden": 2048, "kv_rank": 64, "sliding_window": 128}
MEASURED = {"parameters": 1e8, "layers": 4, "forward_time": "6 ms", "backward_time": "12 ms"}
RESNET = {"blocks": [1, 1]}
VIT = {"kind": "vit", "layers": 2, "hidden": 4096, "heads": 32, "classes": 10}
NODE = {"accelerator": "h100-sxm", "gpus": 4}
LINK = {"link": "infiniband-edr"}


def _cluster(gpus, node=NODE, **fabric):
    return {"cluster": {"gpus": gpus, "node": node, "fabric": LINK | fabric}}


def _job(model, parallelism=None, **training):
    return {"model": model, "parallelism": parallelism or {}, "training": {"global_batch": 64} | training}


TWO_NODES = _cluster(8)
JOBS = {
    "one GPU": _cluster(1) | _job(DENSE),
    "replicas": TWO_NODES | _job(DENSE, tokens=1e11) | {"reliability": {"node_mtbf": "30 days"}},
    "no overlap": TWO_NODES | _job(DENSE, {"sharding": "zero1", "tp": 2}, overlap=False),
    "sharded": TWO_NODES
    | _job(DENSE, {"sharding": "hybrid", "cp": 2}, recompute="selective", loader={"samples_per_s": 20}),
    "pipeline": TWO_NODES | _job(WORDY, {"tp": 2, "pp": 2, "sharding": "zero1"}, framework="nemo", recompute="full"),
    "experts": TWO_NODES | _job(SPARSE, {"ep": 8}, framework="megatron-lm"),
    "overlapped": TWO_NODES
    | _job(SPARSE | {"dense_layers": 1}, {"tp": 2, "ep": 4, "sequence_parallel": True})
    | {"communication": {"deduplicate_tokens": True}},
    "adapters": TWO_NODES | _job(DENSE, lora=True, offload_optimizer=True),
    "measured": TWO_NODES | _job(MEASURED, {"pp": 2}),
    "ResNet": TWO_NODES | _job(RESNET, micro_batch=256, global_batch=2048),
    "ViT": TWO_NODES | _job(VIT, micro_batch=64, global_batch=512),
}
_SPREAD = _job(SPARSE, {"ep": 8})
_CABLES = [
    {"join": "h[0-1]", "to": "s0"},
    {"join": "h[2-3]", "to": "s1"},
    {"join": "s[0-1]", "to": "top", "links": "auto"},
]
CLUSTERS = {
    "one GPU": JOBS["one GPU"],
    "one node": _cluster(4) | _job(DENSE),
    "one leaf": _cluster(16) | _SPREAD,
    "two tiers": _cluster(32, nodes_per_leaf=4, oversubscription=2, routing="ecmp")
    | _job(SPARSE | {"experts": 32}, {"ep": 32}),
    "three tiers": _cluster(32, radix=4, rail_optimized=False, node=NODE | {"nics": 1}) | _SPREAD,
    "rail-only": _cluster(16, kind="rail-only", nodes_per_leaf=2) | _SPREAD,
    "torus": _cluster(32, kind="torus", dimensions=1) | _SPREAD,
    "mesh": _cluster(16, kind="mesh", shape=[4]) | _SPREAD,
    "dragonfly": _cluster(16, kind="dragonfly", nodes_per_leaf=1, switches_per_group=2) | _SPREAD,
    "cables": _cluster(16, hosts="h[0-3]", switches="s[0-1],top", cables=_CABLES) | _SPREAD,
    "PCIe": _cluster(8, {"accelerator": "rtx-4090", "gpus": 4}) | _SPREAD,
    "slice": _cluster(16, {"accelerator": "tpu-v5e", "gpus": 16}) | _SPREAD,
    "lone GPUs": _cluster(8, NODE | {"gpus": 1}) | _SPREAD,
}

# By section, each key with another value for it. Values parted by | are tried until one has an effect.
_OTHER_VALUES = {
    "cluster": "gpus=2 placement=random",
    "cluster.node": """gpus=2 interconnect=full-mesh link=1GB/s nics=2 host_link=1GB/s sockets=2 gpus_per_switch=2
        peer_to_peer=true shape=8x2 dimensions=1 wraparound=never scale_up=[{"join":"gpu0","to":"gpu[1-3]"}]
        pcie=[{"join":"gpu[0-3],nic[0-3]","to":"cpu0","link":"1GB/s"}]""",
    "cluster.fabric": """kind=mesh|torus link=1GB/s added_latency=1ms routing=ecmp|adaptive flows_per_connection=4
        pxn=false sharp=true nodes_per_leaf=3 rail_optimized=false|true rails=2 radix=8 tiers=4 leaves_per_pod=2
        oversubscription=8 shape=4x2 dimensions=2 wraparound=never links_per_neighbor=1 switches_per_group=3
        hosts=h[0,2,1,3]""",
    "faults": """slow_gpus={"0":0.5} throttled_gpus={"0":0.1} mixed_devices={"0":"a100-sxm-80gb"} speed_spread=0.1
        jitter=0.1 other_job={"gpus":8,"op":"all_to_all"}""",
    "what_if": " ".join(f"{resource}=0.01" for resource in RESOURCES),
    "simulation": "seed=1|2|3|4|5",
    "model": """kind=encoder layers=6 hidden=1024 heads=16 kv_heads=2 head_dim=32 ffn_hidden=512 gated_ffn=true
        vocab=1024 tied_embeddings=true seq_len=256 experts=8 experts_per_token=2 shared_ffn_hidden=256 dense_layers=1
        experts_every=2 dense_ffn_hidden=256 nodes_per_token=1 kv_rank=32 q_rank=32 rope_dim=16 value_dim=32
        sliding_window=64 full_attention_layers=[0] full_attention_every=2 positions=512 bias=true qkv_bias=true
        norm_vectors=2 norms_per_layer=4 qk_norm_parameters=64 head_parameters=64 image_size=128 patch_size=32
        classes=7 blocks=[2,2] parameters=2e8 forward_time=1s backward_time=1s optimizer_time=1s activations=1GB
        boundary=1GB""",
    "parallelism": """tp=2|4 pp=2|4 cp=2|4 ep=4 sharding=zero3 shard_size=2 schedule=gpipe virtual_stages=2
        layers_per_stage=[1,3] sequence_parallel=true|false tp_overlap=true cp_method=all-to-all expert_tp=1
        order=["pp","dp","cp","tp"]""",
    "training": """seq_len=256 global_batch=32 micro_batch=2 precision=fp8 recompute=selective|none recompute_layers=1
        attention=unfused compiled=true overlap=false|true optimizer=adafactor offload_optimizer=true|false
        expert_imbalance=2 tokens=1e9 samples=1e5 epochs=2 steps=10""",
    "training.lora": "rank=4 quantized=true",
    "training.loader": "samples_per_s=1 workers=2 prefetch=0",
    "training.framework": """gradient_precision=bf16|fp32 accumulate_precision=bf16|fp32 bucket_size=1GB
        loss=fused|plain attention_kernel=triton selective=alternate|attention """
    + " ".join(f"{name}=true|false" for name, field in Framework.model_fields.items() if field.annotation is bool),
    "communication": """algorithm=tree bucket_size=1GB gradient_precision=fp8 prefetch=0 ep_overlap=true
        deduplicate_tokens=true""",
    "cost": """basis=owned usd_per_gpu_hour=1 usd_per_gpu=1 usd_per_switch=1 usd_per_optic=1 usd_per_kwh=1 lifetime=1y
        utilization=0.5 spare_gpus=1 node_power=1kW switch_power=1W optic_power=1W pue=2""",
    "reliability": """failures_per_1000_node_days=50 node_mtbf=3d detection=1h restart=1h checkpoint_interval=1min
        checkpoint_size=1TB storage_bandwidth=1MB/s checkpoint_time=1min blocking=false start=2030-01-01""",
}
OTHER_VALUES = {
    f"{section}.{name}": [read_value(value) for value in values.split("|")]
    for section, settings in _OTHER_VALUES.items()
    for name, _, values in (setting.partition("=") for setting in settings.split())
}
