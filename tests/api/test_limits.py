"""Work past a limit is refused before it starts, and below it memory is what the job needs."""

import re
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from support import normal_table, with_response

from kdrstat import KdrstatError, sdr, subspace_distance
from kdrstat._methods.registry import METHODS


def linear(n, p=2):
    return with_response(normal_table(0, n, p), "x1 + 0.3 * e")


def in_classes(n, p, count):
    table = linear(n, p)
    return table.assign(y=table["y"].rank().mul(count / n).apply(np.ceil).astype("category"))


def traced(call):
    """The result, and the peak of memory in floats."""
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1] / 8
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("d", [1, "auto"])
@pytest.mark.parametrize(
    ("method", "make", "message"),
    [
        ("contour", lambda: linear(5001), "is limited to 5,000, not 5,001"),
        ("gkdr", lambda: linear(11_000), "gKDR on 11,000 rows would need about 5.4 GB"),
        ("mave", lambda: linear(400, 600), "MAVE with 600 predictors would need"),
        *(
            (method, lambda: in_classes(30_000, 2, 10_000), "and 10,000 classes would need")
            for method in ("phd", "phdy", "mave", "csmave")
        ),
    ],
)
def test_work_past_a_limit_is_refused_before_any_fit(monkeypatch, method, make, message, d):
    def started(*arguments, **options):
        pytest.fail("A fit was started.")

    monkeypatch.setitem(METHODS, method, replace(METHODS[method], fit=started))
    with pytest.raises(KdrstatError, match=re.escape(message)) as caught:
        sdr("y ~ .", make(), d, method=method)
    assert "fold" not in str(caught.value)


def test_hours_of_work_are_refused_though_they_fit_in_memory(monkeypatch):
    monkeypatch.setitem(METHODS, "mave", replace(METHODS["mave"], fit=None))
    with pytest.raises(KdrstatError, match=r"about 1.2e\+14 arithmetic operations, and the limit"):
        sdr("y ~ .", linear(30_000, 250), 1, method="mave")


@pytest.mark.parametrize("method", ["save", "directional", "phd"])
def test_no_matrix_is_kept_for_each_slice_or_class(method):
    n, p = 400, 120
    table = in_classes(n, p, 100)
    fit, peak = traced(lambda: sdr("y ~ .", table, 1, method=method))
    assert len(fit.eigenvalues) == p and peak < 20 * n * p < 100 * p**2


@pytest.mark.parametrize("method", ["sir", "save", "directional"])
def test_slicing_takes_ten_thousand_classes(method):
    fit = sdr("y ~ .", in_classes(100_000, 2, 10_000), 1, method=method)
    assert fit.tuning["n_slices"] == 10_000 and subspace_distance(fit, [1, 0]) < 0.05


def test_partial_sir_needs_no_column_for_each_group():
    n, count = 8000, 400
    table = linear(n).assign(g=np.arange(n) % count)
    fit, peak = traced(lambda: sdr("y ~ .", table, 1, method="sir", group="g", n_slices=2))
    assert subspace_distance(fit, [1, 0]) < 0.05 and peak < n * count / 4


@pytest.mark.parametrize("method", ["sir", "save", "directional"])
def test_a_number_can_be_cut_into_hundreds_of_slices(method):
    fit = sdr("y ~ .", linear(6000), 1, method=method, n_slices=300)
    assert fit.tuning["n_slices"] == 300 and subspace_distance(fit, [1, 0]) < 0.05
