"""The predictors' matrix, and the recipe that builds it again from new rows."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kdrstat._data.curve_basis import Curve, Curves
from kdrstat._data.observations import Given, Predictors
from kdrstat._data.terms import Terms
from kdrstat._formula.syntax import Node, label, parse
from kdrstat._formula.term_algebra import Form, expand_terms, margins
from kdrstat._frame.expression_values import ExpressionValues
from kdrstat._frame.expressions import Expression
from kdrstat._frame.kernel_sides import is_constant_side
from kdrstat._frame.model_frame import ModelFrame, Side
from kdrstat._frame.model_matrix import Coding, column_names, model_matrix, widths
from kdrstat._frame.screening import usable_columns, usable_cosines, warn_of_wild_values
from kdrstat._frame.table import Table, caller_scope
from kdrstat._frame.variables import Variable, exposure_of, level_codes, replay_variable
from kdrstat._numerics.rounding import tied, tied_columns
from kdrstat._numerics.whitening import Affine
from kdrstat._phrases import listed
from kdrstat.exceptions import KdrstatError

Recipe = tuple[Expression, list[Any] | None]
# A term's columns are decorrelated and tested together, at a cost that grows as their cube.
_MOST_INDICATORS = 1000


class NewRows(NamedTuple):
    labels: pd.Index
    complete: np.ndarray
    # These hold the complete rows only. Groups and covariates are read only on request.
    x: np.ndarray
    groups: np.ndarray | None
    given: np.ndarray
    exposure: np.ndarray | float = 1.0

    @property
    def predictors(self) -> Predictors:
        return Predictors(self.x, self.groups, self.given, self.exposure)

    def keeping(self, marked: np.ndarray) -> "NewRows":
        """A copy in which only the marked ones among the complete rows count as complete."""
        complete = self.complete.copy()
        complete[complete] = marked
        return NewRows(self.labels, complete, *self.predictors.take(marked))


class Covariates(NamedTuple):
    """The covariates z in 'y ~ x | z': how to build their columns, and how to scale them."""

    blueprint: "Blueprint"
    scaling: Affine

    @property
    def terms(self) -> np.ndarray:
        """The term of each used column. The terms are numbered without gaps."""
        return np.unique(self.blueprint.terms.of_column, return_inverse=True)[1]


@dataclass(frozen=True)
class Blueprint:
    recipes: list[Recipe]
    codings: list[Coding]
    names: list[str]  # of every column, also those left out
    used: np.ndarray  # marks the columns that the methods see
    term_labels: list[str]
    term_of_column: np.ndarray
    group: Recipe | None
    given: Covariates | None = None
    curves: dict[Node, Curve] = field(default_factory=dict)  # of the usable main effects in s()
    offset: Recipe | None = None

    @property
    def used_names(self) -> list[str]:
        return [name for name, used in zip(self.names, self.used, strict=True) if used]

    @property
    def has_unused_columns(self) -> bool:
        return not self.used.all() or bool(self.given and self.given.blueprint.has_unused_columns)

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

    @property
    def terms(self) -> Terms:
        return Terms(self.term_columns, self.term_margins, list(self.term_curves), self.spectra)

    @property
    def spectra(self) -> list[int]:
        """The positions of the terms that are spectra."""
        return [j for j, own in enumerate(self.codings) if self.recipes[own[0][0]][0].is_spectrum]

    @property
    def regions(self) -> dict[str, np.ndarray]:
        """The used columns of each region of each spectrum, named as a formula would name it."""
        names, terms = self.used_names, self.terms
        return {
            f"spectrum({names[own[0]]}:{names[own[-1]]})": own
            for j in self.spectra
            for own in terms.regions(j)
        }

    def columns_named(self, text: Any) -> np.ndarray:
        """The used columns of a region, or of the terms in a sum."""
        if isinstance(text, str) and text in (regions := self.regions):
            return regions[text]
        return self.terms.columns_of(self.terms_named(text))

    @property
    def term_curves(self) -> dict[int, Curve]:
        """The curve of each s() term, keyed by the term's position."""
        main = ((j, coding[0][0]) for j, coding in enumerate(self.codings) if len(coding) == 1)
        trees = ((j, self.recipes[position][0].tree) for j, position in main)
        return {j: self.curves[tree] for j, tree in trees if tree in self.curves}

    @property
    def terms_by_column(self) -> dict[str, list[int]]:
        """The terms that use each of the table's columns."""
        found: dict[str, list[int]] = {}
        for term, coding in enumerate(self.codings):
            for name in {name for i, _ in coding for name in self.recipes[i][0].columns}:
                found.setdefault(name, []).append(term)
        return found

    @property
    def shown_columns(self) -> dict[str, int]:
        """The table's columns that can be read off the predictors, and the term of each."""
        found, sizes = {}, self.terms.sizes
        for term, ((position, _), *others) in enumerate(self.codings):
            expression, levels = self.recipes[position]
            is_whole = sizes[term] == (len(levels) - 1 if levels else 1)
            if is_whole and not others and expression.tree[0] == "name":
                found[expression.columns[0]] = term
        return found

    def padded(self, rows: np.ndarray, fill: float = 0.0) -> np.ndarray:
        """Expand an array with a row per used column to one per column, with `fill` elsewhere."""
        full = np.full((len(self.names), *rows.shape[1:]), fill)
        full[self.used] = rows
        return full

    def terms_named(self, text: Any) -> list[int]:
        """The positions of the terms in a sum such as "a + b:c"."""
        if not isinstance(text, str):
            raise KdrstatError(f"terms must be a list such as ['a + b', 'c'], and holds {text!r}.")
        if text in self.term_labels:
            return [self.term_labels.index(text)]
        own = [{self.recipes[i][0].label for i, _ in coding} for coding in self.codings]
        asked = [list(map(label, term)) for term in expand_terms(parse(text), []).terms]
        for term in (term for term in asked if set(term) not in own):
            raise KdrstatError(
                f"{':'.join(term)!r} is not among the fit's terms: {listed(self.term_labels)}."
            )
        return [own.index(set(term)) for term in asked]

    def of_terms(self, terms: list[int]) -> "Blueprint":
        """A blueprint that builds only these terms' columns, and reads only their variables."""
        variables = sorted({i for j in terms for i, _ in self.codings[j]})
        place = {i: k for k, i in enumerate(variables)}
        columns = np.flatnonzero(np.isin(self.term_of_column, terms))
        return replace(
            self,
            recipes=[self.recipes[i] for i in variables],
            codings=[[(place[i], omitted) for i, omitted in self.codings[j]] for j in terms],
            names=[self.names[j] for j in columns],
            used=self.used[columns],
        )

    def _matrix(self, variables: list[Variable]) -> np.ndarray:
        x = model_matrix(self.codings, variables)
        if curves := self.term_curves:
            starts = np.cumsum([0, *widths(self.codings, variables)])
            x = Curves({int(starts[j]): curve for j, curve in curves.items()})(x)
        if x.shape[1] != len(self.used):
            raise KdrstatError(
                "The new data gives other columns than the fit had. Check its shape."
            )
        return x if self.used.all() else x[:, self.used]

    @property
    def variable_recipes(self) -> list[Recipe]:
        given = self.given.blueprint.recipes if self.given else []
        return [*self.recipes, *given, *([self.group] if self.group else [])]

    @property
    def all_recipes(self) -> list[Recipe]:
        return [*self.variable_recipes, *([self.offset] if self.offset else [])]

    def replay(self, data: Any, conditioned: bool = False, skip_unseen: bool = False) -> NewRows:
        """Code new rows as the fitted ones. `conditioned` adds group, covariates and offset."""
        table = Table(data, caller_scope())
        recipes = self.all_recipes if conditioned else self.recipes
        given, group = (self.given, self.group) if conditioned else (None, None)
        readings = [read_again(expression, table) for expression, _ in recipes]
        rows = np.ones(len(table), dtype=bool)
        for reading in readings:
            rows &= ~reading.missing
        for reading, (_, levels) in zip(readings, recipes, strict=True):
            if skip_unseen and levels is not None and rows.any():
                rows[rows] = level_codes(reading, levels, rows) >= 0
        if not rows.any():
            widths = int(self.used.sum()), len(given.scaling.centre) if given else 0
            groups = np.empty(0, dtype=int) if group else None
            return NewRows(
                table.index, rows, np.empty((0, widths[0])), groups, np.empty((0, widths[1]))
            )
        exposure = exposure_of(readings.pop(), rows) if conditioned and self.offset else 1.0
        variables = [
            replay_variable(reading, levels, rows)
            for reading, (_, levels) in zip(readings, recipes, strict=False)
        ]
        x, rest = self._matrix(variables), variables[len(self.recipes) :]
        z = given.scaling(given.blueprint._matrix(rest)) if given else x[:, :0]
        return NewRows(table.index, rows, x, rest[-1].values if group else None, z, exposure)


def read_again(expression: Expression, table: Table) -> ExpressionValues:
    for name in expression.columns:
        # The caller's vectors belong to the fitted rows, even if their length fits.
        if not table.owns(name):
            raise table.unknown(name)
    if not expression.rowwise:
        raise KdrstatError(
            f"{expression.label} depends on all the rows at once, so it cannot be applied to new "
            "ones. Compute it as a column before fitting."
        )
    return ExpressionValues(expression, table)


def _refuse_many_levels(side: Side) -> None:
    counts = widths(side.codings, side.variables)
    for name, coding, count in zip(side.term_labels, side.codings, counts, strict=True):
        if count > _MOST_INDICATORS and any(side.variables[i].levels for i, _ in coding):
            raise KdrstatError(
                f"The levels of {name!r} make {count:,} columns, and the limit for a term is "
                f"{_MOST_INDICATORS:,}. Merge rare levels, or if they label subjects or sites, "
                "leave the term out and give them as cluster=."
            )


def _read_side(
    side: Side, frame: ModelFrame, group: Variable | None, given: np.ndarray | None
) -> tuple[Blueprint, np.ndarray]:
    """The blueprint, and the columns that vary and do not repeat earlier ones."""
    _refuse_many_levels(side)
    x = tied_columns(model_matrix(side.codings, side.variables))
    names = column_names(side.codings, side.variables)
    whole = Blueprint(
        recipes=[(variable.expression, variable.levels) for variable in side.variables],
        codings=side.codings,
        names=names,
        used=np.ones(len(names), dtype=bool),
        term_labels=side.term_labels,
        term_of_column=np.repeat(range(len(side.codings)), widths(side.codings, side.variables)),
        group=(group.expression, group.levels) if group else None,
    )
    used = usable_columns(x, frame.weights, names, whole.terms, group, given)
    blueprint, x = replace(whole, used=used), x if used.all() else x[:, used]
    warn_of_wild_values(x, blueprint.used_names, frame.row_name, frame.stands_for)
    return blueprint, x


def _curved_terms(frame: ModelFrame) -> list[int]:
    """The positions of the terms that get a curve. s(.) skips factors and two-valued numbers."""
    side, curved, found = frame.predictors, frame.binding.terms.curved, []
    for term, coding in enumerate(side.codings):
        variable = side.variables[coding[0][0]]
        if len(coding) > 1 or (form := curved.get(variable.expression.tree)) is None:
            continue
        is_number = variable.levels is None and variable.values.shape[1] == 1
        if form is Form.CURVE and not is_number:
            raise KdrstatError(
                f"s({variable.label}) needs one column of numbers. Write {variable.label} alone."
            )
        if is_number and (form is Form.CURVE or len(np.unique(tied(variable.values))) > 2):
            found.append(term)
    return found


def _with_curves(
    plain: Blueprint, x: np.ndarray, frame: ModelFrame, given: np.ndarray
) -> tuple[Blueprint, np.ndarray]:
    """The blueprint and the matrix, with the cosine columns of the s() terms added.

    The knots come from the fitted rows alone, so they hold nothing of the table's other rows.
    """
    if not (terms := _curved_terms(frame)):
        return plain, x
    whole, p = plain.padded(x.T).T, len(plain.names)
    curves = Curves.of(whole, frame.weights, np.searchsorted(plain.term_of_column, terms))
    cosines = curves(whole)[:, curves.are_cosines(p)]
    curves = curves.keeping(usable_cosines(np.hstack([given, x]), cosines, frame.weights))
    labels, names, by_tree = list(plain.term_labels), [[name] for name in plain.names], {}
    for term, (j, curve) in zip(terms, curves.by_column.items(), strict=True):
        labels[term] = written = f"s({labels[term]})"
        names[j] = [f"{written}.linear", *(f"{written}.cos{k + 1}" for k in range(curve.n_cosines))]
        if plain.used[j]:
            by_tree[plain.recipes[plain.codings[term][0][0]][0].tree] = curve
    sources = curves.sources(p)
    blueprint = replace(
        plain,
        names=[name for own in names for name in own],
        used=plain.used[sources],
        term_labels=labels,
        term_of_column=plain.term_of_column[sources],
        curves=by_tree,
    )
    return blueprint, curves(whole)[:, blueprint.used]


def read_predictors(frame: ModelFrame) -> tuple[Blueprint, np.ndarray, Given | None]:
    if frame.given is None:
        blueprint, x = _read_side(frame.predictors, frame, frame.group, None)
        return *_with_curves(blueprint, x, frame, x[:, :0]), None
    if is_constant_side(frame.given):
        raise KdrstatError(
            f"{' + '.join(frame.given.term_labels)!r} is constant, so there is nothing to adjust "
            "for. Leave the bar out."
        )
    covariates, z = _read_side(frame.given, frame, None, None)
    blueprint, x = _with_curves(*_read_side(frame.predictors, frame, frame.group, z), frame, z)
    terms = covariates.terms
    standardization = terms.standardization(z, frame.weights)
    shares = np.diag(terms.sizes[terms.of_column] ** -0.5)
    scaling = Affine(standardization.centre, standardization.loadings(shares))
    given = Covariates(covariates, scaling)
    return replace(blueprint, given=given), x, Given(scaling(z), given.terms)
