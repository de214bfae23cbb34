"""The recipe for a fit's predictors as plain values."""

from typing import Any

from kdrstat._design.blueprint import Blueprint, Recipe
from kdrstat._design.expressions import Expression

State = dict[str, Any]


def _write_recipe(recipe: Recipe) -> tuple[State, Any]:
    expression, levels = recipe
    return {key: value for key, value in vars(expression).items() if key != "objects"}, levels


def write_blueprint(blueprint: Blueprint) -> State:
    recipes = [_write_recipe(recipe) for recipe in blueprint.recipes]
    group = blueprint.group and _write_recipe(blueprint.group)
    return vars(blueprint) | {"recipes": recipes, "group": group}


def read_blueprint(state: State) -> Blueprint:
    recipes = [(Expression(**expression), levels) for expression, levels in state["recipes"]]
    group = state["group"] and (Expression(**state["group"][0]), state["group"][1])
    return Blueprint(**state | {"recipes": recipes, "group": group})


def blueprint_from_format_1(state: State) -> State:
    return state
