"""Risk sets against R's survival, on 15 rows.

They hold a row censored before any event, tied events, events tied with a censoring and with an
entry, a row at risk of no event but its own, and a last time that is censored.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.duration.survfunc import survdiff
from support import input_table, reference

from kdrstat import independence_test, kdr, sdr
from kdrstat._families.censored.concordance import concordance

R = reference("exact")
TABLE = input_table("exact_times.csv")
RIGHT, ENTRY, TIMES = "Surv(stop, event)", "Surv(start, stop, event)", np.arange(1, 10)

pytestmark = pytest.mark.filterwarnings("ignore:There are only 7 clusters")


def assert_direction(fit, name):
    found, slopes = fit.directions["Dir1"], R[name]["value"]
    assert found["x2"] / found["x1"] == pytest.approx(slopes[1] / slopes[0], rel=1e-6)


@pytest.mark.parametrize(
    ("name", "response", "options"),
    [
        ("cox_right", RIGHT, {}),
        ("cox_from_zero", "Surv(stop - 2, event)", {"subset": "stop > 1"}),
        ("cox_entry", ENTRY, {}),
        ("cox_entry", ENTRY, {"cluster": "unit"}),
        ("cox_weighted", ENTRY, {"weights": "w"}),
        ("cox_weighted", ENTRY, {"sampling_weights": "w / 7"}),
    ],
)
def test_coxs_direction_is_survivals(name, response, options):
    assert_direction(sdr(f"{response} ~ x1 + x2", TABLE, 1, method="cox", **options), name)


def test_a_follow_up_that_is_split_at_an_event_is_at_risk_once():
    spans = TABLE.query("start < 5 < stop")
    # The second pieces differ in a last digit, so that they are not joined to the first again.
    pieces = [spans.assign(stop=5, event=0), spans.assign(start=5, x2=spans["x2"] + 1e-10)]
    table = pd.concat([TABLE.drop(spans.index), *pieces])
    assert_direction(sdr(f"{ENTRY} ~ x1 + x2", table, 1, method="cox"), "cox_entry")


@pytest.fixture(scope="module")
def null_fit():
    fit = kdr(f"{ENTRY} ~ x2", TABLE, 1, sparse=True, weights="w")
    assert fit.d == 0
    return fit


def test_martingale_residuals_with_no_direction_are_survivals(null_fit):
    assert_allclose(null_fit.residuals, R["martingale"]["value"], atol=1e-9)


def test_the_curve_with_no_direction_takes_tied_events_in_turn_and_steps_at_them(null_fit):
    """R's stored curve is Breslow's, whose step for k events among n rows is k / n."""
    counts = np.array([TABLE.query(f"stop == {t} and event == 1")["w"].sum() for t in TIMES])
    steps = -np.diff(np.log(R["null_curve"]["value"]), prepend=0)
    hazards = [sum(1 / (k / h - j) for j in range(k)) for k, h in zip(counts, steps, strict=True)]
    curve = np.exp(-np.cumsum(hazards))
    assert_allclose(null_fit.predict_survival(TABLE[:1], TIMES).iloc[0], curve)
    assert_allclose(null_fit.predict_survival(TABLE[:1], TIMES - 1e-3).iloc[0], [1, *curve[:-1]])


def test_a_quantile_is_the_first_event_at_which_the_curve_is_down_to_it(null_fit):
    # The curve falls to 0.829 at 2, to 0.526 at 6, to 0.464 at 7, and ends at 0.380.
    found = null_fit.predict_quantiles(TABLE[:1], [0.17, 0.18, 0.5, 0.61, 0.63])
    assert found.iloc[0].tolist() == [2, 3, 7, 8, np.inf]


def test_the_plotted_curves_are_kaplan_and_meiers():
    fit = sdr(f"{ENTRY} ~ x1", TABLE, 1, method="cox")
    above = fit.plot().axes[0]
    corners = [line.get_data() for line in above.lines]
    plt.close(above.figure)
    curves = [curve[np.searchsorted(times, TIMES, "right") - 1] for times, curve in corners]
    assert_allclose(np.transpose(curves), R["kaplan_meier"]["value"], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "response", "options", "factor"),
    [
        ("concordance_right", RIGHT, {}, 1),
        ("concordance_entry", ENTRY, {}, 1),
        ("concordance_weighted", ENTRY, {"sampling_weights": "w"}, 1),
        ("concordance_counted", ENTRY, {"weights": "w"}, 1),
        # survival leaves out G / (G - 1).
        ("concordance_clustered", ENTRY, {"cluster": "unit"}, 7 / 6),
    ],
)
def test_the_concordance_and_its_variance_are_survivals(name, response, options, factor):
    data = sdr(f"{response} ~ guess + x1", TABLE, 1, method="cox", **options)._problem.data
    found = concordance(data, -data.x[:, :1], np.zeros(len(data)))
    assert_allclose([found.estimate, found.se**2 / factor], R[name]["value"])


def test_the_test_of_two_arms_is_the_log_rank_test_with_a_robust_variance():
    rng, arm = np.random.default_rng(0), np.arange(800) % 2
    life, end = rng.exponential(np.exp(0.25 * arm)), rng.exponential(np.exp(0.25 * arm + 1))
    table = pd.DataFrame({"time": np.minimum(life, end).round(2), "event": life < end, "arm": arm})
    statistic, pvalue = survdiff(table["time"], table["event"], arm)
    found = independence_test("Surv(time, event) ~ arm", table)
    assert found.statistic == pytest.approx(statistic, rel=0.03)
    # The rest of the level is spent on other kinds of dependence.
    assert 1 < found.pvalue / pvalue < 2.5


@pytest.fixture(scope="module")
def visits():
    """In each of three periods, exactly 1/4 of one arm fail, and 3/4 of the other."""
    counts = {0: [1600, 1200, 900, 2700], 1: [4800, 1200, 300, 100]}
    cells = [(g, min(k + 1, 3), k < 3, n // 2) for g in counts for k, n in enumerate(counts[g])]
    table = pd.DataFrame(cells, columns=["g", "time", "event", "n"])
    return pd.concat(
        [table.assign(cause=pd.Categorical(k * table.event, [0, 1, 2])) for k in (1, 2)]
    )


@pytest.mark.parametrize("method", ["cox", "kdr"])
def test_heavily_tied_times_give_the_product_limit(visits, method):
    fit = sdr("Surv(time, event) ~ g", visits, 1, method=method, weights="n")
    arms, lasting = pd.DataFrame({"g": [0, 1]}), np.array([[0.75], [0.25]]) ** np.arange(4)
    means = lasting[:, :3].sum(axis=1)

    assert_allclose(fit.predict_survival(arms, range(4)), lasting, atol=0.003)
    assert_allclose(fit.predict(arms), means, atol=0.005)
    assert fit.predict_quantiles(arms, [0.4, 0.7]).to_numpy().tolist() == [[2, np.inf], [1, 1]]
    # Nothing is censored before the horizon, so the means are those of two plain samples.
    chances = np.c_[-np.diff(lasting[:, :3]), lasting[:, 2]]
    error = np.sqrt((chances @ [1, 4, 9] - means**2).sum() / 6400)
    found = fit.effects().iloc[0]
    assert_allclose(found[["estimate", "std_error"]].tolist(), [means[1] - means[0], error], 0.03)


def test_heavily_tied_causes_share_the_product_limit(visits):
    fit = kdr("Surv(time, cause) ~ g", visits, 1, weights="n")
    assert_allclose(fit.effects(time=2)["estimate"], (0.75**2 - 0.25**2) / 2, atol=0.003)
