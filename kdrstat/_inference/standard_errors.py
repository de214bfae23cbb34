"""Sandwich standard errors of KDR's loadings, and Wald tests of their rows."""

from dataclasses import replace

import numpy as np
import scipy

from kdrstat._inference.geometry import Geometry
from kdrstat._methods.model import TestRow
from kdrstat._numerics.arrays import Floats, Ints, row_products
from kdrstat._numerics.subspace import floored_inverse, symmetric_root
from kdrstat._sample.design import SamplingDesign
from kdrstat._smoothing.linearization import (
    LEAST_RESIDUAL_SHARE,
    Linearization,
    along_slopes,
    axis_slopes,
)
from kdrstat._smoothing.model import KernelModel
from kdrstat._smoothing.predictability import predictability
from kdrstat._smoothing.regression import gauss_newton
from kdrstat._smoothing.shrinkage import posterior

MOST_SANDWICH_ROWS = 20_000
# Wald's test wants this many sampled units for each loading.
_ROWS_PER_LOADING = 3
# With fewer sampled units than this, or a chi-square for the signal under it, the tuning is too
# uncertain to be taken as given. The signal is then weak if allowing for it doubles the variance.
AMPLE, _WEAK_INFLATION = 100, 2.0


class Sandwich:
    """The mean squared error of the axes' tangent coordinates, with the kernels taken as given.

    A fit takes some noise for signal, so its own slopes are too steep and its residuals too
    small. Both come from the regression on the leave-one-out scores instead.
    """

    def __init__(self, local: Linearization, model: KernelModel, design: SamplingDesign) -> None:
        regression, kernel = local.regression, local.kernel
        self.axes = model.scaling.matrix @ kernel.axes
        self.outside = model.scaling.matrix @ local.outside
        self.supported = model.supported
        shares = design.row_leverages(np.ones(len(regression.x)))[:, None]
        shifts = shares * local.left_out_shifts(posterior(local, kernel.shrinkage).influence_root)
        scores = replace(regression, x=regression.x @ kernel.axes + shifts)
        on_scores = kernel.on_scores()
        ridge = scores.ridge(on_scores)
        slopes, left = axis_slopes(ridge, on_scores), 1 - design.row_leverages(ridge.leverages)
        residuals = (
            ridge.residualize(ridge.targets) / left.clip(LEAST_RESIDUAL_SHARE)[:, None] ** 0.5
        )
        inverse = floored_inverse(gauss_newton(slopes, local.remainder, regression.weights))
        influence = row_products(along_slopes(slopes, residuals), local.remainder) @ inverse
        self.influence, self.weights = design.units(influence)
        if model.covariance is not None:
            self._match(model.covariance, np.kron(np.eye(len(kernel.widths)), local.outside))
        # The step that would undo the shrinkage counts as one more unit's influence.
        precisions = kernel.shrinkage * regression.variation * regression.squared_lengths
        bias = (kernel.axes.T * precisions @ local.outside).ravel() @ inverse
        self.influence, self.weights = np.vstack([self.influence, bias]), np.append(self.weights, 1)
        self.n_rows = len(regression.x)
        gain, null = predictability(ridge, ridge.targets), scores.on_covariates(on_scores)
        gain -= predictability(null, ridge.targets) if null else 0
        self.is_faint = regression.size * gain < AMPLE
        self.inflation = 1.0
        self.is_crowded = _ROWS_PER_LOADING * self.supported * len(kernel.axes) > design.n_units

    def _match(self, covariance: Floats, frame: Floats) -> None:
        """Give a sample's influences the covariance that all of the table's rows have."""
        own = symmetric_root(self.influence.T @ (self.weights[:, None] * self.influence))
        whole = symmetric_root(frame.T @ covariance @ frame)
        self.influence = self.influence @ np.linalg.pinv(own) @ whole

    @property
    def is_weak(self) -> bool:
        return not self.supported or (self.is_faint and self.inflation > _WEAK_INFLATION)

    def widen_to(self, errors: Floats, directions: Floats, geometry: Geometry) -> None:
        """Scale the variances up, if these standard errors of the leading directions are larger."""
        own = self.loading_errors(directions, geometry)[0][:, : errors.shape[1]]
        sizes = [((each * geometry.scales) ** 2).sum() for each in (errors, own)]
        self.inflation = max(1.0, sizes[0] / sizes[1]) if sizes[1] else 1.0
        self.influence = self.influence * np.sqrt(self.inflation)

    def _moves(self, mixing: Floats, outside: Floats) -> Floats:
        """Each row's influence on `outside @ tangent @ mixing`, one column after another."""
        return self.influence @ np.kron(mixing, outside.T)

    def _degrees_of_freedom(self, moves: Floats) -> Floats:
        """Of each column's variance: few, when a few rows make up most of it."""
        return (self.weights @ moves**2) ** 2 / (self.weights @ moves**4 + 1e-300) * 3

    def loading_errors(self, directions: Floats, geometry: Geometry) -> tuple[Floats, Floats]:
        """Standard errors (p, d) and their degrees of freedom.

        The target is the basis of the true subspace whose scores are nearest to the fitted ones.
        """
        scores = geometry.as_scores(directions)
        within = np.linalg.lstsq(scores, geometry.as_scores(self.outside))[0]
        across = self.outside - directions @ within
        mixing = np.linalg.lstsq(geometry.as_scores(self.axes), scores)[0]
        errors, freedom = [], []
        for column in mixing.T:
            moves = self._moves(column[:, None], across)
            errors.append(np.sqrt(self.weights @ moves**2))
            freedom.append(np.maximum(self._degrees_of_freedom(moves), 3))
        return np.column_stack(errors), np.column_stack(freedom)

    def can_test(self, columns: Ints) -> bool:
        """A Wald test needs a clear signal, and room for the subspace without the columns."""
        return not (self.is_weak or self.is_crowded) and len(columns) <= self.outside.shape[1]

    def wald_test(self, columns: Ints) -> TestRow:
        """That the columns' loadings are 0 on every supported axis."""
        mixing = np.eye(self.axes.shape[1], self.supported)
        lengths = np.linalg.norm(self.outside[columns], axis=1, keepdims=True).clip(1e-100)
        loadings = (self.axes[columns] / lengths @ mixing).T.ravel()
        moves = self._moves(mixing, self.outside[columns] / lengths)
        spread = moves.T @ (self.weights[:, None] * moves)
        inverse = np.linalg.inv(spread + (1e-14 * spread.trace() + 1e-100) * np.eye(len(spread)))
        statistic, df = float(loadings @ inverse @ loadings), len(loadings)
        # Hotelling's correction, for a covariance that rests on few effective rows.
        sizes = np.einsum("ij,ij->i", moves @ inverse, moves)
        effective = max(df * (df + 2) / (self.weights @ sizes**2 + 1e-300), df + 2)
        scaled = statistic / df * (effective - df + 1) / effective
        return {
            "statistic": statistic,
            "df": df,
            "df_denominator": effective - df + 1,
            "pvalue": float(scipy.special.fdtrc(df, effective - df + 1, scaled)),
        }
