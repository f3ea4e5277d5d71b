"""A whole scenario, and its loading."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, PrivateAttr, field_validator

from simulator.catalog.models import Model, read_model
from simulator.errors import InputError
from simulator.fields import Natural, Positive, Section, Text, one_of
from simulator.scenario.cluster import Cluster
from simulator.scenario.document import Document, Origin, fold_key, read_document
from simulator.scenario.faults import Faults
from simulator.scenario.overrides import Layers, Substitute, precision_substitutes, wiring_substitutes, with_one_length
from simulator.scenario.planning import Cost, Reliability
from simulator.scenario.references import STAND_IN, find_file, resolve
from simulator.scenario.training import Communication, Parallelism, Training

if TYPE_CHECKING:
    import networkx as nx

Resource = Literal[
    "compute", "memory_bandwidth", "input", "latency", "scale_up", "pcie", "nic", "uplinks", "core", "fabric"
]
RESOURCES: tuple[str, ...] = get_args(Resource)


class Simulation(Section, frozen=True):
    """How the simulator itself runs."""

    seed: Natural = Field(default=0, description="Of ECMP hashes, random placement and noise.")
    detail: Annotated[Literal["cohort", "rank"], one_of("cohort", "rank")] = Field(
        default="cohort", description="`rank` gives every GPU a process of its own."
    )


class Hardware(Section, frozen=True):
    """A cluster and its condition: all that is needed to study a network without a job."""

    name: Text = Field(default="", description="What reports call it.")
    cluster: Cluster
    faults: Faults = Field(default_factory=Faults)
    what_if: dict[Annotated[Resource, one_of(*RESOURCES)], Positive] = Field(
        default={}, description="Resource: how many times faster it is made."
    )
    simulation: Simulation = Field(default_factory=Simulation)
    profile: dict[str, Positive] = Field(
        default={}, description="Path of a file from `simulate calibrate`, whose constants replace the shipped ones."
    )

    _written: Document = PrivateAttr(default_factory=Document)
    _changes: dict[str, Any] = PrivateAttr(default_factory=dict)
    _resolved: Document = PrivateAttr(default_factory=Document)
    _notes: tuple[str, ...] = PrivateAttr(default=())
    _own_graph: "nx.Graph | None" = PrivateAttr(default=None)

    @field_validator("profile")
    @classmethod
    def _within_line_rate(cls, constants: dict[str, float]) -> dict[str, float]:
        for name, value in constants.items():
            if name.endswith(".efficiency") and value > 1:
                raise InputError(f"must be at most 1, not {value:g}. Write a share like 0.85 or 85%.", name)
        return constants

    @classmethod
    def build(cls, written: Document, changes: Mapping[str, Any]) -> Self:
        """Check a document, after applying the changes and reading the files that it names."""
        resolved = resolve(written, changes)
        layers = Layers(written, changes)
        resolved = with_one_length(resolved, layers)
        built = resolved.validate(cls)
        if substitutes := list(built._substitutes(layers)):
            resolved = resolved.set({key: value for key, value, _ in substitutes})
            built = resolved.validate(cls)
        built.__pydantic_private__ = {
            "_written": written,
            "_changes": deepcopy(dict(changes)),
            "_resolved": resolved,
            "_notes": tuple(substitute.warning for substitute in substitutes),
            "_own_graph": None,
        }
        return built

    def _substitutes(self, layers: Layers) -> Iterator[Substitute]:
        return wiring_substitutes(self.cluster, layers)

    @property
    def notes(self) -> tuple[str, ...]:
        """A sentence for each setting that was changed to suit the device."""
        return self._notes

    def set(self, changes: Mapping[str, Any]) -> Self:
        """A copy with dotted keys changed, as `--set` does. None restores a key's default."""
        replaced = tuple(f"{fold_key(key)}." for key in changes)
        earlier = {key: value for key, value in self._changes.items() if not f"{fold_key(key)}.".startswith(replaced)}
        # One made by its constructor was read from no document, so its fields stand in for one.
        written = self._written if self._written.data else Document().set(self._given())
        return self.build(written, earlier | dict(changes)).wired_as(self.own_graph)

    def speedups(self, factors: Mapping[str, float]) -> dict[str, float]:
        """`what_if`, with those resources made faster again by those factors."""
        own: dict[str, float] = dict(self.what_if.items())
        return own | {resource: factor * own.get(resource, 1) for resource, factor in factors.items()}

    def changes_to_speed_up(self, factors: Mapping[str, float]) -> dict[str, float]:
        """What to `set` for those `speedups`."""
        speedups = self.speedups(factors)
        return {f"what_if.{resource}": speedups[resource] for resource in factors}

    @property
    def own_graph(self) -> "nx.Graph | None":
        """A graph given in Python, which takes the place of the cluster's wiring here and in every changed copy."""
        return self._own_graph

    @property
    def is_on_graph(self) -> bool:
        """Whether a user's graph, from a file or from Python, gives the wiring."""
        return self.cluster.graph is not None or self.own_graph is not None

    @property
    def is_generated(self) -> bool:
        """Whether the wiring comes from `node` and `fabric`, and not from a user's graph or cables."""
        return not (self.is_on_graph or self.cluster.fabric.cables)

    def wired_as(self, graph: "nx.Graph | None") -> Self:
        """A copy with that `own_graph`, which `topology.graphs.as_topology` has checked and nothing will change."""
        copy = self.model_copy()
        copy.__pydantic_private__ = (self.__pydantic_private__ or {}) | {"_own_graph": graph}
        return copy

    def _given(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_unset=True)

    def locating_errors(self) -> AbstractContextManager[None]:
        """Add the file and line of its key to any mistake found in the block."""
        return self._resolved.locating_errors()

    def origin(self, key: str) -> Origin | None:
        """Where that dotted key was given; None if it was left to its default."""
        return None if self._resolved.get(key) is None else self._resolved.origin(key)

    @property
    def files(self) -> list[Path]:
        """Every file that this was read from."""
        files = [origin.file for origin in self._resolved.origins.values()] + [self.cluster.graph]
        return [file for file in dict.fromkeys(files) if file]


class Scenario(Hardware, frozen=True):
    """A model, a cluster, and how one is trained on the other."""

    model: Annotated[Model, BeforeValidator(read_model)] = Field(
        description="Catalog name, path of a config.json, Hub id, or a mapping."
    )
    parallelism: Parallelism = Field(default_factory=Parallelism)
    training: Training = Field(default_factory=Training)
    communication: Communication = Field(default_factory=Communication)
    cost: Cost = Field(default_factory=Cost)
    reliability: Reliability = Field(default_factory=Reliability)

    def switched_on(self, name: Literal["sequence_parallel", "tp_overlap", "ep_overlap", "deduplicate_tokens"]) -> bool:
        """What the scenario says of that setting or, where it is silent, what its framework does."""
        given = getattr(self.parallelism if name in Parallelism.model_fields else self.communication, name)
        return bool(getattr(self.training.framework, name) if given is None else given)

    def _substitutes(self, layers: Layers) -> Iterator[Substitute]:
        yield from super()._substitutes(layers)
        yield from precision_substitutes(self.cluster, self.training, self.model)


def load_scenario(source: str | Path | Mapping[str, Any], changes: Mapping[str, Any] | None = None) -> Scenario:
    """A scenario from a YAML file, the name of a shipped one, or a mapping of the same keys."""
    if isinstance(source, Mapping):
        return Scenario.build(Document().set(source), changes or {})
    path = find_file(Path(source), "scenarios")
    written = read_document(path)
    return Scenario.build(
        Document(written.data | {"name": written.get("name") or path.stem}, written.origins), changes or {}
    )


def load_hardware(topology: str | Path | None, changes: Mapping[str, Any] | None = None) -> Hardware:
    """A cluster from a topology file or name, or with None a bare one that a graph is to wire.

    Changed keys may leave out the leading `cluster.`.
    """
    dotted = {
        key if fold_key(key).partition(".")[0] in Hardware.model_fields else f"cluster.{key}": value
        for key, value in (changes or {}).items()
    }
    if topology is None:
        return Hardware.build(Document({"name": "graph", "cluster": STAND_IN}), dotted)
    return Hardware.build(Document({"name": Path(topology).stem, "cluster": {"topology": str(topology)}}), dotted)
