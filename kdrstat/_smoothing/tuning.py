"""The choice of both kernels, the regularization and the shrinkage, from a start.

Scores fit their own rows better than new ones, so the kernels are tuned on leave-one-out scores.
The constants are calibrated on benchmarks/ablation.py.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred, mean
from kdrstat._numerics.subspace import orthonormal
from kdrstat._numerics.whitening import Affine, principal_axes
from kdrstat._sample.features import FeatureMap
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.linearization import along_slopes, axis_slopes
from kdrstat._smoothing.minimize import Minimum, maximize_likelihood, penalised_step
from kdrstat._smoothing.model import KernelModel
from kdrstat._smoothing.predictability import predictability, predictable_mixing
from kdrstat._smoothing.regression import (
    PENALTY,
    WIDE,
    Covariates,
    KernelParameters,
    Regression,
    with_noise_floor,
)
from kdrstat.exceptions import KdrstatError

TUNING_ROWS = 2000
MOST_ROUNDS, _STEPS_PER_ROUND = 7, 5
# Tuning ends with a round that gains less log likelihood than this, and so much more per loading.
_SETTLED, _SETTLED_PER_LOADING = 0.5, 0.05
# The variances are noisy estimates, so the richer response kernel has to win by this factor.
LINEAR_ALLOWANCE, _MOST_INFLATION = 1.4, 5.0
# The log likelihood that an axis must gain: in any case, per loading, and as the first axis under
# a learned response kernel, which finds that much in noise.
LEAST_GAIN, GAIN_PER_LOADING, GAIN_OF_LEARNING = 3.0, 0.5, 6.0
UNINFORMATIVE_WIDTH = 15.0


@dataclass(frozen=True)
class Fixed:
    """What the user has taken out of the tuning."""

    widths: bool = False
    regularization: float | None = None
    shrinkage: float | None = None
    # A lasso's penalty on each standardised column, as a share of the regression's curvature.
    precisions: Floats | None = None


def _score_variance(regression: Regression, kernel: KernelParameters) -> float:
    """The sandwich variance of the axes, per inactive predictor that is independent of them."""
    ridge = regression.ridge(kernel)
    slopes = axis_slopes(ridge, kernel)
    curvature = np.tensordot(ridge.weights * (1 - ridge.leverages), slopes.mT @ slopes, 1)
    pulls = along_slopes(slopes, ridge.residualize(regression.targets))
    return float(regression.design.variances(pulls @ np.linalg.pinv(curvature)).sum())


@dataclass
class Tuner:
    """The state of the search. Each step improves one part of it and leaves a trace in `path`."""

    data: Observations
    regression: Regression
    response: FeatureMap
    kernel: KernelParameters
    scores: Floats  # of each row on the kernel's axes, as fitted without it
    fixed: Fixed = Fixed()
    n_loadings: float = 0.0
    supported: int = 0
    path: list[tuple[str, KernelParameters]] = field(default_factory=list)

    def started_at(self, start: KernelParameters) -> "Tuner":
        start = start._replace(regularization=self.fixed.regularization or start.regularization)
        scores, d = self.regression.x @ start.axes, len(start.widths)
        return replace(self, kernel=start, scores=scores, supported=d, path=[("start", start)])

    def on_scores(self) -> tuple[Regression, KernelParameters]:
        """The regression on the leave-one-out scores, and the present kernel in their terms."""
        return replace(
            self.regression, x=self.scores, loading_lengths=None
        ), self.kernel.on_scores()

    def turn_axes(self, max_steps: int = _STEPS_PER_ROUND, tolerance: float = 0.05) -> float:
        """Choose the shrinkage and descend the penalised contrast. Gives the gain."""
        if len(self.kernel.widths) == self.regression.x.shape[1]:
            self.scores = self.regression.x @ self.kernel.axes
            return 0.0
        step = penalised_step(
            self.regression, self.kernel, self.fixed.shrinkage, tolerance, max_steps
        )
        self.kernel, self.scores, self.n_loadings, gain = step
        return gain

    def _most_likely(self, start: KernelParameters) -> Minimum:
        free_regularization = self.fixed.regularization is None
        return maximize_likelihood(
            self.on_scores()[0], start, not self.fixed.widths, free_regularization
        )

    def _adopt(self, stage: str, on_scores: KernelParameters) -> None:
        axes, self.scores = self.kernel.axes @ on_scores.axes, self.scores @ on_scores.axes
        self.kernel = on_scores._replace(axes=axes, shrinkage=self.kernel.shrinkage)
        self.path.append((stage, self.kernel))

    def _alternate(self, stage: str, least_rounds: int) -> Minimum:
        """Fit the kernels and the axes in turn, and give the last kernel on the scores."""
        broad, features, settled = self.response, self.regression.targets, False
        for rounds in range(1, MOST_ROUNDS + 2):
            regression, kernel = self.on_scores()
            if broad.is_learned:
                mixing = predictable_mixing(regression.ridge(kernel), features)
                self.response = broad.mixed(mixing)
                self.regression = replace(self.regression, targets=features @ mixing)
            best = self._most_likely(kernel)
            if settled or rounds > MOST_ROUNDS:
                break
            self._adopt(stage, best.kernel)
            gain = self.turn_axes()
            settled = rounds >= least_rounds and (
                gain < _SETTLED + _SETTLED_PER_LOADING * self.n_loadings
            )
        return best

    def _switch_to_mean(self, core: Minimum) -> bool:
        """Use a linear kernel, if it locates the supported axes as precisely as the rich one."""
        rows = self.data.response, self.data.weights
        if (linear := self.data.response.mean_features(self.data.weights)) is None:
            return False
        if len(linear.mixing) > 1:
            linear = linear.mixed(predictable_mixing(core.ridge, linear.targets(*rows)))
        rich, targets = self.on_scores()[0], linear.targets(*rows)
        on_mean = _score_variance(replace(rich, targets=targets), core.kernel)
        # The variance is inverse to the gain, of which learning the kernel found some in noise.
        gain = rich.size * predictability(core.ridge, rich.targets) / 2
        inflation = 1 / max(1 - GAIN_OF_LEARNING / max(gain, 1), 1 / _MOST_INFLATION)
        if not 0 < on_mean < LINEAR_ALLOWANCE * inflation * _score_variance(rich, core.kernel):
            return False
        self.response, self.regression = linear, replace(self.regression, targets=targets)
        return True

    def _supported_part(self, best: Minimum) -> Minimum:
        """Drop the widest axis while it gains no more than noise would; one always stays."""
        self.supported = d = len(best.kernel.widths)
        while self.supported and not self.fixed.widths:
            needed = LEAST_GAIN + GAIN_PER_LOADING * self.n_loadings / d
            if self.supported > 1:
                smaller = self._most_likely(best.kernel.without_last_axis())
                value, complexity = smaller.ridge.value, smaller.ridge.complexity
            else:
                smaller, value, complexity = best, self.regression.variation, 0.0
                if null := self.on_scores()[0].on_covariates(best.kernel):
                    value, complexity = null.value, null.complexity
                needed += GAIN_OF_LEARNING if self.response.is_learned else 0
            fit = self.regression.size * np.log(value / best.ridge.value)
            if (fit + complexity - best.ridge.complexity) / 2 >= needed:
                break
            best, self.supported = smaller, self.supported - 1
        return best

    def tune(self) -> None:
        best = self._alternate("tune", least_rounds=2)
        core = self._supported_part(best)
        if self._switch_to_mean(core):
            best = self._alternate("mean only", least_rounds=1)
            core = self._supported_part(best)
        kept, full = len(core.kernel.widths), best.kernel
        if kept == len(full.widths):
            self._adopt(self.path[-1][0], full)
            return
        # A narrow kernel on an uninformative axis would fit noise, and drag the other axes along.
        wide = max(UNINFORMATIVE_WIDTH, 3 * core.kernel.widths.max())
        widened = core.kernel._replace(
            axes=orthonormal(np.hstack([core.kernel.axes, full.axes[:, kept:]])),
            widths=np.append(core.kernel.widths, np.maximum(full.widths[kept:], wide)),
        )
        self._adopt("widen axes", widened)
        self.turn_axes()

    def carried_to(self, data: Observations, scaling: Affine) -> KernelModel:
        """The kernels for all the rows, of which the tuner's are a subsample."""
        fixed = self.fixed.regularization, self.fixed.shrinkage
        kernel = self.kernel.carried(self.data.size / data.size, *fixed)
        response = data.response.fixed_features() or self.response
        lengths, lasso = self.regression.squared_lengths, self.regression.lasso
        return KernelModel(scaling, kernel, response, self.supported, lengths, lasso)


def first_tuner(part: Observations, d: int, solver: str, fixed: Fixed) -> tuple[Tuner, Affine]:
    """On the broad response features and the whitened principal components of the terms."""
    standardization = part.terms.standardization(part.x, part.weights)
    precisions = np.ones(part.x.shape[1]) if fixed.precisions is None else fixed.precisions
    typical = 1 / np.mean(1 / precisions)
    scales = np.sqrt(precisions / typical)
    variances, axes = principal_axes(standardization(part.x), part.weights, scales)
    if len(variances) < d:
        raise KdrstatError(
            f"The predictors vary in only {len(variances)} directions on these rows, "
            f"too few for d={d}. Lower d or add rows."
        )
    sphering = axes / np.sqrt(variances) / scales[:, None]
    scaling = Affine(standardization.centre, standardization.loadings(sphering))
    response = part.response.broad_features(part.weights)
    features = response.factor(part.response)
    targets = centred(features, part.weights)
    if not np.abs(targets).max() > 1e-9 * np.abs(features).max():
        raise KdrstatError(
            "The response kernel sees no difference between these rows. Use a narrower "
            "response kernel, or more rows on which the response varies."
        )
    regression = Regression(
        scaling(part.x),
        targets,
        part.design,
        Covariates.of(part),
        solver,
        loading_lengths=1 / variances,
        lasso=0.0 if fixed.precisions is None else float(typical),
    )
    regression, start = with_noise_floor(regression, part), np.eye(len(variances), d)
    kernel = KernelParameters(start, np.full(d, WIDE), PENALTY / part.size)
    return Tuner(part, regression, response, kernel, regression.x @ start, fixed), scaling


def smoother_on_scores(data: Observations, basis: Floats) -> KernelModel:
    """The kernels that suit the scores of any method's directions."""
    scores, part = Affine(mean(data.x, data.weights), basis), data.tuning_sample(TUNING_ROWS)
    tuner, scaling = first_tuner(
        part.with_predictors(scores(part.x)), basis.shape[1], "auto", Fixed()
    )
    tuner = tuner.started_at(tuner.kernel)
    tuner.tune()
    return tuner.carried_to(data, Affine(scores.centre, basis @ scaling.matrix))
