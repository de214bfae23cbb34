"""The plots of a fit, and of several fits to the same rows."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kdrstat._checks import warn
from kdrstat._families.kinds import kind_of
from kdrstat._frame.problem import Problem
from kdrstat._inference.analysis import QUICK_RESAMPLES
from kdrstat._inference.bootstrap import bootstrap
from kdrstat._inference.method_comparison import MethodResult
from kdrstat._inference.solution import Solution
from kdrstat._inference.terms.loading_tests import loading_tests
from kdrstat._methods.model import SearchPath
from kdrstat._methods.registry import BASELINES
from kdrstat._numerics.arrays import Floats
from kdrstat._phrases import level_name, trailing_directions
from kdrstat._plots.effect_plots import effects_plot, probability_plot
from kdrstat._plots.joint_plot import joint_plot
from kdrstat._plots.loading_plots import STANDARDISED, channels_plot, intervals_plot, is_spectrum
from kdrstat._plots.plotted_rows import PlottedRows
from kdrstat._plots.prediction_plots import residual_plot, surface_plot
from kdrstat._plots.scatter import PlottedResponse, aligned_scores, side_by_side, summary_plot
from kdrstat._plots.survival_plots import by_event, incidence_plot, survival_plot
from kdrstat._plots.treatment_plot import treatment_plot
from kdrstat._report.comparison_report import solutions_of
from kdrstat._report.loading_report import outside_curves
from kdrstat._report.notes import WEAK_SIGNAL
from kdrstat._row_caps import CROSS_FIT_ROWS
from kdrstat.exceptions import KdrstatError

# A direction with less of the signal than this gets no panel. With little noise, an informative
# direction can improve the predictions much on a smaller share.
_LEAST_SHARE, _LEAST_INFORMATIVE_SHARE = 0.02, 0.002


def n_carrying(solution: Solution, ax: Any) -> int:
    """The leading directions that get panels. The caller's own axes are for them all."""
    if ax is not None:
        return solution.d
    is_informative = np.arange(solution.d) < solution.model.n_informative
    least = np.where(is_informative, _LEAST_INFORMATIVE_SHARE, _LEAST_SHARE)
    return int(np.flatnonzero(solution.shares >= least).max(initial=0)) + 1


def _noted(plot: Any, solution: Solution, n_shown: int) -> Any:
    """The plot, with a line about the directions that it leaves out."""
    if n_shown < solution.d:
        share, names = solution.shares[n_shown:].sum(), trailing_directions(n_shown + 1, solution.d)
        size = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
        plot.figure.suptitle(f"Not shown: {names}, with {size} of the signal", fontsize="small")
    return plot


def _scatter_plot(view: PlottedRows, ax: Any) -> Any:
    names = view.problem.response
    if view.solution.d == 1 and len(names.levels or ()) == 2 and not names.numeric_names:
        return probability_plot(view, ax)
    return summary_plot(view.scores, view.outcome, ax)


def _survival_plot(view: PlottedRows, ax: Any) -> Any:
    return survival_plot(view.scores, view.rows, view.outcome, ax)


def _incidence_plot(view: PlottedRows, ax: Any) -> Any:
    labels = list(map(level_name, view.problem.wording.outcomes()))
    return incidence_plot(view.scores, view.rows, view.outcome, labels, ax)


def _observed(view: PlottedRows) -> PlottedResponse:
    view.require_response()
    return view.outcome


def _observed_times(view: PlottedRows) -> PlottedResponse:
    times = view.rows.response.values[:, 1:]
    return replace(view.outcome, y=times, y_names=["Time"], colouring=by_event(view.rows))


class _ResponsePlots(NamedTuple):
    alone: Callable[[PlottedRows, Any], Any]  # the plot of one fit
    side_by_side: Callable[[PlottedRows], PlottedResponse]  # what several fits are drawn against


# By the names under which a kind of response asks for them.
_PLOTS = {
    "scatter": _ResponsePlots(_scatter_plot, _observed),
    "survival": _ResponsePlots(_survival_plot, _observed_times),
    "incidence": _ResponsePlots(_incidence_plot, _observed_times),
    "treatment": _ResponsePlots(treatment_plot, _observed),
}


def _scores_plot(view: PlottedRows, ax: Any) -> Any:
    # Classes are shown in a plane, where a second direction costs no panel.
    least = min(view.solution.d, 2) if view.outcome.classes and not view.outcome.y.size else 1
    count = max(n_carrying(view.solution, ax), least)
    plot = _PLOTS[kind_of(view.rows.response).plot].alone(replace(view, n_shown=count), ax)
    return _noted(plot, view.solution, count)


def _residual_plot(view: PlottedRows, ax: Any) -> Any:
    return residual_plot(replace(view, n_shown=n_carrying(view.solution, ax)), ax)


OF_AVERAGES = {"effects": effects_plot, "joint": joint_plot}
OF_ROWS = {
    "summary": _scores_plot,
    "surface": surface_plot,
    "residuals": _residual_plot,
}


def _n_interpretable(solution: Solution, seed: int) -> int:
    """The leading directions that are informative, and stable as a summary would find."""
    found = bootstrap(solution, QUICK_RESAMPLES, seed, None, CROSS_FIT_ROWS, keep_tuning=True)
    stable = [k + 1 for k, each in enumerate(found.movements) if each.is_stable]
    return min(max(stable, default=0), solution.model.n_determined)


def plot_loadings(problem: Problem, solution: Solution, ax: Any) -> Any:
    geometry, blueprint = solution.geometry, problem.blueprint
    rows, kept = outside_curves(blueprint), blueprint.padded(solution.kept_columns).astype(bool)
    if not kept[rows].any():
        raise KdrstatError(
            'The fit has only curves, which have no one loading. Use plot("curves").'
        )
    if solution.is_weak:
        warn(WEAK_SIGNAL)
    tests = loading_tests(solution, problem.seed, 0.95, geometry.level_contrasts)
    count = n_carrying(solution, ax)
    factors = geometry.standardizing(solution.basis)
    ends = (blueprint.padded(end * factors, np.nan) for end in (tests.lower, tests.upper))
    values = np.array([blueprint.padded(tests.estimate * factors), *ends]).mT
    values[1:, _n_interpretable(solution, problem.seed) :] = np.nan
    names, values = np.array(blueprint.names), values[:, :count]
    if blueprint.spectra:
        values[0] = blueprint.padded(solution.standardized).T[:count]
        # A spectrum's loadings are smooth in its own units.
        values = values / blueprint.padded(factors, np.nan).T[:count]
        spectra = [blueprint.term_of_column == j for j in blueprint.spectra]
        plot = channels_plot(
            [(list(names[own]), values[..., own]) for own in spectra], "Loading", ax
        )
    elif rows.all() and is_spectrum(blueprint.names, problem.data):
        values[0] = blueprint.padded(solution.standardized).T[:count]
        plot = channels_plot([(blueprint.names, values)], STANDARDISED, ax)
    else:
        sizes = blueprint.padded(solution.influences)[rows]
        plot = intervals_plot(list(names[rows]), values[..., rows], kept[rows], sizes, ax)
    return _noted(plot, solution, count)


def required_path(solution: Solution, kind: str) -> SearchPath:
    if solution.model.path is None:
        raise KdrstatError(f"The {kind!r} plot belongs to KDR. Fit with kdr().")
    return solution.model.path


def plot_several(problem: Problem, bases: Mapping[str, Floats], like: Solution, ax: Any) -> Any:
    view = PlottedRows(problem, like)
    outcome = _PLOTS[kind_of(view.rows.response).plot].side_by_side(view)
    x = view.rows.x - like.geometry.centre
    scores = {name: x @ basis for name, basis in bases.items()}
    return side_by_side(aligned_scores(scores, x @ like.basis), outcome, ax)


def plot_widths(
    problem: Problem, solution: Solution, refits: Mapping[float, Solution], ax: Any
) -> Any:
    bases = {f"Width {width:g}": each.basis for width, each in refits.items()}
    return plot_several(problem, bases, solution, ax)


def plot_comparison(problem: Problem, results: list[MethodResult], ax: Any) -> Any:
    """The baseline has a panel only if it is alone or first."""
    found = solutions_of(
        [each for k, each in enumerate(results) if not k or each.estimator.name not in BASELINES]
    )
    bases = {each.estimator.method.label: each.basis for each in found.values()}
    if not bases:
        raise KdrstatError("No method could be fitted, so there is nothing to plot. See .table.")
    return plot_several(problem, bases, next(iter(found.values())), ax)
