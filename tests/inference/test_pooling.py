"""Fits to several imputations, joined by Rubin's rules."""

import numpy as np
import pandas as pd
import pytest
import scipy
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import normal_table, reloaded, with_response

from kdrstat import KdrstatError, KdrstatWarning, kdr, pool, sdr, subspace_distance
from kdrstat._inference.pooling import combined_test

FORMULA = "y ~ x1 + x2 + x3"


def imputations(link="x1 - x2 + 0.5 * e", m=3, n=90):
    """A third of x1 is blurred anew in each."""
    table, rng = with_response(normal_table(0, n, 3), link), np.random.default_rng(1)
    blurs = 0.5 * rng.normal(size=(m, n)) * (table.index % 3 == 0)
    return [table.assign(x1=table["x1"] + blur) for blur in blurs]


TABLES = imputations()


@pytest.fixture(scope="module")
def pooled():
    return pool(kdr(FORMULA, table, 1) for table in TABLES)


def by_hand(estimates, errors, complete, level=0.95):
    m, estimate = len(estimates), np.mean(estimates, axis=0)
    within, between = np.mean(np.square(errors), axis=0), np.var(estimates, axis=0, ddof=1)
    r, error = (1 + 1 / m) * between / within, np.sqrt(within + (1 + 1 / m) * between)
    large, observed = (
        (m - 1) * (1 + 1 / r) ** 2,
        (complete + 1) / (complete + 3) * complete / (1 + r),
    )
    df = large * observed / (large + observed)
    lower, upper = scipy.stats.t.interval(level, df, estimate, error)
    pvalue = 2 * scipy.stats.t.sf(np.abs(estimate / error), df)
    found = {"estimate": estimate, "std_error": error, "pvalue": pvalue, "df": df}
    return pd.DataFrame(
        found | {"lower": lower, "upper": upper, "fmi": (r + 2 / (df + 3)) / (r + 1)}
    )


def test_pooled_linear_effects_are_rubins_rules_on_least_squares():
    peers = [smf.ols(FORMULA, table).fit(cov_type="HC3") for table in TABLES]
    pooled = pool(sdr(FORMULA, table, 1, method="linear") for table in TABLES)
    expected = by_hand([p.params[1:] for p in peers], [p.bse[1:] for p in peers], 89, 0.9)
    assert_allclose(pooled.effects(level=0.9)[expected.columns], expected, rtol=1e-6)
    contrast = pooled.contrast_means({"x2": 1}, {"x2": -1})[["estimate", "std_error"]]
    assert_allclose(contrast.iloc[0], 2 * expected[contrast.columns].iloc[1], rtol=1e-6)


def test_predictions_are_averaged_and_their_intervals_pooled(pooled):
    new = TABLES[0][:3].assign(x3=[0, 1, np.nan])
    each = [fit.predict_mean(new) for fit in pooled.fits]
    expected = by_hand([t["estimate"] for t in each], [t["std_error"] for t in each], 89)
    assert_allclose(pooled.predict_mean(new)[expected.columns], expected)
    assert_allclose(pooled.predict(new), expected["estimate"])
    assert_allclose(pooled.predict(), np.mean([fit.predict() for fit in pooled.fits], axis=0))


def test_loadings_are_pooled_whatever_their_signs():
    """Here x1 and x2 take turns as the largest loading, which sets a direction's sign."""
    tables = [TABLES[0].eval("y = y - 0.4 * x1"), *TABLES[1:]]
    fits = [kdr(FORMULA, table, 1) for table in tables]
    found, x = pool(fits).tidy(), pd.concat(tables)[["x1", "x2", "x3"]].to_numpy()
    loadings, errors = (np.array([f.tidy()[k] for f in fits]) for k in ("estimate", "std_error"))
    signs = np.sign(loadings @ found["estimate"].to_numpy())
    assert len(set(signs)) == 2
    # Turned, each has the pooled direction's sign and the variance of its scores.
    factors = (signs * np.std(x @ found["estimate"].to_numpy()) / np.std(x @ loadings.T, 0))[
        :, None
    ]
    expected = by_hand(factors * loadings, factors * errors, 30)
    assert_allclose(found["estimate"], expected["estimate"], atol=0.02)
    assert_allclose(found["std_error"], expected["std_error"], rtol=0.03)


def test_copies_of_one_fit_give_its_own_directions_errors_and_tests():
    fit = kdr(FORMULA, imputations("x1 + x2**2 + 0.3 * e", n=120)[0], 2)
    with pytest.warns(KdrstatWarning, match="imputations are identical"):
        pooled = pool([fit, fit])
    assert_allclose(pooled.directions, fit.directions, atol=1e-9)
    assert_allclose(pooled.tidy()["std_error"], fit.tidy()["std_error"], rtol=1e-6)
    assert_allclose(pooled.drop1()["pvalue"], fit.drop1()["pvalue"], rtol=1e-4)
    assert pooled.angles.max() < 1e-6


def test_the_subspace_is_that_of_the_mean_projector_in_any_units():
    tables = imputations("x1 + x2**2 + 0.3 * e")
    pooled, scaled = (
        pool(sdr(FORMULA, t.assign(x3=k * t["x3"]), 2, method="phdy") for t in tables)
        for k in (1, 1000)
    )
    root = scipy.linalg.sqrtm(pd.concat(tables)[["x1", "x2", "x3"]].cov().to_numpy())
    axes = [scipy.linalg.orth(root @ fit.directions) for fit in pooled.fits]
    leading = np.linalg.eigh(sum(each @ each.T for each in axes))[1][:, 1:]
    assert subspace_distance(pooled, np.linalg.solve(root, leading)) < 1e-9
    angles = [np.degrees(scipy.linalg.subspace_angles(each, leading)[0]) for each in axes]
    assert_allclose(pooled.angles, angles)
    assert_allclose(scaled.angles, angles)


def test_the_test_of_one_column_is_the_square_of_rubins_t():
    estimates = np.array([1.5, 2.5, 2.0, 3.0])
    tests = [{"pvalue": 2 * scipy.stats.norm.sf(each)} for each in estimates]
    expected = by_hand(estimates[:, None], np.ones((4, 1)), 1e12).iloc[0]
    found = combined_test(tests, 1.25 * estimates.var(ddof=1))
    assert_allclose([found["pvalue"], found["df_denominator"]], expected[["pvalue", "df"]])


def test_without_loadings_the_test_is_d2():
    """The roots 3, 4 and 5 have a variance of 1, so r = 4 / 3 and D2 = (50 / 6 - 2 r) / (1 + r)."""
    tests = [{"pvalue": scipy.stats.chi2.sf(each**2, 2), "df": 2} for each in (3, 4, 5)]
    found = combined_test(tests, np.nan)
    expected = (50 / 6 - 8 / 3) / (7 / 3), (1 + 3 / 4) ** 2
    assert_allclose([found["statistic"], found["df_denominator"]], expected)


def test_terms_are_tested_alone_or_together(pooled):
    pvalues = pooled.drop1()["pvalue"]
    assert max(pvalues["x1"], pvalues["x2"]) < 0.001 < 0.05 < pvalues["x3"]
    assert_allclose(pvalues["x3"], pooled.tidy()["pvalue"][2], rtol=0.15)
    together = pooled.drop1(["x3", "x1 + x2"])
    assert together["df"].tolist() == [1, 2]
    assert together["pvalue"]["x3"] == pytest.approx(pvalues["x3"])


def test_classes_go_by_their_mean_probability_whose_interval_stays_in_range():
    tables = [t.assign(y=np.where(t["y"] > 0, "high", "low")) for t in TABLES[:2]]
    pooled, new = pool(kdr(FORMULA, t, 1) for t in tables), tables[0].copy()
    new.loc[0, "x1"] = np.nan
    low = np.mean([fit.predict_proba(new)["low"] for fit in pooled.fits], axis=0)
    labels, means = pooled.predict(new), pooled.predict_mean(new)[1:]
    assert pd.isna(labels[0]) and (labels[1:] == np.where(low[1:] > 0.5, "low", "high")).all()
    assert_allclose(means["estimate"], low[1:])
    assert (means["lower"] > 0).all() and (means["upper"] < 1).all()


def test_survival_curves_are_averaged_and_unequal_horizons_refused():
    tables = [t.assign(time=np.exp(t["y"] / 2) * k) for t, k in zip(TABLES, (1, 1.1), strict=False)]
    pooled = pool(sdr("Surv(time, x3 < 1) ~ x1 + x2", t, 1, method="cox") for t in tables)
    first, second = (fit.predict_survival(TABLES[0], [1, 2]) for fit in pooled.fits)
    assert_allclose(pooled.predict_survival(TABLES[0], [1, 2]), (first + second) / 2)
    assert pooled.effects("x1", time=1)["lower"][0] > 0
    with pytest.raises(KdrstatError, match="different horizons"):
        pooled.predict()


def test_rate_ratios_are_pooled_on_their_logs():
    tables = [t.assign(y=np.exp(t["y"] / 2).round()) for t in TABLES[:2]]
    pooled = pool(kdr(FORMULA, table, 1, family="poisson") for table in tables)
    each = pd.concat(fit.effects("x1") for fit in pooled.fits)
    nearer = np.minimum(each["ratio_upper"] / each["ratio"], each["ratio"] / each["ratio_lower"])
    errors = np.log(nearer) / scipy.stats.t.ppf(0.975, each["df"])
    logs = np.log(each[["ratio"]].to_numpy())
    expected = by_hand(logs, errors.to_numpy()[:, None], each["df"].mean(), 0.8)
    found = pooled.effects("x1", level=0.8)[["ratio", "ratio_lower", "ratio_upper"]]
    # The table has the degrees of freedom of the difference, and the ratio's are slightly other.
    assert_allclose(np.log(found), expected[["estimate", "lower", "upper"]], rtol=1e-3)
    with pytest.raises(KdrstatError, match="differ in their family or treatment"):
        pool([pooled.fits[0], kdr(FORMULA, tables[1], 1)])


def test_a_treatments_average_effect_is_pooled():
    tables = [t.assign(arm=t.index % 2) for t in TABLES[:2]]
    pooled = pool(kdr("y ~ x1", table, 1, treatment="arm", propensity=0.5) for table in tables)
    each = [fit.average_effect() for fit in pooled.fits]
    expected = by_hand([t["estimate"] for t in each], [t["std_error"] for t in each], 89)
    assert_allclose(pooled.average_effect()[expected.columns], expected)


def test_sparse_fits_keep_their_zeros():
    pooled = pool(kdr(FORMULA, table, 1, sparse=True) for table in TABLES[:2])
    assert pooled.directions["Dir1"]["x3"] == 0 and np.isnan(pooled.tidy()["std_error"][2])
    assert "The fits select terms" in " ".join(pooled.summary().notes)


def test_fits_without_directions_have_effects_and_tests():
    pooled = pool(sdr(FORMULA, table, method="sir") for table in imputations("e", 2, 45))
    assert pooled.d == 0 and pooled.tidy().empty and "No dependence" in str(pooled.summary())
    assert (pooled.drop1()["pvalue"] > 0.01).all() and (pooled.effects()["pvalue"] > 0.01).all()


def test_it_prints_and_is_stored(pooled):
    assert f"largest {pooled.angles.max():.1f}" in str(pooled) and "3 imputations" in str(pooled)
    summary = reloaded(pooled).summary()
    assert_allclose(summary.directions["Dir1_fmi"], pooled.tidy()["fmi"])
    assert_allclose(summary.effects.sort_values("term")["lower"], pooled.effects()["lower"])
    with pytest.raises(AttributeError):
        pooled.d = 2


def sir(table=TABLES[0], formula=FORMULA, d=1, method="sir", **options):
    return sdr(formula, table, d, method=method, **options)


def test_subspaces_that_disagree_bring_a_warning():
    with pytest.warns(KdrstatWarning, match="degrees from the common one"):
        pool([sir(), sir(), sir(TABLES[0].eval("y = x3"))])


def test_effects_in_different_groups_are_refused():
    fits = [sir(TABLES[k].assign(g=list(levels) * 45)) for k, levels in enumerate(["ab", "ac"])]
    with pytest.raises(KdrstatError, match="different contrasts or groups"):
        pool(fits).effects(by="g")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"formula": "y ~ x1 + x2"}, r"fits\[0\] and fits\[1\] differ in their formula"),
        ({"method": "save"}, "differ in their method"),
        ({"cluster": np.arange(90) // 2}, "differ in their design"),
        ({"subset": "x1 > -1"}, "differ in their rows. .* let no subset depend"),
        ({"table": TABLES[0].assign(x3=["a", "b"] * 45)}, "differ in their predictors"),
        ({"table": TABLES[0].eval("y = y > 0")}, "differ in their classes"),
        ({"weights": 1 + np.arange(90) % 2}, "differ in their weights"),
        ({"n_slices": 4}, "differ in their option n_slices"),
        ({"d": 2}, "d = 1 in 1, d = 2 in 1. Refit them with d=2"),
    ],
)
def test_fits_that_differ_are_refused(other, message):
    with pytest.raises(KdrstatError, match=message):
        pool([sir(), sir(**other)])


ROW = np.arange(90)


@pytest.mark.parametrize(
    ("name", "values", "others", "shared"),
    [
        ("weights", 1 + ROW % 2, 1 + ROW % 3, {}),
        ("sampling_weights", 1 + ROW % 2, 1 + ROW % 3, {}),
        ("cluster", ROW // 2, ROW % 45, {}),
        ("strata", ROW // 30, ROW % 3, {}),
        ("order_by", ROW, ROW * 7 % 90, {}),
        ("population", 100, 1000, {}),
        ("sampling_weights", 0 * ROW + 5, 0 * ROW + 9, {"cluster": ROW // 2, "population": 45}),
    ],
)
def test_the_values_of_a_design_must_agree_and_not_only_its_names(name, values, others, shared):
    first, same, other = (
        sir(table, **{name: each}, **shared)
        for table, each in zip(TABLES, (values, values, others), strict=True)
    )
    assert pool([first, same]).d == 1
    with pytest.raises(KdrstatError, match=r"fits\[0\] and fits\[2\] differ in their"):
        pool([first, same, other])


def test_neither_the_labels_of_clusters_nor_the_scale_of_weights_must_agree():
    designs = [{"cluster": k * (ROW // 2), "sampling_weights": k**2 * (1 + ROW)} for k in (1, -0.3)]
    assert pool(sir(table, **each) for table, each in zip(TABLES, designs, strict=False)).d == 1


def test_known_propensities_must_agree_and_fitted_ones_need_not():
    tables = [t[:50].assign(arm=t.index[:50] % 2) for t in TABLES[:2]]
    half, other, *fitted = (
        kdr("y ~ x1", tables[k % 2], 1, treatment="arm", propensity=each)
        for k, each in enumerate([0.5, 0.45, None, None])
    )
    assert pool(fitted).d == 1
    for fit, message in (other, "known propensities"), (fitted[1], "differ in their"):
        with pytest.raises(KdrstatError, match=message):
            pool([half, fit])


def test_an_offset_may_have_imputed_gaps_but_not_be_another():
    table = TABLES[0].assign(y=np.exp(TABLES[0]["y"] / 2).round())
    first, imputed, other = (
        kdr("y ~ x1 + offset(log(t))", table.assign(t=t), 1, family="poisson")
        for t in (1, 1 + (ROW < 9), 2)
    )
    assert pool([first, imputed]).d == 1
    with pytest.raises(KdrstatError, match="differ in their offsets"):
        pool([first, other])


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.where(ROW == 3, np.nan, ROW)),
        pd.Index([pd.NA, *ROW[1:]], dtype="Int64"),
        pd.MultiIndex.from_arrays([ROW, np.where(ROW == 3, np.nan, ROW)]),
    ],
)
def test_an_index_may_have_missing_labels(index):
    found = pool(sir(table.set_axis(index)) for table in TABLES)
    assert_allclose(found.directions, pool(map(sir, TABLES)).directions)


def test_identical_imputations_bring_a_warning_whatever_the_seeds():
    table = TABLES[0][:50].assign(arm=ROW[:50] % 2)
    fits = [kdr("y ~ x1", table, 1, treatment="arm", propensity=0.5, rng=k) for k in (0, 1)]
    with pytest.warns(KdrstatWarning, match=r"imputations are identical.*copy\(\)"):
        pool(fits)
    # An imputed response is enough to tell them apart.
    pool([sir(), sir(TABLES[0].assign(y=TABLES[0]["y"] + 1e-3 * (ROW == 0)))])


def disagreeing():
    """Two imputations of g, of which one all but fixes the sign of y, so Rubin's t is wide."""
    table = TABLES[0]
    return [table.assign(g=g) for g in ((table["y"] > 0) ^ (ROW % 9 == 0), ROW % 2 == 0)]


@pytest.mark.filterwarnings("ignore:An imputation's subspace")
@pytest.mark.parametrize(
    ("response", "method", "options", "limit"),
    [
        ("y > 0", "sir", {}, 1),
        ("y > 0", "linear", {}, 1),
        ("cut(y, c(-Inf, 0, 3, Inf))", "sir", {}, 1),
        ("Surv(exp(y), x3 < 2)", "cox", {"time": 1}, 1),
        ("Surv(exp(y), x3 < 2)", "cox", {"horizon": 2}, 2),
    ],
)
def test_differences_stay_within_their_range_and_slopes_have_none(response, method, options, limit):
    formula = f"{response} ~ g + x1"
    pooled = pool(sir(t.eval("x1 = x1 / 100"), formula, method=method) for t in disagreeing())
    effects = pooled.effects(level=0.999, **options).set_index("term")[["lower", "upper"]].abs()
    contrast = pooled.contrast_means({"g": True}, {"g": False}, level=0.999, **options)
    assert effects.loc["g"].max(axis=None) == limit < effects.loc["x1"].max(axis=None)
    assert contrast[["lower", "upper"]].abs().max(axis=None) == limit


@pytest.mark.filterwarnings("ignore:An imputation's subspace")
def test_means_stay_within_the_bounds_of_a_number():
    tables = [t.assign(y=t["y"].clip(-0.5, 0.5)) for t in disagreeing()]
    pooled = pool(sir(table, "y ~ g + x3", method="linear") for table in tables)
    means = pooled.predict_mean(tables[0], level=0.999)
    assert (means["lower"].min(), means["upper"].max()) == (-0.5, 0.5)
    assert pooled.effects("g", level=0.999)["upper"][0] == 1


def test_anything_but_several_fits_is_refused():
    for given in ([], [sir()], sir(), TABLES):
        with pytest.raises(KdrstatError, match="at least two fits"):
            pool(given)


def test_imputations_are_compared_at_the_quartiles_of_the_first():
    tables = [table.assign(x1=table.x1.clip(-1) + 1) for table in TABLES]
    found = pool(sdr("y ~ sqrt(x1) + x2", table, 1, method="linear") for table in tables)

    ends = np.quantile(tables[0].x1, [0.25, 0.75], method="inverted_cdf")
    slopes = [smf.ols("y ~ np.sqrt(x1) + x2", table).fit().params.iloc[1] for table in tables]
    assert_allclose(found.effects("x1")["estimate"], np.mean(slopes) * np.ptp(ends**0.5))


@pytest.mark.filterwarnings("ignore:An imputation's subspace")
def test_a_treatments_effect_on_a_binary_outcome_stays_within_one():
    tables = [t.assign(y=1 * (t["y"] > 0)) for t in disagreeing()]
    pooled = pool(kdr("y ~ x3", table, 1, treatment="g", propensity=0.5) for table in tables)
    for found in pooled.average_effect(0.999), pooled.predict_mean(tables[0][:5], 0.999):
        assert (found["lower"].min(), found["upper"].max()) == (-1, 1)
