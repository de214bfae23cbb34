"""The kinds of response. Each knows its own features and slices."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from kdrstat._checks import refuse_beyond_memory, warn
from kdrstat._data.rank_features import N_FEATURES, rank_features
from kdrstat._data.response_kernels import FeatureMap, Indicators, Values
from kdrstat._data.slices import slice_values
from kdrstat._numerics.arrays import Floats, Ints, one_hot
from kdrstat._numerics.moments import centred, n_events, standard_deviations
from kdrstat._numerics.rounding import tied
from kdrstat._numerics.row_keys import row_keys
from kdrstat._numerics.whitening import whitening
from kdrstat.exceptions import KdrstatError

SliceCounts = int | Sequence[int] | None
_NO_CONTEXT = np.empty((0, 0))


@dataclass(frozen=True)
class Response(ABC):
    """Numbers and a class for each row. Either may be absent: no columns, or a single class."""

    values: Floats  # (n, q)
    codes: Ints  # (n,); a fold or a resample may lack some classes
    context: Floats = field(default_factory=lambda: _NO_CONTEXT)  # (n, k) to condition on

    slice_noun: ClassVar[str] = "slices"
    # Whether minus the values would be the same kind of response, as minus a count would not.
    can_be_negated: ClassVar[bool] = True

    def take(self, rows: Any) -> Self:
        context = self.context[rows] if self.context.size else self.context
        return replace(self, values=self.values[rows], codes=self.codes[rows], context=context)

    def rescaled(self, units: Floats) -> Self:
        return replace(self, values=self.values / units)

    @property
    def numbers(self) -> Floats:
        """The columns that were observed as numbers."""
        return self.values

    @property
    def exposure(self) -> Floats | float:
        """What each row's mean is proportional to."""
        return 1.0

    @property
    def trials(self) -> Floats | float:
        """How many individuals each row's value is the mean of."""
        return 1.0

    @property
    def n_classes(self) -> int:
        """The number of classes, or 0 for a kind of response that has none."""
        return 0

    @property
    def n_contrasts(self) -> int:
        """How many linear predictors a linear model of this response has."""
        return self.numbers.shape[1] + max(self.n_classes - 1, 0)

    @property
    def enters_late(self) -> bool:
        """Whether some rows come under observation after others have left it."""
        return False

    @property
    def extremes(self) -> list[Floats]:
        """The matrices in which an outlying row is rare, so that a subsample must keep it."""
        return [self.values]

    @property
    def varies(self) -> bool:
        return bool(np.ptp(self.codes) or np.ptp(self.values, axis=0).any())

    def fewest_events(self, weights: Floats) -> float:
        """The least weight in any class, or away from any column's commonest value."""
        sizes = np.bincount(self.codes, weights)
        return min(sizes[sizes > 0].min(), n_events(self.values, weights).min(initial=np.inf))

    def row_keys(self) -> Floats:
        """A number for each row that is the same in any units."""
        return row_keys(self.values, used=1000)

    @abstractmethod
    def broad_features(self, weights: Floats) -> FeatureMap:
        """A kernel that needs no choice, and shows every aspect of the distribution."""

    def fixed_features(self) -> FeatureMap | None:
        """The kernel, if this kind leaves nothing to choose."""
        return None

    def mean_features(self, weights: Floats) -> FeatureMap | None:
        """The linear kernel, if modelling the mean alone is an alternative to the broad one."""
        return None

    def checked_bandwidth(self, width: float) -> float | None:
        """The width of a Gaussian response kernel, or None if this kind has no use for one."""
        return width

    def require_values(self, user: str) -> None:  # noqa: B027
        """Refuse a method that works with the response itself, if that is not known."""

    def slices(self, cells: Ints, weights: Floats, counts: int | Sequence[int]) -> Ints:
        """The cells, each cut further by every numeric column in turn."""
        q = self.values.shape[1]
        if not isinstance(counts, Sequence):
            counts = [math.ceil(counts ** (1 / q) - 1e-9) for _ in range(q)]
        if len(counts) != q:
            raise KdrstatError(
                f"n_slices lists {len(counts)} counts for {q} numeric responses. "
                "Give one count, or one for each."
            )
        for column, count in zip(self.values.T, counts, strict=True):
            finer, used = np.empty_like(cells), 0
            for cell in range(cells.max() + 1):
                rows = cells == cell
                finer[rows] = used + slice_values(column[rows], weights[rows], count)
                used = finer[rows].max() + 1
            cells = finer
        return cells

    def columns(self, weights: Floats) -> Floats:
        """The centred numbers, then an indicator for each class but the first."""
        return centred(np.hstack([self.values, one_hot(self.codes)[:, 1:]]), weights)

    def _class_indicators(self) -> list[Floats]:
        return [one_hot(self.codes)] if self.n_classes else []

    def cumulative_indicators(self, weights: Floats, n_slices: int) -> Floats:
        """An indicator of each class, and of y <= c for each column y and inner slice end c."""
        sliced = (one_hot(slice_values(y, weights, n_slices)) for y in self.values.T)
        return np.hstack([*self._class_indicators(), *(s.cumsum(axis=1)[:, :-1] for s in sliced)])

    def squared_gaps(self, weights: Floats) -> Floats:
        """The squared distances (n, n) between the whitened numbers; infinite across classes."""
        gaps = np.zeros((len(weights), len(weights)))
        for column in whitening(self.values, weights)(self.values).T:
            gaps += np.subtract.outer(column, column) ** 2
        return np.where(self.codes[:, None] == self.codes, gaps, np.inf)


class Numeric(Response):
    @classmethod
    def of(cls, values: Floats) -> Self:
        return cls(values, np.zeros(len(values), dtype=np.int8))

    def broad_features(self, weights: Floats) -> FeatureMap:
        return rank_features(self, weights, 0)

    def mean_features(self, weights: Floats) -> FeatureMap:
        spreads = standard_deviations(self.values, weights) + 1e-100
        return FeatureMap(Values(self.values[0], spreads), np.eye(len(spreads)))


class Mixed(Response):
    """Numbers and classes together."""

    @property
    def n_classes(self) -> int:
        return int(self.codes.max()) + 1

    def broad_features(self, weights: Floats) -> FeatureMap:
        return rank_features(self, weights, self.n_classes)


class Classes(Mixed):
    slice_noun = "classes"

    @classmethod
    def of(cls, codes: Ints) -> Self:
        return cls(np.empty((len(codes), 0)), codes)

    def broad_features(self, weights: Floats) -> FeatureMap:
        return self.fixed_features().principal(self, weights, 2 * N_FEATURES)

    def fixed_features(self) -> FeatureMap:
        count = self.n_classes
        refuse_beyond_memory(
            f"A response with {count:,} classes", 4 * len(self.codes) * count, "Merge rare classes."
        )
        return FeatureMap(Indicators(count), np.eye(count))

    def checked_bandwidth(self, width: float) -> None:
        warn("response_bandwidth is not used: classes have a delta kernel, which has no width.")


class Ordered(Classes):
    """Classes whose codes are in their order."""

    @property
    def n_contrasts(self) -> int:
        return 1


class KernelFactor(Response):
    """A response known only through the user's kernel. The values F have FF' = K."""

    @classmethod
    def of(cls, factor: Floats) -> Self:
        return cls(factor, np.zeros(len(factor), dtype=np.int8))

    @property
    def numbers(self) -> Floats:
        return self.values[:, :0]

    def row_keys(self) -> Floats:
        # A factor is unique only up to rotation, which leaves the Gram matrix's row means alone.
        return tied(row_keys(self.values @ self.values.mean(axis=0)[:, None]))

    def broad_features(self, weights: Floats) -> FeatureMap:
        return self.fixed_features().principal(self, weights, 2 * N_FEATURES)

    def fixed_features(self) -> FeatureMap:
        rank = self.values.shape[1]
        return FeatureMap(Values(np.zeros(rank), np.ones(rank)), np.eye(rank))

    def checked_bandwidth(self, width: float) -> None:
        raise KdrstatError("Give response_kernel or response_bandwidth, not both.")

    def require_values(self, user: str) -> None:
        raise KdrstatError(f"{user} cannot use a response kernel. Use KDR.")


def observed_response(values: Floats, codes: Ints | None, ordered: bool = False) -> Response:
    if codes is None:
        return Numeric.of(values)
    if ordered and not values.size and codes.max() > 1:
        return Ordered.of(codes)
    return Mixed(values, codes) if values.size else Classes.of(codes)
