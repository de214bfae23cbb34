"""Warnings of slips in a table. Any warning that a test does not expect fails it."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import normal_table, with_response

from kdrstat import KdrstatError, KdrstatWarning, datasets, independence_test, kdr, sdr


@pytest.fixture
def plain():
    return with_response(normal_table(0, 200, 3), "x1 + x2 + 0.5 * e")


def sir(formula, data, **options):
    return sdr(formula, data, 1, method="sir", **options)


def warns(text):
    return pytest.warns(KdrstatWarning, match=re.escape(text))


@pytest.mark.parametrize(
    "spelling",
    [
        "GENUINE",
        "genuine ",
        " genuine",
        "genuine.",
        "\uff47enuine",
        "genuine\u200b",
        '"genuine"',
        pytest.param(
            "genuine\0",
            marks=pytest.mark.skipif(
                len(pd.factorize(np.array(["a", "a\0"], object))[1]) == 1,
                reason="This pandas compares text only up to a null character.",
            ),
        ),
        "<b>genuine</b>",
        "**genuine**",
    ],
)
def test_a_respelt_class_is_shown_and_kept(notes, spelling):
    data = notes.astype({"Status": object})
    data.loc[data.index[data["Status"] == "genuine"][0], "Status"] = spelling
    with warns(f"'genuine' (99 rows) and {spelling!r} (1 row)"):
        assert len(sir("Status ~ .", data).predict_proba().columns) == 3


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ .", {}),
        ("y ~ x1 + factor(f)", {}),
        ("y ~ x1 + I(f == 'tea')", {}),
        ("y ~ x1", {"group": "f"}),
        ("y ~ x1", {"subset": "f != 'tea'"}),
    ],
)
def test_a_respelt_label_is_shown_wherever_it_is_read(plain, formula, options):
    data = plain.assign(f=["caf\u00e9"] * 90 + ["cafe\u0301"] * 10 + ["tea"] * 100)
    with warns(r"'café' (90 rows) and 'cafe\u0301' (10 rows)") as caught:
        sir(formula, data, **options)
    assert len(caught) == 1


@pytest.mark.parametrize(
    "labels",
    [
        ["AA"] * 30 + ["Aa"] * 9 + ["aa"],
        ["a", "A", "b"],
        ["A*", "A", "*"],
        ["A+", "A-", "A"],
        ["<5 y", ">5 y", "5 y"],
        ["v1.0", "v10", "v1-0"],
    ],
)
def test_labels_that_only_look_alike_pass(plain, labels):
    assert len(sir("y ~ f", plain.assign(f=np.resize(labels, 200))).directions) == 2


def test_a_rare_other_case_of_a_short_label_is_a_slip(plain):
    with warns("'M' (99 rows) and 'm' (1 row)"):
        sir("y ~ .", plain.assign(f=["m"] + ["M"] * 99 + ["F"] * 100))


@pytest.mark.parametrize(
    ("codes", "words"),
    [
        ([999] * 3, "The value 999 in row 5 and 2 more makes up"),
        ([-99] * 15, "The value -99 in row 5 and 14 more makes up"),
        ([998, 999, 999], "The values 998 and 999 in row 5 and 2 more make up"),
        ([-999, 999], "The values -999 and 999 in row 5 and 1 more make up"),
    ],
)
@pytest.mark.parametrize("column", ["x1", "y"])
def test_a_code_in_a_few_rows_is_named(plain, column, codes, words):
    plain.loc[5 : 4 + len(codes), column] = codes
    for call in (sir, independence_test):
        with pytest.warns(KdrstatWarning, match=f"{words} .* of the variance of '{column}'"):
            call("y ~ .", plain)


def test_rare_events_and_long_tails_are_no_codes(plain):
    rng = np.random.default_rng(0)
    data = plain.assign(rare=plain.index < 3, k=rng.poisson(0.1, 200), s=rng.lognormal(size=200))
    assert len(sir("y ~ .", data).directions) == 6


def test_losing_most_rows_names_the_columns_responsible(plain):
    data = plain.assign(
        pool=plain["x3"].where(plain.index < 30) ** 2,
        fence=plain["x3"].where(plain.index < 80) ** 3,
        x1=plain["x1"].where(plain.index > 1),
    )
    with warns(
        "172 of 200 rows are dropped for missing values. Without 'pool' (missing in 170), "
        "'fence' (missing in 120), 198 would stay."
    ):
        assert sir("y ~ . - pool - fence", data).n_obs == 28
    assert sir("y ~ .", data.drop(columns=["pool", "fence"])).n_obs == 198


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Unnamed: 0", np.arange(200)),
        ("n", np.random.default_rng(0).permutation(220)[:200] + 5001),
        ("subject_id", np.arange(200) // 4 * 37),
        ("patient", np.arange(200) * 313),
    ],
)
def test_an_identifier_under_the_dot_is_noted(plain, name, values):
    data = plain.assign(**{name: values})
    with warns(f"{name!r} looks like a row number or an identifier"):
        assert name in sir("y ~ .", data).directions.index
    assert len(sir(f"y ~ . - `{name}`", data).directions) == 3
    assert len(sir(f"y ~ . + `{name}`", data).directions) == 4


def test_a_date_or_a_count_is_no_identifier(plain):
    data = plain.assign(
        harvest=1800 + np.arange(200), people=np.arange(200) ** 2, paid=np.arange(200) % 30
    )
    assert len(sir("y ~ .", data).directions) == 6


def test_fractional_weights_are_not_taken_for_sampling_weights_in_silence(plain):
    weights = 700 + np.arange(200) / 8
    with pytest.raises(KdrstatError, match=r"copies.*700.125 in row 1\. .*sampling_weights="):
        sir("y ~ .", plain, weights=weights)
    assert len(sir("y ~ .", plain, weights=weights.round()).scores) == 200


@pytest.mark.parametrize("method", ["kdr", "sir"])
def test_a_predictor_constant_within_each_group_is_left_out(plain, method):
    data = plain.assign(person=plain.index // 40, height=np.sqrt(plain.index // 40))
    with warns("Left out as constant within each level of 'person': 'height'."):
        fit = sdr("y ~ .", data, 1, method=method, group="person")
    expected = sdr("y ~ x1 + x2 + x3", data, 1, method=method, group="person")
    assert_allclose(fit.directions["Dir1"], [*expected.directions["Dir1"], 0])


def test_a_continuous_group_is_noted(plain):
    data = plain.assign(age=np.random.default_rng(0).integers(20, 43, 200))
    with pytest.warns(KdrstatWarning, match=r"'age' holds 23 different numbers.*\| age"):
        kdr("y ~ x1 + x2", data, 1, group="age")
    for group in ("factor(age)", "cut(age, 4)", np.arange(200) // 10):
        assert kdr("y ~ x1 + x2", data, 1, group=group).n_obs == 200


@pytest.mark.parametrize("name", ["ais", "banknote", "wine"])
def test_a_clean_table_draws_no_warning(name):
    data = datasets.load(name)
    assert sir(f"{data.select_dtypes('float').columns[0]} ~ .", data).n_obs == len(data)


@pytest.mark.parametrize("argument", ["cluster", "strata"])
def test_a_respelt_cluster_or_stratum_is_shown(plain, argument):
    table = plain.assign(site=[f"site {letter}" for letter in "abcdefghijklmnopqrst"] * 10)
    table.loc[[0, 20], "site"] = "Site A"
    with warns("'site a' (8 rows) and 'Site A' (2 rows)"):
        sir("y ~ x1 + x2", table, **{argument: "site"})
