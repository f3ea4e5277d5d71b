"""Profiles: small YAML files of constants that take the place of the shipped ones."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from simulator.files import replacing
from simulator.scenario.document import Document
from simulator.scenario.scenario import Hardware
from simulator.scenario.yaml_text import dumped


def read_profile(path: Path) -> dict[str, float]:
    """A profile's constants, checked as they are for a scenario that names it."""
    any_cluster = {"cluster": {"node": {"accelerator": "h100-sxm"}}}
    return Hardware.build(Document(any_cluster), {"profile": str(path)}).profile


def write_profile(path: Path, constants: Mapping[str, float], remarks: Iterable[str]) -> None:
    """Write the constants under comment lines."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        for remark in remarks:
            file.write(f"# {''.join(filter(str.isprintable, remark))}\n")
        file.write(dumped({"constants": dict(constants)}))
