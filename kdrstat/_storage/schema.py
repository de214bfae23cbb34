"""The current stored form of a fit, key by key.

It holds plain values and arrays, and every constant that gives an array its meaning. A change to
a key or its meaning after a release needs a new FORMAT, and a migration from this one.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kdrstat._design.problem import Problem
from kdrstat._design.response import ResponseNames
from kdrstat._inference.criteria import DimensionChoice
from kdrstat._inference.geometry import Geometry
from kdrstat._inference.solution import Solution
from kdrstat._methods.model import Model, SearchPath
from kdrstat._methods.registry import Estimator
from kdrstat._sample.independent import independent_design
from kdrstat._sample.observations import Given, Observations
from kdrstat._sample.partitions import Census
from kdrstat._sample.responses import (
    Classes,
    Counts,
    KernelFactor,
    Mixed,
    Numeric,
    Ordered,
    Proportions,
    Response,
)
from kdrstat._sample.survival import Causes, Censored
from kdrstat._sample.terms import Terms
from kdrstat._sample.treated import Treated
from kdrstat._storage.blueprint import read_blueprint, write_blueprint
from kdrstat._storage.design import read_design, write_design
from kdrstat._storage.index import read_index, write_index
from kdrstat._storage.kernels import read_record, write_record
from kdrstat._storage.tables import read_frame, write_frame

FORMAT = 4
State = dict[str, Any]
_CENSUS = "n_used", "size", "centre", "covariance"
_NAMES = "causes", "treatment", "arms"
_TREATED = "differences", "has_known_chances", "bound"
_DIMENSION = "d", "criterion", "columns", "subsample", "plausible", "pvalue"
_RESPONSE_KINDS: dict[str, Callable[..., Response]] = {
    "numeric": Numeric,
    "classes": Classes,
    "ordered": Ordered,
    "mixed": Mixed,
    "kernel": KernelFactor,
    "censored": Censored,
    "causes": Causes,
    "counts": Counts,
    "proportions": Proportions,
    "treated": Treated,
}


def write_rows(data: Observations) -> State:
    response = data.response
    return {
        "x": data.x,
        "response_kind": next(k for k, kind in _RESPONSE_KINDS.items() if type(response) is kind),
        "values": response.values,
        "codes": response.codes,
        "context": response.context,
        "treated": {key: getattr(response, key) for key in _TREATED}
        if isinstance(response, Treated)
        else None,
        "groups": data.groups,
        "given": data.given and {"values": data.given.values, "terms": data.given.terms},
        "design": write_design(data.design),
    }


def read_rows(state: State, terms: Terms) -> Observations:
    response = _RESPONSE_KINDS[state["response_kind"]](
        state["values"], state["codes"], state["context"], **(state.get("treated") or {})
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
    )
    return problem, solution, chosen and DimensionChoice(*(chosen[key] for key in _DIMENSION))
