"""The rows whose Gaussian kernel functions nearly span those of all the others."""

import numpy as np
from scipy.linalg import lapack

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.gaussian import gaussian_gram

MAX_LANDMARKS = 300


def _cell_representatives(z: Floats, at_most: int) -> Ints:
    """One row from each occupied cell of a grid, so that sparse regions keep their rows."""
    # The sign of an axis is arbitrary, so the rows fix it.
    z = z * np.where(z[0] < z[-1], -1, 1)
    low = z.min(axis=0)
    sides = np.maximum(z.max(axis=0) - low, 1e-12)
    cell = np.minimum(sides / (2.5 * at_most) ** (1 / z.shape[1]), 0.35)
    multipliers = np.pi ** np.arange(z.shape[1])
    while True:
        # The offset keeps gridded data off the cell walls, where rounding would decide.
        keys = (np.floor((z - low) / cell + 0.318) * multipliers).sum(axis=1)
        rows = np.unique(keys, return_index=True)[1]
        if len(rows) <= at_most:
            return rows
        cell = cell * max(1.1, (len(rows) / at_most) ** (1 / z.shape[1]))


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
