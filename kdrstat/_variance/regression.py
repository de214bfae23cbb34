"""The one regression: a ridge regression of an outcome's working response on the Jacobian.

Every estimate is a linear function of it. It is one Newton step from the link fitted at the given
scores, so where that link is straight it is the regression of `lm` or `glm`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kdrstat._families.outcomes import Outcome
from kdrstat._numerics.arrays import Floats
from kdrstat._runtime.caching import cached_property
from kdrstat._sampling.design import SamplingDesign
from kdrstat._variance.jacobian import Jacobian, Points
from kdrstat._variance.link_fit import IndexPrior, LinkFit, pearson_dispersion
from kdrstat._variance.prior_variances import RidgeFactors
from kdrstat._variance.sandwich import Residuals
from kdrstat._variance.whole_table import TableEstimate, matched_response, matched_sandwich
from kdrstat._variance.working_weights import VarianceFunction


class LinearEstimates(NamedTuple):
    """Of m linear functions of one regression's coefficients."""

    values: Floats  # (m,)
    weights: Floats  # (n, m) on the working response
    bias: Floats  # (m, q): its products with itself are the mean squared bias under the prior


@dataclass(frozen=True)
class JacobianRegression:
    outcome: Outcome
    points: Points
    design: SamplingDesign
    prior: IndexPrior
    link: LinkFit
    table: TableEstimate | None = None  # if the rows are a sample that stands for their table

    @classmethod
    def of(
        cls, outcome: Outcome, points: Points, design: SamplingDesign, prior: IndexPrior
    ) -> "JacobianRegression":
        return cls(outcome, points, design, prior, LinkFit.of(outcome, points, design, prior))

    @property
    def jacobian(self) -> Jacobian:
        return self.link.jacobian

    @cached_property
    def _rows(self) -> tuple[Floats, Floats, Floats, Floats]:
        """The weighted columns and response; each copy's precision; and its fitted mean."""
        local = self.jacobian.at(self.points)
        precisions, response = self.link.variance.working_rows(self.outcome, local.eta)
        roots, columns = np.sqrt(self.design.weights * precisions), local.matrix
        columns *= roots[:, None]
        means = self.outcome.scale.unlinked(local.eta)
        return columns, roots * response, precisions, means

    @property
    def columns(self) -> Floats:
        return self._rows[0]

    @cached_property
    def response(self) -> Floats:
        columns, response, precisions, means = self._rows
        if self.table:
            return matched_response(self.table, self.ridge, columns, self.spreads, response)
        if not self.prior.keeps_penalty:
            return response
        roots = np.sqrt(self.design.weights * precisions) + 1e-100
        return response + self.ridge.leverages * self.outcome.scale.skew(means) / roots / 2

    @property
    def precisions(self) -> Floats:
        return self._rows[2]

    def _with_changes(self, spreads: Floats) -> Floats:
        """The prior's standard deviations, with those of the changes in the loadings."""
        changes = self.prior.change_spreads(self.link.dispersion)
        return np.append(spreads, np.resize(changes, self.columns.shape[1] - len(spreads)))

    @cached_property
    def spreads(self) -> Floats:
        return self._with_changes(self.link.spreads)

    @cached_property
    def doubts(self) -> Floats:
        """The standard deviations of the true coefficients, by which a bias is judged."""
        return self._with_changes(self.link.doubts) * np.sqrt(self.dispersion)

    @cached_property
    def ridge(self) -> RidgeFactors:
        return RidgeFactors.of(self.columns, self.spreads)

    @cached_property
    def coefficients(self) -> Floats:
        return self.ridge.coefficients(self.response)

    @cached_property
    def dispersion(self) -> float:
        return pearson_dispersion(self.outcome, self.ridge, self.response, self.design)

    @cached_property
    def is_exact(self) -> bool:
        """Whether the residuals are no more than rounding errors."""
        roots = self.columns[:, 0]
        spread = self.response - roots * (roots @ self.response) / (roots @ roots)
        return bool((self.ridge.residuals(self.response) ** 2).sum() < 1e-12 * spread @ spread)

    @cached_property
    def _noise_scales(self) -> Floats:
        """Each row's standard deviation under the model, relative to the others'.

        A curved link reproduces its most extreme rows, so the sandwich cannot see how noisy a
        number is there. As weights these would flatten the link, so only the variance has them.
        """
        outcome, means = self.outcome, self._rows[3]
        if not (outcome.scale.is_identity and len(self.jacobian.loaded)):
            return np.ones(len(means))
        weights, unfitted = self.design.weights, 1 - self.design.row_leverages(self.ridge.leverages)
        errors = self.ridge.residuals(self.response) / np.sqrt(
            weights * self.precisions * unfitted.clip(1e-6)
        )
        found = VarianceFunction.of(
            outcome._replace(values=means + errors), means, weights * unfitted
        )
        return np.sqrt(1 + found.size * found.growth(self.precisions, means))

    def residuals(self, added: Floats | None = None) -> Residuals:
        """Of this regression, or of that with more columns, whose prior is flat."""
        hat, values = self.ridge.hat_root, self.ridge.residuals(self.response)
        if added is not None:
            rest = self.ridge.residuals(added)
            sizes, axes = np.linalg.eigh(added.T @ rest)
            is_new = sizes > 1e-8 * np.vdot(added, added)
            further = rest @ axes[:, is_new] / np.sqrt(sizes[is_new])
            hat, values = np.hstack([hat, further]), values - further @ (self.response @ further)
        roots = np.sqrt(self.precisions)
        skewness = (
            self.outcome.scale.skew(self._rows[3]) * np.sqrt(self.dispersion) / (roots + 1e-50)
        )
        found = Residuals(
            values, hat, roots, skewness, self.outcome.has_unit_dispersion, self._noise_scales
        )
        if self.table is None or added is not None:
            return found
        each = values / np.sqrt(self.design.copies)
        return found._replace(
            to_table=matched_sandwich(self.table, self.ridge, self.columns, self.spreads, each)
        )

    def estimates(self, gradients: Floats) -> LinearEstimates:
        """Of gradients (m, q) @ theta. Where the line is shrunk, as on a wide table, the slope
        along each gradient gets a flat prior of its own."""
        weights, shrunk = self.ridge.hat_root @ (self.ridge.root @ gradients.T), self.link.shrunk
        if len(shrunk):
            own = self.columns[:, shrunk] @ gradients[:, shrunk].T
            lost = (gradients[:, shrunk] ** 2).sum(axis=1) - (weights * own).sum(axis=0)
            rest = self.ridge.residuals(own)
            weights += (
                rest * lost / ((rest * own).sum(axis=0) + 1e-10 * (own**2).sum(axis=0) + 1e-300)
            )
        bias = (weights.T @ self.columns - gradients) * self.doubts
        return LinearEstimates(self.response @ weights, weights, bias)

    def for_table(self, table: TableEstimate | None) -> "JacobianRegression":
        """The regression with the sample's rows weighted up to the table's size.

        A kernel part that the sample cannot tell from 0 is taken in, since the table may show it.
        """
        link = replace(self.link, spreads=self.link.doubts)
        return replace(self, design=self.design.as_whole_table(), link=link, table=table)
