"""Forward selection of the functions of z on which both sides are regressed.

What the regression misses of one side matters only if it misses the same of the other. So a term
that either side needs is removed from both.
"""

from itertools import combinations

import numpy as np

from kdrstat._independence.adjustment.function_families import (
    Nested,
    Steps,
    Term,
    is_supported,
    joined,
)
from kdrstat._independence.adjustment.pursuit import pursue
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.least_squares.nested_bases import (
    cosines,
    exponents,
    spline,
    spline_knots,
    surface,
)
from kdrstat._numerics.least_squares.span import NEGLIGIBLE, Span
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
_MOST_TERMS, _MOST_POOLED_SIZES, _MOST_COLUMNS, _MOST_ROUNDS = 300, 6, 24, 3

Penalties = dict[Nested | Steps, float]


def _curve(z: Floats, coordinate: Term, size: int = _SPLINE_SIZES[-1]) -> Term:
    knots = spline_knots(coordinate(z)[:, 0], min(size - 3, len(z) // _ROWS_PER_KNOT))
    return lambda z: spline(coordinate(z)[:, 0], knots)[:, :size]


def _column_term(*columns: int) -> Term:
    return lambda z: z[:, list(columns)]


def _screened_columns(z: Floats, targets: Floats, span: Span) -> Ints:
    """The columns that get nonlinear terms: all, or those that a cubic shows to matter most."""
    if z.shape[1] <= _MOST_COLUMNS:
        return np.arange(z.shape[1])
    residuals, explained = span.standardized_remainder(targets), np.zeros(z.shape[1])
    for power in range(1, 4):
        left = span.remainder(np.tanh(z / 2) ** power)
        explained += ((residuals.T @ left) ** 2).sum(axis=0) / ((left**2).sum(axis=0) + NEGLIGIBLE)
    return np.argsort(-explained, kind="stable")[:_MOST_COLUMNS]


class TermPursuit:
    """The search for terms. It first adds those that need no test; `terms` lists all added.

    `efficiency` is the effective size over the number of rows.
    """

    def __init__(self, z: Floats, span: Span, targets: Floats, efficiency: float) -> None:
        self.z, self.span, self.terms = z, span, list[Term]()
        df, self.columns = span.residual_df, _screened_columns(z, targets, span)
        self.curved = [_column_term(j) for j in self.columns if len(np.unique(z[:, j])) > 2]
        self._start(int(efficiency * df))
        self.most = min(int(_TOTAL_SHARE * df), span.basis.shape[1] + _MOST_TERMS)
        self.additive: list[Nested | Steps] = [
            *(Nested(span, z, _curve(z, each), _SPLINE_SIZES) for each in self.curved),
            *([Steps(span, z, joined(self.curved))] if self.curved else []),
            *([self._all_curves()] if len(self.curved) > 2 else []),
        ]

    def _add(self, term: Term) -> None:
        self.terms.append(term)
        self.span.add(self.span.new_axes(term(self.z)))

    def _start(self, df: int) -> None:
        """Add the terms that get no test, since effects too faint to be detected can add up."""
        z, count = self.z, int(_LINEAR_SHARE * df)
        if z.shape[1] <= count:
            self._add(lambda z: z)
        elif count:
            leading = principal_axes(z, self.span.weights, np.ones(z.shape[1]))[1][:, -count:]
            self._add(lambda z: z @ leading)
        affordable = min(_ALWAYS_FITTED_SIZE, 1 + _CURVE_SHARE * df / max(len(self.curved), 1))
        if self.curved and (sizes := [s for s in _SPLINE_SIZES if s <= affordable]):
            self._add(joined([_curve(z, each, sizes[-1]) for each in self.curved]))
        first, second = (self.columns[k] for k in np.triu_indices(len(self.columns), 1))
        if 0 < len(first) <= _PRODUCT_SHARE * df:
            self._add(lambda z: z[:, first] * z[:, second])

    def _all_curves(self) -> Nested:
        """Curves that are each too faint to be detected can be detected together."""
        sizes = [s for s in _SPLINE_SIZES if s * len(self.curved) <= self.most]
        sizes = sizes[:_MOST_POOLED_SIZES] or [1]
        curves = [_curve(self.z, each, sizes[-1]) for each in self.curved]
        places = np.concatenate([np.arange(curve(self.z[:1]).shape[1]) for curve in curves])
        order, term = np.argsort(places, kind="stable"), joined(curves)
        counts = [int((places < size).sum()) for size in sizes]
        return Nested(self.span, self.z, lambda z: term(z)[:, order], counts)

    def _surface(self, residuals: Floats, size: int) -> Nested:
        """A family of surfaces in the `size` columns that interact most in these residuals."""
        k, degree = len(self.columns), _SURFACE_DEGREES[size]
        curves = np.linalg.qr(cosines(self.z[:, self.columns].T, 3) * self.span.roots)
        low = curves.Q[..., 1:] * (np.abs(curves.R.diagonal(0, 1, 2))[:, None, 1:] > 1e-6)
        low = np.hstack(list(low))
        crossed = sum((low.T @ (low * (r[:, None] / self.span.roots))) ** 2 for r in residuals.T)
        strengths = np.reshape(crossed, (k, 3, k, 3)).sum(axis=(1, 3)) * (1 - np.eye(k))
        sets = np.array(list(combinations(range(k), size)))
        best = self.columns[sets[strengths[sets[:, None], sets[..., None]].sum((1, 2)).argmax()]]
        sizes = np.bincount(exponents(size, degree).sum(axis=1)).cumsum()[2:]
        return Nested(self.span, self.z, lambda z: surface(z[:, best], degree), sizes.tolist())

    def _projection_pursuit(self, targets: Floats) -> Penalties:
        """The best link of indices, and finer curves and steps along the first of them."""
        span, z = self.span, self.z
        if len(self.columns) < 2 or (fit := pursue(span, z, self.columns, targets)) is None:
            return {}
        sizes = [fit.terms(z[:1]).shape[1] + size for size in (0, *_SPLINE_SIZES)]
        curves = Nested(span, z, joined([fit.terms, _curve(z, fit.index)]), sizes)
        # The best of m columns of noise gains about 2 log m in the likelihood ratio.
        penalty = 2 * np.log(len(fit.factors)) * np.count_nonzero(fit.loadings)
        return {curves: penalty, Steps(span, z, fit.index): penalty}

    def _step(self, targets: Floats, families: Penalties) -> bool:
        """Add the best of the families' offers, if there is one."""
        residuals = self.span.standardized_remainder(targets)
        max_columns = self.most - self.span.basis.shape[1]
        offers = {each: offer for each in families if (offer := each.offer(residuals, max_columns))}
        for each in sorted(offers, key=lambda each: round(families[each] - offers[each][0], 6)):
            term = offers[each][1]
            if is_supported(self.span, self.span.new_axes(term(self.z)), residuals):
                self._add(term)
                return True
        return False

    def explain(self, targets: Floats) -> None:
        """Add whatever terms these targets need. Faint effects show once strong ones are gone."""
        span = self.span
        for _ in range(_MOST_ROUNDS):
            residuals, before = span.standardized_remainder(targets), span.basis.shape[1]
            sizes = [size for size in _SURFACE_DEGREES if size <= len(self.columns)]
            surfaces = [self._surface(residuals, size) for size in sizes]
            families = dict.fromkeys([*self.additive, *surfaces], 0.0) | self._projection_pursuit(
                targets
            )
            while self._step(targets, families):
                pass
            if not before < span.basis.shape[1] < self.most:
                break
