"""KDR on reweighted rows, with both kernels held: the step that a bootstrap repeats."""

from dataclasses import replace

import numpy as np

from kdrstat._methods.kdr.starts import moment_bases
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred
from kdrstat._numerics.subspace import orthonormal
from kdrstat._numerics.whitening import whitening
from kdrstat._sample.design import Draw
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.minimize import Minimum, minimize_contrast
from kdrstat._smoothing.model import KernelModel
from kdrstat._smoothing.regression import KernelParameters, Regression

STAGING_ROWS = 30_000


def by_importance(model: KernelModel, regression: Regression, end: Minimum) -> Floats:
    """A basis with uncorrelated scores, ordered by the mean squared slope along each."""
    kernel, d = end.kernel, len(end.kernel.widths)
    part = regression.subsample(STAGING_ROWS)
    ridge = end.ridge if part is regression else part.ridge(kernel)
    slopes = (ridge.slopes()[:, :, :d] * np.sqrt(ridge.weights)[:, None, None]).reshape(-1, d)
    scores = regression.x @ kernel.matrix
    mean = regression.weights @ scores / regression.size
    spread = scores.T @ (scores * regression.weights[:, None]) / regression.size - np.outer(
        mean, mean
    )
    root = np.linalg.cholesky(spread + 1e-14 * spread.trace() * np.eye(d))
    turn = np.linalg.eigh(root.T @ (slopes.T @ slopes) @ root)[1][:, ::-1]
    return model.scaling.matrix @ kernel.matrix @ np.linalg.solve(root.T, turn)


class Refit:
    """The kernels are not tuned again, since the repeated rows of a resample look noiseless."""

    def __init__(self, data: Observations, model: KernelModel, fixed_width: bool) -> None:
        # At a width that the user fixed no axis was found idle and started afresh, so the descent
        # has to follow flat valleys to their end.
        self.tolerance = 0.001 if fixed_width else 0.05
        self.model = model
        self.regression = replace(self.model.regression(data), precision=0.03)
        x = self.regression.x
        self.sphering = whitening(x, data.weights, min(1.0, x.shape[1] / len(x)) ** 2)

    def _starts(self, regression: Regression) -> tuple[KernelParameters, KernelParameters]:
        """One that keeps the fit's supported axes, and one from the resample's moments alone."""
        fitted, weights = self.model.kernel, regression.weights
        white = centred(self.sphering(regression.x), weights)
        basis = moment_bases(white, regression.targets, weights, len(fitted.widths))[0]
        fresh = orthonormal(self.sphering.matrix @ basis)
        # Turned within its span, so that each width meets the nearest axis.
        fresh = fresh @ orthonormal(fresh.T @ fitted.axes)
        kept = self.model.supported
        mixed = orthonormal(np.hstack([fitted.axes[:, :kept], fresh[:, kept:]]))
        return fitted._replace(axes=mixed), fitted._replace(axes=fresh)

    def __call__(self, draw: Draw) -> Floats:
        part = self.regression.drawn(draw)
        part = replace(part, targets=centred(part.targets, part.weights))
        warm, fresh = self._starts(part)
        best, kept = (
            minimize_contrast(part, warm, self.tolerance, max_steps=90),
            self.model.supported,
        )
        # Staying near the fit would hide a better minimum that this resample has elsewhere.
        if kept - np.sum((fresh.axes[:, :kept].T @ best.kernel.axes[:, :kept]) ** 2) > 0.25:
            rival = minimize_contrast(part, fresh, 0.1, max_steps=8)
            best = min(best, rival, key=lambda end: end.value)
        return by_importance(self.model, part, best)
