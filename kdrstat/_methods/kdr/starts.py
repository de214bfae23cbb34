"""Cheap first guesses at the subspace, since the contrast has many local minima."""

from dataclasses import replace

import numpy as np

from kdrstat._numerics.arrays import Floats, evenly_spaced
from kdrstat._numerics.moments import centred
from kdrstat._numerics.subspace import leading_eigenvectors
from kdrstat._smoothing.minimize import Minimum, minimize_contrast
from kdrstat._smoothing.predictability import predictability
from kdrstat._smoothing.regression import WIDE, KernelParameters, Regression, isotropic

NARROW = 0.8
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
        slopes = regression.solve(matrix, penalty / regression.size, landmarks).slopes()
        flat = (slopes[:, :, :p] * np.sqrt(regression.weights)[:, None, None]).reshape(-1, p)
        strengths, axes = np.linalg.eigh(matrix @ (flat.T @ flat) @ matrix.T)
        matrix = axes * (strengths.clip(0) / (strengths[-1] + 1e-100) + 1e-4) ** focus
    return axes[:, ::-1][:, :d]


class Search:
    """Starts for one regression, whose x has uncorrelated columns of shrunken variance."""

    def __init__(self, regression: Regression, d: int, shrinkage: float) -> None:
        self.d, self.features = d, regression.targets
        shares = regression.weights / regression.size
        self.stretch = (shares @ regression.x**2 + shrinkage**2) ** -0.5
        variances = shares @ regression.targets**2
        # Faint features of the response may be the predictable ones, so they are evened out.
        evening = variances + 0.05 * variances.sum()
        even = regression.targets / np.sqrt(evening * (variances / evening).sum())
        self.regression = replace(regression, targets=even, precision=0.03)
        self.white = replace(self.regression, x=regression.x * self.stretch)

    def _start(self, basis: Floats, width: float) -> KernelParameters:
        return isotropic(self.regression, basis * self.stretch[:, None], width)

    def _polished(self, start: KernelParameters) -> tuple[float, KernelParameters]:
        end = minimize_contrast(self.regression, start, tolerance=0.3, max_steps=6)
        return predictability(end.ridge, self.features), end.kernel

    def _thinned(self, n_rows: int) -> Regression:
        part = self.white.subsample(max(n_rows, 20 * self.white.x.shape[1]))
        return replace(part, targets=part.targets[:, :4])

    def smooth_starts(self) -> list[KernelParameters]:
        """Up to two distinct starts after a short descent, the more promising first."""
        white, d = self.white, self.d
        if d == white.x.shape[1]:
            return [self._start(np.eye(d), WIDE)]
        bases = moment_bases(white.x, white.targets, white.weights, d)
        bases.append(gradient_basis(self._thinned(500), d, 1.5, 0.3, 0.5, 80, rounds=3))
        guesses = _distinct([self._start(basis, WIDE) for basis in bases], 0.2)
        guesses.sort(key=lambda guess: self.regression.ridge(guess).value)
        ends = [self._polished(guess) for guess in _distinct(guesses, 0.5)[:2]]
        return [kernel for _, kernel in sorted(ends, key=lambda end: -end[0])]

    def narrow_start(self, rival: Minimum) -> KernelParameters | None:
        """A start from a narrow kernel, if it finds ripples that the rival's axes clearly miss."""
        d, p, width = self.d, self.white.x.shape[1], NARROW * self.d**0.5
        basis = gradient_basis(self._thinned(1000), d, 0.6, 1.0, 1.0, 200, rounds=5)
        merit, kernel = self._polished(self._start(basis, width))
        narrowed = self.regression.ridge(isotropic(self.regression, rival.kernel.axes, width))
        to_beat = max(predictability(ridge, self.features) for ridge in (rival.ridge, narrowed))
        noise_fitted = 4 * d * p / self.regression.size
        return kernel if merit - noise_fitted > to_beat else None


def _distinct(starts: list[KernelParameters], gap: float) -> list[KernelParameters]:
    kept: list[KernelParameters] = []
    for start in starts:
        overlaps = (np.sum((start.axes.T @ other.axes) ** 2) for other in kept)
        if all(2 * (len(start.widths) - overlap) > gap**2 for overlap in overlaps):
            kept.append(start)
    return kept
