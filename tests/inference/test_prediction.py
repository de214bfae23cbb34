import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics
from support import normal_table, reloaded, with_response

from kdrstat import KdrstatError, KdrstatWarning, datasets, kdr, sdr

FAN = "x1 + 0.4 * exp(x2) * e"
SOME_ROWS_ARE_BEYOND_THE_DATA = pytest.mark.filterwarnings(r"ignore:\d of .,000 new rows")


@pytest.fixture(scope="module")
def fan():
    return kdr("y ~ .", with_response(normal_table(0, 600, 4), FAN), 2)


@pytest.fixture(scope="module")
def new():
    return with_response(normal_table(1, 3000, 4), FAN)


@pytest.fixture(scope="module")
def censored():
    return kdr("Surv(rfstime, status) ~ log(nodes) + log1p(pgr)", datasets.load("gbsg")[::3], 1)


@pytest.mark.filterwarnings("ignore:1 of 3,000 new rows")
def test_intervals_cover_in_each_third_of_the_spread(fan, new):
    ends = fan.predict_interval(new)
    thirds = pd.qcut(new["x2"], 3)
    covered = new["y"].between(ends["lower"], ends["upper"]).groupby(thirds, observed=True).mean()
    assert covered.between(0.84, 0.96).all()
    widths = ends["upper"] - ends["lower"]
    truth = 2 * stats.norm.ppf(0.95) * 0.4 * np.exp(new["x2"])
    assert np.median(abs(np.log(widths / truth))) < 0.15


def test_quantiles_follow_a_skewed_law():
    table = with_response(normal_table(2, 1000, 3), "x1 + exp(e)")
    at, q = pd.DataFrame({"x1": [0.0], "x2": 0.0, "x3": 0.0}), [0.1, 0.5, 0.9]
    found = kdr("y ~ .", table, 1).predict_quantiles(at, q)
    assert_allclose(found.iloc[0], np.exp(stats.norm.ppf(q)), rtol=0.15, atol=0.15)


@given(st.lists(st.floats(0.001, 0.999), min_size=2, max_size=8, unique=True))
def test_quantiles_never_cross(fan, new, q):
    assert (np.diff(fan.predict_quantiles(new[:200], sorted(q)), axis=1) >= 0).all()


@SOME_ROWS_ARE_BEYOND_THE_DATA
def test_intervals_allow_for_directions_that_fit_their_own_rows_too_well():
    table = with_response(normal_table(3, 2080, 40), "x1 + x2 + e")
    ends = kdr("y ~ .", table[:80], 1, sparse=False).predict_interval(table[80:])
    assert 0.84 < table["y"][80:].between(ends["lower"], ends["upper"]).mean() < 0.97


@SOME_ROWS_ARE_BEYOND_THE_DATA
def test_quantiles_of_counts_stop_at_zero(new):
    table = normal_table(4, 300, 4).drop(columns="e")
    table["y"] = np.random.default_rng(0).poisson(np.exp(table["x1"]))
    assert kdr("y ~ .", table, 1).predict_quantiles(new, 0.02).min(axis=None) == 0


def test_a_stored_fit_gives_the_same_intervals(fan, new):
    assert_allclose(reloaded(fan).predict_interval(new[:50]), fan.predict_interval(new[:50]))


def test_a_censored_quantile_is_where_the_curve_passes_it(censored):
    row = datasets.load("gbsg")[["nodes", "pgr"]].median().to_frame().T
    early, late = censored.predict_quantiles(row, [0.25, 0.99]).iloc[0]
    before, after = censored.predict_survival(row, [early - 1e-3, early]).iloc[0]
    assert before > 0.75 >= after and late == np.inf


@pytest.mark.parametrize("q", [0, 1.0, 90, "median", [[0.5]], [0.5, np.nan]])
def test_impossible_quantiles_are_refused(fan, new, q):
    with pytest.raises(KdrstatError, match="between 0 and 1"):
        fan.predict_quantiles(new, q)


def test_classes_have_no_quantiles(notes_fit):
    with pytest.raises(KdrstatError, match="predict_proba"):
        notes_fit.predict_interval()


def test_rows_far_outside_the_fitted_scores_bring_a_warning(fan, new):
    slipped = new[:5].assign(x1=[0, 0, 0, 70, 0])
    with pytest.warns(KdrstatWarning, match="1 of 5 new rows, first row 3, lie far outside"):
        fan.predict(slipped)


@pytest.mark.parametrize("method", ["transform", "predict", "predict_interval"])
def test_an_unseen_level_can_give_a_missing_row(table, method):
    table = table.assign(g=list("abc") * 20)
    call, new = getattr(kdr("y ~ .", table, 1), method), table[:3].assign(g=list("azc"))
    with pytest.raises(KdrstatError, match="unseen='nan'"):
        call(new)
    found = pd.DataFrame(call(new, unseen="nan"))
    assert found.loc[1].isna().all()
    assert_allclose(found.drop(1), pd.DataFrame(call(table.loc[[0, 2]])))


def test_the_measures_of_a_number_match_scikit_learn(fit, sample):
    held_out, y = fit.cross_validate(), sample.data["y"]
    expected = [metrics.mean_squared_error(y, held_out.predictions) ** 0.5]
    expected.append(metrics.r2_score(y, held_out.predictions))
    assert_allclose(held_out.table["estimate"], expected)
    assert held_out.scores.corrwith(fit.scores).min() > 0.98


def test_the_measures_of_classes_match_scikit_learn(wine):
    held_out, y = kdr("Cultivar ~ alcohol + ash + hue", wine, 2).cross_validate(), wine["Cultivar"]
    shares, accuracy = held_out.probabilities, (held_out.predictions == y).mean()
    folds = held_out._held_out.folds[held_out._problem.positions]

    def against_the_rest(level):
        parts = [(y[folds == k] == level, shares.loc[folds == k, level]) for k in range(5)]
        pairs = [cases.sum() * (~cases).sum() for cases, _ in parts]
        return np.average([metrics.roc_auc_score(*part) for part in parts], weights=pairs)

    auc = np.mean([against_the_rest(level) for level in shares])
    assert_allclose(held_out.table["estimate"], [accuracy, metrics.log_loss(y, shares), auc])
    binomial = (accuracy * (1 - accuracy) / len(y)) ** 0.5
    assert held_out.table.at["accuracy", "se"] == pytest.approx(binomial, rel=0.02)


def test_held_out_rows_are_unseen():
    found = []
    for seed in range(10):
        table = with_response(normal_table(seed, 60, 40), "e")
        fit = sdr("y ~ .", table, 1, method="sir", n_slices=2)
        held_out = fit.cross_validate()
        correlations = (abs(each.scores["Dir1"].corr(table["y"])) for each in (held_out, fit))
        found.append([*correlations, held_out.table.at["R^2", "estimate"]])
    unseen, seen, r_squared = np.mean(found, axis=0)
    assert unseen < 0.3 and seen > 0.6 and r_squared < 0.05


def test_a_cluster_is_held_out_whole():
    units = with_response(normal_table(6, 40, 28), "e")
    table = units.loc[units.index.repeat(5)].reset_index(names="unit")
    table += 0.01 * np.random.default_rng(0).normal(size=table.shape) * (table.columns != "unit")

    def explained(formula, **design):
        fit = sdr(formula, table, 1, method="sir", **design)
        return fit.cross_validate().table.at["R^2", "estimate"]

    assert explained("y ~ . - unit") > 0.3 and explained("y ~ .", cluster="unit") < 0.1


def test_residuals_and_correlations_are_on_the_tables_own_rows(table):
    table = table.set_axis(range(200, 80, -2)).assign(x3=lambda t: t["x3"].mask(t.index == 198))
    fit, used = kdr("y ~ .", table, 2), table.dropna()
    pd.testing.assert_series_equal(fit.residuals, used["y"] - fit.predict(used), check_names=False)
    expected = pd.concat([used, fit.scores], axis=1).corr()
    assert_allclose(fit.correlations, expected.loc[["x1", "x2", "x3", "x4"], ["Dir1", "Dir2"]])


def test_martingale_residuals_sum_to_nothing(censored):
    assert abs(censored.residuals.mean()) < 0.01 and censored.residuals.max() < 1


@pytest.mark.parametrize("method", ["kdr", "sir"])
def test_twins_matter_together_though_neither_does_alone(method):
    table = normal_table(7, 200, 5).assign(x2=lambda t: t["x1"] + 0.01 * t["x2"])
    fit = sdr("y ~ .", with_response(table, "x1 + x2 + x3 + e"), 1, method=method)
    tests = fit.drop1(["x1 + x2", "x4 + x5", "x1"])["pvalue"]
    assert tests["x1 + x2"] < 1e-6 and tests["x4 + x5"] > 0.01
    assert 0.01 < tests["x1"] == pytest.approx(fit.drop1().at["x1", "pvalue"], rel=1e-12)


def test_a_group_must_hold_the_formulas_terms(fit):
    with pytest.raises(KdrstatError, match="x9"):
        fit.drop1(["x1 + x9"])


@pytest.mark.filterwarnings("ignore:.* new rows")
def test_the_mean_does_not_chase_the_noise_where_that_is_large():
    """A constant has a squared error of 1."""
    tables = (normal_table(seed, 200, 4) for seed in range(4))
    fits = (kdr("y ~ .", with_response(t, "x1 + 0.5 * exp(1.2 * x2) * e"), 2) for t in tables)
    new = normal_table(9, 2000, 4)
    assert np.mean([(fit.predict(new) - new.x1) ** 2 for fit in fits]) < 0.25


def test_the_means_of_costs_add_up_to_the_costs():
    rng, table = np.random.default_rng(1), normal_table(1, 400, 3)
    table = with_response(table, "exp(x1)")
    table["y"] *= rng.exponential(size=400)
    assert kdr("y ~ .", table, 1).predict().mean() == pytest.approx(table.y.mean(), rel=0.05)
