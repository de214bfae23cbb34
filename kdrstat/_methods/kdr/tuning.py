"""The choice of both kernels, the regularization and the start, from the data."""

from dataclasses import dataclass, field, replace

import numpy as np

from kdrstat._methods.kdr.minimize import Minimum, maximize_evidence
from kdrstat._methods.kdr.objectives import residual_rows
from kdrstat._methods.kdr.regression import Projection, Regression
from kdrstat._methods.kdr.response import (
    ResponseMap,
    linear_response,
    predictable_mixing,
)
from kdrstat._methods.kdr.sandwich import total_variance
from kdrstat._methods.records import Observations
from kdrstat._numerics.subspace import orthonormal

_ROUNDS = 3
# The richer kernel's variance is estimated with optimism, so it has to win by this factor.
_LINEAR_ALLOWANCE = 1.4
_GAIN_PER_LOADING = 1.5
_IDLE_WIDTH = 15.0


@dataclass
class Tuner:
    """The state of the search. Each step improves one part of it and leaves a trace in `path`."""

    data: Observations
    regression: Regression
    response: ResponseMap
    projection: Projection
    regularization: float | None = None  # the user's own
    free_widths: bool = True
    mean_only: bool = False
    path: list[tuple[str, Projection]] = field(default_factory=list)

    def started_at(self, start: Projection) -> "Tuner":
        if self.regularization is not None:
            start = start._replace(regularization=self.regularization)
        return replace(self, projection=start, path=[("start", start)])

    def move_to(self, stage: str, projection: Projection) -> None:
        self.projection = projection
        self.path.append((stage, projection))

    def _maximum(self, start: Projection) -> Minimum:
        return maximize_evidence(
            self.regression, start, widths=self.free_widths, regularization=self.regularization is None
        )

    def _fit_kernel(self, stage: str) -> Minimum:
        best = self._maximum(self.projection)
        self.move_to(stage, best.projection)
        return best

    def _use(self, response: ResponseMap) -> None:
        self.response = response
        self.regression = replace(self.regression, targets=response.targets(self.data))

    def tune(self) -> Minimum:
        """Fit the kernel on the predictors and, for a numeric response, the one on y."""
        if not self.response.knots:
            self._fit_kernel("tune")
            return self._fit_kernel("tune")
        broad, features = self.response, self.regression.targets
        ridge = self.regression.ridge(self.projection)
        for _ in range(_ROUNDS):
            mixing = predictable_mixing(ridge, features)
            self.response = broad.mixed(mixing)
            self.regression = replace(self.regression, targets=features @ mixing)
            best = self._fit_kernel("tune")
            ridge = best.ridge
        if self.data.classes is None and self._mean_suffices(linear := self._linear(broad, best)):
            self._use(linear)
            self.mean_only = True
            return self._fit_kernel("mean only")
        return best

    def _linear(self, broad: ResponseMap, best: Minimum) -> ResponseMap:
        linear = linear_response(broad, self.data)
        if self.data.y.shape[1] == 1:
            return linear
        return linear.mixed(predictable_mixing(best.ridge, linear.targets(self.data)))

    def _mean_suffices(self, linear: ResponseMap) -> bool:
        """Whether the mean alone locates the subspace as precisely as the richer kernel."""
        on_mean = replace(self.regression, targets=linear.targets(self.data))
        richer = total_variance(self.regression, self.projection)
        return total_variance(on_mean, self.projection) < _LINEAR_ALLOWANCE * richer

    def _gain(self, larger: Minimum, smaller: Minimum | None) -> float:
        """The rise in the log marginal likelihood that the larger fit's last axis brings."""
        rows = residual_rows(self.regression, len(larger.projection.widths))
        value, complexity = self.regression.variation, 0.0
        if smaller is not None:
            value, complexity = smaller.ridge.value, smaller.ridge.complexity
        return (rows * np.log(value / larger.ridge.value) + complexity - larger.ridge.complexity) / 2

    def calm_idle_axes(self, best: Minimum) -> int:
        """Widen the axes that gain no more than noise would, and count the others.

        A narrow kernel along such an axis would fit this sample's accidents, and take the
        other axes with it.
        """
        (p, d), full = self.projection.axes.shape, self.projection
        while (kept := len(best.projection.widths)) > 0:
            axes, widths, regularization = best.projection
            fewer = Projection(axes[:, :-1], widths[:-1], regularization)
            smaller = self._maximum(fewer) if kept > 1 else None
            if self._gain(best, smaller) >= _GAIN_PER_LOADING * (p - kept + 2):
                break
            if smaller is None:
                kept = 0
                break
            best = smaller
        axes, widths, regularization = best.projection
        if len(widths) < d:
            calmed = Projection(
                orthonormal(np.hstack([axes, full.axes[:, len(widths) :]])),
                np.append(widths, np.maximum(full.widths[len(widths) :], _IDLE_WIDTH)),
                regularization,
            )
            self.move_to("widen idle axes", calmed)
        return kept
