"""Columns rescaled so that those which the design makes noisy do not swamp the precise ones."""

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.ridge import inverse_root
from kdrstat._sampling.design import SamplingDesign

# Products that cancel in every unit must not have their rounding error blown up.
_LEAST_EFFECT = 1e-6


def _effective_units(products: Floats, design: SamplingDesign) -> Floats:
    """Over how many units each column's sum of squares is spread, by Kish's formula."""
    labels, repeats = design.sampled_units(np.arange(len(products)))
    squares = np.zeros((len(repeats), products.shape[1]))
    np.add.at(squares, labels, design.weights[:, None] * products**2)
    return (squares.sum(axis=0) ** 2 / (1 / repeats @ squares**2 + 1e-300)).clip(1)


def without_design_effects(columns: Floats, residuals: Floats, design: SamplingDesign) -> Floats:
    """The columns (n, k), rescaled for a test of their products with the residuals (n, 1).

    The products' design effects are brought into the range that chance gives. This matters when one
    predictor is constant within clusters and another is not. Only sums of squares over the units
    set the scales, so random signs leave the scales unchanged.
    """
    if design.is_exchangeable or not columns.size:
        return columns
    sums = (each.units(columns * residuals) for each in (design, design.rowwise))
    own, plain = ((terms.T * counts) @ terms for terms, counts in sums)
    root = inverse_root(plain + (1e-9 * plain.trace() + 1e-100) * np.eye(len(plain)))
    effects, axes = np.linalg.eigh(root @ own @ root.T)
    # The range of design effects that chance gives (Marchenko and Pastur). Within the few units
    # that hold an outlier or a rare level, products can cancel exactly.
    highest = (1 + np.sqrt(len(plain) / design.n_units)) ** 2
    counts = _effective_units(columns * residuals @ (root.T @ axes), design)
    lowest = (1 - np.sqrt(len(plain) / counts)).clip(0) ** 2
    effects = effects.clip(_LEAST_EFFECT)
    factors = np.sqrt(effects.clip(lowest, highest) / effects)
    return columns @ (root.T @ (axes * factors) @ np.linalg.solve(root, axes).T)
