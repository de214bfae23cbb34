"""Numbers and classes together, each with a forecast of its own."""

from dataclasses import dataclass

import numpy as np

from kdrstat._families.classes import ClassForecast
from kdrstat._families.family import Forecast
from kdrstat._families.numbers import NumberForecast
from kdrstat._numerics.arrays import Floats
from kdrstat._sample.observations import Observations, Predictors
from kdrstat._smoothing.link import Scored


@dataclass(frozen=True)
class MixedForecast(Forecast):
    numbers: NumberForecast
    classes: ClassForecast

    @classmethod
    def fitted(cls, scored: Scored) -> "MixedForecast":
        return cls(NumberForecast.fitted(scored), ClassForecast.fitted(scored))

    def means(self, new: Predictors) -> Floats:
        return self.numbers.means(new)

    def shares(self, new: Predictors) -> Floats:
        return self.classes.shares(new)

    def losses(self, data: Observations, held: np.ndarray) -> Floats:
        return self.numbers.losses(data, held) + self.classes.losses(data, held)

    def residuals(self, data: Observations) -> Floats:
        return np.hstack([self.numbers.residuals(data), self.classes.residuals(data)])
