"""A treatment's effect along each direction, and a check of it on held-out rows."""

from typing import Any

import numpy as np

from kdrstat._inference.effects.average_treatment_effect import bounded_ends, by_predicted_effect
from kdrstat._inference.effects.margins import Margins
from kdrstat._numerics.arrays import evenly_spaced
from kdrstat._plots.canvas import GREY, MARKERS, colour, drawn, label, legend_beside, panels, rug
from kdrstat._plots.plotted_rows import PlottedRows
from kdrstat._row_caps import LARGE_CROSS_FIT_ROWS

_CENTRAL = 0.005, 0.995


def treatment_plot(view: PlottedRows, ax: Any) -> Any:
    problem, solution, scores = view.problem, view.solution, view.scores
    axes, names = (
        panels(ax, 1, scores.shape[1] + 1, (3.5, 3.2), sharey=True),
        problem.wording.outcomes(),
    )
    bands, check = Margins(solution).bands(), axes[0, -1]
    for j, each in enumerate(axes[0, :-1]):
        low, high = np.quantile(scores[:, j], _CENTRAL)
        grid = np.linspace(low, high, 100)
        found, ends = bands.with_ends(view.along(j, grid), 0.95)
        for k in range(len(names)):
            each.fill_between(grid, *ends[:, :, k], color=colour(each, k), alpha=0.2, linewidth=0)
            each.plot(grid, found.values[:, k], color=colour(each, k), linewidth=1.5)
        rug(each, np.sort(scores[:, j])[evenly_spaced(len(scores), 300)])
        label(each, view.outcome.axis.format(j + 1))
    held_out, handles = (
        solution.cross_fits.on(LARGE_CROSS_FIT_ROWS, problem.seed).held_out(solution.d),
        [],
    )
    for k in range(len(names)):
        predicted, found = by_predicted_effect(held_out, k)
        ends = bounded_ends(problem.data, found, 0.95)
        check.vlines(predicted, *ends, color=colour(check, k), linewidth=1.2)
        handles += check.plot(predicted, found.values, MARKERS[k], color=colour(check, k))
    check.plot(check.get_xlim(), check.get_xlim(), color=GREY, linewidth=0.8, linestyle="--")
    for each in axes.flat:
        each.axhline(0, color=GREY, linewidth=0.8)
    label(check, "Held-out prediction, by fifths", title="Doubly robust estimates")
    label(axes[0, 0], y=f"Effect of {problem.response.treatment} on {problem.response.label}")
    legend_beside(check, handles, names)
    return drawn(axes)
