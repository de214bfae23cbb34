"""For each term of a solution, a test that it can be left out."""

from functools import partial
from typing import Any

import numpy as np

from kdrstat._checks import whole_number
from kdrstat._data.observations import Observations
from kdrstat._data.responses import Numeric
from kdrstat._families.kinds import kind_of, suits_classical_tests
from kdrstat._independence.adjustment.conditioning import Conditions
from kdrstat._independence.named_tests import CONDITIONAL_TESTS
from kdrstat._independence.products import N_RESAMPLES
from kdrstat._inference.rare_events import has_rare_events
from kdrstat._inference.solution import Solution
from kdrstat._inference.terms.false_discoveries import selective_tests
from kdrstat._methods.model import TestRow
from kdrstat._methods.registry import METHODS
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._row_caps import TEST_ROWS
from kdrstat._runtime.parallel import run_tasks
from kdrstat.exceptions import KdrstatError


def holm(pvalues: Floats) -> Floats:
    order = np.argsort(pvalues)[: np.isfinite(pvalues).sum()]
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.maximum.accumulate(pvalues[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1)


def term_test(data: Observations, columns: Ints) -> TestRow:
    """That the response is independent of these columns of x, given the rest and covariates."""
    data = data.validation_sample(TEST_ROWS)
    kind = kind_of(data.response)
    if (test := CONDITIONAL_TESTS.get(kind.conditional_test)) is None:
        wald_test = METHODS[kind.linear_method].coordinate_test
        assert wald_test is not None
        return wald_test(data, columns, None)
    # A curve's cosines say nothing that its linear part does not.
    is_linear = ~data.terms.are_cosines
    columns = (np.cumsum(is_linear) - 1)[columns[is_linear[columns]]]
    data = data.without_curves()
    others = np.hstack([np.delete(data.x, columns, axis=1), data.given_values])
    given = Conditions(others, [] if data.groups is None else [data.groups])
    x = Numeric.of(data.x[:, columns])
    result = test(x, data.response, given, data.design, N_RESAMPLES, 0)
    return {"statistic": result.statistic, "pvalue": result.pvalue}


def _term_row(solution: Solution, d: int | None, quick: bool, columns: Ints) -> TestRow:
    estimator, data = solution.estimator, solution.data
    untested = {"statistic": np.nan, "pvalue": np.nan}
    if not len(columns):
        return untested
    is_trusted, row = not has_rare_events(data, columns), untested
    if estimator.method.coordinate_test is not None:
        d = d if estimator.method.takes_working_dimension else solution.d
        row = estimator.method.coordinate_test(data, columns, d, **estimator.options)
        is_plain = (
            data.design.is_exchangeable
            if estimator.method.tests_censoring
            else suits_classical_tests(data)
        )
        # Inverse regression needs predictors that are linear in each other, as cosines are not.
        if data.terms.curves and not estimator.method.takes_covariates:
            is_plain = False
        if is_trusted and is_plain and np.isfinite(row["pvalue"]):
            return row
    found = untested if quick else term_test(data, columns)
    # The table keeps its columns. Every p-value that is not dr's is the conditional test's.
    ours = [name for name in row if name.startswith("pvalue") and not name.endswith("_dr")]
    return dict.fromkeys(row, np.nan) | found | dict.fromkeys(ours, found["pvalue"])


def term_tests(
    solution: Solution, terms: list[Ints], d: Any = None, n_jobs: Any = None, quick: bool = False
) -> list[TestRow]:
    """With `quick`, a term that would need fits of its own gets no test."""
    if d is not None and not solution.estimator.method.takes_working_dimension:
        raise KdrstatError("Only SIR's coordinate tests take a working dimension. Leave d out.")
    d = None if d is None else whole_number("d", d, 1)
    if solution.estimator.method.has_likelihood:
        is_every_term = terms is solution.data.terms.columns
        return (solution.term_tests if is_every_term else solution.tester(terms)).rows()
    return run_tasks(partial(_term_row, solution, d, quick), terms, n_jobs, "Terms")


def pvalues_of(tests: list[TestRow]) -> Floats:
    return np.array([row["pvalue"] for row in tests])


def tests_of_terms(
    solution: Solution, d: Any = None, n_jobs: Any = None, quick: bool = False
) -> list[TestRow]:
    if solution.model.kept is None or d is not None:
        return term_tests(solution, solution.data.terms.columns, d, n_jobs, quick)
    return selective_tests(solution.term_evidence)


def tests_of_groups(
    solution: Solution, groups: list[list[int]], d: Any, n_jobs: Any
) -> list[TestRow]:
    """In a sparse fit, several terms together are tested given the other clear ones."""
    data = solution.data
    if solution.model.kept is None or d is not None:
        return term_tests(solution, [data.terms.columns_of(each) for each in groups], d, n_jobs)
    rows, singles = [], tests_of_terms(solution)
    for group in groups:
        if len(group) == 1 or not (count := len(data.terms.columns_of(group))):
            rows.append(singles[group[0]])
            continue
        if solution.estimator.method.has_likelihood:
            rows += term_tests(solution, [data.terms.columns_of(group)])
            continue
        terms = np.append(group, np.setdiff1d(solution.term_evidence.significant, group))
        rows.append(term_test(data.with_terms(terms), np.arange(count)))
    return rows
