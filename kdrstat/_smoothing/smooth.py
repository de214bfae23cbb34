"""A likelihood's predictor as a smooth function of scores and covariates."""

from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._row_caps import TUNING_ROWS
from kdrstat._runtime.caching import cached_property
from kdrstat._sampling.design import Draw
from kdrstat._smoothing.evidence import TOLERANCE, HeldParts, MarginalLikelihood, first_kernel
from kdrstat._smoothing.kernel_regression import KernelBasis, LinkPrior, Regression, Surface
from kdrstat._smoothing.likelihood import Likelihood, Rows, Working

# A quadratic in eta says little about a longer step than this on a log scale.
_LONGEST_STEP = 5.0
_MOST_STEPS, _MOST_ROUNDS = 200, 6
# In log marginal likelihood. A round that gains less leaves the working regression much as it was.
_SETTLED = 0.5
_STALE_SHARE = 0.1  # the relative change in the weights at which a step recomputes F'WF
_NOTHING_HELD = HeldParts()

Law = TypeVar("Law", bound=Likelihood)


def bounded_working(likelihood: Likelihood, y: Floats, eta: Floats) -> Working:
    """The scores and weights, with weights raised until |score / weight| <= _LONGEST_STEP.

    This bounds the Newton step without changing the optimum. A loss with a dispersion is exempt.
    """
    score, weights = likelihood.working(y, eta)
    if likelihood.has_dispersion:
        return Working(score, weights)
    return Working(score, np.maximum(weights, np.abs(score) / _LONGEST_STEP) + 1e-12)


@dataclass(frozen=True)
class Smooth(Generic[Law]):
    rows: Rows
    likelihood: Law
    regression: Regression  # of the last Newton step
    coefficients: Floats
    converged: bool
    gain: float = 0.0  # in log marginal likelihood, by the last round of tuning
    is_tuned: bool = False  # whether that round reached its optimum

    @property
    def kernel(self) -> LinkPrior:
        return self.regression.features.kernel

    @property
    def surface(self) -> Surface:
        return self.regression.features.surface(self.coefficients)

    @cached_property
    def eta(self) -> Floats:
        return self.regression.features.values @ self.coefficients

    @property
    def left_out(self) -> Floats:
        """Each row's leave-one-out predictor, by one Newton step; (n, r).

        eta - weight * score * Regression.variances / (1 - leverage)
        """
        score = self.likelihood.working(self.rows.y, self.eta).score * self.rows.weights[:, None]
        return self.eta - score * self.regression.variances / (1 - self.regression.leverages)

    @property
    def _loss(self) -> float:
        return float(self.rows.weights @ self.likelihood.loss(self.rows.y, self.eta))

    @property
    def dispersion(self) -> float:
        """Pearson's estimate, since the deviance estimates it badly for small counts."""
        if not self.likelihood.has_dispersion:
            return 1.0
        score, information = self.likelihood.working(self.rows.y, self.eta)
        return (
            float(self.rows.weights @ (score**2 / information).sum(axis=1)) / self.rows.design.size
            + 1e-100
        )

    def gain_over(self, other: "Smooth") -> float:
        """Laplace's approximation to the log of the ratio of the marginal likelihoods."""
        if self.likelihood.has_dispersion:
            # Quasi-likelihoods can be compared only under one variance function.
            other = replace(other, likelihood=self.likelihood)
        own, its = (
            each._loss + each.regression.features.penalty(each.coefficients) / 2
            for each in (self, other)
        )
        gain, size = its - own, self.rows.design.size
        if self.likelihood.has_dispersion:
            misfit = own - self._loss + size * self.dispersion / 2
            gain = (size - 1) / 2 * np.log(max(1 + gain / misfit, 1e-100))
        return float(gain - (self.regression.complexity - other.regression.complexity) / 2)

    @property
    def left_out_losses(self) -> Floats:
        return self.likelihood.loss(self.rows.y, self.left_out)


def newton(
    features: KernelBasis,
    rows: Rows,
    likelihood: Law,
    eta: Floats | None = None,
    tolerance: float = TOLERANCE,
    first: Regression | None = None,
) -> Smooth[Law]:
    """Maximise the penalised likelihood on these features, from a predictor that is near.

    `first` is the working regression at that predictor, if it is known.
    """
    eta = likelihood.start(rows.y) if eta is None else eta
    weights, y = rows.weights, rows.y
    coefficients = np.zeros((features.values.shape[1], eta.shape[1]))

    def cost(trial: Floats) -> float:
        loss = weights @ likelihood.loss(y, features.values @ trial)
        return float(loss + features.penalty(trial) / 2)

    regression, after, stale = first, np.inf, min(tolerance, _STALE_SHARE)
    for steps in range(_MOST_STEPS):
        likelihood, last = likelihood.refitted(rows, eta), likelihood
        score, information = bounded_working(likelihood, y, eta)
        wanted = information * weights[:, None]
        # A step with slightly older weights has the same optimum, and saves the largest product.
        if (
            regression is None
            or (np.abs(wanted - regression.weights).sum(axis=0) > stale * wanted.sum(axis=0)).any()
        ):
            regression = Regression(features, wanted)
        cross = features.values.T @ (regression.weights * eta + score * weights[:, None])
        step = regression.solve(cross) - coefficients
        if likelihood.is_quadratic:
            return Smooth(rows, likelihood, regression, step, True)
        # The first predictor need not be a sum of these features, so it has no cost to beat.
        before = after if likelihood is last or not steps else cost(coefficients)
        for _ in range(20):
            if (after := cost(coefficients + step)) <= before:
                coefficients = coefficients + step
                break
            step = step / 2
        else:
            after = before
        eta = features.values @ coefficients
        dispersion = 2 * after / rows.design.size if likelihood.has_dispersion else 1
        if converged := not before - after > tolerance * dispersion:
            break
    assert regression is not None
    return Smooth(rows, likelihood.refitted(rows, eta), regression, coefficients, converged)


def _tuning_sample(rows: Rows) -> Draw | None:
    return rows.design.tuning_sample(rows.per_subject * TUNING_ROWS)


def retuned(
    points: Floats,
    rows: Rows,
    likelihood: Law,
    kernel: LinkPrior,
    eta: Floats,
    held: HeldParts = _NOTHING_HELD,
    max_steps: int = 10,
) -> Smooth[Law]:
    """One round of tuning: the best kernel for the working regression at eta, and its fit.

    The kernel is only a prior, so on many rows it is tuned on a sample.
    """
    score, information = bounded_working(likelihood.refitted(rows, eta), rows.y, eta)
    draw = _tuning_sample(rows) if len(rows) > TUNING_ROWS else None
    part, design = draw or (slice(None), rows.design)
    working = (eta + score / information)[part], information[part] * design.weights[:, None]
    size = design.size - 1 if likelihood.has_dispersion else None
    objective = MarginalLikelihood(points[part], *working, rows.members, kernel, size)
    best, descent = objective.maximum(held, max_steps)
    if draw:
        found = newton(KernelBasis(points, best.features.kernel), rows, likelihood, eta)
    else:
        found = newton(best.features, rows, likelihood, eta, first=best)
    return replace(found, gain=descent.gain, is_tuned=descent.converged)


def smooth(
    points: Floats,
    rows: Rows,
    likelihood: Law,
    start: LinkPrior | None = None,
    held: HeldParts = _NOTHING_HELD,
) -> Smooth[Law]:
    """The penalised fit, with the kernel tuned by marginal likelihood on a sample of the rows."""
    kernel = start or first_kernel(rows, points.shape[1] - rows.covariates.shape[1])
    if not (kernel.curved and points.size):
        return newton(KernelBasis(points, kernel), rows, likelihood, tolerance=1e-14)
    draw = _tuning_sample(rows)
    part, placed = rows.drawn(draw), points if draw is None else points[draw.rows]
    eta = likelihood.start(part.y)
    if not likelihood.is_quadratic:
        eta = newton(KernelBasis(placed, kernel), part, likelihood).eta
    for _ in range(_MOST_ROUNDS):
        found = retuned(placed, part, likelihood, kernel, eta, held)
        likelihood, kernel, eta = found.likelihood, found.kernel, found.eta
        if found.gain < _SETTLED or (found.is_tuned and likelihood.is_quadratic):
            break
    if draw is None:
        return found
    return newton(KernelBasis(points, found.kernel), rows, found.likelihood, found.surface(points))
