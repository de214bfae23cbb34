"""R's functions that make factors, and turn them back into numbers."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._formula import vectors
from kdrstat._formula.precision import holds_long_integers
from kdrstat._formula.vectors import State, level_numbers, levels_of, plain_level, spelling, vector
from kdrstat._phrases import listed

MAX_INTERVALS = 10_000


def _as_factor(x: Any) -> pd.Categorical:
    values = vector(x)
    if isinstance(values, pd.Categorical):
        return values
    codes, levels = vectors.factorized(values)
    return pd.Categorical.from_codes(codes, pd.Index(list(levels), dtype=object))


def _factor_from_numbers(numbers: np.ndarray, names: list[Any], ordered: bool) -> pd.Categorical:
    """A factor from level numbers that start at 1. Levels that share a name are merged."""
    merged, distinct = pd.factorize(np.array(names, dtype=object))
    codes = np.append(-1, merged)[np.nan_to_num(numbers).astype(int)]
    return pd.Categorical.from_codes(codes, pd.Index(distinct, dtype=object), bool(ordered))


def _items(x: Any) -> list[Any]:
    return [plain_level(item) for item in vectors.labels([x]) if not pd.isna(item)]


def _names(labels: Any, count: int) -> list[Any]:
    if len(names := _items(labels)) != count:
        raise ValueError(f"labels must hold {count} names, and holds {len(names)}")
    return names


def factor(
    x: Any, levels: Any = None, labels: Any = None, *, ordered: Any = None, _state: State
) -> pd.Categorical:
    found = _as_factor(x).remove_unused_categories()
    ordered = found.ordered if ordered is None else ordered
    if levels is None and labels is None:
        return found.as_ordered() if ordered else found.as_unordered()
    if not _state:
        _state["levels"] = levels_of(found) if levels is None else _items(levels)
    levels = _state["levels"]
    names = levels if labels is None else _names(labels, len(levels))
    return _factor_from_numbers(level_numbers(found, levels), names, ordered)


def ordered(x: Any, levels: Any = None, labels: Any = None, *, _state: State) -> pd.Categorical:
    return factor(x, levels, labels, ordered=True, _state=_state)


def as_factor(x: Any, levels: Any = None, *, _state: State) -> pd.Categorical:
    return _as_factor(x) if levels is None else factor(x, levels, _state=_state)


def relevel(x: Any, ref: Any, *, _state: State) -> pd.Categorical:
    """R's relevel. A numeric `ref` is the level of that value if any, and else a position."""
    found = _as_factor(x)
    levels = levels_of(found)
    if not _state:
        if isinstance(ref, str) and (position := int(vectors.match(ref, levels))) >= 0:
            ref = levels[position]
        elif ref not in levels and ref in range(1, len(levels) + 1):
            ref = levels[int(ref) - 1]
        if ref not in levels:
            raise ValueError(f"{ref!r} is not a level: they are {listed(levels)}")
        _state["reference"] = plain_level(ref)
    levels = list(dict.fromkeys([_state["reference"], *levels]))
    return _factor_from_numbers(level_numbers(found, levels), levels, ordered=False)


def add_na(x: Any, ifany: Any = False) -> pd.Categorical:
    """A level that no row has is left out in any case, so `ifany` changes nothing."""
    found = _as_factor(x)
    name = "<NA>" if "NA" in found.categories else "NA"
    numbers = np.where(found.isna(), len(found.categories), found.codes) + 1
    return _factor_from_numbers(numbers, [*levels_of(found), name], found.ordered)


def interaction(*factors: Any, drop: Any = False, sep: str = ".") -> pd.Categorical:
    """The first factor varies fastest. Only combinations that occur are levels."""
    parts = [_as_factor(each) for each in factors]
    codes = np.array([part.codes for part in reversed(parts)])
    known = codes.min(axis=0) >= 0
    cells, positions = np.unique(codes[:, known], axis=1, return_inverse=True)
    names = [
        sep.join(spelling(part.categories[i]) for part, i in zip(parts, cell[::-1], strict=True))
        for cell in cells.T
    ]
    if len(set(names)) < len(names):
        raise ValueError(f"two combinations have the same name when joined by sep = {sep!r}")
    return _factor_from_numbers(
        vectors.spread(positions.ravel() + 1.0, known), names, ordered=False
    )


def _breaks(x: np.ndarray, breaks: Any, right: bool) -> np.ndarray:
    given = np.sort(vectors.numbers([breaks]))
    count = given[0] if len(given) == 1 else len(given) - 1
    if not 1 <= count <= MAX_INTERVALS:
        raise ValueError(f"breaks must give 1 to {MAX_INTERVALS:,} intervals, not {count:,.0f}")
    if len(given) == 1:
        finite = x[np.isfinite(x)]
        return pd.cut([finite.min(), finite.max()], int(count), right, retbins=True)[1]
    if not (np.diff(given) > 0).all():
        raise ValueError(f"the breaks must be different numbers, and are {listed(given.tolist())}")
    return given


def interval_names(breaks: np.ndarray, right: bool, digits: int = 3) -> list[str]:
    intervals = pd.cut(np.empty(0), breaks.astype(float), right, precision=digits).categories
    return [str(interval).replace(" ", "") for interval in intervals]


def cut(
    x: Any,
    breaks: Any,
    labels: Any = None,
    include_lowest: Any = False,
    right: Any = True,
    dig_lab: int = 3,
    ordered_result: Any = False,
    *,
    _state: State,
) -> Any:
    x, right = vectors.numbers(vectors.labels(x)), bool(right)
    if not _state:
        _state["breaks"] = _breaks(x, breaks, right)
    breaks = _state["breaks"]
    numbers = np.searchsorted(breaks, x, "left" if right else "right").astype(float)
    names = interval_names(breaks, right, int(dig_lab))
    if include_lowest and right:
        numbers[x == breaks[0]], names[0] = 1, f"[{names[0][1:]}"
    elif include_lowest:
        numbers[x == breaks[-1]], names[-1] = len(names), f"{names[-1][:-1]}]"
    numbers[(numbers == 0) | (numbers == len(breaks))] = np.nan
    if labels is False:
        return numbers
    return _factor_from_numbers(
        numbers, names if labels is None else _names(labels, len(names)), ordered_result
    )


def _is_number(level: Any) -> bool:
    return isinstance(level, Real) or not pd.isna(pd.to_numeric(level, errors="coerce"))


def as_numeric(x: Any, *, _state: State) -> Any:
    """A factor gives its labels if most are numbers, and otherwise their positions."""
    if not _state:
        levels = levels_of(x) if isinstance(x, pd.Categorical) else []
        _state["levels"] = (
            levels if levels and 2 * sum(map(_is_number, levels)) <= len(levels) else None
        )
    if _state["levels"] is not None:
        return level_numbers(x, _state["levels"])
    values = vectors.labels(x)
    return values.astype(float) if values.dtype == object else vectors.numbers(values)


def as_integer(x: Any, *, _state: State) -> Any:
    floats, values = as_numeric(x, _state=_state), vectors.labels(x)
    return values if holds_long_integers(values) else np.trunc(floats)
