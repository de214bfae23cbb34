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
from kdrstat._sample.arrangement import arranged
from kdrstat._sample.independent import Independent
from kdrstat._sample.observations import Observations
from kdrstat._sample.responses import KernelFactor
from kdrstat.exceptions import KdrstatError

LEAST_ROWS = 8


@dataclass(frozen=True, eq=False)
class Problem:
    formula: str
    blueprint: Blueprint
    response: ResponseNames
    data: Observations  # in an order of their own
    positions: Ints  # where each of the table's used rows is in `data`
    index: pd.Index
    n_dropped: int
    seed: int
    sampling_labels: dict[str, str]  # of cluster, order_by and sampling_weights, where given


def read_problem(
    formula: str,
    data: Any,
    rng: Any,
    response_kernel: Any = "auto",
    standardize: bool = True,
    **rows: Any,
) -> Problem:
    """`rows` are the arguments that choose and weigh them, and say how they were sampled."""
    seed = seed_from(rng)
    frame = model_frame(
        formula, data, opaque=(reads_objects(response_kernel), False, False), **rows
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
    blueprint, x, given = read_predictors(frame)
    groups = frame.group.values if frame.group else None
    rows_read = Observations(
        x, response, Independent.of(frame.weights), blueprint.terms, groups, given
    )
    return Problem(
        formula.strip(),
        blueprint,
        names,
        *arranged(rows_read, frame.sampling),
        frame.index,
        frame.n_dropped,
        seed,
        frame.sampling_labels,
    )
