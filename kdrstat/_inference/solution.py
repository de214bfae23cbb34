"""A method's directions for given rows, with what is derived from them on demand."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kdrstat._checks import positive_number
from kdrstat._inference.geometry import Geometry
from kdrstat._inference.refits import predictive_distribution, residuals_under
from kdrstat._inference.standard_errors import AMPLE, MOST_SANDWICH_ROWS, Sandwich
from kdrstat._methods.model import Model, TermEvidence
from kdrstat._methods.registry import Estimator, term_evidence
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import standard_deviations
from kdrstat._numerics.subspace import unit_columns
from kdrstat._numerics.threads import with_block_threads
from kdrstat._numerics.whitening import Affine
from kdrstat._sample.design import Draw
from kdrstat._sample.observations import Observations
from kdrstat._sample.partitions import Census, Partitions
from kdrstat._smoothing.distribution import Distribution
from kdrstat._smoothing.hazard import SurvivalPredictor
from kdrstat._smoothing.predictor import Predictor
from kdrstat.exceptions import KdrstatError

_JACKKNIFE_GROUPS = 10


@dataclass(frozen=True, eq=False)
class Solution:
    data: Observations
    estimator: Estimator
    model: Model  # its basis is the directions as they are presented
    geometry: Geometry
    stored_predictor: Predictor | SurvivalPredictor | None = None
    stored_distribution: Distribution | None = None

    @property
    def d(self) -> int:
        return self.model.d

    @property
    def basis(self) -> Floats:
        return self.model.basis

    @property
    def standardized(self) -> Floats:
        return unit_columns(self.basis * self.geometry.scales)

    @property
    def influences(self) -> Floats:
        """Of each column, on the directions that the rows determine. The first counts most."""
        leading = self.basis[:, : self.model.n_determined]
        sizes = self.geometry.contributions(leading) / np.arange(1, leading.shape[1] + 1)
        return sizes.max(axis=1, initial=0)

    @property
    def scores(self) -> Affine:
        return Affine(self.geometry.centre, self.basis)

    @cached_property
    @with_block_threads
    def predictor(self) -> Predictor | SurvivalPredictor | None:
        return self.stored_predictor or self.model.predictor(self.data)

    @cached_property
    @with_block_threads
    def distribution(self) -> Distribution | None:
        """None unless the response is one number."""
        if self.data.response.numbers.shape[1] != 1 or self.data.response.n_classes:
            return None
        return self.stored_distribution or predictive_distribution(
            self.estimator, self.data, self.model, self.geometry
        )

    @cached_property
    def score_ranges(self) -> Floats:
        """The least, the greatest and the standard deviation of each direction's scores."""
        scores = self.scores(self.data.x)
        spreads = standard_deviations(scores, self.data.weights)
        return np.array([scores.min(axis=0), scores.max(axis=0), spreads])

    @property
    def residuals(self) -> Floats:
        data, predictor = self.data, self.predictor
        assert predictor is not None
        return residuals_under(predictor, data, *predictor(data.x, data.groups, data.given_values))

    @cached_property
    @with_block_threads
    def sandwich(self) -> Sandwich | None:
        """None for a method that does not know the influence of each row."""
        part = self.model.regression_rows(self.data) if self.model.kernels else self.data
        part = part.drawn(part.design.variance_sample(MOST_SANDWICH_ROWS))
        local = self.model.linearization(part)
        if local is None:
            return None
        sandwich = Sandwich(local, self.model.smoother(part), part.design)
        if (sandwich.is_faint or self.data.design.n_units < AMPLE) and len(
            self.data
        ) >= _JACKKNIFE_GROUPS:
            # Very few clusters give no folds.
            with suppress(KdrstatError):
                sandwich.widen_to(self._jackknife_errors(), self.basis, self.geometry)
        return sandwich

    def _jackknife_errors(self) -> Floats:
        """Of the determined directions, from whole refits without each tenth of the rows."""
        data, d = self.data, self.model.n_determined
        groups = data.design.folds(np.random.default_rng(0), _JACKKNIFE_GROUPS)
        refit, bases = self.estimator.refitter(data, self.model), []
        for rows in (np.flatnonzero(groups != group) for group in np.unique(groups)):
            with suppress(KdrstatError, np.linalg.LinAlgError):
                bases.append(refit(Draw(rows, data.design.take(rows)))[:, :d])
        directions = self.basis[:, :d]
        moves = self.geometry.aligned(np.array(bases or [directions]), directions) - directions
        return np.sqrt(max(len(bases) - 1, 0) * (moves**2).mean(axis=0))

    @property
    def kept_columns(self) -> np.ndarray:
        terms = self.data.terms.of_column
        return np.isin(terms, terms if self.model.kept is None else self.model.kept)

    @property
    def keeps_clear_terms(self) -> bool:
        """Whether each term is kept for passing a test, and is then not shrunk on its own."""
        return "selection_level" in self.model.tuning

    @cached_property
    def term_evidence(self) -> TermEvidence:
        return term_evidence(self.data, max(self.d, 1))

    def require_directions(self, action: str) -> None:
        if self.d == 0:
            dense = "" if self.model.kept is None else " and sparse=False"
            raise KdrstatError(
                f"No dependence was found (d = 0), so there are no directions to {action}. "
                f"Refit with d=1{dense} to see the best one regardless."
            )


def solve(estimator: Estimator, data: Observations, d: int, known: Model | None = None) -> Solution:
    model, geometry = known or estimator.fit(data, d), Geometry(data)
    return Solution(
        data, estimator, replace(model, basis=geometry.presented(model.basis)), geometry
    )


def on_whole_table(
    solution: Solution, held: Observations, table: Partitions, census: Census
) -> Solution:
    """From the solution for a sample. Only the `held` rows stay in memory."""
    estimator, model, geometry = solution.estimator, solution.model, Geometry(held, census)
    if model.d and estimator.method.on_table:
        model = estimator.method.on_table(model, solution.data, table, **estimator.options)
    return Solution(
        held, estimator, replace(model, basis=geometry.presented(model.basis)), geometry
    )


def at_bandwidths(solution: Solution, bandwidths: Any) -> dict[float, Solution]:
    if np.ndim(bandwidths) != 1 or not len(bandwidths):
        raise KdrstatError("bandwidths must be a list of positive numbers, such as [1, 2, 4].")
    return {
        width: solve(solution.estimator.with_options(bandwidth=width), solution.data, solution.d)
        for width in (positive_number("Each bandwidth", width) for width in bandwidths)
    }
