"""How fits are judged and tested: one way for observed responses, and one for censored times."""

from collections.abc import Callable
from typing import NamedTuple

from kdrstat._inference import concordance, contrast_losses, forecast
from kdrstat._inference.conditional import ConditionalTest, conditional_test
from kdrstat._inference.log_rank import hazard_test
from kdrstat._methods.registry import DEFAULT_METHODS
from kdrstat._numerics.arrays import Floats
from kdrstat._sample.features import ResponseKernel
from kdrstat._sample.responses import Response


class Judging(NamedTuple):
    # For the choice of d: the kernel that a fit sets for all, if one is needed, and the losses.
    response_kernel: Callable[..., ResponseKernel] | None
    fold_losses: Callable[..., Floats]
    left_out_losses: Callable[..., Floats]
    tempered: Callable[..., Floats]
    # For a comparison: what each held-out row gives, the score from that, and the usual methods.
    forecasts: Callable[..., Floats]
    score: Callable[..., tuple[float, float]]
    methods: tuple[str, ...]
    conditional_test: Callable[..., ConditionalTest]


_OBSERVED = Judging(
    contrast_losses.response_kernel,
    contrast_losses.fold_losses,
    contrast_losses.left_out_losses,
    contrast_losses.tempered,
    forecast.fold_losses,
    forecast.skill,
    DEFAULT_METHODS,
    conditional_test,
)
_CENSORED = Judging(
    None,
    concordance.fold_losses,
    concordance.left_out_losses,
    lambda losses, data: losses,
    concordance.fold_means,
    concordance.concordance,
    ("kdr", "cox", "sir"),
    hazard_test,
)


def judging_for(response: Response) -> Judging:
    return _CENSORED if response.is_censored else _OBSERVED
