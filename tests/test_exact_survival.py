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
from kdrstat._inference.concordance import concordance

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


def test_the_curve_with_no_direction_is_breslows_and_steps_at_the_event(null_fit):
    curve = R["null_curve"]["value"]
    assert_allclose(null_fit.predict_survival(TABLE[:1], TIMES).iloc[0], curve)
    assert_allclose(null_fit.predict_survival(TABLE[:1], TIMES - 1e-3).iloc[0], [1, *curve[:-1]])


def test_a_quantile_is_the_first_event_at_which_the_curve_is_down_to_it(null_fit):
    # The curve falls to 0.838 at 2, to 0.542 at 6, to 0.478 at 7, and ends at 0.391.
    found = null_fit.predict_quantiles(TABLE[:1], [0.16, 0.17, 0.5, 0.6, 0.61])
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
    value, error = concordance(data, -data.x[:, :1], np.zeros(len(data)))
    assert_allclose([value, error**2 / factor], R[name]["value"])


def test_the_test_of_two_arms_is_the_log_rank_test_with_a_robust_variance():
    rng, arm = np.random.default_rng(0), np.arange(800) % 2
    life, end = rng.exponential(np.exp(0.25 * arm)), rng.exponential(np.exp(0.25 * arm + 1))
    table = pd.DataFrame({"time": np.minimum(life, end).round(2), "event": life < end, "arm": arm})
    statistic, pvalue = survdiff(table["time"], table["event"], arm)
    found = independence_test("Surv(time, event) ~ arm", table)
    assert found.statistic == pytest.approx(statistic, rel=0.03)
    # The rest of the level is spent on other kinds of dependence.
    assert 1 < found.pvalue / pvalue < 2.5
