"""The conditional test on rare events and hard nulls, and the tests of a fit that rest on it."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from scipy.stats import hypergeom, kstest
from support import normal_table, with_response

from kdrstat import KdrstatWarning, independence_test, sdr
from kdrstat._data.responses import Numeric
from kdrstat._data.row_design import independent_design
from kdrstat._independence.adjustment.conditioning import Conditions, adjust
from kdrstat._independence.residual_features import ResidualSide
from kdrstat._numerics.chisquare import mean_zero_test

# The number of columns of z, a function of them that both sides share, and the noise.
SHARED = {
    "fast sine": (3, lambda z: np.sin(2 * np.pi * z[0]), 0.5),
    "step": (2, lambda z: 2.0 * (z[0] > 0.3), 0.2),
    "staircase": (2, lambda z: np.round(z[1]), 0.2),
    "corner": (3, lambda z: 2.0 * ((z[0] > 0) & (z[1] > -0.3)), 0.5),
    "kink, little noise": (2, lambda z: np.abs(z[0]), 0.02),
    "steep curve, little noise": (3, lambda z: np.tanh(3 * z[0]), 0.01),
    "ten faint curves": (10, lambda z: np.cos(1.5 * z).sum(axis=0), 0.5),
    "triple product": (5, lambda z: z[0] * z[1] * z[3], 0.5),
    "curved interaction": (4, lambda z: 2 * np.sin(2 * z[0]) * np.cos(z[2]), 0.5),
    "oblique kink": (4, lambda z: np.abs(z[0] + z[1] - z[2]), 0.1),
    "rotated chequerboard": (3, lambda z: np.sign((z[0] + 2 * z[1]) * (2 * z[0] - z[1])), 0.5),
    "cone": (4, lambda z: np.linalg.norm(z, axis=0), 0.125),
    "maximum": (4, lambda z: z.max(axis=0), 0.125),
}


def pvalues(tables, formula="y ~ x | .", **options):
    return np.array([independence_test(formula, table, **options).pvalue for table in tables])


def events(seed, n, slope, cut, rho=0.0):
    z, u, v = np.random.default_rng(seed).normal(size=(3, n))
    v = rho * u + np.sqrt(1 - rho**2) * v
    return pd.DataFrame({"x": slope * z + u > cut, "y": slope * z + v > cut, "z": z})


@pytest.mark.parametrize("name", SHARED)
def test_what_the_regression_misses_cannot_pass_for_dependence(name):
    (p, function, noise), n = SHARED[name], 300

    def shift(seed):
        rng = np.random.default_rng(seed)
        z = rng.normal(size=(p, n))
        shared = function(z)[:, None] / noise
        x, y = (Numeric.of(shared + rng.normal(size=(n, 1))) for _ in range(2))
        design = independent_design(z.T, x, np.ones(n), None)
        span = adjust(
            [ResidualSide(x, design.weights), ResidualSide(y, design.weights)],
            Conditions(z.T, []),
            design,
        ).span
        # The mean of the summed products, in standard deviations.
        return np.sum(span.remainder(shared) ** 2) / np.sqrt(span.residual_df)

    # Three small shifts settle the median of five, and spare the other fits.
    small = (seed for seed in range(5) if shift(seed) < 0.5)
    assert len(list(islice(small, 3))) == 3


def test_pvalues_are_uniform_on_a_continuous_null():
    tables = (with_response(normal_table(seed, 150, 2), "x2**2 + e") for seed in range(150))
    found = pvalues(tables, "y ~ x1 | x2")
    assert found.max() < 1 and kstest(found, "uniform").pvalue > 0.01


def test_a_small_sum_of_products_has_a_pvalue_below_one():
    rows = np.random.default_rng(0).normal(size=(200, 6)) * [5, 1, 1, 1, 1, 1]
    rows -= 0.9 * rows.mean(axis=0)
    assert 0.8 < mean_zero_test(rows, np.ones(200), np.zeros(200))[1] < 1


def test_rare_events_given_a_factor_get_the_exact_stratified_pvalue():
    # Each of two strata has 500 rows and 6 events of each kind. Only one row has both.
    rows = np.arange(1000)
    x, y = rows % 500 < 6, np.isin(rows, [*range(5, 11), *range(510, 516)])
    table = pd.DataFrame({"x": x, "y": y, "z": rows < 500})
    exact = 1 - hypergeom.pmf(0, 500, 6, 6) ** 2
    found = [independence_test("y ~ x | z", table, rng=seed).pvalue for seed in range(6)]
    assert np.mean(found) == pytest.approx(exact, abs=0.025)
    apart = table.assign(y=np.roll(y, 10))
    assert independence_test("y ~ x | z", apart).pvalue > 0.5


def test_rare_events_with_a_shared_risk_hold_the_level_and_have_power():
    null = pvalues((events(seed, 500, 1, 2.6) for seed in range(120)), n_resamples=99)
    assert np.mean(null <= 0.1) <= 0.15
    assert pvalues(events(seed, 1000, 1, 2.6, 0.8) for seed in range(2)).max() < 0.01


def test_matched_pairs_are_permuted_within_the_pairs():
    def pairs(seed, effect):
        table = normal_table(seed, 120, 2).assign(pair=pd.Categorical(np.arange(120) // 2))
        shared = 3 * table["x2"].to_numpy()[np.arange(120) // 2]
        return table.assign(x=shared + table.x1, y=shared + effect * table.x1 + table.e)

    null = pvalues((pairs(seed, 0) for seed in range(60)), "y ~ x | pair", n_resamples=99)
    assert np.mean(null <= 0.1) <= 0.2 and 0.42 < null.mean() < 0.62
    result = independence_test("y ~ x | pair", pairs(0, 1))
    assert result.pvalue < 0.01 and "permutation within 60 strata" in str(result)


def test_ten_thousand_levels_need_no_indicators():
    table = normal_table(0, 30_000, 2).assign(f=np.arange(30_000) // 3)
    shared = table["x2"].to_numpy()[table["f"]]
    table = table.assign(x=shared + table.x1, y=shared + table.e)
    assert independence_test("y ~ x | factor(f)", table).pvalue > 0.01
    assert independence_test("I(y + 0.05 * x) ~ x | factor(f)", table).pvalue < 1e-4


@pytest.mark.parametrize(
    ("response", "component"),
    [
        ("0.6 * x1 * sin(3 * x2) + e", "a sign that varies"),
        ("sin(x2) + 0.4 * x1**2 + e", "the predictor's shape"),
        ("x2 + exp(0.4 * x1) * e", "the response's shape"),
        ("0.6 * (x1**2 - 1) * x2 + e", "shape and the response's location, with a sign"),
        ("exp(0.6 * x1 * tanh(2 * x2)) * e", "the response's shape, with a sign"),
    ],
)
def test_dependence_without_partial_correlation_is_found_and_named(response, component):
    result = independence_test("y ~ x1 | x2", with_response(normal_table(0, 400, 2), response))
    assert result.pvalue < 1e-3 and component in " ".join(str(result).split())


@pytest.mark.parametrize("effect", ["abs(x2) + sin(3 * x3)", "sqrt(x2**2 + x3**2) * 3"])
def test_the_result_ignores_units_and_row_order(effect):
    table = with_response(normal_table(0, 200, 3), f"{effect} + 0.3 * e")
    changed = table.assign(x2=1e4 * table.x2 + 7, y=table.y / 50)[::-1]
    first, second = pvalues([table, changed], "y ~ x1 | .")
    assert first == pytest.approx(second, rel=1e-5)


def test_a_side_that_z_nearly_fixes_gets_a_warning():
    table = with_response(normal_table(0, 200, 2), "e")
    with pytest.warns(KdrstatWarning, match="'x2' leaves 'x' almost no variation"):
        independence_test("y ~ x | x2", table.assign(x=table.x2**2 + 0.01 * table.x1))


def test_sir_names_the_binary_column_that_fixes_the_class():
    table = normal_table(0, 200, 3)
    table = table.assign(k=1.0 * (table.e > 0), y=table.e > 0).drop(columns="e")
    tests = sdr("y ~ .", table, 1, method="sir").drop1().filter(regex="^pvalue(?!.*_dr)")
    assert (tests.loc["k"] < 1e-6).all() and (tests.drop("k") > 0.05).all(axis=None)


@pytest.mark.parametrize("method", ["kdr", "sir"])
def test_the_tests_of_a_fit_are_not_fooled_by_rare_events(method):
    rows = np.arange(1500)
    table = normal_table(0, 1500, 1).assign(rare=1.0 * (rows < 4))
    table = table.assign(y=(table.x1 / 2 + table.e > 2.6) & (rows >= 4)).drop(columns="e")
    fit = sdr("y ~ .", table, 1, method=method)
    sufficiency = fit.sufficiency_test()
    assert sufficiency.pvalue > 0.05 and "seed 0" in " ".join(str(sufficiency).split())
    assert fit.drop1().loc["rare", "pvalue"] > 0.2
    # Chance alone brings one shared event in about one table of twenty, mostly where x1 is high.
    table.loc[table["x1"][:4].idxmax(), "y"] = True
    assert sdr("y ~ .", table, 1, method=method).drop1().loc["rare", "pvalue"] > 0.01
