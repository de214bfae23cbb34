"""The rows that a method is given."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kdrstat._data.responses import Response
from kdrstat._data.terms import Terms
from kdrstat._numerics.arrays import Floats, Ints, one_hot, taken
from kdrstat._numerics.whitening import column_scales, principal_axes
from kdrstat._runtime.caching import cached_property
from kdrstat._sampling.design import Draw, SamplingDesign


class Given(NamedTuple):
    """Covariates that enter a regression unreduced."""

    values: Floats  # (n, g); each term's columns are uncorrelated, with a total variance of 1
    terms: Ints  # of each column

    def without(self, columns: np.ndarray) -> "Given | None":
        """The covariates less the columns that are marked; None if that is all of them."""
        terms = np.unique(self.terms[~columns], return_inverse=True)[1]
        return Given(self.values[:, ~columns], terms) if len(terms) else None


class Predictors(NamedTuple):
    """All that a prediction needs of some rows."""

    x: Floats
    groups: Ints | None
    given: Floats
    exposure: Floats | float = 1.0

    def take(self, rows: Any) -> "Predictors":
        groups = None if self.groups is None else self.groups[rows]
        exposure = self.exposure if isinstance(self.exposure, float) else self.exposure[rows]
        return Predictors(self.x[rows], groups, self.given[rows], exposure)

    def covariates(self, group_points: Floats) -> Floats:
        """The coordinates of each row's group, and then the covariates."""
        groups = np.zeros(len(self.x), dtype=np.intp) if self.groups is None else self.groups
        return np.hstack([group_points[groups], self.given])


@dataclass(frozen=True)
class Observations:
    """Complete, finite rows."""

    x: Floats  # (n, p), in the predictors' own units
    response: Response
    design: SamplingDesign
    terms: Terms
    groups: Ints | None = None  # (n,) codes of a factor that is conditioned on
    given: Given | None = None

    def __len__(self) -> int:
        return len(self.x)

    @property
    def weights(self) -> Floats:
        return self.design.weights

    @cached_property
    def size(self) -> float:
        """The sum of the weights: the rows with their copies, or a design's effective size."""
        return self.design.size

    @property
    def given_values(self) -> Floats:
        return self.x[:, :0] if self.given is None else self.given.values

    @property
    def predictors(self) -> Predictors:
        return Predictors(self.x, self.groups, self.given_values, self.response.exposure)

    @property
    def rank(self) -> int:
        """The number of directions in which the predictors vary. A curve adds only one."""
        x = self.without_curves().x
        return len(principal_axes(x, self.weights, column_scales(x, self.weights))[0])

    def without_curves(self) -> "Observations":
        if not self.terms.curves:
            return self
        return replace(self, x=self.x[:, ~self.terms.are_cosines], terms=self.terms.linear())

    def drawn(self, draw: Draw | None) -> "Observations":
        if draw is None:
            return self
        rows, design = draw
        groups = None if self.groups is None else self.groups[rows]
        given = self.given and Given(self.given.values[rows], self.given.terms)
        return Observations(
            taken(self.x, rows), self.response.take(rows), design, self.terms, groups, given
        )

    def take(self, chosen: Any) -> "Observations":
        rows = np.arange(len(self))[chosen]
        return self.drawn(Draw(rows, self.design.take(rows)))

    def with_predictors(self, x: Floats) -> "Observations":
        return replace(self, x=x, terms=Terms.single_columns(x.shape[1]))

    def with_terms(self, terms: Ints) -> "Observations":
        return replace(
            self, x=self.x[:, self.terms.columns_of(terms)], terms=self.terms.subset(terms)
        )

    def unconditioned(self, curves: bool) -> "Observations":
        """The rows with covariates and groups as predictors; cosines are kept only if `curves`."""
        x, terms = self.x, self.terms
        if not curves:
            x, terms = x[:, ~terms.are_cosines], terms.linear()
        given = self.given.terms if self.given else np.empty(0, dtype=np.intp)
        groups = x[:, :0] if self.groups is None else one_hot(self.groups)[:, 1:]
        further = np.append(given, np.full(groups.shape[1], -1))
        columns = [x.shape[1] + np.flatnonzero(further == term) for term in np.unique(further)]
        terms = replace(
            terms, columns=terms.columns + columns, margins=terms.margins + [[]] * len(columns)
        )
        return Observations(
            np.hstack([x, self.given_values, groups]), self.response, self.design, terms
        )

    def as_whole_table(self) -> "Observations":
        return replace(self, design=self.design.as_whole_table())

    def subsample(self, n_rows: int) -> "Observations":
        return self.drawn(self.design.subsample(n_rows))

    def validation_sample(self, n_rows: int | None) -> "Observations":
        return self.drawn(self.design.validation_sample(n_rows))

    def tuning_sample(self, n_rows: int) -> "Observations":
        return self.drawn(self.design.tuning_sample(n_rows))
