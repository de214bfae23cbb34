"""Bases, compared and normalised in the metric of the predictors' covariance."""

from dataclasses import dataclass

import numpy as np
import scipy

from kdrstat._data.observations import Observations
from kdrstat._data.partitions import Census
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.moments import centred, mean, standard_deviations
from kdrstat._numerics.subspace import largest_angle, orthonormal, symmetric_root, unit_columns
from kdrstat._numerics.whitening import Affine, principal_axes
from kdrstat._row_caps import GEOMETRY_ROWS
from kdrstat._runtime.caching import cached_property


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
        rows = self.data.subsample(GEOMETRY_ROWS)
        variances, axes = principal_axes(rows.x, rows.weights, self.scales[:, 0])
        return (axes * np.sqrt(variances) * self.scales).T

    @cached_property
    def factors(self) -> list[Ints]:
        """The columns of each term that has several indicators, of which a row has at most one."""

        def are_exclusive(x: Floats) -> bool:
            return bool(((x == 0) | (x == 1)).all() and x.sum(axis=1).max() <= 1)

        several = (columns for columns in self.data.terms.columns if len(columns) > 1)
        return [columns for columns in several if are_exclusive(self.data.x[:, columns])]

    @cached_property
    def level_contrasts(self) -> scipy.sparse.csr_array:
        """(p, p): it centres the loadings of each factor's levels on their mean over the rows."""
        contrasts = scipy.sparse.eye_array(len(self.centre), format="lil")
        for columns in self.factors:
            contrasts[np.ix_(columns, columns)] = np.eye(len(columns)) - self.centre[columns]
        return contrasts.tocsr()

    def against_mean(self, basis: Floats) -> Floats:
        return self.level_contrasts @ basis

    @cached_property
    def size_scales(self) -> Floats:
        """Standard deviations, and for a level the root of its share of the rows."""
        scales = self.scales.copy()
        for columns in self.factors:
            scales[columns, 0] = np.sqrt(self.centre[columns])
        return scales

    def sizes(self, basis: Floats) -> Floats:
        """The standardised loadings of each column, and then of each factor's baseline level.

        None depends on which level is the baseline. The squares of a factor's sizes sum to the
        variance of its part of the scores. A curve has one size, in its first column: its standard
        deviation, with the sign of its trend. So has a spectrum, with that of its largest loading.
        """
        sizes = self.against_mean(basis) * self.size_scales
        for columns in (self.data.terms.columns[j] for j in self.data.terms.curves):
            part = self.root[:, columns] @ basis[columns]
            sizes[columns] = 0
            sizes[columns[0]] = np.copysign(
                np.linalg.norm(part, axis=0), self.root[:, columns[0]] @ part
            )
        for columns in (self.data.terms.columns[j] for j in self.data.terms.spectra):
            own, sizes[columns] = basis[columns], 0
            peaks = np.take_along_axis(own, np.abs(own).argmax(axis=0)[None], axis=0)[0]
            spreads = np.linalg.norm(self.root[:, columns] @ own, axis=0)
            sizes[columns[0]] = np.copysign(spreads, peaks)
        baselines = (
            -np.sqrt(max(1 - self.centre[columns].sum(), 0)) * self.centre[columns] @ basis[columns]
            for columns in self.factors
        )
        return np.vstack([sizes, *baselines])

    def standardizing(self, basis: Floats) -> Floats:
        """What multiplies `against_mean(basis)` to give each direction sizes of length 1."""
        return self.size_scales / np.linalg.norm(self.sizes(basis), axis=0)

    def as_scores(self, basis: Floats) -> Floats:
        """Coordinates in which cosines are correlations between scores, whatever the units."""
        return self.root @ basis

    def correlations(self, basis: Floats) -> Floats:
        """The correlation of each predictor with each direction's scores; (p, d)."""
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
        """The same nested subspaces: uncorrelated scores, length 1, largest size positive."""
        if not basis.size:
            return basis
        if self.census:
            scores = self.as_scores(basis)
        else:
            scores = Affine(self.centre, basis)(self.data.x)
            scores = centred(scores, self.data.weights) * np.sqrt(self.data.weights)[:, None]
        triangle = np.asarray(np.linalg.qr(scores, mode="r"))
        directions = unit_columns(np.linalg.solve(triangle.T, basis.T).T)
        sizes = self.sizes(directions)
        largest = np.take_along_axis(sizes, np.abs(sizes).argmax(axis=0)[None], axis=0)
        return directions * np.sign(largest)

    def aligned(self, bases: Floats, directions: Floats) -> Floats:
        """For each basis in a stack, the one of its span with scores nearest the directions'.

        The scores keep their variances, so nothing depends on the predictors' units.
        """
        reference, scores = self.as_scores(directions), self.as_scores(bases)
        axes, others = orthonormal(reference), orthonormal(scores)
        left, _, right = np.linalg.svd(others.mT @ axes, full_matrices=False)
        return bases @ (np.linalg.pinv(scores) @ others @ left @ right @ (axes.T @ reference))

    def with_scaled_angles(self, bases: Floats, directions: Floats, factor: float) -> Floats:
        """The bases, with the tangents of their angles to the directions times the factor."""
        within = np.linalg.pinv(self.as_scores(directions)) @ self.as_scores(bases)
        return factor * bases + (1 - factor) * directions @ within

    def term_spreads(self, basis: Floats) -> Floats:
        """The standard deviation of each term's part of the scores, over theirs; (terms, d)."""
        parts = (self.root[:, columns] @ basis[columns] for columns in self.data.terms.columns)
        spreads = np.array([np.linalg.norm(each, axis=0) for each in parts])
        return spreads / np.linalg.norm(self.as_scores(basis), axis=0)

    def term_sizes(self, basis: Floats) -> Floats:
        """Standardised loadings (terms, d). Several columns have the size of their sum, which has
        a sign only if they are a curve."""
        terms, sizes = self.data.terms, self.sizes(basis)
        found = self.term_spreads(basis) * np.linalg.norm(self.as_scores(basis), axis=0)
        for j in [*np.flatnonzero(terms.sizes == 1), *terms.curves]:
            found[j] = sizes[terms.columns[j][0]]
        return found / np.linalg.norm(sizes, axis=0)

    def contributions(self, basis: Floats) -> Floats:
        """How far each column moves its term's part of the scores, per standard deviation of both.

        Unlike a level's loading, this is not large merely because the baseline level is rare.
        A curve counts once, in its first column.
        """
        sizes = np.zeros(basis.shape)
        for columns in self.data.terms.columns:
            root = self.root[:, columns]
            sizes[columns] = root.T @ (root @ basis[columns])
        sizes /= self.scales
        if (terms := self.data.terms).curves:
            in_curves = terms.columns_of(terms.curves)
            sizes[in_curves] = self.sizes(basis)[in_curves]
        return np.abs(sizes) / np.linalg.norm(self.as_scores(basis), axis=0)
