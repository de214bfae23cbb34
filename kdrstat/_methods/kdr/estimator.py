"""Kernel dimension reduction: tune the kernels, then minimise the contrast on every row."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kdrstat._checks import refuse_beyond_memory
from kdrstat._methods.kdr.selection import Selection, Settings, select_kernels
from kdrstat._methods.model import Model, Refitter, SearchPath
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred
from kdrstat._numerics.ridge import ExactRidge
from kdrstat._numerics.subspace import largest_angle
from kdrstat._sample.design import Draw
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.linearization import Linearization
from kdrstat._smoothing.minimize import Minimum, minimize_contrast
from kdrstat._smoothing.model import KernelModel
from kdrstat._smoothing.regression import KernelParameters, Regression
from kdrstat._smoothing.tuning import TUNING_ROWS
from kdrstat.exceptions import KdrstatError

MAX_LOADINGS = 5000
STAGING_ROWS = 30_000
# With more rows than this for each loading, leaving one out does not move its scores.
_ROWS_PER_LOADING = 100
_DENSE_MATRICES = 7


class KdrModel(Model):
    kernels: KernelModel

    def warm_refitter(self, data: Observations) -> Refitter:
        return partial(_refit_nearby, self.kernels, self.kernels.regression(data))

    def left_out_scores(self, data: Observations) -> Floats:
        scores, model = super().left_out_scores(data), self.kernels
        if len(data) > _ROWS_PER_LOADING * model.kernel.axes.size + TUNING_ROWS:
            return scores
        on_axes = model.scaling(data.x) @ model.kernel.axes
        turn = np.linalg.lstsq(centred(on_axes, data.weights), scores)[0]
        return scores + model.left_out_shifts(data) @ turn

    def linearization(self, data: Observations) -> Linearization:
        return Linearization.at(self.kernels.regression(data), self.kernels.kernel)


def _by_importance(model: KernelModel, regression: Regression, end: Minimum) -> Floats:
    """A basis with uncorrelated scores, ordered by the mean squared slope along each."""
    kernel, d = end.kernel, len(end.kernel.widths)
    part = regression.subsample(STAGING_ROWS)
    ridge = end.ridge if part is regression else part.ridge(kernel)
    slopes = (ridge.slopes()[:, :, :d] * np.sqrt(ridge.weights)[:, None, None]).reshape(-1, d)
    scores = regression.x @ kernel.matrix
    mean = regression.weights @ scores / regression.size
    spread = scores.T @ (scores * regression.weights[:, None]) / regression.size - np.outer(
        mean, mean
    )
    root = np.linalg.cholesky(spread + 1e-14 * spread.trace() * np.eye(d))
    turn = np.linalg.eigh(root.T @ (slopes.T @ slopes) @ root)[1][:, ::-1]
    return model.scaling.matrix @ kernel.matrix @ np.linalg.solve(root.T, turn)


def _refit_nearby(model: KernelModel, regression: Regression, draw: Draw) -> Floats:
    part = regression.drawn(draw)
    part = replace(part, targets=centred(part.targets, part.weights))
    return _by_importance(model, part, minimize_contrast(part, model.kernel, 0.05, 90))


def check_request(data: Observations, d: int, **options: Any) -> None:
    (n, p), settings = data.x.shape, Settings(**options)
    if settings.bandwidth and settings.shrinkage:
        raise KdrstatError(
            "With a fixed bandwidth the loadings have length 1, so shrinkage has no effect. "
            "Leave one of the two at 'auto'."
        )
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


def _describe(data: Observations, settings: Settings, chosen: Selection, end: Minimum) -> str:
    def origin(fixed: float | None) -> str:
        return "tuned" if fixed is None else "fixed"

    if settings.response_bandwidth is not None:
        response = f"Gaussian, width {settings.response_bandwidth:.3g} (fixed)"
    else:
        n_features = end.ridge.targets.shape[1]
        response = data.response.describe(n_features, chosen.model.response.is_learned)
    if settings.bandwidth is None:
        widths = ", ".join(f"{width:.3g}" for width in end.kernel.widths)
        kernel = f"Gaussian, width {widths} on whitened predictors (tuned)"
        amount = f"{end.kernel.shrinkage:.3g} ({origin(settings.shrinkage)})"
        shrinkage = f"Shrinkage of the loadings: {amount}\n"
    else:
        units = "standardised" if settings.standardize else "raw"
        kernel = f"Gaussian, width {settings.bandwidth:.3g} on {units} predictors (fixed)"
        shrinkage = ""
    exact = isinstance(end.ridge, ExactRidge)
    solver = "exact" if exact else f"low-rank, {len(end.ridge.centres)} landmarks"
    if chosen.n_rows < len(data):
        solver += f", tuned on {chosen.n_rows:,} rows"
    return (
        f"Predictor kernel: {kernel}\nResponse kernel: {response}\n"
        f"Regularization: {end.kernel.regularization:.3g} ({origin(settings.regularization)})\n"
        f"{shrinkage}"
        f"Solver: {solver}"
    )


def _path(chosen: Selection, end: Minimum) -> SearchPath:
    stages, kernels = zip(*chosen.path, ("final", end.kernel), strict=True)
    widths = np.array([kernel.widths for kernel in kernels])
    angles = largest_angle(np.array([kernel.axes for kernel in kernels]), end.kernel.axes)
    return SearchPath(list(stages), widths, angles)


def _tuning(settings: Settings, kernel: KernelParameters) -> dict[str, float]:
    fixed = settings.response_bandwidth
    return kernel.as_numbers() | ({"response_bandwidth": fixed} if fixed else {})


def fit(data: Observations, d: int, *, tolerance: float = 1e-4, **options: Any) -> KdrModel:
    settings = Settings(**options)
    chosen = select_kernels(data, d, settings)
    regression = chosen.model.regression(data, settings.solver)
    start = chosen.model.kernel
    if (stage := regression.subsample(STAGING_ROWS)) is not regression:
        start = minimize_contrast(stage, start, 0.1, settings.max_iter).kernel
    if len(data) > STAGING_ROWS:
        # Steps are dear here, and this is still a small fraction of a standard error.
        tolerance = 0.05
    else:
        regression = replace(regression, precision=1e-3)
    end = minimize_contrast(regression, start, tolerance, settings.max_iter)
    model = replace(chosen.model, kernel=end.kernel)
    return KdrModel(
        basis=_by_importance(model, regression, end),
        description=_describe(data, settings, chosen, end),
        converged=end.converged,
        contrast=end.ridge.value / end.ridge.penalty,
        tuning=_tuning(settings, end.kernel),
        kernels=model,
        path=_path(chosen, end),
    )
