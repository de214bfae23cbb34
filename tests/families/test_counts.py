"""family="poisson", against statsmodels' Poisson regression and known laws."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import normal_table, reloaded

from kdrstat import KdrstatError, kdr, sdr, subspace_distance
from kdrstat._families.poisson import NegativeBinomial

RATE = "y ~ . + offset(log(t))"


def counts(seed, n=400, log_rate=lambda x: 0.6 * x.x1 - 0.4 * x.x2):
    rng, table = np.random.default_rng(seed), normal_table(seed, n, 3)
    # The exposure follows x3, which a fit that ignored it would find.
    table["t"] = np.exp(table.pop("e") / 2 + table.x3 / 2)
    return table.assign(y=rng.poisson(table.t * np.exp(log_rate(table)) * rng.gamma(8, 1 / 8, n)))


@pytest.fixture(scope="module")
def rows():
    return counts(0)


@pytest.fixture(scope="module")
def rates(rows):
    return kdr(RATE, rows, 1, family="poisson")


@pytest.fixture(scope="module")
def regression(rows):
    return smf.glm("y ~ x1 + x2 + x3", rows, exposure=rows.t, family=sm.families.Poisson())


def test_a_few_large_exposures_do_not_hide_a_plain_effect():
    found = []
    for seed in range(6):
        rng, table = np.random.default_rng(seed), normal_table(seed, 40, 3)
        table["t"] = np.exp(2 + 2 * table.pop("e"))
        table["y"] = rng.poisson(table.t * np.exp(0.7 * table.x1))
        found.append(kdr(RATE, table, family="poisson").d)
    assert min(found) > 0


def test_the_weights_are_those_of_the_negative_binomial_law():
    y, eta, size = np.array([[0.0, 2.0], [7.0, 0.5], [40.0, 9.0]]), np.array([[0.3], [1], [2]]), 3.0
    family, means = NegativeBinomial(size), y[:, 1:] * np.exp(eta)
    law = sm.families.NegativeBinomial(alpha=1 / size)
    assert_allclose(family.loss(y, eta), law.resid_dev(y[:, 0], means[:, 0]) ** 2 / 2)
    assert_allclose(family.working(y, eta).weights, law.weights(means))
    slopes = (family.loss(y, eta - 1e-6) - family.loss(y, eta + 1e-6)) / 2e-6
    assert_allclose(family.working(y, eta).score[:, 0], slopes, rtol=1e-6)


def test_the_baseline_is_the_poisson_regression(rates, regression, rows):
    found, expected = rates.compare(methods=["glm"], n_resamples=0).fits["glm"], regression.fit()

    assert subspace_distance(found, expected.params[1:].to_numpy()) < 1e-5
    assert_allclose(found.predict(rows), expected.fittedvalues, rtol=1e-4)
    assert subspace_distance(rates, found) < 0.05


def test_effects_are_also_rate_ratios(rates, regression):
    found, expected = rates.effects(), regression.fit(cov_type="HC3")
    doubled = rates.contrast_means({"x1": 1}, {"x1": -1}).iloc[0]

    assert found["term"].tolist() == ["x1", "x2", "x3"]
    assert (
        abs(np.log(found["ratio"]) - expected.params.to_numpy()[1:]) < expected.bse.to_numpy()[1:]
    ).all()
    assert_allclose(
        np.log(found["ratio_upper"] / found["ratio"]), 1.96 * expected.bse[1:], rtol=0.3
    )
    assert np.log(doubled["ratio"]) == pytest.approx(2 * expected.params["x1"], abs=0.1)


def test_a_slopes_log_ratio_is_the_slope_over_the_mean_count(rates, rows):
    found = rates.effects()
    assert_allclose(np.log(found["ratio"]), found["estimate"] / rows.y.mean(), rtol=0.005)


def test_predictions_scale_with_the_exposure(rates, rows):
    new = rows[:20]
    assert_allclose(rates.predict(new.assign(t=3 * new.t)), 3 * rates.predict(new))
    assert_allclose(reloaded(rates).predict(new), rates.predict()[:20])
    assert_allclose(rates.predict_mean(new)["estimate"], rates.predict(new))
    assert rates.transform(new.drop(columns="t")).shape == (20, 1)


def test_a_multiple_of_the_counts_changes_no_test(rates, rows):
    """Their dispersion is then seven times as large."""
    larger = kdr(RATE, rows.assign(y=7 * rows.y), 1, family="poisson")
    assert subspace_distance(larger, rates) < 0.01
    assert_allclose(larger.drop1()["statistic"][:2], rates.drop1()["statistic"][:2], rtol=0.1)


@pytest.mark.parametrize("law", [scipy.stats.nbinom(4, 0.2), scipy.stats.binom(20, 0.8)])
def test_quantiles_are_those_of_the_counts_own_law(law):
    table = pd.DataFrame({"x": np.arange(2000) % 2, "y": law.rvs(2000, random_state=0)})
    found = kdr("y ~ x", table, 1, family="poisson").predict_quantiles(table[:1], [0.1, 0.5, 0.9])

    assert (found == found.round()).all(axis=None)
    assert_allclose(found.iloc[0], law.ppf([0.1, 0.5, 0.9]), atol=1)


def test_a_u_shaped_rate_is_found():
    table = counts(1, log_rate=lambda x: np.hypot(x.x1, 0.3) - 1)
    fit = kdr(RATE, table, family="poisson")
    assert fit.d == 1 and subspace_distance(fit, np.array([1.0, 0, 0])) < 0.2
    assert "offset log(t)" in str(fit) and fit.plot().get_ylabel() == "Rate of y"


def test_the_plot_weights_each_rate_by_its_exposure(rows):
    areas = kdr(RATE, rows, 1, family="poisson").plot().collections[0].get_sizes()
    assert_allclose(np.sort(areas) / areas.mean(), np.sort(rows.t) / rows.t.mean())


def test_rows_that_differ_only_in_exposure_stay_apart(rows):
    both = pd.concat([rows, rows.assign(t=4 * rows.t, y=0)]).drop(columns="x3")
    fit = kdr(RATE, both, 1, family="poisson")
    assert fit.predict().sum() == pytest.approx(both.y.sum(), rel=0.02)


@pytest.mark.parametrize(
    ("change", "formula", "options", "message"),
    [
        ({"y": -1}, RATE, {}, "'y' is negative in row 0: -1"),
        ({"y": 0.5}, RATE, {}, "'y' is fractional in row 0.*offset"),
        ({"t": 0}, RATE, {}, "needs an exposure above 0.*row 0, where t is 0"),
        ({"t": 365}, "y ~ x1 + offset(t)", {}, "must be the log of the exposure"),
        ({}, RATE, {"family": None}, "needs a family.*family='poisson'"),
        ({}, RATE, {"family": "gamma"}, "family must be one of 'poisson'"),
        ({}, "y ~ offset(log(t))", {}, "no predictors"),
        ({}, "cbind(y, x3) ~ x1", {}, "one column of counts"),
        ({}, RATE, {"response_bandwidth": 1}, "no response kernel"),
    ],
)
def test_bad_counts_are_named(rows, change, formula, options, message):
    table = rows.astype(float)
    table.loc[0, list(change)] = list(change.values())
    with pytest.raises(KdrstatError, match=message):
        kdr(formula, table, 1, **{"family": "poisson"} | options)


def test_what_cannot_take_counts_refuses(rows):
    with pytest.raises(KdrstatError, match="family cannot be used with a Dask table"):
        kdr("y ~ .", dd.from_pandas(rows, npartitions=2), 1, family="poisson")
    with pytest.raises(KdrstatError, match="The GLM is for counts"):
        sdr("y ~ .", rows, 1, method="glm")


@pytest.mark.parametrize("seed", range(2))
def test_a_few_huge_overdispersed_counts_do_not_pass_for_precise(seed):
    rng, table = np.random.default_rng(seed), normal_table(seed, 500, 3)
    table["t"] = np.exp(2 * table.pop("e"))
    table["y"] = rng.poisson(table.t * np.exp(0.6 * table.x1) * rng.exponential(size=500))
    fit = kdr(RATE, table, 1, family="poisson")
    law = sm.families.NegativeBinomial(alpha=1)
    peer = smf.glm("y ~ x1 + x2 + x3", table, exposure=table.t, family=law).fit()

    slopes = peer.params.to_numpy()[1:]
    assert subspace_distance(fit.tidy()["estimate"].to_numpy(), slopes) < 0.1
    assert subspace_distance(fit, [1, 0, 0]) < subspace_distance(slopes, [1, 0, 0])
    assert fit.drop1()["pvalue"][1:].min() > 0.01


def test_the_largest_counts_do_not_choose_d():
    chosen = []
    for seed in range(5):
        rng, table = np.random.default_rng(seed), normal_table(seed, 150, 3)
        table["t"] = np.exp(2 + 2 * table.pop("e"))
        table["y"] = rng.poisson(table.t * np.exp(0.7 * table.x1) * rng.gamma(2, 1 / 2, 150))
        fit = kdr(RATE, table, family="poisson")
        chosen.append((fit.d, fit._solution.model.n_informative))
    assert chosen.count((1, 1)) >= 4
