"""Pivoted incomplete Cholesky factors of a Gram matrix that is never formed."""

from collections.abc import Callable

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat.exceptions import KdrstatError

INDEFINITE = "The kernel is not positive semi-definite. Check that it measures similarity."

_GOLDEN = (5**0.5 - 1) / 2


def incomplete_cholesky(
    column: Callable[[int], Floats],
    diagonal: Floats,
    tolerance: float,
    max_rank: int,
    by_mass: bool = False,
) -> tuple[Floats, Ints]:
    """A factor F (n, rank) with FF' near K, and its pivots.

    Columns are added until the mean diagonal of K - FF' is `tolerance` times that of K. Each pivot
    is the row with the largest residual diagonal, so outliers can take them all. With `by_mass`,
    every second pivot is instead drawn in proportion to that residual, by a golden-ratio sequence.
    """
    residual = np.array(diagonal, dtype=float)
    enough = tolerance * residual.sum()
    factor = np.empty((min(max_rank, len(residual)), len(residual)))
    pivots: list[int] = []
    while (rank := len(pivots)) < len(factor) and residual.sum() > enough:
        pivot = int(residual.argmax())
        if by_mass and rank % 2:
            totals = residual.cumsum()
            pivot = int(np.searchsorted(totals, (rank * _GOLDEN % 1) * totals[-1]))
        factor[rank] = column(pivot) - factor[:rank, pivot] @ factor[:rank]
        factor[rank] /= np.sqrt(residual[pivot])
        residual -= factor[rank] ** 2
        residual[pivot] = 0
        if residual.min() < -0.01 * diagonal.max():
            raise KdrstatError(INDEFINITE)
        np.maximum(residual, 0, out=residual)
        pivots.append(pivot)
    return factor[: len(pivots)].T, np.array(pivots, dtype=np.intp)
