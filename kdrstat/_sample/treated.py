"""An outcome under one of several treatments."""

import numpy as np

from kdrstat._numerics.arrays import Floats, one_hot
from kdrstat._numerics.moments import mean
from kdrstat._sample.features import FeatureMap
from kdrstat._sample.responses import Response
from kdrstat.exceptions import KdrstatError

# A row lacks overlap if its chance of some arm is below this fraction of that arm's share.
LEAST_RELATIVE_CHANCE = 0.04


class Treated(Response):
    """The codes are the arms, and the context is each row's chance of each.

    Once those and the outcome's mean are fitted, the values are the outcome less that mean. Until
    then they are the outcome, and a chance that is not known is 0.
    """

    needs_likelihood = "a treatment"

    @property
    def numbers(self) -> Floats:
        return self.values[:, :0]

    @property
    def chances(self) -> Floats:
        return self.context

    @property
    def varies(self) -> bool:
        return bool(np.ptp(self.codes) and np.ptp(self.values))

    @property
    def assignments(self) -> Floats:
        """For each arm but the first, its indicator less its chance."""
        return (one_hot(self.codes, self.chances.shape[1]) - self.chances)[:, 1:]

    @property
    def contrasts(self) -> Floats:
        """For each arm against the first, the inverse-probability weight with its sign."""
        inverses = one_hot(self.codes, self.chances.shape[1]) / self.chances
        return inverses[:, 1:] - inverses[:, :1]

    @property
    def precisions(self) -> Floats:
        """1 over the variances of the `contrasts`."""
        return 1 / (1 / self.chances[:, 1:] + 1 / self.chances[:, :1])

    def overlap(self, weights: Floats) -> np.ndarray:
        """Marks the rows that could well have had any arm."""
        least = LEAST_RELATIVE_CHANCE * mean(self.chances, weights)
        return np.asarray((self.chances >= least).all(axis=1))

    def errors(self, effects: Floats) -> Floats:
        """Of the outcomes (n, 1), if the arms have these effects (n, arms - 1)."""
        return self.values - (self.assignments * effects).sum(axis=1, keepdims=True)

    def robust_scores(self, effects: Floats) -> Floats:
        """Their mean is the true effect if the chances are right, or if the outcome's model is."""
        return effects + self.contrasts * self.errors(effects)

    def broad_features(self, weights: Floats) -> FeatureMap:
        raise KdrstatError("A treatment cannot be used here. Use kdr().")

    def checked_bandwidth(self, width: float) -> None:
        raise KdrstatError("A treatment's effect has no response kernel. Leave its width out.")
