"""The loss near a fit, as a weighted regression on the link's slopes times the predictors."""

from dataclasses import dataclass

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred
from kdrstat._runtime.caching import cached_property
from kdrstat._smoothing.kernel_regression import KernelBasis, LinkPrior, Regression, Surface
from kdrstat._smoothing.likelihood import Likelihood, Rows


@dataclass(frozen=True)
class Linearization:
    """The first-order expansion of a link about some scores, with an entry for each row."""

    scores: Floats  # (n, d) of the observations
    rows: Rows
    likelihood: Likelihood
    kernel: LinkPrior
    link: Surface
    regression: Regression | None = None  # that fitted the link at these scores, if it is at hand

    @cached_property
    def points(self) -> Floats:
        return self.rows.points(self.scores)

    @cached_property
    def _link(self) -> tuple[Floats, Floats]:
        return self.link.with_slopes(self.points, self.scores.shape[1])

    @property
    def eta(self) -> Floats:
        return self._link[0]

    @property
    def slopes(self) -> Floats:
        """The derivatives of eta in the scores; (n, r, d)."""
        return self._link[1]

    @cached_property
    def gradients(self) -> Floats:
        """The gradient of each row's log likelihood in its scores; (n, d)."""
        score = self.likelihood.working(self.rows.y, self.eta).score
        return np.einsum("nrd,nr->nd", self.slopes, score)

    @cached_property
    def information(self) -> Floats:
        """Each row's information about its scores; (n, d, d)."""
        return self.likelihood.information(self.rows.y, *self._link)

    def gain(self, changes: Floats) -> float:
        """What changes s (n, d) in the scores gain, if they are optimal: sum w s'Is / 2."""
        squares = (changes[:, None] @ self.information @ changes[:, :, None])[:, 0, 0]
        return float(self.rows.weights @ squares) / 2

    @cached_property
    def axes(self) -> Floats:
        """The eigenvectors (d, d) of the scores' total information, the greatest first."""
        return np.linalg.eigh(np.tensordot(self.rows.weights, self.information, 1))[1][:, ::-1]

    @cached_property
    def _weights(self) -> Floats:
        information = self.likelihood.working(self.rows.y, self.eta).weights.mean(axis=1)
        return (information + 1e-12) * self.rows.weights

    @cached_property
    def smoother(self) -> Regression:
        """The working regression, with the link's own kernel and weights."""
        known = self.regression
        if known and self.likelihood.is_quadratic:
            return known
        features = known.features if known else KernelBasis(self.points, self.kernel)
        return Regression(features, self._weights[:, None])

    @property
    def one_minus_leverage(self) -> Floats:
        """The share of each row's residual that remains after fitting the link; (n, 1)."""
        return 1 - self.smoother.leverages

    def _split(self, x: Floats) -> tuple[Floats, Floats]:
        """x's linear trend in the scores given the covariates, and its residual on both."""
        weights, d = self._weights, self.scores.shape[1]
        points, x = centred(self.points, weights), centred(x[self.rows.subjects], weights)
        weighted = points.T * weights
        products = weighted @ points
        products.flat[:: len(products) + 1] += 1e-12 * products.trace() + 1e-200
        trend = np.linalg.solve(products, weighted @ x)
        on_covariates = np.linalg.solve(products[d:, d:], products[d:, :d])
        return (points[:, :d] - points[:, d:] @ on_covariates) @ trend[:d], x - points @ trend

    def adjusted(self, x: Floats) -> Floats:
        """The rows' x, less what the intercept and the covariates predict linearly."""
        if not self.rows.covariates.size:
            return centred(x, self._weights)
        return np.add(*self._split(x))

    def efficient(self, x: Floats) -> Floats:
        """The rows' x (n, p) as it enters the efficient score: less its smooth on the points.

        A refitted link would absorb that part of a change in the loadings. The linear trend in the
        scores is kept, since their scale is as uncertain as the link's steepness.
        """
        trend, rest = self._split(x)
        return trend + self.smoother.residualize(rest)

    def chi_squares(self, one_minus_leverage: Floats | float) -> Floats:
        """For each axis, the precision of a loading on a column of pure noise; (d,).

        These are the eigenvalues of A B^-1 A, where A = sum w (1 - h) information and B = sum w g
        g' / (1 - h), for the rows' weights w, leverages h and gradients g.
        """
        one_minus_leverage, weights = np.ravel(one_minus_leverage), self.rows.weights
        information = np.tensordot(weights * one_minus_leverage, self.information, 1)
        spread = self.gradients.T * (weights / one_minus_leverage) @ self.gradients
        return np.linalg.eigvalsh(information @ np.linalg.pinv(spread) @ information).clip(0)
