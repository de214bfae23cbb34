"""How fits are judged and tested: one way for observed responses, and one for censored times."""

from collections.abc import Callable
from typing import Any, NamedTuple

from kdrstat._independence.conditional import ConditionalTest, conditional_test
from kdrstat._independence.log_rank import hazard_test
from kdrstat._inference.concordance import concordance
from kdrstat._inference.cross_fit import CrossFit
from kdrstat._inference.neighbours import skill
from kdrstat._methods.registry import BASELINE, DEFAULT_METHODS
from kdrstat._sample.responses import Response


class Judging(NamedTuple):
    # For a comparison: a method's held-out score with its error, and the usual methods.
    score: Callable[[CrossFit, int, Any], tuple[float, float]]
    methods: tuple[str, ...]
    conditional_test: Callable[..., ConditionalTest]


def _concordance(cross_fit: CrossFit, d: int, n_jobs: Any) -> tuple[float, float]:
    return concordance(cross_fit.data, cross_fit.held_out(d, n_jobs).means[:, 0], cross_fit.folds)


def judging_for(response: Response) -> Judging:
    if response.is_censored:
        return Judging(_concordance, ("kdr", "cox", "sir"), hazard_test)
    return Judging(skill, (*DEFAULT_METHODS, BASELINE), conditional_test)
