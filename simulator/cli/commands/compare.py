"""`simulate compare`."""

from typing import Annotated

import typer

from simulator.cli.options import Csv, Jobs, Json, Sets, changes, check_outputs, show
from simulator.cli.studies import BestLayout, Pins, RunsOn, Vary, files_read, lists_by_key, pinned


def command(
    scenarios: Annotated[
        list[str], typer.Argument(metavar="SCENARIO...", help="YAML files, or names from `simulate list`.")
    ],
    vary: Vary = None,
    best_layout: BestLayout = False,
    pins: Pins = None,
    runs_on: RunsOn = None,
    budget: Annotated[str | None, typer.Option(metavar="USD", help="Say how many tokens this much trains.")] = None,
    csv: Csv = None,
    jobs: Jobs = None,
    sets: Sets = None,
    as_json: Json = False,
) -> None:
    """Put scenarios side by side.

    The report gives speed, cost per token, power, and the price at which the winner changes.
    """
    from simulator.api.comparison import compare
    from simulator.scenario.scenario import load_scenario

    changed, varied = changes(sets), lists_by_key(vary, "--vary")
    loaded = [load_scenario(scenario, changed) for scenario in scenarios]
    check_outputs([csv], (file for scenario in loaded for file in files_read(scenario, varied)))
    pin = pinned(pins, changed if best_layout else {})
    result = compare(*loaded, vary=varied, best_layout=best_layout, pin=pin, runs_on=runs_on, budget=budget, jobs=jobs)
    if csv:
        result.to_csv(csv)
    show(result, as_json)
