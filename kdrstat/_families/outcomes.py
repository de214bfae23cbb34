"""The outcomes of a response: single numbers whose means the one regression models."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from kdrstat._data.observations import Observations, Predictors
from kdrstat._numerics.arrays import Floats, Ints, one_hot

_MARGIN = 1e-12


class Scale:
    """A mean's canonical link, here the identity. The variance function is `slope`."""

    is_identity, most = True, np.inf

    def linked(self, means: Floats) -> Floats:
        return means

    def unlinked(self, eta: Floats) -> Floats:
        return eta

    def slope(self, means: Floats) -> Floats:
        """The derivative of the mean in the linear predictor."""
        return np.ones_like(means)

    def skew(self, means: Floats) -> Floats:
        """The derivative of `slope` in the mean."""
        return np.zeros_like(means)

    def cumulant(self, eta: Floats) -> Floats:
        """The integral of the mean in eta. Less y * eta, it is minus the quasi-likelihood."""
        return eta**2 / 2

    def start(self, values: Floats, weights: Floats) -> Floats:
        """A linear predictor to iterate from."""
        return np.zeros(len(values))

    @property
    def ends(self) -> Floats:
        """The least and the greatest mean."""
        return self.unlinked(np.array([-np.inf, np.inf]))

    def is_end(self, means: Floats) -> np.ndarray:
        """Whether each mean is at an end of its range, which the link never reaches."""
        return np.isin(means, self.ends)


class Log(Scale):
    is_identity = False

    def linked(self, means: Floats) -> Floats:
        return np.log(self.slope(means))

    def unlinked(self, eta: Floats) -> Floats:
        return np.exp(eta.clip(max=300))

    def slope(self, means: Floats) -> Floats:
        return means.clip(1e-100)

    def skew(self, means: Floats) -> Floats:
        return 1 - 2 * means / self.most

    def cumulant(self, eta: Floats) -> Floats:
        return self.unlinked(eta)

    def start(self, values: Floats, weights: Floats) -> Floats:
        values = values.clip(0, self.most)
        overall = (weights @ values + 0.5) / (weights.sum() + 1 / self.most)
        return self.linked((values + overall) / 2)


class Logit(Log):
    """The logit of a mean between 0 and `most`, which by default is a probability."""

    def __init__(self, most: float = 1.0) -> None:
        self.most = most

    def _shares(self, means: Floats) -> Floats:
        return (means / self.most).clip(_MARGIN, 1 - _MARGIN)

    def linked(self, means: Floats) -> Floats:
        return logit(self._shares(means))

    def unlinked(self, eta: Floats) -> Floats:
        return self.most * expit(eta)

    def cumulant(self, eta: Floats) -> Floats:
        return self.most * np.logaddexp(0, eta)

    def slope(self, means: Floats) -> Floats:
        shares = self._shares(means)
        return self.most * shares * (1 - shares)


class Outcome(NamedTuple):
    """A number for each row, whose variance is dispersion * scale.slope(mean) / precision."""

    values: Floats
    scale: Scale = Scale()
    precisions: Floats | float = 1.0
    has_unit_dispersion: bool = False
    is_mean: bool = True  # of the response itself, and not of its ranks or its spread
    share: float = 1.0  # its weight in sums over the outcomes, which may repeat each other

    def take(self, rows: Ints | slice) -> "Outcome":
        precisions = np.broadcast_to(self.precisions, len(self.values))
        return self._replace(values=self.values[rows], precisions=precisions[rows])


# It gives the same outcomes for any part of a table, and can be pickled for Dask's workers.
Observed = Callable[[Observations], list[Outcome]]


def numbers(origins: Floats, data: Observations, share: float = 1.0) -> list[Outcome]:
    return [Outcome(column, share=share) for column in (data.response.numbers - origins).T]


def indicators(n_classes: int, data: Observations) -> list[Outcome]:
    """Of each class; of two classes, only that of the second."""
    columns = one_hot(data.response.codes, n_classes).T[int(n_classes == 2) :]
    return [Outcome(column, Logit(), has_unit_dispersion=True) for column in columns]


def joined(parts: list[Observed], data: Observations) -> list[Outcome]:
    return [outcome for part in parts for outcome in part(data)]


class Outcomes(NamedTuple):
    """The outcomes on which effects are measured, and a forecast's means of them."""

    means: Callable[[Predictors], Floats]  # (n, outcomes)
    observed: Observed
    scales: list[Scale]
    n_shares: int = 0  # how many of the last outcomes sum to 1
    bounds: Floats | None = None  # (2, outcomes), to which predictions are held
    # What the means and the outcomes leave out. A small difference of large ones would lose digits.
    origins: Floats | float = 0.0

    @property
    def limits(self) -> Floats:
        """(2, outcomes): the least and the greatest value that a mean can have."""
        ends = np.array([each.ends for each in self.scales]).T
        return ends if self.bounds is None else ends.clip(*self.bounds)
