"""The fit at a bandwidth that the user fixed, started from the result of the search."""

from dataclasses import replace
from typing import Any

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._data.response_kernels import GaussianKernel
from kdrstat._methods.kdr.index_model import sphering
from kdrstat._methods.kdr.options import KdrOptions
from kdrstat._methods.kdr.published import Contrast, Minimum
from kdrstat._methods.kdr.rotation import by_importance
from kdrstat._methods.kdr.search import SearchResult
from kdrstat._methods.kernel_model import KernelModel
from kdrstat._methods.model import SearchPath
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred, mean
from kdrstat._numerics.ridge import ExactRidge
from kdrstat._numerics.subspace import largest_angle, orthonormal
from kdrstat._numerics.whitening import Affine, bandwidth_units
from kdrstat._smoothing.evidence import HeldParts
from kdrstat._smoothing.kernel_regression import KernelBasis
from kdrstat._smoothing.smooth import bounded_working, newton, smooth
from kdrstat._smoothing.warps import warped

# The published kernel has no linear part, and its loadings have no prior.
_NO_SLOPES, _NO_PRIOR = 1e-12, 1e6


def _contrast(
    model: KernelModel, data: Observations, units: Floats, eps: float, settings: KdrOptions
) -> Contrast:
    """The contrast to minimise. A loss that is not quadratic gives its working regression."""
    rows = model.family.rows(data, model.group_points)
    if settings.response_bandwidth:
        widths = bandwidth_units(data.response.values, data.weights, settings.standardize)
        kernel = GaussianKernel(settings.response_bandwidth * widths)
        targets, weights = kernel.factor(data.response, settings.solver == "exact"), rows.weights
    elif model.family.is_quadratic:
        targets, weights = model.family.contrast_targets(rows.y), rows.weights
    else:
        local = model.linearization(data)
        score, information = bounded_working(local.likelihood, rows.y, local.eta)
        targets = local.eta + score / information
        weights = rows.weights * information.mean(axis=1)
    x = (centred(data.x, data.weights) / units)[rows.subjects]
    covariates = warped(rows.covariates, model.kernel.warps) * model.kernel.scales
    penalty = eps * data.size
    return Contrast(x, covariates, centred(targets, weights), weights, penalty, settings.solver)


def _linked(
    model: KernelModel, data: Observations, matrix: Floats, eps: float | None
) -> KernelModel:
    """The model with a kernel of width 1 on `x @ matrix`. If eps is None, it is tuned."""
    centre, d = mean(data.x, data.weights), matrix.shape[1]
    scale = sphering(Affine(centre, matrix)(data.x), data.weights)
    scoring, rows = Affine(centre, matrix @ scale), model.family.rows(data, model.group_points)
    kernel = model.kernel._replace(metric=np.linalg.inv(scale), linear=_NO_SLOPES)
    points = rows.points(scoring(data.x))
    if eps:
        kernel = kernel._replace(curved=1 / (eps * data.size))
        link = newton(KernelBasis(points, kernel), rows, model.family)
    else:
        link = smooth(points, rows, model.family, kernel, HeldParts(metric=True, linear=True))
    variances = np.full(model.variances.shape, _NO_PRIOR)
    return KernelModel(
        scoring, model.group_points, link.likelihood, link.kernel, link.surface, variances, d
    )


def _best_start(contrast: Contrast, starts: list[Floats], width: float) -> list[Minimum]:
    """The best path from any start, annealed or direct. Annealing wins a near tie."""
    tried = []
    for axes in starts:
        annealed, direct = contrast.annealed(axes, width), contrast.minimum(axes, width, 0.02, 30)
        tried += [(annealed[-1].value, annealed), (direct.value + 0.1, [direct])]
    return min(tried, key=lambda each: each[0])[1]


def at_bandwidth(
    found: SearchResult, data: Observations, settings: KdrOptions, rough: bool
) -> dict[str, Any]:
    """The fields of the `Model` that minimises the contrast at the given bandwidth."""
    search, model, width = found.search, found.model, settings.bandwidth
    assert width is not None
    part, units = search.data, bandwidth_units(data.x, data.weights, settings.standardize)
    finite = np.where(np.isfinite(units), units, 0)[:, None]
    guess = search.standardization.loadings(search.candidates(found.previous)[0])
    starts = [orthonormal(finite * basis) for basis in (model.scoring.matrix, guess)]

    def matrix(axes: Floats) -> Floats:
        return axes / units[:, None] / width

    def eps_at(axes: Floats) -> float:
        if settings.regularization:
            return settings.regularization
        tuned = _linked(model, part, matrix(axes), None)
        return 1 / (tuned.kernel.curved * data.size)

    quick = replace(settings, solver="lowrank" if settings.solver == "lowrank" else "auto")
    contrast = _contrast(model, part, units, eps_at(starts[0]), quick)
    path = _best_start(contrast, starts, width)
    eps = eps_at(path[-1].axes)
    contrast = _contrast(model, data, units, eps, settings)
    end = contrast.minimum(path[-1].axes, width, 0.05 if rough else 1e-4, settings.max_iter)
    sample = data.subsample(len(part)) if len(part) < len(data) else data
    kernels = _linked(model, sample, matrix(end.axes), eps * data.size / sample.size)
    ends = [*path, end]
    widths = np.array([np.full(len(end.axes.T), each.width) for each in ends])
    angles = largest_angle(np.array([each.axes for each in ends]), end.axes)
    names = ["bandwidth", *(f"bandwidth_{j + 1}" for j in range(1, widths.shape[1]))]
    tuning = dict.fromkeys(names, width)
    landmarks = None if isinstance(end.ridge, ExactRidge) else len(end.ridge.centres)
    reason = "the contrast reached a minimum"
    if not end.converged:
        reason = f"the contrast had no minimum within max_iter = {settings.max_iter} steps"
    return {
        "basis": by_importance(kernels, data),
        "tuning": tuning | {"regularization": eps, "shrinkage": 0.0},
        "converged": end.converged,
        "facts": found.facts(len(data)) | {"landmarks": landmarks, "stop_reason": reason},
        "contrast": end.ridge.value / end.ridge.penalty,
        "kernels": kernels,
        "path": SearchPath(["anneal"] * len(path) + ["final"], widths, angles),
    }
