"""Counts, by a quasi-likelihood with a log link: Poisson's, or the negative binomial's."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy

from kdrstat._data.observations import Observations, Predictors
from kdrstat._data.responses import Numeric
from kdrstat._families.family import Family, Forecast
from kdrstat._families.outcomes import Log, Observed, Outcome, Outcomes
from kdrstat._families.wording import Wording
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import mean
from kdrstat._numerics.row_keys import row_keys
from kdrstat._smoothing.likelihood import Rows, Working
from kdrstat._smoothing.link import Link, ScoredRows
from kdrstat.exceptions import KdrstatError

# A count above this multiple of its mean gets more weight, or its Newton step would overflow.
_WILDEST_RATIO = 200.0
_LARGEST_SIZE = 1e6


def _means(exposure: Floats, eta: Floats) -> Floats:
    return exposure * np.exp(eta.clip(-200, 200))


def _rates(data: Observations) -> list[Outcome]:
    return [Outcome(data.response.values[:, 0], Log(), data.response.exposure)]


@dataclass(frozen=True)
class Poisson(Family):
    """y has each row's count and exposure, and eta is the log rate."""

    name = "poisson"
    has_dispersion = True
    stored_as = "poisson"

    @classmethod
    def of(cls, data: Observations) -> "Poisson":
        return cls()

    def rows(self, data: Observations, groups: Floats | None = None) -> Rows:
        return Rows.of(data, np.hstack([data.response.numbers, data.response.context]), groups)

    def outcomes(self, scored: ScoredRows) -> Observed:
        return _rates

    def start(self, y: Floats) -> Floats:
        counts, exposure = np.hsplit(y, 2)
        return np.log((counts / exposure + (counts.sum() + 0.1) / exposure.sum()) / 2)

    def loss(self, y: Floats, eta: Floats) -> Floats:
        """Half the deviance."""
        return scipy.special.kl_div(y[:, :1], _means(y[:, 1:], eta))[:, 0]

    def working(self, y: Floats, eta: Floats) -> Working:
        means = _means(y[:, 1:], eta)
        return Working(y[:, :1] - means, np.maximum(means, y[:, :1] / _WILDEST_RATIO))

    def contrast_targets(self, y: Floats) -> Floats:
        return y[:, :1] / y[:, 1:]


def variance_function(counts: Floats, means: Floats, weights: Floats) -> Floats:
    """a and b in Var(y) = a mu + b mu^2, by a gamma regression of the squared errors."""
    columns, squares = np.column_stack([means, means**2]), (counts - means) ** 2
    found = np.array([weights @ squares / (weights @ means) + 1e-12, 0])
    for _ in range(6):
        roots = np.sqrt(weights) / (columns @ found)
        fitted = scipy.optimize.nnls(columns * roots[:, None], squares * roots)[0]
        found = (found + 3 * fitted) / 4
    return found


@dataclass(frozen=True)
class NegativeBinomial(Poisson):
    """A quasi-likelihood with a variance proportional to mean + mean^2 / size.

    Omitted predictors make large counts overdispersed. Poisson weights would overstate the
    precision of those few counts, which would then dominate the link and every test.
    """

    size: float = _LARGEST_SIZE
    # The geometric mean of 1 + count / size. Times it, deviances under two sizes can be compared,
    # as in the extended quasi-likelihood (Nelder and Pregibon 1987).
    scale: float = 1.0
    name = "negative binomial"
    stored_as = "negative binomial"

    def refitted(self, rows: Rows, eta: Floats) -> "NegativeBinomial":
        a, b = variance_function(rows.y[:, 0], _means(rows.y[:, 1:], eta)[:, 0], rows.weights)
        size = float(max(a, 1) / max(b, 1 / _LARGEST_SIZE))
        return NegativeBinomial(size, math.exp(mean(np.log1p(rows.y[:, 0] / size), rows.weights)))

    def loss(self, y: Floats, eta: Floats) -> Floats:
        shifted = y[:, :1] + self.size, _means(y[:, 1:], eta) + self.size
        return self.scale * (super().loss(y, eta) - scipy.special.kl_div(*shifted)[:, 0])

    def working(self, y: Floats, eta: Floats) -> Working:
        discount = (1 + _means(y[:, 1:], eta) / self.size) / self.scale
        return Working(*(each / discount for each in super().working(y, eta)))


@dataclass(frozen=True)
class CountForecast(Forecast):
    """A count is negative binomial, or binomial where its variance is below its mean."""

    link: Link
    variance: Floats  # the `variance_function` of left-out rows

    stored_as = "count forecast"

    @classmethod
    def fitted(cls, scored: ScoredRows) -> "CountForecast":
        rows = Poisson().rows(scored.data, scored.groups)
        found = scored.smooth(rows, Poisson() if scored.is_straight else NegativeBinomial())
        # The one-step approximation is poor for a row of high leverage, so it is bounded.
        means = _means(rows.y[:, 1:], found.left_out.clip(found.eta - 1, found.eta + 1))[:, 0]
        return cls(scored.link(found.surface), variance_function(rows.y[:, 0], means, rows.weights))

    def with_observed_total(self, data: Observations) -> "CountForecast":
        totals = data.weights @ np.hstack([data.response.numbers, self.means(data.predictors)])
        return replace(self, link=self.link.shifted(-np.diff(np.log(totals + 1e-9))))

    def means(self, new: Predictors) -> Floats:
        return _means(np.reshape(new.exposure, (-1, 1)), self.link(new))

    def residuals(self, data: Observations) -> Floats:
        return data.response.numbers - self.means(data.predictors)

    def outcomes(self, data: Observations, times: Floats | None = None) -> Outcomes:
        return Outcomes(self.means, _rates, [Log()])

    def _dispersions(self, means: Floats) -> Floats:
        return self.variance[0] + self.variance[1] * means

    def _negative_binomial(self, means: Floats) -> tuple[Floats, Floats]:
        dispersions = self._dispersions(means).clip(1 + 1e-6)
        return means / (dispersions - 1), 1 / dispersions

    def losses(self, data: Observations, held: np.ndarray) -> Floats:
        new = data.take(held)
        law = self._negative_binomial(self.means(new.predictors))
        return -scipy.stats.nbinom.logpmf(new.response.numbers, *law)[:, 0]

    def quantiles(self, new: Predictors, levels: Floats) -> Floats:
        means = self.means(new)
        dispersions = self._dispersions(means)
        trials = np.ceil(means / (1 - dispersions).clip(1e-6, 1))
        narrow = scipy.stats.binom.ppf(levels, trials, means / trials)
        wide = scipy.stats.nbinom.ppf(levels, *self._negative_binomial(means))
        return np.where(dispersions < 1, narrow, wide)


class CountWording(Wording):
    def description(self) -> str:
        total = self.data.design.copies @ self.data.response.numbers[:, 0]
        return f"{self.names.label}, counts that total {total:,.0f}"


class Counts(Numeric):
    """The values are rates, which is what a method without a likelihood sees."""

    can_be_negated = False

    @classmethod
    def of(cls, values: Floats, exposure: Floats | float = 1.0) -> Self:
        context = np.broadcast_to(exposure, len(values))[:, None].copy()
        return cls(values[:, None] / context, np.zeros(len(values), dtype=np.int8), context)

    @property
    def exposure(self) -> Floats:
        return self.context[:, 0]

    @property
    def numbers(self) -> Floats:
        return np.rint(self.values * self.context)

    @property
    def extremes(self) -> list[Floats]:
        return [self.values, self.numbers]

    def row_keys(self) -> Floats:
        return row_keys(self.numbers, self.context, used=1000)

    def checked_bandwidth(self, width: float) -> None:
        raise KdrstatError("family='poisson' has no response kernel. Leave its width out.")
