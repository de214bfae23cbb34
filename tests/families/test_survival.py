"""Censored responses."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import somersd
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight
from support import normal_table, reloaded

from kdrstat import (
    KdrstatError,
    KdrstatWarning,
    datasets,
    dependence,
    independence_test,
    kdr,
    sdr,
    select_terms,
    subspace_distance,
)
from kdrstat._families.censored.concordance import concordance
from kdrstat._plots.survival_plots import incidence_curves

FORMULA, NAMES = "Surv(time, event) ~ x1 + x2 + x3", ["x1", "x2", "x3"]


def censored(seed, n=300, log_hazard="x1", p=3):
    """The censoring follows x2, on which the event time does not depend."""
    table, rng = normal_table(seed, n, p), np.random.default_rng([seed, 1])
    lifetime = rng.exponential(size=n) / np.exp(table.eval(log_hazard))
    lost = np.exp(0.5 + table["x2"] + table.pop("e") / 2)
    return table.assign(time=np.minimum(lifetime, lost), event=lifetime <= lost)


@pytest.fixture(scope="module")
def times():
    return censored(0)


@pytest.fixture(scope="module")
def hazard_fit(times):
    return kdr(FORMULA, times, 1)


def test_a_proportional_hazard_gives_coxs_direction_and_errors():
    table = censored(0, 1000)
    fit, cox = kdr(FORMULA, table, 1), PHReg(table["time"], table[NAMES], table["event"]).fit()
    assert subspace_distance(fit.tidy()["estimate"].to_numpy(), cox.params) < 0.03
    assert subspace_distance(fit, [1, 0, 0]) < subspace_distance(cox.params, [1, 0, 0])
    assert_allclose(fit.tidy()["std_error"][1:], cox.bse[1:] / cox.params[0], rtol=0.12)
    assert (fit.drop1()["pvalue"] < 0.01).tolist() == [True, False, False]


def test_a_u_shaped_risk_is_found_with_its_d():
    fit = kdr(FORMULA, censored(0, 200, "0.8 * x1**2"))
    assert fit.d == 1 and subspace_distance(fit, [1, 0, 0]) < 0.25
    assert fit.sufficiency_test().pvalue > 0.05


def test_a_second_direction_is_missed_by_one():
    table = censored(0, 400, "x1 * x3")
    assert subspace_distance(kdr(FORMULA, table, 2), np.eye(3)[:, ::2]) < 0.25
    assert kdr(FORMULA, table, 1).sufficiency_test().pvalue < 0.01


def test_cox_matches_statsmodels_with_ties_entry_and_weights(times):
    table = times.assign(time=np.ceil(4 * times["time"]) / 4, start=0.3 * (times["x3"] > 0.5))
    table = table.query("time > start").assign(k=lambda t: 1 + t.index % 3)
    fit = sdr("Surv(start, time, event) ~ x1 + x2 + x3", table, 1, method="cox", weights="k")
    rows = table.loc[table.index.repeat(table["k"])]
    peer = PHReg(rows["time"], rows[NAMES], rows["event"], entry=rows["start"]).fit()
    assert subspace_distance(fit, peer.params) < 1e-6


def test_kaplan_meier_matches_statsmodels():
    table = datasets.load("gbsg")
    data = sdr("Surv(rfstime, status) ~ age + nodes", table, 1, method="cox")._problem.data
    at, curve = incidence_curves(data.response, data.weights)
    peer = SurvfuncRight(table["rfstime"], table["status"])
    assert_allclose([at[1:-1], 1 - curve[1:-1, 0]], [peer.surv_times, peer.surv_prob])


def test_concordance_is_somers_d_without_censoring_and_counts_pairs_with_it(times):
    data = sdr(FORMULA, times.assign(event=True), 1, method="cox")._problem.data
    means = -data.x[:, 0].round(1)
    assert_allclose(
        concordance(data, -means[:, None], np.zeros(len(data))).estimate,
        (1 + somersd(data.response.stop, means).statistic) / 2,
    )
    table = pd.DataFrame(
        {"time": [1, 2, 2, 3] * 2, "event": [1, 1, 0, 0] * 2, "x": [1, 3, 2, 4] * 2}
    )
    data = sdr("Surv(time, event) ~ x", table, 1, method="sir")._problem.data
    # Of the five usable pairs, only the tie of an event with a censored row disagrees.
    assert concordance(data, -data.x[:, :1], np.zeros(len(data))).estimate == pytest.approx(4 / 5)


def test_concordance_pairs_rows_within_folds(times):
    data = sdr(FORMULA, times.assign(event=True), 1, method="cox")._problem.data
    folds = np.arange(len(data)) % 5 // 3
    means, stop = 10 * folds - data.x[:, 0].round(1), data.response.stop
    inside = [folds == fold for fold in (0, 1)]
    within = [(1 + somersd(stop[rows], means[rows]).statistic) / 2 for rows in inside]
    pairs = [(stop[rows, None] < stop[rows]).sum() for rows in inside]
    assert concordance(data, -means[:, None], folds).estimate == pytest.approx(
        np.average(within, weights=pairs)
    )


def test_curves_never_rise_and_are_near_the_truth():
    fit, at = kdr(FORMULA, censored(0, 1500), 1), np.linspace(0, 1.5, 16)
    new = pd.DataFrame({"x1": [-1, 0, 1, np.nan], "x2": 0, "x3": 0})
    curves = fit.predict_survival(new, at)
    assert_allclose(curves, np.exp(-np.outer(np.exp(new["x1"]), at)), atol=0.06)
    assert (curves.diff(axis=1).fillna(0) <= 0).all(axis=None) and curves.columns.tolist() == [*at]
    means = fit.predict(new)
    horizon, rates = float(means.name.split()[-1]), np.exp(new["x1"])
    assert_allclose(means, -np.expm1(-rates * horizon) / rates, rtol=0.1)
    with pytest.warns(KdrstatWarning, match="No row was followed beyond"):
        fit.predict_survival(new, 1e6)


@pytest.mark.filterwarnings("ignore:The signal is weak")
@settings(max_examples=3)
@given(st.integers(0, 1000), st.sampled_from([None, "id"]))
def test_splitting_a_follow_up_changes_nothing(seed, cluster):
    whole = censored(seed, 150, "2 * x1").assign(start=0.0, id=range(150))
    cut = whole["time"] * np.random.default_rng(seed).uniform(0.1, 0.9, 150)
    split = pd.concat([whole.assign(time=cut, event=False), whole.assign(start=cut)])
    first = kdr(FORMULA, whole, 1)
    second = kdr("Surv(start, time, event) ~ x1 + x2 + x3", split, 1, cluster=cluster)
    assert_allclose(second.scores, np.tile(first.scores, (2, 1)), atol=1e-7)
    assert_allclose(second.tidy()["std_error"], first.tidy()["std_error"], atol=1e-7)


def test_a_covariate_that_changes_is_followed():
    rng, before = np.random.default_rng(0), normal_table(0, 400, 3).drop(columns="e")
    after = before.assign(x1=rng.normal(size=400))
    early, late = (rng.exponential(np.exp(-each["x1"])) for each in (before, after))
    before = before.assign(start=0.0, time=early.clip(max=0.5), event=early < 0.5)
    after = after.assign(start=0.5, time=0.5 + late, event=True)[early >= 0.5]
    table = pd.concat([before, after]).reset_index(names="id")
    fit = kdr("Surv(start, time, event) ~ .", table, 1, cluster="id")
    assert subspace_distance(fit, [1, 0, 0]) < 0.2 and "400 clusters" in str(fit)


def test_codes_and_the_scale_of_time_do_not_matter(times, hazard_fit):
    for response in ("Surv(time, event + 1)", "Surv(event = 1 * event, time = sqrt(time))"):
        assert subspace_distance(kdr(f"{response} ~ x1 + x2 + x3", times, 1), hazard_fit) < 1e-6


def test_independence_is_not_fooled_by_the_censoring():
    found = np.array(
        [independence_test("Surv(time, event) ~ x2", censored(s, 150)).pvalue for s in range(40)]
    )
    assert np.mean(found <= 0.05) < 0.15 and 0.35 < found.mean() < 0.7
    table = censored(0, 300, "0.6 * x1**2")
    assert independence_test("Surv(time, event) ~ x1", table).pvalue < 0.001
    table["proxy"] = table["x1"] + table["x3"] / 2
    assert independence_test("Surv(time, event) ~ proxy | x1", table).pvalue > 0.01


def test_terms_are_selected_and_covariates_adjusted_for():
    table = censored(0, 250, "x1 + x3", 30)
    assert select_terms("Surv(time, event) ~ .", table, 1).selected == ["x1", "x3"]
    fit = kdr("Surv(time, event) ~ . | x3", table, 1, sparse=True)
    assert fit.selected == ["x1"]
    low, high = fit.predict_survival(table[:2].assign(x1=0, x3=[-1, 1]), [0.5])[0.5]
    assert low > high + 0.3


def test_the_summary_has_the_events_and_the_rivals(times, hazard_fit):
    summary = hazard_fit.summary(bootstrap=4, dimension=False)
    text, events = str(summary), times["event"]
    assert f"{events.sum()} events, {1 - events.mean():.0%} censored" in text
    assert "concordance" in text and "predict() gives the mean time up to" in text
    assert summary.comparison.index.tolist() == ["kdr", "cox", "sir"]
    assert summary.comparison["score"][:2].between(0.65, 0.8).all()


def test_the_plot_has_curves_by_score_and_the_times(times, hazard_fit):
    above, below = hazard_fit.plot().axes
    at_one = [np.interp(1, *line.get_data()) for line in above.lines]
    assert len(at_one) == 3 and at_one[0] > at_one[1] > at_one[2]
    assert len(below.collections[0].get_offsets()) == times["event"].sum()


def test_a_stored_fit_gives_the_same_curves(times, hazard_fit):
    opened = reloaded(hazard_fit)
    assert_array_equal(opened.predict_survival(times, [1]), hazard_fit.predict_survival(times, [1]))
    assert_allclose(opened.tidy()["std_error"], hazard_fit.tidy()["std_error"])


BAD_CALLS = {
    "time 'x1' is negative in row": lambda t: kdr("Surv(x1, event) ~ x2", t),
    "is not after the start 'time' in row 0": lambda t: kdr("Surv(time, time / 2, event) ~ x1", t),
    "There are no events": lambda t: kdr("Surv(time, time < 0) ~ x1", t),
    "has the codes 0.*1.*2": lambda t: kdr("Surv(time, event + (time > 1)) ~ x1", t),
    "seem swapped: 'event'": lambda t: kdr("Surv(event, time) ~ x1", t),
    "holds the labels": lambda t: kdr("Surv(time, ifelse(event, 'dead', 'alive')) ~ x1", t),
    "only right censoring": lambda t: kdr("Surv(time, event, type = 'left') ~ x1", t),
    "Surv must be the whole response": lambda t: kdr("Surv(time, event) + x2 ~ x1", t),
    "SAVE cannot take censoring": lambda t: sdr(FORMULA, t, 1, method="save"),
    "no response kernel": lambda t: kdr(FORMULA, t, 1, response_kernel="linear"),
    "cannot take censoring. Use independence_test": lambda t: dependence(FORMULA, t),
    "Cox's model needs a censored": lambda t: sdr("time ~ x1", t, 1, method="cox"),
    "is not a censored time": lambda t: kdr("time ~ x1", t, 1).predict_survival(t, [1]),
    "times must be a list of numbers": lambda t: kdr(FORMULA, t, 1).predict_survival(t, [-1]),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_a_bad_call_names_its_cause(times, message):
    with pytest.raises(KdrstatError, match=message):
        BAD_CALLS[message](times)
