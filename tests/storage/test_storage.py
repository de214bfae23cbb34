import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import REFERENCE, PlainUnpickler, normal_table, reloaded, with_response

from kdrstat import KdrstatError, kdr, sdr, subspace_distance
from kdrstat._storage import stored_records
from kdrstat._storage.stored_results import RECORDS, field_names
from kdrstat._stored import Stored

FORMULA = "y ~ poly(x1, 2) + scale(x2) + bs(x3, 3) + f + np.tanh(x4)"


def test_a_new_process_gives_the_same_results(table):
    table["f"] = list("abc") * 20
    fit = kdr(FORMULA, table)
    results = "fit.transform(table), fit.predict(table), str(fit.summary(bootstrap=10))"
    script = (
        "import pickle, sys; fit, table = pickle.load(sys.stdin.buffer); "
        f"pickle.dump(({results}), sys.stdout.buffer)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=pickle.dumps((fit, table))
    )
    scores, predictions, summary = pickle.loads(output)
    assert_allclose(scores, reloaded(fit).scores, atol=1e-12)
    assert_allclose(predictions, fit.predict(table), atol=1e-12)
    assert summary == str(fit.summary(bootstrap=10))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"row {i}" for i in range(60)], name="id"),
        pd.date_range("2020", periods=60, tz="Europe/Zurich"),
        pd.period_range("2020", periods=60, freq="M"),
        pd.CategoricalIndex(list("ab") * 30, categories=["b", "a"]),
        pd.MultiIndex.from_product([list("abc"), range(20)], names=["site", "visit"]),
    ],
)
def test_the_index_is_stored_in_plain_values(table, index):
    fit = sdr("y ~ .", table.set_axis(index), 1, method="sir")
    pd.testing.assert_frame_equal(reloaded(fit).scores, fit.scores, check_freq=False)


def test_a_callers_function_is_found_again_or_asked_for(table):
    def fitted():
        def bend(column):
            return column**3

        return kdr("y ~ bend(x1) + x2", table, 1), bend

    fit, function = fitted()
    stored = reloaded(fit)
    with pytest.raises(KdrstatError, match="needs 'bend', which was not stored with the fit"):
        stored.transform(table)
    bend = function  # noqa: F841
    assert_allclose(stored.transform(table), fit.transform(table))


def test_format_1_still_opens():
    with (REFERENCE / "fit_format_1.pickle").open("rb") as file:
        stored = PlainUnpickler(file).load()
    for case in stored["cases"]:
        fit = case["fit"]
        assert_allclose(fit.transform(stored["table"]), case["scores"], atol=1e-10)
        assert_allclose(fit.predict(stored["table"]).astype(float), case["predictions"], atol=1e-8)
        assert np.isfinite(fit.summary(bootstrap=5).stability).all(axis=None)


def test_a_format_from_the_future_is_refused(fit):
    restore, (state,) = fit.__reduce__()
    with pytest.raises(KdrstatError, match=r"stored in format 5 by a newer kdrstat.* Upgrade"):
        restore(state | {"format": 5})


def keys_of(state, prefix=""):
    """Every path to a value, without the names that depend on the fit."""
    found = set()
    for key, value in state.items():
        is_record = isinstance(value, dict) and key not in (
            "options",
            "tuning",
            "columns",
            "sampling_labels",
            "table_estimates",
        )
        found |= keys_of(value, f"{prefix}{key}.") if is_record else {prefix + key}
    return found


def test_the_keys_of_the_stored_form_are_pinned(table):
    """A change here needs a new format and a migration, once this format is released."""
    table["f"] = np.where(table["x1"] > 0, "high", "low")
    (state,) = kdr("y + f ~ x1 + x2 | x3", table, order_by="x4").__reduce__()[1]
    (of_number,) = kdr("y ~ x1 + x2 | x3", table, 1).__reduce__()[1]
    keys = keys_of(state) | keys_of(of_number)
    keys |= {
        f"{kind.__name__}.{name}"
        for kind in (*RECORDS, *Stored.__subclasses__())
        for name in field_names(kind)
    }
    keys |= {
        f"{name.replace(' ', '_')}:{key}"
        for name, (_, fields) in stored_records.RECORDS.items()
        for key in fields.split()
    }

    assert keys == set((REFERENCE / "keys_format_4.txt").read_text().split())


def test_a_tuned_constant_cannot_change_what_a_stored_fit_means(monkeypatch):
    table = normal_table(0, 300, 3).assign(g=[0, 1] * 150)
    table = with_response(table, "exp(x1) * e + g")
    fit = kdr("y ~ x1 + x2 + x3", table, 1, group="g")
    stored, errors, predictions = pickle.dumps(fit), fit.tidy()["std_error"], fit.predict(table)
    assert "values and ranks" in str(fit)
    for name, value in {
        "_data.rank_features.RANK_WIDTHS": (0.3, 0.05),
        "_data.rank_features.TAIL_START": 1.0,
        "_smoothing.likelihood.GROUP_SPACING": 3.0,
        "_smoothing.link.SCORE_MARGIN": 0.0,
    }.items():
        monkeypatch.setattr(f"kdrstat.{name}", value)
    assert subspace_distance(kdr("y ~ x1 + x2 + x3", table, 1, group="g"), fit) > 1e-3
    assert_allclose(pickle.loads(stored).tidy()["std_error"], errors, rtol=1e-9)
    assert_allclose(pickle.loads(stored).predict(table), predictions, rtol=1e-9)
