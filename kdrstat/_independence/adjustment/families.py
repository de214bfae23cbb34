"""Families of functions of z, each of which offers the member that best explains the residuals."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats, row_blocks
from kdrstat._numerics.chisquare import mean_zero_test
from kdrstat._numerics.span import NEGLIGIBLE, Span

# Columns as a function of z, so that a choice made on some rows can be applied to all.
Term = Callable[[Floats], Floats]

# Calibrated on benchmarks/size_and_power.py: how often noise alone gets a member of a family
# accepted, which is lax since a needless term costs a little power and a missing one the level;
_FALSE_ENTRY = 0.01
# the level at which a sandwich variance must confirm it;
_SANDWICH_LEVEL = 0.002
# and how many separate tests the overlapping breaks of one coordinate amount to.
_SEPARATE_BREAKS = 60
# This bounds the work.
_MOST_BREAKS = 16


class Offer(NamedTuple):
    surplus: float  # the likelihood ratio statistic, less its critical value
    term: Term
    region: Term | None = None  # the indicator of one side of a step


def surpluses(gains: Floats, df: Floats | float, n_rivals: float, residual_df: int) -> Floats:
    """From the sums of squares (..., r) that candidates explain of r targets with unit noise.

    A candidate counts for the target that needs it most, or for all together.
    """
    r = gains.shape[-1]
    score = -scipy.special.ndtri(_FALSE_ENTRY / (n_rivals * r))

    def critical(df: Floats | float) -> Floats:  # of chi-square, after Wilson and Hilferty
        return df * (1 - 2 / (9 * df) + score * np.sqrt(2 / (9 * df))) ** 3

    ratios = -np.log(np.maximum(1 - gains / residual_df, NEGLIGIBLE))
    bartlett = residual_df - df / 2
    return np.maximum(
        bartlett * ratios.max(axis=-1) - critical(df),
        bartlett * ratios.sum(axis=-1) - critical(r * df),
    )


def joined(terms: Sequence[Term]) -> Term:
    return lambda z: np.hstack([term(z) for term in terms])


class Family(ABC):
    """It follows one span as that grows."""

    def __init__(self, span: Span) -> None:
        self.span, self._seen = span, 0

    def _new_columns(self) -> Floats:
        seen, self._seen = self._seen, self.span.basis.shape[1]
        return self.span.basis[:, seen:]

    @abstractmethod
    def offer(self, residuals: Floats, room: int) -> Offer | None:
        """For residuals from `Span.standardized_remainder`, in at most `room` columns.

        None if no member is significant.
        """


class Nested(Family):
    """Ever more of a basis. It offers one size more than the residuals show a need for, since
    what is too faint to be detected can still pass for dependence."""

    def __init__(self, span: Span, z: Floats, term: Term, sizes: Sequence[int]) -> None:
        super().__init__(span)
        columns = term(z)
        self.term, self.sizes = term, np.unique(np.minimum(sizes, columns.shape[1]))
        left = span.remainder(columns) / np.sqrt(span.weights @ columns**2 + 1e-300)
        kept = np.flatnonzero(np.einsum("ij,ij->j", left, left) > NEGLIGIBLE**2)
        left = left[:, kept]
        # With the ridge a column that repeats earlier ones gives 0, and not an arbitrary direction.
        gram = left.T @ left + NEGLIGIBLE / 100 * np.eye(len(kept))
        self.axes = left @ np.linalg.inv(np.linalg.cholesky(gram)).T
        self.unspanned = np.einsum("ij,ij->j", self.axes, self.axes)
        self.within = (kept < self.sizes[:, None]).astype(float)
        self._new_columns()

    def offer(self, residuals: Floats, room: int) -> Offer | None:
        self.unspanned -= ((self._new_columns().T @ self.axes) ** 2).sum(axis=0)
        df, gains = self.within @ self.unspanned, self.within @ (self.axes.T @ residuals) ** 2
        df, gains = np.maximum(df[df <= room], 1), gains[df <= room]
        found = surpluses(gains, df, len(self.sizes), self.span.residual_df)
        if not found.max(initial=0) > 0:
            return None
        size, term = self.sizes[min(int(found.argmax()) + 1, len(found) - 1)], self.term
        return Offer(found.max(), lambda z: term(z)[:, :size])


class Monomials(Family):
    """Single products of z's columns, each given by the positions of its factors."""

    def __init__(self, span: Span, z: Floats, factors: list[tuple[int, ...]]) -> None:
        super().__init__(span)
        columns = np.column_stack([z[:, list(each)].prod(axis=1) for each in factors])
        self.factors, self.columns = factors, span.remainder(columns)
        self.floor = NEGLIGIBLE**0.5 * (span.weights @ columns**2) + 1e-300
        self.unspanned = np.einsum("ij,ij->j", self.columns, self.columns)
        self._new_columns()

    def offer(self, residuals: Floats, room: int) -> Offer | None:
        self.unspanned -= ((self._new_columns().T @ self.columns) ** 2).sum(axis=0)
        gains = (self.columns.T @ residuals) ** 2 / np.maximum(self.unspanned, self.floor)[:, None]
        found = surpluses(gains, 1, len(gains), self.span.residual_df)
        chosen = list(self.factors[found.argmax()])
        if not found.max() > 0:
            return None
        return Offer(found.max(), lambda z: z[:, chosen].prod(axis=1, keepdims=True))


class Breaks(Family):
    """Steps and kinks between any two values of a coordinate, everywhere or within a region.

    It offers all the breaks that one coordinate needs, and as many again. Singly they would lose
    to a spline, which blurs a staircase and leaves too little of each step to be detected.
    """

    def __init__(self, span: Span, z: Floats, axes: Floats, region: Term | None = None) -> None:
        super().__init__(span)
        self.z, self.axes, self.region = z, axes, region
        points = (z @ axes).T
        self.order = np.argsort(points, axis=1)
        self.points = np.take_along_axis(points, self.order, axis=1)
        self.roots = (span.roots if region is None else span.roots * region(z))[self.order, 0]
        self.gaps, cuts = np.diff(self.points), self.points[:, 1:]
        mass, first, second = (
            np.cumsum(self.roots**2 * self.points**k, axis=1)[:, :-1] for k in range(3)
        )
        self.unspanned = np.array([mass, second - 2 * cuts * first + cuts**2 * mass])
        self.floor = np.where(self.gaps > 1e-9, NEGLIGIBLE**0.5 * (self.unspanned + 1), np.inf)
        self.unspanned -= self._products(span.roots / np.linalg.norm(span.roots))[0] ** 2

    def _products(self, columns: Floats, some: slice = slice(None)) -> Floats:
        """Of each column with every step and kink of some coordinates; (r, 2, some, n - 1)."""
        order = self.order[some]
        sums = np.empty((columns.shape[1], 2, *order.shape))
        np.cumsum(columns.T.take(order, axis=1) * self.roots[some], axis=2, out=sums[:, 0])
        np.cumsum(sums[:, 0, :, :-1] * self.gaps[some], axis=2, out=sums[:, 1, :, :-1])
        return sums[..., :-1]

    def _below(self, j: int, row: int) -> Term:
        axis, cut, region = self.axes[:, [j]], self.points[j, row : row + 2].mean(), self.region
        return lambda z: (z @ axis < cut) * (1.0 if region is None else region(z))

    def _break(self, j: int, row: int) -> Term:
        """A step beside a kink also makes up for a kink that is slightly misplaced."""
        below, axis, cut = self._below(j, row), self.axes[:, [j]], self.points[j, row]
        return lambda z: below(z) * np.hstack([np.ones((len(z), 1)), z @ axis - cut])

    def offer(self, residuals: Floats, room: int) -> Offer | None:
        new = self._new_columns()
        for block in row_blocks(new.shape[1], 8):
            products = self._products(new[:, block])
            self.unspanned -= np.einsum("rkji,rkji->kji", products, products)
        trial, unspanned, some = copy(self.span), self.unspanned, slice(0, None)
        terms, evidence, region = list[Term](), list[float](), None
        while len(terms) < min(room // 2, _MOST_BREAKS, 2 * len(evidence) or 1):
            gains = self._products(residuals, some) ** 2 / np.maximum(
                unspanned, self.floor[:, some]
            )
            is_kink, k, row = map(int, np.unravel_index(gains.sum(0).argmax(), gains.shape[1:]))
            j, rivals = some.start + k, _SEPARATE_BREAKS * len(self.points)
            surplus = surpluses(gains[:, is_kink, k, row], 1, rivals, trial.residual_df)
            if not (terms or surplus > 0):
                break
            terms.append(self._break(j, row))
            axes, some = trial.new_axes(terms[-1](self.z)), slice(j, j + 1)
            if surplus > 0 and is_supported(trial, axes, residuals):
                evidence.append(float(surplus))
            if len(terms) == 1 and not (is_kink or self.region):
                region = self._below(j, row)
            trial.add(axes)
            unspanned = unspanned[:, [k]] - (self._products(axes, some) ** 2).sum(axis=0)
            residuals = trial.standardized_remainder(residuals / trial.roots)
        return Offer(sum(evidence), joined(terms), region) if evidence else None


def is_supported(span: Span, axes: Floats, residuals: Floats) -> bool:
    """Whether these orthonormal columns fit more than a few large residuals, such as rare events.

    This is the score test with a sandwich variance: the noise is taken where the columns act.
    """
    if not axes.size:
        return False
    neediest = residuals[:, [((axes.T @ residuals) ** 2).sum(axis=0).argmax()]]
    sums = span.unit_sums(axes * neediest)
    ones = np.ones(len(sums))
    # Random signs on a few clusters cannot reach a very small level.
    return mean_zero_test(sums, ones, 0 * ones)[1] < max(_SANDWICH_LEVEL, len(sums) ** -2.0)
