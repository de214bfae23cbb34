"""The fit that `kdr` and `sdr` return."""

from collections.abc import Collection, Sequence
from typing import Any

from kdrstat import _stored
from kdrstat._checks import flag, one_of
from kdrstat._frame.dask.dask_problem import refusal
from kdrstat._frame.problem import Problem
from kdrstat._inference.method_comparison import (
    MethodResult,
    compare_methods,
    estimators_named,
)
from kdrstat._inference.solution import at_bandwidths
from kdrstat._methods.registry import DEFAULT_METHODS
from kdrstat._plots import fit_plots
from kdrstat._plots.calibration_plot import calibration_plot
from kdrstat._plots.curve_plots import curves_plot
from kdrstat._plots.plotted_rows import PlottedRows
from kdrstat._plots.resampling_plots import path_plot
from kdrstat._report.comparison_report import solutions_of
from kdrstat._report.document import Document
from kdrstat._report.summary_report import fit_document
from kdrstat._results.comparison import Comparison
from kdrstat._results.effect_methods import EffectMethods
from kdrstat._results.inference_methods import InferenceMethods
from kdrstat._results.prediction_methods import PredictionMethods
from kdrstat._results.treatment_methods import TreatmentMethods
from kdrstat._runtime.parallel import long_work
from kdrstat._storage.stored_fit import write_fit
from kdrstat.exceptions import KdrstatError

# The plots that do not show single rows, and the options of each.
_OTHER_PLOTS: dict[str, Collection[str]] = {
    "effects": ("terms", "by", "time"),
    "joint": ("terms", "by", "time"),
    "calibration": ("time", "held_out", "color"),
    "curves": ("terms",),
    "loadings": (),
    "path": (),
    "widths": (),
}


class Fit(PredictionMethods, InferenceMethods, EffectMethods, TreatmentMethods):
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
    ) -> "Comparison[Fit]":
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
        by: Any = None,
        time: float | None = None,
        bandwidths: Sequence[float] = (1, 2, 4, 8),
    ) -> Any:
        """Draw the fit.

        Parameters
        ----------
        kind : str
            - "summary": the response against the scores.
            - "effects": the average prediction against each variable, with a 95% band.
            - "joint": `joint_effects` against the quantile, beside `contributions`.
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
            matter most. For "joint", as in `joint_effects`.
        by : column name, list of them or vector, optional
            For "effects" and "joint": a curve for each of these groups.
        time : float, optional
            For "effects", "joint" and "calibration" of a censored response: shows survival then.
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
        one_of("kind", kind, (*fit_plots.OF_ROWS, *_OTHER_PLOTS))
        problem, solution = self._problem, self._solution
        given = {"held_out": flag("held_out", held_out) or None, "color": color}
        for name, value in (given | {"terms": terms, "by": by, "time": time}).items():
            if value is not None and name not in _OTHER_PLOTS.get(kind, given):
                raise KdrstatError(f"The {kind!r} plot takes no {name}. Leave it out.")
        if kind in fit_plots.OF_AVERAGES:
            return fit_plots.OF_AVERAGES[kind](self._averages(by, time), terms, ax)
        solution.require_directions("plot")
        if kind == "calibration":
            return calibration_plot(PlottedRows(problem, solution, self._held_out()), time, ax)
        if kind in fit_plots.OF_ROWS:
            found = self._held_out() if held_out else None
            return fit_plots.OF_ROWS[kind](PlottedRows(problem, solution, found, color), ax)
        if kind == "curves":
            return curves_plot(problem, solution, terms, ax)
        if kind == "loadings":
            return fit_plots.plot_loadings(problem, solution, ax)
        path = fit_plots.required_path(solution, kind)
        if kind == "path":
            return path_plot(*path, ax)
        return fit_plots.plot_widths(problem, solution, at_bandwidths(solution, bandwidths), ax)

    def _document(self) -> Document:
        return fit_document(self._problem, self._solution, self._chosen is not None)

    def __reduce__(self) -> tuple[Any, ...]:
        return _stored.restore_fit, (write_fit(self._problem, self._solution, self._chosen),)

    def __copy__(self) -> "Fit":
        # It is immutable, and a copy through the stored form would lose the caller's functions.
        return self

    def __deepcopy__(self, memo: Any) -> "Fit":
        return self


_stored.RESULT_TYPES["Fit"] = Fit


def comparison_of(problem: Problem, results: list[MethodResult]) -> Comparison[Fit]:
    fits = {name: Fit(problem, each) for name, each in solutions_of(results).items()}
    return Comparison(problem, results, fits)
