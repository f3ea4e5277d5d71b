"""A network's survey in the terminal."""

from rich.console import Group

from simulator.report.terminal import facts, table, text
from simulator.report.words import Data, bisection
from simulator.units import format_bandwidth


def topology_report(name: str, survey: Data) -> Group:
    """Parts, diameter and bisection, then the links of each tier."""
    lines = [
        ("Parts", ", ".join(f"{part} {survey[part.lower()]:,}" for part in ("GPUs", "nodes", "NICs", "switches"))),
        ("Diameter", f"{survey['diameter']} links"),
        ("Bisection", bisection(survey["bisection"])),
    ]
    rows = [
        (tier["tier"], ", ".join(tier["technologies"]), f"{tier['links']:,}", format_bandwidth(tier["bytes_per_s"]))
        for tier in survey["tiers"]
    ]
    headers = ["tier", "technology", "links", "total, one way"]
    return Group(text(name, "bold"), "", facts(lines), "", table(headers, rows, headers[:2]))
