"""Warnings of likely mistakes in a table. Nothing here changes the data."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._checks import warn
from kdrstat._formula.precision import as_floats
from kdrstat._formula.syntax import deparse
from kdrstat._formula.vectors import is_text
from kdrstat._frame.expression_values import ExpressionValues
from kdrstat._frame.expressions import Expression
from kdrstat._frame.spelling import respellings
from kdrstat._frame.table import Table
from kdrstat._frame.variables import FEW_LEVELS, Variable, advice_for_a_numeric_group
from kdrstat._phrases import listed

_MOST_SHOWN = 5
_NAMED_AS_IDENTIFIER = re.compile(
    r"(?i:(.*[\W_])?id|id[\W_].*|row[\W_]?(names?|num(ber)?|id)|unnamed: 0)|.*[a-z]I[Dd]"
)
_NAMED_AS_A_UNIT = re.compile(
    r"(?i)(subject|patient|person|participant|respondent|customer|case|record|serial|index|obs)"
    r"[\W_]?(no|nr|num|number|id)?"
)
_NAMED_AS_A_TIME = re.compile(r"(?i)t|(time|age|day|week|month|quarter|year|period)([\W_].*)?")
_NUMBERING_ROWS = 20  # fewer distinct whole numbers can be consecutive by chance
_NUMBERING_DENSITY = 0.8  # the share of its range that a numbering fills, after some deletions
_YEARS = (1500, 2100)  # consecutive numbers in this range are a date, and a fair predictor


def _warn_of_respelt_levels(name: str, codes: np.ndarray, levels: Sequence[Any]) -> None:
    counts = np.bincount(codes[codes >= 0], minlength=len(levels))
    if not (found := respellings(levels, counts)):
        return

    def shown(position: int) -> str:
        text, count = levels[position], counts[position]
        # A decomposed accent prints like the composed one.
        quoted = repr(text) if unicodedata.is_normalized("NFC", text) else ascii(text)
        return f"{quoted} ({count:,} {'row' if count == 1 else 'rows'})"

    sets = [" and ".join(map(shown, positions)) for positions in found[:_MOST_SHOWN]]
    warn(
        f"{name!r} has labels that differ only in spelling, and count as different levels: "
        f"{'; '.join(sets)}{'; and more' if found[_MOST_SHOWN:] else ''}. If they mean the same, "
        "spell them alike, as with Series.replace."
    )


def warn_of_respelt_columns(
    expressions: Sequence[Expression], table: Table, rows: np.ndarray
) -> None:
    """Warn of variant spellings, except in what the caller's functions read and may correct."""
    names = [name for each in expressions if not each.addresses for name in each.columns]
    for name in dict.fromkeys(names):
        values = table.values(name, rows)
        if isinstance(values, pd.Categorical) or (values.ndim == 1 and is_text(values)):
            codes, levels = pd.factorize(values)
            _warn_of_respelt_levels(name, codes, list(levels))


def warn_of_respellings(variables: Sequence[Variable], table: Table, rows: np.ndarray) -> None:
    computed, seen = [], set()
    for variable in variables:
        if variable.expression.tree[0] != "name" and not variable.expression.addresses:
            computed.append(variable.expression)
        elif variable.levels is not None:
            _warn_of_respelt_levels(variable.label, variable.values, variable.levels)
            seen.add(variable.label)
    warn_of_respelt_columns([e for e in computed if not seen.issuperset(e.columns)], table, rows)


def gaps(readings: Sequence[ExpressionValues], chosen: np.ndarray) -> dict[str, np.ndarray]:
    """The chosen rows that are lost to each column, or to an expression that gives NA."""
    found: dict[str, np.ndarray] = {}
    for reading in readings:
        lost, table = reading.missing & chosen, reading.table
        causes = {name: table.missing(name) for name in reading.expression.columns}
        causes.setdefault(reading.label, table.complete(reading.expression.columns))
        for name, rows in causes.items():
            if (rows & lost).any():
                found[name] = found.get(name, False) | (rows & lost)
    return found


def warn_of_lost_rows(
    readings: Sequence[ExpressionValues], chosen: np.ndarray, complete: np.ndarray
) -> None:
    """When most rows go, name the fewest of the emptiest columns without which most would stay."""
    total = chosen.sum()
    if 2 * complete.sum() >= total:
        return
    ranked = sorted(gaps(readings, chosen).items(), key=lambda gap: -gap[1].sum())
    staying = chosen.copy()
    while 2 * (staying & ~ranked[-1][1]).sum() >= total:
        staying &= ~ranked.pop()[1]
    counts = [(name, rows.sum()) for name, rows in ranked]
    warn_of_empty_columns(counts, total, complete.sum(), staying.sum())


def warn_of_empty_columns(
    counts: Sequence[tuple[str, int]], total: int, n_complete: int, n_staying: int
) -> None:
    shown = [f"{name!r} (missing in {count:,})" for name, count in counts[: 2 * _MOST_SHOWN]]
    more = f" and {len(counts) - len(shown):,} more" if len(counts) > len(shown) else ""
    warn(
        f"{total - n_complete:,} of {total:,} rows are dropped for missing values. Without "
        f"{', '.join(shown)}{more}, {n_staying:,} would stay. Impute the gaps several times "
        "and pool() the fits, keep a factor's as a level with addNA(), or drop such columns from "
        "the table: a column that the formula subtracts still drops its rows."
    )


def _is_identifier(name: str, column: np.ndarray) -> bool:
    """Whole numbers that are named as an identifier, or that number the rows but not a time."""
    values = column[~np.isnan(column)]
    count, low, high = len(values), values.min(), values.max()
    if _NAMED_AS_IDENTIFIER.fullmatch(name):
        least_distinct = min(FEW_LEVELS + 1, count)
    elif _NAMED_AS_A_UNIT.fullmatch(name) or (
        _NUMBERING_ROWS <= count <= high - low + 1 <= count / _NUMBERING_DENSITY
        and not (_YEARS[0] <= low <= high <= _YEARS[1] or _NAMED_AS_A_TIME.fullmatch(name))
    ):
        least_distinct = count
    else:
        return False
    return bool((values == np.floor(values)).all()) and len(pd.unique(values)) >= least_distinct


def warn_of_identifiers(variables: Sequence[Variable], table: Table) -> None:
    """Warn of numeric columns that look like row identifiers, among those that '.' brings in."""
    everywhere = np.ones(len(table), dtype=bool)
    for variable in variables:
        name, values = variable.label, variable.values
        if values.dtype != float or not values.flat[0].is_integer():
            continue
        column = as_floats(table.values(name, everywhere))
        if column.dtype == float and _is_identifier(name, column):
            written = deparse(variable.expression.tree)
            first = listed([int(value) for value in values.flat[:3]])
            warn(
                f"{name!r} looks like a row number or an identifier ({first}, ...), and '.' makes "
                f"it a predictor. Write '. - {written}' to leave it out, or '. + {written}' if it "
                "is meant."
            )


def warn_of_a_continuous_group(group: Variable, table: Table) -> None:
    """Warn if a group has many numeric levels and nothing shows that they are labels."""
    levels, tree = group.levels or [], group.expression.tree
    if len(levels) <= FEW_LEVELS or any(isinstance(level, str) for level in levels):
        return
    is_declared = (
        isinstance(table.column(tree[1]).dtype, pd.CategoricalDtype)
        if tree[0] == "name"
        else tree[1] in ("factor", "as.factor", "ordered", "C", "cut")
    )
    is_numbering = all(isinstance(level, int) for level in levels) and (
        np.ptp(np.bincount(group.values)) == 0
        or _NAMED_AS_IDENTIFIER.fullmatch(group.label)
        or _NAMED_AS_A_UNIT.fullmatch(group.label)
    )
    if not is_declared and not is_numbering:
        written = deparse(tree) if all(map(table.owns, group.expression.columns)) else "z"
        warn(
            f"The group {group.label!r} holds {len(levels):,} different numbers, from "
            f"{min(levels):g} to {max(levels):g}, and each is taken as a group in no order. "
            f"{advice_for_a_numeric_group(written)} If the numbers are labels, write "
            f"group='factor({written})'."
        )
