"""A row for each curve, in place of its loadings; and the advice to try curves."""

import numpy as np
import pandas as pd

from kdrstat._formula.syntax import deparse
from kdrstat._frame.blueprint import Blueprint
from kdrstat._inference.solution import Solution
from kdrstat._inference.terms.curve_shapes import Bends, curve_shares
from kdrstat._inference.terms.missed_curves import MissedCurves
from kdrstat._numerics.arrays import Floats
from kdrstat._phrases import direction_names

_LEVEL, _MOST_NAMED = 0.05, 5


def curves_table(
    blueprint: Blueprint,
    solution: Solution,
    bends: Bends | None = None,
    pvalues: Floats | None = None,
) -> pd.DataFrame:
    terms = solution.data.terms
    index = pd.Index([blueprint.term_labels[j] for j in terms.curves], name="term")
    names = [f"{name}_share" for name in direction_names(solution.d)]
    table = pd.DataFrame(curve_shares(solution), index, names)
    if bends is not None:
        is_line = (terms.sizes[terms.curves] == 1) | (bends.pvalues >= _LEVEL)
        verdicts = [bends.freedom == 0, is_line, bends.pvalues < _LEVEL]
        table.insert(0, "edf", bends.freedom)
        table["shape"] = np.select(verdicts, ["dropped", "straight", "curved"], "not tested")
        table["straight_pvalue"] = bends.pvalues
    if pvalues is not None and np.isfinite(pvalues).any():
        table["drop_pvalue"] = pvalues[terms.curves]
    return table


def leading_curves(solution: Solution, most: int) -> np.ndarray:
    """Positions among the curves: those with loadings, or if they are too many the largest."""
    shares = curve_shares(solution)
    sizes = shares @ solution.shares
    return np.sort(np.argsort(-sizes, kind="stable")[: min(most, shares.any(axis=1).sum())])


def missed_curves_note(blueprint: Blueprint, found: MissedCurves) -> str:
    recipes = (blueprint.recipes[blueprint.codings[j][0][0]] for j in found.terms[:_MOST_NAMED])
    written = " + ".join(f"s({deparse(expression.tree)})" for expression, _ in recipes)
    return (
        f"Curves would predict clearly better: they explain {found.gain:.0%} of the held-out "
        f"squared error. Start with {written}, or write s(.)."
    )
