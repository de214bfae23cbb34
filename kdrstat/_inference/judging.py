"""How fits are judged and tested, for each kind of response."""

from collections.abc import Callable
from typing import NamedTuple

from kdrstat._independence.conditional import ConditionalTest, conditional_test
from kdrstat._independence.log_rank import hazard_test
from kdrstat._methods.registry import DEFAULT_METHODS
from kdrstat._sample.responses import Response


class Judging(NamedTuple):
    methods: tuple[str, ...]  # that are compared by default
    linear_method: str
    conditional_test: Callable[..., ConditionalTest] | None  # None leaves it to the linear method


def judging_for(response: Response) -> Judging:
    if response.needs_likelihood:
        return Judging(("kdr", "glm"), "glm", None)
    if response.is_count:
        return Judging((*DEFAULT_METHODS, "glm"), "glm", None)
    if response.is_censored:
        return Judging(("kdr", "cox", "sir"), "cox", hazard_test)
    return Judging((*DEFAULT_METHODS, "linear"), "linear", conditional_test)
