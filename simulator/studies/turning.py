"""Bisection for the speedup at which an answer changes."""

from collections.abc import Callable


def turning_factor(holds: Callable[[float], bool], fails_at: float, holds_at: float, halvings: int) -> float:
    """The factor nearest to `2**fails_at` that was found to hold. It has three digits, so that it can be typed.

    >>> turning_factor(lambda factor: factor > 3, 0, 4, halvings=12)
    3.01
    """
    found: float = 2.0**holds_at
    for _ in range(halvings):
        middle = (fails_at + holds_at) / 2
        if holds(tried := float(f"{2**middle:.3g}")):
            holds_at, found = middle, tried
        else:
            fails_at = middle
    return found
