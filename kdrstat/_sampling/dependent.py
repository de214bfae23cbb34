"""Rows that were drawn with unequal chances, in clusters, or as a series."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints, label_sums
from kdrstat._runtime.caching import cached_property
from kdrstat._sampling.design import N_FOLDS, Draw, Residualizer, SamplingDesign
from kdrstat._sampling.independent import Independent
from kdrstat.exceptions import KdrstatError

# Beyond so many entries of a rows x clusters matrix, no cluster has much leverage.
_MOST_ENTRIES = 2**23


@dataclass(frozen=True)
class Weighted(SamplingDesign):
    """Independent draws with sampling weights.

    The weights sum to the effective size, so that a likelihood is no surer than the design allows.
    """

    rows: Independent
    scales: Floats  # the sampling weights, which times the counts sum to Kish's effective size
    design_effect: float  # of the dependence among the rows, in the whole table
    n_outside: float = field(default=0.0, kw_only=True)  # units that were drawn and have no rows

    is_exchangeable = False

    @cached_property
    def _factors(self) -> Floats:
        # A subsample keeps fewer rows of each cluster, so its design effect is smaller.
        return self.scales / (1 + (self.design_effect - 1) * self.rows.share)

    @cached_property
    def weights(self) -> Floats:
        return self.rows.weights * self._factors

    @property
    def copies(self) -> Floats:
        return self.rows.counts

    @property
    def replicates(self) -> Floats:
        return self.rows.replicates

    @property
    def is_subsample(self) -> bool:
        return self.rows.is_subsample

    @property
    def n_rows(self) -> float:
        return self.rows.size

    @property
    def effective_size(self) -> float:
        return self.size

    @property
    def rowwise(self) -> SamplingDesign:
        return Weighted(self.rows, self.scales, self.design_effect)

    def take(self, rows: Ints) -> Self:
        return replace(self, rows=self.rows.take(rows), scales=self.scales[rows])

    def _over(self, draw: Draw) -> Draw:
        assert isinstance(draw.design, Independent)
        return Draw(draw.rows, replace(self.take(draw.rows), rows=draw.design))

    def subsample(self, n_rows: int, misfits: Floats | None = None) -> Draw | None:
        return (draw := self.rows.subsample(n_rows, misfits)) and self._over(draw)

    def validation_sample(self, n_rows: int | None) -> Draw | None:
        return (draw := self.rows.validation_sample(n_rows)) and self._over(draw)

    def tuning_sample(self, n_rows: int) -> Draw | None:
        return (draw := self.rows.tuning_sample(n_rows)) and self._over(draw)

    def as_whole_table(self) -> Self:
        return replace(self, rows=self.rows.as_whole_table())

    def folds(self, rng: np.random.Generator, n_folds: int = N_FOLDS) -> Ints:
        return self.rows.folds(rng, n_folds)

    def resample(self, rng: np.random.Generator) -> Draw:
        # Weighted shares of the classes vary from sample to sample, so they are not held fixed.
        pooled = replace(self.rows, strata=np.zeros_like(self.rows.strata))
        return self._over(pooled.resample(rng))

    def table_resample(self, rng: np.random.Generator) -> Draw:
        return self._over(self.rows.table_resample(rng))

    def permutation(self, rng: np.random.Generator) -> Ints:
        return self.rows.permutation(rng)

    def permutations_within(self, strata: Ints, count: int, rng: np.random.Generator) -> Ints:
        return self.rows.permutations_within(strata, count, rng)

    def units(self, values: Floats) -> tuple[Floats, Floats]:
        return self.rows.units(values * self._factors[:, None])

    @property
    def bessel(self) -> float:
        n_drawn = self.sampled_units(np.arange(len(self.scales)))[1].sum() + self.n_outside
        return float(n_drawn / max(n_drawn - 1, 1))

    def row_leverages(self, leverages: Floats) -> Floats:
        return self.rows.row_leverages(leverages)


@dataclass(frozen=True)
class Clustered(Weighted):
    """Clusters are independent of each other, and the rows within one need not be."""

    clusters: Ints

    def take(self, rows: Ints) -> Self:
        return replace(super().take(rows), clusters=self.clusters[rows])

    @property
    def replicates(self) -> Floats:
        """A row's copies share its cluster, so they are not independent."""
        return np.ones(len(self.clusters))

    @cached_property
    def _codes(self) -> Ints:
        return np.unique(self.clusters, return_inverse=True)[1]

    @cached_property
    def n_clusters(self) -> int:
        return int(self._codes.max()) + 1

    @property
    def n_units(self) -> float:
        return self.n_clusters

    def _sums(self, values: Floats) -> Floats:
        return label_sums(self._codes, self.weights, values)

    def _require_folds(self) -> None:
        if self.n_clusters < N_FOLDS:
            raise KdrstatError(
                f"Cross-validation needs at least {N_FOLDS} clusters, and there are "
                f"{self.n_clusters}. Give d yourself, with sparse=False."
            )

    def folds(self, rng: np.random.Generator, n_folds: int = N_FOLDS) -> Ints:
        self._require_folds()
        return rng.permutation(self.n_clusters)[self._codes] % n_folds

    def _multiples(self, rng: np.random.Generator) -> Ints | Floats:
        """With one draw fewer than there are clusters, the variance is unbiased (Rao and Wu)."""
        count = self.n_clusters
        return rng.multinomial(max(count - 1, 1), np.full(count, 1 / count))[self._codes]

    def resample(self, rng: np.random.Generator) -> Draw:
        return self._over(self.rows.with_counts(self.rows.counts * self._multiples(rng)))

    def table_resample(self, rng: np.random.Generator) -> Draw:
        whole = self.as_whole_table()
        changes = (self._multiples(rng) - 1) * np.sqrt(self.size / whole.size)
        return whole._over(whole.rows.with_counts(whole.rows.counts * (1 + changes).clip(0)))

    def units(self, values: Floats) -> tuple[Floats, Floats]:
        return self._sums(values), np.ones(self.n_clusters)

    def sampled_units(self, subjects: Ints) -> tuple[Ints, Floats]:
        return self._codes, np.ones(self.n_clusters)

    def process_variances(self, influences: Floats) -> Floats:
        return super().process_variances(influences) * self.n_clusters / max(self.n_clusters - 1, 1)

    def unit_leverages(
        self, leverages: Floats, along: Floats | None = None, residualize: Residualizer = None
    ) -> Floats:
        n, count = len(leverages), self.n_clusters
        if along is None or residualize is None or n * count > _MOST_ENTRIES:
            sizes, total = self._sums(np.column_stack([np.ones(n), leverages])).T
            return 1 - (1 - total / sizes) * (
                1 - (sizes - sizes / np.bincount(self._codes)) / self.size
            )
        parts = along[:, None] * (self._codes[:, None] == np.arange(count))
        return 1 - self.weights @ (parts * residualize(parts)) / (self.weights @ parts**2 + 1e-300)

    def design_effects(self, influences: Floats) -> Floats:
        independent = self.rowwise.process_variances(influences)
        return self.process_variances(influences) / (independent + 1e-300)


@dataclass(frozen=True)
class Series(Clustered):
    """A series, whose clusters are long and so nearly independent blocks of consecutive rows."""

    times: Ints  # each row's place in the series
    block_length: int

    def take(self, rows: Ints) -> Self:
        return replace(super().take(rows), times=self.times[rows])

    def folds(self, rng: np.random.Generator, n_folds: int = N_FOLDS) -> Ints:
        return np.argsort(np.argsort(self.times, kind="stable")) * n_folds // len(self.times)

    def training(self, held: np.ndarray) -> np.ndarray:
        """A gap of half a block keeps the held rows' neighbours out."""
        gap, times = self.block_length // 2, self.times[held]
        return (self.times < times.min() - gap) | (self.times > times.max() + gap)


def weighted(design: SamplingDesign, factors: Floats) -> Weighted:
    if isinstance(design, Weighted):
        return replace(design, scales=design.scales * factors)
    assert isinstance(design, Independent)
    return Weighted(design, factors, 1.0)
