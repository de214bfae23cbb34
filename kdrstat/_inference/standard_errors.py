"""The one variance, carried over to the directions as they are presented."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kdrstat._inference.geometry import Geometry
from kdrstat._methods.kernels import KernelModel
from kdrstat._methods.model import TestRow
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.subspace import symmetric_root
from kdrstat._numerics.whitening import Affine
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.influence import Influence

MOST_ROWS = 20_000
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
        return cls(model, data.drawn(data.design.variance_sample(MOST_ROWS)))

    @cached_property
    def influence(self) -> Influence:
        return self.model.influence(self.data)

    @property
    def is_weak(self) -> bool:
        """Without an informative axis, the link's slopes are themselves noise."""
        return not self.model.n_informative

    @property
    def is_crowded(self) -> bool:
        count = np.count_nonzero(self.influence.variances) * self.model.n_informative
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
        sets = [
            each if variance else each[:0]
            for each, variance in zip(columns, self.model.variances, strict=True)
        ]
        width = max(map(len, sets)) * len(axes)
        parts: list[Floats] = []
        for some, found in influence.by_size(sets, axes):
            places, k = np.concatenate([sets[j] for j in some]), axes.shape[1]
            bias = np.pad(
                symmetric_root(found.bias).mT, [(0, 0), (0, width - found.bias.shape[1]), (0, 0)]
            )
            blocks = found.values[:, None], found.moves, found.gains, bias
            parts = parts or [np.zeros((each.shape[1], len(influence.basis), k)) for each in blocks]
            for part, block in zip(parts, blocks, strict=True):
                part[:, places] = (
                    block.reshape(len(some), len(part), k, -1)
                    .transpose(1, 0, 3, 2)
                    .reshape(len(part), -1, k)
                )
        parts[0] -= influence.basis @ axes
        return parts

    def _in_own_units(self, parts: Floats) -> Floats:
        flat = parts.swapaxes(0, 1).reshape(parts.shape[1], -1)
        found = self.model.standardization(self.data).loadings(flat)
        return found.reshape(parts.shape[1], len(parts), -1).swapaxes(0, 1)

    def loading_errors(
        self, directions: Floats, geometry: Geometry, contrasts: Contrasts = np.asarray
    ) -> LoadingErrors:
        """Of the basis of the true subspace whose scores are nearest to the fitted ones.

        An axis that is not informative says nothing of the others, and has no part in their errors.
        """
        axes, matrix, count = (
            self.influence.local.axes,
            self.model.scoring.matrix,
            max(self.model.n_informative, 1),
        )
        scores, repeats = geometry.as_scores(directions), self.influence.repeats
        mixing = np.linalg.lstsq(geometry.as_scores(matrix @ axes), scores)[0]
        mixing[count:, :count] = 0
        apart = (self._parts(each) for each in np.hsplit(axes, [count]) if each.size)
        *tilts, bias = (
            self._in_own_units(np.concatenate(each, axis=2) @ mixing)
            for each in zip(*apart, strict=True)
        )
        # What a change of the loadings adds to the fitted scores themselves is no error.
        roots, x = np.sqrt(self.data.weights)[:, None], self.influence.x
        own = Affine(self.model.scoring.centre, directions)(self.data.x)
        rescalings = self.influence.of_sums(np.linalg.lstsq(own * roots, x * roots)[0])
        tilts = [
            tilt - directions @ (rescaling @ axes @ mixing)
            for tilt, rescaling in zip(tilts, rescalings, strict=True)
        ]
        # A direction that is off by an angle has only its cosine of the true loadings.
        tangents = (geometry.as_scores(tilts[-1]) ** 2).sum(axis=(0, 1)) / (scores**2).sum(axis=0)
        shortfall = contrasts(directions) * (1 - 1 / np.sqrt(1 + tangents))
        change, moves, gains = map(contrasts, tilts)
        variances = np.tensordot(repeats, moves**2, 1)
        freedom = 3 * variances**2 / (np.tensordot(repeats, moves**4, 1) + 1e-300)
        variances = np.maximum(variances, (gains**2).sum(axis=0))
        if (covariance := self.model.covariance) is not None:
            within = np.linalg.pinv(scores) @ geometry.root
            maps = np.kron(
                (axes @ mixing).T, contrasts(np.eye(len(within.T)) - directions @ within)
            )
            variances, change = (
                (maps @ covariance * maps).sum(axis=1).reshape(variances.T.shape).T,
                0 * change,
            )
        errors = np.sqrt(variances + (contrasts(bias) ** 2).sum(axis=0) + shortfall**2)
        # No loading of such an axis can be further out than the axis is long.
        lengths = np.linalg.norm(directions * geometry.scales, axis=0) / geometry.scales
        errors[:, count:], change[:, :, count:] = np.minimum(errors, lengths)[:, count:], 0
        return LoadingErrors(
            contrasts(directions) + change[0], errors, freedom.clip(3, max(repeats.sum() - 1, 3))
        )
