"""Strata, finite populations and domains."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import input_table, normal_table, reference, reloaded, with_response

from kdrstat import (
    KdrstatError,
    KdrstatWarning,
    compare,
    independence_test,
    kdr,
    sdr,
    select_dimension,
    select_terms,
)
from kdrstat._frame.problem import read_problem

R = reference("survey")
# Five strata of 2, 4, 3, 5 and 2 clusters. The adults lack one stratum and two more clusters.
TABLE = input_table("survey.csv").assign(
    id=lambda t: t["stratum"] + t["psu"].astype(str),
    one=lambda t: t["stratum"].mask(t["id"] == "a1", "certain"),
    n_certain=lambda t: t["n_psus"].mask(t["stratum"] == "a", 1),
)
NESTED = {"strata": "stratum", "cluster": "psu", "sampling_weights": "w"}
ROWS, ADULTS = {"strata": "stratum", "population": "n_rows"}, {"subset": "adult == 1"}
CLUSTERS = {"cluster": "id", "sampling_weights": "w"}
# Weights this small show no second stage, and their scale changes nothing else.
ONE_STAGE = {"sampling_weights": "w / 100"}
DESIGNS = {
    "weights": {"sampling_weights": "w"},
    "clusters": CLUSTERS,
    "strata": {"strata": "stratum", "sampling_weights": "w"},
    "nested": NESTED,
    "finite": NESTED | ONE_STAGE | {"population": "n_psus"},
    "finite_rows": ROWS,
    "finite_clusters": CLUSTERS | ONE_STAGE | {"population": np.full(len(TABLE), 20)},
    "certain": NESTED | ONE_STAGE | {"strata": "one", "population": "n_certain"},
    "domain": NESTED | ONE_STAGE | {"population": "n_psus"} | ADULTS,
    "domain_of_rows": ROWS | ADULTS,
    "domain_of_clusters": CLUSTERS | ADULTS,
    "domain_of_weights": {"sampling_weights": "w"} | ADULTS,
    "counted": ROWS | ADULTS | {"weights": "k"},
    "incomplete": NESTED,
}
FORMULA = "y ~ x1 + x2 + x3"
few_clusters = pytest.mark.filterwarnings(
    "ignore:There are only", "ignore:sampling_weights are below"
)


def rows_of(name):
    return read_problem("y ~ x1 + x2 + f", TABLE, 0, **DESIGNS[name]).data


def pairs(seed, size=8, shift=0.0):
    """15 strata of two clusters. x3 and the noise are shifted by stratum, independently."""
    table = normal_table(seed, 30 * size, 3)
    unit = np.arange(len(table)) // size
    stratum = unit // 2
    table += 0.5 * np.random.default_rng([seed, 1]).normal(size=(30, 4))[unit]
    table["x3"] += shift * (stratum % 5 - 2)
    table["e"] += shift * (stratum // 5 - 1)
    table = with_response(table, "x1 + 0.5 * e")
    return table.assign(stratum=stratum, psu=unit % 2, unit=unit, w=1 + stratum % 2 / 2)


@few_clusters
@pytest.mark.parametrize("name", DESIGNS)
def test_linear_effects_are_svyglms(name):
    formula = f"{'gappy' if name == 'incomplete' else 'y'} ~ x1 + x2 + f"
    found = sdr(formula, TABLE, 1, method="linear", **DESIGNS[name]).effects()
    expected = R[name]["value"]
    assert_allclose(found["estimate"], expected["estimate"], rtol=1e-8)
    assert_allclose(found["std_error"], expected["std_error"], rtol=1e-8)
    if {"strata", "cluster"} & {*DESIGNS[name]}:
        assert (found["df"] == expected["freedom"]).all()


@few_clusters
@pytest.mark.parametrize("name", ["certain", "domain", "counted"])
def test_resampled_totals_have_the_designs_variance(name):
    data, rng = rows_of(name), np.random.default_rng(0)
    values = 1 + data.x[:, 1:2]
    draws = (data.design.resample(rng) for _ in range(1500))
    totals = [design.weights @ values[rows, 0] for rows, design in draws]
    assert np.var(totals) == pytest.approx(data.design.variances(values)[0], rel=0.12)
    assert np.mean(totals) == pytest.approx(data.weights @ values[:, 0], rel=0.02)


@few_clusters
@pytest.mark.parametrize("name", ["nested", "strata", "domain", "counted"])
def test_the_terms_that_get_random_signs_keep_the_total_and_its_variance(name):
    data = rows_of(name)
    terms, counts = data.design.units(data.x)
    total, m = counts @ terms, counts.sum()
    assert_allclose(total, data.weights @ data.x)
    variances = counts @ (terms - total / m) ** 2 * m / (m - 1)
    assert_allclose(variances, data.design.process_variances(data.x))
    assert data.design.unit_leverages(np.zeros(len(data))).shape == counts.shape


def test_folds_keep_clusters_whole_and_part_those_of_a_stratum():
    table = pairs(0)
    problem = read_problem(FORMULA, table, 0, **NESTED)
    table["fold"] = problem.data.design.folds(np.random.default_rng(0))[problem.positions]
    assert (table.groupby("unit")["fold"].nunique() == 1).all()
    assert (table.groupby("stratum")["fold"].nunique() == 2).all()
    assert (table.groupby("fold")["unit"].nunique() == 6).all()


def test_kdrs_errors_are_near_the_stratified_sandwich_of_least_squares():
    table = pairs(0, 20, shift=2.0).assign(w=1)
    x = np.column_stack([np.ones(len(table)), table[["x1", "x2", "x3"]]])
    gains = x @ np.linalg.inv(x.T @ x)
    slopes = table["y"].to_numpy() @ gains
    totals = np.bincount(table["unit"], gains[:, 3] * (table["y"] - x @ slopes))
    by_hand = np.linalg.norm(totals[::2] - totals[1::2]) / slopes[1]
    fit, unstratified = (kdr(FORMULA, table, 1, **o) for o in (NESTED, {"cluster": "unit"}))
    # Leaving a cluster out makes the jackknife the larger of the two.
    assert by_hand < fit.tidy()["std_error"][2] < 1.4 * by_hand
    assert unstratified.tidy()["std_error"][2] > 2 * by_hand
    assert "30 clusters (psu), 15 strata (stratum)" in str(fit) and "15 df" in str(fit)


def test_a_population_shrinks_the_errors_and_changes_no_fit_or_test():
    table = pairs(1).assign(size=4, w=2)
    plain, finite = (kdr(FORMULA, table, 1, population=each, **NESTED) for each in (None, "size"))
    assert_array_equal(finite.directions, plain.directions)
    assert_array_equal(finite.drop1()["pvalue"], plain.drop1()["pvalue"])
    ratios = finite.tidy()["std_error"] / plain.tidy()["std_error"]
    assert_allclose(ratios[1:], np.sqrt(0.5), rtol=0.03)


def test_independence_tests_hold_their_level_and_gain_from_strata():
    def pvalue(seed, slope, **design):
        table = pairs(seed, 4, shift=2.0).eval(f"y = y + {slope} * x3")
        return independence_test("y ~ x3", table, n_resamples=99, **design).pvalue

    null = np.array([pvalue(seed, 0, **NESTED) for seed in range(30)])
    assert np.mean(null <= 0.05) < 0.17 and 0.35 < null.mean() < 0.65
    assert pvalue(0, 0.2, **NESTED) <= 0.02 < pvalue(0, 0.2, cluster="unit", sampling_weights="w")


def test_neither_row_order_nor_labels_matter():
    table = pairs(2, 4)
    other = table.sample(frac=1, random_state=0)
    other = other.assign(stratum=(-other["stratum"]).astype(str), psu=100 - other["unit"])
    first, second = (kdr(FORMULA, each, 1, **NESTED) for each in (table, other))
    assert_allclose(first.tidy()["pvalue"], second.tidy()["pvalue"], rtol=1e-5)
    assert_allclose(first.bootstrap(2).distances, second.bootstrap(2).distances, atol=1e-6)


def test_counts_give_the_errors_of_the_repeated_rows():
    table = pairs(3, 3).assign(k=lambda t: 1 + t.index % 3)
    counted = kdr(FORMULA, table, 1, strata="stratum", weights="k")
    repeated = kdr(FORMULA, table.loc[table.index.repeat(table["k"])], 1, strata="stratum")
    assert_allclose(counted.tidy()["std_error"], repeated.tidy()["std_error"], rtol=1e-6)


@pytest.mark.parametrize("response", ["y > 0", "ordered(sign(round(y)))", "Surv(exp(y), x2 < 1)"])
def test_every_response_has_tests_on_the_designs_degrees_of_freedom(response):
    tests = kdr(f"{response} ~ x1 + x3", pairs(4), 1, **NESTED).drop1()
    assert tests["pvalue"]["x1"] < 0.001 < tests["pvalue"]["x3"]
    assert (tests["df_denominator"] <= 15).all()


def test_every_function_takes_a_survey():
    table, design = pairs(5, 4).eval("w = 9 * w").assign(size=9), NESTED | {"population": "size"}
    assert select_terms(FORMULA, table, 1, **design).selected == ["x1"]
    assert select_dimension(FORMULA, table, method="sir", max_d=1, **design).d == 1
    assert "15 strata" in str(
        compare(FORMULA, table, 1, methods=["sir"], n_resamples=0, **design).fits["sir"]
    )


def test_a_stored_domain_keeps_its_variance_and_none_of_the_other_rows():
    table = pairs(6).eval("w = 5 * w").assign(size=5)
    inside = table["unit"] % 8 > 0
    table.loc[~inside, ["x1", "w"]] = 12345.678
    fit = kdr(FORMULA, table, 1, subset=inside, population="size", **NESTED)
    assert_array_equal(reloaded(fit).tidy()["std_error"], fit.tidy()["std_error"])
    assert np.float64(12345.678).tobytes() not in pickle.dumps(fit)


def test_rows_outside_a_domain_may_lack_their_labels():
    table = pairs(7, 3)
    extra = pd.concat([table, table[:5].assign(stratum=np.nan, w=np.nan)], ignore_index=True)
    fits = kdr(FORMULA, table, 1, **NESTED), kdr(FORMULA, extra, 1, subset="w > 0", **NESTED)
    assert_array_equal(*(fit.tidy()["std_error"] for fit in fits))


def test_the_plot_shows_the_weights_and_its_curve_uses_them():
    table = pairs(8).assign(w=lambda t: np.where(t["y"] > t["x1"], 9, 1))
    ax = kdr(FORMULA, table, 1, sampling_weights="w").plot()
    areas, (scores, y) = ax.collections[0].get_sizes(), ax.collections[0].get_offsets().T
    assert areas.max() / areas.min() == pytest.approx(9)
    residuals = y - np.interp(scores, *ax.lines[0].get_data())
    assert abs(np.average(residuals, weights=areas)) < 0.03 and residuals.mean() < -0.25


def test_few_degrees_of_freedom_get_a_warning():
    with pytest.warns(KdrstatWarning, match="only 16 clusters in 8 strata"):
        read_problem(FORMULA, pairs(0).query("stratum < 8"), 0, **NESTED)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (NESTED | {"strata": "one"}, "only one cluster in stratum certain, and so have 1 more"),
        ({"strata": "y"}, "only one row in stratum .* Merge it with a similar stratum"),
        (NESTED | {"population": "0 * w + 3"}, "3 in stratum b, which has 4 clusters"),
        ({"population": "0 * w + 0.1"}, "0.1 in the sample, .* not a sampling fraction"),
        (NESTED | {"population": "w"}, "population varies within stratum a: .* in row 1"),
        ({"population": "n_rows"}, "varies within the sample.* name the strata with strata="),
        (NESTED | {"population": "stratum"}, "population must be the number .* row 0 has 'a'"),
        ({"strata": "stratum", "population": "gappy"}, "population is missing in"),
        ({"strata": "gappy > 0"}, "strata is missing in"),
        ({"strata": "(psu + k)"}, "strata takes one variable.*interaction"),
        ({"strata": "stratum", "order_by": "x1"}, "One series is not a sample from strata"),
    ],
)
def test_bad_surveys_are_named(options, message):
    with pytest.raises(KdrstatError, match=message):
        kdr("y ~ x1 + x2", TABLE, 1, **options)
