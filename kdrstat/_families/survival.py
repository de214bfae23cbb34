"""Survival curves, mean times and quantiles from a fitted log hazard."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from kdrstat._families.family import Forecast
from kdrstat._families.hazard import Hazard, horizon_of, period_positions
from kdrstat._families.martingales import time_grid, weighted_martingales
from kdrstat._families.outcomes import Logit, Outcomes
from kdrstat._numerics.arrays import Floats, row_blocks
from kdrstat._sample.observations import Observations, Predictors
from kdrstat._smoothing.link import Link, Scored

_MOST_MEAN_STEPS = 500


@dataclass(frozen=True)
class SurvivalForecast(Forecast):
    link: Link  # of each cause's log hazard, when the period is the last covariate
    hazard: Hazard
    end: float  # of the restricted mean

    @classmethod
    def fitted(cls, scored: Scored) -> Self:
        """A straight link has proportional hazards, and so has one on nothing."""
        data = scored.data
        is_flat = not (scored.scores.size or data.given or data.groups is not None)
        family = Hazard.of(data, 1) if is_flat or scored.is_straight else Hazard.of(data)
        found = scored.smooth(family.rows(data, scored.groups), family)
        return cls(scored.link(found.surface), found.likelihood, horizon_of(scored.table))

    @property
    def horizon(self) -> float:
        return self.end

    def up_to(self, horizon: float) -> Self:
        return replace(self, end=horizon)

    def _log_risks(self, new: Predictors) -> Floats:
        """(rows, periods, causes)."""
        points, positions = self.link.points(new), period_positions(len(self.hazard.cuts) + 1)
        at = (np.column_stack([points, np.full(len(points), each)]) for each in positions)
        return np.stack([self.link.surface(each) for each in at], axis=1).clip(-50, 50)

    def _baseline(self, times: Floats) -> Floats:
        """(times, periods, causes): each period's part of the cumulative hazards."""
        hazard = self.hazard
        periods = np.searchsorted(hazard.cuts, hazard.times)[:, None]
        parts = hazard.increments[:, None] * (periods == np.arange(len(hazard.cuts) + 1))[..., None]
        totals = np.pad(parts.cumsum(axis=0), [(1, 0), (0, 0), (0, 0)])
        return totals[np.searchsorted(hazard.times, times, "right")]

    def _total(self, risks: Floats, times: Floats) -> Floats:
        """The cumulative hazard of all the causes; (rows, times)."""
        return np.tensordot(risks, self._baseline(times), ((1, 2), (1, 2)))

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
        times = self.hazard.times
        risks, baseline = np.exp(self._log_risks(new)), self._baseline(times)
        before, last = np.zeros((len(risks), len(levels)), dtype=np.intp), len(times)
        for step in 2 ** np.arange(last.bit_length())[::-1]:
            tried = np.minimum(before + step, last)
            hazards = np.einsum("npk,nqpk->nq", risks, baseline[tried - 1])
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
            means[rows, 0] = (
                np.exp(-np.tensordot(risks[rows], baseline, ((1, 2), (1, 2)))) @ lengths
            )
        return means

    def _martingales(self, data: Observations, times: Floats) -> tuple[Floats, Floats, Floats]:
        """A grid up to these times, the cumulative hazards on it, and the weighted steps."""
        edges, risks = time_grid(self.hazard.times, times), np.exp(self._log_risks(data.predictors))
        hazards = self._by_cause(risks, edges)
        return (
            edges,
            hazards,
            weighted_martingales(data, edges, hazards, self._at_own_ends(risks, data)),
        )

    def _mean_residuals(self, data: Observations) -> Floats:
        """Each martingale's step, times the mean time that is still to come."""
        edges, hazards, steps = self._martingales(data, np.array([self.end]))
        lasting, steps = np.exp(-np.diff(hazards.sum(axis=2))), steps.sum(axis=2)
        remaining, residuals = np.zeros((2, len(data)))
        for j, length in reversed(list(enumerate(np.diff(edges.clip(0))))):
            residuals -= (remaining + length / 2) * steps[:, j]
            remaining = lasting[:, j] * remaining + length * (1 + lasting[:, j]) / 2
        return residuals[:, None]

    def _curve_residuals(self, times: Floats, data: Observations) -> Floats:
        """Each martingale's step, times the chance of lasting from there on."""
        edges, hazards, steps = self._martingales(data, times)
        totals, steps = hazards.sum(axis=2), steps.sum(axis=2)
        ends = np.searchsorted(edges, times)
        parts = (np.exp(totals[:, 1 : j + 1] - totals[:, [j]]) * steps[:, :j] for j in ends)
        return -np.column_stack([each.sum(axis=1) for each in parts])

    def curves(self, times: Floats) -> Outcomes:
        means, residuals = (
            partial(self.survival, times=times),
            partial(self._curve_residuals, times),
        )
        return Outcomes(means, residuals, [Logit()] * len(times), self.link)

    def outcomes(self, data: Observations, times: Floats | None = None) -> Outcomes:
        if times is not None:
            return self.curves(times)
        return Outcomes(self.means, self._mean_residuals, [Logit(self.end)], self.link)

    def residuals(self, data: Observations) -> Floats:
        """Martingale residuals, over each row's own time at risk."""
        start, stop = self._at_own_ends(np.exp(self._log_risks(data.predictors)), data)
        return self.hazard.indicators(data.response.codes) - (stop - start)

    def losses(self, data: Observations, held: np.ndarray) -> Floats:
        """With a baseline from all the rows, since a held row's time is new to the fitted one."""
        rows = self.hazard.rows(data, self.link.group_points)
        periods = np.searchsorted(self.hazard.cuts, rows.y[:, 1])
        eta = self._log_risks(data.predictors)[rows.subjects, periods]
        losses = self.hazard.refitted(rows, eta).loss(rows.y, eta)
        return rows.summed(losses[:, None], len(data))[held, 0]
