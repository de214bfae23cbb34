"""One screen about a fit: its directions, their number and stability, and how they predict."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from kdrstat._frame.problem import Problem
from kdrstat._inference.analysis import Analysis, loading_errors
from kdrstat._inference.solution import Solution
from kdrstat._phrases import UNSEEN_LEVELS
from kdrstat._report.curve_report import curves_table, missed_curves_note
from kdrstat._report.dimension_report import dimension_and_stability, dimension_table
from kdrstat._report.directions_report import directions_sections
from kdrstat._report.document import Document
from kdrstat._report.findings import findings
from kdrstat._report.largest_effects import effects_sections, largest_effects, quick_averages
from kdrstat._report.loading_report import loadings_table, outside_curves
from kdrstat._report.notes import absence_notes, fit_notes, fit_title, header, support_notes
from kdrstat._report.rival_report import (
    failure_notes,
    own_performance,
    responses_sections,
    rivals_section,
    rivals_table,
)
from kdrstat._report.selection_report import selection_notes
from kdrstat._report.settings_report import has_tuned_kernels, settings_lines
from kdrstat._report.stability_report import stability_table
from kdrstat._report.treatment_report import treatment_notes, treatment_sections

_PART_NAMES = {"dimension": "choice of d"}
# Each is computed when it is first asked for.
Tables = dict[str, Callable[[], pd.DataFrame | None]]


def fit_document(problem: Problem, solution: Solution, d_was_chosen: bool) -> Document:
    return Document(
        fit_title(problem, solution),
        header(problem, solution, d_was_chosen) + settings_lines(solution),
        treatment_sections(problem)[1:] + directions_sections(problem.blueprint, solution),
        absence_notes(problem, solution) + fit_notes(problem, solution) + treatment_notes(problem),
    )


def _directions(problem: Problem, solution: Solution, found: Analysis) -> pd.DataFrame:
    errors = loading_errors(solution, found, problem.seed)
    table = loadings_table(problem.blueprint, solution, errors, found.term_pvalues)
    return table[outside_curves(problem.blueprint)]


def summary_tables(problem: Problem, solution: Solution, found: Analysis) -> Tables:
    tables: Tables = {"effects": partial(largest_effects, [quick_averages(problem, solution)])}
    if solution.d:
        tables["directions"] = partial(_directions, problem, solution, found)
    if solution.d and solution.data.terms.curves:
        parts = problem.blueprint, solution, found.bends, found.term_pvalues
        tables["curves"] = partial(curves_table, *parts)
    if found.bootstrap:
        tables["stability"] = partial(stability_table, found.bootstrap)
    if found.dimension:
        tables["dimension"] = partial(dimension_table, found.dimension)
    if found.rivals:
        tables["performance"] = partial(own_performance, problem, found.rivals)
        tables["comparison"] = partial(rivals_table, found.rivals)
    return tables


def _notes(problem: Problem, solution: Solution, found: Analysis) -> list[str]:
    notes = fit_notes(problem, solution) + treatment_notes(problem)
    if is_exact := found.rivals and found.rivals.is_exact:
        notes.append("The predictors determine the response exactly, so p-values mean little.")
    notes += [UNSEEN_LEVELS] * found.has_unseen_levels
    if found.missed_curves and not is_exact:
        notes.append(missed_curves_note(problem.blueprint, found.missed_curves))
    if solution.is_weak and not (found.dimension and found.dimension.d == 0):
        notes.append("The signal is weak, so the directions may be noise.")
    notes += selection_notes(solution) + support_notes(solution)
    notes += failure_notes(found.rivals) if found.rivals else []
    notes += [f"No {_PART_NAMES.get(part, part)}. {why}" for part, why in found.failures.items()]
    if found.subsample:
        notes.append(
            f"For speed, the held-out figures and the resamples use a subsample of "
            f"{found.subsample:,} rows. bootstrap() and select_dimension() use more."
        )
    return notes


def summary_document(
    problem: Problem,
    solution: Solution,
    found: Analysis,
    effects: pd.DataFrame | None,
    d_was_chosen: bool,
) -> Document:
    lines = header(problem, solution, d_was_chosen)
    lines += [] if has_tuned_kernels(solution) else settings_lines(solution)
    regions = solution.region_tests.pvalue if solution.d and solution.data.terms.spectra else None
    sections = treatment_sections(problem) + directions_sections(
        problem.blueprint, solution, found.term_pvalues, regions, found.bends
    )
    sections += effects_sections(quick_averages(problem, solution), effects)
    sections += dimension_and_stability(solution, found.dimension, found.bootstrap)
    if found.rivals:
        sections += [rivals_section(found.rivals), *responses_sections(problem, found.rivals)]
    notes = _notes(problem, solution, found)
    title = fit_title(problem, solution)
    return Document(title, lines, sections, notes, findings(problem, solution, found))
