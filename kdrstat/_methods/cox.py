"""Cox's proportional hazards model as one direction, with Breslow's rule for ties.

statsmodels' PHReg takes no weights, which resamples and sampling designs need.
"""

import numpy as np

from kdrstat._methods.candidate import check_request as check_size
from kdrstat._methods.candidate import sphere
from kdrstat._methods.model import Model
from kdrstat._numerics.moments import centred
from kdrstat._sample.observations import Observations
from kdrstat._sample.survival import Censored, FollowUp
from kdrstat.exceptions import KdrstatError

_MOST_STEPS, _LONGEST_STEP = 40, 1.0


def most_directions(data: Observations) -> tuple[int, str]:
    return 1, "Cox's model has 1 direction"


def check_request(data: Observations, d: int) -> None:
    if not data.response.is_censored:
        raise KdrstatError("Cox's model needs a censored response. Write 'Surv(time, event) ~ .'.")
    check_size(data, d)


def fit(data: Observations, d: int) -> Model:
    """Any covariates enter the linear predictor beside the direction."""
    response = data.response
    assert isinstance(response, Censored)
    (z, matrix), weights, follow_up = sphere(data), data.weights, FollowUp.of(response)
    z, events = np.hstack([z, centred(data.given_values, weights)]), response.codes
    slopes, counts = np.zeros(z.shape[1]), follow_up.n_events(weights, events)
    for _ in range(_MOST_STEPS):
        risks = np.exp((z @ slopes).clip(-30, 30))
        expected = follow_up.expected(weights, risks, events)
        sums = np.array([follow_up.at_risk(weights * risks * column) for column in z.T])
        means = sums / (follow_up.at_risk(weights * risks) + 1e-300)
        information = (z.T * (weights * expected)) @ z - (means * counts) @ means.T
        step = np.linalg.lstsq(information, z.T @ (weights * (events - expected)))[0]
        slopes += step / max(1, float(np.linalg.norm(step)) / _LONGEST_STEP)
        if converged := bool(np.linalg.norm(step) < 1e-8):
            break
    # The steps also vanish where the likelihood levels off, on the way to an infinite slope.
    converged &= bool(np.linalg.eigvalsh(information)[0] > 1e-9 * counts.sum())
    return Model(matrix @ slopes[: matrix.shape[1], None], converged=converged)
