"""Sliced inverse regression (Li 1991), partial within groups (Chiaromonte, Cook and Li 2002)."""

from dataclasses import replace

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._data.responses import SliceCounts
from kdrstat._methods.candidate import from_spectrum, ordered_eigen, sphere
from kdrstat._methods.classical.slicing import Slices, slice_response
from kdrstat._methods.model import Model, TestRow
from kdrstat._numerics.arrays import Floats, Ints, one_hot, row_products
from kdrstat._numerics.chisquare import chi_square_tail, covariance_weights, gamma_tail
from kdrstat._numerics.moments import mean
from kdrstat._numerics.subspace import complement

# An eigenvalue this near 1 belongs to a direction that is constant within the slices.
_NO_NOISE = 1e-6
# Enough for the mean of a null law to 3%, and its standard deviation to 4%.
_DRAWS, _BATCH = 2000, 50


def most_directions(
    data: Observations, n_slices: SliceCounts = None, label: str = "SIR"
) -> tuple[int, str]:
    count = int(slice_response(data, n_slices).max()) + 1
    free = count - (1 if data.groups is None else len(np.unique(data.groups)))
    cells = data.response.slice_noun if data.groups is None else "slices"
    noun = "direction" if free == 1 else "directions"
    return free, f"{label} with {count} {cells} has {free} {noun}"


def fit(data: Observations, d: int, n_slices: SliceCounts = None) -> Model:
    z, matrix = sphere(data)
    slices = Slices.of(z, data, n_slices)
    return from_spectrum(*ordered_eigen(slices.between), matrix, d, n_slices=len(slices))


def dimension_test(data: Observations, m: int, n_slices: SliceCounts = None) -> TestRow:
    values = ordered_eigen(Slices.of(sphere(data).z, data, n_slices).between)[0]
    statistic = data.weights.sum() * values[m:].sum()
    df = (len(values) - m) * (most_directions(data, n_slices)[0] - m)
    return {"statistic": statistic, "df": df, "pvalue": chi_square_tail(statistic, df)}


def _moments(weights: Floats) -> Floats:
    """The mean and variance of a weighted sum of chi-squares."""
    return np.array([weights.sum(), 2 * weights @ weights])


def _leading_gain_moments(values: Floats, variances: Floats, count: int, d: int) -> Floats:
    """The simulated mean and variance of what `count` noise predictors add to d eigenvalues.

    These are the d largest, summed. Cook's law has a term for each of d directions, which holds
    only if all d eigenvalues are well above the noise.
    """
    rng, sums = np.random.default_rng(0), []
    for _ in range(_DRAWS // _BATCH):
        noise = rng.normal(size=(_BATCH, count, len(values))) * np.sqrt(variances)
        sums.append(np.linalg.eigvalsh(np.diag(values) + noise.mT @ noise)[:, -d:].sum(axis=1))
    return np.array([np.mean(sums) - values[:d].sum(), np.var(sums)])


def _coordinate_parts(
    data: Observations, columns: Ints, d: int | None, n_slices: SliceCounts
) -> tuple[float, Floats]:
    """The statistic, and its null mean and variance by our two laws, and by dr's two."""
    sphered, weights, n = sphere(data), data.weights, data.weights.sum()
    z, tested = sphered.z, sphered.beyond(columns)
    slices, p, count = Slices.of(z, data, n_slices), z.shape[1], len(columns)
    d, free, roots = min(d or p, p, len(slices)), len(slices) - 1, np.sqrt(slices.shares)[:, None]
    # The candidate matrix has the same eigenvalues among the contrasts of the slices.
    contrasts = complement(roots)
    means = contrasts.T @ (roots * slices.means)
    others = means - means @ tested @ tested.T
    values, (remaining, axes) = ordered_eigen(means @ means.T)[0], ordered_eigen(others @ others.T)
    errors = (one_hot(slices.codes) - slices.shares * (1 + z @ slices.means.T)) / roots.T

    def general(scores: Floats) -> Floats:
        return _moments(covariance_weights(row_products(z @ tested, errors @ scores), weights))

    if d >= min(p, free):
        # The statistic then has a term for each slice but one, where dr's laws stop at p.
        laws = [count * _moments(1 - values), general(contrasts)]
    else:
        sizes = ((z @ tested) ** 2).mean(axis=1, keepdims=True)
        spreads = 1 - remaining, mean(sizes * (errors @ contrasts @ axes) ** 2, weights)
        laws = [_leading_gain_moments(n * remaining, abs(each), count, d) for each in spreads]
    laws += [count * _moments(1 - values[:d]), general(np.linalg.svd(slices.means.T)[2][:d].T)]
    has_noise = values.max(initial=0) < 1 - _NO_NOISE
    return n * (values - remaining)[:d].sum() if has_noise else np.nan, np.array(laws)


def coordinate_test(
    data: Observations, columns: Ints, d: int | None, n_slices: SliceCounts = None
) -> TestRow:
    """Cook's (2004) test; groups are independent, so their statistics add.

    It has no null law, and gives NaN, if the slices fix some direction of the predictors.
    """
    parts = [data]
    if data.groups is not None:
        parts = [replace(data, groups=None).take(data.groups == g) for g in np.unique(data.groups)]
    statistics, laws = zip(
        *(_coordinate_parts(p, columns, d, n_slices) for p in parts), strict=True
    )
    statistic = sum(statistics)
    pvalue, general, of_dr, general_of_dr = (
        gamma_tail(statistic, *law) for law in np.sum(laws, axis=0)
    )
    return {
        "statistic": statistic,
        "pvalue": pvalue,
        "pvalue_general": general,
        "pvalue_corrected": pvalue,
        "pvalue_dr": of_dr,
        "pvalue_general_dr": general_of_dr,
    }
