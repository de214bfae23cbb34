"""The tables and the report of fits to several imputations."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._families.outcomes import Outcomes
from kdrstat._frame.problem import Problem
from kdrstat._inference.bootstrap import UNSTABLE_ANGLE
from kdrstat._inference.effects.margins import tests_of_means
from kdrstat._inference.pooling import PooledEstimates, combined_test, rubins_rules
from kdrstat._inference.solution import Solution
from kdrstat._numerics.arrays import Floats
from kdrstat._report.directions_report import directions_sections
from kdrstat._report.document import Document
from kdrstat._report.loading_report import (
    by_predictor,
    loadings_table,
    long_table,
)
from kdrstat._report.notes import fit_title, predictor_count
from kdrstat._tables.estimate_tables import estimate_columns, require_same_labels
from kdrstat._tables.term_tables import term_test_table
from kdrstat._variance.estimates import Estimates

_NUMBERS = ["estimate", "std_error", "pvalue", "lower", "upper", "df"]


def loading_table(problem: Problem, common: Solution, found: PooledEstimates, level: float) -> Any:
    estimates, basis = found.estimates, common.basis
    lower, upper = estimates.ends(level)
    return long_table(
        problem.blueprint,
        basis,
        estimate=estimates.values,
        std_error=estimates.errors,
        statistic=estimates.values / np.where(estimates.errors > 0, estimates.errors, np.nan),
        pvalue=estimates.pvalues(),
        lower=lower,
        upper=upper,
        df=estimates.freedom,
        fmi=found.missing_information,
    )


def _combined(tables: Sequence[pd.DataFrame]) -> PooledEstimates:
    require_same_labels([table.drop(columns=_NUMBERS, errors="ignore") for table in tables])
    columns = ([table[name] for table in tables] for name in ("estimate", "std_error", "df"))
    return rubins_rules(Estimates(*(np.array(each, dtype=float) for each in columns)))


def _filled(
    table: pd.DataFrame, found: PooledEstimates, ends: Floats, limits: Floats
) -> pd.DataFrame:
    """The table with the pooled estimates and ends, clipped to the limits (2, rows).

    No true value lies beyond the limits, so no coverage is lost.
    """
    columns = estimate_columns(found.estimates, ends.clip(*limits))
    columns["estimate"] = columns["estimate"].clip(*limits)
    return table.assign(**columns, df=found.estimates.freedom, fmi=found.missing_information)


def _by_row(limits: Floats, table: pd.DataFrame) -> Floats:
    """Each row's limits, from each outcome's (2, k). The rows cycle through the outcomes."""
    return limits[:, np.arange(len(table)) % limits.shape[1]]


def treatment_table(tables: Sequence[pd.DataFrame], limits: Floats, level: float) -> pd.DataFrame:
    """Pool tables of average effects, which have these `limits` (2, arms)."""
    found = _combined(tables)
    return _filled(tables[0], found, found.estimates.ends(level), _by_row(limits, tables[0]))


def mean_table(tables: Sequence[pd.DataFrame], outcomes: Outcomes, level: float) -> pd.DataFrame:
    found, count = _combined(tables), len(outcomes.scales)
    means = Estimates(*(each.reshape(-1, count) for each in found.estimates[:3]))
    pvalues, ends = tests_of_means(means, outcomes, level)
    table = _filled(tables[0], found, ends.reshape(2, -1), _by_row(outcomes.limits, tables[0]))
    return table.assign(pvalue=pvalues.ravel())


def drop1_table(
    problem: Problem, tables: Sequence[pd.DataFrame], are_groups: bool, increases: Floats
) -> pd.DataFrame:
    """The tables' rows are the formula's terms, or the groups of them that their labels name."""
    names, terms = list(tables[0].index), problem.data.terms
    sets = [*terms.columns, *problem.blueprint.regions.values()]
    if are_groups:
        sets = list(map(problem.blueprint.columns_named, names))
    by_term: Any = zip(*(table.to_dict("records") for table in tables), strict=True)
    tests = [
        combined_test(each, increases[columns].mean() if len(columns) else np.nan)
        for each, columns in zip(by_term, sets, strict=True)
    ]
    return term_test_table(names, tests)


def disagreement(angles: Floats) -> list[str]:
    if angles.max() < UNSTABLE_ANGLE:
        return []
    return [
        f"An imputation's subspace is {angles.max():.0f} degrees from the common one, so the "
        "pooled directions mean little. Lower d, or rely on effects() and predict()."
    ]


def _header(problem: Problem, common: Solution, angles: Floats) -> list[str]:
    lines = [
        f"Pooled over {len(angles)} imputations of {problem.n_obs:,} rows",
        f"d = {common.d} of {predictor_count(problem)}",
    ]
    spread = (
        f"Angle of an imputation's scores to the pooled ones: median {np.median(angles):.1f} "
        f"degrees, largest {angles.max():.1f}"
    )
    return [*lines, spread] if common.d else lines


def pooled_document(problem: Problem, common: Solution, angles: Floats) -> Document:
    return Document(
        fit_title(problem, common),
        _header(problem, common, angles),
        directions_sections(problem.blueprint, common),
        disagreement(angles) if common.d else [problem.wording.absence],
    )


def directions_table(
    problem: Problem, common: Solution, found: PooledEstimates, pvalues: Floats
) -> pd.DataFrame:
    table = loadings_table(problem.blueprint, common, found.estimates.errors, pvalues)
    return table.join(
        by_predictor(problem.blueprint, found.missing_information, np.nan).add_suffix("_fmi")
    )


def pooled_notes(found: PooledEstimates, solutions: Sequence[Solution]) -> list[str]:
    notes, largest = [], np.nanmax(found.missing_information, initial=0)
    # The usual rule is an imputation for each percent of missing information.
    if len(solutions) < (advised := 5 * round(20 * largest)):
        notes.append(
            f"Up to {largest:.0%} of the information is missing, so the figures would change with "
            f"new imputations. About {advised} of them would steady the standard errors."
        )
    if any(each.model.kept is not None for each in solutions):
        notes.append("The fits select terms, which the errors of tidy() do not allow for.")
    return notes
