"""Nested settings that remember where each key was written."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from os.path import expanduser, lexists
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from simulator.errors import InputError
from simulator.files import read_text
from simulator.scenario.mistakes import mistake
from simulator.scenario.plain import Origin as Origin
from simulator.scenario.plain import fold_key as fold_key
from simulator.scenario.plain import from_python, from_yaml
from simulator.units import quoted

MAX_FILE_BYTES = 256 * 2**10
# The keys of these sections are names, of constants or switches, which may have dots of their own.
_SECTIONS_OF_NAMES = ("profile", "faults.degraded_switches")
_YAML_VALUE = re.compile(r"""\[.*\]|\{.*\}|".*"|'.*'|[-+]?[\w.][\w.+-]*|~|""", re.DOTALL)

Schema = TypeVar("Schema", bound=BaseModel)


@dataclass(frozen=True)
class Document:
    """Plain nested data with the origin of each dotted key. The empty key holds that of the whole.

    Documents share their data, so nothing may change it in place.
    """

    data: dict[str, Any] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)

    def get(self, key: str) -> Any:
        """The value at a dotted key, or None."""
        value: Any = self.data
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        return value

    def origin(self, key: str) -> Origin:
        """Where the key, or failing that the nearest section around it, was written."""
        while key and key not in self.origins:
            key = key.rpartition(".")[0]
        return self.origins.get(key, Origin())

    def path(self, key: str) -> Path:
        """The value at a key as a path, relative to the file that names it. Backslashes part folders anywhere."""
        written, file = self.get(key), self.origin(key).file
        if isinstance(written, dict | list | bool) or not str(written).strip() or not str(written).isprintable():
            fix = " Put a Windows path in single quotes." * (isinstance(written, str) and not written.isprintable())
            raise InputError(f"must be a name or the path of a file, not {quoted(written)}.{fix}", key)
        folder, name = file.parent if file else Path(), expanduser(str(written))  # noqa: PTH111 (Path's raises)
        return folder / (name if lexists(folder / name) else name.replace("\\", "/"))

    def set(self, changes: Mapping[str, Any], keep_origins: bool = False) -> "Document":
        """A copy with dotted keys replaced. A name that gains a key becomes the `base` of a mapping."""
        draft = _Draft(self.data, self.origins)
        for dotted, value in changes.items():
            draft.put(key := fold_key(dotted), from_python(value, key))
            if not keep_origins:
                draft.origins = {k: origin for k, origin in draft.origins.items() if not k.startswith(f"{key}.")}
                draft.origins[key] = Origin()
        return Document(draft.data, draft.origins)

    def nested(self) -> "Document":
        """A copy in which keys written with dots, as for `--set`, stand in their sections."""
        if not (leaves := list(_dotted(self.data, ""))):
            return self
        draft = _Draft(_undotted(self.data, ""), self.origins)
        with self.locating_errors():
            for key, value in leaves:
                if draft.put(key, value) is not None:
                    raise InputError("is given twice, once with dots. Keep one.", key)
        return Document(draft.data, draft.origins)

    def over(self, defaults: "Document", section: str) -> "Document":
        """A copy in which `defaults` supplies what the sections under `section` leave out."""
        merged = dict(self.data[section])
        origins = {f"{section}.{key}": origin for key, origin in defaults.origins.items() if key}
        for name, theirs in defaults.data.items():
            ours = merged.get(name)
            if ours is None:
                merged[name] = theirs
            elif isinstance(ours, dict) and isinstance(theirs, dict):
                merged[name] = theirs | ours
        return Document(self.data | {section: merged}, origins | self.origins)

    @contextmanager
    def locating_errors(self) -> Iterator[None]:
        """Add the file and line of its key to any mistake found in the block."""
        try:
            yield
        except InputError as error:
            if error.where:
                raise
            raise InputError(error.message, error.key, str(self.origin(error.key))) from None

    def validate(self, schema: type[Schema]) -> Schema:
        """The data as an instance of the schema, or its first mistake."""
        with self.locating_errors():
            try:
                return schema.model_validate(self.data)
            except ValidationError as failure:
                raise mistake(failure.errors()[0], self.data, schema) from None


class _Draft:
    """A document being changed. Each section is copied when it is first touched, and the rest stays shared."""

    def __init__(self, data: dict[str, Any], origins: dict[str, Origin]) -> None:
        self.data, self.origins, self._copies = dict(data), dict(origins), dict[str, dict[str, Any]]()

    def put(self, key: str, value: Any) -> Any:
        """Give the key its value, and return the one that it had."""
        *sections, last = _parts(key)
        parent = self.data
        for depth, section in enumerate(sections, 1):
            at, inner = ".".join(sections[:depth]), parent.get(section)
            if isinstance(inner, list | int | float):
                raise InputError(f"{at} holds {quoted(inner)}, which has no keys. Set it as a whole.", key)
            if isinstance(inner, str):
                inner, self.origins[f"{at}.base"] = {"base": inner}, Document({}, self.origins).origin(at)
            if inner is None or inner is not self._copies.get(at):
                parent[section] = self._copies[at] = dict(inner or {})
            parent = parent[section]
        earlier, parent[last] = parent.get(last), value
        return earlier


def _parts(key: str) -> list[str]:
    splits = [section.count(".") + 1 for section in _SECTIONS_OF_NAMES if key.startswith(f"{section}.")]
    parts = key.split(".", splits[0] if splits else -1)
    if not all(parts) or len(parts) > 8:
        raise InputError(f"{quoted(key)} is not a dotted key. Write it like cluster.fabric.link.")
    return parts


def _is_dotted(name: str) -> bool:
    return "." in name and name[0].isalpha()


def _is_section(key: str, value: Any) -> bool:
    return isinstance(value, dict) and key not in _SECTIONS_OF_NAMES


def _dotted(data: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in data.items():
        section = _is_section(prefix + name, value)
        if _is_dotted(name):
            yield prefix + name, _undotted(value, f"{prefix}{name}.") if section else value
        if section:
            yield from _dotted(value, f"{prefix}{name}.")


def _undotted(data: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {
        name: _undotted(value, f"{prefix}{name}.") if _is_section(prefix + name, value) else value
        for name, value in data.items()
        if not _is_dotted(name)
    }


def read_document(path: Path, limit_bytes: int = MAX_FILE_BYTES) -> Document:
    """A YAML file whose top level is a mapping."""
    return parse_document(read_text(path, limit_bytes), path)


@lru_cache(maxsize=32)
def parse_document(text: str, file: Path | None) -> Document:
    """YAML whose top level is a mapping. Remembered, since every point of a study reads the same topology."""
    if text.lstrip().startswith("<") and not text.lstrip().startswith("<<"):
        fix = "Name GraphML with the suffix .graphml under `cluster.topology`; `simulate import` reads NCCL's XML."
        raise InputError(f"is XML, not YAML. {fix}", where=str(file or ""))
    data, origins = from_yaml(text, file)
    if not isinstance(data, dict):
        problem = "is empty" if data is None else "must hold `key: value` lines"
        raise InputError(f"{problem}. `simulate list` names files to start from.", where=str(file or ""))
    # As in Compose files, a top-level key that starts with `x-` only holds anchors.
    return Document({key: value for key, value in data.items() if not key.startswith("x_")}, origins)


def read_value(text: str) -> Any:
    """A value typed on the command line. Lists, mappings and numbers are read as in a file; the rest is text.

    >>> read_value("[4, 4]"), read_value("1e3"), read_value("4:1"), read_value("Run #3: more")
    ([4, 4], 1000.0, '4:1', 'Run #3: more')
    """
    text = text.strip()
    return from_yaml(text, None)[0] if _YAML_VALUE.fullmatch(text) and text != "..." else text
