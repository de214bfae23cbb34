"""The sampled units, and the independent terms that their totals give a variance."""

from dataclasses import dataclass

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints, label_sums
from kdrstat._runtime.caching import cached_property


@dataclass(frozen=True)
class Units:
    """Units drawn independently from one population. Each centred total is one variance term."""

    labels: Ints  # of each row
    repeats: Floats  # how often each unit occurs

    @property
    def parts(self) -> Ints:
        """For each row, the total that it adds to. That is its unit's, if there is one stage."""
        return self.labels

    @property
    def first_stage(self) -> "Units":
        """The units of a test. Their terms come first among the `contrasts`."""
        return self

    def totals(self, values: Floats) -> Floats:
        """Of the values (n, k), in each part of one occurrence of a unit."""
        return label_sums(self.parts, 1 / self.repeats[self.labels], values)

    @property
    def stratum_codes(self) -> Ints | None:
        return None

    def contrasts(self, totals: Floats) -> Floats:
        """From totals (parts, k), terms whose squares, `counts` times each, sum to a variance."""
        return totals

    @property
    def counts(self) -> Floats:
        return self.repeats

    @property
    def corrections(self) -> Floats:
        """The finite population correction of each term's square."""
        return np.ones(len(self.repeats))

    @property
    def freedom(self) -> float:
        return float(self.repeats.sum() - 1)


@dataclass(frozen=True)
class StratifiedUnits(Units):
    """A fixed number of units was drawn in each stratum, so only variation within strata counts.

    The squared contrasts of a stratum sum to n / (n - 1) times the squared deviations of its n
    totals from their mean. A unit that has no rows, as outside a domain, has a total of 0.
    """

    strata: Ints  # of each unit
    sizes: Floats  # of each stratum: how many units were drawn
    fractions: Floats  # of each stratum: their share of its population

    @property
    def stratum_codes(self) -> Ints:
        return self.strata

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
        """How often each term occurs. A stratum whose units all have rows loses one to its mean."""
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
        """Uncorrelated contrasts of the totals (units, k) within each stratum.

        Deviations from a stratum's mean are correlated, and with two units they are equal in size.
        So a Householder reflection turns the stratum's n totals into n - 1 contrasts.
        """
        sums = label_sums(self.strata, self.repeats, totals)[self.strata]
        n, present = self._drawn[:, None], self.present[:, None]
        centres = np.where(
            self._is_complete[:, None],
            (sums + np.sqrt(n) * totals[self._firsts]) / (n + np.sqrt(n)),
            sums / present * (1 - np.sqrt(1 - present / n)),
        )
        return (totals - centres) * np.sqrt(n / np.maximum(n - 1, 1)) * (self.counts > 0)[:, None]

    def exchangeable(self, totals: Floats) -> tuple[Floats, Floats]:
        """Terms with the same sum and variance, as of a sample without strata; and their counts.

        They are the inverse reflection of all the contrasts and the sum. Random signs on them
        allow for the few degrees of freedom, as Student's t does.
        """
        m = self.counts.sum() + 1
        contrasts, mean = self.contrasts(totals) * np.sqrt(1 - 1 / m), self.repeats @ totals / m
        excess = self.counts @ contrasts / np.sqrt(m)
        terms = (contrasts + mean - excess / (np.sqrt(m) + 1)) * (self.counts > 0)[:, None]
        return np.vstack([terms, mean - excess]), np.append(self.counts, 1)

    def exchangeable_leverages(self, leverages: Floats) -> Floats:
        """The leverages of the `exchangeable` terms, from those of the units.

        A stratum's first unit has a share of 1 / n in each of its contrasts.
        """
        mixed = leverages + (leverages[self._firsts] - leverages) * self._is_complete / self._drawn
        return np.append(mixed, np.average(leverages, weights=self.repeats))

    def resampled_changes(self, rng: np.random.Generator) -> Floats:
        """The relative change in each unit's weight, when n - 1 of a stratum's n are drawn.

        A total then has the variance of draws with replacement (Rao and Wu).
        """
        changes, order = np.zeros(len(self.strata)), np.argsort(self.strata, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(self.strata[order])) + 1):
            repeats = self.repeats[own]
            if (n := max(self.sizes[self.strata[own[0]]], repeats.sum())) >= 2:
                # The last cell is of the units without rows.
                drawn = rng.multinomial(int(n) - 1, np.append(repeats / n, 0))[:-1]
                changes[own] = drawn / repeats * n / (int(n) - 1) - 1
        return changes


@dataclass(frozen=True)
class TwoStageUnits(Units):
    """Clusters were drawn in each stratum, and then rows in each of those clusters.

    With sampling fractions f and g at the two stages, the variance is 1 - f times that between the
    clusters' totals, plus f (1 - g) times that between the rows within each cluster.
    """

    first: StratifiedUnits
    second: StratifiedUnits  # the rows, whose strata are the first stage's units

    @property
    def parts(self) -> Ints:
        return self.second.labels

    @property
    def first_stage(self) -> Units:
        return self.first

    def contrasts(self, totals: Floats) -> Floats:
        """The totals are each row's part in one occurrence of its unit."""
        sums = label_sums(self.labels, np.ones(len(totals)), totals)
        within = self.second.contrasts(totals / self.second.repeats[:, None])
        return np.vstack([self.first.contrasts(sums), within])

    @property
    def counts(self) -> Floats:
        return np.append(self.first.counts, self.second.counts)

    @property
    def second_corrections(self) -> Floats:
        """For each row, f (1 - g)."""
        return (1 - self.first.corrections[self.labels]) * self.second.corrections

    @property
    def corrections(self) -> Floats:
        return np.append(self.first.corrections, self.second_corrections)

    @cached_property
    def freedom(self) -> float:
        """Units less strata. Where every cluster was taken, it is rows less clusters instead."""
        is_drawn = self.first.corrections > 0
        between = self.repeats[is_drawn].sum() - len(np.unique(self.first.strata[is_drawn]))
        is_within = ~is_drawn[self.labels] & (self.second.corrections > 0)
        within = self.second.repeats[is_within].sum() - len(np.unique(self.labels[is_within]))
        return max(float(between + within), 1.0)
