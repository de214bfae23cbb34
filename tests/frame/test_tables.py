import copy

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from numpy.testing import assert_allclose
from support import normal_table, with_response

from kdrstat import KdrstatError, KdrstatWarning, independence_test, kdr, sdr, subspace_distance


@pytest.fixture
def mixed(table):
    return table.assign(f=list("abc") * 20, k=np.arange(60) % 7, b=table["x3"] > 0)


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t.convert_dtypes(),
        lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
        lambda t: t.astype(object),
        lambda t: t.astype({"f": "category"}),
        lambda t: {name: t[name].to_numpy() for name in t},
        polars.from_pandas,
        lambda t: polars.from_pandas(t).cast({"f": polars.Enum(["a", "b", "c", "unused"])}),
        lambda t: polars.from_pandas(t).cast({"f": polars.Categorical}),
        lambda t: pyarrow.table(t.astype({"f": "category"})),
        lambda t: pyarrow.table(t.astype({"f": "category"})).to_pandas(types_mapper=pd.ArrowDtype),
        lambda t: polars.from_pandas(t).cast({"k": polars.Int128}),
    ],
)
def test_every_kind_of_table_gives_the_same_fit(mixed, convert):
    mixed.loc[4, "x1"], mixed.loc[9, "f"] = np.nan, None
    before, expected, fit = mixed.copy(), kdr("y ~ .", mixed, 2), kdr("y ~ .", convert(mixed), 2)
    pd.testing.assert_frame_equal(fit.directions, expected.directions)
    pd.testing.assert_frame_equal(
        fit.transform(convert(mixed)).dropna(), expected.scores, check_index_type=False
    )
    pd.testing.assert_frame_equal(mixed, before)


@pytest.mark.parametrize("labels", [("no", "yes"), ("2", "1"), (False, True), (7, 3), (0.5, 1.5)])
def test_two_values_of_any_type_are_classes(table, labels):
    high = table["y"] > 1
    fit = kdr("y ~ .", table.assign(y=np.where(high, *labels)), 1)
    assert "logistic likelihood" in str(fit)
    assert set(fit.predict(table)) == set(labels)
    assert subspace_distance(fit, kdr("y ~ .", table.assign(y=high.astype("category")), 1)) < 1e-6


def test_a_few_whole_numbers_are_numeric_with_a_hint(table):
    fit = kdr("y ~ .", table.assign(y=table["y"].round().clip(0, 3).astype(int)), 1)
    assert "y, numeric" in str(fit) and "factor(y)" in str(
        fit.summary(bootstrap=0, dimension=False)
    )


def test_exactly_the_incomplete_rows_are_dropped(table):
    table["unused"] = np.nan
    table.iloc[3, 0] = table.iloc[8, 4] = np.nan
    table.index = np.arange(60) // 2
    fit = kdr("y ~ scale(x1) + x2", table, 1)
    assert fit.scores.index.tolist() == np.delete(table.index, [3, 8]).tolist()
    assert fit.n_obs == 58 and "58 used, 2 dropped" in str(fit)


def test_small_integers_do_not_overflow(table):
    table = table.assign(a=np.int8([100, 1, 7] * 20), b=np.int8([3, 1] * 30))
    scores = sdr("y ~ a:b", table, 1, method="sir").scores["Dir1"]
    assert scores[0] - scores[1] == pytest.approx(299)


@pytest.mark.parametrize(
    ("column", "reason"),
    [
        (lambda t: 7.0, "constant"),
        (lambda t: 0.1, "constant"),
        (lambda t: t["x1"] / 3 - t["x2"] + 5, "collinear"),
    ],
)
def test_a_needless_column_keeps_its_row_at_zero(table, column, reason):
    with pytest.warns(KdrstatWarning, match=f"Left out as {reason}.*: 'extra'") as caught:
        fit = kdr("y ~ .", table.assign(extra=column), 2)
    assert caught[0].filename == __file__
    assert (fit.directions.loc["extra"] == 0).all() and np.isnan(fit.drop1().loc["extra", "pvalue"])
    assert_allclose(fit.directions.iloc[:4], kdr("y ~ .", table, 2).directions)


def test_a_test_leaves_out_a_constant_too(table):
    with pytest.warns(KdrstatWarning, match="Left out as constant: 'c'"):
        result = independence_test("y ~ x1 + c", table.assign(c=0.1))
    assert result.statistic == pytest.approx(independence_test("y ~ x1", table).statistic)


def test_an_unused_level_is_left_out(table):
    table["f"] = pd.Categorical(["b", "c"] * 30, categories=["a", "c", "b"])
    assert kdr("y ~ x1 + f", table, 1).directions.index.tolist() == ["x1", "fb"]


def test_subset_chooses_rows(mixed):
    rows = (mixed["f"] != "c") & (mixed["k"] > 0)
    expected = kdr("y ~ x1 + x2 + f", mixed[rows], 1).directions
    for subset in (rows, "f != 'c' & k > 0"):
        pd.testing.assert_frame_equal(
            kdr("y ~ x1 + x2 + f", mixed, 1, subset=subset).directions, expected
        )


@pytest.mark.parametrize("link", ["(x1 + 0.2 * e - 1) * (x1 + 0.2 * e > 1)", "x1 + 0.2 * e > 1.7"])
@pytest.mark.parametrize("method", ["kdr", "gkdr"])
def test_mostly_equal_responses_fit(link, method):
    table = with_response(normal_table(0, 300, 4), link)
    assert subspace_distance(sdr("y ~ .", table, 1, method=method), np.eye(4, 1)) < 0.5


def test_more_predictors_than_rows():
    table = normal_table(0, 40, 60)
    table.iloc[:, 1:10] += 2 * table[["x1"]].to_numpy()
    table = with_response(table, "x1 + 0.2 * e")
    with pytest.warns(KdrstatWarning, match="60 predictors and only 40 rows"):
        fit = kdr("y ~ .", table, 1, sparse=False)
    assert kdr("y ~ .", table, 1, sparse=True).selected == ["x1"]
    assert fit.summary(bootstrap=5).comparison.loc["kdr", "score"] > 0.2
    with pytest.raises(KdrstatError, match=r"needs the inverse covariance .* 40 distinct rows"):
        sdr("y ~ .", table, 1, method="sir")


@pytest.mark.parametrize("column", ["x3", "y"])
def test_a_wild_value_is_named(table, column):
    table.index += 100
    table.loc[117, column] = 9999
    for call in (lambda: kdr("y ~ .", table, 1), lambda: independence_test("y ~ .", table)):
        with pytest.warns(KdrstatWarning, match=f"9999 in row 117 .* variance of '{column}'"):
            call()


def test_new_rows_give_a_row_each(mixed):
    fit = kdr("b ~ x1 + x2 + f", mixed, 1)
    new = mixed.iloc[[5, 2, 2]].drop(columns="b").assign(x1=[np.nan, *mixed["x1"][[2, 2]]])
    for result in (fit.transform(new), fit.predict(new), fit.predict_proba(new)):
        assert result.index.tolist() == [5, 2, 2]
        assert pd.DataFrame(result).isna().all(axis=1).tolist() == [True, False, False]
    assert_allclose(fit.transform(new).iloc[1], fit.scores.loc[2])
    assert fit.transform(new[:1]).isna().all(axis=None) and fit.predict(new[:0]).empty


@pytest.mark.parametrize("null_encoding", ["mask", "encode"])
@pytest.mark.parametrize("in_pandas", [False, True])
def test_a_null_in_an_arrow_dictionary_is_missing(table, null_encoding, in_pandas):
    labels = pyarrow.array(["a", "b", None] * 20).dictionary_encode(null_encoding)
    data = pyarrow.table(table).append_column("f", labels)
    fit = kdr("y ~ x1 + f", data.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else data, 1)
    assert fit.n_obs == 40 and fit.directions.index.tolist() == ["x1", "fb"]


@pytest.mark.parametrize(
    "column",
    [
        polars.Series([{"a": 1, "b": "c"}] * 60),
        polars.Series([[1, 2]] * 60, dtype=polars.Array(polars.Int64, 2)),
        polars.Series([2**100] * 60, dtype=polars.Int128),
    ],
    ids=["Struct", "Array", "Int128"],
)
def test_a_column_that_the_formula_does_not_use_may_hold_anything(table, column):
    data, expected = polars.from_pandas(table).with_columns(odd=column), kdr("y ~ .", table, 1)
    for formula in ("y ~ x1 + ... + x4", "y ~ . - odd"):
        assert_allclose(kdr(formula, data, 1).transform(data), expected.scores)


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: polars.from_pandas(t).cast({"o": polars.Enum(["lo", "mid", "hi"])}),
        pyarrow.table,
        lambda t: pyarrow.table(t).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_every_kind_of_ordered_column_keeps_its_order(table, convert):
    table["o"] = pd.Categorical(["hi", "lo", "mid", "mid"] * 15, ["lo", "mid", "hi"], ordered=True)
    assert kdr("y ~ x1 + x2", convert(table), 1, subset="o > 'lo'").n_obs == 45


def test_a_pipe_finds_the_callers_variables_and_warns_at_the_callers_line(table):
    power, data = 3, table.assign(flat=1.0)
    with pytest.warns(KdrstatWarning, match="Left out as constant") as caught:
        fit = data.pipe((sdr, "data"), formula="y ~ x1 + I(x2^power) + flat", d=1, method="sir")
    expected = sdr("y ~ x1 + cube", table.assign(cube=table["x2"] ** power), 1, method="sir")
    assert caught[0].filename == __file__
    assert_allclose(fit.scores, expected.scores)


def test_a_copy_of_a_fit_keeps_a_local_function(table):
    def fitted():
        def bend(column):
            return column**3

        return sdr("y ~ bend(x1) + x2", table, 1, method="sir")

    fit = fitted()
    for duplicate in (copy.copy(fit), copy.deepcopy(fit)):
        assert_allclose(duplicate.transform(table), fit.scores)
