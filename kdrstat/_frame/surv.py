"""`Surv(time, event)` and `Surv(start, stop, event)`, read as R reads them."""

import re
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._formula.precision import DOUBLE
from kdrstat._formula.syntax import Node, deparse, label
from kdrstat._formula.vectors import levels_of, plain_level
from kdrstat._frame.expression_values import ExpressionValues
from kdrstat._frame.table import Table
from kdrstat._frame.variables import Variable
from kdrstat._numerics.rounding import tied
from kdrstat._phrases import listed
from kdrstat.exceptions import KdrstatError

_USAGE = "Write Surv(time, event), or Surv(start, stop, event)."
_COMPETING = "For competing risks give a factor, whose first level is censoring"
_MOST_CODES = 20  # more are hardly causes, and are not spelt out in a message
_FACTOR_CALLS = "factor", "ordered", "as.factor", "C"
# Labels that say censoring, and then those that say that nothing happened. They are matched in
# lower case, with spaces for punctuation.
_CENSORING_LABELS = (
    re.compile(r"(?!.*\b(no|not|non|un)\b \bcens).*\bcens(or|ored|oring)?\b.*"),
    re.compile(r"0+( 0+)?|(0 )?(alive|living|none|no|false|no ?event|event ?free)"),
)


def surv_arguments(call: Node) -> list[Node]:
    """The arguments of Surv, in the order start (if there is one), stop, event."""
    named = {keyword: argument for keyword, argument in call[2] if keyword}
    if named.get("type") in (("text", "right"), ("text", "counting")):
        del named["type"]
    unnamed = [argument for keyword, argument in call[2] if not keyword]
    found = [
        named.pop(name) if name in named else unnamed.pop(0)
        for name in ("time", "time2", "event")
        if name in named or unnamed
    ]
    if named or unnamed or len(set(found)) < max(len(found), 2):
        raise KdrstatError(f"Cannot read {label(call)}: only right censoring is known. {_USAGE}")
    return found


def _censoring_level(levels: list[Any]) -> Any:
    """The one level that plainly stands for censoring, such as 0 or "Censored"; or else None."""
    words = [re.sub(r"[\W_]+", " ", str(level)).strip().lower() for level in levels]
    for pattern in _CENSORING_LABELS:
        if found := [
            level for level, each in zip(levels, words, strict=True) if pattern.fullmatch(each)
        ]:
            return found[0] if len(found) == 1 else None
    return None


def _level_literal(level: Any) -> str:
    """A level as it is written in a formula, which has no escape characters."""
    if not isinstance(level, str):
        return repr(level)
    return f'"{level}"' if "'" in level else f"'{level}'"


def _factor_call(tree: Node, levels: list[Any], censoring: Any) -> str:
    """The call that puts this level first, to be copied into a formula."""
    if tree[0] == "call" and tree[1] in _FACTOR_CALLS and len(tree[2]) == 1:
        tree = tree[2][0][1]
    ordered = ", ".join(map(_level_literal, dict.fromkeys([censoring, *levels])))
    return f"factor({deparse(tree)}, levels = c({ordered}))"


def _how_to_order(tree: Node, levels: list[Any]) -> str:
    if (censoring := _censoring_level(levels)) is not None:
        return f"If {censoring!r} is censoring, write {_factor_call(tree, levels, censoring)}."
    unused = "censored" if isinstance(levels[0], str) else 0
    return (
        f"If {levels[0]!r} is censoring, write {_factor_call(tree, levels, levels[0])}; if another "
        f"is, put that first. If no row is censored, write {_factor_call(tree, levels, unused)}."
    )


def _labels_as_event(event: Variable, levels: list[Any]) -> KdrstatError:
    censoring, tree = _censoring_level(levels), event.expression.tree
    example = next((level for level in reversed(levels) if level != censoring), None)
    if example is None:
        return _no_events(event)
    return KdrstatError(
        f"The event {event.label!r} holds the labels {listed(levels)}, and Surv must be told which "
        f"is censoring. For one kind of event, write a condition such as {deparse(tree)} == "
        f"{_level_literal(example)}. {_COMPETING}. {_how_to_order(tree, levels)}"
    )


def _no_events(event: Variable) -> KdrstatError:
    return KdrstatError(
        f"There are no events: {event.label!r} marks every row that is used as censored. "
        "Check its codes, and which rows are left out."
    )


def _holds_labels(variable: Variable) -> bool:
    return not all(isinstance(level, bool) for level in variable.levels or [])


def _codes(variable: Variable) -> np.ndarray:
    if variable.levels is None:
        return variable.values[:, 0]
    if _holds_labels(variable):
        raise KdrstatError(
            f"The time {variable.label!r} holds the labels {listed(variable.levels)}, where Surv "
            f"needs numbers. {_USAGE}"
        )
    return np.array(variable.levels, dtype=float)[variable.values]


def _is_event_code(values: np.ndarray) -> bool:
    return bool(np.isin(values, (0, 1)).all() or np.isin(values, (1, 2)).all())


def _events(variable: Variable, all_codes: np.ndarray, times: list[Variable]) -> np.ndarray:
    """The event indicator (n,). The whole column decides whether it is coded 0/1 or 1/2."""
    if _holds_labels(variable):
        raise _labels_as_event(variable, variable.levels or [])
    codes = _codes(variable)
    if not _is_event_code(all_codes):
        if swapped := [each.label for each in times if _is_event_code(_codes(each))]:
            raise KdrstatError(
                f"The arguments of Surv seem swapped: {swapped[0]!r} looks like the event, which "
                f"comes last. {_USAGE}"
            )
        values, tree = [plain_level(value) for value in all_codes], variable.expression.tree
        if values[0] == 0:
            competing = f"If 0 is censoring, write factor({deparse(tree)})."
        else:
            competing = _how_to_order(tree, values) if len(values) <= _MOST_CODES else ""
        raise KdrstatError(
            f"The event {variable.label!r} has the codes {listed(values)}, and must be 0/1, 1/2 or "
            f"a truth value. Say which is the event, as in {deparse(tree)} == {values[-1]}. "
            f"{_COMPETING}. {competing}".strip()
        )
    events = codes == max(all_codes.max(), 1)
    if not events.any():
        raise _no_events(variable)
    return events.astype(np.int8)


def _is_sorted(levels: list[Any]) -> bool:
    """Whether the levels are in pandas' sorted order, with numbers before text."""
    return levels == sorted(levels, key=lambda level: (isinstance(level, str), level))


def _starts_with_censoring(levels: list[Any]) -> bool:
    return bool(levels) and levels[0] == _censoring_level(levels)


def _column_levels(reading: ExpressionValues, tree: Node) -> list[Any]:
    """A column's levels as a factor; empty for an expression, or if the first level is unused."""
    if tree[0] != "name" or tree[1] not in reading.expression.columns:
        return []
    column = pd.Categorical(reading.table.values(tree[1], ~reading.table.missing(tree[1])))
    # factor() drops a first level that no row has, and a cause would take its place.
    return levels_of(column) if (column.codes == 0).any() else []


def _is_first_level_chosen(reading: ExpressionValues, tree: Node, levels: list[Any]) -> bool:
    """Whether the user put the first level there, and not the alphabet."""
    match tree:
        case ("group", inner) | ("call", "I", ((_, inner),)):
            return _is_first_level_chosen(reading, inner, levels)
        case ("call", "relevel", _):
            return True
        case ("call", "interaction" | "addNA", _):
            return False
        case ("call", name, arguments) if name in _FACTOR_CALLS:
            given = {keyword: argument for keyword, argument in arguments if keyword}
            unfilled = (each for each in ("x", "levels", "labels") if each not in given)
            given |= zip(
                unfilled, [each for keyword, each in arguments if not keyword], strict=False
            )
            if given.get("levels", ("name", "NULL")) != ("name", "NULL"):
                return True
            if "labels" in given and _censoring_level(levels) is not None:
                return False  # another label than the first says censoring
            if given["x"][0] != "name":
                return _is_first_level_chosen(reading, given["x"], levels)
            found = _column_levels(reading, given["x"])
            return not _is_sorted(found) or _starts_with_censoring(found)
    return not _is_sorted(levels)


def event_levels(reading: ExpressionValues, rows: np.ndarray) -> list[Any] | None:
    """All the levels of a factor event, or None. Unused ones stay, as the first is censoring."""
    if not isinstance(values := reading.values(rows), pd.Categorical):
        return None
    levels, tree = levels_of(values), reading.expression.tree
    if all(isinstance(level, bool) for level in levels):
        return None
    if _starts_with_censoring(levels) or _is_first_level_chosen(reading, tree, levels):
        return levels
    used = {plain_level(value) for value in reading.whole_column().unique()}
    shown = [level for level in levels if level in used or level == _censoring_level(levels)]
    raise KdrstatError(
        f"The first level of the event {reading.label!r} is taken as censoring, but {levels[0]!r} "
        f"may be first only because the levels were sorted: {listed(levels)}. Give their order in "
        f"the formula. {_how_to_order(tree, shown)}"
    )


def _causes(variable: Variable, levels: list[Any]) -> np.ndarray:
    found = variable.levels or []
    if absent := [level for level in levels[1:] if level not in found] or len(levels) < 2:
        named = f"The cause {absent[0]!r} has" if isinstance(absent, list) else "There are"
        raise KdrstatError(
            f"{named} no events in the rows that are used, and {levels[0]!r}, the first level of "
            f"{variable.label!r}, is censoring. Remove any unused level, or merge it with another."
        )
    return np.array([levels.index(level) for level in found])[variable.values]


def _tied_times(times: list[Variable], table: Table) -> np.ndarray:
    """(n, times). Starts and stops are tied together, at the precision of the narrowest column."""
    values = np.column_stack([_codes(each) for each in times])
    columns = [each.label for each in times if each.expression.tree[0] == "name"]
    precision = min([DOUBLE, *map(table.precision, columns)], key=lambda each: each.itemsize)
    return tied(values, precision)


def read_times(
    variables: list[Variable],
    event_codes: np.ndarray,
    levels: list[Any] | None,
    index: pd.Index,
    table: Table,
) -> tuple[np.ndarray, np.ndarray]:
    """The start and the stop of each row, and its event, or the number of its cause."""
    *times, event = variables
    if wide := [each.label for each in variables if each.values[0].size > 1]:
        raise KdrstatError(f"{wide[0]!r} has several columns. {_USAGE}")
    events = _causes(event, levels) if levels else _events(event, event_codes, times)
    values = _tied_times(times, table)
    if (values < 0).any():
        row, column = np.argwhere(values < 0)[0]
        raise KdrstatError(
            f"The time {times[column].label!r} is negative in row {index[row]}: "
            f"{values[row, column]:g}. Count time from an origin before every row."
        )
    if len(times) == 1:
        # An event at time 0 still has everyone at risk.
        return np.column_stack([np.full(len(values), -1.0), values]), events
    if (backwards := values[:, 1] <= values[:, 0]).any():
        row = int(backwards.argmax())
        raise KdrstatError(
            f"The stop {times[1].label!r} is not after the start {times[0].label!r} in row "
            f"{index[row]}: {values[row, 1]:g} and {values[row, 0]:g}. Correct or drop that row."
        )
    return values, events


def joined_rows(times: np.ndarray, events: np.ndarray, alike: np.ndarray) -> np.ndarray:
    """For each row, the last of the rows that carry on its follow-up with `alike` unchanged."""
    cells = np.unique(alike, axis=0, return_inverse=True)[1].ravel()

    def joints(rows: np.ndarray, column: int) -> pd.DataFrame:
        table = pd.DataFrame({"cell": cells[rows], "time": times[rows, column]})
        return table.assign(turn=table.groupby(["cell", "time"]).cumcount(), row=rows)

    order = np.lexsort([events, times[:, 0], times[:, 1]])
    ends, starts = joints(order[events[order] == 0], 1), joints(order, 0)
    pairs, last = ends.merge(starts, on=["cell", "time", "turn"]), np.arange(len(events))
    last[pairs["row_x"]] = pairs["row_y"]
    while (last[last] != last).any():
        last = last[last]
    return last
