"""The model's own variance: equal noise in every row, and a random intercept for each cluster.

With r outcomes, each has a covariance (r, r). Without clusters, all is noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, label_sums
from kdrstat._numerics.subspace import symmetric_root
from kdrstat._runtime.caching import cached_property
from kdrstat._sampling.design import SamplingDesign
from kdrstat._sampling.units import Units
from kdrstat._variance.sandwich import Residuals

_TINY = 1e-300


class VarianceComponents(NamedTuple):
    noise: Floats  # a root (r, r) of its covariance
    intercepts: Floats  # and of theirs
    within: float  # the degrees of freedom within clusters; infinite if the dispersion is known
    between: float


class ModelTerms(NamedTuple):
    """For m sets of k estimates, arrays whose products with themselves sum to parts of M."""

    noise: Floats  # (r, rows, m, k)
    intercepts: Floats  # (r, clusters, m, k)
    means: Floats  # (r, clusters, m, k): the part of `noise` that lies in the clusters' means


@dataclass(frozen=True)
class ModelVariance:
    design: SamplingDesign
    units: Units
    residuals: Sequence[Residuals]

    @classmethod
    def of(
        cls, design: SamplingDesign, units: Units, residuals: Sequence[Residuals]
    ) -> "ModelVariance":
        """In clusters the rows keep one noise. Rescaled residuals would no longer sum to 0 where
        each cluster has a coefficient, and their sums would pass for random intercepts."""
        if cls(design, units, residuals).has_clusters:
            return cls(design, units, [each._replace(noise_scales=1.0) for each in residuals])
        scaled = [each._replace(values=each.values / each.noise_scales) for each in residuals]
        return cls(design, units, scaled)

    @cached_property
    def has_clusters(self) -> bool:
        return bool(self.design.copies.sum() - self.units.repeats.sum() > 0.5)

    def _sums(self, values: Floats, factors: Floats | float = 1.0) -> Floats:
        """Over the rows in one occurrence of each unit."""
        labels = self.units.labels
        return label_sums(labels, factors / self.units.repeats[labels], values)

    @cached_property
    def _sizes(self) -> Floats:
        """(r, units): the rows of each unit, each counted by its precision."""
        copies = self.design.copies
        return np.array([self._sums(each.shared**2, copies) for each in self.residuals]) + _TINY

    def _unfitted_shares(self, own: Residuals) -> Floats:
        """For each cluster, 1 less the leverage of its mean."""
        along = own.shared * np.sqrt(self.design.weights)
        fitted = (self._sums(own.hat_root, along) ** 2).sum(axis=1)
        return (1 - fitted / (self._sums(along**2) + _TINY)).clip(0)

    def _with_known_dispersions(self, noise: Floats) -> Floats:
        is_known = np.array([each.has_unit_dispersion for each in self.residuals])
        spreads = np.where(is_known, np.sqrt(noise.diagonal()) + 1e-150, 1)
        noise = noise / spreads / spreads[:, None]
        noise[is_known, is_known] = 1
        return noise

    @cached_property
    def components(self) -> VarianceComponents:
        """By the analysis of variance of the residuals, within and between the clusters."""
        copies, repeats = self.design.copies, self.units.repeats
        errors = np.array([each.values for each in self.residuals]) / np.sqrt(self.design.weights)
        fitted = np.array([np.vdot(each.hat_root, each.hat_root) for each in self.residuals])
        freedom, total = np.maximum(copies.sum() - fitted, 1e-6), errors * copies @ errors.T
        pooled = total / _geometric_means(freedom)
        least = np.inf if all(each.has_unit_dispersion for each in self.residuals) else 1
        if not self.has_clusters:
            noise, count = self._with_known_dispersions(pooled), max(freedom.min(), least)
            return VarianceComponents(symmetric_root(noise).T, 0 * noise, count, count)

        pairs = zip(self.residuals, errors, strict=True)
        means = np.array([self._sums(own.shared * each, copies) for own, each in pairs])
        means /= np.sqrt(self._sizes)
        shares = np.array([self._unfitted_shares(each) for each in self.residuals])
        squares, between = means * repeats @ means.T, np.maximum(shares @ repeats, 1e-6)
        within = np.maximum(freedom - between, 0)
        # The pooled variance counts for one degree of freedom, in case few rows share a cluster.
        noise = self._with_known_dispersions(
            (total - squares + pooled) / _geometric_means(within + 1)
        )
        excess = squares - noise * _geometric_means(between)
        intercepts = excess / _geometric_means(shares.clip(1e-4) * self._sizes @ repeats)
        roots = symmetric_root(noise).T, symmetric_root(intercepts).T
        return VarianceComponents(*roots, max(within.min(), least), max(between.min(), 1))

    def _within_strata(self, own: Residuals, weights: Floats) -> Floats:
        """A stratum's mean has only the variance within strata. So the means of the weights
        (n, m, k) in each stratum are shrunk by the root of that variance's share of the whole."""
        units = self.units.first_stage
        if units.stratum_codes is None:
            return weights
        strata, along = units.stratum_codes[units.labels], own.shared * np.sqrt(self.design.weights)
        means = self._sums(along * own.values) / np.sqrt(self._sums(along**2) + _TINY)
        within = units.counts @ units.contrasts(means[:, None])[:, 0] ** 2 / units.freedom
        share = min(within / (np.average(means**2, weights=units.repeats) + _TINY), 1)
        scaled = along / (np.bincount(strata, along**2)[strata] + _TINY)
        centres = label_sums(strata, along, weights)[strata] * scaled[:, None, None]
        return weights - (1 - share**0.5) * centres

    def terms(self, weights: Floats, is_finite: bool) -> ModelTerms:
        """Of the estimates with these weights (r, n, m, k), in a finite population or not."""
        design, units, roots = self.design, self.units, self.components
        scaled = (
            (each.T * own.noise_scales).T for own, each in zip(self.residuals, weights, strict=True)
        )
        weights = np.array(list(map(self._within_strata, self.residuals, scaled)))
        weights *= np.sqrt(design.weights)[:, None, None]
        noise_root = roots.noise * np.sqrt(design.finite_correction if is_finite else 1)
        noise = np.tensordot(noise_root, weights / np.sqrt(design.copies)[:, None, None], 1)
        if not self.has_clusters:
            return ModelTerms(noise, noise[:, :0], noise[:, :0])
        pairs = zip(self.residuals, weights, strict=True)
        sums = np.array([self._sums(each, own.shared) for own, each in pairs])
        sums *= np.sqrt(units.repeats)[:, None, None]
        means = np.tensordot(noise_root, sums / np.sqrt(self._sizes)[..., None, None], 1)
        if is_finite:
            sums *= np.sqrt(units.first_stage.corrections)[:, None, None]
        return ModelTerms(noise, np.tensordot(roots.intercepts, sums, 1), means)

    @cached_property
    def kurtosis(self) -> Floats:
        """The excess kurtosis of each row's mean over its copies."""
        return np.mean([each.skewness**2 for each in self.residuals], axis=0) / self.design.copies

    def skewness(self, weights: Floats) -> Floats:
        """Of the estimates with these weights (r, n, m), if the rows are independent."""
        design, skews = self.design, np.array([each.skewness for each in self.residuals])
        if not skews.any():
            return np.zeros(weights.shape[2])
        spreads = np.linalg.norm(self.components.noise, axis=0)[:, None, None]
        terms = weights * spreads * np.sqrt(design.weights / design.copies)[:, None]
        squares = terms**2
        third = np.einsum("rn,rnm->m", skews / np.sqrt(design.copies), squares * terms)
        return third / (squares.sum(axis=(0, 1)) ** 1.5 + _TINY)


def _geometric_means(values: Floats) -> Floats:
    """Of every two outcomes' values; (r, r)."""
    return np.outer(np.sqrt(values), np.sqrt(values))
