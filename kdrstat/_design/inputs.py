"""The table's columns behind a fit's predictors, and the predictors when some are set anew."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._design.blueprint import Blueprint, Recipe
from kdrstat._design.problem import Problem
from kdrstat._design.table import Table, listed
from kdrstat._numerics.arrays import Floats, Ints, with_ones
from kdrstat._sample.observations import Predictors
from kdrstat.exceptions import KdrstatError


def used_values(problem: Problem, argument: str, given: Any) -> pd.Series:
    """Of a column or a vector, on the rows that the fit used."""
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


def _of_terms(blueprint: Blueprint, terms: list[int]) -> Blueprint:
    variables = sorted({i for j in terms for i, _ in blueprint.codings[j]})
    place = {i: k for k, i in enumerate(variables)}
    return replace(
        blueprint,
        recipes=[blueprint.recipes[i] for i in variables],
        codings=[[(place[i], omitted) for i, omitted in blueprint.codings[j]] for j in terms],
        used=blueprint.used[np.isin(blueprint.term_of_column, terms)],
    )


def _lost_part(blueprint: Blueprint) -> Blueprint | None:
    """For the columns that were left out of terms which keep others."""
    terms = blueprint.term_of_column
    lost = ~blueprint.used & np.isin(terms, terms[blueprint.used])
    if not lost.any():
        return None
    return _of_terms(replace(blueprint, used=lost, curves={}), np.unique(terms[lost]).tolist())


@dataclass(frozen=True)
class Inputs:
    problem: Problem
    rows: Ints  # among the table's used ones
    weights: Floats  # of each

    @cached_property
    def predictors(self) -> Predictors:
        return self.problem.data.predictors.take(self.problem.positions[self.rows])

    @cached_property
    def recipes(self) -> dict[str, list[Recipe]]:
        """Those that use each of the table's columns."""
        found: dict[str, list[Recipe]] = {}
        for recipe in self.problem.blueprint.variable_recipes:
            for name in recipe[0].columns:
                found.setdefault(name, []).append(recipe)
        return found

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

    def _table(self, recipes: list[Recipe], values: Mapping[str, Any]) -> pd.DataFrame:
        names = dict.fromkeys(name for each, _ in recipes for name in each.columns)
        columns = {name: values[name] if name in values else self.column(name) for name in names}
        return pd.DataFrame(columns, pd.RangeIndex(len(self.rows)))

    @cached_property
    def _lost(self) -> list[Blueprint]:
        blueprint = self.problem.blueprint
        sides = [blueprint, *([blueprint.given.blueprint] if blueprint.given else [])]
        return [lost for side in sides if (lost := _lost_part(side))]

    def _lost_columns(self, values: Mapping[str, Any]) -> Floats:
        return np.hstack([each.replay(self._table(each.recipes, values)).x for each in self._lost])

    def _kept_columns(self, new: Predictors) -> Floats:
        group = self.problem.blueprint.group
        indicators = np.eye(len(group[1] or ()) if group else 1)
        return with_ones(np.hstack([new.x, new.covariates(indicators)]))

    @cached_property
    def _aliases(self) -> Floats:
        """The coefficients of the lost columns on the kept ones."""
        kept = self._kept_columns(self.predictors)
        scales = np.abs(kept).max(axis=0) + 1e-300
        return np.linalg.lstsq(kept / scales, self._lost_columns({}))[0] / scales[:, None]

    def undetermined(self, high: Mapping[str, Any], low: Mapping[str, Any]) -> np.ndarray:
        """For each row, whether its difference between these settings rests on a lost column, as
        in a cell that no row has. It would then depend on which column that was."""
        if not self._lost:
            return np.zeros(len(self.rows), dtype=bool)
        lost = np.array([self._lost_columns(each) for each in (high, low, {})])
        kept = self._kept_columns(self.at(high)) - self._kept_columns(self.at(low))
        gaps = np.abs(lost[0] - lost[1] - kept @ self._aliases)
        return np.asarray((gaps > 1e-8 * np.abs(lost).max(axis=(0, 1))).any(axis=1))

    def is_ranked(self, name: str) -> bool:
        """Whether the fit may follow this column on the scale of its ranks."""
        blueprint = self.problem.blueprint
        is_covariate = blueprint.given and name in blueprint.given.blueprint.terms_by_column
        return bool(is_covariate) or any(
            j in blueprint.term_curves for j in self._terms.get(name, ())
        )

    def at(self, values: Mapping[str, Any]) -> Predictors:
        """With these columns replaced, each by one value or by one for each row."""
        blueprint, found = self.problem.blueprint, self.predictors
        terms = sorted({j for name in values for j in self._terms.get(name, ())})
        beside = blueprint.all_recipes[len(blueprint.recipes) :]
        is_beside = any(name in values for each, _ in beside for name in each.columns)
        part = _of_terms(blueprint, terms if terms else [0])
        new = part.replay(
            self._table(part.all_recipes if is_beside else part.recipes, values), is_beside
        )
        if not new.complete.all():
            raise KdrstatError(f"Setting {listed(list(values))} leaves some rows without a value.")
        x = found.x.copy()
        x[:, blueprint.terms.columns_of(terms if terms else [0])] = new.x
        return new.predictors._replace(x=x) if is_beside else found._replace(x=x)
