"""Plots of bootstrap angles, the choice of d, and the optimiser's path."""

from typing import Any

import numpy as np
import pandas as pd

from kdrstat._inference.dimension.criteria import DimensionChoice
from kdrstat._plots.canvas import GREY, MARKERS, colour, drawn, ink, label, legend_beside, panels
from kdrstat._report.dimension_report import CRITERIA, dimension_table

_DASHES = ("-", "--", "-.", ":")


def angles_plot(angles: pd.DataFrame, ax: Any) -> Any:
    (each,) = panels(ax, 1, 1, (5.4, 3.3)).flat
    each.axhline(0.95, color=GREY, linewidth=0.8)
    curves = [
        each.ecdf(angles[name], color=colour(each, k), linestyle=_DASHES[k % 4])
        for k, name in enumerate(angles)
    ]
    each.set(xlim=(0, min(90, 1.1 * angles.to_numpy().max() + 0.1)), ylim=(0, 1.02))
    each.set_yticks([0, 0.25, 0.5, 0.75, 0.95])
    label(each, "Angle to the fitted subspace (degrees)", "Share of resamples within it")
    legend_beside(each, curves, list(angles))
    return each


def dimension_plot(values: pd.Series, errors: Any, chosen: int, name: str, ax: Any) -> Any:
    (each,) = panels(ax, 1, 1, (5.0, 3.3)).flat
    each.errorbar(values.index, values, errors, marker="o", capsize=3, color=colour(each, 0))
    line = each.axvline(chosen, color=colour(each, 1), linestyle="--", linewidth=1)
    each.set_xticks(sorted({*values.index, chosen}))
    each.set_ylim(bottom=0)
    label(each, "Number of directions, d", name)
    legend_beside(each, [line], ["chosen"])
    return each


def path_plot(stages: list[str], widths: np.ndarray, angles: np.ndarray, ax: Any) -> Any:
    axes = panels(ax, 2, 1, (5.8, 2.2), sharex=True)
    (top, bottom), steps = axes.flat, np.arange(len(stages))
    curves = [
        top.plot(steps, column, marker=MARKERS[k % len(MARKERS)], color=colour(top, k))[0]
        for k, column in enumerate(widths.T)
    ]
    top.set_ylim(bottom=0)
    legend_beside(top, curves, [f"axis {k + 1}" for k in range(len(curves))])
    label(top, y="Kernel width")
    bottom.plot(steps, angles, "o-", color=ink(bottom))
    names = [name * (name != last) for name, last in zip(stages, ["", *stages], strict=False)]
    bottom.set_xticks(steps, [name.replace(" ", "\n", 1) for name in names])
    label(bottom, "Stage", "Angle to the final\nsubspace (degrees)")
    return drawn(axes)


def plot_dimension(choice: DimensionChoice, ax: Any) -> Any:
    (column, name, _), table = CRITERIA[choice.criterion], dimension_table(choice)
    values = table.get("pvalue_general", table[column])
    return dimension_plot(values, table.get("se"), choice.d, name, ax)
