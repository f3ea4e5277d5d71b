"""`simulate topology`."""

from pathlib import Path
from typing import Annotated

import typer

from simulator.cli.options import ClusterGpus, Json, Plot, Sets, TopologyArgument, changes, check_outputs, show


def command(
    topology: TopologyArgument,
    gpus: ClusterGpus = None,
    plot: Plot = None,
    graphml: Annotated[Path | None, typer.Option(help="Write the graph as GraphML.")] = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Show a network's parts, diameter and bisection."""
    from simulator.api.networks import load_topology

    built = load_topology(topology, gpus, changes(sets))
    check_outputs([plot, graphml], built.hardware.files)
    if plot:
        built.write_plot(plot)
    if graphml:
        built.write_graphml(graphml)
    show(built, as_json)
