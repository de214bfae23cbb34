"""The bridge from a dependence formula to its two or three blocks of variables."""

from typing import Any, NamedTuple

import numpy as np

from kdrstat._checks import flag
from kdrstat._design.frame import model_frame
from kdrstat._design.problem import LEAST_ROWS
from kdrstat._design.sides import Block, read_block, reads_objects
from kdrstat._numerics.kernels import is_automatic
from kdrstat._sample.ordering import ranked_by_keys, row_keys
from kdrstat.exceptions import KdrstatError


class Blocks(NamedTuple):
    y: Block
    x: Block
    given: Block | None
    n_dropped: int


def read_blocks(
    formula: str, data: Any, kernels: tuple[Any, Any, Any], standardize: Any, **rows: Any
) -> Blocks:
    """The rows come sorted by their values, so that their order in the table cannot matter."""
    opaque = [reads_objects(kernel) for kernel in kernels]
    frame = model_frame(formula, data, opaque=(opaque[0], opaque[1], opaque[2]), **rows)
    if len(frame.weights) < LEAST_ROWS:
        raise KdrstatError(
            f"Too few rows: {len(frame.weights)} can be used, and at least {LEAST_ROWS} are needed."
        )
    if frame.given is None and not is_automatic(kernels[2]):
        raise KdrstatError("given_kernel needs a conditioning set. Write 'y ~ x | z'.")
    sides = zip((frame.response, frame.predictors, frame.given), kernels, strict=True)
    standardize = flag("standardize", standardize)
    blocks = [read_block(side, frame, kernel, standardize) for side, kernel in sides if side]
    keys = row_keys(*(block.numbers for block in blocks))
    factors = [ranked_by_keys(codes, keys) for block in blocks for codes in block.factors]
    y, x, *given = (block.take(np.lexsort([*factors, keys])) for block in blocks)
    return Blocks(y, x, given[0] if given else None, frame.n_dropped)
