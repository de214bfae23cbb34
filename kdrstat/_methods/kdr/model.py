"""A fitted pair of kernels, in a form that can be stored and applied to other rows."""

from dataclasses import dataclass
from typing import Any

from kdrstat._methods.kdr.regression import Projection, Regression, group_coordinates
from kdrstat._methods.kdr.response import ResponseMap, gaussian_response
from kdrstat._methods.records import Observations
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred
from kdrstat._numerics.whitening import Affine

MAX_RESPONSE_RANK = 150


@dataclass(frozen=True)
class KernelModel:
    scaling: Affine  # into the space where the projection's axes are orthonormal
    projection: Projection
    response: ResponseMap | None  # None for a Gaussian kernel of the given widths
    response_widths: Floats | None
    supported: int  # how many of the leading axes gain more than noise would

    def targets(self, data: Observations, exact: bool = False) -> Floats:
        if self.response is not None:
            return self.response.targets(data)
        assert self.response_widths is not None
        accuracy = (1e-14, len(data)) if exact else (1e-6, MAX_RESPONSE_RANK)
        return centred(gaussian_response(data, self.response_widths, *accuracy), data.weights)

    def regression(self, data: Observations, solver: str = "auto") -> Regression:
        targets = self.targets(data, exact=solver == "exact")
        return Regression(
            self.scaling(data.x), targets, data.weights, group_coordinates(data), solver
        )

    def to_state(self) -> dict[str, Any]:
        return {
            "scaling": self.scaling._asdict(),
            "projection": self.projection._asdict(),
            "response": self.response and dict(vars(self.response)),
            "response_widths": self.response_widths,
            "supported": self.supported,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "KernelModel":
        return cls(
            Affine(**state["scaling"]),
            Projection(**state["projection"]),
            ResponseMap(**state["response"]) if state["response"] else None,
            state["response_widths"],
            state["supported"],
        )
