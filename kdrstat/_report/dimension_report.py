"""The choice of d as a table."""

import numpy as np
import pandas as pd

from kdrstat._inference.bootstrap import Bootstrap
from kdrstat._inference.dimension.criteria import DimensionChoice
from kdrstat._inference.performance.held_out_measures import COMPARED
from kdrstat._inference.solution import Solution
from kdrstat._phrases import equals
from kdrstat._report.document import Document, Section, section
from kdrstat._report.performance_report import measure_name, style_for
from kdrstat._report.stability_report import free_angles, stability_table

# For each criterion: the plotted column, its axis label, and the rule.
CRITERIA = {
    "cv": (
        "contrast",
        "Held-out loss, relative to d = 0",
        "In 5 folds. A test decides whether d > 0{test}. Then the least d is chosen whose loss is "
        "close to the best. That loss judges the whole predicted distribution, and is 1 at d = 0.",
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
    "contrast": ("relative loss", ".3f"),
    "excess": ("excess", ".3f"),
    "excess_se": ("se of excess", ".3f"),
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


def measure_of(choice: DimensionChoice) -> str | None:
    return next((name for name in COMPARED if name in choice.columns), None)


def _measure_looks(choice: DimensionChoice) -> dict[str, tuple[str, str]]:
    if (name := measure_of(choice)) is None:
        return {}
    values = choice.columns[name]
    style = style_for(name, values[min(choice.d, len(values) - 1)])
    return {name: (measure_name(name), style), f"{name}_se": ("se", f"{style}+")}


def _marked(choice: DimensionChoice) -> pd.DataFrame:
    table = dimension_table(choice)
    others = np.where(table.index.isin(choice.plausible), "plausible", "")
    return table.assign(chosen=np.where(table["chosen"], "chosen", others))


def dimension_section(choice: DimensionChoice) -> Section:
    marked = _marked(choice)
    rows = f" Computed on a subsample of {choice.subsample:,} rows." if choice.subsample else ""
    rule = CRITERIA[choice.criterion][2].format(
        test="" if choice.pvalue is None else f" (p {equals(choice.pvalue)})",
    )
    return section("Dimension", rule + rows, marked, _measure_looks(choice) | _COLUMNS)


def dimension_and_stability(
    solution: Solution, choice: DimensionChoice | None, resamples: Bootstrap | None
) -> list[Section]:
    """One table, since the first d directions are a row of each."""
    parts, titles, captions, looks = [], [], [], dict[str, tuple[str, str]]()
    if choice:
        parts.append(dimension_table(choice))
        looks |= _measure_looks(choice)
        titles.append("number")
        captions.append(f"held-out {next(iter(looks.values()))[0]} with d directions")
    if resamples and (count := len(free_angles(solution, resamples))):
        parts.append(stability_table(resamples)[:count].set_axis(1 + np.arange(count)))
        looks |= {"median_angle": ("median angle", ".1f+"), "angle_95": ("95% angle", ".1f+")}
        titles.append("stability")
        captions.append("degrees by which resamples turn the first d")
    if not parts:
        return []
    table = pd.concat(parts, axis=1).sort_index().rename_axis("d")
    table["own"] = np.where(table.index == solution.d, "this fit", "")
    caption = f"The {', and the '.join(captions)}."
    if choice and (solution.data.given or solution.data.groups is not None):
        caption += " The fit with d = 0 has the covariates alone."
    title = f"{' and '.join(titles).capitalize()} of directions"
    return [section(title, caption, table, looks | {"own": ("", "")})]


def dimension_document(formula: str, choice: DimensionChoice) -> Document:
    verdict = f"Chosen: d = {choice.d or '0 (no dependence was found)'}"
    return Document(f"Number of directions: {formula}", [verdict], [dimension_section(choice)])
