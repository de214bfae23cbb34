"""Competing risks, against R's survfit, Cox's model for each cause, and known incidences."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import normal_table, reference, reloaded

from kdrstat import KdrstatError, independence_test, kdr, sdr, subspace_distance
from kdrstat._inference.concordance import concordance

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
    assert concordance(data, np.array([[1.0, 1], [0, 0]]), np.zeros(2, dtype=int))[0] == 0.5


def test_the_first_level_is_censoring_even_where_no_row_has_it(rows):
    fit = kdr("Surv(time, cause) ~ x1", rows[:80], 1, subset="cause != 'none'")
    assert "0% censored (none)" in " ".join(str(fit).split())
    two = rows[:80].assign(
        cause=pd.Categorical(rows.cause[:80] == "a").rename_categories(["no", "yes"])
    )
    expected = kdr("Surv(time, cause == 'a') ~ .", rows[:80], 1)
    assert_allclose(kdr(CAUSES, two, 1).directions, expected.directions)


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
