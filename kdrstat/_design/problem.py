"""A formula read against a table."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from kdrstat._checks import seed_from
from kdrstat._design.blueprint import Blueprint, read_predictors
from kdrstat._design.frame import model_frame
from kdrstat._design.response import ResponseNames, read_response
from kdrstat._design.sides import read_block, reads_objects
from kdrstat._numerics.arrays import Ints
from kdrstat._numerics.kernels import is_automatic
from kdrstat._sample.independent import distinct_rows
from kdrstat._sample.observations import Observations
from kdrstat._sample.responses import KernelFactor
from kdrstat._sample.terms import Terms
from kdrstat.exceptions import KdrstatError

LEAST_ROWS = 8


@dataclass(frozen=True, eq=False)
class Problem:
    formula: str
    blueprint: Blueprint
    response: ResponseNames
    data: Observations  # the distinct rows
    positions: Ints  # where each of the table's used rows is in `data`
    index: pd.Index
    n_dropped: int
    seed: int


def terms_of(blueprint: Blueprint) -> Terms:
    return Terms(blueprint.term_columns, blueprint.term_margins)


def read_problem(
    formula: str,
    data: Any,
    rng: Any,
    response_kernel: Any = "auto",
    standardize: bool = True,
    **rows: Any,
) -> Problem:
    """`rows` are the arguments that choose and weigh them: missing, weights, subset, group."""
    seed = seed_from(rng)
    frame = model_frame(
        formula, data, opaque=(reads_objects(response_kernel), False, False), **rows
    )
    if frame.given is not None:
        raise KdrstatError(
            "'|' belongs to independence_test and dependence. To condition on a factor here, "
            "pass it as group=."
        )
    if (size := frame.weights.sum()) < LEAST_ROWS:
        counted = "" if size == len(frame.weights) else " (weights count copies of a row)"
        raise KdrstatError(
            f"Too few rows: {size:g} can be used{counted}, and at least {LEAST_ROWS} are needed."
        )
    if is_automatic(response_kernel):
        names, response = read_response(frame)
    else:
        block = read_block(frame.response, frame, response_kernel, standardize)
        names, response = ResponseNames(block.label, [], None), KernelFactor.of(block.gram.factor())
    blueprint, x = read_predictors(frame)
    groups = frame.group.values if frame.group else None
    distinct, positions = distinct_rows(x, response, frame.weights, groups, terms_of(blueprint))
    return Problem(
        formula.strip(), blueprint, names, distinct, positions, frame.index, frame.n_dropped, seed
    )
