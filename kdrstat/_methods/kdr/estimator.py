"""Kernel dimension reduction: tune the kernels, then minimise the contrast on every row."""

from dataclasses import replace
from typing import Any

import numpy as np

from kdrstat._checks import refuse_beyond_memory
from kdrstat._methods.kdr.minimize import Minimum, minimize_contrast
from kdrstat._methods.kdr.model import KernelModel
from kdrstat._methods.kdr.regression import Regression
from kdrstat._methods.kdr.selection import Selection, Settings, select_kernels
from kdrstat._methods.records import Estimate, Observations
from kdrstat._numerics.arrays import Floats, evenly_spaced
from kdrstat._numerics.ridge import ExactRidge, Ridge
from kdrstat._numerics.subspace import largest_angle
from kdrstat.exceptions import KdrstatError

MAX_LOADINGS = 5000
_STAGING_ROWS = 30_000
_DENSE_MATRICES = 7


def check_limits(data: Observations, d: int, settings: Settings) -> None:
    n, p = data.x.shape
    if settings.solver == "exact":
        refuse_beyond_memory(
            f"solver='exact' on {n:,} rows",
            _DENSE_MATRICES * n**2,
            "Use solver='lowrank', whose memory grows only linearly with the rows.",
        )
    loadings = d * (p if settings.bandwidth else min(n, p))
    if loadings > MAX_LOADINGS:
        raise KdrstatError(
            f"KDR would have {loadings:,} loadings to fit, and the limit is {MAX_LOADINGS:,}. "
            "Lower d or use fewer predictors."
        )


def by_importance(model: KernelModel, regression: Regression, end: Minimum) -> Floats:
    """A basis with uncorrelated scores, ordered by the mean squared slope along each."""
    projection, d = end.projection, len(end.projection.widths)
    ridge: Ridge = end.ridge
    if len(regression.x) > _STAGING_ROWS:
        ridge = regression.take(evenly_spaced(len(regression.x), _STAGING_ROWS)).ridge(projection)
    slopes = (ridge.slopes()[:, :, :d] * np.sqrt(ridge.weights)[:, None, None]).reshape(-1, d)
    scores = regression.x @ projection.matrix
    mean = regression.weights @ scores / regression.size
    spread = scores.T @ (scores * regression.weights[:, None]) / regression.size - np.outer(
        mean, mean
    )
    root = np.linalg.cholesky(spread + 1e-14 * spread.trace() * np.eye(d))
    turn = np.linalg.eigh(root.T @ (slopes.T @ slopes) @ root)[1][:, ::-1]
    return model.scaling.matrix @ projection.matrix @ np.linalg.solve(root.T, turn)


def _describe(data: Observations, settings: Settings, chosen: Selection, end: Minimum) -> str:
    def origin(fixed: float | None) -> str:
        return "tuned" if fixed is None else "fixed"

    if settings.response_bandwidth is not None:
        response = f"Gaussian, width {settings.response_bandwidth:.3g} (fixed)"
    elif data.features is not None:
        response = "the user's own"
    elif not data.y.size:
        response = "delta"
    elif chosen.mean_only:
        response = "linear (tuned: the mean alone locates the directions best)"
    else:
        count = end.ridge.targets.shape[1]
        response = f"{count} feature{'s' * (count > 1)} of the values and ranks (tuned)"
    if settings.bandwidth is None:
        widths = ", ".join(f"{width:.3g}" for width in end.projection.widths)
        kernel = f"Gaussian, width {widths} on whitened predictors (tuned)"
    else:
        units = "standardised" if settings.standardize else "raw"
        kernel = f"Gaussian, width {settings.bandwidth:.3g} on {units} predictors (fixed)"
    exact = isinstance(end.ridge, ExactRidge)
    solver = "exact" if exact else f"low-rank, {len(end.ridge.centres)} landmarks"
    if chosen.n_rows < len(data):
        solver += f", tuned on {chosen.n_rows:,} rows"
    return (
        f"Predictor kernel: {kernel}\nResponse kernel: {response}\n"
        f"Regularization: {end.projection.regularization:.3g} ({origin(settings.regularization)})\n"
        f"Solver: {solver}"
    )


def _path(chosen: Selection, end: Minimum) -> dict[str, Any]:
    stages, projections = zip(*chosen.path, ("final", end.projection), strict=True)
    return {
        "stage": list(stages),
        "widths": np.array([projection.widths for projection in projections]),
        "angle": largest_angle(np.array([p.axes for p in projections]), end.projection.axes),
    }


def fit_kdr(data: Observations, d: int, *, tolerance: float = 1e-4, **options: Any) -> Estimate:
    settings = Settings(**options)
    chosen = select_kernels(data, d, settings)
    regression = chosen.model.regression(data, settings.solver)
    start = chosen.model.projection
    if len(data) > 2 * _STAGING_ROWS:
        stage = regression.take(evenly_spaced(len(data), _STAGING_ROWS))
        start = minimize_contrast(stage, start, 0.1, settings.max_iter).projection
    if len(data) > _STAGING_ROWS:
        # Steps are dear here, and this is still a small fraction of a standard error.
        tolerance = 0.05
    else:
        regression = replace(regression, precision=1e-3)
    end = minimize_contrast(regression, start, tolerance, settings.max_iter)
    model = replace(chosen.model, projection=end.projection)
    return Estimate(
        basis=by_importance(model, regression, end),
        description=_describe(data, settings, chosen, end),
        converged=end.converged,
        contrast=end.ridge.value / end.ridge.penalty,
        tuning={"model": model.to_state(), "path": _path(chosen, end)},
    )
