"""Censored event times, and their risk sets as the rows of a weighted regression.

If censoring is independent of the event time given X, the hazard depends on X only through B'X, and
being at risk changes only the law of X. So events are regressed on B'X within periods of time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._sample.dependent import weighted
from kdrstat._sample.design import Draw
from kdrstat._sample.features import FeatureMap
from kdrstat._sample.observations import Given, Observations
from kdrstat._sample.ordering import row_keys
from kdrstat._sample.responses import KernelFactor, Numeric, Response
from kdrstat.exceptions import KdrstatError

_MOST_PERIODS, _EVENTS_PER_PERIOD = 8, 20
# An event just after a period begins has almost no exposure, and would give a huge residual.
_TYPICAL_EXPOSURE_SHARE = 0.2


class Censored(Response):
    """The values are the start and the stop of each row's time at risk; the codes mark events."""

    is_censored = True

    @property
    def start(self) -> Floats:
        return self.values[:, 0]

    @property
    def stop(self) -> Floats:
        return self.values[:, 1]

    @property
    def numbers(self) -> Floats:
        return self.values[:, :0]

    @property
    def varies(self) -> bool:
        return bool(self.codes.any())

    @property
    def enters_late(self) -> bool:
        return bool(self.start.max() >= self.stop.min())

    def fewest_events(self, weights: Floats) -> float:
        return float(weights @ self.codes)

    def row_keys(self) -> Floats:
        return row_keys(np.column_stack([self.stop, self.codes]), used=1000)

    def columns(self, weights: Floats) -> Floats:
        """The martingale residuals without predictors."""
        follow_up = FollowUp.of(self)
        expected = follow_up.expected(weights, np.ones(len(weights)), self.codes)
        return (self.codes - expected)[:, None]

    def broad_features(self, weights: Floats) -> FeatureMap:
        raise KdrstatError("A censored response cannot be used here. Use kdr().")

    def checked_bandwidth(self, width: float) -> None:
        raise KdrstatError("A censored response has no response kernel. Leave its width out.")

    def slices(self, cells: Ints, weights: Floats, counts: int | Sequence[int]) -> Ints:
        """Double slicing (Li, Wang and Chen 1999): events and censored rows, each by time."""
        if self.enters_late:
            raise KdrstatError("Slices of the times cannot allow for delayed entry. Use KDR.")
        halved = counts if isinstance(counts, Sequence) else -(-counts // 2)
        return Numeric.of(self.values[:, 1:]).slices(cells, weights, halved)


class WorkingResponse(KernelFactor):
    """A log hazard plus its scaled residual. Only its mean says anything about the hazard."""

    def describe(self, n_features: int, is_learned: bool) -> str:
        return "none; the loss is Cox's partial likelihood, with a log hazard that may vary in time"


@dataclass(frozen=True)
class FollowUp:
    """Each row is at risk at `times[first:end]`."""

    times: Floats  # the distinct times of events
    first: Ints
    end: Ints

    @classmethod
    def of(cls, response: Censored) -> Self:
        times = np.unique(response.stop[response.codes > 0])
        if not len(times):
            raise KdrstatError("These rows have no events. Use more rows.")
        return cls(times, *np.searchsorted(times, response.values.T, "right"))

    def at_risk(self, values: Floats) -> Floats:
        """At each time, the sum of these over the rows at risk."""
        size = len(self.times) + 1
        changes = np.bincount(self.end, values, size) - np.bincount(self.first, values, size)
        # Summed from the end, where risk sets are small and rounding would swamp them.
        return np.cumsum(changes[:0:-1])[::-1]

    def n_events(self, weights: Floats, events: Ints) -> Floats:
        return np.bincount(self.end, weights * events, len(self.times) + 1)[1:].astype(float)

    def increments(self, weights: Floats, risks: Floats, events: Ints) -> Floats:
        """Of the baseline's cumulative hazard, by Breslow's estimator."""
        counts = self.n_events(weights, events)
        return counts / np.maximum(self.at_risk(weights * risks), 1e-12 * counts + 1e-300)

    def over_rows(self, by_time: Floats) -> Floats:
        totals = np.append(0, np.cumsum(by_time))
        return totals[self.end] - totals[self.first]

    def expected(self, weights: Floats, risks: Floats, events: Ints) -> Floats:
        return risks * self.over_rows(self.increments(weights, risks, events))


def period_positions(count: int) -> Floats:
    """Of the periods, as a covariate with a variance of about 1."""
    return (np.arange(count) - (count - 1) / 2) * 12**0.5 / count


@dataclass(frozen=True)
class RiskSets:
    """A row for each subject and each period in which it is at risk of some event."""

    rows: Observations  # their last covariate is the period
    subjects: Ints
    periods: Ints
    events: Ints
    follow_up: FollowUp
    cuts: Floats  # the last time of every period but the last

    @classmethod
    def of(cls, data: Observations, cuts: Floats | None = None) -> "RiskSets | None":
        """None unless the response is censored. The periods have equally many events."""
        if not isinstance(response := data.response, Censored):
            return None
        whole = FollowUp.of(response)
        if cuts is None:
            reached = np.cumsum(whole.n_events(data.weights, response.codes))
            count = np.clip(response.codes.sum() // _EVENTS_PER_PERIOD, 2, _MOST_PERIODS)
            places = np.searchsorted(reached / reached[-1], np.arange(1, count) / count - 1e-9)
            cuts = whole.times[np.unique(places[places < len(reached) - 1])]
        edges = np.r_[0, np.searchsorted(whole.times, cuts, "right"), len(whole.times)]
        first = np.maximum(whole.first[:, None], edges[:-1])
        end = np.minimum(whole.end[:, None], edges[1:])
        subjects, periods = np.nonzero(first < end)
        follow_up = FollowUp(whole.times, first[subjects, periods], end[subjects, periods])
        events = response.codes[subjects] * (follow_up.end == whole.end[subjects])
        rows = data.drawn(Draw(subjects, data.design.take(subjects)))
        terms = data.given.terms if data.given else np.empty(0, dtype=np.intp)
        values = np.column_stack([rows.given_values, period_positions(len(edges) - 1)[periods]])
        given = Given(values, np.append(terms, terms.max(initial=-1) + 1))
        return cls(replace(rows, given=given), subjects, periods, events, follow_up, cuts)

    def increments(self, log_hazards: Floats) -> Floats:
        return self.follow_up.increments(self.rows.weights, np.exp(log_hazards), self.events)

    def losses(self, log_hazards: Floats, n_subjects: int) -> Floats:
        """Subjects' minus log likelihoods, with a refitted baseline, in the pooled one's time."""
        increments = self.increments(log_hazards)
        gains = np.log(increments / self.increments(self.no_effect))[self.follow_up.end - 1]
        expected = np.exp(log_hazards) * self.follow_up.over_rows(increments)
        losses = expected - self.events * (log_hazards + gains)
        return np.bincount(self.subjects, losses, n_subjects).astype(float)

    def working(self, log_hazards: Floats) -> Observations:
        """The weighted regression whose fit is a Newton step from these log hazard ratios."""
        weights, risks = self.rows.weights, np.exp(log_hazards)
        exposures = self.follow_up.over_rows(self.increments(log_hazards))
        counted = weights * self.events
        typical = np.bincount(self.periods, counted * exposures) / (
            np.bincount(self.periods, counted) + 1e-300
        )
        # However high the risk, an event ends the exposure when about one is expected.
        expected, usual = risks * exposures, np.minimum(risks * typical[self.periods], 1)
        variances = expected + _TYPICAL_EXPOSURE_SHARE * self.events * (usual - expected) + 1e-12
        residuals = (self.events - expected) / variances
        # Weights that sum to Pearson's statistic give the normal likelihoods a dispersion of 1.
        pearson = max(weights @ (variances * residuals**2), weights.sum())
        design = weighted(self.rows.design, variances * (pearson / (weights @ variances)))
        response = log_hazards + residuals
        return replace(self.rows, response=WorkingResponse.of(response[:, None]), design=design)

    @property
    def no_effect(self) -> Floats:
        return np.zeros(len(self.events))

    @cached_property
    def at_null(self) -> Observations:
        return self.working(self.no_effect)


def uncensored(data: Observations) -> Observations:
    """For a censored response its risk sets, whose mean response is the hazard ratio."""
    return risk.at_null if (risk := RiskSets.of(data)) else data
