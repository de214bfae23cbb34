"""Subsamples keep the rare rows, and a weight means copies of a row throughout a fit."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import normal_table, with_response

from kdrstat import kdr, sdr
from kdrstat._data import row_order
from kdrstat._data.observations import Observations
from kdrstat._data.responses import Numeric
from kdrstat._data.row_design import independent_design
from kdrstat._data.terms import Terms
from kdrstat._frame.problem import read_problem


def with_rare(n, k, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    table["rare"] = 1.0 * (np.arange(n) < k)
    return table.assign(y=table.a + table.b + 3 * table.rare + 0.5 * rng.normal(size=n))


def rare_class(n, k, seed):
    table = with_response(normal_table(seed, n, 3), "x1 + 0.3 * e")
    return table.assign(y=table["y"].rank(ascending=False) <= k)


def observations(table):
    table = table.sample(frac=1, random_state=0)
    x, y = table.drop(columns="y").to_numpy(), Numeric.of(table[["y"]].to_numpy())
    design = independent_design(x, y, np.ones(len(x)), None)
    return Observations(x, y, design, Terms.single_columns(x.shape[1]))


@given(st.integers(0, 10_000), st.integers(1, 60))
def test_a_subsample_keeps_the_rare_rows_and_undoes_the_top_up(seed, k):
    part = observations(with_rare(10_000, k, seed)).subsample(1000)
    rare = part.x[:, 3]
    assert rare.sum() == k and len(part) < 1100
    assert part.weights @ rare / part.size == pytest.approx(k / 10_000, rel=0.01)
    assert part.design.as_whole_table().size == pytest.approx(10_000, rel=0.01)


def test_a_subsample_knows_the_variances_of_the_whole_table():
    data = observations(with_rare(20_000, 20, 0))
    part, rng = data.subsample(2000), np.random.default_rng(0)
    values = part.x - data.x.mean(axis=0)
    expected = len(data) * data.x.var(axis=0)
    assert_allclose(part.design.as_whole_table().variances(values), expected, rtol=0.1)
    draws = [part.design.table_resample(rng) for _ in range(1000)]
    sums = [design.weights @ values[rows] for rows, design in draws]
    assert_allclose(np.var(sums, axis=0), expected, rtol=0.15)


@pytest.mark.parametrize("seed", [15, 27])
def test_a_rare_indicator_gets_its_loading(seed):
    fit = kdr("y ~ .", with_rare(20_000, 20, seed), 1)
    loadings = fit.tidy().set_index("term")[["estimate", "std_error"]] / fit.directions.iloc[0, 0]
    assert loadings.loc["rare", "estimate"] == pytest.approx(3, abs=0.35)
    assert loadings.loc["rare", "std_error"] == pytest.approx(0.5 / 20**0.5, rel=0.4)
    assert fit.drop1().loc["rare", "pvalue"] < 1e-6


def test_every_level_of_a_skewed_factor_gets_its_loading():
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, 41) ** 2
    level, effects = rng.choice(40, 50_000, p=shares / shares.sum()), rng.normal(size=40)
    table = with_response(normal_table(0, 50_000, 2), "x1 + 0.5 * e").assign(
        f=pd.Categorical(level)
    )
    loadings = kdr("y ~ .", table.assign(y=table["y"] + effects[level]), 1).directions["Dir1"]
    errors = loadings.iloc[2:] / loadings["x1"] - (effects[1:] - effects[0])
    assert (errors.abs() < 4 * 0.5 / np.bincount(level)[1:] ** 0.5 + 0.03).all()


@pytest.mark.parametrize("seed", [0, 1])
def test_a_class_of_ten_rows_has_a_summary(seed):
    summary = kdr("y ~ .", rare_class(20_000, 10, seed).drop(columns="x3"), 1).summary(bootstrap=4)
    assert summary.comparison.loc[["kdr", "sir"], "score"].notna().all()
    assert summary.dimension is not None


@pytest.mark.parametrize("seed", [0, 5])
def test_the_summary_of_a_rare_class_shows_the_error_over_samples(seed):
    fit = kdr("y ~ .", rare_class(30_000, 30, seed), 1)
    quick = fit.summary(bootstrap=30, dimension=False, compare=False).stability
    # Over samples, the angle between the fit and the truth has a median near 3.5 degrees.
    assert 3.5 / 2 < quick.loc["Dir1", "median_angle"] < 3.5 * 2


@pytest.mark.filterwarnings("ignore:.*of the variance of")
def test_a_response_with_five_events_is_fitted():
    table = normal_table(0, 20_000, 3).drop(columns="e")
    table["y"] = (table["x1"] - table["x1"].nlargest(6).min()).clip(0)
    assert kdr("y ~ .", table, 1).directions.loc["x1", "Dir1"] > 0.9


def test_no_subsample_is_nearly_the_whole_table():
    fit = kdr("y ~ .", with_response(normal_table(0, 2019, 3), "x1 + e"), 2)
    text = str(fit.summary(bootstrap=2, dimension=False))
    assert "subsample" not in text and "tuned on" not in text


def test_every_standard_error_and_test_counts_the_copies():
    table = with_response(normal_table(0, 200, 3), "x1 + 0.5 * e")
    counts = np.random.default_rng(0).integers(1, 4, 200)
    few, many = (kdr("y ~ .", table, 1, weights=k * counts) for k in (1, 100))

    def errors(fit):
        return [
            fit.tidy()["std_error"].iloc[1],
            fit.select_dimension().table.loc[1, "se"],
            fit.compare(methods=["sir"], n_resamples=0).table.loc["sir", "se"],
            fit.sufficiency_test().statistic ** -0.5,
            np.median(fit.bootstrap(100).distances),
        ]

    assert_allclose(np.divide(errors(few), errors(many)), 10, rtol=0.35)


@pytest.mark.parametrize("seed", range(3))
def test_a_few_ties_among_many_rows_are_settled_by_their_values(monkeypatch, seed):
    monkeypatch.setattr(row_order, "ORDERING_ROWS", 10)
    table = with_response(normal_table(seed, 60, 3), "x1 + e")
    table.loc[[5, 9, 30], "y"] = table.y[0]
    table.loc[60] = table.loc[9]
    shuffled = table.sample(frac=1, random_state=seed)
    first = sdr("y ~ x1 + x2 + x3", table, 1, method="linear")._problem
    second = sdr("y ~ x3 + x2 + x1", shuffled, 1, method="linear")._problem

    assert_allclose(first.data.x, second.data.x[:, ::-1])
    assert_allclose(first.data.x[first.positions], table[["x1", "x2", "x3"]])
    assert first.data.weights[first.positions[9]] == 2 and len(first.data) == 60


def test_a_subsample_keeps_the_heavy_rows_and_the_events():
    table, rng = normal_table(0, 6000, 2), np.random.default_rng(0)
    table = table.assign(w=np.where(table.index < 40, 500, 1), t=np.exp(2 * table.pop("e")))
    table["y"] = rng.poisson(table.t / 1000)
    heavy = sdr("x2 ~ x1", table, 1, method="linear", sampling_weights="w")._problem.data
    rare = kdr("y ~ x1 + offset(log(t))", table, 1, family="poisson")._problem.data

    assert (heavy.design.scales[heavy.design.subsample(600).rows] > 0.01).sum() == 40
    assert rare.subsample(600).response.numbers.sum() > 0.9 * table.y.sum()


def test_a_large_subsample_keeps_a_thousand_rare_events():
    table = with_response(normal_table(0, 200_000, 2), "e > 2.6")
    part = read_problem("y ~ .", table, 0).data.subsample(20_000)
    assert part.response.codes.sum() == table.y.sum() > 800
