"""Treatment effects, against formulas worked by hand and known truths."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit
from support import normal_table, reloaded

from kdrstat import KdrstatError, KdrstatWarning, kdr, subspace_distance
from kdrstat._data.treated import Treated
from kdrstat._inference.effects.average_treatment_effect import average_effects


@pytest.fixture(scope="module")
def rows():
    """x2 confounds, and x1 modifies an effect whose average is 1."""
    table = normal_table(0, 500, 3)
    table["p"] = expit(np.tanh(table.x2) * 1.5)
    table["w"] = np.random.default_rng(1).binomial(1, table.p)
    return table.assign(y=2 * table.x2 + table.w * (1 + table.x1) + table.pop("e") / 2)


@pytest.fixture(scope="module")
def study(rows):
    return kdr("y ~ x1 + x2 + x3", rows, treatment="w")


def test_the_average_is_the_mean_of_the_doubly_robust_scores(study):
    """y - m is 1, -2, 0 and 3, and the effect 2; so y less its arm's mean is 0, -1, -1.5, 3.4."""
    chances = np.array([0.5, 0.5, 0.25, 0.2])
    values, arms = np.array([[1.0], [-2], [0], [3]]), np.array([1, 0, 1, 0])
    response = Treated(values, arms, np.c_[1 - chances, chances], differences=np.full((4, 1), 2.0))
    data = replace(study._problem.data.take(np.arange(4)), response=response)
    weights, errors = np.array([2, -2, 4, -1.25]), np.array([0, -1, -1.5, 3.4])
    found = average_effects(data)
    # Each arm's errors are centred under its inverse chances.
    centres = np.array([(2 * 0 + 4 * -1.5) / 6, (2 * -1 + 1.25 * 3.4) / 3.25])
    residuals, squares = errors - np.tile(centres, 2), (weights / 4) ** 2
    leverages = weights**2 / np.tile([2**2 + 4**2, 2**2 + 1.25**2], 2)
    f = squares.sum() ** 2 / (squares**2).sum()
    sandwich, model = (
        squares @ (residuals**2 / (1 - leverages)),
        squares.sum() * residuals @ residuals / 2,
    )

    assert_allclose(found.values[0], 2 + weights @ errors / 4)
    assert_allclose(found.errors[0] ** 2, (f * sandwich + 10 * model) / (f + 10))


def test_the_direction_is_the_modifier_and_not_the_confounder(rows, study):
    average, each = study.average_effect().iloc[0], study.predict_effect(rows.drop(columns="w"))

    assert study.d == 1 and subspace_distance(study, np.array([1.0, 0, 0])) < 0.2
    assert (study.drop1()["pvalue"] < 0.01).tolist() == [True, False, False]
    assert average["lower"] < 1 + rows.x1.mean() < average["upper"] < average["lower"] + 0.35
    assert each["estimate"].mean() == pytest.approx(average["estimate"])
    assert (1 + rows.x1).between(each["lower"], each["upper"]).mean() > 0.9
    assert study.heterogeneity_test().pvalue < 1e-4
    assert_allclose(reloaded(study).predict_effect(rows), each)


def test_the_bands_are_about_as_wide_as_the_true_models(rows, study):
    line = smf.ols("y ~ w * (x1 + x2 + x3)", rows).fit()
    ratio = study.effects("x1")["std_error"].item() / line.bse["w:x1"]
    assert 0.9 < ratio < 1.5


def test_a_wrong_propensity_does_not_bias_the_effect(rows):
    fit = kdr("y ~ x1 + x2 + x3", rows, 1, treatment="w", propensity=0.5)
    assert fit.average_effect()["estimate"].item() == pytest.approx(1 + rows.x1.mean(), abs=0.15)


def test_without_variation_each_row_has_the_average(rows):
    table = rows[:250]
    fit = kdr("y ~ x2 + x3", table.assign(y=table.x3.rank() % 2), treatment="w", propensity="p")

    assert fit.d == 0 and fit.heterogeneity_test().pvalue > 0.05
    assert_allclose(fit.predict_effect()["estimate"], fit.average_effect()["estimate"].item())
    assert "No variation" in str(fit)


def test_each_of_three_arms_is_set_against_the_first():
    table = normal_table(2, 450, 2).assign(w=np.tile(["control", "high", "low"], 150))
    table["y"] = table.pop("e") / 2 + (table.w == "high") * (2 + table.x1) + (table.w == "low")
    fit = kdr("y ~ .", table, 1, treatment="w", propensity=dict.fromkeys(set(table.w), 1 / 3))
    average, each = fit.average_effect(), fit.predict_effect(table[:2])

    assert average["contrast"].tolist() == ["high - control", "low - control"]
    assert_allclose(average["estimate"], [2 + table.x1.mean(), 1], atol=0.15)
    assert_allclose(each["estimate"], [2 + table.x1[0], 1, 2 + table.x1[1], 1], atol=0.3)


def test_rows_without_overlap_leave_the_average(rows):
    table = rows.assign(w=rows.w * (rows.x3 < 0.8))
    fit = kdr("y ~ x1 + x2 + x3", table, 1, treatment="w")
    chances = fit._problem.data.response.chances[fit._problem.positions]
    kept = (chances >= 0.04 * chances.mean(axis=0)).all(axis=1)
    with pytest.warns(KdrstatWarning, match=f"{(~kept).sum()} rows have almost no chance"):
        average = fit.average_effect()["estimate"].item()

    assert (table.x3[~kept] > 0.8).mean() > 0.9
    assert average == pytest.approx(fit.predict()[kept].mean())


def test_the_summary_and_the_plot_show_the_effect(rows, study):
    text = " ".join(str(study.summary(bootstrap=0)).split())
    along, check = study.plot().axes
    predicted, estimated = check.lines[0].get_data()

    assert f"1 {rows.w.sum()} " in text and "unmeasured confounds" in text
    assert "finds that the effect varies" in text and "Average effect" in text
    assert np.ptp(along.lines[0].get_ydata()) > 4
    assert len(predicted) == 5 and np.abs(predicted - estimated).max() < 0.35


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x1", {"subset": "w == 1"}, "'w' has only one arm"),
        ("y ~ x1 + w", {}, "'w' is the treatment, and the formula uses it again"),
        ("y ~ x1", {"treatment": "I(x1 + 1e-3 * x3 > 0)"}, "all but fix the treatment"),
        ("y ~ x1", {"treatment": "x3"}, "the limit is 10 arms"),
        ("cut(y, 3) ~ x1", {}, "one numeric or binary outcome"),
        ("Surv(abs(y), x3 > 0) ~ x1", {}, "one numeric or binary outcome"),
        ("y ~ x1", {"propensity": 1.0}, "a chance above 0"),
        ("y ~ x1", {"propensity": {"a": 0.5}}, "a number for each arm"),
        ("y ~ x1", {"treatment": None, "propensity": 0.5}, "Name that with treatment="),
        ("y ~ x1", {"family": "poisson"}, "Leave family out"),
    ],
)
def test_what_cannot_be_taken_is_named(rows, formula, options, message):
    with pytest.raises(KdrstatError, match=message):
        kdr(formula, rows[:200], 1, **{"treatment": "w"} | options)


def test_a_plain_fit_has_no_average_effect(fit):
    with pytest.raises(KdrstatError, match="no treatment"):
        fit.average_effect()


def test_no_result_depends_on_which_of_three_arms_is_first():
    table = normal_table(3, 150, 2).assign(w=np.resize(["a", "b", "c"], 150))
    table["y"] = table.x2 + (table.w == "b") * table.x1 + (table.w == "c") + table.pop("e")
    by_a, by_b = (kdr("y ~ x1 + x2", table, 1, treatment=f"relevel(w, '{k}')") for k in "ab")
    from_a, from_b = (fit.predict(table).to_numpy() for fit in (by_a, by_b))

    assert by_a.heterogeneity_test().pvalue == pytest.approx(by_b.heterogeneity_test().pvalue, 1e-4)
    assert_allclose(from_b, np.c_[-from_a[:, 0], from_a[:, 1] - from_a[:, 0]], atol=1e-5)
