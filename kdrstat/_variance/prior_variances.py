"""Ridge regression with a prior variance for each column, and the marginal likelihood of those.

All variances are relative to the dispersion, and rows come multiplied by their weights' roots.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.ridge import inverse_root
from kdrstat._runtime.caching import cached_property

# The prior variances that are tried, times the number of rows.
_VARIANCES = 10.0 ** np.arange(0, 9.1, 0.25)
# Their prior is flat in the logarithm, and falls off beyond a part of ten standard errors.
_PRIOR = (1 + _VARIANCES / 100) ** -1.5


class RidgeFactors(NamedTuple):
    """The coefficients are R'U'z, and the hat matrix is UU'."""

    hat_root: Floats  # U (n, k)
    root: Floats  # R (k, q)

    @classmethod
    def of(cls, columns: Floats, spreads: Floats) -> "RidgeFactors":
        """From the columns (n, q) and their coefficients' prior standard deviations."""
        used = np.flatnonzero(spreads)
        scaled = columns[:, used] * spreads[used]
        if len(used) <= len(scaled):
            products = scaled.T @ scaled
            # Rounding in the products would otherwise outweigh a very weak prior.
            inverse = inverse_root(products + np.diag(1 + 1e-14 * products.diagonal()))
        else:
            axes, sizes, _ = np.linalg.svd(scaled.T, full_matrices=False)
            inverse = (axes / np.sqrt(1 + sizes**2)).T
        root = np.zeros((len(inverse), len(spreads)))
        root[:, used] = inverse * spreads[used]
        return cls(scaled @ inverse.T, root)

    def coefficients(self, response: Floats) -> Floats:
        return response @ self.hat_root @ self.root

    def residuals(self, values: Floats) -> Floats:
        return values - self.hat_root @ (self.hat_root.T @ values)

    @property
    def leverages(self) -> Floats:
        return np.einsum("nk,nk->n", self.hat_root, self.hat_root)


def narrowed(block: Floats) -> Floats:
    """At most n columns with the same products BB', and so the same marginal likelihood."""
    if block.shape[1] <= len(block):
        return block
    sizes, axes = np.linalg.eigh(block @ block.T)
    return axes * np.sqrt(sizes.clip(0))


class Evidence(NamedTuple):
    """About the one prior variance of a block of columns."""

    gain: float  # the greatest log marginal likelihood, less that without the block
    likeliest: float
    mean: float  # of the posterior


@dataclass(frozen=True)
class Marginal:
    """The marginal likelihood of a regression whose coefficients have a prior variance of 1."""

    columns: Floats
    response: Floats
    size: float  # the sum of the rows' weights
    freedom: float | None  # on which the dispersion is profiled out; None if it is known to be 1

    def joined(self, *blocks: Floats) -> "Marginal":
        return replace(self, columns=np.hstack([self.columns, *blocks]))

    @cached_property
    def _ridge(self) -> RidgeFactors:
        return RidgeFactors.of(self.columns, np.ones(self.columns.shape[1]))

    @property
    def coefficients(self) -> Floats:
        return self._ridge.coefficients(self.response)

    @cached_property
    def _squares(self) -> float:
        """The penalised sum of squares, which rounding cannot bring to 0."""
        z = self.response
        return max(float(z @ self._ridge.residuals(z)), 1e-14 * float(z @ z), 1e-200)

    @property
    def dispersion(self) -> float:
        return 1.0 if self.freedom is None else self._squares / self.freedom

    def _residual_products(self, block: Floats) -> Floats:
        along = self._ridge.hat_root.T @ block
        return block.T @ block - along.T @ along

    def occam(self, block: Floats) -> float:
        """What these further columns cost in log likelihood, if they explain nothing."""
        sizes = np.linalg.eigvalsh(self._residual_products(narrowed(block)))
        return float(np.log1p(sizes.clip(0)).sum() / 2)

    def evidence(self, block: Floats) -> Evidence:
        """For further columns. If their principal axes have residual sums of squares l, and
        products s with the residuals, then under a prior variance v

        -2 log likelihood = sum log(1 + v l) + misfit(squares - sum v s^2 / (1 + v l)),

        where the misfit is the identity, or `freedom` times the logarithm.
        """
        sizes, axes = np.linalg.eigh(self._residual_products(block))
        variances, products = (
            _VARIANCES / self.size,
            self._ridge.residuals(self.response) @ block @ axes,
        )
        ratios = variances[:, None] * sizes.clip(0)
        explained = variances * (products**2 / (1 + ratios)).sum(axis=1)
        if self.freedom is not None:
            explained = -self.freedom * np.log((1 - explained / self._squares).clip(1e-12))
        gains = (explained - np.log1p(ratios).sum(axis=1)) / 2
        posterior = np.exp(gains - gains.max()) * _PRIOR
        mean = posterior @ variances / posterior.sum()
        return Evidence(float(gains.max()), float(variances[gains.argmax()]), float(mean))
