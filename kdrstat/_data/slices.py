"""Slices of a column by the rule of R's dr: ties are never split."""

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints


def slice_values(values: Floats, weights: Floats, count: int) -> Ints:
    """Codes 0, 1, ... in increasing order of the values; there may be more or fewer than asked."""
    _, position = np.unique(values, return_inverse=True)
    reached = np.cumsum(np.bincount(position, weights))
    if len(reached) <= count:
        return position
    slack = 1e-12 * reached[-1]  # so that rounding in the weights moves no row to another slice
    size, last = max(1, (reached[-1] + slack) // count) - slack, len(reached) - 1
    ends = [min(int(np.searchsorted(reached, size)), last)]
    while reached[ends[-1]] < reached[-1] - 2 - slack:
        ends.append(min(int(np.searchsorted(reached, reached[ends[-1]] + size)), last))
    return np.searchsorted(ends[:-1], position)
