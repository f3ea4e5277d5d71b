"""`simulate import`."""

from pathlib import Path
from typing import Annotated

import typer

from simulator.cli.options import Json, show

_FILES = (
    "A node file (nvidia-smi topo -m, NCCL XML), a fabric file (Slurm's topology.conf or topology.yaml, "
    "ibnetdiscover), or one of each."
)


def command(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help=_FILES)],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The topology file to write.")] = None,
    accelerator: Annotated[str | None, typer.Option(help="The GPU, if no file names it.")] = None,
    link: Annotated[str | None, typer.Option(help="The fabric's link or its speed, if no file gives it.")] = None,
    gpus_per_node: Annotated[
        int | None, typer.Option(help="GPUs in a host, without a node file; by default 8.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Turn a real cluster's own description into a topology file."""
    from simulator.api.importing import import_topology

    show(import_topology(files, output, accelerator=accelerator, link=link, gpus_per_node=gpus_per_node), as_json)
