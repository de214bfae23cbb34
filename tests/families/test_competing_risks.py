"""Competing risks, against R's survfit, Cox's model for each cause, and known incidences."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import normal_table, reference, reloaded

from kdrstat import KdrstatError, independence_test, kdr, sdr, subspace_distance
from kdrstat._families.censored.concordance import concordance
from kdrstat._frame.model_frame import model_frame
from kdrstat._frame.responses.readers import read_response

CAUSES = "Surv(time, cause) ~ ."
LEVELS = pd.CategoricalDtype(["none", "a", "b"])


@pytest.fixture(scope="module")
def rows():
    table, rng = normal_table(0, 400, 3).drop(columns="e"), np.random.default_rng(1)
    times = rng.exponential([np.full(400, 2.0), np.exp(-table.x1), np.exp(-table.x2)])
    return table.assign(
        time=times.min(axis=0), cause=pd.Categorical.from_codes(times.argmin(axis=0), dtype=LEVELS)
    )


@pytest.fixture(scope="module")
def both(rows):
    return kdr(CAUSES, rows, 2)


def incidence(x1, x2, time):
    total = np.exp(x1) + np.exp(x2)
    return np.exp(x1) / total * -np.expm1(-total * time)


def test_without_directions_the_incidences_are_survfits():
    known = reference("incidence")
    table = pd.DataFrame({name: known[name] for name in ("start", "stop", "cause")})
    table = table.astype({"cause": LEVELS}).assign(x=np.arange(20) % 2)
    fit = kdr("Surv(start, stop, cause) ~ x", table, 1, sparse=True)

    assert fit.d == 0 and "a: 8, b: 7" in str(fit)
    for cause in "ab":
        found = reloaded(fit).predict_incidence(table[:1], range(1, 10), cause)
        assert_allclose(found.iloc[0], known[cause], atol=1e-10)


def test_incidences_never_fall_and_sum_with_survival_to_1(rows, both):
    new, times = rows[:50].assign(x1=lambda t: 1.5 * t.x1.clip(-1, 1)), np.linspace(0, 2, 30)
    first, second = (both.predict_incidence(new, times, cause).to_numpy() for cause in "ab")
    survival = both.predict_survival(new, times).to_numpy()

    assert np.diff([first, second]).min() >= 0 and survival.min() >= 0
    assert_allclose(first + second + survival, 1)
    assert (
        np.abs(first - incidence(*new[["x1", "x2"]].to_numpy().T[:, :, None], times)).mean() < 0.05
    )


@pytest.mark.parametrize(("n_times", "error"), [(2000, 1e-13), (12_000, 3e-7)])
def test_many_event_times_give_the_plain_product(both, monkeypatch, n_times, error):
    """With a rare cause, one that comes late, a large step, and risks over nine powers of ten."""
    rng, times = np.random.default_rng(2), np.arange(1.0, n_times + 1)
    causes = rng.choice(2, n_times, p=[0.98, 0.02])
    causes[(times > 0.6 * n_times) & (rng.random(n_times) < 0.5)] = 2
    steps = np.eye(3)[causes] / times[::-1, None]
    steps[n_times // 5] = 0.1, 0.05, 0
    cuts, risks = np.array([0.3, 0.7]) * n_times, np.exp(rng.normal(0, 1, (40, 3, 3)))
    risks *= np.geomspace(1e-3, 1e6, 40)[:, None, None]
    forecast = both._solution.forecast
    hazard = replace(forecast.hazard, cuts=cuts, times=times, increments=steps, n_causes=3)
    forecast = replace(forecast, hazard=hazard)
    monkeypatch.setattr(type(forecast), "_log_risks", lambda _, chosen: np.log(risks[chosen]))

    expected, lasting = np.zeros((40, n_times + 1, 3)), np.ones((40, 1))
    for j, time in enumerate(times):
        chances = risks[:, (time > cuts).sum()] * steps[j]
        chances /= np.maximum(chances.sum(axis=1, keepdims=True), 1)
        expected[:, j + 1] = expected[:, j] + lasting * chances
        lasting = lasting * (1 - chances.sum(axis=1, keepdims=True))
    found = forecast.incidences(slice(None), np.append(0, times))

    assert np.abs(found - expected).max() < error
    assert np.diff(found, axis=1).min() >= 0 and found.sum(axis=2).max() < 1 + 1e-13
    few = np.array([1234, 7, n_times, 7])
    assert_allclose(forecast.incidences([12], few + 0.5)[0], found[12, few], rtol=0, atol=1e-14)


def test_the_baseline_spans_each_causes_cox_model(rows):
    each = [sdr(f"Surv(time, cause == '{c}') ~ .", rows, 1, method="cox").directions for c in "ab"]
    assert subspace_distance(sdr(CAUSES, rows, 2, method="glm"), np.hstack(each)) < 1e-4


def test_effects_are_on_each_incidence_at_a_time(rows, both):
    found = both.effects("x1", time=0.5).set_index("outcome")
    up, down = rows.x1 + 1e-5, rows.x1 - 1e-5
    truth = [
        (incidence(up, rows.x2, 0.5) - incidence(down, rows.x2, 0.5)).mean() / 2e-5,
        (incidence(rows.x2, up, 0.5) - incidence(rows.x2, down, 0.5)).mean() / 2e-5,
    ]
    assert (abs(found["estimate"] - truth) < 2.5 * found["std_error"]).all()
    assert found.index.tolist() == ["a", "b"] and found["std_error"].between(0.01, 0.03).all()


def test_the_plot_has_aalen_and_johansens_curves(rows, both):
    lowest = rows[both.scores["Dir1"].rank() <= 133].sort_values("time")
    at_risk = np.arange(len(lowest), 0, -1)
    before = np.cumprod(1 - (lowest.cause != "none") / at_risk).shift(fill_value=1)
    axes = both.plot().axes

    assert axes[2].get_ylabel() == "Incidence of b"
    assert axes[2].lines[0].get_ydata()[-1] == pytest.approx(
        (before * (lowest.cause == "b") / at_risk).sum()
    )
    assert both.residuals.columns.tolist() == ["a", "b"]


def test_concordance_pairs_an_event_with_earlier_competing_ones(both):
    data = both._problem.data
    data = data.take([np.flatnonzero(data.response.codes == k)[0] for k in (1, 2)])
    # Each is riskier for its own cause in one of the two pairs.
    assert concordance(data, np.array([[1.0, 1], [0, 0]]), np.zeros(2, dtype=int)).estimate == 0.5


def test_the_first_level_is_censoring_even_where_no_row_has_it(rows):
    fit = kdr("Surv(time, cause) ~ x1", rows[:80], 1, subset="cause != 'none'")
    assert "0% censored (none)" in " ".join(str(fit).split())
    two = rows[:80].assign(
        cause=pd.Categorical(rows.cause[:80] == "a").rename_categories(["no", "yes"])
    )
    expected = kdr("Surv(time, cause == 'a') ~ .", rows[:80], 1)
    assert_allclose(kdr(CAUSES, two, 1).directions, expected.directions)


def labelled(rows, labels):
    """The first of the labels is censoring."""
    return rows.assign(status=np.array(labels)[rows.cause.cat.codes.clip(upper=len(labels) - 1)])


def event_codes(event, table):
    return read_response(model_frame(f"Surv(time, {event}) ~ x1 + x2", table))[1].codes


def advice(event, table, pattern):
    with pytest.raises(KdrstatError) as refusal:
        event_codes(event, table)
    return re.search(pattern, str(refusal.value))[1]


@pytest.mark.parametrize(
    "labels",
    [
        ["censored", "Event"],
        ["censored", "cancer", "other"],
        ["Right-censored", "Alzheimer's", "not censored"],
        ["censored", "alive", "dead"],
        ["none", "death", "relapse"],
        ["healthy", "ill", "moved"],
        [1, 2],
        [1, 2, 3],
        [0, -1, 1],
    ],
)
@pytest.mark.parametrize("event", ["factor(status)", "(ordered(status))", "kind", "C(kind)"])
def test_levels_that_were_only_sorted_are_refused_with_a_remedy(rows, labels, event):
    table = labelled(rows, labels).assign(kind=lambda t: t.status.astype("category"))
    remedy = advice(event, table, r"is censoring, write (factor.*?\)\))[.;]")
    assert ((event_codes(remedy, table) == 0) == (rows.cause == "none")).all()


@pytest.mark.parametrize(
    ("event", "labels"),
    [
        ("factor(status)", [0, 1, 2]),
        ("factor(status)", ["Censored", "death", "relapse"]),
        ("factor(status)", ["alive", "dead"]),
        ("factor(status, labels = c('well', 'a', 'b'))", [0, 1, 2]),
        ("factor(status, c('a', 'b', 'c'))", ["a", "b", "c"]),
        ("relevel(factor(status), 'a')", ["a", "b", "c"]),
        ("factor(relevel(status, ref = 'c'))", ["c", "a", "b"]),
        ("kind", ["well", "a", "b"]),
        ("factor(kind)", ["well", "a", "b"]),
    ],
)
def test_a_plain_or_given_order_is_followed(rows, event, labels):
    table = labelled(rows, labels).assign(kind=lambda t: pd.Categorical(t.status, labels))
    assert (event_codes(event, table) == table.kind.cat.codes).all()


def test_no_cause_takes_the_place_of_censoring_that_no_row_has(rows):
    table = rows[rows.cause != "none"]
    table = table.assign(
        status=table.cause.cat.codes, kind=table.cause.cat.set_categories(["none", "b", "a"])
    )
    for event in ("factor(status)", "factor(kind)", "factor(status, labels = c('z', 'y'))"):
        remedy = advice(event, table, r"If no row is censored, write (.*)\.")
        assert set(event_codes(remedy, table)) == {1, 2}


@pytest.mark.parametrize("labels", [["censored", "Event"], ["censored", "cancer", "Other"]])
def test_the_advice_for_text_can_be_followed(rows, labels):
    table = labelled(rows, labels)
    one = advice("status", table, r"such as (.*?)\. ")
    assert (event_codes(one, table) == (table.status == labels[1])).all()
    every = advice("status", table, r"write (factor.*)\.")
    assert ((event_codes(every, table) == 0) == (rows.cause == "none")).all()


def test_the_advice_for_codes_without_0_can_be_followed(rows):
    table = labelled(rows, [1, 2, 3])
    remedy = advice("status", table, r"If 1 is censoring, write (.*?);")
    assert (event_codes(remedy, table) == rows.cause.cat.codes).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t, fit: kdr(CAUSES, t.assign(cause=t.cause.cat.codes)), r"write factor\(cause\)"),
        (lambda t, fit: kdr(CAUSES, t.astype({"cause": str})), "first level is censoring"),
        (lambda t, fit: kdr(CAUSES, t[t.cause != "b"]), "The cause 'b' has no events"),
        (lambda t, fit: fit.predict_incidence(t, 1, "c"), "'c' is not a cause.*'a', 'b'"),
        (lambda t, fit: fit.predict_incidence(t, 1, "none"), "'none' is censoring"),
        (lambda t, fit: sdr(CAUSES, t, 1, method="cox"), "Cox cannot take competing risks"),
        (lambda t, fit: independence_test(CAUSES, t), "one cause's hazard at a time"),
    ],
)
def test_bad_causes_are_named(rows, both, call, message):
    with pytest.raises(KdrstatError, match=message):
        call(rows, both)
