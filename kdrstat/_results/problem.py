"""A formula read against a table, and a method's solution of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._design.blueprint import Blueprint
from kdrstat._design.response import Response
from kdrstat._design.variables import level_name
from kdrstat._inference.geometry import Geometry
from kdrstat._methods.records import Estimate, Observations
from kdrstat._methods.table import Estimator
from kdrstat._numerics.arrays import Floats, Ints, evenly_spaced
from kdrstat._numerics.subspace import unit_columns
from kdrstat._numerics.whitening import Affine
from kdrstat._report.scatter import Outcome
from kdrstat.exceptions import KdrstatError

_PLOTTED_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Problem:
    formula: str
    blueprint: Blueprint
    response: Response
    data: Observations  # the distinct rows, in canonical order
    positions: Ints  # where each of the table's used rows is in `data`
    index: pd.Index
    n_dropped: int
    seed: int

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry(self.data)

    def plotted(self) -> tuple[Floats, Outcome]:
        """The centred predictors and the response of the rows that a plot shows."""
        rows = self.data.take(evenly_spaced(len(self.data), _PLOTTED_ROWS))
        title, levels, classes = self.response.label, self.response.levels, rows.classes
        if self.blueprint.group is not None and classes is None:
            (expression, levels), classes = self.blueprint.group, rows.groups
            title = expression.label
        names = [level_name(level) for level in levels or ()]
        outcome = Outcome(title, rows.y, self.response.numeric_names, classes, names)
        return rows.x - self.geometry.centre, outcome

    def solve(self, estimator: Estimator, d: int) -> "Solution":
        estimate = estimator.fit(self.data, d)
        directions = self.geometry.presented(estimate.basis)
        return Solution(self, estimator, replace(estimate, basis=directions))


@dataclass(frozen=True, eq=False)
class Solution:
    problem: Problem
    estimator: Estimator
    estimate: Estimate  # its basis is the directions as they are presented

    @property
    def d(self) -> int:
        return self.estimate.basis.shape[1]

    @property
    def direction_names(self) -> list[str]:
        return [f"Dir{j + 1}" for j in range(self.d)]

    @property
    def title(self) -> str:
        return f"{self.estimator.method.title}: {self.problem.formula}"

    @property
    def standardized(self) -> Floats:
        return unit_columns(self.estimate.basis * self.problem.geometry.scales)

    def scores(self, x: Floats) -> Floats:
        return Affine(self.problem.geometry.centre, self.estimate.basis)(x)

    def by_predictor(self, values: Floats, fill: float = 0.0) -> pd.DataFrame:
        """A (used columns, d) array with a row for every column of the formula."""
        blueprint = self.problem.blueprint
        return pd.DataFrame(blueprint.padded(values, fill), blueprint.names, self.direction_names)

    def long_table(self, **columns: Any) -> pd.DataFrame:
        """A row for each direction and predictor; those left out have only their estimate, 0."""
        names, padded = self.problem.blueprint.names, self.problem.blueprint.padded
        keys = {"direction": np.repeat(self.direction_names, len(names)), "term": names * self.d}
        values = {
            name: padded(array, 0.0 if name == "estimate" else np.nan).T.ravel()
            for name, array in {"estimate": self.estimate.basis, **columns}.items()
        }
        return pd.DataFrame(keys | values)

    def require_directions(self, action: str) -> None:
        if self.d == 0:
            raise KdrstatError(
                f"No dependence was found (d = 0), so there are no directions to {action}. "
                "Refit with d=1 to see the best one regardless."
            )
