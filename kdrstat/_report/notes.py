"""The sentences of a summary: what was fitted, and what to make of it."""

import numpy as np

from kdrstat._frame.problem import Problem
from kdrstat._inference.solution import Solution
from kdrstat._phrases import abridged, counted
from kdrstat._report.design_report import design_words
from kdrstat._report.selection_report import selection_lines

NO_TERM = "No term was selected: none stands out from noise."
# With fewer sampled units for each loading, only the scores are determined.
_UNITS_PER_LOADING = 3
# Whole numbers that span more than this are hardly the codes of classes.
_LARGEST_CODE = 100
WEAK_SIGNAL = (
    "The signal is weak, so the standard errors are only a rough guide. "
    "drop1() tests the terms without them."
)


def fit_title(problem: Problem, solution: Solution) -> str:
    return f"{solution.estimator.method.title}: {problem.formula}"


def predictor_count(problem: Problem) -> str:
    terms = problem.data.terms
    others = int(np.count_nonzero(~(terms.are_cosines | terms.are_channels)))
    counts = {"channel": int(terms.are_channels.sum()), "predictor": others}
    return " and ".join(counted(count, noun) for noun, count in counts.items() if count)


def header(problem: Problem, solution: Solution, d_was_chosen: bool) -> list[str]:
    rows = f"Rows: {problem.n_obs:,} used"
    rows += f", {problem.n_dropped:,} dropped for missing values" * bool(problem.n_dropped)
    design, kind = problem.data.design, problem.wording
    if kind.counts_rows and problem.n_rows != problem.n_obs:
        rows += f"; total weight {problem.n_rows:,.10g}"
    offset = problem.blueprint.offset
    beside = f", with the offset {offset[0].label}" if offset else ""
    lines = [f"Response: {kind.description()}{beside}"]
    if words := design_words(design, problem.sampling_labels):
        lines.append(f"Design: {words}")
    if problem.blueprint.given is not None:
        lines.append(f"Adjusted for: {abridged(problem.blueprint.given.blueprint.term_labels)}")
    if problem.blueprint.group is not None:
        expression, levels = problem.blueprint.group
        lines.append(f"Conditioned on: {expression.label}, {len(levels or ())} groups")
    origin = "chosen by cross-validation" if d_was_chosen else "given"
    if solution.model.kept is not None and not len(solution.model.kept):
        origin = "no term is kept"
    size = f"d = {solution.d} ({origin}) of {predictor_count(problem)}"
    lines += [f"{rows}; {size}"] if rows.endswith("used") else [rows, size]
    lines += selection_lines(problem, solution)
    return lines


def absence_notes(problem: Problem, solution: Solution) -> list[str]:
    if solution.d:
        return []
    return [problem.wording.absence if solution.model.kept is None else NO_TERM]


def fit_notes(problem: Problem, solution: Solution) -> list[str]:
    notes = []
    blueprint, response = problem.blueprint, problem.response
    if not solution.model.converged:
        reason = solution.model.facts.get("stop_reason")
        why = f" ({reason})" if reason else ""
        notes.append(f"The fit did not converge{why}, so the directions may not be the best ones.")
    if not blueprint.used.all():
        names = [n for n, used in zip(blueprint.names, blueprint.used, strict=True) if not used]
        notes.append(f"Left out as constant or collinear: {abridged(names)}.")
    is_wide = problem.data.terms.n_linear >= problem.data.design.n_rows
    if is_wide and solution.model.kept is None and not blueprint.spectra:
        notes.append("There are no more rows than predictors: trust only the held-out figures.")
    notes += problem.wording.notes()
    if problem.census:
        errors = " and their standard errors" if solution.model.kernels else ""
        notes.append(
            f"The directions{errors} use all the rows. All else, with the tuning and the curve "
            f"that predict() follows, comes from a sample of {len(problem.data):,}."
        )
    if response.few_values and np.ptp(problem.data.response.values) <= _LARGEST_CODE:
        notes.append(
            f"{response.label} takes only {response.few_values} whole values and is treated as a "
            f"number. Write factor({response.label}) if they are classes."
        )
    return notes


def support_notes(solution: Solution) -> list[str]:
    data, model = solution.data, solution.model
    count = np.count_nonzero(
        solution.kept_columns & ~data.terms.are_cosines & ~data.terms.are_channels
    )
    if model.kernels and _UNITS_PER_LOADING * count * model.n_informative > data.design.n_units:
        return ["There are too few rows to determine single loadings: rely on the scores."]
    return []
