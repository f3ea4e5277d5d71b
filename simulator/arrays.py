"""Array types and the few index manipulations that numpy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Hashes = NDArray[np.uint64]


def runs(counts: Ints) -> tuple[Ints, Ints]:
    """For consecutive runs of the given lengths, each element's run and its place in that run.

    >>> [part.tolist() for part in runs(np.array([2, 0, 1]))]
    [[0, 0, 2], [0, 1, 0]]
    """
    run = np.arange(len(counts)).repeat(counts)
    return run, np.arange(len(run)) - (counts.cumsum() - counts)[run]


def place_among_equals(labels: Ints) -> Ints:
    """How many earlier elements have the same label.

    >>> place_among_equals(np.array([5, 2, 5, 5])).tolist()
    [0, 0, 1, 2]
    """
    place = np.empty(len(labels), dtype=np.int64)
    place[np.argsort(labels, kind="stable")] = runs(np.bincount(labels))[1]
    return place


def relabel(keys: NDArray[Any]) -> Ints:
    """Labels 0, 1, 2 ... for the distinct keys, in order of first appearance.

    >>> relabel(np.array([9, 4, 9, 7])).tolist()
    [0, 1, 0, 2]
    """
    _, first, label = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[label]


def distinct(keys: NDArray[Any]) -> tuple[NDArray[Any], Ints]:
    """The distinct keys in order, and the place of each key among them. Equal neighbours are sorted as one.

    >>> [part.tolist() for part in distinct(np.array([7, 7, 2, 7]))]
    [[2, 7], [1, 1, 0, 1]]
    """
    changes = np.ones(len(keys), dtype=bool)
    changes[1:] = keys[1:] != keys[:-1]
    found, place = np.unique(keys[changes], return_inverse=True)
    return found, place[np.cumsum(changes) - 1]


def present(labels: Ints) -> Ints:
    """The distinct labels in order, without sorting, for labels that are small."""
    seen = np.zeros(labels.max(initial=-1) + 1, dtype=bool)
    seen[labels] = True
    return np.flatnonzero(seen)


def compacted(labels: Ints) -> tuple[Ints, Ints]:
    """The labels that are `present`, and the place of each label among them.

    >>> [part.tolist() for part in compacted(np.array([7, 2, 7]))]
    [[2, 7], [1, 0, 1]]
    """
    found = present(labels)
    place = np.empty(found.max(initial=-1) + 1, dtype=np.int64)
    place[found] = np.arange(len(found))
    return found, place[labels]


def totals(labels: Ints, weights: NDArray[Any], size: int = 0) -> Floats:
    """The sum of the weights under each label."""
    return np.bincount(labels, weights, size).astype(np.float64, copy=False)


def mix(*keys: NDArray[Any] | int) -> Hashes:
    """A well-spread 64-bit hash of integer arrays, element by element (the SplitMix64 finaliser)."""
    state = np.zeros(1, dtype=np.uint64)
    for key in keys:
        state = np.add(state, np.asarray(key), dtype=np.uint64, casting="unsafe")
        state += np.uint64(0x9E3779B97F4A7C15)
        state ^= state >> np.uint64(30)
        state *= np.uint64(0xBF58476D1CE4E5B9)
        state ^= state >> np.uint64(27)
        state *= np.uint64(0x94D049BB133111EB)
        state ^= state >> np.uint64(31)
    return state


def hash_totals(labels: Ints, hashes: Hashes, size: int) -> Hashes:
    """One hash of the unordered collection of hashes under each label."""
    combined = np.zeros(size, dtype=np.uint64)
    np.add.at(combined, labels, hashes)
    return combined


def row_labels(rows: NDArray[Any]) -> Ints:
    """Labels for the distinct rows of an integer matrix, in order of first appearance."""
    return relabel(mix(np.arange(rows.shape[1]), rows).sum(axis=1))


def fingerprint(values: Floats) -> Hashes:
    """Integers that are equal where the values agree to about ten digits."""
    return (np.ascontiguousarray(values).view(np.uint64) + np.uint64(1 << 19)) >> np.uint64(20)
