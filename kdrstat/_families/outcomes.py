"""The means that a forecast gives, in the form that effects and confidence bands need."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from kdrstat._data.observations import Observations, Predictors
from kdrstat._numerics.arrays import Floats
from kdrstat._smoothing.link import Link

_MARGIN = 1e-12


class Scale:
    """A mean's canonical link, here the identity. The variance function is `slope`."""

    least_dispersion = 0.0

    def linked(self, means: Floats) -> Floats:
        return means

    def unlinked(self, eta: Floats) -> Floats:
        return eta

    def slope(self, means: Floats) -> Floats:
        """The derivative of the mean in the linear predictor."""
        return np.ones_like(means)

    def is_end(self, means: Floats) -> np.ndarray:
        """Whether each mean is at an end of its range, which the link never reaches."""
        return np.isin(means, self.unlinked(np.array([-np.inf, np.inf])))

    def expected_slope(self, means: Floats, errors: Floats) -> Floats:
        """The mean of `slope`, if the linear predictor has these standard errors."""
        return self.slope(means)


class Log(Scale):
    def linked(self, means: Floats) -> Floats:
        return np.log(self.slope(means))

    def unlinked(self, eta: Floats) -> Floats:
        return np.exp(eta.clip(max=700))

    def slope(self, means: Floats) -> Floats:
        return means.clip(1e-100)


class Logit(Scale):
    """The logit of a mean between 0 and `most`, which by default is a probability."""

    def __init__(self, most: float | None = None) -> None:
        self.most, self.least_dispersion = most or 1.0, float(most is None)

    def _shares(self, means: Floats) -> Floats:
        return (means / self.most).clip(_MARGIN, 1 - _MARGIN)

    def linked(self, means: Floats) -> Floats:
        return logit(self._shares(means))

    def unlinked(self, eta: Floats) -> Floats:
        return self.most * expit(eta)

    def slope(self, means: Floats) -> Floats:
        shares = self._shares(means)
        return self.most * shares * (1 - shares)

    def expected_slope(self, means: Floats, errors: Floats) -> Floats:
        """By the probit approximation."""
        flattening = 1 / np.sqrt(1 + np.pi / 8 * errors**2)
        return flattening * self.slope(self.unlinked(flattening * self.linked(means)))


class Outcomes(NamedTuple):
    """The means on which effects are measured, each a column of `means` and of `residuals`."""

    means: Callable[[Predictors], Floats]
    # Given a row's predictors, their expectation is the error of its means.
    residuals: Callable[[Observations], Floats]
    scales: list[Scale]
    link: Link  # whose scores and kernel the means follow
    n_shares: int = 0  # how many of the last outcomes sum to 1
    bounds: Floats | None = None  # (2, outcomes), to which predictions are held
    precisions: Callable[[Observations], Floats] | None = None  # of the residuals, if they differ
    # What `means` leaves out of each outcome. A small difference of large means would lose digits.
    origins: Floats | float = 0.0

    def from_nothing(self) -> "Outcomes":
        """The outcomes with means of 0 and identity links: correcting them is least squares."""
        means, scales = partial(_zeros, len(self.scales)), [Scale()] * len(self.scales)
        return self._replace(means=means, residuals=partial(_observed, self), scales=scales)


def _zeros(count: int, new: Predictors) -> Floats:
    return np.zeros((len(new.x), count))


def _observed(outcomes: Outcomes, data: Observations) -> Floats:
    return outcomes.means(data.predictors) + outcomes.residuals(data)
