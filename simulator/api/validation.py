"""Predictions beside measurements."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simulator.api.arguments import one_or_several
from simulator.api.progress import progress_bar
from simulator.api.results import Drawn, Tabulated
from simulator.studies.calibration.profile import read_profile
from simulator.studies.validation.study import validation

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from rich.console import RenderableType


def validate(
    table: str | Path | None = None,
    *,
    sources: str | Iterable[str] = (),
    kind: str | None = None,
    profile: str | Path | None = None,
    jobs: int | None = None,
    progress: bool = True,
) -> "Validation":
    """Simulate every row of a table of training runs or collectives, by default the published ones that ship.

    `sources` and `kind` (`training` or `collective`) choose rows. `profile` is a file from `calibrate`.
    """
    path, names = None if table is None else Path(table), one_or_several(sources)
    constants = {} if profile is None else read_profile(Path(profile))
    with progress_bar("Validating", progress) as update:
        return Validation(validation(path, names, kind, constants, jobs, update))


class Validation(Tabulated, Drawn):
    """Each row's prediction, and the scores."""

    def __init__(self, data: dict[str, Any]) -> None:
        self._data = data

    @property
    def score(self) -> float | None:
        """The score of the training runs or, if there are none, of the collectives. None without measurements."""
        score: float | None = (self._data["training"] or self._data["collectives"])["score"]
        return score

    def plot(self, ax: "Axes | None" = None, kind: str | None = None) -> "Axes":
        """Predicted against measured times."""
        from simulator.report.plots.validation import plot_validation

        return plot_validation(self._data, ax, kind)

    def _figure(self) -> "Figure":
        from simulator.report.plots.validation import validation_figure

        return validation_figure(self._data)

    def report(self) -> "RenderableType":
        from simulator.report.validation_text import validation_report

        return validation_report(self._data)
