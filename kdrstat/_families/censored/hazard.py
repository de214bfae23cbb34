"""Censored times, by Cox's partial likelihood with a log hazard that may vary in time.

If censoring is independent of the event time given X, the hazard depends on X only through B'X, and
being at risk changes only the law of X. So events are regressed on B'X within periods of time.
"""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from kdrstat._data.censoring import Censored, FollowUp
from kdrstat._data.observations import Observations
from kdrstat._families.family import Family
from kdrstat._families.outcomes import Log, Observed, Outcome
from kdrstat._numerics.arrays import Floats
from kdrstat._sampling.design import Draw
from kdrstat._smoothing.likelihood import Rows, Working
from kdrstat._smoothing.link import ScoredRows

_MOST_PERIODS, _EVENTS_PER_PERIOD = 6, 20
# The restricted mean ends at this quantile of the follow-up times: later, few are still at risk.
HORIZON_QUANTILE = 0.9


def period_positions(count: int) -> Floats:
    """The periods as an evenly spaced covariate, with mean 0 and a variance of about 1."""
    return (np.arange(count) - (count - 1) / 2) * 12**0.5 / count


def horizon_of(data: Observations) -> float:
    stop, weights = data.response.values[:, 1], data.weights
    return float(np.quantile(stop, HORIZON_QUANTILE, weights=weights, method="inverted_cdf"))


def _risks(eta: Floats) -> Floats:
    return np.exp(eta.clip(-50, 50))


@dataclass(frozen=True)
class Hazard(Family):
    """Given Breslow's baseline, each row is a Poisson count. y has its start, stop and cause.

    Each of several causes has a log hazard and a baseline of its own.
    """

    cuts: Floats  # the last time of every period but the last
    times: Floats = field(default_factory=lambda: np.empty(0))
    increments: Floats = field(default_factory=lambda: np.empty((0, 1)))  # of the baselines there
    n_causes: int = 1
    name = "hazard"
    stored_as = "hazard"

    @classmethod
    def of(cls, data: Observations, most_periods: int = _MOST_PERIODS) -> "Hazard":
        """The periods have equally many events."""
        assert isinstance(data.response, Censored)
        events = data.response.events
        follow_up = FollowUp.of(data.response.values, events)
        reached = np.cumsum(follow_up.n_events(data.weights, events))
        count = min(max(events.sum() // _EVENTS_PER_PERIOD, 2), most_periods)
        places = np.searchsorted(reached / reached[-1], np.arange(1, count) / count - 1e-9)
        cuts = follow_up.times[np.unique(places[places < len(reached) - 1])]
        return cls(cuts, n_causes=data.response.n_causes)

    def rows(self, data: Observations, groups: Floats | None = None) -> Rows:
        """A row for each subject and period at risk, with the period as a covariate."""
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

    def outcomes(self, scored: ScoredRows) -> Observed:
        """Each cause's events, as counts with Breslow's baseline for their exposure.

        If hazards may cross, the events of the first half of the periods are outcomes too.
        """
        constant = replace(self, cuts=self.cuts[:0])
        rows = constant.rows(scored.data, scored.groups)
        fitted = scored.smooth(rows, constant).likelihood
        middle = self.cuts[(len(self.cuts) - 1) // 2 :][: int(not scored.is_straight)]
        return partial(fitted._events_up_to, [np.inf, *middle])

    def _events_up_to(self, ends: list[float], data: Observations) -> list[Outcome]:
        times, found = data.response.values, []
        for end in ends:
            events = self.indicators(data.response.codes * (times[:, 1] <= end))
            exposures = self.expected(times.clip(max=end), 0 * events)
            # A baseline from a sample has no step yet at the table's first events.
            exposures = np.maximum(exposures, 1e-9 * exposures.mean())
            pairs = zip((events / (exposures + 1e-300)).T, exposures.T, strict=True)
            is_whole, share = end == np.inf, 1.0 if end == np.inf else 0.5
            found += [Outcome(rates, Log(), own, True, is_whole, share) for rates, own in pairs]
        return found

    def indicators(self, codes: np.ndarray) -> Floats:
        """The indicators of each cause's events; (n, causes)."""
        return (codes[:, None] == 1 + np.arange(self.n_causes)).astype(float)

    def start(self, y: Floats) -> Floats:
        return np.zeros((len(y), self.n_causes))

    def refitted(self, rows: Rows, eta: Floats) -> "Hazard":
        follow_up = FollowUp.of(rows.y[:, :2], rows.y[:, 2])
        causes = zip(_risks(eta).T, self.indicators(rows.y[:, 2]).T, strict=True)
        increments = np.column_stack([follow_up.increments(rows.weights, *each) for each in causes])
        return replace(self, times=follow_up.times, increments=increments)

    def expected(self, y: Floats, eta: Floats) -> Floats:
        totals = np.pad(self.increments.cumsum(axis=0), [(1, 0), (0, 0)])
        start, stop = totals[np.searchsorted(self.times, y[:, :2].T, "right")]
        return _risks(eta) * (stop - start)

    def loss(self, y: Floats, eta: Floats) -> Floats:
        steps = np.log(self.increments + 1e-300)[np.searchsorted(self.times, y[:, 1], "right") - 1]
        return (self.expected(y, eta) - self.indicators(y[:, 2]) * (eta + steps)).sum(axis=1)

    def working(self, y: Floats, eta: Floats) -> Working:
        expected = self.expected(y, eta)
        return Working(self.indicators(y[:, 2]) - expected, expected)

    def partial_information(self, rows: Rows, eta: Floats, columns: Floats) -> Floats:
        """The information (k, k) about the slopes of columns (n, k), in Cox's partial likelihood.

        It is for one cause.
        """
        follow_up, risks = (
            FollowUp.of(rows.y[:, :2], rows.y[:, 2]),
            rows.weights * _risks(eta[:, 0]),
        )
        means = np.array([follow_up.at_risk(risks * each) for each in columns.T])
        means /= follow_up.at_risk(risks) + 1e-300
        counts = follow_up.n_events(rows.weights, rows.y[:, 2])
        expected = self.expected(rows.y, eta)[:, 0]
        return (columns.T * (rows.weights * expected)) @ columns - (means * counts) @ means.T

    def contrast_targets(self, y: Floats) -> Floats:
        """The martingale residuals under the baseline."""
        return self.working(y, self.start(y)).score
