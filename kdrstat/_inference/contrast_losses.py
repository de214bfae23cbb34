"""The held-out contrast and squared error of each row."""

from dataclasses import replace
from typing import Any

import numpy as np

from kdrstat._methods.model import Model
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.whitening import column_scales
from kdrstat._sample.features import ResponseKernel
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.predictor import (
    fit_predictor,
    kernel_with_floor,
    left_out_errors,
    tuned_kernel,
    whitened_left_out,
)
from kdrstat._smoothing.regression import Covariates, Regression, with_noise_floor

# Losses grow logarithmically beyond these multiples of their mean, for the contrast and for the
# squared error: a few rows far outside the others would otherwise swamp every comparison.
_KNEES = np.array([[1.0], [5.0]])


def response_kernel(model: Model, data: Observations) -> ResponseKernel:
    return model.smoother(data).response if model.d else data.response.broad_features(data.weights)


def _targets(judge: Any, data: Observations) -> Floats:
    targets = judge.targets(data.response, data.weights)
    return targets / np.sqrt(data.weights @ (targets**2).sum(axis=1) / data.size)


def left_out_losses(model: Model, judge: Any, data: Observations) -> Floats:
    """As `fold_losses`, with each row left out of the scores and of the regressions."""
    scores = whitened_left_out(data, model.basis, model.left_out_scores(data))[1]
    regression = Regression(scores, _targets(judge, data), data.design, Covariates.of(data))
    regression = with_noise_floor(regression, data)
    ridge = regression.ridge(kernel_with_floor(regression, regression.noise_floor / data.size))
    errors = [ridge.held_out_residuals(ridge.targets), data.response.numbers]
    if data.response.numbers.size:
        errors[1] = left_out_errors(regression, data.response.numbers)
    return np.column_stack([(each**2).sum(axis=1) for each in errors])


def fold_losses(model: Model, judge: Any, data: Observations, held: Any) -> Floats:
    """(rows, 2): of a kernel regression of the judge's features, and of the predicted means."""
    fitted = data.design.training(held)
    train, new = data.take(fitted), data.take(held)
    scores, targets = model.left_out_scores(train), _targets(judge, data)
    whitened, left_out = whitened_left_out(train, model.basis, scores)
    covariates = Covariates.of(data)
    regression = Regression(left_out, targets[fitted], train.design, covariates.take(fitted))
    kernel = tuned_kernel(with_noise_floor(regression, train))
    points = replace(regression, x=whitened(new.x), covariates=covariates.take(held)).points(
        kernel.matrix, kernel.covariate_widths
    )
    errors = [targets[held] - regression.ridge(kernel).predict(points), new.response.numbers]
    if new.response.numbers.size and (predictor := fit_predictor(train, model.basis, scores)):
        units = column_scales(data.response.numbers, data.weights)
        errors[1] = (errors[1] - predictor(new.x, new.groups, new.given_values)[0]) / units
    return np.column_stack([(each**2).sum(axis=1) for each in errors])


def tempered(losses: Floats, data: Observations) -> Floats:
    """The first two candidates set the scale, so later ones cannot change an earlier one's loss."""
    least = np.tensordot(data.weights, losses[:, :, :2], 1).min(axis=1, keepdims=True)
    knees = _KNEES * (least / data.size + data.response.noise_floor) + 1e-12
    return knees * np.log1p(losses / knees)
