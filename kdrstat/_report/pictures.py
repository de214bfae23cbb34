"""The plots of a fit, and of several fits to the same rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kdrstat._checks import warn
from kdrstat._design.problem import Problem
from kdrstat._design.variables import level_name
from kdrstat._inference.analysis import QUICK_RESAMPLES
from kdrstat._inference.bootstrap import bootstrap
from kdrstat._inference.cross_fit import QUICK_ROWS
from kdrstat._inference.loadings import loading_tests
from kdrstat._inference.solution import Solution
from kdrstat._methods.model import SearchPath
from kdrstat._numerics.arrays import Floats
from kdrstat._report.diagnostics import residual_plot, surface_plot
from kdrstat._report.effect_plots import probability_plot
from kdrstat._report.loading_plots import channels_plot, intervals_plot, is_spectrum
from kdrstat._report.loadings import outside_curves
from kdrstat._report.notes import WEAK_SIGNAL
from kdrstat._report.scatter import aligned_scores, side_by_side, summary_plot
from kdrstat._report.survival import by_event, incidence_plot, survival_plot
from kdrstat._report.treatment_plot import treatment_plot
from kdrstat._report.view import View
from kdrstat.exceptions import KdrstatError


def _scores_plot(view: View, ax: Any) -> Any:
    if view.problem.response.arms:
        return treatment_plot(view, ax)
    if causes := view.problem.response.causes:
        labels = [level_name(cause) for cause in causes[1:]]
        return incidence_plot(view.scores, view.rows, view.outcome, labels, ax)
    if view.rows.response.is_censored:
        return survival_plot(view.scores, view.rows, view.outcome, ax)
    names = view.problem.response
    if view.solution.d == 1 and len(names.levels or ()) == 2 and not names.numeric_names:
        return probability_plot(view, ax)
    return summary_plot(view.scores, view.outcome, ax)


OF_ROWS = {
    "summary": _scores_plot,
    "surface": surface_plot,
    "residuals": residual_plot,
}


def _n_interpretable(solution: Solution, seed: int) -> int:
    """The leading directions that are informative, and stable as a summary would find."""
    found = bootstrap(solution, QUICK_RESAMPLES, seed, None, QUICK_ROWS, keep_tuning=True)
    stable = [k + 1 for k, each in enumerate(found.movements) if each.is_stable]
    return min(max(stable, default=0), solution.model.n_determined)


def plot_loadings(problem: Problem, solution: Solution, ax: Any) -> Any:
    geometry, blueprint = solution.geometry, problem.blueprint
    rows, kept = outside_curves(blueprint), blueprint.padded(solution.kept_columns).astype(bool)
    if not kept[rows].any():
        raise KdrstatError(
            'The fit has only curves, which have no one loading. Use plot("curves").'
        )
    if solution.sandwich and solution.sandwich.is_weak:
        warn(WEAK_SIGNAL)
    tests = loading_tests(solution, problem.seed, 0.95, geometry.against_mean)
    factors = geometry.standardizing(solution.basis)
    ends = (blueprint.padded(end * factors, np.nan) for end in (tests.lower, tests.upper))
    values = np.array([blueprint.padded(solution.standardized), *ends]).mT
    values[1:, _n_interpretable(solution, problem.seed) :] = np.nan
    names, values = [blueprint.names[j] for j in np.flatnonzero(rows)], values[:, :, rows]
    if rows.all() and is_spectrum(names, problem.data):
        return channels_plot(names, values, ax)
    return intervals_plot(
        names, values, kept[rows], blueprint.padded(solution.influences)[rows], ax
    )


def required_path(solution: Solution, kind: str) -> SearchPath:
    if solution.model.path is None:
        raise KdrstatError(f"The {kind!r} plot belongs to KDR. Fit with kdr().")
    return solution.model.path


def plot_several(problem: Problem, bases: Mapping[str, Floats], like: Solution, ax: Any) -> Any:
    view = View(problem, like)
    view.require_response()
    x, outcome = view.rows.x - like.geometry.centre, view.outcome
    if view.rows.response.is_censored:
        times = view.rows.response.values[:, 1:]
        outcome = replace(outcome, y=times, y_names=["Time"], colouring=by_event(view.rows))
    scores = {name: x @ basis for name, basis in bases.items()}
    return side_by_side(aligned_scores(scores, x @ like.basis), outcome, ax)


def plot_widths(
    problem: Problem, solution: Solution, refits: Mapping[float, Solution], ax: Any
) -> Any:
    bases = {f"Width {width:g}": each.basis for width, each in refits.items()}
    return plot_several(problem, bases, solution, ax)
