"""A survey that draws a fixed number of clusters, or of rows, in each stratum."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._sample.dependent import Clustered
from kdrstat._sample.design import N_FOLDS, Draw, Residualizer
from kdrstat._sample.units import StratifiedUnits


@dataclass(frozen=True)
class Stratified(Clustered):
    """Any part of its rows is a domain: the units that it leaves out still count as drawn."""

    strata: Ints  # of each row
    sizes: Floats  # of each stratum: how many units were drawn
    fractions: Floats  # of each stratum: their share of its population, or 0 if that is not known
    draws_rows: bool  # so that `clusters` only numbers them, and each copy of a row is a unit

    def take(self, rows: Ints) -> Self:
        return replace(super().take(rows), strata=self.strata[rows])

    def _over(self, draw: Draw) -> Draw:
        """Copies that a draw has separated are separate units."""
        rows, design = super()._over(draw)
        assert isinstance(design, Stratified)
        return Draw(
            rows, replace(design, clusters=np.arange(len(rows))) if self.draws_rows else design
        )

    @property
    def replicates(self) -> Floats:
        return self.rows.replicates if self.draws_rows else super().replicates

    @cached_property
    def _first_rows(self) -> Ints:
        return np.unique(self.clusters, return_index=True)[1]

    @cached_property
    def _units(self) -> StratifiedUnits:
        first = self._first_rows
        repeats = self.copies[first] if self.draws_rows else np.ones(len(first))
        return StratifiedUnits(self._codes, repeats, self.strata[first], self.sizes, self.fractions)

    def sampled_units(self, subjects: Ints) -> tuple[Ints, Floats]:
        return self._codes, self._units.repeats

    def variance_units(self, subjects: Ints) -> StratifiedUnits:
        return self._units

    @property
    def n_units(self) -> float:
        return self._units.freedom + 1

    @property
    def finite_correction(self) -> float:
        shares = self.weights**2 / self.copies
        return float(np.average(1 - self.fractions[self.strata], weights=shares))

    def _totals(self, values: Floats) -> Floats:
        """Of one occurrence of each unit."""
        return self._sums(values) / self._units.repeats[:, None]

    def variances(self, influences: Floats) -> Floats:
        units = self._units
        return (units.counts * units.corrections) @ units.contrasts(self._totals(influences)) ** 2

    def process_variances(self, influences: Floats) -> Floats:
        return self._units.counts @ self._units.contrasts(self._totals(influences)) ** 2

    def units(self, values: Floats) -> tuple[Floats, Floats]:
        return self._units.exchangeable(self._totals(values))

    def unit_leverages(
        self, leverages: Floats, along: Floats | None = None, residualize: Residualizer = None
    ) -> Floats:
        if self.draws_rows:
            sums = np.bincount(self._codes, self.row_leverages(leverages))
            own: Floats = sums / np.bincount(self._codes)
        else:
            own = super().unit_leverages(leverages, along, residualize)
        return self._units.exchangeable_leverages(own)

    def folds(self, rng: np.random.Generator, n_folds: int = N_FOLDS) -> Ints:
        """Each stratum's units are dealt out in turn, so every fit keeps some of each stratum."""
        self._require_folds()
        classes = self.rows.strata[self._first_rows] * self.draws_rows
        strata = rng.permutation(len(self.sizes))[self._units.strata]
        order = np.lexsort([rng.random(len(strata)), classes, strata])
        return np.argsort(order)[self._codes] % n_folds

    def _multiples(self, rng: np.random.Generator) -> Floats:
        """Rao and Wu's rescaled bootstrap, which draws n - 1 of each stratum's n units."""
        units, multiples = self._units, np.ones(self.n_clusters)
        for stratum in np.unique(units.strata):
            own = np.flatnonzero(units.strata == stratum)
            repeats = units.repeats[own]
            if (n := max(self.sizes[stratum], repeats.sum())) >= 2:
                # The last cell is of the units without rows.
                drawn = rng.multinomial(int(n) - 1, np.append(repeats / n, 0))[:-1]
                change = drawn / repeats * n / (int(n) - 1) - 1
                multiples[own] += np.sqrt(1 - self.fractions[stratum]) * change
        return multiples[self._codes]
