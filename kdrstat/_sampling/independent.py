"""Independent rows, each of which may stand for several copies of itself."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._row_caps import EXPANDED_ROWS
from kdrstat._runtime.caching import cached_property
from kdrstat._sampling.design import N_FOLDS, Draw, SamplingDesign
from kdrstat.exceptions import KdrstatError

LEAST_FOLDED_ROWS = 10
# A subsample is taken only if it saves a third of the rows, and none is smaller than this.
_WORTHWHILE_RATIO, SMALLEST_SUBSAMPLE = 1.5, 400
# Of a rare level or class, a subsample keeps this many rows if it has the room; a large one keeps
# this share of its size, since rare events hold nearly all that such a table knows.
_RARE_ROWS, RARE_SHARE = 100, 0.05
# A subsample may grow by this share for badly fitted rows, such as those near a rare class.
_MISFIT_SHARE = 0.25
# The usual mark of a high leverage, as a multiple of the mean one.
ORDINARY_LEVERAGE = 3.0


def _systematic(expected: Floats) -> Floats:
    """How often systematic sampling, with a fixed start, draws rows with these expected counts."""
    return np.diff(np.floor(np.cumsum(expected) + 0.5 + 1e-6), prepend=0)


@dataclass(frozen=True)
class Independent(SamplingDesign):
    counts: Floats  # the copies of each row, every one an observation
    strata: Ints  # classes and groups, whose sizes folds and resamples keep
    rarity: Floats  # each row's leverage beyond the ordinary: 1 / k for one of k like it
    is_tabulated: bool  # the copies are independent, as in a table of counts
    corrections: Floats  # the factors that undo unequal chances of entering a subsample
    observed: Floats  # the `replicates`: counts that neither tuning nor resampling changes
    share: float = 1.0  # of the table's size

    @classmethod
    def of(cls, counts: Floats) -> Self:
        """The design with these counts, no strata, and no row taken as rare."""
        n = len(counts)
        return cls(counts, np.zeros(n, dtype=np.intp), np.zeros(n), False, np.ones(n), counts)

    @cached_property
    def weights(self) -> Floats:
        return self.counts * self.corrections

    @property
    def copies(self) -> Floats:
        return self.counts

    @property
    def replicates(self) -> Floats:
        return self.observed

    @property
    def is_subsample(self) -> bool:
        return self.share < 1

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            counts=self.counts[rows],
            strata=self.strata[rows],
            rarity=self.rarity[rows],
            corrections=self.corrections[rows],
            observed=self.observed[rows],
        )

    def with_counts(self, counts: Floats) -> Draw:
        rows = np.flatnonzero(counts)
        return Draw(rows, replace(self.take(rows), counts=counts[rows]))

    def favouring(self, scales: Floats) -> Self:
        """The design with rows of large sampling weight marked as rare, so subsamples keep them."""
        shares = self.counts * scales**2 / (self.counts @ scales**2)
        excess = shares - ORDINARY_LEVERAGE * self.counts / self.counts.sum()
        return replace(self, rarity=np.maximum(self.rarity, excess))

    def _chances(self, share: float, rarity: Floats, n_rows: int) -> Floats:
        # The rarities sum to the number of rare kinds, so the top-up at most doubles the rows.
        kept = min(max(_RARE_ROWS, RARE_SHARE * n_rows), n_rows / max(self.rarity.sum(), 1))
        return np.clip(kept * rarity, share, 1)

    def _thinned(self, rows: Ints, chances: Floats, share: float) -> Self:
        part = self.take(rows)
        return replace(
            part,
            rarity=part.rarity / chances[rows],
            corrections=part.corrections * (share / chances[rows]),
            share=self.share * share,
        )

    def subsample(self, n_rows: int, misfits: Floats | None = None) -> Draw | None:
        if len(self.counts) <= _WORTHWHILE_RATIO * n_rows:
            return None
        share = n_rows / len(self.counts)
        chances = self._chances(share, self.rarity, n_rows)
        if misfits is not None:
            misfits = self.weights * misfits + 1e-300
            chances = np.clip(_MISFIT_SHARE * n_rows * misfits / misfits.sum(), chances, 1)
        rows = np.flatnonzero(_systematic(chances))
        return Draw(rows, self._thinned(rows, chances, share))

    def validation_sample(self, n_rows: int | None) -> Draw | None:
        """A row's copies stay together, unless they are the cell of a table of counts."""
        if not self.is_tabulated or (self.counts == 1).all():
            return self.subsample(n_rows) if n_rows else None
        total, wanted = self.counts.sum(), n_rows or max(EXPANDED_ROWS, len(self.counts))
        share = 1.0 if total <= _WORTHWHILE_RATIO * wanted else wanted / total
        chances = self._chances(share, self.rarity / self.counts, wanted)
        if not n_rows:
            chances = np.maximum(chances, 1 / self.counts)
        expected = chances * self.counts
        copies = _systematic(expected).astype(np.intp)
        rows = np.repeat(np.arange(len(copies)), copies)
        part = self._thinned(rows, chances, share)
        # A kept copy stands for 1 / chance of them, less the noise of rounding its cell's count.
        observed = expected / (expected * chances + (expected % 1) * (1 - expected % 1))
        ones, rarity = np.ones(len(rows)), part.rarity / part.counts
        return Draw(rows, replace(part, counts=ones, rarity=rarity, observed=observed[rows]))

    def tuning_sample(self, n_rows: int) -> Draw | None:
        """One copy of each row, since copies agree perfectly and would pass for a lack of noise."""
        draw = self.validation_sample(n_rows)
        rows, part = draw or (np.arange(len(self.counts)), self)
        assert isinstance(part, Independent)
        if (part.counts == 1).all():
            return draw
        # Kish's effective size, over the total.
        ratio = part.size / float(part.weights @ part.counts)
        single = replace(
            part,
            counts=np.ones(len(rows)),
            corrections=part.weights * ratio,
            share=part.share * ratio,
        )
        return Draw(rows, single)

    def as_whole_table(self) -> Self:
        ones = np.ones(len(self.counts))
        return replace(self, counts=self.weights / self.share, corrections=ones, share=1.0)

    def folds(self, rng: np.random.Generator, n_folds: int = N_FOLDS) -> Ints:
        n = len(self.counts)
        if n < LEAST_FOLDED_ROWS:
            raise KdrstatError(
                f"Cross-validation needs at least {LEAST_FOLDED_ROWS} distinct rows, and there "
                f"are {n}. Give d yourself."
            )
        folds = np.empty(n, dtype=np.intp)
        folds[np.lexsort([rng.random(n), self.strata])] = np.arange(n) % n_folds
        return folds

    def _drawn_counts(self, rng: np.random.Generator) -> Floats:
        drawn = np.zeros(len(self.counts))
        for stratum in np.flatnonzero(np.bincount(self.strata)):
            rows = self.strata == stratum
            total = self.counts[rows].sum()
            drawn[rows] = rng.multinomial(max(round(total), 1), self.counts[rows] / total)
        return drawn

    def resample(self, rng: np.random.Generator) -> Draw:
        return self.with_counts(self._drawn_counts(rng))

    def table_resample(self, rng: np.random.Generator) -> Draw:
        """If a row stands for k rows of the table, its bootstrap change is divided by sqrt(k)."""
        whole = self.as_whole_table()
        changes = (self._drawn_counts(rng) / self.counts - 1) * np.sqrt(self.counts / whole.counts)
        return whole.with_counts(whole.counts * np.where(changes > 1e-9 - 1, 1 + changes, 0))

    def permutation(self, rng: np.random.Generator) -> Ints:
        return rng.permutation(len(self.counts))

    def units(self, values: Floats) -> tuple[Floats, Floats]:
        return values * self.corrections[:, None], self.counts

    def row_leverages(self, leverages: Floats) -> Floats:
        return leverages / np.maximum(self.counts, 1)

    def permutations_within(self, strata: Ints, count: int, rng: np.random.Generator) -> Ints:
        orders = np.empty((count, len(strata)), dtype=np.intp)
        shuffled = np.argsort(strata + rng.random(orders.shape), axis=1)
        orders[:, np.argsort(strata, kind="stable")] = shuffled
        return orders
