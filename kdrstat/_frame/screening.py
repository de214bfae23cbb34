"""Checks of the model matrix for constant columns, collinear columns and outliers."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from kdrstat._checks import warn
from kdrstat._data.terms import Terms
from kdrstat._frame.variables import Variable
from kdrstat._numerics.arrays import row_blocks
from kdrstat._numerics.moments import covariance
from kdrstat._numerics.rounding import is_constant
from kdrstat._phrases import listed
from kdrstat.exceptions import KdrstatError

_COLLINEAR = 1e-11
_OUTLIER_SHARE = 0.8  # of a column's variance
_OUTLIER_ROWS = 12  # in a shorter column, an ordinary value can have that share
# A code such as 999 is in few rows, has few forms, and lies this many times as far from the
# median as any real value.
_CODED_SHARE, _MOST_CODES, _CODE_GAP = 0.1, 3, 5
_LONE_CODE_GAP = 25  # if none repeats, since a long tail has gaps too


def _collinear_columns(x: np.ndarray, weights: np.ndarray, varying: np.ndarray) -> np.ndarray:
    """Marks (p,) the varying columns of x (n, p) with 1 - R^2 < _COLLINEAR on earlier ones."""
    repeats = np.zeros(x.shape[1], dtype=bool)
    # With as many predictors as rows every table is collinear, and no column is to blame.
    if not 0 < varying.sum() < len(x):
        return repeats
    matrix = covariance(x if varying.all() else x[:, varying], weights)
    scales = np.sqrt(matrix.diagonal())
    left = matrix / scales / scales[:, None]
    factor, failed = lapack.dpotrf(left, lower=True)
    if failed or factor.diagonal().min() ** 2 < _COLLINEAR:
        for j, position in enumerate(np.flatnonzero(varying)):
            repeats[position] = left[j, j] < _COLLINEAR
            if not repeats[position]:
                left[j:, j:] -= np.outer(left[j:, j], left[j, j:] / left[j, j])
    return repeats


def _nesting_term(
    x: np.ndarray, weights: np.ndarray, terms: Terms, kept: np.ndarray, repeats: np.ndarray
) -> np.ndarray:
    """Marks the columns of the smallest term in which other terms are nested.

    For example, sites determine their regions. If the regions' columns stayed and one site of each
    were dropped as collinear, the regions' columns would stand for those sites.
    """
    of_column = terms.of_column
    lost = repeats & np.isin(of_column, of_column[kept])
    if lost.any():
        matrix = covariance(x[:, kept | lost], weights)
        matrix /= np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
        own, slopes = kept[kept | lost], np.zeros((len(kept), lost.sum()))
        slopes[kept] = np.linalg.solve(matrix[own][:, own], matrix[own][:, ~own])
        for term in np.argsort(terms.sizes, kind="stable"):
            columns = kept & (of_column == term)
            block = slopes[columns][:, of_column[lost] != term]
            is_margin = any(term in each for each in terms.margins)
            if block.size and not is_margin and np.linalg.matrix_rank(block, 1e-6) == len(block):
                return np.asarray(columns)
    return np.zeros_like(kept)


def warn_left_out(names: list[str], chosen: np.ndarray, reason: str) -> None:
    if chosen.any():
        left_out = [names[j] for j in np.flatnonzero(chosen)]
        count = f" ({len(left_out):,} columns)" if listed(left_out).endswith("...") else ""
        warn(f"Left out as {reason}: {listed(left_out)}{count}.")


def _is_constant_within(x: np.ndarray, groups: np.ndarray) -> np.ndarray:
    member = np.empty(groups.max() + 1, dtype=int)
    member[groups] = np.arange(len(groups))
    columns = np.arange(x.shape[1])
    for rows in row_blocks(len(x)):
        own, shared = x[rows][:, columns], x[np.ix_(member[groups[rows]], columns)]
        columns = columns[is_constant(np.array([own, shared])).all(axis=0)]
        if not len(columns):
            break
    return np.isin(np.arange(x.shape[1]), columns)


def usable_columns(
    x: np.ndarray,
    weights: np.ndarray,
    names: list[str],
    terms: Terms,
    group: Variable | None = None,
    given: np.ndarray | None = None,
) -> np.ndarray:
    """Marks the columns that vary, within the groups if there are any, and are not collinear."""
    constant = is_constant(x)
    within = f"constant within each level of {group.label!r}" if group else "constant"
    flat = constant | _is_constant_within(x, group.values) if group else constant
    if flat.all():
        fault = "constant" if constant.all() else within
        raise KdrstatError(f"Every predictor is {fault}: {names[0]!r} too. Add one that varies.")
    # A spectrum's prior determines its loadings, however collinear the channels are.
    exempt = flat | terms.are_channels
    repeats = _collinear_columns(x, weights, ~exempt)
    nesting = np.zeros_like(repeats)
    while (found := _nesting_term(x, weights, terms, ~(exempt | repeats | nesting), repeats)).any():
        nesting |= found
        repeats = _collinear_columns(x, weights, ~(exempt | nesting))
    used = ~(flat | repeats | nesting)
    if given is not None and given.shape[1] + x.shape[1] < len(x):
        varying = np.append(np.ones(given.shape[1], dtype=bool), used & ~exempt)
        fixed = _collinear_columns(np.hstack([given, x]), weights, varying)[given.shape[1] :]
        if fixed.any():
            raise KdrstatError(
                f"{names[fixed.argmax()]!r} is collinear with the covariates and earlier terms. "
                "Remove it from the left of the bar."
            )
    warn_left_out(names, constant, "constant")
    warn_left_out(names, flat & ~constant, within)
    warn_left_out(names, repeats, "collinear with earlier columns")
    warn_left_out(names, nesting, "determined by later terms, as a region is by its sites")
    return used


def usable_cosines(x: np.ndarray, cosines: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Marks the cosine columns that are not collinear with x and earlier cosines.

    Such collinearity occurs because a number and its square can have the same cosines.
    """
    both = np.hstack([x, cosines])
    varying = ~is_constant(both)
    return (varying & ~_collinear_columns(both, weights, varying))[x.shape[1] :]


def _kurtosis(columns: np.ndarray) -> np.ndarray:
    """n sum(d^4) / sum(d^2)^2 for each centred column d; NaN if the powers overflow or vanish."""
    centres, second, fourth = columns.mean(axis=0), *np.zeros((2, columns.shape[1]))
    with np.errstate(all="ignore"):
        for rows in row_blocks(len(columns)):
            squares = columns[rows] - centres
            squares *= squares
            second += squares.sum(axis=0)
            fourth += np.einsum("ij,ij->j", squares, squares)
        return len(columns) * fourth / second**2


def _coded_rows(column: np.ndarray, most: int) -> np.ndarray:
    """The rows that seem to hold a code such as 999: a few distinct values beyond a wide gap."""
    distances = np.abs(column - np.median(column))
    farthest = np.argpartition(-distances, most)[: most + 1]
    farthest = farthest[np.argsort(-distances[farthest], kind="stable")]
    ranked = distances[farthest]
    gaps = ranked[:-1] / np.where(ranked[1:] > 0, ranked[1:], np.inf)
    for count in np.flatnonzero(gaps > _CODE_GAP)[::-1] + 1:
        forms = len(np.unique(column[farthest[:count]]))
        if forms <= _MOST_CODES and (forms < count or gaps[count - 1] > _LONE_CODE_GAP):
            return np.sort(farthest[:count])
    return farthest[:0]


def warn_of_wild_values(
    columns: np.ndarray,
    names: list[str],
    row_name: Callable[[int], str],
    stands_for: np.ndarray | None = None,
) -> None:
    """Warn if one value, or a code in a few rows, makes up most of its column's variance."""
    if len(columns) < _OUTLIER_ROWS:
        return
    most = max(_MOST_CODES, int(_CODED_SHARE * len(columns)))
    # If k rows hold a share s of the variance, the kurtosis is at least s^2 n / k.
    for j in np.flatnonzero(~(_kurtosis(columns) <= _OUTLIER_SHARE**2 * len(columns) / most)):
        column, copies = columns[:, j], np.ones(len(columns)) if stands_for is None else stands_for
        squares = copies * (column - np.average(column, weights=copies)) ** 2
        rows = _coded_rows(column, most)
        rows = rows if len(rows) else squares.argmax(keepdims=True)
        own, total = squares[rows].sum(), squares.sum()
        if own <= _OUTLIER_SHARE * total or is_constant(np.delete(column, rows)):
            continue
        values = [f"{value:.6g}" for value in np.unique(column[rows])]
        subject = f"value{'s' if len(values) > 1 else ''} {' and '.join(values)}"
        others = f" and {copies[rows].sum() - 1:,.0f} more" if len(rows) > 1 else ""
        warn(
            f"The {subject} in row {row_name(int(rows[0]))}{others} "
            f"{'make' if len(values) > 1 else 'makes'} up {own / total:.0%} of the variance of "
            f"{names[j]!r}. Check it, make it NaN if it stands for a missing value, or transform "
            "the column."
        )
