"""One Newton step from a forecast, which undoes its shrinkage and shows each row's influence.

The step is a ridge regression of the residuals on the tangent's columns. Its variance is the
jackknife over the sampled units, plus the square of the bias that its own prior may leave.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred, mean, standard_deviations
from kdrstat._sampling.design import SamplingDesign
from kdrstat._variance.jackknife import left_out_residuals
from kdrstat._variance.tangent import Local, Tangent

_FLAT = 1e7  # in standard deviations of the noise, a prior that shrinks nothing
_MOST_ROUNDS = 6
_AMPLITUDES = 10.0 ** np.arange(-1.5, 3.6, 0.25)


class CorrectionStep(NamedTuple):
    """For f functionals of one outcome. A sum over the rows takes the design's weights."""

    changes: Floats  # (f,)
    influences: Floats  # (n, f)
    plain: Floats  # (n, f): the influences' sizes, if the rows were as noisy as the model says
    bias: Floats  # (f,) in mean square


class Band(NamedTuple):
    """Roots (., columns) of three covariances of the columns' coefficients."""

    jackknife: Floats
    plain: Floats
    determined: Floats  # the prior's, less what is left as bias
    spreads: Floats  # the prior's standard deviations

    def errors(self, columns: Floats) -> Floats:
        """Of the link at some rows."""
        scaled = columns * self.spreads
        jackknife, plain, determined = (((scaled @ r.T) ** 2).sum(axis=1) for r in self[:3])
        bias = (scaled**2).sum(axis=1) - determined if self.determined.size else 0.0
        return np.sqrt(np.maximum(jackknife, plain) + np.maximum(bias, 0))


def _covariance_root(design: SamplingDesign, influences: Floats) -> Floats:
    terms, counts = design.error_terms(influences)
    return np.asarray(np.linalg.qr(np.sqrt(counts)[:, None] * terms, mode="r"))


@dataclass(frozen=True)
class Correction:
    """Of one outcome. `is_least_squares` gives that method's own estimates and variances."""

    tangent: Tangent
    local: Local
    outcome: int
    residuals: Floats  # (n,)
    slopes: Floats  # of the means in their link, and so their variances over the dispersion
    precisions: Floats  # what else divides the variances
    design: SamplingDesign
    is_least_squares: bool

    @cached_property
    def _eta(self) -> Floats:
        return self.local.eta[:, self.outcome]

    def _dispersion(self, squares: Floats) -> float:
        weights, scale = self.design.weights, self.tangent.outcomes.scales[self.outcome]
        floor = max(scale.least_dispersion, 1e-20 * float(mean(self._eta**2, weights)), 1e-200)
        return max(float(weights @ (self.precisions * squares) / (weights @ self.slopes)), floor)

    @cached_property
    def _roots(self) -> Floats:
        """Of the rows' weights in the regression, which then has unit noise."""
        weights = self.design.weights * self.precisions
        return np.sqrt(weights * self.slopes / self._dispersion(self.residuals**2))

    @cached_property
    def _errors(self) -> Floats:
        return self._roots * self.residuals / self.slopes

    @cached_property
    def _response(self) -> Floats:
        return self._roots * centred(self._eta, self._roots**2) + self._errors

    @cached_property
    def _linear(self) -> slice:
        return slice(1, self.local.linear.shape[1])

    def _amplitude(self, noise: float) -> float:
        """The kernel part's prior standard deviation, by marginal likelihood."""
        roots = self._roots[:, None]
        if not (kernel := self.local.kernel @ self.local.root.T * roots).size:
            return 0.0
        products = kernel.T @ kernel - np.outer(*[roots.T @ kernel] * 2) / (roots**2).sum()
        sizes, axes = np.linalg.eigh(products)
        response = self._response - self._roots * (self._roots @ self._response) / (roots**2).sum()
        variances = (noise * _AMPLITUDES[:, None]) ** 2
        ratios, squares = variances * sizes.clip(0), (response @ kernel @ axes) ** 2
        evidence = (variances * squares / (1 + ratios) - np.log1p(ratios)).sum(axis=1)
        return float(noise * _AMPLITUDES[evidence.argmax()])

    @cached_property
    def _spreads(self) -> Floats:
        """The prior's standard deviations. The predictors together may miss as much as one row's
        noise, and those that have loadings also as much as they explain, or more if they
        are collinear and can cancel."""
        kept, weights = self.tangent.kept, self._roots**2
        noise = float(np.sqrt(self.design.size / weights.sum()))
        if self.is_least_squares:
            return np.full(self._linear.stop, _FLAT * noise)
        signal, count = standard_deviations(self._eta[:, None], weights)[0], max(kept.sum(), 1)
        parts: list[Floats] = [
            np.array([np.sqrt(_FLAT) * noise]),
            np.full(self._linear.stop - 1 - len(kept), np.hypot(noise, signal)),
            np.sqrt(noise**2 / len(kept) + signal**2 * self.tangent.inflation / count),
            np.full(len(self.tangent.centres), self._amplitude(noise)),
            np.full(len(self.tangent.steps) * kept.sum(), count**-0.5),
        ]
        return np.concatenate(parts)

    @cached_property
    def _decomposition(self) -> tuple[Floats, ...]:
        columns = self.local.columns(self.outcome)
        return np.linalg.svd(self._roots[:, None] * columns * self._spreads, False)

    @cached_property
    def _hat_root(self) -> Floats:
        left, sizes, _ = self._decomposition
        return left * (sizes / np.sqrt(1 + sizes**2))

    def _left_out(self, values: Floats) -> Floats:
        units = self.design.sampled_units(np.arange(len(values)))
        return left_out_residuals(self._hat_root, values, *units)

    @cached_property
    def _residuals(self) -> Floats:
        return self._response - self._hat_root @ (self._hat_root.T @ self._response)

    @cached_property
    def _noise(self) -> tuple[Floats, Floats]:
        """Each row's left-out residual, and its size under the model; per unit of its weight.

        The fit is part of the response, so a unit that alone decides an effect moves all of it.
        """
        hat, weights, residuals = self._hat_root, self.design.weights, self._residuals
        if self.is_least_squares and not self.design.is_exchangeable:
            return residuals / weights, 0 * weights
        left_out = self._left_out(residuals[:, None])[:, 0]
        room = 1 - self.design.row_leverages((hat**2).sum(axis=1))
        squares = (residuals * self.slopes / self._roots) ** 2 / room.clip(1e-3)
        sizes = np.sqrt(self._dispersion(squares) / self.slopes / self.precisions) * self._roots
        return left_out / weights, sizes / weights * (not self.is_least_squares)

    def _influences(self, gains: Floats) -> tuple[Floats, Floats]:
        """The rows' own, and the plain ones."""
        (left_out, sizes), weights = self._noise, self.design.weights
        errors = self._residuals / np.sqrt(weights)
        plain = self.design.plain_influences(gains * sizes[:, None], errors)
        return gains * left_out[:, None], plain

    def step(self, gradients: Floats) -> CorrectionStep:
        """For functionals with these gradients (f, columns), whose linear part is not shrunk."""
        (left, sizes, right), scaled = self._decomposition, gradients * self._spreads
        own, shrinkage = np.zeros_like(scaled), sizes**2 / (1 + sizes**2)
        own[:, self._linear] = scaled[:, self._linear]
        own /= np.linalg.norm(own, axis=1, keepdims=True) + 1e-300

        def undetermined(values: Floats) -> Floats:
            return values - (values @ right.T * shrinkage) @ right

        if not self.is_least_squares:
            lost = (own * undetermined(scaled)).sum(axis=1)
            scaled = scaled + own * (lost / ((own @ right.T) ** 2 @ shrinkage + 1e-12))[:, None]
        gains, bias = left @ (scaled @ right.T * (sizes / (1 + sizes**2))).T, undetermined(scaled)
        bias -= own * (own * bias).sum(axis=1, keepdims=True)
        squares = (bias**2).sum(axis=1)
        if self.is_least_squares:
            # Least squares cannot judge what one unit decides, or what no row does.
            is_decided = np.abs(self._left_out(gains)).max(axis=0) > 1e6 * np.abs(gains).max(axis=0)
            squares = np.where(is_decided | (squares > 1e-12 * (scaled**2).sum(axis=1)), np.nan, 0)
        return CorrectionStep(self._errors @ gains, *self._influences(gains), squares)

    def _band(self) -> Band:
        left, sizes, right = self._decomposition
        own, plain = self._influences(left * (sizes / (1 + sizes**2)))
        plain = plain * np.sqrt(self.design.finite_correction)
        jackknife = _covariance_root(self.design, own) @ right
        model_based = _covariance_root(self.design.rowwise, plain) @ right
        # The bias is the prior times the square of the share that the rows leave undetermined.
        determined = np.sqrt(1 - (1 + sizes**2) ** -2.0)[:, None] * right
        return Band(
            jackknife,
            model_based,
            determined[:0] if self.is_least_squares else determined,
            self._spreads,
        )

    def band(self) -> Band:
        """Each row's weight is averaged over the error of its own link.

        At the fit alone, separated classes would carry no information (Hauck and Donner).
        """
        found, columns = self, self.local.columns(self.outcome)
        scale, means = self.tangent.outcomes.scales[self.outcome], self.local.means[:, self.outcome]
        for _ in range(_MOST_ROUNDS):
            band = found._band()
            slopes = scale.expected_slope(means, band.errors(columns))
            if self.design.weights @ (slopes - 1.2 * found.slopes) < 0:
                break
            found = replace(found, slopes=found.slopes + (slopes - found.slopes) / 3)
        return band
