"""The conditional independence tests, by the names under which a kind of response asks for one."""

from collections.abc import Callable

from kdrstat._independence.conditional import ConditionalTest, conditional_test
from kdrstat._independence.log_rank import hazard_test

CONDITIONAL_TESTS: dict[str | None, Callable[..., ConditionalTest]] = {
    "residuals": conditional_test,
    "log-rank": hazard_test,
}
