"""Grouped binary data, by a quasi-likelihood with a logit link.

A row has a share y of m trials, with a mean p. If the trials of a row have a correlation rho,

    Var(y) = p (1 - p) (1 + rho (m - 1)) / m        (Williams 1982).

With rho = 0 this is the binomial likelihood, and so that of the same trials as single rows.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy
from scipy.special import betaln, expit, log_expit, logit

from kdrstat._data.observations import Observations, Predictors
from kdrstat._data.responses import Numeric
from kdrstat._families.family import Family, Forecast
from kdrstat._families.outcomes import Logit, Observed, Outcome, Outcomes
from kdrstat._families.wording import Wording
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.row_keys import row_keys
from kdrstat._smoothing.likelihood import Rows, Working
from kdrstat._smoothing.link import Link, ScoredRows
from kdrstat.exceptions import KdrstatError

# Beyond these log odds a probability is 0 or 1 to every digit.
_EXTREME = 30.0
_MOST_CORRELATION = 0.99


def _probabilities(eta: Floats) -> Floats:
    return expit(eta.clip(-_EXTREME, _EXTREME))


def _effective_trials(trials: Floats, correlation: float) -> Floats:
    """m / (1 + rho (m - 1)): the number of independent trials that are as precise as m."""
    return trials / (1 + correlation * (trials - 1))


def trial_correlation(y: Floats, eta: Floats, weights: Floats) -> float:
    """The rho at which Pearson's residuals of the rows with several trials have a variance of 1.

    y (n, 2) has the shares and the trials, and eta (n, 1) the log odds.
    """
    shares, trials, p = *y.T, _probabilities(eta[:, 0])
    squares, weights = (shares - p) ** 2 / (p * (1 - p)), weights * (trials > 1)

    def excess(correlation: float) -> float:
        return float(weights @ (squares * _effective_trials(trials, correlation) - 1))

    if excess(0) <= 0 or excess(_MOST_CORRELATION) >= 0:
        return 0.0 if excess(0) <= 0 else _MOST_CORRELATION
    return float(scipy.optimize.brentq(excess, 0, _MOST_CORRELATION))


def _shares(data: Observations) -> list[Outcome]:
    return [Outcome(data.response.values[:, 0], Logit(), data.response.trials)]


@dataclass(frozen=True)
class Binomial(Family):
    """y has each row's share and trials, and eta is the log odds."""

    correlation: float = 0.0
    is_fixed: bool = False

    name = "binomial"
    stored_as = "binomial"

    @classmethod
    def of(cls, data: Observations) -> "Binomial":
        return cls()

    @classmethod
    def plain(cls, data: Observations) -> "Binomial":
        """The family without overdispersion, as in a logistic regression."""
        return cls(is_fixed=True)

    def rows(self, data: Observations, groups: Floats | None = None) -> Rows:
        return Rows.of(data, np.hstack([data.response.values, data.response.context]), groups)

    def outcomes(self, scored: ScoredRows) -> Observed:
        return _shares

    def start(self, y: Floats) -> Floats:
        shares, trials = y.T
        return np.full((len(y), 1), logit((trials @ shares + 0.5) / (trials.sum() + 1)))

    def refitted(self, rows: Rows, eta: Floats) -> "Binomial":
        return self if self.is_fixed else Binomial(trial_correlation(rows.y, eta, rows.weights))

    def loss(self, y: Floats, eta: Floats) -> Floats:
        """Half of the deviance over the dispersion, plus half of the log dispersion. With that
        term, fits under two values of rho can be compared (Nelder and Pregibon 1987)."""
        shares, trials = y.T
        effective = _effective_trials(trials, self.correlation)
        fitted = shares * log_expit(eta[:, 0]) + (1 - shares) * log_expit(-eta[:, 0])
        entropy = scipy.special.entr(shares) + scipy.special.entr(1 - shares)
        return -effective * (fitted + entropy) + np.log(trials / effective) / 2

    def working(self, y: Floats, eta: Floats) -> Working:
        p, effective = _probabilities(eta), _effective_trials(y[:, 1:], self.correlation)
        return Working(effective * (y[:, :1] - p), effective * p * (1 - p))

    def contrast_targets(self, y: Floats) -> Floats:
        return y[:, :1]


@dataclass(frozen=True)
class ProportionForecast(Forecast):
    """Its mean is the probability of a success. The successes of a row are beta-binomial."""

    link: Link
    correlation: float  # estimated from leave-one-out predictions

    stored_as = "proportion forecast"

    @classmethod
    def fitted(cls, scored: ScoredRows) -> "ProportionForecast":
        family = Binomial(is_fixed=scored.is_straight)
        found = scored.smooth(rows := family.rows(scored.data, scored.groups), family)
        # The one-step approximation is poor for a row of high leverage, so it is bounded.
        left_out = found.left_out.clip(found.eta - 1, found.eta + 1)
        return cls(scored.link(found.surface), trial_correlation(rows.y, left_out, rows.weights))

    def with_observed_total(self, data: Observations) -> "ProportionForecast":
        eta, trials = self.link(data.predictors)[:, 0], data.weights * data.response.trials

        def excess(shift: float) -> float:
            return float(trials @ (expit(eta + shift) - data.response.values[:, 0]))

        if not excess(-_EXTREME) < 0 < excess(_EXTREME):
            return self
        shift = scipy.optimize.brentq(excess, -_EXTREME, _EXTREME)
        return replace(self, link=self.link.shifted(np.array([shift])))

    def means(self, new: Predictors) -> Floats:
        return _probabilities(self.link(new))

    def residuals(self, data: Observations) -> Floats:
        return data.response.values - self.means(data.predictors)

    def outcomes(self, data: Observations, times: Floats | None = None) -> Outcomes:
        return Outcomes(self.means, _shares, [Logit()], 0, np.array([[0.0], [1.0]]))

    def losses(self, data: Observations, held: np.ndarray) -> Floats:
        new = data.take(held)
        p, trials = self.means(new.predictors)[:, 0], new.response.context[:, 0]
        successes = trials * new.response.values[:, 0]
        size = 1 / max(self.correlation, 1e-6) - 1
        a, b, failures = size * p, size * (1 - p), trials - successes
        orders = -np.log1p(trials) - betaln(successes + 1, failures + 1)
        return betaln(a, b) - betaln(a + successes, b + failures) - orders


class ProportionWording(Wording):
    instead_of_quantiles = "For the probability's interval, use predict_mean()"

    def description(self) -> str:
        data = self.data
        trials = data.design.copies * data.response.trials
        successes = trials @ data.response.numbers[:, 0]
        totals = f"{successes:,.0f} successes in {trials.sum():,.0f} trials"
        return f"{self.names.label}, {totals}"


class Proportions(Numeric):
    """Grouped binary data. The values are the shares of successes, and the context the trials."""

    can_be_negated = False

    @classmethod
    def of(cls, values: Floats, trials: Floats | float = 1.0) -> Self:
        context = np.broadcast_to(trials, len(values))[:, None].copy()
        return cls(values[:, None], np.zeros(len(values), dtype=np.int8), context)

    @property
    def trials(self) -> Floats:
        return self.context[:, 0]

    def row_keys(self) -> Floats:
        """Keys that stay the same if successes and failures change places."""
        return row_keys(np.abs(self.values - 0.5).round(12), self.context, used=1000)

    def checked_bandwidth(self, width: float) -> None:
        raise KdrstatError("family='binomial' has no response kernel. Leave its width out.")
