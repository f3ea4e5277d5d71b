"""YAML text, or values given in Python, to plain bounded data: mappings with folded keys, lists and scalars."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple

from yaml import MappingNode, Node, ScalarNode, SequenceNode

from simulator.errors import InputError
from simulator.fields import fold
from simulator.scenario.yaml_text import MAX_DEPTH, MAX_VALUES, READERS, TAG, composed
from simulator.units import quoted

# Of dotted keys and values, with aliases expanded.
MAX_CHARACTERS = 8_000_000
_KNOWN_TAGS = {*READERS, f"{TAG}map", f"{TAG}seq"}


class Origin(NamedTuple):
    """Where a key was written; `file` is None for a value set in code or on the command line."""

    file: Path | None = None
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.file and self.line else str(self.file or "")


def fold_key(key: object) -> str:
    """A key as schemas spell it. One that starts with no letter, such as a rank, stays as it is."""
    return ".".join(map(_folded, str(key).split(".")))


@lru_cache(maxsize=1024)
def _folded(part: str) -> str:
    return fold(part).replace("-", "_") if part.strip()[:1].isalpha() else part.strip()


class _Walk:
    """One walk over nested values, which keeps to the limits and notes the line of each key."""

    def __init__(self, file: Path | None) -> None:
        self.file, self.origins, self.values, self.characters = file, {"": Origin(file)}, 0, 0

    def _refusal(self, message: str, key: str) -> InputError:
        return InputError(message, key, str(self.origins.get(key, Origin(self.file))))

    def _count(self, key: str, depth: int, values: int = 1, characters: int = 0) -> None:
        self.values += values
        self.characters += characters
        if self.values > MAX_VALUES or depth > MAX_DEPTH or self.characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values" if self.values > MAX_VALUES else f"{MAX_CHARACTERS:,} characters"
            limit = f"{MAX_DEPTH} levels" if depth > MAX_DEPTH else limit
            raise self._refusal(f"expands to over the limit of {limit}.", key.partition(".")[0])

    def plain(self, value: Any, key: str, depth: int = 0) -> Any:
        self._count(key, depth, 1, len(key) + (len(value.value) if isinstance(value, ScalarNode) else 0))
        if isinstance(value, Node) and value.tag not in _KNOWN_TAGS:
            raise self._refusal(
                "YAML tags are not read. Give a plain value, or put text that starts with ! in quotes.", key
            )
        if isinstance(value, ScalarNode):
            return self._scalar(value, key)
        value = value.tolist() if hasattr(value, "tolist") else value
        if isinstance(value, MappingNode | Mapping):
            return {
                name: self.plain(item, self._noted(key, name, written), depth + 1)
                for name, (written, item) in self._entries(value, key, depth).items()
            }
        if isinstance(value, SequenceNode | list | tuple | range):
            items = value.value if isinstance(value, SequenceNode) else value
            return [self.plain(item, self._noted(key, i, item), depth + 1) for i, item in enumerate(items)]
        return fspath(value) if isinstance(value, PathLike) else value

    def _noted(self, section: str, name: object, written: Any) -> str:
        key = f"{section}.{name}" if section else str(name)
        if isinstance(written, Node):
            self.origins[key] = Origin(self.file, written.start_mark.line + 1)
        return key

    def _scalar(self, node: ScalarNode, key: str) -> Any:
        try:
            return READERS[node.tag](node.value)
        except (ValueError, KeyError):
            raise self._refusal(f"{quoted(node.value)} cannot be read as a number or a truth value.", key) from None

    def _entries(self, mapping: Any, key: str, depth: int) -> dict[str, tuple[Any, Any]]:
        """By folded name, each key as written and its value. Own keys win over those merged in with `<<`."""
        own, merged = {}, dict[str, tuple[Any, Any]]()
        for written, item in mapping.value if isinstance(mapping, Node) else mapping.items():
            if isinstance(written, MappingNode | SequenceNode):
                raise InputError(
                    "a key must be a plain name.", key, str(Origin(self.file, written.start_mark.line + 1))
                )
            if isinstance(written, Node) and written.tag == f"{TAG}merge":
                for entries in self._merged(item, key, depth + 1):
                    merged = entries | merged
                continue
            name = fold_key(written.value if isinstance(written, Node) else written)
            self._count(key, depth, 0, len(name))
            if name in own:
                raise self._refusal("is given twice. Keep one.", self._noted(key, name, written))
            own[name] = (written, item)
        return merged | own

    def _merged(self, source: Node, key: str, depth: int) -> Iterator[dict[str, tuple[Any, Any]]]:
        for mapping in source.value if isinstance(source, SequenceNode) else [source]:
            if not isinstance(mapping, MappingNode):
                raise self._refusal("`<<` needs a mapping to merge, such as `<<: *base`.", key)
            self._count(key, depth, 1 + len(mapping.value))
            yield self._entries(mapping, key, depth)


def from_python(value: Any, key: str) -> Any:
    """A copy of a value given in code, with paths as text and numpy's types as Python's."""
    return _Walk(None).plain(value, key)


def from_yaml(text: str, file: Path | None) -> tuple[Any, dict[str, Origin]]:
    """The data of a YAML document, and where each dotted key was written."""
    walk = _Walk(file)
    return walk.plain(composed(text, str(file or quoted(text)), with_lines=bool(file)), ""), walk.origins
