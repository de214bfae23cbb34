"""Means, covariances and ranks of rows that carry frequency weights."""

import numpy as np

from kdrstat._numerics.arrays import Floats, blocks_of
from kdrstat._runtime.threads import block_sums


def mean(x: Floats, weights: Floats) -> Floats:
    return weights @ x / weights.sum()


def centred(x: Floats, weights: Floats) -> Floats:
    return x - mean(x, weights)


def covariance(x: Floats, weights: Floats) -> Floats:
    """The (p, p) covariance, with the total weight as its divisor."""
    centre = mean(x, weights)

    def products(rows: slice) -> list[Floats]:
        block = (x[rows] - centre) * np.sqrt(weights[rows, None])
        return [block.T @ block]

    return block_sums(products, blocks_of(x))[0] / weights.sum()


def standard_deviations(x: Floats, weights: Floats) -> Floats:
    """The standard deviation of each column, with the total weight as the divisor."""
    centre = mean(x, weights)
    squares = block_sums(lambda rows: [weights[rows] @ (x[rows] - centre) ** 2], blocks_of(x))[0]
    return np.sqrt(squares / weights.sum())


def mid_ranks(values: Floats, weights: Floats) -> Floats:
    """The share of the weight below each value, counting ties by half; in (0, 1)."""
    _, position = np.unique(values, return_inverse=True)
    mass = np.bincount(position, weights)
    return ((np.cumsum(mass) - mass / 2) / mass.sum())[position]


def n_events(columns: Floats, weights: Floats) -> Floats:
    """For each column, the total weight of the rows that differ from its commonest value."""
    positions = (np.unique(column, return_inverse=True)[1] for column in columns.T)
    return np.array([weights.sum() - np.bincount(each, weights).max() for each in positions])


def quantiles_of(values: Floats, weights: Floats, probabilities: Floats) -> Floats:
    """R's default quantiles of the rows with their copies.

    That is the mean of the sorted values over a window of weight 1 that starts at (n - 1) p.
    """
    order = np.argsort(values)
    values, ends = values[order], np.cumsum(weights[order])
    found = []
    for start in (ends[-1] - 1) * probabilities:
        parts = np.diff(ends.clip(start, start + 1), prepend=start)
        inside = values[parts > 0]
        found.append(np.clip(parts @ values, inside[0], inside[-1]))
    return np.array(found)
