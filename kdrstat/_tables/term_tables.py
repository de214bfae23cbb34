"""The tests that terms can be left out, as a table."""

from typing import Any

import numpy as np
import pandas as pd

from kdrstat._frame.blueprint import Blueprint
from kdrstat._inference.solution import Solution
from kdrstat._inference.terms.term_tests import (
    holm,
    pvalues_of,
    term_tests,
    tests_of_groups,
    tests_of_terms,
)
from kdrstat._methods.model import TestRow
from kdrstat.exceptions import KdrstatError


def term_test_table(names: list[str], tests: list[TestRow]) -> pd.DataFrame:
    table = pd.DataFrame(tests, pd.Index(names, name="term"))
    return table.assign(pvalue_adjusted=holm(pvalues_of(tests)))


def drop1_table(
    blueprint: Blueprint, solution: Solution, terms: Any, d: Any, n_jobs: Any
) -> pd.DataFrame:
    if terms is None:
        tests = tests_of_terms(solution, d, n_jobs)
        tests += solution.region_tests.rows() if blueprint.spectra else []
        return term_test_table([*blueprint.term_labels, *blueprint.regions], tests)
    names: list[Any] = list(terms) if np.ndim(terms) else [terms]
    if not names:
        raise KdrstatError("terms is empty. Name some, or leave it out to test each term.")
    if blueprint.spectra:
        sets = list(map(blueprint.columns_named, names))
        return term_test_table(names, term_tests(solution, sets, d, n_jobs))
    groups = [blueprint.terms_named(name) for name in names]
    return term_test_table(names, tests_of_groups(solution, groups, d, n_jobs))
