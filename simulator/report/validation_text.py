"""The terminal report of a validation."""

import math
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType

from simulator.report.terminal import facts, spaced, table, text
from simulator.report.words import Data, percent, span
from simulator.units import counted, format_memory, format_time

# A table of up to this many rows is shown whole.
_WHOLE = 40
_WORST_SHOWN = _FAILURES_SHOWN = 10
_SCORE = (
    "A score is the median absolute error of each source with at least five rows, averaged over those sources. "
    "A row that cannot run counts as 100%. Bias is the median signed error: over 0, the prediction is too slow."
)


def validation_report(data: Data) -> RenderableType:
    """The scores, each source, and the rows that are furthest off."""
    parts: list[RenderableType] = [text(_standing(data), "bold")] if _standing(data) else []
    for kind, card, section in (
        ("training", data["training"], _training),
        ("collective", data["collectives"], _collectives),
    ):
        if card:
            rows = [row for row in data["rows"] if row["kind"] == kind]
            parts += [*(section(card, data["fitted_on"]) if card["rows"] else ()), *_rows(rows)]
    parts += _failures([row for row in data["rows"] if "error" in row])
    if any(row["measured_s"] for row in data["rows"]):
        parts.append(text(_SCORE, "dim"))
    return spaced(parts)


def _standing(data: Data) -> str:
    """Whether the figures say anything about runs that the simulator has not seen."""
    profile = f"The profile changes {counted(len(data['profile']), 'constant')}." if data["profile"] else ""
    if not data["fitted_on"]:
        return profile and f"{profile} Rows that it was fitted to are no test of it."
    fitted = "The simulator's constants were fitted on these published rows, so the fitted scores flatter it."
    if (data["training"] or {}).get("held_out"):
        return f"{fitted} Held out, each source is predicted by constants fitted without it: expect that on new runs."
    return f"{fitted} {profile}".strip()


def _figures(figures: Data | None) -> str:
    if not figures or not figures["rows"]:
        return ""
    return f"score {percent(figures['score'])}, 90th percentile {percent(figures['p90'])}"


def _training(card: Data, fitted: bool) -> Iterator[RenderableType]:
    memory, ranking = card["memory"], card["ranking"]
    loss = f"the layout predicted fastest is {percent(ranking['mean_loss'])} slower than the best"
    yield facts(
        [
            ("Training runs", f"{card['rows']:,} measured"),
            ("Step time, fitted" if fitted else "Step time", _figures(card)),
            ("Step time, held out", _figures(card["held_out"])),
            ("Within the range", percent(card["within_range"])),
            ("Peak memory", memory["rows"] and f"{_figures(memory)}, on {counted(memory['rows'], 'run')}"),
            ("Said not to fit", percent(card["said_not_to_fit"])),
            ("Ranking", ranking["jobs"] and f"{loss}, on average over {counted(ranking['jobs'], 'job')}"),
        ]
    )
    held_out = ["Held out"] if card["held_out"] else []
    if len(card["sources"]) > 1:
        yield table(
            ["Source", "Rows", "Fitted" if fitted else "Median error", *held_out, "90th pct", "Bias"],
            (
                [each["source"], each["rows"], *_both(each), percent(each["p90"]), percent(each["bias"], "+")]
                for each in card["sources"]
            ),
            ["Source"],
        )
    if peers := [peer for peer in card["peers"] if peer["rows"]]:
        yield table(
            ["Peer", "Rows it can express", "Its score", "Ours, fitted", *held_out],
            ([peer["name"], peer["rows"], percent(peer["score"]), *_both(peer["ours"])] for peer in peers),
            ["Peer"],
        )


def _both(scores: Data) -> list[str]:
    return [percent(figures["score"]) for figures in (scores, scores["held_out"]) if figures]


def _collectives(card: Data, fitted: bool) -> Iterator[RenderableType]:
    standing = ", fitted" * fitted
    yield facts(
        [
            ("Collectives", f"{card['rows']:,} measured"),
            (f"From 16 MiB{standing}", _figures(card["large"])),
            (f"All sizes{standing}", _figures(card)),
        ]
    )
    if len(card["sources"]) > 1:
        yield table(
            ["Source", "Rows", "From 16 MiB", "All sizes", "90th pct", "Bias"],
            (
                [
                    each["source"],
                    each["rows"],
                    *map(percent, (each["large"]["score"], each["score"], each["p90"])),
                    percent(each["bias"], "+"),
                ]
                for each in card["sources"]
            ),
            ["Source"],
        )


def _rows(rows: Sequence[Data]) -> Iterator[RenderableType]:
    ran = [row for row in rows if "error" not in row]
    compared = [row for row in ran if row["measured_s"] and row["predicted_s"]]
    if len(ran) <= _WHOLE:
        title, shown = "Row", ran
    elif compared:
        compared.sort(key=lambda row: -abs(math.log(row["predicted_s"] / row["measured_s"])))
        title, shown = "Worst rows", compared[:_WORST_SHOWN]
    else:
        title, shown = "First rows", ran[:_WHOLE]
    if shown:
        extra = ["80% range", "Memory"] if "range_s" in shown[0] else ["Size"]
        yield table([title, "Measured", "Predicted", "Error", *extra], map(_cells, shown), [title])
    if len(shown) < len(ran) and len(compared) < len(ran):
        yield text(f"{counted(len(ran) - len(compared), 'row')} with no measurement: --csv or --json gives every row.")


def _cells(row: Data) -> list[str]:
    measured, predicted = row["measured_s"], row["predicted_s"]
    cells = [row["id"], measured and format_time(measured), format_time(predicted)]
    cells.append(percent(predicted / measured - 1 if measured else None, "+"))
    if "range_s" not in row:
        return [*cells, row["bytes"] and format_memory(row["bytes"])]
    memory = format_memory(row["predicted_peak_bytes"]) + ", over" * (not row["fits"])
    return [*cells, span(row["range_s"]), memory]


def _failures(failed: Sequence[Data]) -> Iterator[RenderableType]:
    if failed:
        more = f", of which the first {_FAILURES_SHOWN}" * (len(failed) > _FAILURES_SHOWN)
        lines = (text(f"{row['id']}: {row['error']}") for row in failed[:_FAILURES_SHOWN])
        yield Group(text(f"{counted(len(failed), 'row')} cannot run{more}:", "bold"), *lines)
