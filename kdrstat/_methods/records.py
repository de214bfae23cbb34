"""What every method takes and returns."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints

# A row of a table of tests: "statistic", "pvalue", and whatever else the test has.
TestRow = dict[str, float]


@dataclass(frozen=True)
class Observations:
    """Complete, finite rows. The response is `y`, `classes`, both, or `features`."""

    x: Floats  # (n, p), in the predictors' own units
    y: Floats  # (n, q) numeric responses; q may be 0
    weights: Floats  # (n,) positive frequency weights
    classes: Ints | None = None  # (n,) codes; a fold or a resample may lack some
    features: Floats | None = None  # (n, r) factor of the user's response kernel
    groups: Ints | None = None  # (n,) codes of a factor that is conditioned on

    def __len__(self) -> int:
        return len(self.x)

    @cached_property
    def size(self) -> float:
        """The number of rows, counting their copies."""
        return float(self.weights.sum())

    @cached_property
    def strata(self) -> Ints:
        """The cells of the classes and groups, numbered by their first row and not by label."""
        cells: Ints = np.zeros(len(self), dtype=np.intp)
        for codes in (self.classes, self.groups):
            if codes is not None:
                cells = cells * (codes.max() + 1) + codes
        _, first, position = np.unique(cells, return_index=True, return_inverse=True)
        return np.argsort(np.argsort(first))[position]

    def take(self, rows: Any, weights: Floats | None = None) -> "Observations":
        columns = {column.name: getattr(self, column.name) for column in fields(self)}
        taken = replace(self, **{k: v[rows] for k, v in columns.items() if v is not None})
        return taken if weights is None else replace(taken, weights=weights)


@dataclass(frozen=True)
class Estimate:
    """A fitted subspace, in plain values and arrays so that it can be stored."""

    basis: Floats  # (p, d) in the predictors' own units, the most important column first
    description: str  # the settings, as the summary prints them
    converged: bool = True
    eigenvalues: Floats | None = None  # all p, of a candidate matrix
    contrast: float | None = None
    tuning: dict[str, Any] = field(default_factory=dict)  # what was chosen from the data
