"""A fitted pair of kernels, which can be stored and applied to other rows."""

from dataclasses import dataclass

from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.whitening import Affine
from kdrstat._sample.features import ResponseKernel
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.linearization import Linearization
from kdrstat._smoothing.regression import (
    GROUP_SPACING,
    Covariates,
    KernelParameters,
    Regression,
)
from kdrstat._smoothing.shrinkage import posterior


@dataclass(frozen=True)
class KernelModel:
    scaling: Affine  # into the space where the kernel's axes are orthonormal
    kernel: KernelParameters
    response: ResponseKernel
    supported: int  # how many of the leading axes gain more than noise would
    loading_lengths: Floats  # squared, of the standardised loadings of each scaled column
    lasso: float = 0.0  # as in Regression
    group_spacing: float = GROUP_SPACING
    covariance: Floats | None = None  # of the axes, one after another, if a table's passes gave it

    def regression(self, data: Observations, solver: str = "auto") -> Regression:
        targets = self.response.targets(data.response, data.weights, exact=solver == "exact")
        return Regression(
            self.scaling(data.x),
            targets,
            data.design,
            Covariates.of(data, self.group_spacing),
            solver,
            loading_lengths=self.loading_lengths,
            lasso=self.lasso,
        )

    def left_out_shifts(self, data: Observations) -> Floats:
        """How each row's scores on the axes change when those are fitted without it."""
        local = Linearization.at(self.regression(data), self.kernel)
        return local.left_out_shifts(posterior(local, self.kernel.shrinkage).influence_root)
