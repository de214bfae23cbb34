"""What a summary sets beside a fit: a linear model, other methods and the overall mean.

All predict the same held-out rows, so their losses are compared in pairs.
"""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import scipy

from kdrstat._families.kinds import kind_of
from kdrstat._families.measures import Measure
from kdrstat._inference.bootstrap import DEGENERATE
from kdrstat._inference.cross_fit import CrossFit, HeldOut
from kdrstat._inference.performance.held_out_measures import (
    EXACT_LOSS,
    compared_measure,
    main_measure,
    performance,
)
from kdrstat._inference.solution import Solution, solve
from kdrstat._methods.registry import Estimator
from kdrstat.exceptions import KdrstatError


class Rival(NamedTuple):
    estimator: Estimator
    d: int
    measures: list[Measure]
    main: Measure
    compared: Measure
    angle: float = np.nan  # to the fit's scores

    @classmethod
    def of(cls, estimator: Estimator, d: int, held_out: HeldOut, angle: float = np.nan) -> "Rival":
        found = performance(held_out), main_measure(held_out), compared_measure(held_out)
        return cls(estimator, d, *found, angle)


class Rivals(NamedTuple):
    own: Rival
    linear: Rival | None  # the own fit, if that is the linear model
    others: list[Rival]
    overall_mean: Rival
    failures: dict[str, str]  # the reason, by the method's name
    names: tuple[str, ...]  # of all the methods that were tried

    @property
    def beside(self) -> list[Rival]:
        is_apart = self.linear is not None and self.linear is not self.own
        return [self.linear, *self.others] if self.linear and is_apart else self.others

    @property
    def is_exact(self) -> bool:
        found = [each.compared for each in (self.own, *self.beside)]
        return any(each.name == "R^2" and each.loss < EXACT_LOSS for each in found)

    def difference(self, rival: Rival) -> tuple[float, float, float]:
        """The rival's compared measure less the fit's, and its 95% interval."""
        own, other = self.own.compared, rival.compared
        quantile = scipy.special.stdtrit(max(own.design.n_units - 1, 1), 0.975)
        gap, margin = other.estimate - own.estimate, quantile * other.paired_error(own)
        return gap, gap - margin, gap + margin

    def verdict(self, rival: Rival) -> int:
        """1 if the rival predicts clearly better than the fit, -1 if clearly worse, or else 0."""
        gain, (_, lower, upper) = (
            self.own.compared.loss - rival.compared.loss,
            self.difference(rival),
        )
        return int(np.sign(gain)) if lower * upper > 0 and abs(gain) > EXACT_LOSS else 0


def _rival(solution: Solution, estimator: Estimator, cross_fit: CrossFit, n_jobs: Any) -> Rival:
    d = max(1, min(solution.d, estimator.most_directions(solution.data)[0]))
    basis = solve(estimator, solution.data, d).basis
    held_out = CrossFit(estimator, cross_fit.data, cross_fit.folds).held_out(d, n_jobs, True)
    return Rival.of(estimator, d, held_out, float(solution.geometry.angle(basis, solution.basis)))


def rivals_of(solution: Solution, cross_fit: CrossFit, n_jobs: Any) -> Rivals:
    """The linear model has no curves, and takes the covariates and groups as predictors."""
    data, kind, estimator = solution.data, kind_of(solution.data.response), solution.estimator
    own = Rival.of(estimator, solution.d, cross_fit.held_out(solution.d, n_jobs, True))
    plain, straight = cross_fit.data.unconditioned(curves=False), Estimator(kind.linear_method)
    mean = Rival.of(estimator, 0, CrossFit(estimator, plain, cross_fit.folds).held_out(0, 1, True))
    linear, d = None, straight.most_directions(plain)[0]
    is_plain = plain.x.shape[1] == data.x.shape[1] and not data.terms.curves
    with suppress(*DEGENERATE):
        if is_plain and (estimator.name, solution.d) == (straight.name, d):
            linear = own
        else:
            held_out = CrossFit(straight, plain, cross_fit.folds).held_out(d, n_jobs, True)
            linear = Rival.of(straight, d, held_out)
            if is_plain:
                angle = solution.geometry.angle(solve(straight, data, d).basis, solution.basis)
                linear = linear._replace(angle=float(angle))
    others, failures = [], {}
    for name in (name for name in kind.compared if name not in (estimator.name, straight.name)):
        try:
            other = Estimator(name, {}, estimator.predictor_names)
            others.append(_rival(solution, other, cross_fit, n_jobs))
        except (KdrstatError, np.linalg.LinAlgError) as error:
            failures[name] = str(error)
    return Rivals(own, linear, others, mean, failures, kind.compared)
