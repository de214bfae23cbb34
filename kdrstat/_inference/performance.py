"""The familiar measures of held-out predictions, each with its standard error."""

from typing import NamedTuple

import numpy as np

from kdrstat._inference.concordance import concordance
from kdrstat._inference.refits import Refits
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred, mean, mid_ranks
from kdrstat._sample.design import SamplingDesign

_LEAST_PROBABILITY = 1e-15


class Measure(NamedTuple):
    name: str
    estimate: float
    se: float  # of the rows' sampling, with the fits held as they are
    column: int | None = None  # of a numeric response


def _error(influences: Floats, design: SamplingDesign) -> float:
    return float(design.mean_and_error(influences[:, None])[1][0])


def _of_mean(name: str, values: Floats, design: SamplingDesign) -> Measure:
    return Measure(name, float(mean(values, design.weights)), _error(values, design))


def _of_numbers(y: Floats, means: Floats, design: SamplingDesign, column: int) -> list[Measure]:
    squares, totals = (y - means) ** 2, centred(y, design.weights) ** 2
    mse, variance = float(mean(squares, design.weights)), float(mean(totals, design.weights))
    on_ratio = (squares - mse / variance * totals) / variance
    return [
        Measure("RMSE", mse**0.5, _error(squares, design) / (2 * mse**0.5 + 1e-300), column),
        Measure("R^2", 1 - mse / variance, _error(on_ratio, design), column),
    ]


def _auc_terms(is_case: np.ndarray, risks: Floats, weights: Floats) -> Floats:
    """Each row's influence on the AUC (DeLong), plus the AUC itself."""
    share = mean(is_case, weights)
    over_controls = mid_ranks(risks, weights * ~is_case)
    under_cases = 1 - mid_ranks(risks, weights * is_case)
    auc = mean(over_controls, weights * is_case)
    return auc + np.where(is_case, (over_controls - auc) / share, (under_cases - auc) / (1 - share))


def _of_classes(codes: np.ndarray, shares: Floats, design: SamplingDesign) -> list[Measure]:
    """With several classes, the AUC is the mean of those of each class against the rest."""
    given = shares[np.arange(len(codes)), codes].clip(_LEAST_PROBABILITY)
    terms = [_auc_terms(codes == k, shares[:, k], design.weights) for k in np.unique(codes)]
    return [
        _of_mean("accuracy", 1.0 * (shares.argmax(axis=1) == codes), design),
        _of_mean("log loss", -np.log(given), design),
        _of_mean("AUC", np.mean(terms, axis=0), design),
    ]


def performance(refits: Refits) -> list[Measure]:
    data, (means, shares) = refits.data, refits.predictions
    response, design = data.response, data.design
    if response.is_censored:
        return [Measure("concordance", *concordance(data, means[:, 0]))]
    found = [_of_numbers(y, means[:, j], design, j) for j, y in enumerate(response.numbers.T)]
    found += [_of_classes(response.codes, shares, design)] if response.n_classes else []
    return [measure for measures in found for measure in measures]
