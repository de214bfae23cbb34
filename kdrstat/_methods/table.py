"""The table that names the methods, and a method bound to its options."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from kdrstat._methods import contour, directional, gkdr, mave, phd, save, sir
from kdrstat._methods.kdr.estimator import check_limits, fit_kdr
from kdrstat._methods.kdr.refit import Refit
from kdrstat._methods.kdr.selection import Settings
from kdrstat._methods.records import Estimate, Observations, TestRow
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat.exceptions import KdrstatError


@dataclass(frozen=True)
class Method:
    label: str
    title: str
    fit: Callable[..., Estimate]
    options: tuple[str, ...] = ()
    takes_groups: bool = False
    most_directions: Callable[..., tuple[int, str]] | None = None
    dimension_test: Callable[..., TestRow] | None = None
    coordinate_test: Callable[..., TestRow] | None = None


def _phd(label: str, residuals: bool) -> Method:
    fit = partial(phd.fit, residuals=residuals)
    test = partial(phd.dimension_test, residuals=residuals)
    return Method(label, "Principal Hessian directions", fit, dimension_test=test)


_SLICES = ("n_slices",)
_KERNELS = ("bandwidth", "response_bandwidth", "regularization", "standardize")
METHODS = {
    "kdr": Method(
        "KDR", "Kernel dimension reduction", fit_kdr, (*_KERNELS, "solver", "max_iter"), True
    ),
    "sir": Method(
        "SIR",
        "Sliced inverse regression",
        sir.fit,
        _SLICES,
        True,
        sir.most_directions,
        sir.dimension_test,
        sir.coordinate_test,
    ),
    "save": Method(
        "SAVE",
        "Sliced average variance estimation",
        save.fit,
        _SLICES,
        dimension_test=save.dimension_test,
        coordinate_test=save.coordinate_test,
    ),
    "phd": _phd("pHd", residuals=True),
    "phdy": _phd("pHd (y)", residuals=False),
    "gkdr": Method("gKDR", "Gradient-based kernel dimension reduction", gkdr.fit, _KERNELS),
    "mave": Method("MAVE", "MAVE for the mean", partial(mave.fit, whole_distribution=False)),
    "csmave": Method(
        "csMAVE", "MAVE for the distribution", partial(mave.fit, whole_distribution=True)
    ),
    "contour": Method(
        "Contour", "Contour regression", contour.fit, ("variant", "proportion", "tube_radius")
    ),
    "directional": Method("Directional", "Directional regression", directional.fit, _SLICES),
}


@dataclass(frozen=True)
class Estimator:
    name: str
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def method(self) -> Method:
        return METHODS[self.name]

    @property
    def is_kdr(self) -> bool:
        return self.name == "kdr"

    def most_directions(self, data: Observations) -> tuple[int, str]:
        """How many directions the method can determine, and why no more."""
        p = data.x.shape[1]
        limits = [(p, f"there {'is 1 predictor' if p == 1 else f'are {p} predictors'}")]
        if self.method.most_directions is not None:
            limits.append(self.method.most_directions(data, **self.options))
        return min(limits)

    def check(self, data: Observations, d: int) -> None:
        """Refuse what the method cannot do, before any long work."""
        label = self.method.label
        if data.groups is not None and not self.method.takes_groups:
            raise KdrstatError(f"{label} cannot condition on a group. Use KDR or SIR.")
        if data.features is not None and not self.is_kdr:
            raise KdrstatError(f"{label} cannot use a response kernel. Use KDR.")
        most, reason = self.most_directions(data)
        if d > most:
            raise KdrstatError(f"d={d} is too large: {reason}. Use d <= {most}.")
        if self.is_kdr:
            check_limits(data, d, Settings(**self.options))

    def fit(self, data: Observations, d: int, **held: Any) -> Estimate:
        self.check(data, d)
        if d == 0:
            return Estimate(np.empty((data.x.shape[1], 0)), "")
        return self.method.fit(data, d, **{**self.options, **held})

    def rough_fit(self, data: Observations, d: int) -> Estimate:
        """For a fold, where a fraction of a standard error does not matter."""
        return self.fit(data, d, tolerance=0.05, max_iter=30) if self.is_kdr else self.fit(data, d)

    def refitter(self, data: Observations, estimate: Estimate) -> Callable[[Ints, Floats], Floats]:
        """A function from reweighted rows to a basis, with the tuning of the estimate held."""
        if self.is_kdr:
            return Refit(data, estimate, self.options.get("bandwidth") is not None)
        return partial(self._refit, data, estimate)

    def _refit(self, data: Observations, estimate: Estimate, rows: Ints, weights: Floats) -> Floats:
        return self.fit(data.take(rows, weights), estimate.basis.shape[1], **estimate.tuning).basis
