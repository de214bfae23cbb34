"""An outcome under one of several treatments."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from kdrstat._data.response_kernels import FeatureMap
from kdrstat._data.responses import Response
from kdrstat._numerics.arrays import Floats, one_hot
from kdrstat._numerics.moments import mean
from kdrstat._numerics.row_keys import cells_of
from kdrstat.exceptions import KdrstatError

# A row lacks overlap if its chance of some arm is below this fraction of that arm's share.
LEAST_RELATIVE_CHANCE = 0.04


def within_bound(effects: Floats, bound: float) -> Floats:
    """Effects (..., arms - 1), shrunk until no two arms differ by more than `bound`.

    With two arms this clips them. With more, it gives the same whichever arm is the first.
    """
    if np.isinf(bound):
        return effects
    widest = effects.max(axis=-1, initial=0) - effects.min(axis=-1, initial=0)
    return (effects * (bound / np.maximum(widest, bound))[..., None]).clip(-bound, bound)


@dataclass(frozen=True, kw_only=True)
class Treated(Response):
    """The codes are the arms, and the context is each row's chance of each.

    Once the chances and the outcome's mean are fitted, the values are the outcome less that mean.
    Until then the values are the outcome, and unknown chances and the `differences` are 0.
    """

    # (n, arms - 1): the outcome's cross-fitted mean under each arm, less that under the first.
    differences: Floats
    has_known_chances: bool = False
    bound: float = np.inf  # that no effect can exceed: the gap between a binary outcome's values

    def take(self, rows: Any) -> Self:
        return replace(super().take(rows), differences=self.differences[rows])

    def columns(self, weights: Floats) -> Floats:
        """The arms come in the order of their first rows, so that their names cannot matter."""
        return Response.columns(replace(self, codes=cells_of(self.codes)), weights)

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

    def averaged(self, weights: Floats) -> np.ndarray:
        """Marks the rows in the average effect: those with overlap, or all if chances are known.

        The inverse of a small fitted chance is too noisy, whereas that of a known chance is exact.
        """
        return self.overlap(weights) | self.has_known_chances

    def errors(self, effects: Floats) -> Floats:
        """The outcomes' residuals (n, 1), if the arms have these effects (n, arms - 1)."""
        return self.values - (self.assignments * effects).sum(axis=1, keepdims=True)

    @property
    def robust_scores(self) -> Floats:
        """The augmented inverse-probability scores of each arm k against the first, 0:

        m_k - m_0 + (1[w = k] / e_k - 1[w = 0] / e_0) (y - m_w).

        Their mean is the true effect if the chances e are right, or if the outcome's means m are.
        """
        return self.differences + self.contrasts * self.errors(self.differences)

    def broad_features(self, weights: Floats) -> FeatureMap:
        raise KdrstatError("A treatment cannot be used here. Use kdr().")

    def checked_bandwidth(self, width: float) -> None:
        raise KdrstatError("A treatment's effect has no response kernel. Leave its width out.")
