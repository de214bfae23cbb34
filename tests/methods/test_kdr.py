import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from support import contrast, gaussian, normal_table, with_response

from kdrstat import KdrstatWarning, kdr, sdr, simulate, subspace_distance
from kdrstat._methods.kdr import published

PUBLISHED = {"bandwidth": 2.0, "response_bandwidth": 3.0, "regularization": 1e-3}


def orthonormal(fit):
    return np.linalg.qr(fit.directions.to_numpy())[0]


def test_exact_contrast_is_the_dense_trace_and_a_minimum(table):
    table = table * [1, 1, 3, 0.5, 1]
    fit = kdr("y ~ .", table, 2, **PUBLISHED, standardize=False, solver="exact")
    x, response = table.drop(columns="y").to_numpy(), gaussian(table["y"], 3)
    assert_allclose(fit.contrast, contrast(response, x @ orthonormal(fit), 2, 1e-3), rtol=1e-9)
    for nudge in 0.01 * np.random.default_rng(0).normal(size=(20, 4, 2)):
        moved = np.linalg.qr(orthonormal(fit) + nudge)[0]
        assert contrast(response, x @ moved, 2, 1e-3) > fit.contrast


def test_classes_have_the_delta_kernel_on_standardised_predictors(wine):
    fit = kdr("Cultivar ~ .", wine, 2, bandwidth=3, regularization=0.01, solver="exact")
    x, labels = wine.iloc[:, 1:], wine["Cultivar"].to_numpy()
    scores = (x / x.std()).to_numpy() @ np.linalg.qr(fit.standardized_directions)[0]
    assert_allclose(fit.contrast, contrast(labels[:, None] == labels, scores, 3, 0.01), rtol=1e-9)


@pytest.mark.parametrize("options", [PUBLISHED, {}])
@pytest.mark.parametrize("model", [simulate.model_a, simulate.model_b])
def test_the_solvers_agree(model, options):
    sample = model(rng=3)
    d = sample.basis.shape[1]
    exact, lowrank = (
        kdr("y ~ .", sample.data, d, solver=s, **options) for s in ("exact", "lowrank")
    )
    assert "exact solver" in " ".join(str(exact).split()) and "exact" not in str(lowrank)
    assert subspace_distance(exact, lowrank) < 0.02


@pytest.mark.parametrize(
    ("option", "printed"),
    [
        ("bandwidth", "width 0.7 on standardised predictors (fixed)"),
        ("response_bandwidth", "width 0.7 on y (fixed)"),
        ("regularization", "regularization 0.7 (fixed)"),
    ],
)
def test_a_fixed_value_is_kept_while_the_others_are_tuned(sample, option, printed):
    fit = kdr("y ~ .", sample.data, 2, **{option: 0.7})
    assert printed in " ".join(str(fit).split())
    assert str(fit).count("(fixed)") == 1
    assert subspace_distance(fit, sample.basis) < 1


@pytest.mark.parametrize(
    ("model", "count", "bounds"), [("A", 10, [0.11, 0.17, 0.34]), ("B", 3, [0.12] * 3)]
)
def test_default_errors_are_under_the_published_ones(model, count, bounds):
    errors = simulate.study(model, ["kdr"], count).groupby("model")["error"].mean()
    assert (errors < bounds).all()


def test_a_linear_rule_separates_the_real_tables(notes, wine):
    for table, response in ((notes, "Status"), (wine, "Cultivar")):
        scores, labels = kdr(f"{response} ~ .", table, 2).scores, table[response]
        assert (
            LinearDiscriminantAnalysis().fit(scores, labels).predict(scores) != labels
        ).sum() <= 2


@pytest.mark.filterwarnings("ignore:1 of 284 new rows")  # the largest tumour is among them
@pytest.mark.filterwarnings("ignore:.*are extrapolated")
def test_thirty_predictors_and_separable_classes_do_not_overfit():
    table = load_breast_cancer(as_frame=True).frame
    halvings = [table, *(table.sample(frac=1, random_state=k) for k in range(4))]
    right = [
        kdr("target ~ .", rows[::2], 2).predict(rows[1::2]) == rows["target"][1::2]
        for rows in halvings
    ]
    assert np.mean(right) > 0.95


def test_a_ripple_is_found():
    table = with_response(normal_table(1, 400, 4), "sin(4 * x1) + 0.2 * e")
    assert subspace_distance(kdr("y ~ .", table, 1), np.eye(4, 1)) < 0.1


def test_many_rows_need_memory_linear_in_them():
    sample = simulate.model_a(70_000)
    tracemalloc.start()
    fit = kdr("y ~ .", sample.data, 2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 70_000 * 200 * 8
    assert subspace_distance(fit, sample.basis) < 0.015


def test_a_rare_class_survives_the_tuning_subsample():
    table = with_response(normal_table(0, 20_000, 4), "x1 + 0.3 * e > 3.1")
    assert subspace_distance(kdr("y ~ .", table, 1), np.eye(4, 1)) < 0.2


def test_directions_are_presented_as_documented(fit, sample):
    assert_allclose(np.linalg.norm(fit.directions, axis=0), 1)
    assert_allclose(fit.scores.corr(), np.eye(2), atol=1e-10)
    loadings = fit.standardized_directions
    assert (loadings.max() == loadings.abs().max()).all()
    assert loadings["Dir1"].idxmax() == "x2"
    assert_allclose(fit.projection, fit.directions @ np.linalg.pinv(fit.directions), atol=1e-12)
    x = sample.data.drop(columns="y")
    assert_allclose(fit.scores, (x - x.mean()) @ fit.directions, atol=1e-12)


def test_a_fit_cannot_be_changed(fit):
    directions = fit.directions
    directions.iloc[:] = 0
    assert fit.directions.any(axis=None)
    with pytest.raises(AttributeError):
        fit.d = 3


def test_a_fit_that_stops_early_warns_and_says_so(sample):
    with pytest.warns(
        KdrstatWarning, match="KDR did not converge: .*max_iter = 1.* Raise max_iter"
    ):
        fit = kdr("y ~ .", sample.data, 2, max_iter=1, **PUBLISHED)
    assert not fit.converged
    assert "did not converge" in str(fit.summary(bootstrap=0, dimension=False, compare=False))


def test_predictions_are_near_the_true_mean(fit):
    new = simulate.model_a(500, tau=0, rng=9).data
    assert (fit.predict(new) - new["y"]).abs().median() < 0.15
    assert_allclose(fit.predict(), fit.predict(simulate.model_a(200, rng=1).data))


def test_probabilities_are_near_the_true_ones():
    table = normal_table(0, 2000, 3)
    chance = 1 / (1 + np.exp(-2 * table["x1"]))
    table["y"] = np.where(np.random.default_rng(1).random(2000) < chance, "yes", "no")
    fit = kdr("y ~ . - e", table, 1)
    shares = fit.predict_proba(table)
    assert_allclose(shares.sum(axis=1), 1)
    assert (shares["yes"] - chance).abs().mean() < 0.03
    assert (fit.predict(table) == shares.idxmax(axis=1)).all()


def test_a_number_and_a_class_can_be_responses_together():
    table = with_response(normal_table(0, 300, 4), "x1 + 0.3 * e")
    table["f"] = np.where(table["x2"].abs() > 0.7, "far", "near")
    fit = kdr("y + f ~ .", table, 2)
    assert subspace_distance(fit, np.eye(4, 2)) < 0.2
    assert (fit.predict(table)["class"] == table["f"]).mean() > 0.9


def test_a_group_is_conditioned_on_and_not_reduced():
    table = normal_table(0, 300, 4).assign(g=np.tile([-1, 1], 150))
    table = with_response(table, "g * x1 + 0.3 * e")
    for fit in (kdr("y ~ .", table, group="g"), sdr("y ~ .", table, 1, method="sir", group="g")):
        assert subspace_distance(fit, np.eye(4, 1)) < 0.15
        assert np.corrcoef(fit.predict(table), table["y"])[0, 1] > 0.9


def test_strings_can_be_the_response_through_a_kernel():
    table = normal_table(0, 150, 3)
    table["y"] = ["a" * int(k) for k in (10 + 3 * table["x2"] + table.pop("e")).clip(1)]
    lengths = table["y"].str.len()
    by_function = kdr(
        "y ~ .", table, 1, response_kernel=lambda a, b: np.exp(-((len(a) - len(b)) ** 2) / 16)
    )
    by_matrix = kdr("y ~ .", table, 1, response_kernel=gaussian(lengths, 4))
    assert subspace_distance(by_function, [0, 1, 0]) < 0.15
    assert subspace_distance(by_function, by_matrix) < 1e-6
    assert by_function.summary(bootstrap=10).dimension["chosen"].idxmax() == 1


def test_a_table_of_counts_is_taken_at_face_value():
    rows = normal_table(0, 3000, 3)
    rows = (rows > 0).assign(y=(rows["x1"] > 0) + rows["e"] > 0.5).drop(columns="e")
    counts = rows.value_counts().reset_index()
    fit = kdr("y ~ .", counts, weights="count")
    assert subspace_distance(fit, [1, 0, 0]) < 0.25
    pd.testing.assert_frame_equal(fit.directions, kdr("y ~ .", rows).directions)


def test_a_steep_ripple_comes_after_a_trend_that_explains_more():
    table = with_response(normal_table(0, 500, 3), "x1 + 0.6 * sin(4 * x2) + 0.1 * e")
    assert abs(kdr("y ~ .", table, 2).directions.at["x1", "Dir1"]) > 0.95


def test_coarse_landmarks_do_not_bias_a_fit_to_many_rows(monkeypatch):
    monkeypatch.setattr(published, "_RESIDUAL", 0.8)
    monkeypatch.setattr(published, "_RESIDUAL_SHARE", 1)
    x = normal_table(0, 20_000, 4).drop(columns="e").to_numpy()
    coarse = published.Contrast(x, x[:, :0], np.sin(2 * x[:, :1]), np.ones(20_000), 20, "lowrank")
    end = coarse.minimum(np.eye(4, 1), 1, 1e-4, 30)
    assert len(end.ridge.centres) < 15 and abs(end.axes[1:]).max() < 0.01
