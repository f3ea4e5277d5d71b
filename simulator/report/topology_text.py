"""A network's survey in the terminal."""

from rich.console import Group

from simulator.report.terminal import facts, spaced, table, text
from simulator.report.words import Data, bisection
from simulator.units import counted, format_bandwidth

_PARTS = {"gpus": "GPU", "nodes": "node", "nics": "NIC", "switches": "switch"}


def topology_report(name: str, survey: Data) -> Group:
    """Parts, diameter and bisection, then the links of each tier."""
    lines = [
        ("Parts", ", ".join(counted(survey[key], part) for key, part in _PARTS.items())),
        ("Diameter", counted(survey["diameter"], "link")),
        ("Bisection", bisection(survey["bisection"])),
    ]
    rows = [
        (tier["tier"], ", ".join(tier["technologies"]), f"{tier['links']:,}", format_bandwidth(tier["bytes_per_s"]))
        for tier in survey["tiers"]
    ]
    headers = ["tier", "technology", "links", "total, one way"]
    return spaced([text(name, "bold"), facts(lines), *([table(headers, rows, headers[:2])] if rows else ())])
