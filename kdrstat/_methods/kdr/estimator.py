"""Kernel dimension reduction: tune the kernels, then minimise the contrast on every row."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from kdrstat._checks import refuse_beyond_memory
from kdrstat._methods.kdr.refit import STAGING_ROWS, Refit, by_importance
from kdrstat._methods.kdr.selection import Selection, Settings, select_kernels
from kdrstat._methods.model import Model, SearchPath
from kdrstat._numerics.ridge import ExactRidge
from kdrstat._numerics.subspace import largest_angle
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.linearization import Linearization, linearize
from kdrstat._smoothing.minimize import Minimum, maximize_likelihood, minimize_contrast
from kdrstat._smoothing.model import KernelModel
from kdrstat._smoothing.regression import KernelParameters, Regression
from kdrstat.exceptions import KdrstatError

MAX_LOADINGS = 5000
_DENSE_MATRICES = 7


class KdrModel(Model):
    kernels: KernelModel

    def warm_refitter(self, data: Observations, options: Mapping[str, Any]) -> Refit:
        return Refit(data, self.kernels, Settings(**options).bandwidth is not None)

    def nested_kernels(
        self, regression: Regression, options: Mapping[str, Any]
    ) -> list[KernelParameters]:
        settings, kernels = Settings(**options), [self.kernels.kernel]
        while len(kernels[0].widths) > 1:
            smaller = maximize_likelihood(
                regression,
                kernels[0].without_last_axis(),
                widths=settings.bandwidth is None,
                regularization=settings.regularization is None,
            )
            kernels.insert(0, smaller.kernel)
        return kernels

    def linearization(self, data: Observations) -> Linearization:
        model = self.kernels
        return linearize(model.regression(data), model.kernel, model.response.is_learned)


def check_limits(data: Observations, d: int, **options: Any) -> None:
    (n, p), settings = data.x.shape, Settings(**options)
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
    else:
        units = "standardised" if settings.standardize else "raw"
        kernel = f"Gaussian, width {settings.bandwidth:.3g} on {units} predictors (fixed)"
    exact = isinstance(end.ridge, ExactRidge)
    solver = "exact" if exact else f"low-rank, {len(end.ridge.centres)} landmarks"
    if chosen.n_rows < len(data):
        solver += f", tuned on {chosen.n_rows:,} rows"
    return (
        f"Predictor kernel: {kernel}\nResponse kernel: {response}\n"
        f"Regularization: {end.kernel.regularization:.3g} ({origin(settings.regularization)})\n"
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
        basis=by_importance(model, regression, end),
        description=_describe(data, settings, chosen, end),
        converged=end.converged,
        contrast=end.ridge.value / end.ridge.penalty,
        tuning=_tuning(settings, end.kernel),
        kernels=model,
        path=_path(chosen, end),
    )
