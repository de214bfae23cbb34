"""Which columns belong together, and a common scale on which their coding does not matter."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.moments import mean
from kdrstat._numerics.whitening import column_scales


class TermBlock(NamedTuple):
    """A term whose columns are `scaled[:, sources] @ matrix` on the common scale."""

    columns: Ints
    sources: Ints
    matrix: Floats


@dataclass(frozen=True)
class Standardization:
    centre: Floats
    scales: Floats
    blocks: list[TermBlock]

    def __call__(self, x: Floats) -> Floats:
        scaled = (x - self.centre) / self.scales
        values = [scaled[:, block.sources] @ block.matrix for block in self.blocks]
        for block, value in zip(self.blocks, values, strict=True):
            scaled[:, block.columns] = value
        return scaled

    def loadings(self, standardized: Floats) -> Floats:
        """The loadings on the predictors that give the same scores as these standardised ones."""
        loadings = standardized.copy()
        for block in self.blocks:
            loadings[block.columns] = 0
        for block in self.blocks:
            loadings[block.sources] += block.matrix @ standardized[block.columns]
        return loadings / self.scales[:, None]

    def standardized(self, loadings: Floats) -> Floats:
        """The inverse of `loadings`. Interactions come first, since they draw on their margins."""
        left = loadings * np.where(np.isfinite(self.scales), self.scales, 0)[:, None]
        for columns, sources, matrix in sorted(self.blocks, key=lambda block: -len(block.sources)):
            own = np.linalg.lstsq(matrix[-len(columns) :], left[columns])[0]
            left[sources] -= matrix @ own
            left[columns] = own
        return left


@dataclass(frozen=True)
class Terms:
    columns: list[Ints]  # of each term
    margins: list[list[int]]  # the terms that it contains, as a:b does a and b
    curves: list[int] = field(default_factory=list)  # terms of one number and then its cosines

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

    @property
    def n_linear(self) -> int:
        """The number of columns, with a curve counted as one."""
        return int(np.count_nonzero(~self.are_cosines))

    @property
    def rank_columns(self) -> Ints:
        """The linear columns, with a curve's replaced by its first cosine: monotone and bounded."""
        columns = np.arange(len(self.of_column))
        for own in (self.columns[j] for j in self.curves):
            columns[own[0]] = own[:2][-1]
        return columns[~self.are_cosines]

    @cached_property
    def priors(self) -> Ints:
        """Each column's flat position in a (terms, 2) array, of variances for a term's linear
        part and for its cosines."""
        return 2 * self.of_column + self.are_cosines

    def mean_variances(self, variances: Floats) -> Floats:
        """The mean prior variance of the linear columns, and of the cosines; (2,).

        If either kind has no positive variance, the mean over all the columns stands in for it.
        """
        each, kinds = variances.take(self.priors), (~self.are_cosines, self.are_cosines)
        return np.array([each[kind].mean() if each[kind].any() else each.mean() for kind in kinds])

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
        return Terms(columns, margins, [place[j] for j in self.curves if j in place])

    def linear(self) -> "Terms":
        """The terms of the matrix without its cosines."""
        places = np.cumsum(~self.are_cosines) - 1
        return Terms([places[own[~self.are_cosines[own]]] for own in self.columns], self.margins)

    def standardization(self, x: Floats, weights: Floats) -> Standardization:
        """Each term, less what its margins predict, gets uncorrelated columns of variance 1.

        Another baseline level or origin then only rotates a term's columns. Cosines keep their
        scale, which is their prior.
        """
        centre, scales, blocks = mean(x, weights), column_scales(x, weights), []
        roots = np.sqrt(weights / weights.sum())[:, None]
        scales[self.are_cosines & np.isfinite(scales)] = 1
        for own, contained in zip(self.columns, self.margins, strict=True):
            own = own[~self.are_cosines[own]]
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
