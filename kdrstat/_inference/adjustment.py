"""The regression on z behind the conditional test: least squares on terms chosen stepwise.

What the regression misses of one side matters only if it misses the same of the other. So a term
that either side needs is removed from both.
"""

from itertools import combinations

import numpy as np

from kdrstat._checks import refuse_beyond_memory
from kdrstat._inference.candidates import Breaks, Family, Monomials, Nested, Offer, Term
from kdrstat._inference.indices import Pursuit
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.bases import chebyshev, exponents, spline, spline_knots, surface
from kdrstat._numerics.span import NEGLIGIBLE, Span
from kdrstat._numerics.whitening import principal_axes
from kdrstat._sample.design import SamplingDesign

# Shares of the residual degrees of freedom: for z itself, for the curves and the products that
# are always fitted, and for everything. Calibrated on benchmarks/size_and_power.py.
_LINEAR_SHARE, _CURVE_SHARE, _PRODUCT_SHARE, _TOTAL_SHARE = 0.4, 0.1, 0.04, 0.6
_SPLINE_SIZES = (2, 3, 4, 6, 10, 18, 34, 66)
_ALWAYS_FITTED_SIZE, _ROWS_PER_KNOT = 6, 6
# The highest total degree of a surface in two coordinates, and in three.
_SURFACE_DEGREES = {2: 10, 3: 6}
# These bound the work.
_SEARCHED_ROWS, _MOST_TERMS = 10_000, 300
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


class _Search:
    """Forward selection. `terms` records what has entered the span."""

    def __init__(self, z: Floats, span: Span, targets: Floats) -> None:
        self.z, self.span, self.terms = z, span, list[Term]()
        df = span.residual_df
        self.columns = _most_telling(z, targets, span)
        self.axes = (np.arange(z.shape[1])[:, None] == self.columns).astype(float)
        self.curved = self.axes[:, [len(np.unique(z[:, j])) > 2 for j in self.columns]]
        self.finest = max(s for s in _SPLINE_SIZES if s <= max(3 + len(z) / _ROWS_PER_KNOT, 3))
        self._start(df)
        self.most = min(int(_TOTAL_SHARE * df), span.basis.shape[1] + _MOST_TERMS)
        self.families, self.pursuit = list[Family](), Pursuit(z, span.weights, self.axes)
        self.pairs, self.n_regions = set[tuple[int, int]](), 0

    def _open_families(self, targets: Floats) -> None:
        self.families += [self._curves(axis) for axis in self.curved.T]
        if self.curved.size:
            self.families.append(Breaks(self.span, self.z, self.curved))
        factors = [
            *((j,) for j in range(self.z.shape[1])),
            *combinations(self.columns, 2),
            *combinations(self.columns[:_MOST_TRIPLED], 3),
        ]
        self.families.append(Monomials(self.span, self.z, factors))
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
            curves = [_curve(z, axis, sizes[-1]) for axis in self.curved.T]
            self._add(lambda z: np.hstack([curve(z) for curve in curves]))
        first, second = (self.columns[k] for k in np.triu_indices(len(self.columns), 1))
        if 0 < len(first) <= _PRODUCT_SHARE * df:
            self._add(lambda z: z[:, first] * z[:, second])

    def _curves(self, axis: Floats) -> Family:
        return Nested(self.span, self.z, _curve(self.z, axis, self.finest), _SPLINE_SIZES)

    def _surfaces(self, axes: Floats) -> Family:
        degree = _SURFACE_DEGREES[axes.shape[1]]
        sizes = np.bincount(exponents(axes.shape[1], degree).sum(axis=1)).cumsum()[2:]
        return Nested(self.span, self.z, lambda z: surface(z @ axes, degree), sizes.tolist())

    def _residuals(self, targets: Floats) -> Floats:
        """With unit noise, or 0 for a target of which nothing is left."""
        left = self.span.remainder(targets)
        squares = (left**2).sum(axis=0) + NEGLIGIBLE * (self.span.weights @ targets**2) + 1e-300
        return left * np.sqrt(self.span.residual_df / squares)

    def _widen(self, targets: Floats, residuals: Floats) -> None:
        """Add the families of joint effects that these residuals suggest."""
        k = len(self.columns)
        if k < 2:
            return
        curves = np.linalg.qr(chebyshev((self.z @ self.axes).T, 3) * self.span.roots)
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
            Nested(self.span, self.z, lambda z: np.hstack([tilts(z), curve(z)]), sizes),
            Breaks(self.span, self.z, axis[:, None]),
        ]

    def _add_regions(self, below: Term) -> None:
        """After a step, each side of it may have breaks of its own."""
        if self.n_regions < _MOST_REGIONS and len(self.columns) > 1:
            self.n_regions += 1
            for region in (below, lambda z: 1 - below(z)):
                self.families.append(Breaks(self.span, self.z, self.axes, region))

    def _accept(self, offer: Offer, residuals: Floats) -> bool:
        """Unless it only fits a few large residuals, such as rare events."""
        axes = self.span.new_axes(offer.term(self.z))
        if not axes.size:
            return False
        neediest = residuals[:, ((axes.T @ residuals) ** 2).sum(axis=0).argmax()]
        # The noise where the term acts, as a sandwich variance would have it.
        if offer.merit < (axes**2).mean(axis=1) @ neediest**2:
            return False
        self.terms.append(offer.term)
        self.span.add(axes)
        if offer.region:
            self._add_regions(offer.region)
        return True

    def _forward(self, targets: Floats) -> bool:
        """Whether anything was added. A family is asked again only while its last offer leads."""
        start, last = len(self.terms), dict[Family, float]()
        residuals, offers = self._residuals(targets), dict[Family, Offer | None]()
        while (room := self.most - self.span.basis.shape[1]) > 1:
            family = max(self.families, key=lambda each: last.get(each, np.inf))
            if last.get(family, np.inf) <= 1:
                stale = [each for each in self.families if each not in offers and last[each] > 0]
                if not stale:
                    break
                family = stale[0]
            if family not in offers:
                offers[family] = offer = family.offer(residuals, room)
                last[family] = round(offer.merit, 6) if offer else 0
            elif (offer := offers[family]) and self._accept(offer, residuals):
                residuals, offers = self._residuals(targets), {}
            else:
                last[family] = 0
        return len(self.terms) > start

    def explain(self, targets: Floats, is_first: bool) -> None:
        if is_first:
            self._open_families(targets)
        self._widen(targets, self._residuals(targets))
        if self._forward(targets) and is_first:
            # Fainter effects show once the strong ones are gone.
            residuals = self._residuals(targets)
            self._widen(residuals / self.span.roots, residuals)
            self._forward(targets)


class Adjustment:
    """The regression on standardised columns z and on an intercept for each stratum.

    It starts with the terms that are always fitted, and `extend` searches for more.
    """

    def __init__(self, z: Floats, strata: Ints, design: SamplingDesign, targets: Floats) -> None:
        self.z, self.span = z, Span(design.weights, strata)
        self._search: _Search | None = None
        self._rows: Ints | slice = slice(None)
        self._applied = 0
        if not z.size:
            return
        span = self.span
        # A subsample would break up the strata.
        if not strata.any() and (draw := design.subsample(_SEARCHED_ROWS)):
            self._rows, span = draw.rows, Span(draw.design.weights, strata[draw.rows])
        self._search = _Search(z[self._rows], span, targets[self._rows])
        self._apply(self._search)

    @property
    def columns(self) -> Floats:
        """Those of z that were searched for nonlinear effects."""
        return self.z if self._search is None else self.z[:, self._search.columns]

    def _apply(self, search: _Search) -> None:
        if search.span is not self.span:
            needed = 2 * len(self.z) * search.span.basis.shape[1]
            refuse_beyond_memory("The regression on z", needed, "Use fewer rows.")
            for term in search.terms[self._applied :]:
                self.span.add(self.span.new_axes(term(self.z)))
            self._applied = len(search.terms)

    def extend(self, targets: Floats) -> None:
        """Add whatever these targets need."""
        if self._search is not None and targets.size:
            self._search.explain(targets[self._rows], is_first=not self._search.families)
            self._apply(self._search)
