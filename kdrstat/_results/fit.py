"""The fit that `kdr` and `sdr` return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import pandas as pd

from kdrstat import _stored
from kdrstat._checks import (
    one_of,
    proportion,
    refuse_beyond_memory,
    seed_from,
    usage,
    warn,
    whole_number,
)
from kdrstat._design.dask_problem import refusal
from kdrstat._design.problem import Problem
from kdrstat._inference.analysis import analyse, tests_of_terms
from kdrstat._inference.bootstrap import bootstrap
from kdrstat._inference.comparison import MethodResult, compare_methods, estimators_named
from kdrstat._inference.criteria import MAX_ROWS, DimensionChoice, choose_dimension
from kdrstat._inference.loadings import loading_tests
from kdrstat._inference.solution import Solution, at_bandwidths
from kdrstat._inference.sufficiency import sufficiency_test
from kdrstat._methods.registry import DEFAULT_METHODS
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.subspace import projector
from kdrstat._numerics.threads import with_block_threads
from kdrstat._report import pictures
from kdrstat._report.comparison import solutions_of
from kdrstat._report.curves import path_plot
from kdrstat._report.document import Document, Printable
from kdrstat._report.hypothesis import sufficiency_document
from kdrstat._report.loadings import (
    by_predictor,
    interval_table,
    long_table,
    term_test_table,
)
from kdrstat._report.notes import WEAK_SIGNAL
from kdrstat._report.predictions import predictions, probabilities, scores_of, survival_curves
from kdrstat._report.selection import kept_terms
from kdrstat._report.summary import fit_document, summary_document, summary_tables
from kdrstat._results.comparison import Comparison
from kdrstat._results.dimension import Dimension
from kdrstat._results.hypothesis import TestResult
from kdrstat._results.stability import Stability
from kdrstat._results.summary import Summary
from kdrstat._storage.schema import write_fit


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Printable):
    """Directions of the predictors that carry the response, from any method.

    Methods that resample take `rng`, which by default is the fit's own, and joblib's `n_jobs`.
    """

    _problem: Problem
    _solution: Solution
    _chosen: DimensionChoice | None = None  # when d was chosen from the data

    @property
    def d(self) -> int:
        return self._solution.d

    @property
    def n_obs(self) -> int:
        """The rows of the table that were used."""
        return self._problem.n_obs

    @property
    def method(self) -> str:
        return self._solution.estimator.name

    @property
    def converged(self) -> bool:
        return self._solution.model.converged

    @property
    def contrast(self) -> float | None:
        """KDR's Tr[G_Y (G + n eps I)^-1] at the directions; None for other methods."""
        return self._solution.model.contrast

    @property
    def tuning(self) -> Mapping[str, float]:
        """The settings that the fit used, whether tuned or given, as a read-only mapping.

        KDR has "bandwidth" (with "bandwidth_2" and so on for further axes),
        "regularization" and "shrinkage", and "selection_level" if terms were kept by a test.
        """
        return MappingProxyType(dict(self._solution.model.tuning))

    @property
    def selected(self) -> list[str]:
        """The names of the terms that have loadings: all that are usable, unless it is sparse."""
        return kept_terms(self._problem, self._solution)

    @property
    def eigenvalues(self) -> Floats | None:
        """Of the candidate matrix, for a method that has one."""
        values = self._solution.model.eigenvalues
        return None if values is None else values.copy()

    @property
    def directions(self) -> pd.DataFrame:
        """Columns of length 1 in the predictors' own units, with uncorrelated scores."""
        return by_predictor(self._problem.blueprint, self._solution.basis)

    @property
    def standardized_directions(self) -> pd.DataFrame:
        """The loadings per standard deviation of each predictor, in columns of length 1."""
        return by_predictor(self._problem.blueprint, self._solution.standardized)

    @property
    def projection(self) -> pd.DataFrame:
        """The p x p orthogonal projector onto the directions."""
        directions = self.directions
        refuse_beyond_memory("The projector", 2 * len(directions) ** 2, "Use the directions.")
        return pd.DataFrame(projector(directions.to_numpy()), directions.index, directions.index)

    @property
    def scores(self) -> pd.DataFrame:
        """The centred predictors times the directions, on the table's own index."""
        return scores_of(self._problem, self._solution, None)

    def _seed(self, rng: Any) -> int:
        return self._problem.seed if rng is None else seed_from(rng)

    @usage("Write fit.transform(table), or fit.transform(new=table).")
    def transform(self, new: Any) -> pd.DataFrame:
        """The scores of new rows; NaN for a row that lacks a predictor."""
        return scores_of(self._problem, self._solution, new)

    @usage("Write fit.predict(table) or fit.predict(new=table); predict_proba gives probabilities.")
    def predict(self, new: Any = None) -> pd.Series | pd.DataFrame:
        """The mean or the most probable class, by kernel regression on the scores.

        Without `new`, of the fitted rows. Several responses give a DataFrame. A censored response
        gives the mean time up to a horizon, which the result's name states.
        """
        return predictions(self._problem, self._solution, new)

    @usage("Write fit.predict_proba(table), or fit.predict_proba(new=table).")
    def predict_proba(self, new: Any = None) -> pd.DataFrame:
        """A column of probabilities for each class, from the same regression as `predict`."""
        return probabilities(self._problem, self._solution, new)

    @usage("Write fit.predict_survival(table, times=[1, 2, 5]).")
    def predict_survival(self, new: Any, times: Any) -> pd.DataFrame:
        """For a censored response, a column for each time: the probability of outlasting it."""
        return survival_curves(self._problem, self._solution, new, times)

    @with_block_threads
    def summary(
        self,
        *,
        bootstrap: int = 200,
        dimension: bool = True,
        compare: bool = True,
        rng: Any = None,
        n_jobs: int | None = None,
    ) -> Summary:
        """The directions, their stability, their number, and SIR, SAVE and pHd beside them.

        `bootstrap` is the number of resamples. With `bootstrap=0, dimension=False,
        compare=False` the summary is immediate.
        """
        if isinstance(bootstrap, bool):
            bootstrap = 200 * bootstrap
        problem, solution = self._problem, self._solution
        found = analyse(
            solution,
            self._chosen,
            n_resamples=whole_number("bootstrap", bootstrap, 0),
            dimension=dimension,
            compare=compare,
            seed=self._seed(rng),
            n_jobs=n_jobs,
        )
        tables = summary_tables(problem, solution, found)
        report = summary_document(problem, solution, found, tables, self._chosen is not None)
        return Summary(report, tables)

    @with_block_threads
    def bootstrap(
        self, n_resamples: int = 200, *, rng: Any = None, n_jobs: int | None = None
    ) -> Stability:
        """Refit on rows drawn with replacement, within classes and groups.

        Under a design, whole clusters or blocks of a series are drawn.
        """
        found = bootstrap(self._solution, n_resamples, self._seed(rng), n_jobs)
        return Stability(self._problem, self._solution, found)

    @with_block_threads
    def select_dimension(
        self,
        *,
        criterion: str = "cv",
        max_d: int | None = None,
        n_resamples: int = 200,
        max_rows: int = MAX_ROWS,
        rng: Any = None,
        n_jobs: int | None = None,
    ) -> Dimension:
        """As `kdrstat.select_dimension`, with this fit's method and options."""
        choice = choose_dimension(
            self._solution.estimator,
            self._problem.data,
            self._seed(rng),
            criterion=criterion,
            max_d=max_d,
            n_resamples=n_resamples,
            max_rows=max_rows,
            n_jobs=n_jobs,
        )
        return Dimension(choice, self._problem.formula)

    @with_block_threads
    def compare(
        self,
        *,
        methods: Sequence[str] = DEFAULT_METHODS,
        n_resamples: int = 50,
        rng: Any = None,
        n_jobs: int | None = None,
    ) -> Comparison:
        """As `kdrstat.compare`, with this fit's method first and at its d."""
        self._solution.require_directions("compare")
        if self._problem.census:
            raise refusal("compare()", "Read the held-out scores in summary()")
        estimators = estimators_named(methods, self._problem.data, self._solution.estimator)
        seed = self._seed(rng)
        results = compare_methods(self._problem.data, estimators, self.d, n_resamples, seed, n_jobs)
        return comparison_of(self._problem, results)

    @with_block_threads
    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each direction and term: estimate, std_error, statistic, pvalue, lower, upper.

        KDR has sandwich standard errors, and other methods those of `bootstrap()`. A basis is
        defined only up to rotation: the intervals are for the basis of the true subspace whose
        scores are nearest to the fitted scores. In a sparse fit they allow for the selection,
        and a dropped term has none.
        """
        solution = self._solution
        if solution.sandwich and solution.sandwich.is_weak:
            warn(WEAK_SIGNAL)
        tests = loading_tests(solution, self._problem.seed, proportion("level", level))
        return long_table(self._problem.blueprint, solution.basis, **tests._asdict())

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """The `lower` and `upper` ends of `tidy`'s intervals, by direction and term."""
        return interval_table(self.tidy(level))

    @with_block_threads
    def drop1(self, *, d: int | None = None, n_jobs: int | None = None) -> pd.DataFrame:
        """For each term, a test that it can be left out, with Holm's `pvalue_adjusted`.

        KDR has a Wald test, SIR and SAVE have the coordinate tests of R's dr, and the other
        methods, like KDR on a weak signal, a conditional independence test. A sparse fit tests
        each term given the clear ones, and a clear one conditional on its being so.

        For SIR, `d` is a working dimension. Read `pvalue_corrected`, which is the one that is
        adjusted: dr's p-values are too small when there are more than p + 1 slices.
        """
        return term_test_table(self._problem.blueprint, tests_of_terms(self._solution, d, n_jobs))

    @with_block_threads
    def sufficiency_test(self) -> TestResult:
        """Test that the response is independent of the predictors, given the directions."""
        found = sufficiency_test(self._problem.data, self._solution.model)
        n_obs = found.subsample or self.n_obs
        report = sufficiency_document(self._problem, self.d, found, n_obs)
        return TestResult(found.statistic, found.pvalue, n_obs, found.null, report)

    @with_block_threads
    def plot(
        self, kind: str = "summary", *, ax: Any = None, bandwidths: Sequence[float] = (1, 2, 4, 8)
    ) -> Any:
        """Draw the fit, and return the axes or, for several panels, the figure.

        Parameters
        ----------
        kind : {"summary", "loadings", "path", "widths"}
            The response against the scores; standardised loadings with intervals; KDR's widths
            and subspace along its annealing and tuning; or KDR refitted at each of `bandwidths`.
        ax : Axes, or an array with one for each panel
        """
        one_of("kind", kind, ("summary", "loadings", "path", "widths"))
        problem, solution = self._problem, self._solution
        solution.require_directions("plot")
        if kind == "summary":
            return pictures.plot_scores(problem, solution, ax)
        if kind == "loadings":
            return pictures.plot_loadings(problem, solution, self.tidy(), ax)
        path = pictures.required_path(solution, kind)
        if kind == "path":
            return path_plot(*path, ax)
        return pictures.plot_widths(problem, solution, at_bandwidths(solution, bandwidths), ax)

    def _document(self) -> Document:
        return fit_document(self._problem, self._solution, self._chosen is not None)

    def __reduce__(self) -> tuple[Any, ...]:
        return _stored.restore_fit, (write_fit(self._problem, self._solution, self._chosen),)

    def __copy__(self) -> "Fit":
        # It is immutable, and a copy through the stored form would lose the caller's functions.
        return self

    def __deepcopy__(self, memo: Any) -> "Fit":
        return self


def comparison_of(problem: Problem, results: list[MethodResult]) -> Comparison:
    fits = {name: Fit(problem, each) for name, each in solutions_of(results).items()}
    return Comparison(problem, results, fits)
