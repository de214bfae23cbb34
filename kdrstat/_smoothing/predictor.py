"""Means and class probabilities from the scores of any method's directions."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats, Ints, one_hot
from kdrstat._numerics.gaussian import gaussian_gram
from kdrstat._numerics.landmarks import choose_landmarks
from kdrstat._numerics.moments import centred, mean, standard_deviations
from kdrstat._numerics.multinomial import fit_multinomial, softmax
from kdrstat._numerics.ridge import Ridge, inverse_root, kernel_expansion
from kdrstat._numerics.whitening import Affine, column_scales, whitening
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.minimize import maximize_likelihood
from kdrstat._smoothing.regression import (
    GROUP_SPACING,
    PENALTY,
    WIDE,
    Covariates,
    KernelParameters,
    Regression,
)
from kdrstat._smoothing.tuning import TUNING_ROWS

# New scores are held within this many standard deviations of the fitted range.
SCORE_MARGIN = 0.5
# The share of the variation that is taken as noise, lest a perfect fit be interpolated.
_MEAN_FLOOR, _CLASS_FLOOR = 1e-6, 0.1
_LOGISTIC_ROWS, _LOGISTIC_LANDMARKS = 20_000, 60


class Surface(NamedTuple):
    """A linear function of the points, plus Gaussian kernel functions of `points @ matrix`."""

    matrix: Floats
    centres: Floats
    coefficients: Floats
    slopes: Floats
    intercept: Floats

    def __call__(self, points: Floats) -> Floats:
        curved = kernel_expansion(points @ self.matrix, self.centres, self.coefficients)
        return self.intercept + points @ self.slopes + curved


class Predictor(NamedTuple):
    centre: Floats
    matrix: Floats  # from the centred predictors to the scores
    low: Floats
    high: Floats
    group_points: Floats  # a row for each group, whose coordinates precede the covariates
    means: Surface | None
    classes: Surface | None
    least_share: float | None = None  # if `classes` gives probabilities, and not their logarithms

    def points(self, x: Floats, groups: Ints | None, given: Floats) -> Floats:
        scores = Affine(self.centre, self.matrix)(x).clip(self.low, self.high)
        return np.hstack(
            [scores, self.group_points[np.zeros(len(x), int) if groups is None else groups], given]
        )

    def __call__(self, x: Floats, groups: Ints | None, given: Floats) -> tuple[Floats, Floats]:
        """The mean of each numeric response, and the probability of each class."""
        points = self.points(x, groups, given)
        means, shares = (f(points) if f else points[:, :0] for f in (self.means, self.classes))
        if self.least_share is not None:
            shares = np.log(shares.clip(self.least_share))
        return means, softmax(shares)


def whitened_scores(data: Observations, basis: Floats) -> Affine:
    scores = Affine(mean(data.x, data.weights), basis)
    if not basis.size:
        return scores
    return Affine(scores.centre, basis @ whitening(scores(data.x), data.weights).matrix)


def whitened_left_out(data: Observations, basis: Floats, left_out: Floats) -> tuple[Affine, Floats]:
    """The map to whitened scores, and the basis's leave-one-out scores on that scale."""
    sphering = whitening(left_out, data.weights).matrix if basis.size else np.eye(0)
    return Affine(mean(data.x, data.weights), basis @ sphering), left_out @ sphering


def regression_on_scores(data: Observations, basis: Floats) -> Regression:
    """The whitened scores as a regression whose targets are still to be set."""
    scores, empty = whitened_scores(data, basis)(data.x), np.empty((len(data), 0))
    return Regression(scores, empty, data.design, Covariates.of(data))


def tuned_kernel(regression: Regression) -> KernelParameters:
    """The metric and the regularization that suit the targets, on all of the regression's x."""
    d = regression.x.shape[1]
    kernel = KernelParameters(np.eye(d), np.full(d, WIDE), PENALTY / regression.size)
    for _ in range(2 if d or regression.covariates.members.size else 0):
        kernel = maximize_likelihood(regression, kernel).kernel
    return kernel


def kernel_with_floor(regression: Regression, floor: float) -> KernelParameters:
    part = regression.drawn(regression.design.tuning_sample(TUNING_ROWS))
    kernel = tuned_kernel(replace(part, noise_floor=floor * part.size))
    return kernel._replace(regularization=kernel.regularization * part.size / regression.size)


def _linear_features(regression: Regression) -> Floats:
    return np.column_stack([np.ones(len(regression.x)), regression.x, regression.covariates.values])


def point_matrix(regression: Regression, kernel: KernelParameters) -> Floats:
    scales = regression.covariates.scales(kernel.covariate_widths)
    return scipy.linalg.block_diag(kernel.matrix, np.diag(scales))


def _mean_regression(regression: Regression, y: Floats) -> tuple[Floats, KernelParameters, Ridge]:
    """Of the standardised y: least squares, and a kernel regression of what it leaves."""
    weights, linear = regression.weights, _linear_features(regression)
    scaled, roots = centred(y, weights) / column_scales(y, weights), np.sqrt(weights)[:, None]
    trend = np.linalg.lstsq(linear * roots, scaled * roots, rcond=1e-9)[0]
    regression = replace(regression, targets=scaled - linear @ trend, precision=1e-3)
    kernel = kernel_with_floor(regression, _MEAN_FLOOR)
    return trend, kernel, regression.ridge(kernel)


def left_out_errors(regression: Regression, y: Floats) -> Floats:
    """Of the predicted means, in standard deviations of y."""
    ridge = _mean_regression(regression, y)[2]
    roots, linear = np.sqrt(regression.weights)[:, None], _linear_features(regression)
    # The trend moves a row's fit only as far as the kernel regression does not undo it.
    pulls = np.linalg.pinv(linear * roots, rcond=1e-9).T * roots
    room = 1 - ridge.leverages - (ridge.residualize(linear) * pulls).sum(axis=1)
    return ridge.residualize(ridge.targets) / room.clip(1e-8)[:, None]


def left_out_means(data: Observations, basis: Floats, left_out: Floats) -> Floats:
    """From the rows' leave-one-out scores, with each left out of the regression too."""
    scores, y = whitened_left_out(data, basis, left_out)[1], data.response.numbers
    errors = left_out_errors(Regression(scores, y, data.design, Covariates.of(data)), y)
    return y - errors * standard_deviations(y, data.weights)


def _mean_surface(regression: Regression, y: Floats) -> Surface:
    trend, kernel, ridge = _mean_regression(regression, y)
    centre, units = mean(y, regression.weights), column_scales(y, regression.weights)
    units = np.where(np.isfinite(units), units, 0)
    return Surface(
        point_matrix(regression, kernel),
        ridge.centres,
        ridge.coefficients * units,
        trend[1:] * units,
        (trend[0] + ridge.intercept) * units + centre,
    )


def _class_surface(regression: Regression, indicators: Floats) -> Surface:
    """A logistic regression on the scores and on the kernel that suits the classes' indicators."""
    shares = mean(indicators, regression.weights)
    regression = replace(regression, targets=indicators - shares).subsample(_LOGISTIC_ROWS)
    kernel = kernel_with_floor(regression, _CLASS_FLOOR * float(shares @ (1 - shares)))
    points = regression.points(kernel.matrix, kernel.covariate_widths)
    linear = _linear_features(regression)
    centres = points[choose_landmarks(points, 0.02, _LOGISTIC_LANDMARKS)]
    root = inverse_root(gaussian_gram(centres, centres) + 1e-6 * np.eye(len(centres))).T
    features = np.hstack([linear, gaussian_gram(points, centres) @ root])
    kinds = np.repeat([0, 1, 2], [1, linear.shape[1] - 1, len(centres)])
    found = fit_multinomial(features, kinds, regression.targets + shares, regression.weights)
    matrix = point_matrix(regression, kernel)
    return Surface(matrix, centres, root @ found[kinds == 2], found[kinds == 1], found[0])


def bare_predictor(data: Observations, whitened: Affine, scores: Floats) -> Predictor:
    """It places new rows, and has nothing to predict yet."""
    n_groups = 0 if data.groups is None else len(np.unique(data.groups))
    low, high = scores.min(axis=0) - SCORE_MARGIN, scores.max(axis=0) + SCORE_MARGIN
    group_points = GROUP_SPACING * np.eye(max(n_groups, 1), n_groups)
    return Predictor(*whitened, low, high, group_points, None, None)


def fit_predictor(data: Observations, basis: Floats, left_out: Floats) -> Predictor | None:
    """From the rows' leave-one-out scores, which tell how well the scores of new rows predict.

    None for a response that has neither numbers nor classes.
    """
    response = data.response
    if not response.n_classes + response.numbers.size:
        return None
    whitened, scores = whitened_left_out(data, basis, left_out)
    regression = Regression(scores, scores[:, :0], data.design, Covariates.of(data))
    indicators = one_hot(response.codes, response.n_classes)
    return bare_predictor(data, whitened, scores)._replace(
        means=_mean_surface(regression, response.numbers) if response.numbers.size else None,
        classes=_class_surface(regression, indicators) if indicators.size else None,
    )
