"""Forward selection of the functions of z on which both sides are regressed.

What the regression misses of one side matters only if it misses the same of the other. So a term
that either side needs is removed from both.
"""

from itertools import combinations

import numpy as np

from kdrstat._independence.adjustment.families import (
    Breaks,
    Family,
    Monomials,
    Nested,
    Term,
    is_supported,
    joined,
)
from kdrstat._independence.adjustment.pursuit import Pursuit
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.bases import cosines, exponents, spline, spline_knots, surface
from kdrstat._numerics.span import NEGLIGIBLE, Span
from kdrstat._numerics.whitening import principal_axes

# Shares of the residual degrees of freedom: for z itself, for the curves and the products that
# are always fitted, and for everything. Calibrated on benchmarks/size_and_power.py.
_LINEAR_SHARE, _CURVE_SHARE, _PRODUCT_SHARE, _TOTAL_SHARE = 0.4, 0.1, 0.04, 0.6
# From the cubic on, each size halves the gaps between the knots.
_SPLINE_SIZES = (2, 3, 4, 6, 10, 18, 34, 66)
_ALWAYS_FITTED_SIZE, _ROWS_PER_KNOT = 6, 4
# The highest total degree of a surface in two coordinates, and in three.
_SURFACE_DEGREES = {2: 10, 3: 6}
# These bound the work.
_MOST_TERMS, _MOST_POOLED_SIZES = 300, 6
_MOST_COLUMNS, _MOST_TRIPLED, _MOST_PAIRS, _MOST_REGIONS, _MOST_PURSUED = 24, 8, 2, 2, 3


def _curve(z: Floats, axis: Floats, size: int) -> Term:
    knots = spline_knots(z @ axis, size - 3)
    return lambda z: spline(z @ axis, knots)[:, :size]


def _most_telling(z: Floats, targets: Floats, span: Span) -> Ints:
    """The columns that get nonlinear terms: all, or those that a cubic shows to matter most."""
    if z.shape[1] <= _MOST_COLUMNS:
        return np.arange(z.shape[1])
    residuals = span.remainder(targets)
    residuals /= np.linalg.norm(residuals, axis=0) + 1e-100
    gains = np.zeros(z.shape[1])
    for power in range(1, 4):
        left = span.remainder(np.tanh(z / 2) ** power)
        gains += ((residuals.T @ left) ** 2).sum(axis=0) / ((left**2).sum(axis=0) + NEGLIGIBLE)
    return np.argsort(-gains, kind="stable")[:_MOST_COLUMNS]


class TermPursuit:
    """It starts the span with the terms that need no test. `terms` records all that has entered.

    `efficiency` is the effective size over the number of rows.
    """

    def __init__(self, z: Floats, span: Span, targets: Floats, efficiency: float) -> None:
        self.z, self.span, self.terms = z, span, list[Term]()
        df = span.residual_df
        self.columns = _most_telling(z, targets, span)
        self.axes = (np.arange(z.shape[1])[:, None] == self.columns).astype(float)
        self.curved = self.axes[:, [len(np.unique(z[:, j])) > 2 for j in self.columns]]
        self.finest = min(3 + len(z) // _ROWS_PER_KNOT, _SPLINE_SIZES[-1])
        self._start(int(efficiency * df))
        self.most = min(int(_TOTAL_SHARE * df), span.basis.shape[1] + _MOST_TERMS)
        self.families, self.pursuit = list[Family](), Pursuit(z, span.weights, self.axes)
        self.pairs, self.regions = set[tuple[int, int]](), set[bytes]()

    def _open_families(self, targets: Floats) -> None:
        factors = [
            *((j,) for j in range(self.z.shape[1])),
            *combinations(self.columns, 2),
            *combinations(self.columns[:_MOST_TRIPLED], 3),
        ]
        self.families.append(Monomials(self.span, self.z, factors))
        # These cost one column each, where a surface would spend dozens on the same effect.
        self._forward(targets)
        self.families += [self._curves(axis) for axis in self.curved.T]
        if self.curved.size:
            self.families.append(Breaks(self.span, self.z, self.curved))
        if self.curved.shape[1] > 2:
            self.families.append(self._all_curves())
        if (k := self.pursuit.matrix.shape[1]) > 2:
            for target in targets.T[[0] if k == 3 else [0, -1]]:
                self.families.append(self._surfaces(self.pursuit.leading_axes(target, 3)))

    def _add(self, term: Term) -> None:
        self.terms.append(term)
        self.span.add(self.span.new_axes(term(self.z)))

    def _start(self, df: int) -> None:
        """Many faint effects add up, though none could be detected: these terms need no test."""
        z, count = self.z, int(_LINEAR_SHARE * df)
        if z.shape[1] <= count:
            self._add(lambda z: z)
        elif count:
            leading = principal_axes(z, self.span.weights, np.ones(z.shape[1]))[1][:, -count:]
            self._add(lambda z: z @ leading)
        affordable = min(_ALWAYS_FITTED_SIZE, 1 + _CURVE_SHARE * df / max(self.curved.shape[1], 1))
        if self.curved.size and (sizes := [s for s in _SPLINE_SIZES if s <= affordable]):
            self._add(joined([_curve(z, axis, sizes[-1]) for axis in self.curved.T]))
        first, second = (self.columns[k] for k in np.triu_indices(len(self.columns), 1))
        if 0 < len(first) <= _PRODUCT_SHARE * df:
            self._add(lambda z: z[:, first] * z[:, second])

    def _curves(self, axis: Floats) -> Family:
        return Nested(self.span, self.z, _curve(self.z, axis, self.finest), _SPLINE_SIZES)

    def _all_curves(self) -> Family:
        """Curves that are each too faint to be detected can be detected together."""
        sizes = [s for s in _SPLINE_SIZES if s * self.curved.shape[1] <= self.most]
        sizes = sizes[:_MOST_POOLED_SIZES] or [1]
        curves = [_curve(self.z, axis, sizes[-1]) for axis in self.curved.T]
        places = np.concatenate([np.arange(curve(self.z[:1]).shape[1]) for curve in curves])
        order, term = np.argsort(places, kind="stable"), joined(curves)
        counts = [int((places < size).sum()) for size in sizes]
        return Nested(self.span, self.z, lambda z: term(z)[:, order], counts)

    def _surfaces(self, axes: Floats) -> Family:
        degree = _SURFACE_DEGREES[axes.shape[1]]
        sizes = np.bincount(exponents(axes.shape[1], degree).sum(axis=1)).cumsum()[2:]
        return Nested(self.span, self.z, lambda z: surface(z @ axes, degree), sizes.tolist())

    def _widen(self, targets: Floats, residuals: Floats) -> None:
        """Add the families of joint effects that these residuals suggest."""
        k = len(self.columns)
        if k < 2:
            return
        curves = np.linalg.qr(cosines((self.z @ self.axes).T, 3) * self.span.roots)
        low = curves.Q[..., 1:] * (np.abs(curves.R.diagonal(0, 1, 2))[:, None, 1:] > 1e-6)
        low = np.hstack(list(low))
        crossed = sum((low.T @ (low * (r[:, None] / self.span.roots))) ** 2 for r in residuals.T)
        strengths = np.reshape(crossed, (k, 3, k, 3)).sum(axis=(1, 3))
        for pair in sorted(combinations(range(k), 2), key=lambda ij: -strengths[ij])[:_MOST_PAIRS]:
            if pair not in self.pairs:
                self.pairs.add(pair)
                self.families.append(self._surfaces(self.axes[:, list(pair)]))
        for j in np.unique(np.linspace(0, targets.shape[1] - 1, _MOST_PURSUED).round().astype(int)):
            if found := self.pursuit.index(self.span, targets[:, j], residuals[:, j]):
                self._add_index(*found)

    def _add_index(self, axis: Floats, tilts: Term) -> None:
        curve, k = _curve(self.z, axis, self.finest), self.pursuit.matrix.shape[1]
        sizes = [k + size for size in _SPLINE_SIZES]
        self.families += [
            Nested(self.span, self.z, joined([tilts, curve]), sizes),
            Breaks(self.span, self.z, axis[:, None]),
        ]

    def _open_regions(self, below: Term) -> list[Family]:
        """Each side of a step may have breaks of its own."""
        key = below(self.z).tobytes()
        if key in self.regions or len(self.regions) == _MOST_REGIONS or len(self.columns) < 2:
            return []
        self.regions.add(key)
        opened: list[Family] = [
            Breaks(self.span, self.z, self.axes, side) for side in (below, lambda z: 1 - below(z))
        ]
        self.families += opened
        return opened

    def _step(self, targets: Floats) -> bool:
        """Add the best of the families' offers, if there is one."""
        residuals = self.span.standardized_remainder(targets)
        room = self.most - self.span.basis.shape[1]
        offers, waiting = [], list(self.families)
        while waiting:
            if offer := waiting.pop(0).offer(residuals, room):
                offers.append(offer)
                if offer.region:
                    waiting += self._open_regions(offer.region)
        for offer in sorted(offers, key=lambda offer: -round(offer.surplus, 6)):
            if is_supported(self.span, axes := self.span.new_axes(offer.term(self.z)), residuals):
                self.terms.append(offer.term)
                self.span.add(axes)
                return True
        return False

    def _forward(self, targets: Floats) -> bool:
        """Whether anything was added."""
        start = len(self.terms)
        while self.span.basis.shape[1] < self.most and self._step(targets):
            pass
        return len(self.terms) > start

    def explain(self, targets: Floats) -> None:
        """Add whatever terms these targets need."""
        is_first = not self.families
        if is_first:
            self._open_families(targets)
        self._widen(targets, self.span.standardized_remainder(targets))
        if self._forward(targets) and is_first:
            # Fainter effects show once the strong ones are gone.
            residuals = self.span.standardized_remainder(targets)
            self._widen(residuals / self.span.roots, residuals)
            self._forward(targets)
