"""Competing risks: the cumulative incidence of each cause, from the hazards of them all."""

from functools import partial

import numpy as np

from kdrstat._families.martingales import time_grid
from kdrstat._families.outcomes import Logit, Outcomes
from kdrstat._families.survival import SurvivalForecast
from kdrstat._numerics.arrays import Floats, row_blocks
from kdrstat._sample.observations import Observations, Predictors
from kdrstat._sample.survival import aalen_johansen

_BLOCK_ENTRIES = 2**19


class CauseForecast(SurvivalForecast):
    def _leaving(self, risks: Floats, edges: Floats) -> Floats:
        """The chance of each cause in each interval, for a row that has lasted until then."""
        steps = np.diff(self._by_cause(risks, edges), axis=1)
        chances = -np.expm1(-np.diff(self._total(risks, edges)))
        return steps * (chances / (steps.sum(axis=2) + 1e-300))[:, :, None]

    def incidences(self, new: Predictors, times: Floats) -> Floats:
        """Aalen and Johansen's product over the event times; (rows, times, causes)."""
        hazard, risks = self.hazard, np.exp(self._log_risks(new))
        ends = np.searchsorted(hazard.times, times, "right")
        periods = np.searchsorted(hazard.cuts, hazard.times[: ends.max(initial=0)])
        found = np.empty((len(risks), len(times), hazard.n_causes))
        for rows in row_blocks(len(risks), 1 + _BLOCK_ENTRIES // (1 + len(periods))):
            steps = risks[rows][:, periods] * hazard.increments[: len(periods)]
            found[rows] = aalen_johansen(steps)[:, ends]
        return found

    def survival(self, new: Predictors, times: Floats) -> Floats:
        return (1 - self.incidences(new, times).sum(axis=2)).clip(0)

    def _on_grid(self, time: float, new: Predictors) -> Floats:
        """The incidences at one time, from a few steps: it is quicker, and nearly the same."""
        edges = time_grid(self.hazard.times, np.array([time]))
        return aalen_johansen(self._leaving(np.exp(self._log_risks(new)), edges))[:, -1]

    def shares(self, new: Predictors) -> Floats:
        """The incidences at the horizon."""
        return self._on_grid(self.end, new)

    def _incidence_residuals(self, time: float, data: Observations) -> Floats:
        """An event adds 1 to its own cause, and takes away the chances that were still to come."""
        edges, risks, steps = self._martingales(data, np.array([time]))
        leaving = self._leaving(risks, edges)
        remaining, residuals = np.zeros((2, len(data), self.hazard.n_causes))
        for j in reversed(range(steps.shape[1])):
            residuals += steps[:, j] - remaining * steps[:, j].sum(axis=1, keepdims=True)
            remaining = leaving[:, j] + remaining * (1 - leaving[:, j].sum(axis=1, keepdims=True))
        return residuals

    def outcomes(self, data: Observations, times: Floats | None = None) -> Outcomes:
        time = self.end if times is None else float(times[0])
        means, residuals = partial(self._on_grid, time), partial(self._incidence_residuals, time)
        return Outcomes(means, residuals, [Logit()] * self.hazard.n_causes, self.link)
