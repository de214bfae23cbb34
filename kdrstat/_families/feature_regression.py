"""Least squares on features of the response, which is KDR's own contrast."""

from dataclasses import dataclass, replace

import numpy as np

from kdrstat._data.observations import Observations, Predictors
from kdrstat._data.response_kernels import FeatureMap, Values
from kdrstat._families.family import Family, Forecast
from kdrstat._families.outcomes import Observed, Outcomes
from kdrstat._families.student import Squares
from kdrstat._families.tested_outcomes import feature_outcomes
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred, mean
from kdrstat._numerics.ridge import inverse_root
from kdrstat._smoothing.kernel_regression import Regression
from kdrstat._smoothing.likelihood import Rows
from kdrstat._smoothing.link import Link, ScoredRows
from kdrstat.exceptions import KdrstatError

# Keeps a feature without noise from taking all the weight.
_FEATURE_RIDGE = 0.01


def signal_to_noise(regression: Regression, features: Floats) -> tuple[Floats, Floats]:
    """Ratios of explained to residual variance (r,), and the features' combinations (r, r).

    They solve (total - noise) v = ratio * noise v, with a small ridge on the noise on the right.
    The best predicted comes first, and each has a residual variance of about 1.
    """
    shares = regression.weights / regression.weights.sum()
    features, residuals = centred(features, shares[:, 0]), regression.residualize(features)
    residuals /= np.sqrt(1 - regression.leverages)
    total, noise = features.T @ (shares * features), residuals.T @ (shares * residuals)
    root = inverse_root(noise + (_FEATURE_RIDGE * total.trace() + 1e-100) * np.eye(len(total)))
    ratios, eigenvectors = np.linalg.eigh(root @ (total - noise) @ root.T)
    return ratios[::-1], root.T @ eigenvectors[:, ::-1]


@dataclass(frozen=True)
class FeatureFamily(Squares, Family):
    kernel: FeatureMap
    learns: bool = False
    mixing: Floats | None = None  # of the kernel's features, once it is learned

    stored_as = "features"

    @classmethod
    def of(cls, data: Observations) -> "FeatureFamily":
        """The family with features broad enough to show every aspect of the distribution."""
        fixed = data.response.fixed_features()
        return cls(fixed) if fixed else cls(data.response.broad_features(data.weights), True)

    @property
    def name(self) -> str:
        return self.kernel.name

    def rows(self, data: Observations, groups: Floats | None = None) -> Rows:
        return Rows.of(data, self.kernel.factor(data.response), groups)

    def targets(self, y: Floats) -> Floats:
        return y if self.mixing is None else y @ self.mixing

    def contrast_targets(self, y: Floats) -> Floats:
        return self.targets(y)

    def outcomes(self, scored: ScoredRows) -> Observed:
        is_mean_alone = isinstance(self.kernel.basis, Values) and scored.scores.shape[1] == 1
        return feature_outcomes(scored, not is_mean_alone)

    def learned(self, rows: Rows, regression: Regression) -> "FeatureFamily":
        """Whiten the features by their noise, as in GLS, and shrink the poorly predicted ones."""
        if not self.learns:
            return self
        ratios, combinations = signal_to_noise(regression, rows.y)
        ratios, freedom = np.maximum(ratios, 1e-4), regression.degrees_of_freedom[1:].sum()
        shrinkage = ratios / (ratios + 2 * freedom / regression.weights.sum())
        shrinkage /= shrinkage[0]
        return replace(self, mixing=(combinations * np.sqrt(shrinkage))[:, shrinkage > 0.01])

    @property
    def n_learned(self) -> int:
        return 0 if self.mixing is None else len(self.mixing)

    def simpler(self, data: Observations) -> "FeatureFamily | None":
        """The numbers themselves, which are efficient under additive normal errors."""
        linear = data.response.mean_features(data.weights) if self.learns else None
        return FeatureFamily(linear, len(linear.mixing) > 1) if linear else None


@dataclass(frozen=True)
class FeatureForecast(Forecast):
    """The forecast of a response that is known only through its kernel."""

    link: Link
    noise: float

    stored_as = "feature forecast"

    @classmethod
    def fitted(cls, scored: ScoredRows) -> "FeatureForecast":
        rows = Rows.of(scored.data, scored.data.response.values, scored.groups)
        found = scored.smooth(rows, Squares())
        noise = mean(((rows.y - found.left_out) ** 2).sum(axis=1), rows.weights)
        return cls(scored.link(found.surface), float(noise) + 1e-100)

    def fitted_values(self, new: Predictors) -> Floats:
        return self.link(new)

    def residuals(self, data: Observations) -> Floats:
        return data.response.values - self.link(data.predictors)

    def outcomes(self, data: Observations, times: Floats | None = None) -> Outcomes:
        raise KdrstatError(
            "A response known only through its kernel has no mean, and so no effects. "
            "Use importance(), or fit the response itself."
        )

    def losses(self, data: Observations, held: np.ndarray) -> Floats:
        squares = (self.residuals(data.take(held)) ** 2).sum(axis=1)
        return (squares / self.noise + np.log(self.noise)) / 2
