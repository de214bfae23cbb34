"""The log hazard as a kernel regression on scores and periods, by reweighted least squares."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints, row_blocks
from kdrstat._numerics.moments import centred, mean
from kdrstat._numerics.ridge import Ridge
from kdrstat._sample.observations import Observations
from kdrstat._sample.survival import RiskSets, period_positions
from kdrstat._smoothing.predictor import (
    Predictor,
    Surface,
    bare_predictor,
    kernel_with_floor,
    point_matrix,
    whitened_left_out,
)
from kdrstat._smoothing.regression import Covariates, KernelParameters, Regression

_MOST_STEPS, _LONGEST_STEP, _SETTLED = 8, 1.5, 0.02
_TUNING_ROUNDS = 2
# The restricted mean ends at this quantile of the follow-up times: later, few are still at risk.
HORIZON_QUANTILE = 0.9
_MOST_MEAN_STEPS = 500


def reweighted(regression: Regression, rows: Observations) -> Regression:
    targets = centred(rows.response.values, rows.weights)
    return replace(regression, targets=targets, design=rows.design)


def fit_log_hazards(
    risk: RiskSets, regression: Regression, kernel: KernelParameters, start: Floats
) -> tuple[Floats, Ridge]:
    """The penalised partial likelihood's maximum for this kernel, on the regression's x."""
    log_hazards = start
    for _ in range(_MOST_STEPS):
        ridge = reweighted(regression, risk.working(log_hazards)).ridge(kernel)
        step = ridge.predict(ridge.z)[:, 0] - centred(log_hazards, ridge.weights)
        log_hazards = centred(log_hazards, ridge.weights) + step.clip(-_LONGEST_STEP, _LONGEST_STEP)
        if mean(step**2, ridge.weights) < _SETTLED**2:
            break
    return log_hazards, ridge


class LogHazards(NamedTuple):
    fitted: Floats
    surface: Surface
    ridge: Ridge | None = None  # of the last Newton step, if there was anything to fit

    def left_out(self) -> Floats:
        """Of each risk-set row, as fitted without it."""
        if (ridge := self.ridge) is None:
            return self.fitted
        pulls = ridge.leverages * ridge.held_out_residuals(ridge.targets)[:, 0]
        return self.fitted - pulls.clip(-_LONGEST_STEP, _LONGEST_STEP)


def tuned_log_hazards(risk: RiskSets, scores: Floats) -> LogHazards:
    """From each subject's whitened scores."""
    rows, log_hazards = risk.at_null, risk.no_effect
    regression = Regression(scores[risk.subjects], scores[:0], rows.design, Covariates.of(rows))
    if not scores.size and regression.covariates.values.shape[1] == 1:
        zeros = np.zeros((1, 1))
        return LogHazards(log_hazards, Surface(zeros, zeros, zeros, zeros, zeros[0]))
    for _ in range(_TUNING_ROUNDS):
        kernel = kernel_with_floor(reweighted(regression, risk.working(log_hazards)), 0)
        log_hazards, ridge = fit_log_hazards(risk, regression, kernel, log_hazards)
    matrix, slopes = point_matrix(regression, kernel), np.zeros((ridge.z.shape[1], 1))
    surface = Surface(matrix, ridge.centres, ridge.coefficients, slopes, ridge.intercept)
    return LogHazards(log_hazards, surface, ridge)


class SurvivalPredictor(NamedTuple):
    log_hazards: Predictor  # its one mean, when the period is the last covariate
    positions: Floats  # of the periods
    cuts: Floats
    times: Floats
    increments: Floats  # of the baseline's cumulative hazard at each time
    horizon: float

    def _risks(self, x: Floats, groups: Ints | None, given: Floats) -> Floats:
        """(rows, periods)."""
        at = (np.column_stack([given, np.full(len(x), position)]) for position in self.positions)
        return np.exp(np.hstack([self.log_hazards(x, groups, each)[0] for each in at]))

    def _baseline(self, times: Floats) -> Floats:
        """(periods, times): each period's part of the cumulative hazard."""
        periods = np.searchsorted(self.cuts, self.times)
        parts = self.increments * (periods == np.arange(len(self.positions))[:, None])
        totals = np.pad(parts.cumsum(axis=1), [(0, 0), (1, 0)])
        return totals[:, np.searchsorted(self.times, times, "right")]

    def survival(self, x: Floats, groups: Ints | None, given: Floats, times: Floats) -> Floats:
        return np.exp(-self._risks(x, groups, given) @ self._baseline(times))

    def quantiles(self, x: Floats, groups: Ints | None, given: Floats, levels: Floats) -> Floats:
        """The first time at which the curve is down to 1 - level; infinite if it never is."""
        risks, baseline = self._risks(x, groups, given), self._baseline(self.times).T
        before, last = np.zeros((len(x), len(levels)), dtype=np.intp), len(self.times)
        for step in 2 ** np.arange(last.bit_length())[::-1]:
            tried = np.minimum(before + step, last)
            hazards = np.einsum("nk,nqk->nq", risks, baseline[tried - 1])
            before = np.where(hazards < -np.log1p(-levels), tried, before)
        return np.append(self.times, np.inf)[before]

    def expected_events(self, data: Observations) -> Floats:
        """Each row's cumulative hazard over its own time at risk."""
        start, stop = map(self._baseline, data.response.values.T)
        return (self._risks(data.x, data.groups, data.given_values) * (stop - start).T).sum(axis=1)

    def __call__(self, x: Floats, groups: Ints | None, given: Floats) -> tuple[Floats, Floats]:
        """The mean time up to the horizon, and no classes."""
        steps = np.append(0, self.times[self.times < self.horizon])
        steps = steps[:: 1 + len(steps) // _MOST_MEAN_STEPS]
        lengths = np.diff(steps, append=self.horizon)
        baseline, risks = self._baseline(steps + lengths / 2), self._risks(x, groups, given)
        means = np.empty((len(x), 1))
        for rows in row_blocks(len(x)):
            means[rows, 0] = np.exp(-risks[rows] @ baseline) @ lengths
        return means, means[:, :0]

    def losses(self, data: Observations) -> Floats:
        risk = RiskSets.of(data, self.cuts)
        assert risk is not None
        rows = risk.rows
        return risk.losses(
            self.log_hazards(rows.x, rows.groups, rows.given_values)[0][:, 0], len(data)
        )


def horizon_of(data: Observations) -> float:
    stop, weights = data.response.values[:, 1], data.weights
    return float(np.quantile(stop, HORIZON_QUANTILE, weights=weights, method="inverted_cdf"))


def fit_survival_predictor(
    data: Observations, risk: RiskSets, basis: Floats, left_out: Floats
) -> SurvivalPredictor:
    whitened, scores = whitened_left_out(data, basis, left_out)
    surface = tuned_log_hazards(risk, scores).surface
    predictor = bare_predictor(data, whitened, scores)._replace(means=surface)
    fitted = surface(np.hstack([scores[risk.subjects], Covariates.of(risk.rows).values]))[:, 0]
    return SurvivalPredictor(
        predictor,
        period_positions(len(risk.cuts) + 1),
        risk.cuts,
        risk.follow_up.times,
        risk.increments(fitted),
        horizon_of(data),
    )
