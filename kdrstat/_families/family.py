"""The interfaces of a family and of a forecast, which every kind of response implements."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from kdrstat._data.observations import Observations, Predictors
from kdrstat._families.outcomes import Observed, Outcomes
from kdrstat._numerics.arrays import Floats
from kdrstat._smoothing.kernel_regression import Regression
from kdrstat._smoothing.likelihood import Likelihood, Rows
from kdrstat._smoothing.link import ScoredRows


class Forecast(ABC):
    """The law of the response given the predictors. A quantity that it lacks is None or empty."""

    stored_as: ClassVar[str]  # its name in a pickle, which must never change

    @property
    def horizon(self) -> float | None:
        """The time up to which its mean is taken."""
        return None

    def means(self, new: Predictors) -> Floats:
        """The predicted means, with a column for each numeric response."""
        return new.x[:, :0]

    def shares(self, new: Predictors) -> Floats:
        """The predicted probabilities, with a column for each class."""
        return new.x[:, :0]

    def fitted_values(self, new: Predictors) -> Floats:
        """The predictions of the response's numbers, its classes or its kernel's features."""
        return np.hstack([self.means(new), self.shares(new)])

    @abstractmethod
    def losses(self, data: Observations, held: np.ndarray) -> Floats:
        """Minus the log likelihood of each held row, up to a term that no forecast changes."""

    @abstractmethod
    def residuals(self, data: Observations) -> Floats: ...

    @abstractmethod
    def outcomes(self, data: Observations, times: Floats | None = None) -> Outcomes:
        """The means on which effects are measured. `times` are for a censored response."""

    def with_observed_total(self, data: Observations) -> "Forecast":
        """Shift the link to predict these rows' total of events, if a GLM would predict it."""
        return self

    def standardized(self, data: Observations) -> Floats:
        """Errors whose held-out law gives the quantiles; no columns if none is needed."""
        return data.x[:, :0]

    def calibrated(self, data: Observations, errors: Floats) -> "Forecast":
        """The forecast with an error law from these rows' held-out `standardized` errors."""
        return self

    def quantiles(self, new: Predictors, levels: Floats) -> Floats | None:
        return None

    def incidences(self, new: Predictors, times: Floats) -> Floats | None:
        return None

    def up_to(self, horizon: float) -> "Forecast":
        """The forecast whose mean time is restricted to this horizon."""
        raise NotImplementedError

    def curves(self, data: Observations, times: Floats) -> Outcomes:
        """The survival probabilities at these times, as outcomes."""
        raise NotImplementedError

    def survival(self, new: Predictors, times: Floats) -> Floats | None:
        return None


class Family(Likelihood):
    """The likelihood by which KDR finds directions."""

    stored_as: ClassVar[str]  # as for a forecast

    @property
    @abstractmethod
    def name(self) -> str:
        """The key by which the report describes the family."""

    @abstractmethod
    def rows(self, data: Observations, groups: Floats | None = None) -> Rows: ...

    def learned(self, rows: Rows, regression: Regression) -> "Family":
        """The family with its features weighted by how well this regression predicts them."""
        return self

    def simpler(self, data: Observations) -> "Family | None":
        """A more restrictive family, which is more precise if it holds; or None."""
        return None

    @abstractmethod
    def outcomes(self, scored: ScoredRows) -> Observed:
        """The outcomes from which terms are tested and loadings estimated."""

    @property
    def n_learned(self) -> int:
        """The number of feature weights that are fitted to the rows."""
        return 0

    def contrast_targets(self, y: Floats) -> Floats:
        """L, with LL' the response's Gram matrix in KDR's contrast."""
        return y
