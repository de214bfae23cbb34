"""Each curve against its variable, with a band and a rug."""

from typing import Any

import numpy as np

from kdrstat._checks import warn
from kdrstat._frame.blueprint import Blueprint
from kdrstat._frame.problem import Problem
from kdrstat._inference.solution import Solution
from kdrstat._inference.terms.loading_tests import loading_estimates
from kdrstat._numerics.arrays import Floats, evenly_spaced
from kdrstat._phrases import direction_names, listed
from kdrstat._plots.canvas import GREY, colour, drawn, ink, label, legend_beside, panels
from kdrstat._report.curve_report import leading_curves
from kdrstat._report.notes import WEAK_SIGNAL
from kdrstat._row_caps import CROSS_FIT_ROWS
from kdrstat.exceptions import KdrstatError

_MOST_PANELS, _GRID, _RUG = 12, 40, 500
_DASHES = ("-", "--", "-.", ":")


def _chosen_terms(blueprint: Blueprint, solution: Solution, terms: Any) -> list[int]:
    curves = solution.data.terms.curves
    if terms is None:
        return [curves[k] for k in leading_curves(solution, _MOST_PANELS)]
    names = list(terms) if np.ndim(terms) else [terms]
    chosen = [j for name in names for j in blueprint.terms_named(name)]
    if not chosen or not set(chosen) <= set(curves):
        labels = listed([blueprint.term_labels[j] for j in curves])
        raise KdrstatError(f"terms must name some of the fit's curves: {labels}.")
    return chosen


def _contrasts(blueprint: Blueprint, solution: Solution, term: int, grid: Floats) -> Floats:
    """C (grid, p) such that C @ loadings is the curve on the grid, less its mean over the rows."""
    columns, centre = solution.data.terms.columns[term], solution.geometry.centre
    contrasts = np.zeros((len(grid), len(centre)))
    cosines = blueprint.term_curves[term].cosines(grid)
    contrasts[:, columns] = np.column_stack([grid, cosines]) - centre[columns]
    return contrasts


def _draw(ax: Any, grid: Floats, curves: Floats, widths: Floats, rug: Floats) -> list[Any]:
    """`curves` are (grid, d), and the leading ones have `widths`."""
    ax.axhline(0, color=GREY, linewidth=0.6)
    for k, width in enumerate(widths.T):
        ends = curves[:, k] - width, curves[:, k] + width
        ax.fill_between(grid, *ends, color=colour(ax, k), alpha=0.2, linewidth=0)
    along = ax.get_xaxis_transform()
    ax.vlines(rug, 0, 0.03, transform=along, color=ink(ax), alpha=0.35, linewidth=0.6)
    ax.locator_params(axis="x", nbins=4)
    return [
        ax.plot(grid, curve, color=colour(ax, k), linestyle=_DASHES[k % 4], linewidth=1.5)[0]
        for k, curve in enumerate(curves.T)
    ]


def curves_plot(problem: Problem, solution: Solution, terms: Any, ax: Any) -> Any:
    """A panel for each curve and a line for each direction, on one scale."""
    blueprint, data = problem.blueprint, solution.data
    if not data.terms.curves:
        raise KdrstatError("This fit has no curves. Write s(x) or s(.) in the formula.")
    if not (chosen := _chosen_terms(blueprint, solution, terms)):
        raise KdrstatError("The selection dropped every curve, so there is none to draw.")
    if solution.is_weak:
        warn(WEAK_SIGNAL)
    values = [np.sort(data.x[:, data.terms.columns[j][0]]) for j in chosen]
    rugs = [np.unique(np.r_[own[evenly_spaced(len(own), _RUG)], own[[0, -1]]]) for own in values]
    grids = [
        np.union1d(np.linspace(rug[0], rug[-1], _GRID), rug[evenly_spaced(len(rug), _GRID)])
        for rug in rugs
    ]
    contrasts = np.vstack(
        [_contrasts(blueprint, solution, j, grid) for j, grid in zip(chosen, grids, strict=True)]
    )
    spreads = np.linalg.norm(solution.geometry.as_scores(solution.basis), axis=0)
    found = loading_estimates(solution, problem.seed, contrasts, CROSS_FIT_ROWS)
    both = contrasts @ solution.basis, found.ends(0.95)[1] - found.values
    parts = np.split(np.array(both) / spreads, np.cumsum([len(grid) for grid in grids]), axis=1)
    count, determined = len(chosen), solution.model.n_determined
    n_columns = count if count <= 3 else 2 if count == 4 else 3 if count < 10 else 4
    size = (4.2, 3.2) if count == 1 else (2.8, 2.4)
    axes = panels(ax, -(-count // n_columns), n_columns, size, sharey=True)
    for k, (each, term) in enumerate(zip(axes.flat, chosen, strict=False)):
        curves, widths = parts[k]
        lines = _draw(each, grids[k], curves, widths[:, :determined], rugs[k])
        name = blueprint.recipes[blueprint.codings[term][0][0]][0].label
        label(each, name, "" if k % n_columns else "Part of the score (SDs),\n95% band")
    if solution.d > 1:
        names = direction_names(solution.d)
        names[determined:] = [f"{name} (weak)" for name in names[determined:]]
        legend_beside(axes.flat[n_columns - 1], lines, names)
    for each in axes.flat[count:]:
        each.set_visible(False)
    return drawn(axes)
