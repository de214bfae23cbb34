"""Tables of the loadings, with their uncertainty."""

from typing import Any

import numpy as np
import pandas as pd

from kdrstat._frame.blueprint import Blueprint
from kdrstat._inference.solution import Solution
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._phrases import direction_names
from kdrstat._report.document import Section, section

_MOST_PRINTED, _LARGEST = 16, 10


def by_predictor(blueprint: Blueprint, values: Floats, fill: float = 0.0) -> pd.DataFrame:
    """A (used columns, d) array with a row for every column of the formula."""
    names = direction_names(values.shape[1])
    return pd.DataFrame(blueprint.padded(values, fill), blueprint.names, names)


def long_table(blueprint: Blueprint, loadings: Floats, **columns: Any) -> pd.DataFrame:
    """A row for each direction and predictor; those left out have only their loading, 0."""
    names, d = blueprint.names, loadings.shape[1]
    keys = {"direction": np.repeat(direction_names(d), len(names)), "term": names * d}
    values = {
        name: blueprint.padded(array, 0.0 if name in ("loading", "estimate") else np.nan).T.ravel()
        for name, array in {"loading": loadings, **columns}.items()
    }
    return pd.DataFrame(keys | values)


def interval_table(long: pd.DataFrame) -> pd.DataFrame:
    return long.set_index(["direction", "term"])[["lower", "upper"]]


def loadings_table(
    blueprint: Blueprint, solution: Solution, errors: Floats | None, pvalues: Floats | None
) -> pd.DataFrame:
    """A row for each predictor: each direction's loadings, and its term's p-value."""
    parts = {"": by_predictor(blueprint, solution.basis)}
    if errors is not None:
        parts["_se"] = by_predictor(blueprint, errors, np.nan)
    parts["_std"] = by_predictor(blueprint, solution.standardized)
    names = direction_names(solution.d)
    table = pd.DataFrame({n + suffix: part[n] for n in names for suffix, part in parts.items()})
    if pvalues is not None and np.isfinite(pvalues).any():
        table["drop_pvalue"] = pvalues[blueprint.term_of_column]
    return table


def outside_curves(blueprint: Blueprint) -> np.ndarray:
    """Marks the columns that belong to no curve. Curves have a table of their own."""
    return ~np.isin(blueprint.term_of_column, list(blueprint.term_curves))


def printed_rows(blueprint: Blueprint, solution: Solution) -> tuple[Ints, str]:
    """The columns that a report lists, and what it says of the others."""
    rows, caption = np.flatnonzero(outside_curves(blueprint)), ""
    if solution.model.kept is not None:
        is_kept = blueprint.padded(solution.kept_columns)[rows] > 0
        rows = rows[is_kept]
        if dropped := int((~is_kept).sum()):
            caption = f" {dropped:,} more columns have loadings of 0."
    if len(rows) > _MOST_PRINTED:
        caption = f" The {_LARGEST} most influential of {len(rows):,} are shown.{caption}"
        sizes = blueprint.padded(solution.influences)[rows]
        rows = np.sort(rows[np.argsort(-sizes, kind="stable")[:_LARGEST]])
    return rows, caption


def directions_section(blueprint: Blueprint, solution: Solution) -> Section:
    rows, caption = printed_rows(blueprint, solution)
    table = by_predictor(blueprint, solution.basis).iloc[rows]
    return section("Directions", caption.strip(), table, {n: (n, "loading") for n in table})


def loadings_section(blueprint: Blueprint, solution: Solution, table: pd.DataFrame) -> Section:
    """The table of loadings. Only the standardised ones are shown if d > 2 and it is too wide."""
    (rows, others), names = printed_rows(blueprint, solution), direction_names(solution.d)
    table, test, looks = (
        table.loc[[blueprint.names[j] for j in rows]],
        "",
        {"drop_pvalue": ("p", "p")},
    )
    if "drop_pvalue" in table:
        test = " p tests the whole term."
        is_first = np.diff(blueprint.term_of_column[rows], prepend=-1) != 0
        table = table.assign(drop_pvalue=table["drop_pvalue"].astype(object).where(is_first, ""))
    if solution.geometry.factors:
        others = f" A level is standardised against its factor's mean, not its baseline.{others}"
    every: dict[str, tuple[str, str]] = {}
    for name in names:
        every |= {name: (name, "loading"), f"{name}_se": ("se", "loading")}
        every[f"{name}_std"] = ("std", ".3f")
    errors = " with their errors" if solution.model.kernels else " with bootstrap errors"
    caption = f"Loadings{errors * ('Dir1_se' in table)}, and per standard deviation (std)."
    whole = section("Directions", caption + others + test, table, every | looks)
    if solution.d <= 2 or whole.fits_page:
        return whole
    caption = "Loadings per standard deviation; tidy() has own units and standard errors."
    standardised = {f"{name}_std": (name, ".3f") for name in names}
    return section("Directions", caption + others + test, table, standardised | looks)
