"""Several methods' results as tables and sentences."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._frame.problem import Problem
from kdrstat._inference.method_comparison import MethodResult
from kdrstat._inference.solution import Solution
from kdrstat._methods.registry import BASELINES
from kdrstat._numerics.subspace import projector_distance
from kdrstat._phrases import in_words
from kdrstat._report.document import Document, Section, section
from kdrstat._report.performance_report import measure_name
from kdrstat._row_caps import CROSS_FIT_ROWS


def solutions_of(results: list[MethodResult]) -> dict[str, Solution]:
    return {each.estimator.name: each.solution for each in results if each.solution}


def _note(result: MethodResult) -> str:
    label, solution = result.estimator.method.label, result.solution
    if result.failure or solution is None:
        return f"{label} has no score. {result.failure}"
    if not solution.model.converged:
        return f"{label} did not converge."
    if not result.shortfall or result.estimator.name in BASELINES:
        return ""
    return (
        f"{result.shortfall[0].upper()}{result.shortfall[1:]}, and is shown with d = {solution.d}."
    )


def comparison_table(results: list[MethodResult]) -> pd.DataFrame:
    first = next(iter(solutions_of(results).values()), None)

    def angle(own: Solution | None) -> float:
        return float(own.geometry.angle(own.basis, first.basis)) if own and first else np.nan

    columns = {
        "d": pd.array([each.solution and each.solution.d for each in results], "Int64"),
        "score": [each.score for each in results],
        "se": [each.se for each in results],
        "angle": [angle(each.solution) for each in results],
        "median_angle": [each.median_angle for each in results],
        "seconds": [each.seconds for each in results],
        "note": [_note(each) for each in results],
    }
    return pd.DataFrame(columns, pd.Index([each.estimator.name for each in results], name="method"))


def comparison_notes(results: list[MethodResult]) -> list[str]:
    """Methods that fail for the same reason share a note."""
    labels = [each.estimator.method.label for each in results]
    pairs = zip(results, labels, strict=True)
    reasons = [each.failure.replace(f"{label} cannot", "They cannot") for each, label in pairs]
    notes = []
    for each, reason in zip(results, reasons, strict=True):
        alike = [label for label, its in zip(labels, reasons, strict=True) if its == reason != ""]
        shared = f"{in_words(alike)} have no score. {reason}" if len(alike) > 1 else ""
        notes.append(shared or _note(each))
    return [note for note in dict.fromkeys(notes) if note]


def comparison_section(title: str, results: list[MethodResult], table: pd.DataFrame) -> Section:
    first = next((each.estimator.method.label for each in results if each.solution), "the first")
    measure = next((measure_name(each.measure) for each in results if each.measure), "score")
    return section(
        title,
        f"Held-out {measure} of the predictions from each method's scores.",
        table.set_axis([each.estimator.method.label for each in results]).dropna(axis=1, how="all"),
        {
            "d": ("d", ".0f"),
            "score": (measure, ".3f"),
            "se": ("se", ".3f"),
            "angle": (f"angle to {first}", ".1f"),
            "median_angle": ("bootstrap angle", ".1f"),
            "seconds": ("seconds", ".3f"),
        },
    )


def _pairwise(
    results: list[MethodResult], measure: Callable[[Solution, Solution], Any]
) -> pd.DataFrame:
    found = solutions_of(results)
    values = [
        [0.0 if a is b else float(measure(a, b)) for a in found.values()] for b in found.values()
    ]
    return pd.DataFrame(values, list(found), list(found))


def pairwise_distances(results: list[MethodResult]) -> pd.DataFrame:
    return _pairwise(results, lambda a, b: projector_distance(a.basis, b.basis))


def pairwise_angles(results: list[MethodResult]) -> pd.DataFrame:
    return _pairwise(results, lambda a, b: a.geometry.angle(a.basis, b.basis))


def comparison_document(problem: Problem, results: list[MethodResult]) -> Document:
    labels = [each.estimator.method.label for each in solutions_of(results).values()]
    angles = pairwise_angles(results).set_axis(labels).set_axis(labels, axis=1)
    caption = "The largest principal angle between two methods' scores, in degrees."
    pairs = section("Angles", caption, angles, {label: (label, ".1f") for label in labels})
    notes = comparison_notes(results)
    if (part := problem.data.validation_sample(CROSS_FIT_ROWS)).design.is_subsample:
        notes.append(f"Scores and stability come from a subsample of {len(part):,} rows.")
    methods = comparison_section("Methods", results, comparison_table(results))
    return Document(f"Comparison of methods: {problem.formula}", [], [methods, pairs], notes)
