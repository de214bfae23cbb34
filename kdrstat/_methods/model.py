"""What every method returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.moments import mean
from kdrstat._numerics.whitening import Affine
from kdrstat._sample.design import Draw
from kdrstat._sample.observations import Observations
from kdrstat._sample.survival import RiskSets
from kdrstat._smoothing.hazard import SurvivalPredictor, fit_survival_predictor, tuned_log_hazards
from kdrstat._smoothing.linearization import Linearization
from kdrstat._smoothing.model import KernelModel
from kdrstat._smoothing.predictor import Predictor, fit_predictor, whitened_scores
from kdrstat._smoothing.tuning import smoother_on_scores

# A row of a table of tests: "statistic", "pvalue", and whatever else the test has.
TestRow = dict[str, float]
Refitter = Callable[[Draw], Floats]


class SearchPath(NamedTuple):
    """The stages by which an iterative method reached its subspace."""

    stages: list[str]
    widths: Floats  # (stages, d)
    angles: Floats  # to the final subspace, in degrees


class TermEvidence(NamedTuple):
    """A test of every term, given the other clear ones; NaN for a term without columns."""

    clear: Ints
    level: float  # the p-value under which a term is clear
    statistics: Floats
    degrees: Floats
    pvalues: Floats


@dataclass(frozen=True)
class Model:
    """A fitted subspace. It holds no rows, and a capability that it lacks gives None."""

    basis: Floats  # (p, d) in the predictors' own units, the most important column first
    description: str = ""  # the settings, as the summary prints them
    tuning: Mapping[str, float] = field(default_factory=dict)
    converged: bool = True
    eigenvalues: Floats | None = None  # all p, of a candidate matrix
    contrast: float | None = None
    kernels: KernelModel | None = None  # of the method's own kernel regression
    path: SearchPath | None = None
    kept: Ints | None = None  # the terms whose loadings are not 0, if the method selects

    @property
    def d(self) -> int:
        return self.basis.shape[1]

    @property
    def n_determined(self) -> int:
        """How many leading directions the rows decide. A penalty alone may set the others."""
        return self.d

    @property
    def n_supported(self) -> int:
        """How many leading directions gain more than noise would, as far as the method can tell."""
        return self.kernels.supported if self.kernels else self.d

    def smoother(self, data: Observations) -> KernelModel:
        """Kernels for a regression of the response on the scores."""
        return self.kernels or smoother_on_scores(data, self.basis)

    def left_out_scores(self, data: Observations) -> Floats:
        """Of each fitted row as if it were new, or as near to that as the method can tell."""
        return Affine(mean(data.x, data.weights), self.basis)(data.x)

    def predictor(self, data: Observations) -> Predictor | SurvivalPredictor | None:
        scores = self.left_out_scores(data)
        if risk := RiskSets.of(data):
            return fit_survival_predictor(data, risk, self.basis, scores)
        return fit_predictor(data, self.basis, scores)

    def regression_rows(self, data: Observations) -> Observations:
        """Those that least squares fits: for a censored response, its working rows at this fit."""
        if not (risk := RiskSets.of(data)):
            return data
        return risk.working(
            tuned_log_hazards(risk, whitened_scores(data, self.basis)(data.x)).fitted
        )

    def misfits(self, data: Observations) -> Floats | None:
        """The size of each row's residual, where a few hard rows can decide the fit."""
        return None

    def warm_refitter(self, data: Observations) -> Refitter | None:
        """For slightly reweighted rows: a descent from this fit, with its tuning held."""
        return None

    def linearization(self, data: Observations) -> Linearization | None:
        """The influence of each of the `regression_rows` on the subspace."""
        return None
