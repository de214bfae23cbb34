"""The sentences of a summary: what was fitted, and what to make of it."""

import numpy as np

from kdrstat._frame.problem import Problem
from kdrstat._inference.solution import Solution
from kdrstat._phrases import abridged, counted
from kdrstat._report.design_report import design_words
from kdrstat._report.selection_report import selection_lines
from kdrstat._report.settings_report import settings_lines

NO_TERM = "No term was selected: none stands out from noise."
# With fewer sampled units for each loading, only the scores are determined.
_UNITS_PER_LOADING = 3
WEAK_SIGNAL = (
    "The signal is weak, so the standard errors are only a rough guide. "
    "drop1() tests the terms without them."
)


def trailing_directions(first: int, d: int) -> str:
    return f"Dir{d}" if first == d else f"Dir{first} {'and' if first == d - 1 else 'to'} Dir{d}"


def fit_title(problem: Problem, solution: Solution) -> str:
    return f"{solution.estimator.method.title}: {problem.formula}"


def header(problem: Problem, solution: Solution, d_was_chosen: bool) -> list[str]:
    model = solution.model
    rows = f"Rows: {problem.n_obs:,} used, {problem.n_dropped:,} dropped for missing values"
    design, kind = problem.data.design, problem.wording
    if kind.counts_rows and problem.n_rows != problem.n_obs:
        rows += f"; total weight {problem.n_rows:,.10g}"
    offset = problem.blueprint.offset
    beside = f", with the offset {offset[0].label}" if offset else ""
    lines = [rows, f"Response: {kind.description()}{beside}"]
    if words := design_words(design, problem.sampling_labels):
        lines.insert(1, f"Design: {words}")
    if problem.blueprint.given is not None:
        lines.append(f"Adjusted for: {abridged(problem.blueprint.given.blueprint.term_labels)}")
    if problem.blueprint.group is not None:
        expression, levels = problem.blueprint.group
        lines.append(f"Conditioned on: {expression.label}, {len(levels or ())} groups")
    origin = "chosen by cross-validation" if d_was_chosen else "given"
    if solution.model.kept is not None and not len(solution.model.kept):
        origin = "no term is kept"
    lines.append(
        f"d = {solution.d} ({origin}) of {counted(problem.data.terms.n_linear, 'predictor')}"
    )
    lines += selection_lines(problem, solution)
    lines += settings_lines(solution)
    if model.eigenvalues is not None:
        values = model.eigenvalues
        values = np.where(abs(values) < 1e-12 * abs(values).max(), 0, values)
        lines.append(f"Eigenvalues: {abridged([f'{value:.3g}' for value in values])}")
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
    if problem.data.terms.n_linear >= problem.data.design.n_rows and solution.model.kept is None:
        notes.append("There are no more rows than predictors: trust only the held-out figures.")
    notes += problem.wording.notes()
    if problem.census:
        errors = " and their standard errors" if solution.model.kernels else ""
        notes.append(
            f"The directions{errors} use all the rows. All else, with the tuning and the curve "
            f"that predict() follows, comes from a sample of {len(problem.data):,}."
        )
    if response.few_values:
        notes.append(
            f"{response.label} takes only {response.few_values} whole values and is treated as a "
            f"number. Write factor({response.label}) if they are classes."
        )
    return notes


def support_notes(solution: Solution) -> list[str]:
    if solution.is_weak:
        return [WEAK_SIGNAL]
    data, d, supported = solution.data, solution.d, solution.model.n_informative
    count = np.count_nonzero(solution.kept_columns & ~data.terms.are_cosines) * supported
    if _UNITS_PER_LOADING * count > data.design.n_units:
        return ["There are too few rows to determine single loadings: rely on the scores."]
    if supported >= d:
        return []
    subject = trailing_directions(supported + 1, d) + (" adds" if supported == d - 1 else " add")
    return [f"{subject} too little to the fit for the standard errors there to be trusted."]
