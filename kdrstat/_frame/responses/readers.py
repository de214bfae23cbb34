"""A formula's left side as numeric columns and classes."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kdrstat._data.censoring import Causes, Censored
from kdrstat._data.response_names import ResponseNames
from kdrstat._data.responses import Response, observed_response
from kdrstat._frame.model_frame import ModelFrame
from kdrstat._frame.responses.counts import read_counts
from kdrstat._frame.responses.proportions import (
    read_proportions,
    refuse_grouped_binary,
)
from kdrstat._frame.screening import warn_of_wild_values
from kdrstat._frame.surv import read_times
from kdrstat._frame.variables import Variable, factorize
from kdrstat._numerics.rounding import is_constant, tied
from kdrstat._phrases import level_name
from kdrstat.exceptions import KdrstatError

_FEW_VALUES = 10
# By the value of family=. Each gives the response with its label, or None to read it as usual.
FAMILY_READERS: dict[str, Callable[[ModelFrame], tuple[str, Response] | None]] = {
    "poisson": read_counts,
    "binomial": read_proportions,
}


def cross(factors: list[Variable]) -> tuple[np.ndarray, list[Any]]:
    """One factor with a level for each combination that occurs."""
    if len(factors) == 1:
        return factors[0].values, list(factors[0].levels or ())
    cells, codes = np.unique([f.values for f in factors], axis=1, return_inverse=True)
    names = [
        ":".join(level_name((f.levels or [])[i]) for f, i in zip(factors, cell, strict=True))
        for cell in cells.T
    ]
    return codes.ravel(), names


def _values_if_few(column: np.ndarray) -> np.ndarray | None:
    if len(np.unique(column[:1000])) > _FEW_VALUES:
        return None
    values = np.unique(column)
    return values if len(values) <= _FEW_VALUES else None


def _with_ties(variable: Variable) -> Variable:
    """Tie numbers that differ only by rounding, which must not decide ranks, slices or order."""
    if variable.levels is not None:
        return variable
    return replace(variable, values=np.column_stack([tied(y) for y in variable.values.T]))


def read_response(frame: ModelFrame) -> tuple[ResponseNames, Response]:
    if frame.modelling.family and (found := FAMILY_READERS[frame.modelling.family](frame)):
        label, response = found
        return ResponseNames(label, [label], None), response
    if frame.surv_label:
        causes = frame.event_levels
        times = read_times(
            frame.response.variables, frame.event_codes, causes, frame.index, frame.table
        )
        if causes and len(causes) > 2:
            return ResponseNames(frame.surv_label, [], None, causes=causes), Causes(*times)
        return ResponseNames(frame.surv_label, [], None), Censored(*times)
    variables, few_values = list(frame.response.variables), 0
    for variable in variables:
        if variable.levels is not None and len(variable.levels) < 2:
            raise KdrstatError(
                f"The response {variable.label!r} has only one class, {variable.levels[0]!r}. "
                "At least two are needed."
            )
        if variable.levels is None and is_constant(variable.values).any():
            raise KdrstatError(
                f"The response {variable.label!r} is constant, so nothing can depend on it. "
                "It needs at least two different values."
            )
    refuse_grouped_binary(frame)
    variables = [_with_ties(variable) for variable in variables]
    first = variables[0]
    if len(variables) == 1 and first.levels is None and first.values.shape[1] == 1:
        values = _values_if_few(first.values[:, 0])
        if values is not None and len(values) == 2:
            codes, levels = factorize(first.values[:, 0])
            variables = [replace(first, values=codes, levels=levels)]
        elif values is not None and (values == values.round()).all():
            few_values = len(values) * (first.expression.tree[:2] != ("call", "as.numeric"))
    numeric = [variable for variable in variables if variable.levels is None]
    factors = [variable for variable in variables if variable.levels is not None]
    names = [name for variable in numeric for name in variable.column_names]
    y = np.hstack([np.empty((len(frame.weights), 0)), *(variable.values for variable in numeric)])
    warn_of_wild_values(y, names, frame.row_name, frame.stands_for)
    classes, class_levels = cross(factors) if factors else (None, None)
    label = ", ".join(variable.label for variable in variables)
    response = observed_response(y, classes, len(factors) == 1 and factors[0].is_ordered)
    return ResponseNames(label, names, class_levels, few_values), response
