"""A fit as plain values and arrays, for pickles that later releases can open."""

from dataclasses import fields
from typing import Any

from kdrstat._design.response import Response
from kdrstat._methods.kdr.smoother import Predictor
from kdrstat._methods.records import Estimate, Observations
from kdrstat._methods.table import Estimator
from kdrstat._results.dimension import Dimension
from kdrstat._results.problem import Problem, Solution
from kdrstat._storage.blueprint import blueprint_from_format_1, read_blueprint, write_blueprint
from kdrstat._storage.index import read_index, write_index
from kdrstat.exceptions import KdrstatError

FORMAT = 1


def _plain(record: Any) -> dict[str, Any]:
    return {column.name: getattr(record, column.name) for column in fields(record)}


def to_state(
    solution: Solution, dimension: Dimension | None, predictor: Predictor | None
) -> dict[str, Any]:
    problem = solution.problem
    return {
        "format": FORMAT,
        "problem": _plain(problem)
        | {
            "blueprint": write_blueprint(problem.blueprint),
            "response": _plain(problem.response),
            "data": _plain(problem.data),
            "index": write_index(problem.index),
        },
        "method": solution.estimator.name,
        "options": dict(solution.estimator.options),
        "estimate": _plain(solution.estimate),
        "dimension": dimension and {k.lstrip("_"): v for k, v in _plain(dimension).items()},
        "predictor": predictor and predictor._asdict(),
    }


def from_state(state: dict[str, Any]) -> tuple[Solution, Dimension | None, Predictor | None]:
    if state.get("format") != FORMAT:
        raise KdrstatError(
            f"This fit was stored in format {state.get('format')!r} by a newer kdrstat, and this "
            f"one reads up to format {FORMAT}. Upgrade kdrstat."
        )
    stored, chosen = state["problem"], state["dimension"]
    parts = {
        "blueprint": read_blueprint(blueprint_from_format_1(stored["blueprint"])),
        "response": Response(**stored["response"]),
        "data": Observations(**stored["data"]),
        "index": read_index(stored["index"]),
    }
    estimator = Estimator(state["method"], state["options"])
    solution = Solution(Problem(**stored | parts), estimator, Estimate(**state["estimate"]))
    dimension = chosen and Dimension(
        *(chosen[key] for key in ("d", "criterion", "columns", "subsample", "formula"))
    )
    return solution, dimension, state["predictor"] and Predictor(**state["predictor"])
