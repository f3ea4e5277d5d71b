"""A real cluster's own description as a topology."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from simulator.api.arguments import one_or_several
from simulator.api.results import Reported
from simulator.errors import InputError
from simulator.files import check_output, replacing
from simulator.run.machine import machine_for
from simulator.run.survey import survey
from simulator.scenario.document import Document, parse_document
from simulator.scenario.references import MAX_TOPOLOGY_BYTES
from simulator.scenario.scenario import Hardware
from simulator.topology.importers.compose import Composed, compose
from simulator.topology.importers.writing import topology_text
from simulator.units import format_memory

if TYPE_CHECKING:
    from rich.console import RenderableType


def import_topology(
    files: str | Path | Sequence[str | Path],
    output: str | Path | None = None,
    *,
    accelerator: str | None = None,
    link: str | None = None,
    gpus_per_node: int | None = None,
) -> "Imported":
    """Read a node file, a fabric file or one of each, and write the topology to `output` if that is given.

    A node file is the output of `nvidia-smi topo -m` or NCCL's topology XML; a fabric file is Slurm's
    `topology.conf` or `topology.yaml`, or the output of `ibnetdiscover`. The options fill what the files omit.
    Where they conflict the file wins, with a warning.
    """
    paths = list(map(Path, one_or_several(files)))
    target = None if output is None else Path(output)
    if target:
        check_output(target, paths)
        if target.suffix.lower() in (".graphml", ".xml"):
            raise InputError("would be read as GraphML. Give it the suffix .yaml.", where=str(target))
    imported = Imported(compose(paths, accelerator, link, gpus_per_node), target)
    if target:
        with replacing(target) as draft:
            draft.write_text(imported.text, "utf-8")
    return imported


class Imported(Reported):
    """An imported topology. `text` is its file."""

    def __init__(self, composed: Composed, output: Path | None) -> None:
        self.text, self.output = topology_text(composed), output
        if len(self.text.encode()) > MAX_TOPOLOGY_BYTES:
            limit = format_memory(MAX_TOPOLOGY_BYTES)
            raise InputError(f"the topology would be over the limit of {limit}. Import a part of the fabric.")
        # Built from the text, so that the figures are those of the file, and a file that cannot load is never written.
        hardware = Hardware.build(Document({"cluster": parse_document(self.text, None).data}), {})
        machine = machine_for(hardware)
        node = composed.sections["node"]
        given = {"output": output and str(output), "accelerator": node["accelerator"], "nics_per_node": node["nics"]}
        found = survey(machine, machine.capacities(hardware))
        self._data = found | given | {"files": composed.files} | asdict(composed.notes)

    def report(self) -> "RenderableType":
        from simulator.report.import_text import import_report

        return import_report(self._data)
