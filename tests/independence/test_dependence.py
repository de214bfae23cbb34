import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from support import centred, gaussian, input_table, normal_table, reference, with_response

from kdrstat import dependence, independence_test, operators
from kdrstat._numerics import gram
from kdrstat.operators import Delta, Gaussian, Laplace, Linear, Polynomial, Product

DHSIC_CALLS = {
    "dependent": ("y ~ x", {}),
    "discrete": ("x ~ factor(k)", {}),
    "independent": ("u1 ~ u2", {}),
    "weak": ("u1 ~ q", {}),
    "multivariate": ("z1 + z2 ~ y + u3", {"kernel": "gaussian", "response_kernel": "gaussian"}),
    "fixed_bandwidth": (
        "u1 ~ q",
        {"response_kernel": Gaussian(2**0.5), "kernel": Gaussian(0.5**0.5)},
    ),
}


@pytest.fixture(scope="module")
def data():
    return input_table("sim_indep.csv")


@pytest.mark.parametrize("name", DHSIC_CALLS)
def test_matches_r_dhsic(data, name):
    (formula, kernels), case = DHSIC_CALLS[name], reference("dhsic")[name]
    result = independence_test(formula, data, null="gamma", standardize=False, **kernels)
    assert_allclose([result.statistic, result.pvalue], [case["dhsic"], case["p_value"]], rtol=1e-8)
    assert_allclose(
        dependence(formula, data, standardize=False, **kernels), case["dhsic"], rtol=1e-8
    )


def test_measures_match_dense_formulas(data):
    n, (x, y, z) = len(data), (gaussian(data[name], 1.5) for name in ("x", "v", "z1"))

    def measured(formula, measure):
        sides = ["kernel", "response_kernel", *["given_kernel"] * ("|" in formula)]
        return dependence(
            formula, data, measure=measure, standardize=False, **dict.fromkeys(sides, Gaussian(1.5))
        )

    def r(gram):
        return centred(gram) @ np.linalg.inv(centred(gram) + n * 1e-3 * np.eye(n))

    a, b, rest = x - np.eye(n), y - np.eye(n), np.eye(n) - r(z)
    u_statistic = (
        np.vdot(a, b) + a.sum() * b.sum() / (n - 1) / (n - 2) - 2 * (a @ b).sum() / (n - 2)
    )
    norms = np.linalg.norm(centred(x)) * np.linalg.norm(centred(y))
    expected = {
        ("v ~ x", "hsic_unbiased"): u_statistic / (n * (n - 3)),
        ("v ~ x", "hsic_scaled"): np.vdot(centred(x), y) / norms,
        ("v ~ x", "normalized"): np.trace(r(y) @ r(x)),
        ("v ~ x | z1", "normalized"): np.trace(r(y * z) @ rest @ r(x * z) @ rest),
        ("v ~ x | z1", "trace_difference"): np.trace(centred(y) @ (r(x * z) - r(z))) / n,
    }
    assert_allclose([measured(*key) for key in expected], list(expected.values()), rtol=1e-8)


def test_kernels_match_their_definitions():
    x = np.random.default_rng(0).normal(size=(9, 2)).round()
    distances, equal = np.linalg.norm(x[:, None] - x, axis=2), x[:, 1:] == x[:, 1]
    cases = [
        (Gaussian(2), np.exp(-(distances**2) / 4), True),
        (Laplace(2), np.exp(-distances / 2), True),
        (Linear(), x @ x.T, False),
        (Polynomial(3, 2), (x @ x.T + 2) ** 3, False),
        (Delta(), distances == 0, True),
        (Product([Gaussian(2), Delta()], [[0], [1]]), gaussian(x[:, 0], 2) * equal, True),
    ]
    for kernel, expected, characteristic in cases:
        assert_allclose(operators.centered_gram(x, kernel), centred(expected), atol=1e-12)
        assert kernel.characteristic is characteristic


def test_incomplete_cholesky_meets_its_tolerance(data):
    points = data[["x", "y"]].to_numpy()
    factor, pivots = operators.incomplete_cholesky(points, Gaussian(3), tolerance=1e-5)
    left = gaussian(points, 3) - factor @ factor.T
    assert len(pivots) < 50 and np.trace(left) < 1e-5 * 120
    assert_allclose(left[pivots], 0, atol=1e-12)


def test_the_operator_converges_as_root_n():
    # Under independence the operator is 0, so its norm is its error.
    rng, sizes = np.random.default_rng(0), [50, 400, 3200]
    errors = [
        np.mean([operators.cross_covariance(*rng.normal(size=(2, n))).hs_norm for _ in range(25)])
        for n in sizes
    ]
    assert np.polyfit(np.log(sizes), np.log(errors), 1)[0] == pytest.approx(-0.5, abs=0.06)


def test_the_leading_pair_attains_the_largest_singular_value(data):
    operator = operators.cross_covariance(
        data["x"], data["y"], x_kernel=Gaussian(1), y_kernel=Gaussian(1)
    )
    product = centred(gaussian(data["x"], 1)) @ centred(gaussian(data["y"], 1))
    largest = np.linalg.eigvals(product).real.max() ** 0.5 / 120
    assert operator.covariance(*operator.leading_pair()) == pytest.approx(largest)
    assert operator.covariance(np.sin, np.cos) == pytest.approx(
        np.cov(np.sin(data["x"]), np.cos(data["y"]), bias=True)[0, 1]
    )


def test_the_conditional_trace_is_a_kernel_ridge_residual(data):
    y, gram = data[["y", "v"]] - data[["y", "v"]].mean(), centred(gaussian(data["z1"], 1))
    alpha = KernelRidge(alpha=1.2, kernel="precomputed").fit(gram, y).dual_coef_
    least = ((y - gram @ alpha) ** 2).mean() + 0.01 * np.diag(alpha.T @ gram @ alpha)
    operator = operators.conditional_covariance(
        y, data["z1"], y_kernel="linear", given_kernel=Gaussian(1), regularization=0.01
    )
    assert operator.trace == pytest.approx(least.sum())
    assert operator.quadratic_form(lambda rows: rows["v"]) == pytest.approx(least["v"])


def test_the_trace_difference_vanishes_when_the_conditioning_set_suffices():
    table = with_response(normal_table(0, 3000, 2), "sin(2 * x1) + 0.3 * e")
    needless, needed = (
        dependence(f, table, measure="trace_difference") for f in ("y ~ x2 | x1", "y ~ x1 | x2")
    )
    assert abs(needless) < 0.06 * needed


@pytest.mark.parametrize("null", ["permutation", "gamma", "spectral"])
def test_each_null_holds_its_level(null):
    tables = (with_response(normal_table(seed, 60, 1), "e") for seed in range(300))
    pvalues = np.array(
        [independence_test("y ~ x1", t, null=null, n_resamples=99).pvalue for t in tables]
    )
    assert 0.02 <= np.mean(pvalues <= 0.05) <= 0.08


def test_the_default_test_ignores_units_labels_and_row_order(wine):
    formula = "Cultivar ~ ash + magnesium"
    table = wine.assign(Cultivar=np.random.default_rng(0).permutation(wine["Cultivar"]).astype(str))
    changed = table.assign(
        ash=1e5 * table["ash"],
        Cultivar=table["Cultivar"].astype(str).map({"1": "z", "2": "a", "3": "k"}),
    )
    assert (
        independence_test(formula, table).pvalue
        == independence_test(formula, changed[::-1]).pvalue
        > 0.01
    )


def test_a_monte_carlo_pvalue_is_never_zero_and_the_result_names_its_parts(wine):
    result = independence_test("Cultivar ~ .", wine, n_resamples=199)
    assert result.pvalue == 1 / 200
    for part in (
        "p-value = 0.005",
        "response kernel: delta",
        "Gaussian, width",
        "null: permutation",
    ):
        assert part in str(result.summary())


def test_one_curved_predictor_is_seen_among_thirteen():
    assert (
        independence_test("y ~ .", with_response(normal_table(0, 200, 13), "x1**2 + e")).pvalue
        < 0.01
    )


def test_many_rows_go_through_factors():
    result = independence_test(
        "y ~ x1 + x2", with_response(normal_table(0, 30_000, 2), "0.05 * x1**2 + e")
    )
    assert result.null == "spectral" and result.pvalue < 1e-4
    assert "low-rank" in str(result)


def test_objects_enter_through_a_function_or_a_matrix(data):
    table = pd.DataFrame(
        {"y": data["y"], "s": [set(range(int(12 + 3 * x))) for x in data["x"]], "z": data["z1"]}
    )
    table.loc[3, "y"] = np.nan

    def overlap(a, b):
        return len(a & b) / len(a | b)

    matrix = operators.gram(table["s"].tolist(), overlap)
    by_function, by_matrix = (
        independence_test("y ~ s", table, kernel=k) for k in (overlap, matrix)
    )
    assert by_function.statistic == pytest.approx(by_matrix.statistic)
    assert by_function.pvalue < 0.01 < independence_test("y ~ s | z", table, kernel=overlap).pvalue
    assert independence_test("y ~ z | s", table, given_kernel=overlap).pvalue < 0.01


@pytest.mark.parametrize("discrete", [False, True])
def test_the_conditional_test_has_its_level_and_power(discrete):
    def pvalue(seed, effect):
        table = normal_table(seed, 200, 3)
        z = table[["x1", "x2"]].round().clip(-1, 1) if discrete else table[["x1", "x2"]]
        shared = np.sin(z["x1"] + z["x2"])
        table = z.assign(
            x=shared + table["x3"] / 2, y=shared + (table["e"] + effect * table["x3"]) / 2
        )
        return independence_test("y ~ x | .", table).pvalue

    null = np.array([pvalue(seed, 0) for seed in range(80)])
    assert np.mean(null <= 0.05) <= 0.11 and 0.4 < null.mean() < 0.62
    assert max(pvalue(seed, 0.5) for seed in range(5)) < 0.01


def test_measures_on_many_rows_are_sums_over_blocks():
    table = with_response(normal_table(0, 200_000, 1), "x1 + e")
    kernels = {"kernel": Gaussian(2), "response_kernel": Gaussian(2), "standardize": False}

    def mean_kernel(*covariances):
        """Of the product of both kernels, at a normal difference with the sum of these."""
        return np.linalg.det(np.eye(2) + sum(covariances) / 2) ** -0.5

    joint, apart = np.array([[1, 1], [1, 2]]), np.diag([1, 2])
    truth = mean_kernel(joint, joint) + mean_kernel(apart, apart) - 2 * mean_kernel(joint, apart)
    assert dependence("y ~ x1", table, **kernels) == pytest.approx(truth, rel=0.02)
    tracemalloc.start()
    dependence("y ~ x1", table, kernel="laplace")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(table) * 100, "the bytes of one whole factor"


def test_a_kernel_that_can_miss_dependence_is_flagged(table):
    assert "not characteristic" in str(independence_test("y ~ x1", table, kernel="linear"))
    assert "not characteristic" not in str(independence_test("y ~ x1", table))


@pytest.mark.parametrize("formula", ["y ~ x", "m ~ g"])
def test_outliers_and_many_levels_do_not_use_up_a_factor(formula, monkeypatch):
    rng, n = np.random.default_rng(0), 900
    x, g = rng.standard_cauchy(n), rng.integers(60, size=n)
    columns = {"x": x, "y": x + rng.standard_cauchy(n), "m": np.sin(g) + rng.normal(size=n)}
    table = pd.DataFrame(columns).assign(g=pd.Categorical(g))
    exact = dependence(formula, table)
    monkeypatch.setattr(gram, "WHOLE_FACTOR_ROWS", 800)
    monkeypatch.setattr(gram, "_RANK_ON_MANY_ROWS", 24)

    assert_allclose(dependence(formula, table), exact, rtol=0.15)
