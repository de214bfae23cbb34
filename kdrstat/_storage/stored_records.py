"""The stored form of a fit's link and of its forecast: records of named fields."""

from dataclasses import fields
from typing import Any

from kdrstat._data.curve_basis import Curve
from kdrstat._data.response_kernels import (
    FeatureMap,
    GaussianFunctions,
    Indicators,
    Values,
    ValuesAndRanks,
)
from kdrstat._families.error_law import Errors
from kdrstat._families.kinds import STORED_TYPES
from kdrstat._methods.kernel_model import KernelModel
from kdrstat._numerics.whitening import Affine
from kdrstat._smoothing.kernel_regression import LinkPrior, Surface
from kdrstat._smoothing.link import Link

# For each kind of record: its type, and the keys of its fields.
RECORDS: dict[str, tuple[type, str]] = {
    "affine": (Affine, "centre matrix"),
    "curve": (Curve, "knots ranks n_cosines"),
    "kernel": (LinkPrior, "metric scales linear curved warps"),
    "surface": (Surface, "matrix centres coefficients slopes intercept warps"),
    "link": (Link, "centre matrix low high group_points surface extends"),
    "kernel model": (
        KernelModel,
        "scoring group_points family kernel link variances n_informative",
    ),
    "indicators": (Indicators, "n_classes"),
    "values": (Values, "centre scale"),
    "values and ranks": (ValuesAndRanks, "centre scale tail knots n_classes widths centres"),
    "gaussian functions": (GaussianFunctions, "widths centres codes"),
    "feature map": (FeatureMap, "basis mixing"),
    "errors": (Errors, "values points weights pooled_share width tails"),
}
# A family or a forecast gives its own name, and is stored by its fields.
# Keyword-only fields serve the fitting alone.
RECORDS |= {
    name: (kind, " ".join(each.name for each in fields(kind) if not each.kw_only))
    for name, kind in STORED_TYPES.items()
}
_NAMES = {kind: name for name, (kind, _) in RECORDS.items()}


def write_record(value: Any) -> Any:
    """Plain values and arrays stay as they are."""
    if type(value) is tuple:
        return tuple(map(write_record, value))
    if (name := _NAMES.get(type(value))) is None:
        return value
    return {"record": name} | {
        key: write_record(getattr(value, key)) for key in RECORDS[name][1].split()
    }


def read_record(state: Any) -> Any:
    if type(state) is tuple:
        return tuple(map(read_record, state))
    if not isinstance(state, dict):
        return state
    kind, keys = RECORDS[state["record"]]
    return kind(**{key: read_record(state[key]) for key in keys.split()})
