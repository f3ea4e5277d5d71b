"""A composed topology as YAML that people can edit."""

import textwrap
from collections.abc import Iterator
from typing import Any

from simulator.scenario.yaml_text import Quoted, dumped
from simulator.topology.importers.compose import Composed

_NAMES = ("join", "to", "hosts", "other_hosts", "switches")
_HINTS = {
    "scale_up": "Each row joins every name of `join` to every name of `to`, by `links` NVLinks.",
    "pcie": "Each row joins every name of `join` to every name of `to` over PCIe.",
    "hosts": "In rank order. To take a host out of use, move it to `other_hosts`.",
    "cables": "Each row joins every name of `join` to every name of `to`, by `links` parallel links.",
}


def topology_text(composed: Composed) -> str:
    """The file, headed by what was assumed, since it will outlive the report."""
    page = ["# Written by `simulate import`. Assumed, since no file said:\n"]
    for sentence in composed.notes.assumed:
        printable = "".join(character if character.isprintable() else " " for character in sentence)
        page.append(textwrap.fill(printable, 110, initial_indent="# - ", subsequent_indent="#   ") + "\n")
    for name, section in composed.sections.items():
        page += [f"{name}:\n", *_lines(section)] if isinstance(section, dict) else [dumped({name: section})]
    return "".join(page)


def _names_quoted(keys: dict[str, Any]) -> dict[str, Any]:
    """So that brackets and commas can be typed into a name."""
    return {key: Quoted(value) if key in _NAMES else value for key, value in keys.items()}


def _lines(section: dict[str, Any]) -> Iterator[str]:
    """A section's keys under their hints, with each row of wiring on one line."""
    for key, value in _names_quoted(section).items():
        if key in _HINTS:
            yield f"  # {_HINTS[key]}\n"
        if isinstance(value, list):
            yield f"  {key}:\n"
            yield from (f"    - {dumped(_names_quoted(row), one_line=True)}" for row in value)
        else:
            yield textwrap.indent(dumped({key: value}), "  ")
