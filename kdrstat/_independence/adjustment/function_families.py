"""Families of candidate functions of z, each kept up to date with a growing `Span`.

Given residuals from `Span.standardized_remainder`, a family's `offer` returns its best significant
member that has at most `max_columns` columns.
"""

from collections.abc import Callable, Sequence
from copy import copy

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats, row_blocks
from kdrstat._numerics.chisquare import mean_zero_test
from kdrstat._numerics.least_squares.span import NEGLIGIBLE, Span

# Columns as a function of z, so that a choice made on some rows can be applied to all.
Term = Callable[[Floats], Floats]
Offer = tuple[float, Term]  # the likelihood ratio statistic less its critical value, and the term

# Calibrated on benchmarks/size_and_power.py: how often noise alone gets a member of a family
# accepted, which is lax since a needless term costs a little power and a missing one the level;
_FALSE_ENTRY = 0.01
# the level at which a sandwich variance must confirm it;
_SANDWICH_LEVEL = 0.002
# and how many separate tests the overlapping steps of one coordinate amount to.
_SEPARATE_STEPS = 60
# This bounds the work.
_MOST_STEPS = 16


def surpluses(explained: Floats, df: Floats | float, n_rivals: float, residual_df: int) -> Floats:
    """Each candidate's likelihood ratio statistic, with Bartlett's factor, less its critical value.

    `explained` (..., r) holds the sums of squares that it explains of r targets with unit noise.
    The result is the larger of that for the best single target and that for all the targets.
    """
    r = explained.shape[-1]
    score = -scipy.special.ndtri(_FALSE_ENTRY / (n_rivals * r))

    def critical(df: Floats | float) -> Floats:  # of chi-square, after Wilson and Hilferty
        return df * (1 - 2 / (9 * df) + score * np.sqrt(2 / (9 * df))) ** 3

    ratios = -np.log(np.maximum(1 - explained / residual_df, NEGLIGIBLE))
    bartlett = residual_df - df / 2
    return np.maximum(
        bartlett * ratios.max(axis=-1) - critical(df),
        bartlett * ratios.sum(axis=-1) - critical(r * df),
    )


def joined(terms: Sequence[Term]) -> Term:
    return lambda z: np.hstack([term(z) for term in terms])


class Nested:
    """The leading columns of a basis, in increasing `sizes`.

    It offers one size more than the residuals show a need for, since an effect that is too faint to
    be detected can still pass for dependence.
    """

    def __init__(self, span: Span, z: Floats, term: Term, sizes: Sequence[int]) -> None:
        self.span, self.seen, columns = span, span.basis.shape[1], term(z)
        self.term, self.sizes = term, np.unique(np.minimum(sizes, columns.shape[1]))
        left = span.remainder(columns) / np.sqrt(span.weights @ columns**2 + 1e-300)
        kept = np.flatnonzero(np.einsum("ij,ij->j", left, left) > NEGLIGIBLE**2)
        left = left[:, kept]
        # With the ridge a column that repeats earlier ones gives 0, and not an arbitrary direction.
        gram = left.T @ left + NEGLIGIBLE / 100 * np.eye(len(kept))
        self.axes = left @ np.linalg.inv(np.linalg.cholesky(gram)).T
        self.unspanned = np.einsum("ij,ij->j", self.axes, self.axes)
        self.within = (kept < self.sizes[:, None]).astype(float)

    def offer(self, residuals: Floats, max_columns: int) -> Offer | None:
        new, self.seen = self.span.basis[:, self.seen :], self.span.basis.shape[1]
        self.unspanned -= ((new.T @ self.axes) ** 2).sum(axis=0)
        df, explained = self.within @ self.unspanned, self.within @ (self.axes.T @ residuals) ** 2
        df, explained = np.maximum(df[df <= max_columns], 1), explained[df <= max_columns]
        found = surpluses(explained, df, len(self.sizes), self.span.residual_df)
        if not found.max(initial=0) > 0:
            return None
        size, term = self.sizes[min(int(found.argmax()) + 1, len(found) - 1)], self.term
        return found.max(), lambda z: term(z)[:, :size]


class Steps:
    """Steps between any two values of a coordinate.

    It offers all the steps that one coordinate needs, and as many again. Singly they would lose
    to a spline, which blurs a staircase and leaves too little of each step to be detected.
    """

    def __init__(self, span: Span, z: Floats, coordinates: Term) -> None:
        self.span, self.seen, self.z, self.coordinates = span, 0, z, coordinates
        points = coordinates(z).T
        self.order, self.points = np.argsort(points), np.sort(points)
        mass = self._products(span.roots)[0]
        self.floor = np.where(np.diff(self.points) > 1e-9, NEGLIGIBLE**0.5 * (mass + 1), np.inf)
        self.unspanned = mass - mass**2 / span.weights.sum()

    def _products(self, columns: Floats, some: slice = slice(None)) -> Floats:
        """The inner products (r, some, n - 1) of r columns with every step of some coordinates."""
        return (columns * self.span.roots).T.take(self.order[some, :-1], axis=1).cumsum(axis=2)

    def _step(self, j: int, row: int) -> Term:
        return lambda z: 1.0 * (self.coordinates(z)[:, [j]] < self.points[j, row : row + 2].mean())

    def offer(self, residuals: Floats, max_columns: int) -> Offer | None:
        new, self.seen = self.span.basis[:, self.seen :], self.span.basis.shape[1]
        for block in row_blocks(new.shape[1], 8):
            self.unspanned -= (self._products(new[:, block]) ** 2).sum(axis=0)
        trial, unspanned, some = copy(self.span), self.unspanned, slice(0, None)
        terms, evidence, rivals = list[Term](), list[float](), _SEPARATE_STEPS * len(self.points)
        while len(terms) < min(max_columns, _MOST_STEPS, 2 * len(evidence) or 1):
            explained = self._products(residuals, some) ** 2 / np.maximum(
                unspanned, self.floor[some]
            )
            k, row = divmod(int(explained.sum(axis=0).argmax()), explained.shape[2])
            surplus = surpluses(explained[:, k, row], 1, rivals, trial.residual_df)
            if not (terms or surplus > 0):
                break
            terms.append(self._step(j := some.start + k, row))
            axes, some = trial.new_axes(terms[-1](self.z)), slice(j, j + 1)
            if surplus > 0 and is_supported(trial, axes, residuals):
                evidence.append(float(surplus))
            trial.add(axes)
            unspanned = unspanned[[k]] - (self._products(axes, some) ** 2).sum(axis=0)
            residuals = trial.standardized_remainder(residuals / trial.roots)
        return (sum(evidence), joined(terms)) if evidence else None


def is_supported(span: Span, axes: Floats, residuals: Floats) -> bool:
    """Whether these orthonormal columns fit more than a few large residuals, such as rare events.

    This is the score test with a sandwich variance: it uses the noise where the columns are large.
    """
    if not axes.size:
        return False
    neediest = residuals[:, [((axes.T @ residuals) ** 2).sum(axis=0).argmax()]]
    sums = span.unit_sums(axes * neediest)
    ones = np.ones(len(sums))
    # Random signs on a few clusters cannot reach a very small level.
    return mean_zero_test(sums, ones, 0 * ones)[1] < max(_SANDWICH_LEVEL, len(sums) ** -2.0)
