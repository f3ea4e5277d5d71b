"""Every published run predicted by constants that were fitted without it."""

import csv
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from simulator.arrays import Ints, relabel
from simulator.catalog.constants import Constants
from simulator.files import replacing
from simulator.run.run import Run
from simulator.studies.fitting import training
from simulator.studies.fitting.solver import Fit, Observation, Prior, residuals, sensitivities, start_of
from simulator.studies.uncertainty import HELD_OUT, Traits, traits
from simulator.studies.validation.tables import shipped_rows
from simulator.studies.validation.training_runs import training_scenario

FOLDS = 4


def write_held_out() -> None:
    """Write `held_out.csv`: each run with its whole source left out, and with a quarter of all runs left out."""
    rows = shipped_rows("training_runs")
    sources = relabel(np.array([row["source"] for row in rows]))
    folds = np.random.default_rng(0).permutation(len(rows)) % FOLDS
    predicted = list(predicted_without(training.observations(), training.PRIORS, [sources, folds]))
    with replacing(HELD_OUT) as draft, draft.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["id", "source", "measured_s", "held_out_s", "fold_s", *Traits._fields])
        for row, *seconds in zip(rows, *predicted, strict=True):
            cells = [*seconds, *traits(Run(training_scenario(row)))]
            rounded = [f"{cell:.5g}" if isinstance(cell, float) else cell for cell in cells]
            writer.writerow([row["id"], row["source"], row["step_time_s"], *rounded])


def predicted_without(
    observations: Sequence[Observation], priors: Mapping[str, Prior], partitions: Sequence[Ints]
) -> Iterator[list[float]]:
    """For each partition, every observation as a refit without its part predicts it.

    The full fit gives only the starting point and the slopes.
    """
    start = start_of(priors)
    errors, slopes = residuals(observations, start), sensitivities(observations, start, list(priors))
    for parts in partitions:
        predicted = [0.0] * len(observations)
        for part in np.unique(parts):
            others = [each for each, own in zip(observations, parts, strict=True) if own != part]
            constants = Constants(Fit(others, priors, start).solve(1, slopes[parts != part], errors[parts != part]))
            for row in np.flatnonzero(parts == part).tolist():
                predicted[row] = observations[row].predict(constants)
        yield predicted
