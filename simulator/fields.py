"""The building blocks of every schema: strict sections, folded names, and quantities with units."""

import difflib
import unicodedata
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, TypeVar, get_origin

from pydantic import BaseModel, BeforeValidator, Field, PlainSerializer, WithJsonSchema, model_validator

from simulator import units
from simulator.errors import InputError, choose_from, nearest_fix

T = TypeVar("T")


def fold(name: object) -> str:
    """A name without the differences that do not count: letter case, and `_` or a space against `-`."""
    return "-".join(unicodedata.normalize("NFKC", str(name)).lower().replace("_", "-").split())


def name_fix(written: object, names: Collection[str]) -> str:
    """The fix for an unknown name. One that only names a family gets its members, since spelling cannot choose.

    >>> name_fix("InfiniBand-400G", ["infiniband-ndr", "infiniband-xdr", "roce-400g"])
    'Choose from infiniband-ndr, infiniband-xdr.'
    """
    name = fold(written)[:100]
    begun = [known for known in names if known.startswith(name)] or [k for k in names if name in k.split("-")]
    kin = begun or [known for known in names if known.partition("-")[0] == name.partition("-")[0]]
    if len(kin) > 1 and (begun or not difflib.get_close_matches(name, kin, cutoff=0.85)):
        return choose_from(kin)
    # Among a few names, a list is safer than a far guess: by `nvlink` people seldom mean `nvlink-pairs`.
    if len(names) <= 8 and not difflib.get_close_matches(name, names, cutoff=0.7):
        return choose_from(list(names))
    return f"Did you mean '{begun[0]}'?" if begun and name else nearest_fix(name, names)


def look_up(name: object, table: Mapping[str, T], what: str, key: str = "") -> T:
    """The entry of that name, however it is spelled. `key` is the setting to blame if there is none."""
    for known, entry in table.items():
        if fold(known) == fold(name):
            return entry
    raise InputError(f"unknown {what} {units.quoted(name)}. {name_fix(name, table)}", key)


def one_of(*choices: str, **synonyms: str) -> BeforeValidator:
    """A validator that reads any spelling of the choices, or of their synonyms."""
    table = {choice: choice for choice in choices} | synonyms
    # A choice is also found without its hyphens, so that `ZeRO-3` is `zero3`.
    bare = {fold(name).replace("-", ""): choice for name, choice in table.items()}
    bare = dict.fromkeys(("false", "no", "off") if "none" in choices else (), "none") | bare
    return BeforeValidator(lambda value: bare.get(fold(value).replace("-", "")) or look_up(value, table, "value"))


class UnknownKey(InputError):
    """A key that its section does not have."""


class Section(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True):
    """A frozen mapping that refuses unknown keys, and reads a key left empty as absent."""

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                spaced = "Put a space after the colon." if ":" in str(key) else None
                fix = spaced or nearest_fix(str(key)[:100], cls.model_fields)
                raise UnknownKey(f"unknown key. {fix}", str(key)[:100])
        tables = {key for key, field in cls.model_fields.items() if get_origin(field.annotation) is dict}
        return {key: _filled(value) if key in tables else value for key, value in _filled(data).items()}


def _filled(given: Any) -> Any:
    return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given


def _written_in(unit: str) -> PlainSerializer:
    return PlainSerializer(lambda value: f"{value:.12g} {unit}", return_type=str)


def _read_by(parse: Callable[[object], float]) -> BeforeValidator:
    return BeforeValidator(parse)


def _number(value: object) -> object:
    if isinstance(value, bool):
        raise InputError(f"needs a number, not {str(value).lower()}.")
    return units.parse_number(value) if isinstance(value, str | int) else value


_TEXT = WithJsonSchema({"type": "string"})
_WHOLE = WithJsonSchema({"type": ["number", "string"]})

Text = Annotated[str, BeforeValidator(lambda value: value if isinstance(value, dict | list) else str(value))]
Name = Annotated[str, BeforeValidator(fold)]
Number = Annotated[float, BeforeValidator(_number)]
Positive = Annotated[Number, Field(gt=0, ge=1e-9, le=1e18)]
Share = Annotated[Number, Field(gt=0, ge=1e-6, le=1)]
Natural = Annotated[int, Field(ge=0, le=10**18), _read_by(units.parse_count), _WHOLE]
Count = Annotated[int, Field(gt=0, le=10**18), _read_by(units.parse_count), _WHOLE]
Bandwidth = Annotated[float, Field(gt=0, ge=1), _read_by(units.parse_bandwidth), _written_in("B/s"), _TEXT]
Size = Annotated[float, Field(gt=0, ge=1), _read_by(units.parse_size), _written_in("B"), _TEXT]
Delay = Annotated[float, Field(ge=0), _read_by(units.parse_time), _written_in("s"), _TEXT]
Duration = Annotated[float, Field(gt=0, ge=1e-12), _read_by(units.parse_time), _written_in("s"), _TEXT]
FlopRate = Annotated[float, Field(gt=0, ge=1), _read_by(units.parse_flop_rate), _written_in("FLOP/s"), _TEXT]
Power = Annotated[float, Field(gt=0), _read_by(units.parse_power), _written_in("W"), _TEXT]
