"""The linear baselines, on standardised predictors: ridge regression and partial least squares."""

from dataclasses import replace

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._families.classes import Multinomial
from kdrstat._methods.candidate import check_cost, response_width
from kdrstat._methods.model import Model, StraightModel
from kdrstat._numerics.arrays import Floats, one_hot
from kdrstat._numerics.moments import centred
from kdrstat._numerics.whitening import column_scales, principal_axes
from kdrstat._smoothing.kernel_regression import KernelBasis, LinkPrior
from kdrstat._smoothing.loading_step import LEAST_GAIN
from kdrstat._smoothing.smooth import Smooth, newton
from kdrstat.exceptions import KdrstatError

_PENALTIES = 10.0 ** np.arange(-9, 3.1, 0.25)
_LOGISTIC_PENALTIES = 10.0 ** np.arange(1, -7, -0.75)
_EXHAUSTED = 1e-10


def _standardized(data: Observations) -> tuple[Floats, Floats, Floats]:
    """The predictors, their scales, and the numbers and class indicators of the response."""
    response, weights = data.response, data.weights
    y: list[Floats] = [response.values / column_scales(response.values, weights)]
    y += [one_hot(response.codes)] if response.n_classes else []
    scales = column_scales(data.x, weights)
    return centred(data.x, weights) / scales, scales[:, None], centred(np.hstack(y), weights)


def check_request(data: Observations, d: int) -> None:
    (n, p), r = data.x.shape, response_width(data)
    work = 4 * n * p * (min(n, p) + r * (d + len(_PENALTIES)))
    work += len(_LOGISTIC_PENALTIES) * n * min(n, p) ** 2 * data.response.n_classes
    check_cost("a linear method", data, 4 * n * r + 3 * min(n, p) ** 2, work)


def most_directions(data: Observations) -> tuple[int, str]:
    count = data.response.values.shape[1] + len(np.unique(data.response.codes)) - 1
    return count, f"ridge regression has {count} direction{'s' if count > 1 else ''} here"


def _least_squares(
    data: Observations, components: Floats, variances: Floats, y: Floats
) -> tuple[Floats, float]:
    """The slopes, and the penalty that has the least leave-one-out error."""
    shares = data.weights / data.size
    moments, squares = components.T @ (shares[:, None] * y), components**2
    # Of a cell in a table of counts, one copy is left out.
    draw = data.design.validation_sample(None)
    left_out = shares / (np.bincount(draw.rows) if draw else 1)

    def left_out_error(penalty: float) -> float:
        leverages = left_out * (1 + squares @ (1 / (variances + penalty)))
        residuals = y - components @ (moments / (variances + penalty)[:, None])
        return float(shares @ ((residuals**2).sum(axis=1) / (1 - leverages).clip(1e-8) ** 2))

    penalty = float(min(_PENALTIES, key=left_out_error))
    return moments / (variances + penalty)[:, None], penalty


def _logistic(data: Observations, components: Floats) -> tuple[Floats, float]:
    """The slopes, and the penalty that has the greatest marginal likelihood."""
    family, k = Multinomial.of(data), components.shape[1]
    rows = family.rows(replace(data, groups=None))

    def fitted(penalty: float, eta: Floats | None) -> Smooth:
        kernel = LinkPrior(np.eye(k), np.empty(0), 1 / (penalty * data.size), 0.0)
        return newton(KernelBasis(components, kernel), rows, family, eta)

    best = found = fitted(_LOGISTIC_PENALTIES[0], None)
    for penalty in _LOGISTIC_PENALTIES[1:]:
        found = fitted(penalty, found.eta)
        if (gain := found.gain_over(best)) < -LEAST_GAIN:
            break
        best = found if gain > 0 else best
    return best.surface.slopes, float(1 / (best.kernel.linear * data.size))


def ridge(data: Observations, d: int) -> Model:
    """Logistic for classes. The directions span the linear predictors."""
    x, scales, y = _standardized(data)
    variances, axes = principal_axes(x, data.weights, np.ones(x.shape[1]))
    if data.response.values.size or not len(variances):
        slopes, penalty = _least_squares(data, x @ axes, variances, y)
    else:
        slopes, penalty = _logistic(data, x @ axes)
    _, sizes, right_vectors = np.linalg.svd(
        slopes * np.sqrt(variances)[:, None], full_matrices=False
    )
    if len(sizes) < d or not sizes[d - 1] > _EXHAUSTED:
        raise KdrstatError(f"The fitted values span fewer than {d} directions. Lower d.")
    return StraightModel(axes @ slopes @ right_vectors[:d].T / scales, {"regularization": penalty})


def partial_least_squares(data: Observations, d: int) -> Model:
    """Each direction has the most covariance with what the earlier scores leave of the response."""
    x, scales, y = _standardized(data)
    roots = np.sqrt(data.weights / data.size)[:, None]
    x, y, basis = x * roots, y * roots, np.empty((x.shape[1], 0))
    for _ in range(d):
        residuals = y - x @ basis @ np.linalg.lstsq(x @ basis, y)[0]
        directions, sizes, _ = np.linalg.svd(x.T @ residuals, full_matrices=False)
        if not sizes[0] > _EXHAUSTED:
            raise KdrstatError(f"PLS finds only {basis.shape[1]} directions here. Lower d.")
        basis = np.hstack([basis, directions[:, :1]])
    return Model(basis / scales)
