"""A test that x and y are independent given z, from residuals of kernel regressions on z."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._methods.model import TestRow
from kdrstat._methods.registry import GENERAL_REDUCTION
from kdrstat._numerics.arrays import Floats, Ints, row_products
from kdrstat._numerics.chisquare import mean_zero_test
from kdrstat._numerics.moments import centred, mid_ranks, standard_deviations
from kdrstat._numerics.ridge import Ridge
from kdrstat._numerics.whitening import principal_axes, whitening
from kdrstat._sample.observations import Observations
from kdrstat._sample.ordering import row_keys
from kdrstat._sample.responses import Numeric
from kdrstat._smoothing.minimize import minimize_contrast
from kdrstat._smoothing.predictability import broad_targets
from kdrstat._smoothing.regression import KernelParameters, group_coordinates

_MOST_FEATURES = 16
_MOST_TERM_ROWS = 20_000
_ROWS_PER_CELL = 8
_MOST_DIRECTIONS = 3
_CURVE_DEGREE, _MOST_CURVES = 7, 80


class ConditionalTest(NamedTuple):
    statistic: float
    pvalue: float
    smoothers: list[str]  # for x, then y


class _CellMeans:
    """The exact regression on a z that takes few values."""

    def __init__(self, cells: np.ndarray, weights: Floats) -> None:
        self.cells, self.weights, self.sizes = cells, weights, np.bincount(cells, weights)
        self.leverages = weights / self.sizes[cells]

    def residualize(self, columns: Floats) -> Floats:
        sums = np.column_stack([np.bincount(self.cells, self.weights * c) for c in columns.T])
        return columns - (sums / self.sizes[:, None])[self.cells]


class _PartialSpline:
    """A kernel regression on a few directions, fitted jointly with a curve in each column of z."""

    def __init__(self, ridge: Ridge, curves: Floats) -> None:
        self.ridge, self.weights = ridge, ridge.weights[:, None]
        self.curves = ridge.residualize(curves)
        normal = curves.T @ (self.weights * self.curves)
        self.inverse = np.linalg.inv(normal + 1e-3 * np.eye(len(normal)))
        added = ((self.curves @ self.inverse) * self.curves).sum(axis=1) * ridge.weights
        self.leverages = ridge.leverages + added

    def residualize(self, columns: Floats) -> Floats:
        coefficients = self.inverse @ (self.curves.T @ (self.weights * columns))
        return self.ridge.residualize(columns) - self.curves @ coefficients


def _additive_basis(z: Floats, weights: Floats) -> Floats:
    """Each column and polynomials in its bounded image, as many as the rows can afford."""
    n, p = z.shape
    degree = min(_CURVE_DEGREE, n // (6 * max(p, 1)) - 1, _MOST_CURVES // max(p, 1))
    z = _standardized(z, weights)
    angles = np.arccos(np.tanh(z / 2.5))
    basis = np.hstack([z, *(np.cos(k * angles) for k in range(1, degree + 1))])
    return whitening(basis, weights)(basis)[:, -(n // 4) :]


def _reduced_smoother(side: Observations) -> tuple[Ridge, str]:
    """The side's kernel regression on as few KDR directions of z as it needs."""
    part = side.subsample(int(np.clip(len(side) // 6, 400, 4000)))
    p = whitening(part.x, part.weights).matrix.shape[1]
    for d in range(min(p, 2), min(p, _MOST_DIRECTIONS) + 1):
        model = GENERAL_REDUCTION.fit(part, d, rough=True).smoother(part)
        if model.supported < d:
            break
    kernel, regression = model.kernel, model.regression(side)
    if len(part) < len(side) and d < p:
        kernel = minimize_contrast(regression, kernel, tolerance=2, max_steps=3).kernel
    # Bias is what spoils the level, and the tested features bend more than those that were tuned
    # for. So the smoother is rougher than is best for prediction, the more so with many rows.
    widest = np.where(np.arange(d) < model.supported, 5 * side.size**-0.12, np.inf)
    penalty = np.clip(kernel.regularization * part.size / 2, 1e-9 * side.size, 0.5)
    kernel = KernelParameters(kernel.axes, np.minimum(kernel.widths, widest), penalty / side.size)
    widths = ", ".join(f"{width:.3g}" for width in kernel.widths)
    text = f"a Gaussian kernel of width {widths} on {d} of {p} directions, with additive curves"
    return regression.ridge(kernel), text


def _standardized(columns: Floats, weights: Floats) -> Floats:
    columns = centred(columns, weights)
    return columns / (standard_deviations(columns, weights) + 1e-100)


def _normal_scores(values: Floats, weights: Floats) -> Floats:
    return np.column_stack([scipy.special.ndtri(mid_ranks(column, weights)) for column in values.T])


def _features(
    side: Observations, smoother: _PartialSpline | _CellMeans
) -> list[tuple[float, Floats]]:
    """Blocks of functions of the side and z, each with its weight in the statistic."""
    weights, broad = side.weights, broad_targets(side)
    if not (y := side.response.numbers).size:
        return [(1.0, broad)]
    # The scale on which the noise is most nearly additive: the values or their normal scores.
    scales = [_standardized(m, weights) for m in (y, _normal_scores(y, weights))]
    plain, ranked = (smoother.residualize(m) for m in scales)
    kurtoses = [weights @ r**4 / (weights @ r**2 + 1e-100) ** 2 for r in (plain, ranked)]
    noise = np.where(kurtoses[0] < kurtoses[1], plain, ranked)
    location = np.tanh(_standardized(noise, weights) / 2.5)
    spread = np.abs(np.tanh(_standardized(noise, weights) / 1.5))
    count = 3 * y.shape[1] + (4 if side.response.n_classes else 0)
    return [
        (1.0, location),
        (0.6, spread),
        (1.0 if side.response.n_classes else 0.3, broad[:, :count]),
    ]


def conditional_test(x: Observations, y: Observations) -> ConditionalTest:
    """Each argument holds one side as its response, and z as its predictors."""
    weights, cells = x.weights, np.unique(row_keys(x.x), return_inverse=True)[1]
    smoothers: list[_PartialSpline | _CellMeans]
    if _ROWS_PER_CELL * (cells.max() + 1) <= x.size:
        smoothers = [_CellMeans(cells, weights)] * 2
        texts = [f"the means of {cells.max() + 1} cells"] * 2
    else:
        curves, fits = _additive_basis(x.x, weights), [_reduced_smoother(x), _reduced_smoother(y)]
        smoothers, texts = (
            [_PartialSpline(fit[0], curves) for fit in fits],
            [fit[1] for fit in fits],
        )

    def residuals(side: Observations, own: int) -> Floats:
        blocks = []
        for weight, block in _features(side, smoothers[own]):
            # Either side's smoother would do if it were right, so both are applied.
            left = smoothers[1 - own].residualize(smoothers[own].residualize(block))
            # A feature that z determines leaves only the smoother's own error.
            noise = weights @ left**2 + 1e-4 * weights @ centred(block, weights) ** 2
            blocks.append(weight * left / np.sqrt(noise.mean() + 1e-100))
        joined = np.hstack(blocks)
        return (
            joined
            @ principal_axes(joined, weights, np.ones(joined.shape[1]))[1][:, -_MOST_FEATURES:]
        )

    leverages = np.maximum(smoothers[0].leverages, smoothers[1].leverages)
    products = row_products(residuals(x, 0), residuals(y, 1))
    return ConditionalTest(
        *mean_zero_test(*x.design.units(products), x.design.unit_leverages(leverages)), texts
    )


def principal_coordinates(factor: Floats) -> Floats:
    """A kernel's leading principal components, as predictors that stand for its objects."""
    variances, axes = principal_axes(factor, np.ones(len(factor)), np.ones(factor.shape[1]))
    return factor @ axes[:, variances > 1e-4 * variances.max()][:, -_MOST_FEATURES:]


def term_test(data: Observations, columns: Ints) -> TestRow:
    """That the response is independent of these columns of x, given the others and any groups."""
    data = data.validation_sample(_MOST_TERM_ROWS)
    others = np.hstack([np.delete(data.x, columns, axis=1), group_coordinates(data)])
    response = replace(data.with_predictors(others), groups=None)
    result = conditional_test(replace(response, response=Numeric.of(data.x[:, columns])), response)
    return {"statistic": result.statistic, "pvalue": result.pvalue}
