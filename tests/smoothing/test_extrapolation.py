"""What a link does beyond the fitted scores."""

import numpy as np
import pandas as pd
import pytest
from support import normal_table, reloaded, with_response

from kdrstat import kdr
from kdrstat._smoothing.link import Link

pytestmark = pytest.mark.filterwarnings("ignore:.*extrapolated")


def beyond(surface, excess):
    """The value at `excess` beyond an edge at 2."""
    link = Link(np.zeros(1), np.eye(1), -2.0, 2.0, np.empty((0, 0)), surface)
    return link.at(np.array([[2.0]]), np.array([[excess]])).item()


@pytest.mark.parametrize(
    ("surface", "expected"),
    [
        (lambda z: 1 + 3 * z, 7 + 3 * 5),
        (lambda z: np.minimum(z, 1.5), 1.5),
        # A bend at the very edge is not believed.
        (lambda z: z - 3 * np.maximum(z - 1.8, 0), 1.4),
        # The slopes over the last 0.2, 1 and 2 are 3.8, 3 and 2.
        (lambda z: z**2, 4 + 3 * 5),
        # They are 1/2, 1/2 and 3/4, so the slope is 1/2 times 2/3.
        (lambda z: np.minimum(z, (z + 1) / 2), 1.5 + 5 / 3),
    ],
)
def test_the_continuation_by_hand(surface, expected):
    assert beyond(surface, 5) == pytest.approx(expected)


def skewed_sizes(seed):
    table = normal_table(seed, 50, 3)
    table["x1"] = np.exp(1.5 * table["x1"])
    return with_response(table, "x1 * exp(0.15 * e)")


@pytest.mark.filterwarnings("ignore:The value .* makes up")
def test_a_straight_trend_goes_on_to_twice_the_largest_size():
    ratios = []
    for table in map(skewed_sizes, range(9)):
        new = pd.DataFrame({"x1": [2 * table["x1"].max()], "x2": 0.0, "x3": 0.0})
        fit = kdr("y ~ .", table, 1)
        ratios.append(fit.predict(new).item() / new["x1"].item())
    assert 0.9 < np.median(ratios) < 1.1
    assert reloaded(fit).predict(new).item() == fit.predict(new).item()


def test_a_trend_that_levels_off_stays_level():
    fit = kdr("y ~ .", with_response(normal_table(0, 400, 2), "tanh(2 * x1) + 0.1 * e"), 1)
    assert fit.predict(pd.DataFrame({"x1": [-7.0, 7], "x2": 0.0})).tolist() == pytest.approx(
        [-1, 1], abs=0.2
    )
