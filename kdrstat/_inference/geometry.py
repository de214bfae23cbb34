"""Bases compared and normalised in the light of the predictors' covariance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred, mean, standard_deviations
from kdrstat._numerics.subspace import largest_angle, orthonormal, unit_columns
from kdrstat._numerics.whitening import Affine, principal_axes
from kdrstat._sample.observations import Observations


@dataclass(frozen=True)
class Geometry:
    data: Observations

    @cached_property
    def centre(self) -> Floats:
        return mean(self.data.x, self.data.weights)

    @cached_property
    def scales(self) -> Floats:
        return standard_deviations(self.data.x, self.data.weights)[:, None]

    @cached_property
    def _root(self) -> Floats:
        rows = self.data.subsample(100_000)
        variances, axes = principal_axes(rows.x, rows.weights, self.scales[:, 0])
        return (axes * np.sqrt(variances) * self.scales).T

    def as_scores(self, basis: Floats) -> Floats:
        """Coordinates in which cosines are correlations between scores, whatever the units."""
        return self._root @ basis

    def angle(self, a: Floats, b: Floats) -> Floats:
        return largest_angle(self.as_scores(a), self.as_scores(b))

    def presented(self, basis: Floats) -> Floats:
        """The same nested subspaces: uncorrelated scores, length 1, largest loading positive."""
        if not basis.size:
            return basis
        weights = self.data.weights
        scores = centred(Affine(self.centre, basis)(self.data.x), weights)
        triangle = np.asarray(np.linalg.qr(scores * np.sqrt(weights)[:, None], mode="r"))
        directions = unit_columns(np.linalg.solve(triangle.T, basis.T).T)
        loadings = directions * self.scales
        largest = np.take_along_axis(loadings, np.abs(loadings).argmax(axis=0)[None], axis=0)
        return directions * np.sign(largest)

    def aligned(self, bases: Floats, directions: Floats) -> Floats:
        """For each basis in a stack, the one of its span with scores nearest the directions'.

        The scores keep their variances, so nothing depends on the predictors' units.
        """
        reference, scores = self.as_scores(directions), self.as_scores(bases)
        axes, others = orthonormal(reference), orthonormal(scores)
        left, _, right = np.linalg.svd(others.mT @ axes)
        return bases @ (np.linalg.pinv(scores) @ others @ left @ right @ (axes.T @ reference))
