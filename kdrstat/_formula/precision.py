"""Numbers that float64 would misread: narrow floats, and whole numbers too long for it."""

from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

DOUBLE = np.dtype(float)
_LONG = 2**53  # from here on, neighbouring whole numbers share a float64
_MOST_DECIMALS = 22  # higher powers of ten are not exact


def precision_of(dtype: Any) -> np.dtype:
    """The type of float in which such a column is stored; float64 if it holds none."""
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype.categories.dtype
    dtype = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
    is_narrow = isinstance(dtype, np.dtype) and dtype.kind == "f" and dtype.itemsize < 8
    return dtype if is_narrow else DOUBLE


def as_typed(values: Any, precision: np.dtype) -> Any:
    """Floats rounded to a precision, as the short decimals that they stand for there.

    The float32 nearest to 0.2 gives 0.2, and not 0.200000003. Other values stay as they are.
    """
    if precision == DOUBLE:
        return values
    if isinstance(values, pd.Categorical) and precision_of(values.dtype) == precision:
        return values.rename_categories(as_typed(values.categories.to_numpy(float), precision))
    if values.dtype != float:
        return values
    with np.errstate(all="ignore"):
        stored = values.astype(precision)
        typed = exact = stored.astype(float)
        leading, sure = np.floor(np.log10(np.abs(exact))), np.finfo(precision).precision
        for digits in (sure + 1, sure):
            unit = 10 ** np.clip(digits - 1 - leading, 0, _MOST_DECIMALS)
            short = np.rint(exact * unit) / unit
            typed = np.where(short.astype(precision) == stored, short, typed)
    return typed


def is_long(floats: np.ndarray) -> np.ndarray:
    return np.isfinite(floats) & (np.abs(floats) >= _LONG)


def without_loss(numbers: np.ndarray) -> np.ndarray:
    """As float64, or as Python's numbers if there are whole ones that it would merge."""
    floats = numbers.astype(float, copy=False)
    if numbers.dtype.kind == "f" or not any(map(_is_exact, numbers[is_long(floats)])):
        return floats
    items = [None if n != n else int(n) if _is_exact(n) else float(n) for n in numbers.flat]
    return np.array(items, dtype=object).reshape(numbers.shape)


def _is_exact(number: Any) -> bool:
    return isinstance(number, Integral) or (
        isinstance(number, Decimal) and number.is_finite() and number == int(number)
    )


def holds_long_integers(values: Any) -> bool:
    """Whether these are the Python numbers that `without_loss` gives in place of float64."""
    if values.dtype != object:
        return False
    content = pd.api.types.infer_dtype(values.ravel())
    return content in ("integer", "integer-na", "mixed-integer-float")


def as_floats(values: Any) -> Any:
    return values.astype(float) if holds_long_integers(values) else values
