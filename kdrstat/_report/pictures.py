"""The plots of a fit, and of several fits to the same rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._design.blueprint import Covariates
from kdrstat._design.problem import Problem
from kdrstat._design.variables import level_name
from kdrstat._inference.solution import Solution
from kdrstat._methods.model import SearchPath
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.moments import mean, mid_ranks
from kdrstat._report.curves import loadings_plot
from kdrstat._report.scatter import Outcome, aligned_scores, side_by_side, summary_plot
from kdrstat._report.survival import survival_plot
from kdrstat._sample.observations import Observations
from kdrstat.exceptions import KdrstatError

_PLOTTED_ROWS = 5000


def _first_covariate(given: Covariates, rows: Observations) -> tuple[str, list[Any], Ints]:
    """As a factor: itself if it is one, and otherwise its thirds."""
    blueprint, scaling = given
    values = np.linalg.lstsq(scaling.matrix.T, rows.given_values.T)[0].T + scaling.centre
    term = int(blueprint.terms.of_column[0])
    own, coding = blueprint.term_columns[term], blueprint.codings[term]
    levels = blueprint.recipes[coding[0][0]][1]
    if len(coding) == 1 and levels and len(own) == len(levels) - 1:
        codes = values[:, own].round() @ np.arange(1, len(levels))
        return blueprint.term_labels[term], levels, codes.astype(np.intp)
    thirds, codes = np.unique(
        (3 * mid_ranks(values[:, 0].round(9), rows.weights)).astype(int), return_inverse=True
    )
    return blueprint.used_names[0], [("low", "middle", "high")[k] for k in thirds], codes


def _plotted(problem: Problem) -> tuple[Floats, Outcome]:
    """The centred predictors and the response of the rows that a plot shows."""
    rows, names = problem.data.subsample(_PLOTTED_ROWS), problem.response
    title, levels, codes = names.label, names.levels, rows.response.codes
    if rows.response.is_censored:
        title, levels = "", ["censored", "event"]
    elif problem.blueprint.group is not None and rows.groups is not None and not levels:
        expression, levels = problem.blueprint.group
        title, codes = expression.label, rows.groups
    elif problem.blueprint.given is not None and not levels:
        title, levels, codes = _first_covariate(problem.blueprint.given, rows)
    labels = [level_name(level) for level in levels or ()]
    outcome = Outcome(
        title, rows.response.numbers, names.numeric_names, codes if labels else None, labels
    )
    return rows.x - mean(problem.data.x, problem.data.weights), outcome


def plot_scores(problem: Problem, solution: Solution, ax: Any) -> Any:
    if problem.data.response.is_censored:
        rows = problem.data.subsample(_PLOTTED_ROWS)
        return survival_plot(solution.scores(rows.x), rows, ax)
    x, outcome = _plotted(problem)
    return summary_plot(x @ solution.basis, outcome, ax)


def plot_loadings(problem: Problem, solution: Solution, tidy: pd.DataFrame, ax: Any) -> Any:
    scales = solution.geometry.scales
    factors = scales / np.linalg.norm(solution.basis * scales, axis=0)
    columns = ["estimate", "lower", "upper"]
    tidy[columns] = tidy[columns].mul(problem.blueprint.padded(factors).T.ravel(), axis=0)
    if solution.model.kept is None:
        return loadings_plot(tidy, ax)
    kept = problem.blueprint.padded(solution.kept_columns).astype(bool)
    return loadings_plot(tidy[np.tile(kept, solution.d)], ax, int((~kept).sum()))


def required_path(solution: Solution, kind: str) -> SearchPath:
    if solution.model.path is None:
        raise KdrstatError(f"The {kind!r} plot belongs to KDR. Fit with kdr().")
    return solution.model.path


def plot_several(problem: Problem, bases: Mapping[str, Floats], like: Floats, ax: Any) -> Any:
    x, outcome = _plotted(problem)
    scores = {name: x @ basis for name, basis in bases.items()}
    return side_by_side(aligned_scores(scores, x @ like), outcome, ax)


def plot_widths(
    problem: Problem, solution: Solution, refits: Mapping[float, Solution], ax: Any
) -> Any:
    bases = {f"Width {width:g}": each.basis for width, each in refits.items()}
    return plot_several(problem, bases, solution.basis, ax)
