"""Columns that a fit left out of its terms, and the rows that it therefore says nothing about.

If no row has a = 2 with b = 3, one column of a:b repeats others and is left out. A prediction
in that cell would depend on which column that was, and so on the order of the levels.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kdrstat._data.observations import Predictors
from kdrstat._frame.blueprint import Blueprint
from kdrstat._numerics.arrays import Floats, with_ones

_TOLERANCE = 1e-7  # of a column's size, as in R's lm


def _left_out(blueprint: Blueprint) -> Blueprint | None:
    """For the columns that were left out of a term that keeps others, or that crosses a factor.

    Any other term that was left out, such as a constant, is simply not part of the model.
    """
    terms, recipes = blueprint.term_of_column, blueprint.recipes
    crossed = [len(each) > 1 and any(recipes[i][1] for i, _ in each) for each in blueprint.codings]
    lost = ~blueprint.used & (np.isin(terms, terms[blueprint.used]) | np.array(crossed)[terms])
    if not lost.any():
        return None
    return replace(blueprint, used=lost).of_terms(np.unique(terms[lost]).tolist())


def _kept_columns(rows: Predictors, n_groups: int) -> Floats:
    return with_ones(np.hstack([rows.x, rows.covariates(np.eye(n_groups))]))


@dataclass(frozen=True)
class Aliases:
    """On the fitted rows, the lost columns are the kept ones times the coefficients."""

    sides: list[Blueprint]  # of the lost columns, left and right of the bar
    n_groups: int
    coefficients: Floats  # (kept, lost)
    tolerances: Floats  # of each lost column

    @classmethod
    def of(
        cls, blueprint: Blueprint, rows: Predictors, table: Callable[[Blueprint], Any]
    ) -> "Aliases | None":
        """From the fitted rows, and their `table` for a blueprint. None if nothing was lost."""
        both = [blueprint, *([blueprint.given.blueprint] if blueprint.given else [])]
        if not (sides := [part for side in both if (part := _left_out(side))]):
            return None
        n_groups = len(blueprint.group[1] or ()) if blueprint.group else 1
        kept = _kept_columns(rows, n_groups)
        lost = np.hstack([side.replay(table(side)).x for side in sides])
        scales = np.abs(kept).max(axis=0) + 1e-300
        coefficients = np.linalg.lstsq(kept / scales, lost)[0] / scales[:, None]
        sizes = np.where(lost.any(axis=0), np.abs(lost).max(axis=0), 1)
        # A column that was left out as collinear may be so only nearly.
        misfits = np.abs(lost - kept @ coefficients).max(axis=0)
        return cls(sides, n_groups, coefficients, _TOLERANCE * sizes + 10 * misfits)

    @property
    def names(self) -> list[str]:
        return [name for side in self.sides for name in side.used_names]

    def departures(self, rows: Predictors, lost: Floats) -> Floats:
        """Of the rows' lost columns (n, lost) from what their kept ones imply, in tolerances."""
        return (lost - _kept_columns(rows, self.n_groups) @ self.coefficients) / self.tolerances
