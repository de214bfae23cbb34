"""The choice of d as a table and sentences."""

import numpy as np
import pandas as pd

from kdrstat._inference.dimension.criteria import DimensionChoice
from kdrstat._inference.dimension.sufficiency import SufficiencyResult
from kdrstat._inference.solution import Solution
from kdrstat._phrases import counted, equals, in_words
from kdrstat._report.document import Document, Section, section

# For each criterion: the plotted column, its axis label, and the rule.
CRITERIA = {
    "cv": (
        "contrast",
        "Held-out loss, relative to d = 0",
        "Loss{also} in 5 folds, relative to d = 0. A test decides whether d > 0{test}; then the "
        "least d that is about as good as the best is chosen.",
    ),
    "bootstrap": (
        "variability",
        "Bootstrap variability",
        "1 less the mean vector correlation of resamples. The d after which it rises for good by "
        "the largest factor is chosen.",
    ),
    "ladle": ("ladle", "Ladle", "Eigenvalues and bootstrap variability. The least sum is chosen."),
    "permutation": (
        "pvalue",
        "p-value of d against more",
        "Permutation tests of d against more. The first d not rejected at 5% is chosen.",
    ),
    "test": (
        "pvalue",
        "p-value of d against more",
        "Large-sample tests of d against more. The first d not rejected at 5% is chosen, by the "
        "general p-value where there is one.",
    ),
}
_COLUMNS = {
    "contrast": ("loss", ".3f"),
    "se": ("se", ".3f"),
    "excess": ("excess", ".3f"),
    "excess_se": ("se of excess", ".3f"),
    "squared_error": ("squared error", ".3f"),
    "ladle": ("ladle", ".3f"),
    "variability": ("variability", ".3f"),
    "next_eigenvalue": ("next eigenvalue", ".3f"),
    "statistic": ("statistic", ".2f"),
    "df": ("df", ".0f"),
    "pvalue": ("p-value", "p"),
    "pvalue_general": ("general p-value", "p"),
    "chosen": ("", ""),
}


def dimension_table(choice: DimensionChoice) -> pd.DataFrame:
    table = pd.DataFrame(choice.columns).rename_axis("d")
    return table.assign(chosen=table.index == choice.d)


def _marked(choice: DimensionChoice) -> pd.DataFrame:
    table = dimension_table(choice)
    others = np.where(table.index.isin(choice.plausible), "plausible", "")
    return table.assign(chosen=np.where(table["chosen"], "chosen", others))


def dimension_section(choice: DimensionChoice) -> Section:
    marked = _marked(choice)
    rows = f" Computed on a subsample of {choice.subsample:,} rows." if choice.subsample else ""
    rule = CRITERIA[choice.criterion][2].format(
        test="" if choice.pvalue is None else f" (p {equals(choice.pvalue)})",
        also=" and squared error" if "squared_error" in marked else "",
    )
    return section("Dimension", rule + rows, marked, _COLUMNS)


def dimension_and_stability(choice: DimensionChoice, stability: pd.DataFrame) -> Section:
    """One table, since the first d directions are a row of each."""
    table = _marked(choice).join(stability.set_axis(1 + np.arange(len(stability))), how="outer")
    table["chosen"] = table["chosen"].fillna("")
    looks = {name: _COLUMNS[name] for name in ("contrast", "se")} | {
        "median_angle": ("median angle", ".1f"),
        "angle_95": ("95% angle", ".1f"),
        "radius_95": ("95% radius", ".3f"),
        "chosen": _COLUMNS["chosen"],
    }
    caption = "Held-out loss over that at d = 0, and how far resamples turn the first d directions."
    return section("Dimension and bootstrap stability", caption, table.rename_axis("d"), looks)


def dimension_document(formula: str, choice: DimensionChoice) -> Document:
    verdict = f"Chosen: d = {choice.d or '0 (no dependence was found)'}"
    return Document(f"Number of directions: {formula}", [verdict], [dimension_section(choice)])


def dimension_notes(
    dimension: DimensionChoice, solution: Solution, test: SufficiencyResult | None, absence: str
) -> list[str]:
    chosen, d, notes = dimension.d, solution.d, []
    # The choice of d has already tested d = 0, so a second test of it is not reported.
    test = None if chosen == d == 0 and dimension.pvalue is not None else test
    rejected = test is not None and test.pvalue < 0.05
    if 0 == chosen < d and (rejected or dimension.subsample):
        notes.append("Any dependence is faint: no direction predicts clearly better than none.")
    elif 0 == chosen < d:
        notes.append(absence)
    elif chosen < d:
        verb = "predicts" if chosen == 1 else "predict"
        notes.append(f"{counted(chosen)} {verb} held-out rows as well as {d}.")
    elif chosen > d > 0:
        notes.append(f"{counted(chosen)} predict held-out rows better than {d}.")
    elif chosen > d:
        notes.append(f"The test of d = 0 rejects, and cross-validation chooses {counted(chosen)}.")
    elif d:
        notes.append(f"Cross-validation chooses {counted(d)}.")
    if len(plausible := dimension.plausible) > 1:
        notes.append(f"Held-out rows cannot tell d = {in_words(list(map(str, plausible)))} apart.")
    if test is not None and (d or rejected):
        verdict = "finds dependence" if rejected else "finds no dependence"
        notes.append(
            f"The sufficiency test {verdict} left beyond {counted(d)} (p {equals(test.pvalue)})."
        )
    if rejected and d == 0:
        dense = "" if solution.model.kept is None else " and sparse=False"
        notes.append(f"So there may be a faint direction: refit with d=1{dense} to see it.")
    return notes
