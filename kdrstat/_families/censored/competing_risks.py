"""Competing risks: the cumulative incidence of each cause, from the hazards of them all."""

from functools import partial
from itertools import combinations_with_replacement, pairwise
from typing import Self

import numpy as np

from kdrstat._data.censoring import aalen_johansen
from kdrstat._data.observations import Observations, Predictors
from kdrstat._families.censored.martingales import time_grid
from kdrstat._families.censored.survival_forecast import SurvivalForecast
from kdrstat._families.outcomes import Logit, Outcomes
from kdrstat._numerics.arrays import Floats, Ints, row_blocks
from kdrstat.exceptions import KdrstatError

_BLOCK_ENTRIES = 2**17
# Up to so many event times the product is taken one time after another. With more, that would cost
# rows times events, so the times are taken in runs.
_MOST_EXACT_TIMES = 2000
# A run adds at most this share to the cumulative hazard of any cause, and the product within it is
# expanded to this degree. The error is then about _GROWTH^5 / 6, whatever a row's risk is.
_GROWTH, _DEGREE = 0.07, 4

Monomial = tuple[int, ...]  # the causes whose risks are multiplied: (0, 0, 1) is r_0^2 r_1


def _run_edges(steps: Floats) -> Ints:
    """Divides the baselines' steps (times, causes) into runs: run i is edges[i]:edges[i + 1].

    Runs lengthen as the hazard builds up, so their number grows as the log of that of the times.
    A row with a large hazard within one run has almost no chance of surviving to that run.
    """
    totals, edges = np.ascontiguousarray(steps.cumsum(axis=0).T), [0, 1]
    while (start := edges[-1]) < len(steps):
        ends = (np.searchsorted(each, (1 + _GROWTH) * each[start - 1], "right") for each in totals)
        edges.append(max(int(min(ends)), start + 1))
    return np.array(edges)


def _expansion(steps: Floats, edges: Ints, degree: int, at: Ints) -> dict[Monomial, Floats]:
    """The chance of each cause from the start of a run, as a polynomial in a row's risks r.

    With the baselines' steps h (times, causes), the chance of cause k up to time t is r_k times

        sum over j <= t of h_jk * product over i < j of (1 - r'h_i),

    where i and j are in the run of t. This gives each monomial's coefficients in that sum, for the
    times `at`; (at, causes). Cut off at an even degree, the product is not negative (Bonferroni's
    inequalities), so the chances never fall.
    """
    starts = np.repeat(edges[:-1], np.diff(edges))

    def sums_in_runs(values: Floats, ends: Ints, begins: Ints) -> Floats:
        totals = np.insert(values.cumsum(axis=0), 0, 0, axis=0)
        return totals[ends] - totals[begins]

    # Each time multiplies the product by 1 - r'h_i, which raises each monomial by one degree.
    products: dict[Monomial, Floats] = {(): np.ones(len(steps))}
    for size in range(1, degree + 1):
        for monomial in combinations_with_replacement(range(steps.shape[1]), size):
            places = {cause: place for place, cause in enumerate(monomial)}
            contributions = [
                steps[:, k] * products[monomial[:i] + monomial[i + 1 :]] for k, i in places.items()
            ]
            products[monomial] = -sums_in_runs(
                np.sum(contributions, axis=0), np.arange(len(steps)), starts
            )
    return {
        monomial: sums_in_runs(steps * product[:, None], at + 1, starts[at])
        for monomial, product in products.items()
    }


def _period_incidences(risks: Floats, steps: Floats, at: Ints, is_exact: bool) -> Floats:
    """For rows that enter a period, the incidences after its times `at`; (rows, at, causes).

    The hazards' steps are the rows' `risks` (rows, causes) times the baselines' `steps`.
    """
    edges, degree = (np.arange(len(steps) + 1), 0) if is_exact else (_run_edges(steps), _DEGREE)
    n_runs, runs = len(edges) - 1, np.searchsorted(edges, at, "right") - 1
    terms = _expansion(steps, edges, degree, np.append(edges[1:] - 1, at))
    # Times vary fastest in memory, since the sums and products run along them.
    coefficients = np.stack([each.T for each in terms.values()], axis=1)
    powers = np.column_stack([risks[:, list(monomial)].prod(axis=1) for monomial in terms])
    found = np.empty((len(risks), len(at), steps.shape[1]))
    for rows in row_blocks(len(risks), 1 + _BLOCK_ENTRIES // (n_runs + len(at))):
        chances = ((risks[rows].T[:, :, None] * powers[rows]) @ coefficients).clip(0)
        whole, part = chances[:, :, :n_runs], chances[:, :, n_runs:]
        before = aalen_johansen(whole.transpose(1, 2, 0))[:, runs]
        # As in aalen_johansen, chances that sum to more than 1 are scaled down.
        part = np.minimum(part, whole[:, :, runs]) / np.maximum(whole[:, :, runs].sum(axis=0), 1)
        found[rows] = before + _event_free(before) * part.transpose(1, 2, 0)
    return found


def _event_free(incidences: Floats) -> Floats:
    return (1 - incidences.sum(axis=-1, keepdims=True)).clip(0)


class CauseForecast(SurvivalForecast):
    stored_as = "cause forecast"

    def _transition_probabilities(self, risks: Floats, edges: Floats) -> Floats:
        """Each cause's chance in each interval, given no earlier event; (n, intervals, causes)."""
        steps = np.diff(self._by_cause(risks, edges), axis=1)
        chances = -np.expm1(-np.diff(self._total(risks, edges)))
        return steps * (chances / (steps.sum(axis=2) + 1e-300))[:, :, None]

    def incidences(self, new: Predictors, times: Floats) -> Floats:
        """Aalen and Johansen's product over the event times; (rows, times, causes)."""
        hazard, risks = self.hazard, np.exp(self._log_risks(new))
        counts, places = np.unique(
            np.searchsorted(hazard.times, times, "right"), return_inverse=True
        )
        bounds = np.unique(
            np.r_[0, np.searchsorted(hazard.times, hazard.cuts, "right"), len(hazard.times)]
        )
        is_exact = len(hazard.times) <= _MOST_EXACT_TIMES
        found = np.zeros((len(risks), len(counts), hazard.n_causes))
        reached = np.zeros((len(risks), 1, hazard.n_causes))
        for first, end in pairwise(bounds):
            if not (counts > first).any():
                break
            period, is_within = (
                np.searchsorted(hazard.cuts, hazard.times[first]),
                (first < counts) & (counts <= end),
            )
            at = np.append(counts[is_within], end) - first - 1
            contributions = _period_incidences(
                risks[:, period], hazard.increments[first:end], at, is_exact
            )
            curves = reached + _event_free(reached) * contributions
            found[:, is_within], reached = curves[:, :-1], curves[:, -1:]
        # Rounding could let a level stretch of a curve fall in its last digit.
        return np.maximum.accumulate(found, axis=1)[:, places]

    def survival(self, new: Predictors, times: Floats) -> Floats:
        return _event_free(self.incidences(new, times))[:, :, 0]

    def _on_grid(self, time: float, new: Predictors) -> Floats:
        """The incidences at one time, from a few steps: it is quicker, and nearly the same."""
        edges = time_grid(self.hazard.times, np.array([time]))
        return aalen_johansen(self._transition_probabilities(np.exp(self._log_risks(new)), edges))[
            :, -1
        ]

    def shares(self, new: Predictors) -> Floats:
        """The incidences at the horizon."""
        return self._on_grid(self.end, new)

    def _incidence_residuals(self, edges: Floats, risks: Floats, steps: Floats) -> Floats:
        """The martingale steps, weighted by their effect on the incidences; (n, causes).

        An event adds 1 to its own cause, and removes each cause's chance of occurring later.
        """
        transitions = self._transition_probabilities(risks, edges)
        remaining, residuals = np.zeros((2, len(risks), self.hazard.n_causes))
        for j in reversed(range(steps.shape[1])):
            residuals += steps[:, j] - remaining * steps[:, j].sum(axis=1, keepdims=True)
            remaining = transitions[:, j] + remaining * (
                1 - transitions[:, j].sum(axis=1, keepdims=True)
            )
        return residuals

    def up_to(self, horizon: float) -> Self:
        raise KdrstatError("Effects on competing risks are on the incidences. Give their time=.")

    def outcomes(self, data: Observations, times: Floats | None = None) -> Outcomes:
        time = self.end if times is None else float(times[0])
        means, scales = partial(self._on_grid, time), [Logit()] * self.hazard.n_causes
        return self._outcomes(data, np.array([time]), means, self._incidence_residuals, [*scales])
