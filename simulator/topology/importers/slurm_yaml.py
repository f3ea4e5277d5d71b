"""Slurm's `topology.yaml`: a list of named topologies, of which one tree or one set of blocks is read."""

import re
from pathlib import Path

from pydantic import BaseModel, RootModel

from simulator.errors import InputError, blaming
from simulator.fields import Section, Text
from simulator.scenario.cables import Hostlist
from simulator.scenario.document import Document
from simulator.scenario.plain import from_yaml
from simulator.topology.importers.found import FoundFabric, Notes
from simulator.topology.importers.slurm import Tree

SIGN = re.compile(r"""^[ \t]*-\s*["']?topology["']?[ \t]*:""", re.IGNORECASE | re.MULTILINE)


class _Switch(Section, frozen=True):
    switch: Text
    children: Hostlist = ""
    nodes: Hostlist = ""


class _Block(Section, frozen=True):
    block: Text
    nodes: Hostlist = ""


class _Switches(Section, frozen=True):
    switches: list[_Switch]


class _Blocks(BaseModel, defer_build=True):
    blocks: list[_Block]


class _Topology(BaseModel, defer_build=True):
    """Its other keys guide the scheduler, or describe kinds that are not imported."""

    topology: Text
    cluster_default: bool = False
    tree: _Switches | None = None
    block: _Blocks | None = None

    @property
    def preference(self) -> tuple[bool, ...]:
        """A tree tells more of the cables than blocks do, so it sorts first. Among equals the default one does."""
        return not self.tree, not self.block, not self.cluster_default


class _File(RootModel[dict[str, _Topology]]):
    """The topologies by their place in the list."""


def read(text: str, path: Path, notes: Notes) -> FoundFabric:
    """The fabric of the topology that tells most."""
    entries, origins = from_yaml(text, path)
    if not (isinstance(entries, list) and entries):
        raise InputError("must be a list whose entries start with `- topology:`.", where=str(path))
    document = Document({str(index): entry for index, entry in enumerate(entries)}, origins)
    topologies = document.validate(_File).root
    place, chosen = min(topologies.items(), key=lambda entry: entry[1].preference)
    if chosen.tree:
        key = "tree.switches"
        rows = [
            {"SwitchName": row.switch, "Switches": row.children, "Nodes": row.nodes} for row in chosen.tree.switches
        ]
    elif chosen.block:
        key, rows = "block.blocks", [{"BlockName": row.block, "Nodes": row.nodes} for row in chosen.block.blocks]
    else:
        message = "has no `tree` or `block`. For a ring or a torus, write `fabric: {kind: torus}` in a topology file."
        raise InputError(message, where=str(path))
    if others := [each.topology for each in topologies.values() if each is not chosen]:
        notes.ignored.append(f"Every topology but '{chosen.topology}': {', '.join(others)[:160]}.")
    tree = Tree()
    for index, row in enumerate(rows):
        with blaming(where=(where := str(document.origin(f"{place}.{key}.{index}")))):
            tree.add(row, where)
    return tree.found(path, notes)
