"""Terms in s(), against known curves."""

import pickle
import re
import warnings

import dask
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm, rankdata
from support import normal_table

from kdrstat import (
    KdrstatError,
    KdrstatWarning,
    independence_test,
    kdr,
    pool,
    sdr,
    select_dimension,
)
from kdrstat._data.curve_basis import Curve, with_curves
from kdrstat._data.terms import Terms
from kdrstat._frame.blueprint import read_predictors
from kdrstat._frame.dask import dask_problem, row_sample
from kdrstat._frame.model_frame import model_frame
from kdrstat._inference.terms.missed_curves import missed_curves
from kdrstat._smoothing.additive import additive

TRUE_CURVES = {"x1": np.log, "x2": np.sqrt, "x3": np.negative, "x4": np.zeros_like}
QUICK = {"bootstrap": 0, "dimension": False}


def index_of(table):
    return sum(curve(table[name]) for name, curve in TRUE_CURVES.items())


def skewed_table(n, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x1": rng.lognormal(size=n), "x2": rng.exponential(2, n)})
    table = table.assign(x3=rng.gamma(2, 0.5, n), x4=rng.lognormal(0, 0.5, n))
    return table.assign(y=3 * np.tanh(index_of(table) / 2) + rng.normal(0, 0.3, n))


def agreement(fit, table):
    return abs(fit.transform(table)["Dir1"].corr(index_of(table)))


def sir(formula, table):
    return sdr(formula, table, 1, method="sir", n_slices=8)


def read(formula, table, **options):
    return read_predictors(model_frame(formula, table, **options))[:2]


@pytest.fixture(scope="module")
def skewed():
    return skewed_table(400)


@pytest.fixture(scope="module")
def curved(skewed):
    return kdr("y ~ s(.)", skewed, 1)


@pytest.fixture
def mixed():
    table = normal_table(0, 60, 2).rename(columns={"e": "y"})
    return table.assign(b=np.arange(60) % 2, k=np.arange(60) % 4, g=list("uvw") * 20)


def test_the_basis_is_cosines_of_stretched_ranks():
    values = np.arange(41.0) ** 3
    curve, ranks = Curve.of(values, np.ones(41)), norm.cdf(norm.ppf((np.arange(41) + 0.5) / 41) / 2)
    angles, orders = np.pi * (ranks - ranks[0]) / np.ptp(ranks), np.arange(1, 9)
    expected = 2**0.5 * np.cos(np.outer(angles, orders)) / orders**1.5
    assert_allclose(curve.cosines(curve.knots), expected[np.isin(values, curve.knots)], atol=1e-12)
    assert_allclose(curve.cosines(np.array([-9.0, 1e9])), curve.cosines(values[[0, -1]]))


def test_on_few_values_the_basis_is_what_a_line_leaves_of_the_cosines():
    values = np.repeat([0.0, 1, 2, 10, 500], [4, 3, 3, 5, 1])
    ranks = norm.cdf(norm.ppf((rankdata(values) - 0.5) / 16) / 2)
    angles, orders = np.pi * (ranks - ranks[0]) / np.ptp(ranks), np.arange(1, 5)
    cosines, line = 2**0.5 * np.cos(np.outer(angles, orders)) / orders**1.5, np.vander(values, 2)
    left = cosines - line @ np.linalg.lstsq(line, cosines)[0]
    found = Curve.of(values, np.ones(16)).cosines(values)
    assert found.shape[1] == 3
    assert_allclose(found @ found.T, left @ left.T, atol=1e-12)


def test_cosines_that_repeat_other_columns_are_left_out_quietly(mixed):
    with warnings.catch_warnings(action="error"):
        blueprint, x = read("y ~ s(x1) + s(k) + s(I(k^3))", mixed)
    assert blueprint.terms.sizes.tolist() == [9, 2, 1]
    assert np.linalg.matrix_rank(x - x.mean(axis=0)) == 12
    with pytest.warns(KdrstatWarning, match="collinear"):
        blueprint, x = read("y ~ s(x1) + s(I(2 * x1)) + s(x2)", mixed)
    assert blueprint.terms.curves == [0, 2]
    assert_allclose(blueprint.replay(mixed).x, x)


def test_arrays_get_the_curves_that_a_formula_gives(mixed):
    table = mixed.assign(b=mixed["x1"] * mixed["x2"] > 0)
    plain, written = (
        sdr(f, table, 1, method="pls")._problem for f in ("y ~ . + s(x2)", "y ~ s(.)")
    )
    data = with_curves(plain.data)[0]
    assert data.terms.curves == written.data.terms.curves == [0, 1, 3]
    assert_allclose(data.x[plain.positions], written.data.x[written.positions])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ s(g)", "needs one column of numbers"),
        ("y ~ s(poly(x1, 2))", "needs one column of numbers"),
        ("y ~ s(x1, x2)", "takes one variable"),
        ("y ~ s(x1, k = 4)", "nothing to tune"),
        ("y ~ s(x1 + x2)", "for arithmetic"),
        ("y ~ s(x1) * g", "cannot be crossed"),
        ("y ~ (s(.))^2", "cannot be crossed"),
        ("y ~ x1 | s(x2)", "right of the bar"),
        ("y ~ exp(s(x1))", "as a whole term"),
        ("s(y) ~ x1", "among the predictors"),
    ],
)
def test_what_is_no_curve_is_refused(mixed, formula, message):
    with pytest.raises(KdrstatError, match=message):
        kdr(formula, mixed, 1)


def test_other_refusals(mixed, curved):
    for call, message in [
        (lambda: kdr("y ~ s(x1) + x2", mixed, 1, bandwidth=2), "keep s\\(\\) smooth"),
        (lambda: kdr("y ~ s(x1)", mixed, 2), "1 predictor"),
        (lambda: independence_test("y ~ s(x1)", mixed), "without s"),
        (lambda: sir("y ~ x1 + x2", mixed).plot("curves"), "has no curves"),
        (lambda: sir("y ~ s(x1) + x2", mixed).plot("curves", terms="x2"), "must name some"),
        (lambda: curved.plot("loadings"), "only curves"),
    ]:
        with pytest.raises(KdrstatError, match=message):
            call()


def test_the_callers_own_s_comes_first(mixed):
    def s(x):
        return x**2

    assert_allclose(read_predictors(model_frame("y ~ s(x1)", mixed))[1][:, 0], mixed["x1"] ** 2)


def test_the_scores_are_the_true_index_also_in_a_stored_fit(curved):
    new, stored = skewed_table(300, seed=1), pickle.loads(pickle.dumps(curved))
    assert agreement(curved, new) > 0.99
    with warnings.catch_warnings(action="ignore", category=KdrstatWarning):
        assert_allclose(stored.predict(new), curved.predict(new))


def test_beyond_its_range_a_curve_goes_on_as_a_line(curved, skewed):
    new = skewed.iloc[[0, 0, 0]].assign(x3=skewed["x3"].max() + np.array([0, 1, 3]))
    scores, slope = curved.transform(new)["Dir1"], curved.directions["Dir1"]["s(x3).linear"]
    assert_allclose(np.diff(scores), [slope, 2 * slope])


def test_the_summary_has_one_row_for_a_curve(curved, skewed):
    summary = curved.summary(compare=False, **QUICK)
    table = summary.curves
    variances = np.array([curve(skewed[name]).var() for name, curve in TRUE_CURVES.items()])
    assert_allclose(table["Dir1_share"], variances / variances.sum(), atol=0.04)
    assert table["shape"].tolist() == ["curved", "curved", "straight", "straight"]
    assert 9 > table["edf"]["s(x1)"] > 2 * table["edf"]["s(x3)"] > 2
    assert (table["drop_pvalue"] < 0.01).tolist() == [True, True, True, False]
    assert_allclose(table["drop_pvalue"], curved.drop1(["s(x1)", "x2", "x3", "x4"])["pvalue"])
    assert "largest first: s(x1), s(x3) and s(x2)" in " ".join(str(summary).split())
    assert summary.directions.empty
    assert "cos" not in f"{summary}{curved}"


def test_without_shrinkage_a_curve_has_all_its_degrees_of_freedom(skewed):
    fit = kdr("y ~ s(x1) + x2 + x3", skewed, 1, shrinkage=1e-12)
    assert fit.summary(compare=False, **QUICK).curves["edf"].item() == pytest.approx(9, abs=0.01)


def test_the_plot_shows_the_true_curves_within_its_bands(curved, skewed):
    unit = index_of(skewed).std() * np.sign(curved.scores["Dir1"].corr(index_of(skewed)))
    for ax, (name, curve) in zip(curved.plot("curves").axes, TRUE_CURVES.items(), strict=True):
        (x, drawn), (band, rug) = ax.lines[-1].get_data(), ax.collections
        truth = (curve(x) - curve(skewed[name]).mean()) / unit
        assert (ax.get_xlabel(), x[0], x[-1]) == (name, skewed[name].min(), skewed[name].max())
        assert len(rug.get_segments()) == len(skewed)
        is_inside = band.get_paths()[0].contains_points(np.column_stack([x, truth]))
        assert is_inside[1:-1].mean() > 0.7
        # A band that is far too wide would hold the curve's shifted copy too.
        assert band.get_paths()[0].contains_points(np.column_stack([x, drawn + 0.1])).mean() < 0.6
    plt.close("all")


def test_effects_follow_the_curves(curved, skewed):
    steepness = 1.5 / np.cosh(index_of(skewed) / 2) ** 2
    found = curved.effects(["x1", "x3"]).set_index("term")["estimate"]
    assert_allclose(found, [(steepness / skewed["x1"]).mean(), -steepness.mean()], rtol=0.12)


def test_a_sum_of_parabolas_is_one_direction():
    table = normal_table(1, 250, 5)
    index = (table[["x1", "x2", "x3"]] ** 2).sum(axis=1)
    fit = kdr("y ~ s(.)", table.assign(y=index + table.pop("e")), 1)
    assert abs(fit.scores["Dir1"].corr(index)) > 0.95


def test_a_parabola_of_a_straight_index_is_left_to_the_link():
    table = skewed_table(300)
    index = table["x1"] / 2 + table["x2"] / 2 - table["x3"]
    noise = np.random.default_rng(1).normal(0, 0.3, 300)
    fit = kdr("y ~ s(.)", table.assign(y=(index - index.mean()) ** 2 / 4 + noise), 1)
    assert abs(fit.scores["Dir1"].corr(index)) > 0.99


def test_units_signs_and_copies_do_not_matter():
    table, counts = skewed_table(100), np.arange(100) % 3 + 1
    other = table.loc[table.index.repeat(counts)].assign(x1=lambda t: 7 - 1e6 * t["x1"])
    weighted, copied = kdr("y ~ s(.)", table, 1, weights=counts), kdr("y ~ s(.)", other, 1)
    assert_allclose(weighted.predict().repeat(counts), copied.predict(), atol=1e-4)


def test_a_stored_curve_holds_nothing_of_the_rows_left_out(mixed):
    mixed.loc[0, ["x1", "y"]] = 123.456, np.nan
    stored = pickle.dumps(sir("y ~ s(x1) + x2", mixed))
    assert np.float64(mixed["x1"][1:].max()).tobytes() in stored
    assert np.float64(123.456).tobytes() not in stored


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("(y > 0) ~ s(x1) + s(x2) + x3", {}),
        ("cut(y, 4, ordered_result=TRUE) ~ s(x1) + s(x2) + x3", {"cluster": "site"}),
        ("Surv(exp(y), site > 5) ~ s(x1) + s(x2) + x3", {"order_by": "day"}),
        (
            "y ~ s(x1) + s(x2) + x3 | x4",
            {"sampling_weights": "1 + site / 40", "group": "site > 20"},
        ),
    ],
)
def test_responses_and_designs(formula, options):
    table = skewed_table(200).assign(site=np.arange(200) % 40, day=np.arange(200))
    fit = kdr(formula, table, 1, **options)
    assert agreement(fit, table) > 0.95
    assert fit.drop1()["pvalue"]["s(x1)"] < 0.05


def test_a_selection_keeps_or_drops_a_whole_curve():
    fit = kdr("y ~ s(.)", skewed_table(200), 1, sparse=True)
    assert fit.selected == ["s(x1)", "s(x2)", "s(x3)"]
    assert not fit.directions.filter(like="x4", axis=0).to_numpy().any()


def test_curves_that_a_selection_dropped_can_come_back():
    terms = Terms([np.array([0]), np.array([1, 2])], [[], []], [1])
    assert_allclose(terms.mean_variances(np.array([[6.0, 9], [0, 0]])), [3, 2])


def test_a_dask_table(monkeypatch):
    monkeypatch.setattr(row_sample, "WHOLE_CELLS", 0)
    for module in row_sample, dask_problem:
        monkeypatch.setattr(module, "SAMPLE_ROWS", 500)
    table = skewed_table(3000)
    with dask.config.set(scheduler="sync"):
        fit = kdr("y ~ s(.)", dd.from_pandas(table, 2), 1)
    assert fit._problem.census
    assert agreement(fit, table) > 0.99


def test_a_classical_method_takes_the_same_columns(skewed):
    columns = pd.DataFrame(read("y ~ s(x1) + x3", skewed)[1]).add_prefix("c")
    fits = sir("y ~ s(x1) + x3", skewed), sir("y ~ .", columns.assign(y=skewed["y"]))
    assert_allclose(*(fit.eigenvalues for fit in fits), atol=1e-10)


def test_inverse_regression_leaves_the_tests_of_curves_to_the_conditional_test():
    table = skewed_table(150)
    found = sir("y ~ s(.)", table).drop1(["x4"])["pvalue"].item()
    plain = sdr("y ~ .", table, 1, method="pls").drop1(["x4"])["pvalue"].item()
    assert found == pytest.approx(plain, rel=0.2)


def test_the_additive_fit_is_least_squares_when_the_noise_is_faint():
    table = normal_table(0, 40, 3).to_numpy()
    x, y = table[:, :3], table @ [1, -1, 2, 0.01]
    ones = np.column_stack([np.ones(40), x])
    rests = ((np.delete(ones, i, axis=0), np.delete(y, i)) for i in range(40))
    left_out = y - [row @ np.linalg.lstsq(*rest)[0] for row, rest in zip(ones, rests, strict=True)]
    found = additive(x, y, np.ones(40), Terms.single_columns(3))
    assert_allclose(found.left_out, left_out, atol=1e-4)


def test_a_plain_summary_names_the_curves_that_it_lacks():
    notes = kdr("y ~ .", skewed_table(200), 1).summary(**QUICK).notes
    (note,) = (each for each in notes if each.startswith("Curves"))
    assert "s(x1)" in note
    assert "x3" not in note
    # An additive fit gains from curves here too, but the link does their work.
    table = normal_table(0, 200, 2)
    fit = kdr("y ~ .", table.assign(y=table.pop("e") / 5 + np.exp(table.sum(axis=1) / 2)), 1)
    assert missed_curves(fit._solution.cross_fits.on(None, 0), 1, None) is None


def test_a_pooled_summary_tests_each_curve_and_lists_no_cosine():
    table = skewed_table(100)[["y", "x1", "x2", "x3"]]
    fit = kdr("y ~ s(.)", table, 1)
    report = str(pool([fit, kdr("y ~ s(.)", table.assign(x3=table.x3.round(1)), 1)]).summary())

    assert re.search(r"s\(x2\) +\S+ +<0.0001", report) and "cos" not in report
    assert "too few rows" not in str(kdr("y ~ s(.)", table[:60], 1).summary(**QUICK))


def test_inverse_regressions_test_of_d_refuses_curves(skewed):
    with pytest.raises(KdrstatError, match="break the conditions"):
        select_dimension("y ~ s(.)", skewed, method="sir", criterion="test")


def test_a_predictor_may_span_a_hundred_powers_of_ten():
    rng = np.random.default_rng(0)
    size = rng.choice([-1, 1], 200) * 10.0 ** rng.uniform(-50, 50, 200)
    table = pd.DataFrame({"size": size, "x": rng.normal(size=200)})
    table["y"] = 2 * table["x"] + 0.1 * rng.normal(size=200)
    curve = Curve.of(size, np.ones(200))

    assert np.all(np.diff(curve.rank(np.sort(size))) >= 0)
    assert np.corrcoef(kdr("y ~ s(size) + x", table, 1).predict(), table["y"])[0, 1] > 0.99
