"""What a column means is settled from the whole of it, in its own type."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars
import pyarrow
import pytest
from numpy.testing import assert_allclose
from record_format_2_columns import TERMS, example_table
from support import REFERENCE, reloaded

from kdrstat import (
    KdrstatError,
    KdrstatWarning,
    independence_test,
    kdr,
    sdr,
    select_terms,
    subspace_distance,
)
from kdrstat.estimators import KDR, SDR

K = np.arange(120)
LONG = 1_500_000_000_000_000_001


def sir(formula, data, **options):
    return sdr(formula, data, 1, method="sir", **options)


def cox(formula, data, **options):
    return sdr(formula, data, 1, method="cox", **options)


ENTRY_POINTS = [sir, kdr, select_terms, independence_test]


@pytest.fixture
def plain():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(120, 2)), columns=["a", "b"])
    y, time = table["a"] + rng.normal(size=120), rng.exponential(np.exp(-table["a"]))
    return table.assign(y=y, time=time, status=1 + (K % 3 > 0))


def with_gap(values):
    return [None, *values[1:]]


# Events


@pytest.mark.parametrize("call", ENTRY_POINTS)
@pytest.mark.parametrize("event", ["status", "I(status)", "status - 1", "status == 2"])
def test_a_subset_of_censored_rows_has_no_events(plain, call, event):
    with pytest.raises(KdrstatError, match="There are no events"):
        call(f"Surv(time, {event}) ~ a + b", plain, subset="status == 1")


@pytest.mark.filterwarnings("ignore:.*rows are dropped")
@pytest.mark.parametrize("way", ["missing", "weights", "sampling_weights"])
def test_no_way_of_losing_the_events_changes_the_coding(plain, way):
    censored = plain["status"] == 1
    data = plain.assign(b=plain["b"].where(censored)) if way == "missing" else plain
    with pytest.raises(KdrstatError, match="There are no events"):
        cox("Surv(time, status) ~ a + b", data, **({} if way == "missing" else {way: censored}))


@pytest.mark.parametrize("event", ["status", "status - 1"])
def test_a_subset_of_events_has_only_events(plain, event):
    fit = cox(f"Surv(time, {event}) ~ a + b", plain, subset="status == 2")
    assert "80 events" in str(fit)


def test_a_third_code_is_refused_even_if_its_rows_are_left_out(plain):
    with pytest.raises(KdrstatError, match=r"has the codes 0.*1.*2"):
        cox("Surv(time, status) ~ a + b", plain.assign(status=K % 3), subset="status > 0")


# Times


@pytest.fixture
def ages():
    k = K[:40]
    a, age_in = np.sin(k), 40 + k * 37 % 300 / 10
    span = (1 + (k * k + 2 * (a < 0)) % 3 + (a < 0)) * 7 / 10
    table = pd.DataFrame({"a": a, "b": np.cos(3 * k), "span": span, "died": k % 4 > 0})
    table = table.assign(age_in=age_in, age_out=age_in + span)
    return table.assign(start=k % 3 * (2.3 - 1.6), stop=k % 3 * 7 / 10 + span)


@pytest.mark.parametrize(
    ("times", "coefficients"),
    [
        ("age_out - age_in", [0.497942333666, 0.228422727836]),
        ("(age_out - age_in) / 3e9", [0.497942333666, 0.228422727836]),
        ("(age_out - age_in) / 3 + 1e9", [0.497942333666, 0.228422727836]),
        ("start, stop", [0.323036684235, 0.118006595643]),
    ],
)
@pytest.mark.parametrize("precision", ["float64", "float32"])
def test_times_that_differ_by_rounding_are_tied_as_in_r(ages, times, coefficients, precision):
    """R 4.5.3, survival 3.8.12: coxph(Surv(..., died) ~ a + b, ages, ties = "breslow")."""
    ages = ages.astype(dict.fromkeys(["age_in", "age_out", "start"], precision))
    found = cox(f"Surv({times}, died) ~ a + b", ages).directions["Dir1"]
    assert found["b"] / found["a"] == pytest.approx(coefficients[1] / coefficients[0], rel=1e-6)


def test_computed_durations_give_the_curves_of_typed_ones(ages):
    # Every duration of 0.7 comes out a little longer.
    ages = ages.assign(age_in=40.0, age_out=40 + ages["span"])
    typed, computed = (cox(f"Surv({t}, died) ~ a + b", ages) for t in ("span", "age_out - age_in"))
    times = [0.7, 1.4, 2.1]
    assert_allclose(computed.predict_survival(ages, times), typed.predict_survival(ages, times))


@pytest.fixture
def months():
    table = pd.DataFrame({"a": np.sin(K), "month": 1 + (K * 7 + (np.sin(K) < 0)) % 12})
    return table.assign(b=np.cos(3 * K), cause=K % 5 % 3)


@pytest.mark.parametrize("unit", [1, 1e-9, 7, 1e9])
@pytest.mark.parametrize(("fitted", "asked"), [(float, float), ("f4", float), (float, "f4")])
def test_times_that_are_asked_for_are_tied_to_the_fitted_ones(months, unit, fitted, asked):
    """Whole months, which have no rounding, give the right values."""
    table = months.assign(time=(months["month"] / 12 * unit).astype(fitted))
    whole, fit = (cox(f"Surv({t}, cause > 0) ~ a + b", table) for t in ("month", "time"))
    times = (np.linspace(0, 1, 13) * unit).astype(asked)
    found = fit.predict_survival(table[:3], times)

    assert found.columns.tolist() == times.tolist()
    assert_allclose(found, whole.predict_survival(table[:3], range(13)))
    earlier = fit.predict_survival(table[:3], times[1:] * (1 - 1e-4))
    assert_allclose(earlier, found.iloc[:, :-1])


def test_every_call_ties_its_times(months):
    table, time, last = months.assign(time=months["month"] / 12), 5 * (1 / 12), 1 + 2e-16
    whole, fit = (cox(f"Surv({t}, cause > 0) ~ a + b", table) for t in ("month", "time"))
    assert time < 5 / 12 and last > 1

    bands = fit.predict_survival(table[:1], [time], level=0.9)
    assert bands.pop("time").item() == time
    assert_allclose(bands, whole.predict_survival(table[:1], [5], level=0.9).drop(columns="time"))
    assert_allclose(fit.effects(time=time)["estimate"], whole.effects(time=5)["estimate"])
    assert_allclose(
        12 * fit.effects(horizon=last)["estimate"], whole.effects(horizon=12)["estimate"]
    )
    plots = fit.plot("calibration", time=time), whole.plot("calibration", time=5)
    assert_allclose(*(each.lines[1].get_xydata() for each in plots))

    whole, fit = (
        sdr(f"Surv({t}, factor(cause)) ~ a + b", table, 1, method="glm") for t in ("month", "time")
    )
    found = fit.predict_incidence(table[:3], [time], 1)
    assert found.columns.item() == time
    assert_allclose(found, whole.predict_incidence(table[:3], [5], 1))


def test_float32_times_are_tied_at_their_own_precision(months):
    month, twelve = months["month"].astype("f4"), np.float32(12)
    table = months.assign(time=np.where(K < 60, month / twelve, month * (1 / twelve)))
    assert table["time"].dtype == "f4" and table["time"].nunique() > 12
    whole, fit = (cox(f"Surv({t}, cause > 0) ~ a + b", table) for t in ("month", "time"))
    assert_allclose(fit.directions, whole.directions)
    assert_allclose(
        fit.predict_survival(table, np.arange(13) / 12), whole.predict_survival(table, range(13))
    )


def test_a_follow_up_resumes_at_a_time_that_differs_by_rounding(plain):
    whole = plain.assign(start=0.0)
    long = whole["time"] > 0.6
    first, second = (
        whole[long].assign(time=7 / 12, status=1),
        whole[long].assign(start=7 * (1 / 12)),
    )
    formula = "Surv(start, time, status) ~ a + b"
    split = pd.concat([whole[~long], first, second])
    assert_allclose(kdr(formula, split, 1).directions, kdr(formula, whole, 1).directions, atol=1e-9)


# Groups and labels


@pytest.mark.parametrize("argument", ["group", "cluster"])
@pytest.mark.parametrize("given", ["u + v", "~ (u + v)", "u * v", "u:v", "u / v", "cbind(u, v)"])
def test_two_columns_are_not_merged_by_arithmetic(plain, argument, given):
    with pytest.raises(KdrstatError, match=rf"{argument} takes one variable.*interaction\(a, b\)"):
        sir("y ~ a + b", plain.assign(u=K % 2, v=K // 60), **{argument: given})


@pytest.mark.parametrize(
    ("given", "cells"),
    [
        ("interaction(u, v)", K % 2 + K // 60 * 2),
        ("I(u + v)", K % 2 + K // 60),
        ("u > 0 & v > 0", K % 2 * (K // 60)),
    ],
)
def test_a_group_may_be_made_of_two_columns(plain, given, cells):
    fit = sir("y ~ a + b", plain.assign(u=K % 2, v=K // 60), group=given)
    assert_allclose(fit.directions, sir("y ~ a + b", plain, group=cells).directions)


def in_pandas(dtype):
    return lambda table, values: table.assign(u=pd.Series(values, dtype=dtype))


def in_polars(dtype):
    return lambda table, values: polars.from_pandas(table).with_columns(
        u=polars.Series(values, dtype=dtype)
    )


def in_arrow(dtype):
    return lambda table, values: pyarrow.table(table).append_column(
        "u", pyarrow.array(values, dtype)
    )


WHOLE_NUMBERS = {
    "int64": (LONG, lambda t, v: t.assign(u=[v[1], *v[1:]], a=with_gap(t["a"].tolist()))),
    "UInt64": (2**63 + 1, in_pandas("UInt64")),
    "Int64": (-LONG, in_pandas("Int64")),
    "arrow in pandas": (LONG, in_pandas("int64[pyarrow]")),
    "object": (10**25, in_pandas(object)),
    "Decimal": (LONG, lambda t, v: t.assign(u=[n and Decimal(n) for n in v])),
    "category": (LONG, lambda t, v: t.assign(u=pd.Series(v, dtype="Int64").astype("category"))),
    "dict": (LONG, lambda t, v: {**t, "u": v}),
    "polars": (LONG, in_polars(polars.Int64)),
    "Int128": (10**25, in_polars(polars.Int128)),
    "arrow": (2**63 + 1, in_arrow(pyarrow.uint64())),
}


@pytest.mark.parametrize(("first", "build"), WHOLE_NUMBERS.values(), ids=WHOLE_NUMBERS)
def test_long_labels_never_pass_through_floats(plain, first, build):
    codes = with_gap((K % 15).tolist())
    short, long = plain.assign(u=codes), build(plain, [None, *(first + n for n in codes[1:])])
    fit, expected = (sir("y ~ a + factor(u)", each) for each in (long, short))
    assert fit.directions.index[1] == f"factor(u){first + 1}"
    assert_allclose(reloaded(fit).transform(long), expected.transform(short))
    found, expected = (sir("y ~ a + b", each, group="factor(u)") for each in (long, short))
    assert_allclose(found.predict(long), expected.predict(short))
    clustered = sir("y ~ a + b", long, cluster="u", subset="!is.na(u)")
    assert "15 clusters" in str(clustered)
    for subset in (f"u == {first + 1}", f"u %in% c({first + 1}, 7)", f"u == '{first + 1}'"):
        assert sir("y ~ a + b", long, subset=subset).n_obs == 8


@pytest.mark.parametrize("convert", [np.array, list, polars.Series, pyarrow.array, pd.Series])
def test_long_labels_may_be_a_vector(plain, convert):
    found = independence_test("y ~ a", plain, cluster=convert((LONG + K % 40).tolist()))
    assert found.pvalue == independence_test("y ~ a", plain, cluster=K % 40).pvalue


@pytest.mark.parametrize(
    "term",
    [
        "I(u %% 7)",
        "I(u - {})",
        "I(max(u) - u)",
        "factor(u %/% 2)",
        "factor(ifelse(a > 0, u, 0))",
        "np.mod(u, 7)",
    ],
)
def test_long_whole_numbers_keep_their_digits_in_a_term(plain, term):
    def scores(first):
        return sir(f"y ~ a + {term.format(first)}", plain.assign(u=first + K % 6)).scores

    assert_allclose(scores(14 * 10**17), scores(14), atol=1e-12)


@pytest.mark.parametrize("formula", ["y ~ a + u", "y ~ a + log(u)", "u ~ a + b", "y ~ cbind(a, u)"])
def test_long_whole_numbers_are_still_numbers(plain, formula):
    data = plain.assign(u=LONG + 10**15 * (K * K % 31))
    assert_allclose(sir(formula, data).scores, sir(formula, data.astype(float)).scores)


def test_long_labels_order_a_series_and_name_two_classes(plain):
    data = plain.assign(u=LONG + K, y=LONG + (plain["y"] > 0))
    assert set(sir("y ~ a + b", data, order_by="u").predict(data)) == {LONG, LONG + 1}


# Precision and time zones

NARROW_FLOATS = {
    "float32": (np.float32, in_pandas("float32")),
    "float16": (np.float16, in_pandas("float16")),
    "Float32": (np.float32, in_pandas("Float32")),
    "arrow in pandas": (np.float32, in_pandas("float32[pyarrow]")),
    "polars": (np.float32, in_polars(polars.Float32)),
    "arrow": (np.float32, in_arrow(pyarrow.float32())),
}
DOSES = np.array([0.1, 0.2, 1 / 3, 0.7])[K % 4]


@pytest.mark.parametrize(("kind", "build"), NARROW_FLOATS.values(), ids=NARROW_FLOATS)
def test_a_number_meets_a_column_at_its_precision(plain, kind, build):
    data = build(plain, DOSES)
    counts = {"u <= 0.2": 60, "0.7 <= u": 30, "u == 1/3": 30, "u %in% c(0.1, 0.7)": 60}
    counts |= {f"u >= {float(kind(0.2))}": 90, "u * 10 <= 2": 60, "u == '0.2'": 30}
    assert {each: sir("y ~ a + b", data, subset=each).n_obs for each in counts} == counts


@pytest.mark.parametrize("term", ["I(u <= 0.2)", "cut(u, c(0, 0.2, 1))", "factor(u)", "b"])
@pytest.mark.parametrize("fitted", ["float32", "float64"])
def test_new_rows_may_have_another_precision(plain, term, fitted):
    typed, group = plain.assign(u=DOSES.round(1)), "u" if term == "b" else None
    expected = sir(f"y ~ a + {term}", typed, group=group)
    fit = sir(f"y ~ a + {term}", typed.astype({"u": fitted}), group=group)
    assert fit.directions.index.equals(expected.directions.index)
    for precision in ("float32", "float64"):
        assert_allclose(fit.predict(typed.astype({"u": precision})), expected.predict(typed))


def test_categories_have_their_precision_too(plain):
    data = plain.assign(u=pd.Categorical(DOSES.astype("float32")))
    assert sir("y ~ a + b", data, subset="u == 0.2").n_obs == 30


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo"])
@pytest.mark.parametrize("convert", [polars.from_pandas, pyarrow.table, dict])
def test_a_date_is_read_in_the_columns_time_zone(plain, zone, convert):
    data = plain.assign(day=pd.date_range("2020-01-04", periods=120, freq="h", tz=zone))
    assert sir("y ~ a + b", convert(data), subset="day >= '2020-01-05'").n_obs == 96
    fit = sir("y ~ a + I(day >= '2020-01-05')", data)
    assert_allclose(fit.transform(convert(data)), fit.scores)


@pytest.mark.parametrize("term", TERMS)
def test_a_format_2_fit_reads_new_rows_as_it_did(term):
    stored = pickle.loads((REFERENCE / "columns_format_2.pickle").read_bytes())
    pickled, scores, predictions = stored[term]
    for fit in (pickle.loads(pickled), reloaded(pickle.loads(pickled))):
        assert_allclose(fit.transform(example_table()), scores, atol=1e-10)
        assert_allclose(fit.predict(example_table()), predictions, atol=1e-8)


# Numbers and text


@pytest.fixture
def from_stata(plain, tmp_path):
    labels = {"age": {62: "62 or older"}, "hours": {-9: "Refused"}, "sex": {0: "man", 1: "woman"}}
    table = plain.assign(age=18 + K % 45, hours=np.where(K % 10, K % 22, -9), sex=K % 2)
    table.to_stata(tmp_path / "survey.dta", write_index=False, value_labels=labels)
    return pd.read_stata(tmp_path / "survey.dta")


@pytest.mark.parametrize("call", ENTRY_POINTS)
def test_numbers_with_a_few_value_labels_are_not_a_factor(from_stata, call):
    with pytest.raises(KdrstatError, match=r"'age' holds numbers as text.*'62 or older'.*row 44"):
        call("y ~ a + age", from_stata, subset="age != '62 or older'")
    with pytest.raises(KdrstatError, match=r"numbers as text.*'Refused'.*factor\(hours\)"):
        call("hours ~ a + b", from_stata)


def test_value_labels_may_be_meant_as_a_factor(from_stata):
    assert len(sir("y ~ sex + factor(age)", from_stata).directions) == 1 + 44


def test_the_estimators_refuse_partly_labelled_numbers(from_stata):
    with pytest.raises(KdrstatError, match="numbers as text"):
        SDR().fit(from_stata[["a", "b"]], from_stata["hours"])


@pytest.mark.parametrize("codes", [["1", "2", "5"], [1, 2, 5]])
def test_labels_stay_labels_in_a_subset_that_shows_only_numbers(plain, codes):
    data = plain.assign(ward=[*codes, "A", "B", "C"] * 20)
    fit = sir("y ~ a + ward", data, subset=K % 6 < 3)
    assert fit.directions.index.tolist() == ["a", "ward2", "ward5"]


@pytest.mark.parametrize(
    "other",
    [
        *("north&nbsp;", "north&#160;", "&#x200B;north", "north<BR>", "north_x000D_"),
        *("<span class='a'>north</span>", "\u202anorth\u202c", "\u2066north\u2069", "north\ufe0f"),
        *("north\u3164", "north\x7f", "north\x9d", "north\u180e", "\u201cnorth\u201d"),
    ],
    ids=ascii,
)
def test_what_cannot_be_seen_in_a_label_draws_the_spelling_warning(plain, other):
    with pytest.warns(KdrstatWarning, match="differ only in spelling"):
        sir("y ~ a + side", plain.assign(side=["north", "south", other] * 40))


@pytest.mark.parametrize("unseen", ["&nbsp;", "\u200e"], ids=ascii)
def test_what_cannot_be_seen_does_not_turn_numbers_into_labels(plain, unseen):
    with pytest.raises(KdrstatError, match="numbers as text"):
        sir("y ~ a + u", plain.assign(u=[f"{k % 30}{unseen}" for k in K]))


# Terms

ZEROS_FIRST = np.append(np.zeros(8), np.arange(1, 13) ** 1.5)
KNOTS = [0.501536221716, 4.012289773726, 19.547048632581]


@pytest.mark.parametrize(
    ("x", "spline", "df", "knots"),
    [
        (ZEROS_FIRST, "bs", 6, KNOTS),
        (ZEROS_FIRST, "ns", 4, KNOTS),
        (-ZEROS_FIRST, "bs", 6, [-knot for knot in KNOTS]),
        (np.repeat([0, 1, 2, 3, 4, 8], [8, 1, 1, 1, 1, 8]), "ns", 3, [1, 7.125]),
    ],
)
@pytest.mark.filterwarnings("ignore:The value .* makes up")
def test_knots_move_off_the_boundary_as_in_r(x, spline, df, knots):
    """R 4.5.3: attr(bs(x, df = df), "knots"), and the same for ns."""
    data = pd.DataFrame({"x": x, "y": np.sin(K[:20]) + x})
    fit = sdr(f"y ~ {spline}(x, df = {df})", data, 1, method="linear")
    expected = sdr(f"y ~ {spline}(x, knots = knots)", data, 1, method="linear")
    assert len(fit.directions) == df
    assert_allclose(fit.scores, expected.scores, atol=1e-9)


@pytest.mark.parametrize(
    ("term", "advice"),
    [
        ("strata(g)", "group='g'"),
        ("b:strata(g, b, na.group = TRUE)", r"group='interaction\(g, b\)'"),
        ("cluster(g)", "cluster='g'"),
        ("frailty(g, dist = 'gauss')", "cluster='g'"),
        ("tt(b)", r"Surv\(start, stop, event\)"),
        ("offset(log(b))", r"\| log\(b\)"),
        ("pspline(b)", r"write s\(b\)"),
    ],
)
def test_a_special_term_of_r_names_what_to_use(plain, term, advice):
    with pytest.raises(KdrstatError, match=advice):
        kdr(f"Surv(time, status) ~ a + {term}", plain.assign(g=K % 2))


@pytest.mark.parametrize("kind", [KDR, SDR])
def test_the_estimators_never_look_in_the_callers_scope(plain, kind):
    def factor(column):
        raise AssertionError("This has nothing to do with the fit.")

    data = plain.assign(y=(plain["y"] > 0) + 2 * (plain["b"] > 1))
    found = kind(1).fit(data[["a", "b"]], data["y"])
    expected = sdr("as.factor(y) ~ a + b", data, 1, method=found.result_.method)
    assert_allclose(found.components_.T, expected.directions)


# Weights


@pytest.mark.parametrize("call", [sir, kdr, select_terms])
def test_counts_are_whole_numbers(plain, call):
    data = plain.assign(w=np.where(K < 100, 10, 7.5))
    for subset in (None, K < 100):
        with pytest.raises(KdrstatError, match=r"whole numbers.*7.5 in row 100.*sampling_weights="):
            call("y ~ a + b", data, weights="w", subset=subset)


def test_counts_may_carry_rounding(plain):
    counts = 1 + K % 7
    fit = sir("y ~ a + b", plain, weights=counts * 0.1 * 10)
    assert fit.directions.equals(sir("y ~ a + b", plain, weights=counts).directions)


@pytest.mark.parametrize("scale", [1 / 360, 1.5])
@pytest.mark.parametrize("response", ["y", "status"])
def test_fractional_sample_weights_are_sampling_weights(plain, scale, response):
    weights, x = 1 + K % 5, plain[["a", "b"]]
    found = SDR().fit(x, plain[response], sample_weight=weights * scale)
    left = "y" if response == "y" else "factor(status)"
    expected = sir(f"{left} ~ a + b", plain, sampling_weights=weights)
    assert subspace_distance(found.result_, expected) < 1e-9
    assert_allclose(found.result_.drop1(), expected.drop1())
    assert np.average(found.transform(x)[:, 0] ** 2, weights=weights) == pytest.approx(1)
