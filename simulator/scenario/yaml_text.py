"""YAML text to libyaml's nodes within the limits, and plain data to YAML text."""

import re
from collections.abc import Callable
from typing import Any

import yaml

from simulator.errors import InputError

MAX_VALUES = 100_000
MAX_DEPTH = 20
TAG = "tag:yaml.org,2002:"

# PyYAML's own rules are those of YAML 1.1, in which 1e12 is text, 4:1 is 241, 010 is 8 and a host named `no` is false.
_SCALARS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "null": ("~|null|Null|NULL|", lambda text: None),
    "bool": ("true|True|TRUE|false|False|FALSE", lambda text: {"true": True, "false": False}[text.lower()]),
    "int": ("[-+]?(0|[1-9][0-9_]*|0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+)", lambda text: int(text.replace("_", ""), 0)),
    "float": (
        r"[-+]?(([0-9][0-9_]*+\.[0-9_]*+|\.[0-9]+|[0-9][0-9_]*+(?=[eE]))([eE][-+]?[0-9]+)?|\.(?i:inf|nan))",
        lambda text: float(re.sub(r"_|\.(?=[iInN])", "", text)),
    ),
    "merge": ("<<", str),
}
READERS = {TAG + name: read for name, (_, read) in _SCALARS.items()} | {f"{TAG}str": str}

_ODD_SPACE = re.compile(r"(?<=\S)[ \t]++|^[ \t]++$", re.MULTILINE)
_CODE_FENCE = re.compile(r"^```\w*[ \t]*$", re.MULTILINE)
_HINTS = {
    "tab character": "Indent with spaces.",
    "cannot start any token": "Indent with spaces, and put text that starts with @, % or ` in quotes.",
    "nesting depth": f"It is over the limit of {MAX_DEPTH} levels.",
    "escape": "Put a Windows path in single quotes, or write it with /.",
    "hexdecimal": "Put a Windows path in single quotes, or write it with /.",
    "mapping values are not allowed": "Check the indentation and the colons here and on the line above.",
    "could not find expected ':'": "Write `key: value`, with a space after the colon.",
    "another document": "Keep one document in a file.",
    "alias": "Define the anchor first, or put text that starts with * in quotes.",
    "duplicate anchor": "Give each anchor a name of its own.",
    "parsing a block": "Line this key up with the others of its section, or put its value in quotes.",
    "quoted scalar": "Close the quotation marks.",
    "expected ','": "Close the bracket, or put text with brackets in quotes.",
}


class Quoted(str):
    """Text that is written in quotes whether or not it needs them."""


class _Loader(yaml.CBaseLoader):  # type: ignore[misc]
    """Composes nodes, and constructs no object."""


class _Dumper(yaml.SafeDumper):  # type: ignore[misc]
    """Quotes any text that would be read back as something else, and writes out what is repeated."""

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(Quoted, lambda dumper, text: dumper.represent_scalar(f"{TAG}str", text, style='"'))
for _name, (_pattern, _) in _SCALARS.items():
    for _side in (_Loader, _Dumper):
        _side.add_implicit_resolver(TAG + _name, re.compile(rf"(?:{_pattern})\Z"), None)


def dumped(data: Any, one_line: bool = False) -> str:
    """The data in its own order, in block style or on one line."""
    options = {"default_flow_style": one_line, "sort_keys": False, "allow_unicode": True, "width": 2**30}
    return str(yaml.dump(data, Dumper=_Dumper, **options))


def composed(text: str, where: str, with_lines: bool) -> yaml.Node | None:
    """The one document of the text. `where` names it in messages."""
    text = _as_typed(text)
    try:
        _check_size(text, where)
        return yaml.compose(text, _Loader)
    except (yaml.YAMLError, UnicodeError) as error:
        line, problem = _explained(error, text)
        raise InputError(f"is not valid YAML: {problem}", where=f"{where}:{line}" if with_lines else where) from None


def _check_size(text: str, where: str) -> None:
    """The parser streams, but the composer keeps every node and recurses in C, so the limits come first."""
    values, shares = 0.0, [1.0]
    for event in yaml.parse(text, _Loader):
        values += shares[-1] * isinstance(event, yaml.NodeEvent)
        if isinstance(event, yaml.CollectionStartEvent):
            # In a mapping, a key and its value count as one.
            shares.append(0.5 if isinstance(event, yaml.MappingStartEvent) else 1.0)
        elif isinstance(event, yaml.CollectionEndEvent):
            shares.pop()
        if values > MAX_VALUES or len(shares) > MAX_DEPTH + 1:
            limit = f"{MAX_VALUES:,} values" if values > MAX_VALUES else f"{MAX_DEPTH} levels"
            raise InputError(f"is over the limit of {limit}.", where=where)


def _as_typed(text: str) -> str:
    """The text without what pasting adds and the parser refuses, line for line."""
    text = _CODE_FENCE.sub("", text.replace("\N{NO-BREAK SPACE}", " "))
    # Indenting with tabs is unclear only beside indenting with spaces.
    if "\t" not in text or not re.search(r"^\t* +[^\s#]", text, re.MULTILINE):
        return text.replace("\t", "  ")
    return _ODD_SPACE.sub(lambda match: match[0].replace("\t", " "), text)


def _explained(error: Exception, text: str) -> tuple[int, str]:
    """The line of a parser's error, and its cause with a fix."""
    if not isinstance(error, yaml.MarkedYAMLError):
        before = text.encode(errors="replace")[: getattr(error, "position", 0)]
        return before.count(b"\n") + 1, "it holds a character that is no text."
    context = error.context or ""
    # Where something was left open, the place to look is where it began.
    unclosed = "flow" in context or "quoted" in context or "simple key" in context
    mark = error.context_mark if unclosed else error.problem_mark
    cause = context if "anchor" in context else error.problem.removeprefix("but ")
    fix = next((f" {hint}" for sign, hint in _HINTS.items() if sign in error.problem + context), "")
    return mark.line + 1, f"{cause[:200]}.{fix}"
