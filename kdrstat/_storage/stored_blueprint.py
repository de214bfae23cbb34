"""The recipe for a fit's predictors as plain values."""

from typing import Any

from kdrstat._data.curve_basis import Curve
from kdrstat._formula.syntax import Node
from kdrstat._frame.blueprint import Blueprint, Covariates, Recipe
from kdrstat._frame.expressions import Expression
from kdrstat._numerics.whitening import Affine
from kdrstat._storage.format_1_rules import Format1Expression, memory_from_format_1
from kdrstat._storage.format_2_rules import Format2Expression

State = dict[str, Any]

# The class that evaluates a stored expression, by the format whose rules it follows.
_EXPRESSIONS: dict[int, type[Expression]] = {
    1: Format1Expression,
    2: Format2Expression,
    3: Expression,
}
_CURVE = "knots", "ranks", "n_cosines", "bends"
_RULES = {kind: number for number, kind in _EXPRESSIONS.items()}


def _write_variable(recipe: Recipe) -> State:
    expression, levels = recipe
    return {
        "rules": _RULES[type(expression)],
        "tree": expression.tree,
        "columns": expression.columns,
        "constants": expression.constants,
        "addresses": expression.addresses,
        "learnt": expression.memory,
        "rowwise": expression.rowwise,
        "levels": levels,
    }


def _read_variable(state: State) -> Recipe:
    expression = _EXPRESSIONS[state["rules"]](
        tree=state["tree"],
        columns=state["columns"],
        constants=state["constants"],
        addresses=state["addresses"],
        memory=state["learnt"],
        rowwise=state["rowwise"],
    )
    return expression, state["levels"]


def _write_covariates(given: Covariates) -> State:
    blueprint, (centre, matrix) = given
    return {"blueprint": write_blueprint(blueprint), "centre": centre, "matrix": matrix}


def _read_covariates(state: State) -> Covariates:
    return Covariates(read_blueprint(state["blueprint"]), Affine(state["centre"], state["matrix"]))


def _write_curves(curves: dict[Node, Curve]) -> list[State]:
    return [
        {"tree": tree} | {key: getattr(each, key) for key in _CURVE}
        for tree, each in curves.items()
    ]


def _read_curves(states: list[State]) -> dict[Node, Curve]:
    """Format 3 has no bends."""
    return {each["tree"]: Curve(*(each[key] for key in _CURVE if key in each)) for each in states}


def write_blueprint(blueprint: Blueprint) -> State:
    return {
        "variables": [_write_variable(recipe) for recipe in blueprint.recipes],
        "group": blueprint.group and _write_variable(blueprint.group),
        "given": blueprint.given and _write_covariates(blueprint.given),
        "offset": blueprint.offset and _write_variable(blueprint.offset),
        "codings": blueprint.codings,
        "names": blueprint.names,
        "used": blueprint.used,
        "term_labels": blueprint.term_labels,
        "term_of_column": blueprint.term_of_column,
        "curves": _write_curves(blueprint.curves),
    }


def read_blueprint(state: State) -> Blueprint:
    return Blueprint(
        recipes=[_read_variable(variable) for variable in state["variables"]],
        group=state["group"] and _read_variable(state["group"]),
        given=state["given"] and _read_covariates(state["given"]),
        codings=state["codings"],
        names=state["names"],
        used=state["used"],
        term_labels=state["term_labels"],
        term_of_column=state["term_of_column"],
        curves=_read_curves(state.get("curves", [])),  # formats 1 and 2 have none
        offset=state.get("offset") and _read_variable(state["offset"]),
    )


def _variable_from_format_1(expression: State, levels: Any) -> State:
    memory = expression["memory"].items()
    return {
        "rules": 1,
        **{
            key: expression[key] for key in ("tree", "columns", "constants", "addresses", "rowwise")
        },
        "learnt": {call: memory_from_format_1(call, stored) for call, stored in memory},
        "levels": levels,
    }


def blueprint_from_format_1(state: State) -> State:
    unchanged = ("codings", "names", "used", "term_labels", "term_of_column")
    return {
        "variables": [_variable_from_format_1(*recipe) for recipe in state["recipes"]],
        "group": state["group"] and _variable_from_format_1(*state["group"]),
        "given": None,
        **{key: state[key] for key in unchanged},
    }
