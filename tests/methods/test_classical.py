import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from support import input_table, normal_table, reference, with_response

from kdrstat import KdrstatWarning, compare, kdr, sdr, select_dimension, simulate, subspace_distance
from kdrstat._data.slices import slice_values
from kdrstat._methods.registry import METHODS

DR = reference("dr")
R_NAMES = {
    "stat": "statistic",
    "p_value": "pvalue",
    "p_value_general": "pvalue_general",
    "p_value_empirical_weights": "pvalue_general",
    "p_value_independence": "pvalue_independence",
    "df": "df",
}


def fit_as_in_r(case):
    call = case["call"]
    slices = re.search(r"nslices=(?:c\((.*?)\)|(\d+))", call)
    return sdr(
        re.match(r"dr\((.*), data=", call)[1],
        input_table(case["input"]),
        1 if case["input"] == "banknote.csv" and "'sir'" in call else 2,
        method=re.search(r"method='(\w+)'", call)[1].removesuffix("res"),
        n_slices=slices
        and (int(slices[2]) if slices[2] else [int(k) for k in slices[1].split(",")]),
        weights="w" if "rep(" in call else None,
        group=(group := re.search(r"group=~(\w+)", call)) and group[1],
    )


def assert_table_matches(table, expected):
    for theirs in expected.keys() - {"m"}:
        values = np.array(expected[theirs], dtype=float)
        ours = table.get(f"{R_NAMES[theirs]}_dr", table[R_NAMES[theirs]])
        assert_allclose(ours, values, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("name", DR)
def test_matches_r_dr(name):
    case, fit = DR[name], fit_as_in_r(DR[name])
    if "eigenvalues" in case:
        assert_allclose(fit.eigenvalues, case["eigenvalues"], rtol=1e-8, atol=1e-8)
        expected = np.array(case["eigenvectors"])[:, : fit.d]
        signs = np.sign((expected * fit.directions.to_numpy()).sum(axis=0))
        assert_allclose(fit.directions, expected * signs, atol=1e-8)
        assert_table_matches(fit.select_dimension(criterion="test").table, case["dimension_tests"])
    if "coordinate_tests" in case:
        assert_table_matches(fit.drop1(), case["coordinate_tests"])
    if "coordinate_tests_d2" in case:
        assert_table_matches(fit.drop1(d=2), case["coordinate_tests_d2"])


@pytest.mark.parametrize("name", ["dr_ais_ire", "dr_sim_ties_ire"])
def test_ire_matches_r_dr(name):
    """dr stops its iteration at a relative change of 1e-6, so only the test of d = 0 is exact."""
    case, expected = reference(name), reference(name)["results"]
    formula, count = re.match(r"dr\((.*), data=.*nslices=(\d+)", case["call"]).groups()
    for d, basis in enumerate(expected["basis_by_dimension"], 1):
        fit = sdr(formula, input_table(case["input"]), d, method="ire", n_slices=int(count))
        assert_allclose(abs((fit.directions.to_numpy() * basis).sum(axis=0)), 1, atol=1e-4)
    tests, theirs = fit.select_dimension(criterion="test").table, expected["dimension_tests"]
    assert tests["statistic"].iloc[0] == pytest.approx(theirs["stat"][0], rel=1e-8)
    for ours, key in (tests, "dimension_tests"), (fit.drop1(), "coordinate_tests"):
        assert_allclose(ours["statistic"], expected[key]["stat"], rtol=1e-3)
        assert ours["df"].tolist() == expected[key]["df"]


@pytest.mark.parametrize("left", ["y", "y + x4"])
def test_pls_matches_scikit_learn(left):
    table = with_response(normal_table(0, 30, 40), "x1 + x2 + e")
    x, y = table.drop(columns=left.split(" + ")), table[left.split(" + ")]
    theirs = PLSRegression(3, tol=1e-20, max_iter=5000).fit(x, y).transform(x)
    scores = sdr(f"{left} ~ .", table, 3, method="pls").scores
    assert_allclose(abs(np.corrcoef(scores.T, theirs.T).diagonal(3)), 1, atol=1e-8)


def test_the_linear_baseline_is_ridge_regression_with_the_least_left_out_error():
    table = with_response(normal_table(0, 50, 30), "x1 + x2 + e")
    x, fit = table.drop(columns="y"), sdr("y ~ .", table, 1, method="linear")
    theirs = RidgeCV(50 * 10 ** np.arange(-4, 3, 0.25)).fit(x / x.std(ddof=0), table["y"])
    assert fit.tuning["regularization"] == pytest.approx(theirs.alpha_ / 50)
    assert subspace_distance(fit, (theirs.coef_ / x.std()).to_numpy()[:, None]) < 1e-8


def test_slices_match_r_dr():
    y = input_table("sim_ties.csv")["y"].to_numpy()
    for count, expected in reference("dr_slices")["slices"].items():
        assert (slice_values(y, np.ones(len(y)), int(count)) + 1).tolist() == expected


@pytest.mark.parametrize("case", reference("gkdr").values())
def test_gkdr_matches_its_reference(case):
    widths = {"bandwidth": case["sigma_x"] * 2**0.5, "response_bandwidth": case["sigma_y"] * 2**0.5}
    options = {"method": "gkdr", "regularization": case["epsilon"], "standardize": False}
    for d in (1, 2, 3):
        fit = sdr("y ~ .", input_table(case["input"]), d, **widths, **options)
        assert subspace_distance(fit, np.array(case["eigenvectors"])[:, :d]) < 1e-8


@pytest.mark.parametrize(("method", "name"), [("mave", "meanmave"), ("csmave", "csmave")])
def test_mave_is_near_r_mave(method, name):
    case = reference("mave")[f"sim_model_a_{name}"]
    fit = sdr("y ~ .", input_table(case["input"]), 2, method=method)
    assert subspace_distance(fit, case["basis"]) < 0.2


def sphered(table):
    x = table.drop(columns="y").to_numpy()
    root = np.linalg.inv(np.linalg.cholesky(np.cov(x.T, bias=True))).T
    return (x - x.mean(axis=0)) @ root, root, table["y"].to_numpy()


def assert_spectrum(fit, candidate, root):
    values, vectors = np.linalg.eigh(candidate)
    assert_allclose(fit.eigenvalues, values[::-1], atol=1e-10)
    assert subspace_distance(fit, root @ vectors[:, -2:]) < 1e-8


def test_directional_regression_matches_a_double_loop(table):
    z, root, y = sphered(table)
    slices, total = np.split(z[np.argsort(y)], 4), 0
    for first in slices:
        for second in slices:
            gaps = np.mean([np.outer(a - b, a - b) for a in first for b in second], axis=0)
            total = total + (2 * np.eye(4) - gaps) @ (2 * np.eye(4) - gaps) / 16
    assert_spectrum(sdr("y ~ .", table, 2, method="directional", n_slices=4), total, root)


@pytest.mark.parametrize("options", [{}, {"variant": "general", "tube_radius": 1.2}])
def test_contour_regression_matches_a_double_loop(table, options):
    z, root, y = sphered(table)

    def change(pair):
        i, j = pair
        if not options:
            return abs(y[i] - y[j])
        line = (z[j] - z[i]) / np.linalg.norm(z[j] - z[i])
        off_line = (z - z[i]) - np.outer((z - z[i]) @ line, line)
        return y[np.linalg.norm(off_line, axis=1) <= 1.2].var()

    changes = {pair: change(pair) for pair in combinations(range(60), 2)}
    limit = sorted(changes.values())[round(0.2 * len(changes)) - 1]
    flat = [
        np.outer(z[i] - z[j], z[i] - z[j]) for (i, j), c in changes.items() if c <= limit + 1e-12
    ]
    fit = sdr("y ~ .", table, 2, method="contour", proportion=0.2, **options)
    assert_spectrum(fit, 2 * np.eye(4) - np.mean(flat, axis=0), root)


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"cox", "glm"}))
def test_every_method_finds_a_direction_and_has_the_shared_tools(method):
    link = "x1" if method == "linear" else "(x1 + 0.7) ** 2"
    table = with_response(normal_table(0, 150, 3), f"{link} + 0.3 * e")
    fit = sdr("y ~ .", table, 1, method=method)
    assert subspace_distance(fit, [1, 0, 0]) < 0.4
    assert np.corrcoef(fit.predict(table), table["y"])[0, 1] > 0.8
    assert fit.drop1()["pvalue"].idxmin() == "x1"
    assert fit.cross_validate().table.at["R^2", "estimate"] > 0.5
    summary = fit.summary(bootstrap=10, compare=False)
    assert summary.stability.loc["Dir1", "median_angle"] < 20
    assert summary.dimension.loc[1, "contrast"] < 0.8


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"cox", "glm"}))
def test_integer_weights_equal_repeated_rows(table, method):
    counts = np.random.default_rng(0).integers(0, 4, len(table))
    d = 1 if method == "linear" else 2
    repeated = sdr("y ~ .", table.loc[table.index.repeat(counts)], d, method=method)
    assert subspace_distance(sdr("y ~ .", table, d, method=method, weights=counts), repeated) < 1e-8


def test_copies_of_every_row_do_not_fool_the_tuning(sample):
    noisy = sample.data.assign(y=np.random.default_rng(0).normal(size=200))
    assert kdr("y ~ .", pd.concat([noisy] * 3)).d == 0


def test_partial_sir_dimension_test_holds_its_level():
    def pvalue(seed):
        table = normal_table(seed, 240, 4).assign(g=np.arange(240) % 3)
        table = with_response(table.assign(x2=table["x2"] + table["g"]), "x1 * (g - 0.5) + 0.5 * e")
        tests = select_dimension(
            "y ~ .", table, method="sir", group="g", n_slices=4, criterion="test", max_d=2
        )
        return tests.table.loc[1, "pvalue"]

    assert 0.03 <= np.mean([pvalue(seed) <= 0.05 for seed in range(500)]) <= 0.07


def test_comparison_ranks_methods_and_explains_those_that_cannot_apply():
    table = with_response(normal_table(0, 200, 4), "x1**2 + x2**2 + 0.2 * e > 1.4")
    result = compare("y ~ .", table, 2, n_resamples=10)
    scores = result.table["score"]
    assert scores["kdr"] > 0.95 > 0.75 > scores["sir"]
    assert result.table.loc["sir", "note"].startswith("SIR with 2 classes has 1 direction")
    assert result.fits["sir"].d == 1
    assert result.distances.loc["kdr", "save"] == pytest.approx(
        subspace_distance(result.fits["kdr"], result.fits["save"])
    )
    assert result.table.loc["kdr", "median_angle"] < result.table.loc["sir", "median_angle"]


def test_a_method_that_fails_keeps_its_row(table):
    result = compare("y ~ .", table, 1, group=np.arange(60) % 2, n_resamples=0)
    assert "cannot condition on a group" in result.table.loc["save", "note"]
    assert list(result.fits) == ["kdr", "sir"]


@pytest.mark.parametrize(
    ("model", "method", "n_slices", "means", "deviations", "misses"),
    [
        ("A", "sir", 6, [0.55, 0.60, 0.69], [0.28, 0.27, 0.25], {}),
        ("A", "save", 6, [0.77, 0.82, 0.94], [0.35, 0.34, 0.35], {}),
        ("A", "phd", None, [1.04, 1.03, 1.06], [0.34, 0.33, 0.33], {}),
        ("B", "sir", 10, [1.83, 0.58, 0.30], [0.22, 0.19, 0.08], {}),
        ("B", "save", 6, [0.30, 0.35, 0.57], [0.07, 0.08, 0.20], {"B a=0.5": 0.43}),
        ("B", "phd", None, [1.48, 1.52, 1.58], [0.27, 0.28, 0.28], {}),
    ],
)
def test_the_study_reproduces_the_published_tables(
    model, method, n_slices, means, deviations, misses
):
    """But for the one miss that docs/classical.md states."""
    table = simulate.study(model, {method: {"method": method, "n_slices": n_slices}}, 100)
    found = table.groupby("model")["error"].mean() * (2**0.5 if model == "B" else 1)
    # Three standard errors of the difference between two means of 100.
    is_far = ~(abs(found - means) < 3 * np.array(deviations) * (2 / 100) ** 0.5)
    assert found[is_far].to_dict() == pytest.approx(misses, abs=0.01)


def test_sirs_coordinate_test_holds_its_level_with_many_slices():
    tables = [with_response(normal_table(seed, 400, 3), "x1 + e") for seed in range(300)]
    tests = pd.DataFrame([sdr("y ~ .", t, 1, method="sir").drop1().loc["x3"] for t in tables])
    shares = (tests <= 0.05).mean()
    assert shares[["pvalue", "pvalue_general", "pvalue_corrected"]].between(0.02, 0.08).all()
    assert shares["pvalue_dr"] > 0.3


def rejected(test, n_samples, n, p, skewed=False):
    """How often each p-value in a row of tests is under 0.1, when only x1 matters."""
    tables = (normal_table(seed, n, p) for seed in range(n_samples))
    tables = (with_response(t**2 / 2 if skewed else t, "x1 + e / 2") for t in tables)
    return (pd.DataFrame(map(test, tables)).filter(like="pvalue") < 0.1).mean()


@pytest.mark.parametrize(
    ("method", "n", "p", "d", "skewed"),
    [
        ("sir", 200, 3, 2, False),
        ("save", 200, 2, None, True),
        ("ire", 60, 2, None, False),
    ],
)
def test_the_pvalue_of_drop1_holds_its_level_where_drs_does_not(method, n, p, d, skewed):
    def test(table):
        return sdr("y ~ .", table, 1, method=method).drop1(["x2"], d=d).iloc[0]

    shares = rejected(test, 50, n, p, skewed)
    assert shares["pvalue_dr"] > 0.2 and 0.02 < shares["pvalue"] < 0.17
    assert shares.get("pvalue_general", 0) < 0.17


@pytest.mark.parametrize(("method", "skewed"), [("ire", False), ("save", True), ("phdy", True)])
def test_the_pvalue_of_the_true_dimension_holds_its_level_where_drs_does_not(method, skewed):
    def test(table):
        return select_dimension("y ~ .", table, method=method, criterion="test", max_d=2).table.loc[
            1
        ]

    shares = rejected(test, 25, 100, 4, skewed)
    assert shares["pvalue_dr"] > 0.3 and shares["pvalue"] < 0.17


def test_sirs_null_law_has_a_term_for_each_slice_but_one():
    fit = sdr("y ~ .", with_response(normal_table(0, 200, 2), "x1 + e"), 1, method="sir")
    weights, tests = 1 - np.pad(fit.eigenvalues, (0, 8 - 1 - 2)), fit.drop1()
    scale = weights @ weights / weights.sum()
    expected = scipy.stats.chi2.sf(tests["statistic"] / scale, weights.sum() / scale)
    assert_allclose(tests["pvalue"], expected, rtol=1e-8)


def test_save_does_not_reject_an_inactive_balanced_dummy():
    def test(table):
        dummy = table["x2"] > table["x2"].median()
        return sdr("y ~ .", table.assign(x2=dummy), 1, method="save").drop1(["x2"]).iloc[0]

    shares = rejected(test, 20, 100, 2)
    assert shares["pvalue"] < 0.17 and shares["pvalue_general"] < 0.17


@pytest.mark.parametrize("method", ["save", "ire"])
def test_an_active_term_and_a_missing_direction_are_rejected(method):
    fit = sdr("y ~ .", with_response(normal_table(0, 200, 3), "x1 + e / 2"), 1, method=method)
    assert fit.drop1().at["x1", "pvalue"] < 1e-4
    assert fit.select_dimension(criterion="test").table.at[0, "pvalue"] < 0.01


@pytest.mark.parametrize(("method", "seed"), [("mave", 4), ("csmave", 7)])
def test_mave_has_not_converged_while_directions_of_noise_still_move(method, seed):
    table = with_response(normal_table(seed, 100, 8), "x1 + e")
    assert sdr("y ~ .", table, 1, method=method).converged
    with pytest.warns(KdrstatWarning, match="MAVE did not converge. Lower d"):
        assert not sdr("y ~ .", table, 3, method=method).converged


@pytest.mark.parametrize(
    ("method", "module"),
    [("ire", "_methods.classical.ire"), ("lasso_sir", "_numerics.least_squares.lasso")],
)
def test_a_method_that_runs_out_of_steps_has_not_converged(table, monkeypatch, method, module):
    assert sdr("y ~ .", table, 1, method=method, n_slices=4).converged
    monkeypatch.setattr(f"kdrstat.{module}._MOST_STEPS", 1)
    with pytest.warns(KdrstatWarning, match="did not converge"):
        assert not sdr("y ~ .", table, 1, method=method, n_slices=4).converged


def test_cox_has_not_converged_if_a_slope_is_infinite(table):
    """Every event is in one arm."""
    table = table.assign(time=np.exp(table["x1"]), arm=table["x2"] > 0, died=table["x2"] > 0)
    with pytest.warns(KdrstatWarning, match="Cox did not converge"):
        assert not sdr("Surv(time, died) ~ arm + x3", table, 1, method="cox").converged


def test_a_level_that_one_fold_lacks_does_not_stop_cross_validation():
    plain = with_response(normal_table(0, 200, 3), "x1 + x2 + e")
    table = plain.assign(f=["rare", *["a", "b"] * 99, "a"])
    fits = [sdr("y ~ .", each, method="sir") for each in (table, plain)]
    explained = [fit.cross_validate().table.at["R^2", "estimate"] for fit in fits]
    assert fits[0].d == fits[1].d == 1 and explained[0] == pytest.approx(explained[1], abs=0.05)


def test_csmave_is_as_accurate_as_rs_where_the_spread_carries_the_signal():
    samples = [simulate.model_b(a=0, rng=seed) for seed in range(8)]
    fits = [sdr("y ~ .", each.data, 1, method="csmave") for each in samples]
    errors = list(map(subspace_distance, fits, (each.basis for each in samples)))
    # R's MAVE 1.3.11 has a mean error of 0.070 on this model.
    assert np.mean(errors) < 1.1 * 0.070


def test_the_linear_method_predicts_by_its_ridge_regression():
    table = with_response(normal_table(0, 150, 3), "(x1 + 0.7) ** 2 + 0.3 * e")
    fit, x = sdr("y ~ .", table, 1, method="linear"), table.drop(columns="y")
    x = (x - x.mean()) / x.std(ddof=0)
    peer = Ridge(150 * fit.tuning["regularization"]).fit(x, table["y"])
    assert_allclose(fit.predict(table), peer.predict(x), atol=0.01)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_linear_method_for_classes_is_ridge_logistic_regression(n_classes):
    table = normal_table(0, 300, 3).assign(x1=lambda t: np.exp(2 * t.x1))
    table = with_response(table, f"digitize(x1 + x2 + 2 * e, [1, 3][:{n_classes - 1}])")
    fit = sdr("factor(y) ~ .", table, n_classes - 1, method="linear")
    x = table.drop(columns="y")
    model = LogisticRegression(C=1 / (300 * fit.tuning["regularization"]), tol=1e-9, max_iter=999)
    x = (x - x.mean()) / x.std(ddof=0)
    logits = model.fit(x, table.y).decision_function(x)

    assert np.std(Ridge(1e-9).fit(fit.scores, logits).predict(fit.scores) - logits) < 0.1
    assert 0.5 < abs(fit.directions.iloc[0, 0] / fit.directions.iloc[1, 0]) < 2
