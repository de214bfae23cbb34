"""Bases compared and normalised in the light of the predictors' covariance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred, mean, standard_deviations
from kdrstat._numerics.subspace import largest_angle, orthonormal, symmetric_root, unit_columns
from kdrstat._numerics.whitening import Affine, principal_axes
from kdrstat._sample.observations import Observations
from kdrstat._sample.partitions import Census


@dataclass(frozen=True)
class Geometry:
    data: Observations
    census: Census | None = None  # if the rows are only a sample

    @cached_property
    def centre(self) -> Floats:
        return self.census.centre if self.census else mean(self.data.x, self.data.weights)

    @cached_property
    def scales(self) -> Floats:
        if self.census:
            return np.sqrt(self.census.covariance.diagonal())[:, None]
        return standard_deviations(self.data.x, self.data.weights)[:, None]

    @cached_property
    def root(self) -> Floats:
        if self.census:
            correlations = self.census.covariance / self.scales / self.scales.T
            return symmetric_root(correlations) * self.scales.T
        rows = self.data.subsample(100_000)
        variances, axes = principal_axes(rows.x, rows.weights, self.scales[:, 0])
        return (axes * np.sqrt(variances) * self.scales).T

    def as_scores(self, basis: Floats) -> Floats:
        """Coordinates in which cosines are correlations between scores, whatever the units."""
        return self.root @ basis

    def correlations(self, basis: Floats) -> Floats:
        """Of each predictor with each direction's scores."""
        if self.census:
            products = self.census.covariance @ basis
        else:
            shares = self.data.weights[:, None] / self.data.size
            scores = Affine(self.centre, basis)(self.data.x)
            products = (self.data.x - self.centre).T @ (shares * scores)
        return products / self.scales / np.sqrt((basis * products).sum(axis=0))

    def angle(self, a: Floats, b: Floats) -> Floats:
        return largest_angle(self.as_scores(a), self.as_scores(b))

    def presented(self, basis: Floats) -> Floats:
        """The same nested subspaces: uncorrelated scores, length 1, largest loading positive."""
        if not basis.size:
            return basis
        if self.census:
            scores = self.as_scores(basis)
        else:
            scores = Affine(self.centre, basis)(self.data.x)
            scores = centred(scores, self.data.weights) * np.sqrt(self.data.weights)[:, None]
        triangle = np.asarray(np.linalg.qr(scores, mode="r"))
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
        left, _, right = np.linalg.svd(others.mT @ axes, full_matrices=False)
        return bases @ (np.linalg.pinv(scores) @ others @ left @ right @ (axes.T @ reference))

    def tilted(self, bases: Floats, directions: Floats, factor: float) -> Floats:
        """Spans further from the directions': the tangents of their angles times the factor."""
        within = np.linalg.pinv(self.as_scores(directions)) @ self.as_scores(bases)
        return factor * bases + (1 - factor) * directions @ within

    def contributions(self, basis: Floats) -> Floats:
        """How far each column moves its term's part of the scores, per standard deviation of both.

        Unlike a level's loading, this is not large merely because the baseline level is rare.
        """
        sizes = np.zeros(basis.shape)
        for columns in self.data.terms.columns:
            root = self.root[:, columns]
            sizes[columns] = root.T @ (root @ basis[columns])
        return np.abs(sizes) / self.scales / np.linalg.norm(self.as_scores(basis), axis=0)
