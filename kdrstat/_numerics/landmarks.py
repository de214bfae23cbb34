"""The rows whose Gaussian kernel functions nearly span those of all the others."""

import numpy as np
from scipy.linalg import lapack

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.gaussian import gaussian_gram

MAX_LANDMARKS = 300
_CELLS_PER_ROW = 10


def _one_in_each_cell(cells: Floats) -> Ints:
    """One row from each occupied cell, given the rows' positions (d, n) on a grid.

    On a small grid, marking the cells is quicker than sorting the rows.
    """
    shape = cells.max(axis=1) + 1
    if np.log2(shape).sum() > np.finfo(float).nmant:
        # A float cannot number so many cells, so their positions are hashed.
        factors = np.random.default_rng(0).integers(2**64, size=len(cells), dtype=np.uint64)
        hashes = np.einsum("j,ji->i", factors, cells.astype(np.uint64))
        return np.sort(np.unique(hashes, return_index=True)[1])
    keys = np.cumprod(shape) / shape @ cells
    if shape.prod() > _CELLS_PER_ROW * len(keys):
        return np.unique(keys, return_index=True)[1]
    rows = np.full(int(shape.prod()), -1)
    rows[keys[::-1].astype(np.intp)] = np.arange(len(keys) - 1, -1, -1)
    return rows[rows >= 0]


def _cell_representatives(z: Floats, at_most: int) -> Ints:
    """One row from each occupied cell of a grid, so that sparse regions keep their rows."""
    # The sign of an axis is arbitrary, so the first and last rows set it.
    axes, d = np.multiply(z.T, np.where(z[0] < z[-1], -1.0, 1.0)[:, None], order="C"), z.shape[1]
    axes -= axes.min(axis=1, keepdims=True)
    sides = np.maximum(axes.max(axis=1, keepdims=True), 1e-12)
    cell = np.minimum(sides / (1.5 * at_most) ** (1 / d), 0.35)
    while True:
        # The offset keeps gridded data off the cell walls, where rounding would decide.
        rows = _one_in_each_cell(np.floor(axes / cell + 0.318))
        if len(rows) <= at_most:
            return rows
        # Cells in the tails hold single rows, so the count falls more slowly than the cells grow.
        cell = cell * (1.15 * len(rows) / at_most) ** (1.5 / d)


def choose_landmarks(z: Floats, tolerance: float, at_most: int = MAX_LANDMARKS) -> Ints:
    """The pivots of an incomplete Cholesky factor, until no residual exceeds the tolerance."""
    if not z.shape[1]:
        return np.zeros(1, dtype=np.intp)
    pool = min(2 * at_most, 64 * z.shape[1] ** 2)
    rows = np.arange(len(z)) if len(z) <= pool else _cell_representatives(z, pool)
    gram = gaussian_gram(z[rows], z[rows])
    # Every diagonal entry is 1, so ties are settled by position and not by rounding.
    gram.flat[:: len(rows) + 1] = 1 - 1e-11 * np.arange(len(rows))
    _, pivots, rank, _ = lapack.dpstrf(gram.T, tol=tolerance, lower=True, overwrite_a=True)
    return rows[pivots[: min(rank, at_most)] - 1]
