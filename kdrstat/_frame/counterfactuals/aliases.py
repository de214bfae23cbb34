"""Aliased columns of the model matrix, and the predictions that they make non-estimable.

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


def _aliased_blueprint(blueprint: Blueprint) -> Blueprint | None:
    """A blueprint of the columns dropped from a term that keeps others or crosses a factor.

    Any other term that was left out, such as a constant, is simply not part of the model.
    """
    terms, recipes = blueprint.term_of_column, blueprint.recipes
    crossed = [len(each) > 1 and any(recipes[i][1] for i, _ in each) for each in blueprint.codings]
    aliased = ~blueprint.used & (np.isin(terms, terms[blueprint.used]) | np.array(crossed)[terms])
    if not aliased.any():
        return None
    return replace(blueprint, used=aliased).of_terms(np.unique(terms[aliased]).tolist())


def _kept_columns(rows: Predictors, n_groups: int) -> Floats:
    return with_ones(np.hstack([rows.x, rows.covariates(np.eye(n_groups))]))


@dataclass(frozen=True)
class Aliases:
    """The linear relation on the fitted rows: aliased columns = kept columns @ coefficients."""

    sides: list[Blueprint]  # of the aliased columns, left and right of the bar
    n_groups: int
    coefficients: Floats  # (kept, aliased)
    tolerances: Floats  # one for each aliased column

    @classmethod
    def of(
        cls, blueprint: Blueprint, rows: Predictors, table: Callable[[Blueprint], Any]
    ) -> "Aliases | None":
        """Regress the aliased columns on the kept ones. None if no column is aliased.

        `rows` are the fitted rows, and `table` gives the columns of them that a blueprint reads.
        """
        both = [blueprint, *([blueprint.given.blueprint] if blueprint.given else [])]
        if not (sides := [part for side in both if (part := _aliased_blueprint(side))]):
            return None
        n_groups = len(blueprint.group[1] or ()) if blueprint.group else 1
        kept = _kept_columns(rows, n_groups)
        aliased = np.hstack([side.replay(table(side)).x for side in sides])
        scales = np.abs(kept).max(axis=0) + 1e-300
        coefficients = np.linalg.lstsq(kept / scales, aliased)[0] / scales[:, None]
        sizes = np.where(aliased.any(axis=0), np.abs(aliased).max(axis=0), 1)
        # A column that was left out as collinear may be so only nearly.
        largest_residuals = np.abs(aliased - kept @ coefficients).max(axis=0)
        return cls(sides, n_groups, coefficients, _TOLERANCE * sizes + 10 * largest_residuals)

    @property
    def names(self) -> list[str]:
        return [name for side in self.sides for name in side.used_names]

    def departures(self, rows: Predictors, aliased: Floats) -> Floats:
        """(aliased - kept @ coefficients) / tolerances, of shape (n, aliased columns)."""
        return (aliased - _kept_columns(rows, self.n_groups) @ self.coefficients) / self.tolerances
