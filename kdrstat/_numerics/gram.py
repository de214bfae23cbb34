"""A Gram matrix that is known by its columns, and is formed only on request."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from kdrstat._checks import refuse_beyond_memory
from kdrstat._numerics.arrays import Floats, Ints, evenly_spaced, row_blocks
from kdrstat._numerics.cholesky import INDEFINITE, incomplete_cholesky
from kdrstat._row_caps import EXACT_ROWS, WHOLE_FACTOR_ROWS
from kdrstat.exceptions import KdrstatError

_WORST_APPROXIMATED_ROWS = 2_000
_TOLERANCE, _RANK, _RANK_ON_MANY_ROWS = 1e-7, 300, 100


@dataclass(frozen=True)
class Gram:
    entries: Callable[[int, Any], Floats]  # between one row and a slice or an array of rows
    diagonal: Floats
    description: str
    characteristic: bool | None  # None when it is not known
    n_levels: int = 0  # of a delta kernel, if there is one; each needs a column of the factor

    def __len__(self) -> int:
        return len(self.diagonal)

    def column(self, i: int) -> Floats:
        return self.entries(i, slice(None))

    def take(self, rows: Ints) -> "Gram":
        return Gram(
            lambda i, some: self.entries(rows[i], rows[some]),
            self.diagonal[rows],
            self.description,
            self.characteristic,
            self.n_levels,
        )

    def dense(self) -> Floats:
        refuse_beyond_memory(
            f"A Gram matrix on {len(self):,} rows", 2 * len(self) ** 2, "Use incomplete_cholesky."
        )
        return np.array([self.column(i) for i in range(len(self))])

    def factor(self, least_rank: int = 0) -> Floats:
        """F with FF' = K: to rounding error on few rows, and of bounded rank on many."""
        n = len(self)
        bound = max(_RANK if n <= WHOLE_FACTOR_ROWS else _RANK_ON_MANY_ROWS, least_rank)
        tolerance, rank = (1e-14, n) if n <= EXACT_ROWS else (_TOLERANCE, bound)
        refuse_beyond_memory(f"A kernel factor on {n:,} rows", 4 * n * rank, "Use fewer rows.")
        return incomplete_cholesky(self.column, self.diagonal, tolerance, rank, rank < n)[0]

    def _extension(self, candidates: Ints, rank: int) -> Callable[[slice], Floats]:
        """Nystrom's extension of the candidates' factor to any rows."""
        part = self.take(candidates)
        factor, pivots = incomplete_cholesky(part.column, part.diagonal, _TOLERANCE, rank, True)
        root = scipy.linalg.solve_triangular(factor[pivots], np.eye(len(pivots)), lower=True)
        return lambda rows: (root @ [self.entries(i, rows) for i in candidates[pivots]]).T

    def factor_of_rows(self) -> Callable[[slice], Floats]:
        """A function that gives a slice of the factor's rows, to save memory when n is large."""
        rank = max(min(self.n_levels, EXACT_ROWS), _RANK_ON_MANY_ROWS)
        if len(self) <= WHOLE_FACTOR_ROWS:
            return self.factor(rank).__getitem__
        some = evenly_spaced(len(self), WHOLE_FACTOR_ROWS)
        first = self._extension(some, rank)
        kept = [(first(rows) ** 2).sum(axis=1) for rows in row_blocks(len(self), 8192)]
        # Rare levels and outlying rows may be missing from the first candidates.
        worst = np.argsort(np.concatenate(kept) - self.diagonal, kind="stable")[
            :_WORST_APPROXIMATED_ROWS
        ]
        return self._extension(np.union1d(some, worst), rank)


def product_of(grams: Sequence[Gram]) -> Gram:
    if len(grams) == 1:
        return grams[0]
    flags = {gram.characteristic for gram in grams}
    return Gram(
        lambda i, rows: np.prod([gram.entries(i, rows) for gram in grams], axis=0),
        np.prod([gram.diagonal for gram in grams], axis=0),
        " x ".join(gram.description for gram in grams),
        flags.pop() if len(flags) == 1 else None,
        max(gram.n_levels for gram in grams),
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
    return Gram(lambda i, rows: matrix[i, rows], matrix.diagonal(), "precomputed", None)
