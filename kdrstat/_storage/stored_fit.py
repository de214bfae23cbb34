"""The current stored form of a fit, key by key.

It holds plain values and arrays, and every constant that gives an array its meaning. A change to
a key or its meaning after a release needs a new FORMAT, and a migration from this one.
"""

from dataclasses import fields, replace
from typing import Any

from kdrstat._data.observations import Given, Observations
from kdrstat._data.partitions import Census
from kdrstat._data.response_names import ResponseNames
from kdrstat._data.responses import Response
from kdrstat._data.row_design import independent_design
from kdrstat._data.terms import Terms
from kdrstat._families.kinds import KINDS, kind_of
from kdrstat._frame.problem import Problem
from kdrstat._inference.dimension.criteria import DimensionChoice
from kdrstat._inference.geometry import Geometry
from kdrstat._inference.solution import Solution
from kdrstat._methods.model import Model, SearchPath
from kdrstat._methods.registry import Estimator
from kdrstat._storage.stored_blueprint import read_blueprint, write_blueprint
from kdrstat._storage.stored_design import read_design, write_design
from kdrstat._storage.stored_index import read_index, write_index
from kdrstat._storage.stored_records import read_record, write_record
from kdrstat._storage.stored_tables import read_frame, write_frame
from kdrstat._variance.whole_table import TableEstimate

FORMAT = 4
State = dict[str, Any]
_CENSUS = "n_used", "size", "centre", "covariance"
_NAMES = "causes", "treatment", "arms"
_DIMENSION = "d", "criterion", "columns", "subsample", "plausible", "pvalue"
_RESPONSE_TYPES = {kind.stored_as: response_type for response_type, kind in KINDS.items()}


def _further_fields(response: Response) -> list[str]:
    """The names of a response's keyword-only fields: those beyond values, codes and context."""
    return [each.name for each in fields(response) if each.kw_only]


def write_rows(data: Observations) -> State:
    response = data.response
    return {
        "x": data.x,
        "response_kind": kind_of(response).stored_as,
        "values": response.values,
        "codes": response.codes,
        "context": response.context,
        "further": {name: getattr(response, name) for name in _further_fields(response)},
        "groups": data.groups,
        "given": data.given and {"values": data.given.values, "terms": data.given.terms},
        "design": write_design(data.design),
    }


def read_rows(state: State, terms: Terms) -> Observations:
    response = _RESPONSE_TYPES[state["response_kind"]](
        state["values"], state["codes"], state["context"], **state["further"]
    )
    x, groups, given = state["x"], state["groups"], state["given"]
    rows = independent_design(x, response, state["design"]["counts"], groups)
    design, given = (
        read_design(state["design"], rows),
        given and Given(given["values"], given["terms"]),
    )
    return Observations(x, response, design, terms, groups, given)


def write_problem(problem: Problem) -> State:
    return {
        "formula": problem.formula,
        "blueprint": write_blueprint(problem.blueprint),
        "response_label": problem.response.label,
        "numeric_names": problem.response.numeric_names,
        "levels": problem.response.levels,
        "few_values": problem.response.few_values,
        **{key: getattr(problem.response, key) for key in _NAMES},
        "rows": write_rows(problem.data),
        "positions": problem.positions,
        "index": write_index(problem.index),
        "n_dropped": problem.n_dropped,
        "seed": problem.seed,
        "sampling_labels": problem.sampling_labels,
        "pieces": problem.pieces
        and {"values": problem.pieces.values, "codes": problem.pieces.codes},
        "inputs": None if problem.inputs is None else write_frame(problem.inputs),
        "counts": problem.counts,
        "census": problem.census and {key: getattr(problem.census, key) for key in _CENSUS},
    }


def read_problem(state: State) -> Problem:
    blueprint = read_blueprint(state["blueprint"])
    data = read_rows(state["rows"], blueprint.terms)
    return Problem(
        state["formula"],
        blueprint,
        ResponseNames(
            state["response_label"],
            state["numeric_names"],
            state["levels"],
            state["few_values"],
            *(state[key] for key in _NAMES),
        ),
        data,
        state["positions"],
        read_index(state["index"]),
        state["n_dropped"],
        state["seed"],
        state["sampling_labels"],
        state["pieces"] and replace(data.response, **state["pieces"]),
        state["inputs"] and read_frame(state["inputs"]),
        state["counts"],
        state["census"] and Census(*(state["census"][key] for key in _CENSUS)),
    )


def write_model(model: Model) -> State:
    path = model.path
    return {
        "basis": model.basis,
        "facts": dict(model.facts),
        "tuning": dict(model.tuning),
        "converged": model.converged,
        "eigenvalues": model.eigenvalues,
        "contrast": model.contrast,
        "kernels": write_record(model.kernels),
        "kept": model.kept,
        "path": path and {"stages": path.stages, "widths": path.widths, "angles": path.angles},
    }


def read_model(state: State, estimator: Estimator) -> Model:
    path, model_type = state["path"], estimator.method.model_type if state["basis"].size else Model
    return model_type(
        basis=state["basis"],
        facts=state["facts"],
        tuning=state["tuning"],
        converged=state["converged"],
        eigenvalues=state["eigenvalues"],
        contrast=state["contrast"],
        kernels=read_record(state["kernels"]),
        path=path and SearchPath(path["stages"], path["widths"], path["angles"]),
        kept=state["kept"],
    )


def write_fit(problem: Problem, solution: Solution, chosen: DimensionChoice | None) -> State:
    return {
        "format": FORMAT,
        "problem": write_problem(problem),
        "method": solution.estimator.name,
        "options": dict(solution.estimator.options),
        "model": write_model(solution.model),
        "dimension": chosen and {key: getattr(chosen, key) for key in _DIMENSION},
        "forecast": write_record(solution.calibrated_forecast),
        "table_estimates": {
            name: list(map(tuple, each)) for name, each in solution.table_estimates.items()
        },
    }


def read_fit(state: State) -> tuple[Problem, Solution, DimensionChoice | None]:
    problem, chosen = read_problem(state["problem"]), state["dimension"]
    estimator = Estimator(state["method"], state["options"])
    solution = Solution(
        problem.data,
        estimator,
        read_model(state["model"], estimator),
        Geometry(problem.data, problem.census),
        read_record(state["forecast"]),
        table_estimates={
            name: [TableEstimate(*own) for own in each]
            for name, each in state["table_estimates"].items()
        },
    )
    return problem, solution, chosen and DimensionChoice(*(chosen[key] for key in _DIMENSION))
