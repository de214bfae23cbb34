"""A count in `weights=` is so many repeated rows, under every design and in every result."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import normal_table, with_response

from kdrstat import kdr, sdr, select_terms
from kdrstat._numerics.least_squares.stepwise import GroupedRegression

TERMS = " ~ x1 + x2 + x3"
RESPONSES = ["y", "class_", "Surv(time, event)"]
DESIGNS = {
    "rows": {},
    "groups": {"group": "half"},
    "survey": {"sampling_weights": "w"},
    "clusters": {"cluster": "unit"},
    "clustered survey": {"cluster": "unit", "sampling_weights": "w"},
}


def counted(seed, is_discrete=False, n=48):
    rng, table = np.random.default_rng(seed), normal_table(seed, n, 3)
    if is_discrete:
        table[["x1", "x2", "x3"]] = np.sign(table[["x1", "x2", "x3"]])
    table = with_response(table, "x1 + 0.7 * x2 + e")
    return table.assign(
        class_=np.where(table["y"] > 0, "high", "low"),
        time=np.exp(-table["y"]).round(1),
        event=rng.random(n) < 0.8,
        half=np.arange(n) % 2,
        unit=np.arange(n) // 3,
        w=rng.integers(1, 4, n),
        k=rng.integers(1, 4, n),
    )


def repeated(table):
    return table.loc[table.index.repeat(table["k"])].sample(frac=1, random_state=0)


def assert_same(first, second):
    pd.testing.assert_frame_equal(pd.DataFrame(first), pd.DataFrame(second), rtol=1e-6, atol=1e-9)


@settings(max_examples=25)
@given(
    st.integers(0, 1000),
    st.booleans(),
    st.sampled_from(RESPONSES),
    st.sampled_from(list(DESIGNS.values())),
    st.sampled_from(
        [
            lambda fit: fit.bootstrap(3).distances,
            lambda fit: fit.cross_validate().table,
            lambda fit: fit.drop1(["x3"]),
            lambda fit: [fit.sufficiency_test().pvalue],
        ]
    ),
)
def test_counts_equal_repeated_rows(seed, is_discrete, response, design, result):
    table, formula = counted(seed, is_discrete), response + TERMS
    short = sdr(formula, table, 1, method="sir", weights="k", **design)
    long = sdr(formula, repeated(table), 1, method="sir", **design)
    assert_same(short.directions, long.directions)
    assert_same(short.predict(table), long.predict(table))
    assert_same(result(short), result(long))


@pytest.mark.parametrize("design", ["survey", "clusters", "clustered survey"])
@pytest.mark.parametrize("response", RESPONSES)
def test_a_tuned_fit_with_counts_and_a_design_is_that_of_the_repeated_rows(response, design):
    table, formula, options = counted(0), response + TERMS, DESIGNS[design]
    short = kdr(formula, table, 1, weights="k", **options)
    assert_same(short.directions, kdr(formula, repeated(table), 1, **options).directions)
    short = select_terms(formula, table, 1, weights="k", **options)
    assert_same(short.table, select_terms(formula, repeated(table), 1, **options).table)


@settings(max_examples=8)
@given(st.integers(0, 1000), st.sampled_from([{}, {"cluster": "unit"}, {"sampling_weights": "w"}]))
def test_counted_follow_ups_are_joined_as_their_copies_are(seed, design):
    rng, table = np.random.default_rng(seed), counted(seed, is_discrete=True, n=96)
    start = rng.integers(0, 4, 96)
    table = table.assign(start=start, time=start + rng.integers(1, 3, 96), event=table["y"] > 0.5)
    table, formula = table.assign(unit=table["unit"] % 12), "Surv(start, time, event) ~ x1 + x2"
    short = sdr(formula, table, 1, method="cox", weights="k", **design)
    long = sdr(formula, repeated(table), 1, method="cox", **design)
    assert_same(short.scores, long.transform(table))
    assert_same(short.bootstrap(3).distances, long.bootstrap(3).distances)


def test_a_table_of_counts_has_the_resamples_of_its_rows():
    # Counted once each, the cells put the classes in one order, and with their counts in the other.
    cells = {"x1": [0, 0, 1, 1, 0, 0, 1], "x2": [0, 1, 0, 1, 0, 1, 0], "y": list("aaaabbb")}
    table = pd.DataFrame(cells).assign(k=[30, 4, 3, 2, 5, 20, 25])
    short = sdr("y ~ x1 + x2", table, 1, method="sir", weights="k")
    long = sdr("y ~ x1 + x2", repeated(table), 1, method="sir")
    assert_allclose(short.bootstrap(5).distances, long.bootstrap(5).distances)


def faint(n=100):
    """In one copy of the rows, x2 is too faint to be found."""
    return with_response(normal_table(1, n, 3), "x1 + 0.15 * x2 + e")


@pytest.mark.parametrize("design", [{}, {"sampling_weights": "1 + (x3 > 0)"}])
@pytest.mark.parametrize("response", ["y", "Surv(exp(y), y < 1)"])
def test_the_evidence_for_a_term_grows_with_the_counts(response, design):
    few, many = (
        select_terms(response + TERMS, faint(), 1, weights=np.full(100, k), **design)
        for k in (1, 1000)
    )
    assert few.table.loc["x2", "pvalue"] > 0.01 and many.table.loc["x2", "pvalue"] < 1e-20
    # The link is fitted again with the terms that have become clear, so this is not exactly 1,000.
    assert 200 < many.table["statistic"].sum() / few.table["statistic"].sum() < 2000


def test_a_sparse_fit_keeps_and_tests_its_terms_by_the_counts():
    few, many = (kdr("y ~ .", faint(), 1, sparse=True, weights=np.full(100, k)) for k in (1, 1000))
    assert "x2" in many.selected and many.drop1().loc["x2", "pvalue"] < 1e-20
    assert few.drop1().loc["x2", "pvalue"] > 0.01


def test_the_evidence_in_a_table_of_counts_grows_beyond_the_rows_that_are_tuned_on():
    cells = pd.MultiIndex.from_product([range(10), range(8), ["a", "b"]], names=["x1", "x2", "y"])
    table = cells.to_frame(index=False)
    share = 1 / (1 + np.exp(0.8 - 0.15 * table["x1"] - 0.05 * table["x2"]))
    counts = np.where(table["y"] == "a", share, 1 - share) * 10
    few, many = (
        select_terms("y ~ .", table, 1, weights=np.round(k * counts)).table for k in (200, 2000)
    )
    assert_allclose(many["statistic"] / few["statistic"], 10, rtol=0.05)


def test_copies_within_a_cluster_add_no_evidence():
    few, many = (
        select_terms("y ~ .", faint(), 1, weights=np.full(100, k), cluster=np.arange(100) // 2)
        for k in (1, 1000)
    )
    assert_allclose(many.table["statistic"][1:], few.table["statistic"][1:], rtol=0.3)


def test_a_working_regression_has_the_noise_of_its_repeated_rows():
    rng, groups = np.random.default_rng(0), np.array([0, 1, 1, 2])
    x, y, weights = rng.normal(size=(12, 4)), rng.normal(size=(12, 2)), rng.uniform(1, 2, 12)
    counts = rng.integers(1, 9, 12)
    rows = np.repeat(np.arange(12), counts)
    short = GroupedRegression(x, y, weights * counts, groups, copies=counts)
    long = GroupedRegression(x[rows], y[rows], weights[rows], groups)
    assert short.noise(y, 2) == pytest.approx(long.noise(y[rows], 2))
    assert short.noise_freedom(y**3, 2) == pytest.approx(long.noise_freedom(y[rows] ** 3, 2))
