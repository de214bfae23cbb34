"""The choice of both kernels, the regularization and the start, from the data."""

from dataclasses import dataclass, field, replace

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import mean
from kdrstat._numerics.subspace import orthonormal
from kdrstat._numerics.whitening import Affine, whitening
from kdrstat._sample.features import FeatureMap
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.linearization import total_variance
from kdrstat._smoothing.minimize import Minimum, maximize_likelihood
from kdrstat._smoothing.model import KernelModel
from kdrstat._smoothing.objectives import residual_rows
from kdrstat._smoothing.predictability import predictable_mixing
from kdrstat._smoothing.regression import (
    WIDE,
    KernelParameters,
    Regression,
    group_coordinates,
    isotropic,
    with_noise_floor,
)
from kdrstat.exceptions import KdrstatError

TUNING_ROWS = 2000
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
    response: FeatureMap
    kernel: KernelParameters
    regularization: float | None = None  # the user's own
    free_widths: bool = True
    mean_only: bool = False
    supported: int = 0
    path: list[tuple[str, KernelParameters]] = field(default_factory=list)

    def started_at(self, start: KernelParameters) -> "Tuner":
        if self.regularization is not None:
            start = start._replace(regularization=self.regularization)
        return replace(self, kernel=start, supported=len(start.widths), path=[("start", start)])

    def move_to(self, stage: str, kernel: KernelParameters) -> None:
        self.kernel = kernel
        self.path.append((stage, kernel))

    def _maximum(self, start: KernelParameters) -> Minimum:
        return maximize_likelihood(
            self.regression,
            start,
            widths=self.free_widths,
            regularization=self.regularization is None,
        )

    def _fit_kernel(self, stage: str) -> Minimum:
        best = self._maximum(self.kernel)
        self.move_to(stage, best.kernel)
        return best

    def _learn_response(self) -> Minimum:
        """Reweight the broad features and refit the kernel on the predictors, in turn."""
        broad, features = self.response, self.regression.targets
        ridge = self.regression.ridge(self.kernel)
        for _ in range(_ROUNDS if broad.is_learned else _ROUNDS - 1):
            if broad.is_learned:
                mixing = predictable_mixing(ridge, features)
                self.response = broad.mixed(mixing)
                self.regression = replace(self.regression, targets=features @ mixing)
            best = self._fit_kernel("tune")
            ridge = best.ridge
        return best

    def _switch_to_mean(self, core: Minimum) -> bool:
        """Use a linear kernel, if it locates the supported axes as precisely as the rich one."""
        rows = self.data.response, self.data.weights
        if (linear := self.data.response.mean_features(self.data.weights)) is None:
            return False
        if len(linear.mixing) > 1:
            linear = linear.mixed(predictable_mixing(core.ridge, linear.targets(*rows)))
        on_mean = replace(self.regression, targets=linear.targets(*rows))
        richer = total_variance(self.regression, core.kernel, learned=True)
        if total_variance(on_mean, core.kernel, learned=False) < _LINEAR_ALLOWANCE * richer:
            self.response, self.regression, self.mean_only = linear, on_mean, True
        return self.mean_only

    def tune(self) -> Minimum:
        """Fit whatever is free, and give the fit on the supported axes alone."""
        core = self._supported_part(self._learn_response())
        if self._switch_to_mean(core):
            core = self._supported_part(self._fit_kernel("mean only"))
        kept, full = len(core.kernel.widths), self.kernel
        if kept < len(full.widths):
            # A narrow kernel on an idle axis would fit noise, and drag the other axes along.
            idle = max(_IDLE_WIDTH, 3 * core.kernel.widths.max())
            calmed = core.kernel._replace(
                axes=orthonormal(np.hstack([core.kernel.axes, full.axes[:, kept:]])),
                widths=np.append(core.kernel.widths, np.maximum(full.widths[kept:], idle)),
            )
            self.move_to("widen idle axes", calmed)
        return core

    def _gain(self, larger: Minimum, smaller: Minimum | None) -> float:
        """The rise in the log marginal likelihood that the larger fit's last axis brings."""
        rows = residual_rows(self.regression, len(larger.kernel.widths))
        value, complexity = self.regression.variation, 0.0
        if smaller is not None:
            value, complexity = smaller.ridge.value, smaller.ridge.complexity
        return (
            rows * np.log(value / larger.ridge.value) + complexity - larger.ridge.complexity
        ) / 2

    def _supported_part(self, best: Minimum) -> Minimum:
        """Drop the widest axis while it gains no more than noise would; one always stays."""
        p, self.supported = best.kernel.axes.shape
        while self.free_widths and self.supported:
            smaller = self._maximum(best.kernel.without_last_axis()) if self.supported > 1 else None
            learning = _GAIN_OF_LEARNING * (smaller is None and self.response.is_learned)
            if self._gain(best, smaller) >= _GAIN_PER_LOADING * (p - self.supported + 2) + learning:
                break
            best, self.supported = smaller or best, self.supported - 1
        return best


def first_regression(
    part: Observations, d: int, solver: str
) -> tuple[Regression, FeatureMap, Affine, float]:
    """The broad response features on whitened predictors, and the whitening's shrinkage."""
    # Few rows per predictor make the faint principal components unreliable.
    shrinkage = min(1.0, 3 * part.x.shape[1] / part.size)
    scaling = whitening(part.x, part.weights, shrinkage)
    if scaling.matrix.shape[1] < d:
        raise KdrstatError(
            f"The predictors vary in only {scaling.matrix.shape[1]} directions on these rows, "
            f"too few for d={d}. Lower d or add rows."
        )
    response = part.response.broad_features(part.weights)
    regression = Regression(
        scaling(part.x),
        response.targets(part.response, part.weights),
        part.design,
        group_coordinates(part),
        solver,
    )
    if (
        not np.abs(regression.targets).max()
        > 1e-9 * np.abs(response.factor(part.response.take([0]))).max()
    ):
        raise KdrstatError(
            "The response kernel sees no difference between these rows. Use a narrower "
            "response kernel, or more rows on which the response varies."
        )
    return with_noise_floor(regression, part), response, scaling, shrinkage


def tuned_model(data: Observations, tuner: Tuner, scaling: Affine) -> KernelModel:
    """The tuner's kernels, carried from its subsample to all the rows."""
    kernel = tuner.kernel
    if tuner.regularization is None:
        # Beyond the tuning rows it falls as n^(-1/2), the edge of what the theory covers.
        ratio = tuner.data.size / data.size
        kernel = kernel._replace(regularization=kernel.regularization * ratio**0.5)
    response = data.response.fixed_features() or tuner.response
    return KernelModel(scaling, kernel, response, tuner.supported)


def smoother_on_scores(data: Observations, basis: Floats) -> KernelModel:
    """The kernels that suit the scores of any method's directions."""
    scores, d = Affine(mean(data.x, data.weights), basis), basis.shape[1]
    part = data.tuning_sample(TUNING_ROWS)
    part = replace(part, x=scores(part.x))
    regression, broad, scaling, _ = first_regression(part, d, "auto")
    start = isotropic(regression, np.eye(d), WIDE)
    tuner = Tuner(part, regression, broad, start).started_at(start)
    tuner.tune()
    return tuned_model(data, tuner, Affine(scores.centre, basis @ scaling.matrix))
