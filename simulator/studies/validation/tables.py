"""Tables of measurements: those that ship, and users' own as people and spreadsheets save them."""

import csv
import difflib
import io
import re
import unicodedata
import warnings
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from simulator.catalog.tables import DATA, table
from simulator.errors import InputError, InputWarning
from simulator.fields import fold, name_fix
from simulator.files import read_text
from simulator.studies.validation.cells import BLANKS, FLAGS, Numerals, without_unit
from simulator.units import quoted

LIMIT_BYTES = 16 * 2**20
MOST_ROWS = 50_000
_LINES_ABOVE_HEADER = 50
_SUMMARIES = ("total", "totals", "subtotal", "grand total", "sum", "mean", "average", "median")

LABELS = ("id", "source", "model", "assumed")
MEASURED = ("step_time_s", "peak_memory_gib", "time_us")
_WORDS = """framework family accelerator intra_node inter_node precision schedule sharding recompute
    collective algorithm"""
_FLAGS = "gated_ffn tied_embeddings sequence_parallel tp_overlap flash_attention compiled"
_WHOLE = """layers hidden heads kv_heads head_dim ffn_hidden vocab experts experts_per_token seq_len gpus gpus_per_node
    dp tp pp cp ep virtual_stages micro_batch global_batch nodes ranks nics_per_node bytes"""
_REAL = "params_b inter_node_gbps_per_node added_latency_ms step_time_s peak_memory_gib nic_gbps time_us"
COLUMNS = dict.fromkeys(LABELS, "label") | {
    name: kind
    for kind, names in {"word": _WORDS, "flag": _FLAGS, "whole": _WHOLE, "real": _REAL}.items()
    for name in names.split()
}
_BY_LETTERS = {name.replace("_", ""): name for name in COLUMNS}


class Row(dict[str, str]):
    """One row's cells by column name. A column that the table lacks reads as empty. `where` is its file and line."""

    def __init__(self, cells: Mapping[str, str], file: str = "", line: int = 0) -> None:
        super().__init__(cells)
        self.line, self.where = line, f"{file}:{line}" if line else file

    def __missing__(self, column: str) -> str:
        return ""


def shipped_rows(name: str) -> list[dict[str, str]]:
    """A table that ships: `training_runs`, `collectives`, `kernels`, `peer_predictions` or `sources`."""
    with (DATA / "measured" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def read_table(path: Path) -> list[Row]:
    """A user's table of training runs or collectives, spelled as the shipped ones are. Other columns are dropped."""
    return table_rows(read_text(path, LIMIT_BYTES), str(path))


def table_rows(text: str, file: str) -> list[Row]:
    """The rows of a table's text. `file` names it in messages."""
    delimiter, header_line = find_header(text)
    if not header_line:
        raise InputError(
            "has no header of known columns. A table of runs has accelerator, gpus, global_batch, step_time_s and so "
            "on; one of collectives has accelerator, collective, bytes, time_us.",
            where=file,
        )
    records = (record for record in _records(text, delimiter, file) if record[0] >= header_line)
    titles = next(records)[1]
    columns = _columns(titles, f"{file}:{header_line}")
    data = list(islice((record for record in records if not _is_no_data(record[1])), MOST_ROWS + 1))
    if not 0 < len(data) <= MOST_ROWS:
        raise InputError(f"is over the limit of {MOST_ROWS:,} rows." if data else "has no rows.", where=file)
    rows = list(_rows(data, columns, file))
    _respell(rows, delimiter)
    _warn_of_frameworks(rows)
    return rows


def _warn_of_frameworks(rows: list[Row]) -> None:
    unknown = {row["framework"]: row for row in rows[::-1] if fold(row["framework"]) not in ("", *table("frameworks"))}
    for name, row in unknown.items():
        fix = name_fix(name, table("frameworks"))
        message = f"{row.where}: framework: {quoted(name)} is not in the catalog, so it runs like pytorch. {fix}"
        warnings.warn(message, InputWarning, stacklevel=3)


def find_header(text: str) -> tuple[str, int]:
    """The delimiter and the line under which most columns are known. The line is 0 if the text is no such table."""
    lines = islice(io.StringIO(text[: 2**20], newline=None), _LINES_ABOVE_HEADER)
    known, line, delimiter = max(
        (
            (len({_column(title) for title in content.split(delimiter)} - {""}), -number, delimiter)
            for number, content in enumerate(lines, 1)
            for delimiter in ",;\t|"
        ),
        default=(0, 0, ","),
    )
    return delimiter, -line if known >= 3 else 0


def _column(title: str) -> str:
    """The column that a title names, or nothing.

    >>> _column(" Step time (s)"), _column("microBatch"), _column("Notes")
    ('step_time_s', 'micro_batch', '')
    """
    return _BY_LETTERS.get(re.sub(r"[\W_]", "", _plain(title).casefold()), "")


def _columns(titles: list[str], where: str) -> list[str]:
    columns = [_column(title) for title in titles]
    absent = [name for name in COLUMNS if name not in columns]
    for title, column in zip(titles, columns, strict=True):
        if column and columns.count(column) > 1:
            raise InputError(f"two columns are named '{column}'. Remove or rename one.", where=where)
        if not column and (close := difflib.get_close_matches(title.lower(), absent, n=1, cutoff=0.75)):
            message = f"{where}: the column '{title}' is not read. Did you mean '{close[0]}'?"
            warnings.warn(message, InputWarning, stacklevel=2)
    return columns


def _records(text: str, delimiter: str, file: str) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line and its cells."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    line, widest = 1, 3
    try:
        for cells in reader:
            if any("\n" in cell and cell.count(delimiter) >= widest - 1 for cell in cells):
                raise csv.Error("a quotation mark is never closed")
            yield line, [cell.strip() for cell in cells]
            line, widest = reader.line_num + 1, max(widest, len(cells))
    except csv.Error as error:
        raise InputError(f"is not a table: {error}.", where=f"{file}:{line}") from None


def _rows(records: list[tuple[int, list[str]]], columns: list[str], file: str) -> Iterator[Row]:
    for line, cells in records:
        if any(cells[len(columns) :]):
            raise InputError(
                f"has {len(cells)} cells under {len(columns)} columns. Put quotes around any cell that holds a comma.",
                where=f"{file}:{line}",
            )
        cells += [""] * (len(columns) - len(cells))
        named = ((column, cell) for column, cell in zip(columns, cells, strict=False) if column)
        yield Row({column: cell if column in LABELS else _plain(cell) for column, cell in named}, file, line)


def _plain(cell: str) -> str:
    """With wide digits, odd spaces and the like in their usual forms."""
    return unicodedata.normalize("NFKC", cell).strip()


def _is_no_data(cells: list[str]) -> bool:
    """Whether a record is empty, a note, a total, a row of units or the header again."""
    filled = [cell for cell in cells if cell]
    if len(filled) < 2 or filled[0].startswith("# ") or filled[0].casefold().rstrip(":") in _SUMMARIES:
        return True
    return not any(character.isdigit() for cell in filled for character in cell)


def _respell(rows: list[Row], delimiter: str) -> None:
    """Rewrite each cell in place. One that makes no sense stays as it is, for its row to be refused."""
    numeric = [column for column in rows[0] if COLUMNS[column] in ("whole", "real")]
    numerals = Numerals({name: [without_unit(row[name], name) for row in rows] for name in numeric}, delimiter)
    for row in rows:
        for column, cell in row.items():
            kind, word = COLUMNS[column], cell.casefold()
            if kind == "label":
                continue
            if word in BLANKS or (word == "none" and kind != "word"):
                row[column] = ""
            elif kind in ("word", "flag"):
                row[column] = FLAGS.get(word, word) if kind == "flag" else word
            else:
                cell = without_unit(cell, column)
                row[column] = numerals.plain(cell, column, kind == "whole", row.where)
