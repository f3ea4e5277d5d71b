"""Fitting the simulator to one's own cluster."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simulator.api.arguments import one_or_several
from simulator.api.progress import progress_bar
from simulator.api.results import Drawn, Tabulated
from simulator.errors import InputError, blaming
from simulator.files import check_output
from simulator.scenario.scenario import Scenario
from simulator.studies.calibration.inputs import read_inputs
from simulator.studies.calibration.logs import Given
from simulator.studies.calibration.profile import write_profile
from simulator.studies.calibration.study import calibration, one_slow_gpu
from simulator.units import parse_time

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from rich.console import RenderableType


def calibrate(
    *sources: str | Path | Scenario,
    step_time: float | str | Iterable[float | str] = (),
    topology: str | Path | None = None,
    changes: Mapping[str, Any] | None = None,
    accelerator: str | None = None,
    link: str | None = None,
    nics: int | None = None,
    gpus: int | None = None,
    gpus_per_node: int | None = None,
    op: str | None = None,
    algorithm: str | None = None,
    progress: bool = True,
) -> "Calibration":
    """Fit the constants that logs of nccl-tests or rccl-tests, tables and measured steps determine.

    Each scenario among the sources takes one `step_time`, in seconds or with a unit. `changes` are dotted keys, as
    for `--set`. The other arguments describe where the logs were made, for whatever they do not say themselves.
    """
    given = Given(accelerator, link, nics, gpus, gpus_per_node, op, algorithm)
    inputs = read_inputs(sources, list(map(_seconds, one_or_several(step_time))), topology, changes or {}, given)
    with progress_bar("Calibrating", progress) as update:
        data = calibration(inputs.series, inputs.notes, update)
    slowed = [found for step in inputs.steps if (found := one_slow_gpu(*step))]
    return Calibration(data | {"one_slow_gpu": slowed, "profile": None}, inputs.files)


def _seconds(time: float | str) -> float:
    with blaming("--step-time"):
        seconds = parse_time(time) if isinstance(time, str) else float(time)
    if not 1e-9 < seconds < 1e9:
        raise InputError(f"{time} is not the time of a step. Write it like 12.5s.", "--step-time")
    return seconds


class Calibration(Tabulated, Drawn):
    """The constants that moved, and the errors before and after. `files` are those that were read."""

    def __init__(self, data: dict[str, Any], files: list[Path]) -> None:
        self._data, self.files = data, files

    @property
    def constants(self) -> dict[str, float]:
        """The profile, which a scenario's `profile` key also takes as it is."""
        return dict(self._data["constants"])

    def _rows(self) -> Iterable[dict[str, Any]]:
        return ({"series": each["name"], **row} for each in self._data["series"] for row in each["points"])

    def save(self, path: str | Path) -> None:
        """Write the profile."""
        check_output(Path(path), self.files)
        fitted_to = dict.fromkeys(f"  {each['name']}" for each in self._data["series"])
        write_profile(Path(path), self.constants, ["Written by `simulate calibrate`, from:", *list(fitted_to)[:20]])
        self._data["profile"] = str(path)

    def plot(self, ax: "Axes | None" = None, series: int = 0) -> "Axes":
        """One series as measured, and as predicted before and after."""
        from simulator.report.plots.calibration import plot_series

        return plot_series(self._data["series"][series], ax)

    def _figure(self) -> "Figure":
        from simulator.report.plots.calibration import calibration_figure

        return calibration_figure(self._data)

    def report(self) -> "RenderableType":
        from simulator.report.calibration_text import calibration_report

        return calibration_report(self._data)
