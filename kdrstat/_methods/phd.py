"""Principal Hessian directions (Li 1992), from the response or its least-squares residuals."""

import numpy as np

from kdrstat._methods.candidate import from_spectrum, ordered_eigen, outer_product_weights, sphere
from kdrstat._methods.model import Model, TestRow
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.chisquare import chi_square_tail, two_moment_tail
from kdrstat._numerics.whitening import whitening
from kdrstat._sample.observations import Observations
from kdrstat.exceptions import KdrstatError


def _signals(z: Floats, data: Observations, residuals: bool) -> Floats:
    """One response keeps its scale, as in dr. Several are whitened, so labels cannot matter."""
    response, shares = data.response.columns(data.weights), data.weights / data.weights.sum()
    signals = response - residuals * z @ (z.T @ (shares[:, None] * response))
    if not signals.size or (shares @ signals**2 < 1e-20 * (shares @ response**2)).any():
        raise KdrstatError(
            "The response is exactly linear in the predictors, so pHd has no residuals to work "
            "with. Use method='sir'."
        )
    return signals if signals.shape[1] == 1 else whitening(signals, data.weights)(signals)


def _hessians(z: Floats, signals: Floats, weights: Floats) -> Floats:
    return (
        np.array([z.T @ (z * (weights * signal)[:, None]) for signal in signals.T]) / weights.sum()
    )


def _spectrum(hessians: Floats) -> tuple[Floats, Floats]:
    if len(hessians) == 1:
        return ordered_eigen(hessians[0])
    squares, vectors = ordered_eigen((hessians @ hessians).sum(axis=0))
    return np.sqrt(np.abs(squares)), vectors


def fit(data: Observations, d: int, *, residuals: bool) -> Model:
    z, matrix = sphere(data)
    values, vectors = _spectrum(_hessians(z, _signals(z, data, residuals), data.weights))
    source = "least-squares residuals" if residuals else "response"
    return from_spectrum(values, vectors, matrix, d, f"Hessian: from the {source}")


def dimension_test(data: Observations, m: int, *, residuals: bool) -> TestRow:
    z, weights, n = sphere(data).z, data.weights, data.weights.sum()
    signals = _signals(z, data, residuals)
    signals = signals / np.sqrt(weights @ signals**2 / (n - 1))
    hessians = _hessians(z, signals, weights)
    tested = _spectrum(hessians)[1][:, m:]
    statistic = n / 2 * float(((tested.T @ hessians @ tested) ** 2).sum())
    count, k = signals.shape[1], tested.shape[1]
    df = count * k * (k + 1) // 2
    row = {"statistic": statistic, "df": df, "pvalue": chi_square_tail(statistic, df)}
    if residuals:
        general = outer_product_weights(z @ tested, signals, weights, shift=1) / 2
        row["pvalue_general"] = two_moment_tail(statistic, general)
    if residuals and m == 0:
        null = np.tile(outer_product_weights(z, np.ones((len(z), 1)), weights) / 2, count)
        row["pvalue_independence"] = two_moment_tail(statistic, null)
    return row
