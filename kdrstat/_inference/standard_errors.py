"""Sandwich standard errors of KDR's loadings, and Wald tests of their rows."""

import numpy as np
import scipy

from kdrstat._inference.geometry import Geometry
from kdrstat._methods.model import TestRow
from kdrstat._numerics.arrays import Floats, Ints, row_products
from kdrstat._sample.design import SamplingDesign
from kdrstat._smoothing.linearization import Linearization
from kdrstat._smoothing.model import KernelModel

MOST_SANDWICH_ROWS = 20_000
_WEAK_INFLATION = 1.5


class Sandwich:
    """The covariance of the axes' tangent coordinates, with the kernels taken as given."""

    def __init__(self, local: Linearization, model: KernelModel, design: SamplingDesign) -> None:
        self.axes = model.scaling.matrix @ model.kernel.axes
        self.outside = model.scaling.matrix @ local.outside
        self.supported = model.supported
        self.is_weak = not model.supported or local.variance_inflation > _WEAK_INFLATION
        # A row draws both the smoother and the axes towards itself, which hides its error.
        # The power lies between those of the HC2 and HC3 corrections.
        on_axes = np.zeros(len(local.residuals))
        for slopes in local.slopes.transpose(1, 0, 2):
            rows = row_products(slopes, local.remainder)
            on_axes += np.einsum("ij,ij->i", rows @ local.inverse_curvature, rows)
        unexplained = (1 - design.unit_leverages(local.leverages)) * (1 - np.minimum(on_axes, 0.7))
        residuals = local.residuals / np.maximum(unexplained, 0.05)[:, None] ** 0.75
        influence = (
            local.estimating_functions(residuals)
            @ local.inverse_curvature
            * local.variance_inflation**0.5
        )
        self.influence, self.weights = design.units(influence)

    def _moves(self, mixing: Floats, rows: Floats) -> Floats:
        """Each row's influence on `rows @ axes @ mixing`, one column of it after another."""
        return self.influence @ np.kron(mixing, (rows @ self.outside).T)

    def _degrees_of_freedom(self, moves: Floats) -> Floats:
        """Of each column's variance: few, when a few rows make up most of it."""
        return (self.weights @ moves**2) ** 2 / (self.weights @ moves**4 + 1e-300) * 3

    def loading_errors(self, directions: Floats, geometry: Geometry) -> tuple[Floats, Floats]:
        """Standard errors (p, d) and their degrees of freedom.

        The target is the basis of the true subspace whose scores are nearest to the fitted ones.
        """
        identity, scores = np.eye(len(directions)), geometry.as_scores(directions)
        across = identity - directions @ np.linalg.pinv(scores) @ geometry.as_scores(identity)
        mixing = np.linalg.lstsq(geometry.as_scores(self.axes), scores)[0]
        errors, freedom = [], []
        for column in mixing.T:
            moves = self._moves(column[:, None], across)
            errors.append(np.sqrt(self.weights @ moves**2))
            freedom.append(np.maximum(self._degrees_of_freedom(moves), 3))
        return np.column_stack(errors), np.column_stack(freedom)

    def can_test(self, columns: Ints) -> bool:
        """A Wald test needs a clear signal, and room for the subspace without the columns."""
        return not self.is_weak and len(columns) <= self.outside.shape[1]

    def wald_test(self, columns: Ints) -> TestRow:
        """That the columns' loadings are 0 on every supported axis."""
        mixing = np.eye(self.axes.shape[1], self.supported)
        rows = np.eye(len(self.axes))[columns] / np.linalg.norm(self.outside[columns], axis=1)[
            :, None
        ].clip(1e-100)
        loadings, moves = (rows @ self.axes @ mixing).T.ravel(), self._moves(mixing, rows)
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
            "pvalue": float(scipy.special.fdtrc(df, effective - df + 1, scaled)),
        }
