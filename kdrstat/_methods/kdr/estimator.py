"""Kernel dimension reduction: tune the kernels, then minimise the contrast on every row."""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kdrstat._checks import refuse_beyond_memory
from kdrstat._methods.kdr.hazards import fit_hazards
from kdrstat._methods.kdr.importance import by_importance
from kdrstat._methods.kdr.passes import descend_on_table
from kdrstat._methods.kdr.selection import (
    MOST_TUNING_ROWS,
    Selection,
    Settings,
    select_kernels,
    tuning_rows,
)
from kdrstat._methods.kdr.sparse import TermSearch, staying_level
from kdrstat._methods.model import Model, Refitter, SearchPath, TermEvidence
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred
from kdrstat._numerics.ridge import ExactRidge
from kdrstat._numerics.subspace import largest_angle
from kdrstat._numerics.whitening import Affine
from kdrstat._sample.design import Draw
from kdrstat._sample.observations import Observations
from kdrstat._sample.partitions import Partitions
from kdrstat._sample.survival import RiskSets, uncensored
from kdrstat._smoothing.hazard import fit_log_hazards
from kdrstat._smoothing.linearization import Linearization
from kdrstat._smoothing.minimize import Minimum, minimize_contrast
from kdrstat._smoothing.model import KernelModel
from kdrstat._smoothing.regression import KernelParameters, Regression
from kdrstat._smoothing.tuning import TUNING_ROWS
from kdrstat.exceptions import KdrstatError

MAX_LOADINGS = 5000
STAGING_ROWS, _STAGING_RATIO, _TOLERANCE_PER_LOADING = 30_000, 5, 0.005
# With more rows than this for each loading, leaving one out does not move its scores.
_ROWS_PER_LOADING = 100
# With fewer, a dense fit nearly interpolates, and flatters itself more than a linear step shows.
_ROWS_PER_LINEARISED_COLUMN = 5
_DENSE_MATRICES, _NEARBY_STEPS = 7, 15
# With so few columns, or so many rows for each, selection is not tried unless it is asked for.
_FEW_COLUMNS, _ROWS_PER_DENSE_COLUMN = 10, 10


class KdrModel(Model):
    kernels: KernelModel

    @property
    def n_determined(self) -> int:
        return max(self.kernels.supported, 1) if self.kernels.kernel.shrinkage else self.d

    def regression_rows(self, data: Observations) -> Observations:
        if not (risk := RiskSets.of(data)):
            return data
        regression, start = self.kernels.regression(risk.at_null), risk.no_effect
        return risk.working(fit_log_hazards(risk, regression, self.kernels.kernel, start)[0])

    def misfits(self, data: Observations) -> Floats | None:
        if data.response.is_censored:
            return None
        ridge = self.kernels.regression(data).ridge(self.kernels.kernel)
        return np.linalg.norm(ridge.residualize(ridge.targets), axis=1)

    def warm_refitter(self, data: Observations) -> Refitter | None:
        if data.response.is_censored:
            return None
        return partial(_refit_nearby, self.kernels, self.kernels.regression(data))

    def left_out_scores(self, data: Observations) -> Floats:
        scores, model = super().left_out_scores(data), self.kernels
        if len(data) > _ROWS_PER_LOADING * model.kernel.axes.size + TUNING_ROWS:
            return scores
        on_axes = model.scaling(data.x) @ model.kernel.axes
        turn = np.linalg.lstsq(centred(on_axes, data.weights), scores)[0]
        shifts = model.left_out_shifts(self.regression_rows(data)) @ turn
        if not (risk := RiskSets.of(data)):
            return scores + shifts
        # A subject's rows share its scores, so their shifts add.
        np.add.at(scores, risk.subjects, shifts)
        return scores

    def linearization(self, data: Observations) -> Linearization:
        return Linearization.at(self.kernels.regression(data), self.kernels.kernel)


def _refit_nearby(model: KernelModel, regression: Regression, draw: Draw) -> Floats:
    part = regression.drawn(draw)
    part = replace(part, targets=centred(part.targets, part.weights))
    return by_importance(
        model, part, minimize_contrast(part, model.kernel, 0.05, _NEARBY_STEPS, near=True)
    )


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
            _DENSE_MATRICES * len(uncensored(data)) ** 2,
            "Use solver='lowrank', whose memory grows only linearly with the rows.",
        )
    loadings = d * (p if settings.bandwidth else min(n, p))
    if loadings > MAX_LOADINGS and not settings.sparse:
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
        scaled = ", over an elastic net's scale for each term" if chosen.model.lasso else ""
        shrinkage = f"Shrinkage of the loadings: {amount}{scaled}\n"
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


def _with_penalties(description: str, kernel: KernelParameters) -> str:
    for name, value in ("Regularization", kernel.regularization), ("loadings", kernel.shrinkage):
        description = re.sub(rf"(?<={name}: )\S+", f"{value:.3g}", description)
    return description


def _path(chosen: Selection, end: Minimum) -> SearchPath:
    stages, kernels = zip(*chosen.path, ("final", end.kernel), strict=True)
    widths = np.array([kernel.widths for kernel in kernels])
    angles = largest_angle(np.array([kernel.axes for kernel in kernels]), end.kernel.axes)
    return SearchPath(list(stages), widths, angles)


def _tuning(settings: Settings, kernel: KernelParameters) -> dict[str, float]:
    fixed = settings.response_bandwidth
    return kernel.as_numbers() | ({"response_bandwidth": fixed} if fixed else {})


def _fit_dense(
    data: Observations, d: int, settings: Settings, tolerance: float, precisions: Floats | None
) -> KdrModel:
    if risk := RiskSets.of(data):
        chosen, end, data = fit_hazards(risk, d, settings, tolerance, precisions)
        return _as_model(data, settings, chosen, chosen.model.regression(data), end)
    chosen = select_kernels(data, d, settings, precisions)
    regression = chosen.model.regression(data, settings.solver)
    start = chosen.model.kernel
    if len(data) > STAGING_ROWS:
        # Steps are dear here. Noise alone is worth 1/2 for each loading, so this much of that is
        # still a small fraction of a standard error.
        tolerance = _TOLERANCE_PER_LOADING * start.axes.size
        stage = regression.subsample(min(STAGING_ROWS, len(data) // _STAGING_RATIO))
        start = minimize_contrast(stage, start, 5 * tolerance, settings.max_iter).kernel
    else:
        regression = replace(regression, precision=1e-3)
    end = minimize_contrast(regression, start, tolerance, settings.max_iter)
    return _as_model(data, settings, chosen, regression, end)


def _as_model(
    data: Observations, settings: Settings, chosen: Selection, regression: Regression, end: Minimum
) -> KdrModel:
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


def _selection_rows(data: Observations) -> int:
    return max(tuning_rows(data), MOST_TUNING_ROWS)


def _fit_sparse(data: Observations, d: int, settings: Settings, tolerance: float) -> Model:
    """KDR on the terms that are kept, with fewer than d directions if they span fewer."""
    part = uncensored(data.tuning_sample(_selection_rows(data)))
    may_shrink = (
        len(data) <= tuning_rows(data) and not settings.bandwidth and settings.shrinkage is None
    )
    support, p = TermSearch(part, d).support(may_shrink), data.x.shape[1]
    if not len(support.terms):
        return Model(np.empty((p, 0)), kept=support.terms)
    kept, columns = data.with_terms(support.terms), data.terms.columns_of(support.terms)
    model = _fit_dense(kept, min(d, kept.rank), settings, tolerance, support.precisions)

    def padded(rows: Floats) -> Floats:
        full = np.zeros((p, *rows.shape[1:]))
        full[columns] = rows
        return full

    short = f"They span fewer than the {d} directions that were asked for\n"
    level = {} if support.precisions is not None else {"selection_level": staying_level(data)}
    return replace(
        model,
        basis=padded(model.basis),
        description=(short if model.d < d else "") + model.description,
        tuning={**model.tuning, **level},
        kernels=replace(model.kernels, scaling=Affine(*map(padded, model.kernels.scaling))),
        kept=support.terms,
    )


def fit(data: Observations, d: int, *, tolerance: float = 1e-4, **options: Any) -> Model:
    settings = Settings(**options)
    if settings.sparse:
        return _fit_sparse(data, d, settings, tolerance)
    return _fit_dense(data, d, settings, tolerance, None)


def on_table(model: Model, sample: Observations, table: Partitions, **options: Any) -> Model:
    """An axis that the sample does not support stays where it is."""
    assert model.kernels is not None
    kernels, settings, whole = model.kernels, Settings(**options), sample.as_whole_table()
    kernel = kernels.kernel.carried(
        sample.size / whole.size, settings.regularization, settings.shrinkage
    )
    n_moving = kernels.supported if sample.design.is_subsample else 0
    found = descend_on_table(replace(kernels, kernel=kernel), whole, table, n_moving)
    if not sample.design.is_subsample:
        return replace(model, kernels=replace(kernels, covariance=found.model.covariance))
    regression, kernel = found.model.regression(whole), found.model.kernel
    end = Minimum(kernel, found.contrast, found.converged, regression.ridge(kernel))
    return replace(
        model,
        basis=by_importance(found.model, regression, end),
        description=_with_penalties(model.description, kernel),
        converged=found.converged,
        contrast=found.contrast,
        tuning={**model.tuning, **kernel.as_numbers()},
        kernels=found.model,
    )


def term_evidence(data: Observations, d: int) -> TermEvidence:
    return TermSearch(uncensored(data.tuning_sample(_selection_rows(data))), d).evidence()


def alternatives(data: Observations, **options: Any) -> list[dict[str, Any]]:
    """The options among which held-out rows choose. The last one always gives d directions."""
    settings, p = Settings(**options), data.x.shape[1]
    is_tall = p <= _FEW_COLUMNS or data.design.effective_size >= _ROWS_PER_DENSE_COLUMN * p
    fixed = settings.bandwidth, settings.response_bandwidth, settings.regularization
    if settings.sparse is not None or is_tall or any(fixed) or settings.shrinkage is not None:
        return []
    return [{"sparse": True}, {"sparse": False}]


def can_leave_out(data: Observations, **options: Any) -> bool:
    """Whether the linearised fit tells what leaving a row out would do, and which axes count."""
    is_tall = len(data) >= _ROWS_PER_LINEARISED_COLUMN * data.x.shape[1]
    return is_tall and data.design.is_exchangeable and Settings(**options).bandwidth is None
