"""A fitted link and the prior of its loadings, which can be stored and applied to other rows."""

from dataclasses import dataclass, replace

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._data.terms import Standardization
from kdrstat._families.family import Family
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.moments import centred, standard_deviations
from kdrstat._numerics.sensitivity import typical_rows, variance_shares
from kdrstat._numerics.whitening import Affine
from kdrstat._smoothing.kernel_regression import LinkPrior, Surface
from kdrstat._smoothing.linearization import Linearization
from kdrstat._variance.linearized_fit import FittedIndex


@dataclass(frozen=True)
class KernelModel:
    scoring: Affine  # to scores of variance 1
    group_points: Floats
    family: Family
    kernel: LinkPrior
    link: Surface
    # Of the standardised loadings, in the terms' `prior_shape`; 0 for a term that is dropped
    variances: Floats
    n_informative: int  # how many of the axes gain more than noise would

    def standardization(self, data: Observations) -> Standardization:
        found = data.terms.standardization(data.x, data.weights)
        return replace(found, centre=self.scoring.centre)

    def linearization(self, data: Observations) -> Linearization:
        rows, scores = self.family.rows(data, self.group_points), self.scoring(data.x)
        family = self.family.refitted(rows, self.link(rows.points(scores)))
        return Linearization(scores, rows, family, self.kernel, self.link)

    def in_response_units(self, data: Observations) -> "KernelModel":
        """The model with a link for each number's mean and standard deviation, over its spread.

        Learned features are weighted by their precision, which says little of what matters to y.
        """
        y, roots = data.response.numbers, np.sqrt(data.weights)[:, None]
        if not (self.family.n_learned and y.size) or data.response.n_classes:
            return self
        points = self.family.rows(data, self.group_points).points(self.scoring(data.x))
        features = centred(self.link(points), data.weights)
        regress = np.linalg.pinv(features * roots) * roots.T
        y = centred(y, data.weights) / standard_deviations(y, data.weights)
        deviations = np.sqrt(np.pi / 2) * np.abs(y - features @ (regress @ y))
        return replace(self, link=self.link.mixed(regress @ np.hstack([y, deviations])))

    def signal_shares(self, data: Observations, axes: Floats) -> Floats:
        """Of the link's variation, along each of the directions `scoring.matrix @ axes`."""
        rows, d = self.family.rows(data, self.group_points), len(axes)
        points = rows.points(self.scoring(data.x))
        covariates = points[typical_rows(rows.weights), d:]
        fitted = self.link(points)

        def link(scores: Floats) -> Floats:
            own = scores.reshape(-1, d) @ np.linalg.pinv(axes)
            values = self.link(np.hstack([own, np.tile(covariates, (len(scores), 1))]))
            # Where no row lies, a flexible link can take any value.
            return values.clip(fitted.min(axis=0), fitted.max(axis=0))

        return variance_shares(link, points[:, :d] @ axes, rows.weights)

    def term_variation(self, data: Observations, terms: Ints) -> Floats:
        """The link's mean squared change when a term takes another row's value: about twice
        Sobol's total index, times the link's variance."""
        rows, scores = self.family.rows(data, self.group_points), self.scoring(data.x)
        fitted, found = self.link(rows.points(scores)), []
        orders = np.argsort(np.random.default_rng(0).random((1 + 4000 // len(data), len(data))))
        for columns in (data.terms.columns[j] for j in terms):
            part, total = data.x[:, columns] @ self.scoring.matrix[columns], 0.0
            for order in orders:
                moved = self.link(rows.points(scores - part + part[order]))
                changes = moved.clip(fitted.min(axis=0), fitted.max(axis=0)) - fitted
                total += (
                    rows.weights * data.weights[order][rows.subjects] @ (changes**2).sum(axis=1)
                )
            found.append(total)
        return np.array(found)

    def index(self, data: Observations) -> FittedIndex:
        # The last of a hazard's covariates is the period, which is no column of the table.
        scales = self.kernel.scales[
            : data.predictors.take(slice(1)).covariates(self.group_points).size
        ]
        kernel = self.kernel._replace(scales=scales, warps=self.kernel.warps[: len(scales)])
        variances = self.variances.take(data.terms.priors) * ~data.terms.are_empty
        return FittedIndex(self.scoring, self.group_points, kernel, variances, self.n_informative)

    def with_terms(self, data: Observations, terms: np.ndarray) -> "KernelModel":
        """The same model for `data.with_terms(terms)`."""
        columns = data.terms.columns_of(terms)
        scoring = Affine(*(each[columns] for each in self.scoring))
        return replace(self, scoring=scoring, variances=self.variances[terms])

    def among_all_terms(self, data: Observations, terms: np.ndarray) -> "KernelModel":
        """The inverse of `with_terms`."""
        columns, centre = data.terms.columns_of(terms), data.weights @ data.x / data.size
        matrix = np.zeros((len(centre), self.scoring.matrix.shape[1]))
        variances = np.zeros(data.terms.prior_shape)
        centre[columns], matrix[columns], variances[terms] = *self.scoring, self.variances
        return replace(self, scoring=Affine(centre, matrix), variances=variances)
