"""The one covariance of estimates a'z that are linear in a regression's working response z.

    V = t S + (1 - t) M,    t = f / (f + 10).

S is the sandwich over the sampled units, and M the model's own variance, with a random intercept
for each cluster. f is the sandwich's effective degrees of freedom for that estimate. With many
units V is robust. With one treated cluster, or a few rows without events, it is the model's.

Rows come multiplied by the roots of their weights. With r outcomes, a is (r, rows, ...).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, label_sums
from kdrstat._runtime.caching import cached_property
from kdrstat._sampling.design import SamplingDesign
from kdrstat._sampling.units import Units
from kdrstat._variance.estimates import Estimates
from kdrstat._variance.model_variance import ModelTerms, ModelVariance
from kdrstat._variance.sandwich import (
    Residuals,
    classical_residuals,
    corrected_residuals,
    sandwich_terms,
)

# The weight of the model's variance beside the sandwich, in degrees of freedom.
MODEL_FREEDOM = 10.0
_TINY = 1e-300


class Variances(NamedTuple):
    """Of m sets of k estimates."""

    matrices: Floats  # (m, k, k)
    freedom: Floats  # (m,)
    roughness: Floats  # (m,): t^2 / f, the sandwich's part in 1 / freedom


class Blend(NamedTuple):
    """The rule that weighs the sandwich against the model's variance."""

    within: float  # the degrees of freedom of the model's variance within clusters
    between: float  # and between them
    of_units: float  # the most that the sandwich can have
    most: float  # that an estimate can have
    of_model: float  # the model's weight
    is_classical: bool

    def __call__(self, effective: Floats, between_share: Floats) -> tuple[Floats, Floats, Floats]:
        """From f, and the share of M that rests on differences between clusters: t, Satterthwaite's
        degrees of freedom of V, and the sandwich's part t^2 / f in their inverse."""
        f = np.minimum(effective, self.of_units)
        weight = f / (f + self.of_model)
        inverse = (1 - between_share) ** 2 / self.within + between_share**2 / self.between
        roughness = weight**2 * np.maximum(1 / (f + _TINY), inverse)
        freedom = np.minimum(1 / (roughness + (1 - weight**2) * inverse + 1e-9), self.most)
        # Even R's sandwich is no use if it rests on one unit, which the fit reproduces.
        is_plain = self.is_classical & (effective > 1.5)
        return np.where(is_plain, 1, weight), np.where(is_plain, self.of_units, freedom), roughness


def inverse_roots(matrices: Floats) -> Floats:
    """R (m, k, k) with R'VR = I, but for columns of 0 where a matrix V is singular."""
    scales = np.sqrt(matrices.diagonal(0, 1, 2))[:, :, None] + 1e-150
    sizes, axes = np.linalg.eigh(matrices / scales / scales.mT)
    return axes / scales / np.sqrt(np.where(sizes > 1e-9, sizes, np.inf))[:, None]


def _products(terms: Floats) -> Floats:
    """From (..., m, k), the sums of products (m, k, k)."""
    by_set = terms.reshape(-1, *terms.shape[-2:]).swapaxes(0, 1)
    return by_set.mT @ by_set


@dataclass(frozen=True)
class Covariance:
    design: SamplingDesign
    residuals: Sequence[Residuals]
    is_for_tests: bool = False  # a test is about the process, and has no finite population
    is_classical: bool = False  # the sandwich alone, as R has it

    @cached_property
    def units(self) -> Units:
        units = self.design.variance_units(np.arange(len(self.design.weights)))
        return units.first_stage if self.is_for_tests else units

    @cached_property
    def model(self) -> ModelVariance:
        return ModelVariance.of(self.design, self.units, self.residuals)

    @cached_property
    def _corrected(self) -> list[Floats]:
        if self.is_classical:
            return [classical_residuals(each, self.design) for each in self.residuals]
        return [corrected_residuals(each, self.units) for each in self.residuals]

    def sandwich_terms(self, weights: Floats) -> Floats:
        """(terms, m, k), of the estimates with these weights (r, n, m, k)."""
        products = np.zeros(())
        for own, errors, each in zip(self.residuals, self._corrected, weights, strict=True):
            products = products + errors[:, None] * own.for_sandwich(each.reshape(len(each), -1))
        terms = sandwich_terms(products, self.units, not self.is_for_tests)
        return terms.reshape(-1, *weights.shape[2:])

    @cached_property
    def _design_effect(self) -> float:
        """The mean ratio of S to M over all that the regressions estimate (Rao and Scott 1981).

        It carries over to M the dependence that a random intercept misses, as of a series.
        """
        ratios = []
        for own in self.residuals if self.model.has_clusters else ():
            sizes, axes = np.linalg.eigh(own.hat_root.T @ own.hat_root)
            determined = (own.hat_root @ axes[:, sizes > 0.5])[None, :, None]
            alone = replace(self, residuals=[own])
            terms = alone.model.terms(determined, not self.is_for_tests)
            root = inverse_roots(_products(terms.noise) + _products(terms.intercepts))[0]
            ratios.append(((alone.sandwich_terms(determined)[:, 0] @ root) ** 2).sum() / len(root))
        return max(sum(ratios) / len(self.residuals), 1.0)

    def model_terms(self, weights: Floats) -> ModelTerms:
        return self.model.terms(weights * self._design_effect**0.5, not self.is_for_tests)

    @property
    def blend(self) -> Blend:
        *_, within, between = self.model.components
        # The variance of independent events follows from their means, so a sandwich adds nothing.
        is_known = self.design.is_exchangeable and np.isinf(within) and len(self.residuals) == 1
        # A survey's estimates have at most the degrees of freedom of R's `degf`.
        is_capped = is_known or self.units.first_stage.stratum_codes is not None
        freedom, of_model = self.units.freedom, np.inf if is_known else MODEL_FREEDOM
        most = freedom if is_capped else np.inf
        return Blend(within, between, freedom, most, of_model, self.is_classical)

    def of(self, weights: Floats) -> Variances:
        """For m sets of k estimates with these weights (r, n, m, k).

        If unit g has a share s_g of M, and the shares sum to k, then the Wishart law that matches
        the sandwich has f = k (k + 1) / sum(s_g^2 (2 + kurtosis_g)) degrees of freedom.
        """
        terms, units = self.model_terms(weights), self.units
        model = _products(terms.noise) + _products(terms.intercepts)
        roots = inverse_roots(model)
        rank = np.count_nonzero(roots.any(axis=1), axis=1)

        def shares(part: Floats) -> Floats:
            return ((part.transpose(0, 2, 1, 3) @ roots) ** 2).sum(axis=(0, 3)).T

        by_row, of_intercepts, of_means = map(shares, terms)
        by_unit = label_sums(units.labels, np.ones(len(by_row)), by_row)
        by_unit[: len(of_intercepts)] += of_intercepts
        squares = 2 / units.repeats @ by_unit**2 + self.model.kurtosis @ by_row**2
        between = (of_intercepts + of_means).sum(axis=0) / rank.clip(1)
        weight, freedom, roughness = self.blend(rank * (rank + 1) / (squares + _TINY), between)
        weight, sandwich = weight[:, None, None], _products(self.sandwich_terms(weights))
        return Variances(weight * sandwich + (1 - weight) * model, freedom, roughness)

    def estimates(
        self, values: Floats, weights: Floats, further: Floats, in_links: bool
    ) -> Estimates:
        """Of m single estimates, with weights (r, n, m) and `further` (m,) in their variances.

        With more events a mean has a greater variance, but its logarithm or logit a smaller one.
        """
        found, skewness = self.of(weights[..., None]), self.model.skewness(weights)
        errors = np.sqrt(found.matrices[:, 0, 0] + further)
        return Estimates(values, errors, found.freedom, -skewness if in_links else skewness)
