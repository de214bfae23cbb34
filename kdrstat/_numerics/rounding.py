"""Values that differ only by rounding are one value.

0.1 + 0.2 and 0.3 are two floats, and so are 0.4 - 0.1 and 0.5 - 0.2. A rank, a level or a count
of distinct values must not tell them apart, so numbers pass through `tied` first.
"""

from typing import Any

import numpy as np

from kdrstat._numerics.arrays import Floats, evenly_spaced

# A few operations leave an error of this many units in the last place of the largest value.
_LAST_PLACES = 4.5
# A difference of large numbers, such as two dates, has the larger error of those numbers. So gaps
# below this share of the spread are rounding too. It is the tolerance of R's all.equal.
_TOLERANCE = np.finfo(float).eps ** 0.5
# Rounding is far smaller than the gaps between real values. This keeps apart the small values of a
# column that spans many powers of ten.
_ISOLATION = 1000
_DECIMAL_DIGITS, _EXACT_POWERS = 6, 22  # higher powers of ten are not exact as floats
_PROBED_ROWS, _LONG_COLUMN, _CHANCE_PAIRS = 4096, 50_000, 5


def rounding_error(sizes: Any, precision: Any = float) -> Any:
    """What a few operations can add to values of these absolute sizes."""
    return _LAST_PLACES * float(np.finfo(precision).eps) * sizes


def is_constant(columns: Floats) -> np.ndarray:
    """For each column, whether its values are all equal up to rounding."""
    low, high = columns.min(axis=0), columns.max(axis=0)
    return high - low <= rounding_error(np.maximum(np.abs(low), np.abs(high))) + 1e-100


def _as_decimals(values: Floats, sizes: Floats | float) -> Floats:
    """Rounded to six digits of numbers of these sizes, or to whole numbers if that is finer."""
    with np.errstate(all="ignore"):
        units = 10 ** np.clip(_DECIMAL_DIGITS - np.ceil(np.log10(sizes)), 0, _EXACT_POWERS)
        return np.rint(values * units) / units + 0.0


def _are_typed(values: Floats, size: float) -> np.ndarray:
    """Marks whole numbers and short decimals, which are taken as exact.

    So doses of 0 and 1e-10 stay apart, and so do the identifiers of two households.
    """
    is_noise = (values != 0) & (np.abs(values) < rounding_error(size))
    return (values == _as_decimals(values, np.abs(values))) & ~is_noise


def _magnitude(distinct: Floats) -> float:
    """The 90% quantile of the absolute values: a magnitude that one outlier cannot set."""
    return float(np.quantile(np.abs(distinct), 0.9))


def _largest_rounding_gap(distinct: Floats, precision: Any) -> float:
    """The largest gap among these values that can be rounding."""
    spread = np.ptp(np.quantile(distinct, [0.1, 0.9]))
    return float(max(_TOLERANCE * spread, rounding_error(_magnitude(distinct), precision)))


def _merged(distinct: Floats, precision: Any) -> Floats:
    """What each of the sorted, distinct, finite values becomes."""
    reach, gaps = (
        _largest_rounding_gap(distinct, precision),
        np.diff(distinct, prepend=-np.inf, append=np.inf),
    )
    starts = np.flatnonzero(gaps > reach)
    first, last = starts[:-1], starts[1:] - 1
    runs = np.repeat(np.arange(len(first)), last - first + 1)
    # A run of near values is one value if it is narrow, and far from its neighbours.
    widest = np.minimum(reach, np.minimum(gaps[first], gaps[last + 1]) / _ISOLATION)
    is_tie = distinct[last] - distinct[first] <= widest
    size = _magnitude(distinct)
    n_typed = np.bincount(runs, is_typed := _are_typed(distinct, size))
    middles = distinct[(first + last) // 2]
    decimals = _as_decimals(middles, np.median(np.abs(middles)))
    # A measured value can lie near a decimal by chance, so this margin is the narrower one.
    margins = np.minimum(widest, max(reach / _ISOLATION, rounding_error(size)))
    is_decimal = np.abs(decimals - middles) <= margins + distinct[last] - distinct[first]
    merged = np.where(is_decimal, decimals, middles)
    merged[runs[is_typed]] = distinct[is_typed]
    return np.where((is_tie & (n_typed <= 1))[runs], merged[runs], distinct)


def _near_pairs(columns: Floats, precision: Any) -> tuple[np.ndarray, Floats]:
    """For a sorted sample of the rows: whether each gap could be rounding, and the gaps."""
    sample = np.sort(columns[evenly_spaced(len(columns), _PROBED_ROWS)], axis=0)
    gaps, sizes = np.diff(sample, axis=0), np.abs(sample).max(axis=0)
    return gaps <= _TOLERANCE * np.ptp(sample, axis=0) + rounding_error(sizes, precision), gaps


def _are_measured(values: Floats, precision: Any) -> bool:
    """Whether very many values have no more ties than chance gives, so that none matters."""
    if len(values) < _LONG_COLUMN or not np.isfinite(values).all():
        return False
    return bool(_near_pairs(values, precision)[0].sum() <= _CHANCE_PAIRS)


def tied(values: Floats, precision: Any = float) -> Floats:
    """The values, of any shape, with those that differ only by rounding made equal.

    They become the short decimal that they stand for if there is one, so that 62.3 - 61.3 is 1,
    and otherwise the middle one of them. `precision` is the type in which they were computed.
    """
    if _are_measured(values.ravel(), precision):
        return values.copy()
    is_finite = np.isfinite(values)
    distinct, places = np.unique(values[is_finite], return_inverse=True)
    found = values.copy()
    if len(distinct):
        found[is_finite] = _merged(distinct, precision)[places]
    return found


def _are_whole(values: Floats) -> bool:
    return bool((values == np.rint(values)).all())


def tied_columns(columns: Floats, precision: Any = float) -> Floats:
    """Apply `tied` to each column. The same array is returned if no column needs it.

    Sorting every long column would take as long as the fit, so a sample of rows shows which do.
    """
    is_near, gaps = _near_pairs(columns, precision)
    # Where the sample has equal values, the other rows may have nearly equal ones.
    is_near &= (gaps > 0) | (len(columns) > _PROBED_ROWS)
    doubtful = [
        j
        for j in np.flatnonzero(is_near.any(axis=0))
        if not (_are_measured(columns[:, j], precision) or _are_whole(columns[:, j]))
    ]
    found = columns.copy(order="K") if doubtful else columns
    for j in doubtful:
        found[:, j] = tied(columns[:, j], precision)
    return found


def tied_to(values: Floats, known: Floats, precision: Any = float) -> Floats:
    """New values, each replaced by a `known` one from which it differs only by rounding."""
    known = np.unique(known[np.isfinite(known)])
    if not len(known):
        return values
    places = np.searchsorted((known[1:] + known[:-1]) / 2, values)
    reach, gaps = (
        _largest_rounding_gap(known, precision),
        np.diff(known, prepend=-np.inf, append=np.inf),
    )
    widest = np.minimum(reach, np.minimum(gaps[:-1], gaps[1:]) / _ISOLATION)
    nearest, size = known[places], _magnitude(known)
    are_typed = _are_typed(values, size) & _are_typed(nearest, size)
    return np.where((np.abs(values - nearest) <= widest[places]) & ~are_typed, nearest, values)
