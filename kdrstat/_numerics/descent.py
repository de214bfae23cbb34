"""A quasi-Newton descent that starts from a known curvature."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._runtime.progress import advance

# The gradient is deferred because a rejected trial point does not need it.
Objective = Callable[[Floats], tuple[float, Callable[[], Floats]]]


class Descent(NamedTuple):
    point: Floats
    value: float
    converged: bool
    gain: float


def updated_inverse(inverse: Floats, step: Floats, change: Floats, gradient: Floats) -> Floats:
    """The BFGS update of an inverse Hessian H (p, p): (I - sy'/s'y) H (I - ys'/s'y) + ss'/s'y.

    s is the step, `gradient` is that before the step, and y is its change.
    """
    curvature, slope = step @ change, gradient @ step
    if curvature <= 0.05 * -slope:
        # The objective is flat or concave along this step, so the next step is made longer.
        return inverse + step[:, None] * (2 * step / -slope)
    image = inverse @ change / curvature
    inverse = inverse + step[:, None] * (
        (1 / curvature + change @ image / curvature) * step - image
    )
    inverse -= image[:, None] * step
    return inverse


def descend(
    objective: Objective,
    inverse_curvature: Floats,
    tolerance: float,
    max_steps: int,
    reach: Floats,
    last_step: float = 0.0,
) -> Descent:
    """BFGS from the origin, until the next step promises to gain less than the tolerance.

    No step is longer than 1 when its coordinates are divided by `reach`. One that gains less
    than `last_step` times the tolerance is the last.
    """
    inverse, point = inverse_curvature, np.zeros(len(reach))
    value, differentiate = objective(point)
    first, gradient, step = value, None, point
    for _ in range(max_steps):
        advance()
        gradient, last = differentiate(), gradient
        if last is not None:
            inverse = updated_inverse(inverse, step, gradient - last, last)
        step = -inverse @ gradient
        if (promised := -(gradient @ step) / 2) < tolerance:
            return Descent(point, value, True, first - value)
        step /= max(1.0, float(np.linalg.norm(step / reach)))
        for _ in range(12):
            slope = gradient @ step
            trial, differentiate = objective(point + step)
            if trial <= value + 1e-4 * slope:
                break
            step *= float(np.fmin(0.5, np.fmax(0.1, -slope / (2 * (trial - value - slope)))))
        else:
            # No step gains what the gradient promises, so nothing shows that this is a minimum.
            return Descent(point, value, False, first - value)
        point, value, gained = point + step, trial, value - trial
        # The next step would gain a small part of this one, so its gradient is not worth having.
        if promised < last_step * tolerance and gained < last_step * tolerance:
            return Descent(point, value, True, first - value)
    return Descent(point, value, False, first - value)
