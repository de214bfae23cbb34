"""The published estimator: the contrast's minimum over orthonormal axes, at a given bandwidth."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, evenly_spaced, row_products
from kdrstat._numerics.descent import descend
from kdrstat._numerics.landmarks import choose_landmarks
from kdrstat._numerics.moments import standard_deviations
from kdrstat._numerics.ridge import ExactRidge, LandmarkRidge, Landmarks, Ridge, inverse_root

_STEPS_PER_CHART, _MANY_ROWS = 30, 10_000
# The largest kernel residual that the landmarks may leave, and the same over the ridge.
_RESIDUAL, _RESIDUAL_SHARE = 1e-3, 5e-3


class Minimum(NamedTuple):
    axes: Floats
    width: float
    value: float  # on the scale of a log likelihood
    converged: bool
    ridge: Ridge


@dataclass(frozen=True)
class Contrast:
    """Tr[L' (G + n eps I)^-1 L], as the least value of a kernel ridge regression over n eps."""

    x: Floats  # (n, p) centred, in the units of the bandwidth
    covariates: Floats  # (n, g) over their widths
    targets: Floats  # L
    weights: Floats
    penalty: float  # n eps
    solver: str

    def points(self, matrix: Floats) -> Floats:
        return np.hstack([self.x @ matrix, self.covariates])

    def landmarks(self, points: Floats) -> Landmarks | None:
        """The landmarks as row numbers or fixed points, or None for the exact solver.

        On many rows they are fixed points. Landmarks that move with the axes would let the descent
        gain from the approximation's error, which would bias the axes.
        """
        if self.solver == "exact":
            return None
        rows = choose_landmarks(points, np.clip(_RESIDUAL_SHARE * self.penalty, 1e-7, _RESIDUAL))
        if self.solver == "auto" and len(rows) > 0.55 * len(points):
            return None
        return points[rows] if len(points) > _MANY_ROWS else rows

    def ridge(self, points: Floats, landmarks: Landmarks | None) -> Ridge:
        if landmarks is None:
            return ExactRidge(points, self.targets, self.weights, self.penalty)
        return LandmarkRidge(points, self.targets, self.weights, self.penalty, landmarks)

    def minimum(self, axes: Floats, width: float, tolerance: float, max_steps: int) -> Minimum:
        for used in range(0, max_steps, _STEPS_PER_CHART):
            chart = Chart(self, axes, width)
            steps, step_limits = min(_STEPS_PER_CHART, max_steps - used), np.full(chart.size, 0.7)
            end = descend(chart, np.linalg.inv(chart.curvature()), tolerance, steps, step_limits)
            start, axes = axes, chart.axes(end.point)[0]
            # Far from its origin a chart is distorted, and its landmarks are out of place.
            if end.converged and np.linalg.norm(axes - start) < 0.5:
                break
        ridge = self.ridge(self.points(axes / width), chart.landmarks)
        return Minimum(axes, width, end.value, end.converged, ridge)

    def annealed(self, axes: Floats, width: float) -> list[Minimum]:
        """The minima at widths that halve down to this one, each started from the last."""
        spread, ends = standard_deviations(self.x @ axes, self.weights).max(), []
        for halvings in range(int(np.clip(np.ceil(np.log2(2 * spread / width)), 1, 6)), -1, -1):
            ends.append(self.minimum(axes, width * 2**halvings, 0.02, _STEPS_PER_CHART))
            axes = ends[-1].axes
        return ends


class Chart:
    """n / 2 times the log of the contrast, in local coordinates C (p - d, d) about some axes.

    The axes at C are start + outside @ C, orthonormalised; `outside` is the start's complement.
    """

    def __init__(self, contrast: Contrast, start: Floats, width: float) -> None:
        self.contrast, self.start, self.width = contrast, start, width
        self.outside = np.linalg.qr(start, mode="complete")[0][:, start.shape[1] :]
        self.size, self.rows = self.outside.shape[1] * start.shape[1], contrast.weights.sum()
        points = contrast.points(start / width)
        self.landmarks = contrast.landmarks(points)
        self.origin = contrast.ridge(points, self.landmarks)

    def axes(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """The axes (p, d) at these coordinates, and Gram-Schmidt's triangular matrix for them."""
        spanning = self.start + self.outside @ coordinates.reshape(self.start.shape[1], -1).T
        root = inverse_root(spanning.T @ spanning)
        return spanning @ root.T, root

    def __call__(self, coordinates: Floats) -> tuple[float, Callable[[], Floats]]:
        (axes, root), contrast, ridge = self.axes(coordinates), self.contrast, self.origin
        if coordinates.any():
            ridge = contrast.ridge(contrast.points(axes / self.width), self.landmarks)
        value = max(ridge.value, 1e-100)

        def gradient() -> Floats:
            on_axes = contrast.x.T @ ridge.gradient()[:, : len(root)] / self.width
            within = axes.T @ on_axes
            on_spanning = (on_axes - axes @ (np.triu(within) + np.triu(within, 1).T)) @ root
            return (self.outside.T @ on_spanning).T.ravel() * self.rows / (2 * value)

        return self.rows / 2 * np.log(value), gradient

    def curvature(self) -> Floats:
        """The Gauss-Newton Hessian at the origin, plus the identity to keep it positive."""
        ridge, d = self.origin, self.start.shape[1]
        rest = ridge.residualize(self.contrast.x @ self.outside)
        some = evenly_spaced(len(ridge.z), 4 * _MANY_ROWS)
        slopes = ridge.slopes()[some, :, :d] * np.sqrt(ridge.weights[some])[:, None, None]
        roots = np.asarray(np.linalg.qr(slopes / self.width, mode="r"))
        matrix = np.eye(self.size)
        for root in np.moveaxis(roots, 1, 0):
            design = row_products(root, rest[some])
            scale = len(rest) / len(some) * self.rows / max(ridge.value, 1e-100)
            matrix += design.T @ design * scale
        return matrix
