"""Unordered classes, by the multinomial logit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import scipy

from kdrstat._checks import refuse_beyond_memory
from kdrstat._data.observations import Observations, Predictors
from kdrstat._families.family import Family, Forecast
from kdrstat._families.outcomes import Logit, Observed, Outcomes, indicators
from kdrstat._numerics.arrays import Floats, one_hot
from kdrstat._smoothing.likelihood import Rows, Working
from kdrstat._smoothing.link import Link, ScoredRows
from kdrstat._smoothing.smooth import Smooth

LEAST_PROBABILITY = 1e-15
_SHARPENING_SPREAD = 0.5


def log_shares(eta: Floats) -> Floats:
    """The log probabilities (n, classes). An eta of one column is the second class's log odds."""
    if eta.shape[1] == 1:
        return np.minimum(eta * [-1, 1], 0) - np.log1p(np.exp(-np.abs(eta)))
    # numpy reduces a short last axis many times more slowly than a first one.
    by_class = np.ascontiguousarray(eta.T)
    by_class = by_class - by_class.max(axis=0)
    return (by_class - np.log(np.exp(by_class).sum(axis=0))).T


@dataclass(frozen=True)
class Multinomial(Family):
    """Beyond two classes each has a predictor of its own, so that none is a baseline."""

    n_classes: int
    name = "multinomial"
    stored_as = "multinomial"

    @classmethod
    def of(cls, data: Observations) -> Self:
        count, n = data.response.n_classes, len(data)
        refuse_beyond_memory(
            f"A response with {count:,} classes", 4 * n * count, "Merge rare classes."
        )
        return cls(count)

    def rows(self, data: Observations, groups: Floats | None = None) -> Rows:
        return Rows.of(data, one_hot(data.response.codes, self.n_classes), groups)

    def outcomes(self, scored: ScoredRows) -> Observed:
        return partial(indicators, self.n_classes)

    def start(self, y: Floats) -> Floats:
        logs = np.log(y.sum(axis=0) + 0.5)
        return np.tile(np.diff(logs) if self.n_classes == 2 else logs - logs.mean(), (len(y), 1))

    def loss(self, y: Floats, eta: Floats) -> Floats:
        return -np.einsum("nk,nk->n", y, log_shares(eta))

    def working(self, y: Floats, eta: Floats) -> Working:
        shares, r = np.exp(log_shares(eta)), eta.shape[1]
        # Each class takes its own Newton step, which also changes the others' probabilities.
        # Inflating the weights keeps the joint step from overshooting.
        overlap = r / max(r - 1, 1)
        return Working((y - shares)[:, -r:], overlap * (shares * (1 - shares))[:, -r:])

    def information(self, y: Floats, eta: Floats, slopes: Floats) -> Floats:
        shares = np.exp(log_shares(eta))[:, -eta.shape[1] :, None]
        means = (shares * slopes).sum(axis=1, keepdims=True)
        return slopes.mT @ (shares * slopes) - means.mT @ means


def _sharpening(found: Smooth) -> Floats:
    """The factor on the log odds that is best for left-out rows, under a log-normal prior.

    It is near 1 unless the classes are nearly separable. There Laplace's approximation makes the
    link too shallow, and leaves doubt about rows that are never misclassified.
    """
    rows, left_out = found.rows, found.left_out

    def cost(log_factor: float) -> float:
        loss = rows.weights @ found.likelihood.loss(rows.y, np.exp(log_factor) * left_out)
        return float(loss + (log_factor / _SHARPENING_SPREAD) ** 2 / 2)

    return np.exp([scipy.optimize.minimize_scalar(cost, bounds=(0, 2), method="bounded").x])


def _last(count: int, values: Callable[[Any], Floats], rows: Any) -> Floats:
    return values(rows)[:, -count:]


class SharesForecast(Forecast):
    link: Link

    def outcomes(self, data: Observations, times: Floats | None = None) -> Outcomes:
        """The classes' probabilities; of two classes, only that of the second."""
        n_classes = self.shares(data.predictors.take(slice(1))).shape[1]
        count = n_classes if n_classes > 2 else 1
        means, observed = partial(_last, count, self.shares), partial(indicators, n_classes)
        bounds = np.outer([0.0, 1.0], np.ones(count))
        return Outcomes(means, observed, [Logit()] * count, count * (count > 1), bounds)

    def losses(self, data: Observations, held: np.ndarray) -> Floats:
        new = data.take(held)
        given = self.shares(new.predictors)[np.arange(len(new)), new.response.codes]
        return -np.log(given.clip(LEAST_PROBABILITY))

    def residuals(self, data: Observations) -> Floats:
        shares = self.shares(data.predictors)
        return one_hot(data.response.codes, shares.shape[1]) - shares


@dataclass(frozen=True)
class ClassForecast(SharesForecast):
    link: Link
    least_share: float | None = None  # if the link gives probabilities, and not their logarithms

    stored_as = "class forecast"

    @classmethod
    def fitted(cls, scored: ScoredRows) -> "ClassForecast":
        family = Multinomial.of(scored.table)
        found = scored.smooth(family.rows(scored.data, scored.groups), family)
        factor = np.ones(1) if scored.is_straight else _sharpening(found)
        return cls(scored.link(found.surface.scaled(factor, np.zeros(1))))

    def shares(self, new: Predictors) -> Floats:
        eta = self.link(new)
        return np.exp(log_shares(np.log(eta.clip(self.least_share)) if self.least_share else eta))
