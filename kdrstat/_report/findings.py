"""What a summary leads with: the conclusions that its tables support."""

import numpy as np

from kdrstat._frame.problem import Problem
from kdrstat._inference.analysis import Analysis
from kdrstat._inference.bootstrap import UNSTABLE_ANGLE
from kdrstat._inference.dimension.criteria import DimensionChoice
from kdrstat._inference.performance.rivals import Rivals
from kdrstat._inference.solution import Solution
from kdrstat._inference.terms.term_tests import holm
from kdrstat._phrases import counted, in_words, trailing_directions
from kdrstat._report.dimension_report import measure_of
from kdrstat._report.notes import absence_notes
from kdrstat._report.performance_report import measure_name
from kdrstat._report.rival_report import rival_name
from kdrstat._report.stability_report import free_angles
from kdrstat._report.treatment_report import heterogeneity_verdict

_MOST_NAMED, _LEVEL, _CLEARLY_LESS = 5, 0.05, 0.99
_NUMBERS = "No", "One", "Two", "Three", "Four", "Five", "Six"


def _directions(count: int, singular: str, plural: str) -> str:
    number = _NUMBERS[count] if count < len(_NUMBERS) else str(count)
    return f"{number} direction {singular}" if count == 1 else f"{number} directions {plural}"


def _unseen_gain(choice: DimensionChoice) -> str:
    """Why the last chosen direction was taken, if the printed measure does not show it."""
    name, d = measure_of(choice), choice.d
    assert name is not None
    values, losses = choice.columns[name], choice.columns["contrast"]
    before, after = (values if name == "log loss" else 1 - values)[d - 1 : d + 1]
    if after < _CLEARLY_LESS * before:
        return ""
    if losses[d] > _CLEARLY_LESS * losses[d - 1]:
        return f"Dir{d} is faint: it adds little or nothing to the predictions."
    return f"Dir{d} improves the held-out likelihood, though hardly the {measure_name(name)}."


def _dimension(problem: Problem, solution: Solution, choice: DimensionChoice) -> list[str]:
    chosen, d, tried = choice.d, solution.d, len(choice.columns["contrast"]) - 1
    if not chosen:
        absence = "No direction predicts clearly better than none."
        absence = absence if choice.subsample else problem.wording.absence
        return [absence, f"So {trailing_directions(1, d)} may be noise."] if d else []
    if chosen < d:
        verb = "does" if chosen == d - 1 else "do"
        others = f"{trailing_directions(chosen + 1, d)} {verb} not clearly improve the predictions"
        return [f"{_directions(chosen, 'is', 'are')} enough: {others}."]
    if chosen > d:
        return [f"{_directions(chosen, 'does', 'do')} better on held-out rows than {d or 'none'}."]
    if d > 1 and d - 1 in choice.plausible:
        return [f"The evidence for Dir{d} is slight: {counted(d - 1)} may be enough."]
    if d < tried:
        first = (
            f"{_directions(d, 'is', 'are')} enough: more do not clearly improve the predictions."
        )
    elif d >= solution.data.terms.n_linear:
        first = "Every direction is needed, so the predictors cannot be reduced." * (d > 1)
    else:
        first = f"{_directions(d, 'is', 'are')} needed, and no more were tried." * (d > 1)
    return [first, _unseen_gain(choice)]


def term_finding(problem: Problem, solution: Solution, pvalues: np.ndarray | None) -> str:
    if pvalues is None or np.isfinite(pvalues).sum() < 2:
        return ""
    significant = solution.largest_first(np.flatnonzero(holm(pvalues) < _LEVEL))
    names = [problem.blueprint.term_labels[j] for j in significant]
    if not names:
        return "Given the others, no term is significant at 5% after Holm's adjustment."
    if len(names) > _MOST_NAMED + 1:
        names = [*names[:_MOST_NAMED], f"{len(names) - _MOST_NAMED} more"]
    order = ", largest first" * (len(names) > 1)
    return f"Significant at 5% after Holm's adjustment{order}: {in_words(names)}."


def _stability(solution: Solution, found: Analysis) -> str:
    if not found.bootstrap or not len(angles := free_angles(solution, found.bootstrap)):
        return ""
    steady = max((k + 1 for k, angle in enumerate(angles) if angle < UNSTABLE_ANGLE), default=0)
    sentences = []
    if steady:
        how = "stable" if angles[steady - 1] < UNSTABLE_ANGLE * 2 / 3 else "roughly determined"
        names = trailing_directions(1, steady)
        if angles[:steady].max() >= UNSTABLE_ANGLE:
            sentences.append(f"The span of {names} is {how}, but not the directions within it.")
        else:
            sentences.append(f"{names} {'are' if steady > 1 else 'is'} {how}.")
    if steady < len(angles):
        verb, its = ("is", "its") if steady + 1 == solution.d else ("are", "their")
        subject = f"{trailing_directions(steady + 1, solution.d)} {verb} unstable"
        sentences.append(
            f"{subject}, so do not interpret {its} loadings."
            if found.bootstrap.table_bases is None
            else f"{subject} in the subsample, though perhaps not in the whole table."
        )
    return " ".join(sentences)


def _comparison(rivals: Rivals | None) -> str:
    if rivals is None or not rivals.beside:
        return ""
    names: dict[int, list[str]] = {-1: [], 1: [], 0: []}
    for each in rivals.beside:
        names[rivals.verdict(each)].append(rival_name(rivals, each, in_sentence=True))
    label, words = rivals.own.estimator.method.label, {-1: "better", 1: "worse"}
    clear = [f"{word} than {in_words(names[k])}" for k, word in words.items() if names[k]]
    sentences = [f"{label} predicts {', and '.join(clear)}."] if clear else []
    if names[0]:
        subject = "It does" if clear else f"In prediction, {label} does"
        sentences.append(f"{subject} not clearly differ from {in_words(names[0], 'or')}.")
    return " ".join(sentences)


def findings(problem: Problem, solution: Solution, found: Analysis) -> list[str]:
    choice, first = found.dimension, absence_notes(problem, solution)
    if problem.response.arms and choice and choice.pvalue is not None:
        first = [heterogeneity_verdict(choice.pvalue)]
    if choice and (choice.d or not problem.response.arms):
        first += _dimension(problem, solution, choice)
    if choice and choice.d and not solution.d and solution.model.kept is not None:
        first.append("Refit with sparse=False.")
    sentences = [
        " ".join(filter(None, first)),
        term_finding(problem, solution, found.term_pvalues),
        _stability(solution, found),
        _comparison(found.rivals),
    ]
    return [each for each in sentences if each]
