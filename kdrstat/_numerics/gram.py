"""A Gram matrix that is known by its columns, and is formed only on request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kdrstat._checks import refuse_beyond_memory
from kdrstat._numerics.arrays import Floats, Ints, evenly_spaced
from kdrstat._numerics.cholesky import INDEFINITE, incomplete_cholesky
from kdrstat.exceptions import KdrstatError

EXACT_ROWS = 1000


@dataclass(frozen=True)
class Gram:
    column: Callable[[int], Floats]
    diagonal: Floats
    description: str
    characteristic: bool | None  # None when it is not known

    def __len__(self) -> int:
        return len(self.diagonal)

    def take(self, rows: Ints) -> "Gram":
        return Gram(
            lambda i: self.column(rows[i])[rows],
            self.diagonal[rows],
            self.description,
            self.characteristic,
        )

    def dense(self) -> Floats:
        refuse_beyond_memory(
            f"A Gram matrix on {len(self):,} rows", 2 * len(self) ** 2, "Use incomplete_cholesky."
        )
        return np.array([self.column(i) for i in range(len(self))])

    def factor(self) -> Floats:
        """F with FF' = K: to rounding error on few rows, and of bounded rank on many."""
        n = len(self)
        tolerance, rank = (1e-14, n) if n <= EXACT_ROWS else (1e-7, 300 if n <= 20_000 else 100)
        refuse_beyond_memory(f"A kernel factor on {n:,} rows", 4 * n * rank, "Use fewer rows.")
        return incomplete_cholesky(self.column, self.diagonal, tolerance, rank)[0]


def product_of(grams: Sequence[Gram]) -> Gram:
    if len(grams) == 1:
        return grams[0]
    flags = {gram.characteristic for gram in grams}
    return Gram(
        lambda i: np.prod([gram.column(i) for gram in grams], axis=0),
        np.prod([gram.diagonal for gram in grams], axis=0),
        " x ".join(gram.description for gram in grams),
        flags.pop() if len(flags) == 1 else None,
    )


def precomputed(matrix: Floats) -> Gram:
    if not (np.isfinite(matrix).all() and np.allclose(matrix, matrix.T, 1e-6, 1e-8 * matrix.max())):
        raise KdrstatError("A precomputed Gram matrix must be finite and symmetric.")
    if np.abs(matrix).max() > matrix.diagonal().max() * (1 + 1e-6):
        raise KdrstatError(
            "A Gram matrix has its largest entry on the diagonal. If these are distances D, "
            "pass a kernel of them, such as exp(-D**2 / width**2)."
        )
    # The margin forgives a matrix that was rounded to a few digits.
    some = evenly_spaced(len(matrix), EXACT_ROWS)
    if np.linalg.eigvalsh(matrix[np.ix_(some, some)])[0] < -0.01 * matrix.max():
        raise KdrstatError(INDEFINITE)
    return Gram(matrix.__getitem__, matrix.diagonal(), "precomputed", None)
