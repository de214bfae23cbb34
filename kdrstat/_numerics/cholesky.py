"""Pivoted incomplete Cholesky factors of a Gram matrix that is never formed."""

from collections.abc import Callable

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat.exceptions import KdrstatError

INDEFINITE = "The kernel is not positive semi-definite. Check that it measures similarity."


def incomplete_cholesky(
    column: Callable[[int], Floats], diagonal: Floats, tolerance: float, max_rank: int
) -> tuple[Floats, Ints]:
    """A factor F (n, rank) with FF' near K, and its pivots.

    Columns are added until the mean diagonal of K - FF' is `tolerance` times that of K.
    """
    residual = np.array(diagonal, dtype=float)
    enough = tolerance * residual.sum()
    factor = np.empty((min(max_rank, len(residual)), len(residual)))
    pivots: list[int] = []
    while (rank := len(pivots)) < len(factor) and residual.sum() > enough:
        pivot = int(residual.argmax())
        factor[rank] = column(pivot) - factor[:rank, pivot] @ factor[:rank]
        factor[rank] /= np.sqrt(residual[pivot])
        residual -= factor[rank] ** 2
        residual[pivot] = 0
        if residual.min() < -0.01 * diagonal.max():
            raise KdrstatError(INDEFINITE)
        np.maximum(residual, 0, out=residual)
        pivots.append(pivot)
    return factor[: len(pivots)].T, np.array(pivots, dtype=np.intp)
