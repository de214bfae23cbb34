"""Held-out scores of any method's directions, on a scale that is no method's own.

The distribution of the response at a held-out row is forecast from its nearest neighbours in
the scores, and judged by the Brier score of its classes or of y <= each of nine deciles. A censored
response is judged by the concordance of its predicted mean times.
"""

from functools import partial
from typing import Any

import numpy as np

from kdrstat._inference.parallel import run_tasks
from kdrstat._methods.registry import Estimator
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.moments import mean
from kdrstat._sample.design import N_FOLDS
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.hazard import SurvivalPredictor, horizon_of
from kdrstat._smoothing.predictor import regression_on_scores

_NEIGHBOUR_COUNTS = np.array([3, 5, 8, 12, 20, 30, 50, 80])


def in_row_order(by_fold: list[Floats], folds: Ints) -> Floats:
    return np.concatenate(by_fold)[np.argsort(np.argsort(folds, kind="stable"))]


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


def _fold_losses(
    estimator: Estimator, data: Observations, d: int, folds: Ints, fold: int
) -> Floats:
    held, events = folds == fold, data.response.events(data.weights)
    fitted = data.design.training(held)
    basis = estimator.fit(data.take(fitted), d, rough=True).basis
    regression = regression_on_scores(data, basis)
    # Groups lie two standard deviations apart, and a covariate counts as a score does.
    points = 2 * regression.points(np.eye(basis.shape[1]) / 2)
    forecasts = _neighbour_forecasts(points, events, data.weights, held, fitted)
    return ((events[held] - forecasts) ** 2).sum(axis=1)


def _skill(data: Observations, losses: Floats, /) -> tuple[float, float]:
    """1 for perfect forecasts, 0 for those that ignore the predictors; and its standard error."""
    events, weights = data.response.events(data.weights), data.weights
    baseline = ((events - mean(events, weights)) ** 2).sum(axis=1)
    ratio = (weights @ losses) / (weights @ baseline)
    error = data.design.mean_and_error((losses - ratio * baseline)[:, None])[1][0]
    return 1 - ratio, float(error / mean(baseline, weights))


def _fold_means(estimator: Estimator, data: Observations, d: int, folds: Ints, fold: int) -> Floats:
    train, new = data.take(data.design.training(folds == fold)), data.take(folds == fold)
    predictor = estimator.fit(train, d, rough=True).predictor(train)
    assert isinstance(predictor, SurvivalPredictor)
    # Every fold has the same horizon, or their means could not be compared.
    return predictor._replace(horizon=horizon_of(data))(new.x, new.groups, new.given_values)[0][
        :, 0
    ]


def concordance(data: Observations, means: Floats, /) -> tuple[float, float]:
    """Harrell's: how often a row that outlasts an event had the longer mean. And its error."""
    (start, stop), events, weights = data.response.values.T, data.response.codes > 0, data.weights
    time = stop[events, None]
    pairs = (start < time) & ((stop > time) | ((stop == time) & ~events))
    agreements = (1 + np.sign(means - means[events, None])) / 2
    total = weights[events] @ pairs @ weights + 1e-300
    value = weights[events] @ (pairs * agreements) @ weights / total
    departures = pairs * (agreements - value) / total
    influences = weights[events] @ departures
    influences[events] += departures @ weights
    return float(value), float(np.sqrt(data.design.variances(influences[:, None])[0]))


def held_out_score(
    estimator: Estimator, data: Observations, d: int, folds: Ints, n_jobs: Any
) -> tuple[float, float]:
    """And its standard error."""
    per_fold, score = (_fold_losses, _skill)
    if data.response.is_censored:
        per_fold, score = _fold_means, concordance
    work = partial(per_fold, estimator, data, d, folds)
    by_fold = run_tasks(work, range(N_FOLDS), n_jobs, estimator.method.label)
    return score(data, in_row_order(by_fold, folds))
