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
from kdrstat.exceptions import KdrstatError

_COMPUTED, _PRINTED = 12, 12


def quick_averages(problem: Problem, solution: Solution) -> Averages:
    return Averages(problem, solution, most_rows=SUMMARY_EFFECT_ROWS)


def largest_effects(fits: list[Averages]) -> pd.DataFrame | None:
    """The leading effects, ranked by the interval's end nearer to 0, per standard deviation.

    So an effect cannot come first by noise. Covariates come last, as they are only adjusted for.
    None if the fit has no effects.
    """
    averages = fits[0]
    try:
        table = effects_table(fits, leading_variables(averages, _COMPUTED), 0.95)
    except KdrstatError:
        return None
    spreads = [
        averages.inputs.column(term).std() if contrast == "slope" else 0.5
        for term, contrast in zip(table["term"], table["contrast"], strict=True)
    ]
    sizes = (spreads * np.maximum(table["lower"], -table["upper"])).to_numpy()
    is_covariate = ~table["term"].isin(averages.problem.blueprint.terms_by_column)
    order = np.lexsort([table["pvalue"], -sizes.clip(0), is_covariate])
    table = table.iloc[order].dropna(subset="estimate").drop_duplicates(["term", "contrast"])
    return table.head(_PRINTED).reset_index(drop=True)


def effects_sections(averages: Averages, table: pd.DataFrame | None) -> list[Section]:
    """They show no p-values, since each term has its one among the directions."""
    if table is None or table.empty:
        return []
    subject = (words := averages.problem.wording).subject()
    labels = table["term"].where(
        table["contrast"] == "slope", table["term"] + ": " + table["contrast"]
    )
    if len(words.outcomes()) > 1:
        table = table.assign(outcome=table["outcome"].map(level_name))
    else:
        table = table.drop(columns="outcome", errors="ignore")
    caption = "The largest come first, with 95% intervals. effects() has them all."
    if averages.margins.data.design.is_subsample:
        caption += f" They average over a sample of {len(averages.margins.data):,} rows."
    looks = {name: (name, "figures") for name in ("outcome", "estimate", "lower", "upper")}
    looks["ratio"] = "rate ratio", "figures"
    return [section(f"Average effects on {subject}", caption, table.set_axis([*labels]), looks)]
