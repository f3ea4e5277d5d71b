"""The lines of an nccl-tests or rccl-tests log, gathered into the tests that printed them.

The columns are those of nccl-tests' doc/PERFORMANCE.md: `size` is the whole buffer in bytes, `count` one rank's part
of it in elements, `time` microseconds, `algbw` size over time in GB/s, and `busbw` that times a factor of the ranks.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from simulator.errors import InputError

MOST_ROWS = 20_000
_LONGEST_LINE = 4000
_LINE = re.compile(r"([^\r\n]*)(?:\r*\n|\r|\Z)")
_ELEMENT_BYTES = {"half": 2, "float": 4, "double": 8, "bfloat16": 2, "char": 1, "int": 4}
_ELEMENT_BYTES |= {f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 32, 64)}
# A launcher tags every piece of output that it forwards, even in the middle of a word. Terminals add colours.
_DECORATION = re.compile(r"\[[^\s\[\]]{0,200}\d,\d{1,9}\]<std(?:out|err)>:|\x1b\[[\d;]{0,20}[A-Za-z]")
_DEBUG = re.compile(r":\d{1,9}:\d{1,9} \[\d{1,4}\] (?:\S{1,200} )?NCCL (?:INFO|WARN|TRACE)")
_ROW = re.compile(
    rf"(?<![\w.,])(\d{{1,15}})\s+(\d{{1,15}})\s+({'|'.join(_ELEMENT_BYTES)}|(?:f|fp|bf|float)8\w*)(?!\S)"
    r"(?:\s+(none|sum|prod|min|max|avg|mulsum)(?!\S))?(.*)",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\d{1,15}(\.\d{1,9})?(e[-+]\d\d)?", re.IGNORECASE)
_RANK = re.compile(
    r"Rank\s+(\d{1,9})(?:\s+Group\s+(\d{1,9}))?\s+Pid\s+\d+\s+on\s+(\S+)\s+device\s+\d+\s+\[[^]]*\](.*)", re.IGNORECASE
)
_PROGRAM = re.compile(r"(?<!\w)([a-z_]{1,30})_perf", re.IGNORECASE)
_NETWORKS = {
    "efa": re.compile(r"selected provider is efa", re.IGNORECASE),
    "slingshot": re.compile(r"selected provider is cxi", re.IGNORECASE),
    "tcp": re.compile(r"Using network Socket"),
    "roce": re.compile(r"NET/IB ?: Using .{0,100}?/RoCE"),
    "infiniband": re.compile(r"NET/IB ?: Using .{0,100}?/IB"),
}
_ALGORITHM = re.compile(r"NCCL_ALGO set by environment to (\w+)\s*$")


class Figure(NamedTuple):
    """A printed number, and the most that rounding can have moved it."""

    value: float
    slack: float

    @property
    def least(self) -> float:
        return self.value - self.slack

    @property
    def most(self) -> float:
        return self.value + self.slack


class Timing(NamedTuple):
    """One row. Its figures are the out-of-place ones, unless the test ran only in place."""

    size_bytes: int
    parts: float
    """The buffer over `count`: the ranks where each has a part of its own, otherwise 1."""
    redop: str | None
    root: int | None
    time_us: Figure
    busbw: Figure
    checks: tuple[str, ...]
    """What the `#wrong` or `error` columns say."""


class Rank(NamedTuple):
    group: int
    host: str
    device: str


@dataclass
class Printout:
    """What one run of one program printed."""

    line: int
    program: str = ""
    mentioned: str = ""
    """A program named in passing, as in an echoed command line."""
    ranks: dict[tuple[int, int], Rank] = field(default_factory=dict)
    timings: list[Timing] = field(default_factory=list)
    unread: list[int] = field(default_factory=list)
    """The lines of rows that are cut short or do not add up."""
    networks: set[str] = field(default_factory=set)
    algorithm: str = ""
    failed: bool = False
    ended: bool = False


def printouts(text: str, file: str) -> list[Printout]:
    """The tests of a log that printed at least one row."""
    found, earlier_rows = [Printout(1)], 0
    for number, line, debug in _lines(text):
        if (found[-1].timings or found[-1].unread) and _opens_test(line, found[-1]):
            earlier_rows += len(found[-1].timings)
            found.append(Printout(number))
        if "algbw" in line and "cputime" in line:
            raise InputError("gives CPU times. Run the test without -C.", where=f"{file}:{number}")
        _take(found[-1], number, line)
        check_rows(earlier_rows + len(found[-1].timings), file)
        found[-1].networks.update(name for name, pattern in _NETWORKS.items() if debug and pattern.search(debug))
        if forced := _ALGORITHM.search(debug):
            found[-1].algorithm = forced[1]
    return [test for test in found if test.timings or test.unread]


def check_rows(rows: int, file: str) -> None:
    """Refuse more measurements than a calibration takes."""
    if rows > MOST_ROWS:
        raise InputError(f"brings the measurements to over the limit of {MOST_ROWS:,}. Give fewer.", where=file)


def _lines(text: str) -> Iterator[tuple[int, str, str]]:
    """Each line's number, its text and its debug message. A row that a debug message broke in two is joined again."""
    start = ""
    for number, written in enumerate(_LINE.finditer(text), 1):
        line = start + _DECORATION.sub("", written[1][:_LONGEST_LINE])
        start = ""
        if debug := _DEBUG.search(line):
            # The host's name runs on from the row's last word, which is lost with it.
            before = line[: debug.start()].rpartition(" ")[0]
            start = f"{before} " if _ROW.search(before) and len(before) < _LONGEST_LINE else ""
            yield number, "", line[debug.end() :]
        else:
            yield number, line, ""
    yield number, start, ""


def _opens_test(line: str, last: Printout) -> bool:
    words = line.casefold()
    if any(word in words for word in ("test starting", "nthread", "using devices")) or _RANK.search(line):
        return True
    if "concluded" in words:
        return False
    # Without its preamble, a test still has its own header, or follows the last one's summary.
    return ("algbw" in words and "size" in words) or (last.ended and bool(_ROW.search(line) or _PROGRAM.search(line)))


def _take(test: Printout, number: int, line: str) -> None:
    words = line.casefold()
    if rank := _RANK.search(line):
        group = int(rank[2] or 0)
        test.ranks[group, int(rank[1])] = Rank(group, rank[3], " ".join(rank[4].split()))
    elif row := _ROW.search(line):
        if timing := _timing(row):
            test.timings.append(timing)
        elif int(row[1]):
            test.unread.append(number)
    elif program := _PROGRAM.search(words):
        if "test starting" in words:
            test.program = program[1]
        elif not test.timings:
            test.mentioned = program[1]
    elif "out of bounds values" in words or "avg bus bandwidth" in words:
        test.ended = True
        test.failed |= "out of bounds" in words and "failed" in words


def _timing(row: re.Match[str]) -> Timing | None:
    """Versions differ in their columns, and `root` looks like a time. The reading that gives `algbw` is right."""
    size_bytes, count, cells = int(row[1]), int(row[2]), row[5].split()
    if not (size_bytes and count):
        return None
    parts = size_bytes / (count * _ELEMENT_BYTES.get(row[3].lower(), 1))
    has_root = bool(cells) and re.fullmatch(r"-1|\d{1,9}", cells[0]) is not None
    for skipped in (1, 0) if has_root else (0,):
        figures = [_figure(cell) for cell in cells[skipped : skipped + 3] if _NUMBER.fullmatch(cell)]
        # A row is whole only if something follows its `busbw`.
        if len(figures) == 3 and len(cells) > skipped + 3 and _adds_up(size_bytes, parts, *figures[:2]):
            root, checks = int(cells[0]) if skipped else None, tuple(cells[skipped + 3 :: 4])
            return Timing(size_bytes, parts, row[4] and row[4].lower(), root, figures[0], figures[2], checks)
    return None


def _figure(cell: str) -> Figure:
    return Figure(float(cell), 0.5001 * math.pow(10, int(Decimal(cell).as_tuple().exponent)))


def _adds_up(size_bytes: int, parts: float, time_us: Figure, algbw: Figure) -> bool:
    if time_us.least <= 0:
        return False
    # Early versions left each rank's own part out of `algbw`.
    shares = (1, 1 - 1 / parts) if parts > 1 else (1,)
    least, most = size_bytes / time_us.most / 1e3, size_bytes / time_us.least / 1e3
    return any(algbw.least <= share * most * 1.001 and share * least * 0.999 <= algbw.most for share in shares)
