"""Cheap first guesses at one more direction, since the loss has many local minima."""

from dataclasses import dataclass

import numpy as np

from kdrstat._data.terms import Terms
from kdrstat._numerics.arrays import Floats, Ints, evenly_spaced
from kdrstat._numerics.least_squares.span import Span, solve
from kdrstat._numerics.moments import centred
from kdrstat._numerics.ridge import LandmarkRidge
from kdrstat._numerics.subspace import complement, leading_eigenvectors
from kdrstat._numerics.whitening import principal_axes
from kdrstat._runtime.caching import cached_property
from kdrstat._smoothing.additive import additive, most_predictable
from kdrstat._smoothing.residuals import working_residuals
from kdrstat._smoothing.smooth import Smooth

_ROWS_PER_COMPONENT = 3
_WIDTH, _LANDMARKS, _ROUNDS = 0.6, 200, 5  # of the narrow kernel regression


def inverse_moments(x: Floats, targets: Floats, weights: Floats) -> list[Floats]:
    """Candidate matrices (p, p) like SIR's and pHd's, for whitened x (n, p) and targets (n, r).

    The last has each Hessian less its mean eigenvalue. That suits x whose radius varies with y, but
    hides a bowl that takes up half of the columns.
    """
    shares, p = weights / weights.sum(), x.shape[1]
    linear = x.T @ (targets * shares[:, None])
    first, (second, traceless) = linear @ linear.T, np.zeros((2, p, p))
    # Outlying rows are shrunk radially, or heavy tails would decide the second moments.
    radii = np.sqrt(np.einsum("ij,ij->i", x, x))
    near = centred(x / np.maximum(1, radii / (radii.mean() + 1e-12))[:, None], weights)
    near /= np.sqrt(shares @ (near**2).mean(axis=1))
    for residual in (targets - x @ linear).T * shares:
        hessian = near.T @ (near * residual[:, None])
        second += hessian @ hessian
        hessian.flat[:: p + 1] -= hessian.trace() / p
        traceless += hessian @ hessian
    # The small parts break ties, which rounding would otherwise decide.
    return [first + traceless / 2, first + second / 1e3, second, traceless + second / 1e3]


def gradient_matrix(x: Floats, targets: Floats, weights: Floats) -> Floats:
    """The summed outer product (p, p) of the gradients of a narrow kernel regression on all of x.

    Each round takes the kernel's metric from the last round's product.
    """
    rows = evenly_spaced(len(x), max(6 * _LANDMARKS, 20 * x.shape[1]))
    x, targets, weights, p = x[rows], targets[rows, :4], weights[rows], x.shape[1]
    landmarks, matrix = evenly_spaced(len(x), _LANDMARKS), np.eye(p)
    for _ in range(_ROUNDS):
        matrix = matrix / (np.linalg.norm(matrix) * _WIDTH)
        slopes = LandmarkRidge(x @ matrix, targets, weights, 1.0, landmarks).slopes()
        flat = (slopes * np.sqrt(weights)[:, None, None]).reshape(-1, p)
        strengths, axes = np.linalg.eigh(products := matrix @ (flat.T @ flat) @ matrix.T)
        matrix = axes * (strengths.clip(0) / (strengths[-1] + 1e-100) + 1e-4)
    return products


@dataclass(frozen=True)
class Starts:
    """Starting bases, from standardised predictors and the residuals of the `null` regression."""

    x: Floats
    weights: Floats
    null: Smooth
    columns: Ints  # the only ones that get loadings

    @cached_property
    def _sphering(self) -> Floats:
        """A whitening that damps the minor components, which are mostly noise if n / p is small."""
        x = self.x if len(self.columns) == self.x.shape[1] else self.x[:, self.columns]
        variances, axes = principal_axes(x, self.weights, np.ones(x.shape[1]))
        ridge = min(1.0, _ROWS_PER_COMPONENT * x.shape[1] / self.weights.sum())
        damped = 1 / (1 - ridge + ridge / variances)
        sphering = np.zeros((self.x.shape[1], len(variances)))
        sphering[self.columns] = axes * np.sqrt(damped / (damped + ridge**2) / variances)
        return sphering

    @cached_property
    def _white(self) -> Floats:
        return self.x @ self._sphering

    @cached_property
    def targets(self) -> tuple[Floats, Floats]:
        return working_residuals(self.null, len(self.x))

    @cached_property
    def _wide(self) -> list[Floats]:
        return inverse_moments(self._white, *self.targets)

    @cached_property
    def _narrow(self) -> Floats:
        return gradient_matrix(self._white, *self.targets)

    def _extended(self, basis: Floats, matrix: Floats) -> Floats:
        """The basis, plus the matrix's leading direction among those uncorrelated with it."""
        rest = complement(self._white.T @ (self.weights[:, None] * (self.x @ basis)))
        leading = leading_eigenvectors(rest.T @ matrix @ rest, 1)
        return np.hstack([basis, self._sphering @ rest @ leading])

    def _afresh(self, matrix: Floats, d: int) -> Floats:
        return self._sphering @ leading_eigenvectors(matrix, d)

    def wide(self, basis: Floats, link: Smooth, unexplained: Floats) -> list[Floats]:
        """Starts that extend the basis by a direction for the residuals, or replace it."""
        d = basis.shape[1] + 1
        found = [self._afresh(matrix, d) for matrix in self._wide]
        if d == 1:
            return found
        residuals, weights = working_residuals(link, len(self.x))
        matrices = inverse_moments(self._white, np.hstack([residuals, unexplained]), weights)[1:]
        return [*(self._extended(basis, each) for each in [*matrices, self._wide[0]]), found[0]]

    def narrow(self, d: int) -> Floats:
        """A start from a narrow kernel, which can detect an oscillating link."""
        return self._afresh(self._narrow, d)

    @property
    def rank(self) -> int:
        return self._sphering.shape[1]


def least_squares_line(x: Floats, y: Floats, weights: Floats) -> tuple[Floats, float]:
    """The slopes (p, 1) of y on x, and the sum of squares of the leave-one-out residuals.

    A fold's columns can be collinear. `Span` allows that; a `Regression` without a prior does not.
    """
    span = Span(weights, np.zeros(len(x), int))
    span.add(span.new_axes(x))
    left_out = span.residualize(y)[:, 0] / (1 - span.leverages).clip(1e-8)
    slopes = solve(centred(x, weights) * span.roots, y * span.roots)
    return slopes, float(weights @ left_out**2)


def additive_start(x: Floats, weights: Floats, terms: Terms, link: Smooth) -> Floats:
    """The loadings (p, 1) of an additive fit to the link's residuals."""
    targets, shares = working_residuals(link, len(x))
    y = most_predictable(x, targets, shares)
    return additive(x, y, shares * weights.mean(), terms).slopes[:, None]
