"""Which columns belong together, and a common scale on which their coding does not matter."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.moments import mean
from kdrstat._numerics.whitening import column_scales


class Block(NamedTuple):
    """A term whose columns are `scaled[:, sources] @ matrix` on the common scale."""

    columns: Ints
    sources: Ints
    matrix: Floats


@dataclass(frozen=True)
class Standardization:
    centre: Floats
    scales: Floats
    blocks: list[Block]

    def __call__(self, x: Floats) -> Floats:
        scaled = (x - self.centre) / self.scales
        values = [scaled[:, block.sources] @ block.matrix for block in self.blocks]
        for block, value in zip(self.blocks, values, strict=True):
            scaled[:, block.columns] = value
        return scaled

    def loadings(self, standardized: Floats) -> Floats:
        """Those on the predictors that give the same scores."""
        loadings = standardized.copy()
        for block in self.blocks:
            loadings[block.columns] = 0
        for block in self.blocks:
            loadings[block.sources] += block.matrix @ standardized[block.columns]
        return loadings / self.scales[:, None]


@dataclass(frozen=True)
class Terms:
    columns: list[Ints]  # of each term
    margins: list[Ints]  # the columns of the terms that it contains, as a:b does a and b

    @classmethod
    def single_columns(cls, p: int) -> "Terms":
        return cls(list(np.arange(p)[:, None]), [np.empty(0, dtype=np.intp)] * p)

    def standardization(self, x: Floats, weights: Floats) -> Standardization:
        """Each term, less what its margins predict, gets uncorrelated columns of variance 1.

        Another baseline level or origin then only rotates a term's columns.
        """
        centre, scales, blocks = mean(x, weights), column_scales(x, weights), []
        roots = np.sqrt(weights / weights.sum())[:, None]
        for own, margins in zip(self.columns, self.margins, strict=True):
            if len(own) and len(own) + len(margins) > 1:
                sources = np.append(margins, own)
                scaled = (x[:, sources] - centre[sources]) / scales[sources] * roots
                lower, higher = np.hsplit(scaled, [len(margins)])
                fitted = np.linalg.lstsq(lower, higher, rcond=1e-7)[0]
                beyond = np.vstack([-fitted, np.eye(len(own))])
                variances, axes = np.linalg.eigh((left := scaled @ beyond).T @ left)
                spreads = np.sqrt(np.where(variances > 1e-12, variances, np.inf))
                blocks.append(Block(own, sources, beyond @ axes / spreads))
        return Standardization(centre, scales, blocks)
