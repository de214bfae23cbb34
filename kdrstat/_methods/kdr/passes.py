"""From the fit to a sample to that of a table in partitions, by a few passes over its rows.

A pass sums the efficient score: the slope times the residual, times the part of x that the scores
do not predict. Errors in those two regressions have no first-order effect on it, so they can come
from the pass before.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats, row_blocks, row_products, with_ones
from kdrstat._numerics.descent import updated_inverse
from kdrstat._numerics.gaussian import gaussian_gram
from kdrstat._numerics.ridge import expansion_slopes, landmark_gram
from kdrstat._numerics.subspace import complement, floored_inverse, orthonormal
from kdrstat._numerics.threads import block_sums
from kdrstat._sample.observations import Observations
from kdrstat._sample.partitions import Partitions
from kdrstat._smoothing.linearization import along_slopes
from kdrstat._smoothing.model import KernelModel
from kdrstat._smoothing.regression import Covariates, Regression, gauss_newton

MOST_PASSES = 5
# Noise alone is worth 1/2 for each loading, so this is a step of a fifth of a standard error.
_SETTLED_PER_LOADING = 0.02
_LONGEST_STEP = 0.3


class _Sums(NamedTuple):
    gram: Floats  # of the kernel functions and an intercept
    cross: Floats  # of those with the targets and the rest of x
    squares: float  # of the targets
    score: Floats
    curvature: Floats
    score_products: Floats


@dataclass(frozen=True)
class _Pass:
    model: KernelModel
    outside: Floats
    centres: Floats
    coefficients: Floats  # of the regressions of the targets and of the rest of x
    n_groups: int

    def __call__(self, rows: Observations) -> _Sums:
        model, kernel, d = self.model, self.model.kernel, len(self.model.kernel.widths)
        targets = model.response.factor(rows.response)
        covariates = Covariates.of(rows, model.group_spacing, self.n_groups)
        regression = Regression(model.scaling(rows.x), targets, rows.design, covariates)
        points, r = regression.points(kernel.matrix, kernel.covariate_widths), targets.shape[1]
        observed = np.hstack([targets, regression.x @ self.outside])

        def on_block(block: slice) -> _Sums:
            weights, k = rows.weights[block], gaussian_gram(points[block], self.centres)
            slopes = expansion_slopes(k, points[block], self.centres, self.coefficients[:-1, :r])
            slopes, k = slopes[:, :, :d] / kernel.widths, with_ones(k)
            residuals, remainder = np.hsplit(observed[block] - k @ self.coefficients, [r])
            roots = np.sqrt(weights)[:, None]
            scores = row_products(along_slopes(slopes, residuals), remainder) * roots
            k *= roots
            return _Sums(
                k.T @ k,
                k.T @ (observed[block] * roots),
                weights @ (targets[block] ** 2).sum(axis=1),
                roots[:, 0] @ scores,
                gauss_newton(slopes, remainder, weights),
                scores.T @ scores,
            )

        return _Sums(*block_sums(on_block, row_blocks(len(rows), 1024)))

    def refitted(self, sums: _Sums) -> "_Pass":
        size = sums.gram[-1, -1]
        roughness = scipy.linalg.block_diag(landmark_gram(self.centres), 0)
        system = sums.gram + size * (self.model.kernel.regularization * roughness)
        system.flat[:: len(system) + 1] += 1e-14 * size
        return replace(self, coefficients=np.linalg.solve(system, sums.cross))

    def at(self, axes: Floats) -> "_Pass":
        kernel = self.model.kernel._replace(axes=axes)
        return replace(self, model=replace(self.model, kernel=kernel))


class TableFit(NamedTuple):
    model: KernelModel
    contrast: float
    converged: bool


def descend_on_table(
    model: KernelModel, sample: Observations, table: Partitions, n_moving: int
) -> TableFit:
    """Quasi-Newton steps for the leading axes. The sample's weights add up to the table's."""
    regression, kernel = replace(model.regression(sample, "lowrank"), precision=1e-3), model.kernel
    outside, centres = complement(kernel.axes), regression.ridge(kernel).centres
    (_, k), r = outside.shape, regression.targets.shape[1]
    n_groups = 0 if sample.groups is None else int(sample.groups.max()) + 1
    work = _Pass(model, outside, centres, np.zeros((len(centres) + 1, r + k)), n_groups)
    work, moving = work.refitted(work(sample)), slice(n_moving * k)
    penalty = outside.T * (kernel.shrinkage * regression.variation * regression.squared_lengths)
    axes, last = kernel.axes.copy(), None
    for _ in range(MOST_PASSES):
        sums = _Sums(*table.summed(work))
        work, size = work.refitted(sums), sums.gram[-1, -1]
        value = sums.squares - np.vdot(sums.cross[:, :r], work.coefficients[:, :r])
        gradient = ((penalty @ axes).T.ravel() - sums.score)[moving]
        if last is None:
            prior = np.kron(np.eye(n_moving), penalty @ outside)
            inverse = floored_inverse(sums.curvature[moving, moving] + prior)
        else:
            inverse = updated_inverse(inverse, last[0], gradient - last[1], last[1])
        step = -inverse @ gradient
        converged = -(step @ gradient) * size <= 2 * value * _SETTLED_PER_LOADING * len(step)
        step /= max(1.0, float(np.linalg.norm(step)) / _LONGEST_STEP)
        axes[:, :n_moving] += outside @ step.reshape(n_moving, k).T
        work, last = work.at(axes.copy()), (step, gradient)
        if converged:
            break
    bread = np.kron(np.eye(axes.shape[1]), outside) @ floored_inverse(sums.curvature)
    found = replace(
        work.at(orthonormal(axes)).model, covariance=bread @ sums.score_products @ bread.T
    )
    return TableFit(found, float(value / (size * kernel.regularization)), bool(converged))
