"""Which terms were kept or discovered, as tables and sentences."""

import numpy as np
import pandas as pd

from kdrstat._frame.problem import Problem
from kdrstat._inference.solution import Solution
from kdrstat._inference.terms.false_discoveries import Discoveries
from kdrstat._numerics.arrays import Floats
from kdrstat._report.document import Document, section

_MOST_PRINTED = 30


def by_term(problem: Problem, values: Floats, name: str) -> pd.Series:
    return pd.Series(values, pd.Index(problem.blueprint.term_labels, name="term"), name=name)


def kept_terms(problem: Problem, solution: Solution) -> list[str]:
    terms = np.unique(problem.data.terms.of_column[solution.kept_columns])
    return [problem.blueprint.term_labels[j] for j in terms] if solution.d else []


def selection_lines(problem: Problem, solution: Solution) -> list[str]:
    if (kept := solution.model.kept) is None:
        return []
    line = f"Terms: {len(kept):,} of {len(problem.blueprint.term_labels):,} kept"
    if solution.keeps_significant_terms:
        return [f"{line}, each with p < {solution.model.tuning['selection_level']:.1g}"]
    return [f"{line}, and shrunk" if len(kept) else line]


def selection_notes(solution: Solution) -> list[str]:
    if solution.model.kept is None or not solution.d:
        return []
    if solution.keeps_significant_terms:
        return ["The p-values allow for each term's having been kept."]
    return [
        "Some of the kept terms may be inactive: select_terms() controls that. Each is tested "
        "given only the significant ones."
    ]


def discovery_table(problem: Problem, found: Discoveries) -> pd.DataFrame:
    columns = {
        "statistic": found.evidence.tests.statistic,
        "df": found.evidence.tests.df,
        "pvalue": found.evidence.tests.pvalue,
        "pvalue_adjusted": found.adjusted,
        "selected": found.selected,
    }
    return pd.DataFrame(columns, pd.Index(problem.blueprint.term_labels, name="term"))


def discovery_document(problem: Problem, found: Discoveries) -> Document:
    table = discovery_table(problem, found)
    chosen = table[table["selected"]].sort_values("pvalue", kind="stable")
    title = f"Selection of terms: {problem.formula}"
    count = f"{len(chosen):,} of {len(table):,} terms at a false discovery rate of {found.fdr:g}"
    if chosen.empty:
        return Document(title, [f"Selected: {count}"], notes=["No term stands out from noise."])
    caption = (
        "Each is tested given the other significant terms, and adjusted by Benjamini and Hochberg."
    )
    if len(chosen) > _MOST_PRINTED:
        caption += f" The strongest {_MOST_PRINTED} are shown."
    looks = {
        "statistic": ("statistic", ".1f"),
        "df": ("df", ".0f"),
        "pvalue_adjusted": ("adjusted p", "p"),
    }
    shown = section("Terms", caption, chosen.head(_MOST_PRINTED), looks)
    assumed = "A selected term may stand in for correlated ones that are too faint to be found."
    return Document(title, [f"Selected: {count}"], [shown], [assumed])
