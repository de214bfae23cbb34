"""Which columns belong together, and a common scale on which their coding does not matter."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kdrstat._data.spectral_basis import MOST_REGIONS, N_WIDTHS, bumps_for, regions_of
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.moments import mean
from kdrstat._numerics.whitening import column_scales
from kdrstat._runtime.caching import cached_property

# A term has a prior variance for its linear part and one for its cosines. A spectrum has one for
# each width in each region. The variances of one kind are drawn from one law.
LINEAR, COSINES = 0, 1
PRIOR_KINDS = np.r_[LINEAR, COSINES, 2 + np.arange(N_WIDTHS).repeat(MOST_REGIONS)]


class TermBlock(NamedTuple):
    """A term whose columns are `scaled[:, sources] @ matrix` on the common scale."""

    columns: Ints
    sources: Ints
    matrix: Floats
    filled: Ints | slice = slice(None)  # those of the columns that it fills; the others are 0


@dataclass(frozen=True)
class Standardization:
    centre: Floats
    scales: Floats
    blocks: list[TermBlock]

    def __call__(self, x: Floats) -> Floats:
        scaled = (x - self.centre) / self.scales
        values = [scaled[:, block.sources] @ block.matrix for block in self.blocks]
        for block, value in zip(self.blocks, values, strict=True):
            scaled[:, block.columns] = 0
            scaled[:, block.columns[block.filled]] = value
        return scaled

    def loadings(self, standardized: Floats) -> Floats:
        """The loadings on the predictors that give the same scores as these standardised ones."""
        loadings = standardized.copy()
        for block in self.blocks:
            loadings[block.columns] = 0
        for block in self.blocks:
            loadings[block.sources] += block.matrix @ standardized[block.columns[block.filled]]
        return loadings / self.scales[:, None]

    def standardized(self, loadings: Floats) -> Floats:
        """The inverse of `loadings`. Interactions come first, since they draw on their margins."""
        left = loadings * np.where(np.isfinite(self.scales), self.scales, 0)[:, None]
        for columns, sources, matrix, filled in sorted(
            self.blocks, key=lambda block: -len(block.sources)
        ):
            own = np.linalg.lstsq(matrix[-len(columns) :], left[columns])[0]
            left[sources] -= matrix @ own
            left[columns] = 0
            left[columns[filled]] = own
        return left


def _spectrum_block(columns: Ints, channels: Floats) -> TermBlock:
    """The bumps of one width and region get a mean variance of 1. The channels are centred, and
    weighted so that their squares sum to their variances."""
    bumps = bumps_for(len(columns))
    cells = np.unique(MOST_REGIONS * bumps.widths + bumps.regions, return_inverse=True)[1]
    squares = ((channels @ bumps.values) ** 2).sum(axis=0)
    variances = np.bincount(cells, squares) / np.bincount(cells)
    spreads = np.sqrt(np.where(variances > 1e-20 * variances.max(), variances, np.inf))
    return TermBlock(columns, columns, bumps.values / spreads[cells], bumps.places)


@dataclass(frozen=True)
class Terms:
    columns: list[Ints]  # of each term
    margins: list[list[int]]  # the terms that it contains, as a:b does a and b
    curves: list[int] = field(default_factory=list)  # terms of one number and then its cosines
    spectra: list[int] = field(default_factory=list)  # terms of ordered channels

    @classmethod
    def single_columns(cls, p: int) -> "Terms":
        return cls(list(np.arange(p)[:, None]), [[]] * p)

    @cached_property
    def sizes(self) -> Ints:
        return np.array([len(own) for own in self.columns])

    @cached_property
    def of_column(self) -> Ints:
        terms = np.repeat(np.arange(len(self.columns)), self.sizes)
        return terms[np.argsort(np.concatenate(self.columns))]

    @cached_property
    def are_cosines(self) -> np.ndarray:
        """Marks the columns that are cosines of a curve."""
        marks = np.zeros(len(self.of_column), dtype=bool)
        for j in self.curves:
            marks[self.columns[j][1:]] = True
        return marks

    @cached_property
    def are_channels(self) -> np.ndarray:
        return np.isin(self.of_column, self.spectra)

    @cached_property
    def _slots(self) -> Ints:
        """Which of its term's prior variances each standardised column has."""
        slots = self.are_cosines.astype(np.intp)
        for own in (self.columns[j] for j in self.spectra):
            bumps = bumps_for(len(own))
            slots[own[bumps.places]] = 2 + MOST_REGIONS * bumps.widths + bumps.regions
        return slots

    @property
    def are_bumps(self) -> np.ndarray:
        """Marks the standardised columns that are bumps of a spectrum."""
        return self._slots > COSINES

    @property
    def are_empty(self) -> np.ndarray:
        """Marks the standardised columns of 0, since a spectrum has fewer bumps than channels."""
        return self.are_channels & ~self.are_bumps

    def regions(self, spectrum: int) -> list[Ints]:
        """The columns of each region: its channels, and on the common scale its bumps."""
        own = self.columns[spectrum]
        return [own[each] for each in regions_of(len(own))] if len(own) else []

    @property
    def linear_columns(self) -> Ints:
        return np.flatnonzero(~(self.are_cosines | self.are_empty))

    @property
    def n_linear(self) -> int:
        """The number of columns, with a curve counted as one and a spectrum by its bumps."""
        return len(self.linear_columns)

    @property
    def rank_columns(self) -> Ints:
        """The linear columns, with a curve's replaced by its first cosine: monotone and bounded."""
        columns = np.arange(len(self.of_column))
        for own in (self.columns[j] for j in self.curves):
            columns[own[0]] = own[:2][-1]
        return columns[self.linear_columns]

    @property
    def prior_shape(self) -> tuple[int, int]:
        """Of an array with the prior variances of each term."""
        return len(self.columns), len(PRIOR_KINDS) if self.spectra else 2

    @cached_property
    def priors(self) -> Ints:
        """Each column's flat position in such an array."""
        return self.prior_shape[1] * self.of_column + self._slots

    def mean_variances(self, variances: Floats) -> Floats:
        """For each of a term's prior variances, the mean over the columns of its kind.

        If a kind has no positive variance, the mean over all the columns stands in for it.
        """
        each, kinds = (own[~self.are_empty] for own in (variances.take(self.priors), self._slots))
        by_kind = (each[PRIOR_KINDS[kinds] == k] for k in range(PRIOR_KINDS[-1] + 1))
        means = np.array([own.mean() if own.any() else each.mean() for own in by_kind])
        return means[PRIOR_KINDS[: variances.shape[1]]]

    def columns_of(self, terms: Sequence[int] | Ints) -> Ints:
        return np.concatenate([np.empty(0, dtype=np.intp), *(self.columns[j] for j in terms)])

    def with_margins(self, terms: Ints) -> Ints:
        """These terms and their margins, sorted. An interaction alone depends on the coding."""
        return np.unique([*terms, *(m for j in terms for m in self.margins[j])]).astype(np.intp)

    def subset(self, terms: Ints) -> "Terms":
        """The terms of the matrix that has only the columns `columns_of(terms)`."""
        place = {term: j for j, term in enumerate(terms)}
        columns = np.split(np.arange(self.sizes[terms].sum()), np.cumsum(self.sizes[terms])[:-1])
        margins = [[place[m] for m in self.margins[j] if m in place] for j in terms]
        marked = ([place[j] for j in each if j in place] for each in (self.curves, self.spectra))
        return Terms(columns, margins, *marked)

    def linear(self) -> "Terms":
        """The terms of the matrix without its cosines."""
        places = np.cumsum(~self.are_cosines) - 1
        columns = [places[own[~self.are_cosines[own]]] for own in self.columns]
        return Terms(columns, self.margins, [], self.spectra)

    def standardization(self, x: Floats, weights: Floats) -> Standardization:
        """Each term, less what its margins predict, gets uncorrelated columns of variance 1.

        Another baseline level or origin then only rotates a term's columns. Cosines keep their
        scale, which is their prior. A spectrum's columns are its sums over the bumps.
        """
        centre, scales, blocks = mean(x, weights), column_scales(x, weights), []
        roots = np.sqrt(weights / weights.sum())[:, None]
        scales[self.are_cosines & np.isfinite(scales)] = 1
        scales[self.are_channels] = 1
        for own in (self.columns[j] for j in self.spectra if self.sizes[j]):
            blocks.append(_spectrum_block(own, (x[:, own] - centre[own]) * roots))
        for own, contained in zip(self.columns, self.margins, strict=True):
            own = own[~(self.are_cosines[own] | self.are_channels[own])]
            if len(own) and len(own) + len(contained) > 1:
                margins = self.columns_of(contained)
                margins = margins[~self.are_cosines[margins]]
                sources = np.append(margins, own)
                scaled = (x[:, sources] - centre[sources]) / scales[sources] * roots
                lower, higher = np.hsplit(scaled, [len(margins)])
                fitted = np.linalg.lstsq(lower, higher, rcond=1e-7)[0]
                beyond = np.vstack([-fitted, np.eye(len(own))])
                variances, axes = np.linalg.eigh((left := scaled @ beyond).T @ left)
                spreads = np.sqrt(np.where(variances > 1e-12, variances, np.inf))
                blocks.append(TermBlock(own, sources, beyond @ axes / spreads))
        return Standardization(centre, scales, blocks)
