"""The family and the forecast of each kind of response."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from kdrstat._families.binomial import Binomial, ProportionForecast
from kdrstat._families.causes import CauseForecast
from kdrstat._families.classes import ClassForecast, Multinomial
from kdrstat._families.counts import CountForecast, NegativeBinomial, Poisson
from kdrstat._families.family import Family, Forecast
from kdrstat._families.features import FeatureForecast, Features
from kdrstat._families.hazard import Hazard
from kdrstat._families.mixed import MixedForecast
from kdrstat._families.numbers import NumberForecast
from kdrstat._families.ordered import OrderedForecast, Ordinal, cumulative_indicators
from kdrstat._families.survival import SurvivalForecast
from kdrstat._families.treatment import EffectForecast, Robinson
from kdrstat._sample.observations import Observations
from kdrstat._sample.responses import (
    Classes,
    Counts,
    KernelFactor,
    Mixed,
    Numeric,
    Ordered,
    Proportions,
)
from kdrstat._sample.survival import Causes, Censored
from kdrstat._sample.treated import Treated
from kdrstat._smoothing.link import Scored


class Kind(NamedTuple):
    family: Callable[[Observations], Family]
    forecast: Callable[[Scored], Forecast]
    contrast: Callable[[Observations], Family] = Features.of  # for KDR as it was published
    probes: Callable[[Observations], Family] = Features.of  # for tests that assume no law
    linear: Callable[[Observations], Family] | None = (
        None  # for the GLM, if it has no other baseline
    )


_KINDS: dict[type, Kind] = {
    Numeric: Kind(Features.of, NumberForecast.fitted),
    Mixed: Kind(Features.of, MixedForecast.fitted),
    KernelFactor: Kind(Features.of, FeatureForecast.fitted),
    Classes: Kind(Multinomial.of, ClassForecast.fitted),
    Ordered: Kind(Ordinal.of, OrderedForecast.fitted, probes=cumulative_indicators),
    Censored: Kind(Hazard.of, SurvivalForecast.fitted, Hazard.of, Hazard.of),
    Causes: Kind(
        Hazard.of, CauseForecast.fitted, Hazard.of, Hazard.of, partial(Hazard.of, most_periods=1)
    ),
    Treated: Kind(Robinson.of, EffectForecast.fitted, Robinson.of, Robinson.of, Robinson.of),
    Counts: Kind(
        NegativeBinomial.of, CountForecast.fitted, Poisson.of, NegativeBinomial.of, Poisson.of
    ),
    Proportions: Kind(
        Binomial.of, ProportionForecast.fitted, Binomial.of, Binomial.of, Binomial.plain
    ),
}


def kind_of(data: Observations) -> Kind:
    return _KINDS[type(data.response)]
