"""The plots of one solution."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import positive_number
from kdrstat._methods.table import Estimator
from kdrstat._report.curves import loadings_plot, path_plot
from kdrstat._report.scatter import aligned_scores, side_by_side, summary_plot
from kdrstat._results.problem import Solution
from kdrstat.exceptions import KdrstatError


def _require_kdr(solution: Solution, kind: str) -> None:
    if not solution.estimator.is_kdr:
        raise KdrstatError(f"The {kind!r} plot belongs to KDR. Fit with kdr().")


def plot_scores(solution: Solution, ax: Any) -> Any:
    x, outcome = solution.problem.plotted()
    return summary_plot(x @ solution.estimate.basis, outcome, ax)


def plot_loadings(solution: Solution, tidy: pd.DataFrame, ax: Any) -> Any:
    scales = solution.problem.geometry.scales
    factors = scales / np.linalg.norm(solution.estimate.basis * scales, axis=0)
    columns = ["estimate", "lower", "upper"]
    tidy[columns] = tidy[columns].mul(solution.problem.blueprint.padded(factors).T.ravel(), axis=0)
    return loadings_plot(tidy, ax)


def plot_path(solution: Solution, ax: Any) -> Any:
    _require_kdr(solution, "path")
    path = solution.estimate.tuning["path"]
    return path_plot(path["stage"], path["widths"], path["angle"], ax)


def plot_widths(solution: Solution, bandwidths: Sequence[float], ax: Any) -> Any:
    _require_kdr(solution, "widths")
    if np.ndim(bandwidths) != 1 or not len(bandwidths):
        raise KdrstatError("bandwidths must be a list of positive numbers, such as [1, 2, 4].")
    (x, outcome), scores = solution.problem.plotted(), {}
    for width in (positive_number("Each bandwidth", width) for width in bandwidths):
        estimator = Estimator("kdr", {**solution.estimator.options, "bandwidth": width})
        scores[f"Width {width:g}"] = (
            x @ solution.problem.solve(estimator, solution.d).estimate.basis
        )
    return side_by_side(aligned_scores(scores, x @ solution.estimate.basis), outcome, ax)
