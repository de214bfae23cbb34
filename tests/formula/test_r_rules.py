"""R's rules for vectors, and its functions with their arguments."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix as formulaic_matrix
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline
from support import reference, reloaded

from kdrstat import KdrstatError, datasets, sdr
from kdrstat._frame.blueprint import read_predictors
from kdrstat._frame.model_frame import model_frame
from kdrstat._frame.model_matrix import column_names, model_matrix

R = reference("model_matrix_cases")
NAMED_OTHERWISE = ("y ~ cut(x, quantile", "y ~ cut(age, seq", "y ~ poly(x, z")
NA = np.nan
SMALL = pd.DataFrame(
    {
        "y": [3.0, 1, 4, 1, 5, 9],
        "x": [-2.0, -1, 0.5, 1, 2, 4],
        "k": [1, 2, 3, 7, 7, 100000],
        "m": [1, NA, -1, NA, 2, 6],
        "s": ["7", "a", None, "7", "b", "a"],
        "o": pd.Categorical(["lo", "hi", "mid"] * 2, ["lo", "mid", "hi"], ordered=True),
        "cf": pd.Categorical(["8", "4", "6"] * 2),
        "day": pd.date_range("2020-01-01", periods=6, tz="Europe/Zurich"),
    }
)


def columns(formula, data, **options):
    frame = model_frame(formula, data, **options)
    parts = frame.predictors.codings, frame.predictors.variables
    return pd.DataFrame(model_matrix(*parts), frame.positions, column_names(*parts))


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["subset"] or case["formula"])
def test_rows_and_columns_are_those_of_r(case):
    factors = {name: pd.CategoricalDtype(levels) for name, levels in R["factors"].items()}
    data = pd.DataFrame(R["table"]).astype(factors)
    found = columns(case["formula"], data, subset=case["subset"])
    assert found.index.tolist() == case["rows"]
    assert_allclose(found, case["matrix"], atol=1e-6)
    assert list(found) == case["names"] or case["formula"].startswith(NAMED_OTHERWISE)


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("k %in% c(c(1, c(2)), 6:7)", [1, 1, 0, 1, 1, 0]),
        ("k %in% c(1, '7')", [1, 0, 0, 1, 1, 0]),
        ("x - max(c(x, 2 * x))", [-10, -9, -7.5, -7, -6, -4]),
        ("s == 7", [1, 0, NA, 1, 0, 0]),
        ("k == '7.0'", [0, 0, 0, 0, 0, 0]),
        ("k == '1e+05' & k == '100000'", [0, 0, 0, 0, 0, 1]),
        ("k > '3'", [0, 0, 0, 1, 1, 0]),
        ("(x > 0) == 'TRUE'", [0, 0, 1, 1, 1, 1]),
        ("o > 'lo'", [0, 1, 1, 0, 1, 1]),
        ("'mid' >= o", [1, 0, 1, 1, 0, 1]),
        ("ordered(cf, c(8, 6, 4)) > 8", [0, 1, 1, 0, 1, 1]),
        ("day >= '2020-01-05'", [0, 0, 0, 0, 1, 1]),
        ("m > 0", [1, NA, 0, NA, 1, 1]),
        ("!(m > 0)", [0, NA, 1, NA, 0, 0]),
        ("m > 0 & x > 0", [0, 0, 0, NA, 1, 1]),
        ("m > 0 | x > 0", [1, NA, 1, 1, 1, 1]),
        ("m %in% c(1, 2)", [1, 0, 0, 0, 1, 0]),
        ("m %in% c(1, NA)", [1, 1, 0, 1, 0, 0]),
        ("x > 0 & log(x) > 0", [0, 0, 0, 0, 1, 1]),
        ("ifelse(x > 0, m, 0)", [0, 0, -1, NA, 2, 6]),
        ("ifelse(m > 0, 1, 2)", [1, NA, 2, NA, 1, 1]),
        ("ifelse(x < 0, NA, log2(x))", [NA, NA, -1, 0, 1, 2]),
        ("ifelse(no = 0, x > 0, log2(x))", [0, 0, -1, 0, 1, 2]),
        ("is.na(s) + is.na(m)", [0, 1, 1, 1, 0, 0]),
        ("pmax(m, 0)", [1, NA, 0, NA, 2, 6]),
        ("pmax(m, 0, na.rm = TRUE)", [1, 0, 0, 0, 2, 6]),
        ("x * mean(m)", [-4, -2, 1, 2, 4, 8]),
        ("scale(m, scale = FALSE)", [-1, NA, -3, NA, 0, 4]),
        ("rank(m)", [2, NA, 1, NA, 3, 4]),
        ("np.square(m) + np.square(ifelse(is.na(m), 0, m))", [2, NA, 2, NA, 8, 72]),
        ("np.select([m > 1, m < 0], [m, 5], 0)", [0, NA, 5, NA, 2, 6]),
        ("as.numeric(o)", [1, 3, 2, 1, 3, 2]),
        ("as.numeric(cf)", [8, 4, 6, 8, 4, 6]),
        ("as.numeric(as.character(cf))", [8, 4, 6, 8, 4, 6]),
        ("cut(x, c(4, -2, 1), FALSE, TRUE)", [1, 1, 1, 1, 2, 2]),
        ("cut(x, c(-2, 1, 4), FALSE, TRUE, FALSE)", [1, 1, 1, 2, 2, 2]),
        ("cut(m, breaks = c(-5, 1, 9), FALSE)", [1, NA, 1, NA, 2, 2]),
        ("factor(cf, c(8, 6, 4), c('big', 'big', 'small')) == 'big'", [1, 0, 1, 1, 0, 1]),
        ("k %in% seq(1, 7, length.out = 3)", [1, 0, 0, 1, 1, 0]),
        ("k %in% seq(from = 7, to = 2, by = -4)", [0, 0, 1, 1, 1, 0]),
    ],
)
def test_an_expression_gives_these_values_and_drops_the_missing(term, expected):
    found = columns(f"y ~ I(0 + ({term}))", SMALL).iloc[:, 0].reindex(range(6))
    assert_allclose(found, expected)


@pytest.mark.parametrize(
    "term",
    [
        "I(log(x) > 0)",
        "I(!(log(x) > 0))",
        "I(log(x) > 0 | k > 2)",
        "I(log(x) %in% 0)",
        "ifelse(log(x) > 0, 1, 0)",
        "ifelse(k == 7, NA, log(x))",
        "np.where(log(x) > 0, 1, 0)",
        "pmax(log(x), 0)",
        "I(m - mean(log(x)))",
        "scale(log(x))",
        "bs(log(x), 3)",
        "cut(log(x), 2)",
    ],
)
def test_an_undefined_value_is_traced_to_its_source(term):
    with pytest.raises(KdrstatError, match=r"'log\(x\)' is undefined in row 0, where x is -2\."):
        columns(f"y ~ {term}", SMALL)


def test_an_undefined_value_outside_the_subset_does_no_harm():
    logs = np.log(SMALL["x"][2:])
    found = columns("y ~ scale(log(x))", SMALL, subset="x > 0")
    assert_allclose(found.iloc[:, 0], (logs - logs.mean()) / logs.std())


def test_text_and_numbers_compare_in_a_subset():
    wine = datasets.load("wine")
    for cultivar in (wine["Cultivar"].astype(int), wine["Cultivar"].astype(str)):
        for subset in ('Cultivar != "3"', "Cultivar != 3"):
            frame = model_frame("alcohol ~ hue", wine.assign(Cultivar=cultivar), subset=subset)
            assert len(frame.index) == 130


def test_round_takes_the_nearer_neighbour_as_stored():
    """As round(x, 1) in R 4.5.3."""
    data = SMALL.assign(x=[0.15, 0.25, 0.35, 0.45, 0.55, 0.65])
    assert columns("y ~ round(x, 1)", data).iloc[:, 0].tolist() == [0.1, 0.2, 0.3, 0.4, 0.6, 0.7]


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ relevel(o, ref = 3)", ["lo", "mid"]),
        ("y ~ relevel(factor(k), 7)", ["1", "2", "3", "100000"]),
        ("y ~ x:k + x:o", ["k", "omid", "ohi"]),
        ("y ~ x:o", ["olo", "omid", "ohi"]),
    ],
)
def test_the_baseline_level(formula, names):
    assert [name.split(")")[-1].split(":")[-1] for name in columns(formula, SMALL)] == names


@pytest.mark.parametrize(
    "term",
    [
        "I(o > 'lo')",
        "as.numeric(o)",
        "as.integer(factor(o))",
        "factor(o, labels = c('a', 'b', 'c'))",
        "relevel(o, 2)",
        "interaction(o, x3 > 0)",
        "addNA(fm)",
        "ifelse(is.na(m), median(m), m)",
        "cut(x3, quantile(x3), include.lowest = TRUE)",
        "poly(x3, x4, degree = 2)",
        "ns(x3, 3)",
    ],
)
def test_a_new_row_is_read_as_the_fitted_ones_were(table, term):
    gaps = table.index % 4 > 0
    data = table.assign(o=SMALL["o"].array.repeat(10), m=table["x3"].where(gaps))
    data["fm"] = data["o"].where(gaps)
    fit = reloaded(sdr(f"y ~ x1 + {term}", data, 1, method="sir"))
    as_text = data.astype({"o": object, "fm": object})
    for rows in ([12], [13], [25, 1, 12]):
        assert_allclose(fit.transform(as_text.iloc[rows]), fit.scores.iloc[rows])


def test_an_unseen_level_has_no_place_in_the_order(table):
    fit = sdr("y ~ x1 + I(o > 'lo')", table.assign(o=SMALL["o"].array.repeat(10)), 1, method="sir")
    with pytest.raises(KdrstatError, match="lacks the value 'top'"):
        fit.transform(table.assign(o="top"))


@pytest.mark.parametrize(
    "term",
    [
        "poly(x1, 4)",
        "bs(x1, 6)",
        "bs(x1, df=4, degree=1, lower_bound=-9, upper_bound=9)",
        "cr(x1, 5)",
        "cr(x1, 4, constraints='center')",
        "cr(x1, 3, cyclic=True, constraints='center')",
        "cr(x1, knots=[0.5, -0.5])",
    ],
)
def test_a_basis_is_that_of_formulaic(table, term):
    table["x1"] = table["x1"].round(1)
    expected = formulaic_matrix(f"0 + {term}", table)
    assert_allclose(columns(f"y ~ {term}", table), expected, atol=1e-12)


def test_a_natural_spline_continues_as_a_line(table):
    blueprint, x, _ = read_predictors(model_frame("y ~ ns(x1, knots = c(1, 0))", table))
    knots = [table["x1"].min(), 0, 1, table["x1"].max()]
    curve = CubicSpline(knots, [0, 2, -1, 3], bc_type="natural")
    slopes = np.linalg.lstsq(x, curve(table["x1"]))[0]
    beyond = blueprint.replay({"x1": [knots[0] - 2, knots[-1] + 5]})[2]
    assert_allclose(beyond @ slopes, [-2 * curve(knots[0], 1), 3 + 5 * curve(knots[-1], 1)])
