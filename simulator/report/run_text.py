"""A run's report, on one screen."""

from itertools import groupby

from rich.console import Group
from rich.table import Table

from simulator.report import words
from simulator.report.plan_text import plan_lines
from simulator.report.terminal import facts, text
from simulator.report.words import Data
from simulator.units import counted, format_count, format_memory, format_size, format_time

# Rows under this share of the step are left out of the two lists.
LEAST_SHOWN = 0.0005
_MOST_STAGES_LISTED = 32


def run_report(run: Data) -> Group:
    """The verdict, the figures behind it, where the time goes and what would save some.

    A job that does not fit is given no plan: no time to train, cost or power.
    """
    fits = run["memory"]["fits"]
    devices = " + ".join(f"{each['gpus']:,} x {each['accelerator']}" for each in run["devices"])
    lines = [
        ("Model", words.model(run)),
        ("Layout", f"{devices}: {words.layout(run['layout'])}"),
        ("Layers", _split(run["layout"])),
        ("Batch", _batch(run["layout"])),
        ("Memory", _memory(run["memory"])),
        ("By stage", _stages(run["memory"]["stages_bytes"])),
        ("Step" if fits else "If it fit", _step(run)),
        ("Throughput", fits and _throughput(run)),
        ("Faults", run["faults"] and _faults(run["faults"])),
        ("Bisection", run["gpus"] > 1 and _bisection(run)),
        *(plan_lines(run) if fits else ()),
    ]
    headline = text(words.verdict(run), "bold" if fits else "bold red")
    return Group(headline, "", facts(lines), "", _time_and_savings(run))


def _step(run: Data) -> str:
    return f"{format_time(run['step_time_s'])}; 80% range {words.span(run['step_time_range_s'])} ({run['range_basis']})"


def _faults(faults: Data) -> str:
    given, added = ", ".join(name.replace("_", " ") for name in faults["given"]), faults["slowdown"] - 1
    if abs(added) < LEAST_SHOWN:
        return f"{given}: no change to the step"
    change = f"{abs(added):.1%} {'longer' if added > 0 else 'shorter'}"
    return f"{given}: the step is {change} than a healthy {format_time(faults['healthy_step_time_s'])}"


def _split(layout: Data) -> str:
    """The layers that each stage holds, over all its chunks."""
    chunks, pp = layout["layers_per_stage"], layout["pp"]
    if pp == 1:
        return ""
    runs = [(count, list(stages)) for count, stages in groupby(range(pp), lambda stage: sum(chunks[stage::pp]))]
    split = ", ".join(f"{count} on {_stage_numbers(stages)}" for count, stages in runs)
    each = f"; {layout['virtual_stages']} chunks a stage" * (layout["virtual_stages"] > 1)
    return f"{sum(chunks)} over {pp} stages: {split if len(runs) > 1 else f'{runs[0][0]} each'}{each}"


def _stage_numbers(stages: list[int]) -> str:
    """Only the first run of stages needs the noun."""
    first, *rest = stages
    noun = f"stage{'s' * bool(rest)} " * (first == 0)
    return f"{noun}{first}-{rest[-1]}" if rest else f"{noun}{first}"


def _batch(layout: Data) -> str:
    batch, length = layout["global_batch"], layout["seq_len"]
    whole = f"{counted(batch, 'sequence')} of {length:,}" if length else counted(batch, "sample")
    return f"{whole}, as {counted(layout['micro_batches'], 'micro-batch')} of {layout['micro_batch']:,} per replica"


def _throughput(run: Data) -> str:
    unit = "tokens" if run["tokens_per_s"] else "samples"
    mfu = "" if run["mfu"] is None else f", {run['mfu']:.1%} MFU"
    rate, efficiency = format_count(run[f"{unit}_per_s"]), run["scaling_efficiency"]
    why = f" (over 100% since {_why_superlinear(run)})" * (round(efficiency, 3) > 1)
    return f"{rate} {unit}/s{mfu}, {efficiency:.1%} scaling efficiency{why}"


def _why_superlinear(run: Data) -> str:
    if run["layout"]["ep"] > 1:
        return "one GPU alone would run every expert, each on few tokens"
    if len(run["devices"]) > 1:
        return f"it is measured against one {run['accelerator']}"
    return "one GPU alone would update the whole model"


def _memory(memory: Data) -> str:
    parts = ", ".join(
        f"{name} {size / 2**30:.1f}" for name, size in memory["parts_bytes"].items() if size >= 2**30 / 20
    )
    peak, capacity, stages = memory["peak_bytes"], memory["capacity_bytes"], memory["stages_bytes"]
    where = f" on stage {memory['fullest_stage']}" if len(stages) > 1 else ""
    tight = ", a tight fit" * words.is_tight(peak, capacity)
    return f"{format_memory(peak)} of {format_memory(capacity)}{where}{tight}: {parts}"


def _stages(stages: list[Data]) -> str:
    totals = " ".join(f"{sum(stage.values()) / 2**30:.0f}" for stage in stages)
    return f"{totals} GiB" if 1 < len(stages) <= _MOST_STAGES_LISTED else ""


def _bisection(run: Data) -> str:
    sent = format_size(run["bisection"]["traffic_bytes"])
    return f"{words.bisection(run['bisection'])}; a step sends {sent} across. {words.bisection_verdict(run)}"


def _time_and_savings(run: Data) -> Table:
    """Two lists side by side."""
    step_s = run["step_time_s"]
    spent = [(words.ACTIVITIES[name], seconds) for name, seconds in run["breakdown_s"].items()]
    saved = [(row["resource"].replace("_", " "), row["saved_s"]) for row in run["bottlenecks"]]
    both = Table.grid(padding=(0, 4))
    columns = []
    whose = "the time goes" if run["memory"]["fits"] else "the time would go"
    for title, rows in ((f"Where {whose}", spent), ("Doubling would save", saved)):
        column = Table.grid(padding=(0, 1))
        for justify in ("left", "right", "right"):
            column.add_column(justify=justify, no_wrap=True)
        column.add_row(text(title, "bold"))
        shown = [(name, seconds) for name, seconds in rows if abs(seconds) >= LEAST_SHOWN * step_s]
        for name, seconds in shown:
            column.add_row(text(name), text(format_time(seconds)), text(f"{seconds / step_s:.1%}"))
        if rows is saved and len(shown) < len(rows):
            column.add_row(text("any other"), text(""), text("0.0%"))
        columns.append(column)
    both.add_row(*columns)
    return both
