"""What a treatment's effect is measured against, and its doubly robust averages."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kdrstat._families.family import Forecast
from kdrstat._families.features import FeatureForecast
from kdrstat._families.treatment import treated
from kdrstat._inference.cross_fit import CrossFits, HeldOut, over_copies, training
from kdrstat._inference.effects import Estimates
from kdrstat._methods.model import Model
from kdrstat._methods.registry import Estimator
from kdrstat._numerics.arrays import Floats, one_hot
from kdrstat._numerics.moments import centred, mean, mid_ranks, standard_deviations
from kdrstat._numerics.parallel import run_tasks
from kdrstat._numerics.whitening import whitening
from kdrstat._sample.curves import with_curves
from kdrstat._sample.observations import Given, Observations, Predictors
from kdrstat._sample.responses import Classes, KernelFactor, Response
from kdrstat.exceptions import KdrstatError

_MOST_DIRECTIONS, _LEAST_CHANCE, N_GROUPS = 3, 1e-3, 5
_NEGLIGIBLE_LOSS = 0.01  # in log likelihood for each row
# From a forecast and some rows: a column of predictions for each arm.
ByArm = Callable[[Forecast, Predictors], Floats]


def _fold(data: Observations, by_arm: ByArm, task: tuple[np.ndarray, Model]) -> Floats:
    held, model = task
    return by_arm(model.forecast(training(data, held), data), data.predictors.take(held))


def _cross_fitted(
    data: Observations, by_arm: ByArm, loss: Callable[[Floats], float], seed: int, n_jobs: Any
) -> Floats:
    """Held-out predictions of KDR, with one more direction while that lowers their loss."""
    cross_fit = CrossFits(Estimator("kdr", {"only_predicts": True}), data).on(None, seed)
    order, found = np.argsort(np.argsort(cross_fit.folds, kind="stable")), []
    for d in range(min(_MOST_DIRECTIONS, data.terms.n_linear) + 1):
        tasks = list(zip(cross_fit.held, cross_fit.models(d, n_jobs), strict=True))
        by_fold = run_tasks(partial(_fold, cross_fit.data, by_arm), tasks, n_jobs, "Adjusting")
        found.append(over_copies(data, np.vstack(by_fold)[order]))
        if d and loss(found[-1]) > loss(found[-2]) - _NEGLIGIBLE_LOSS:
            break
    return min(found, key=loss)


def _shares(forecast: Forecast, new: Predictors) -> Floats:
    return forecast.shares(new)


def _chances(data: Observations, seed: int, n_jobs: Any) -> Floats:
    arms = data.response.codes

    def log_loss(chances: Floats) -> float:
        return -float(
            mean(np.log(chances[np.arange(len(arms)), arms] + _LEAST_CHANCE), data.weights)
        )

    found = _cross_fitted(replace(data, response=Classes.of(arms)), _shares, log_loss, seed, n_jobs)
    found = found.clip(_LEAST_CHANCE * mean(found, data.weights))
    return found / found.sum(axis=1, keepdims=True)


def _under_each_arm(places: Floats, forecast: Forecast, new: Predictors) -> Floats:
    at = (new._replace(given=np.tile(place, (len(new.x), 1))) for place in places)
    if isinstance(forecast, FeatureForecast):
        return np.hstack([forecast.link(each) for each in at])
    return np.column_stack([forecast.shares(each)[:, 1] for each in at])


def _outcome_residuals(data: Observations, chances: Floats, seed: int, n_jobs: Any) -> Floats:
    """From the means under each arm, so that a wrong chance cannot bias the effect."""
    y, arms, n_arms = data.response.values, data.response.codes, chances.shape[1]
    places = whitening(one_hot(arms, n_arms), data.weights)(np.eye(n_arms)) / np.sqrt(n_arms - 1)
    given = Given(places[arms], np.zeros(n_arms - 1, dtype=np.intp))
    values, codes = np.unique(y[:, 0], return_inverse=True)
    response: Response
    if len(values) == 2:
        unit, y, response = float(np.ptp(values)), 1.0 * codes[:, None], Classes.of(codes)
    else:
        # Only the mean is wanted, which is the linear kernel.
        unit = float(standard_deviations(y, data.weights)[0])
        response = KernelFactor.of(y := centred(y, data.weights) / unit)

    def loss(means: Floats) -> float:
        errors = y[:, 0] - means[np.arange(len(y)), arms]
        return float(np.log(mean(errors**2, data.weights) + 1e-300)) / 2

    data = replace(data, response=response, given=given)
    means = _cross_fitted(data, partial(_under_each_arm, places), loss, seed, n_jobs)
    return unit * (y - (chances * means).sum(axis=1, keepdims=True))


def adjusted(data: Observations, name: str, seed: int, n_jobs: Any) -> Observations:
    """With the chances of the arms, unless they are known, and the outcome less its mean."""
    response, confounders = treated(data), with_curves(data.unconditioned(curves=True))[0]
    if not response.chances.any():
        response = replace(response, context=_chances(confounders, seed, n_jobs))
    if (share := float(mean(response.overlap(data.weights), data.weights))) < 0.5:
        raise KdrstatError(
            f"The predictors all but fix the treatment {name!r}: only {share:.0%} of the rows "
            "could have had any arm, so the arms cannot be compared. Leave out a predictor that "
            "follows from the treatment, or keep only the rows where the arms overlap."
        )
    residuals = _outcome_residuals(confounders, response.chances, seed, n_jobs)
    return replace(data, response=replace(response, values=residuals))


def average_effects(data: Observations, effects: Floats, rows: Any = True) -> Estimates:
    """Of each arm against the first, over those of the marked rows that have overlap."""
    response, design = treated(data), data.design
    used, scores = response.overlap(data.weights) & rows, response.robust_scores(effects)
    size = data.weights @ used + 1e-300
    averages = (data.weights * used) @ scores / size
    errors = np.sqrt(design.variances((scores - averages) * used[:, None])) / size
    return Estimates(averages, errors, np.full(len(errors), design.freedom))


def by_predicted_effect(held_out: HeldOut, arm: int) -> tuple[Floats, Estimates]:
    """For each fifth of the held-out predictions of an arm's effect: their mean, and the truth's.

    The rows are ranked within their folds, since the fits of different folds differ in level.
    """
    data, predicted = held_out.data, held_out.means[:, arm]
    fifths = np.empty(len(data), dtype=int)
    for rows in held_out.folds == np.unique(held_out.folds)[:, None]:
        fifths[rows] = N_GROUPS * mid_ranks(predicted[rows], data.weights[rows])
    groups = fifths == np.unique(fifths)[:, None]
    found = np.array([average_effects(data, held_out.means, rows) for rows in groups])
    centres = np.array([mean(predicted[rows], data.weights[rows]) for rows in groups])
    return centres, Estimates(*found[:, :, arm].T)
