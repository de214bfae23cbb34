"""What a fit's held-out performance is set beside: the overall mean, and a linear model."""

from contextlib import suppress

from kdrstat._inference.bootstrap import DEGENERATE
from kdrstat._inference.cross_fit import CrossFit
from kdrstat._inference.judging import judging_for
from kdrstat._inference.performance import Measure, performance
from kdrstat._methods.registry import Estimator


def baselines(cross_fit: CrossFit) -> dict[str, list[Measure]]:
    """In the same folds. The linear model takes the covariates and groups as predictors."""
    data = cross_fit.data.unconditioned(curves=False)
    found = {
        "overall_mean": performance(
            CrossFit(cross_fit.estimator, data, cross_fit.folds).held_out(0, means_only=True)
        )
    }
    with suppress(*DEGENERATE):
        linear = Estimator(judging_for(data.response).linear_method)
        d = linear.most_directions(data)[0]
        found["linear"] = performance(
            CrossFit(linear, data, cross_fit.folds).held_out(d, means_only=True)
        )
    return found
