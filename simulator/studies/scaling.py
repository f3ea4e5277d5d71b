"""Speedup, efficiency, and where the rest of the GPUs' time went."""

from itertools import takewhile

from simulator.studies.points import Row

# A common line for when more GPUs stop paying: a quarter more cost for the same work.
EFFICIENT = 0.8
# The activities behind each part of the loss.
_LOSSES = {
    "bubble": ("bubble", "pp"),
    **{name: (name,) for name in ("tp", "cp", "ep", "dp", "interference", "stragglers")},
    "batch_limit": ("forward", "backward", "optimizer", "offload"),
}


def _smallest_that_fits(rows: list[Row]) -> Row | None:
    return min((row for row in rows if row["fits"]), key=lambda row: row["gpus"], default=None)


def compare(by_series: list[list[Row]], unit: str) -> Row | None:
    """Fill in each row's `speedup`, `efficiency` and `loss`. Returns the baseline: the smallest point that fits."""
    if not (baseline := _smallest_that_fits([row for rows in by_series for row in rows])):
        return None
    rate = f"{unit}_per_s"
    for rows in by_series:
        smallest = _smallest_that_fits(rows)
        for row in (row for row in rows if "error" not in row):
            row["speedup"] = row[rate] / baseline[rate]
            row["efficiency"] = row["speedup"] * baseline["gpus"] / row["gpus"]
            row["loss"] = _loss(row, baseline, smallest or row, rate)
    return baseline


def efficient_sizes(by_series: list[list[Row]], varied: list[str]) -> list[Row]:
    """For each series, the most GPUs before efficiency first falls under `EFFICIENT`, and the size where it does."""
    found = []
    for rows in by_series:
        fitting = sorted((row for row in rows if row["fits"]), key=lambda row: row["gpus"])
        good = list(takewhile(lambda row: row["efficiency"] >= EFFICIENT, fitting))
        sizes = {"up_to_gpus": good[-1]["gpus"] if good else None, "falls_at_gpus": None}
        if len(good) < len(fitting):
            sizes["falls_at_gpus"] = fitting[len(good)]["gpus"]
        found.append({key: rows[0][key] for key in varied} | {"least": EFFICIENT} | sizes)
    return found


def _loss(row: Row, baseline: Row, smallest: Row, rate: str) -> dict[str, float]:
    """Shares of the row's GPU time that the baseline did not spend on the same work. They add up to 1 - efficiency.

    `batch_limit` is the compute that grew since the smallest point of the same series: a GPU's share of the batch
    has shrunk, so its kernels are smaller and the optimizer's step weighs more.
    """
    now, before = _gpu_s_per_unit(row, rate), _gpu_s_per_unit(baseline, rate)
    before["batch_limit"] = _gpu_s_per_unit(smallest, rate)["batch_limit"]
    loss = {part: (now[part] - before[part]) * row[rate] / row["gpus"] for part in now}
    return loss | {"other": 1 - row["efficiency"] - sum(loss.values())}


def _gpu_s_per_unit(row: Row, rate: str) -> dict[str, float]:
    spent, scale = row["breakdown_s"], row["gpus"] / (row[rate] * row["step_time_s"])
    return {part: scale * sum(spent[name] for name in activities) for part, activities in _LOSSES.items()}
