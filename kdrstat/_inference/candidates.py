"""Families of functions of z, each of which offers the member that best explains the residuals."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.span import NEGLIGIBLE, Span

# Columns as a function of z, so that a choice made on some rows can be applied to all.
Term = Callable[[Floats], Floats]

# How often noise alone gets a member of a family accepted. A needless term costs a little power
# and a missing one the level, so this is lax. Calibrated on benchmarks/size_and_power.py.
_FALSE_ENTRY = 0.05
# Neighbouring breaks are nearly the same: those of one coordinate act like so many separate ones.
_SEPARATE_BREAKS = 60


class Offer(NamedTuple):
    merit: float  # the sum of squares explained, over what noise would seldom reach
    term: Term
    region: Term | None = None  # the indicator of one side of a step


def merits(gains: Floats, df: Floats | float, n_rivals: float) -> Floats:
    """From the sums of squares (..., r) that candidates explain of r targets with unit noise.

    A candidate counts for the target that needs it most, or for all together.
    """
    r = gains.shape[-1]
    score = -scipy.special.ndtri(_FALSE_ENTRY / (n_rivals * r))

    def quantile(df: Floats | float) -> Floats:  # of chi-square, after Wilson and Hilferty
        return df * (1 - 2 / (9 * df) + score * np.sqrt(2 / (9 * df))) ** 3

    return np.maximum(gains.max(axis=-1) / quantile(df), gains.sum(axis=-1) / quantile(r * df))


class Family(ABC):
    """It follows one span as that grows."""

    def __init__(self, span: Span) -> None:
        self.span, self._seen = span, 0

    def _new_columns(self) -> Floats:
        seen, self._seen = self._seen, self.span.basis.shape[1]
        return self.span.basis[:, seen:]

    @abstractmethod
    def offer(self, residuals: Floats, room: int) -> Offer | None:
        """For residuals from `Span.remainder` with unit noise, in at most `room` columns."""


class Nested(Family):
    """Ever more of a basis. It offers one size more than the residuals show a need for, since
    what is too faint to be detected can still pass for dependence."""

    def __init__(self, span: Span, z: Floats, term: Term, sizes: Sequence[int]) -> None:
        super().__init__(span)
        columns = term(z)
        self.term, self.sizes = term, np.unique(np.minimum(sizes, columns.shape[1]))
        scales = np.sqrt(span.weights @ columns**2 + 1e-300)
        left = span.remainder(columns) / scales
        self.kept = np.flatnonzero(np.einsum("ij,ij->j", left, left) > NEGLIGIBLE**2)
        left = left[:, self.kept]
        # With the ridge a column that repeats earlier ones gives 0, and not an arbitrary direction.
        gram = left.T @ left + NEGLIGIBLE / 100 * np.eye(len(self.kept))
        self.axes = left @ np.linalg.inv(np.linalg.cholesky(gram)).T
        self.unspanned = np.einsum("ij,ij->j", self.axes, self.axes)
        self.within = (self.kept < self.sizes[:, None]).astype(float)
        self._new_columns()

    def offer(self, residuals: Floats, room: int) -> Offer | None:
        self.unspanned -= ((self._new_columns().T @ self.axes) ** 2).sum(axis=0)
        df, gains = self.within @ self.unspanned, self.within @ (self.axes.T @ residuals) ** 2
        fitting = int(np.count_nonzero(df <= room))
        if not fitting:
            return None
        found = merits(gains[:fitting], np.maximum(df[:fitting], 1), len(self.sizes))
        size, term = self.sizes[min(found.argmax() + 1, fitting - 1)], self.term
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

    def offer(self, residuals: Floats, room: int) -> Offer:
        self.unspanned -= ((self._new_columns().T @ self.columns) ** 2).sum(axis=0)
        gains = (self.columns.T @ residuals) ** 2 / np.maximum(self.unspanned, self.floor)[:, None]
        found = merits(gains, 1, len(gains))
        chosen = list(self.factors[found.argmax()])
        return Offer(found.max(), lambda z: z[:, chosen].prod(axis=1, keepdims=True))


class Breaks(Family):
    """A step or a kink between any two values of a coordinate, everywhere or within a region."""

    def __init__(self, span: Span, z: Floats, axes: Floats, region: Term | None = None) -> None:
        super().__init__(span)
        self.axes, self.region = axes, region
        points = (z @ axes).T
        self.order = np.argsort(points, axis=1)
        self.points = np.take_along_axis(points, self.order, axis=1)
        self.roots = (span.roots if region is None else span.roots * region(z))[self.order, 0]
        self.widths = gaps = np.diff(self.points)
        self.cuts = self.points[:, 1:]
        mass, first, second = (
            np.cumsum(self.roots**2 * self.points**k, axis=1)[:, :-1] for k in range(3)
        )
        squares = np.array([mass, second - 2 * self.cuts * first + self.cuts**2 * mass])
        self.floor = np.where(gaps > 1e-9, NEGLIGIBLE**0.5 * (squares + 1), np.inf)
        intercept = span.roots / np.linalg.norm(span.roots)
        self.unspanned = squares - self._products(intercept)[0] ** 2

    def _products(self, columns: Floats) -> Floats:
        """Of each column with every step and kink; (r, 2, coordinates, n - 1)."""
        sums = np.empty((columns.shape[1], 2, *self.order.shape))
        np.cumsum(columns.T.take(self.order, axis=1) * self.roots, axis=2, out=sums[:, 0])
        np.cumsum(sums[:, 0, :, :-1] * self.widths, axis=2, out=sums[:, 1, :, :-1])
        return sums[..., :-1]

    def offer(self, residuals: Floats, room: int) -> Offer:
        new = self._new_columns()
        for start in range(0, new.shape[1], 8):
            products = self._products(new[:, start : start + 8])
            self.unspanned -= np.einsum("rkji,rkji->kji", products, products)
        gains = self._products(residuals) ** 2 / np.maximum(self.unspanned, self.floor)
        found = merits(np.moveaxis(gains, 0, -1), 1, _SEPARATE_BREAKS * len(self.points))
        is_kink, j, row = np.unravel_index(found.argmax(), found.shape)
        axis, cut, region = self.axes[:, [j]], self.points[j, row : row + 2].mean(), self.region

        def below(z: Floats) -> Floats:
            return (z @ axis < cut) * (1.0 if region is None else region(z))

        def term(z: Floats) -> Floats:
            # A step beside a kink also makes up for a kink that is slightly misplaced.
            return below(z) * np.hstack([np.ones((len(z), 1)), z @ axis - cut])

        return Offer(found.max(), term, None if is_kink or region else below)
