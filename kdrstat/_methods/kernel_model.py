"""A fitted link and the prior of its loadings, which can be stored and applied to other rows."""

from dataclasses import dataclass, replace

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._data.terms import Standardization
from kdrstat._families.family import Family
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.whitening import Affine
from kdrstat._smoothing.evidence import VARIANCE
from kdrstat._smoothing.kernel_regression import KernelBasis, LinkPrior, Surface
from kdrstat._smoothing.linearization import Linearization
from kdrstat._smoothing.smooth import newton
from kdrstat._variance.influence import Influence


@dataclass(frozen=True)
class KernelModel:
    scoring: Affine  # to scores of variance 1
    group_points: Floats
    family: Family
    kernel: LinkPrior
    link: Surface
    # (terms, 2): of the standardised loadings of a term's linear part and cosines; 0 if dropped
    variances: Floats
    n_informative: int  # how many of the axes gain more than noise would
    covariance: Floats | None = None  # of the stacked columns of `scoring`, from the passes

    def standardization(self, data: Observations) -> Standardization:
        found = data.terms.standardization(data.x, data.weights)
        return replace(found, centre=self.scoring.centre)

    def linearization(self, data: Observations) -> Linearization:
        rows, scores = self.family.rows(data, self.group_points), self.scoring(data.x)
        family = self.family.refitted(rows, self.link(rows.points(scores)))
        return Linearization(scores, rows, family, self.kernel, self.link)

    def influence(self, data: Observations) -> Influence:
        standardization = self.standardization(data)
        basis = standardization.standardized(self.scoring.matrix)
        variances = self.variances.take(data.terms.priors)
        local = self.linearization(data)
        n_loadings = np.count_nonzero(variances) * basis.shape[1]
        if family := self.family.for_tests(data, local.eta, n_loadings):
            rows = family.rows(data, self.group_points)
            kernel = self.kernel._replace(curved=VARIANCE)
            link = newton(KernelBasis(local.points, kernel), rows, family).surface
            local = Linearization(local.scores, rows, family, kernel, link)
        x = standardization(data.x)
        inflation = data.terms.inflation(x, data.weights, variances != 0)
        return Influence(local, x, basis, variances, inflation)

    def with_terms(self, data: Observations, terms: np.ndarray) -> "KernelModel":
        """The same model for `data.with_terms(terms)`."""
        columns = data.terms.columns_of(terms)
        scoring = Affine(*(each[columns] for each in self.scoring))
        return replace(self, scoring=scoring, variances=self.variances[terms])

    def among_all_terms(self, data: Observations, terms: np.ndarray) -> "KernelModel":
        """The inverse of `with_terms`."""
        columns, centre = data.terms.columns_of(terms), data.weights @ data.x / data.size
        matrix = np.zeros((len(centre), self.scoring.matrix.shape[1]))
        variances = np.zeros((len(data.terms.columns), 2))
        centre[columns], matrix[columns], variances[terms] = *self.scoring, self.variances
        return replace(self, scoring=Affine(centre, matrix), variances=variances, covariance=None)
