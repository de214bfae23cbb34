"""Clusters, series, sampling weights and covariates."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import normal_table, reloaded, with_response

from kdrstat import (
    KdrstatError,
    KdrstatWarning,
    independence_test,
    kdr,
    sdr,
    select_dimension,
    select_terms,
)
from kdrstat._independence.design_effects import without_design_effects
from kdrstat._inference.dimension.sufficiency import sufficiency_test
from kdrstat._methods.model import Model
from kdrstat._sampling.dependent import Clustered
from kdrstat._sampling.independent import Independent

FORMULA = "y ~ x1 + x2 + x3"


def panel(seed, n_clusters=60, largest=10):
    """x3 is constant within a cluster, and only x1 matters."""
    rng = np.random.default_rng(seed)
    unit = np.repeat(np.arange(n_clusters), rng.integers(2, largest + 1, n_clusters))
    table = normal_table(seed, len(unit), 3) * [0.7, 0.7, 0, 0.5]
    table += 0.7 * rng.normal(size=(n_clusters, 4))[unit]
    return with_response(table, "x1 + e").assign(unit=unit, day=np.arange(len(unit)))


def series(seed, n=400):
    table = normal_table(seed, n, 3).ewm(alpha=0.2).mean() * 3
    return with_response(table, "x1 + 0.7 * e").assign(day=np.arange(n))


def survey(seed, n=1000):
    table = normal_table(seed, n, 3)
    chance = 0.1 + 0.8 / (1 + np.exp(-3 * table["x2"] * table["e"]))
    sampled = np.random.default_rng([seed, 1]).random(n) < chance
    return with_response(table, "x1 + e").assign(w=1 / chance)[sampled]


def confounded(seed, n=200):
    table = normal_table(seed, n, 4).rename(columns={"x4": "age"})
    table = table.assign(x2=0.8 * table["age"] + 0.6 * table["x2"], sex=["f", "m"] * (n // 2))
    return with_response(table, "x1 * (1 + (sex == 'm')) + 2 * sin(age) + 0.5 * e")


def unit_length_errors(least_squares):
    slopes, spread = least_squares.params[1:], least_squares.cov_params().iloc[1:, 1:]
    jacobian = np.eye(3) - np.outer(slopes, slopes) / (slopes @ slopes)
    return np.sqrt(np.diag(jacobian @ spread.to_numpy() @ jacobian) / (slopes @ slopes))


def test_clustered_errors_match_clustered_least_squares():
    table = panel(0, 200)
    peer = smf.ols(FORMULA, table).fit(cov_type="cluster", cov_kwds={"groups": table["unit"]})
    errors = kdr(FORMULA, table, 1, cluster="unit").tidy()["std_error"]
    assert_allclose(errors[1:], unit_length_errors(peer)[1:], rtol=0.1)
    assert errors[2] > 1.5 * kdr(FORMULA, table, 1).tidy()["std_error"][2]


def test_a_series_has_errors_near_newey_and_wests():
    table = series(0, 3000)
    fit = kdr(FORMULA, table.sample(frac=1, random_state=0), 1, order_by="day")
    peer = smf.ols(FORMULA, table).fit(cov_type="HAC", cov_kwds={"maxlags": 60})
    # Each of the two estimates has an error of about 12%.
    assert_allclose(fit.tidy()["std_error"][1:].mean(), unit_length_errors(peer)[1:].mean(), 0.25)
    assert "Design: a series (day) in " in str(fit) and "blocks of length" in str(fit)


def test_sampling_weights_remove_the_bias_on_any_scale():
    table = survey(0, 3000)
    fit, scaled = (kdr(FORMULA, table, 1, sampling_weights=w) for w in ("w", "1e6 * w"))
    peer = smf.wls(FORMULA, table, weights=table["w"]).fit(cov_type="HC1")
    assert (
        abs(fit.directions.iloc[1, 0]) < 0.07 < 0.25 < kdr(FORMULA, table, 1).directions.iloc[1, 0]
    )
    assert_allclose(fit.tidy()["std_error"][1:], unit_length_errors(peer)[1:], rtol=0.1)
    assert_allclose(scaled.tidy()["std_error"], fit.tidy()["std_error"], rtol=1e-5)
    assert f"effective size {table.w.sum() ** 2 / (table.w**2).sum():,.0f}" in str(fit)


def test_clusters_of_one_row_give_the_answer_of_weighted_rows(table):
    plain = kdr("y ~ .", table, 1, sampling_weights=np.ones(60))
    fit = kdr("y ~ .", table, 1, cluster=np.arange(60), sampling_weights=np.full(60, 7))
    assert_array_equal(fit.tidy()["std_error"], plain.tidy()["std_error"])
    assert "Design: 60 clusters, sampling weights; effective size 60" in str(fit)


@settings(max_examples=4)
@given(st.integers(0, 1000), st.sampled_from([{"cluster": "unit"}, {"order_by": "day"}]))
def test_neither_row_order_nor_labels_matter(seed, options):
    table = panel(seed, 25)
    other = table.sample(frac=1, random_state=seed)
    other = other.assign(
        unit=(-other["unit"]).astype(str), day=pd.to_datetime(other["day"], unit="D")
    )
    first, second = (kdr(FORMULA, each, 1, **options) for each in (table, other))
    assert_allclose(first.bootstrap(3).distances, second.bootstrap(3).distances, atol=1e-6)
    first, second = (independence_test("y ~ x3", each, **options) for each in (table, other))
    assert first.pvalue == second.pvalue


def test_folds_and_resamples_take_whole_clusters():
    table, rng = panel(0), np.random.default_rng(0)
    problem = sdr(FORMULA, table, 1, method="sir", cluster="unit")._problem
    rows, drawn = problem.data.design.resample(rng)
    counts = np.bincount(rows, drawn.weights, len(table))
    table = table.assign(fold=problem.data.design.folds(rng)[problem.positions])
    by_unit = table.assign(count=counts[problem.positions]).groupby("unit")[["fold", "count"]]
    assert (by_unit.nunique() == 1).all(axis=None) and (by_unit.first().nunique() > 3).all()


def test_the_folds_of_a_series_are_blocks_with_gaps():
    problem = sdr(FORMULA, series(0), 1, method="sir", order_by="day")._problem
    design, in_time = problem.data.design, problem.positions
    folds, gap = design.folds(np.random.default_rng(0)), design.block_length // 2
    assert_array_equal(folds[in_time], np.arange(400) // 80)
    left_out = np.flatnonzero(~design.training(folds == 2)[in_time])
    assert gap > 5 and left_out.tolist() == list(range(160 - gap, 240 + gap))


def test_a_subsample_of_clustered_rows_stands_in_for_the_tables_resamples():
    table = panel(0, 60, 200)
    data = sdr(FORMULA, table, 1, method="sir", cluster="unit")._problem.data
    part, rng = data.subsample(1000), np.random.default_rng(0)
    draws = (part.design.table_resample(rng) for _ in range(400))
    means = [design.weights @ part.x[rows, 2] / design.size for rows, design in draws]
    assert np.std(means) == pytest.approx(data.design.mean_and_error(data.x)[1][2], rel=0.2)


@pytest.mark.parametrize(
    ("make", "formula", "options"),
    [
        (panel, "y ~ x3", {"cluster": "unit"}),
        (panel, "y ~ x3 | x1", {"cluster": "unit"}),
        (panel, "~ y + x2 + x3", {"cluster": "unit"}),
        (series, "y ~ x3", {"order_by": "day"}),
        (survey, "y ~ x2", {"sampling_weights": "w"}),
    ],
)
def test_independence_tests_hold_their_level_and_have_power(make, formula, options):
    def pvalue(seed, formula):
        return independence_test(formula, make(seed), n_resamples=99, **options).pvalue

    null = np.array([pvalue(seed, formula) for seed in range(150 if make is survey else 40)])
    assert np.mean(null <= 0.05) < 0.17 and 0.35 < null.mean() < 0.7
    active = formula.replace("| x1", "").replace("x3", "x1").replace("~ x2", "~ x1")
    assert pvalue(0, active) < 0.05


def test_a_predictor_of_the_clusters_can_be_tested_given_another():
    table = panel(0, 60, 30)
    table["z"] = np.random.default_rng(1).normal(size=60)[table["unit"]]
    pvalues = [
        independence_test("y ~ x3 | z", table.eval(f"y = y + z + {b} * x3"), cluster="unit").pvalue
        for b in (0, 1)
    ]
    assert pvalues[1] < 0.01 and 0.05 < pvalues[0] < 1


def test_rare_events_in_clusters_are_not_taken_for_dependence():
    rows = np.arange(2000)
    table = pd.DataFrame({"x": rows % 200 == 0, "y": rows % 200 == 101, "unit": rows // 20})
    assert independence_test("y ~ x", table, cluster="unit").pvalue > 0.2


def test_selection_is_not_fooled_by_predictors_of_the_cluster():
    table, rng = panel(0, 30, 40), np.random.default_rng(1)
    wide = table.join(pd.DataFrame(rng.normal(size=(30, 20))).add_prefix("c"), on="unit")
    assert select_terms("y ~ . - day", wide, 1, cluster="unit").selected == ["x1"]
    assert len(select_terms("y ~ . - day - unit", wide, 1).selected) > 3


def test_classical_tests_follow_the_design_or_refuse():
    fit = sdr(FORMULA, panel(4, 40, 30), 1, method="sir", cluster="unit")
    naive = sdr(FORMULA, panel(4, 40, 30), 1, method="sir").drop1()["pvalue"]
    pvalues = fit.drop1()["pvalue"]
    assert pvalues["x1"] < 0.01 and naive["x3"] < 0.05 < pvalues["x3"]
    assert fit.select_dimension(criterion="permutation").d == 1
    with pytest.raises(KdrstatError, match="assumes independent rows"):
        fit.select_dimension(criterion="test")


def test_a_stored_fit_keeps_its_design_and_covariates():
    table = panel(0, 30).assign(w=lambda t: np.exp(t["x2"] / 3))
    for options in ({"cluster": "unit", "order_by": "day"}, {"order_by": "day"}, {}):
        fit = kdr("y ~ x1 + x2 | x3", table, 1, sampling_weights="w", **options)
        opened = reloaded(fit)
        assert str(opened) == str(fit)
        assert_array_equal(opened.predict(table), fit.predict(table))
        assert_array_equal(opened.bootstrap(2).distances, fit.bootstrap(2).distances)


def test_covariates_are_adjusted_for_and_used_in_predictions():
    table, new = confounded(0), confounded(1)
    fit = kdr("y ~ x1 + x2 + x3 | age + sex", table, 1)
    assert (
        abs(fit.directions.iloc[1, 0]) < 0.12 < 0.3 < kdr(FORMULA, table, 1).directions.iloc[1, 0]
    )
    assert ((fit.predict(new) - new["y"]) ** 2).mean() < 0.4
    assert_allclose(fit.predict(table), fit.predict(), atol=1e-9)
    assert fit.transform(new[["x1", "x2", "x3"]]).shape == (200, 1)
    assert fit.predict(new.assign(age=np.nan)).isna().all()
    assert "Adjusted for: age, sex" in str(fit)
    assert kdr("y ~ x1 + x2 + x3 | age + sex", table, 1, sparse=True).selected == ["x1"]


@pytest.mark.parametrize(("given", "key"), [("age", "low middle high"), ("sex + age", "f m")])
def test_the_plot_is_coloured_by_the_first_covariate(given, key):
    ax = kdr(f"y ~ x1 + x2 | {given}", confounded(0, 80), 1).plot()
    legend = ax.get_legend() or ax.figure.legends[0]
    assert [text.get_text() for text in legend.get_texts()] == key.split()


def test_no_direction_is_chosen_if_the_covariates_explain_all():
    assert select_dimension("y ~ x2 + x3 | age + x1", confounded(0, 120), max_d=1).d == 0


def test_very_few_clusters_get_a_warning_and_a_summary():
    with pytest.warns(KdrstatWarning, match="only 4 clusters"):
        fit = kdr(FORMULA, panel(0, 4, 60), 1, cluster="unit")
    assert "needs at least 5 clusters" in " ".join(fit.summary(bootstrap=0, compare=False).notes)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {"cluster": "unit > 99"}, "only one cluster, False"),
        (FORMULA, {"cluster": "ifelse(day == 3, NA, unit)"}, "cluster is missing in 1 of .* row 3"),
        (FORMULA, {"cluster": "unit + day"}, "cluster takes one variable"),
        (FORMULA, {"order_by": "unit"}, "tied times: 0.* row 1. If there are several series"),
        (FORMULA, {"order_by": "x3", "cluster": "unit"}, "Each cluster needs distinct times"),
        (FORMULA, {"order_by": "ifelse(day == 3, NA, day)"}, "order_by is missing"),
        (FORMULA, {"order_by": "month"}, "order_by holds text, such as 'May'"),
        (FORMULA, {"sampling_weights": "day - 1"}, "at least 0, and row 0 has -1"),
        (FORMULA, {"sampling_weights": "0 * day"}, "sampling_weights are all 0"),
        ("y ~ x1 + x2 | x2", {}, "'x2' is left of the bar, and the formula uses it again"),
        ("y ~ x1 + twice | x2", {}, "'twice' is collinear with the covariates"),
        ("y ~ x1 + x2 | month", {}, "'month' is constant, so there is nothing to adjust"),
    ],
)
def test_bad_designs_are_named(formula, options, message):
    table = panel(0).assign(month="May", twice=lambda t: 2 * t["x2"])
    with pytest.raises(KdrstatError, match=message):
        kdr(formula, table, 1, **options)


def test_other_methods_refuse_covariates_by_name():
    with pytest.raises(KdrstatError, match="SAVE cannot adjust for covariates"):
        sdr("y ~ x1 + x2 | age", confounded(0), 1, method="save")


@pytest.mark.parametrize("seed", range(2))
def test_a_predictor_of_the_clusters_does_not_hide_one_within_them(seed):
    table, clusters = normal_table(seed, 600, 2), np.arange(600) // 20
    between = np.random.default_rng(seed + 9).normal(size=(2, 30))[:, clusters]
    table = table.assign(x2=between[0], y=0.5 * table.x1 + between[1] + table.pop("e") / 2)
    data = sdr("y ~ x1 + x2", table, 1, method="linear", cluster=clusters)._problem.data
    assert sufficiency_test(data, Model(np.empty((2, 0)))).pvalue < 0.001
    assert independence_test("y ~ x1 + x2", table, cluster=clusters).pvalue < 0.01


@pytest.fixture(scope="module")
def crossover():
    """Each subject has both treatments, and subjects differ by far more than the effect."""
    table, rng = normal_table(2, 200, 3), np.random.default_rng(0)
    table = table.assign(subject=np.arange(200) // 2, b=np.arange(200) % 2)
    return with_response(table.assign(e=table.e + rng.normal(0, 10, 100)[table.subject]), "b + e")


def test_a_difference_within_pairs_is_found(crossover):
    assert kdr(f"{FORMULA} + b", crossover, cluster="subject").d >= 1


@pytest.mark.parametrize("slope", [0, 30])
def test_a_difference_within_pairs_is_as_precise_as_in_a_paired_analysis(crossover, slope):
    table = crossover.assign(x1=crossover.groupby("subject").x1.transform("first"))
    table["y"] += slope * table.x1
    fit = kdr("y ~ x1 + b", table, 1, cluster="subject")
    paired = stats.ttest_rel(table.y[1::2], table.y[::2])
    error = np.ptp(paired.confidence_interval()) / 2 / stats.t.ppf(0.975, 99)

    assert_allclose(fit.effects("b")["std_error"], error, rtol=0.15)
    assert fit.drop1().loc["b", "pvalue"] < 1e-4


@pytest.mark.parametrize("shape", ["log(z)", "z / 3"])
def test_a_skewed_covariate_leaves_nothing_to_a_predictor_that_follows_it(shape):
    table = normal_table(1, 400, 3)
    table["z"] = np.exp(1.5 * table.x3)
    table["x1"] = with_response(table, f"{shape} + x1 / 2").y
    table = with_response(table.assign(w=with_response(table, shape).y), "2 * w + x2 + e")
    fit, oracle = kdr("y ~ x1 + x2 | z", table, 1), smf.ols("y ~ x1 + x2 + w", table).fit()

    assert abs(fit.effects("x1")["estimate"].item() - oracle.params["x1"]) < oracle.bse["x1"]
    assert_array_equal(reloaded(fit).predict(table), fit.predict(table))


def test_products_that_cancel_in_one_cluster_are_not_taken_for_precise():
    rng, n = np.random.default_rng(0), 200
    design = Clustered(Independent.of(np.ones(n)), np.ones(n), 1.0, np.arange(n) // 4)
    columns, residuals = (
        np.column_stack([rng.normal(size=n), np.eye(n, 2)]),
        rng.normal(size=(n, 1)),
    )

    assert_allclose(without_design_effects(columns, residuals, design), columns, atol=0.2)
