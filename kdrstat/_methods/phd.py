"""Principal Hessian directions (Li 1992), from the response or its least-squares residuals."""

from collections.abc import Iterator

import numpy as np

from kdrstat._methods.candidate import (
    check_cost,
    from_spectrum,
    ordered_eigen,
    outer_product_weights,
    response_width,
    sphere,
)
from kdrstat._methods.model import Model, TestRow
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.chisquare import chi_square_tail, two_moment_tail
from kdrstat._numerics.progress import advance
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


def _hessians(z: Floats, signals: Floats, weights: Floats) -> Iterator[Floats]:
    return (z.T @ (z * (weights * signal)[:, None]) / weights.sum() for signal in signals.T)


def _spectrum(z: Floats, signals: Floats, weights: Floats) -> tuple[Floats, Floats]:
    hessians = _hessians(z, signals, weights)
    if signals.shape[1] == 1:
        return ordered_eigen(next(hessians))
    total = np.zeros((z.shape[1], z.shape[1]))
    for hessian in hessians:
        total += hessian @ hessian
        advance(of=signals.shape[1])
    squares, vectors = ordered_eigen(total)
    return np.sqrt(np.abs(squares)), vectors


def check_request(data: Observations, d: int) -> None:
    n, r = len(data), response_width(data)
    p = min(data.x.shape[1], n)
    check_cost(
        "pHd",
        data,
        4 * n * (r - 1) + 5 * r**2 + 8 * p**2,
        2 * r * (n + p) * p**2 + 4 * n * r**2 + 10 * r**3,
    )


def fit(data: Observations, d: int, *, residuals: bool) -> Model:
    z, matrix = sphere(data)
    values, vectors = _spectrum(z, _signals(z, data, residuals), data.weights)
    source = "least-squares residuals" if residuals else "response"
    return from_spectrum(values, vectors, matrix, d, f"Hessian: from the {source}")


def dimension_test(data: Observations, m: int, *, residuals: bool) -> TestRow:
    z, weights, n = sphere(data).z, data.weights, data.weights.sum()
    signals = _signals(z, data, residuals)
    signals = signals / np.sqrt(weights @ signals**2 / (n - 1))
    tested = _spectrum(z, signals, weights)[1][:, m:]
    statistic = n / 2 * float(sum((h**2).sum() for h in _hessians(z @ tested, signals, weights)))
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
