"""A method's directions for given rows, with what is derived from them on demand."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kdrstat._checks import positive_number
from kdrstat._data.observations import Observations
from kdrstat._data.partitions import Census, InMemory, Partitions
from kdrstat._families.family import Forecast
from kdrstat._families.kinds import kind_of
from kdrstat._families.outcomes import Observed, Outcomes
from kdrstat._inference.cross_fit import CrossFits
from kdrstat._inference.geometry import Geometry
from kdrstat._methods.model import Model, TermEvidence
from kdrstat._methods.registry import Estimator, term_evidence
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.moments import standard_deviations
from kdrstat._numerics.sensitivity import typical_rows, variance_shares
from kdrstat._numerics.whitening import Affine
from kdrstat._row_caps import CROSS_FIT_ROWS, ORDERING_ROWS, TEST_ROWS, TUNING_ROWS
from kdrstat._runtime.caching import cached_property
from kdrstat._runtime.parallel import long_work
from kdrstat._sampling.design import Draw
from kdrstat._variance.estimates import Tests
from kdrstat._variance.linearized_fit import LinearizedFit, table_estimates
from kdrstat._variance.missed_bends import with_missed_bends
from kdrstat._variance.score_tests import TermTester
from kdrstat._variance.whole_table import TableEstimate
from kdrstat.exceptions import KdrstatError

_RANKED_BY_LINK = 8


@dataclass(frozen=True, eq=False)
class Solution:
    data: Observations
    estimator: Estimator
    model: Model  # its basis is the directions as they are presented
    geometry: Geometry
    stored_forecast: Forecast | None = None
    known_cross_fits: CrossFits | None = None  # those made while choosing d
    # If the table is not in memory, its regressions of the "means" and for the "terms".
    table_estimates: Mapping[str, list[TableEstimate]] = field(default_factory=dict)

    @property
    def d(self) -> int:
        return self.model.d

    @property
    def basis(self) -> Floats:
        return self.model.basis

    @property
    def standardized(self) -> Floats:
        return self.geometry.against_mean(self.basis) * self.geometry.standardizing(self.basis)

    def _overall(self, sizes: Callable[[Floats], Floats]) -> Floats:
        """The root mean square of each row's sizes, weighted by the directions' shares."""
        return np.sqrt(sizes(self.basis) ** 2 @ self.shares)

    @property
    def influences(self) -> Floats:
        """How much each column contributes to the scores."""
        return self._overall(self.geometry.contributions)

    @property
    def term_influences(self) -> Floats:
        return self._overall(self.geometry.term_spreads)

    def largest_first(self, terms: Ints) -> Ints:
        """These terms by their influence. KDR's link decides among the leading ones."""
        terms = terms[np.argsort(-self.term_influences[terms], kind="stable")]
        if self.model.kernels and self.d > 1:
            data, leading = self.data.subsample(TUNING_ROWS), terms[:_RANKED_BY_LINK]
            sizes = self.model.kernels.in_response_units(data).term_variation(data, leading)
            terms[:_RANKED_BY_LINK] = leading[np.argsort(-sizes, kind="stable")]
        return terms

    @cached_property
    def shares(self) -> Floats:
        """Each direction's share of the signal: of the eigenvalues, or of the link's variation."""
        model, d = self.model, self.d
        if d <= 1:
            return np.ones(d)
        if model.eigenvalues is not None:
            sizes = np.abs(model.eigenvalues[:d]) + 1e-300
            return sizes / sizes.sum()
        data = self.data.subsample(ORDERING_ROWS)
        if model.kernels:
            own, presented = map(
                self.geometry.as_scores, (model.kernels.scoring.matrix, self.basis)
            )
            return model.kernels.in_response_units(data).signal_shares(
                data, np.linalg.lstsq(own, presented)[0]
            )
        rows = data.predictors.take(typical_rows(data.weights))

        def means(scores: Floats) -> Floats:
            steps = (scores - self.scores(rows.x)) @ np.linalg.pinv(self.basis)
            return np.array([self.outcomes.means(rows._replace(x=rows.x + each)) for each in steps])

        return variance_shares(means, self.scores(data.x), data.weights)

    @property
    def scores(self) -> Affine:
        return Affine(self.geometry.centre, self.basis)

    @cached_property
    def cross_fits(self) -> CrossFits:
        return self.known_cross_fits or CrossFits(self.estimator, self.data)

    @cached_property
    @long_work
    def forecast(self) -> Forecast:
        return self.stored_forecast or self.model.forecast(self.data)

    @cached_property
    @long_work
    def calibrated_forecast(self) -> Forecast:
        """The forecast with the law of held-out errors, if its quantiles need one.

        If the rows cannot be cross-fitted, the in-sample errors are used.
        """
        forecast, data = self.forecast, self.data.validation_sample(CROSS_FIT_ROWS)
        errors = forecast.standardized(data)
        if not errors.size or forecast.quantiles(data.predictors, np.empty(0)) is not None:
            return forecast
        with suppress(KdrstatError):
            errors = self.cross_fits.on(CROSS_FIT_ROWS, 0).held_out(self.d).errors
        return forecast.calibrated(data, errors)

    @cached_property
    def score_limits(self) -> Floats:
        """Limits (2, d) a little beyond the fitted scores, which a new row seldom exceeds."""
        scores = np.sort(self.scores(self.data.x), axis=0)
        count, spreads = min(5, len(scores) - 1), standard_deviations(scores, self.data.weights)
        lower_tail = scores[count] - scores[:count].mean(axis=0)
        upper_tail = scores[-count:].mean(axis=0) - scores[-count - 1]
        tails = lower_tail, upper_tail
        below, above = np.clip(10 * np.array(tails), 0.1 * spreads, 2 * spreads)
        return np.array([scores[0] - below, scores[-1] + above])

    @property
    def is_weak(self) -> bool:
        """Whether no axis is informative, so that the link's slopes are themselves noise."""
        return self.model.kernels is not None and not self.model.n_informative

    @cached_property
    def _draw(self) -> Draw | None:
        """Only independent rows can stand for a larger table."""
        return self.data.design.subsample(TEST_ROWS) if self.data.design.is_exchangeable else None

    @cached_property
    def sample(self) -> Observations:
        """The rows of the regressions."""
        return self.data.drawn(self._draw)

    @property
    def sample_rows(self) -> Any:
        return self._draw.rows if self._draw else slice(None)

    def _for_all_rows(self, fit: LinearizedFit, name: str) -> LinearizedFit:
        if self.geometry.census:
            return replace(fit, table=self.table_estimates.get(name))
        if len(fit.data) == len(self.data):
            return fit
        return fit.for_table(table_estimates([fit], InMemory(self.data))[0])

    def regressions_of(self, observed: Observed, is_flat: bool = False) -> LinearizedFit:
        """The regressions of these outcomes, with every term, from which effects are estimated."""
        fit = LinearizedFit(self.sample, self.model.index(self.sample), observed, True, is_flat)
        return self._for_all_rows(fit if is_flat else with_missed_bends(fit), "means")

    @cached_property
    def outcomes(self) -> Outcomes:
        return self.forecast.outcomes(self.sample)

    @cached_property
    def mean_regressions(self) -> LinearizedFit:
        return self.regressions_of(self.outcomes.observed)

    @cached_property
    def regressions(self) -> LinearizedFit:
        """The regressions from which the terms are tested and the loadings estimated."""
        kernels, data = self.model.kernels, self.sample
        family = kernels.family if kernels else kind_of(data.response).family(data)
        return self._for_all_rows(self.model.index(data).tested(data, family), "terms")

    @cached_property
    def tester(self) -> TermTester:
        return TermTester(self.regressions)

    @cached_property
    def term_tests(self) -> Tests:
        return self.tester(self.data.terms.columns)

    @cached_property
    def region_tests(self) -> Tests:
        terms = self.data.terms
        return self.tester([own for j in terms.spectra for own in terms.regions(j)])

    @property
    def kept_columns(self) -> np.ndarray:
        terms = self.data.terms.of_column
        return np.isin(terms, terms if self.model.kept is None else self.model.kept)

    @cached_property
    def freedom(self) -> Floats:
        """For each column, the effective number of its loadings in a direction."""
        return self.model.freedom(self.data) * self.kept_columns

    @property
    def keeps_significant_terms(self) -> bool:
        """Whether each term is kept for passing a test, and is then not shrunk on its own."""
        return "selection_level" in self.model.tuning

    @cached_property
    def term_evidence(self) -> TermEvidence:
        tested = self.model if self.keeps_significant_terms else None
        return term_evidence(self.data, max(self.d, 1), tested)

    def require_directions(self, action: str) -> None:
        if self.d == 0:
            dense = "" if self.model.kept is None else " and sparse=False"
            raise KdrstatError(
                f"This fit has d = 0, so there are no directions to {action}. "
                f"Refit with d=1{dense} to see the best one regardless."
            )


def solve(
    estimator: Estimator, data: Observations, d: int, cross_fits: CrossFits | None = None
) -> Solution:
    model, geometry = estimator.fit(data, d), Geometry(data)
    model = replace(model, basis=geometry.presented(model.basis))
    return Solution(data, estimator, model, geometry, known_cross_fits=cross_fits)


def on_whole_table(
    solution: Solution, held: Observations, table: Partitions, census: Census
) -> Solution:
    """Extend a sample's solution to the whole table. Only the `held` rows stay in memory."""
    estimator, model, geometry = solution.estimator, solution.model, Geometry(held, census)
    if model.d and estimator.method.on_table:
        model = estimator.method.on_table(model, solution.data, table, **estimator.options)
    found = Solution(
        held, estimator, replace(model, basis=geometry.presented(model.basis)), geometry
    )
    if not held.design.is_subsample:
        return found
    fits = {"means": found.mean_regressions}
    if estimator.method.has_likelihood:
        fits["terms"] = found.regressions
    estimates = dict(zip(fits, table_estimates(list(fits.values()), table), strict=True))
    return replace(found, stored_forecast=found.forecast, table_estimates=estimates)


def at_bandwidths(solution: Solution, bandwidths: Any) -> dict[float, Solution]:
    if np.ndim(bandwidths) != 1 or not len(bandwidths):
        raise KdrstatError("bandwidths must be a list of positive numbers, such as [1, 2, 4].")
    return {
        width: solve(solution.estimator.with_options(bandwidth=width), solution.data, solution.d)
        for width in (positive_number("Each bandwidth", width) for width in bandwidths)
    }
