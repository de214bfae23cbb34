"""Response kernels, as features whose inner products are the kernel.

A response is numeric `values` (n, q) and class `codes` (n,). Each record holds every number that
gives its arrays their meaning.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from kdrstat._checks import refuse_beyond_memory
from kdrstat._numerics.arrays import Floats, Ints, one_hot, row_blocks
from kdrstat._numerics.cholesky import incomplete_cholesky
from kdrstat._numerics.gaussian import gaussian_gram
from kdrstat._numerics.moments import centred, covariance

MAX_RESPONSE_RANK = 150


class Rows(Protocol):
    @property
    def values(self) -> Floats: ...

    @property
    def codes(self) -> Ints: ...


class Basis(ABC):
    """Functions of one row's response."""

    is_learned = False  # whether their mixing is fitted to the rows

    @abstractmethod
    def __call__(self, values: Floats, codes: Ints) -> Floats: ...


@dataclass(frozen=True)
class Indicators(Basis):
    n_classes: int

    def __call__(self, values: Floats, codes: Ints) -> Floats:
        return one_hot(codes, self.n_classes)


@dataclass(frozen=True)
class Values(Basis):
    centre: Floats
    scale: Floats

    def __call__(self, values: Floats, codes: Ints) -> Floats:
        return (values - self.centre) / self.scale


@dataclass(frozen=True)
class ValuesAndRanks(Basis):
    """With u the scaled values: u, tail * asinh(u / tail), and radial functions of the ranks."""

    centre: Floats
    scale: Floats
    tail: float
    knots: tuple[Floats, ...]  # for each column: its values over their mid-ranks
    n_classes: int  # the ranks of different classes lie apart; 0 without classes
    widths: tuple[float, ...]
    centres: tuple[Floats, ...]  # for each width

    is_learned = True

    def rank_points(self, values: Floats, codes: Ints) -> list[Floats]:
        ranks = np.column_stack(
            [np.interp(y, *knots) - 0.5 for y, knots in zip(values.T, self.knots, strict=True)]
        )
        classes = one_hot(codes, self.n_classes)
        return [np.hstack([ranks / (w * len(self.knots) ** 0.5), classes]) for w in self.widths]

    def blocks(self, values: Floats, codes: Ints) -> list[Floats]:
        scaled = (values - self.centre) / self.scale
        radial = map(gaussian_gram, self.rank_points(values, codes), self.centres)
        return [scaled, self.tail * np.arcsinh(scaled / self.tail), *radial]

    def __call__(self, values: Floats, codes: Ints) -> Floats:
        return np.hstack(self.blocks(values, codes))


class ResponseKernel(ABC):
    @property
    def is_learned(self) -> bool:
        return False

    @abstractmethod
    def factor(self, response: Rows, exact: bool = False) -> Floats:
        """F (n, r) with FF' the Gram matrix."""

    def targets(self, response: Rows, weights: Floats, exact: bool = False) -> Floats:
        return centred(self.factor(response, exact), weights)


@dataclass(frozen=True)
class FeatureMap(ResponseKernel):
    basis: Basis
    mixing: Floats

    @property
    def is_learned(self) -> bool:
        return self.basis.is_learned

    def factor(self, response: Rows, exact: bool = False) -> Floats:
        features = np.empty((len(response.codes), self.mixing.shape[1]))
        for rows in row_blocks(len(features), 8192):
            features[rows] = self.basis(response.values[rows], response.codes[rows]) @ self.mixing
        return features

    def mixed(self, matrix: Floats) -> "FeatureMap":
        return replace(self, mixing=self.mixing @ matrix)

    def principal(self, response: Rows, weights: Floats, at_most: int) -> "FeatureMap":
        """The same kernel on uncorrelated features, the faintest left out."""
        variances, axes = np.linalg.eigh(covariance(self.factor(response), weights))
        count = min(at_most, int((variances > 1e-4 * variances.sum()).sum()))
        return self.mixed(axes[:, ::-1][:, : max(count, 1)])


@dataclass(frozen=True)
class GaussianKernel(ResponseKernel):
    """The Gaussian kernel on the values, times the delta kernel on the classes."""

    widths: Floats

    def factor(self, response: Rows, exact: bool = False) -> Floats:
        n = len(response.codes)
        return self.cholesky(response, *((1e-14, n) if exact else (1e-6, MAX_RESPONSE_RANK)))

    def cholesky(self, response: Rows, tolerance: float, max_rank: int) -> Floats:
        points, codes = response.values / self.widths, response.codes
        refuse_beyond_memory(
            "The Gaussian response kernel",
            len(points) * min(len(points), max_rank),
            "Leave response_bandwidth at 'auto'.",
        )

        def column(pivot: int) -> Floats:
            return np.exp(-((points - points[pivot]) ** 2).sum(axis=1)) * (codes == codes[pivot])

        return incomplete_cholesky(column, np.ones(len(points)), tolerance, max_rank)[0]
