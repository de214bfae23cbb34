"""Cross-fitted propensities and outcome means, and doubly robust average effects."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kdrstat._data.curve_basis import with_curves
from kdrstat._data.observations import Given, Observations, Predictors
from kdrstat._data.responses import Classes, KernelFactor, Response
from kdrstat._data.treated import Treated, within_bound
from kdrstat._families.family import Forecast
from kdrstat._families.outcomes import Log, Scale
from kdrstat._families.robinson import treated
from kdrstat._inference.cross_fit import CrossFits, HeldOut, over_copies, training
from kdrstat._inference.effects.assignment import require_credible_chances
from kdrstat._methods.model import Model
from kdrstat._methods.registry import Estimator
from kdrstat._numerics.arrays import Floats, one_hot
from kdrstat._numerics.moments import centred, mean, mid_ranks, standard_deviations
from kdrstat._numerics.whitening import whitening
from kdrstat._row_caps import CROSS_FIT_ROWS
from kdrstat._runtime.parallel import run_tasks
from kdrstat._variance.covariance import Covariance
from kdrstat._variance.estimates import Estimates
from kdrstat._variance.sandwich import Residuals
from kdrstat.exceptions import KdrstatError

_MOST_DIRECTIONS, _LEAST_CHANCE, N_GROUPS = 3, 1e-3, 5
_NEGLIGIBLE_LOSS = 0.01  # in log likelihood for each row
# Held-out chances cannot beat the true ones on average. A log loss below this share of that of the
# given chances therefore shows that the predictors reveal the arm.
_LEAST_LOSS_RATIO = 2 / 3
# From a forecast and some rows: a column of predictions for each arm.
ByArm = Callable[[Forecast, Predictors], Floats]


def _fold(
    data: Observations, by_arm: ByArm, task: tuple[np.ndarray, Model]
) -> tuple[Floats, Floats]:
    """The predictions for the held rows, and their mean over the whole table."""
    held, model = task
    forecast, rows = model.forecast(training(data, held), data), data.subsample(CROSS_FIT_ROWS)
    level = mean(by_arm(forecast, rows.predictors), rows.weights)
    return by_arm(forecast, data.predictors.take(held)), level


def _cross_fitted(
    data: Observations,
    by_arm: ByArm,
    scale: Scale,
    loss: Callable[[Floats], float],
    seed: int,
    n_jobs: Any,
) -> Floats:
    """Held-out predictions of KDR, with one more direction while that lowers their loss.

    Each fold's are shifted on this scale to the folds' common level. A fit that lacks an arm's
    few units would otherwise err most on just those units.
    """
    cross_fit = CrossFits(Estimator("kdr", {"only_predicts": True}), data).on(None, seed)
    order, found = np.argsort(np.argsort(cross_fit.folds, kind="stable")), []
    for d in range(min(_MOST_DIRECTIONS, data.terms.n_linear) + 1):
        tasks = list(zip(cross_fit.held, cross_fit.models(d, n_jobs), strict=True))
        by_fold = run_tasks(partial(_fold, cross_fit.data, by_arm), tasks, n_jobs, "Adjusting")
        common = scale.linked(np.mean([level for _, level in by_fold], axis=0))
        shifted = [scale.linked(own) - scale.linked(level) + common for own, level in by_fold]
        found.append(over_copies(data, scale.unlinked(np.vstack(shifted))[order]))
        if d and loss(found[-1]) > loss(found[-2]) - _NEGLIGIBLE_LOSS:
            break
    return min(found, key=loss)


def _shares(forecast: Forecast, new: Predictors) -> Floats:
    return forecast.shares(new)


def _log_loss(data: Observations, chances: Floats) -> float:
    """The mean of minus the log chance of each row's own arm."""
    own = chances[np.arange(len(data)), data.response.codes] / chances.sum(axis=1)
    return -float(mean(np.log(own + _LEAST_CHANCE), data.weights))


def _chances(data: Observations, seed: int, n_jobs: Any) -> Floats:
    of_arms = replace(data, response=Classes.of(data.response.codes))
    found = _cross_fitted(of_arms, _shares, Log(), partial(_log_loss, data), seed, n_jobs)
    found = found.clip(_LEAST_CHANCE * mean(found, data.weights))
    return found / found.sum(axis=1, keepdims=True)


def _under_each_arm(places: Floats, forecast: Forecast, new: Predictors) -> Floats:
    at = (new._replace(given=np.tile(place, (len(new.x), 1))) for place in places)
    return np.column_stack([forecast.fitted_values(each)[:, -1] for each in at])


def _with_outcome_means(data: Observations, response: Treated, seed: int, n_jobs: Any) -> Treated:
    """A mean is fitted under each arm, so that a wrong chance cannot bias the effect."""
    y, arms, n_arms = response.values, response.codes, response.chances.shape[1]
    places = whitening(one_hot(arms, n_arms), data.weights)(np.eye(n_arms)) / np.sqrt(n_arms - 1)
    given = Given(places[arms], np.zeros(n_arms - 1, dtype=np.intp))
    values, codes = np.unique(y[:, 0], return_inverse=True)
    outcome: Response
    if len(values) == 2:
        unit, y, outcome = float(np.ptp(values)), 1.0 * codes[:, None], Classes.of(codes)
    else:
        # Only the mean is wanted, which is the linear kernel.
        unit = float(standard_deviations(y, data.weights)[0])
        outcome = KernelFactor.of(y := centred(y, data.weights) / unit)

    def loss(means: Floats) -> float:
        errors = y[:, 0] - means[np.arange(len(y)), arms]
        return float(np.log(mean(errors**2, data.weights) + 1e-300)) / 2

    data = replace(data, response=outcome, given=given)
    means = _cross_fitted(data, partial(_under_each_arm, places), Scale(), loss, seed, n_jobs)
    residuals = y - (response.chances * means).sum(axis=1, keepdims=True)
    differences = means[:, 1:] - means[:, :1]
    return replace(response, values=unit * residuals, differences=unit * differences)


def _require_overlap(data: Observations, fitted: Treated, name: str) -> None:
    """Refuse if under half of the rows could have had any arm.

    The fitted chances decide, since known ones cannot show that a predictor copies the arm.
    """
    share, given = float(mean(fitted.overlap(data.weights), data.weights)), treated(data)
    if share >= 0.5:
        return
    # A trial may have given most rows a small chance, and the fit has then only found that.
    if given.has_known_chances and _log_loss(data, fitted.chances) > (
        _LEAST_LOSS_RATIO * _log_loss(data, given.chances)
    ):
        return
    raise KdrstatError(
        f"The predictors all but fix the treatment {name!r}: only {share:.0%} of the rows "
        "could have had any arm, so the arms cannot be compared. Leave out a predictor that "
        "copies the treatment or follows from it, or keep only the rows where the arms overlap."
    )


def adjusted(
    data: Observations, name: str, arms: list[Any], seed: int, n_jobs: Any
) -> Observations:
    """The data with the arms' chances, fitted unless known, and the outcome less its mean."""
    response, confounders = treated(data), with_curves(data.unconditioned(curves=True))[0]
    if response.has_known_chances:
        require_credible_chances(data, name, arms)
    fitted = replace(response, context=_chances(confounders, seed, n_jobs))
    _require_overlap(data, fitted, name)
    response = response if response.has_known_chances else fitted
    return replace(data, response=_with_outcome_means(confounders, response, seed, n_jobs))


def _arm_residuals(data: Observations, response: Treated) -> Residuals:
    """Of the outcome's errors on the arms, weighted by the inverse chances as in the average."""
    arms, roots = one_hot(response.codes, response.chances.shape[1]), np.sqrt(data.weights)
    errors, inverses = response.errors(response.differences)[:, 0], arms / response.chances
    hat = inverses * roots[:, None] / (np.sqrt(data.weights @ inverses**2) + 1e-300)
    errors = errors - arms @ (data.weights * errors @ inverses / (data.weights @ inverses + 1e-300))
    # Rare events make a sandwich unsteady. Their residuals have one sign.
    cubes, squares = mean(np.column_stack([errors**3, errors**2]), data.weights)
    skewness = cubes / (squares**1.5 + 1e-300) * np.isfinite(response.bound)
    return Residuals(roots * errors, hat, roots**0, np.full(len(data), skewness))


def average_effects(data: Observations, rows: Any = True) -> Estimates:
    """Each arm's effect against the first: the marked rows' mean doubly robust score.

    Its variance is that of the weighted errors, plus that of the fitted effects among the rows.
    """
    response, design = treated(data), data.design
    used = (response.averaged(data.weights) & rows)[:, None]
    size = data.weights @ used + 1e-300
    averages, fitted = (
        data.weights @ (used * each) / size
        for each in (response.robust_scores, response.differences)
    )
    spread = design.variances((response.differences - fitted) * used / size)
    weights = np.sqrt(data.weights)[:, None] * response.contrasts * used / size
    covariance = Covariance(design, [_arm_residuals(data, response)])
    averages = within_bound(averages, response.bound)
    found = covariance.estimates(averages, weights[None], spread, in_links=False)
    return found._replace(skewness=0.0)


def bounded_ends(data: Observations, effects: Estimates, level: float) -> Floats:
    """The ends of the effects' intervals, cut off at the bound on an effect."""
    bound = treated(data).bound
    return effects.ends(level).clip(-bound, bound)


def by_predicted_effect(held_out: HeldOut, arm: int) -> tuple[Floats, Estimates]:
    """For each fifth of the rows by predicted effect: the mean prediction and the average effect.

    The rows are ranked within their folds, since the fits of different folds differ in level.
    """
    data, predicted = held_out.data, held_out.means[:, arm]
    fifths = np.empty(len(data), dtype=int)
    for rows in held_out.folds == np.unique(held_out.folds)[:, None]:
        fifths[rows] = N_GROUPS * mid_ranks(predicted[rows], data.weights[rows])
    groups = fifths == np.unique(fifths)[:, None]
    found = np.array([average_effects(data, rows)[:3] for rows in groups])
    centres = np.array([mean(predicted[rows], data.weights[rows]) for rows in groups])
    return centres, Estimates(*found[:, :, arm].T)
