"""A fitted pair of kernels, which can be stored and applied to other rows."""

from dataclasses import dataclass

from kdrstat._numerics.whitening import Affine
from kdrstat._sample.features import ResponseKernel
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.regression import (
    GROUP_SPACING,
    KernelParameters,
    Regression,
    group_coordinates,
)


@dataclass(frozen=True)
class KernelModel:
    scaling: Affine  # into the space where the kernel's axes are orthonormal
    kernel: KernelParameters
    response: ResponseKernel
    supported: int  # how many of the leading axes gain more than noise would
    group_spacing: float = GROUP_SPACING

    def regression(self, data: Observations, solver: str = "auto") -> Regression:
        targets = self.response.targets(data.response, data.weights, exact=solver == "exact")
        groups = group_coordinates(data, self.group_spacing)
        return Regression(self.scaling(data.x), targets, data.design, groups, solver)
