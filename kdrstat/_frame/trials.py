"""How many trials each row of grouped binary data has, by R's rules for family = binomial."""

import numpy as np

from kdrstat._frame.expression_values import ExpressionValues
from kdrstat._frame.weights import are_fractional, checked_weights
from kdrstat._numerics.rounding import tied
from kdrstat.exceptions import KdrstatError


def _counts(reading: ExpressionValues, rows: np.ndarray) -> np.ndarray:
    rule = f"cbind(successes, failures) needs {reading.label!r} to be counts of at least 0"
    counts = checked_weights(reading, rows, rule)
    if (wrong := are_fractional(counts)).any():
        raise KdrstatError(
            f"{rule}, and row {reading.table.row_name(int(wrong.argmax()))} has "
            f"{counts[wrong][0]:g}. For a share, write 'share ~ x' with its trials as weights=."
        )
    return np.rint(counts)


def _is_a_share(reading: ExpressionValues, rows: np.ndarray) -> bool:
    """Whether the response is a proportion, and not two classes coded as 0 and 1."""
    values = reading.values(rows)
    is_number = values.dtype == float and values.ndim == 1
    return is_number and not np.isin(tied(values, reading.precision), (0, 1)).all()


def copies_and_trials(
    responses: list[ExpressionValues], weights: np.ndarray, by_weight: ExpressionValues | None
) -> tuple[np.ndarray, np.ndarray | None, ExpressionValues | None]:
    """Each table row's frequency weight, its number of trials, and `by_weight`.

    The trials are None for a response of two classes. `by_weight` becomes None if the weights were
    the trials. A row with no trials gets the frequency weight 0.
    """
    rows = weights > 0
    if len(responses) == 2 and rows.any():
        trials = _counts(responses[0], rows) + _counts(responses[1], rows)
        return weights * (trials > 0), trials, by_weight
    if by_weight and len(responses) == 1 and _is_a_share(responses[0], rows):
        return 1.0 * rows, weights, None
    return weights, None, by_weight
