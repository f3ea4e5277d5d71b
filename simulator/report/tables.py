"""Rows as a DataFrame or a CSV file."""

import csv
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simulator.files import replacing
from simulator.report.words import Data

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_COLUMN_NAMES = {
    "breakdown_s": "{}_s",
    "loss": "loss_{}",
    "layout": "{}",
    "bisection": "bisection_{}",
    "sent_per_gpu_bytes": "{}_sent_per_gpu_bytes",
    "ep_sent_per_gpu_bytes": "{}_ep_sent_per_gpu_bytes",
}


def flattened(rows: Iterable[Data]) -> list[dict[str, Any]]:
    """Rows in which each part of a mapping has a column of its own, such as `forward_s` or `loss_bubble`."""
    return [dict(cell for key, value in row.items() for cell in _cells(key, value)) for row in rows]


def _cells(key: str, value: Any) -> list[tuple[str, Any]]:
    if key in _COLUMN_NAMES:
        return [(_COLUMN_NAMES[key].format(part), figure) for part, figure in (value or {}).items()]
    if key.endswith("range_s"):
        return list(zip((f"{key[:-2]}_low_s", f"{key[:-2]}_high_s"), value or (), strict=False))
    return [] if key == "launch" else [(key, value)]


def data_frame(rows: Iterable[Data]) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(flattened(rows))


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would run as a formula is marked as text with a leading apostrophe."""
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_inert, columns))
        writer.writerows(map(_inert, row) for row in rows)


def write_rows(path: Path, rows: Iterable[Data]) -> None:
    flat = flattened(rows)
    columns = list(dict.fromkeys(key for row in flat for key in row))
    write_csv(path, columns, ([row.get(column) for column in columns] for row in flat))


def _inert(cell: Any) -> Any:
    if isinstance(cell, dict | list):
        return json.dumps(cell)
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
