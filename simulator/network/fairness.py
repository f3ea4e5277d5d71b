"""Max-min fair rates for transfers whose flows keep pace with one another."""

import numpy as np

from simulator.arrays import Floats, Ints

TIE = 1 + 1e-9
FULL = 1 - 1e-6


def max_min_rates(owner: Ints, link: Ints, share: Floats, connections: Floats, capacity: Floats) -> Floats:
    """Payload rates of transfers that share links, fairly per flow.

    Transfer `owner[i]` puts `share[i]` bytes per byte of payload on `link[i]`, over `connections[i]` flows;
    owners count from 0, and each names a link once. All of a transfer's flows keep pace with its slowest,
    which frees capacity elsewhere.

    >>> ones = np.ones(4)
    >>> max_min_rates(np.array([0, 1, 1, 2]), np.array([0, 0, 1, 1]), ones, ones, np.array([2.0, 5.0]))
    array([1., 1., 4.])
    """
    rates, left = np.zeros(owner[owner.argmax()] + 1), capacity.copy()
    # A transfer held to a fair share that its rivals then leave unused gets another turn at what is left.
    while True:
        _fill(owner, link, share, connections, left, rates)
        stuck = np.bincount(owner, (left <= capacity * (1 - FULL))[link])
        if not len(free := (stuck[owner] == 0).nonzero()[0]):
            return rates
        owner, link, share, connections = owner[free], link[free], share[free], connections[free]


def _fill(owner: Ints, link: Ints, share: Floats, connections: Floats, left: Floats, rates: Floats) -> None:
    """Progressive filling, which adds to `rates` what it takes from `left`."""
    while True:
        per_flow = left[link] / np.bincount(link, connections)[link]
        allowed = per_flow * connections / share
        offered = rates + np.inf
        np.minimum.at(offered, owner, allowed)
        offer = offered[owner]
        slack = allowed > offer * TIE
        # A link's shares are final once it limits everyone on it. Transfers that limit one another in a
        # circle leave no such link, and the one with the slowest flows goes first.
        settled = owner[np.bincount(link, slack)[link] == 0]
        if not len(settled):
            settled = owner[~slack & (per_flow <= per_flow[~slack].min() * TIE)]
        given = np.zeros(len(rates))
        given[settled] = offered[settled]
        rates += given
        left -= np.bincount(link, given[owner] * share, len(left))
        offered[settled] = -1.0
        if not len(waiting := (offered[owner] >= 0).nonzero()[0]):
            return
        owner, link, share, connections = owner[waiting], link[waiting], share[waiting], connections[waiting]
