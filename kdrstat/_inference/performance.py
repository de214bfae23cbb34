"""The familiar measures of held-out predictions, each with its standard error."""

from typing import NamedTuple

import numpy as np

from kdrstat._families.classes import LEAST_PROBABILITY
from kdrstat._inference.concordance import concordance
from kdrstat._inference.cross_fit import HeldOut
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.moments import centred, mean, mid_ranks, standard_deviations
from kdrstat._numerics.rounding import tied
from kdrstat._sample.dependent import weighted
from kdrstat._sample.design import SamplingDesign
from kdrstat._sample.observations import Observations


class Measure(NamedTuple):
    name: str
    estimate: float
    se: float  # of the rows' sampling, with the fits held as they are
    column: int | None = None  # of a numeric response


def _error(influences: Floats, design: SamplingDesign) -> float:
    return float(design.mean_and_error(influences[:, None])[1][0])


def _of_mean(name: str, values: Floats, design: SamplingDesign) -> Measure:
    return Measure(name, float(mean(values, design.weights)), _error(values, design))


def _explained(y: Floats, residuals: Floats, design: SamplingDesign) -> Measure:
    """Of all the columns together."""
    squares, totals = ((each**2).sum(axis=1) for each in (residuals, centred(y, design.weights)))
    mse, variance = float(mean(squares, design.weights)), float(mean(totals, design.weights))
    on_ratio = (squares - mse / variance * totals) / variance
    return Measure("R^2", 1 - mse / variance, _error(on_ratio, design))


def _of_numbers(y: Floats, means: Floats, design: SamplingDesign, column: int) -> list[Measure]:
    squares = _of_mean("MSE", (y - means) ** 2, design)
    root = squares.estimate**0.5
    return [
        Measure("RMSE", root, squares.se / (2 * root + 1e-300), column),
        _explained(y[:, None], (y - means)[:, None], design)._replace(column=column),
    ]


def _tied(risks: Floats) -> Floats:
    """Rounding must not decide between two rows that have the same prediction."""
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
    risks = _tied(shares)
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


def _by_trials(data: Observations) -> SamplingDesign:
    """A share of many trials counts for more than one of a few."""
    trials = data.response.trials
    return data.design if isinstance(trials, float) else weighted(data.design, trials)


def performance(held_out: HeldOut) -> list[Measure]:
    data, means, shares, folds = held_out.data, held_out.means, held_out.shares, held_out.folds
    response, design = data.response, _by_trials(data)
    if response.is_censored:
        risks = _tied(shares if shares.size else -means)
        return [Measure("concordance", *concordance(data, risks, folds))]
    found = [_of_numbers(y, means[:, j], design, j) for j, y in enumerate(response.numbers.T)]
    found += [_of_classes(response.codes, shares, folds, design)] if response.n_classes else []
    found = found or [[_explained(response.values, held_out.residuals, design)]]
    return [measure for measures in found for measure in measures]


def main_measure(held_out: HeldOut) -> Measure:
    """The R^2 of the standardised numbers; or else the AUC or the concordance."""
    y, design = held_out.data.response.numbers, _by_trials(held_out.data)
    if not y.size:
        return performance(held_out)[-1]
    spreads = standard_deviations(y, design.weights)
    return _explained(y / spreads, (y - held_out.means) / spreads, design)
