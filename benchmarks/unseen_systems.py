"""Score each system's collectives by link constants fitted without it: `python benchmarks/unseen_systems.py`."""

import numpy as np

from simulator.arrays import relabel
from simulator.studies.fitting import network
from simulator.studies.fitting.held_out import predicted_without
from simulator.studies.validation.score import error, score
from simulator.studies.validation.scorecard import LARGE_BYTES
from simulator.studies.validation.tables import shipped_rows


def main() -> None:
    rows, observations = shipped_rows("collectives"), network.observations()
    [predicted] = predicted_without(observations, network.PRIORS, [relabel(np.array([row["source"] for row in rows]))])
    errors = [error(seconds, each.measured) for seconds, each in zip(predicted, observations, strict=True)]
    for name, least_bytes in (("From 16 MiB", LARGE_BYTES), ("All sizes", 0)):
        chosen = ((row["source"], e) for row, e in zip(rows, errors, strict=True) if float(row["bytes"]) >= least_bytes)
        print(f"{name}: {score(chosen):.1%}")


if __name__ == "__main__":
    main()
