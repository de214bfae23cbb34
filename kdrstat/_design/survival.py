"""`Surv(time, event)` and `Surv(start, stop, event)`, read as R reads them."""

from typing import Any

import numpy as np
import pandas as pd

from kdrstat._design.reading import Reading
from kdrstat._design.syntax import Node, label
from kdrstat._design.table import listed
from kdrstat._design.variables import Variable
from kdrstat._design.vectors import plain_level
from kdrstat.exceptions import KdrstatError

_USAGE = "Write Surv(time, event), or Surv(start, stop, event)."
_COMPETING = "For competing risks give a factor, whose first level is censoring."
# Times are tied within R's tolerance, here as a share of their spread, so that neither their unit
# nor their origin matters; and always within a few roundings of their size.
_TIED, _ROUNDING = np.finfo(float).eps ** 0.5, 1e-14
# A time this close to a decimal of so many digits is that decimal. The margin covers the
# difference of two calendar years.
_TYPED_MARGIN, _TYPED_DIGITS = 1e-11, 6


def surv_arguments(call: Node) -> list[Node]:
    """In the order of the start if there is one, the stop, and the event."""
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


def _codes(variable: Variable) -> np.ndarray:
    if variable.levels is None:
        return variable.values[:, 0]
    if not all(isinstance(level, bool) for level in variable.levels):
        raise KdrstatError(
            f"{variable.label!r} holds the labels {listed(variable.levels)}, where Surv needs "
            f"numbers or truth values. For the event, write a condition such as "
            f"{variable.label} == {variable.levels[-1]!r}. {_COMPETING}"
        )
    return np.array(variable.levels, dtype=float)[variable.values]


def _is_event_code(values: np.ndarray) -> bool:
    return bool(np.isin(values, (0, 1)).all() or np.isin(values, (1, 2)).all())


def _events(variable: Variable, all_codes: np.ndarray, times: list[Variable]) -> np.ndarray:
    """The whole column tells the coding, since a 1 is an event beside 0 and censored beside 2."""
    codes = _codes(variable)
    if not _is_event_code(all_codes):
        if swapped := [each.label for each in times if _is_event_code(_codes(each))]:
            raise KdrstatError(
                f"The arguments of Surv seem swapped: {swapped[0]!r} looks like the event, which "
                f"comes last. {_USAGE}"
            )
        values = [float(f"{value:g}") for value in all_codes]
        raise KdrstatError(
            f"The event {variable.label!r} has the codes {listed(values)}, and must be 0/1, 1/2 or "
            f"a truth value. Say which is the event, as in {variable.label} == {values[-1]:g}. "
            f"{_COMPETING} If that is the least code, write factor({variable.label})."
        )
    events = codes == max(all_codes.max(), 1)
    if not events.any():
        raise KdrstatError(
            f"There are no events: {variable.label!r} marks every row that is used as censored. "
            "Check its codes, and which rows are left out."
        )
    return events.astype(np.int8)


def event_levels(reading: Reading, rows: np.ndarray) -> list[Any] | None:
    """Also those that no row has, or the first level might not be the one for censoring."""
    if not isinstance(values := reading.values(rows), pd.Categorical):
        return None
    levels = [plain_level(level) for level in values.categories]
    return None if all(isinstance(level, bool) for level in levels) else levels


def _causes(variable: Variable, levels: list[Any]) -> np.ndarray:
    found = variable.levels or []
    if absent := [level for level in levels[1:] if level not in found] or len(levels) < 2:
        named = f"The cause {absent[0]!r} has" if isinstance(absent, list) else "There are"
        raise KdrstatError(
            f"{named} no events in the rows that are used, and {levels[0]!r}, the first level of "
            f"{variable.label!r}, is censoring. Remove any unused level, or merge it with another."
        )
    return np.array([levels.index(level) for level in found])[variable.values]


def _tied(times: np.ndarray) -> np.ndarray:
    """Times that differ only by rounding become the least of them, and 62.3 - 61.3 becomes 1."""
    size = np.median(np.abs(np.unique(times))) or 1.0
    typed = times.round(_TYPED_DIGITS - int(np.ceil(np.log10(size))))
    times = np.where(np.abs(typed - times) <= _TYPED_MARGIN * size, typed + 0.0, times)
    distinct = np.unique(times)
    reach = _TIED * np.median(distinct - distinct[0]) + _ROUNDING * np.abs(distinct)
    least = distinct[np.diff(distinct, prepend=-np.inf) > reach]
    return least[np.searchsorted(least, times, "right") - 1]


def read_times(
    variables: list[Variable], event_codes: np.ndarray, levels: list[Any] | None, index: pd.Index
) -> tuple[np.ndarray, np.ndarray]:
    """The start and the stop of each row, and its event, or the number of its cause."""
    *times, event = variables
    if wide := [each.label for each in variables if each.values[0].size > 1]:
        raise KdrstatError(f"{wide[0]!r} has several columns. {_USAGE}")
    events = _causes(event, levels) if levels else _events(event, event_codes, times)
    values = _tied(np.column_stack([_codes(each) for each in times]))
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
