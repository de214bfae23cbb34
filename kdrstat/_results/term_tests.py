"""For each term of a solution, a test that it can be left out."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import whole_number
from kdrstat._inference.conditional import term_test
from kdrstat._inference.errors import Sandwich
from kdrstat._inference.parallel import run_tasks
from kdrstat._methods.records import TestRow
from kdrstat._numerics.arrays import Floats
from kdrstat._results.problem import Solution
from kdrstat.exceptions import KdrstatError


def _holm(pvalues: Floats) -> Floats:
    order = np.argsort(pvalues)[: np.isfinite(pvalues).sum()]
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def _term_row(
    solution: Solution, sandwich: Sandwich | None, d: int | None, quick: bool, columns: np.ndarray
) -> TestRow:
    estimator, data = solution.estimator, solution.problem.data
    if len(columns) and estimator.method.coordinate_test is not None:
        return estimator.method.coordinate_test(data, columns, d, **estimator.options)
    if len(columns) and sandwich is not None and sandwich.can_test(columns):
        return sandwich.wald_test(columns)
    if len(columns) and not quick:
        return term_test(data, columns)
    return {"statistic": np.nan, "pvalue": np.nan}


def term_tests(
    solution: Solution,
    sandwich: Sandwich | None,
    d: Any = None,
    n_jobs: Any = None,
    quick: bool = False,
) -> pd.DataFrame:
    """With `quick`, a term that would need fits of its own gets no test."""
    if d is not None and solution.estimator.name != "sir":
        raise KdrstatError("Only SIR's coordinate tests take a working dimension. Leave d out.")
    d = None if d is None else whole_number("d", d, 1)
    blueprint = solution.problem.blueprint
    work = partial(_term_row, solution, sandwich, d, quick)
    rows = run_tasks(work, blueprint.term_columns, n_jobs, "Terms")
    table = pd.DataFrame(rows, pd.Index(blueprint.term_labels, name="term"))
    return table.assign(pvalue_adjusted=_holm(calibrated_pvalues(table)))


def calibrated_pvalues(tests: pd.DataFrame) -> Floats:
    """SIR's `pvalue` is that of dr, which is too small with more than p + 1 slices."""
    return tests.get("pvalue_corrected", tests["pvalue"]).to_numpy()
