"""The formula of a dependence measure or test, read as blocks of variables."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from kdrstat._checks import flag
from kdrstat._frame.kernel_sides import (
    KernelSide,
    is_constant_side,
    read_kernel_side,
    reads_objects,
)
from kdrstat._frame.model_frame import ModelFrame, Side, model_frame
from kdrstat._frame.problem import LEAST_ROWS
from kdrstat._numerics.kernels import is_automatic
from kdrstat._numerics.row_keys import cells_of, ranked_by_keys, row_keys
from kdrstat._sampling.design import SamplingDesign
from kdrstat._sampling.independent import Independent
from kdrstat._sampling.study import SamplingLabels, study_design
from kdrstat.exceptions import KdrstatError


class DependenceFormula(NamedTuple):
    tested: list[KernelSide]  # y and x, or each term of a one-sided formula
    given: KernelSide | None
    is_mutual: bool
    n_dropped: int
    constant: str | None  # the conditioning set, if it was left out as constant
    design: SamplingDesign
    sampling_labels: dict[str, str]


def _each_term(frame: ModelFrame, kernels: tuple[Any, Any, Any]) -> list[tuple[Side, Any]]:
    terms = frame.predictors
    if frame.given is not None or len(terms.codings) < 2:
        raise KdrstatError(
            "The formula needs a response, as in 'y ~ x' or 'y ~ x | z'. A test of mutual "
            "independence needs none, but at least two terms and no '|', as in '~ a + b + c'."
        )
    if not is_automatic(kernels[0]) or np.ndim(kernels[1]):
        raise KdrstatError(
            "The mutual test applies `kernel` to each term. Leave out response_kernel, and give "
            "a kernel or a function, not a matrix."
        )
    sides = (
        Side(
            [terms.variables[i] for i, _ in coding],
            [[(k, c) for k, (_, c) in enumerate(coding)]],
        )
        for coding in terms.codings
    )
    return [(side, kernels[1]) for side in sides]


def _canonical_order(blocks: list[KernelSide]) -> np.ndarray:
    keys = row_keys(*(block.numbers for block in blocks))
    factors = [codes for block in blocks for codes in block.factors]
    if not factors:
        return np.argsort(keys, kind="stable")
    # Where there are no numbers, the sizes of the cells tell the levels apart.
    cells = reduce(cells_of, factors)
    marks = keys + np.sqrt(np.bincount(cells))[cells]
    return np.lexsort([*(ranked_by_keys(codes, marks) for codes in factors), keys])


def _design(blocks: list[KernelSide], sampling: SamplingLabels) -> SamplingDesign:
    rows = Independent.of(np.ones(len(blocks[0])))
    if not (sampling := sampling.essential(rows.counts)).declared:
        return rows
    y, *others = (
        np.column_stack([b.numbers, *b.factors]) if b.own_gram is None else b.gram.factor()[:, :2]
        for b in blocks
    )
    return study_design(rows, sampling, np.hstack(others), y)


def read_dependence_formula(
    formula: str, data: Any, kernels: tuple[Any, Any, Any], standardize: Any, **rows: Any
) -> DependenceFormula:
    """Read the blocks. Rows are ordered by their values, so the table's order cannot matter."""
    opaque = [reads_objects(kernel) for kernel in kernels]
    frame = model_frame(formula, data, opaque=(opaque[0], opaque[1], opaque[2]), **rows)
    if len(frame.weights) < LEAST_ROWS:
        raise KdrstatError(
            f"Too few rows: {len(frame.weights)} can be used, and at least {LEAST_ROWS} are needed."
        )
    if frame.given is None and not is_automatic(kernels[2]):
        raise KdrstatError("given_kernel needs a conditioning set. Write 'y ~ x | z'.")
    is_mutual, standardize = not frame.response.variables, flag("standardize", standardize)
    sides = [(frame.response, kernels[0]), (frame.predictors, kernels[1])]
    if is_mutual:
        sides = _each_term(frame, kernels)
    count, constant = len(sides), None
    if frame.given is not None:
        if not opaque[2] and is_constant_side(frame.given):
            constant = " + ".join(frame.given.term_labels)
        else:
            sides.append((frame.given, kernels[2]))
    blocks = [read_kernel_side(side, frame, kernel, standardize) for side, kernel in sides]
    # A low-rank factor favours early rows, so the order must not depend on a side's values.
    order = _canonical_order(blocks)[np.random.default_rng(0).permutation(len(frame.weights))]
    blocks = [block.take(order) for block in blocks]
    given = blocks[count] if len(blocks) > count else None
    design = _design(blocks, frame.sampling.take(order))
    return DependenceFormula(
        blocks[:count], given, is_mutual, frame.n_dropped, constant, design, frame.sampling_labels
    )
