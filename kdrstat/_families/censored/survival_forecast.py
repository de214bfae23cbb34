"""Survival curves, mean times and quantiles from a fitted log hazard."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.special import digamma

from kdrstat._data.censoring import FollowUp
from kdrstat._data.observations import Observations, Predictors
from kdrstat._families.censored.hazard import Hazard, horizon_of, period_positions
from kdrstat._families.censored.martingales import Chances, censoring_model, same_chances, time_grid
from kdrstat._families.family import Forecast
from kdrstat._families.outcomes import Logit, Outcome, Outcomes, Scale
from kdrstat._numerics.arrays import Floats, Ints, row_blocks
from kdrstat._smoothing.link import Link, ScoredRows

Means = Callable[[Predictors], Floats]
# From a grid of times, the rows' risks, and their weighted martingale steps: (n, outcomes).
Residualizer = Callable[[Floats, Floats, Floats], Floats]

_MOST_MEAN_STEPS = 500
# Ties of less than this share of the rows at risk get no correction. Its relative size in the
# hazard's step would be half of that share.
_NEGLIGIBLE_TIE = 0.01


def _ties(data: Observations) -> Floats:
    """Each time at which many rows fail together, and their number; (ties, 2)."""
    events = data.response.codes > 0
    follow_up = FollowUp.of(data.response.values, events)
    counts = follow_up.n_events(data.design.copies, events).clip(1)
    shares = (1 - 1 / counts) * follow_up.increments(data.weights, np.ones(len(data)), events)
    return np.column_stack([follow_up.times, counts])[shares > _NEGLIGIBLE_TIE]


@dataclass(frozen=True)
class SurvivalForecast(Forecast):
    link: Link  # of each cause's log hazard, when the period is the last covariate
    hazard: Hazard
    end: float  # of the restricted mean
    ties: Floats

    stored_as = "survival forecast"

    @classmethod
    def fitted(cls, scored: ScoredRows) -> Self:
        """A linear link has proportional hazards, as has one without scores or covariates."""
        data = scored.data
        is_flat = not (scored.scores.size or data.given or data.groups is not None)
        family = Hazard.of(data, 1) if is_flat or scored.is_straight else Hazard.of(data)
        found = scored.smooth(family.rows(data, scored.groups), family)
        return cls(
            scored.link(found.surface), found.likelihood, horizon_of(scored.table), _ties(data)
        )

    @property
    def horizon(self) -> float:
        return self.end

    def up_to(self, horizon: float) -> Self:
        return replace(self, end=horizon)

    def _log_risks(self, new: Predictors) -> Floats:
        """The log relative hazards; (rows, periods, causes)."""
        points, positions = self.link.points(new), period_positions(len(self.hazard.cuts) + 1)
        at = (np.column_stack([points, np.full(len(points), each)]) for each in positions)
        excess = self.link.excess(new)
        return np.stack([self.link.at(each, excess) for each in at], axis=1).clip(-50, 50)

    def _baseline(self, times: Floats) -> Floats:
        """(times, periods, causes): each period's part of the cumulative hazards."""
        hazard = self.hazard
        periods = np.searchsorted(hazard.cuts, hazard.times)[:, None]
        parts = hazard.increments[:, None] * (periods == np.arange(len(hazard.cuts) + 1))[..., None]
        totals = np.pad(parts.cumsum(axis=0), [(1, 0), (0, 0), (0, 0)])
        return totals[np.searchsorted(hazard.times, times, "right")]

    def _tie_corrections(self, risks: Floats) -> Floats:
        """What the first 0, 1, ... ties add to minus the log of survival; (rows, ties + 1).

        A hazard step h is survived with chance exp(-h) for one event, and 1 - h for many. Ties are
        taken in turn, as by Fleming and Harrington, which passes from the one to the other.
        """
        (times, counts), hazard = self.ties.T, self.hazard
        steps = hazard.increments[np.searchsorted(hazard.times, times)]
        steps = np.einsum("ntk,tk->nt", risks[:, np.searchsorted(hazard.cuts, times)], steps)
        # The sum of 1 / (at_risk - k) over the tied events, or as good as infinite if none is left.
        at_risk = counts / (steps + 1e-100)
        sums = digamma(at_risk + 1) - digamma((at_risk + 1 - counts).clip(0.03))
        return np.pad((sums - steps).clip(0).cumsum(axis=1), [(0, 0), (1, 0)])

    def _n_ties(self, times: Floats) -> Ints:
        return np.searchsorted(self.ties[:, 0], times, "right")

    def _total(self, risks: Floats, times: Floats, baseline: Floats | None = None) -> Floats:
        """Minus the log of survival; (rows, times). Blocks of rows can share a `baseline`."""
        baseline = self._baseline(times) if baseline is None else baseline
        totals = np.tensordot(risks, baseline, ((1, 2), (1, 2)))
        if len(self.ties):
            for rows in row_blocks(len(risks)):
                totals[rows] += self._tie_corrections(risks[rows])[:, self._n_ties(times)]
        return totals

    def _by_cause(self, risks: Floats, times: Floats) -> Floats:
        """The cumulative hazards; (rows, times, causes)."""
        return (risks.transpose(2, 0, 1) @ self._baseline(times).T).transpose(1, 2, 0)

    def _at_own_ends(self, risks: Floats, data: Observations) -> Floats:
        """The cumulative hazards at each row's start and stop; (2, rows, causes)."""
        return np.array([(risks * self._baseline(t)).sum(axis=1) for t in data.response.values.T])

    def survival(self, new: Predictors, times: Floats) -> Floats:
        return np.exp(-self._total(np.exp(self._log_risks(new)), times))

    def quantiles(self, new: Predictors, levels: Floats) -> Floats:
        """The first time at which the curve is down to 1 - level; infinite if it never is."""
        risks, baseline = np.exp(self._log_risks(new)), self._baseline(self.hazard.times)
        found = np.empty((len(risks), len(levels)))
        for rows in row_blocks(len(risks)):
            found[rows] = self._bisected(risks[rows], baseline, levels)
        return found

    def _bisected(self, risks: Floats, baseline: Floats, levels: Floats) -> Floats:
        times = self.hazard.times
        before, last = np.zeros((len(risks), len(levels)), dtype=np.intp), len(times)
        corrections = self._tie_corrections(risks)
        for step in 2 ** np.arange(last.bit_length())[::-1]:
            tried = np.minimum(before + step, last)
            hazards = np.einsum("npk,nqpk->nq", risks, baseline[tried - 1])
            hazards += np.take_along_axis(corrections, self._n_ties(times[tried - 1]), axis=1)
            before = np.where(hazards < -np.log1p(-levels), tried, before)
        return np.append(times, np.inf)[before]

    def means(self, new: Predictors) -> Floats:
        """The mean time up to the horizon."""
        steps = np.append(0, self.hazard.times[self.hazard.times < self.horizon])
        steps = steps[:: 1 + len(steps) // _MOST_MEAN_STEPS]
        lengths = np.diff(steps, append=self.horizon)
        risks, middles = np.exp(self._log_risks(new)), steps + lengths / 2
        baseline, means = self._baseline(middles), np.empty((len(risks), 1))
        for rows in row_blocks(len(risks)):
            means[rows, 0] = np.exp(-self._total(risks[rows], middles, baseline)) @ lengths
        return means

    def _expected(self, risks: Floats, data: Observations, edges: Floats) -> Floats:
        """The hazard that each row ran in each interval; (n, intervals, causes)."""
        start, stop = self._at_own_ends(risks, data)
        return np.diff(self._by_cause(risks, edges).clip(start[:, None], stop[:, None]), axis=1)

    def _chances(self, data: Observations, edges: Floats) -> Chances:
        if not data.response.enters_late:
            return censoring_model(data, self.link, self.hazard.times, edges)
        # With delayed entry, all rows share the ratio of the expected events to those that
        # would occur if every row were followed throughout.
        risks = np.exp(self._log_risks(data.predictors))
        seen = data.weights @ self._expected(risks, data, edges).sum(axis=2)
        whole = data.weights @ -np.diff(np.exp(-self._total(risks, edges)), axis=1)
        return partial(same_chances, seen / (whole + 1e-300))

    def _pseudo_values(
        self,
        means: Means,
        scales: list[Scale],
        residuals: Residualizer,
        edges: Floats,
        chances: Chances,
        data: Observations,
    ) -> list[Outcome]:
        """The means plus weighted martingale residuals. Given a row's predictors, their mean is
        the true one if either the hazard or the chances of being under observation are right."""
        risks, (_, stop) = np.exp(self._log_risks(data.predictors)), data.response.values.T
        events = self.hazard.indicators(data.response.codes)[:, None]
        steps = np.diff(stop[:, None] <= edges, axis=1)[:, :, None] * events
        steps -= self._expected(risks, data, edges)
        seen = chances(data.predictors)
        steps /= np.where(seen > 0, seen, np.inf)[:, :, None]
        values = means(data.predictors) + residuals(edges, risks, steps)
        return [
            Outcome(y, scale, 1 / scale.most) for y, scale in zip(values.T, scales, strict=True)
        ]

    def _outcomes(
        self,
        data: Observations,
        times: Floats,
        means: Means,
        residuals: Residualizer,
        scales: list[Scale],
    ) -> Outcomes:
        edges = time_grid(self.hazard.times, times)
        chances = self._chances(data, edges)
        return Outcomes(
            means, partial(self._pseudo_values, means, scales, residuals, edges, chances), scales
        )

    def _time_after_events(self, edges: Floats) -> Floats:
        """For each interval, the mean time from an event in it to the interval's end."""
        times, steps = self.hazard.times, self.hazard.increments.sum(axis=1)
        places, count = np.searchsorted(edges, times).clip(max=len(edges) - 1), len(edges)
        steps = steps * (times <= edges[-1])
        sums = np.bincount(places, steps * (edges[places] - times), count)
        return (sums / (np.bincount(places, steps, count) + 1e-300))[1:]

    def _mean_residuals(self, edges: Floats, risks: Floats, steps: Floats) -> Floats:
        """Minus the sum of each martingale step times the mean remaining time; (n, 1)."""
        surviving, steps = np.exp(-np.diff(self._total(risks, edges))), steps.sum(axis=2)
        lengths, after = np.diff(edges.clip(0)), self._time_after_events(edges)
        remaining, residuals = np.zeros((2, len(risks)))
        for j in reversed(range(len(lengths))):
            residuals -= (remaining + after[j]) * steps[:, j]
            remaining = surviving[:, j] * (remaining + after[j]) + lengths[j] - after[j]
        return residuals[:, None]

    def _curve_residuals(
        self, times: Floats, edges: Floats, risks: Floats, steps: Floats
    ) -> Floats:
        """Minus the sum of each martingale step at s times S(t) / S(s); (n, times)."""
        totals, steps = self._total(risks, edges), steps.sum(axis=2)
        ends = np.searchsorted(edges, times)
        parts = (np.exp(totals[:, 1 : j + 1] - totals[:, [j]]) * steps[:, :j] for j in ends)
        return -np.column_stack([each.sum(axis=1) for each in parts])

    def curves(self, data: Observations, times: Floats) -> Outcomes:
        means, residuals = (
            partial(self.survival, times=times),
            partial(self._curve_residuals, times),
        )
        return self._outcomes(data, times, means, residuals, [Logit()] * len(times))

    def outcomes(self, data: Observations, times: Floats | None = None) -> Outcomes:
        if times is not None:
            return self.curves(data, times)
        end = np.array([self.end])
        return self._outcomes(data, end, self.means, self._mean_residuals, [Logit(self.end)])

    def residuals(self, data: Observations) -> Floats:
        """Martingale residuals, over each row's own time at risk."""
        start, stop = self._at_own_ends(np.exp(self._log_risks(data.predictors)), data)
        return self.hazard.indicators(data.response.codes) - (stop - start)

    def losses(self, data: Observations, held: np.ndarray) -> Floats:
        """The baseline is refitted to all rows, as the fitted one has no step at a held time."""
        rows = self.hazard.rows(data, self.link.group_points)
        periods = np.searchsorted(self.hazard.cuts, rows.y[:, 1])
        eta = self._log_risks(data.predictors)[rows.subjects, periods]
        losses = self.hazard.refitted(rows, eta).loss(rows.y, eta)
        return rows.summed(losses[:, None], len(data))[held, 0]
