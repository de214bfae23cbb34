"""Joint effects of z, by projection pursuit: a link of indices that combine monomials of z.

A step function of a quadratic index can fit a chequerboard or a ball, and a smooth function of one
can fit a cone. A separate plane in each of several regions can fit a corner or a maximum.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from kdrstat._independence.adjustment.function_families import surpluses
from kdrstat._numerics.arrays import Floats, Ints, row_products, with_ones
from kdrstat._numerics.least_squares.nested_bases import cosines, monomial_factors, monomials
from kdrstat._numerics.least_squares.span import Span, forward_selection, solve
from kdrstat._numerics.moments import mean

# These bound the work. The tolerance is in twice the log likelihood.
_MOST_STEPS, _TOLERANCE, _MOST_LOADINGS, _SHORTLIST = 30, 0.5, 25, 30


def _regions(indices: Floats) -> Floats:
    """Soft memberships (n, 1 + k) of the regions where 0, or one of the k indices, is largest.

    They are softmax(3 [0, indices]), so the borders sharpen as the loadings grow.
    """
    logits = 3 * np.vstack([np.zeros(len(indices)), indices.T])
    odds = np.exp(np.maximum(logits - logits.max(axis=0), -50))
    return (odds / odds.sum(axis=0)).T


def _planes(indices: Floats, columns: Floats) -> Floats:
    return row_products(_regions(indices)[:, 1:], columns)


def _broken_line(index: Floats, columns: Floats) -> Floats:
    return np.hstack([index, _planes(index, with_ones(index))])


def _cosine_series(index: Floats, columns: Floats) -> Floats:
    return np.hstack([index, cosines(index[:, 0], 9)[:, 1:]])


@dataclass
class IndexFit:
    """A link of indices, fitted beside the span to the targets' best explained combination."""

    span: Span
    targets: Floats  # from `Span.standardized_remainder`
    link: Callable[[Floats, Floats], Floats]  # a basis, from the indices and the columns
    factors: Ints  # of the monomials, the constant first
    columns: Floats  # their values
    loadings: Floats

    def __post_init__(self) -> None:
        is_used = self.loadings.any(axis=1) | (self.link is _planes)
        self.active = np.union1d(0, np.flatnonzero(is_used))
        self.basis = self.span.remainder(self.link(self.columns @ self.loadings, self.columns))
        heights = solve(self.basis, self.targets)
        explained = self.targets.T @ self.basis @ heights
        (*_, self.gain), mixings = np.linalg.eigh(explained)
        self.gains, self.heights = explained.diagonal(), heights @ mixings[:, -1]
        self.residuals = self.targets @ mixings[:, -1] - self.basis @ self.heights

    def surplus(self, charge: int = 2) -> float:
        """The fit's `surpluses`. A loading costs `charge` df, for its derivative and the search."""
        df = self.basis.shape[1] + charge * np.count_nonzero(self.loadings)
        return float(surpluses(self.gains, df, 6, self.span.residual_df))

    def _slopes(self, indices: Floats, columns: Floats, step: float = 1e-5) -> Floats:
        shifts = step * np.eye(indices.shape[1] + 1, indices.shape[1], -1)
        here, *shifted = (self.link(indices + shift, columns) @ self.heights for shift in shifts)
        return (np.array(shifted) - here).T / step

    def index(self, z: Floats) -> Floats:
        """The first index at these z, standardised."""
        (first,) = _standardized(self.columns, self.loadings[:, [0]], self.span.weights)
        return monomials(z, self.factors[self.active]) @ first[self.active]

    def terms(self, z: Floats) -> Floats:
        """The link's basis at z, and the fit's derivatives in the loadings.

        With those in the regression, errors in the loadings have no first-order effect.
        """
        columns = monomials(z, self.factors[self.active])
        at = columns @ self.loadings[self.active], columns
        return np.hstack([self.link(*at), row_products(columns, self._slopes(*at))])

    def _tangents(self) -> tuple[Ints, Floats]:
        """The active columns, perhaps with one more, and the derivatives in their loadings."""
        span, columns, active = self.span, self.columns, self.active
        slopes = self._slopes(columns @ self.loadings, columns)
        tangents = span.remainder(row_products(columns[:, active], slopes))
        if len(active) >= min(_MOST_LOADINGS, len(self.factors)):
            return active, tangents
        derivatives = slopes * span.roots * columns
        scores = (self.residuals @ derivatives) ** 2 / (
            np.einsum("ij,ij->j", derivatives, derivatives) + 1e-9
        )
        shortlist, fitted = np.argsort(-scores)[:_SHORTLIST], np.hstack([tangents, self.basis])
        candidates = span.remainder(slopes * columns[:, shortlist])
        new = forward_selection(
            candidates, self.targets, fitted, span.residual_df, 1 / len(scores), 1
        )
        return np.append(active, shortlist[new]), np.hstack([tangents, candidates[:, new]])

    def refined(self) -> "IndexFit":
        """The fit after Levenberg-Marquardt steps in the loadings."""
        fit, damping = self, 1e-3
        for _ in range(_MOST_STEPS):
            (active, tangents), before = fit._tangents(), fit
            while fit is before and damping < 100:
                step = solve(np.hstack([tangents, fit.basis]), fit.residuals, damping)
                loadings = fit.loadings.copy()
                loadings[active] += step[: tangents.shape[1]].reshape(len(active), -1)
                fit = max(fit, replace(fit, loadings=loadings), key=lambda each: each.gain)
                damping *= 10 if fit is before else 0.1
            if fit.gain - before.gain <= _TOLERANCE * np.mean(fit.residuals**2):
                break
        return fit

    def softened(self) -> "IndexFit":
        """The fit with smaller loadings, as misplaced rows have no gradient at a sharp border."""
        spread = (self.columns @ self.loadings).std(axis=0).max()
        return replace(self, loadings=self.loadings / max(1, spread / 2))

    def splits(self) -> Iterator["IndexFit"]:
        """The fits that cut one region in two, along one of the `_axes` of its residuals."""
        left, weights = self.residuals / self.span.roots[:, 0], self.span.weights
        for k, inside in enumerate(_regions(self.columns @ self.loadings).T):
            for axis in _axes(self.columns, left, inside * weights + 1e-9):
                loadings = np.hstack([0 * axis, self.loadings, axis])
                loadings[:, [k]] -= axis / 2
                loadings[:, -1] += loadings[:, k]
                yield replace(self, loadings=loadings[:, 1:] - loadings[:, :1])


def _standardized(columns: Floats, loadings: Floats, weights: Floats) -> list[Floats]:
    """Each column of loadings, for an index with mean 0, variance 1 and a skew to the right."""
    loadings[0] -= mean(columns @ loadings, weights)
    second, third = (mean((columns @ loadings) ** k, weights) for k in (2, 3))
    scales = np.copysign(np.sqrt(second), third)
    return [loadings[:, [k]] / scales[k] for k in np.flatnonzero(second > 1e-12)]


def _axes(columns: Floats, target: Floats, weights: Floats) -> list[Floats]:
    """The least-squares slope, and the two leading principal Hessian directions."""
    rows = columns * (roots := np.sqrt(weights))[:, None]
    slope = solve(rows, target * roots)
    values, vectors = np.linalg.eig(solve(rows, rows * (target - columns @ slope)[:, None]))
    leading = vectors.real[:, np.argsort(-np.abs(values))[:2]]
    return _standardized(columns, np.column_stack([slope, leading]), weights)


def pursue(span: Span, z: Floats, among: Ints, targets: Floats) -> IndexFit | None:
    """The best significant fit on these columns of z."""
    plain, residuals = Span(span.weights, span.strata), span.standardized_remainder(targets)
    columns = monomials(z, factors := monomial_factors(among))
    degrees, centred, m = (factors >= 0).sum(axis=1), plain.remainder(columns), len(factors)
    axes, polynomials, fits = list[Floats](), list[Floats](), list[IndexFit]()
    for target in plain.standardized_remainder(targets).T[[0, -1], :, None]:
        axes += _axes(columns[:, degrees <= 1], (target / span.roots)[:, 0], span.weights)
        chosen = forward_selection(centred, target, centred[:, :0], plain.residual_df, 1 / m)
        whole = np.eye(m)[:, chosen] @ solve(centred[:, chosen], target)
        parts = whole * np.transpose([degrees > 0, degrees == 2, degrees == 3])
        polynomials += _standardized(columns, parts, span.weights)
    for link, starts in (
        (_planes, axes),
        (_broken_line, polynomials),
        (_cosine_series, polynomials),
    ):
        some = degrees <= (1 if link is _planes else 3)
        model = span, residuals, link, factors[some], columns[:, some]
        candidates = [IndexFit(*model, start) for start in starts]
        if (
            candidates
            and (start := max(candidates, key=lambda each: each.gain)).surplus(charge=0) > 0
        ):
            fits.append(start.refined())
            while link is _planes and fits[-1].loadings.size < _MOST_LOADINGS:
                fits.append(max(fits[-1].softened().splits(), key=lambda each: each.gain).refined())
                if fits[-1].surplus() < fits[-2].surplus():
                    break
    if not fits or (best := max(fits, key=IndexFit.surplus)).surplus() <= 0:
        return None
    return max(best, best.softened().refined(), key=lambda each: each.gain)
