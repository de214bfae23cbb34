"""What a summary leads with: a sentence or two for each of a statistician's questions."""

import numpy as np

from kdrstat._frame.problem import Problem
from kdrstat._inference.analysis import Analysis
from kdrstat._inference.solution import Solution
from kdrstat._inference.terms.term_tests import holm
from kdrstat._methods.registry import BASELINES
from kdrstat._phrases import in_words
from kdrstat._report.dimension_report import dimension_notes
from kdrstat._report.notes import absence_notes
from kdrstat._report.performance_report import measure_name
from kdrstat._report.stability_report import stability_notes
from kdrstat._report.treatment_report import average_sentence

_MOST_NAMED = 5
_ALIKE = "neither clearly better nor worse"


def _prediction(solution: Solution, found: Analysis) -> str:
    if not found.performance:
        return ""
    last, linear = found.performance[-1], found.baselines.get("linear")
    if last.column:  # there are several responses, which only the table reports
        return ""
    baseline = "a linear model without curves" if solution.data.terms.curves else "a linear model"
    beside = f", against {linear[-1].estimate:.3f} for {baseline}" if linear else ""
    return f"The held-out {measure_name(last.name)} is {last.estimate:.3f}{beside}."


def _terms(problem: Problem, solution: Solution, found: Analysis) -> str:
    if found.term_pvalues is None or not np.isfinite(found.term_pvalues).any():
        return ""
    labels, sizes = problem.blueprint.term_labels, solution.term_influences
    is_significant = holm(found.term_pvalues) < 0.05
    names = [labels[j] for j in np.argsort(-sizes, kind="stable") if is_significant[j]]
    if not names:
        return "No single term is significant at 5%, after Holm's adjustment."
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} more"]
    return f"Significant at 5% after Holm's adjustment, largest first: {in_words(names)}."


def _other_methods(found: Analysis) -> str:
    """A sentence on the other methods. A clear difference exceeds twice both standard errors."""
    if not found.comparison:
        return ""
    own, *others = found.comparison
    verdicts: dict[str, list[str]] = {"better": [], _ALIKE: [], "worse": []}
    for each in others:
        if each.estimator.name not in BASELINES and np.isfinite(gap := each.score - own.score):
            is_clear = abs(gap) > max(2 * each.se, 2 * own.se, 0.005)
            verdict = _ALIKE if not is_clear else "better" if gap > 0 else "worse"
            verdicts[verdict].append(each.estimator.method.label)
    parts = [
        f"{in_words(names)} predict{'s' * (len(names) == 1)} {how}"
        for how, names in verdicts.items()
        if names
    ]
    return f"Beside {own.estimator.method.label}: {'; '.join(parts)}." if parts else ""


def findings(problem: Problem, solution: Solution, found: Analysis) -> list[str]:
    choice, absence = found.dimension, problem.wording.absence
    sentences = [
        average_sentence(problem),
        *absence_notes(problem, solution),
        " ".join(dimension_notes(choice, solution, found.sufficiency, absence)) if choice else "",
        _prediction(solution, found),
        _terms(problem, solution, found),
        " ".join(stability_notes(found.bootstrap)) if found.bootstrap else "",
        _other_methods(found),
    ]
    return [each for each in sentences if each]
