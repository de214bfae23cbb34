"""No result turns on rounding, or on the origin or the precision of a column."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import normal_table

from kdrstat import independence_test, kdr, sdr
from kdrstat._numerics.rounding import tied, tied_columns, tied_to


@pytest.fixture(scope="module")
def tenths():
    """`computed` is `typed`, but for its rounding errors."""
    table, (a, b) = normal_table(0, 150, 2), np.random.default_rng(1).integers(0, 5, (2, 150))
    table = table.assign(typed=(a - b) / 10, computed=a / 10 - b / 10)
    assert table["computed"].nunique() > table["typed"].nunique()
    return table.eval("y = x1 + 20 * typed**2 + 0.3 * e")


@given(st.integers(0, 999), st.sampled_from([0, 61.3, 2020]), st.sampled_from([1e-9, 1, 7e6]))
def test_differences_of_decimals_have_the_ranks_of_the_decimals(seed, origin, unit):
    a, b = np.random.default_rng(seed).integers(0, 30, (2, 100))
    computed = ((origin + a / 10) - (origin + b / 10)) * unit
    codes = (np.unique(each, return_inverse=True)[1] for each in (tied(computed), a - b))
    assert_array_equal(*codes)


def test_tied_values_become_the_decimals_that_they_stand_for():
    values = np.array([62.3 - 61.3, 0.1 + 0.2, 0.3, -2.8e-17, np.nan, np.inf])
    assert_array_equal(tied(values), [1, 0.3, 0.3, 0, np.nan, np.inf])


@pytest.mark.parametrize("values", [[5, 6, 1e10, 2e10], [0, 1e-10, 1e-5, 1]])
def test_whole_numbers_and_typed_decimals_stay_apart(values):
    assert tied(np.array(values, dtype=float)).tolist() == values


def test_a_long_column_is_tied_although_its_sample_is_clean():
    column = np.resize([0.3, 0.5], 50_000)
    column[0] = 0.1 + 0.2
    assert len(np.unique(tied_columns(column[:, None]))) == 2


def test_new_values_are_tied_to_known_ones():
    known = np.arange(13) / 12
    assert_array_equal(tied_to(np.linspace(0, 1, 13), known), known)
    assert_array_equal(tied_to(known + 1e-6, known), known + 1e-6)


@pytest.mark.parametrize(
    "right",
    ["k + x1", "s(k) + x1", "x1 + x2 | k", "factor(k) + x1", "rank(k) + x1", "bs(k, 5) + x1"],
)
def test_a_computed_predictor_gives_the_summary_of_a_typed_one(tenths, right):
    typed, computed = (
        kdr(f"y ~ {right}", tenths.eval(f"k = {k}"), 1) for k in ("typed", "computed")
    )
    assert str(computed.summary(bootstrap=3)) == str(typed.summary(bootstrap=3))


def test_groups_and_new_levels_are_tied(tenths):
    fit = kdr("y ~ x1 + factor(typed)", tenths, 1)
    new = tenths.eval("typed = computed")
    assert_allclose(fit.predict(new), fit.predict())
    typed, computed = (fit.effects("x1", by=tenths[k].rename("k")) for k in ("typed", "computed"))
    pd.testing.assert_frame_equal(computed, typed)
    grouped = (kdr("y ~ x1 + x2", tenths, 1, group=k).directions for k in ("typed", "computed"))
    assert_allclose(*grouped)
    tests = (independence_test(f"y ~ {k} | x1", tenths) for k in ("typed", "computed"))
    assert next(tests).statistic == pytest.approx(next(tests).statistic, rel=1e-9)


def test_two_values_with_rounding_errors_are_compared_and_get_no_slope(tenths):
    table = tenths.assign(k=np.resize([0.3, 0.1 + 0.2, 0.5], len(tenths)))
    assert kdr("y ~ s(.)", table[["y", "x1", "k"]], 1).effects("k")["contrast"][0] == "0.5 - 0.3"


@pytest.mark.parametrize(
    "term",
    ["I(dose > 0.2) + I(dose > 0.4)", "cut(dose, c(0, 0.2, 0.4, 1))", "factor(dose)", "dose"],
)
def test_a_float32_column_has_the_effects_of_a_float64_one(term):
    table = normal_table(0, 120, 1).assign(dose=np.resize([0.1, 0.2, 0.3, 0.4, 0.5], 120))
    table = table.eval("y = x1 + 2 * (dose > 0.2) + 5 * (dose > 0.4) + 0.3 * e")
    wide, narrow = (kdr(f"y ~ x1 + {term}", table.astype({"dose": t}), 1) for t in ("f8", "f4"))
    pd.testing.assert_frame_equal(narrow.effects("dose"), wide.effects("dose"), atol=1e-6)
    contrasts = (each.contrast_means({"dose": 0.4}, {"dose": 0.2}) for each in (narrow, wide))
    pd.testing.assert_frame_equal(*contrasts, atol=1e-6)


@pytest.mark.parametrize("moved", ["y = y + 1.7e9", "dose = dose - 0.3", "dose = dose + 1e6"])
@pytest.mark.parametrize("method", ["kdr", "linear"])
def test_effects_do_not_change_with_an_origin(moved, method):
    table = normal_table(0, 150, 1).assign(dose=np.resize([0.1, 0.7 - 0.4, 0.5], 150))
    table = table.eval("y = x1 + 4 * dose + 0.3 * e")
    first, second = (
        sdr("y ~ x1 + dose", each, 1, method=method) for each in (table, table.eval(moved))
    )
    columns = ["estimate", "std_error"]
    assert_allclose(second.effects()[columns], first.effects()[columns], rtol=1e-4)
    assert_allclose(
        second.predict_mean()["std_error"], first.predict_mean()["std_error"], rtol=1e-4
    )
    assert_allclose(second.predict_mean()["estimate"], second.predict(), rtol=1e-12)
