"""A regression's residuals, and the sandwich over the sampled units."""

from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._sampling.design import SamplingDesign
from kdrstat._sampling.units import Units


class Residuals(NamedTuple):
    """Of one outcome's regression, whose rows come multiplied by the roots of their weights."""

    values: Floats  # (n,)
    hat_root: Floats  # U (n, k), with UU' the hat matrix
    shared: Floats  # (n,): what a random intercept of 1 adds to one copy of each row
    skewness: Floats  # (n,) of one copy under the model, whose excess kurtosis is its square
    has_unit_dispersion: bool = False
    noise_scales: Floats | float = 1.0  # the rows' relative standard deviations under the model
    to_table: Floats | None = None  # the `matched_sandwich`, if the rows are a sample

    def for_sandwich(self, weights: Floats) -> Floats:
        if self.to_table is None:
            return weights
        return self.hat_root @ (self.to_table @ (self.hat_root.T @ weights))


def _inflations(leverages: Floats) -> Floats:
    """1 / sqrt(1 - h), or 0 for a residual that the fit has used up."""
    return 1 / np.sqrt(np.where(leverages < 1 - 1e-9, 1 - leverages, np.inf))


def corrected_residuals(own: Residuals, units: Units) -> Floats:
    """(I - H_gg)^(-1/2) times the residuals of each unit g (Bell and McCaffrey 2002)."""
    hat = own.hat_root / np.sqrt(units.repeats[units.labels, None].clip(1))
    corrected = own.values * _inflations((hat**2).sum(axis=1))
    sizes, order = np.bincount(units.labels), np.argsort(units.labels, kind="stable")
    # Clusters of one size are decomposed together.
    for size in np.unique(sizes[sizes > 1]):
        rows = order[(sizes.cumsum() - size)[sizes == size, None] + np.arange(size)]
        axes, roots, _ = np.linalg.svd(hat[rows], full_matrices=False)
        along = (own.values[rows][:, None] @ axes)[:, 0] * (_inflations(roots**2) - 1)
        corrected[rows] = own.values[rows] + (axes @ along[:, :, None])[:, :, 0]
    return corrected


def classical_residuals(own: Residuals, design: SamplingDesign) -> Floats:
    """Those that give R's figures: HC3, or under a design the variance of `svyglm`."""
    if not design.is_exchangeable:
        return own.values * design.bessel**0.5
    return own.values * _inflations(design.row_leverages((own.hat_root**2).sum(axis=1))) ** 2


def sandwich_terms(products: Floats, units: Units, is_finite: bool) -> Floats:
    """From each row's weights times its residual (n, c), terms whose products sum to S."""
    counts = units.counts * (units.corrections if is_finite else 1)
    return units.contrasts(units.totals(products)) * np.sqrt(counts)[:, None]
