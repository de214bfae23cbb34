"""Response kernels, as features whose inner products are the kernel.

A response is numeric `values` (n, q) and class `codes` (n,). Each record holds every number that
gives its arrays their meaning.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import ClassVar, Protocol

import numpy as np
import scipy

from kdrstat._checks import refuse_beyond_memory
from kdrstat._numerics.arrays import Floats, Ints, one_hot, row_blocks
from kdrstat._numerics.cholesky import incomplete_cholesky
from kdrstat._numerics.gaussian import gaussian_gram
from kdrstat._numerics.moments import centred, covariance

MAX_RESPONSE_RANK = 150


class ResponseRows(Protocol):
    @property
    def values(self) -> Floats: ...

    @property
    def codes(self) -> Ints: ...


class Basis(ABC):
    """Functions of one row's response."""

    name: ClassVar[str]

    @abstractmethod
    def __call__(self, values: Floats, codes: Ints) -> Floats: ...


@dataclass(frozen=True)
class Indicators(Basis):
    n_classes: int
    name = "indicators"

    def __call__(self, values: Floats, codes: Ints) -> Floats:
        return one_hot(codes, self.n_classes)


@dataclass(frozen=True)
class Values(Basis):
    centre: Floats
    scale: Floats
    name = "values"

    def __call__(self, values: Floats, codes: Ints) -> Floats:
        return (values - self.centre) / self.scale


@dataclass(frozen=True)
class ValuesAndRanks(Basis):
    """With u the scaled values: u, tail * asinh(u / tail), and radial functions of the ranks."""

    centre: Floats
    scale: Floats
    tail: float
    knots: tuple[Floats, ...]  # for each column, (2, m): its distinct values and their mid-ranks
    n_classes: int  # the ranks of different classes lie apart; 0 without classes
    widths: tuple[float, ...]
    centres: tuple[Floats, ...]  # for each width

    name = "values and ranks"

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


@dataclass(frozen=True)
class GaussianFunctions(Basis):
    """The Gaussian kernel at some values, times the delta kernel at their classes."""

    widths: Floats
    centres: Floats
    codes: Ints
    name = "gaussian"

    def __call__(self, values: Floats, codes: Ints) -> Floats:
        gaps = scipy.spatial.distance.cdist(
            values / self.widths, self.centres / self.widths, "sqeuclidean"
        )
        return np.exp(-gaps.clip(max=100)) * (codes[:, None] == self.codes)


@dataclass(frozen=True)
class FeatureMap:
    basis: Basis
    mixing: Floats

    @property
    def name(self) -> str:
        return self.basis.name

    def targets(self, response: ResponseRows, weights: Floats) -> Floats:
        return centred(self.factor(response), weights)

    def factor(self, response: ResponseRows) -> Floats:
        """F (n, r) with FF' the Gram matrix."""
        features = np.empty((len(response.codes), self.mixing.shape[1]))
        for rows in row_blocks(len(features), 8192):
            features[rows] = self.basis(response.values[rows], response.codes[rows]) @ self.mixing
        return features

    def mixed(self, matrix: Floats) -> "FeatureMap":
        return replace(self, mixing=self.mixing @ matrix)

    def principal(self, response: ResponseRows, weights: Floats, at_most: int) -> "FeatureMap":
        """The same kernel on uncorrelated features, the faintest left out."""
        variances, axes = np.linalg.eigh(covariance(self.factor(response), weights))
        count = min(at_most, int((variances > 1e-4 * variances.sum()).sum()))
        return self.mixed(axes[:, ::-1][:, : max(count, 1)])


@dataclass(frozen=True)
class GaussianKernel:
    """The Gaussian kernel on the values, times the delta kernel on the classes."""

    widths: Floats

    def factor(self, response: ResponseRows, exact: bool = False) -> Floats:
        n = len(response.codes)
        return self.cholesky(response, *((1e-14, n) if exact else (1e-6, MAX_RESPONSE_RANK)))[0]

    def features(self, response: ResponseRows) -> FeatureMap:
        """Nystrom's features, with pivots among these rows as the centres."""
        factor, pivots = self.cholesky(response, 1e-6, MAX_RESPONSE_RANK)
        basis = GaussianFunctions(self.widths, response.values[pivots], response.codes[pivots])
        return FeatureMap(basis, np.linalg.inv(factor[pivots]).T)

    def cholesky(
        self, response: ResponseRows, tolerance: float, max_rank: int
    ) -> tuple[Floats, Ints]:
        points, codes = response.values / self.widths, response.codes
        refuse_beyond_memory(
            "The Gaussian response kernel",
            len(points) * min(len(points), max_rank),
            "Leave response_bandwidth at 'auto'.",
        )

        def column(pivot: int) -> Floats:
            return np.exp(-((points - points[pivot]) ** 2).sum(axis=1)) * (codes == codes[pivot])

        return incomplete_cholesky(column, np.ones(len(points)), tolerance, max_rank)
