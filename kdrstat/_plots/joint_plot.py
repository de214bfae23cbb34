"""The joint effect against the quantile, beside each term's part of it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kdrstat._plots.canvas import GREY, MARKERS, colour, drawn, label, legend_beside, panels
from kdrstat._plots.effect_plots import curve_sets
from kdrstat._report.document import shortened
from kdrstat._tables.averages import Averages
from kdrstat._tables.joint_tables import contribution_table, joint_table

_QUANTILES = np.arange(2, 19) / 20
_MOST_NAMED = 25
_COLUMNS = ["estimate", "lower", "upper"]


def _draw_joint(ax: Any, curves: Any) -> list[Any]:
    """`curves` are (3, quantiles, curves)."""
    handles = []
    for k, (middle, lower, upper) in enumerate(curves.transpose(2, 0, 1)):
        ax.fill_between(_QUANTILES, lower, upper, color=colour(ax, k), alpha=0.2, linewidth=0)
        handles += ax.plot(_QUANTILES, middle, color=colour(ax, k), linewidth=1.5)
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set_xticks([0.1, 0.25, 0.5, 0.75, 0.9])
    return handles


def _draw_parts(ax: Any, names: list[str], parts: Any) -> None:
    """`parts` are (3, terms, curves). The largest come first."""
    shown = np.argsort(-np.nan_to_num(np.abs(parts[0])).max(axis=1), kind="stable")[:_MOST_NAMED]
    places, count = -np.arange(len(shown)), parts.shape[2]
    for k, (middle, lower, upper) in enumerate(parts[:, shown].transpose(2, 0, 1)):
        at = places - 0.6 * (k - (count - 1) / 2) / count
        ax.hlines(at, lower, upper, color=colour(ax, k), linewidth=1.2)
        ax.plot(middle, at, MARKERS[k], color=colour(ax, k), markersize=4.5)
    ax.axvline(0, color=GREY, linewidth=0.8)
    ax.set_yticks(places, [shortened(names[j], 24) for j in shown], parse_math=False)
    ax.set_ylim(places[-1] - 0.7, 0.7)
    others = f"The {len(shown)} largest of {len(names)}" if len(shown) < len(names) else ""
    label(ax, "Part of the effect from the lower\nto the upper quartiles, 95% interval", others)


def joint_plot(fits: Sequence[Averages], terms: Any, ax: Any) -> Any:
    sets, shares = curve_sets(fits[0]), contribution_table(fits, terms, 0.95)
    names = list(shares["term"].unique())
    parts = shares[_COLUMNS].to_numpy().T.reshape(3, len(names), -1)
    curves = joint_table(fits, terms, _QUANTILES, 0.95)[_COLUMNS].to_numpy().T
    curves = curves.reshape(3, len(_QUANTILES), -1)
    height = max(3.2, 0.2 * min(len(names), _MOST_NAMED) + 1)
    grid = panels(ax, len(sets), 2, (4.0, height))
    for (left, right), own in zip(grid, sets, strict=True):
        handles = _draw_joint(left, curves[:, :, own.positions])
        label(left, "Quantile of all the terms", f"{own.axis}:\nchange from the medians, 95% band")
        _draw_parts(right, names, parts[:, :, own.positions])
        if len(handles) > 1:
            legend_beside(right, handles, own.names, own.title)
    return drawn(grid)
