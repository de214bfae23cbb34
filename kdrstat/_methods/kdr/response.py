"""The response kernel, as a map from responses to a few features."""

from dataclasses import dataclass, replace

import numpy as np

from kdrstat._checks import refuse_beyond_memory
from kdrstat._methods.records import Observations
from kdrstat._numerics.arrays import Floats, one_hot, row_blocks
from kdrstat._numerics.cholesky import incomplete_cholesky
from kdrstat._numerics.gaussian import gaussian_gram
from kdrstat._numerics.landmarks import choose_landmarks
from kdrstat._numerics.moments import centred, covariance, mid_ranks, standard_deviations
from kdrstat._numerics.ridge import Ridge, inverse_root

RANK_WIDTHS = (0.5, 0.15)
_TAIL_START = 4.0
_FEATURES, _ROWS_PER_FEATURE = 12, 6
_FEATURE_RIDGE = 0.01


@dataclass(frozen=True)
class ResponseMap:
    """Features `raw(data) @ mixing`, whose inner products are the response kernel.

    For a numeric response the raw features are y, y with its tails drawn in, and Gaussian
    kernel functions of its ranks. Otherwise they are class indicators or the user's features.
    """

    mixing: Floats
    n_classes: int = 0
    knots: tuple[Floats, ...] = ()  # for each column of y: its values over their mid-ranks
    centres: tuple[Floats, ...] = ()  # for each of RANK_WIDTHS; none for the linear kernel

    @property
    def is_rich(self) -> bool:
        """Whether it has the features of the ranks, whose mixing is learned from the rows."""
        return bool(self.centres)

    def rank_points(self, data: Observations, width: float) -> Floats:
        ranks = [np.interp(y, *knots) - 0.5 for y, knots in zip(data.y.T, self.knots, strict=True)]
        points = np.column_stack(ranks) / (width * np.sqrt(len(ranks)))
        if data.classes is None:
            return points
        return np.hstack([points, one_hot(data.classes, self.n_classes)])

    def raw(self, data: Observations) -> list[Floats]:
        if data.features is not None:
            return [data.features]
        if not self.knots:
            assert data.classes is not None
            return [one_hot(data.classes, self.n_classes)]
        low, middle, high = np.array([np.interp([0.1, 0.5, 0.9], r, v) for v, r in self.knots]).T
        scaled = (data.y - middle) / np.where(high > low, (high - low) / 2.56, 1)
        if not self.is_rich:
            return [scaled]
        bumps = [
            gaussian_gram(self.rank_points(data, width), centres)
            for width, centres in zip(RANK_WIDTHS, self.centres, strict=True)
        ]
        return [scaled, _TAIL_START * np.arcsinh(scaled / _TAIL_START), *bumps]

    def __call__(self, data: Observations) -> Floats:
        features = np.empty((len(data), self.mixing.shape[1]))
        for rows in row_blocks(len(data), 8192):
            features[rows] = np.hstack(self.raw(data.take(rows))) @ self.mixing
        return features

    def targets(self, data: Observations) -> Floats:
        return centred(self(data), data.weights)

    def mixed(self, matrix: Floats) -> "ResponseMap":
        return replace(self, mixing=self.mixing @ matrix)


def principal_features(
    response: ResponseMap, data: Observations, at_most: int, least_share: float = 1e-4
) -> ResponseMap:
    """The same kernel on uncorrelated features, the faintest left out."""
    variances, axes = np.linalg.eigh(covariance(response(data), data.weights))
    count = min(at_most, int((variances > least_share * variances.sum()).sum()))
    return response.mixed(axes[:, ::-1][:, : max(count, 1)])


def plain_response(data: Observations) -> ResponseMap:
    """The delta kernel on classes, or the user's own kernel."""
    if data.features is not None:
        return ResponseMap(np.eye(data.features.shape[1]))
    assert data.classes is not None
    n_classes = int(data.classes.max()) + 1
    refuse_beyond_memory(
        f"A response with {n_classes:,} classes", 4 * len(data) * n_classes, "Merge rare classes."
    )
    return ResponseMap(np.eye(n_classes), n_classes)


def broad_response(data: Observations) -> ResponseMap:
    """A kernel that needs no choice, and shows every aspect of the response's distribution."""
    q, weights = data.y.shape[1], data.weights
    if data.features is not None or q == 0:
        return principal_features(plain_response(data), data, 2 * _FEATURES)
    knots = []
    for column in data.y.T:
        values, first = np.unique(column, return_index=True)
        knots.append(np.array([values, mid_ranks(column, weights)[first]]))
    n_classes = 0 if data.classes is None else int(data.classes.max()) + 1
    response = ResponseMap(np.empty((0, 0)), n_classes, tuple(knots))
    points = [response.rank_points(data, width) for width in RANK_WIDTHS]
    response = replace(response, centres=tuple(z[choose_landmarks(z, 3e-3, 32)] for z in points))
    _, tempered, *bumps = response.raw(data)
    spreads = standard_deviations(tempered, weights) + 1e-100
    blocks = [np.zeros((q, 0)), np.diag(1 / (spreads * np.sqrt(q)))]
    for values, centres in zip(bumps, response.centres, strict=True):
        root = inverse_root(gaussian_gram(centres, centres)).T
        blocks.append(0.7 * root / np.sqrt(covariance(values @ root, weights).trace() + 1e-100))
    mixing = np.zeros(np.sum([block.shape for block in blocks], axis=0))
    row = column = 0
    for block in blocks:
        mixing[row : row + block.shape[0], column : column + block.shape[1]] = block
        row, column = row + block.shape[0], column + block.shape[1]
    # Among nearly as many features as rows, some combination fits any direction.
    count = min(_FEATURES + q - 1, max(int(data.size) // _ROWS_PER_FEATURE, q + 1))
    return principal_features(replace(response, mixing=mixing / np.sqrt(2)), data, count)


def linear_response(broad: ResponseMap, data: Observations) -> ResponseMap:
    """The linear kernel on the standardised response: only its mean is modelled."""
    plain = replace(broad, mixing=np.eye(data.y.shape[1]), centres=())
    spreads = standard_deviations(plain(data), data.weights) + 1e-100
    return plain.mixed(np.diag(1 / spreads))


def gaussian_response(
    data: Observations, widths: Floats, tolerance: float, max_rank: int
) -> Floats:
    """A factor of the Gaussian kernel on y, times the delta kernel on any classes."""
    refuse_beyond_memory(
        "The Gaussian response kernel",
        len(data) * min(len(data), max_rank),
        "Leave response_bandwidth at 'auto'.",
    )
    points = data.y / widths

    def column(pivot: int) -> Floats:
        values = np.exp(-((points - points[pivot]) ** 2).sum(axis=1))
        return values if data.classes is None else values * (data.classes == data.classes[pivot])

    return incomplete_cholesky(column, np.ones(len(data)), tolerance, max_rank)[0]


def _signal_to_noise(ridge: Ridge, features: Floats) -> tuple[Floats, Floats]:
    """Combinations of the features, best predicted first, with their explained over residual
    variance. Each has a leave-one-out residual variance of about 1."""
    shares = (ridge.weights / ridge.weights.sum())[:, None]
    residuals = ridge.held_out_residuals(features)
    total, noise = features.T @ (shares * features), residuals.T @ (shares * residuals)
    root = inverse_root(noise + (_FEATURE_RIDGE * total.trace() + 1e-100) * np.eye(len(total)))
    ratios, turn = np.linalg.eigh(root @ (total - noise) @ root.T)
    return ratios[::-1], root.T @ turn[:, ::-1]


def predictability(ridge: Ridge, features: Floats) -> float:
    """Twice the information per row that the regression has about the features."""
    return float(np.log1p(_signal_to_noise(ridge, features)[0].clip(0)).sum())


def information(ridge: Ridge, features: Floats) -> float:
    """Twice the leave-one-out log likelihood gain on the best predicted combination."""
    best = _signal_to_noise(ridge, features)[0][0]
    return float(ridge.weights.sum() * np.log1p(max(best, 0)))


def predictable_mixing(ridge: Ridge, features: Floats) -> Floats:
    """Whiten the features by their noise, and shrink those that are hardly predicted."""
    ratios, combinations = _signal_to_noise(ridge, features)
    ratios = np.maximum(ratios, 1e-4)
    trust = ratios / (ratios + 2 * ridge.degrees_of_freedom / ridge.weights.sum())
    return (combinations * np.sqrt(trust / trust[0]))[:, trust > 0.01 * trust[0]]
