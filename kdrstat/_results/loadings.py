"""Tables of a solution's loadings with their uncertainty."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import scipy

from kdrstat._checks import proportion
from kdrstat._inference.errors import Sandwich
from kdrstat._numerics.arrays import Floats
from kdrstat._report.document import Section, section
from kdrstat._results.problem import Solution
from kdrstat._results.term_tests import calibrated_pvalues, term_tests
from kdrstat.exceptions import KdrstatError

_MOST_PRINTED = 30


def sandwich_errors(solution: Solution, sandwich: Sandwich) -> tuple[Floats, Floats]:
    return sandwich.loading_errors(solution.estimate.basis, solution.problem.geometry)


def tidy_table(solution: Solution, errors: Floats, freedom: Any, level: float) -> pd.DataFrame:
    estimates = solution.estimate.basis
    margins = scipy.special.stdtrit(freedom, (1 + proportion("level", level)) / 2) * errors
    statistics = estimates / np.where(errors > 0, errors, np.nan)
    return solution.long_table(
        std_error=errors,
        statistic=statistics,
        pvalue=2 * scipy.special.stdtr(freedom, -np.abs(statistics)),
        lower=estimates - margins,
        upper=estimates + margins,
    )


def loadings_table(
    solution: Solution, errors: Floats | None, sandwich: Sandwich | None
) -> pd.DataFrame:
    """A row for each predictor: each direction's loadings, and its term's p-value if quick."""
    parts = {"": solution.by_predictor(solution.estimate.basis)}
    if errors is not None:
        parts["_se"] = solution.by_predictor(errors, np.nan)
    parts["_std"] = solution.by_predictor(solution.standardized)
    names = solution.direction_names
    table = pd.DataFrame({n + suffix: part[n] for n in names for suffix, part in parts.items()})
    with suppress(KdrstatError):
        pvalues = calibrated_pvalues(term_tests(solution, sandwich, quick=True))
        if np.isfinite(pvalues).any():
            table["drop_pvalue"] = pvalues[solution.problem.blueprint.term_of_column]
    return table


def loadings_section(solution: Solution, table: pd.DataFrame, caption: str) -> Section:
    looks: dict[str, tuple[str, str]] = {}
    terms = solution.problem.blueprint.term_of_column
    for name in solution.direction_names:
        looks |= {name: (name, "loading"), f"{name}_se": ("se", "loading")}
        looks[f"{name}_std"] = ("std", ".3f")
    caption += ", and per standard deviation (std)."
    if len(table) > _MOST_PRINTED:
        caption += f" The largest {_MOST_PRINTED} of {len(table)} rows are shown."
        sizes = np.abs(table.filter(like="_std")).max(axis=1)
        largest = (sizes.rank(ascending=False, method="first") <= _MOST_PRINTED).to_numpy()
        table, terms = table[largest], terms[largest]
    if "drop_pvalue" in table:
        caption += " p tests that the whole term can be left out."
        is_first = np.diff(terms, prepend=-1) != 0
        table = table.assign(drop_pvalue=table["drop_pvalue"].astype(object).where(is_first, ""))
    return section("Directions", caption, table, looks | {"drop_pvalue": ("p", "p")})
