"""The familiar measures of held-out predictions, each with its standard error."""

from typing import NamedTuple

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._families.classes import LEAST_PROBABILITY
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.moments import centred, mean, mid_ranks
from kdrstat._numerics.rounding import tied
from kdrstat._sampling.dependent import weighted
from kdrstat._sampling.design import SamplingDesign


class Measure(NamedTuple):
    name: str
    estimate: float
    influences: Floats  # of each row: to first order, the estimate is their mean
    design: SamplingDesign
    column: int | None = None  # of a numeric response
    is_mean: bool = True  # whether its variance has the divisor n - 1, which a jackknife's lacks

    @property
    def se(self) -> float:
        """From the sampling of the rows, with the fits held fixed."""
        centred_influences = centred(self.influences[:, None], self.design.weights)
        variance = self.design.process_variances(centred_influences)[0] / self.design.size**2
        size = self.design.effective_size
        return float(np.sqrt(variance * (size / max(size - 1, 1) if self.is_mean else 1)))

    def paired_error(self, other: "Measure") -> float:
        """Of its difference from another fit's measure on the same rows."""
        return self._replace(influences=self.influences - other.influences).se

    @property
    def loss(self) -> float:
        """How far it is from that of perfect predictions."""
        return self.estimate if self.name in ("RMSE", "log loss") else 1 - self.estimate


class Predictions(NamedTuple):
    """The predictions for each row, from the fit without its fold."""

    means: Floats
    shares: Floats
    residuals: Floats
    folds: Ints


def _of_mean(name: str, values: Floats, design: SamplingDesign) -> Measure:
    return Measure(name, float(mean(values, design.weights)), values, design)


def explained_share(y: Floats, residuals: Floats, design: SamplingDesign) -> Measure:
    """R^2 = 1 - MSE / variance, of all the columns of y (n, q) together."""
    squares, totals = ((each**2).sum(axis=1) for each in (residuals, centred(y, design.weights)))
    mse, variance = float(mean(squares, design.weights)), float(mean(totals, design.weights))
    on_ratio = (squares - mse / variance * totals) / variance
    return Measure("R^2", 1 - mse / variance, on_ratio, design)


def _of_numbers(y: Floats, means: Floats, design: SamplingDesign, column: int) -> list[Measure]:
    squares = _of_mean("MSE", (y - means) ** 2, design)
    root = squares.estimate**0.5
    return [
        Measure("RMSE", root, squares.influences / (2 * root + 1e-300), design, column),
        explained_share(y[:, None], (y - means)[:, None], design)._replace(column=column),
    ]


def tied_risks(risks: Floats) -> Floats:
    """The risks, with those that differ only by rounding made equal."""
    return np.column_stack([tied(each) for each in risks.T])


def _auc_terms(is_case: np.ndarray, risks: Floats, folds: Ints, weights: Floats) -> Floats | None:
    """Each row's influence on the AUC (DeLong), plus the AUC itself. None if no fold has a pair.

    Only rows of one fold are paired, since the fits of different folds differ in level.
    """
    pairs, wins = np.zeros((2, len(risks)))
    for rows in folds == np.unique(folds)[:, None]:
        cases, controls = weights[rows] * is_case[rows], weights[rows] * ~is_case[rows]
        if cases.any() and controls.any():
            pairs[rows] = np.where(is_case[rows], controls.sum(), cases.sum())
            over_controls, over_cases = (mid_ranks(risks[rows], each) for each in (controls, cases))
            wins[rows] = pairs[rows] * np.where(is_case[rows], over_controls, 1 - over_cases)
    if not pairs.any():
        return None
    auc = (weights @ wins) / (weights @ pairs)
    return auc + 2 * (wins - auc * pairs) / mean(pairs, weights)


def _of_classes(codes: Ints, shares: Floats, folds: Ints, design: SamplingDesign) -> list[Measure]:
    """With several classes, the AUC is the mean of those of each class against the rest."""
    given = shares[np.arange(len(codes)), codes].clip(LEAST_PROBABILITY)
    risks = tied_risks(shares)
    terms = [_auc_terms(codes == k, risks[:, k], folds, design.weights) for k in np.unique(codes)]
    return [
        _of_mean("accuracy", 1.0 * (shares.argmax(axis=1) == codes), design),
        _of_mean("log loss", -np.log(given), design),
        _of_mean(
            "AUC",
            np.mean([each for each in terms if each is not None] or [np.nan * given], axis=0),
            design,
        ),
    ]


def design_by_trials(data: Observations) -> SamplingDesign:
    """The design weighted by the trials, so that a share of many trials counts for more."""
    trials = data.response.trials
    return data.design if isinstance(trials, float) else weighted(data.design, trials)


def usual_measures(data: Observations, held_out: Predictions) -> list[Measure]:
    """RMSE and R^2 of each number, and then accuracy, log loss and AUC of any classes."""
    (means, shares, residuals, folds), response = held_out, data.response
    design = design_by_trials(data)
    found = [_of_numbers(y, means[:, j], design, j) for j, y in enumerate(response.numbers.T)]
    found += [_of_classes(response.codes, shares, folds, design)] if response.n_classes else []
    found = found or [[explained_share(response.values, residuals, design)]]
    return [measure for measures in found for measure in measures]
