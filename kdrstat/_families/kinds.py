"""The table of the kinds of response, with the family, forecast and wording of each."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from kdrstat._data.censoring import Causes, Censored
from kdrstat._data.observations import Observations
from kdrstat._data.responses import Classes, KernelFactor, Mixed, Numeric, Ordered, Response
from kdrstat._data.treated import Treated
from kdrstat._families.binomial import Binomial, ProportionForecast, Proportions, ProportionWording
from kdrstat._families.censored.competing_risks import CauseForecast
from kdrstat._families.censored.concordance import concordance_measures
from kdrstat._families.censored.hazard import Hazard
from kdrstat._families.censored.survival_forecast import SurvivalForecast
from kdrstat._families.censored.survival_wording import CompetingRisksWording, SurvivalWording
from kdrstat._families.classes import ClassForecast, Multinomial
from kdrstat._families.family import Family, Forecast
from kdrstat._families.feature_regression import FeatureFamily, FeatureForecast
from kdrstat._families.measures import Measure, Predictions, usual_measures
from kdrstat._families.mixed import MixedForecast
from kdrstat._families.numbers import NumberForecast
from kdrstat._families.ordered import (
    OrderedForecast,
    OrderedWording,
    Ordinal,
    cumulative_indicators,
)
from kdrstat._families.poisson import CountForecast, Counts, CountWording, NegativeBinomial, Poisson
from kdrstat._families.robinson import EffectForecast, Robinson, TreatmentWording
from kdrstat._families.wording import Wording
from kdrstat._smoothing.link import ScoredRows


class ResponseKind(NamedTuple):
    """All that other code may want to know about a kind of response."""

    stored_as: str  # its name in a pickle, which must never change
    family: Callable[[Observations], Family]  # by which KDR finds directions
    forecast: Callable[[ScoredRows], Forecast]
    contrast: Callable[[Observations], Family] = FeatureFamily.of  # for KDR as it was published
    probes: Callable[[Observations], Family] = FeatureFamily.of  # for tests that assume no law
    glm: Callable[[Observations], Family] | None = None  # for the method "glm"
    linear_method: str = "linear"  # the method that serves as its linear baseline
    compared: tuple[str, ...] = ("kdr", "sir", "save", "phd", "linear")  # in a summary
    needs: str = ""  # what a method must allow for in order to take it
    conditional_test: str | None = "residuals"  # None leaves tests of terms to the linear method
    measures: Callable[[Observations, Predictions], list[Measure]] = usual_measures
    has_squared_error: bool = False  # whether squared error also counts in the choice of d
    can_be_certain: bool = False  # whether a perfect prediction has a loss of 0
    wording: type[Wording] = Wording
    plot: str = "scatter"


def _by_likelihood(
    name: str,
    family: Callable[[Observations], Family],
    forecast: Callable[[ScoredRows], Forecast],
    glm: Callable[[Observations], Family],
    **others: Any,
) -> ResponseKind:
    """A kind that is always fitted and tested by its own likelihood, beside a GLM."""
    compared = ("kdr", "glm") if "needs" in others else ("kdr", "sir", "save", "phd", "glm")
    kind = ResponseKind(name, family, forecast, family, family, glm, "glm", compared)
    return kind._replace(conditional_test=None, **others)


KINDS: dict[type[Response], ResponseKind] = {
    Numeric: ResponseKind(
        "numeric", FeatureFamily.of, NumberForecast.fitted, has_squared_error=True
    ),
    Mixed: ResponseKind("mixed", FeatureFamily.of, MixedForecast.fitted, has_squared_error=True),
    KernelFactor: ResponseKind("kernel", FeatureFamily.of, FeatureForecast.fitted),
    Classes: ResponseKind("classes", Multinomial.of, ClassForecast.fitted, can_be_certain=True),
    Ordered: ResponseKind(
        "ordered",
        Ordinal.of,
        OrderedForecast.fitted,
        probes=cumulative_indicators,
        can_be_certain=True,
        wording=OrderedWording,
    ),
    Counts: _by_likelihood(
        "counts",
        NegativeBinomial.of,
        CountForecast.fitted,
        Poisson.of,
        contrast=Poisson.of,
        wording=CountWording,
    ),
    Proportions: _by_likelihood(
        "proportions",
        Binomial.of,
        ProportionForecast.fitted,
        Binomial.plain,
        wording=ProportionWording,
    ),
    Censored: ResponseKind(
        "censored",
        Hazard.of,
        SurvivalForecast.fitted,
        contrast=Hazard.of,
        probes=Hazard.of,
        linear_method="cox",
        compared=("kdr", "cox", "sir"),
        needs="censoring",
        conditional_test="log-rank",
        measures=concordance_measures,
        wording=SurvivalWording,
        plot="survival",
    ),
    Causes: _by_likelihood(
        "causes",
        Hazard.of,
        CauseForecast.fitted,
        partial(Hazard.of, most_periods=1),
        needs="competing risks",
        measures=concordance_measures,
        wording=CompetingRisksWording,
        plot="incidence",
    ),
    Treated: _by_likelihood(
        "treated",
        Robinson.of,
        EffectForecast.fitted,
        Robinson.of,
        needs="a treatment",
        wording=TreatmentWording,
        plot="treatment",
    ),
}


def _with_subclasses(kind: Any) -> list[Any]:
    return [kind, *(each for own in kind.__subclasses__() for each in _with_subclasses(own))]


# The families and the forecasts of all those kinds, by their names in a pickle.
STORED_TYPES = {
    each.stored_as: each
    for each in _with_subclasses(Family) + _with_subclasses(Forecast)
    if "stored_as" in vars(each)
}


def kind_of(response: Response) -> ResponseKind:
    return KINDS[type(response)]


def suits_classical_tests(data: Observations) -> bool:
    """Whether the rows are as the tests of SIR, SAVE and IRE assume: independent and all seen."""
    design = data.design
    return design.is_exchangeable and not (design.is_subsample or kind_of(data.response).needs)
