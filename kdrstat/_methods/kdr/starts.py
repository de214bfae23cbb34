"""Cheap first guesses at the subspace, since the contrast has many local minima."""

from dataclasses import replace

import numpy as np

from kdrstat._numerics.arrays import Floats, evenly_spaced
from kdrstat._numerics.moments import centred, mean
from kdrstat._numerics.subspace import leading_eigenvectors, orthonormal
from kdrstat._smoothing.predictability import predictability
from kdrstat._smoothing.regression import PENALTY, WIDE, KernelParameters, Regression
from kdrstat._smoothing.tuning import Fixed, Tuner

# Calibrated on benchmarks/ablation.py.
NARROW, N_POLISHED = 0.8, 2
_EVENING, _ROWS_PER_COMPONENT = 0.05, 3
_MOST_MOMENT_TARGETS = 12


def moment_bases(x: Floats, targets: Floats, weights: Floats, d: int) -> list[Floats]:
    """From the first and second inverse moments of whitened x, alone and together."""
    shares, p = weights / weights.sum(), x.shape[1]
    linear = x.T @ (targets * shares[:, None])
    first, second = linear @ linear.T, np.zeros((p, p))
    # Far rows are drawn in, or heavy tails would decide the second moments.
    radii = np.sqrt(np.einsum("ij,ij->i", x, x))
    near = centred(x / np.maximum(1, radii / (radii.mean() + 1e-12))[:, None], weights)
    near /= np.sqrt(shares @ (near**2).mean(axis=1))
    for residual in (targets - x @ linear).T[:_MOST_MOMENT_TARGETS] * shares:
        hessian = near.T @ (near * residual[:, None])
        hessian.flat[:: p + 1] -= hessian.trace() / p
        second += hessian @ hessian
    bases = [leading_eigenvectors(m, d) for m in (first + second / 2, second, first + second / 1e3)]
    if d > 1:
        trend = bases[-1][:, :1]
        rest = np.eye(p) - trend @ trend.T
        bases.append(np.hstack([trend, leading_eigenvectors(rest @ second @ rest, d - 1)]))
    return bases


def gradient_basis(
    regression: Regression,
    d: int,
    width: float,
    penalty: float,
    focus: float,
    n_landmarks: int,
    rounds: int,
) -> Floats:
    """Along the slopes of a regression on all of x, whose kernel is refocused on them in turn."""
    n, p = regression.x.shape
    landmarks, matrix = evenly_spaced(n, n_landmarks), np.eye(p)
    for _ in range(rounds):
        matrix = matrix / (np.linalg.norm(matrix) * width)
        points = regression.points(matrix)
        slopes = regression.solve(points, penalty / regression.size, landmarks).slopes()
        flat = (slopes[:, :, :p] * np.sqrt(regression.weights)[:, None, None]).reshape(-1, p)
        strengths, axes = np.linalg.eigh(matrix @ (flat.T @ flat) @ matrix.T)
        matrix = axes * (strengths.clip(0) / (strengths[-1] + 1e-100) + 1e-4) ** focus
    return axes[:, ::-1][:, :d]


class Search:
    """Starts for a tuner, whose predictors are whitened."""

    def __init__(self, tuner: Tuner) -> None:
        regression = tuner.regression
        self.d, self.features = len(tuner.kernel.widths), regression.targets
        variances = mean(regression.targets**2, regression.weights)
        # Faint features of the response may be the predictable ones, so they are evened out.
        evening = variances + _EVENING * variances.sum()
        even = regression.targets / np.sqrt(evening * (variances / evening).sum())
        self.regression = replace(regression, targets=even, precision=0.03)
        self.tuner = replace(tuner, regression=self.regression, fixed=Fixed())
        # With few rows for each predictor, the moments of faint components are mostly noise.
        ridge = min(1.0, _ROWS_PER_COMPONENT * tuner.data.x.shape[1] / regression.size)
        damped = 1 / (1 - ridge + ridge * regression.squared_lengths)
        self.stretch = np.sqrt(damped / (damped + ridge**2))
        self.white = replace(self.regression, x=regression.x * self.stretch)

    def _start(self, basis: Floats, width: float) -> KernelParameters:
        axes = orthonormal(basis * self.stretch[:, None])
        return KernelParameters(axes, np.full(self.d, width), PENALTY / self.regression.size)

    def _merit(self, tuner: Tuner, kernel: KernelParameters | None = None) -> float:
        regression, own = tuner.on_scores()
        return predictability(regression.ridge(kernel or own), self.features)

    def _polished(self, start: KernelParameters) -> tuple[float, Tuner]:
        tuner = self.tuner.started_at(start)
        tuner.turn_axes(max_steps=6, tolerance=0.3)
        return self._merit(tuner), tuner

    def _thinned(self, n_rows: int) -> Regression:
        part = self.white.subsample(max(n_rows, 20 * self.white.x.shape[1]))
        return replace(part, targets=part.targets[:, :4])

    def smooth_starts(self) -> list[Tuner]:
        """Up to two distinct starts after a short descent, the more promising first."""
        white, d = self.white, self.d
        if d == white.x.shape[1]:
            return [self.tuner.started_at(self._start(np.eye(d), WIDE))]
        null = white.on_covariates()
        targets = null.residualize(white.targets) if null else white.targets
        bases = moment_bases(white.x, targets, white.weights, d)
        bases.append(gradient_basis(self._thinned(500), d, 1.5, 0.3, 0.5, 80, rounds=3))
        guesses = _distinct([self._start(basis, WIDE) for basis in bases], 0.2)
        guesses.sort(key=lambda guess: self.regression.ridge(guess).value)
        ends = [self._polished(guess) for guess in _distinct(guesses, 0.5)[:N_POLISHED]]
        return [tuner for _, tuner in sorted(ends, key=lambda end: -end[0])]

    def narrow_start(self, rival: Tuner) -> Tuner | None:
        """A start from a narrow kernel, if it finds ripples that the rival's axes clearly miss."""
        d, width = self.d, NARROW * self.d**0.5
        basis = gradient_basis(self._thinned(1000), d, 0.6, 1.0, 1.0, 200, rounds=5)
        merit, found = self._polished(self._start(basis, width))
        narrowed = found.kernel._replace(axes=np.eye(d))
        to_beat = max(self._merit(rival), self._merit(rival, narrowed))
        noise_fitted = 2 * (found.n_loadings + d**2) / self.regression.size
        return found if merit - noise_fitted > to_beat else None


def _distinct(starts: list[KernelParameters], gap: float) -> list[KernelParameters]:
    kept: list[KernelParameters] = []
    for start in starts:
        overlaps = (np.sum((start.axes.T @ other.axes) ** 2) for other in kept)
        if all(2 * (len(start.widths) - overlap) > gap**2 for overlap in overlaps):
            kept.append(start)
    return kept
