"""What all terminal reports share. Cells are plain text, so nothing that a user typed is read as markup."""

import io
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import compress

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from simulator.report.words import plain

# Of a report that goes to a file, a pipe or a notebook.
WIDTH = 100


def text(content: object, style: str = "") -> Text:
    return Text(plain(content), style)


def facts(rows: Iterable[tuple[str, object]]) -> Table:
    """Labelled lines. Those with nothing to say are left out."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="bold", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, content in rows:
        if content:
            grid.add_row(text(label), content if isinstance(content, Table | Text) else text(content))
    return grid


class _Figures(Table):
    """A table that, short of room, leaves out its optional columns before it breaks a word."""

    narrower: Callable[[], Table] | None = None

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        if self.narrower and console.measure(self, options=options.update_width(10_000)).maximum > options.max_width:
            yield self.narrower()
        else:
            yield from super().__rich_console__(console, options)


def table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], words: Iterable[str] = (), optional: Sequence[str] = ()
) -> Table:
    """Figures in columns. Those named in `words` are set to the left, and the `optional` give way in their order."""
    grid = _Figures(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    left, lines = set(words), list(rows)
    for header in headers:
        grid.add_column(text(header), justify="left" if header in left else "right", overflow="fold")
    for line in lines:
        grid.add_row(*(text("" if cell is None else cell) for cell in line))
    if spare := [header for header in optional if header in headers]:
        kept = [header != spare[0] for header in headers]
        fewer = [list(compress(line, kept)) for line in lines]
        grid.narrower = partial(table, list(compress(headers, kept)), fewer, left, spare[1:])
    return grid


def spaced(parts: Iterable[RenderableType]) -> Group:
    """One under another, with an empty line between."""
    return Group(*[each for part in parts for each in ("", part)][1:])


def as_string(report: RenderableType, width: int = WIDTH) -> str:
    """A report without colour."""
    return _captured(report, Console(file=io.StringIO(), width=width, color_system=None, force_jupyter=False))


def print_report(report: RenderableType) -> None:
    """On stdout, with rules that its encoding can draw."""
    console = Console()
    if console.is_terminal:
        console.print(report)
    else:
        print(_captured(report, console if "COLUMNS" in os.environ else Console(width=WIDTH)))


def _captured(report: RenderableType, console: Console) -> str:
    with console.capture() as page:
        console.print(report)
    return "\n".join(line.rstrip() for line in page.get().splitlines())
