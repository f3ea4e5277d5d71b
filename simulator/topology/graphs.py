"""Users' own graphs: checked, completed and with parallel edges added up."""

import difflib
import warnings
from collections.abc import Hashable, Iterator
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any
from xml.etree.ElementTree import ParseError

import networkx as nx
import numpy as np

from simulator.catalog.tables import table
from simulator.errors import InputError, InputWarning, blaming, nearest_fix
from simulator.fields import fold
from simulator.files import read_text, replacing
from simulator.scenario.cluster import MAX_AXES, MAX_GPUS
from simulator.topology.edges import KINDS, TIERS, Attributes
from simulator.topology.tiers import infer_tiers
from simulator.units import parse_bandwidth, parse_number, parse_time, quoted

MAX_GRAPHML_BYTES = 512 * 2**20
MAX_PARALLEL_LINKS = 4096
_EDGE_KEYS = ("bytes_per_s", "links", "latency_s", "efficiency", "technology", "tier")
_PARSERS = {"bytes_per_s": parse_bandwidth, "latency_s": parse_time}
# Other words for a kind. The nearest spelling would mislead: that of `gpu` is `cpu`.
_KIND_MEANT = dict.fromkeys(("gpu", "tpu", "npu", "xpu"), "accelerator") | dict.fromkeys(
    ("leaf", "spine", "core", "tor", "router", "nvswitch"), "switch"
)


def read_graphml(path: Path) -> nx.Graph:
    """A GraphML file as a topology."""
    content = read_text(path, MAX_GRAPHML_BYTES).lstrip()
    with blaming(where=str(path)):
        # Parsing a million nodes takes gigabytes.
        _check_count(content.count(">accelerator<"))
    try:
        given = nx.parse_graphml(content)
    except (ParseError, nx.NetworkXError, LookupError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"is not valid GraphML: {error}.", where=str(path)) from None
    return as_topology(given, str(path))


def write_graphml(graph: nx.Graph, path: Path) -> None:
    """Write a topology so that `read_graphml` gives it back."""
    with replacing(path) as draft:
        nx.write_graphml(graph, draft, named_key_ids=True, infer_numeric_types=True)


def as_topology(given: nx.Graph, where: str = "topology") -> nx.Graph:
    """A plain graph with names as text and every attribute present, from any networkx graph."""
    with blaming(where=where):
        graph = _plain(given)
    for sentence in _unread(given):
        warnings.warn(f"{where}: {sentence}", InputWarning, stacklevel=2)
    infer_tiers(graph)
    return graph


def _plain(given: nx.Graph) -> nx.Graph:
    if not isinstance(given, nx.Graph):
        raise InputError(f"must be a networkx graph, not {type(given).__name__}.")
    graph = nx.Graph()
    graph.add_nodes_from(
        (str(vertex), _vertex(vertex, _given(given, "node", data))) for vertex, data in given.nodes(data=True)
    )
    if len(graph) < len(given):
        raise InputError("two graph nodes have names that read the same as text. Rename one.")
    if not (accelerators := sum(kind == "accelerator" for _, kind in graph.nodes(data="kind"))):
        raise InputError("the graph has no node of kind `accelerator`.")
    _check_count(accelerators)
    for a, b, data in _undirected(given).edges(data=True):
        if a != b:
            add_parallel(graph, str(a), str(b), _checked(a, b, _given(given, "edge", data)))
    return graph


def _check_count(accelerators: int) -> None:
    if accelerators > MAX_GPUS:
        raise InputError(f"{accelerators:,} accelerators are over the limit of {MAX_GPUS:,}.")


def _given(graph: nx.Graph, part: str, data: Attributes) -> Attributes:
    """The attributes that have a value, over the defaults that GraphML declares."""
    defaults: Attributes = graph.graph.get(f"{part}_default", {})
    return defaults | {key: value for key, value in data.items() if value is not None}


def _unread(given: nx.Graph) -> Iterator[str]:
    """Edges may carry anything, but an attribute that is nearly one of ours was meant to count."""
    edges = [data for *_, data in given.edges(data=True)]
    keys = {str(key) for data in edges for key in data}
    absent = [name for name in _EDGE_KEYS if name not in keys]
    for key in sorted(keys.difference(_EDGE_KEYS)):
        if meant := difflib.get_close_matches(key.lower(), absent, n=1, cutoff=0.75):
            yield f"the edges' `{key}` has no effect. Did you mean `{meant[0]}`?"
    for name in sorted(set(map(fold, {str(data.get("technology")) for data in edges})) - table("links").keys()):
        if meant := difflib.get_close_matches(name, table("links"), n=1, cutoff=0.93):
            yield f"the edges' `technology` {quoted(name)} adds no overheads. Did you mean '{meant[0]}'?"
    for tier in sorted({str(data["tier"]) for data in edges if data.get("tier") is not None}):
        if _tier(tier) not in TIERS:
            yield f"the edges' `tier` {quoted(tier)} has no effect. {nearest_fix(tier, TIERS)}"
            return


def _tier(written: str) -> str:
    return written.lower().replace("-", "_")


def _vertex(vertex: Hashable, data: Attributes) -> Attributes:
    """Its kind and place, and those of its other attributes that GraphML can hold."""
    kind = fold(data.get("kind", ""))
    if kind not in KINDS:
        problem = f"has the unknown kind {quoted(kind)}" if kind else "has no `kind`"
        raise InputError(f"graph node '{vertex}' {problem}. {nearest_fix(_KIND_MEANT.get(kind, kind), KINDS)}")
    others = {str(key): value for key, value in data.items() if np.isscalar(value)}
    return others | _places(vertex, data) | {"kind": kind}


def _places(vertex: Hashable, data: Attributes) -> Attributes:
    """A vertex's `rail` and `coords`, as whole numbers."""
    places: Attributes = {}
    for key, example in (("rail", "0"), ("coords", "'2,0,3'")):
        if key in data:
            parts = [part.strip().removesuffix(".0") for part in str(data[key]).strip("()[], ").split(",")]
            fits = all(part.isdecimal() and len(part) < 9 and int(part) < MAX_GPUS for part in parts)
            if not fits or len(parts) > (1 if key == "rail" else MAX_AXES):
                problem = f"graph node '{vertex}' has `{key}` {data[key]!r}"
                raise InputError(f"{problem}. Write whole numbers under {MAX_GPUS:,}, like {example}.")
            places[key] = int(parts[0]) if key == "rail" else ",".join(parts)
    return places


def _undirected(given: nx.Graph) -> nx.Graph:
    if not given.is_directed():
        return given
    for a, b in given.edges():
        there, back = (given.get_edge_data(*ends) for ends in ((a, b), (b, a)))
        if back is not None and there != back:
            raise InputError(f"the two directions between '{a}' and '{b}' differ, but links are full duplex.")
    return given.to_undirected()


def _checked(a: Hashable, b: Hashable, data: Attributes) -> Attributes:
    def number(key: str, default: float | None, least: float, most: float = 1e30) -> float:
        value: Any = data.get(key, default)
        with suppress(TypeError, ValueError, OverflowError):
            has_unit = isinstance(value, str) and not value.strip()[-1:].isdigit()
            figure = _PARSERS.get(key, parse_number)(value) if has_unit else float(value)
            if least <= figure <= most and not isinstance(value, bool):
                return figure
        problem = f"has no `{key}`" if value is None else f"has `{key}` {quoted(value)}"
        limits = f"from {least:g} to {most:g}" if most < 1e30 else f"of at least {least:g}"
        raise InputError(f"the edge '{a}' - '{b}' {problem}. It needs a number {limits}.")

    attributes: Attributes = {
        "bytes_per_s": number("bytes_per_s", None, 1),
        "links": number("links", 1, 1, MAX_PARALLEL_LINKS),
        "latency_s": number("latency_s", 0, 0),
        "technology": fold(data.get("technology", "custom")),
    }
    if attributes["links"] % 1:
        raise InputError(f"the edge '{a}' - '{b}' needs a whole number of `links`.")
    attributes["links"] = int(attributes["links"])
    if "efficiency" in data:
        attributes["efficiency"] = number("efficiency", None, 1e-6, 1)
    if (tier := _tier(str(data.get("tier")))) in TIERS:
        attributes["tier"] = tier
    return attributes


def add_parallel(graph: nx.Graph, a: Hashable, b: Hashable, new: Attributes) -> None:
    """Add an edge, or widen the one that is there."""
    if not graph.has_edge(a, b):
        graph.add_edge(a, b, **new)
        return
    both = (graph.edges[a, b], new)
    rates = [data["bytes_per_s"] * data["links"] for data in both]
    links = sum(data["links"] for data in both)
    merged = {"bytes_per_s": sum(rates) / links, "links": links, "latency_s": max(d["latency_s"] for d in both)}
    if any("efficiency" in data for data in both):
        merged["efficiency"] = fmean([data.get("efficiency", 1) for data in both], rates)
    graph.edges[a, b].update(merged)
