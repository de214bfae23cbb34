"""Censored times, by Cox's partial likelihood with a log hazard that may vary in time.

If censoring is independent of the event time given X, the hazard depends on X only through B'X, and
being at risk changes only the law of X. So events are regressed on B'X within periods of time.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from kdrstat._families.family import Family, Forecast
from kdrstat._families.martingales import time_grid, weighted_martingales
from kdrstat._families.outcomes import Logit, Outcomes
from kdrstat._numerics.arrays import Floats, row_blocks
from kdrstat._sample.design import Draw
from kdrstat._sample.observations import Observations, Predictors
from kdrstat._sample.survival import FollowUp
from kdrstat._smoothing.likelihood import Rows, Working
from kdrstat._smoothing.link import Link, Scored

_MOST_PERIODS, _EVENTS_PER_PERIOD = 6, 20
# The restricted mean ends at this quantile of the follow-up times: later, few are still at risk.
HORIZON_QUANTILE = 0.9
_MOST_MEAN_STEPS = 500


def period_positions(count: int) -> Floats:
    """Of the periods, as a covariate with a variance of about 1."""
    return (np.arange(count) - (count - 1) / 2) * 12**0.5 / count


def horizon_of(data: Observations) -> float:
    stop, weights = data.response.values[:, 1], data.weights
    return float(np.quantile(stop, HORIZON_QUANTILE, weights=weights, method="inverted_cdf"))


def _risks(eta: Floats) -> Floats:
    return np.exp(eta[:, 0].clip(-50, 50))


@dataclass(frozen=True)
class Hazard(Family):
    """Given Breslow's baseline, each row is a Poisson count. y has its start, stop and event."""

    cuts: Floats  # the last time of every period but the last
    times: Floats = field(default_factory=lambda: np.empty(0))
    increments: Floats = field(default_factory=lambda: np.empty(0))  # of the baseline, at the times
    name = "hazard"

    @classmethod
    def of(cls, data: Observations, most_periods: int = _MOST_PERIODS) -> "Hazard":
        """The periods have equally many events."""
        events = data.response.codes
        follow_up = FollowUp.of(data.response.values, events)
        reached = np.cumsum(follow_up.n_events(data.weights, events))
        count = min(max(events.sum() // _EVENTS_PER_PERIOD, 2), most_periods)
        places = np.searchsorted(reached / reached[-1], np.arange(1, count) / count - 1e-9)
        return cls(follow_up.times[np.unique(places[places < len(reached) - 1])])

    def rows(self, data: Observations, groups: Floats | None = None) -> Rows:
        """One for each subject and period at risk, with the period as a covariate."""
        (start, stop), edges = data.response.values.T, np.r_[-np.inf, self.cuts, np.inf]
        first, last = np.maximum(start[:, None], edges[:-1]), np.minimum(stop[:, None], edges[1:])
        subjects, periods = np.nonzero(first < last)
        first, last = first[subjects, periods], last[subjects, periods]
        y = np.column_stack([first, last, data.response.codes[subjects] * (last == stop[subjects])])
        rows = Rows.of(data, data.response.values, groups)
        rows = rows.drawn(Draw(subjects, data.design.take(subjects)))
        members = np.pad(rows.members, [(0, 1), (0, 1)])
        members[-1, -1] = 1
        covariates = np.column_stack([rows.covariates, period_positions(len(edges) - 1)[periods]])
        return replace(rows, y=y, covariates=covariates, members=members)

    def refitted(self, rows: Rows, eta: Floats) -> "Hazard":
        follow_up = FollowUp.of(rows.y[:, :2], rows.y[:, 2])
        increments = follow_up.increments(rows.weights, _risks(eta), rows.y[:, 2])
        return replace(self, times=follow_up.times, increments=increments)

    def expected(self, y: Floats, eta: Floats) -> Floats:
        totals = np.append(0, np.cumsum(self.increments))
        start, stop = totals[np.searchsorted(self.times, y[:, :2].T, "right")]
        return _risks(eta) * (stop - start)

    def loss(self, y: Floats, eta: Floats) -> Floats:
        steps = np.log(self.increments)[np.searchsorted(self.times, y[:, 1], "right") - 1]
        return self.expected(y, eta) - y[:, 2] * (eta[:, 0] + steps)

    def working(self, y: Floats, eta: Floats) -> Working:
        expected = self.expected(y, eta)[:, None]
        return Working(y[:, 2:] - expected, expected)

    def partial_information(self, rows: Rows, eta: Floats, columns: Floats) -> Floats:
        """About the slopes of these columns, in the partial likelihood."""
        follow_up, risks = FollowUp.of(rows.y[:, :2], rows.y[:, 2]), rows.weights * _risks(eta)
        means = np.array([follow_up.at_risk(risks * each) for each in columns.T])
        means /= follow_up.at_risk(risks) + 1e-300
        counts = follow_up.n_events(rows.weights, rows.y[:, 2])
        expected = self.expected(rows.y, eta)
        return (columns.T * (rows.weights * expected)) @ columns - (means * counts) @ means.T

    def contrast_targets(self, y: Floats) -> Floats:
        """The martingale residuals under the baseline."""
        return self.working(y, np.zeros((len(y), 1))).score


@dataclass(frozen=True)
class SurvivalForecast(Forecast):
    link: Link  # of the log hazard, when the period is the last covariate
    hazard: Hazard
    end: float  # of the restricted mean

    @classmethod
    def fitted(cls, scored: Scored) -> "SurvivalForecast":
        """A straight link has proportional hazards, and so has one on nothing."""
        data = scored.data
        if not (scored.scores.size or data.given or data.groups is not None) or scored.is_straight:
            family = Hazard.of(data, 1)
        else:
            family = Hazard.of(data)
        found = scored.smooth(family.rows(data, scored.groups), family)
        return cls(scored.link(found.surface), found.likelihood, horizon_of(scored.table))

    @property
    def horizon(self) -> float:
        return self.end

    def _log_risks(self, new: Predictors) -> Floats:
        """(rows, periods)."""
        points, positions = self.link.points(new), period_positions(len(self.hazard.cuts) + 1)
        at = (np.column_stack([points, np.full(len(points), each)]) for each in positions)
        return np.hstack([self.link.surface(each) for each in at]).clip(-50, 50)

    def _baseline(self, times: Floats) -> Floats:
        """(periods, times): each period's part of the cumulative hazard."""
        hazard = self.hazard
        periods = np.searchsorted(hazard.cuts, hazard.times)
        parts = hazard.increments * (periods == np.arange(len(hazard.cuts) + 1)[:, None])
        totals = np.pad(parts.cumsum(axis=1), [(0, 0), (1, 0)])
        return totals[:, np.searchsorted(hazard.times, times, "right")]

    def survival(self, new: Predictors, times: Floats) -> Floats:
        return np.exp(-self._cumulative(new, times))

    def quantiles(self, new: Predictors, levels: Floats) -> Floats:
        """The first time at which the curve is down to 1 - level; infinite if it never is."""
        times = self.hazard.times
        risks, baseline = np.exp(self._log_risks(new)), self._baseline(times).T
        before, last = np.zeros((len(risks), len(levels)), dtype=np.intp), len(times)
        for step in 2 ** np.arange(last.bit_length())[::-1]:
            tried = np.minimum(before + step, last)
            hazards = np.einsum("nk,nqk->nq", risks, baseline[tried - 1])
            before = np.where(hazards < -np.log1p(-levels), tried, before)
        return np.append(times, np.inf)[before]

    def means(self, new: Predictors) -> Floats:
        """The mean time up to the horizon."""
        steps = np.append(0, self.hazard.times[self.hazard.times < self.horizon])
        steps = steps[:: 1 + len(steps) // _MOST_MEAN_STEPS]
        lengths = np.diff(steps, append=self.horizon)
        baseline, risks = self._baseline(steps + lengths / 2), np.exp(self._log_risks(new))
        means = np.empty((len(risks), 1))
        for rows in row_blocks(len(risks)):
            means[rows, 0] = np.exp(-risks[rows] @ baseline) @ lengths
        return means

    def _cumulative(self, new: Predictors, times: Floats) -> Floats:
        return np.exp(self._log_risks(new)) @ self._baseline(times)

    def _curve_residuals(self, times: Floats | None, data: Observations) -> Floats:
        """Of the mean time or of the curves: each martingale's step, times what it would cost."""
        edges = time_grid(self.hazard.times, np.array([self.end]) if times is None else times)
        risks = np.exp(self._log_risks(data.predictors))
        hazards = risks @ self._baseline(edges)
        ends = [(risks * self._baseline(each).T).sum(axis=1) for each in data.response.values.T]
        steps = weighted_martingales(data, edges, hazards[:, :, None], np.array(ends)[:, :, None])
        if times is not None:
            later = (hazards[:, [j]] - hazards[:, 1:] for j in np.searchsorted(edges, times))
            costs = (
                np.exp(-np.abs(gaps)) * (edges[1:] <= t)
                for gaps, t in zip(later, times, strict=True)
            )
            return -np.column_stack([(each * steps[:, :, 0]).sum(axis=1) for each in costs])
        lengths, remaining = np.diff(edges.clip(0)), np.zeros(len(data))
        residuals = np.zeros(len(data))
        for j in reversed(range(len(lengths))):
            lasting = np.exp(hazards[:, j] - hazards[:, j + 1])
            residuals -= (remaining + lengths[j] / 2) * steps[:, j, 0]
            remaining = lasting * remaining + lengths[j] * (1 + lasting) / 2
        return residuals[:, None]

    def outcomes(self, data: Observations, times: Floats | None = None) -> Outcomes:
        residuals = partial(self._curve_residuals, times)
        if times is None:
            return Outcomes(self.means, residuals, [Logit(self.end)], self.link)
        curves = partial(self.survival, times=times)
        return Outcomes(curves, residuals, [Logit()] * len(times), self.link)

    def residuals(self, data: Observations) -> Floats:
        """Martingale residuals, over each row's own time at risk."""
        start, stop = map(self._baseline, data.response.values.T)
        expected = (np.exp(self._log_risks(data.predictors)) * (stop - start).T).sum(axis=1)
        return (data.response.codes - expected)[:, None]

    def losses(self, data: Observations, held: np.ndarray) -> Floats:
        """With a baseline from all the rows, since a held row's time is new to the fitted one."""
        rows = self.hazard.rows(data, self.link.group_points)
        periods = np.searchsorted(self.hazard.cuts, rows.y[:, 1])
        eta = self._log_risks(data.predictors)[rows.subjects, periods, None]
        losses = self.hazard.refitted(rows, eta).loss(rows.y, eta)
        return rows.summed(losses[:, None], len(data))[held, 0]
