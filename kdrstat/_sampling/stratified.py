"""A survey that draws a fixed number of clusters, or of rows, in each stratum."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._runtime.caching import cached_property
from kdrstat._sampling.dependent import Clustered
from kdrstat._sampling.design import N_FOLDS, Residualizer
from kdrstat._sampling.units import StratifiedUnits, TwoStageUnits, Units


@dataclass(frozen=True)
class Stratified(Clustered):
    """A stratified sample. A subset of its rows is a domain: absent units still count as drawn."""

    strata: Ints  # of each row
    sizes: Floats  # of each stratum: how many units were drawn
    fractions: Floats  # of each stratum: their share of its population, or 0 if that is not known
    draws_rows: bool  # if so, `clusters` only numbers the rows, and each copy of one is a unit

    def take(self, rows: Ints) -> Self:
        return replace(super().take(rows), strata=self.strata[rows])

    @property
    def _are_units(self) -> np.ndarray:
        """Marks the rows whose copies were each drawn on their own, and not in a cluster."""
        return np.full(len(self.strata), self.draws_rows)

    @cached_property
    def _codes(self) -> Ints:
        """Each row's unit, from 0. Copies that a subsample has separated are separate units."""
        own = self.clusters.max() + 1 + np.arange(len(self.clusters))
        return np.unique(np.where(self._are_units, own, self.clusters), return_inverse=True)[1]

    @property
    def replicates(self) -> Floats:
        return np.where(self._are_units, self.rows.replicates, 1.0)

    @cached_property
    def _first_rows(self) -> Ints:
        return np.unique(self._codes, return_index=True)[1]

    @cached_property
    def _units(self) -> StratifiedUnits:
        first = self._first_rows
        repeats = np.where(self._are_units, self.copies, 1.0)[first]
        return StratifiedUnits(self._codes, repeats, self.strata[first], self.sizes, self.fractions)

    def sampled_units(self, subjects: Ints) -> tuple[Ints, Floats]:
        return self._codes, self._units.repeats

    def variance_units(self, subjects: Ints) -> Units:
        return self._units

    @property
    def n_units(self) -> float:
        return self._units.freedom + 1

    @property
    def _chances(self) -> Floats:
        """Each row's chance of being drawn from the population; 0 if that is infinite."""
        return self.fractions[self.strata]

    @property
    def finite_correction(self) -> float:
        return float(np.average(1 - self._chances, weights=self.weights**2 / self.copies))

    def _totals(self, values: Floats) -> Floats:
        """The weighted total of the values in one occurrence of each unit."""
        return self._sums(values) / self._units.repeats[:, None]

    @property
    def bessel(self) -> float:
        return 1.0

    def process_variances(self, influences: Floats) -> Floats:
        return self._units.counts @ self._units.contrasts(self._totals(influences)) ** 2

    def units(self, values: Floats) -> tuple[Floats, Floats]:
        return self._units.exchangeable(self._totals(values))

    def unit_leverages(
        self, leverages: Floats, along: Floats | None = None, residualize: Residualizer = None
    ) -> Floats:
        first, own = self._first_rows, self.row_leverages(leverages)[self._first_rows]
        if not self.draws_rows:
            of_clusters = super().unit_leverages(leverages, along, residualize)
            own = np.where(self._are_units[first], own, of_clusters)
        return self._units.exchangeable_leverages(own)

    def folds(self, rng: np.random.Generator, n_folds: int = N_FOLDS) -> Ints:
        """Each stratum's units are dealt out in turn, so every fit keeps some of each stratum."""
        self._require_folds()
        classes = (self.rows.strata * self._are_units)[self._first_rows]
        strata = rng.permutation(len(self.sizes))[self._units.strata]
        order = np.lexsort([rng.random(len(strata)), classes, strata])
        return np.argsort(order)[self._codes] % n_folds

    def _multiples(self, rng: np.random.Generator) -> Floats:
        """Rao and Wu's rescaled bootstrap, which shrinks each change by the root of 1 - n/N."""
        units = self._units
        return (1 + np.sqrt(units.corrections) * units.resampled_changes(rng))[self._codes]


@dataclass(frozen=True)
class TwoStage(Stratified):
    """Only some of each cluster's rows were drawn.

    The clusters' totals include the second stage's variance, so tests need nothing more. But the
    finite population correction removes a share n/N of it, which a second-stage term restores.

    A cluster that was certain to be drawn, and is alone in its stratum, is treated as a stratum:
    its rows are units of the first stage, and `sizes` and `fractions` count them.
    """

    are_certain: np.ndarray  # of each stratum: whether it is such a cluster
    second_sizes: Floats  # of each row: how many were drawn in its cluster
    second_fractions: Floats  # of each row: their share of that cluster, or 1 if it is certain

    def take(self, rows: Ints) -> Self:
        sizes, fractions = self.second_sizes[rows], self.second_fractions[rows]
        return replace(super().take(rows), second_sizes=sizes, second_fractions=fractions)

    @property
    def _are_units(self) -> np.ndarray:
        return self.are_certain[self.strata]

    @property
    def _chances(self) -> Floats:
        return super()._chances * self.second_fractions

    @cached_property
    def _stages(self) -> TwoStageUnits:
        first, rows = self._first_rows, np.arange(len(self.strata))
        second = StratifiedUnits(
            rows, self.copies, self._codes, self.second_sizes[first], self.second_fractions[first]
        )
        return TwoStageUnits(self._codes, self._units.repeats, self._units, second)

    def variance_units(self, subjects: Ints) -> Units:
        return self._stages

    @property
    def freedom(self) -> float:
        return self._stages.freedom

    def _multiples(self, rng: np.random.Generator) -> Floats:
        """The rows are resampled within their clusters too, and no weight falls below 0.

        The first stage's multiples have a mean square of 2 - n/N, which is divided out.
        """
        units = self._stages
        shares = units.second_corrections / (2 - self.fractions[self.strata])
        return super()._multiples(rng) * (1 + np.sqrt(shares) * units.second.resampled_changes(rng))
