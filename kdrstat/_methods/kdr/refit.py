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
from kdrstat._numerics.subspace import orthonormal, projector_distance
from kdrstat._numerics.whitening import whitening


class Refit:
    """The kernels are not tuned again, since the repeated rows of a resample look noiseless."""

    def __init__(self, data: Observations, estimate: Estimate) -> None:
        self.model = KernelModel.from_state(estimate.tuning["model"])
        self.regression = replace(self.model.regression(data), precision=0.03)
        x = self.regression.x
        self.sphering = whitening(x, data.weights, min(1.0, x.shape[1] / len(x)) ** 2)

    def _fresh_start(self, regression: Regression) -> Projection:
        """From the resample's own moments; the fit only says which width goes on which axis."""
        fitted, weights = self.model.projection, regression.weights
        white = centred(self.sphering(regression.x), weights)
        basis = moment_bases(white, regression.targets, weights, len(fitted.widths))[0]
        axes = orthonormal(self.sphering.matrix @ basis)
        return fitted._replace(axes=orthonormal(axes @ (axes.T @ fitted.axes)))

    def __call__(self, rows: Ints, weights: Floats) -> Floats:
        part = self.regression.take(rows)
        part = replace(part, weights=weights, targets=centred(part.targets, weights))
        best = minimize_contrast(part, self.model.projection, tolerance=0.02, max_steps=30)
        # Staying near the fit would hide a better minimum that this resample has elsewhere.
        fresh = self._fresh_start(part)
        if projector_distance(fresh.axes, best.projection.axes) > 0.5:
            rival = minimize_contrast(part, fresh, tolerance=0.1, max_steps=8)
            if np.isfinite(rival.value) and rival.value < best.value:
                best = rival
        return by_importance(self.model, part, best)
