"""A fit as plain values and arrays, for pickles that later releases can open."""

from dataclasses import fields
from typing import Any

import pandas as pd

from kdrstat._design.blueprint import Blueprint
from kdrstat._design.response import Response
from kdrstat._methods.kdr.smoother import Predictor
from kdrstat._methods.records import Estimate, Observations
from kdrstat._methods.table import Estimator
from kdrstat._results.dimension import Dimension
from kdrstat._results.problem import Problem, Solution
from kdrstat.exceptions import KdrstatError

FORMAT = 1


def _plain(record: Any) -> dict[str, Any]:
    return {column.name: getattr(record, column.name) for column in fields(record)}


def _index_state(index: pd.Index) -> dict[str, Any]:
    state: dict[str, Any] = {"names": list(index.names), "dtype": str(index.dtype)}
    if isinstance(index, pd.RangeIndex):
        return state | {"range": (index.start, index.stop, index.step)}
    if isinstance(index, pd.MultiIndex):
        return state | {
            "levels": [_index_state(index.get_level_values(i)) for i in range(index.nlevels)]
        }
    if isinstance(index, pd.CategoricalIndex):
        categories = _index_state(index.categories)
        return state | {"categories": categories, "codes": index.codes, "ordered": index.ordered}
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        return state | {"values": index.tz_convert(None).to_numpy(), "zone": str(index.tz)}
    if isinstance(index, pd.PeriodIndex):
        return state | {"values": [str(period) for period in index]}
    return state | {"values": index.to_numpy()}


def _index_from(state: dict[str, Any]) -> pd.Index:
    if "range" in state:
        index = pd.RangeIndex(*state["range"])
    elif "levels" in state:
        index = pd.MultiIndex.from_arrays([_index_from(level) for level in state["levels"]])
    elif "categories" in state:
        categories = _index_from(state["categories"])
        index = pd.Index(pd.Categorical.from_codes(state["codes"], categories, state["ordered"]))
    elif "zone" in state:
        index = pd.DatetimeIndex(state["values"], tz="UTC").tz_convert(state["zone"])
    else:
        index = pd.Index(state["values"], dtype=state["dtype"], tupleize_cols=False)
    return index.set_names(state["names"])


def to_state(
    solution: Solution, dimension: Dimension | None, predictor: Predictor | None
) -> dict[str, Any]:
    problem = solution.problem
    return {
        "format": FORMAT,
        "problem": _plain(problem)
        | {
            "blueprint": problem.blueprint.to_state(),
            "response": _plain(problem.response),
            "data": _plain(problem.data),
            "index": _index_state(problem.index),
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
        "blueprint": Blueprint.from_state(stored["blueprint"]),
        "response": Response(**stored["response"]),
        "data": Observations(**stored["data"]),
        "index": _index_from(stored["index"]),
    }
    estimator = Estimator(state["method"], state["options"])
    solution = Solution(Problem(**stored | parts), estimator, Estimate(**state["estimate"]))
    dimension = chosen and Dimension(
        *(chosen[key] for key in ("d", "criterion", "columns", "subsample", "formula"))
    )
    return solution, dimension, state["predictor"] and Predictor(**state["predictor"])
