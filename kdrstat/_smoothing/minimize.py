"""Descents of the contrast and the marginal likelihood."""

from typing import NamedTuple

import numpy as np

from kdrstat._numerics.descent import descend
from kdrstat._numerics.ridge import Ridge
from kdrstat._smoothing.objectives import Contrast, MarginalLikelihood
from kdrstat._smoothing.regression import KernelParameters, Regression

_STEPS_PER_CHART = 30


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
    regression: Regression, start: KernelParameters, tolerance: float, max_steps: int
) -> Minimum:
    """Turn the axes, with the kernel held, until the contrast is least."""
    for used in range(0, max_steps, _STEPS_PER_CHART):
        steps = min(_STEPS_PER_CHART, max_steps - used)
        end = descend_from(Contrast(regression, start), tolerance, steps)
        # Far from its origin a chart is distorted, and its landmarks are out of place.
        if end.converged and np.linalg.norm(end.kernel.axes - start.axes) < 0.5:
            break
        start = end.kernel
    return end


def maximize_likelihood(
    regression: Regression,
    start: KernelParameters,
    *,
    widths: bool = True,
    regularization: bool = True,
) -> Minimum:
    """Fit the axes together with the widths and the regularization, where those are free."""
    return descend_from(
        MarginalLikelihood(regression, start, widths, regularization), 0.05, _STEPS_PER_CHART
    )
