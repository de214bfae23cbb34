"""Geometry of the column spaces of (p, d) matrices."""

from itertools import combinations

import numpy as np

from kdrstat._numerics.arrays import Floats


def orthonormal(basis: Floats) -> Floats:
    return np.linalg.qr(basis)[0]


def unit_columns(basis: Floats) -> Floats:
    return basis / np.linalg.norm(basis, axis=-2, keepdims=True)


def projector(basis: Floats) -> Floats:
    axes = orthonormal(basis)
    return axes @ axes.T


def complement(basis: Floats) -> Floats:
    """An orthonormal basis of everything orthogonal to the columns."""
    return np.linalg.qr(basis, mode="complete")[0][:, basis.shape[1] :]


def leading_eigenvectors(matrix: Floats, count: int) -> Floats:
    return np.linalg.eigh(matrix)[1][:, ::-1][:, :count]


def principal_angles(a: Floats, b: Floats) -> Floats:
    """The principal angles in radians, the largest first. Either basis may be a stack of bases."""
    small, large = sorted((orthonormal(a), orthonormal(b)), key=lambda axes: axes.shape[-1])
    # Sines keep their precision for the small angles that matter; cosines do not.
    sines = np.linalg.svd(small - large @ (large.mT @ small), compute_uv=False)
    return np.arcsin(np.minimum(sines, 1))


def projector_distance(a: Floats, b: Floats) -> Floats:
    """The Frobenius norm of the difference between the two orthogonal projectors."""
    squared_sines = np.sin(principal_angles(a, b)) ** 2
    return np.sqrt(2 * squared_sines.sum(axis=-1) + abs(a.shape[-1] - b.shape[-1]))


def largest_angle(a: Floats, b: Floats) -> Floats:
    """The largest principal angle, in degrees."""
    return np.degrees(principal_angles(a, b).max(axis=-1, initial=0))


def vector_correlation(a: Floats, b: Floats) -> Floats:
    """The product of the principal cosines."""
    return np.cos(principal_angles(a, b)).prod(axis=-1)


def trace_correlation(a: Floats, b: Floats) -> Floats:
    """The root mean square of the principal cosines."""
    return np.sqrt((np.cos(principal_angles(a, b)) ** 2).mean(axis=-1))


def floored_inverse(curvature: Floats) -> Floats:
    """(H + eps I)^-1 for a curvature H (p, p), with eps 1e-10 of its largest diagonal entry.

    H is singular if the link is flat along an axis, or there are more predictors than rows.
    """
    floor = 1e-10 * curvature.diagonal().max(initial=0) + 1e-100
    return np.linalg.inv(curvature + floor * np.eye(len(curvature)))


def symmetric_root(matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(values.clip(0))[..., None, :] @ vectors.mT


def common_axes(matrices: Floats, n_sweeps: int = 4) -> Floats:
    """The rotation (d, d) that makes symmetric matrices (k, d, d) most nearly diagonal together.

    It starts from the first one's eigenvectors, and turns two axes at a time by the angle that is
    best for them (Cardoso and Souloumiac 1996).
    """
    axes = np.linalg.eigh(matrices[0])[1][:, ::-1].copy()
    for pair in map(list, n_sweeps * list(combinations(range(len(axes)), 2))):
        own = axes[:, pair].T @ matrices @ axes[:, pair]
        gaps, crosses = own[:, 0, 0] - own[:, 1, 1], 2 * own[:, 0, 1]
        angle = np.arctan2(2 * gaps @ crosses, gaps @ gaps - crosses @ crosses) / 4
        cosine, sine = np.cos(angle), np.sin(angle)
        axes[:, pair] = axes[:, pair] @ np.array([[cosine, -sine], [sine, cosine]])
    return axes
