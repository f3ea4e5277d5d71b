"""A search in the terminal."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from simulator.report import words
from simulator.report.terminal import facts, table, text
from simulator.report.words import Data, dollars, plain, set_flags, unit_price
from simulator.units import counted, format_count, format_time

_FATES = {
    "memory": "do not fit",
    "slower": "cannot beat those listed",
    "unrunnable": "cannot run on {runs_on}",
    "failed": "failed",
    "unexamined": "were not reached",
}
_KINDS = {"data parallel": "No TP or PP", "tensor parallel": "TP, no PP", "pipeline": "With PP"}
_FRAMEWORKS = {"megatron-lm": "Megatron-LM", "torchtitan": "torchtitan"}


def _layout(row: Data) -> str:
    return words.layout(row["layout"], micro_batch=True)


def _priced(row: Data) -> str:
    unit, price = unit_price(row)
    return "" if price is None else f", {dollars(price)} per million {unit}"


def search_report(search: Data) -> Group:
    """The answer, the best layouts, what became of the rest, and settings to paste."""
    title = [text(search["name"], "bold")] if search["name"] else []
    if not search["rows"]:
        return Group(*title, text(_nothing_found(search)), "", facts(_notes(search)))
    return Group(*title, text(_verdict(search)), "", _ranking(search), "", facts(_notes(search)), *_settings(search))


def _nothing_found(search: Data) -> str:
    if not search["complete"]:
        return "The search stopped before it found a layout that fits."
    if search["counts"]["unrunnable"]:
        return f"{_FRAMEWORKS[search['runs_on']]} cannot express any layout that fits. Pin less, or use more GPUs."
    fewer = "fewer pins, " if search["pinned"] else ""
    return f"No layout fits in memory. Try {fewer}more GPUs with --gpus, or --set training.offload_optimizer=true."


def _verdict(search: Data) -> str:
    best = search["rows"][0]
    mfu = "" if best["mfu"] is None else f" at {best['mfu']:.0%} MFU"
    cost = _priced(best) if search["objective"] == "cheapest" else ""
    which = f"{search['objective'].capitalize()}{'' if search['complete'] else ' found'}"
    step = f"{format_time(best['step_time_s'])} a step{mfu}{cost}"
    return f"{which}: {_layout(best)} on {counted(best['gpus'], 'GPU')} takes {step}."


def _ranking(search: Data) -> RenderableType:
    rows, sized = search["rows"], len(search["best_of_size"]) > 1
    layouts = [row["layout"] for row in rows]
    columns: dict[str, list[object]] = {"GPUs": [f"{row['gpus']:,}" for row in rows]} if sized else {}
    for name in ("tp", "cp", "pp", "dp", "ep"):
        if name == "dp" or any(layout[name] > 1 for layout in layouts):
            columns[name] = [layout[name] for layout in layouts]
    columns |= {
        "shard": [layout["sharding"] for layout in layouts],
        "schedule": [words.schedule(layout) for layout in layouts],
        "mb": [layout["micro_batch"] for layout in layouts],
        "recomp.": [{"selective": "sel.", "full": "full"}.get(layout["recompute"]) for layout in layouts],
        "step": [format_time(row["step_time_s"]) + "* "[not row["tied"]] * _has_ties(search) for row in rows],
        "MFU": [row["mfu"] and not sized and f"{row['mfu']:.0%}" for row in rows],
        "free": [f"{row['headroom_bytes'] / 2**30:.1f} GiB" for row in rows],
    }
    if sized or search["objective"] == "cheapest":
        columns["$/M"] = [price and format_count(price) for _, price in map(unit_price, rows)]
    shown = {name: [cell or None for cell in cells] for name, cells in columns.items() if any(cells)}
    return table(list(shown), zip(*shown.values(), strict=True), ["shard", "schedule", "recomp."], ["MFU", "dp"])


def _has_ties(search: Data) -> bool:
    return sum(row["tied"] for row in search["rows"]) > 1


def _notes(search: Data) -> Iterator[tuple[str, object]]:
    rows, counts = search["rows"], search["counts"]
    if rows:
        yield "80% range", f"{words.span(rows[0]['step_time_range_s'])} for the best"
    if _has_ties(search):
        yield "Ties (*)", f"within {search['tie']:.0%} of the best, too close for the model to rank. Measure to choose."
    if len(search["best_of_size"]) > 1:
        yield from ((counted(size["gpus"], "GPU"), _best_of_size(size)) for size in search["best_of_size"])
    elif rows and search["complete"]:
        yield from _other_kinds(search)
    if rows and words.is_tight(rows[0]["peak_bytes"], rows[0]["peak_bytes"] + rows[0]["headroom_bytes"]):
        yield "Tight", f"the best has under {words.TIGHT_FIT:.0%} of its memory free, and may not fit in practice."
    pins = (f"{name} {' or '.join(map(str, values))}" for name, values in search["pinned"].items())
    yield "Pinned", ", ".join(pins)
    if counts:
        fates = [f"{counts[key]:,} {fate.format(**search)}" for key, fate in _FATES.items() if counts[key]]
        yield "Layouts", f"{counts['layouts']:,} in all: " + ", ".join([f"{counts['simulated']:,} simulated", *fates])
    refused = (
        f"{counted(count, 'split')} of the GPUs, which {key} does not allow"
        for key, count in search["impossible"].items()
    )
    yield "Ruled out", "; ".join(refused)
    yield "Failed", " ".join(search["failures"][:3])
    if floor_s := search["unexamined_floor_s"]:
        yield "Stopped early", f"no layout left can take under {format_time(floor_s)}. Pin some settings to finish."
    if rows and rows[0]["example_prices"] and (search["objective"] == "cheapest" or len(search["best_of_size"]) > 1):
        yield "Prices", f"examples from {rows[0]['example_prices']}. Give your own under `cost`."


def _other_kinds(search: Data) -> Iterator[tuple[str, str]]:
    rows = search["rows"]
    for kind, row in search["best_of_kind"].items():
        if row["set"] not in [each["set"] for each in rows]:
            yield _KINDS[kind], f"{_behind(row, rows[0])} at best: {_layout(row)}"
    if not search["pinned"]:
        yield from ((_KINDS[kind], "none was found that fits and comes close") for kind in search["other_kinds"])


def _behind(row: Data, best: Data) -> str:
    return f"{row['step_time_s'] / best['step_time_s'] - 1:.1%} slower"


def _best_of_size(size: Data) -> str:
    if not (row := size["row"]):
        return str(size.get("error", "no layout fits."))
    return f"{format_time(row['step_time_s'])} a step{_priced(row)}"


def _settings(search: Data) -> Iterator[RenderableType]:
    """Those of the scenario's framework if it is one of the two, else of both."""
    best, own = search["rows"][0], search["framework"]
    own = "megatron-lm" if own in ("megatron-core", "nemo", "primus") else own
    yield from ("", text("Simulate the best with", "bold"), _continued(set_flags(best["set"]).replace(" --", "\n--")))
    for name in [own] if own in _FRAMEWORKS else _FRAMEWORKS:
        yield from ("", text(_FRAMEWORKS[name], "bold"), *_launch(search, name))


def _launch(search: Data, framework: str) -> Iterator[RenderableType]:
    """The settings of the best layout or, if the framework cannot express that, of the best known that it can."""
    best, row = search["rows"][0], search["best_of_framework"][framework]
    if cannot := best["launch"][framework]["cannot"]:
        yield text(f"Cannot express the best: {'; '.join(cannot)}. Search with --runs-on {framework}.")
    if cannot and row:
        size = f" on {counted(row['gpus'], 'GPU')}" if row["gpus"] != best["gpus"] else f" ({_behind(row, best)})"
        yield text(f"Of those simulated, it can run {_layout(row)}{size}:")
    if row:
        lines = "\n".join(row["launch"][framework]["settings"])
        yield _continued(lines) if framework == "megatron-lm" else Text(lines)
        if needs := row["launch"][framework]["needs"]:
            yield ""
            yield from map(text, needs)


def _continued(options: str, width: int = 76) -> Text:
    """Options, one to a line, packed into lines that a shell reads as one."""
    lines: list[str] = []
    for option in map(plain, options.splitlines()):
        if lines and len(lines[-1]) + len(option) < width:
            lines[-1] += f" {option}"
        else:
            lines.append(option)
    return Text(" \\\n".join(lines))
