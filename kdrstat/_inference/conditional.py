"""A test that x and y are independent given z, from residuals of kernel regressions on z."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from kdrstat._methods.kdr.minimize import minimize_contrast
from kdrstat._methods.kdr.response import broad_response
from kdrstat._methods.kdr.selection import Settings, select_kernels
from kdrstat._methods.records import Observations, TestRow
from kdrstat._methods.rows import informative, row_keys, subsample
from kdrstat._methods.kdr.regression import group_coordinates
from kdrstat._numerics.arrays import Floats, Ints, row_products
from kdrstat._numerics.chisquare import mean_zero_test
from kdrstat._numerics.moments import centred, mid_ranks, standard_deviations
from kdrstat._numerics.ridge import Ridge
from kdrstat._numerics.subspace import orthonormal
from kdrstat._numerics.whitening import principal_axes, whitening

_MOST_FEATURES = 16
_MOST_TERM_ROWS = 20_000
_ROWS_PER_CELL = 8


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


def _reduced_smoother(side: Observations) -> tuple[Ridge, str]:
    """The side's kernel regression on as few KDR directions of z as it needs."""
    part = subsample(side, int(np.clip(len(side) // 4, 500, 8000)))
    p = whitening(part.x, part.weights).matrix.shape[1]
    for d in range(min(p, 2), min(p, 4) + 1):
        model = select_kernels(part, d, Settings()).model
        if model.supported < d:
            break
    # Bias is what spoils the level, so the smoother is rougher than is best for prediction.
    ridge = model.projection.regularization * len(part) / len(side) / UNDER
    kernel = model.projection._replace(regularization=max(ridge, 1e-9))
    regression = model.regression(side)
    if len(part) < len(side) and d < p:
        kernel = minimize_contrast(regression, kernel, tolerance=0.5, max_steps=5).projection
    widths = ", ".join(f"{width:.3g}" for width in kernel.widths)
    text = f"Gaussian kernel of width {widths} on {d} of {p} directions"
    return regression.ridge(kernel), text


UNDER = 2
WTS = (1, 0.6, 0.3)


def _standardized(columns: Floats, weights: Floats) -> Floats:
    columns = centred(columns, weights)
    return columns / (standard_deviations(columns, weights) + 1e-100)


def _normal_scores(values: Floats, weights: Floats) -> Floats:
    return np.column_stack([ndtri(mid_ranks(column, weights)) for column in values.T])


def _features(side: Observations, smoother: Ridge | _CellMeans) -> list[tuple[float, Floats]]:
    """Blocks of functions of the side and z, each with its weight in the statistic."""
    weights, broad = side.weights, broad_response(side).targets(side)
    if side.features is not None or not side.y.size:
        return [(1.0, broad)]
    # The scale on which the noise is most nearly additive: the values or their normal scores.
    scales = [_standardized(m, weights) for m in (side.y, _normal_scores(side.y, weights))]
    plain, ranked = (smoother.residualize(m) for m in scales)
    kurtoses = [weights @ r**4 / (weights @ r**2 + 1e-100) ** 2 for r in (plain, ranked)]
    noise = np.where(kurtoses[0] < kurtoses[1], plain, ranked)
    location = np.tanh(_standardized(noise, weights) / 2.5)
    spread = np.abs(np.tanh(_standardized(noise, weights) / 1.5))
    count = 3 * side.y.shape[1] + (0 if side.classes is None else 4)
    return [
        (WTS[0], location),
        (WTS[1], spread),
        (WTS[2] if side.classes is None else 1.0, broad[:, :count]),
    ]


def conditional_test(x: Observations, y: Observations) -> ConditionalTest:
    """Each argument holds one side as its response, and z as its predictors."""
    weights, roots = x.weights, np.sqrt(x.weights)[:, None]
    cells = np.unique(row_keys(x.x), return_inverse=True)[1]
    smoothers: list[Ridge | _CellMeans]
    if _ROWS_PER_CELL * (cells.max() + 1) <= weights.sum():
        smoothers = [_CellMeans(cells, weights)] * 2
        texts, linear = [f"means within {cells.max() + 1} cells"] * 2, x.x[:, :0]
    else:
        (on_x, x_text), (on_y, y_text) = _reduced_smoother(x), _reduced_smoother(y)
        smoothers, texts, linear = [on_x, on_y], [x_text, y_text], whitening(x.x, weights)(x.x)
    linear = orthonormal(linear[:, ::-1][:, : len(x) // 4] * roots)

    def residuals(side: Observations, own: int) -> Floats:
        blocks = []
        for weight, block in _features(side, smoothers[own]):
            left = smoothers[1 - own].residualize(smoothers[own].residualize(block))
            left -= linear @ (linear.T @ (left * roots)) / roots
            # A feature that z determines leaves only the smoother's own error.
            noise = weights @ left**2 + 1e-4 * weights @ centred(block, weights) ** 2
            blocks.append(weight * left / np.sqrt(noise.mean() + 1e-100))
        joined = np.hstack(blocks)
        return (
            joined
            @ principal_axes(joined, weights, np.ones(joined.shape[1]))[1][:, -_MOST_FEATURES:]
        )

    leverages = np.maximum(*(smoother.leverages for smoother in smoothers)) + (linear**2).sum(
        axis=1
    )
    products = row_products(residuals(x, 0), residuals(y, 1))
    return ConditionalTest(
        *mean_zero_test(products, weights, leverages / np.maximum(weights, 1)), texts
    )


def principal_coordinates(factor: Floats) -> Floats:
    """A kernel's leading principal components, as predictors that stand for its objects."""
    variances, axes = principal_axes(factor, np.ones(len(factor)), np.ones(factor.shape[1]))
    return factor @ axes[:, variances > 1e-4 * variances.max()][:, -_MOST_FEATURES:]


def term_test(data: Observations, columns: Ints) -> TestRow:
    """That the response is independent of these columns of x, given the others and any groups."""
    data = informative(data, _MOST_TERM_ROWS)
    others = np.hstack([np.delete(data.x, columns, axis=1), group_coordinates(data)])
    response = replace(data, x=others, groups=None)
    result = conditional_test(Observations(others, data.x[:, columns], data.weights), response)
    return {"statistic": result.statistic, "pvalue": result.pvalue}
