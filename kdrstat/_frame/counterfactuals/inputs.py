"""The table's columns behind a fit's predictors, and the predictors when some are changed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kdrstat._data.observations import Predictors
from kdrstat._formula.precision import as_typed, precision_of
from kdrstat._formula.syntax import Node, walk
from kdrstat._formula.vectors import settle
from kdrstat._frame.blueprint import Recipe, read_again
from kdrstat._frame.counterfactuals.aliases import Aliases
from kdrstat._frame.problem import Problem
from kdrstat._frame.table import Table, caller_scope
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._phrases import listed
from kdrstat._runtime.caching import cached_property
from kdrstat.exceptions import KdrstatError


def used_values(problem: Problem, argument: str, given: Any) -> pd.Series:
    """The values of a named column or of a vector, on the rows that the fit used."""
    source, index = problem.source, problem.index
    if problem.table or problem.census or (isinstance(given, str) and source is None):
        raise KdrstatError(
            f"This fit does not hold its table, so it cannot look up {argument}. For a stored fit "
            f"to a pandas table, pass the column itself, as in {argument}=table['g']."
        )
    if isinstance(given, str) and source:
        return Table(source.data, {}).column(given).iloc[source.rows].rename(given)
    if isinstance(given, pd.Series) and given.index.is_unique and index.isin(given.index).all():
        return given.loc[index]
    if np.ndim(given) == 1 and len(given) == len(index):
        return pd.Series(given)
    if np.ndim(given) == 1 and source and len(given) == len(Table(source.data, {})):
        return pd.Series(given).iloc[source.rows]
    raise KdrstatError(f"{argument} must name a column of the table, or have a value for each row.")


class Setting(NamedTuple):
    """The fitted rows with some of their variables set to other values."""

    predictors: Predictors
    is_unseen: np.ndarray  # the rows that would have a new level, and so stay as they were
    departures: Floats  # from `Aliases.departures`

    def differs_blindly(self, other: "Setting") -> np.ndarray:
        """Marks the rows whose difference between the two settings is not estimable."""
        is_aliased = (np.abs(self.departures - other.departures) > 1).any(axis=1)
        return np.asarray(self.is_unseen | other.is_unseen | is_aliased)


@dataclass(frozen=True)
class Inputs:
    problem: Problem
    rows: Ints  # positions among the rows that the fit used
    weights: Floats  # one for each of `rows`

    @cached_property
    def predictors(self) -> Predictors:
        return self.problem.data.predictors.take(self.problem.positions[self.rows])

    @cached_property
    def recipes(self) -> dict[str, list[Recipe]]:
        """For each of the table's columns, the recipes that use it."""
        found: dict[str, list[Recipe]] = {}
        for recipe in self.problem.blueprint.variable_recipes:
            for name in recipe[0].columns:
                found.setdefault(name, []).append(recipe)
        return found

    @property
    def ordinary_variables(self) -> list[str]:
        """Those that are no channels of a spectrum."""
        return [name for name, own in self.recipes.items() if not own[0][0].is_spectrum]

    def checked(self, name: Any) -> str:
        if isinstance(name, str) and name in self.recipes:
            return name
        uses = [each for each, _ in self.problem.blueprint.all_recipes if each.label == name]
        remedy = f"Its variables are {listed(list(self.recipes))}."
        if uses or name in self.problem.blueprint.term_labels:
            remedy = f"Name a column of the table, and not a term. {remedy}"
        raise KdrstatError(f"{name!r} is not a variable of the fit. {remedy}")

    @cached_property
    def _shown(self) -> dict[str, int]:
        return self.problem.blueprint.shown_columns

    def column(self, name: str) -> pd.Series:
        blueprint, held = self.problem.blueprint, self.problem.inputs
        if held is not None and name in held:
            return held[name].iloc[self.rows].reset_index(drop=True)
        if blueprint.group and blueprint.group[0].tree == ("name", name):
            codes, levels = self.predictors.groups, blueprint.group[1]
        elif name in self._shown:
            x = self.predictors.x[:, blueprint.terms.columns[self._shown[name]]]
            levels = blueprint.recipes[blueprint.codings[self._shown[name]][0][0]][1]
            if levels is None:
                return pd.Series(x[:, 0], name=name)
            codes = (x @ np.arange(1, len(levels))).astype(int)
        else:
            raise KdrstatError(
                f"The fit does not hold {name!r} as one column of a table, as it is a matrix or "
                "was stored by an earlier release. Refit, with each variable a column of its own."
            )
        return pd.Series(
            pd.Categorical.from_codes(codes, pd.Index(levels, dtype=object)), name=name
        )

    @cached_property
    def _terms(self) -> dict[str, list[int]]:
        return self.problem.blueprint.terms_by_column

    def values(self, name: str) -> Any:
        """A column's values, as a formula reads them."""
        column = self.column(name)
        return as_typed(settle(column), precision_of(column.dtype))

    def _table(self, recipes: list[Recipe], values: Mapping[str, Any]) -> pd.DataFrame:
        def column(name: str) -> Any:
            if name not in values:
                return self.column(name)
            # A float32 column is compared with a threshold in float32, and so is its new value.
            is_number = isinstance(value := values[name], float)
            return precision_of(self.column(name).dtype).type(value) if is_number else value

        names = dict.fromkeys(name for each, _ in recipes for name in each.columns)
        return pd.DataFrame({name: column(name) for name in names}, pd.RangeIndex(len(self.rows)))

    @cached_property
    def aliases(self) -> Aliases | None:
        blueprint = self.problem.blueprint
        return Aliases.of(blueprint, self.predictors, lambda side: self._table(side.recipes, {}))

    def makes_levels(self, name: str) -> bool:
        """Whether its values decide the level of a factor. Those of m do not in is.na(m)."""

        def reads_values(tree: Node) -> bool:
            nodes, own = list(walk(tree)), ("name", name)
            return nodes.count(own) > nodes.count(("call", "is.na", (("", own),)))

        return any(levels and reads_values(each.tree) for each, levels in self.recipes[name])

    def is_ranked(self, name: str) -> bool:
        """Whether the fit may follow this column on the scale of its ranks."""
        blueprint = self.problem.blueprint
        is_covariate = blueprint.given and name in blueprint.given.blueprint.terms_by_column
        return bool(is_covariate) or any(
            j in blueprint.term_curves for j in self._terms.get(name, ())
        )

    def _departures(self, rows: Predictors, values: Mapping[str, Any]) -> Floats:
        if self.aliases is None:
            return rows.x[:, :0]
        sides = self.aliases.sides
        lost = [side.replay(self._table(side.recipes, values), skip_unseen=True) for side in sides]
        columns = [_filled(0.0, each.complete, each.x) for each in lost]
        return self.aliases.departures(rows, np.hstack(columns))

    def at(self, values: Mapping[str, Any]) -> Setting:
        """The rows with these columns replaced, each by one value or by one for each row."""
        blueprint, found = self.problem.blueprint, self.predictors
        terms = sorted({j for name in values for j in self._terms.get(name, ())}) or [0]
        beside = blueprint.all_recipes[len(blueprint.recipes) :]
        is_beside = any(name in values for each, _ in beside for name in each.columns)
        part = blueprint.of_terms(terms)
        recipes = part.all_recipes if is_beside else part.recipes
        table = self._table(recipes, values)
        new = part.replay(table, is_beside, skip_unseen=True)
        readings = (read_again(each, Table(table, caller_scope())) for each, _ in recipes)
        if not new.complete.all() and any(each.missing.any() for each in readings):
            raise KdrstatError(f"Setting {listed(list(values))} leaves some rows without a value.")
        x = found.x.copy()
        x[np.ix_(new.complete, blueprint.terms.columns_of(terms))] = new.x
        found = found._replace(x=x)
        if is_beside:
            others = zip(found[1:], new.predictors[1:], strict=True)
            found = Predictors(x, *(_filled(old, new.complete, each) for old, each in others))
        return Setting(found, ~new.complete, self._departures(found, values))


def _filled(old: Any, rows: np.ndarray, new: Any) -> Any:
    """The new values in the marked rows, and the old ones elsewhere."""
    if rows.all() or not np.ndim(new):
        return new if rows.all() else old
    filled = np.array(np.broadcast_to(old, (len(rows), *new.shape[1:])))
    filled[rows] = new
    return filled
