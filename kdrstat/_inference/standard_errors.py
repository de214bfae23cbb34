"""The one variance, carried over to the directions as they are presented."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._inference.geometry import Geometry
from kdrstat._methods.kernel_model import KernelModel
from kdrstat._methods.model import TestRow
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.subspace import symmetric_root
from kdrstat._numerics.whitening import Affine
from kdrstat._row_caps import TEST_ROWS
from kdrstat._variance.influence import Influence

# With fewer sampled units for each loading, only the scores are determined.
_UNITS_PER_LOADING = 3
# A linear map of loadings (..., p, d) to as many contrasts among them.
Contrasts = Callable[[Floats], Floats]


class LoadingErrors(NamedTuple):
    """Each (p, d)."""

    centres: Floats  # the loadings without their shrinkage
    errors: Floats
    freedom: Floats


@dataclass(frozen=True)
class Sandwich:
    model: KernelModel
    data: Observations  # all the rows, or a sample whose sums vary as theirs do

    @classmethod
    def of(cls, model: KernelModel, data: Observations) -> "Sandwich":
        return cls(model, data.drawn(data.design.variance_sample(TEST_ROWS)))

    @cached_property
    def influence(self) -> Influence:
        return self.model.influence(self.data)

    @property
    def is_weak(self) -> bool:
        """Without an informative axis, the link's slopes are themselves noise."""
        return not self.model.n_informative

    @property
    def is_crowded(self) -> bool:
        linear = self.influence.variances[~self.data.terms.are_cosines]
        count = np.count_nonzero(linear) * self.model.n_informative
        return bool(_UNITS_PER_LOADING * count > self.data.design.n_units)

    def wald_tests(self, sets: list[Ints]) -> list[TestRow]:
        """That each set of columns has loadings of 0 on every informative axis."""
        found = self.influence.tests(sets, self.model.n_informative)
        rows = (dict(zip(found._fields, row, strict=True)) for row in zip(*found, strict=True))
        return [row | {"df": int(row["df"])} if row["df"] >= 0 else row for row in rows]

    def _parts(self, axes: Floats) -> list[Floats]:
        """On these axes (d, k), each (., p, k): the shrinkage undone, the units' moves, the rows'
        plain moves, and a root of the bias."""
        influence, columns = self.influence, self.data.terms.columns
        is_kept = self.model.variances[:, 0] != 0
        sets = [each if is_kept[j] else each[:0] for j, each in enumerate(columns)]
        width = max(map(len, sets)) * len(axes)
        parts: list[Floats] = []
        for some, found in influence.by_size(sets, axes):
            places, k = np.concatenate([sets[j] for j in some]), axes.shape[1]
            padding = [(0, 0), (0, width - found.bias.shape[1]), (0, 0)]
            bias = np.pad(symmetric_root(found.bias).mT, padding)
            blocks = found.values[:, None], found.moves, found.gains, bias
            parts = parts or [np.zeros((each.shape[1], len(influence.basis), k)) for each in blocks]
            for part, block in zip(parts, blocks, strict=True):
                by_column = block.reshape(len(some), len(part), k, -1).transpose(1, 0, 3, 2)
                part[:, places] = by_column.reshape(len(part), -1, k)
        parts[0] -= influence.basis @ axes
        return parts

    def _in_own_units(self, parts: Floats) -> Floats:
        flat = parts.swapaxes(0, 1).reshape(parts.shape[1], -1)
        found = self.model.standardization(self.data).loadings(flat)
        return found.reshape(parts.shape[1], len(parts), -1).swapaxes(0, 1)

    @property
    def _n_leading(self) -> int:
        """The informative axes, and at least one."""
        return max(self.model.n_informative, 1)

    def _mixing(self, scores: Floats, geometry: Geometry) -> Floats:
        """From the fit's axes to the directions that have these scores.

        An axis that is not informative says nothing of the others, and has no part in their errors.
        """
        axes = self.model.scoring.matrix @ self.influence.local.axes
        mixing = np.linalg.lstsq(geometry.as_scores(axes), scores)[0]
        mixing[self._n_leading :, : self._n_leading] = 0
        return mixing

    def _mixed_parts(self, mixing: Floats) -> list[Floats]:
        """The `_parts` of the presented directions, in the predictors' own units."""
        groups = np.hsplit(self.influence.local.axes, [self._n_leading])
        by_group = [self._parts(axes) for axes in groups if axes.size]
        joined = (np.concatenate(each, axis=2) for each in zip(*by_group, strict=True))
        return [self._in_own_units(each @ mixing) for each in joined]

    def _tilts(self, parts: list[Floats], directions: Floats, mixing: Floats) -> list[Floats]:
        """The parts less their components within the fitted subspace, which are no error."""
        roots, axes = np.sqrt(self.data.weights)[:, None], self.influence.local.axes
        scores = Affine(self.model.scoring.centre, directions)(self.data.x)
        slopes = np.linalg.lstsq(scores * roots, self.influence.x * roots)[0]
        within = [directions @ (each @ axes @ mixing) for each in self.influence.of_sums(slopes)]
        return [part - inside for part, inside in zip(parts, within, strict=True)]

    def _jackknife(self, moves: Floats, gains: Floats) -> tuple[Floats, Floats]:
        """Variances, no less than the model-based ones, and Satterthwaite's degrees of freedom."""
        units = self.influence.units
        squares = moves**2 * units.corrections[:, None, None]
        variances = np.tensordot(units.counts, squares, 1)
        freedom = 3 * variances**2 / (np.tensordot(units.counts, squares**2, 1) + 1e-300)
        model_based = (gains**2).sum(axis=0) * self.data.design.finite_correction
        return np.maximum(variances, model_based), freedom.clip(3, max(units.freedom, 3))

    def loading_errors(
        self, directions: Floats, geometry: Geometry, contrasts: Contrasts = np.asarray
    ) -> LoadingErrors:
        """Of the basis of the true subspace whose scores are nearest to the fitted ones."""
        scores = geometry.as_scores(directions)
        mixing = self._mixing(scores, geometry)
        *parts, bias = self._mixed_parts(mixing)
        unshrinking, moves, gains = self._tilts(parts, directions, mixing)
        change = contrasts(unshrinking)[0]
        variances, freedom = self._jackknife(contrasts(moves), contrasts(gains))
        if (covariance := self.model.covariance) is not None:
            # Passes over a whole table bring their own sandwich, centred on the fitted loadings.
            within = np.linalg.pinv(scores) @ geometry.root
            outside = contrasts(np.eye(len(within.T)) - directions @ within)
            variances = _mapped_variances(covariance, outside, self.influence.local.axes @ mixing)
            change = 0 * change
        shortfall = contrasts(directions) * (1 - _cosines(geometry.as_scores(gains), scores))
        errors = np.sqrt(variances + (contrasts(bias) ** 2).sum(axis=0) + shortfall**2)

        # The error of an uninformative direction's loading is at most that direction's length.
        weak = slice(self._n_leading, None)
        lengths = np.linalg.norm(directions * geometry.scales, axis=0) / geometry.scales
        errors[:, weak] = np.minimum(errors, lengths)[:, weak]
        change[:, weak] = 0
        return LoadingErrors(contrasts(directions) + change, errors, freedom)


def _cosines(gains: Floats, scores: Floats) -> Floats:
    """Of the typical angle between each direction and the truth, which attenuates its loadings."""
    squared_tangents = (gains**2).sum(axis=(0, 1)) / (scores**2).sum(axis=0)
    return 1 / np.sqrt(1 + squared_tangents)


def _mapped_variances(covariance: Floats, left: Floats, right: Floats) -> Floats:
    """Of the entries of `left @ B @ right`, where B's stacked columns have this covariance."""
    maps = np.kron(right.T, left)
    return (maps @ covariance * maps).sum(axis=1).reshape(right.shape[1], len(left)).T
