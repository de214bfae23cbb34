"""What is compared to give a variable's effect: two near values, two levels, or its quartiles."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from kdrstat._data.curve_basis import Curve
from kdrstat._formula.vectors import among_levels, plain_level
from kdrstat._frame.blueprint import read_again
from kdrstat._frame.counterfactuals.inputs import Inputs, Setting
from kdrstat._frame.table import Table, caller_scope
from kdrstat._frame.variables import factorize, factorize_column, level_codes
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import mean, standard_deviations
from kdrstat._phrases import level_name, listed
from kdrstat.exceptions import KdrstatError

# The step of a central difference, relative to the smaller of |x| and the standard deviation.
_STEP = 1e-5
# The limit on the ranks' mean slope per standard deviation: ten times a normal variable's.
_STEEPEST = 2.0
# Rounding cannot make so many values of two, and listing them all would be slow.
_SURELY_NUMERIC = 100


class Change(NamedTuple):
    label: str
    high: Setting
    low: Setting
    per: Floats | None = None  # for a slope, each row's step; NaN where the row lacks the variable

    @property
    def steps(self) -> Floats:
        """The divisor of each row's difference: its step for a slope, and otherwise 1."""
        ones = np.ones(len(self.low.is_unseen))
        return ones if self.per is None else np.where(np.isnan(self.per), ones, self.per)

    @property
    def gaps(self) -> Floats:
        """Each row's L1 distance between the two settings, plus 1 if its group differs."""
        high, low = self.high.predictors, self.low.predictors
        differences = np.hstack([high.x - low.x, high.given - low.given])
        return np.abs(differences).sum(axis=1) + (high.groups != low.groups)


def value_name(value: Any) -> str:
    value = plain_level(value)
    return f"{value:.6g}" if isinstance(value, float) else level_name(value)


def settings_of(inputs: Inputs, name: str) -> dict[str, Any] | None:
    """A value for each level, with the baseline first; None for a number with over two values."""
    column, (recipe, *others) = inputs.column(name), inputs.recipes[name]
    values, (expression, levels) = inputs.values(name), recipe
    if levels and not others and expression.columns == [name]:
        reading = read_again(expression, Table(column.to_frame(name), caller_scope()))
        codes = level_codes(reading, levels, ~reading.missing)
        found, first = np.unique(codes, return_index=True)
        values = np.asarray(values, dtype=object)[~reading.missing][first]
        return {level_name(levels[k]): value for k, value in zip(found, values, strict=True)}
    if values.dtype == float and len(np.unique(values[:1000])) > _SURELY_NUMERIC:
        return None
    codes, levels = factorize_column(column)
    if values.dtype == float and len(levels) > 2:
        return None
    # Each level is set by one of its own values, which a threshold then treats as it did the rows.
    found, first = np.unique(codes, return_index=True)
    own = np.asarray(values, dtype=object)[first[found >= 0]]
    return dict(zip(map(value_name, levels), own, strict=True))


def _slope(inputs: Inputs, name: str, values: Floats, step: float) -> Change:
    """The central difference (f(x + h) - f(x - h)) / 2h, with an h (n,) for each row.

    h = step * |x|, with |x| clipped to [1e-4 sd, sd], so that log(x) stays defined near 0. At x =
    0, h = step * sd.
    """
    spread = np.nanstd(values)
    sizes = step * np.where(values == 0, spread, np.abs(values).clip(1e-4 * spread, spread))
    high, low = values + sizes, values - sizes
    return Change("slope", inputs.at({name: high}), inputs.at({name: low}), high - low)


def _has_steep_ranks(values: Floats, weights: Floats) -> bool:
    """Whether the ranks rise so steeply that a small part of the range decides a mean slope."""
    ranks = Curve.of(values, weights).rank
    step = _STEP * standard_deviations(values[:, None], weights)
    return bool(mean(ranks(values + step) - ranks(values - step), weights) > _STEEPEST * 2 * _STEP)


def _is_smooth(inputs: Inputs, name: str, values: Floats) -> bool:
    """False if the formula jumps, is flat, or is infinitely steep somewhere along the variable."""
    recipes = inputs.recipes[name]
    if all(expression.tree[0] == "name" for expression, _ in recipes):
        return True
    if not inputs.makes_levels(name):
        with suppress(KdrstatError):
            slopes = (_slope(inputs, name, values, step) for step in (_STEP, 100 * _STEP))
            fine, coarse = (np.mean(each.gaps / each.steps) for each in slopes)
            return bool(abs(fine - coarse) < 0.1 * fine)
    return False


def _compared_values(inputs: Inputs, name: str) -> Floats | None:
    """The quartiles, or else the extremes; None for a number that has a slope."""
    values = inputs.values(name)
    known, weights = values[~np.isnan(values)], inputs.weights[~np.isnan(values)]
    is_steep = inputs.is_ranked(name) and _has_steep_ranks(known, weights)
    if not is_steep and _is_smooth(inputs, name, values):
        return None
    low, high = ends = np.quantile(known, [0.25, 0.75], method="inverted_cdf", weights=weights)
    differ = _difference(inputs, "", {name: high}, {name: low}).gaps.any()
    return ends if differ else np.array([known.min(), known.max()])


def _per_units(inputs: Inputs, name: str, units: Any) -> Change:
    if isinstance(units, bool) or not isinstance(units, Real) or not 0 < float(units) < np.inf:
        raise KdrstatError(f"terms must give {name!r} a positive number of units, not {units!r}.")
    values = inputs.values(name)
    is_factor = values.dtype != float or inputs.makes_levels(name)
    if is_factor or not _is_smooth(inputs, name, values):
        kind = "is a factor" if is_factor else "does not enter the formula smoothly"
        raise KdrstatError(f"{name!r} {kind}, so it has no slope. Use effects([{name!r}]).")
    slope = _slope(inputs, name, values, _STEP)
    assert slope.per is not None
    return slope._replace(label=f"slope per {float(units):g}", per=slope.per / float(units))


def changes_of(inputs: Inputs, name: str, units: Any, like: Inputs) -> Iterator[Change]:
    """The comparisons that give a variable's effects: a slope, or differences between values.

    The values of a number are chosen from `like`, so that all imputations compare the same ones.
    """
    if units is not None:
        yield _per_units(inputs, name, units)
        return
    if (settings := settings_of(inputs, name)) is None:
        if (ends := _compared_values(like, name)) is None:
            yield _slope(inputs, name, inputs.values(name), _STEP)
        else:
            label = " - ".join(map(value_name, ends[::-1]))
            yield _difference(inputs, label, {name: ends[1]}, {name: ends[0]})
        return
    baseline, *others = settings
    low = inputs.at({name: settings[baseline]})
    for level in others or [baseline]:
        yield Change(f"{level} - {baseline}", inputs.at({name: settings[level]}), low)


def _is_level(value: Any, levels: list[Any]) -> bool:
    if isinstance(value, float):
        value = among_levels(np.array([value]), levels)[0]
    return plain_level(value) in levels


def checked_setting(inputs: Inputs, argument: str, setting: Any) -> dict[str, Any]:
    if isinstance(setting, pd.Series):
        setting = setting.to_dict()
    if not isinstance(setting, Mapping):
        raise KdrstatError(f"{argument} must be a dict such as {{'age': 60}}, not {setting!r}.")
    for name, value in setting.items():
        values = inputs.values(inputs.checked(name))
        if np.ndim(value) or pd.isna(value):
            raise KdrstatError(f"{argument} must give {name!r} one value, not {value!r}.")
        is_number = values.dtype == float and not any(
            levels and each.tree[0] == "name" for each, levels in inputs.recipes[name]
        )
        if is_number and not (isinstance(value, Real) and np.isfinite(float(value))):
            raise KdrstatError(f"{name!r} is numeric, and {argument} gives it {value!r}.")
        if not is_number and not _is_level(value, levels := factorize(values)[1]):
            raise KdrstatError(f"{name!r} has no level {value!r}. Its levels are {listed(levels)}.")
    return dict(setting)


def _difference(
    inputs: Inputs, label: str, high: Mapping[str, Any], low: Mapping[str, Any]
) -> Change:
    return Change(label, inputs.at(high), inputs.at(low))


def between(inputs: Inputs, high: Mapping[str, Any], low: Mapping[str, Any]) -> Change:
    def described(setting: Mapping[str, Any]) -> str:
        return ", ".join(f"{k} = {value_name(v)}" for k, v in setting.items()) or "as observed"

    return _difference(inputs, f"({described(high)}) - ({described(low)})", high, low)
