"""A family's own linear model, such as a Poisson regression. Its slopes span the directions."""

from typing import Any

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._families.family import Family
from kdrstat._families.kinds import kind_of
from kdrstat._methods.candidate import check_request as check_size
from kdrstat._methods.candidate import sphere
from kdrstat._methods.kernel_model import KernelModel
from kdrstat._methods.model import Model, TestRow, whitened_scores
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._smoothing.kernel_regression import LinkPrior
from kdrstat._smoothing.likelihood import group_points
from kdrstat._smoothing.smooth import Smooth, smooth
from kdrstat._variance.score_tests import TermTester
from kdrstat.exceptions import KdrstatError

_FLAT = 1e4


def _family(data: Observations) -> Family:
    if (linear := kind_of(data.response).glm) is None:
        raise KdrstatError(
            "The GLM is for counts, shares, competing risks and treatments. Use 'linear' or 'cox'."
        )
    return linear(data)


def check_request(data: Observations, d: int) -> None:
    _family(data)
    check_size(data, d)


def most_directions(data: Observations) -> tuple[int, str]:
    family = _family(data)
    count = family.start(family.rows(data).y).shape[1]
    return count, f"the GLM has {count} direction{'s' * (count > 1)} here"


def _straight(data: Observations, scores: Floats) -> Smooth[Family]:
    rows = (family := _family(data)).rows(data)
    flat = LinkPrior(np.eye(scores.shape[1]), np.ones(rows.covariates.shape[1]), _FLAT, 0.0)
    return smooth(rows.points(scores), rows, family, flat)


def fit(data: Observations, d: int) -> Model:
    z, matrix = sphere(data)
    whole = _straight(data, z)
    basis = matrix @ np.linalg.svd(whole.surface.slopes[: z.shape[1]], False)[0][:, :d]
    scoring = whitened_scores(data, basis)
    link, variances = _straight(data, scoring(data.x)), np.full((len(data.terms.columns), 2), _FLAT)
    fitted = link.likelihood, link.kernel, link.surface
    kernels = KernelModel(scoring, group_points(data), *fitted, variances, basis.shape[1])
    return Model(basis, converged=whole.converged, kernels=kernels)


def coordinate_test(data: Observations, columns: Ints, d: Any) -> TestRow:
    kernels = fit(data, most_directions(data)[0]).kernels
    assert kernels is not None
    return TermTester(kernels.index(data).tested(data, kernels.family))([columns]).rows()[0]
