"""A run or a sweep as one HTML file that needs nothing else. Its words and tables are those of the terminal."""

import base64
import io
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from matplotlib import rc_context
from matplotlib.axes import Axes
from rich.console import Group, RenderableType
from rich.table import Table

from simulator.files import replacing
from simulator.report.assumptions import assumptions
from simulator.report.link_text import link_report
from simulator.report.plots import breakdowns
from simulator.report.plots.scaling import sweep_plots
from simulator.report.plots.style import drawn
from simulator.report.plots.timeline import plot_timeline, timeline_size
from simulator.report.plots.topology import plot_topology, topology_size
from simulator.report.run_text import run_report
from simulator.report.sweep_text import sweep_report
from simulator.report.words import Data, plain
from simulator.run.sketch.sketch import Sketch
from simulator.run.timeline import Timeline
from simulator.scenario.export import resolved_yaml
from simulator.scenario.scenario import Scenario
from simulator.studies.summary import title

_WIDE_INCHES = 7.2


class Section(NamedTuple):
    title: str
    blocks: list[Any]
    """Paragraphs and tables, as `_blocks` gives them."""
    figures: list[dict[str, Any]]


def write_run_report(run: Data, timeline: Timeline, sketch: Sketch, scenario: Scenario, path: Path) -> None:
    """`run` is a run's summary with its `links`."""
    verdict, *figures_in_words = _blocks(run_report(run))
    small = [breakdowns.plot_breakdown, breakdowns.plot_memory, breakdowns.plot_bottlenecks]
    small += [breakdowns.plot_tiers] * bool(run["links"]["hottest"])
    sections = [
        Section("", figures_in_words, []),
        Section("Time, memory and limits", [], [_figure(partial(plot, run), breakdowns.SIZE) for plot in small]),
        Section("Timeline", [], [_figure(partial(plot_timeline, timeline), timeline_size(timeline))]),
    ]
    if run["links"]["hottest"]:
        network = _figure(partial(plot_topology, sketch, ""), topology_size(sketch), "The network, coloured by load")
        sections.append(Section("Network", list(_blocks(link_report(run))), [network]))
    _write(path, scenario, verdict, run["memory"]["fits"], sections)


def write_sweep_report(sweep_data: Data, scenario: Scenario, path: Path) -> None:
    """The sweep's table, under its curves and heat maps."""
    plots = sweep_plots(sweep_data)
    blocks = [block for block in _blocks(sweep_report(sweep_data)) if block != plain(sweep_data["name"])]
    sections = [Section("", [], [_figure(plot, (6.4, 4.6)) for plot in plots]), Section("Points", blocks[1:], [])]
    note = "Each point changes the keys of its row, in the assumptions above and in the scenario below."
    _write(path, scenario, blocks[0], bool(sweep_data["baseline"]), sections, note)


def _write(path: Path, scenario: Scenario, verdict: Any, fits: bool, sections: list[Section], note: str = "") -> None:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("simulator.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    page = templates.get_template("report.html").render(
        title=plain(title(scenario) or scenario.model.name),
        verdict=verdict,
        fits=fits,
        sections=sections,
        assumptions=map(plain, assumptions(scenario)),
        note=note,
        scenario=resolved_yaml(scenario),
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")


def _blocks(report: RenderableType) -> Iterator[Any]:
    """A terminal report as paragraphs (strings) and tables (mappings, whose cells are again lists of blocks)."""
    if isinstance(report, Group):
        for part in report.renderables:
            yield from _blocks(part)
    elif isinstance(report, Table):
        cells = [[list(_blocks(cell)) for cell in column.cells] for column in report.columns]
        yield {
            "headers": [str(column.header) for column in report.columns] if report.show_header else [],
            "figures": [column.justify == "right" for column in report.columns],
            "labelled": any(column.style == "bold" for column in report.columns[:1]),
            "rows": list(zip(*cells, strict=True)),
        }
    elif text := str(report).strip():
        yield text


def _figure(plot: Callable[[Axes], Axes], size: tuple[float, float], description: str = "") -> dict[str, Any]:
    """An SVG image in a data URL, where its ids cannot meet another's. The same run gives the same bytes."""
    figure, image = drawn(plot, size), io.BytesIO()
    with rc_context({"svg.hashsalt": "report"}):
        figure.savefig(image, format="svg", dpi=200, metadata={"Date": None, "Creator": None})
    return {
        "data": base64.b64encode(image.getvalue()).decode(),
        "description": description or figure.axes[0].get_title("left").replace(r"\$", "$"),
        "wide": size[0] > _WIDE_INCHES,
        "most_px": round(108 * size[0]),
    }
