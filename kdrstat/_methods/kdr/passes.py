"""From the fit to a sample to that of all the rows, by a few passes of sums over them.

A pass sums the efficient score: the likelihood's gradient in the scores, times the part of x that
they do not predict. Errors in the link and in that prediction have no first-order effect on it, so
they can come from the pass before, or from the sample.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._data.partitions import InMemory, Partitions
from kdrstat._methods.kdr.iteration import Stop
from kdrstat._methods.kernel_model import KernelModel
from kdrstat._numerics.arrays import Floats, row_products
from kdrstat._numerics.descent import updated_inverse
from kdrstat._numerics.subspace import complement, floored_inverse
from kdrstat._numerics.whitening import Affine
from kdrstat._smoothing.kernel_regression import KernelBasis, Regression
from kdrstat._smoothing.linearization import Linearization
from kdrstat._smoothing.smooth import bounded_working

MOST_PASSES, _MOST_CHEAP_PASSES = 8, 40
# Noise alone is worth 1/2 for each loading, so this is a step of a fifth of a standard error.
_SETTLED_PER_LOADING = 0.02
_LONGEST_STEP, _RADIUS_SHRINKAGE = 0.3, 0.1


class _Sums(NamedTuple):
    size: float
    loss: float
    products: Floats  # of the features, under the sampling weights and then the working ones
    cross: Floats  # of the features with the working response
    target_cross: Floats  # with the contrast's targets
    target_squares: float
    score: Floats
    information: Floats
    score_squares: float


@dataclass(frozen=True)
class _Pass:
    """A function from a partition of the table to its `_Sums`, under the current model."""

    model: KernelModel
    landmarks: Floats
    outside: Floats  # (p, k): the directions in which the axes can move
    predicted: Floats  # (m, k): coefficients of x @ outside on the link's features

    def __call__(self, data: Observations) -> _Sums:
        model, family = self.model, self.model.family
        rows, scores = family.rows(data, model.group_points), model.scoring(data.x)
        local = Linearization(scores, rows, family, model.kernel, model.link)
        features = KernelBasis(local.points, model.kernel, self.landmarks)
        weights, targets = rows.weights[:, None], family.contrast_targets(rows.y)
        score, information = bounded_working(family, rows.y, local.eta)
        rest = Affine(model.scoring.centre, self.outside)(data.x)[rows.subjects]
        rest -= features.values @ self.predicted
        terms, d = row_products(local.gradients, rest), scores.shape[1]
        blocks = [
            [rest.T @ (rest * (weights * local.information[:, a, b, None])) for b in range(d)]
            for a in range(d)
        ]
        both_weights = weights
        if not family.is_quadratic:
            both_weights = weights * np.pad(information, [(0, 0), (1, 0)], constant_values=1)
        return _Sums(
            size=data.size,
            loss=float(rows.weights @ family.loss(rows.y, local.eta)),
            products=features.products(both_weights),
            cross=features.values.T @ (weights * (information * local.eta + score)),
            target_cross=features.values.T @ (weights * targets),
            target_squares=float(np.vdot(weights * targets, targets)),
            score=rows.weights @ terms,
            information=np.block(blocks),
            score_squares=float(np.vdot(terms, weights * terms)),
        )

    def _regression(self, products: Floats, linear: float) -> Regression:
        """The link's regression from its summed products, with this prior variance of slopes."""
        kernel = self.model.kernel._replace(linear=linear)
        features = KernelBasis(self.landmarks[:0], kernel, self.landmarks)
        return Regression(features, np.empty(0), products)

    def with_refitted_link(self, sums: _Sums) -> "_Pass":
        working = sums.products if len(sums.products) == 1 else sums.products[1:]
        regression = self._regression(working, self.model.kernel.linear)
        link = regression.features.surface(regression.solve(sums.cross))
        return replace(self, model=replace(self.model, link=link))

    def contrast(self, sums: _Sums) -> float:
        regression = self._regression(sums.products[:1], linear=1e-30)
        explained = np.vdot(sums.target_cross, regression.solve(sums.target_cross))
        return float((sums.target_squares - explained) * self.model.kernel.curved)

    def moved(self, step: Floats) -> "_Pass":
        centre, matrix = self.model.scoring
        scoring = Affine(centre, matrix + self.outside @ step.reshape(matrix.shape[1], -1).T)
        return replace(self, model=replace(self.model, scoring=scoring))


class TableFit(NamedTuple):
    model: KernelModel
    contrast: float
    stop: Stop


def _first_pass(
    model: KernelModel, sample: Observations, units: Floats | None
) -> tuple[_Pass, Floats, Floats]:
    """The first pass, and the precision and gradient of the loadings' penalty along `outside`."""
    local, standardization = model.linearization(sample), model.standardization(sample)
    variances = model.variances.take(sample.terms.priors) * ~sample.terms.are_empty
    kept, x = np.eye(len(variances))[:, variances > 0], standardization(sample.x)
    basis = standardization.standardized(model.scoring.matrix)
    # The axes keep their variances, or their lengths in the units of a fixed bandwidth.
    normal = x.T @ (sample.weights[:, None] * local.scores)
    if units is not None:
        to_loadings = standardization.loadings(np.eye(len(basis)))
        normal = to_loadings.T @ (units[:, None] ** 2 * model.scoring.matrix)
    outside = kept @ complement(kept.T @ normal)
    # The table has rows between and beyond the sample's, and can resolve more than it.
    landmarks = model.kernel._replace(curved=50 * model.kernel.curved).landmarks(local.points)
    features = KernelBasis(local.points, model.kernel._replace(linear=1e6), landmarks)
    regression = Regression(features, local.smoother.weights)
    predicted = regression.coefficients((x @ outside)[local.rows.subjects])
    weighted = outside.T / np.where(variances > 0, variances, np.inf)
    precision = np.kron(np.eye(basis.shape[1]), weighted @ outside)
    prior_gradient = (weighted @ basis).T.ravel()
    return (
        _Pass(model, landmarks, standardization.loadings(outside), predicted),
        precision,
        prior_gradient,
    )


class _Iterate(NamedTuple):
    """A pass that was accepted. The gradients are of the penalised loss, along `outside`."""

    work: _Pass
    sums: _Sums
    dispersion: float
    prior_gradient: Floats  # the part of the gradient that is due to the prior

    @property
    def gradient(self) -> Floats:
        return self.prior_gradient - self.sums.score / self.dispersion


def _iterate(work: _Pass, sums: _Sums, prior_gradient: Floats, eps: float | None) -> _Iterate:
    model, dispersion = work.model, 1.0
    if eps:
        model = replace(model, kernel=model.kernel._replace(curved=1 / (eps * sums.size)))
    if model.family.has_dispersion:
        dispersion = sums.score_squares / (sums.information.trace() + 1e-100) + 1e-14
    return _Iterate(replace(work, model=model), sums, dispersion, prior_gradient)


def descend_on_table(
    model: KernelModel,
    sample: Observations,
    table: Partitions,
    units: Floats | None,
    eps: float | None,
) -> TableFit:
    """Quasi-Newton steps. Only the informative axes move, or the first if none is informative.

    `units` are those of a fixed bandwidth, and `eps` is a fixed regularization.
    """
    work, precision, prior_gradient = _first_pass(model, sample, units)
    axes = model.linearization(sample).axes[:, : max(model.n_informative, 1)]
    moving = np.kron(axes, np.eye(work.outside.shape[1]))
    current = _iterate(work, _Sums(*table.summed(work)), prior_gradient, eps)
    hessian = current.sums.information / current.dispersion + precision
    inverse = floored_inverse(moving.T @ hessian @ moving)
    last_gain, trust_radius = 0.0, _LONGEST_STEP
    # A table of counts can have fewer rows than its sample, and then no pass is worth saving.
    is_cheap = isinstance(table, InMemory) and len(table.data) <= len(sample)
    most_passes = _MOST_CHEAP_PASSES if is_cheap else MOST_PASSES
    for n_passes in range(1, most_passes + 1):
        gradient = moving.T @ current.gradient
        step = -inverse @ gradient
        gain = -float(step @ gradient) / 2
        # If convergence is linear, this is the gain that will remain after the step.
        remaining_gain = gain * min(1, gain / last_gain) if last_gain and not is_cheap else gain
        converged = remaining_gain <= _SETTLED_PER_LOADING * len(step)
        step /= max(1.0, float(np.linalg.norm(step)) / trust_radius)
        work = current.work.with_refitted_link(current.sums).moved(moving @ step)
        if converged or n_passes == most_passes:
            break
        sums = _Sums(*table.summed(work))
        if sums.loss < current.sums.loss + current.dispersion * len(step):
            current = _iterate(work, sums, current.prior_gradient + precision @ moving @ step, eps)
            inverse = updated_inverse(
                inverse, step, moving.T @ current.gradient - gradient, gradient
            )
            last_gain, trust_radius = abs(float(step @ gradient)) / 2, _LONGEST_STEP
        else:
            trust_radius = _RADIUS_SHRINKAGE * float(np.linalg.norm(step))
    found = (work if converged else current.work).model
    reason = f"{'settled' if converged else 'had not settled'} in {n_passes} passes over the rows"
    stop = Stop(bool(converged), f"the subspace {reason}".replace(" 1 passes", " 1 pass"))
    return TableFit(found, current.work.contrast(current.sums), stop)
