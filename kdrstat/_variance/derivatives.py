"""Loadings as weighted averages of the regression's derivatives.

If an outcome depends on x through B'x, its gradient at row i is B s_i, where s_i are its slopes in
the scores. So the weighted regression of the gradients on the slopes estimates B:

    sum(w_i gradient_i s_i') M^-1,    M = sum(w_i s_i s_i'),

with sums over the rows and the outcomes, and w the working precisions. Under a straight link it is
the vector of `lm`'s or `glm`'s slopes, scaled to the fitted direction.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, row_blocks
from kdrstat._runtime.caching import cached_property
from kdrstat._variance.covariance import Covariance
from kdrstat._variance.estimates import Estimates
from kdrstat._variance.linearized_fit import LinearizedFit
from kdrstat._variance.prior_variances import RidgeFactors
from kdrstat._variance.regression import JacobianRegression, LinearEstimates

_BLOCK_ENTRIES = 2**20


def blocks_for(fit: LinearizedFit, count: int, each: int) -> Iterator[slice]:
    """Slices of `count` sets of `each` estimates, whose weights are small enough to hold."""
    entries = sum(sum(own.columns.shape) for own in fit.regressions) * each
    return row_blocks(count, 1 + _BLOCK_ENTRIES // max(entries, 1))


class LinkSlopes(NamedTuple):
    """How one regression's fitted link depends on the scores."""

    steps: Floats  # (d, p): the regression of x on the scores, given the covariates
    total: Floats  # (n, d): the link's slopes along those steps
    of_kernel: Floats  # (n, d): the slopes that multiply a change in the loadings
    amplitude: Floats  # (q,): the gradient of the link's size, relative to the fitted one

    @classmethod
    def of(cls, regression: JacobianRegression) -> "LinkSlopes":
        jacobian, points, theta = regression.jacobian, regression.points, regression.coefficients
        line, kernel, columns = jacobian.line_columns, jacobian.kernel_columns, regression.columns
        roots, d = (
            np.sqrt(regression.design.weights * regression.precisions),
            points.scores.shape[1],
        )
        given = RidgeFactors.of(columns[:, : line.start], regression.spreads[: line.start])
        scores = given.residuals(points.scores * roots[:, None])
        steps = np.linalg.pinv(scores, rcond=1e-6) * roots @ points.x
        gram, scaled = jacobian.features.gram(points)
        after, before = (
            jacobian.features.slopes(gram, scaled, c[kernel]) for c in (theta, jacobian.fitted)
        )
        changes = (
            theta[kernel.stop :].reshape(d, len(jacobian.loaded)) @ steps[:, jacobian.loaded].T
        )
        straight = steps[:, jacobian.line] @ theta[line]
        size = (scores @ straight + given.residuals(columns[:, kernel] @ theta[kernel])) @ columns
        return cls(
            steps, after + before @ changes + straight, before, size / (size @ theta + 1e-300)
        )


class AverageDerivatives(NamedTuple):
    """c weighted sums of one regression's derivative, along any step in x.

    The rows do not determine a link's slope at a point, as between the values of a factor. So the
    part of a step that moves the scores takes the fitted slopes, times the link's amplitude.
    """

    regression: JacobianRegression
    slopes: LinkSlopes
    totals: Floats  # (c,) of the weights
    along_scores: Floats  # (c, d): the weighted sums of the `total` slopes
    along_changes: Floats  # (c, d): and of those `of_kernel`

    @classmethod
    def of(
        cls, regression: JacobianRegression, slopes: LinkSlopes, weights: Floats
    ) -> "AverageDerivatives":
        sums = weights.sum(axis=0), weights.T @ slopes.total, weights.T @ slopes.of_kernel
        return cls(regression, slopes, *sums)

    def along(self, steps: Floats, basis: Floats) -> LinearEstimates:
        """For steps (m, p) in the standardised x, m * c estimates. The sums vary fastest."""
        jacobian, moves = self.regression.jacobian, steps @ basis
        rest = steps - moves @ self.slopes.steps
        gradients = (moves @ self.along_scores.T)[..., None] * self.slopes.amplitude
        gradients[..., jacobian.line_columns] += self.totals[:, None] * rest[:, None, jacobian.line]
        changes = self.along_changes[:, :, None] * rest[:, None, None, jacobian.loaded]
        gradients[..., jacobian.kernel_columns.stop :] += changes.reshape(*gradients.shape[:2], -1)
        return self.regression.estimates(gradients.reshape(-1, gradients.shape[2]))


def information_weights(regression: JacobianRegression) -> Floats:
    return (regression.design.weights * regression.precisions / regression.dispersion)[:, None]


@dataclass(frozen=True)
class LoadingEstimator:
    fit: LinearizedFit

    @cached_property
    def slopes(self) -> list[LinkSlopes]:
        return [LinkSlopes.of(each) for each in self.fit.regressions]

    @cached_property
    def _weighted_slopes(self) -> list[Floats]:
        pairs = zip(self.fit.regressions, self.slopes, strict=True)
        return [each.outcome.share * information_weights(each) * s.total for each, s in pairs]

    @cached_property
    def axes(self) -> tuple[Floats, Floats]:
        """The eigenvalues and eigenvectors of M, the greatest first."""
        pairs = zip(self.slopes, self._weighted_slopes, strict=True)
        total = np.sum([slopes.total.T @ weighted for slopes, weighted in pairs], axis=0)
        sizes, axes = np.linalg.eigh(total)
        return sizes[::-1], axes[:, ::-1]

    def sums(self, mixing: Floats) -> list[AverageDerivatives]:
        """For each outcome, sum(w_i derivative_i s_i') @ mixing."""
        parts = zip(self.fit.regressions, self.slopes, self._weighted_slopes, strict=True)
        return [AverageDerivatives.of(each, s, weighted @ mixing) for each, s, weighted in parts]

    def estimates(self, steps: Iterator[Floats], mixing: Floats) -> Estimates:
        """Of `steps @ B @ mixing`, for blocks (m, p) of steps in the standardised x.

        A random direction has loadings of variance 1 / p. Along an axis where the rows know less
        than that, or that the fit found uninformative, that prior makes up the difference.
        """
        fit, (sizes, axes) = self.fit, self.axes
        sizes = np.where(np.arange(len(sizes)) < max(fit.index.n_informative, 1), sizes, 0)
        inverse = (sizes > 0) / np.maximum(sizes, fit.prior.n_plain)
        sums = self.sums(axes * inverse @ axes.T @ mixing)
        unknown = axes * (1 - sizes * inverse) @ axes.T @ mixing
        covariance = Covariance(fit.design, [each.residuals() for each in fit.regressions])
        found = []
        for block in steps:
            parts = [each.along(block, fit.basis) for each in sums]
            values = sum(each.values for each in parts) + (block @ fit.basis @ unknown).ravel()
            variances = block**2 @ fit.prior.loading_sizes**2
            further = np.outer(variances, (unknown**2).sum(axis=0)).ravel()
            further += sum((each.bias**2).sum(axis=1) for each in parts)
            weights = np.array([each.weights for each in parts])
            found.append(np.array(covariance.estimates(values, weights, further, in_links=True)))
        return Estimates(*np.hstack(found).reshape(4, -1, mixing.shape[1]))
