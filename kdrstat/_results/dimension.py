"""The chosen number of directions, and the evidence for it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import one_of, whole_number
from kdrstat._inference.criteria import RESAMPLING_CRITERIA, tested_dimension
from kdrstat._inference.dimension import held_out_dimension
from kdrstat._methods.rows import informative
from kdrstat._methods.table import Estimator
from kdrstat._numerics.arrays import Floats
from kdrstat._report.curves import dimension_plot
from kdrstat._report.document import Document, Printable, Section, section
from kdrstat._results.problem import Problem

MAX_ROWS = 10_000
# For each criterion: the plotted column, its axis label, and the rule.
_CRITERIA = {
    "cv": (
        "contrast",
        "Held-out contrast, relative to d = 0",
        "Held-out contrast relative to d = 0, refitted in 5 folds. The smallest d whose excess "
        "over the best is within its standard error, or negligible, is chosen.",
    ),
    "bootstrap": (
        "variability",
        "Bootstrap variability",
        "1 less the mean vector correlation of resamples. The d after which it rises for good by "
        "the largest factor is chosen.",
    ),
    "ladle": ("ladle", "Ladle", "Eigenvalues and bootstrap variability. The least sum is chosen."),
    "permutation": (
        "pvalue",
        "p-value of d against more",
        "Permutation tests of d against more. The first d not rejected at 5% is chosen.",
    ),
    "test": (
        "pvalue",
        "p-value of d against more",
        "Large-sample tests of d against more. The first d not rejected at 5% is chosen, by the "
        "general p-value where there is one.",
    ),
}
_COLUMNS = {
    "contrast": ("contrast", ".3f"),
    "se": ("se", ".3f"),
    "excess": ("excess", ".3f"),
    "excess_se": ("se of excess", ".3f"),
    "ladle": ("ladle", ".3f"),
    "variability": ("variability", ".3f"),
    "next_eigenvalue": ("next eigenvalue", ".3f"),
    "statistic": ("statistic", ".2f"),
    "df": ("df", ".0f"),
    "pvalue": ("p-value", "p"),
    "pvalue_general": ("general p-value", "p"),
    "chosen": ("", ""),
}


@dataclass(frozen=True, repr=False, eq=False)
class Dimension(Printable):
    """`d` directions, chosen by `criterion`. 0 means that no dependence was found."""

    d: int
    criterion: str
    _columns: dict[str, Floats]
    _subsample: int | None  # how many rows were used, if not all
    _formula: str

    @property
    def table(self) -> pd.DataFrame:
        """A row for each d from 0 up."""
        table = pd.DataFrame(self._columns).rename_axis("d")
        return table.assign(chosen=table.index == self.d)

    def plot(self, ax: Any = None) -> Any:
        """The criterion against d, with the choice marked. Returns the axes."""
        (column, name, _), table = _CRITERIA[self.criterion], self.table
        values = table.get("pvalue_general", table[column])
        return dimension_plot(values, table.get("se"), self.d, name, ax)

    def _section(self) -> Section:
        table = self.table
        marked = table.assign(chosen=np.where(table["chosen"], "chosen", ""))
        rows = f" Computed on a subsample of {self._subsample:,} rows." if self._subsample else ""
        return section("Dimension", _CRITERIA[self.criterion][2] + rows, marked, _COLUMNS)

    def _document(self) -> Document:
        verdict = f"Chosen: d = {self.d}" + " (no dependence was found)" * (self.d == 0)
        return Document(f"Number of directions: {self._formula}", [verdict], [self._section()])


def choose_dimension(
    problem: Problem,
    estimator: Estimator,
    seed: int,
    *,
    criterion: str = "cv",
    max_d: int | None = None,
    n_resamples: int = 200,
    max_rows: int = MAX_ROWS,
    n_jobs: Any = None,
    at_least: int = 0,
) -> Dimension:
    """`at_least` asks the held-out table to reach that d, where it can."""
    one_of("criterion", criterion, _CRITERIA)
    estimator.check(problem.data, 1)
    max_d = None if max_d is None else whole_number("max_d", max_d, 1)
    n_resamples, data = whole_number("n_resamples", n_resamples, 20), problem.data
    part = (
        data if criterion == "test" else informative(data, whole_number("max_rows", max_rows, 50))
    )
    if criterion == "test":
        choice = tested_dimension(estimator, data, max_d)
    elif criterion == "cv":
        choice = held_out_dimension(estimator, part, max_d, seed, n_jobs, at_least)
    else:
        choice = RESAMPLING_CRITERIA[criterion](estimator, part, max_d, n_resamples, seed, n_jobs)
    subsample = len(part) if criterion != "test" and max_rows <= len(part) < data.size else None
    return Dimension(choice.d, criterion, choice.columns, subsample, problem.formula)
