"""Cox's proportional hazards model as one direction, with Breslow's rule for ties.

statsmodels' PHReg takes no weights, which resamples and sampling designs need.
"""

from typing import Any

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._families.censored.hazard import Hazard
from kdrstat._families.kinds import kind_of
from kdrstat._methods.candidate import check_request as check_size
from kdrstat._methods.candidate import sphere
from kdrstat._methods.model import Model, StraightModel, TestRow
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.chisquare import chi_square_tail
from kdrstat._smoothing.kernel_regression import LinkPrior
from kdrstat._smoothing.smooth import smooth
from kdrstat.exceptions import KdrstatError


def most_directions(data: Observations) -> tuple[int, str]:
    return 1, "Cox's model has 1 direction"


def check_request(data: Observations, d: int) -> None:
    if kind_of(data.response).linear_method != "cox":
        raise KdrstatError("Cox's model needs a censored response. Write 'Surv(time, event) ~ .'.")
    check_size(data, d)


def _slopes(data: Observations) -> tuple[Floats, Floats, bool]:
    """The slopes (p, 1) in the predictors' units, their covariance, and whether they converged.

    Any covariates enter the linear predictor beside the predictors.
    """
    (z, matrix), family, p = sphere(data), Hazard.of(data, 1), data.x.shape[1]
    rows = family.rows(data)
    points = rows.points(z)
    flat_prior = LinkPrior(np.eye(p), np.ones(rows.covariates.shape[1]), linear=1e12, curved=0)
    found = smooth(points, rows, family, flat_prior)
    information = found.likelihood.partial_information(rows, found.eta, points[:, :-1])
    slopes = found.surface.slopes[:p]
    if not np.abs(slopes).max() > 1e-9:
        raise KdrstatError("The times tell the rows apart in no direction. Check that they vary.")
    # The steps also vanish where the likelihood levels off, on the way to an infinite slope.
    is_finite = np.linalg.eigvalsh(information)[0] > 1e-7 * (rows.weights @ rows.y[:, 2])
    covariance = matrix @ np.linalg.pinv(information)[:p, :p] @ matrix.T
    return matrix @ slopes, covariance, bool(found.converged and is_finite)


def fit(data: Observations, d: int) -> Model:
    slopes, _, converged = _slopes(data)
    return StraightModel(slopes, converged=converged)


def coordinate_test(data: Observations, columns: Ints, d: Any) -> TestRow:
    """Wald's test that these columns' slopes are 0."""
    slopes, covariance, converged = _slopes(data)
    own = slopes[columns, 0]
    statistic = np.nan
    if converged:
        statistic = float(own @ np.linalg.pinv(covariance[np.ix_(columns, columns)]) @ own)
    return {
        "statistic": statistic,
        "df": len(columns),
        "pvalue": chi_square_tail(statistic, len(columns)),
    }
