"""Sparse fits, what is inferred after them, and the control of false discoveries."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import Lasso
from statsmodels.stats.multitest import multipletests
from support import normal_table, reloaded, with_response

from kdrstat import KdrstatError, kdr, sdr, select_terms, subspace_distance
from kdrstat._methods.kdr.sparse import TermSearch, kept_terms
from kdrstat._numerics.least_squares.lasso import cross_validated_lasso
from kdrstat._numerics.least_squares.stepwise import GroupedRegression, backward
from kdrstat._numerics.truncation import truncated_interval, truncated_pvalues
from kdrstat.estimators import KDR

CURVE = "exp((x1 - x2 + x3) / 2) + 0.4 * e"


@pytest.fixture(scope="module")
def wide():
    return with_response(normal_table(0, 120, 200), CURVE)


@pytest.fixture(scope="module")
def sparse_fit(wide):
    return kdr("y ~ .", wide, 1, sparse=True)


def faint_table(seed):
    table = normal_table(seed, 200, 300)
    for j in range(2, 301):
        table[f"x{j}"] = 0.6 * table[f"x{j - 1}"] + 0.8 * table[f"x{j}"]
    y = 0.2 * table.iloc[:, :12].sum(axis=1) + table.pop("e")
    return table.copy().assign(y=y)


def test_a_clear_selection_is_the_fit_on_the_true_terms(wide, sparse_fit):
    oracle = kdr("y ~ x1 + x2 + x3", wide, 1)
    assert sparse_fit.selected == ["x1", "x2", "x3"]
    assert not sparse_fit.directions.iloc[3:].any(axis=None)
    assert_allclose(sparse_fit.scores, oracle.scores, atol=1e-6)
    assert_allclose(sparse_fit.predict(wide), oracle.predict(wide), atol=1e-4)


@pytest.mark.parametrize(
    ("link", "d"),
    [
        ("(x1 + x2)**2 + 0.5 * e", 1),
        ("x1 * x2 + 0.3 * e", 2),
        ("x1 + 0.5 * exp(x2) * e", 2),
        ("x1**2 + x2**2 + 0.3 * e > 1.4", 2),
    ],
)
def test_terms_without_a_marginal_trend_are_found(link, d):
    table = with_response(normal_table(1, 300, 80), link)
    assert kdr("y ~ .", table, d, sparse=True).selected == ["x1", "x2"]


def test_a_masked_term_is_found():
    table = normal_table(0, 200, 100)
    table["x2"] = 0.8 * table["x1"] + 0.6 * table["x2"]
    table = with_response(table, "x1 - 0.8 * x2 + 0.3 * e")
    assert abs(table["y"].corr(table["x2"])) < 0.15
    assert kdr("y ~ .", table, 1, sparse=True).selected == ["x1", "x2"]


def test_many_faint_terms_are_shrunk_and_not_dropped():
    fit = kdr("y ~ .", faint_table(0), 1, sparse=True)
    assert sum(f"x{j}" in fit.selected for j in range(1, 13)) >= 9
    assert subspace_distance(fit, 1.0 * (np.arange(300) < 12)) < 0.75
    assert "selection_level" not in fit.tuning
    assert_allclose(reloaded(fit).tidy()["std_error"], fit.tidy()["std_error"])


def test_a_term_is_not_dropped_if_the_fit_without_it_plainly_lacks_it(monkeypatch):
    # As if a rough link left every test without power.
    monkeypatch.setattr(TermSearch, "insignificant", lambda _, model: kept_terms(model)[-1])
    fit = kdr("y ~ .", with_response(normal_table(0, 200, 12), "x1 + x2 + e"), 1, sparse=True)
    assert fit.selected == ["x1", "x2"] and "selection_level" not in fit.tuning


def test_a_factor_enters_whole_and_an_interaction_brings_its_margins():
    table, rng = normal_table(0, 300, 30), np.random.default_rng(1)
    table["f"], table["g"] = rng.choice(list("abcd"), (2, 300))
    table["y"] = 1.5 * (table["f"] == "b") + table.eval("x1 * x2") + 0.5 * table.pop("e")
    fit = kdr("y ~ . + x1:x2", table, 1, sparse=True)
    assert fit.selected == ["x1", "x2", "f", "x1:x2"]
    assert fit.directions["Dir1"].ne(0).sum() == 6


def test_noise_gives_no_terms_and_says_so():
    tables = [with_response(normal_table(seed, 100, 150), "e") for seed in range(10)]
    fits = [kdr("y ~ .", table, 1, sparse=True) for table in tables]
    assert sum(fit.d for fit in fits) <= 1
    empty = min(fits, key=lambda fit: fit.d)
    assert empty.selected == [] and "No term was selected" in str(empty)
    assert empty.predict(tables[0]).nunique() == 1 and reloaded(empty).d == 0
    found = [select_terms("y ~ .", table, 1) for table in tables]
    assert 0.035 < np.mean([each.table["pvalue"] < 0.05 for each in found]) < 0.065
    # At a false discovery rate of 0.1, four of ten tables would be a chance of 1 in 80.
    assert sum(bool(each.selected) for each in found) < 4


def test_auto_selects_where_that_predicts_better_and_keeps_d(wide):
    assert kdr("y ~ .", wide, 1).selected == ["x1", "x2", "x3"]
    dense = normal_table(0, 100, 30)
    dense = dense.assign(y=dense.drop(columns="e").sum(axis=1) + dense.pop("e"))
    assert len(kdr("y ~ .", dense, 1).selected) == 30
    single = with_response(normal_table(0, 60, 15), "x1 + 0.3 * e")
    assert kdr("y ~ .", single, 2).d == 2
    short = kdr("y ~ .", single, 2, sparse=True)
    assert short.d == 1 and "fewer than the 2 directions" in str(short)


def test_d_is_chosen_with_the_selection():
    fit = kdr("y ~ .", with_response(normal_table(0, 150, 20), "x1 + x2**2 + 0.3 * e"), sparse=True)
    assert (fit.d, fit.selected) == (2, ["x1", "x2"])


@pytest.mark.parametrize("sparse", [True, "auto"])
def test_the_bootstrap_selects_again(wide, sparse):
    shares = kdr("y ~ .", wide, 1, sparse=sparse).bootstrap(12).selection_frequencies
    assert shares[:3].min() > 0.7 and 0 < shares[3:].sum() < 30


def test_reports_show_the_kept_terms_and_count_the_rest(sparse_fit):
    summary = sparse_fit.summary(bootstrap=0, dimension=False, compare=False)
    text = " ".join(str(summary).split())
    assert "Terms: 3 of 200 kept" in text
    assert "x4 " not in text and "allow for each term's having been kept" in text
    ax = sparse_fit.plot("loadings")
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["x1", "x2", "x3"]
    assert "197 more" in ax.get_ylabel()


def test_intervals_and_tests_allow_for_the_selection(sparse_fit):
    assert sparse_fit.tidy().iloc[3:][["std_error", "pvalue", "lower"]].isna().all(axis=None)
    pvalues = sparse_fit.drop1()["pvalue"]
    assert pvalues[:3].max() < 0.05 and 0.01 < (pvalues[3:] < 0.05).mean() < 0.1
    table = normal_table(0, 200, 100)
    for effect in np.arange(0.2, 0.6, 0.02):
        marginal = with_response(table, f"2 * x1 + {effect} * x2 + e")
        if (fit := kdr("y ~ .", marginal, 1, sparse=True)).selected == ["x1", "x2"]:
            break
    naive = kdr("y ~ x1 + x2", marginal, 1).tidy().set_index("term").loc["x2"]
    selective = fit.tidy().set_index("term").loc["x2"]
    assert naive["pvalue"] < fit.tuning["selection_level"] < 0.01 < selective["pvalue"]
    assert selective["lower"] < naive["lower"] - naive["std_error"]


def test_a_plain_term_stays_significant_after_the_selection():
    table = with_response(normal_table(0, 200, 100), "2 * x1 + 0.4 * x2 + e")
    assert kdr("y ~ .", table, 1, sparse=True).tidy()["pvalue"][0] < 1e-6


@pytest.mark.parametrize("mean", [0, 2, 6])
def test_truncated_intervals_cover_among_the_reported(mean):
    draws = np.random.default_rng(0).normal(mean, size=200_000)
    reported, threshold, freedom = draws[abs(draws) > 2.5][:2000], np.array(2.5), np.array(1e9)
    lower, upper = truncated_interval(reported, threshold, freedom, 0.9)
    assert 0.88 < np.mean((lower <= mean) & (mean <= upper)) < 0.96
    if not mean:
        assert stats.kstest(truncated_pvalues(reported, threshold, freedom), "uniform")[1] > 0.01


def grouped_regression(groups):
    x = np.random.default_rng(0).normal(size=(150, len(groups) + 1))
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    return GroupedRegression(x[:, 1:], x[:, :4].sum(axis=1, keepdims=True), np.ones(150), groups)


def test_the_lasso_matches_scikit_learn():
    regression = grouped_regression(np.arange(40))
    found = cross_validated_lasso(regression, np.arange(150) % 5)
    peer = Lasso(found.penalty, tol=1e-10).fit(regression.x, regression.y)
    assert_allclose(found.coefficients[:, 0], peer.coef_, atol=0.01)


def test_a_group_stays_if_it_passes_the_f_test_of_nested_least_squares():
    regression = grouped_regression(np.array([0, 0, 0, 1, 1]))
    both, one = (np.linalg.lstsq(regression.x[:, :k], regression.y)[1][0] for k in (5, 3))
    residuals = regression.y - regression.x @ np.linalg.lstsq(regression.x, regression.y)[0]
    pvalue = stats.f.sf((one - both) / 2 / (both / 144), 2, regression.noise_freedom(residuals, 5))
    # The level is shared among the two groups.
    kept = [backward(regression, np.arange(2), 2 * pvalue * f).tolist() for f in (0.999, 1.001)]
    assert kept == [[0], [0, 1]]


def test_select_terms_adjusts_by_benjamini_and_hochberg(wide):
    found = select_terms("y ~ .", wide, fdr=0.05)
    assert found.selected == ["x1", "x2", "x3"] and "3 of 200 terms" in str(found)
    table = found.table
    assert_allclose(table["pvalue_adjusted"], multipletests(table["pvalue"], method="fdr_bh")[1])
    assert stats.kstest(table["pvalue"][3:], "uniform").pvalue > 0.001


def test_lasso_sir_finds_a_monotone_link():
    fit = sdr("y ~ .", with_response(normal_table(0, 300, 200), CURVE), 1, method="lasso_sir")
    assert {"x1", "x2", "x3"} <= set(fit.selected) and len(fit.selected) < 40
    assert subspace_distance(fit, np.pad([1, -1, 1], (0, 197))) < 0.5


def test_the_transformer_gives_its_support(wide):
    transformer = KDR(1, sparse=True).fit(wide.drop(columns="y"), wide["y"])
    assert transformer.get_support(indices=True).tolist() == [0, 1, 2]
    assert transformer.get_support().sum() == 3


def test_thousands_of_columns_need_no_square_matrix():
    x = np.random.default_rng(0).normal(size=(100, 6000))
    table = pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] + x[:, 1] + 0.2 * x[::-1, 2])
    tracemalloc.start()
    fit = kdr("y ~ .", table, 1, sparse=True)
    fit.summary(bootstrap=2, dimension=False, compare=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.selected == ["x0", "x1"] and peak < 8 * 6000**2 / 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda table: kdr("y ~ .", table, sparse="yes"), "sparse must be True, False or 'auto'"),
        (lambda table: select_terms("y ~ .", table, fdr=10), "fdr must be a number between 0"),
    ],
)
def test_bad_options_are_named(table, call, message):
    with pytest.raises(KdrstatError, match=message):
        call(table)
