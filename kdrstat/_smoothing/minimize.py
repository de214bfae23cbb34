"""Descents of the contrast and the marginal likelihood."""

from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.descent import descend
from kdrstat._numerics.ridge import Ridge
from kdrstat._smoothing.linearization import Linearization
from kdrstat._smoothing.objectives import Contrast, MarginalLikelihood
from kdrstat._smoothing.regression import KernelParameters, Regression
from kdrstat._smoothing.shrinkage import posterior

_STEPS_PER_CHART, _MANY_ROWS = 30, 10_000


class Minimum(NamedTuple):
    kernel: KernelParameters
    value: float
    converged: bool
    ridge: Ridge  # at the kernel, though its coordinates may be rotated


def descend_from(objective: Contrast, tolerance: float, max_steps: int) -> Minimum:
    inverse = np.linalg.inv(objective.curvature())
    end = descend(objective, inverse, tolerance, max_steps, objective.reach())
    return Minimum(objective.kernel(end.point), end.value, end.converged, objective.latest)


def minimize_contrast(
    regression: Regression,
    start: KernelParameters,
    tolerance: float,
    max_steps: int,
    near: bool = False,
) -> Minimum:
    """Turn the axes, with the kernel held, until the contrast is least."""
    near = near or len(regression.x) > _MANY_ROWS
    for used in range(0, max_steps, _STEPS_PER_CHART):
        steps = min(_STEPS_PER_CHART, max_steps - used)
        end = descend_from(Contrast(regression, start, near), tolerance, steps)
        # Far from its origin a chart is distorted, and its landmarks are out of place.
        if end.converged and np.linalg.norm(end.kernel.axes - start.axes) < 0.5:
            break
        start = end.kernel
    return end


def maximize_likelihood(
    regression: Regression,
    start: KernelParameters,
    widths: bool = True,
    regularization: bool = True,
) -> Minimum:
    """Fit the axes together with the widths and the regularization, where those are free."""
    return descend_from(
        MarginalLikelihood(regression, start, widths, regularization), 0.05, _STEPS_PER_CHART
    )


class Step(NamedTuple):
    kernel: KernelParameters
    left_out_scores: Floats
    n_loadings: float
    gain: float


def penalised_step(
    regression: Regression,
    start: KernelParameters,
    shrinkage: float | None,
    tolerance: float,
    max_steps: int,
) -> Step:
    """Choose the shrinkage unless it is given, and descend the contrast across the subspace."""
    objective, (p, d) = Contrast(regression, start), start.axes.shape
    chart = objective.chart
    local = Linearization(regression, start, objective.origin, chart.frame[:, d:])
    objective.shrinkage, n_loadings, root, influence_root = posterior(local, shrinkage)
    across = np.broadcast_to(np.arange(p) >= d, (d, p))[chart.free]
    inverse = np.zeros((chart.size, chart.size))
    inverse[np.ix_(across, across)] = root @ root.T * (objective.first_value / objective.rows)
    end = descend(objective, inverse, tolerance, max_steps, objective.reach())
    kernel = objective.kernel(end.point)
    shifts = local.left_out_shifts(influence_root, objective.latest if end.point.any() else None)
    gain = objective.rows / 2 * np.log(objective.first_value) - end.value
    return Step(kernel, regression.x @ kernel.axes + shifts, n_loadings, gain)
