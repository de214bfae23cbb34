"""Principal Hessian directions (Li 1992), from the response or its least-squares residuals."""

from collections.abc import Iterator

import numpy as np
import scipy

from kdrstat._data.observations import Observations
from kdrstat._data.partitions import Partitions, moment_sums, moments_from
from kdrstat._methods.candidate import (
    check_cost,
    from_spectrum,
    ordered_eigen,
    outer_product_weights,
    response_width,
    sphere,
)
from kdrstat._methods.model import Model, TestRow
from kdrstat._numerics.arrays import Floats, one_hot
from kdrstat._numerics.chisquare import chi_square_tail, two_moment_tail
from kdrstat._numerics.moments import mean
from kdrstat._numerics.ridge import inverse_root
from kdrstat._numerics.whitening import whitening
from kdrstat._runtime.progress import advance
from kdrstat.exceptions import KdrstatError


def _signals(z: Floats, data: Observations, residuals: bool) -> Floats:
    """The response or its least-squares residuals; (n, r).

    One column keeps its scale, as in R's dr. Several are whitened, so that labels cannot matter.
    """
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
    return _joint_spectrum(_hessians(z, signals, weights), signals.shape[1])


def _joint_spectrum(hessians: Iterator[Floats], count: int) -> tuple[Floats, Floats]:
    if count == 1:
        return ordered_eigen(next(hessians))
    total = np.zeros(())
    for hessian in hessians:
        total = total + hessian @ hessian
        advance(of=count)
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
    return from_spectrum(values, vectors, matrix, d)


def on_table(model: Model, sample: Observations, table: Partitions, *, residuals: bool) -> Model:
    """One pass for the covariance of x and the response, and one for the Hessians."""
    p, n_classes = sample.x.shape[1], sample.response.n_classes

    def columns(rows: Observations) -> Floats:
        indicators = one_hot(rows.response.codes, n_classes)[:, 1:]
        return np.hstack([rows.x, rows.response.values, indicators])

    near = whitening(sample.x, sample.weights).matrix
    origin = mean(columns(sample), sample.weights)
    rough = scipy.linalg.block_diag(near, np.eye(len(origin) - p))
    [sums] = table.summed(
        lambda rows: [moment_sums((columns(rows) - origin) @ rough, rows.weights)]
    )
    size, shift, covariance = moments_from(sums)
    root = inverse_root(covariance[:p, :p]).T
    to_signals = np.vstack(
        [-root @ root.T @ covariance[:p, p:] * residuals, np.eye(len(origin) - p)]
    )
    if (count := to_signals.shape[1]) > 1:
        to_signals = to_signals @ inverse_root(to_signals.T @ covariance @ to_signals).T

    def hessians(rows: Observations) -> list[Floats]:
        both = (columns(rows) - origin) @ rough - shift
        found = _hessians(both[:, :p] @ root, both @ to_signals, rows.weights)
        return [each * (rows.size / size) for each in found]

    spectrum = _joint_spectrum(iter(table.summed(hessians)), count)
    return from_spectrum(*spectrum, near @ root, model.d)


def dimension_test(data: Observations, m: int, *, residuals: bool) -> TestRow:
    z, weights, n = sphere(data).z, data.weights, data.weights.sum()
    signals = _signals(z, data, residuals)
    signals = signals / np.sqrt(weights @ signals**2 / (n - 1))
    tested = _spectrum(z, signals, weights)[1][:, m:]
    statistic = n / 2 * float(sum((h**2).sum() for h in _hessians(z @ tested, signals, weights)))
    count, k = signals.shape[1], tested.shape[1]
    df = count * k * (k + 1) // 2
    general = outer_product_weights(z @ tested, signals, weights, shift=1) / 2
    row = {"statistic": statistic, "df": df, "pvalue": two_moment_tail(statistic, general)}
    row["pvalue_dr"] = chi_square_tail(statistic, df)  # for normal predictors only
    if residuals:
        row["pvalue_general"] = row["pvalue"]
    if residuals and m == 0:
        null = np.tile(outer_product_weights(z, np.ones((len(z), 1)), weights) / 2, count)
        row["pvalue_independence"] = two_moment_tail(statistic, null)
    return row
