"""The design of independent rows: which of them are rare, and what their copies mean."""

import numpy as np

from kdrstat._data.responses import Response
from kdrstat._numerics.arrays import Floats, Ints, by_blocks
from kdrstat._numerics.row_keys import cells_of, row_keys
from kdrstat._numerics.whitening import whitening
from kdrstat._sampling.independent import (
    LEAST_FOLDED_ROWS,
    ORDINARY_LEVERAGE,
    SMALLEST_SUBSAMPLE,
    Independent,
)

# In a table of counts, at least this share of the rows repeat the predictors of another.
_TABULATED_SHARE = 0.1
_LARGE_ROWS = 5


def _excess_leverages(columns: Floats, counts: Floats) -> Floats:
    """Each row's leverage beyond `ORDINARY_LEVERAGE` times the mean; 0 unless n > 2p."""
    n, p = columns.shape
    if not 0 < 2 * p < n:
        return np.zeros(n)
    sphering = whitening(columns, counts)

    def distances(rows: slice) -> Floats:
        white = sphering(columns[rows])
        return np.einsum("ij,ij->i", white, white)

    squares = 1 + by_blocks(distances, columns)
    leverages = squares * (counts / counts.sum())
    return np.maximum(leverages - ORDINARY_LEVERAGE * leverages.mean(), 0)


def _rarity(x: Floats, response: Response, counts: Floats, strata: Ints) -> Floats:
    if max(len(x), counts.sum()) <= SMALLEST_SUBSAMPLE:
        return np.zeros(len(x))
    of_stratum = counts / np.bincount(strata, counts)[strata]
    blocks = [x, *response.extremes]
    of_values = (_excess_leverages(columns, counts) for columns in blocks)
    return np.maximum.reduce([of_stratum, *of_values])


def _is_tabulated(x: Floats, counts: Floats) -> bool:
    """Whether copies come from discrete values, and are not duplicated records.

    They do if there are only a few distinct rows, or if many rows share their predictors with a
    different response. They also do if the copies are concentrated in such rows and in the few
    with the largest counts, such as the row in which every exposure is 0.
    """
    if len(x) < LEAST_FOLDED_ROWS:
        return True
    _, cells, sizes = np.unique(row_keys(x), return_inverse=True, return_counts=True)
    if len(sizes) < (1 - _TABULATED_SHARE) * len(x):
        return True
    pairs = counts * (counts - 1)
    rest = (sizes[cells] == 1) & (counts <= np.sort(counts)[::-1][: _LARGE_ROWS + 1][-1])
    has_few = pairs[rest].sum() < _TABULATED_SHARE * rest.sum()
    return bool(has_few and pairs[~rest].sum() > counts.sum() / 2)


def independent_design(
    x: Floats, response: Response, counts: Floats, groups: Ints | None
) -> Independent:
    strata = cells_of(response.codes, groups)
    is_tabulated = (counts != 1).any() and _is_tabulated(x, counts)
    rarity = _rarity(x, response, counts, strata)
    return Independent(counts, strata, rarity, bool(is_tabulated), np.ones(len(x)), counts)
