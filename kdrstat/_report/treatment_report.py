"""A treatment's arms, average effect and overlap, as tables and sentences."""

from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import proportion
from kdrstat._data.treated import LEAST_RELATIVE_CHANCE
from kdrstat._families.robinson import treated
from kdrstat._frame.problem import Problem
from kdrstat._inference.effects.average_treatment_effect import average_effects, bounded_ends
from kdrstat._numerics.moments import mean
from kdrstat._phrases import equals, level_name
from kdrstat._report.document import Document, Section, number, section
from kdrstat._tables.estimate_tables import estimate_columns
from kdrstat.exceptions import KdrstatError

ASSUMPTION = (
    "The effects are causal only if nothing unmeasured confounds: given the formula's variables, "
    "the treatment must be as good as random."
)


def require_treatment(problem: Problem) -> None:
    if not problem.response.arms:
        raise KdrstatError("This fit has no treatment. Refit with treatment=, or read effects().")


def average_table(problem: Problem, level: Any) -> pd.DataFrame:
    require_treatment(problem)
    found = average_effects(problem.data)
    ends = bounded_ends(problem.data, found, proportion("level", level))
    labels = {"term": problem.response.treatment, "contrast": problem.wording.outcomes()}
    return pd.DataFrame(labels | estimate_columns(found, ends))


def lack_of_overlap(problem: Problem) -> str:
    """A note on the rows that lack overlap, or "" if there are none."""
    data = problem.data
    if (overlap := treated(data).overlap(data.weights)).all():
        return ""
    consequence = (
        "Their chances are known, so the average effect includes them. If few of them had that "
        "arm, it leans on the outcome's model there, and its interval may be too narrow."
        if treated(data).has_known_chances
        else f"The average effect holds for the other {mean(overlap, data.weights):.1%} of the "
        "population. Effects for those rows are extrapolated."
    )
    return (
        f"{data.design.copies @ ~overlap:,.0f} rows have almost no chance of some arm: under "
        f"{LEAST_RELATIVE_CHANCE:.0%} of that arm's share. {consequence}"
    )


def treatment_sections(problem: Problem) -> list[Section]:
    if not problem.response.arms:
        return []
    data, response = problem.data, treated(problem.data)
    ends = np.quantile(
        response.chances, [0, 0.5, 1], axis=0, weights=data.weights, method="inverted_cdf"
    )
    arms = pd.DataFrame(
        ends.T, list(map(level_name, problem.response.arms or ())), ["least", "median", "greatest"]
    )
    arms.insert(0, "rows", np.bincount(response.codes, data.design.copies))
    looks = {name: (name, ",.0f" if name == "rows" else ".3f") for name in arms}
    average = average_table(problem, 0.95).set_index("contrast").rename_axis(None)
    figures = {name: (name, "figures") for name in ("estimate", "lower", "upper")}
    caption = f"On {problem.response.label}, doubly robust, with its 95% interval."
    return [
        section(
            "Arms and overlap", "Each arm's size, and the chance of it over all rows.", arms, looks
        ),
        section("Average effect", caption, average, figures | {"pvalue": ("p", "p")}),
    ]


def heterogeneity_verdict(pvalue: float) -> str:
    verb = "finds" if pvalue < 0.05 else "does not find"
    return f"The test {verb} that the effect varies (p {equals(pvalue)})."


def treatment_notes(problem: Problem) -> list[str]:
    return [*filter(None, [lack_of_overlap(problem), ASSUMPTION])] if problem.response.arms else []


def heterogeneity_document(problem: Problem, statistic: float, pvalue: float) -> Document:
    lines = [
        f"Null hypothesis: the effect of {problem.response.treatment} is the same for all rows",
        f"Statistic = {number(statistic, 'figures')}, p-value = {number(pvalue, 'p')}",
    ]
    return Document(
        f"Test of a varying effect: {problem.formula}", lines, [], [heterogeneity_verdict(pvalue)]
    )
