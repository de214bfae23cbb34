import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars
import pytest
from numpy.testing import assert_allclose
from support import input_table, normal_table, reference

from kdrstat import KdrstatError, independence_test, sdr, subspace_distance
from kdrstat._frame.blueprint import read_predictors
from kdrstat._frame.model_frame import model_frame
from kdrstat._frame.responses.readers import read_response


def matrix(formula, data):
    blueprint, x, _ = read_predictors(model_frame(formula, data))
    return pd.DataFrame(x, columns=blueprint.used_names)


def response(formula, data):
    return read_response(model_frame(formula, data))[1].values


def sir(formula, data, **options):
    return sdr(formula, data, 1, method="sir", **options)


@pytest.mark.parametrize(
    "case", reference("model_matrix").values(), ids=lambda case: case["formula"]
)
def test_matches_r_model_matrix(case):
    data = input_table("mixed.csv").astype({"f": pd.CategoricalDtype(["lo", "mid", "hi"])})
    # R's first column is the intercept, or the level that stands in for it.
    expected = pd.DataFrame(case["matrix"], columns=case["columns"], dtype=float).iloc[:, 1:]
    pd.testing.assert_frame_equal(matrix(case["formula"], data), expected, atol=1e-10, rtol=0)
    assert_allclose(response(case["formula"], data), case["response"])
    assert (model_frame(case["formula"], data).positions + 1).tolist() == case["rows_kept"]


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("y ~ x1 + ... + x4", "x1 x2 x3 x4"),
        ("y ~ . - x2 - 1", "x1 x3 x4"),
        ("scale(y) ~ .", "x1 x2 x3 x4"),
        ("log(abs(`y`)) ~ .", "x1 x2 x3 x4"),
        ("y - x1 ~ .", "x2 x3 x4"),
        ("y + x1 ~ .", "x2 x3 x4"),
        ("y ~ x2:x1 + x1", "x1 x2:x1"),
        ("y ~ x1 / x2", "x1 x1:x2"),
        ("y + x4 ~ .^2", "x1 x2 x3 x1:x2 x1:x3 x2:x3"),
        ("y - x1 ~ x1 + x2", "x1 x2"),
        ("y ~ (x1 + x2) / x3", "x1 x2 x1:x2:x3"),
        ("y ~ x1 * x2 * x3 - x1:x3", "x1 x2 x3 x1:x2 x2:x3 x1:x2:x3"),
        ("y ~ (x1 + x2 + x2:x3)^2", "x1 x2 x1:x2 x2:x3 x1:x2:x3"),
        ("y ~ x1 + (x2 - x1)", "x1 x2"),
        ("y ~ x1 + x2 - x1 + x1", "x2 x1"),
        ("y ~ (x1:x2 + x3)^999999999", "x3 x1:x2 x1:x2:x3"),
    ],
)
def test_terms(table, formula, columns):
    assert list(matrix(formula, table)) == columns.split()


@pytest.mark.parametrize(
    ("formula", "tested", "given"),
    [("y ~ . | x2", "x1 x3 x4", "x2"), ("y ~ x1 | .", "x1", "x2 x3 x4")],
)
def test_a_dot_leaves_out_the_other_side_of_the_bar(table, formula, tested, given):
    frame = model_frame(formula, table)
    assert (frame.predictors.term_labels, frame.given.term_labels) == (
        tested.split(),
        given.split(),
    )


def test_the_left_side_is_arithmetic_or_several_responses(table):
    y, z = table["y"], table["x4"]
    assert_allclose(response("y - x4 ~ x1", table)[:, 0], y - z)
    assert_allclose(response("y / (5 + x4) ~ x1", table)[:, 0], y / (5 + z))
    assert_allclose(response("y + 1 ~ x1", table)[:, 0], y + 1)
    for left in ("cbind(y, x4)", "y + x4"):
        assert_allclose(response(f"{left} ~ x1", table), table[["y", "x4"]])


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(k^2)", lambda k: k**2),
        ("I(-k^2 + 1)", lambda k: 1 - k**2),
        ("I(2^k^0.5)", lambda k: 2 ** (k**0.5)),
        ("I(k^-1)", lambda k: 1 / k),
        ("I(2 * k %% 3)", lambda k: 2 * (k % 3)),
        ("I(k > 2 & !k == 5)", lambda k: (k > 2) & (k != 5)),
        ("I((k > 2) + (k > 4))", lambda k: (k > 2) * 1 + (k > 4)),
        ("I(k %in% c(1, 4))", lambda k: np.isin(k, [1, 4])),
        (
            "ifelse(k < 3, sqrt(k), sin(k * pi / 7))",
            lambda k: np.where(k < 3, k**0.5, np.sin(k * np.pi / 7)),
        ),
        ("log(k, base = 2)", np.log2),
        ("np.log1p(k)", np.log1p),
        ("scale(k, scale = FALSE, center = TRUE)", lambda k: k - k.mean()),
        ("scale(k)", lambda k: (k - k.mean()) / k.std(ddof=1)),
        ("factor(k > 3)", lambda k: k > 3),
    ],
)
def test_expressions_mean_what_they_do_in_r(table, term, expected):
    k = np.arange(60) % 6 + 1
    assert_allclose(matrix(f"y ~ {term}", table.assign(k=k)).iloc[:, 0], expected(k))


@pytest.mark.parametrize(
    "name",
    ["C", "I", "class", "Intercept", "µg", "a b", 0, "log", "v0", "Sepal.Length", "T", "a`b"],
)
def test_any_name_is_a_column(table, name):
    renamed = table.rename(columns={"x2": name})
    assert list(matrix("y ~ .", renamed)) == ["x1", str(name), "x3", "x4"]
    if name != "a`b":
        written = f"`{name}`" if name in ("a b", 0) else name
        found = matrix(f"y ~ {written} + I({written}^2) + C(x1 > 0)", renamed)
        assert_allclose(found.iloc[:, :2], np.c_[table["x2"], table["x2"] ** 2])


def test_a_name_that_a_level_also_makes_is_kept_apart(table):
    found = matrix("y ~ fb + f", table.assign(fb=table["x1"], f=["a", "b"] * 30))
    assert list(found) == ["fb", "fb.1"]


def test_similar_names_have_their_own_state(table):
    data = table.assign(**{"a b": table["x1"] + 5, "a.b": 9 * table["x2"]})
    found = matrix("y ~ scale(`a b`) + scale(`a.b`)", data)
    assert_allclose([found.mean(), found.std()], [[0, 0], [1, 1]], atol=1e-12)


def test_the_intercept_does_not_matter(table):
    table["f"] = list("abc") * 20
    assert subspace_distance(sir("y ~ 0 + f + x2", table), sir("y ~ f + x2", table)) < 1e-12


def test_the_callers_scope_comes_after_the_columns(table):
    def shifted(column, by):
        column += by
        return column

    x1, power, extra, before = np.zeros(60), 3, table["x4"].to_numpy(), table.copy()
    frame = model_frame("y ~ shifted(x1, by = 2) + I(x2^power) + extra", table)
    expected = np.c_[table["x1"] + 2 + x1, table["x2"] ** power, extra]
    assert_allclose(read_predictors(frame)[1], expected)
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize("name", ["d", "formula", "rng", "weights", "frame", "n_resamples"])
def test_the_librarys_own_variables_do_not_leak_in(table, name):
    for function in (sir, independence_test):
        if (function, name) != (sir, "formula"):
            with pytest.raises(KdrstatError, match=f"no column '{name}'"):
                function(f"y ~ I(x1 * {name})", table)


def test_a_value_from_the_callers_scope_is_kept_as_it_was(table):
    power = 2
    fit = sdr("y ~ x1 + I(x2^power)", table, 1, method="sir")
    power += 1
    assert_allclose(fit.transform(table), fit.scores)


def test_cut_and_sequences_are_those_of_r():
    data = pd.DataFrame({"y": np.arange(10.0) ** 2, "x": np.arange(10)})
    found = matrix("y ~ I(x %in% 2:4) + cut(x, c(-Inf, 2, 6, Inf)) + as.integer(x / 4)", data)
    expected = ["0011100000", "0001111000", "0000000111", "0000111122"]
    assert_allclose(found.T, [list(map(int, column)) for column in expected])
    fit = sir("y ~ cut(x, 3)", data, n_slices=3)
    assert_allclose(fit.transform(data[:4]), fit.scores[:4])


def test_several_factors_on_the_left_are_crossed(table):
    fit = sir("(y > 1) + (x1 > 0) ~ x2 + x3", table)
    assert list(fit.predict_proba()) == ["FALSE:FALSE", "FALSE:TRUE", "TRUE:FALSE", "TRUE:TRUE"]


def test_a_high_power_counts_each_term_once():
    frame = model_frame("e ~ .^5", normal_table(0, 20, 10))
    assert len(set(frame.predictors.term_labels)) == 10 + 45 + 120 + 210 + 252


def test_a_wide_table_is_read_without_a_square_matrix():
    p = 3000
    wide = normal_table(0, 12, p)
    wide.iloc[:, 8:p] = 1.0
    tracemalloc.start()
    with pytest.warns(UserWarning, match=r"Left out as constant: 'x9', .* \(2,992 columns\)"):
        blueprint, x, _ = read_predictors(model_frame("e ~ .", wide))
    assert blueprint.term_margins == [[]] * p
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.shape == (12, 8) and peak < 8 * p**2 / 2


@pytest.mark.parametrize(
    ("formula", "margins"),
    [
        ("y ~ x1 * x2 + x3 + x2:x3:x4", [[], [], [], [0, 1], [1, 2]]),
        ("y ~ x1:x2 + x1:x2:x3", [[], [0]]),
        ("y ~ (x1 + x2 + x3)^3", [[], [], [], [0, 1], [0, 2], [1, 2], [0, 1, 2, 3, 4, 5]]),
    ],
)
def test_the_margins_of_a_term_are_the_terms_within_it(table, formula, margins):
    assert read_predictors(model_frame(formula, table))[0].term_margins == margins


def test_a_formula_may_lack_a_response_where_that_is_allowed(table):
    frame = model_frame("~ x1 + log(abs(y))", table, one_sided=True)
    assert frame.response.variables == [] and frame.predictors.term_labels == ["x1", "log(abs(y))"]
    assert len(model_frame(" ~ .", table, one_sided=True).predictors.variables) == 5
    assert model_frame("y ~ x1", table, one_sided=True).response.term_labels == ["y"]
    for formula in ("x1 + x2", "~ x1 ~ x2"):
        with pytest.raises(KdrstatError, match="one '~'"):
            model_frame(formula, table, one_sided=True)


@pytest.mark.parametrize("convert", [pd.DataFrame, polars.from_pandas])
def test_the_callers_variables_are_found_through_a_pipe(table, convert):
    power = 3
    fit = convert(table).pipe(partial(sdr, "y ~ x1 + I(x2^power)"), 1, method="sir")
    expected = sir("y ~ x1 + cube", table.assign(cube=table["x2"] ** power))
    assert_allclose(fit.scores, expected.scores)
