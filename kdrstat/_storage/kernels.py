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
from kdrstat._smoothing.model import KernelModel
from kdrstat._smoothing.predictor import Predictor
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
_PREDICTOR = (
    "centre",
    "matrix",
    "centres",
    "coefficients",
    "intercept",
    "group_spacing",
    "least_share",
    "n_means",
)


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
        "response": _write_response(model.response),
        "supported": model.supported,
        "group_spacing": model.group_spacing,
    }


def read_kernels(state: State) -> KernelModel:
    return KernelModel(
        Affine(state["centre"], state["scaling"]),
        KernelParameters(state["axes"], state["widths"], state["regularization"]),
        _read_response(state["response"]),
        state["supported"],
        state["group_spacing"],
    )


def write_predictor(predictor: Predictor) -> State:
    return {key: getattr(predictor, key) for key in _PREDICTOR}


def read_predictor(state: State) -> Predictor:
    return Predictor(**{key: state[key] for key in _PREDICTOR})
