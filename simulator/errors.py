"""The one exception for a user's mistake, and the one warning."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class InputError(ValueError):
    """A mistake in what the user gave. `key` is the dotted setting at fault, `where` its file and line."""

    def __init__(self, message: str, key: str = "", where: str = "") -> None:
        super().__init__(message, key, where)
        self.message, self.key, self.where = message, key, where

    def __str__(self) -> str:
        return ": ".join(part for part in (self.where, self.key[:200], self.message) if part)


class InputWarning(UserWarning):
    """Something the user gave has no effect, or was overruled."""


@contextmanager
def blaming(key: str = "", where: str = "") -> Iterator[None]:
    """Lay a mistake found in the block to that key, and to that place unless it already has one.

    >>> with blaming("--link"):
    ...     raise InputError("needs a unit.")
    Traceback (most recent call last):
    simulator.errors.InputError: --link: needs a unit.
    """
    try:
        yield
    except InputError as error:
        raise InputError(error.message, key or error.key, error.where or where) from None


def nearest_fix(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the closest choice or, failing one, the first few.

    >>> nearest_fix("gpsu", ["gpus", "nics"])
    "Did you mean 'gpus'?"
    """
    known = list(choices)
    if close := difflib.get_close_matches(name, known, n=1):
        return f"Did you mean '{close[0]}'?"
    return choose_from(known)


def choose_from(known: Sequence[str]) -> str:
    """A sentence that lists the first few choices."""
    return f"Choose from {', '.join(known[:16])}{' ...' if len(known) > 16 else '.'}"
