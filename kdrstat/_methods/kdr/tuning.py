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
# The variances are noisy estimates, so the richer kernel has to win by this factor.
_LINEAR_ALLOWANCE = 1.4
_GAIN_PER_LOADING = 1.5
_GAIN_OF_LEARNING = 6.0  # that a learned response kernel finds along a first axis of noise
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
    supported: int = 0
    path: list[tuple[str, Projection]] = field(default_factory=list)

    def started_at(self, start: Projection) -> "Tuner":
        if self.regularization is not None:
            start = start._replace(regularization=self.regularization)
        return replace(self, projection=start, supported=len(start.widths), path=[("start", start)])

    def move_to(self, stage: str, projection: Projection) -> None:
        self.projection = projection
        self.path.append((stage, projection))

    def _maximum(self, start: Projection) -> Minimum:
        return maximize_evidence(
            self.regression,
            start,
            widths=self.free_widths,
            regularization=self.regularization is None,
        )

    def _fit_kernel(self, stage: str) -> Minimum:
        best = self._maximum(self.projection)
        self.move_to(stage, best.projection)
        return best

    def _learn_response(self) -> Minimum:
        """Reweight the broad features and refit the kernel on the predictors, in turn."""
        broad, features = self.response, self.regression.targets
        ridge = self.regression.ridge(self.projection)
        for _ in range(_ROUNDS if broad.knots else _ROUNDS - 1):
            if broad.knots:
                mixing = predictable_mixing(ridge, features)
                self.response = broad.mixed(mixing)
                self.regression = replace(self.regression, targets=features @ mixing)
            best = self._fit_kernel("tune")
            ridge = best.ridge
        return best

    def _switch_to_mean(self, broad: ResponseMap, core: Minimum) -> bool:
        """Use a linear kernel, if it locates the supported axes as precisely as the rich one."""
        if not broad.knots or self.data.classes is not None:
            return False
        linear = linear_response(broad, self.data)
        if self.data.y.shape[1] > 1:
            linear = linear.mixed(predictable_mixing(core.ridge, linear.targets(self.data)))
        on_mean = replace(self.regression, targets=linear.targets(self.data))
        richer = total_variance(self.regression, core.projection, learned=True)
        if total_variance(on_mean, core.projection, learned=False) < _LINEAR_ALLOWANCE * richer:
            self.response, self.regression, self.mean_only = linear, on_mean, True
        return self.mean_only

    def tune(self) -> Minimum:
        """Fit whatever is free, and give the fit on the supported axes alone."""
        broad = self.response
        core = self._supported_part(self._learn_response())
        if self._switch_to_mean(broad, core):
            core = self._supported_part(self._fit_kernel("mean only"))
        kept, full = len(core.projection.widths), self.projection
        if kept < len(full.widths):
            # A narrow kernel on an idle axis would fit noise, and drag the other axes along.
            idle = max(_IDLE_WIDTH, 3 * core.projection.widths.max())
            calmed = core.projection._replace(
                axes=orthonormal(np.hstack([core.projection.axes, full.axes[:, kept:]])),
                widths=np.append(core.projection.widths, np.maximum(full.widths[kept:], idle)),
            )
            self.move_to("widen idle axes", calmed)
        return core

    def _gain(self, larger: Minimum, smaller: Minimum | None) -> float:
        """The rise in the log marginal likelihood that the larger fit's last axis brings."""
        rows = residual_rows(self.regression, len(larger.projection.widths))
        value, complexity = self.regression.variation, 0.0
        if smaller is not None:
            value, complexity = smaller.ridge.value, smaller.ridge.complexity
        return (
            rows * np.log(value / larger.ridge.value) + complexity - larger.ridge.complexity
        ) / 2

    def _supported_part(self, best: Minimum) -> Minimum:
        """Drop the widest axis while it gains no more than noise would; one always stays."""
        p, self.supported = best.projection.axes.shape
        while self.free_widths and self.supported:
            smaller = (
                self._maximum(best.projection.without_last_axis()) if self.supported > 1 else None
            )
            learning = _GAIN_OF_LEARNING * (smaller is None and self.response.is_rich)
            if self._gain(best, smaller) >= _GAIN_PER_LOADING * (p - self.supported + 2) + learning:
                break
            best, self.supported = smaller or best, self.supported - 1
        return best
