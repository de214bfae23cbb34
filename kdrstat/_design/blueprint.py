"""The predictors' matrix, and the recipe that builds it again from new rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._design.expressions import Expression
from kdrstat._design.frame import ModelFrame
from kdrstat._design.matrix import Coding, column_names, model_matrix, widths
from kdrstat._design.reading import Reading
from kdrstat._design.screening import usable_columns, warn_of_wild_values
from kdrstat._design.slips import warn_of_fractional_weights
from kdrstat._design.table import Table, caller_scope
from kdrstat._design.terms import margins
from kdrstat._design.variables import replay_variable
from kdrstat.exceptions import KdrstatError

Recipe = tuple[Expression, list[Any] | None]


@dataclass(frozen=True)
class Blueprint:
    recipes: list[Recipe]
    codings: list[Coding]
    names: list[str]  # of every column, also those left out
    used: np.ndarray  # which of them the methods see
    term_labels: list[str]
    term_of_column: np.ndarray
    group: Recipe | None

    @property
    def used_names(self) -> list[str]:
        return [name for name, used in zip(self.names, self.used, strict=True) if used]

    @property
    def term_columns(self) -> list[np.ndarray]:
        """For each term, its positions among the used columns."""
        terms = self.term_of_column[self.used]
        starts = np.searchsorted(terms, np.arange(1, len(self.term_labels)))
        return np.split(np.arange(len(terms)), starts)

    @property
    def term_margins(self) -> list[list[int]]:
        """For each term, the positions of those whose variables are a proper subset of its own."""
        return margins([frozenset(position for position, _ in coding) for coding in self.codings])

    def padded(self, rows: np.ndarray, fill: float = 0.0) -> np.ndarray:
        """A row for every column, with `fill` for those left out."""
        full = np.full((len(self.names), *rows.shape[1:]), fill)
        full[self.used] = rows
        return full

    def replay(
        self, data: Any, with_group: bool = False
    ) -> tuple[pd.Index, np.ndarray, np.ndarray, np.ndarray | None]:
        """The index, which rows are complete, and their used columns and group codes."""
        table = Table(data, caller_scope())
        recipes = self.recipes + ([self.group] if with_group and self.group else [])
        readings = [_read_again(expression, table) for expression, _ in recipes]
        rows = np.ones(len(table), dtype=bool)
        for reading in readings:
            rows &= ~reading.missing
        if not rows.any():
            return table.index, rows, np.empty((0, int(self.used.sum()))), None
        variables = [
            replay_variable(reading, levels, rows)
            for reading, (_, levels) in zip(readings, recipes, strict=True)
        ]
        x = model_matrix(self.codings, variables)
        if x.shape[1] != len(self.used):
            raise KdrstatError(
                "The new data gives other columns than the fit had. Check its shape."
            )
        groups = variables[-1].values if len(recipes) > len(self.recipes) else None
        return table.index, rows, x if self.used.all() else x[:, self.used], groups


def _read_again(expression: Expression, table: Table) -> Reading:
    for name in expression.columns:
        # The caller's vectors belong to the fitted rows, even if their length fits.
        if not table.owns(name):
            raise table.unknown(name)
    if not expression.rowwise:
        raise KdrstatError(
            f"{expression.label} depends on all the rows at once, so it cannot be applied to new "
            "ones. Compute it as a column before fitting."
        )
    return Reading(expression, table)


def read_predictors(frame: ModelFrame) -> tuple[Blueprint, np.ndarray]:
    """The blueprint, and the columns that vary and do not repeat earlier ones."""
    side = frame.predictors
    x = model_matrix(side.codings, side.variables)
    names = column_names(side.codings, side.variables)
    used = usable_columns(x, frame.weights, names, frame.group)
    warn_of_fractional_weights(frame.weights, frame.row_name)
    blueprint = Blueprint(
        recipes=[(variable.expression, variable.levels) for variable in side.variables],
        codings=side.codings,
        names=names,
        used=used,
        term_labels=side.term_labels,
        term_of_column=np.repeat(range(len(side.codings)), widths(side.codings, side.variables)),
        group=(frame.group.expression, frame.group.levels) if frame.group else None,
    )
    x = x if used.all() else x[:, used]
    warn_of_wild_values(x, blueprint.used_names, frame.row_name)
    return blueprint, x
