"""The columns through which a number enters as a curve: itself, and cosines of its rank."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import scipy

from kdrstat._data.observations import Observations
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.moments import centred
from kdrstat._numerics.rounding import tied
from kdrstat._runtime.caching import cached_property

N_COSINES, _N_KNOTS = 8, 17
# The cosines share one prior variance, so this power of their order sets the curve's smoothness.
_DECAY = 1.5
# Ranks are stretched in the tails, where a logarithm bends most, by dividing normal scores by this.
_STRETCH = 2.0


def rank_cosines(ranks: Floats, count: int) -> Floats:
    """sqrt(2) cos(pi k rank) / k^1.5 for k = 1, ..., count; (n, count)."""
    orders = np.arange(count) + 1
    return np.sqrt(2) * np.cos(np.pi * np.outer(ranks, orders)) / orders**_DECAY


def _bends(values: Floats, ranks: Floats, masses: Floats) -> Floats:
    """The principal components (m, <= m - 2) of the cosines' residuals on a line, at m values.

    On a few values the cosines nearly repeat the line, and could bend only by cancelling it.
    """
    cosines = centred(rank_cosines(ranks, min(N_COSINES, len(values) - 1)), masses)
    line = centred(values, masses)
    residuals = cosines - np.outer(line, (masses * line) @ cosines / (masses @ line**2))
    axes = np.linalg.svd(residuals * np.sqrt(masses)[:, None], full_matrices=False)[2]
    return residuals @ axes[: len(values) - 2].T


@dataclass(frozen=True)
class Curve:
    """One variable's cosine basis, with the rank as a smooth function of the value.

    Beyond the knots the rank and the cosines are constant, so a curve continues linearly.
    """

    knots: Floats
    ranks: Floats  # of the knots, from 0 to 1
    n_cosines: int
    # For a variable with few values, which are then the knots: the columns there, in place of the
    # cosines. Straight lines join them, so that a curve cannot swing where there are no rows.
    bends: Floats | None = None

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Curve":
        distinct, places = np.unique(tied(values), return_inverse=True)
        if len(distinct) < 3:
            return cls(distinct, np.linspace(0, 1, len(distinct)), 0)
        masses = np.bincount(places, weights).astype(float)
        scores = scipy.special.ndtri((np.cumsum(masses) - masses / 2) / masses.sum())
        ranks = scipy.special.ndtr(scores / _STRETCH)
        ranks = (ranks - ranks[0]) / np.ptp(ranks)
        if len(distinct) <= _N_KNOTS:
            bends = _bends(distinct, ranks, masses)
            return cls(distinct, ranks, bends.shape[1], bends)
        # Each wanted rank takes the nearest value, and both in a tie: the sign must not matter.
        wanted, edges = np.linspace(0, 1, _N_KNOTS), (ranks[1:] + ranks[:-1]) / 2
        chosen = np.unique(np.searchsorted(edges, [wanted - 1e-9, wanted + 1e-9]))
        return cls(distinct[chosen], ranks[chosen], N_COSINES)

    @cached_property
    def _rank(self) -> scipy.interpolate.PchipInterpolator:
        places = self._on_unit_interval(self.knots)
        # If the values span many powers of ten, knots can meet on this scale.
        apart = np.diff(places, prepend=-1) > np.finfo(float).eps
        return scipy.interpolate.PchipInterpolator(places[apart], self.ranks[apart])

    def _on_unit_interval(self, values: Floats) -> Floats:
        return ((values - self.knots[0]) / np.ptp(self.knots)).clip(0, 1)

    def rank(self, values: Floats) -> Floats:
        return self._rank(self._on_unit_interval(values))

    def cosines(self, values: Floats) -> Floats:
        """The basis (n, n_cosines) at these values."""
        if not self.n_cosines:
            return np.empty((len(values), 0))
        if self.bends is None:
            return rank_cosines(self.rank(values), self.n_cosines)
        columns = self.bends[:, : self.n_cosines]
        return scipy.interpolate.make_interp_spline(self.knots, columns, 1)(values)


@dataclass(frozen=True)
class Curves:
    """The curves of some columns of a matrix, by column position."""

    by_column: Mapping[int, Curve]

    @classmethod
    def of(cls, x: Floats, weights: Floats, columns: Ints) -> "Curves":
        return cls({int(j): Curve.of(x[:, j], weights) for j in columns})

    def __call__(self, x: Floats) -> Floats:
        """The matrix x with each column followed by its cosines."""
        if not self.by_column:
            return x
        is_cosine = self.are_cosines(x.shape[1])
        expanded = np.empty((len(x), len(is_cosine)), order="F")
        expanded[:, ~is_cosine] = x
        starts = np.flatnonzero(~is_cosine) + 1
        for j, curve in self.by_column.items():
            expanded[:, starts[j] : starts[j] + curve.n_cosines] = curve.cosines(x[:, j])
        return expanded

    def sources(self, p: int) -> Ints:
        """For each column of the result, the one of the p that it comes from."""
        counts = np.ones(p, dtype=np.intp)
        counts[list(self.by_column)] = [1 + each.n_cosines for each in self.by_column.values()]
        return np.repeat(np.arange(p), counts)

    def are_cosines(self, p: int) -> np.ndarray:
        return np.diff(self.sources(p), prepend=-1) == 0

    def keeping(self, usable: np.ndarray) -> "Curves":
        """Cut each curve before its first unusable cosine. `usable` marks all cosines in order."""
        ordered = sorted(self.by_column.items())
        marks = np.split(usable, np.cumsum([curve.n_cosines for _, curve in ordered]))
        counts = (int(np.cumprod(own).sum()) for own in marks)
        return Curves({j: replace(curve, n_cosines=next(counts)) for j, curve in ordered})


def with_curves(data: Observations) -> tuple[Observations, Curves]:
    """The data with a curve for each one-column main effect that has more than two values.

    The `Curves` that are also returned expand other rows in the same way.
    """
    terms = data.terms
    single = (j for j, own in enumerate(terms.columns) if len(own) == 1 and not terms.margins[j])
    chosen = [j for j in single if len(np.unique(data.x[:, terms.columns[j]])) > 2]
    curves = Curves.of(data.x, data.weights, terms.columns_of(chosen))
    sources = curves.sources(data.x.shape[1])
    columns: list[Ints] = [np.flatnonzero(np.isin(sources, own)) for own in terms.columns]
    return replace(
        data,
        x=curves(data.x),
        terms=replace(terms, columns=columns, curves=sorted({*terms.curves, *chosen})),
    ), curves
