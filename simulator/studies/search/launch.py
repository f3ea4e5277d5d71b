"""A layout as the settings of a real framework, or the reasons why that framework cannot run it.

Megatron-LM's flags and limits are those of Megatron Core 0.19 (training/arguments.py, core/parallel_state.py and
core/transformer/), and of Transformer Engine for context parallelism. torchtitan's are those of release 0.5 (config/).
"""

import math
from collections.abc import Callable, Iterator
from itertools import accumulate, groupby
from typing import NamedTuple

from simulator.catalog.models import Transformer
from simulator.workload.job import Job
from simulator.workload.layout import Layout

_PIPELINE_FIRST = ("tp", "cp", "pp", "dp")


class Launcher(NamedTuple):
    settings: Callable[[Job], Iterator[str]]
    obstacles: Callable[[Job, Transformer], Iterator[str]]
    needs: Callable[[Job], Iterator[str]]
    """What must be done besides, that no setting can say."""

    def cannot(self, job: Job) -> list[str]:
        """Why this framework cannot express the layout; empty if it can."""
        if not isinstance(job.model, Transformer) or job.model.kind == "vit":
            return ["the model is no language model given by its shape"]
        return [*self.obstacles(job, job.model), *_common_obstacles(job, job.model)]

    def describe(self, job: Job) -> dict[str, list[str]]:
        if reasons := self.cannot(job):
            return {"settings": [], "needs": [], "cannot": reasons}
        return {"settings": list(self.settings(job)), "needs": list(self.needs(job)), "cannot": []}


def _schedule(job: Job) -> str | None:
    return job.scenario.parallelism.schedule_name if job.layout.pp > 1 else None


def _follows(layout: Layout, order: tuple[str, ...]) -> bool:
    """Whether the dimensions that are split lie over the ranks in that order."""
    split = [[axis for axis in each if axis != "ep" and getattr(layout, axis) > 1] for each in (layout.order, order)]
    return split[0] == split[1]


def _cp_method(job: Job) -> str | None:
    return job.scenario.parallelism.cp_method if job.layout.cp > 1 else None


def _sequence_parallel(job: Job) -> bool:
    return job.layout.tp > 1 and job.scenario.switched_on("sequence_parallel")


def _recompute(job: Job) -> str:
    return "none" if job.training.recompute_layers == 0 else job.training.recompute


def _overlaps_tensors(job: Job) -> bool:
    return _sequence_parallel(job) and job.training.overlap and job.scenario.switched_on("tp_overlap")


def _overlaps_experts(job: Job) -> bool:
    return job.layout.ep > 1 and job.training.overlap and job.scenario.switched_on("ep_overlap")


def _reduces_in_bf16(job: Job) -> bool:
    return job.gradient_bytes == 2 and job.training.precision not in ("fp16", "fp32", "tf32")


def _common_obstacles(job: Job, model: Transformer) -> Iterator[str]:
    layout = job.layout
    parts = math.lcm(layout.cp * (layout.tp if _sequence_parallel(job) else 1), 2 * layout.cp if layout.cp > 1 else 1)
    if (job.seq_len or 0) % parts:
        yield f"this layout needs a multiple of {parts} tokens in a sequence, not {job.seq_len}"
    if layout.tp > 1 and job.training.overlap and job.scenario.parallelism.tp_overlap and not _sequence_parallel(job):
        yield "`tp_overlap` needs sequence parallelism"
    if model.experts and layout.is_sharded and layout.size("expert_replica") != layout.size("replica"):
        yield "hybrid sharding must leave as many replicas of the experts as of the other weights"
    if layout.ep > 1 and "ep" in layout.order[layout.order.index("dp") :]:
        yield "it cannot put ep after dp in the order of ranks"


def _megatron_obstacles(job: Job, model: Transformer) -> Iterator[str]:
    layout, schedule = job.layout, _schedule(job)
    if schedule not in (None, "1f1b", "interleaved"):
        yield f"it has no {schedule} schedule"
    elif job.virtual_stages > 1 and job.micro_batches % layout.pp:
        yield f"its interleaved schedule needs a multiple of {layout.pp} micro-batches, not {job.micro_batches}"
    if job.shards_gradients and layout.pp > 1:
        yield "Megatron-FSDP is not documented to work with a pipeline"
    if model.key_heads % layout.tp and layout.tp % model.key_heads:
        yield f"tp must divide the {model.key_heads} key heads or be a multiple of them"
    if not _follows(layout, Layout.order) and not _follows(layout, _PIPELINE_FIRST):
        yield "it has no flag for this order of ranks"
    elif not _follows(layout, Layout.order) and layout.ep * layout.expert_tp != layout.tp * layout.cp:
        yield "with pp before dp, the ranks of tp x cp must be those of ep x expert_tp"
    if _cp_method(job) == "all-to-all" and math.ceil(model.key_heads / layout.tp) % layout.cp:
        yield f"all-to-all context parallelism needs tp x cp to divide the {model.key_heads} key heads"
    if _cp_method(job) == "ring" and any(map(model.window, range(model.layers))):
        yield "its ring has no sliding windows. Set parallelism.cp_method to all-to-all"
    if _recompute(job) == "selective" and job.training.recompute_layers is not None:
        yield "its selective recomputation takes no `recompute_layers`"
    replicated = layout.dp * layout.cp > 1 and not layout.is_sharded
    if job.training.offload_optimizer and (job.optimizer != "adamw" or replicated):
        yield "it offloads only a sharded Adam optimizer"
    if model.experts:
        yield from _megatron_expert_obstacles(job, model)


def _megatron_expert_obstacles(job: Job, model: Transformer) -> Iterator[str]:
    if job.layout.tp > 1 and not _sequence_parallel(job):
        yield "experts with tp need sequence parallelism"
    if model.bias and job.layout.expert_tp > 1:
        yield "it does not split experts with biases over tp. Set parallelism.expert_tp to 1"
    if _overlaps_experts(job) and (_recompute(job) == "full" or (job.layout.pp > 1 and job.virtual_stages == 1)):
        yield "`ep_overlap` rules out full recomputation, and a pipeline without virtual stages"


def _megatron_settings(job: Job) -> Iterator[str]:
    layout, training = job.layout, job.training
    yield f"--tensor-model-parallel-size {layout.tp}"
    yield f"--pipeline-model-parallel-size {layout.pp}"
    if len(set(job.layers_per_chunk)) > 1:
        yield f"--pipeline-model-parallel-layout '{megatron_layout(job.layers_per_chunk)}'"
    elif job.virtual_stages > 1:
        yield f"--num-layers-per-virtual-pipeline-stage {job.layers_per_chunk[0]}"
    overlaps = training.overlap and layout.dp * layout.cp > 1 and training.framework.overlap_reduce
    gathers_ahead = training.framework.overlap_gather or job.shards_weights
    optional = {
        f"--context-parallel-size {layout.cp}": layout.cp > 1,
        "--cp-comm-type a2a": _cp_method(job) == "all-to-all",
        f"--expert-model-parallel-size {layout.ep}": layout.ep > 1,
        f"--expert-tensor-parallel-size {layout.expert_tp}": layout.expert_tp != layout.tp,
        # By default it gathers every token to every expert-parallel rank, and runs the experts one by one.
        "--moe-token-dispatcher-type alltoall": layout.ep > 1,
        "--moe-grouped-gemm": getattr(job.model, "experts", 0) > layout.ep,
        "--overlap-moe-expert-parallel-comm": _overlaps_experts(job),
        "--sequence-parallel": _sequence_parallel(job),
        "--tp-comm-overlap": _overlaps_tensors(job),
        "--use-tp-pp-dp-mapping": not _follows(layout, Layout.order),
        "--use-distributed-optimizer": layout.is_sharded or training.offload_optimizer,
        "--optimizer-cpu-offload": training.offload_optimizer,
        "--use-precision-aware-optimizer": training.offload_optimizer,
        "--grad-reduce-in-bf16": _reduces_in_bf16(job),
        "--overlap-grad-reduce": overlaps,
        "--overlap-param-gather": overlaps and layout.is_sharded and gathers_ahead,
    }
    yield from (flag for flag, applies in optional.items() if applies)
    if job.shards_gradients:
        yield "--use-megatron-fsdp"
        yield f"--data-parallel-sharding-strategy {'optim_grads_params' if job.shards_weights else 'optim_grads'}"
        yield from ("--no-gradient-accumulation-fusion", "--ckpt-format fsdp_dtensor")
        if layout.size("replica") > 1:
            yield f"--num-distributed-optimizer-instances {layout.size('replica')}"
    if _recompute(job) != "none":
        yield f"--recompute-granularity {training.recompute}"
    if _recompute(job) == "full":
        yield f"--recompute-method {'block' if training.recompute_layers else 'uniform'}"
        yield f"--recompute-num-layers {training.recompute_layers or 1}"
    yield f"--micro-batch-size {training.micro_batch}"
    yield f"--global-batch-size {job.global_batch}"
    yield f"--seq-length {job.seq_len}"


def _megatron_needs(job: Job) -> Iterator[str]:
    if job.shards_gradients:
        yield "Megatron-FSDP needs CUDA_DEVICE_MAX_CONNECTIONS unset, or above 1."
    elif job.layout.tp * job.layout.cp > 1 and not _overlaps_experts(job):
        yield "On GPUs before Blackwell, first export CUDA_DEVICE_MAX_CONNECTIONS=1."


def megatron_layout(layers_per_chunk: list[int]) -> str:
    """Layers per chunk in Megatron's notation, in which E is the embedding, t a layer and L the loss.

    >>> megatron_layout([3, 2, 2, 2, 0])
    'Ettt|(tt|)*3,L'
    """
    first, *middle, last = ("t" * count for count in layers_per_chunk)
    runs = [f"({layers}|)*{len(list(same))}," for layers, same in groupby(middle)]
    return f"E{first}|{''.join(runs)}{last}L"


def _torchtitan_schedule(job: Job) -> str | None:
    plain, looped = {
        "1f1b": ("1F1B", "Interleaved1F1B"),
        "interleaved": ("1F1B", "Interleaved1F1B"),
        "gpipe": ("GPipe", "LoopedBFS"),
        "zero-bubble": (None, "InterleavedZeroBubble"),
    }.get(_schedule(job) or "", (None, None))
    return looped if job.virtual_stages > 1 else plain


def _torchtitan_obstacles(job: Job, model: Transformer) -> Iterator[str]:
    layout, rounds = job.layout, max(job.micro_batches // job.layout.pp, 1)
    head_parts = layout.tp * layout.cp
    if layout.pp > 1 and not _torchtitan_schedule(job):
        yield f"it has no {_schedule(job)} schedule with virtual_stages {job.virtual_stages}"
    elif job.virtual_stages == 1 and job.micro_batches < layout.pp:
        yield f"its schedule needs at least {layout.pp} micro-batches, not {job.micro_batches}"
    elif job.virtual_stages > 1 and _schedule(job) != "gpipe" and job.micro_batches % rounds:
        yield f"its interleaved schedules need {job.micro_batches} micro-batches to make {rounds} equal rounds"
    if model.tied_embeddings and layout.pp > 1:
        yield "it does not tie embeddings across a pipeline"
    if job.sharding in ("zero1", "zero2") and layout.pp == 1:
        yield "without a pipeline it shards the weights too, or nothing"
    if layout.shard % layout.cp:
        yield "it always shards over the context-parallel ranks"
    if model.key_heads % layout.tp and not model.kv_rank:
        yield f"tp must divide the {model.key_heads} key heads"
    elif _cp_method(job) == "all-to-all" and model.key_heads % head_parts and head_parts % model.key_heads:
        yield f"tp x cp must divide the {model.key_heads} key heads or be a multiple of them"
    if model.experts and (layout.ep < layout.tp or layout.shard * layout.tp % layout.ep):
        yield "ep must be at least tp, and lie within the ranks that shard the weights"
    elif model.experts and layout.expert_tp > 1:
        yield "it does not split an expert over tp. Set parallelism.expert_tp to 1"
    if _recompute(job) != "none" and job.training.recompute_layers is not None:
        yield "it has no single setting for `recompute_layers`"
    if job.training.offload_optimizer:
        yield "it does not offload the optimizer without the weights"
    if _overlaps_experts(job):
        yield "it has no single setting for `ep_overlap`"
    if not _follows(layout, Layout.order):
        yield "it has no setting for this order of ranks"


def _torchtitan_settings(job: Job) -> Iterator[str]:
    layout, counts, length = job.layout, job.layers_per_chunk, job.seq_len or 1
    fields: dict[str, object] = {
        "data_parallel_replicate_degree": layout.size("replica"),
        "data_parallel_shard_degree": layout.shard // layout.cp,
        "tensor_parallel_degree": layout.tp,
        "context_parallel_degree": layout.cp,
        "pipeline_parallel_degree": layout.pp,
    }
    if layout.ep > 1:
        fields["expert_parallel_degree"] = layout.ep
    if layout.tp > 1 and not _sequence_parallel(job):
        fields["enable_sequence_parallel"] = False
    if layout.pp > 1:
        fields |= {"pipeline_parallel_schedule": _torchtitan_schedule(job), "num_pp_microbatches": job.micro_batches}
        # In a pipeline it keeps gathered weights until the step ends, as ZeRO-1 does, unless told otherwise.
        fields |= {"fsdp_reshard_after_forward": "always"} if job.shards_weights else {}
    if layout.pp > 1 and len(set(counts)) == 1:
        fields["pipeline_parallel_layers_per_stage"] = counts[0]
        fields |= {f"pipeline_parallel_{end}_stage_less_layers": 0 for end in ("first", "last")}
    yield from (f"config.parallelism.{name} = {value!r}" for name, value in fields.items())
    if len(set(counts)) > 1:
        yield f"ends = {[0, *accumulate(counts)]}"
        yield "parts = [[f'layers.{i}' for i in range(*span)] for span in zip(ends, ends[1:])]"
        yield "parts[0].insert(0, 'tok_embeddings')"
        yield "parts[-1] += ['norm', 'lm_head']"
        yield "config.parallelism.pipeline_parallel_module_fqns_per_model_part = parts"
    if _cp_method(job) == "ring":
        yield "from torchtitan.distributed.context_parallel import HeadTailCPLoadBalancer"
        yield "config.parallelism.context_parallel_load_balancer = HeadTailCPLoadBalancer.Config()"
    yield f"config.training.num_tokens_per_microbatch_per_dp_rank = {job.training.micro_batch * length}"
    yield f"config.training.num_tokens_per_train_step = {job.global_batch * length}"
    if layout.ep > 1:
        # Its all-to-all waits for the host, which a captured graph cannot.
        yield "config.training.disable_accelerator_graphs = True"
    if _reduces_in_bf16(job):
        yield "config.precision.reduce_dtype = 'bfloat16'"
    if _recompute(job) == "full":
        yield "from torchtitan.distributed.activation_remat import FullActivationRematConfig"
        yield "config.activation_remat = FullActivationRematConfig()"
    elif _recompute(job) == "none":
        yield "config.activation_remat = None"


def _torchtitan_needs(job: Job) -> Iterator[str]:
    # A model's config fixes its sharding and its context length when it is built.
    yield f"Then set config.model = build_model_config(flavor, seq_len={job.seq_len}, parallelism=config.parallelism)."
    if _overlaps_tensors(job):
        yield "Apply AsyncTensorParallelTransform, which overlaps TP collectives."
    if _recompute(job) == "selective":
        yield "Selective recomputation is an ActivationRematConfig that names the model's regions to save."
    if method := _cp_method(job):
        yield f"Apply ContextParallelTransform, with {'AllGatherKV' if method == 'ring' else 'Ulysses'} attention."


LAUNCHERS = {
    "megatron-lm": Launcher(_megatron_settings, _megatron_obstacles, _megatron_needs),
    "torchtitan": Launcher(_torchtitan_settings, _torchtitan_obstacles, _torchtitan_needs),
}
