"""The order, the repeats and the subsamples of the rows."""

from dataclasses import replace

import numpy as np

from kdrstat._methods.records import Observations
from kdrstat._numerics.arrays import Floats, Ints, evenly_spaced, row_blocks


def row_keys(*matrices: Floats) -> Floats:
    """A number for each row: equal for equal rows, and the same in any units and origin."""
    keys, used = np.zeros(len(matrices[0])), 0
    for matrix in matrices:
        low, high = matrix.min(axis=0), matrix.max(axis=0)
        generic = 2 + np.sin(np.arange(used + 1, used + matrix.shape[1] + 1) ** 2.0)
        factors = generic / np.where(high > low, high - low, 1)
        for rows in row_blocks(len(keys)):
            # A cumulative sum adds in one order, so equal rows round alike.
            terms = np.cumsum((matrix[rows] - low) * factors, axis=1)
            keys[rows] += terms[:, -1:].sum(axis=1)
        used += matrix.shape[1]
    return keys


def ranked_by_keys(codes: Ints, keys: Floats) -> Ints:
    """The codes renumbered by the mean key of their rows, so that labels cannot matter."""
    means = np.bincount(codes, keys) / np.maximum(np.bincount(codes), 1)
    return np.argsort(np.argsort(means, kind="stable"))[codes]


def canonical(data: Observations) -> tuple[Observations, Ints]:
    """The distinct rows in an order set by their values, and where each original row went.

    Repeats become weights. Folds, subsamples and resamples are drawn from this order, so no
    result depends on the order of the user's table.
    """
    numbers = [matrix for matrix in (data.x, data.y, data.features) if matrix is not None]
    keys = row_keys(data.x, data.y)
    if data.features is not None:
        # A kernel's factor is unique only up to rotation, which its row means do not feel.
        keys += row_keys(data.features @ data.features.mean(axis=0)[:, None]).round(9)
    factors = [ranked_by_keys(c, keys) for c in (data.classes, data.groups) if c is not None]
    order = np.lexsort([*factors, keys]) if factors else np.argsort(keys)
    tied = np.flatnonzero(np.diff(keys[order]) == 0)
    for column in (*numbers, *(codes[:, None] for codes in factors)):
        tied = tied[(column[order[tied]] == column[order[tied + 1]]).all(axis=1)]
    is_new = np.ones(len(keys), dtype=bool)
    is_new[tied + 1] = False
    positions = np.empty(len(keys), dtype=np.intp)
    positions[order] = np.cumsum(is_new) - 1
    return data.take(order[is_new], np.bincount(positions, data.weights).astype(float)), positions


def subsample(data: Observations, at_most: int) -> Observations:
    """Evenly spaced rows; a rare class is topped up so that it stays visible."""
    if len(data) <= at_most:
        return data
    rows = evenly_spaced(len(data), at_most)
    if data.classes is not None:
        sizes = np.bincount(data.classes)
        least = at_most // (4 * len(sizes)) + 1
        for code in np.flatnonzero((sizes > 0) & (sizes * at_most < least * len(data))):
            members = np.flatnonzero(data.classes == code)
            rows = np.union1d(rows, members[evenly_spaced(len(members), least)])
    return data.take(rows)


def informative(data: Observations, at_most: int) -> Observations:
    """A subsample whose weights sum to the number of rows that tell how noisy the response is.

    Copies of a row agree perfectly and would pass for an absence of noise, so their weights are
    scaled down. But where equal predictors come with different responses, as in a table of
    counts, the copies are real: they become rows again, to be held out one at a time.
    """
    if (data.weights == 1).all():
        return subsample(data, at_most)
    if len(np.unique(row_keys(data.x))) < 0.9 * len(data):
        reached = np.cumsum(data.weights)
        count = min(round(reached[-1]), at_most)
        rows = np.searchsorted(reached, (np.arange(count) + 0.5) * reached[-1] / count)
        return data.take(rows, np.ones(count))
    part = subsample(data, at_most)
    return replace(
        part, weights=part.weights * (part.weights.sum() / (part.weights @ part.weights))
    )
