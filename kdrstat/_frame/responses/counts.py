"""The response of family="poisson", and the offset that gives its exposure."""

import numpy as np

from kdrstat._families.poisson import Counts
from kdrstat._frame.model_frame import ModelFrame
from kdrstat._frame.variables import exposure_of
from kdrstat._frame.weights import are_fractional
from kdrstat.exceptions import KdrstatError


def read_counts(frame: ModelFrame) -> tuple[str, Counts]:
    first, *others = frame.response.variables
    values = first.values
    if first.levels is not None and all(isinstance(level, bool) for level in first.levels):
        values = np.array(first.levels, dtype=float)[values, None]
    if frame.surv_label or others or values.shape[1:] != (1,):
        raise KdrstatError(
            f"family='poisson' needs one column of counts, not {frame.surv_label or first.label!r}"
            f"{' and others' * (bool(others) and not frame.surv_label)}. Leave family out."
        )
    counts = values[:, 0]
    for wrong, fault, remedy in [
        (counts < 0, "negative", "Correct it, or make it missing if it is a code."),
        (are_fractional(counts), "fractional", "For a rate, model its count with offset(log(t))."),
    ]:
        if wrong.any():
            row = int(wrong.argmax())
            raise KdrstatError(
                f"The count {first.label!r} is {fault} in row {frame.row_name(row)}: "
                f"{counts[row]:g}. {remedy}"
            )
    exposure = np.ones(len(counts))
    if offset := frame.beside.get("offset"):
        exposure = exposure_of(offset, frame.kept)
    if not (response := Counts.of(np.rint(counts), exposure)).varies:
        raise KdrstatError(f"The rate of {first.label!r} is constant, so nothing can depend on it.")
    return first.label, response
