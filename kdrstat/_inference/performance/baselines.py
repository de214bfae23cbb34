"""What a fit's held-out performance is set beside: the overall mean, and a linear model."""

from collections.abc import Iterable
from contextlib import suppress

from kdrstat._families.kinds import kind_of
from kdrstat._families.measures import Measure
from kdrstat._inference.bootstrap import DEGENERATE
from kdrstat._inference.cross_fit import CrossFit
from kdrstat._inference.performance.held_out_measures import performance
from kdrstat._methods.registry import Estimator


def baselines(cross_fit: CrossFit, known: Iterable[CrossFit] = ()) -> dict[str, list[Measure]]:
    """The measures of the overall mean and of a linear model, in the cross-fit's folds.

    The linear model takes the covariates and groups as predictors. `known` are other methods'
    cross-fits of these rows and folds; the linear one is reused if it is among them.
    """
    data = cross_fit.data.unconditioned(curves=False)
    found = {
        "overall_mean": performance(
            CrossFit(cross_fit.estimator, data, cross_fit.folds).held_out(0, means_only=True)
        )
    }
    with suppress(*DEGENERATE):
        linear = Estimator(kind_of(data.response).linear_method)
        d = linear.most_directions(data)[0]
        is_plain = data.x.shape == cross_fit.data.x.shape and not cross_fit.data.terms.curves
        alike = (each for each in known if is_plain and each.estimator.name == linear.name)
        own = next(alike, CrossFit(linear, data, cross_fit.folds))
        found["linear"] = performance(own.held_out(d, means_only=True))
    return found
