"""A transformer's blocks on one GPU. Activations follow Korthikanti et al., arXiv:2205.05198."""

import math
from functools import cache
from typing import Literal

from simulator.catalog.models import Transformer
from simulator.errors import InputError
from simulator.scenario.scenario import Scenario
from simulator.workload.blocks import Block, Call, ModelBlocks
from simulator.workload.layout import Layout, nearest_divisors
from simulator.workload.operators import Attention, Matmul, Operator, Stall, Traffic

# The share of tokens that masked-language pretraining predicts (Devlin et al., arXiv:1810.04805).
MASKED_SHARE = 0.15


def sequence_length(model: Transformer, given: int | None) -> int:
    """Tokens per sample. An image has one per patch, and one for its class."""
    if model.kind == "vit":
        return (model.image_size // model.patch_size) ** 2 + 1
    if length := given or model.seq_len:
        return length
    raise InputError("is missing. Give the tokens per sequence, such as 4096.", "training.seq_len")


class TransformerBuilder:
    """Builds each distinct block once."""

    def __init__(self, model: Transformer, scenario: Scenario, layout: Layout, node_gpus: int) -> None:
        self.model, self.scenario, self.layout, self.node_gpus = model, scenario, layout, node_gpus
        self.training = scenario.training
        self.seq_len = sequence_length(model, self.training.seq_len)
        self.tokens = self.training.micro_batch * self.seq_len / layout.cp
        self.framework = self.training.framework
        self.sequence_parallel = scenario.switched_on("sequence_parallel") and layout.tp > 1
        self.dropout = self.framework.dropout and not model.gated_ffn
        self.residual = self.tokens * model.hidden / (layout.tp if self.sequence_parallel else 1)
        """Elements of the residual stream on one GPU."""
        self.heads = model.heads // layout.tp
        self.key_heads = math.ceil(model.key_heads / layout.tp)
        self._layer = cache(self._build_layer)
        self._check()

    def _check(self) -> None:
        model, layout = self.model, self.layout
        all_to_all = self.scenario.parallelism.cp_method == "all-to-all"
        for key, degree, total, what in (
            ("tp", layout.tp, model.heads, "attention heads"),
            ("cp", layout.cp if all_to_all else 1, self.heads, "heads of one tensor-parallel rank"),
            ("ep", layout.ep, model.experts, "experts"),
        ):
            if total % degree:
                message = f"{degree} does not divide the {total} {what}. Try {nearest_divisors(total, degree)}."
                raise InputError(message, f"parallelism.{key}")
        if layout.cp > self.seq_len:
            raise InputError(f"{layout.cp} is more than the {self.seq_len} tokens of a sequence.", "parallelism.cp")

    def blocks(self, recompute: str) -> ModelBlocks:
        """The whole model, every layer under that recomputation."""
        model = self.model
        layers = [self._layer(model.has_experts(i), model.window(i), recompute) for i in range(model.layers)]
        return ModelBlocks([self._embedding()], layers, [self._head()])

    def _block(self, name: str, recompute: str = "none") -> Block:
        block = Block(name, self.training, recompute)
        # Without sequence parallelism the ranks of a stage hold equal copies, and each sends only its part.
        block.output_bytes = self.tokens * self.model.hidden / self.layout.tp * block.element_bytes
        return block

    def _embedding(self) -> Block:
        model, block = self.model, self._block("embedding")
        block.hold((model.vocab / self.layout.tp + model.positions) * model.hidden)
        block.dense.tensors = 1
        if model.kind == "vit":
            pixels = 3 * model.patch_size**2
            block.hold((pixels + self.seq_len + 2) * model.hidden)
            block.product("matmul", Matmul(self.tokens, model.hidden, pixels, block.precision), not self.training.lora)
        block.pointwise(2 * self.tokens * model.hidden, kernels=3)
        self._tensor_parallel(block, self.tokens * model.hidden, enters=False)
        return block

    def _head(self) -> Block:
        model, layout, block = self.model, self.layout, self._block("head")
        self._norm(block)
        block.hold(model.head_parameters + model.classes * (model.hidden + 1))
        block.dense.tensors = 1
        if model.predicts_tokens:
            # A tied table is shared on one stage; a pipeline keeps a second copy on its last.
            if not model.tied_embeddings or layout.pp > 1:
                block.hold(model.vocab / layout.tp * model.hidden)
            rows = self.tokens * (MASKED_SHARE if model.kind == "encoder" else 1)
            block.product(
                "matmul", Matmul(rows, model.vocab / layout.tp, model.hidden, block.precision), not self.training.lora
            )
            self._loss(block, rows * model.vocab / layout.tp)
            self._tensor_parallel(block, self.tokens * model.hidden, leaves=False)
            block.forward.calls += [Call("tp", "all_reduce", 4 * rows)] * 3
        return block

    def _loss(self, block: Block, logits: float) -> None:
        """Cross-entropy over the logits, of which the framework makes `copies` in FP32.

        Forward and backward each pass three times over the logits. Unless compiled, they also read and write
        the copies, at most one and a half of them. Backward keeps one copy or, with none, the logits.
        """
        copies = {"plain": 3, "in-place": 1, "fused": 0}[self.framework.loss]
        moved = logits * (3 * block.element_bytes + 8 * (0 if self.training.is_compiled else min(copies, 1.5)))
        block.run("pointwise", [Traffic(moved, "loss", 6)], [Traffic(moved, "loss", 3)])
        block.keep("matmul", logits, 4 if copies else None)
        block.working_bytes += logits * (block.element_bytes + 4 * max(copies - 1, 0))

    def _build_layer(self, experts: bool, window: int | None, recompute: str) -> Block:
        model, block = self.model, self._block("layer", recompute)
        block.keep("input", self.residual)
        block.hold((model.norms_per_layer - 2) * model.norm_vectors * model.hidden + model.qk_norm_parameters)
        block.pointwise(
            2 * max(model.norms_per_layer - 2, 0) * self.residual, kernels=max(model.norms_per_layer - 2, 0)
        )
        self._norm(block)
        self._attention(block, window)
        self._add_to_residual(block)
        block.keep("pointwise", self.residual)
        self._norm(block)
        if experts:
            self._experts(block)
        width = model.shared_ffn_hidden if experts else (model.experts and model.dense_ffn_hidden) or model.ffn_width
        if width:
            self._mlp(block, self.tokens, width / self.layout.tp)
            self._tensor_parallel(block, self.tokens * model.hidden, last=True)
        self._add_to_residual(block)
        return block

    def _norm(self, block: Block) -> None:
        block.hold(self.model.norm_vectors * self.model.hidden)
        block.pointwise(2 * self.residual)
        kept_whole = self.sequence_parallel and not self.framework.regather
        block.keep("pointwise", self.residual * (self.layout.tp if kept_whole else 1), block.operand_bytes)

    def _add_to_residual(self, block: Block) -> None:
        block.pointwise((3.5 if self.dropout else 3) * self.residual)
        if self.dropout:
            block.keep("pointwise", self.residual, 1)

    def _tensor_parallel(
        self, block: Block, elements: float, enters: bool = True, leaves: bool = True, last: bool = False
    ) -> None:
        """The collectives at the two ends of a region whose matrices are split (Shoeybi et al., 2019)."""
        # Left to themselves, frameworks overlap these only under sequence parallelism.
        by_default = self.scenario.parallelism.tp_overlap is None
        overlap = self.scenario.switched_on("tp_overlap") and (self.sequence_parallel or not by_default)

        def call(op: str, for_input_gradient: bool = False) -> Call:
            alongside: Literal["weight_gradient"] | None = "weight_gradient" if for_input_gradient else None
            return Call("tp", op, elements * block.element_bytes, "matmul" if overlap else alongside)

        if not self.sequence_parallel:
            ends = [call("all_reduce")] * leaves, [call("all_reduce", True)] * enters
            block.call("last_matmul" if last else "other_matmul", *ends)
            return
        if enters:
            again = [call("all_gather", True)] * self.framework.regather
            block.call("pointwise", [call("all_gather")], [*again, call("reduce_scatter", True)])
        if leaves:
            block.call("last_matmul" if last else "matmul", [call("reduce_scatter")], [call("all_gather")])

    def _attention(self, block: Block, window: int | None) -> None:
        model, tokens = self.model, self.tokens
        queries, outputs = self.heads * model.query_size, self.heads * model.value_size
        keys_values = self.key_heads * (model.query_size + model.value_size)
        if model.kv_rank:
            self._latent_projections(block, model.kv_rank)
        else:
            block.linear(tokens, model.hidden, queries + keys_values)
        block.hold((queries + keys_values) * (model.bias or model.qkv_bias) + model.hidden * model.bias)
        if not model.positions and model.kind != "vit":
            block.pointwise(2 * tokens * (queries + keys_values / 2), kernels=2)  # rotary embeddings
        block.keep("matmul", tokens * (queries + keys_values + outputs))
        self._scores(block, window)
        self._context_parallel(block, tokens * queries, tokens * keys_values, tokens * outputs)
        block.linear(tokens, outputs, model.hidden, "other_matmul")
        self._tensor_parallel(block, tokens * model.hidden)

    def _latent_projections(self, block: Block, kv_rank: int) -> None:
        """Queries, keys and values through narrow, normed bottlenecks (DeepSeek-V2, arXiv:2405.04434)."""
        model, tokens = self.model, self.tokens
        rows, q_rank = self.residual / model.hidden, model.q_rank or 0
        block.linear(rows, model.hidden, q_rank + kv_rank + model.rope_dim)
        block.hold(q_rank + kv_rank)
        block.pointwise(2 * rows * (q_rank + kv_rank), kernels=2)
        block.keep("matmul", 2 * rows * (q_rank + kv_rank))
        block.linear(tokens, q_rank or model.hidden, self.heads * model.query_size)
        block.linear(tokens, kv_rank, self.heads * (model.query_size - model.rope_dim + model.value_size))

    def _scores(self, block: Block, window: int | None) -> None:
        model, length = self.model, self.seq_len
        span = min(window or length, length)
        keys = span - span**2 / (2 * length) if model.kind == "decoder" else span
        flops = 2 * self.tokens * keys * self.heads * (model.query_size + model.value_size)
        block.model_flops += 3 * flops
        if self.training.attention == "fused":
            # Backward computes the scores again, which makes five products against forward's two.
            forward = Attention(
                flops,
                keys / self.layout.cp ** (self.scenario.parallelism.cp_method == "ring"),
                model.query_size,
                block.precision,
            )
            block.run("attention", [forward], [forward._replace(flops=2.5 * flops, backward=True)])
            return
        batch, rows = self.training.micro_batch * self.heads, length / self.layout.cp
        scores, dropout = batch * rows * length, self.dropout
        aligned = length * block.element_bytes % 16 == 0
        products: list[Operator] = [
            Matmul(rows, length, model.query_size, block.precision, batch, aligned),
            Matmul(rows, model.value_size, length, block.precision, batch, aligned),
        ]
        moved = scores * block.element_bytes * (4.5 if dropout else 2)
        block.pointwise(4 * self.tokens * self.heads * model.query_size, kernels=2)  # heads to and from the batch axis
        block.run(
            "attention", [*products, Traffic(moved, "softmax", 3)], [*products * 2, Traffic(1.25 * moved, "softmax", 3)]
        )
        block.keep("attention", scores * (2.5 if dropout else 1))

    def _context_parallel(self, block: Block, queries: float, keys_values: float, outputs: float) -> None:
        size = block.element_bytes
        if self.scenario.parallelism.cp_method == "ring":
            # Passing every block of keys and values round the ring moves what an all-gather of them would.
            gather = Call("cp", "all_gather", keys_values * self.layout.cp * size, "attention")
            block.call("attention", [gather], [gather, gather._replace(op="reduce_scatter")])
        else:
            trades = [Call("cp", "all_to_all", elements * size) for elements in (queries + keys_values, outputs)]
            block.call("attention", trades, trades)

    def _mlp(self, block: Block, rows: float, width: float, experts: float = 0) -> None:
        model = self.model
        block.linear(rows, model.hidden, width, experts=experts)
        block.keep("matmul", rows * width)
        if model.gated_ffn:
            block.linear(rows, model.hidden, width, "other_matmul", experts)
            block.keep("other_matmul", rows * width)
        block.pointwise((2 + model.gated_ffn) * rows * width)
        block.keep("pointwise", rows * width, block.operand_bytes)
        # The router's gradient needs what the experts put out.
        block.linear(rows, width, model.hidden, "matmul" if experts else "last_matmul", experts)
        biases = (experts or 1) * ((1 + model.gated_ffn) * width + model.hidden) * model.bias
        block.hold(biases, block.experts if experts else None)

    def _experts(self, block: Block) -> None:
        """Route, dispatch, run this rank's experts and combine. The busiest rank sets the pace."""
        model, layout, visits = self.model, self.layout, self.model.experts_per_token or 1
        own_tokens = self.tokens / layout.tp
        block.hold(model.hidden * model.experts)
        block.product(
            "matmul", Matmul(own_tokens, model.experts, model.hidden, block.precision), not self.training.lora
        )
        imbalance = min(self.training.expert_imbalance, layout.ep)
        dispatched = own_tokens * visits * imbalance
        rows = dispatched * layout.expert_tp
        routing: list[Operator] = [Traffic(4 * rows * model.hidden * block.element_bytes, "routing", 12), Stall()]
        block.run("pointwise", routing, routing)
        block.keep("pointwise", rows * model.hidden)
        self._mlp(block, rows, model.ffn_width / layout.expert_tp, model.experts / layout.ep)
        block.idle_parameters = block.experts.count * (1 - visits / model.experts)

        overlap = self.scenario.switched_on("ep_overlap")
        size_bytes = dispatched * model.hidden * block.element_bytes * self._copies_sent(visits) / visits
        trade = Call("ep", "all_to_all", size_bytes, "all" if overlap else None)
        block.call("matmul", [trade, trade], [trade, trade])
        if layout.expert_tp > 1:
            self._tensor_parallel(block, (rows if layout.ep > 1 else self.tokens) * model.hidden)
        if not self.sequence_parallel and (layout.expert_tp == 1 or layout.ep > 1):
            gather = Call("tp", "all_gather", self.tokens * model.hidden * block.element_bytes)
            block.call("matmul", [gather], [gather])

    def _copies_sent(self, visits: int) -> float:
        """Copies of a token that cross the network: one per expert, or one per node that holds any of them."""
        nodes = self.layout.ep * self.layout.expert_tp / self.node_gpus
        if not self.scenario.switched_on("deduplicate_tokens") or nodes <= 1:
            return visits
        reachable = min(nodes, self.model.nodes_per_token or nodes)
        return reachable * (1 - (1 - 1 / reachable) ** visits)
