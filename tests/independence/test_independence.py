"""Unconditional and mutual tests: rare events, interactions, R's dHSIC and what is printed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import fisher_exact
from support import input_table, normal_table, reference, with_response

from kdrstat import KdrstatError, KdrstatWarning, independence_test


@pytest.mark.parametrize(
    ("name", "formula"),
    [("three_dependent", "~ x + y + z1"), ("three_independent", "~ u1 + u2 + u3")],
)
def test_the_mutual_test_matches_r_dhsic(name, formula):
    case = reference("dhsic")[name]
    result = independence_test(formula, input_table(case["input"]), null="gamma", standardize=False)
    assert_allclose([result.statistic, result.pvalue], [case["dhsic"], case["p_value"]], rtol=1e-8)


def test_the_mutual_test_finds_what_no_pair_shows():
    a, b, other = np.random.default_rng(0).random((3, 100)) < 0.5
    table = pd.DataFrame({"a": a, "b": b, "c": a ^ b, "other": other})
    assert independence_test("~ a + b + c", table).pvalue == 0.001
    for formula in ("a ~ c", "b ~ c", "~ a + b + other"):
        assert independence_test(formula, table, n_resamples=199).pvalue > 0.05


def test_the_mutual_test_sees_dependence_among_its_later_terms():
    table = with_response(normal_table(0, 80, 2), "x2 + 0.3 * e")
    assert independence_test("~ x1 + x2 + y", table, n_resamples=99).pvalue == 0.01


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("~ x1 + x2 | x3", {}, "at least two terms and no"),
        ("~ x1 + x2", {"null": "spectral"}, "no spectral null"),
        ("~ x1 + x2", {"response_kernel": "linear"}, "Leave out response_kernel"),
    ],
)
def test_the_mutual_test_refuses_what_it_cannot_do(table, formula, options, message):
    with pytest.raises(KdrstatError, match=message):
        independence_test(formula, table, **options)


def test_one_shared_event_in_a_sparse_table_gets_fishers_pvalue():
    rows = np.arange(2000)
    table = pd.DataFrame({"x": rows < 3, "y": (rows >= 2) & (rows < 22)})
    with pytest.warns(KdrstatWarning, match="Too few events: 'x' .* only 3 of 2,000"):
        result = independence_test("y ~ x", table, n_resamples=2999)
    assert result.pvalue == pytest.approx(fisher_exact(pd.crosstab(table.x, table.y))[1], abs=0.01)


@pytest.mark.parametrize("p", [10, 25])
def test_a_pure_interaction_is_found_among_many_predictors(p):
    for seed in range(4):
        table = with_response(normal_table(seed, 200, p), "x1 * x2 > 0")
        assert independence_test("y ~ .", table).pvalue < 0.05


def test_both_kernels_together_hold_the_level():
    tables = (normal_table(seed, 30, 3) for seed in range(150))
    found = np.array([independence_test("e ~ .", t, n_resamples=19).pvalue for t in tables])
    assert np.mean(found <= 0.1) < 0.16 and 0.45 < found.mean() < 0.6


def test_a_factor_with_more_levels_than_the_rank_shows_no_false_dependence():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"y": rng.normal(size=3000), "f": rng.integers(1500, size=3000)})
    assert independence_test("y ~ factor(f)", table, n_resamples=99).pvalue > 0.05


def test_a_constant_conditioning_set_gives_the_unconditional_test(table):
    result = independence_test("x3 ~ x4 | c", table.assign(c=1))
    assert result.pvalue == independence_test("x3 ~ x4", table).pvalue
    assert "c is constant, so this is the unconditional test" in str(result)


def test_a_response_of_codes_gets_the_hint_to_use_factor(table):
    coded = table.assign(y=np.arange(len(table)) % 3)
    assert "Write factor(y)" in str(independence_test("y ~ x1", coded))
    assert "Write factor" not in str(independence_test("factor(y) ~ x1", coded))


@pytest.mark.parametrize(
    ("formula", "parts"),
    [
        ("y ~ x1", ["biased estimator", "exp(-|a - b|^2 / width^2)", "999 resamples, seed 7"]),
        ("~ y + x1 + x2", ["of dHSIC", "kernel on x2: Gaussian", "null: permutation", "seed 7"]),
        ("y ~ x1 | x2", ["statistic: the", "predictor kernel", "chi-square; no seed is used"]),
        ("y ~ x1 | I(x2 > 0)", ["the means of 2 cells", "permutation within 2 strata", "seed 7"]),
    ],
)
def test_a_printed_test_names_its_statistic_kernels_null_and_seed(formula, parts):
    table = with_response(normal_table(0, 100, 2), "e")
    printed = " ".join(str(independence_test(formula, table, rng=7)).split())
    assert [part for part in parts if part not in printed] == []
