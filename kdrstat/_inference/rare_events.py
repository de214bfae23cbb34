"""Whether events are too rare for a large-sample law."""

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import n_events
from kdrstat._sample.observations import Observations

# Twice Cochran's count for a cell of a table, since tests are also read far in their tails.
_LEAST_EXPECTED = 10
# Rarer than this share of the rows, what departs from a column's usual value is an event.
_RARE_SHARE = 0.2


def has_rare_events(data: Observations, columns: Floats) -> bool:
    """Whether the columns or the response have rare events, and few rows would have both."""
    size, response = data.design.n_rows, data.response
    weights = data.weights * (size / data.size)
    events = n_events(columns, weights).min(initial=size), response.fewest_events(weights)
    return bool(min(events) < _RARE_SHARE * size and np.prod(events) < _LEAST_EXPECTED * size)
