"""The job: how it is split over GPUs, what it trains on, and how it communicates."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from simulator.catalog.accelerators import Precision
from simulator.catalog.frameworks import Framework
from simulator.errors import InputError
from simulator.fields import Count, Name, Natural, Number, Positive, Section, Size, one_of

_Sharding = Literal["none", "zero1", "zero2", "zero3", "hybrid"]
_Recompute = Literal["none", "selective", "full"]
_Optimizer = Literal["adamw", "adam-8bit", "sgd", "lion", "adafactor"]
_Axis = Literal["tp", "cp", "ep", "dp", "pp"]
_Batch = Annotated[Count, Field(le=2**32)]
_SHARDING_SYNONYMS = {"ddp": "none", "fsdp": "zero3", "hsdp": "hybrid"}
LENGTHS = ("tokens", "samples", "steps")


def _section_or_flag(given: Any) -> Any:
    return {} if given is True else None if given is False else given


class Parallelism(Section, frozen=True):
    """How the model and the batch are split."""

    tp: Count = Field(default=1, description="GPUs that split each layer's matrices.")
    pp: Count = Field(default=1, description="Pipeline stages.")
    cp: Count = Field(default=1, description="GPUs that split each sequence.")
    ep: Count = Field(default=1, description="GPUs that split the experts; carved out of a stage's ranks.")
    dp: Count | None = Field(default=None, description="Replicas; by default, fills the cluster.")
    sharding: Annotated[_Sharding, one_of(*get_args(_Sharding), **_SHARDING_SYNONYMS)] = Field(
        default="none", description="What the replicas divide: optimizer state, also gradients, also weights."
    )
    shard_size: Count | None = Field(default=None, description="Hybrid: ranks per shard group; those in a node.")
    schedule: Name | None = Field(
        default=None, description="gpipe, 1f1b, interleaved or zero-bubble; 1f1b unless there are virtual stages."
    )
    virtual_stages: Count = Field(default=1, description="Model chunks per pipeline stage.")
    layers_per_stage: tuple[Natural, ...] | None = Field(
        default=None, description="Layers in each chunk, in model order; by default split by cost."
    )
    sequence_parallel: bool | None = Field(
        default=None, description="TP also splits the work between its matrices; off unless the framework does so."
    )
    tp_overlap: bool | None = Field(default=None, description="Overlap TP collectives; the framework's default.")
    cp_method: Annotated[Literal["ring", "all-to-all"], one_of("ring", "all-to-all", a2a="all-to-all")] = Field(
        default="ring", description="Pass keys and values round a ring, or trade sequence for heads."
    )
    expert_tp: Count | None = Field(default=None, description="GPUs that split one expert; `tp` if `ep` leaves room.")
    order: tuple[Annotated[_Axis, one_of(*get_args(_Axis))], ...] = Field(
        default=("tp", "cp", "dp", "pp"), description="Dimensions over the ranks, fastest-varying first."
    )

    @property
    def schedule_name(self) -> str:
        return self.schedule or ("interleaved" if self.virtual_stages > 1 else "1f1b")


class Lora(Section, frozen=True):
    """Low-rank adapters on every matrix of every layer; all else is frozen."""

    rank: Count = Field(default=16, description="Rank of each adapter.")
    quantized: bool = Field(default=False, description="QLoRA: the frozen layers are stored in 4 bits.")


class Loader(Section, frozen=True):
    """The data loader of each replica."""

    samples_per_s: Positive = Field(description="Samples that one worker prepares in a second.")
    workers: Count = Field(default=1, description="Workers per replica.")
    prefetch: Natural = Field(default=2, description="Micro-batches prepared ahead; 0 loads each when needed.")


class Training(Section, frozen=True):
    """The batch, the numerics and the length of the run."""

    seq_len: Count | None = Field(default=None, description="Tokens per sequence; by default the model's.")
    global_batch: _Batch | None = Field(default=None, description="Sequences per step; one micro-batch per replica.")
    micro_batch: _Batch = Field(default=1, description="Sequences per replica in one forward pass.")
    precision: Precision = Field(default="bf16", description="Of the matrix products.")
    recompute: Annotated[_Recompute, one_of(*get_args(_Recompute))] = Field(
        default="none", description="What backward computes again in place of keeping it."
    )
    recompute_layers: Natural | None = Field(default=None, description="Layers per chunk that recompute; all.")
    attention: Annotated[Literal["fused", "unfused"], one_of("fused", "unfused", flash="fused")] = Field(
        default="fused", description="Unfused attention writes its scores to memory."
    )
    framework: Framework = Field(
        default_factory=lambda: Framework.model_validate({}),
        description="Catalog name, or a mapping; `pytorch` by default.",
    )
    compiled: bool | None = Field(default=None, description="Fuse pointwise work; the framework's default.")
    overlap: bool = Field(default=True, description="False: no communication runs beside compute.")
    optimizer: Annotated[_Optimizer, one_of(*get_args(_Optimizer), adam="adamw")] | None = Field(
        default=None, description="By default adamw, or sgd with momentum for a ResNet."
    )
    offload_optimizer: bool = Field(default=False, description="Keep and update optimizer state on the host.")
    lora: Annotated[Lora | None, BeforeValidator(_section_or_flag)] = None
    loader: Loader | None = None
    expert_imbalance: Annotated[Number, Field(ge=1, le=1e4)] = Field(
        default=1.0, description="Tokens at the busiest expert-parallel rank over the mean."
    )
    tokens: Count | None = Field(default=None, description="Length of the run in tokens.")
    samples: Count | None = Field(default=None, description="Length of one epoch in samples.")
    epochs: Positive = Field(default=1.0, description="Passes over `samples` or `tokens`.")
    steps: Count | None = Field(default=None, description="Length of the run in optimizer steps.")

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        given = [key for key in LENGTHS if getattr(self, key)]
        if len(given) > 1:
            raise InputError(f"`{given[0]}` already gives the length of the run. Keep one.", given[1])
        return self

    @property
    def is_compiled(self) -> bool:
        return self.framework.compiled if self.compiled is None else self.compiled


class Communication(Section, frozen=True):
    """How collectives are run. Defaults come from the framework."""

    algorithm: Name = Field(default="auto", description="For every collective that has it; `auto` picks by size.")
    bucket_size: Size | None = Field(default=None, description="Gradients reduced in one collective.")
    gradient_precision: Precision | None = Field(default=None, description="In which gradients are reduced.")
    prefetch: Natural = Field(default=1, description="ZeRO-3 and hybrid: layers gathered ahead of their use.")
    ep_overlap: bool | None = Field(default=None, description="All-to-alls run beside another micro-batch's compute.")
    deduplicate_tokens: bool | None = Field(
        default=None, description="Send a token once per node, not once per expert; the framework's default."
    )
