"""What a family offers. Other code asks it, and never which kind of response it has."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from kdrstat._data.observations import Observations, Predictors
from kdrstat._families.outcomes import Outcomes
from kdrstat._numerics.arrays import Floats
from kdrstat._smoothing.kernel_regression import Regression
from kdrstat._smoothing.likelihood import Likelihood, Rows


class Forecast(ABC):
    """The law of the response given the predictors. What it does not have is None."""

    stored_as: ClassVar[str]  # its name in a pickle, which must never change

    @property
    def horizon(self) -> float | None:
        """The time up to which its mean is taken."""
        return None

    def means(self, new: Predictors) -> Floats:
        """A column for each number."""
        return new.x[:, :0]

    def shares(self, new: Predictors) -> Floats:
        """A column for each class."""
        return new.x[:, :0]

    def fitted_values(self, new: Predictors) -> Floats:
        """Of all that the response has: its numbers, its classes or its kernel's features."""
        return np.hstack([self.means(new), self.shares(new)])

    @abstractmethod
    def losses(self, data: Observations, held: np.ndarray) -> Floats:
        """Minus the log likelihood of each held row, up to a term that no forecast changes."""

    @abstractmethod
    def residuals(self, data: Observations) -> Floats: ...

    @abstractmethod
    def outcomes(self, data: Observations, times: Floats | None = None) -> Outcomes:
        """What effects are on. `times` ask a censored response for its curves there."""

    def with_observed_total(self, data: Observations) -> "Forecast":
        """Where a GLM would predict these rows' total number of events, shifted to do so too."""
        return self

    def standardized(self, data: Observations) -> Floats:
        """Errors whose held-out law gives the quantiles; no columns if none is needed."""
        return data.x[:, :0]

    def calibrated(self, data: Observations, errors: Floats) -> "Forecast":
        """With these rows' held-out `standardized` errors."""
        return self

    def quantiles(self, new: Predictors, levels: Floats) -> Floats | None:
        return None

    def incidences(self, new: Predictors, times: Floats) -> Floats | None:
        return None

    def up_to(self, horizon: float) -> "Forecast":
        """With the mean time restricted to this."""
        raise NotImplementedError

    def curves(self, times: Floats) -> Outcomes:
        """Those of `survival`."""
        raise NotImplementedError

    def survival(self, new: Predictors, times: Floats) -> Floats | None:
        return None


class Family(Likelihood):
    """The likelihood by which KDR finds directions."""

    stored_as: ClassVar[str]  # as for a forecast

    @property
    @abstractmethod
    def name(self) -> str:
        """For the report to word."""

    @abstractmethod
    def rows(self, data: Observations, groups: Floats | None = None) -> Rows: ...

    def learned(self, rows: Rows, regression: Regression) -> "Family":
        """With its features weighted by how well this regression predicts them."""
        return self

    def simpler(self, data: Observations) -> "Family | None":
        """One that is more precise if it holds."""
        return None

    def for_tests(self, data: Observations, eta: Floats, n_loadings: float) -> "Family | None":
        """Another one, if Wald's tests cannot work under this at such a fit."""
        return None

    @property
    def n_learned(self) -> int:
        """How many weights it fits to the rows."""
        return 0

    def contrast_targets(self, y: Floats) -> Floats:
        """L, with LL' the response's Gram matrix in KDR's contrast."""
        return y
