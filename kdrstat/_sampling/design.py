"""How the rows were sampled: the one source of subsamples, folds, resamples and variances."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, NamedTuple, Self

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._sampling.units import Units

N_FOLDS = 5
Residualizer = Callable[[Floats], Floats] | None


class Draw(NamedTuple):
    """Some of the rows, and the design that they have as a sample of their own."""

    rows: Ints
    design: "SamplingDesign"


class SamplingDesign(ABC):
    # Whether every order of the rows is as likely, as permutations and classical tests assume.
    is_exchangeable: ClassVar[bool] = True

    @property
    @abstractmethod
    def weights(self) -> Floats:
        """What each row counts for in a sum over the sample."""

    @property
    @abstractmethod
    def copies(self) -> Floats:
        """How often each row was observed."""

    @property
    @abstractmethod
    def replicates(self) -> Floats:
        """How many independent observations of the table each row stands for in a test.

        A tuning sample keeps this number, though it has only one copy of the row.
        """

    @property
    @abstractmethod
    def is_subsample(self) -> bool:
        """Whether rows of the table were left out for speed."""

    @abstractmethod
    def take(self, rows: Ints) -> Self:
        """The design of these rows, each with the weight that it has here."""

    @abstractmethod
    def subsample(self, n_rows: int, misfits: Floats | None = None) -> Draw | None:
        """A sample of about `n_rows` rows plus the rare ones, weighted by inverse chances.

        None if that would be most of the table. Rows with large `misfits` count as rare.
        """

    @abstractmethod
    def validation_sample(self, n_rows: int | None) -> Draw | None:
        """A subsample that keeps duplicated records together, so that folds cannot split them.

        Without `n_rows`, it has every distinct row at least once.
        """

    @abstractmethod
    def tuning_sample(self, n_rows: int) -> Draw | None:
        """A validation sample whose weights sum to Kish's size, with duplicates as one row."""

    @abstractmethod
    def as_whole_table(self) -> Self:
        """The design under which a subsample has the size and variances of the whole table."""

    @abstractmethod
    def folds(self, rng: np.random.Generator, n_folds: int = N_FOLDS) -> Ints:
        """For each row, its fold."""

    @abstractmethod
    def resample(self, rng: np.random.Generator) -> Draw:
        """A bootstrap sample. Its sums vary about this sample's as those do about their means."""

    @abstractmethod
    def table_resample(self, rng: np.random.Generator) -> Draw:
        """From a subsample, a stand-in for a bootstrap sample of the whole table."""

    @abstractmethod
    def permutation(self, rng: np.random.Generator) -> Ints:
        """An order of the rows, which is as likely as their own if they are exchangeable."""

    @abstractmethod
    def units(self, values: Floats) -> tuple[Floats, Floats]:
        """`weights @ values` as independent terms (m, k), and how often each occurs (m,)."""

    def sampled_units(self, subjects: Ints) -> tuple[Ints, Floats]:
        """Each row's independent unit, and how often each unit occurs. Rows can share a subject."""
        _, first, labels = np.unique(subjects, return_index=True, return_inverse=True)
        return labels, self.copies[first]

    def variance_units(self, subjects: Ints) -> Units:
        """The `sampled_units`, with the rule that turns their totals into a variance."""
        return Units(*self.sampled_units(subjects))

    @abstractmethod
    def row_leverages(self, leverages: Floats) -> Floats:
        """The leverage of one copy of each row, from that of the row with all its weight."""

    def unit_leverages(
        self, leverages: Floats, along: Floats | None = None, residualize: Residualizer = None
    ) -> Floats:
        """The share of each unit's variance that a fit takes from its residuals times `along`."""
        return self.row_leverages(leverages)

    def design_effects(self, influences: Floats) -> Floats:
        """The variance of each column's sum, over what it would be if the rows were independent."""
        return np.ones(influences.shape[1])

    def training(self, held: np.ndarray) -> np.ndarray:
        """The rows to fit when a fold is held out."""
        return ~held

    @property
    def rowwise(self) -> "SamplingDesign":
        """The design with the same weights, but with the rows taken as independent."""
        return self

    @property
    def n_rows(self) -> float:
        """The number of rows, counting their copies."""
        return self.size

    @property
    def n_units(self) -> float:
        """The number of independent units on which a variance rests."""
        return self.effective_size

    @property
    def freedom(self) -> float:
        """The most degrees of freedom that a variance can have."""
        return self.n_units - 1

    @property
    def finite_correction(self) -> float:
        """The finite population correction: roughly the factor 1 - n/N on a variance."""
        return 1.0

    @property
    def size(self) -> float:
        return float(self.weights.sum())

    @property
    def effective_size(self) -> float:
        """How many independent rows of equal weight would give a mean as precisely."""
        return self.size**2 / float(self.process_variances(np.ones((len(self.weights), 1)))[0])

    @property
    def bessel(self) -> float:
        """The factor n / (n - 1) that a survey's variance has, beyond those of any strata."""
        return 1.0

    def variances(self, influences: Floats) -> Floats:
        """The variance of each column of `weights @ influences`, for influences with mean 0."""
        units = self.variance_units(np.arange(len(influences)))
        totals = units.totals(influences * self.weights[:, None])
        return self.bessel * (units.counts * units.corrections) @ units.contrasts(totals) ** 2

    def process_variances(self, influences: Floats) -> Floats:
        """The superpopulation variances, for tuning and tests: no finite population correction."""
        terms, counts = self.units(influences)
        return counts @ terms**2

    def mean_and_error(self, values: Floats) -> tuple[Floats, Floats]:
        """The mean of each column, and its standard error."""
        means, size = self.weights @ values / self.size, self.effective_size
        variances = self.process_variances(values - means)
        return means, np.sqrt(variances * size / max(size - 1, 1)) / self.size

    @abstractmethod
    def permutations_within(self, strata: Ints, count: int, rng: np.random.Generator) -> Ints:
        """(count, n) orders of the rows, as from `permutation`, that keep each in its stratum."""
