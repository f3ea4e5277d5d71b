"""Many names in a few characters, in the notation of Slurm's hostlists: `node[01-04,07],login`."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from simulator.errors import InputError

MAX_NAMES = 1_048_576
MAX_NAME_LENGTH = 255

_TERM = re.compile(r"(?:[^\s,\[\]]|\[[^\[\]]*\])++")
_BRACKET = re.compile(r"\[(.*?)\]", re.DOTALL)
_RANGE = re.compile(r"\s*([0-9]{1,18})(?:\s*-\s*([0-9]{1,18}))?\s*")
_LAST_NUMBER = re.compile(r"([^/]*?)([0-9]{1,18})([^0-9/]*(?:/.*)?)")

# A term is plain text between brackets; a bracket is ranges of numbers, each with the width it is padded to.
_Bracket = list[tuple[range, int]]


def _bracket(inside: str) -> _Bracket:
    ranges = []
    for written in inside.split(","):
        match = _RANGE.fullmatch(written)
        if match is None or int(match[1]) > int(match[2] or match[1]):
            raise InputError(f"'{written[:40]}' is not a rising range of numbers. Write it like node[01-04,07].")
        ranges.append((range(int(match[1]), int(match[2] or match[1]) + 1), len(match[1])))
    return ranges


def _term(written: str) -> tuple[list[str], list[_Bracket]]:
    parts = _BRACKET.split(written, MAX_NAME_LENGTH)
    texts, brackets = parts[::2], [*map(_bracket, parts[1::2])]
    if sum(map(len, texts)) + sum(max(width for _, width in each) for each in brackets) > MAX_NAME_LENGTH:
        raise InputError(f"'{written[:40]}...' is over the limit of {MAX_NAME_LENGTH} characters in a name.")
    return texts, brackets


def _terms(hostlist: str) -> Iterator[tuple[list[str], list[_Bracket]]]:
    if _TERM.sub("", hostlist).replace(",", "").strip():
        raise InputError(f"the brackets of '{hostlist[:60]}' do not pair up. Write it like node[01-04,07].")
    return map(_term, _TERM.findall(hostlist))


@lru_cache(maxsize=2**16)
def count(hostlist: str) -> int:
    """How many names there are, found without listing them. A malformed or oversized list is refused."""
    # Each comma adds a name, so a list that is far too long need not be read.
    if hostlist.count(",") < MAX_NAMES:
        total = sum(math.prod(sum(len(span) for span, _ in each) for each in term) for _, term in _terms(hostlist))
        if total <= MAX_NAMES:
            return total
    raise InputError(f"'{hostlist[:60]}' is over the limit of {MAX_NAMES:,} names.")


def expand(hostlist: str) -> list[str]:
    """The names in order. A range is padded to the width of its first number.

    >>> expand("rack[1-2]n[09-10], login")
    ['rack1n09', 'rack1n10', 'rack2n09', 'rack2n10', 'login']
    """
    count(hostlist)
    names: list[str] = []
    for (first, *texts), brackets in _terms(hostlist):
        pieces = [
            [f"{number:0{width}}{text}" for span, width in each for number in span]
            for each, text in zip(brackets, texts, strict=True)
        ]
        names += map("".join, itertools.product([first], *pieces))
    return names


def compress(names: Iterable[str]) -> str:
    """A short hostlist of the names, in their order. Ranges form on the last number before any `/`.

    >>> compress(["n08/nic0", "n09/nic0", "n10/nic0", "n12/nic0", "login"])
    'n[08-10,12]/nic0,login'
    """
    parts = (match.groups() if (match := _LAST_NUMBER.fullmatch(name)) else (name, "", "") for name in names)
    terms = []
    for (before, numbered, after), alike in itertools.groupby(parts, lambda part: (part[0], bool(part[1]), part[2])):
        numbers = [number for _, number, _ in alike]
        if numbered and len(numbers) > 1:
            terms.append(f"{before}[{_ranges(numbers)}]{after}")
        else:
            terms += [f"{before}{number}{after}" for number in numbers]
    return ",".join(terms)


def _ranges(numbers: list[str]) -> str:
    runs = [[numbers[0], numbers[0]]]
    for number in numbers[1:]:
        if number == f"{int(runs[-1][1]) + 1:0{len(runs[-1][0])}}":
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(first if first == last else f"{first}-{last}" for first, last in runs)


def natural(name: str) -> list[tuple[int, str]]:
    """A sort key that puts `node9` before `node10`."""
    parts = re.split(r"([0-9]{1,18})", name)
    return [(int(part), part) if place % 2 else (0, part) for place, part in enumerate(parts)]
