"""The sampled units, and the independent terms that their totals give a variance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from kdrstat._numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class Units:
    """Drawn independently from one population, so each total with mean 0 is a term of its own."""

    labels: Ints  # of each row
    repeats: Floats  # how often each unit occurs

    def contrasts(self, totals: Floats) -> Floats:
        """From totals (units, k), terms whose squares, `counts` times each, sum to a variance."""
        return totals

    @property
    def counts(self) -> Floats:
        return self.repeats

    @property
    def corrections(self) -> Floats:
        """Of each term's square, for a finite population."""
        return np.ones(len(self.repeats))

    @property
    def freedom(self) -> float:
        return float(self.repeats.sum() - 1)


@dataclass(frozen=True)
class StratifiedUnits(Units):
    """A fixed number was drawn in each stratum, so only differences within one are error.

    The squared contrasts of a stratum sum to n / (n - 1) times the squared deviations of its n
    totals from their mean. A unit that has no rows, as outside a domain, has a total of 0.
    """

    strata: Ints  # of each unit
    sizes: Floats  # of each stratum: how many units were drawn
    fractions: Floats  # of each stratum: their share of its population

    @cached_property
    def present(self) -> Floats:
        """For each unit, how many of its stratum have rows."""
        return np.bincount(self.strata, self.repeats).astype(float)[self.strata]

    @cached_property
    def _drawn(self) -> Floats:
        return np.maximum(self.sizes[self.strata], self.present)

    @cached_property
    def _is_complete(self) -> np.ndarray:
        return self.present == self._drawn

    @cached_property
    def _firsts(self) -> Ints:
        _, firsts, places = np.unique(self.strata, return_index=True, return_inverse=True)
        return firsts[places]

    @cached_property
    def counts(self) -> Floats:
        """A complete stratum's mean costs it one term."""
        is_first = self._firsts == np.arange(len(self.strata))
        return (self.repeats - (is_first & self._is_complete)).clip(0)

    @property
    def corrections(self) -> Floats:
        return 1 - self.fractions[self.strata]

    @property
    def freedom(self) -> float:
        """Units less strata, among those that have rows."""
        return max(float(self.repeats.sum()) - len(np.unique(self.strata)), 1.0)

    def contrasts(self, totals: Floats) -> Floats:
        """Deviations from a stratum's mean are correlated, and the two of a pair are the same.

        So a Householder reflection turns its n totals into n - 1 uncorrelated contrasts.
        """
        columns = np.arange(len(totals) + 1)
        sums = (scipy.sparse.csc_array((self.repeats, self.strata, columns)) @ totals)[self.strata]
        n, present = self._drawn[:, None], self.present[:, None]
        centres = np.where(
            self._is_complete[:, None],
            (sums + np.sqrt(n) * totals[self._firsts]) / (n + np.sqrt(n)),
            sums / present * (1 - np.sqrt(1 - present / n)),
        )
        return (totals - centres) * np.sqrt(n / np.maximum(n - 1, 1)) * (self.counts > 0)[:, None]

    def exchangeable(self, totals: Floats) -> tuple[Floats, Floats]:
        """Terms with the same sum and variance, as of a sample without strata; and their counts.

        It is the reflection back, from all the contrasts and the sum. Random signs on these terms
        allow for the few degrees of freedom, as Student's t does.
        """
        m = self.counts.sum() + 1
        contrasts, mean = self.contrasts(totals) * np.sqrt(1 - 1 / m), self.repeats @ totals / m
        excess = self.counts @ contrasts / np.sqrt(m)
        terms = (contrasts + mean - excess / (np.sqrt(m) + 1)) * (self.counts > 0)[:, None]
        return np.vstack([terms, mean - excess]), np.append(self.counts, 1)

    def exchangeable_leverages(self, leverages: Floats) -> Floats:
        """From those of the units. A stratum's first has a share of 1 / n in each contrast."""
        mixed = leverages + (leverages[self._firsts] - leverages) * self._is_complete / self._drawn
        return np.append(mixed, np.average(leverages, weights=self.repeats))
