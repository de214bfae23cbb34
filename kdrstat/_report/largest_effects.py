"""The few effects that a summary prints."""

import numpy as np
import pandas as pd

from kdrstat._frame.problem import Problem
from kdrstat._inference.solution import Solution
from kdrstat._phrases import level_name
from kdrstat._report.document import Section, section
from kdrstat._row_caps import SUMMARY_EFFECT_ROWS
from kdrstat._tables.averages import Averages
from kdrstat._tables.effect_tables import effects_table, leading_variables

_COMPUTED, _PRINTED = 10, 4


def quick_averages(problem: Problem, solution: Solution) -> Averages:
    return Averages(problem, solution, most_rows=SUMMARY_EFFECT_ROWS)


def largest_effects(fits: list[Averages]) -> pd.DataFrame:
    """The leading effects, ranked by the interval's end nearer to 0, per standard deviation.

    So an effect cannot come first by noise. Covariates come last, as they are only adjusted for.
    """
    averages = fits[0]
    table = effects_table(fits, leading_variables(averages, _COMPUTED), 0.95)
    spreads = [
        averages.inputs.column(term).std() if contrast == "slope" else 0.5
        for term, contrast in zip(table["term"], table["contrast"], strict=True)
    ]
    sizes = (spreads * np.maximum(table["lower"], -table["upper"])).to_numpy()
    is_covariate = ~table["term"].isin(averages.problem.blueprint.terms_by_column)
    order = np.lexsort([table["pvalue"], -sizes.clip(0), is_covariate])
    table = table.iloc[order].dropna(subset="estimate").drop_duplicates(["term", "contrast"])
    return table.head(_PRINTED).reset_index(drop=True)


def effects_section(averages: Averages, table: pd.DataFrame) -> Section:
    subject = (words := averages.problem.wording).subject()
    labels = table["term"].where(
        table["contrast"] == "slope", table["term"] + ": " + table["contrast"]
    )
    if len(words.outcomes()) > 1:
        table = table.assign(outcome=table["outcome"].map(level_name))
    else:
        table = table.drop(columns="outcome", errors="ignore")
    caption = ""
    if averages.margins.data.design.is_subsample:
        caption = f"They average over a sample of {len(averages.margins.data):,} rows."
    looks = {name: (name, "figures") for name in ("outcome", "estimate", "lower", "upper")}
    return section(
        f"Largest average effects on {subject}, with 95% intervals",
        caption,
        table.set_axis(labels.tolist()),
        looks | {"pvalue": ("p", "p"), "ratio": ("rate ratio", "figures")},
    )
