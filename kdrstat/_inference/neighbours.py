"""Held-out scores of any method's directions, on a scale that is no method's own.

The distribution of the response at a held-out row is forecast from its nearest neighbours in
the scores, and judged by the Brier score of its classes or of y <= each of nine deciles.
"""

from typing import Any

import numpy as np

from kdrstat._inference.cross_fit import CrossFit
from kdrstat._methods.model import whitened_scores
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import mean
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.likelihood import group_points

_NEIGHBOUR_COUNTS = np.array([3, 5, 8, 12, 20, 30, 50, 80])


def _neighbour_forecasts(
    points: Floats, events: Floats, weights: Floats, held: np.ndarray, fitted: np.ndarray
) -> Floats:
    """With the number of neighbours that does best, leaving one out, on the training rows."""
    train, norms = np.flatnonzero(fitted), (points[fitted] ** 2).sum(axis=1)
    distances = norms - 2 * points @ points[train].T
    distances[train, np.arange(len(train))] = np.inf
    counts = _NEIGHBOUR_COUNTS[len(train) > _NEIGHBOUR_COUNTS]
    nearest = np.argpartition(distances, counts[-1] - 1, axis=1)[:, : counts[-1]]
    order = np.take_along_axis(distances, nearest, axis=1).argsort(axis=1)
    nearest = train[np.take_along_axis(nearest, order, axis=1)]
    within = weights[nearest][:, None, :] * (np.arange(counts[-1]) < counts[:, None])
    forecasts = within @ events[nearest] / within.sum(axis=2, keepdims=True)
    errors = weights[train] @ ((forecasts[train] - events[train, None]) ** 2).sum(axis=2)
    return forecasts[held, errors.argmin()]


def _fold_losses(data: Observations, events: Floats, basis: Floats, held: np.ndarray) -> Floats:
    fitted = data.design.training(held)
    # Groups lie two standard deviations apart, and a covariate counts as a score does.
    covariates = data.predictors.covariates(2 * group_points(data))
    points = np.hstack([whitened_scores(data, basis)(data.x), covariates])
    forecasts = _neighbour_forecasts(points, events, data.weights, held, fitted)
    return ((events[held] - forecasts) ** 2).sum(axis=1)


def skill(cross_fit: CrossFit, d: int, n_jobs: Any) -> tuple[float, float]:
    """1 for perfect forecasts, 0 for those that ignore the predictors; and its standard error."""
    data, weights = cross_fit.data, cross_fit.data.weights
    events = data.response.events(weights)
    losses = np.empty(len(data))
    for model, held in zip(cross_fit.models(d, n_jobs), cross_fit.held, strict=True):
        losses[held] = _fold_losses(data, events, model.basis, held)
    baseline = ((events - mean(events, weights)) ** 2).sum(axis=1)
    ratio = (weights @ losses) / (weights @ baseline)
    error = data.design.mean_and_error((losses - ratio * baseline)[:, None])[1][0]
    return 1 - ratio, float(error / mean(baseline, weights))
