"""How fits are judged and tested: one way for observed responses, and one for censored times."""

from collections.abc import Callable
from typing import NamedTuple

from kdrstat._inference import concordance, contrast_losses, forecast
from kdrstat._inference.conditional import ConditionalTest, conditional_test
from kdrstat._inference.log_rank import hazard_test
from kdrstat._inference.refits import Refits
from kdrstat._methods.registry import BASELINE, DEFAULT_METHODS
from kdrstat._numerics.arrays import Floats
from kdrstat._sample.features import ResponseKernel
from kdrstat._sample.responses import Response


class Judging(NamedTuple):
    # For the choice of d: the kernel that a fit sets for all, if one is needed, and the losses.
    response_kernel: Callable[..., ResponseKernel] | None
    fold_losses: Callable[..., Floats]
    left_out_losses: Callable[..., Floats]
    tempered: Callable[..., Floats]
    # For a comparison: a method's held-out score with its error, and the usual methods.
    score: Callable[[Refits], tuple[float, float]]
    methods: tuple[str, ...]
    conditional_test: Callable[..., ConditionalTest]


_OBSERVED = Judging(
    contrast_losses.response_kernel,
    contrast_losses.fold_losses,
    contrast_losses.left_out_losses,
    contrast_losses.tempered,
    forecast.skill,
    (*DEFAULT_METHODS, BASELINE),
    conditional_test,
)
_CENSORED = Judging(
    None,
    concordance.fold_losses,
    concordance.left_out_losses,
    lambda losses, data: losses,
    lambda refits: concordance.concordance(refits.data, refits.predictions[0][:, 0]),
    ("kdr", "cox", "sir"),
    hazard_test,
)


def judging_for(response: Response) -> Judging:
    return _CENSORED if response.is_censored else _OBSERVED
