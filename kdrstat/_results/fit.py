"""The fit that `kdr` and `sdr` return."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kdrstat import _stored
from kdrstat._checks import one_of, seed_from, warn, whole_number
from kdrstat._inference.errors import Sandwich
from kdrstat._methods.kdr.smoother import Predictor, fit_predictor
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.subspace import projector
from kdrstat._numerics.threads import single_threaded
from kdrstat._report.document import Document, Printable, section
from kdrstat._results import loadings, pictures, prediction, storage, wording
from kdrstat._results.comparison import Comparison
from kdrstat._results.contest import DEFAULT_METHODS, Contest, estimators_named, hold_contest
from kdrstat._results.dimension import MAX_ROWS, Dimension, choose_dimension
from kdrstat._results.problem import Problem, Solution
from kdrstat._results.significance import Significance
from kdrstat._results.stability import Stability, measure_stability
from kdrstat._results.sufficiency import check_sufficiency
from kdrstat._results.summary import Summary, summarize
from kdrstat._results.term_tests import term_tests
from kdrstat.exceptions import KdrstatError


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Printable):
    """Directions of the predictors that carry the response, from any method.

    Methods that resample take `rng`, which by default is the fit's own, and joblib's `n_jobs`.
    """

    _solution: Solution
    _dimension: Dimension | None = None  # when d was chosen from the data
    _stored_predictor: Predictor | None = None

    @property
    def d(self) -> int:
        return self._solution.d

    @property
    def n_obs(self) -> int:
        """The rows of the table that were used."""
        return len(self._solution.problem.index)

    @property
    def method(self) -> str:
        return self._solution.estimator.name

    @property
    def converged(self) -> bool:
        return self._solution.estimate.converged

    @property
    def contrast(self) -> float | None:
        """KDR's Tr[G_Y (G + n eps I)^-1] at the directions; None for other methods."""
        return self._solution.estimate.contrast

    @property
    def eigenvalues(self) -> Floats | None:
        """Of the candidate matrix, for a method that has one."""
        values = self._solution.estimate.eigenvalues
        return None if values is None else values.copy()

    @property
    def directions(self) -> pd.DataFrame:
        """Columns of length 1 in the predictors' own units, with uncorrelated scores."""
        return self._solution.by_predictor(self._solution.estimate.basis)

    @property
    def standardized_directions(self) -> pd.DataFrame:
        """The loadings per standard deviation of each predictor, in columns of length 1."""
        return self._solution.by_predictor(self._solution.standardized)

    @property
    def projection(self) -> pd.DataFrame:
        """The p x p orthogonal projector onto the directions."""
        directions = self.directions
        return pd.DataFrame(projector(directions.to_numpy()), directions.index, directions.index)

    @property
    def scores(self) -> pd.DataFrame:
        """The centred predictors times the directions, on the table's own index."""
        solution, problem = self._solution, self._solution.problem
        scores = solution.scores(problem.data.x)[problem.positions]
        return pd.DataFrame(scores, problem.index, solution.direction_names)

    def _seed(self, rng: Any) -> int:
        return self._solution.problem.seed if rng is None else seed_from(rng)

    @cached_property
    @single_threaded
    def _predictor(self) -> Predictor | None:
        data = self._solution.problem.data
        if self._stored_predictor is not None or data.features is not None:
            return self._stored_predictor
        return fit_predictor(data, self._solution.estimate.basis)

    @cached_property
    def _sandwich(self) -> Sandwich | None:
        if not (self._solution.estimator.is_kdr and self.d):
            return None
        return Sandwich(self._solution.problem.data, self._solution.estimate)

    def transform(self, new: Any) -> pd.DataFrame:
        """The scores of new rows; NaN for a row that lacks a predictor."""
        return prediction.transform(self._solution, new)

    def predict(self, new: Any = None) -> pd.Series | pd.DataFrame:
        """The mean or the most probable class, by kernel regression on the scores.

        Without `new`, of the fitted rows. Several responses give a DataFrame.
        """
        problem = self._solution.problem
        return prediction.predictions(problem, *prediction.regress(problem, self._predictor, new))

    def predict_proba(self, new: Any = None) -> pd.DataFrame:
        """A column of probabilities for each class, from the same regression as `predict`."""
        problem = self._solution.problem
        if problem.response.levels is None:
            raise KdrstatError(
                f"{problem.response.label!r} has no classes to give probabilities for. "
                "Use predict(), or fit with factor() around the response."
            )
        return prediction.regress(problem, self._predictor, new)[1]

    @single_threaded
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
        parts = whole_number("bootstrap", bootstrap, 0), dimension, compare
        return summarize(
            self._solution, self._sandwich, self._dimension, *parts, self._seed(rng), n_jobs
        )

    @single_threaded
    def bootstrap(
        self, n_resamples: int = 200, *, rng: Any = None, n_jobs: int | None = None
    ) -> Stability:
        """Refit on rows drawn with replacement, within classes and groups."""
        return measure_stability(self._solution, n_resamples, self._seed(rng), n_jobs)

    @single_threaded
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
        return choose_dimension(
            self._solution.problem,
            self._solution.estimator,
            self._seed(rng),
            criterion=criterion,
            max_d=max_d,
            n_resamples=n_resamples,
            max_rows=max_rows,
            n_jobs=n_jobs,
        )

    @single_threaded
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
        problem, estimators = (
            self._solution.problem,
            estimators_named(methods, self._solution.estimator),
        )
        return comparison_of(
            problem, hold_contest(problem, estimators, self.d, n_resamples, self._seed(rng), n_jobs)
        )

    @single_threaded
    def tidy(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each direction and term: estimate, std_error, statistic, pvalue, lower, upper.

        KDR has sandwich standard errors, and other methods those of `bootstrap()`. A basis is
        defined only up to rotation: the intervals are for the basis of the true subspace whose
        scores are nearest to the fitted scores.
        """
        if self._sandwich is not None:
            if self._sandwich.is_weak:
                warn(wording.WEAK_SIGNAL)
            errors, freedom = loadings.sandwich_errors(self._solution, self._sandwich)
        else:
            errors = self.bootstrap()._errors() if self.d else self._solution.estimate.basis
            freedom = np.full(errors.shape, self._solution.problem.data.size - 1)
        return loadings.tidy_table(self._solution, errors, freedom, level)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """The `lower` and `upper` ends of `tidy`'s intervals, by direction and term."""
        return self.tidy(level).set_index(["direction", "term"])[["lower", "upper"]]

    @single_threaded
    def drop1(self, *, d: int | None = None, n_jobs: int | None = None) -> pd.DataFrame:
        """For each term, a test that it can be left out, with Holm's `pvalue_adjusted`.

        KDR has a Wald test, SIR and SAVE have the coordinate tests of R's dr, and the other
        methods, like KDR on a weak signal, a conditional independence test.

        For SIR, `d` is a working dimension. Read `pvalue_corrected`, which is the one that is
        adjusted: dr's p-values are too small when there are more than p + 1 slices.
        """
        return term_tests(self._solution, self._sandwich, d, n_jobs)

    @single_threaded
    def sufficiency_test(self) -> Significance:
        """Test that the response is independent of the predictors, given the directions."""
        return check_sufficiency(self._solution)

    @single_threaded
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
        self._solution.require_directions("plot")
        if kind == "loadings":
            return pictures.plot_loadings(self._solution, self.tidy(), ax)
        if kind == "widths":
            return pictures.plot_widths(self._solution, bandwidths, ax)
        return (pictures.plot_path if kind == "path" else pictures.plot_scores)(self._solution, ax)

    def _document(self) -> Document:
        solution = self._solution
        looks = {name: (name, "loading") for name in solution.direction_names}
        sections = [section("Directions", "", self.directions, looks)] if self.d else []
        header = wording.header(solution, self._dimension is not None)
        return Document(solution.title, header, sections, wording.fit_notes(solution))

    def __reduce__(self) -> tuple[Any, ...]:
        return _stored.restore_fit, (
            storage.to_state(self._solution, self._dimension, self._predictor),
        )

    def __deepcopy__(self, memo: Any) -> "Fit":
        # It is immutable, and a copy through the stored form would lose the caller's functions.
        return self


def comparison_of(problem: Problem, contest: Contest) -> Comparison:
    return Comparison(
        problem, contest, {name: Fit(each) for name, each in contest.solutions.items()}
    )
