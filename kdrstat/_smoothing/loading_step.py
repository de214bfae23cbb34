"""A Gauss-Newton step in the loadings, under a normal prior with a variance for each term."""

from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.ridge import inverse_root
from kdrstat._smoothing.linearization import Linearization
from kdrstat._smoothing.term_variances import LoadingEvidence, updated_variances

# A prior variance that shrinks nothing; and the squared loading beyond which terms nearly cancel.
_FLAT, _CANCELLING = 1e10, 10.0
# The log Bayes factor that counts as evidence, as for an axis to be informative.
LEAST_GAIN = 3.0
# Under this mean leverage, the rows' own leverages hardly change the dispersion.
_SMALL_LEVERAGE = 0.02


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
        whitened = (root @ scaled for root in roots)
        determined = np.array([np.einsum("ij,ij->j", each, each) for each in whitened])
        return Posterior(means, determined.T, roots)

    def score_variances(self, found: Posterior, dispersions: Floats) -> Floats:
        leverages = 1 - _inverse_diagonals(found.roots).T * self.noise * dispersions
        return leverages.clip(0) * self.noise


def _widened_variances(
    system: OnColumns, variances: Floats, dispersions: Floats, terms: Ints
) -> Floats:
    """The prior variances, raised to fit huge least-squares loadings if the evidence favours it.

    Terms that nearly cancel, such as a year and its square, need huge loadings. The updates
    cannot reach them from a narrow prior, since the marginal likelihood falls before it rises.
    """
    sizes = np.bincount(terms, minlength=variances.size)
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
    dispersions: Floats  # of each axis, the most informative first
    determined: Floats  # (p, d): as in the posterior, the most informative axis first
    n_loadings: float  # their sum
    shrinkage: float  # the prior's mean precision, relative to the loss of a model without scores

    @property
    def dispersion(self) -> float:
        return float(self.dispersions[0])


def _dispersions(
    gradients: Floats, information: Floats, weights: Floats, unfitted: Floats
) -> Floats:
    """For each axis, Pearson's estimate from the part of the residuals along the link's slopes.

    `unfitted` is the share of each row's noise that remains in its residual.
    """
    expected = (information * unfitted.clip(0.02)).sum(axis=0) + 1e-100
    return (gradients**2 / weights).sum(axis=0) / expected + 1e-14


def gauss_newton_step(
    local: Linearization,
    columns: Floats,
    basis: Floats,
    terms: Ints,
    variances: Floats,
    one_minus_h: Floats | float,
    shrinkage: float | None,
    n_updates: int,
    last_shifts: Floats | None = None,
    alone: Floats | None = None,
) -> Step:
    """One step from the loadings `basis` (p, d) on the rows' `columns` (n, p).

    The axes are rotated to make their total information diagonal. Each then has a ridge regression
    of its working response, scores + gradient / information, weighted by the information. `terms`
    (p,) has each column's flat position in the prior `variances`, which are updated `n_updates`
    times, with the columns' `marginal_chi_squares` as `alone`. A given `shrinkage` replaces them by
    one ridge prior. h is the link's leverage.
    """
    if (varies := columns.any(axis=0)).any() and not varies.all():
        problem = columns[:, varies], basis[varies], terms[varies], variances, one_minus_h
        own = None if alone is None else alone[varies]
        step = gauss_newton_step(local, *problem, shrinkage, n_updates, last_shifts, own)
        change, determined = -basis, np.zeros(basis.shape)
        change[varies], determined[varies] = step.change, step.determined
        return step._replace(change=change, determined=determined)
    rows, rotation, n = local.rows, local.axes, len(local.scores)
    basis, weights, size = basis @ rotation, rows.weights[:, None], rows.design.size
    gradients = local.gradients @ rotation * weights
    information = ((local.information @ rotation) * rotation).sum(axis=1).clip(0) * weights
    totals = information * (columns @ basis) + gradients
    system = (OnColumns if len(columns) > columns.shape[1] else OnRows)(
        columns, information, totals
    )
    # The first dispersion is from leave-one-out residuals, since the others can be far too small.
    residuals, leverages = gradients, np.zeros((1, 1))
    if last_shifts is not None:
        residuals = gradients - information * (last_shifts @ rotation)[rows.subjects]
    found: Posterior | None = None
    pattern: Floats | None = None
    dispersions: Floats = np.ones(len(rotation))
    for updates in range(max(n_updates, local.likelihood.has_dispersion) + 1):
        if local.likelihood.has_dispersion:
            unfitted = one_minus_h * (1 - leverages)
            dispersions = _dispersions(residuals, information, weights, unfitted)
        variation = size + information.sum() / dispersions[0]
        if shrinkage is not None:
            variances = np.full(variances.shape, 1 / (max(shrinkage, 1e-14) * variation))
        elif found and alone is not None and updates <= n_updates:
            variances = updated_variances(variances, LoadingEvidence(*found[:2], alone), terms)
        elif n_updates and isinstance(system, OnColumns):
            variances = _widened_variances(system, variances, dispersions, terms)
        found = system.posterior(variances.take(terms), dispersions)
        score_changes = columns @ (found.means - basis)
        residuals = gradients - information * score_changes
        leverages = found.determined.sum(axis=0, keepdims=True) / size
        if local.likelihood.has_dispersion and leverages.max() > _SMALL_LEVERAGE:
            # The updates change the mean leverage, and hardly its pattern over the rows.
            if pattern is None:
                spreads = system.score_variances(found, dispersions)
                pattern = information * spreads / weights / (leverages + 1e-100)
            leverages = leverages * pattern
    assert found is not None
    spreads = system.score_variances(found, dispersions)
    remaining = (1 - rows.summed(information * spreads, n)).clip(1e-3)
    shifts = -rows.summed(spreads * residuals, n) / remaining
    change, score_changes, shifts = (
        each @ rotation.T for each in (found.means - basis, score_changes, shifts)
    )
    weight = 1 / (variation * variances.take(terms).mean()) if shrinkage is None else shrinkage
    counts = found.determined, found.determined.sum()
    return Step(change, score_changes, shifts, variances, dispersions, *counts, float(weight))
