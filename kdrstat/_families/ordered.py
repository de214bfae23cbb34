"""Ordered classes, by the cumulative logit: P(y <= k) = expit(cut_k - eta).

Where the classes clearly do not follow their order, as when the middle one differs from both ends,
the multinomial logit takes over.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logit

from kdrstat._data.observations import Observations, Predictors
from kdrstat._data.response_kernels import FeatureMap, Indicators
from kdrstat._families.classes import LEAST_PROBABILITY, Multinomial, SharesForecast, log_shares
from kdrstat._families.family import Family
from kdrstat._families.feature_regression import FeatureFamily
from kdrstat._families.outcomes import Observed, Outcome
from kdrstat._families.wording import Wording
from kdrstat._numerics.arrays import Floats, one_hot
from kdrstat._phrases import abridged, level_name
from kdrstat._smoothing.likelihood import Rows, Working
from kdrstat._smoothing.link import Link, ScoredRows


def _cumulative(cuts: Floats, eta: Floats) -> Floats:
    """P(y <= k), with a first column of 0 and a last of 1; (n, classes + 1)."""
    return expit(np.r_[-np.inf, cuts, np.inf] - eta)


def _ridits(ridits: Floats, data: Observations) -> list[Outcome]:
    return [Outcome(ridits[data.response.codes])]


@dataclass(frozen=True)
class CumulativeLogit(Family):
    cuts: Floats
    name = "cumulative logit"
    stored_as = "cumulative logit"

    @classmethod
    def of(cls, data: Observations) -> "CumulativeLogit":
        sizes = np.bincount(data.response.codes, data.weights, data.response.n_classes) + 0.5
        return cls(logit(np.cumsum(sizes)[:-1] / sizes.sum()))

    def rows(self, data: Observations, groups: Floats | None = None) -> Rows:
        return Rows.of(data, one_hot(data.response.codes, len(self.cuts) + 1), groups)

    def outcomes(self, scored: ScoredRows) -> Observed:
        """The mid-rank of each class, which is this likelihood's score where eta is 0."""
        data = scored.data
        shares = np.bincount(data.response.codes, data.weights, len(self.cuts) + 1) / data.size
        return partial(_ridits, np.cumsum(shares) - shares / 2)

    def loss(self, y: Floats, eta: Floats) -> Floats:
        return -np.log((y * np.diff(_cumulative(self.cuts, eta))).sum(axis=1) + LEAST_PROBABILITY)

    def working(self, y: Floats, eta: Floats) -> Working:
        cumulative = _cumulative(self.cuts, eta)
        scores = cumulative[:, 1:] + cumulative[:, :-1] - 1
        information = (np.diff(cumulative) * scores**2).sum(axis=1, keepdims=True)
        return Working((y * scores).sum(axis=1, keepdims=True), information)

    def refitted(self, rows: Rows, eta: Floats) -> "CumulativeLogit":
        """A scoring step in the cuts. Sorting keeps their order, should it overshoot."""
        cumulative, weights = _cumulative(self.cuts, eta), rows.weights[:, None]
        densities = (cumulative * (1 - cumulative))[:, 1:-1]
        shares = np.diff(cumulative) + 1e-10
        score = (weights * densities * -np.diff(rows.y / shares)).sum(axis=0)
        own = (weights * densities**2 * (1 / shares[:, 1:] + 1 / shares[:, :-1])).sum(axis=0)
        shared = (weights * densities[:, 1:] * densities[:, :-1] / shares[:, 1:-1]).sum(axis=0)
        information = np.diag(own + 1e-8) - np.diag(shared, 1) - np.diag(shared, -1)
        step = np.linalg.solve(information, score).clip(-1, 1)
        return replace(self, cuts=np.sort(self.cuts + step))

    def contrast_targets(self, y: Floats) -> Floats:
        return y.cumsum(axis=1)[:, :-1]


def cumulative_indicators(data: Observations) -> FeatureFamily:
    count = data.response.n_classes
    return FeatureFamily(FeatureMap(Indicators(count), np.triu(np.ones((count, count - 1)))))


class Ordinal(Multinomial):
    """The multinomial logit, which gives way to the cumulative one if that is as precise."""

    stored_as = "ordinal"

    @property
    def n_learned(self) -> int:
        return 2 * (self.n_classes - 2)

    def simpler(self, data: Observations) -> CumulativeLogit:
        return CumulativeLogit.of(data)


@dataclass(frozen=True)
class OrderedForecast(SharesForecast):
    link: Link
    cuts: Floats | None  # None for the multinomial logit

    stored_as = "ordered forecast"

    @classmethod
    def fitted(cls, scored: ScoredRows) -> "OrderedForecast":
        ordered, free = CumulativeLogit.of(scored.table), Ordinal.of(scored.table)
        rows = free.rows(scored.data, scored.groups)
        with_order, without = scored.smooth(rows, ordered), scored.smooth(rows, free)
        gains = with_order.left_out_losses - without.left_out_losses
        gain, error = rows.design.mean_and_error(gains[:, None])
        if gain > 2 * error:
            return cls(scored.link(without.surface), None)
        return cls(scored.link(with_order.surface), with_order.likelihood.cuts)

    def shares(self, new: Predictors) -> Floats:
        eta = self.link(new)
        if self.cuts is None:
            return np.exp(log_shares(eta))
        return np.diff(_cumulative(self.cuts, eta))

    def quantiles(self, new: Predictors, levels: Floats) -> Floats:
        """The code of the first class at which the cumulative probability reaches each level."""
        return (self.shares(new).cumsum(axis=1)[:, :-1, None] < levels).sum(axis=1).astype(float)


class OrderedWording(Wording):
    @property
    def _levels(self) -> list[Any]:
        return self.names.levels or []

    def description(self) -> str:
        order = abridged(list(map(level_name, self._levels)), " < ")
        return f"{self.names.label}, {len(self._levels)} ordered classes ({order})"

    def notes(self) -> list[str]:
        levels = self._levels
        if all(isinstance(each, str) for each in levels) and levels == sorted(levels):
            return ["The order is alphabetical. For another, write ordered(y, levels=c(...))."]
        return []
