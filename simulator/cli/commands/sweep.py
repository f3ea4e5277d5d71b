"""`simulate sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from simulator.cli.options import Csv, Jobs, Json, Plot, ScenarioArgument, Sets, changes, check_outputs
from simulator.cli.studies import (
    BestLayout,
    Gpus,
    Pins,
    RunsOn,
    Scheduler,
    Vary,
    counts,
    files_read,
    finish,
    lists_by_key,
    pinned,
)


def command(
    scenario: ScenarioArgument,
    gpus: Gpus = None,
    weak: Annotated[bool, typer.Option("--weak", help="Keep the batch per GPU, not the global batch.")] = False,
    vary: Vary = None,
    best_layout: BestLayout = False,
    pins: Pins = None,
    runs_on: RunsOn = None,
    deadline: Annotated[
        str | None, typer.Option(metavar="TIME", help="Find the fewest GPUs that finish within, say, '90 days'.")
    ] = None,
    csv: Csv = None,
    plot: Plot = None,
    report: Annotated[Path | None, typer.Option(help="Write the tables and plots as one HTML file.")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Scale a scenario over GPU counts, and vary any other keys."""
    from simulator.api.sweeps import sweep
    from simulator.scenario.scenario import load_scenario

    loaded = load_scenario(scenario, changed := changes(sets))
    varied = lists_by_key(vary, "--vary")
    check_outputs([csv, plot, report], files_read(loaded, varied))
    result = sweep(
        loaded,
        counts(gpus),
        varied,
        weak=weak,
        best_layout=best_layout,
        pin=pinned(pins, changed if best_layout else {}),
        runs_on=runs_on,
        deadline=deadline,
        jobs=jobs,
        scheduler=scheduler,
    )
    if csv:
        result.to_csv(csv)
    if plot:
        result.write_plot(plot)
    if report:
        result.write_report(report)
    finish(result, as_json)
