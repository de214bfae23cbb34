"""Columns rescaled so that those which the design makes noisy do not swamp a sum of squares."""

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.ridge import inverse_root
from kdrstat._sample.design import SamplingDesign


def without_design_effects(columns: Floats, residuals: Floats, design: SamplingDesign) -> Floats:
    """For a test of their products with the residuals (n, 1), as of a predictor that is constant
    within clusters beside one that is not.

    Only sums of squares over the units set the scales, so random signs leave them as they are.
    """
    if design.is_exchangeable or not columns.size:
        return columns
    sums = (each.units(columns * residuals) for each in (design, design.rowwise))
    own, plain = ((terms.T * counts) @ terms for terms, counts in sums)
    root = inverse_root(plain + (1e-9 * plain.trace() + 1e-100) * np.eye(len(plain)))
    effects, axes = np.linalg.eigh(root @ own @ root.T)
    # The largest design effect that chance gives (Marchenko and Pastur).
    chance = (1 + np.sqrt(len(plain) / design.n_units)) ** 2
    factors = np.maximum(effects / chance, 1) ** -0.5
    return columns @ (root.T @ (axes * factors) @ np.linalg.solve(root, axes).T)
