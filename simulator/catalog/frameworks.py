"""Training frameworks, as sets of defaults that a user could also write out."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field, model_validator

from simulator.catalog.accelerators import Precision
from simulator.catalog.tables import entry
from simulator.fields import Name, Section, Size, one_of

DEFAULT = "pytorch"
_Kernel = Literal["vendor", "flash2", "triton"]
_Loss = Literal["plain", "in-place", "fused"]
_Selective = Literal["attention", "alternate", "pointwise"]


class Framework(Section, frozen=True):
    """What a framework does unless told otherwise. `base` starts from a catalog framework.

    A mapping with no `base`, `name` or `family` changes the default one.
    """

    name: Name = Field(default="custom", description="The name under which fitted constants are looked up.")
    family: Name = Field(default="default", description="The relative whose constants apply where it has none.")
    gradient_precision: Precision = Field(default="fp32", description="In which gradients are reduced.")
    accumulate_precision: Precision = Field(default="fp32", description="In which gradients are kept.")
    bucket_size: Size = Field(default=25 * 2**20, description="Gradients reduced in one collective.")
    overlap_reduce: bool = Field(default=True, description="Gradient buckets are reduced during backward.")
    overlap_gather: bool = Field(default=False, description="ZeRO-1 and 2 gather weights during the next forward.")
    overlap_pipeline: bool = Field(default=True, description="A stage computes on while its sends are in flight.")
    tp_overlap: bool = Field(default=False, description="TP collectives run beside the matrix products they feed.")
    ep_overlap: bool = Field(default=False, description="All-to-alls run beside another micro-batch's compute.")
    compiled: bool = Field(default=False, description="A compiler fuses the pointwise operators.")
    deduplicate_tokens: bool = Field(default=False, description="A token is sent once per node, not per expert.")
    sequence_parallel: bool = Field(default=False, description="TP also splits the work between its matrices.")
    regather: bool = Field(
        default=False, description="Sequence parallelism keeps a matrix's input split, and gathers it again."
    )
    split_by_cost: bool = Field(default=False, description="Stages are balanced even where the layers divide.")
    recompute_to_end: bool = Field(
        default=False, description="Full recomputation repeats a layer's last product, which backward does not need."
    )
    dropout: bool = Field(default=False, description="Models with an ungated MLP, as GPT has, train with dropout.")
    loss: Annotated[_Loss, one_of(*get_args(_Loss))] = Field(
        default="plain", description="Cross-entropy makes three FP32 copies of the logits, one, or none."
    )
    attention_kernel: Annotated[_Kernel, one_of(*get_args(_Kernel))] = Field(
        default="flash2", description="`vendor` is the best for the device: cuDNN, FlashAttention-3, Splash."
    )
    selective: Annotated[_Selective, one_of(*get_args(_Selective))] = Field(
        default="attention",
        description="What `recompute: selective` repeats: the attention core, every other matrix product "
        "with all pointwise work, or the attention core and pointwise work.",
    )
    source: str = Field(default="", description="Where the defaults come from.")

    @model_validator(mode="before")
    @classmethod
    def _from_catalog(cls, given: Any) -> Any:
        nameless = isinstance(given, dict) and not given.keys() & {"base", "name", "family"}
        return entry("framework", {"base": DEFAULT} | given if nameless else given)
