"""What a treatment's fit refuses, its bounds, its symmetries and its double robustness."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, rel_entr
from support import normal_table, reloaded

from kdrstat import KdrstatError, kdr
from kdrstat._data.treated import within_bound
from kdrstat._frame.problem import read_problem
from kdrstat._inference.effects.assignment import _chernoff_bound, require_credible_chances

pytestmark = pytest.mark.filterwarnings("ignore:There are only 10 clusters")

N = 300
ROW = np.arange(N)


@pytest.fixture(scope="module")
def trial():
    table = normal_table(0, N, 2).assign(w=np.random.default_rng(1).permutation(N) % 2)
    return table.assign(y=table.x2 + table.w * (1 + table.x1) + table.pop("e"))


def check_chances(table, formula="y ~ x1", **options):
    problem = read_problem(formula, table, 0, **{"treatment": "w", "propensity": 0.5} | options)
    require_credible_chances(problem.data, "w", problem.response.arms)


def test_the_bound_on_a_binomial_tail_is_that_of_the_relative_entropy():
    found = _chernoff_bound(np.ones(2), np.full(2, 0.4), np.array([1.0, 0]), np.array([30.0, 270]))
    assert np.log(found) == pytest.approx(-300 * rel_entr([0.1, 0.9], [0.4, 0.6]).sum())


@pytest.mark.parametrize(
    ("arms", "options"),
    [
        (ROW < 30, {}),
        (ROW < 150, {"propensity": 0.1}),
        (ROW < 30, {"propensity": np.linspace(0.3, 0.7, N)}),
        (ROW % 3, {"propensity": {0: 1 / 3, 1: 0.6, 2: 1 / 15}}),
        (ROW < 30, {"cluster": ROW % 10}),
        (ROW < 30, {"cluster": ROW // 5}),
        (ROW < 30, {"sampling_weights": 1 + ROW % 3}),
        (ROW < 150, {"weights": np.where(ROW < 150, 1, 9)}),
    ],
)
def test_chances_that_the_arms_sizes_contradict_are_refused(trial, arms, options):
    with pytest.raises(KdrstatError, match=r"sizes contradict propensity.*leave propensity out"):
        kdr("y ~ x1", trial.assign(w=arms), 1, treatment="w", **{"propensity": 0.5} | options)


@pytest.mark.parametrize(
    ("arms", "options"),
    [
        (ROW < 125, {}),
        (ROW < 5, {"propensity": 0.003}),
        (ROW < 60, {"cluster": ROW // 30}),
        (ROW < 30, {"sampling_weights": np.where(ROW < 30, 9, 1)}),
        (ROW < 30, {"weights": np.where(ROW < 30, 9, 1)}),
        (ROW < 135, {"weights": np.full(N, 100)}),
    ],
)
def test_arms_that_chance_can_give_are_taken(trial, arms, options):
    check_chances(trial.assign(w=arms), **options)


def test_each_copy_in_a_table_of_counts_is_a_draw():
    cells = pd.DataFrame(product([0, 1], repeat=3), columns=["x1", "y", "w"])
    check_chances(cells, weights=40 - 4 * cells.w)
    with pytest.raises(KdrstatError, match=r"mean chance of 0\.5, but its share .* is 0\.2\."):
        check_chances(cells, weights=40 - 30 * cells.w)


def test_the_chance_of_the_wrong_arm_is_refused(trial):
    chances = expit(trial.x1 - trial.x1.mean())
    table = trial.assign(w=np.random.default_rng(0).binomial(1, chances))
    check_chances(table, propensity=chances)
    with pytest.raises(KdrstatError, match="Give the chance of 1 and not that of 0"):
        check_chances(table, propensity=1 - chances)


@pytest.mark.parametrize("formula", ["y ~ . - dose", "y ~ x1 + dose", "y ~ x1 | dose"])
def test_known_chances_do_not_excuse_a_predictor_that_copies_the_treatment(trial, formula):
    table = trial.assign(dose=trial.w * (1 + ROW % 4))
    with pytest.raises(KdrstatError, match="all but fix the treatment"):
        kdr(formula, table, 1, treatment=table["w"], propensity=0.5)


def test_arms_that_differ_by_rounding_are_one(trial):
    doses = trial.w * np.where(ROW % 2, 0.3, 0.1 + 0.2)
    assert read_problem("y ~ x1", trial, 0, treatment=doses).response.arms == [0, 0.3]


@pytest.mark.filterwarnings("ignore:.*far outside the fitted scores")
@pytest.mark.parametrize(("values", "bound"), [(["no", "yes"], 1), ([2, 7], 5)])
def test_the_effects_on_a_binary_outcome_stay_within_its_range(trial, values, bound):
    table = trial.assign(y=np.take(values, 1 * ((2 * trial.w - 1) * (trial.x1 + 0.5) > 0)))
    fit = reloaded(kdr("y ~ x1 + x2", table, 1, treatment="w", propensity=0.5))
    new, columns = pd.DataFrame({"x1": np.linspace(-8, 8), "x2": 9}), ["estimate", "lower", "upper"]
    each, change = fit.predict_effect(new), fit.contrast_means({"x1": 2}, {"x1": -2})

    assert each[columns].abs().max(axis=None) == bound == fit.predict(new).abs().max()
    assert (each["upper"] > each["lower"]).all()
    assert 1.6 * bound < change["estimate"].item() <= change["upper"].item() <= 2 * bound
    assert fit.predict().mean() == pytest.approx(fit.average_effect()["estimate"].item())


def test_the_average_effect_on_a_binary_outcome_stays_within_its_range(trial):
    table = trial[:60].assign(y=lambda t: t.w * (ROW[:60] != t.w.argmax()))
    found = kdr("y ~ x1", table, 1, treatment="w", propensity=0.5).average_effect().iloc[0]
    assert 0.8 < found["lower"] < found["estimate"] <= found["upper"] == 1


def test_no_two_of_three_arms_differ_by_more_than_the_bound():
    found = within_bound(np.array([[0.8, -0.8], [2, 1], [0.9, 0.1]]), 1)
    assert_allclose(found, [[0.5, -0.5], [1, 0.5], [0.9, 0.1]])


@pytest.mark.parametrize("is_binary", [False, True])
def test_a_negated_outcome_and_swapped_arms_give_the_mirror_image(trial, is_binary):
    table = trial[:120].assign(y=lambda t: 1 * (t.y > t.y.median()) if is_binary else t.y)
    negated = table.y.map({0: "well", 1: "ill"}) if is_binary else -table.y
    fit, *mirrors = (
        kdr("y ~ x1 + x2", each, 1, treatment="w")
        for each in (table, table.assign(y=negated), table.assign(w=1 - table.w))
    )
    for mirror in mirrors:
        assert_allclose(mirror.directions, fit.directions, atol=1e-6)
        assert_allclose(mirror.predict(), -fit.predict(), atol=1e-6)


def _tables_with_ties():
    """None is its own mirror image, whose order could not tell a row from its twin."""
    rng, skewed = np.random.default_rng(0), normal_table(1, 64, 3).rename(columns={"e": "y"})
    corners = pd.DataFrame(list(product([-1.0, 1.0], repeat=3)) * 8, columns=["x1", "x2", "x3"])
    outcomes = skewed.y, skewed.y.round(), skewed.y.rank(), 1 * (skewed.y.rank() > 32)
    arms = rng.integers(3, size=64)
    return [x.assign(y=y, w=arms) for x, y in product([skewed, corners], outcomes)]


@pytest.mark.parametrize("options", [{}, {"treatment": "w"}])
@pytest.mark.parametrize("table", _tables_with_ties())
def test_no_sign_or_label_changes_the_order_of_the_rows(table, options):
    def order(changed):
        return read_problem("y ~ x1 + x2 + x3", changed, 0, **options).positions

    for name in "y", "x1", "x2", "w":
        assert_array_equal(order(table.assign(**{name: 3 - table[name]})), order(table))


def test_known_chances_that_are_small_keep_their_rows_in_the_average():
    table = normal_table(4, 600, 2).assign(p=lambda t: np.where(t.x1 > -0.3, 0.005, 0.5))
    table["w"] = np.random.default_rng(0).binomial(1, table.p)
    table["y"] = table.w * (1 + table.x1) + table.pop("e") / 20
    fit = reloaded(kdr("y ~ x1 + x2", table, 1, treatment="w", propensity="p"))
    scores = fit._problem.data.response.robust_scores

    assert fit.average_effect()["estimate"].item() == pytest.approx(scores.mean())
    # The rows with overlap have an average of 0.
    assert scores.mean() == pytest.approx(1 + table.x1.mean(), abs=0.3)
    assert "average effect includes them" in " ".join(str(fit).split())


def test_the_average_is_doubly_robust_with_too_few_directions():
    """One direction misses the effect of x2, which the true chances follow. Their mean is 0.25."""
    table = normal_table(5, 600, 2)
    table["w"] = np.random.default_rng(0).binomial(1, np.where(table.x2.abs() > 1.15, 0.7, 0.1))
    effects = 3 * table.x1 + table.x2**2
    table["y"] = table.w * effects + table.pop("e") / 4
    one, two = (kdr("y ~ x1 + x2", table, d, treatment="w", propensity=0.25) for d in (1, 2))

    assert one.average_effect()["estimate"].item() == pytest.approx(effects.mean(), abs=0.1)
    pd.testing.assert_frame_equal(one.average_effect(), two.average_effect())
