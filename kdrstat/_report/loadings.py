"""Tables of the loadings, with their uncertainty."""

from typing import Any

import numpy as np
import pandas as pd

from kdrstat._design.blueprint import Blueprint
from kdrstat._inference.solution import Solution
from kdrstat._inference.term_tests import calibrated_pvalues, holm
from kdrstat._methods.model import TestRow
from kdrstat._numerics.arrays import Floats
from kdrstat._report.document import Section, section

_MOST_PRINTED = 30


def direction_names(d: int) -> list[str]:
    return [f"Dir{j + 1}" for j in range(d)]


def by_predictor(blueprint: Blueprint, values: Floats, fill: float = 0.0) -> pd.DataFrame:
    """A (used columns, d) array with a row for every column of the formula."""
    names = direction_names(values.shape[1])
    return pd.DataFrame(blueprint.padded(values, fill), blueprint.names, names)


def long_table(blueprint: Blueprint, estimates: Floats, **columns: Any) -> pd.DataFrame:
    """A row for each direction and predictor; those left out have only their estimate, 0."""
    names, d = blueprint.names, estimates.shape[1]
    keys = {"direction": np.repeat(direction_names(d), len(names)), "term": names * d}
    values = {
        name: blueprint.padded(array, 0.0 if name == "estimate" else np.nan).T.ravel()
        for name, array in {"estimate": estimates, **columns}.items()
    }
    return pd.DataFrame(keys | values)


def interval_table(long: pd.DataFrame) -> pd.DataFrame:
    return long.set_index(["direction", "term"])[["lower", "upper"]]


def term_test_table(names: list[str], tests: list[TestRow]) -> pd.DataFrame:
    table = pd.DataFrame(tests, pd.Index(names, name="term"))
    return table.assign(pvalue_adjusted=holm(calibrated_pvalues(tests)))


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


def dropped_caption(kept: np.ndarray) -> str:
    return "" if kept.all() else f" The other {(~kept).sum():,} columns have loadings of 0."


def loadings_section(blueprint: Blueprint, solution: Solution, table: pd.DataFrame) -> Section:
    looks: dict[str, tuple[str, str]] = {}
    terms, caption = blueprint.term_of_column, "Loadings in own units"
    for name in direction_names(solution.d):
        looks |= {name: (name, "loading"), f"{name}_se": ("se", "loading")}
        looks[f"{name}_std"] = ("std", ".3f")
    if "Dir1_se" in table:
        caption += f" with {'sandwich' if solution.sandwich else 'bootstrap'} standard errors"
    caption += ", and per standard deviation (std)."
    if solution.model.kept is not None:
        kept = blueprint.padded(solution.kept_columns).astype(bool)
        caption += dropped_caption(kept)
        table, terms = table[kept], terms[kept]
    if len(table) > _MOST_PRINTED:
        caption += f" The largest {_MOST_PRINTED} of {len(table)} rows are shown."
        sizes = np.abs(table.filter(like="_std")).max(axis=1)
        largest = (sizes.rank(ascending=False, method="first") <= _MOST_PRINTED).to_numpy()
        table, terms = table[largest], terms[largest]
    if "drop_pvalue" in table:
        caption += " p tests that the whole term can be left out."
        is_first = np.diff(terms, prepend=-1) != 0
        table = table.assign(drop_pvalue=table["drop_pvalue"].astype(object).where(is_first, ""))
    return section("Directions", caption, table, looks | {"drop_pvalue": ("p", "p")})
