"""Where the keys of a job have no effect."""

from collections.abc import Iterator

from simulator.catalog.models import Measured, ResNet, Transformer
from simulator.collectives.tuning import algorithm_name
from simulator.network.network import PCIE
from simulator.run.run import Run
from simulator.run.unused.hardware import Rule, has_fabric, has_random_network

_FRAMEWORK = "training.framework"


def job_rules(run: Run) -> Iterator[Rule]:
    """Of two rules that name one key, the first gives the reason."""
    for rules in (_model_rules, _layout_rules, _replica_rules, _overlap_rules, _training_rules, _planning_rules):
        yield from rules(run)


def _model_rules(run: Run) -> Iterator[Rule]:
    model, training = run.scenario.model, run.job.training
    if isinstance(model, Transformer):
        yield from _shape_rules(model, run)
        return
    if isinstance(model, Measured):
        reason = "measured times are used as given"
        yield True, reason, "training", "recompute recompute_layers attention compiled"
        yield True, reason, _FRAMEWORK, "selective recompute_to_end compiled loss attention_kernel dropout"
        yield training.precision == "fp8", reason, "training", "precision"
        yield True, reason, "what_if", "memory_bandwidth"
        yield run.job.layout.pp == 1, "pp is 1", "model", "boundary"
        yield training.offload_optimizer, "the optimizer is offloaded", "model", "optimizer_time"
    if isinstance(model, ResNet):
        yield True, "the model reads images", "training", "seq_len"
        yield True, "the model has no attention", "training", "attention"
        yield True, "the model is no transformer", _FRAMEWORK, "recompute_to_end loss attention_kernel dropout"
        yield True, "convolutions and batch norms are not fused", "training", "compiled"
        yield True, "convolutions and batch norms are not fused", _FRAMEWORK, "compiled"
        idle = training.recompute == "selective" and training.framework.selective == "attention"
        reason = f"{training.framework.name} selects only attention, and the model has none"
        yield idle, reason, "training", "recompute recompute_layers"


def _shape_rules(model: Transformer, run: Run) -> Iterator[Rule]:
    routing = "experts_per_token shared_ffn_hidden dense_layers experts_every dense_ffn_hidden nodes_per_token"
    yield not model.experts, "the model has no `experts`", "model", routing
    yield all(map(model.has_experts, range(model.layers))), "every layer has experts", "model", "dense_ffn_hidden"
    per_node = run.job.layout.ep > 1 and run.scenario.switched_on("deduplicate_tokens")
    yield not per_node, "it counts only with ep and `communication.deduplicate_tokens`", "model", "nodes_per_token"
    yield not model.kv_rank, "the model has no `kv_rank`", "model", "q_rank rope_dim"
    yield model.bias, "`bias` covers every projection", "model", "qkv_bias"
    windows = "full_attention_layers full_attention_every"
    yield not model.sliding_window, "the model has no `sliding_window`", "model", windows
    yield model.kind != "vit", "the model reads no images", "model", "image_size patch_size"
    yield model.kind == "vit", "the model reads images", "training", "seq_len"
    yield model.kind == "vit", "the model reads images", "model", "seq_len"
    yield not model.predicts_tokens, "the model predicts no tokens", "model", "tied_embeddings"
    yield not model.predicts_tokens, "the model predicts no tokens", _FRAMEWORK, "loss"
    yield model.gated_ffn, "models with a gated MLP train without it", _FRAMEWORK, "dropout"
    yield run.job.training.attention == "unfused", "attention is unfused", _FRAMEWORK, "attention_kernel"


def _layout_rules(run: Run) -> Iterator[Rule]:
    job, layout, given, section = run.job, run.job.layout, run.scenario.parallelism, "parallelism"
    yield layout.pp == 1, "pp is 1", section, "virtual_stages layers_per_stage"
    yield layout.pp == 1 and given.schedule != "1f1b", "pp is 1", section, "schedule"
    yield layout.pp == 1, "pp is 1", _FRAMEWORK, "overlap_pipeline split_by_cost"
    yield given.layers_per_stage is not None, "`layers_per_stage` is given", _FRAMEWORK, "split_by_cost"
    plain = given.schedule == "interleaved" and job.virtual_stages == 1
    yield plain, "with one virtual stage it is 1f1b. Give `virtual_stages`", section, "schedule"
    yield layout.tp == 1, "tp is 1", section, "sequence_parallel tp_overlap expert_tp"
    yield layout.tp == 1, "tp is 1", _FRAMEWORK, "sequence_parallel tp_overlap regather"
    yield not run.scenario.switched_on("sequence_parallel"), "sequence parallelism is off", _FRAMEWORK, "regather"
    by_default = given.tp_overlap is None and not run.scenario.switched_on("sequence_parallel")
    yield by_default, "sequence parallelism is off", _FRAMEWORK, "tp_overlap"
    yield layout.cp == 1, "cp is 1", section, "cp_method"
    yield not getattr(job.model, "experts", 0), "the model has no experts", section, "expert_tp"
    lone_axis = sum(degree > 1 for degree in (layout.tp, layout.cp, layout.dp, layout.pp, layout.ep)) < 2
    yield lone_axis and len(given.order) > 1, "at most one dimension is split", section, "order"
    yield layout.ep == 1, "ep is 1", "training", "expert_imbalance"
    yield layout.ep == 1, "ep is 1", "communication", "ep_overlap deduplicate_tokens"
    yield layout.ep == 1, "ep is 1", _FRAMEWORK, "ep_overlap deduplicate_tokens"


def _replica_rules(run: Run) -> Iterator[Rule]:
    job, layout, sharding = run.job, run.job.layout, run.scenario.parallelism.sharding
    experts, reason = getattr(job.model, "experts", 0), "there is one replica"
    expert_copies = layout.expert_shard * layout.size("expert_replica") if experts else 1
    single = layout.dp * layout.cp == 1 and expert_copies == 1
    yield single, reason, "parallelism", "sharding shard_size"
    yield single, reason, "communication", "bucket_size prefetch"
    yield single, reason, _FRAMEWORK, "bucket_size overlap_reduce overlap_gather"
    sends_gradients = job.training.offload_optimizer or (layout.pp > 1 and getattr(job.model, "tied_embeddings", False))
    lone = sharding == "hybrid" and layout.shard == 1 and not (experts and layout.expert_shard > 1)
    yield lone, "no two replicas share a node. Give `shard_size`", "parallelism", "sharding"
    yield sharding != "hybrid", "sharding is not hybrid", "parallelism", "shard_size"
    yield not job.shards_weights, "weights are not sharded", "communication", "prefetch"
    framework, gathers = job.training.framework, layout.is_sharded and not job.shards_weights
    overlaps = job.training.overlap and (framework.overlap_reduce or (framework.overlap_gather and gathers))
    at_once = not (overlaps or job.shards_gradients)
    for section in ("communication", _FRAMEWORK):
        yield single and not sends_gradients, reason, section, "gradient_precision"
        yield job.shards_weights, "sharded weights are reduced layer by layer", section, "bucket_size"
        yield at_once, "gradients are reduced at once, after backward", section, "bucket_size"
    yield not gathers, "sharding is not zero1 or zero2", _FRAMEWORK, "overlap_gather"
    yield job.shards_gradients, "sharded gradients are always reduced during backward", _FRAMEWORK, "overlap_reduce"


def _overlap_rules(run: Run) -> Iterator[Rule]:
    off, reason = not run.job.training.overlap, "`training.overlap` is false"
    yield off, reason, "communication", "ep_overlap"
    yield off, reason, "parallelism", "tp_overlap"
    yield off, reason, _FRAMEWORK, "overlap_reduce overlap_gather overlap_pipeline tp_overlap ep_overlap"
    yield run.job.micro_batches == 1, "there is no other micro-batch to run beside", "communication", "ep_overlap"
    yield run.gpus == 1, "one GPU sends nothing", "training", "overlap"
    yield run.gpus == 1, "one GPU sends nothing", "what_if", "latency"


def _training_rules(run: Run) -> Iterator[Rule]:
    scenario, training = run.scenario, run.job.training
    yield training.recompute == "none", "recompute is none", "training", "recompute_layers"
    yield training.recompute != "selective", "recompute is not selective", _FRAMEWORK, "selective"
    yield training.recompute != "full", "recompute is not full", _FRAMEWORK, "recompute_to_end"
    yield training.loader is None, "there is no `training.loader`", "what_if", "input"
    yield not (training.samples or training.tokens), "there are no `samples` or `tokens`", "training", "epochs"
    idle_pcie = not training.offload_optimizer and PCIE not in run.machine.network.tier
    yield idle_pcie, "nothing is sent over PCIe", "what_if", "pcie"
    yield idle_pcie, "nothing is sent over PCIe", "cluster.node", "host_link pcie"
    for section in ("parallelism", "training", "communication"):
        for name, value in getattr(scenario, section):
            overrules = value is not None and name in type(training.framework).model_fields
            yield overrules, f"`{section}.{name}` is given", _FRAMEWORK, name
    if (algorithm := scenario.communication.algorithm) != "auto":
        chosen = {plan.algorithm for binding, _ in run.step.collectives for plan in binding.plans}
        yield algorithm_name(algorithm) not in chosen, "no collective here can use it", "communication", "algorithm"


def _planning_rules(run: Run) -> Iterator[Rule]:
    scenario, training, given, section = run.scenario, run.job.training, run.scenario.reliability, "reliability"
    network = "usd_per_switch usd_per_optic switch_power optic_power"
    yield not has_fabric(run.machine), "the job fits in one node", "cost", network
    yield given.checkpoint_time is not None, "`checkpoint_time` is given", section, "storage_bandwidth"
    sound = given.failures_per_1000_node_days == 0
    yield sound, "nothing fails", section, "detection restart"
    endless = not (training.tokens or training.samples or training.steps)
    yield endless, "the run has no `tokens`, `samples` or `steps`", section, "start"
    noisy = scenario.faults.speed_spread or scenario.faults.jitter or has_random_network(scenario, run.machine)
    yield not noisy and (endless or sound), "nothing here is random", "simulation", "seed"
