"""Tables of the loadings, with their uncertainty."""

from typing import Any

import numpy as np
import pandas as pd

from kdrstat._frame.blueprint import Blueprint
from kdrstat._inference.solution import Solution
from kdrstat._numerics.arrays import Floats
from kdrstat._phrases import direction_names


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
