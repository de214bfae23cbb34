"""A Gauss-Newton step in the loadings, under a normal prior with a variance for each term.

The variances are draws from one inverse gamma law, whose scale is fitted too. So terms share a
ridge penalty if they are alike, and a few that stand out leave the rest near 0. A curve's
cosines have a variance of their own, from a second law.
"""

from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.ridge import inverse_root
from kdrstat._smoothing.linearization import Linearization

# The degrees of freedom of the law of the variances. Loadings then follow Student's law.
POOLING = 1.5
# A prior variance that shrinks nothing; and the squared loading beyond which terms nearly cancel.
_FLAT, _CANCELLING = 1e10, 10.0
# The log Bayes factor that counts as evidence, as for an axis to be informative.
LEAST_GAIN = 3.0


class Posterior(NamedTuple):
    means: Floats  # (p, d)
    determined: Floats  # (p, d): the share of each loading that the rows decide, and not its prior
    roots: list[Floats]  # for each axis, an inverse root of the system that was solved


def _solved(roots: list[Floats], sides: Floats) -> Floats:
    """Each axis's system, given by its inverse root, solved for its column of `sides`."""
    return np.array([root.T @ (root @ side) for root, side in zip(roots, sides.T, strict=True)]).T


class OnColumns:
    """For each of d axes, a ridge regression on x (n, p), solved as a p x p system.

        mean = (X'WX / dispersion + V^-1)^-1 X'Wz / dispersion

    W has the axis's weights, z is its working response, and V has the prior variances (p,).
    """

    def __init__(self, x: Floats, weights: Floats, totals: Floats) -> None:
        """`totals` (n, d) are the working responses times the weights."""
        self.x, self.cross = x, x.T @ totals
        scaled = (x * np.sqrt(each)[:, None] for each in weights.T)
        self.products = [each.T @ each for each in scaled]

    def posterior(self, variances: Floats, dispersions: Floats) -> Posterior:
        roots = []
        for products, dispersion in zip(self.products, dispersions, strict=True):
            floor = 1e-13 * products.diagonal()
            precision = products / dispersion + np.diag(1 / variances + floor / dispersion)
            roots.append(inverse_root(precision))
        means = _solved(roots, self.cross)
        ratios = np.array([np.einsum("ij,ij->j", root, root) for root in roots]) / variances
        return Posterior(means / dispersions, (1 - ratios.T).clip(0), roots)

    def evidence(self, variances: Floats, dispersions: Floats) -> float:
        """The log marginal likelihood, less that of loadings of 0."""
        found = self.posterior(variances, dispersions)
        spreads = sum(np.log(root.diagonal() / np.sqrt(variances)).sum() for root in found.roots)
        return float(np.vdot(found.means, self.cross / dispersions) / 2 + spreads)

    def score_variances(self, found: Posterior, dispersions: Floats) -> Floats:
        """The posterior variance of each row's scores, over the dispersion; (n, d)."""
        whitened = (self.x @ root.T for root in found.roots)
        return np.array([np.einsum("ij,ij->i", each, each) for each in whitened]).T / dispersions


def _inverse_diagonals(roots: list[Floats]) -> Floats:
    """The diagonal of the inverse of each axis's system; (d, n)."""
    return np.array([(root**2).sum(axis=0) for root in roots])


class OnRows:
    """The regressions of `OnColumns` for n <= p, each solved as an n x n system.

    mean = V X' (X V X' + dispersion W^-1)^-1 z
    """

    def __init__(self, x: Floats, weights: Floats, totals: Floats) -> None:
        weights = weights + 1e-9 * weights.mean(axis=0) + 1e-100
        self.x, self.noise, self.responses = x, 1 / weights, totals / weights

    def posterior(self, variances: Floats, dispersions: Floats) -> Posterior:
        scaled = self.x * np.sqrt(variances)
        gram = scaled @ scaled.T
        gram.flat[:: len(gram) + 1] *= 1 + 1e-12
        noises = (self.noise * dispersions).T
        roots = [inverse_root(gram + np.diag(noise)) for noise in noises]
        means = variances[:, None] * (self.x.T @ _solved(roots, self.responses))
        determined = ((sum(root.T @ root for root in roots) @ scaled) * scaled).sum(axis=0)
        # Each column's total is split among the axes by their effective degrees of freedom.
        residual_freedom = (_inverse_diagonals(roots) * noises).sum(axis=1)
        freedom = (len(gram) - residual_freedom).clip(1e-12)
        return Posterior(means, determined[:, None] * freedom / freedom.sum(), roots)

    def score_variances(self, found: Posterior, dispersions: Floats) -> Floats:
        leverages = 1 - _inverse_diagonals(found.roots).T * self.noise * dispersions
        return leverages.clip(0) * self.noise


def pooled_variances(
    variances: Floats, found: Posterior, terms: Ints, sizes: Ints, least_total: float = 1.0
) -> Floats:
    """MacKay's update of each term's prior variance, shrunk towards a common value.

        (sum of squared loadings + POOLING * common) / (their effective number + POOLING)

    Each column of the variances (terms, kinds) has its own common value. The scores have variance
    1, so the variances are scaled up if their total over the columns of x is below `least_total`.
    """
    squares = np.bincount(terms, (found.means**2).sum(axis=1), len(sizes))
    counts = np.bincount(terms, found.determined.sum(axis=1), len(sizes))
    updated, n_kinds = variances.flatten(), variances[0].size
    for kind in (slice(k, None, n_kinds) for k in range(n_kinds)):
        if sizes[kind].any():
            own, square, count = updated[kind], squares[kind], counts[kind]
            common = 1 / np.mean(1 / own[sizes[kind] > 0])
            common *= np.clip((square / own).sum() / (count.sum() + 1e-100), 0.1, 10)
            updated[kind] = (square + POOLING * common) / (count + POOLING)
    total = float(sizes @ updated)
    return updated.reshape(variances.shape) / (total / least_total if total < least_total else 1)


def _widened_variances(
    system: OnColumns, variances: Floats, dispersions: Floats, terms: Ints, sizes: Ints
) -> Floats:
    """The prior variances, raised to fit huge least-squares loadings if the evidence favours it.

    Terms that nearly cancel, such as a year and its square, need huge loadings. MacKay's updates
    cannot reach them from a narrow prior, since the marginal likelihood falls before it rises.
    """
    free = system.posterior(np.full(len(terms), _FLAT), dispersions).means
    wanted = np.bincount(terms, (free**2).mean(axis=1), len(sizes)) / sizes.clip(1)
    wider = np.where(wanted > _CANCELLING, np.maximum(wanted, variances.ravel()), variances.ravel())
    if (wider == variances.ravel()).all():
        return variances
    new, old = (system.evidence(each.take(terms), dispersions) for each in (wider, variances))
    return wider.reshape(variances.shape) if new - old > LEAST_GAIN else variances


class Step(NamedTuple):
    change: Floats  # of the loadings (p, d)
    score_changes: Floats  # (n, d), less what a new intercept and covariates would absorb
    shifts: Floats  # the change in each observation's new scores if it is left out of the step
    variances: Floats  # of each term's loadings
    dispersion: float
    determined: Floats  # (p, d): as in the posterior, the most informative axis first
    n_loadings: float  # their sum
    shrinkage: float  # the prior's mean precision, relative to the loss of a model without scores


def gauss_newton_step(
    local: Linearization,
    columns: Floats,
    basis: Floats,
    terms: Ints,
    variances: Floats,
    one_minus_h: Floats | float,
    shrinkage: float | None,
    n_updates: int,
) -> Step:
    """One step from the loadings `basis` (p, d) on the rows' `columns` (n, p).

    The axes are rotated to make their total information diagonal. Each then has a ridge regression
    of its working response, scores + gradient / information, weighted by the information. `terms`
    (p,) has each column's flat position in the prior `variances`, which are updated `n_updates`
    times. A given `shrinkage` replaces them by one ridge prior. h is the link's leverage.
    """
    rows, rotation, n = local.rows, local.axes, len(local.scores)
    basis, weights, size = basis @ rotation, rows.weights[:, None], rows.design.size
    gradients = local.gradients @ rotation * weights
    information = ((local.information @ rotation) * rotation).sum(axis=1).clip(0) * weights
    solver = OnColumns if len(columns) > columns.shape[1] else OnRows
    system = solver(columns, information, information * (columns @ basis) + gradients)
    one_minus_h, sizes = (
        np.maximum(one_minus_h, 0.05),
        np.bincount(terms, minlength=variances.size),
    )
    residual_gradients, used, dispersions = (
        gradients,
        np.zeros(len(rotation)),
        np.ones(len(rotation)),
    )
    found: Posterior | None = None
    for updates in range(max(n_updates, local.likelihood.has_dispersion) + 1):
        if local.likelihood.has_dispersion:
            # Only the part of the residuals along the link's slopes affects the loadings.
            free = (information * one_minus_h).sum(axis=0) * (1 - used / size).clip(0.05) + 1e-100
            dispersions = (residual_gradients**2 / weights).sum(axis=0) / free + 1e-14
        variation = size + information.sum() / dispersions[0]
        if shrinkage is not None:
            variances = np.full(variances.shape, 1 / (max(shrinkage, 1e-14) * variation))
        elif not found and n_updates and isinstance(system, OnColumns):
            variances = _widened_variances(system, variances, dispersions, terms, sizes)
        elif found and updates <= n_updates:
            variances = pooled_variances(variances, found, terms, sizes)
        found = system.posterior(variances.take(terms), dispersions)
        score_changes, used = columns @ (found.means - basis), found.determined.sum(axis=0)
        residual_gradients = gradients - information * score_changes
    assert found is not None
    spreads = system.score_variances(found, dispersions)
    leverages = rows.summed(information * spreads, n)
    shifts = -rows.summed(spreads * residual_gradients, n) / (1 - leverages).clip(1e-3)
    change, score_changes, shifts = (
        each @ rotation.T for each in (found.means - basis, score_changes, shifts)
    )
    weight = 1 / (variation * variances.take(terms).mean()) if shrinkage is None else shrinkage
    counts = found.determined, used.sum()
    return Step(change, score_changes, shifts, variances, dispersions[0], *counts, float(weight))
