"""What every method returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._families.family import Forecast
from kdrstat._families.kinds import kind_of
from kdrstat._methods.kernel_model import KernelModel
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.moments import mean
from kdrstat._numerics.whitening import Affine, whitening
from kdrstat._row_caps import LINK_ROWS
from kdrstat._sampling.design import Draw
from kdrstat._smoothing.evidence import first_kernel
from kdrstat._smoothing.kernel_regression import LinkPrior
from kdrstat._smoothing.likelihood import Rows, group_points
from kdrstat._smoothing.link import ScoredRows
from kdrstat._variance.estimates import Tests
from kdrstat._variance.linearized_fit import FittedIndex

# A row of a table of tests: "statistic", "pvalue", and whatever else the test has.
TestRow = dict[str, float]
Refitter = Callable[[Draw], Floats]


class SearchPath(NamedTuple):
    """The stages by which an iterative method reached its subspace."""

    stages: list[str]
    widths: Floats  # (stages, d)
    angles: Floats  # to the final subspace, in degrees


class TermEvidence(NamedTuple):
    """A test of every term, given the other significant ones; NaN for a term without columns."""

    significant: Ints
    level: float  # the p-value under which a term is significant
    tests: Tests


def whitened_scores(data: Observations, basis: Floats) -> Affine:
    scores = Affine(mean(data.x, data.weights), basis)
    if not basis.size:
        return scores
    return Affine(scores.centre, basis @ whitening(scores(data.x), data.weights).matrix)


@dataclass(frozen=True)
class Model:
    """A fitted subspace. It holds no rows, and a capability that it lacks gives None."""

    basis: Floats  # (p, d) in the predictors' own units, the most important column first
    tuning: Mapping[str, float] = field(default_factory=dict)
    converged: bool = True
    facts: Mapping[str, Any] = field(default_factory=dict)  # what else the report says of the fit
    eigenvalues: Floats | None = None  # all p, of a candidate matrix
    contrast: float | None = None
    kernels: KernelModel | None = None  # of the method's own kernel regression
    path: SearchPath | None = None
    kept: Ints | None = None  # the terms whose loadings are not 0, if the method selects

    @property
    def d(self) -> int:
        return self.basis.shape[1]

    @property
    def n_informative(self) -> int:
        """How many leading directions gain more than noise would, as far as the method can tell."""
        return self.kernels.n_informative if self.kernels else self.d

    @property
    def n_determined(self) -> int:
        """How many leading directions the rows decide. A penalty alone may set the others."""
        return min(max(self.n_informative, 1), self.d)

    def scoring(self, data: Observations) -> Affine:
        return self.kernels.scoring if self.kernels else whitened_scores(data, self.basis)

    def link_kernel(self, data: Observations) -> LinkPrior | None:
        """The kernel from which the tuning of a link on the scores starts."""
        return self.kernels.kernel if self.kernels else None

    def index(self, data: Observations) -> FittedIndex:
        if self.kernels:
            return self.kernels.index(data)
        kernel = first_kernel(Rows.of(data, data.response.values), self.d, width=np.inf)
        kernel = kernel._replace(curved=(self.link_kernel(data) or kernel).curved)
        terms = data.terms.of_column
        is_kept = np.isin(terms, terms if self.kept is None else self.kept)
        return FittedIndex(self.scoring(data), group_points(data), kernel, 1.0 * is_kept, self.d)

    def left_out_shifts(self, data: Observations) -> Floats:
        """How leaving out each row would change its scores; 0 if the method cannot tell."""
        return np.zeros((1, 1))

    def freedom(self, data: Observations) -> Floats:
        """For each column, the effective number of its loadings in a direction: 1 if not shrunk."""
        return np.ones(len(self.basis))

    def forecast(
        self, data: Observations, table: Observations | None = None, means_only: bool = False
    ) -> Forecast:
        """`table` has all the rows, if these are only some."""
        part, scoring = data.subsample(LINK_ROWS), self.scoring(data)
        scores = scoring(part.x) + self.left_out_shifts(part)
        scored = ScoredRows(
            part, scoring, scores, self.link_kernel(data), table or data, means_only
        )
        return kind_of(data.response).forecast(scored).with_observed_total(data)

    def misfits(self, data: Observations) -> Floats | None:
        """The size of each row's residual, where a few hard rows can decide the fit."""
        return None

    def warm_refitter(self, data: Observations) -> Refitter | None:
        """A refit for slightly reweighted rows, which starts here and holds the tuning."""
        return None


class StraightModel(Model):
    """It predicts by its own linear predictor, shrunk by any ridge penalty that it has."""

    def link_kernel(self, data: Observations) -> LinkPrior:
        matrix = self.scoring(data).matrix
        squares = data.weights @ (data.x - mean(data.x, data.weights)) ** 2 @ matrix**2
        precision = self.tuning.get("regularization", 0) * squares.mean()
        return LinkPrior(np.eye(matrix.shape[1]), np.empty(0), 1 / (precision + 1e-12), 0.0)
