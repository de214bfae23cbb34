"""Coordinates for the kernels near a given one.

A point is the lower triangle of a (p, d) matrix U in a frame whose first d columns are the
current axes; the origin is U = [I; 0].
"""

from collections.abc import Callable

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.ridge import inverse_root
from kdrstat._smoothing.regression import KernelParameters

Pullback = Callable[[Floats], Floats]


class FixedWidths:
    """Orthonormal axes, from Gram-Schmidt on U. The widths stay as they are."""

    first_free_row = 1

    def __init__(self, start: KernelParameters) -> None:
        self.frame, triangle = np.linalg.qr(start.axes, mode="complete")
        self.frame[:, : len(start.widths)] *= np.sign(triangle.diagonal())
        self.widths = start.widths
        p, d = start.axes.shape
        self.free = np.arange(p) >= np.arange(d)[:, None] + self.first_free_row
        self.size = int(self.free.sum())

    def _triangle(self, point: Floats) -> Floats:
        transposed = np.zeros(self.free.shape)
        transposed[self.free] = point
        np.fill_diagonal(transposed, np.exp(transposed.diagonal()))
        return transposed.T

    def matrix(self, point: Floats) -> tuple[Floats, Pullback]:
        """The (p, d) map into the kernel, and the chain rule from its gradient to the point's."""
        u = self._triangle(point)
        root = inverse_root(u.T @ u)
        axes = u @ root.T
        upper = ~self.free[:, : len(root)].T

        def pullback(gradient: Floats) -> Floats:
            on_axes = self.frame.T @ gradient / self.widths
            within = axes.T @ on_axes
            return ((on_axes - axes @ np.where(upper, within, within.T)) @ root).T[self.free]

        return self.frame @ axes / self.widths, pullback

    def kernel(self, point: Floats, regularization: float) -> KernelParameters:
        return KernelParameters(self.matrix(point)[0] * self.widths, self.widths, regularization)


class FreeMetric(FixedWidths):
    """Any axes and widths: U itself, with logarithms on its diagonal."""

    first_free_row = 0

    def matrix(self, point: Floats) -> tuple[Floats, Pullback]:
        u = self._triangle(point)

        def pullback(gradient: Floats) -> Floats:
            on_u = self.frame.T @ gradient / self.widths
            np.fill_diagonal(on_u, on_u.diagonal() * u.diagonal())
            return on_u.T[self.free]

        return self.frame @ u / self.widths, pullback

    def kernel(self, point: Floats, regularization: float) -> KernelParameters:
        axes, sharpness, _ = np.linalg.svd(self.matrix(point)[0], full_matrices=False)
        return KernelParameters(axes, 1 / sharpness, regularization)
