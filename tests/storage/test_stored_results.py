"""A pickled result answers as before, and holds nothing of the table that it did not use."""

import inspect
import pickle
import struct
from dataclasses import replace

import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import normal_table, reloaded, with_response

import kdrstat
from kdrstat import KdrstatError, estimators, kdr, operators, sdr, simulate
from kdrstat._frame.dask import row_sample
from kdrstat._frame.problem import Source
from kdrstat._stored import Stored

NEED_ARGUMENTS = "covariance", "quadratic_form", "contrast_means", "predict_survival"
TEXT, NUMBER = "confidential", 0.7182818284590451
N_USED, N_LEFT_OUT = 40, 6
INDEXES = {
    "text": pd.Index,
    "categories": pd.CategoricalIndex,
    "levels": lambda labels: pd.MultiIndex.from_arrays([pd.Categorical(labels), labels]),
}
WAYS_OUT = {
    "subset": {"subset": "kept"},
    "missing": {},
    "weights": {"weights": "count"},
    "sampling weights": {"sampling_weights": "count"},
}


def marked_table(seed, index="text"):
    """The marks fill the other columns, and every cell and label of the rows to leave out."""
    n = N_USED + N_LEFT_OUT
    table = with_response(normal_table(seed, n, 2), "x1 + 0.3 * e")
    kept = np.random.default_rng(seed).permutation(n) < N_USED
    table[~kept] = NUMBER
    table = table.assign(
        f=pd.Categorical(np.where(kept, np.resize(["a", "b"], n), TEXT)),
        label=pd.Categorical(np.where(kept, np.where(table["y"] > 0, "up", "down"), TEXT)),
        kept=kept,
        count=1 * kept,
        other_number=NUMBER,
        other_text=TEXT,
    )
    table.attrs["source"] = TEXT
    return table.set_axis(INDEXES[index]([f"row {i}" if kept[i] else TEXT for i in range(n)]))


def is_marked(result):
    stored = pickle.dumps(result)
    marks = [struct.pack("<d", NUMBER), struct.pack(">d", NUMBER)]
    return any(mark in stored for mark in [*marks, TEXT.encode(), TEXT.encode("utf-32-le")])


def results_of(response, table, **rows):
    def bend(column):
        return column + 0 * len(table)  # its closure holds the table

    formula = f"{response} ~ x1 + bend(x2) + f"
    fit, used = sdr(formula, table, 1, method="sir", **rows), table[table["kept"]]
    quick = {"methods": ["sir", "linear"], "n_resamples": 0}
    uncounted = {"subset": "kept"} if "weights" in rows else rows
    x = table[["x1", "x2"]].fillna(NUMBER)
    return {
        "fit": fit,
        "summary": fit.summary(bootstrap=2, dimension=False, compare=False),
        "bootstrap": fit.bootstrap(3),
        "pool": kdrstat.pool([fit, sdr(formula, table, 1, method="sir", **rows)]),
        "cross_validate": fit.cross_validate(),
        "its comparison": fit.compare(**quick),
        "compare": kdrstat.compare(formula, table, 1, **quick, **rows),
        "select_dimension": kdrstat.select_dimension(formula, table, method="sir", **rows),
        "select_terms": kdrstat.select_terms(formula, table, 1, **rows),
        "sufficiency_test": fit.sufficiency_test(),
        "independence_test": kdrstat.independence_test(formula, table, **uncounted),
        "cross": operators.cross_covariance(used[["x1", "x2"]], used["f"], y_kernel="delta"),
        "conditional": operators.conditional_covariance(used["y"], used["x1"]),
        "sample": simulate.Sample(used[["x1", "f", "y"]], np.eye(2, 1)),
        "SDR": estimators.SDR().fit(x, table[response], table["count"]),
        "KDR": estimators.KDR(1).fit(x, table[response], table["count"]),
    }


@pytest.mark.filterwarnings("ignore::kdrstat.KdrstatWarning")
@settings(max_examples=4)
@example(0, "y", "levels", "subset")
@example(0, "label", "categories", "missing")
@example(0, "label", "text", "weights")
@given(
    st.integers(0, 99),
    st.sampled_from(["y", "label"]),
    st.sampled_from(list(INDEXES)),
    st.sampled_from(list(WAYS_OUT)),
)
def test_no_result_holds_another_column_or_a_row_that_was_left_out(seed, response, index, way):
    table = marked_table(seed, index)
    if way == "missing":
        table["x1"] = table["x1"].where(table["kept"])
    results = results_of(response, table, **WAYS_OUT[way])
    assert [name for name, result in results.items() if is_marked(result)] == []
    assert set(map(type, results.values())) >= set(Stored.__subclasses__())


def test_the_marks_are_found_where_a_fit_does_use_them():
    table = marked_table(0)
    assert is_marked(sdr("y ~ x1", table.reset_index(drop=True), 1, method="sir"))
    assert is_marked(sdr("y ~ x1", table[table["kept"]].rename({"row 0": TEXT}), 1, method="sir"))


def test_slices_of_arrays_and_columns_leave_the_rest_behind():
    table = marked_table(0).sort_values("kept")
    numbers = table[["x1", "other_number"]].to_numpy()
    labels = [f"{each} and some more text" for each in table["f"]]
    coded = pl.Series(labels, dtype=pl.Enum(sorted(set(labels))))
    for whole in (np.array(labels), pl.Series(labels), coded, coded.to_frame(), pa.array(labels)):
        parts = numbers[N_LEFT_OUT:, 0], whole[N_LEFT_OUT:]
        found = operators.cross_covariance(*parts, y_kernel="delta")
        assert not is_marked(found)
        functions = np.exp, lambda f: np.asarray(f) == labels[-1]
        assert reloaded(found).covariance(*functions) == found.covariance(*functions) != 0


def test_the_results_of_a_dask_fit_do_not_hold_its_table(monkeypatch):
    monkeypatch.setattr(row_sample, "WHOLE_CELLS", 0)
    table = marked_table(0).reset_index(drop=True)
    table["x1"] = table["x1"].where(table["kept"])
    found = sdr("y ~ x1 + x2", dd.from_pandas(table, 2), 1, method="sir").bootstrap(3)
    assert not is_marked(found) and str(reloaded(found)) == str(found)


def assert_alike(found, expected):
    if isinstance(expected, pd.DataFrame | pd.Series):
        pd.testing.assert_frame_equal(pd.DataFrame(found), pd.DataFrame(expected))
    else:
        assert repr(found) == repr(expected)


def drawn(plot):
    figure = plot().figure
    parts = [(ax.get_title(), ax.dataLim.bounds, len(ax.get_children())) for ax in figure.axes]
    plt.close(figure)
    return parts


def bend(column):
    """A reloaded formula looks for the user's function where it is used."""
    return column


def answer(result, name):
    try:
        member = getattr(result, name)
        return drawn(member) if name == "plot" else member() if inspect.ismethod(member) else member
    except KdrstatError as refusal:
        return str(refusal)


def assert_answers_as_before(result):
    stored = reloaded(result)
    assert type(stored) is type(result) and str(stored) == str(result)
    for name in (name for name in dir(result) if not name.startswith("_")):
        if name not in NEED_ARGUMENTS:
            assert_alike(answer(stored, name), answer(result, name))


@pytest.mark.filterwarnings("ignore::kdrstat.KdrstatWarning")
def test_a_reloaded_result_prints_plots_and_answers_as_before():
    table = marked_table(1).query("kept").astype({"f": str, "label": str})
    results = results_of("label", table)
    for result in results.values():
        if isinstance(result, Stored):
            assert_answers_as_before(result)
    functions = lambda x: x["x1"], lambda f: f == "a"
    expected = np.cov(table["x1"], table["f"] == "a", ddof=0)[0, 1]
    assert_allclose(reloaded(results["cross"]).covariance(*functions), expected)


@pytest.mark.parametrize(
    ("formula", "design"),
    [("y ~ x1 + x2 | x3", {"cluster": "id"}), ("Surv(exp(y), x4 < 1) ~ x1 + x2", {})],
)
def test_kernel_refits_predict_as_before(table, formula, design):
    fit = kdr(formula, table.assign(id=table.index // 2), 1, **design)
    assert_answers_as_before(fit.cross_validate())


def test_a_record_that_has_no_stored_form_is_refused(table):
    sample = replace(simulate.model_a(), data=Source(table, np.arange(3)))
    with pytest.raises(TypeError, match="Source has no stored form"):
        pickle.dumps(sample)
