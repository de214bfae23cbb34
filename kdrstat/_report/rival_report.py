"""A fit's held-out performance beside that of its rivals, as tables."""

import pandas as pd

from kdrstat._frame.problem import Problem
from kdrstat._inference.performance.rivals import Rival, Rivals
from kdrstat._methods.registry import METHODS
from kdrstat._phrases import in_words
from kdrstat._report.document import Section, number, section
from kdrstat._report.performance_report import (
    decimals_for,
    measure_name,
    measure_style,
    performance_table,
)

_MOST_RESPONSES = 12
_BASELINES = {"linear": "linear model", "glm": "GLM", "cox": "Cox model"}


def rival_name(rivals: Rivals, rival: Rival, in_sentence: bool = False) -> str:
    if rival is rivals.overall_mean:
        return "no predictors"
    if rival is rivals.linear and rival is not rivals.own:
        return "the " * in_sentence + _BASELINES[rival.estimator.name]
    return rival.estimator.method.label


def own_performance(problem: Problem, rivals: Rivals) -> pd.DataFrame:
    beside = {"overall_mean": rivals.overall_mean, "linear": rivals.linear}
    measures = {name: each.measures for name, each in beside.items() if each}
    return performance_table(rivals.own.measures, problem.response, **measures)


def rivals_table(rivals: Rivals) -> pd.DataFrame:
    rows = {
        each.estimator.name: {
            "d": each.d,
            "score": each.main.estimate,
            "se": each.main.se,
            "angle": 0.0 if each is rivals.own else each.angle,
            **dict(zip(("difference", "lower", "upper"), rivals.difference(each), strict=True)),
            "note": "",
        }
        for each in [*rivals.beside[::-1], rivals.own]
    }
    order = dict.fromkeys([rivals.own.estimator.name, *rivals.names])
    rows |= {name: {"note": why} for name, why in rivals.failures.items()}
    table = pd.DataFrame.from_dict({name: rows[name] for name in order if name in rows}, "index")
    return table.astype({"d": "Int64"}).rename_axis("method")


def _has_several_responses(rival: Rival) -> bool:
    return len({each.column for each in rival.measures}) > 1


def rivals_section(rivals: Rivals) -> Section:
    own, shown = rivals.own, [rivals.own, *rivals.beside, rivals.overall_mean]
    label, name = own.estimator.method.label, measure_name(own.compared.name)
    is_several = _has_several_responses(own)

    def row(rival: Rival) -> dict[str, object]:
        measures = [rival.compared] if is_several else rival.measures
        found: dict[str, object] = {"d": rival.d} | {each.name: each.estimate for each in measures}
        if rival is not own and rival is not rivals.overall_mean:
            style = decimals_for(*(values := rivals.difference(rival))[1:])
            text = "{} ({} to {})".format(*(number(each, style) for each in values))
            return found | {"gap": text, "angle": rival.angle}
        return found | {"gap": "", "angle": ""}

    table = pd.DataFrame(map(row, shown), [rival_name(rivals, each) for each in shown])
    looks = {"d": ("d", ".0f")}
    for each in [own.compared] if is_several else own.measures:
        looks[each.name] = measure_name(each.name), measure_style(each)
    caption = f"The {name} is the mean over the numeric responses. " * is_several
    if rivals.beside:
        looks["gap"] = f"{name} less {label}'s", ""
        caption += "Differences are paired, with 95% intervals."
    if any(pd.notna(each.angle) for each in rivals.beside):
        looks["angle"] = "angle", ".0f"
        caption += f" Angles are to {label}'s scores."
    return section("Prediction of held-out rows, in 5 folds", caption, table, looks)


def responses_sections(problem: Problem, rivals: Rivals) -> list[Section]:
    """With several responses, a row for each."""
    if not _has_several_responses(rivals.own):
        return []
    table = own_performance(problem, rivals).rename(index=measure_name).rename_axis(None)
    table = table[~table.index.str.startswith("RMSE")]
    caption = "The first are shown; .performance has them all." * (len(table) > _MOST_RESPONSES)
    looks = {"estimate": (rivals.own.estimator.method.label, ".3f"), "se": ("se", ".3f")}
    looks["linear"] = "linear model", ".3f"
    return [section("Prediction of each response", caption, table[:_MOST_RESPONSES], looks)]


def failure_notes(rivals: Rivals) -> list[str]:
    """Methods that fail for the same reason share a note. The remedy is not the reader's."""
    by_reason: dict[str, list[str]] = {}
    for name, why in rivals.failures.items():
        label = METHODS[name].label
        by_reason.setdefault(
            why.split(". ")[0].replace(label, "\0").replace("This method", "\0"), []
        ).append(label)
    notes = []
    for reason, labels in by_reason.items():
        names = in_words(labels)
        if reason.startswith("\0 cannot"):
            notes.append(f"{names}{reason[1:].rstrip('.')}.")
        else:
            verb, it = ("are", "each") if labels[1:] else ("is", "it")
            reason = reason.replace("\0", it).rstrip(".")
            notes.append(f"{names} {verb} left out. {reason[:1].upper()}{reason[1:]}.")
    return notes
