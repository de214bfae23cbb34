"""Columns that say nothing, repeat others, or are ruled by one value."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from kdrstat._checks import warn
from kdrstat._numerics.moments import covariance, mean, standard_deviations

_COLLINEAR = 1e-11
_WILD_SHARE, _WILD_ROWS = 0.8, 12


def is_constant(columns: np.ndarray) -> np.ndarray:
    """Equal up to rounding: 0.1 + 0.2 is not 0.3, but tells nothing apart."""
    low, high = columns.min(axis=0), columns.max(axis=0)
    return high - low <= 1e-15 * np.maximum(np.abs(low), np.abs(high)) + 1e-100


def _repeats_earlier(x: np.ndarray, weights: np.ndarray, varying: np.ndarray) -> np.ndarray:
    repeats = np.zeros(x.shape[1], dtype=bool)
    # With as many predictors as rows every table is collinear, and no column is to blame.
    if not 0 < varying.sum() < len(x):
        return repeats
    matrix = covariance(x, weights)[varying][:, varying]
    scales = np.sqrt(matrix.diagonal())
    left = matrix / scales / scales[:, None]
    factor, failed = lapack.dpotrf(left, lower=True)
    if failed or factor.diagonal().min() ** 2 < _COLLINEAR:
        for j, position in enumerate(np.flatnonzero(varying)):
            repeats[position] = left[j, j] < _COLLINEAR
            if not repeats[position]:
                left[j:, j:] -= np.outer(left[j:, j], left[j, j:] / left[j, j])
    return repeats


def warn_left_out(names: list[str], chosen: np.ndarray, reason: str) -> None:
    if chosen.any():
        listed = ", ".join(repr(names[j]) for j in np.flatnonzero(chosen))
        warn(f"Left out as {reason}: {listed}.")


def usable_columns(x: np.ndarray, weights: np.ndarray, names: list[str]) -> np.ndarray:
    constant = is_constant(x)
    repeats = _repeats_earlier(x, weights, ~constant)
    if not constant.all():
        warn_left_out(names, constant, "constant")
    warn_left_out(names, repeats, "collinear with earlier columns")
    return ~constant & ~repeats


def warn_of_wild_values(
    columns: np.ndarray, names: list[str], row_name: Callable[[int], str]
) -> None:
    if len(columns) < _WILD_ROWS:
        return
    ones = np.ones(len(columns))
    centres = mean(columns, ones)
    farthest = np.maximum(columns.max(axis=0) - centres, centres - columns.min(axis=0))
    squares = len(columns) * standard_deviations(columns, ones) ** 2
    for j in np.flatnonzero(farthest**2 > _WILD_SHARE * squares):
        row = int(np.abs(columns[:, j] - centres[j]).argmax())
        if not is_constant(np.delete(columns[:, j], row)):
            warn(
                f"The value {columns[row, j]:.6g} in row {row_name(row)} makes up "
                f"{farthest[j] ** 2 / squares[j]:.0%} of the variance of {names[j]!r}. "
                "Check it, or transform the column."
            )
