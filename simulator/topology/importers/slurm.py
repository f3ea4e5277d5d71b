"""Slurm's `topology.conf`, for the tree and block plugins, and what `scontrol show topology` prints of it."""

import re
from collections.abc import Iterator
from pathlib import Path

import networkx as nx

from simulator.errors import InputError, blaming, nearest_fix
from simulator.scenario import hostlists
from simulator.topology.importers.found import FoundFabric, Notes, Port

SIGN = re.compile(r"^[ \t]*(Switch|Block|Ring)Name[ \t]*=", re.IGNORECASE | re.MULTILINE)

_SETTING = re.compile(r"""\s*([A-Za-z]++)\s*=\s*(?:"([^"]*)"|((?:[^\s\[]|\[[^\]]*\]?)*+))""")
_KEYS = ["SwitchName", "Switches", "Nodes", "LinkSpeed", "BlockName", "BlockSizes"]
_PRINTED_BY_SCONTROL = ["Level", "BlockIndex", "BlockSize"]
_KEY_OF = {key.lower(): key for key in _KEYS + _PRINTED_BY_SCONTROL}
_NAME = re.compile(r"[^\s,/\[\]]{1,255}")


def _lines(text: str, path: Path) -> Iterator[tuple[str, str]]:
    """Each line with its place, without its comment, and joined to the next if it ends in a backslash."""
    pending: list[str] = []
    for number, written in enumerate([*text.splitlines(), ""], 1):
        line = written.partition("#")[0].rstrip()
        pending.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := "".join(pending).strip():
                yield f"{path}:{number - len(pending) + 1}", whole
            pending = []


def _settings(line: str) -> dict[str, str]:
    if line.lower().startswith("include"):
        raise InputError("Include is not followed. Paste that file's lines in its place.")
    settings, position = {}, 0
    while position < len(line):
        match = _SETTING.match(line, position)
        if match is None:
            raise InputError(f"'{line[position:].strip()[:40]}' is not Key=value. Start a comment with #.")
        if match[1].lower() == "ringname":
            raise InputError("rings are not imported. Write `fabric: {kind: torus, dimensions: 1}` instead.")
        key = _KEY_OF.get(match[1].lower())
        if key is None or key in settings:
            raise InputError(
                f"{key} is given twice." if key else f"unknown key. {nearest_fix(match[1], _KEYS)}", match[1]
            )
        settings[key], position = (match[2] or match[3] or "").replace("(null)", ""), match.end()
    return settings


class Tree:
    """The switches or blocks read so far, each with its children."""

    def __init__(self) -> None:
        self.nodes: dict[str, list[str]] = {}
        self.switches: dict[str, list[str]] = {}
        self.where: dict[str, str] = {}
        self.keys: set[str] = set()
        self.names = 0

    def add(self, settings: dict[str, str], where: str) -> None:
        self.keys |= set(settings)
        if {"SwitchName", "BlockName"} <= self.keys:
            raise InputError("the file has both switches and blocks. Keep those of the plugin in use.")
        if list(settings) == ["BlockSizes"]:
            return
        name = settings.get("SwitchName", settings.get("BlockName", ""))
        if not _NAME.fullmatch(name):
            raise InputError("a switch or block needs one name, without commas, brackets or slashes.")
        if name in self.where:
            raise InputError(f"'{name}' is already defined at {self.where[name]}. Rename one.")
        # scontrol lists under a higher switch every node below it.
        nodes = "" if "Level" in settings and settings.get("Switches") else settings.get("Nodes", "")
        self.where[name] = where
        self.nodes[name], self.switches[name] = self._expand(nodes), self._expand(settings.get("Switches", ""))

    def _expand(self, hostlist: str) -> list[str]:
        self.names += hostlists.count(hostlist)
        if self.names > hostlists.MAX_NAMES or "/" in hostlist:
            limit = f"the file lists over the limit of {hostlists.MAX_NAMES:,} names."
            raise InputError("a name may not hold a slash." if "/" in hostlist else limit)
        return list(dict.fromkeys(hostlists.expand(hostlist)))

    def _checked(self) -> nx.DiGraph:
        """The switches, with an edge from each parent to each child."""
        graph = nx.DiGraph(self.switches)
        for parent, child in graph.edges:
            if child not in self.where:
                message = f"the switch '{child}' is not defined. {nearest_fix(child, list(self.where)[:4096])}"
                raise InputError(message, where=self.where[parent])
        if not nx.is_directed_acyclic_graph(graph):
            switch = nx.find_cycle(graph)[0][0]
            raise InputError(f"'{switch}' lies below itself. List only child switches.", where=self.where[switch])
        for switch, nodes in self.nodes.items():
            for both in (node for node in nodes if node in self.where):
                raise InputError(f"'{both}' names a node and a switch. Rename the switch.", where=self.where[switch])
        return graph

    def found(self, path: Path, notes: Notes) -> FoundFabric:
        """Hosts in the order of a walk down the tree, so that neighbours in rank are neighbours in the fabric."""
        graph = self._checked()
        is_blocks, uplinks = "BlockName" in self.keys, [(child, parent) for parent, child in graph.edges]
        counts = {"blocks": len(graph)} if is_blocks else {"switches": len(graph), "switch_pairs": len(uplinks)}
        graph.add_edges_from([("", root) for root in self.where if not graph.in_degree(root)])
        hosts: dict[str, list[Port]] = {}
        for switch in nx.dfs_preorder_nodes(graph, ""):
            for host in self.nodes.get(switch, ()):
                hosts.setdefault(host, []).append(Port(None, switch))
        if not hosts:
            raise InputError("lists no Nodes.", where=str(path))
        switches = list(self.where)
        if is_blocks and len(switches) > 1:
            top = next(
                name for n in range(len(hosts) + len(graph)) if (name := f"spine{n}") not in graph and name not in hosts
            )
            uplinks, switches = [(block, top) for block in switches], [*switches, top]
            notes.assumed.append(
                f"Each block is one leaf switch, not an NVLink domain, and one switch ({top}) joins them."
            )
        if "LinkSpeed" in self.keys:
            notes.ignored.append("LinkSpeed, which has no unit. Slurm does not use it either.")
        if "BlockSizes" in self.keys:
            notes.ignored.append("BlockSizes, which guides the scheduler and says nothing of cables.")
        return FoundFabric(hosts, switches, {"hosts": len(hosts)} | counts, uplinks=uplinks)


def read(text: str, path: Path, notes: Notes) -> FoundFabric:
    """The fabric that the lines describe."""
    tree = Tree()
    for where, line in _lines(text, path):
        with blaming(where=where):
            tree.add(_settings(line), where)
    return tree.found(path, notes)
