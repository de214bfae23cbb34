"""An outcome's working response and weights, with any variance beyond that of its scale."""

from typing import NamedTuple

import numpy as np

from kdrstat._families.outcomes import Outcome
from kdrstat._numerics.arrays import Floats

# The mean added variances that are tried, relative to the plain one.
_RATIOS = 10 ** np.arange(-1.5, 3.1, 0.5)
_LEAST_GAIN = 2.0  # in log likelihood, for each shape that is tried


class VarianceFunction(NamedTuple):
    """The working variance is multiplied by 1 + size * growth.

    For a count or a share, the growth is its precision: that is noise on the scale of the link.
    For a number, it is the squared distance of the mean from an origin, as under a log-normal law.
    """

    size: float = 0.0
    origin: float | None = None

    def growth(self, precisions: Floats, eta: Floats) -> Floats:
        return precisions if self.origin is None else (eta - self.origin) ** 2

    def working_rows(self, outcome: Outcome, eta: Floats) -> tuple[Floats, Floats]:
        """The working precision of one copy of each row, and the working response."""
        scale, means = outcome.scale, outcome.scale.unlinked(eta)
        precisions = outcome.precisions * (slopes := scale.slope(means))
        precisions = precisions / (1 + self.size * self.growth(precisions, eta))
        return precisions, eta + (outcome.values - means) / slopes

    @classmethod
    def of(cls, outcome: Outcome, eta: Floats, weights: Floats) -> "VarianceFunction":
        """The likeliest, if the working residuals are normal."""
        precisions, response = cls().working_rows(outcome, eta)
        is_number, tried = outcome.scale.is_identity, [cls()]
        origins = [float(eta.min()), float(eta.max())] if is_number else [None]
        for origin in () if outcome.has_unit_dispersion else origins:
            usual = np.average(cls(0, origin).growth(precisions, eta), weights=weights) + 1e-300
            tried += [cls(ratio / usual, origin) for ratio in _RATIOS]

        def loss(each: "VarianceFunction") -> float:
            ratios = 1 + each.size * each.growth(precisions, eta)
            squares = precisions * (response - eta) ** 2 / ratios
            # A count keeps its own noise, so its dispersion is at least 1.
            dispersion = max(np.average(squares, weights=weights), 1e-300 if is_number else 1)
            misfit = (np.log(dispersion * ratios) + squares / dispersion) @ weights / 2
            return float(misfit) + _LEAST_GAIN * len(origins) * (each.size > 0)

        return min(tried, key=loss)
