"""The stored form of a fit's formula and index, and what format 1 stored of them."""

import datetime
import pickle
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow
import pytest
from dateutil import tz
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from record_format_1_formulas import ROWS, example_table, indexes
from support import REFERENCE, reloaded

from kdrstat import sdr
from kdrstat._frame.blueprint import read_predictors
from kdrstat._frame.model_frame import model_frame
from kdrstat._storage.stored_blueprint import write_blueprint
from kdrstat._storage.stored_index import read_index, write_index

STORED = pickle.loads((REFERENCE / "formulas_format_1.pickle").read_bytes())


@pytest.mark.parametrize("term", STORED["formulas"])
def test_a_format_1_formula_keeps_its_meaning(term):
    pickled, scores, predictions = STORED["formulas"][term]
    fit = pickle.loads(pickled)
    for each in (fit, reloaded(fit)):
        assert_allclose(each.transform(STORED["new"]), scores, atol=1e-10)
        assert_allclose(each.predict(STORED["new"]), predictions, atol=1e-8)


@pytest.mark.parametrize("name", STORED["indexes"])
def test_a_format_1_index_opens_with_the_same_labels(name):
    fit = pickle.loads(STORED["indexes"][name])
    assert fit.scores.index.tolist() == reloaded(fit).scores.index.tolist()
    assert fit.scores.index.tolist() == indexes()[name].tolist()


@pytest.mark.parametrize(
    ("zone", "minutes"),
    [("pytz.FixedOffset(-90)", -90), ("UTC-03:30", -210), ("tzoffset('a', -3600)", -60)],
)
def test_a_format_1_offset_keeps_its_clock_time(zone, minutes):
    values = np.array(["2020-01-01"], dtype="datetime64[ns]")
    index = read_index({"names": [None], "dtype": "", "values": values, "zone": zone})
    assert index[0] == pd.Timestamp("2020-01-01", tz="UTC")
    assert index[0].utcoffset() == datetime.timedelta(minutes=minutes)


def stored_blueprint(term):
    return write_blueprint(read_predictors(model_frame(f"y ~ {term}", example_table()))[0])


def test_the_keys_of_a_stored_blueprint():
    state = stored_blueprint("I(-(x + 1) * pi > np.cos(z) | o == 'lo')")
    keys = "variables group given offset codings names used term_labels term_of_column curves"
    assert " ".join(state) == keys
    product = ("unary", "-", ("group", ("sum", (("+", ("name", "x")), ("+", ("number", "1"))))))
    product = ("binary", "*", product, ("name", "pi"))
    above = ("binary", ">", product, ("call", "np.cos", (("", ("name", "z")),)))
    either = ("binary", "|", above, ("binary", "==", ("name", "o"), ("text", "lo")))
    assert state["variables"] == [
        {
            "rules": 3,
            "tree": ("call", "I", (("", either),)),
            "columns": ["x", "z", "o"],
            "constants": {"pi": np.pi},
            "addresses": {"np.cos": ("numpy", "cos")},
            "learnt": {"-(x + 1) * pi > np.cos(z)": {"levels": None}},
            "rowwise": True,
            "levels": [False, True],
        }
    ]


@pytest.mark.parametrize(
    ("term", "keys"),
    [
        ("scale(x)", "center scale"),
        ("poly(x, 2)", "centres norms"),
        ("bs(k, 4)", "knots boundary"),
        ("ns(x, 2)", "knots boundary"),
        ("cr(x, 3, constraints = 'center')", "knots boundary constraints"),
        ("cut(x, 2)", "breaks"),
        ("factor(k, 1:6)", "levels"),
        ("as.numeric(o)", "levels"),
        ("relevel(o, 2)", "reference"),
        ("I(x - mean(x))", "value"),
    ],
)
def test_the_keys_of_what_a_term_has_learnt(term, keys):
    (learnt,) = stored_blueprint(term)["variables"][0]["learnt"].values()
    assert " ".join(learnt) == keys


@pytest.mark.parametrize(
    ("index", "keys"),
    [
        (pd.RangeIndex(2), "range: range"),
        (pd.Index(["a"]), "array: dtype values"),
        (pd.Index([Decimal(1)]), "labels: dtype labels"),
        (pd.MultiIndex.from_tuples([(1, 2)]), "multiple: codes levels"),
        (pd.CategoricalIndex([1]), "categories: categories codes ordered"),
        (pd.interval_range(0, 2), "intervals: closed left right"),
        (pd.period_range("2020", periods=2, freq="M"), "periods: dtype ordinals"),
        (pd.date_range("2020", periods=2, tz="UTC"), "instants: values zone"),
    ],
)
def test_the_keys_of_a_stored_index(index, keys):
    state = write_index(index)
    assert state.pop("names") == list(index.names)
    assert f"{state.pop('kind')}: {' '.join(sorted(state))}" == keys


offsets = st.integers(-14 * 60, 14 * 60).map(lambda minutes: datetime.timedelta(minutes=minutes))
places = st.sampled_from(["UTC", "Europe/Zurich", "America/St_Johns", "Asia/Kathmandu"])
zones = st.one_of(
    st.none(),
    places.map(ZoneInfo),
    places.map(tz.gettz),
    offsets.map(datetime.timezone),
    offsets.map(lambda offset: datetime.timezone(offset, "CET")),
    offsets.map(lambda offset: tz.tzoffset("ship", offset)),
    st.just(tz.tzutc()),
)
# The hours cross the end of summer time in Zurich, when one clock time occurs twice.
HOURS = pd.date_range("2020-10-24 12:00", periods=ROWS, freq="h", tz="UTC")
NUMBERS = np.arange(ROWS)
instants = st.builds(
    lambda zone, unit: HOURS.tz_convert(zone).as_unit(unit), zones, st.sampled_from(["s", "ns"])
)
others = st.sampled_from(
    [
        pd.RangeIndex(100, 100 - 2 * ROWS, -2),
        pd.Index(NUMBERS.astype("uint8")),
        pd.Index([np.nan, *NUMBERS[1:] / 2]),
        pd.Index([None, *(2**60 + NUMBERS[1:])], dtype="Int64"),
        pd.Index([None, *map(str, NUMBERS[1:])], dtype="string"),
        pd.Index([(i, "a") for i in range(ROWS)], tupleize_cols=False),
        pd.Index([1, "a", Decimal("0.1"), pd.Period("2020-01")] * (ROWS // 4)),
        pd.Index(HOURS.date),
        pd.Index(HOURS.time),
        pd.to_timedelta(NUMBERS, unit="s"),
        pd.period_range("2020", periods=ROWS, freq="Q-NOV"),
        pd.interval_range(0, ROWS, closed="left"),
        indexes()["decimals"],
        pd.Index(NUMBERS, dtype=pd.ArrowDtype(pyarrow.int32())),
        pd.Index(HOURS.date, dtype=pd.ArrowDtype(pyarrow.date32())),
        pd.Index(HOURS, dtype=pd.ArrowDtype(pyarrow.timestamp("us", "+05:30"))),
    ]
)
flat = st.one_of(
    others,
    instants,
    instants.map(lambda index: index.astype(object)),
    instants.map(lambda index: pd.IntervalIndex.from_arrays(index, index + pd.Timedelta("1h"))),
)
nested = st.one_of(
    instants.map(pd.CategoricalIndex),
    st.lists(flat, min_size=2, max_size=2).map(pd.MultiIndex.from_arrays),
)


@settings(max_examples=150)
@given(flat | nested, st.sampled_from([None, "when", 3, ("a", 1)]))
def test_a_fit_opens_with_its_index(index, name):
    index = index.set_names([name] * index.nlevels)
    fit = sdr("y + z ~ x", example_table().set_axis(index), 1, method="sir")
    found = reloaded(fit).scores.index
    assert type(found) is type(index) and found.names == index.names
    # As text, so that clock times and offsets must agree as well as instants.
    for level in range(index.nlevels):
        labels, expected = (each.get_level_values(level) for each in (found, index))
        assert list(map(str, labels)) == list(map(str, expected))
        assert labels.dtype.kind == expected.dtype.kind
