"""Graphs, programs and event queues are millions of small live objects, which Python's collector would scan in vain."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

NEVER, SELDOM = 0, 500_000


@contextmanager
def collecting_every(allocations: int) -> Iterator[None]:
    """`NEVER` is for work that leaves little garbage, and `SELDOM` for long work that does."""
    before = gc.get_threshold()
    gc.set_threshold(allocations)
    try:
        yield
    finally:
        gc.set_threshold(*before)
