"""Whether events are too rare for a large-sample law."""

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._sample.observations import Observations
from kdrstat._sample.responses import Response

# Twice Cochran's count for a cell of a table, since tests are also read far in their tails.
_LEAST_EXPECTED = 10
# Rarer than this share of the rows, what departs from a column's usual value is an event.
_RARE_SHARE = 0.2


def n_events(columns: Floats, weights: Floats) -> Floats:
    """For each column, the rows that differ from its commonest value."""
    positions = (np.unique(column, return_inverse=True)[1] for column in columns.T)
    return np.array([weights.sum() - np.bincount(each, weights).max() for each in positions])


def _fewest_events(response: Response, weights: Floats) -> float:
    sizes = np.bincount(response.codes, weights)
    return min(
        sizes[sizes > 0].min(),
        n_events(response.values[:, int(response.is_censored) :], weights).min(initial=np.inf),
    )


def is_sparse(data: Observations, columns: Floats) -> bool:
    """Whether the columns or the response have rare events, and few rows would have both."""
    size, response = data.design.n_rows, data.response
    weights = data.weights * (size / data.size)
    events = n_events(columns, weights).min(initial=size), _fewest_events(response, weights)
    return bool(min(events) < _RARE_SHARE * size and np.prod(events) < _LEAST_EXPECTED * size)
