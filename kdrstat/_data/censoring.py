"""Censored event times, and sums over their risk sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from kdrstat._data.response_kernels import FeatureMap
from kdrstat._data.responses import Numeric, Response
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.row_keys import row_keys
from kdrstat.exceptions import KdrstatError


class Censored(Response):
    """The values are the start and the stop of each row's time at risk; the codes mark events."""

    can_be_negated = False

    @property
    def n_causes(self) -> int:
        return 1

    @property
    def events(self) -> np.ndarray:
        return self.codes > 0

    @property
    def start(self) -> Floats:
        return self.values[:, 0]

    @property
    def stop(self) -> Floats:
        return self.values[:, 1]

    @property
    def numbers(self) -> Floats:
        return self.values[:, :0]

    @property
    def varies(self) -> bool:
        return bool(self.codes.any())

    @property
    def enters_late(self) -> bool:
        return bool(self.start.max() >= self.stop.min())

    def fewest_events(self, weights: Floats) -> float:
        return float(weights @ self.events)

    def row_keys(self) -> Floats:
        return row_keys(np.column_stack([self.stop, self.codes]), used=1000)

    def columns(self, weights: Floats) -> Floats:
        """The martingale residuals without predictors."""
        follow_up = FollowUp.of(self.values, self.codes)
        expected = follow_up.expected(weights, np.ones(len(weights)), self.events)
        return (self.events - expected)[:, None]

    def broad_features(self, weights: Floats) -> FeatureMap:
        raise KdrstatError("A censored response cannot be used here. Use kdr().")

    def checked_bandwidth(self, width: float) -> None:
        raise KdrstatError("A censored response has no response kernel. Leave its width out.")

    def slices(self, cells: Ints, weights: Floats, counts: int | Sequence[int]) -> Ints:
        """Double slicing (Li, Wang and Chen 1999): events and censored rows, each by time."""
        if self.enters_late:
            raise KdrstatError("Slices of the times cannot allow for delayed entry. Use KDR.")
        halved = counts if isinstance(counts, Sequence) else -(-counts // 2)
        return Numeric.of(self.values[:, 1:]).slices(cells, weights, halved)


@dataclass(frozen=True)
class Causes(Censored):
    """Competing risks. A code is 0 if the row is censored, and otherwise numbers its cause."""

    count: int = 0  # the number of causes; a subset of the rows may lack some

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", self.count or int(self.codes.max()))

    @property
    def n_causes(self) -> int:
        return self.count


def aalen_johansen(steps: Floats) -> Floats:
    """The cumulative incidences (..., 1 + times, causes), from 0, given the hazards' steps dH.

    F_k(t) is the sum over s <= t of S(s-) dH_k(s), and S is the product of 1 - sum_k dH_k.
    """
    steps = steps / np.maximum(steps.sum(axis=-1, keepdims=True), 1)
    survival = np.cumprod((1 - steps.sum(axis=-1, keepdims=True)).clip(0), axis=-2)
    steps[..., 1:, :] *= survival[..., :-1, :]
    return np.pad(steps.cumsum(axis=-2), [(0, 0)] * (steps.ndim - 2) + [(1, 0), (0, 0)])


@dataclass(frozen=True)
class FollowUp:
    """Each row is at risk at `times[first:end]`."""

    times: Floats  # the distinct times of events
    first: Ints
    end: Ints

    @classmethod
    def of(cls, intervals: Floats, events: np.ndarray) -> Self:
        """From each row's start and stop (n, 2)."""
        times = np.unique(intervals[events > 0, 1])
        if not len(times):
            raise KdrstatError("These rows have no events. Use more rows.")
        return cls(times, *np.searchsorted(times, intervals.T, "right"))

    def at_risk(self, values: Floats) -> Floats:
        """At each time, the sum of the values over the rows at risk."""
        size = len(self.times) + 1
        changes = np.bincount(self.end, values, size) - np.bincount(self.first, values, size)
        # Summed from the end, where risk sets are small and rounding would swamp them.
        return np.cumsum(changes[:0:-1])[::-1]

    def n_events(self, weights: Floats, events: np.ndarray) -> Floats:
        return np.bincount(self.end, weights * events, len(self.times) + 1)[1:].astype(float)

    def increments(self, weights: Floats, risks: Floats, events: np.ndarray) -> Floats:
        """Breslow's steps of the baseline hazard: sum(w event) / sum(w risk) over each risk set."""
        counts = self.n_events(weights, events)
        return counts / np.maximum(self.at_risk(weights * risks), 1e-12 * counts + 1e-300)

    def over_rows(self, by_time: Floats) -> Floats:
        """For each row, the sum of `by_time` over the times at which it is at risk."""
        totals = np.append(0, np.cumsum(by_time))
        return totals[self.end] - totals[self.first]

    def expected(self, weights: Floats, risks: Floats, events: np.ndarray) -> Floats:
        return risks * self.over_rows(self.increments(weights, risks, events))
