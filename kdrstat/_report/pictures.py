"""The plots of a fit, and of several fits to the same rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._design.problem import Problem
from kdrstat._design.variables import level_name
from kdrstat._inference.solution import Solution
from kdrstat._methods.model import SearchPath
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import mean
from kdrstat._report.curves import loadings_plot
from kdrstat._report.scatter import Outcome, aligned_scores, side_by_side, summary_plot
from kdrstat.exceptions import KdrstatError

_PLOTTED_ROWS = 5000


def _plotted(problem: Problem) -> tuple[Floats, Outcome]:
    """The centred predictors and the response of the rows that a plot shows."""
    rows, names = problem.data.subsample(_PLOTTED_ROWS), problem.response
    title, levels, codes = names.label, names.levels, rows.response.codes
    if problem.blueprint.group is not None and rows.groups is not None and not levels:
        expression, levels = problem.blueprint.group
        title, codes = expression.label, rows.groups
    labels = [level_name(level) for level in levels or ()]
    outcome = Outcome(
        title, rows.response.numbers, names.numeric_names, codes if labels else None, labels
    )
    return rows.x - mean(problem.data.x, problem.data.weights), outcome


def plot_scores(problem: Problem, solution: Solution, ax: Any) -> Any:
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
