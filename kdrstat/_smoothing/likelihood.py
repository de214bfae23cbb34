"""All that the smoother knows of a response: rows, and a loss with its derivatives."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._numerics.arrays import Floats, Ints, one_hot
from kdrstat._sampling.design import Draw, SamplingDesign

# Group k lies this far along axis k, which puts every two groups one kernel width apart.
GROUP_SPACING = 0.5**0.5


def group_points(data: Observations) -> Floats:
    """A row of coordinates for each group; one row with none if there are no groups."""
    count = 0 if data.groups is None else int(data.groups.max()) + 1
    return GROUP_SPACING * np.eye(max(count, 1), count)


@dataclass(frozen=True)
class Rows:
    """The rows of a regression. An observation has one, or one for each period at risk."""

    y: Floats  # (n, k), in the likelihood's own coding
    design: SamplingDesign
    covariates: Floats  # (n, g) that are not reduced: the groups, then those right of the bar
    members: Floats  # (g, t) marks the covariates that share each tuned width
    subjects: Ints  # the observation of each row

    @classmethod
    def of(cls, data: Observations, y: Floats, groups: Floats | None = None) -> Self:
        """`groups` has the coordinates of each group, if these rows may lack some."""
        placed = data.predictors.covariates(group_points(data) if groups is None else groups)
        members = one_hot(data.given.terms) if data.given else np.empty((0, 0))
        members = np.vstack([np.zeros((placed.shape[1] - len(members), members.shape[1])), members])
        return cls(y, data.design, placed, members, np.arange(len(y)))

    def __len__(self) -> int:
        return len(self.y)

    @property
    def weights(self) -> Floats:
        return self.design.weights

    @property
    def per_subject(self) -> int:
        return -(-len(self) // int(np.count_nonzero(np.bincount(self.subjects))))

    def points(self, scores: Floats) -> Floats:
        """Each row's scores and covariates (n, d + g), from the observations' scores."""
        return np.concatenate([scores.take(self.subjects, axis=0), self.covariates], axis=1)

    def summed(self, values: Floats, n_subjects: int) -> Floats:
        """The sums of the values over the rows of each observation; (n_subjects, k)."""
        sums = [np.bincount(self.subjects, column, n_subjects) for column in values.T]
        return np.array(sums, dtype=float).reshape(-1, n_subjects).T

    def drawn(self, draw: Draw | None) -> Self:
        if draw is None:
            return self
        rows, design = draw
        parts = {name: getattr(self, name)[rows] for name in ("y", "covariates", "subjects")}
        return replace(self, design=design, **parts)


class Working(NamedTuple):
    score: Floats  # (n, r): minus the loss's derivative in the predictor eta
    weights: Floats  # (n, r), or (n, 1) if they are shared: the diagonal of its information


class Likelihood(ABC):
    """The likelihood of y given the predictor eta (n, r)."""

    # Whether the loss is known only up to a factor, as a sum of squares is.
    has_dispersion: ClassVar[bool] = False

    @property
    def is_quadratic(self) -> bool:
        """Whether one Newton step reaches the optimum."""
        return False

    def start(self, y: Floats) -> Floats:
        """A predictor to start from."""
        return np.zeros((len(y), 1))

    @abstractmethod
    def loss(self, y: Floats, eta: Floats) -> Floats:
        """Minus each row's log likelihood."""

    @abstractmethod
    def working(self, y: Floats, eta: Floats) -> Working: ...

    def information(self, y: Floats, eta: Floats, slopes: Floats) -> Floats:
        """Each row's information J'WJ (n, d, d) about its scores, where J (n, r, d) is `slopes`."""
        return slopes.mT @ (self.working(y, eta).weights[:, :, None] * slopes)

    def refitted(self, rows: Rows, eta: Floats) -> Self:
        """A copy whose nuisance parameters, such as a baseline hazard, are estimated at eta."""
        return self
