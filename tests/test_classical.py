import re
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import RidgeCV
from support import input_table, normal_table, reference, with_response

from kdrstat import compare, kdr, sdr, select_dimension, simulate, subspace_distance
from kdrstat._methods.registry import METHODS
from kdrstat._numerics.quantiles import slice_values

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
        assert_allclose(table[R_NAMES[theirs]], values, rtol=1e-8, atol=1e-8)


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


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"cox"}))
def test_every_method_finds_a_direction_and_has_the_shared_tools(method):
    table = with_response(normal_table(0, 150, 3), "(x1 + 0.7) ** 2 + 0.3 * e")
    fit = sdr("y ~ .", table, 1, method=method)
    assert subspace_distance(fit, [1, 0, 0]) < 0.4
    assert np.corrcoef(fit.predict(table), table["y"])[0, 1] > 0.8
    assert fit.drop1()["pvalue"].idxmin() == "x1"
    assert fit.cross_validate().table.at["R^2", "estimate"] > 0.5
    summary = fit.summary(bootstrap=10, compare=False)
    assert summary.stability.loc["Dir1", "median_angle"] < 20
    assert summary.dimension.loc[1, "contrast"] < 0.8


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"cox"}))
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
    assert scores["kdr"] > 0.6 > 0.1 > scores["sir"]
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


def test_the_corrected_coordinate_test_holds_its_level_with_many_slices():
    tables = [with_response(normal_table(seed, 400, 3), "x1 + e") for seed in range(300)]
    tests = pd.DataFrame([sdr("y ~ .", t, 1, method="sir").drop1().loc["x3"] for t in tables])
    rejected = (tests <= 0.05).mean()
    assert 0.02 < rejected["pvalue_corrected"] < 0.08 and rejected["pvalue"] > 0.3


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
