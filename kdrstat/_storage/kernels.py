"""The stored form of a fit's kernels and of its predictor."""

from typing import Any

from kdrstat._numerics.whitening import Affine
from kdrstat._sample.features import (
    Basis,
    FeatureMap,
    GaussianKernel,
    Indicators,
    ResponseKernel,
    Values,
    ValuesAndRanks,
)
from kdrstat._smoothing.distribution import Distribution
from kdrstat._smoothing.hazard import SurvivalPredictor
from kdrstat._smoothing.model import KernelModel
from kdrstat._smoothing.predictor import Predictor, Surface
from kdrstat._smoothing.regression import KernelParameters

State = dict[str, Any]

# For each kind of record: its type, and the keys of its fields in order.
_BASES: dict[str, tuple[type[Basis], tuple[str, ...]]] = {
    "indicators": (Indicators, ("n_classes",)),
    "values": (Values, ("centre", "scale")),
    "values and ranks": (
        ValuesAndRanks,
        ("centre", "scale", "tail", "knots", "n_classes", "widths", "centres"),
    ),
}
_BASELINE = "positions", "cuts", "times", "increments", "horizon"
_DISTRIBUTION = "errors", "points", "weights", "pooled_share", "width", "bounds"
_SURFACE = "matrix", "centres", "coefficients", "slopes", "intercept"
_PREDICTOR = "centre", "matrix", "low", "high", "group_points", "least_share"


def _write_response(kernel: ResponseKernel) -> State:
    if isinstance(kernel, GaussianKernel):
        return {"kind": "gaussian", "widths": kernel.widths}
    assert isinstance(kernel, FeatureMap)
    kind = next(name for name, (basis, _) in _BASES.items() if type(kernel.basis) is basis)
    basis = {key: getattr(kernel.basis, key) for key in _BASES[kind][1]}
    return {"kind": kind, "mixing": kernel.mixing} | basis


def _read_response(state: State) -> ResponseKernel:
    if state["kind"] == "gaussian":
        return GaussianKernel(state["widths"])
    basis, keys = _BASES[state["kind"]]
    return FeatureMap(basis(**{key: state[key] for key in keys}), state["mixing"])


def write_kernels(model: KernelModel) -> State:
    return {
        "centre": model.scaling.centre,
        "scaling": model.scaling.matrix,
        "axes": model.kernel.axes,
        "widths": model.kernel.widths,
        "regularization": model.kernel.regularization,
        "shrinkage": model.kernel.shrinkage,
        "covariate_widths": model.kernel.covariate_widths,
        "loading_lengths": model.loading_lengths,
        "lasso": model.lasso,
        "response": _write_response(model.response),
        "supported": model.supported,
        "group_spacing": model.group_spacing,
        "covariance": model.covariance,
    }


def read_kernels(state: State) -> KernelModel:
    return KernelModel(
        Affine(state["centre"], state["scaling"]),
        KernelParameters(
            state["axes"],
            state["widths"],
            state["regularization"],
            state["shrinkage"],
            state["covariate_widths"],
        ),
        _read_response(state["response"]),
        state["supported"],
        state["loading_lengths"],
        state["lasso"],
        state["group_spacing"],
        state["covariance"],
    )


def write_predictor(predictor: Predictor | SurvivalPredictor) -> State:
    if isinstance(predictor, SurvivalPredictor):
        baseline = {key: getattr(predictor, key) for key in _BASELINE}
        return write_predictor(predictor.log_hazards) | {"baseline": baseline}
    surfaces = {"means": predictor.means, "classes": predictor.classes}
    return {key: getattr(predictor, key) for key in _PREDICTOR} | {
        name: surface and {key: getattr(surface, key) for key in _SURFACE}
        for name, surface in surfaces.items()
    }


def read_predictor(state: State) -> Predictor | SurvivalPredictor:
    means, classes = (
        state[name] and Surface(**{key: state[name][key] for key in _SURFACE})
        for name in ("means", "classes")
    )
    found = Predictor(means=means, classes=classes, **{key: state[key] for key in _PREDICTOR})
    if "baseline" not in state:
        return found
    return SurvivalPredictor(found, **{key: state["baseline"][key] for key in _BASELINE})


def write_distribution(distribution: Distribution) -> State:
    parts = {key: getattr(distribution, key) for key in _DISTRIBUTION}
    return parts | {"log_scale": write_predictor(distribution.log_scale)}


def read_distribution(state: State) -> Distribution:
    log_scale = read_predictor(state["log_scale"])
    assert isinstance(log_scale, Predictor)
    return Distribution(log_scale, **{key: state[key] for key in _DISTRIBUTION})
