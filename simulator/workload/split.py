"""How many layers each chunk of a pipeline gets."""

from functools import lru_cache

import numpy as np


@lru_cache(maxsize=1024)
def split_layers(costs: tuple[float, ...], chunks: int, first_cost: float, last_cost: float) -> tuple[int, ...]:
    """The most even split by cost.

    The first chunk also holds the embedding and the last the head, and only those two may have no layer.
    Where splits tie, the early chunks get less, since they hold the most activations. A search asks for the same
    split again and again.

    >>> split_layers((1.0,) * 30, 4, first_cost=0.0, last_cost=1.2)
    (8, 8, 8, 6)
    """
    layers = len(costs)
    if chunks == 1:
        return (layers,)
    before = np.concatenate([[0.0], np.cumsum(costs)]) / max(costs)
    counts = np.arange(min(layers, 3 * layers // chunks + 2), -1, -1)
    start = np.arange(layers + 1)[:, None] - counts
    own = np.where(start >= 0, before[:, None] - before[start], np.inf)
    best, choices = np.where(np.arange(layers + 1) == 0, 0.0, np.inf), []
    for chunk in range(chunks):
        end_cost = (first_cost * (chunk == 0) + last_cost * (chunk == chunks - 1)) / max(costs)
        may_be_empty = (chunk in (0, chunks - 1) and layers < chunks) or end_cost > 0.5
        # A high power makes the heaviest chunk count most, and still evens out the others.
        options = best[start] + np.where((counts > 0) | may_be_empty, (own + end_cost) ** 4, np.inf)
        best = options.min(axis=1)
        choices.append(counts[(options <= best[:, None] * (1 + 1e-12)).argmax(axis=1)])
    split: list[int] = []
    for choice in reversed(choices):
        split.insert(0, int(choice[layers - sum(split)]))
    return tuple(split)
