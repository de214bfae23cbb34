"""KDR on reweighted rows, with both kernels held: the step that a bootstrap repeats."""

from dataclasses import replace

import numpy as np

from kdrstat._methods.kdr.estimator import by_importance
from kdrstat._methods.kdr.minimize import minimize_contrast
from kdrstat._methods.kdr.model import KernelModel
from kdrstat._methods.kdr.regression import Projection, Regression
from kdrstat._methods.kdr.starts import moment_bases
from kdrstat._methods.records import Estimate, Observations
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.moments import centred
from kdrstat._numerics.subspace import orthonormal
from kdrstat._numerics.whitening import whitening


class Refit:
    """The kernels are not tuned again, since the repeated rows of a resample look noiseless."""

    def __init__(self, data: Observations, estimate: Estimate, fixed_width: bool) -> None:
        # At a width that the user fixed no axis was found idle and started afresh, so the descent
        # has to follow flat valleys to their end.
        self.tolerance = 0.001 if fixed_width else 0.05
        self.model = KernelModel.from_state(estimate.tuning["model"])
        self.regression = replace(self.model.regression(data), precision=0.03)
        x = self.regression.x
        self.sphering = whitening(x, data.weights, min(1.0, x.shape[1] / len(x)) ** 2)

    def _starts(self, regression: Regression) -> tuple[Projection, Projection]:
        """One that keeps the fit's supported axes, and one from the resample's moments alone."""
        fitted, weights = self.model.projection, regression.weights
        white = centred(self.sphering(regression.x), weights)
        basis = moment_bases(white, regression.targets, weights, len(fitted.widths))[0]
        fresh = orthonormal(self.sphering.matrix @ basis)
        # Turned within its span, so that each width meets the nearest axis.
        fresh = fresh @ orthonormal(fresh.T @ fitted.axes)
        kept = self.model.supported
        mixed = orthonormal(np.hstack([fitted.axes[:, :kept], fresh[:, kept:]]))
        return fitted._replace(axes=mixed), fitted._replace(axes=fresh)

    def __call__(self, rows: Ints, weights: Floats) -> Floats:
        part = self.regression.take(rows)
        part = replace(part, weights=weights, targets=centred(part.targets, weights))
        warm, fresh = self._starts(part)
        best, kept = (
            minimize_contrast(part, warm, self.tolerance, max_steps=90),
            self.model.supported,
        )
        # Staying near the fit would hide a better minimum that this resample has elsewhere.
        if kept - np.sum((fresh.axes[:, :kept].T @ best.projection.axes[:, :kept]) ** 2) > 0.25:
            rival = minimize_contrast(part, fresh, 0.1, max_steps=8)
            best = min(best, rival, key=lambda end: end.value)
        return by_importance(self.model, part, best)
