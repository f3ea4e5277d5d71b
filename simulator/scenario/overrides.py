"""Settings that make way for a later one: a scenario overrides its topology file, and `--set` overrides both."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from simulator.catalog.models import Measured, Model, ResNet
from simulator.scenario.cluster import Cluster
from simulator.scenario.document import Document, fold_key
from simulator.scenario.training import LENGTHS, Training


class Layers:
    """Tells where a key got its value: 0 for the topology file, 1 for the scenario, 2 for a change."""

    def __init__(self, written: Document, changed_keys: Iterable[str]) -> None:
        self._written, self._changed = written.nested(), tuple(f"{fold_key(key)}." for key in changed_keys)

    def of(self, key: str) -> int:
        return 2 if f"{key}.".startswith(self._changed) else int(self._written.get(key) is not None)


class Substitute(NamedTuple):
    """A value that takes the place of one that the device cannot have, and the warning that says so."""

    key: str
    value: str
    warning: str


def with_one_length(document: Document, layers: Layers) -> Document:
    """A change of `steps` replaces the file's `tokens`, and so on."""
    given = {key: layers.of(key) for name in LENGTHS if document.get(key := f"training.{name}") is not None}
    return document.set({key: None for key, layer in given.items() if layer < max(given.values())})


def wiring_substitutes(cluster: Cluster, layers: Layers) -> Iterator[Substitute]:
    """A device put into a node that was described for another keeps its own wiring, where it has no such links."""
    node, device, key = cluster.node, cluster.node.accelerator, "cluster.node.interconnect"
    wired_otherwise = cluster.graph or node.scale_up or node.link or 1 in (node.gpus, cluster.gpus)
    if wired_otherwise or layers.of("cluster.node.accelerator") <= layers.of(key):
        return
    lacks_switch = node.wiring == "nvswitch" and "interconnect" in device.model_fields_set
    own = device.interconnect if device.scale_up_link else "pcie"
    if own != node.wiring and (lacks_switch or not device.scale_up_link):
        fix = "that key" if device.scale_up_link else "`cluster.node.link`"
        reason = f"{device.name} is not built with {node.wiring}, so its nodes are wired as {own}"
        yield Substitute(key, own, f"{key}: {reason}. Give {fix} too for another wiring.")


def precision_substitutes(cluster: Cluster, training: Training, model: Model) -> Iterator[Substitute]:
    """The default precision is 16 bits, in the format that the device has. So is that of a convolution under FP8."""
    device, key = cluster.node.accelerator, "training.precision"
    half = "fp16" if device.fp16 and not device.bf16 else "bf16"
    if isinstance(model, ResNet) and training.precision == "fp8":
        yield Substitute(key, half, f"{key} has no effect: convolutions run in 16 bits.")
    elif not isinstance(model, Measured) and "precision" not in training.model_fields_set and half == "fp16":
        yield Substitute(key, half, f"{key}: {device.name} has no bf16, so the default is fp16.")
