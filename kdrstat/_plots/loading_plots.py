"""Loadings with their intervals: by name, or ordered channels as a curve.

The values are (3, d, p): the estimates, and the lower and upper ends.
"""

import re
from typing import Any

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._formula.spectra import wavelengths
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred
from kdrstat._numerics.whitening import column_scales
from kdrstat._plots.canvas import GREY, colour, drawn, label, panels
from kdrstat._report.document import shortened
from kdrstat._row_caps import PLOTTED_ROWS

_MOST_NAMED, _LONGEST_NAME, _TICKS = 30, 40, 6
_NEIGHBOURS_CORRELATION = 0.8
_REACH = 3.0
STANDARDISED = "Standardised loading"


def is_spectrum(names: list[str], data: Observations) -> bool:
    """Whether there are many numbered columns, each highly correlated with the one before."""
    if len(names) <= _MOST_NAMED or np.mean([bool(re.search(r"\d", n)) for n in names]) < 0.9:
        return False
    data = data.subsample(PLOTTED_ROWS)
    x = centred(data.x, data.weights) / column_scales(data.x, data.weights)
    correlations = data.weights @ (x[:, 1:] * x[:, :-1]) / data.size
    return bool(len(correlations) and np.median(correlations) > _NEIGHBOURS_CORRELATION)


def _drawable(values: Floats, name: str = STANDARDISED) -> tuple[Floats, str]:
    """One direction's values and axis label, without intervals if missing or mostly too wide."""
    estimate, lower, upper = values
    if np.isnan(lower).all():
        return np.array([estimate] * 3), f"{name}\n(unstable: do not interpret)"
    if (upper - lower > 2 * min(1, _REACH * np.nanmax(np.abs(estimate)))).sum() <= np.isfinite(
        lower
    ).sum() / 2:
        return values, f"{name},\n95% interval"
    return np.array([estimate] * 3), f"{name}\n(intervals too wide)"


def _limits(values: Floats) -> tuple[float, float]:
    """The axis limits. A few wide intervals are cut off, so that the rest stay readable."""
    reach = _REACH * np.nanmax(np.abs(values[0]))
    low, high = np.clip([min(np.nanmin(values), 0), max(np.nanmax(values), 0)], -reach, reach)
    return low - (high - low) / 20, high + (high - low) / 20


def channels_plot(spectra: list[tuple[list[str], Floats]], name: str, ax: Any) -> Any:
    """A row for each direction, and a column for each spectrum's channels and values."""
    axes = panels(ax, spectra[0][1].shape[1], len(spectra), (7.0, 2.3), sharex="col")
    for (j, k), each in np.ndenumerate(axes):
        channels, values = spectra[k]
        if (places := wavelengths(channels)) is None:
            places = np.arange(len(channels))
            ticks = np.linspace(0, len(channels) - 1, _TICKS).round().astype(int)
            each.set_xticks(ticks, [shortened(channels[i], 14) for i in ticks], parse_math=False)
        own, axis = _drawable(values[:, j], name)
        estimate, lower, upper = own
        each.axhline(0, color=GREY, linewidth=0.8)
        each.fill_between(places, lower, upper, color=colour(each, 0), alpha=0.25, linewidth=0)
        each.plot(places, estimate, color=colour(each, 0), linewidth=1.2)
        each.set_ylim(_limits(own))
        below = f"Channel, from {channels[0]} to {channels[-1]}" * (j == len(axes) - 1)
        label(each, below, axis, f"Dir{j + 1}")
    return drawn(axes)


def intervals_plot(
    names: list[str], values: Floats, kept: np.ndarray, influences: Floats, ax: Any
) -> Any:
    """Loadings in the formula's order or, if they are too many, the most influential first."""
    shown, d = np.flatnonzero(kept), values.shape[1]
    others = [f"{(~kept).sum():,} more columns at 0"] if not kept.all() else []
    if len(shown) > _MOST_NAMED:
        others.insert(0, f"The {_MOST_NAMED} most influential of {len(shown):,}")
        shown = shown[np.argsort(-influences[shown])[:_MOST_NAMED]]
    names, places = [shortened(names[k], _LONGEST_NAME) for k in shown], -np.arange(len(shown))
    size = (
        max(2.0, 5.0 / (d + 0.5)) + 0.08 * max(map(len, names)) / d,
        max(2.4, 0.2 * len(shown) + 1),
    )
    axes = panels(ax, 1, d, size, sharey=True)
    for j, each in enumerate(axes.flat):
        own, name = _drawable(values[:, j, shown])
        estimate, lower, upper = own
        each.axvline(0, color=GREY, linewidth=0.8)
        each.hlines(places, lower, upper, color=colour(each, 0))
        each.plot(estimate, places, "o", color=colour(each, 0), markersize=5)
        each.set_yticks(places, names, parse_math=False)
        each.set_ylim(places[-1] - 0.7, 0.7)
        each.set_xlim(_limits(own))
        each.locator_params(axis="x", nbins=4)
        label(each, name, title=f"Dir{j + 1}")
    label(axes.flat[0], y="; ".join(others))
    return drawn(axes)
