"""Minimum average variance estimation, started from outer products of gradients (OPG).

For the mean it is the method of Xia, Tong, Li and Zhu (2002). For the whole distribution the
response is replaced by slice indicators, as in Wang and Xia (2008), which are weighted by
how well a first fit predicts them.
"""

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._methods.candidate import check_cost, ordered_eigen, response_width, sphere
from kdrstat._methods.model import Model
from kdrstat._numerics.arrays import Floats, evenly_spaced, row_blocks, row_products
from kdrstat._numerics.gaussian import gaussian_gram
from kdrstat._numerics.moments import centred, covariance, standard_deviations
from kdrstat._numerics.subspace import orthonormal, projector_distance
from kdrstat._numerics.whitening import whitening
from kdrstat._runtime.progress import advance
from kdrstat._smoothing.kernel_regression import KernelBasis, LinkPrior, Regression

_MOST_ANCHORS = 1000
_OPG_ROUNDS, _FULL_STEPS, _MOST_STEPS, _SHORT_STEP = 8, 12, 30, 0.7
_SETTLED = 2e-3  # a distance between projectors, of about a twelfth of a degree
_PASSES = _OPG_ROUNDS + 25  # over the rows, typically
_MOST_INDICATORS = 12
_SLICES = 20
_FIRST_WIDTH, _WIDTH_FACTOR = 1.7, 1.5
_INDICATOR_NARROWING = 0.9  # their regressions are steeper than a mean's


def _distribution_indicators(data: Observations, z: Floats) -> Floats:
    """The leading components of the standardised indicators of y <= each slice's end."""
    indicators = centred(data.response.cumulative_indicators(data.weights, _SLICES), data.weights)
    indicators /= standard_deviations(indicators, data.weights) + 1e-100
    # Classes of equal size give tied eigenvalues. The trends in z break the ties, so that the
    # result does not depend on the labels.
    trends = z.T * data.weights @ indicators / data.size
    values, vectors = ordered_eigen(covariance(indicators, data.weights) + 1e-6 * trends.T @ trends)
    # Unscaled, the components for the location would outweigh those for the spread.
    rescaled = vectors * (np.abs(values) + 1e-3) ** -0.15
    return indicators @ rescaled[:, :_MOST_INDICATORS]


class _LocalMoments:
    """Kernel-weighted covariances of z (m, p, p) and of z with y (m, p, r) around m anchors."""

    def __init__(self, z: Floats, y: Floats, weights: Floats, metric: Floats) -> None:
        (n, p), points = z.shape, z @ metric
        anchors = evenly_spaced(n, _MOST_ANCHORS)
        both = np.hstack([np.ones((n, 1)), z, y])
        sums = np.zeros((len(anchors), (p + 1) * both.shape[1]))
        for rows in row_blocks(n, 512):
            products = row_products(both[rows, : p + 1], weights[rows, None] * both[rows])
            sums += gaussian_gram(points[anchors], points[rows]) @ products
        mass = sums[:, 0]
        moments = sums.reshape(len(anchors), p + 1, -1) / mass[:, None, None]
        spread = moments[:, 1:, 1:] - moments[:, 1:, :1] * moments[:, :1, 1:]
        self.zz, self.zy = spread[:, :, :p], spread[:, :, p:]
        # Anchors with few neighbours have erratic slopes, so they count less and are shrunk.
        neighbours = mass / weights[anchors]
        self.anchor_weights = weights[anchors] * neighbours / (neighbours + 3)
        self.ridge = 1 / mass[:, None, None]
        advance(of=_PASSES)

    def slopes(self, basis: Floats, ridge: float) -> Floats:
        """The slopes of the local linear fits along the basis; (m, d, r)."""
        local = basis.T @ self.zz @ basis + ridge * self.ridge * np.eye(basis.shape[1])
        return np.linalg.solve(local, basis.T @ self.zy)

    def outer_product(self, slopes: Floats) -> Floats:
        return np.tensordot(self.anchor_weights, slopes @ slopes.mT, 1)

    def refit(self, slopes: Floats) -> Floats:
        """The least-squares basis for these local slopes."""
        p, d = self.zz.shape[1], slopes.shape[1]
        steepness = self.anchor_weights[:, None, None] * (slopes @ slopes.mT)
        normal = np.tensordot(steepness, self.zz, (0, 0)).transpose(0, 2, 1, 3).reshape(d * p, -1)
        normal += (1e-12 * normal.trace() + 1e-100) * np.eye(d * p)
        right = np.tensordot(self.anchor_weights, slopes @ self.zy.mT, 1)
        return orthonormal(np.linalg.solve(normal, right.ravel()).reshape(d, p).T)


def _opg_start(z: Floats, y: Floats, weights: Floats, d: int, final_width: float) -> Floats:
    """OPG's basis (p, d). Each round narrows the kernel, most along the leading gradients."""
    p = z.shape[1]
    metric = np.eye(p) * 1.5 / np.sqrt(p)
    for width in np.geomspace(max(_FIRST_WIDTH, final_width), final_width, _OPG_ROUNDS):
        local = _LocalMoments(z, y, weights, metric / width)
        values, vectors = ordered_eigen(local.outer_product(local.slopes(np.eye(p), 0.3)))
        emphasis = np.minimum(np.abs(values) / (abs(values[d - 1]) + 1e-100), 1) + 1e-8
        metric = vectors * emphasis * np.sqrt(d) / np.linalg.norm(emphasis)
    return vectors[:, :d]


def _descend(
    z: Floats, y: Floats, weights: Floats, basis: Floats, width: float
) -> tuple[Floats, _LocalMoments, bool]:
    """Alternate the kernel's weights and the basis, until a whole step would not move the basis.

    The alternation can oscillate, so the later steps are shortened.
    """
    for step in range(_MOST_STEPS):
        local, target = _LocalMoments(z, y, weights, basis / width), basis
        for _ in range(3):
            target = local.refit(local.slopes(target, 0.01))
        share, before = 1 if step <= _FULL_STEPS else _SHORT_STEP, basis
        basis = orthonormal(basis + share * (target @ (target.T @ basis) - basis))
        if projector_distance(target, before) < _SETTLED:
            return basis, local, True
    return basis, local, False


def _weighted_by_signal(y: Floats, weights: Floats, scores: Floats) -> Floats:
    """The indicators y (n, r), each scaled by its signal and noise in a fit on the scores.

    No fixed weights suit both a change of location and a change of spread.
    """
    kernel = LinkPrior(np.eye(scores.shape[1]), np.empty(0), 1e-12, 1.0)
    ridge = Regression(KernelBasis(scores, kernel), weights[:, None])
    noise = weights @ ridge.held_out_residuals(y) ** 2
    noise += 1e-6 * noise.max()
    signal = (weights @ y**2 / noise - 1).clip(1e-4)
    shares = signal / (signal + 4 * ridge.degrees_of_freedom[1:].sum() / weights.sum())
    return y * np.sqrt(shares * noise.max() / noise)


def check_request(data: Observations, d: int, *, whole_distribution: bool) -> None:
    (n, p), width = data.x.shape, response_width(data)
    if whole_distribution:
        width += (_SLICES - 2) * data.response.values.shape[1]
    anchors = min(n, _MOST_ANCHORS)
    moments = anchors * (p + 1) * (p + (_MOST_INDICATORS if whole_distribution else width))
    check_cost(
        "csMAVE" if whole_distribution else "MAVE",
        data,
        max(6 * moments + 3 * (d * p) ** 2, 3 * n * width + 5 * width**2),
        _PASSES * (2 * n * moments + 6 * d**2 * moments + 2 * (d * p) ** 3)
        + 4 * n * width**2
        + 10 * width**3,
    )


def fit(data: Observations, d: int, *, whole_distribution: bool) -> Model:
    weights = data.weights
    z, matrix = sphere(data)
    if whole_distribution:
        y = _distribution_indicators(data, z)
    else:
        y = whitening(response := data.response.columns(weights), weights)(response)
    width = _WIDTH_FACTOR * weights.sum() ** (-1 / (d + 4))
    basis, local, converged = _descend(z, y, weights, _opg_start(z, y, weights, d, width), width)
    if whole_distribution:
        y, width = _weighted_by_signal(y, weights, z @ basis), _INDICATOR_NARROWING * width
        basis, local, converged = _descend(z, y, weights, basis, width)
    rotation = ordered_eigen(local.outer_product(local.slopes(basis, 0.01)))[1]
    return Model(matrix @ basis @ rotation, {"bandwidth": float(width)}, converged)
