"""The stored form of a fit's link and of its forecast: records of named fields."""

from typing import Any

from kdrstat._families.binomial import Binomial, ProportionForecast
from kdrstat._families.causes import CauseForecast
from kdrstat._families.classes import ClassForecast, Multinomial
from kdrstat._families.counts import CountForecast, NegativeBinomial, Poisson
from kdrstat._families.errors import Errors
from kdrstat._families.features import FeatureForecast, Features
from kdrstat._families.hazard import Hazard
from kdrstat._families.mixed import MixedForecast
from kdrstat._families.numbers import NumberForecast
from kdrstat._families.ordered import CumulativeLogit, OrderedForecast, Ordinal
from kdrstat._families.survival import SurvivalForecast
from kdrstat._families.treatment import EffectForecast, Robinson
from kdrstat._methods.kernels import KernelModel
from kdrstat._numerics.whitening import Affine
from kdrstat._sample.curves import Curve
from kdrstat._sample.features import (
    FeatureMap,
    GaussianFunctions,
    Indicators,
    Values,
    ValuesAndRanks,
)
from kdrstat._smoothing.link import Link
from kdrstat._smoothing.regression import Kernel, Surface

# For each kind of record: its type, and the keys of its fields.
RECORDS: dict[str, tuple[type, str]] = {
    "affine": (Affine, "centre matrix"),
    "curve": (Curve, "knots ranks n_cosines"),
    "kernel": (Kernel, "metric scales linear curved warps"),
    "surface": (Surface, "matrix centres coefficients slopes intercept warps"),
    "link": (Link, "centre matrix low high group_points surface"),
    "kernel model": (
        KernelModel,
        "scoring group_points family kernel link variances n_informative covariance",
    ),
    "indicators": (Indicators, "n_classes"),
    "values": (Values, "centre scale"),
    "values and ranks": (ValuesAndRanks, "centre scale tail knots n_classes widths centres"),
    "gaussian functions": (GaussianFunctions, "widths centres codes"),
    "feature map": (FeatureMap, "basis mixing"),
    "features": (Features, "kernel learns mixing"),
    "multinomial": (Multinomial, "n_classes"),
    "ordinal": (Ordinal, "n_classes"),
    "cumulative logit": (CumulativeLogit, "cuts"),
    "hazard": (Hazard, "cuts times increments n_causes"),
    "robinson": (Robinson, "outcome_unit assignment_unit"),
    "effect forecast": (EffectForecast, "link noise bound"),
    "poisson": (Poisson, ""),
    "negative binomial": (NegativeBinomial, "size scale"),
    "binomial": (Binomial, "correlation is_fixed"),
    "proportion forecast": (ProportionForecast, "link correlation"),
    "errors": (Errors, "values points weights pooled_share width tails"),
    "number forecast": (NumberForecast, "mean location log_scale mean_bounds bounds drift errors"),
    "class forecast": (ClassForecast, "link least_share"),
    "ordered forecast": (OrderedForecast, "link cuts"),
    "mixed forecast": (MixedForecast, "numbers classes"),
    "feature forecast": (FeatureForecast, "link noise"),
    "survival forecast": (SurvivalForecast, "link hazard end ties"),
    "cause forecast": (CauseForecast, "link hazard end ties"),
    "count forecast": (CountForecast, "link variance"),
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
