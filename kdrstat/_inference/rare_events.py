"""Whether events are too rare for a large-sample law."""

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._numerics.arrays import Ints
from kdrstat._numerics.moments import n_events

# Twice Cochran's count for a cell of a table, since tests are also read far in their tails.
_LEAST_EXPECTED = 10
# Rarer than this share of the rows, what departs from a column's usual value is an event.
_RARE_SHARE = 0.2


def has_rare_events(data: Observations, columns: Ints | slice) -> bool:
    """Whether the columns of x or the response have rare events, and few rows would have both."""
    size, response = data.design.n_rows, data.response
    weights = data.weights * (size / data.size)
    x, terms = data.x[:, columns], data.terms.of_column[columns]
    # The sum of a factor's columns marks its baseline, which can be the rare level.
    sums = (x[:, terms == j].sum(axis=1) for j in np.flatnonzero(np.bincount(terms) > 1))
    x = np.column_stack([x, *(each for each in sums if np.ptp(each))])
    events = n_events(x, weights).min(initial=size), response.fewest_events(weights)
    return bool(min(events) < _RARE_SHARE * size and np.prod(events) < _LEAST_EXPECTED * size)
