"""A scenario's job on a given number of GPUs: the layout, the batch, and each stage's blocks."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property

from simulator.arrays import Floats, Ints
from simulator.catalog.accelerators import BYTES
from simulator.catalog.models import Measured, ResNet, Transformer
from simulator.errors import InputError
from simulator.fields import look_up
from simulator.scenario.scenario import Scenario
from simulator.workload.blocks import Block, ModelBlocks
from simulator.workload.layout import lay_out
from simulator.workload.measured import measured_blocks
from simulator.workload.resnet import resnet_blocks
from simulator.workload.schedules import SCHEDULES, Action, Schedule, in_flight, one_f_one_b
from simulator.workload.split import split_layers
from simulator.workload.transformer import TransformerBuilder, sequence_length

MAX_MICRO_BATCHES = 2**24
# What the shorter sample of a long step may cost.
SAMPLED_PASSES = 600
MOST_ROUNDS = 8
MICRO_BATCHES_PER_PREFETCHED = 50
MOST_PREFETCHED = 256


class Job:
    """Everything about a step that does not depend on how fast the hardware is."""

    def __init__(self, scenario: Scenario, node_of_rank: Ints) -> None:
        self.scenario, self.training, self.model = scenario, scenario.training, scenario.model
        self.accelerator = scenario.cluster.node.accelerator
        self.memory_bytes = self.accelerator.training_memory()[0]
        if not isinstance(self.model, Measured):
            self.accelerator.peak_flops_per_s(self.training.precision)
        has_experts, given = getattr(self.model, "experts", 0), scenario.parallelism
        self.layout = lay_out(given if has_experts else given.model_copy(update={"expert_tp": None}), node_of_rank)
        self.node_gpus = int((node_of_rank == node_of_rank[0]).sum())
        self._schedule = self._find_schedule()
        self._check_parallelism()
        self.global_batch = self.training.global_batch or self.layout.dp * self.training.micro_batch
        self.micro_batches = self._micro_batches()
        self.virtual_stages = scenario.parallelism.virtual_stages if self.layout.pp > 1 else 1
        self._build = self._builder()
        self.blocks = self._build(self.training.recompute)
        self.layers_per_chunk = self._split()

    @property
    def seq_len(self) -> int | None:
        """Tokens per sample, for a model that reads tokens or patches."""
        if isinstance(self.model, Transformer):
            return sequence_length(self.model, self.training.seq_len)
        return self.training.seq_len if isinstance(self.model, Measured) else None

    @property
    def sharding(self) -> str:
        """A pipeline accumulates whole gradients, as PyTorch's and Megatron's do, so ZeRO-2 acts as ZeRO-1."""
        given = self.scenario.parallelism.sharding
        return "zero1" if given == "zero2" and self.layout.pp > 1 else given

    @property
    def shards_weights(self) -> bool:
        return self.sharding in ("zero3", "hybrid") and self.layout.is_sharded

    @property
    def shards_gradients(self) -> bool:
        return self.shards_weights or (self.sharding == "zero2" and self.layout.is_sharded)

    @property
    def gradient_bytes(self) -> int:
        """Bytes of one gradient on the network."""
        given = self.scenario.communication.gradient_precision
        wide = BYTES[self.training.precision] == 4
        return BYTES[given or ("fp32" if wide else self.training.framework.gradient_precision)]

    @property
    def optimizer(self) -> str:
        return self.training.optimizer or ("sgd" if isinstance(self.model, ResNet) else "adamw")

    @cached_property
    def stages(self) -> list[list[list[Block]]]:
        """Blocks by stage and by chunk. Chunks are dealt to the stages in turn."""
        limit = self.training.recompute_layers
        plain = self.blocks.layers if limit is None else self._build("none").layers
        chunks, first = [], 0
        for count in self.layers_per_chunk:
            boundary = first + (count if limit is None else min(limit, count))
            chunks.append(self.blocks.layers[first:boundary] + plain[boundary : first + count])
            first += count
        chunks[0] = self.blocks.stem + chunks[0]
        chunks[-1] = chunks[-1] + self.blocks.head
        return [chunks[stage :: self.layout.pp] for stage in range(self.layout.pp)]

    def actions(self, stage: int, micro_batches: int) -> Iterator[Action]:
        """What that stage runs, in order."""
        return self._schedule(stage, self.layout.pp, self.virtual_stages, micro_batches)

    def in_flight(self, stage: int, micro_batches: int) -> Floats:
        """The micro-batches that each of that stage's chunks holds, wherever its memory can peak."""
        return in_flight(self._schedule, stage, self.layout.pp, self.virtual_stages, micro_batches)

    def samples(self) -> list[tuple[int, float]]:
        """Micro-batch counts to simulate, and the weights that combine their results into the real count's.

        Once a pipeline is full, each further round of micro-batches adds the same time, traffic and memory.
        So a long step follows from two short ones.
        """
        count, stages = self.micro_batches, self.layout.pp
        rounds = self._settling_rounds()
        first = rounds * stages + count % stages
        second = first + (rounds - 1) * stages
        if count <= first + second:
            return [(count, 1.0)]
        beyond = (count - first) / (second - first)
        return [(first, 1.0 - beyond), (second, beyond)]

    def _settling_rounds(self) -> int:
        """Rounds of one micro-batch per stage that the shorter sample runs.

        Two fill a pipeline. Uneven stages and sends that share links settle more slowly, so small pipelines run
        longer. A loader that is barely too slow shows only once the batches that it had ahead are used up.
        """
        stages, loader = self.layout.pp, self.training.loader
        affordable = SAMPLED_PASSES // (2 * stages * self.units_per_pass)
        rounds = min(max(affordable, 2), MOST_ROUNDS) if stages > 1 else 2
        ahead = min(loader.prefetch, MOST_PREFETCHED) if loader else 0
        return max(rounds, math.ceil(ahead * MICRO_BATCHES_PER_PREFETCHED / stages))

    @property
    def units_per_pass(self) -> int:
        """The parts of the model that one micro-batch's forward pass is simulated in."""
        return len(self.blocks.everything) if self.shards_gradients else len(self.layers_per_chunk)

    def _find_schedule(self) -> Schedule:
        """Without a pipeline every schedule is plain accumulation."""
        named = look_up(self.scenario.parallelism.schedule_name, SCHEDULES, "schedule", "parallelism.schedule")
        return named if self.layout.pp > 1 else one_f_one_b

    def _check_parallelism(self) -> None:
        given = self.scenario.parallelism
        if not isinstance(self.model, Transformer):
            for key in ("parallelism.tp", "parallelism.cp", "training.lora"):
                section, name = key.split(".")
                if getattr(getattr(self.scenario, section), name) not in (1, None):
                    raise InputError("needs a transformer's shape. Give `model` by name or by shape.", key)
        if given.ep > 1 and not getattr(self.model, "experts", 0):
            raise InputError("the model has no experts to split. Use ep: 1.", "parallelism.ep")

    def _micro_batches(self) -> int:
        replicas, micro_batch = self.layout.dp, self.training.micro_batch
        count, rest = divmod(self.global_batch, unit := replicas * micro_batch)
        if rest:
            fixes = " or ".join(str(n * unit) for n in (count, count + 1) if n)
            verb = "is not a multiple of" if count else "has run out: it is less than"
            message = f"{self.global_batch} {verb} dp {replicas} x micro_batch {micro_batch}. Try {fixes}."
            raise InputError(message, "training.global_batch")
        if count > MAX_MICRO_BATCHES:
            message = f"makes {count:,} micro-batches a step, over the limit of {MAX_MICRO_BATCHES:,}."
            raise InputError(f"{message} It counts sequences, not tokens.", "training.global_batch")
        return count

    def _builder(self) -> Callable[[str], ModelBlocks]:
        model = self.model
        if isinstance(model, Transformer):
            return TransformerBuilder(model, self.scenario, self.layout, self.node_gpus).blocks
        if isinstance(model, ResNet):
            return lambda recompute: resnet_blocks(model, self.training, recompute)
        return lambda _: measured_blocks(model, self.training)

    def _split(self) -> list[int]:
        stem, layers, head = self.blocks
        chunks, given = self.layout.pp * self.virtual_stages, self.scenario.parallelism.layers_per_stage
        if given is not None:
            inner = given[bool(stem) : len(given) - bool(head)]
            if len(given) != chunks or sum(given) != len(layers) or 0 in inner:
                message = f"needs {chunks} counts that add up to {len(layers)} layers, and none 0 but the ends."
                raise InputError(message, "parallelism.layers_per_stage")
            return list(given)
        if chunks > len(layers) + len(stem) + len(head):
            key = "parallelism.virtual_stages" if self.virtual_stages > 1 else "parallelism.pp"
            fix = "Use fewer, or give `model.layers`." if isinstance(self.model, Measured) else "Use fewer."
            raise InputError(f"{chunks} pipeline chunks are too many for {len(layers)} layers. {fix}", key)
        if len(layers) % chunks == 0 and not self.training.framework.split_by_cost:
            return [len(layers) // chunks] * chunks
        unit = max(block.model_flops for block in layers) or 1.0
        ends = (round(sum(block.model_flops for block in blocks) / unit, 12) for blocks in (stem, head))
        return list(split_layers(tuple(round(block.model_flops / unit, 12) or 1.0 for block in layers), chunks, *ends))
