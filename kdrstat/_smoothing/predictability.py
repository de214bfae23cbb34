"""How well a regression predicts each combination of the response's features."""

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.ridge import Ridge, inverse_root
from kdrstat._sample.observations import Observations

# Keeps a feature without noise, such as a class that is never mistaken, from taking all the weight.
_FEATURE_RIDGE = 0.01


def broad_targets(data: Observations) -> Floats:
    return data.response.broad_features(data.weights).targets(data.response, data.weights)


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


def predictable_mixing(ridge: Ridge, features: Floats) -> Floats:
    """Whiten the features by their noise, and shrink those that are hardly predicted."""
    ratios, combinations = _signal_to_noise(ridge, features)
    ratios = np.maximum(ratios, 1e-4)
    shrinkage = ratios / (ratios + 2 * ridge.degrees_of_freedom / ridge.weights.sum())
    return (combinations * np.sqrt(shrinkage / shrinkage[0]))[:, shrinkage > 0.01 * shrinkage[0]]
