"""The fit that `kdr` and `sdr` return."""

from collections.abc import Collection, Sequence
from typing import Any

from kdrstat import _stored
from kdrstat._checks import flag, one_of
from kdrstat._design.dask_problem import refusal
from kdrstat._design.problem import Problem
from kdrstat._inference.comparison import MethodResult, compare_methods, estimators_named
from kdrstat._inference.solution import at_bandwidths
from kdrstat._methods.registry import DEFAULT_METHODS
from kdrstat._numerics.parallel import long_work
from kdrstat._report import pictures
from kdrstat._report.calibration import calibration_plot
from kdrstat._report.comparison import solutions_of
from kdrstat._report.curve_plots import curves_plot
from kdrstat._report.curves import path_plot
from kdrstat._report.document import Document
from kdrstat._report.effect_plots import effects_plot
from kdrstat._report.effects import Averages
from kdrstat._report.summary import fit_document
from kdrstat._report.view import View
from kdrstat._results.comparison import Comparison
from kdrstat._results.explaining import Explaining
from kdrstat._results.inferring import Inferring
from kdrstat._results.predicting import Predicting
from kdrstat._results.treating import Treating
from kdrstat._storage.schema import write_fit
from kdrstat.exceptions import KdrstatError

# The plots that do not show single rows, and the options of each.
_OTHER_PLOTS: dict[str, Collection[str]] = {
    "effects": ("terms", "time"),
    "calibration": ("time", "held_out", "color"),
    "curves": ("terms",),
    "loadings": (),
    "path": (),
    "widths": (),
}


class Fit(Predicting, Inferring, Explaining, Treating):
    """Directions of the predictors that carry the response, from `kdr` or `sdr`.

    It is immutable, prints as a short report, and can be pickled.

    Attributes
    ----------
    directions, standardized_directions, correlations : DataFrame
        A row for each predictor and a column for each direction.
    scores, residuals : DataFrame or Series
        On the table's index.

    Examples
    --------
    >>> from kdrstat import datasets, kdr
    >>> fit = kdr("Status ~ .", datasets.load("banknote"), d=1)
    >>> fit.method, fit.d, fit.n_obs, fit.converged
    ('kdr', 1, 200, True)
    >>> fit.correlations["Dir1"].abs().idxmax()
    'Diagonal'
    >>> fit.directions.shape, fit.scores.shape, fit.residuals.shape
    ((6, 1), (200, 1), (200, 2))
    """

    @long_work
    def compare(
        self,
        *,
        methods: Sequence[str] = DEFAULT_METHODS,
        n_resamples: int = 50,
        rng: Any = None,
        n_jobs: int | None = None,
    ) -> Comparison:
        """Compare this fit with other methods at the same d.

        Parameters
        ----------
        methods, n_resamples
            As in `kdrstat.compare`.
        rng : int or numpy.random.Generator, optional
            By default the fit's own.
        n_jobs : int, optional
            joblib workers; -1 is all cores. The result does not depend on it.

        Returns
        -------
        Comparison
            With this fit's method first.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> ais = datasets.load("ais")
        >>> fit = kdr("LBM ~ Wt + Ht + log(SSF)", ais, d=1)
        >>> fit.compare(n_resamples=0).table.index.tolist()
        ['kdr', 'sir', 'save', 'phd', 'linear']
        """
        self._solution.require_directions("compare")
        if self._problem.census:
            raise refusal("compare()", "Read the held-out scores in summary()")
        estimators = estimators_named(methods, self._problem.data, self._solution.estimator)
        seed = self._seed(rng)
        results = compare_methods(self._problem.data, estimators, self.d, n_resamples, seed, n_jobs)
        return comparison_of(self._problem, results)

    @long_work
    def plot(
        self,
        kind: str = "summary",
        *,
        ax: Any = None,
        held_out: bool = False,
        color: Any = None,
        terms: Any = None,
        time: float | None = None,
        bandwidths: Sequence[float] = (1, 2, 4, 8),
    ) -> Any:
        """Draw the fit.

        Parameters
        ----------
        kind : str
            - "summary": the response against the scores.
            - "effects": the average prediction against each variable, with a 95% band.
            - "curves": each term in `s()` against its variable, with a 95% band and a rug.
            - "surface": the predicted response over the first two directions.
            - "residuals": against the predictions, and against each direction.
            - "calibration": observed against held-out probabilities, of each class or of survival.
            - "loadings": the standardised loadings with 95% intervals.
            - "path": KDR's widths and subspace along its annealing and tuning.
            - "widths": KDR refitted at each of `bandwidths`.
        ax : Axes, or an array with one for each panel
        held_out : bool
            Show each row as `cross_validate` places it. Fitted scores flatter a wide table.
        color : column name or vector, optional
            Colours the points by any column of the table.
        terms : str or list of str, optional
            For "effects", columns of the table, and for "curves", terms. By default, up to 12 that
            matter most.
        time : float, optional
            For "effects" and "calibration" of a censored response: shows survival at this time.
        bandwidths : list of float
            For "widths".

        Returns
        -------
        Axes or Figure
            The figure if there are several panels.

        Examples
        --------
        >>> from kdrstat import datasets, kdr
        >>> ais = datasets.load("ais")
        >>> fit = kdr("LBM ~ Wt + Ht + log(SSF)", ais, d=1)
        >>> fit.plot(color="Sex").get_legend().get_title().get_text()
        'Sex'
        """
        one_of("kind", kind, (*pictures.OF_ROWS, *_OTHER_PLOTS))
        problem, solution = self._problem, self._solution
        given = {"held_out": flag("held_out", held_out) or None, "color": color}
        for name, value in (given | {"terms": terms, "time": time}).items():
            if value is not None and name not in _OTHER_PLOTS.get(kind, given):
                raise KdrstatError(f"The {kind!r} plot takes no {name}. Leave it out.")
        if kind == "effects":
            return effects_plot(Averages(problem, solution, time), terms, ax)
        solution.require_directions("plot")
        if kind == "calibration":
            return calibration_plot(View(problem, solution, self._held_out()), time, ax)
        if kind in pictures.OF_ROWS:
            found = self._held_out() if held_out else None
            return pictures.OF_ROWS[kind](View(problem, solution, found, color), ax)
        if kind == "curves":
            return curves_plot(problem, solution, terms, ax)
        if kind == "loadings":
            return pictures.plot_loadings(problem, solution, ax)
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
