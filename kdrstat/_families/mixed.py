"""Numbers and classes together, each with a forecast of its own."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kdrstat._data.observations import Observations, Predictors
from kdrstat._families.classes import ClassForecast
from kdrstat._families.family import Forecast
from kdrstat._families.numbers import NumberForecast
from kdrstat._families.outcomes import Outcomes, joined
from kdrstat._numerics.arrays import Floats
from kdrstat._smoothing.link import ScoredRows


def _beside(first: Callable[[Any], Floats], second: Callable[[Any], Floats], rows: Any) -> Floats:
    return np.hstack([first(rows), second(rows)])


@dataclass(frozen=True)
class MixedForecast(Forecast):
    numbers: NumberForecast
    classes: ClassForecast

    stored_as = "mixed forecast"

    @classmethod
    def fitted(cls, scored: ScoredRows) -> "MixedForecast":
        return cls(NumberForecast.fitted(scored), ClassForecast.fitted(scored))

    def means(self, new: Predictors) -> Floats:
        return self.numbers.means(new)

    def shares(self, new: Predictors) -> Floats:
        return self.classes.shares(new)

    def outcomes(self, data: Observations, times: Floats | None = None) -> Outcomes:
        first, second = self.numbers.outcomes(data), self.classes.outcomes(data)
        assert first.bounds is not None and second.bounds is not None
        return Outcomes(
            partial(_beside, first.means, second.means),
            partial(joined, [first.observed, second.observed]),
            first.scales + second.scales,
            second.n_shares,
            np.hstack([first.bounds, second.bounds]),
            origins=np.append(first.origins, np.zeros(len(second.scales))),
        )

    def losses(self, data: Observations, held: np.ndarray) -> Floats:
        return self.numbers.losses(data, held) + self.classes.losses(data, held)

    def residuals(self, data: Observations) -> Floats:
        return np.hstack([self.numbers.residuals(data), self.classes.residuals(data)])
