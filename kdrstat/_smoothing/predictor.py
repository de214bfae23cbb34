"""Kernel regressions on the scores of any method's directions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints, one_hot
from kdrstat._numerics.moments import mean
from kdrstat._numerics.ridge import kernel_expansion
from kdrstat._numerics.whitening import Affine, column_scales, whitening
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.minimize import maximize_likelihood
from kdrstat._smoothing.regression import (
    GROUP_SPACING,
    PENALTY,
    WIDE,
    KernelParameters,
    Regression,
    group_coordinates,
)
from kdrstat._smoothing.tuning import TUNING_ROWS


def whitened_scores(data: Observations, basis: Floats) -> Affine:
    scores = Affine(mean(data.x, data.weights), basis)
    if not basis.size:
        return scores
    return Affine(scores.centre, basis @ whitening(scores(data.x), data.weights).matrix)


def regression_on_scores(data: Observations, basis: Floats) -> Regression:
    """The whitened scores as a regression whose targets are still to be set."""
    scores, empty = whitened_scores(data, basis)(data.x), np.empty((len(data), 0))
    return Regression(scores, empty, data.design, group_coordinates(data))


def tuned_kernel(regression: Regression) -> KernelParameters:
    """The metric and the regularization that suit the targets, on all of the regression's x."""
    d = regression.x.shape[1]
    kernel = KernelParameters(np.eye(d), np.full(d, WIDE), PENALTY / regression.size)
    for _ in range(2 if d else 0):
        kernel = maximize_likelihood(regression, kernel).kernel
    return kernel


class Predictor(NamedTuple):
    """Gives the mean of each numeric response, and the probability of each class."""

    centre: Floats
    matrix: Floats
    centres: Floats
    coefficients: Floats
    intercept: Floats
    group_spacing: float
    least_share: float  # to which the mean of an indicator is raised
    n_means: int

    def __call__(self, x: Floats, groups: Ints | None) -> tuple[Floats, Floats]:
        z = Affine(self.centre, self.matrix)(x)
        if groups is not None:
            z = np.hstack(
                [z, self.group_spacing * one_hot(groups, self.centres.shape[1] - z.shape[1])]
            )
        values = kernel_expansion(z, self.centres, self.coefficients) + self.intercept
        shares = values[:, self.n_means :].clip(self.least_share)
        return values[:, : self.n_means], shares / shares.sum(axis=1, keepdims=True)


def fit_predictor(data: Observations, basis: Floats) -> Predictor | None:
    """None for a response that has neither numbers nor classes to predict."""
    n_classes, y = data.response.n_classes, data.response.numbers
    if not n_classes + y.size:
        return None
    centre, scales = mean(y, data.weights), column_scales(y, data.weights)

    scores, part = whitened_scores(data, basis), data.tuning_sample(TUNING_ROWS)

    def regression(rows: Observations) -> Regression:
        indicators = one_hot(rows.response.codes, n_classes)
        targets = np.hstack([(rows.response.numbers - centre) / scales, indicators])
        return Regression(scores(rows.x), targets, rows.design, group_coordinates(rows))

    tuning = regression(part)
    # Without a floor, separable classes or a noiseless response would be interpolated.
    floor = data.response.prediction_floor * tuning.variation
    kernel = tuned_kernel(replace(tuning, noise_floor=floor))
    kernel = kernel._replace(regularization=kernel.regularization * part.size / data.size)
    ridge = replace(regression(data), precision=1e-3).ridge(kernel)
    units, origin = np.append(scales, np.ones(n_classes)), np.append(centre, np.zeros(n_classes))
    return Predictor(
        scores.centre,
        scores.matrix @ kernel.matrix,
        ridge.centres,
        ridge.coefficients * units,
        ridge.intercept * units + origin,
        GROUP_SPACING,
        1e-6,
        len(centre),
    )
