"""One screen about a fit: its directions, their stability, their number, and other methods."""

from contextlib import suppress

import pandas as pd

from kdrstat._frame.problem import Problem
from kdrstat._inference.analysis import Analysis
from kdrstat._inference.solution import Solution
from kdrstat._phrases import UNSEEN_LEVELS
from kdrstat._report.comparison_report import brief_comparison, comparison_notes, comparison_table
from kdrstat._report.curve_report import curves_section, curves_table, missed_curves_note
from kdrstat._report.dimension_report import (
    dimension_and_stability,
    dimension_section,
    dimension_table,
)
from kdrstat._report.document import Document, with_rows
from kdrstat._report.findings import findings
from kdrstat._report.largest_effects import effects_section, largest_effects, quick_averages
from kdrstat._report.loading_report import (
    directions_section,
    loadings_section,
    loadings_table,
    outside_curves,
)
from kdrstat._report.notes import absence_notes, fit_notes, fit_title, header, support_notes
from kdrstat._report.performance_report import performance_section, performance_table
from kdrstat._report.selection_report import selection_notes
from kdrstat._report.stability_report import stability_section, stability_table
from kdrstat._report.treatment_report import treatment_notes, treatment_sections
from kdrstat._row_caps import CROSS_FIT_ROWS
from kdrstat.exceptions import KdrstatError

_PART_NAMES = {"dimension": "choice of d"}


def fit_document(problem: Problem, solution: Solution, d_was_chosen: bool) -> Document:
    sections = treatment_sections(problem)[1:]
    sections += [directions_section(problem.blueprint, solution)] if solution.d else []
    if solution.d and solution.data.terms.curves:
        sections.append(curves_section(solution, curves_table(problem.blueprint, solution)))
    return Document(
        fit_title(problem, solution),
        header(problem, solution, d_was_chosen),
        with_rows(sections),
        absence_notes(problem, solution)
        + fit_notes(problem, solution)
        + treatment_notes(problem, None),
    )


def summary_tables(
    problem: Problem, solution: Solution, found: Analysis
) -> dict[str, pd.DataFrame]:
    tables = {}
    if found.performance:
        tables["performance"] = performance_table(
            found.performance, problem.response, **found.baselines
        )
    if solution.d:
        with suppress(KdrstatError):
            tables["effects"] = largest_effects([quick_averages(problem, solution)])
    if solution.d:
        table = loadings_table(problem.blueprint, solution, found.errors, found.term_pvalues)
        tables["directions"] = table[outside_curves(problem.blueprint)]
    if solution.d and solution.data.terms.curves:
        tables["curves"] = curves_table(
            problem.blueprint, solution, found.bends, found.term_pvalues
        )
    if found.bootstrap:
        tables["stability"] = stability_table(found.bootstrap)
    if found.dimension:
        tables["dimension"] = dimension_table(found.dimension)
    if found.comparison:
        table = comparison_table(found.comparison)
        tables["comparison"] = table.drop(columns=["median_angle", "seconds"])
    return tables


def _subsample_notes(solution: Solution, found: Analysis) -> list[str]:
    notes, data = [], solution.data
    part = data.validation_sample(CROSS_FIT_ROWS)
    if part.design.is_subsample and (found.bootstrap or found.dimension or found.comparison):
        notes.append(
            "For speed, resampling, held-out scores and the sufficiency test use a subsample of "
            f"{len(part):,} rows, with stable angles scaled to the full data. A faint direction "
            "can be missed: bootstrap() and select_dimension() use more rows."
        )
    return notes


def summary_document(
    problem: Problem,
    solution: Solution,
    found: Analysis,
    tables: dict[str, pd.DataFrame],
    d_was_chosen: bool,
) -> Document:
    sections, notes = treatment_sections(problem), fit_notes(problem, solution)
    notes += treatment_notes(problem, found.dimension.pvalue if found.dimension else None)
    if found.performance:
        sections.append(performance_section(tables["performance"]))
    notes += [UNSEEN_LEVELS] * found.has_unseen_levels
    if "effects" in tables:
        sections.append(effects_section(quick_averages(problem, solution), tables["effects"]))
    if solution.d:
        table = tables["directions"]
        sections.append(loadings_section(problem.blueprint, solution, table))
    if "curves" in tables:
        sections.append(curves_section(solution, tables["curves"]))
    if found.missed_curves:
        notes.append(missed_curves_note(problem.blueprint, found.missed_curves))
    notes += selection_notes(solution)
    if found.bootstrap and found.dimension:
        sections.append(dimension_and_stability(found.dimension, tables["stability"]))
    elif found.bootstrap:
        sections.append(stability_section(found.bootstrap))
    elif found.dimension:
        sections.append(dimension_section(found.dimension))
    if solution.model.kernels:
        notes += support_notes(solution)
    if found.comparison:
        sections.append(brief_comparison(found.comparison, tables["comparison"]))
        # The fit's own notes say whether it converged.
        own, *others = found.comparison
        notes += comparison_notes(found.comparison if own.failure else others)
    notes += [f"No {_PART_NAMES.get(part, part)}. {why}" for part, why in found.failures.items()]
    return Document(
        fit_title(problem, solution),
        header(problem, solution, d_was_chosen),
        with_rows(sections),
        notes + _subsample_notes(solution, found),
        findings(problem, solution, found),
    )
