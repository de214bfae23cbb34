"""Gradient-based kernel dimension reduction (Fukumizu and Leng 2014)."""

from dataclasses import replace
from itertools import product

import numpy as np

from kdrstat._checks import refuse_beyond_limits
from kdrstat._data.observations import Observations
from kdrstat._data.response_kernels import GaussianKernel
from kdrstat._families.feature_regression import signal_to_noise
from kdrstat._methods.candidate import from_spectrum, ordered_eigen, response_width
from kdrstat._methods.model import Model, whitened_scores
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.gaussian import gaussian_gram, median_distance
from kdrstat._numerics.moments import centred
from kdrstat._numerics.ridge import inverse_root
from kdrstat._numerics.whitening import bandwidth_units
from kdrstat._row_caps import GKDR_TUNING_ROWS
from kdrstat._runtime.progress import advance
from kdrstat._smoothing.kernel_regression import KernelBasis, LinkPrior, Regression

_MOST_SETTINGS = 12  # on the grid of widths and regularizations


def _response_factor(data: Observations, width: float | None, tolerance: float) -> Floats:
    if fixed := data.response.fixed_features():
        return fixed.factor(data.response)
    kernel = GaussianKernel(np.full(data.response.values.shape[1], width))
    return kernel.cholesky(data.response, tolerance, len(data))[0]


def candidate(data: Observations, factor: Floats, width: float, regularization: float) -> Floats:
    """The mean outer product of the gradients of the regression of `factor` on x."""
    x, weights = data.x / width, data.weights
    gram = gaussian_gram(x, x)
    root = inverse_root(gram + np.diag(weights.sum() * max(regularization, 1e-13) / weights))
    total = np.zeros((x.shape[1], x.shape[1]))
    for coefficients in (root.T @ (root @ factor)).T:
        slopes = (
            2 / width * (gram @ (coefficients[:, None] * x) - (gram @ coefficients)[:, None] * x)
        )
        total += slopes.T @ (weights[:, None] * slopes)
        advance()
    return total / weights.sum()


def _best_settings(data: Observations, d: int, choices: list[list]) -> tuple:
    """The widths and regularization whose directions best predict the response's features."""
    targets = data.response.broad_features(data.weights).factor(data.response)
    kernel = LinkPrior(np.eye(d) / 2, np.empty(0), 3.0, 3.0)
    factors = {width: _response_factor(data, width, 1e-4) for width in choices[1]}

    def merit(settings: tuple) -> float:
        width, response_width, regularization = settings
        vectors = ordered_eigen(candidate(data, factors[response_width], width, regularization))[1]
        features = KernelBasis(whitened_scores(data, vectors[:, :d])(data.x), kernel)
        ratios = signal_to_noise(Regression(features, data.weights[:, None]), targets)[0]
        return float(np.log1p(ratios.clip(0)).sum())

    return max(product(*choices), key=merit)


def check_request(data: Observations, d: int, **options: object) -> None:
    (n, p), r = data.x.shape, response_width(data)
    refuse_beyond_limits(
        f"gKDR on {n:,} rows",
        6 * n**2 + 4 * p**2,
        n**3 + 2 * r * n * p * (n + p) + 10 * _MOST_SETTINGS * p**3,
        "Use kdr(), or fewer rows or predictors.",
    )


def fit(
    data: Observations,
    d: int,
    bandwidth: float | None = None,
    response_bandwidth: float | None = None,
    regularization: float | None = None,
    standardize: bool = True,
) -> Model:
    units, y_units = (
        bandwidth_units(m, data.weights, standardize) for m in (data.x, data.response.values)
    )
    data = replace(
        data, x=centred(data.x, data.weights) / units, response=data.response.rescaled(y_units)
    )

    def widths(fixed: float | None, points: Floats, multiples: tuple[float, ...]) -> list:
        return [fixed] if fixed else (median_distance(points) * np.array(multiples)).tolist()

    choices: list[list] = [
        widths(bandwidth, data.x, (0.7, 1.4, 2.8)),
        [None]
        if data.response.fixed_features()
        else widths(response_bandwidth, data.response.values, (0.7, 2.8)),
        [regularization] if regularization else [1e-5, 1e-3],
    ]
    if any(len(values) > 1 for values in choices):
        choices = [
            [best] for best in _best_settings(data.validation_sample(GKDR_TUNING_ROWS), d, choices)
        ]
    (width,), (response_width,), (ridge,) = choices
    matrix = candidate(data, _response_factor(data, response_width, 1e-15), width, ridge)
    return from_spectrum(
        *ordered_eigen(matrix),
        np.diag(1 / units),
        d,
        bandwidth=width,
        regularization=ridge,
        **({"response_bandwidth": response_width} if response_width else {}),
    )
