"""An import in the terminal."""

import shlex

from rich.console import Group, RenderableType

from simulator.report.terminal import facts, table, text
from simulator.report.words import Data, bisection
from simulator.topology.importers.found import named
from simulator.topology.importers.links import gigabits
from simulator.units import counted

MOST_ROWS = 16
_NOUNS = {
    "gpus": "GPU",
    "nics": "NIC",
    "nvlinks": "NVLink",
    "switches": "switch",
    "switch_pairs": "switch-to-switch connection",
}


def _counts(counts: Data) -> str:
    return ", ".join(counted(count, _NOUNS.get(key, key[:-1])) for key, count in counts.items())


def _listing(title: str, headers: list[str], rows: list[list[object]], words: list[str]) -> list[RenderableType]:
    more = [text(f"and {len(rows) - MOST_ROWS:,} more: see --json")] if len(rows) > MOST_ROWS else []
    return ["", text(title, "bold"), table(headers, rows[:MOST_ROWS], words), *more] if rows else []


def import_report(imported: Data) -> Group:
    """What came out, then what was read, ignored and assumed, then what is wrong."""
    sentences = {
        "Read": [f"{file['path']} ({file['format']}): {_counts(file['counts'])}." for file in imported["files"]],
        "Ignored": imported["ignored"],
        "Assumed": imported["assumed"],
        "Problems": imported["problems"],
    }
    links = sum(tier["links"] for tier in imported["tiers"] if tier["tier"] in ("nic", "uplinks", "core"))
    fabric = {"nics": imported["nics"], "switches": imported["switches"], "links": links}
    nics = counted(imported["nics_per_node"], "NIC")
    result = [
        ("Nodes", f"{imported['nodes']:,} x {counted(imported['gpus'] // imported['nodes'], 'GPU')} and {nics}"),
        ("GPUs", f"{imported['gpus']:,} {imported['accelerator']}"),
        ("Fabric", links and _counts(fabric)),
        ("Bisection", bisection(imported["bisection"])),
    ]
    notes = [("" if i else label, line) for label, lines in sentences.items() for i, line in enumerate(lines)]
    slow = [
        [" - ".join(row["ends"]), row["links"], gigabits(row["bytes_per_s"]), gigabits(row["usual_bytes_per_s"])]
        for row in imported["slow_links"]
    ]
    uneven = [
        [row["switch"], row["uplinks"], row["usual"], named(row["missing"])] for row in imported["uneven_uplinks"]
    ]
    output = imported["output"]
    title = f"Wrote {output}" if output else "Nothing written: give -o TOPOLOGY.yaml to keep this."
    use: list[RenderableType] = (
        ["", text(f"Use it with --set {shlex.quote(f'cluster.topology={output}')}")] if output else []
    )
    return Group(
        text(title, "bold"),
        "",
        facts([*result, ("", " "), *notes]),
        *_listing("Slow links", ["between", "links", "speed", "usual"], slow, ["between"]),
        *_listing("Uneven uplinks", ["switch", "uplinks", "usual", "short toward"], uneven, ["switch", "short toward"]),
        *use,
    )
