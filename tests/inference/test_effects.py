"""Effects, contrasts, means and importance, against least squares, formulas and known truths."""

from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.duration.survfunc import SurvfuncRight
from support import reloaded

from kdrstat import KdrstatError, KdrstatWarning, kdr, sdr
from kdrstat._inference.performance.held_out_measures import performance
from kdrstat._inference.performance.held_out_survival import survival_with_error

ESTIMATES = ["estimate", "std_error", "pvalue", "lower", "upper"]


@pytest.fixture(scope="module")
def rows():
    rng, n = np.random.default_rng(5), 300
    table = pd.DataFrame({"x": rng.lognormal(0, 0.4, n), "z": rng.normal(size=n)})
    table = table.assign(u=rng.normal(size=n), f=rng.choice(list("abc"), n), g=np.arange(n) // 10)
    signal = 2 * np.log(table.x) + table.z + (table.f == "c")
    life, end = rng.exponential(np.exp(-table.z)), rng.exponential(2, n)
    return table.assign(
        y=signal + rng.normal(size=n) * (0.3 + table.x / 3),
        yes=rng.binomial(1, expit(signal)),
        grade=pd.cut(signal + rng.logistic(size=n), [-99, -1, 1, 99], labels=list("lmh")),
        time=np.minimum(life, end),
        event=life <= end,
        count=rng.integers(1, 4, n),
    )


@pytest.fixture(scope="module")
def curved(rows):
    return kdr("y ~ log(x) + z + u + f", rows, 1)


@pytest.fixture(scope="module")
def censored(rows):
    return kdr("Surv(time, event) ~ z + u", rows, 1)


def linear(formula, table, **options):
    return sdr(formula, table, 1, method="linear", **options)


def test_the_linear_methods_effects_are_those_of_least_squares_with_hc3(rows):
    found = linear("y ~ f + x + z", rows).effects()
    expected = smf.ols("y ~ f + x + z", rows).fit(cov_type="HC3")

    assert found["contrast"].tolist() == ["b - a", "c - a", "slope", "slope"]
    assert_allclose(found["estimate"], expected.params[1:], rtol=1e-7)
    assert_allclose(found["std_error"], expected.bse[1:], rtol=1e-7)


def test_with_clusters_they_have_its_sandwich_times_g_over_g_less_1(rows):
    found = linear("y ~ x + z", rows, cluster="g").effects()
    options = {"groups": rows.g, "use_correction": False}
    expected = smf.ols("y ~ x + z", rows).fit(cov_type="cluster", cov_kwds=options)

    assert_allclose(found["std_error"], expected.bse[1:] * (30 / 29) ** 0.5, rtol=1e-7)
    assert found["df"].tolist() == [29, 29]


def test_a_variable_in_several_terms_has_one_row_by_the_chain_rule(rows):
    fit = linear("y ~ log(x) + x:z + z", rows)
    line = smf.ols("y ~ np.log(x) + z + x:z", rows).fit(cov_type="HC3")
    found = fit.effects("x", by="f").set_index("f")

    assert fit.effects()["term"].tolist() == ["x", "z"]
    for level, own in rows.groupby("f"):
        expected = line.t_test([0, (1 / own.x).mean(), 0, own.z.mean()])
        assert_allclose(found.loc[level, "estimate"], expected.effect[0], rtol=1e-6)
        assert_allclose(found.loc[level, "std_error"], expected.sd[0, 0], rtol=1e-6)
    both = fit.contrast_means({"x": 1.5, "z": 1}, {"x": 1, "z": 0}).iloc[0]
    expected = line.t_test([0, np.log(1.5), 1, 1.5])
    assert_allclose(both[ESTIMATES[:2]].tolist(), [expected.effect[0], expected.sd[0, 0]])
    errors = line.get_prediction(rows[:5]).se_mean
    assert_allclose(fit.predict_mean(rows[:5])["std_error"], errors, rtol=1e-6)


def test_a_step_in_the_formula_gives_a_difference(rows):
    found = linear("y ~ I(z > 0) + floor(x) + factor(count)", rows).effects()
    line = smf.ols("y ~ I(1 * (z > 0)) + np.floor(x) + C(count)", rows).fit()

    assert found["contrast"].str.replace(r"\d\.\d+", "#", regex=True).tolist() == [
        "TRUE - FALSE",
        "# - #",
        "2 - 1",
        "3 - 1",
    ]
    assert_allclose(found["estimate"], line.params.iloc[[3, 4, 1, 2]], rtol=1e-7)


def test_counts_are_repeated_rows(rows):
    long = rows.loc[rows.index.repeat(rows["count"])]
    short, repeated = (
        kdr("y ~ log(x) + z", table, 1, **options).effects(by="f")
        for table, options in [(rows, {"weights": "count"}), (long, {})]
    )
    assert_allclose(short[ESTIMATES], repeated[ESTIMATES], rtol=1e-5)


def test_effects_are_near_the_truth_and_follow_the_units(rows, curved):
    found = curved.effects()
    rescaled = kdr("y ~ log(x) + z + u + f", rows.assign(y=rows.y * 50, z=rows.z / 4), 1)
    truth = [2 * (1 / rows.x).mean(), 1, 0, 0, 1]

    assert (abs(found["estimate"] - truth) < 3 * found["std_error"]).all()
    assert_allclose(
        found["std_error"], linear("y ~ log(x) + z + u + f", rows).effects()["std_error"], rtol=0.15
    )
    assert_allclose(rescaled.effects()["upper"], found["upper"] * [50, 200, 50, 50, 50], rtol=1e-3)
    assert_allclose(curved.effects({"z": 100})["lower"], 100 * found["lower"][1])
    pd.testing.assert_frame_equal(reloaded(curved).effects(), found)


@pytest.mark.parametrize("options", [{"d": "auto"}, {"d": 1, "sparse": True}])
def test_a_term_outside_the_fit_has_the_effect_of_least_squares(rows, options):
    table = rows.assign(y=rows.u * 0.13 + np.random.default_rng(1).normal(size=len(rows)))
    table["y"] += table.z * options.get("sparse", 0)
    fit = kdr("y ~ z + u + x", table, **options)
    line, found = smf.ols("y ~ z + u + x", table).fit(cov_type="HC3"), fit.effects("u").iloc[0]

    assert "u" not in fit.selected or not fit.d
    assert abs(found["estimate"] - line.params["u"]) < 0.5 * line.bse["u"] < line.params["u"] / 3
    assert found["std_error"] == pytest.approx(line.bse["u"], rel=0.1)
    if not fit.d:  # the correction is then the whole estimate
        assert_allclose(fit.effects()["estimate"], line.params[1:], rtol=0.005)


def test_the_shrinkage_is_undone(rows):
    fit = kdr("y ~ log(x) + z + u + f", rows, 1, shrinkage=3.0)
    plugged = (fit.predict(rows.assign(f="c")) - fit.predict(rows.assign(f="a"))).mean()
    line = smf.ols("y ~ np.log(x) + z + u + f", rows).fit().params["f[T.c]"]

    assert abs(fit.effects("f")["estimate"][1] - line) < min(0.03, abs(plugged - line) / 3)


def test_two_classes_agree_with_the_logistic_regressions_average_slopes(rows):
    fit = kdr("yes ~ z + w | u", (rows := rows.assign(w=np.log(rows.x))), 1)
    expected = smf.logit("yes ~ z + w + u", rows).fit(disp=0).get_margeff()
    found, means = fit.effects(), fit.predict_mean()

    assert (abs(found["estimate"] - expected.margeff) < 0.6 * expected.margeff_se).all()
    assert_allclose(found["std_error"], expected.margeff_se, rtol=0.25)
    assert_allclose(means["estimate"], fit.predict_proba()[1])
    assert (
        (means["lower"] > 0) & (means["lower"] < means["estimate"]) & (means["upper"] < 1)
    ).all()


def test_the_effects_on_all_classes_cancel(rows):
    fit = kdr("cbind(y, grade) ~ x + z", rows, 1)
    found = fit.effects("z").set_index("outcome")["estimate"]

    assert found.index.tolist() == ["y", "l", "m", "h"]
    assert found["h"] > 0.1 and abs(found[1:].sum()) < 1e-9
    assert fit.predict_mean(rows[:2]).index.tolist() == [0] * 4 + [1] * 4
    assert len(fit.plot("effects").axes) == 4


def test_separated_classes_have_useful_bands(notes_fit):
    means = notes_fit.predict_mean()
    assert (means["upper"] - means["lower"]).median() < 0.02


def test_a_censored_times_effects_are_on_its_restricted_mean_or_its_curve(rows, censored):
    default, risk = censored.predict().name, np.exp(rows.z)

    def on_mean(horizon):
        return horizon * np.exp(-risk * horizon) + np.expm1(-risk * horizon) / risk

    for options, outcome, slopes in [
        ({}, default, on_mean(float(default.split()[-1]))),
        ({"horizon": 0.8}, "mean time up to 0.8", on_mean(0.8)),
        ({"time": 0.5}, "survival at 0.5", -0.5 * risk * np.exp(-0.5 * risk)),
    ]:
        found = censored.effects("z", **options).iloc[0]
        assert found["outcome"] == outcome
        assert abs(found["estimate"] - slopes.mean()) < 2.5 * found["std_error"]
        assert found["std_error"] < 0.15 * abs(slopes.mean())


def test_a_horizon_that_cannot_work_is_named(rows, censored):
    with pytest.raises(KdrstatError, match="Give an earlier horizon"):
        censored.effects(horizon=rows.time.max() + 1)
    with pytest.raises(KdrstatError, match="not both"):
        censored.effects(horizon=1, time=1)
    causes = rows.assign(cause=pd.Categorical(rows.event * (1 + rows.yes)))
    with pytest.raises(KdrstatError, match="Give their time="):
        kdr("Surv(time, cause) ~ z", causes, 1).effects(horizon=1)


def test_equal_predictions_have_a_concordance_of_one_half(censored):
    held_out = censored.cross_validate()._held_out
    rounding = 1e-15 * (held_out.means > np.median(held_out.means))
    level = replace(held_out, means=1 + held_out.folds[:, None] / 10 + rounding)
    assert performance(level)[0].estimate == pytest.approx(0.5)


def test_a_difference_of_probabilities_stays_within_its_range(rows):
    found = kdr("same ~ yes + u", rows.assign(same=rows.yes == 1), 1).effects("yes").iloc[0]
    assert 0.85 < found["lower"] < found["estimate"] < found["upper"] == 1


def test_without_directions_the_band_has_greenwoods_error(rows):
    fit = kdr("Surv(time, event) ~ u", rows)
    curve, times = SurvfuncRight(rows.time, rows.event), [0, 0.3, 1.2]
    places = np.searchsorted(curve.surv_times, times[1:], "right") - 1
    found = fit.predict_survival(pd.DataFrame({"u": [rows.u.mean()]}), times, level=0.95)

    assert fit.d == 0 and found["time"].tolist() == times
    assert found.iloc[0][["lower", "upper"]].tolist() == [1, 1]
    assert_allclose(found["std_error"][1:], curve.surv_prob_se[places], rtol=0.04)
    expected = curve.surv_prob[places[1]], curve.surv_prob_se[places[1]]
    assert_allclose(survival_with_error(fit._problem.data, 1.2), expected, rtol=0.01)


def test_an_aliased_variable_has_no_effect_of_its_own(rows):
    with pytest.warns(KdrstatWarning):
        fit = linear("y ~ z + w", rows.assign(w=2 * rows.z))
    assert fit.effects()["estimate"].isna().tolist() == [False, True]


def test_importance_is_what_a_held_out_line_loses(rows):
    fit = linear("y ~ log(x) + z + u", rows)
    found = fit.importance().set_index("term")

    def explained(terms):
        return 1 - (smf.ols(f"y ~ {terms}", rows).fit().resid ** 2).mean() / rows.y.var(ddof=0)

    whole = explained("np.log(x) + z + u")
    expected = [
        1 - explained(terms) / whole for terms in ("z + u", "np.log(x) + u", "np.log(x) + z")
    ]
    assert_allclose(found["estimate"], expected, atol=0.02)
    assert found.loc["z", "lower"] > 0.4 and found.loc["u", "upper"] < 0.02


def test_importance_takes_covariates_and_groups(rows):
    found = kdr("y ~ u | z", rows[:120], 1, group="f").importance().set_index("term")["estimate"]
    assert found["z"] > 0.6 > found["f"] > 0.05 > found["u"]


def test_a_dask_table_has_the_effects_of_pandas(rows):
    fit = sdr("y ~ log(x) + z", dd.from_pandas(rows, npartitions=2), 1, method="sir")
    expected = sdr("y ~ log(x) + z", rows, 1, method="sir")

    assert_allclose(fit.effects()[ESTIMATES], expected.effects()[ESTIMATES], rtol=1e-4)
    assert_allclose(fit.predict_mean().compute(), expected.predict_mean(), rtol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.effects("age"), "'age' is not a variable of the fit.*'x', 'z'"),
        (lambda fit: fit.effects("log(x)"), "Name a column of the table"),
        (lambda fit: fit.effects({"f": 1}), "'f' is a factor, so it has no slope"),
        (lambda fit: fit.effects({"x": -1}), "positive number of units"),
        (lambda fit: fit.effects([]), "terms is empty"),
        (lambda fit: fit.effects(by="z"), "by makes 300 groups"),
        (lambda fit: fit.effects(time=2), "not a censored time"),
        (lambda fit: fit.effects(horizon=2), "not a censored time"),
        (lambda fit: fit.effects(horizon=-2), "horizon must be one positive number"),
        (lambda fit: fit.contrast_means({"f": "d"}, {}), "'f' has no level 'd'"),
        (lambda fit: fit.contrast_means({"z": "high"}, {}), "'z' is numeric"),
        (lambda fit: fit.contrast_means({"z": [1, 2]}, {}), "one value"),
        (lambda fit: fit.contrast_means({"z": 1}, {"z": 1}), "the same setting"),
        (lambda fit: fit.contrast_means("z", 1), "a must be a dict"),
        (lambda fit: fit.plot("loadings", terms="z"), "takes no terms"),
        (lambda fit: reloaded(fit).effects(by="g"), "cannot look up by"),
    ],
)
def test_bad_requests_are_named(curved, call, message):
    with pytest.raises(KdrstatError, match=message):
        call(curved)


def test_a_contrast_beyond_the_data_warns(curved):
    with pytest.warns(KdrstatWarning, match="z = 40 is beyond the data"):
        curved.contrast_means({"z": 40}, {"z": 0})


def test_the_plot_has_the_average_prediction_and_is_dashed_without_data(rows):
    table = rows[(rows.z < 0) | (rows.z > 1)]
    ax = linear("y ~ z + x", table).plot("effects", terms="z")
    line = smf.ols("y ~ z + x", table).fit()
    curves = [each.get_xydata() for each in ax.lines if len(each.get_xdata())]

    across = [each for each in ax.lines if np.ptp(np.sign(np.r_[each.get_xdata(), 0.5] - 0.5)) == 2]
    assert [each.get_linestyle() for each in across] == ["--"]
    for z, y in np.vstack(curves):
        assert y == pytest.approx(line.predict(table.assign(z=z)).mean(), abs=1e-6)


def test_the_summary_has_effects_and_the_baselines(rows, curved):
    summary = curved.summary(bootstrap=0, dimension=False)
    held_out = linear("y ~ log(x) + z + u + f", rows).cross_validate().table["estimate"]

    assert summary.effects["term"].tolist()[:3] == ["z", "x", "f"]
    assert_allclose(summary.performance["linear"], held_out)
    assert summary.performance.loc["R^2", "overall_mean"] == pytest.approx(0, abs=0.03)
    assert summary.comparison.loc["kdr", "score"] == pytest.approx(
        summary.performance.loc["R^2", "estimate"]
    )
    assert "Brier" not in str(summary)


def test_survival_plots_have_numbers_at_risk_and_calibration(censored):
    counts = [
        text.get_text() for text in censored.plot().axes[0].texts if not text.get_position()[0]
    ]
    predicted, observed = censored.plot("calibration").lines[1].get_data()

    assert counts == ["At risk", "100", "100", "100"]
    assert np.abs(predicted - observed).mean() < 0.08 < np.ptp(predicted) / 5


def test_a_nearly_discrete_score_does_not_leak_the_response():
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"s": rng.integers(0, 2, 1500)})
    table["x"] = rng.normal(size=1500) - 3 * table.s
    table["y"] = rng.binomial(1, 0.03 + 0.05 * table.s)
    assert kdr("y ~ s + x", table, 1).predict_proba()[1].between(0.01, 0.15).all()


def test_terms_that_nearly_cancel_have_the_effects_of_least_squares(rows):
    noise = np.random.default_rng(0).normal(size=len(rows))
    table = rows.assign(
        year=np.resize(np.arange(1990, 2021), len(rows)), near=rows.z + rows.u / 100
    )
    table = table.assign(
        bent=((table.year - 2005) / 9) ** 2 + table.z + noise, y=rows.u / 2 + noise
    )
    late, middle = {"year": 2020}, {"year": 2005}
    found = kdr("bent ~ year + I(year^2) + z", table, 1).contrast_means(late, middle).iloc[0]
    line = smf.ols("bent ~ year + I((year - 2005) ** 2) + z", table).fit()
    expected = (line.predict(table.assign(**late)) - line.predict(table.assign(**middle))).mean()
    assert found["estimate"] == pytest.approx(expected, abs=0.2)

    found = kdr("y ~ z + near", table).effects("near").iloc[0]
    line = smf.ols("y ~ z + near", table).fit()
    assert found["estimate"] == pytest.approx(line.params["near"], rel=0.1)
    assert found["std_error"] == pytest.approx(line.bse["near"], rel=0.2)


@pytest.fixture(scope="module")
def sites():
    """Twelve sites in three regions. Each region has a mean of 0."""
    rng, site = np.random.default_rng(0), np.arange(240) % 12
    means = np.array([-3, 0, 0, 3, 3, 0, 0, -3, 0, -3, 3, 0])
    columns = {"region": np.array(list("pqr"))[site // 4], "altitude": np.sin(site)}
    columns |= {"site": np.array(list("abcdefghijkl"))[site], "x": rng.normal(size=240)}
    return pd.DataFrame(columns).assign(y=lambda t: means[site] + t.x + rng.normal(size=240))


@pytest.mark.parametrize("outer", ["region", "altitude"])
def test_what_the_sites_determine_is_left_out_wherever_it_stands(sites, outer):
    with pytest.warns(KdrstatWarning, match=f"determined by later terms.*{outer}"):
        fit = kdr(f"y ~ {outer} + site + x", sites, 1)

    assert fit.effects(outer)["estimate"].isna().all()
    assert np.isnan(fit.drop1().loc[outer, "pvalue"])
    expected = kdr("y ~ site + x", sites, 1).effects("site")[ESTIMATES]
    assert_allclose(fit.effects("site")[ESTIMATES], expected, atol=1e-6)


def test_a_contrast_that_needs_an_empty_cell_is_nan(sites):
    table = sites.assign(b=np.where(sites.region == "r", "u", np.resize(list("uvvuv"), 240)))
    with pytest.warns(KdrstatWarning, match="Left out"):
        fit = sdr("y ~ region * b + x", table, 1, method="linear")
        weighted = kdr("y ~ region * b + x", table, 1)
    with pytest.warns(KdrstatWarning, match="combinations of values that no row has"):
        found, overall = fit.effects("b", by="region"), weighted.effects("region")

    cells = smf.ols("y ~ cell + x - 1", table.assign(cell=table.region + table.b)).fit().params
    expected = [cells[f"cell[{k}v]"] - cells[f"cell[{k}u]"] for k in "pq"]
    assert_allclose(found["estimate"], [*expected, np.nan], rtol=1e-5)
    assert overall["estimate"].isna().tolist() == [False, True]


@pytest.mark.filterwarnings("ignore:Left out")
def test_an_empty_cell_among_the_covariates_is_seen_too(sites):
    table = sites.assign(b=np.where(sites.region == "r", "u", np.resize(list("uvvuv"), 240)))
    with pytest.warns(KdrstatWarning, match="no row has"):
        found = kdr("y ~ x | region * b", table, 1).effects("b", by="region")

    assert found["estimate"].isna().tolist() == [False, False, True]


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_dose_has_no_slope_in_the_arm_that_takes_none(rows):
    table = rows.assign(dose=np.where(rows.f == "a", 0, rows.x * 1e-6))
    fit = sdr("y ~ f * dose + z", table, 1, method="linear")
    with pytest.warns(KdrstatWarning, match="no row has"):
        found = fit.effects({"dose": 1e-6, "z": 1}, by="f")

    slopes = (
        smf.ols("y ~ f + b + c + z", table.assign(**{k: rows.x * (rows.f == k) for k in "bc"}))
        .fit()
        .params
    )
    expected = [np.nan, slopes["b"], slopes["c"], *[slopes["z"]] * 3]
    assert_allclose(found["estimate"], expected, rtol=1e-4)


@pytest.mark.parametrize("formula", ["y ~ z + u | w", "y ~ z + u + s(w)"])
def test_a_crowded_variable_that_is_seen_by_its_ranks_is_compared_at_its_quartiles(rows, formula):
    rng = np.random.default_rng(0)
    w = rng.gamma(0.4, size=len(rows))
    table = rows.assign(w=w, y=rows.z + w + rng.normal(size=len(rows)) / 2)
    found = kdr(formula, table, 1).effects("w").iloc[0]

    low, high = np.quantile(w, [0.25, 0.75], method="inverted_cdf")
    assert found["contrast"] == f"{high:.6g} - {low:.6g}"
    assert found["lower"] < high - low < found["upper"] < found["lower"] + 0.5
    assert kdr("y ~ z + w", table, 1).effects("w")["contrast"].tolist() == ["slope"]


def test_the_parts_of_a_mixture_are_as_uncertain_as_least_squares_finds():
    rng = np.random.default_rng(0)
    parts = 100 * rng.dirichlet([3] * 4, 200) + rng.normal(size=(200, 4)) / 10
    table = pd.DataFrame(parts, columns=list("abcd"))
    table["y"] = parts @ [0.2, 0.12, 0.16, 0] + rng.normal(size=200)
    fit, linear = kdr("y ~ .", table, 1), smf.ols("y ~ a + b + c + d", table).fit()

    assert_allclose(fit.effects()["std_error"], linear.bse[1:], rtol=0.2)
    assert_allclose(fit.drop1()["pvalue"], linear.pvalues[1:], atol=0.2)


def test_the_quartiles_count_every_copy_of_a_row(rows):
    table = rows.assign(x=rows.x - rows.x.min(), count=np.where(rows.x > 1, 4, 1))
    found = sdr("y ~ sqrt(x)", table, 1, method="linear", weights="count").effects()

    low, high = np.quantile(table.x.repeat(table["count"]), [0.25, 0.75], method="inverted_cdf")
    assert found["contrast"].tolist() == [f"{high:.6g} - {low:.6g}"]
