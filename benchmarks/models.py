"""Regressions with a known central subspace. Each takes a seed, and may take `n`."""

from functools import partial

import numpy as np
import pandas as pd

from kdrstat.simulate import Sample


def _sample(x, y, basis):
    table = pd.DataFrame(x).rename(columns=lambda j: f"x{j + 1}")
    if y.ndim == 1:
        return Sample(table.assign(y=y), basis)
    return Sample(table.assign(y1=y[:, 0], y2=y[:, 1]), basis, "y1 + y2 ~ .")


def _normal(rho=0.0):
    def draw(rng, n, p):
        correlation = rho ** np.abs(np.arange(p) - np.arange(p)[:, None])
        return rng.normal(size=(n, p)) @ np.linalg.cholesky(correlation).T

    return draw


def _outside_the_notch(rng, n, p):
    candidates = rng.uniform(size=(4 * n, p))
    return candidates[candidates.max(axis=1) > 0.7][:n]


def _model(n, p, basis, link, law=None, noise="standard_normal"):
    """y = link(z, e, rng) with z = x @ basis. A number for the basis asks for a random one."""

    def draw(seed, n=n, p=p):
        rng = np.random.default_rng(seed)
        x = (law or _normal())(rng, n, p)
        if isinstance(basis, int):
            axes = np.linalg.qr(rng.normal(size=(p, basis)))[0]
        else:
            axes = np.array([np.pad(column, (0, p - len(column))) for column in basis], float).T
        return _sample(x, link((x @ axes).T, getattr(rng, noise)(size=n), rng), axes)

    return draw


def _link_a(z, e, _, tau):
    return z[0] / (0.5 + (z[1] + 1.5) ** 2) + (1 + z[1]) ** 2 + tau * e


def _link_b(z, e, _, a):
    return 0.5 * (z[0] - a) ** 2 * e


_FIRST, _FIRST_TWO = [[1]], [[1], [0, 1]]

# The peers in peers.csv were run on seeds 0, 1, ... of exactly these draws.
STANDARD = {
    **{f"A tau={t}": _model(100, 4, _FIRST_TWO, partial(_link_a, tau=t)) for t in (0.1, 0.4, 0.8)},
    **{f"B a={a}": _model(500, 10, _FIRST, partial(_link_b, a=a)) for a in (0.0, 0.5, 1.0)},
    "A correlated": _model(150, 8, _FIRST_TWO, partial(_link_a, tau=0.4), _normal(0.9)),
    "notched cube": _model(
        100, 4, [[0, 1]], lambda z, e, _: np.sin(np.pi * z[0] + 1) ** 2 + e / 5, _outside_the_notch
    ),
    "product": _model(200, 10, _FIRST_TWO, lambda z, e, _: z[0] * (z[0] + z[1] + 1) + e / 2),
    "mean and spread": _model(200, 6, _FIRST_TWO, lambda z, e, _: z[0] + 0.4 * np.exp(z[1]) * e),
    "cauchy noise": _model(
        200,
        8,
        [np.array([1, 2, -1]) / 6**0.5],
        lambda z, e, _: abs(z[0]) + e / 5,
        noise="standard_cauchy",
    ),
    "narrow contrast": _model(
        150, 8, [[1, -1]], lambda z, e, _: 5 * z[0] ** 2 + e / 2, _normal(0.9)
    ),
    "ring": _model(
        200, 8, _FIRST_TWO, lambda z, e, _: np.where(np.hypot(*z) + 0.15 * e > 1.18, "out", "in")
    ),
}


def _skewed(rng, n, p):
    return (rng.chisquare(3, (n, p)) - 3) / 6**0.5


def _heavy(rng, n, p):
    return rng.standard_t(4, (n, p)) / 2**0.5


def _uniform(rng, n, p):
    return rng.uniform(-(3**0.5), 3**0.5, (n, p))


def _half_binary(rng, n, p):
    x = rng.normal(size=(n, p))
    return np.where(np.arange(p) % 2, x, np.sign(x))


# Dense, random directions, and predictors that are not all normal.
FURTHER = {
    "linear": _model(150, 8, 1, lambda z, e, _: z[0] + e / 2, _normal(0.5)),
    "sine, skewed x": _model(200, 8, 1, lambda z, e, _: np.sin(2 * z[0]) + 0.3 * e, _skewed),
    "log-normal, heavy x": _model(200, 6, 1, lambda z, e, _: np.exp(z[0] + 0.4 * e), _heavy),
    "ratio, binary x": _model(
        200, 10, 2, lambda z, e, _: z[0] / (0.5 + (z[1] + 1.5) ** 2) + e / 5, _half_binary
    ),
    "square and sine, heavy x": _model(
        250, 8, 2, lambda z, e, _: z[0] ** 2 / 2 + np.sin(1.5 * z[1]) + 0.3 * e, _heavy
    ),
    "spread, skewed x": _model(300, 6, 1, lambda z, e, _: np.exp(0.7 * z[0]) * e, _skewed),
    "logistic": _model(300, 8, 1, lambda z, e, _: 2.5 * z[0] > e, _normal(0.8), "logistic"),
    "exclusive or": _model(300, 6, 2, lambda z, e, _: z[0] * z[1] + e / 5 > 0, _uniform),
    "counts, binary x": _model(
        200, 8, 1, lambda z, _, rng: rng.poisson(np.exp(0.5 + 0.7 * z[0])), _half_binary
    ),
    "two responses": _model(
        200, 8, 2, lambda z, e, rng: np.c_[z[0] + e / 2, rng.normal(abs(z[1]), 0.4)], _normal(0.5)
    ),
    "three directions": _model(
        400, 8, 3, lambda z, e, _: z[0] + z[1] ** 2 / 2 + np.sin(1.5 * z[2]) + 0.3 * e
    ),
    "weak square, skewed x": _model(200, 6, 1, lambda z, e, _: 0.4 * z[0] ** 2 + 1.5 * e, _skewed),
    "ripple": _model(300, 5, 1, lambda z, e, _: np.sin(4 * z[0]) + 0.3 * e),
}
WEAK_LINE = _model(100, 4, _FIRST, lambda z, e, _: 0.4 * z[0] + e)
FOUR_DIRECTIONS = _model(
    20_000, 10, 4, lambda z, e, _: z[0] * z[1] + np.sin(1.5 * z[2]) + z[3] ** 2 / 2 + e / 2
)


def pure_noise(seed, p=6):
    draws = np.random.default_rng(seed).normal(size=(200, p + 1))
    return _sample(draws[:, 1:], draws[:, 0], np.empty((p, 0)))


def _sparse_model(n, p, rho, loadings, link, adjacent=False):
    """`loadings` has a row for each direction, on a few predictors of an autoregression."""
    active = np.transpose(loadings) / np.linalg.norm(loadings, axis=1)

    def draw(seed, n=n, p=p):
        rng = np.random.default_rng([seed, 11])
        x, basis = rng.normal(size=(n, p)), np.zeros((p, active.shape[1]))
        for j in range(1, p):
            x[:, j] = rho * x[:, j - 1] + np.sqrt(1 - rho**2) * x[:, j]
        run = rng.integers(p - len(active)) + np.arange(len(active))
        basis[run if adjacent else rng.choice(p, len(active), replace=False)] = active
        return _sample(x, link((x @ basis).T, rng.normal(size=n), rng), basis)

    return draw


def _three_classes(z, e, rng):
    second = np.where(z[1] + 0.3 * rng.normal(size=len(e)) > 0, "b", "c")
    return np.where(z[0] + 0.3 * e > 0.5, "a", second)


_PAIRS = [[1, 1, 0, 0], [0, 0, 1, -1]]

# The peers in sparse_peers.csv were run on seeds 0, 1, ... of exactly these draws.
# "ten faint" and "scale" follow the designs M1 and M3 of Zeng, Mai and Zhang's paper on SEAS.
SPARSE = {
    "line": _sparse_model(200, 1000, 0.5, [[3, 1.5, 2, -2, 1.5]], lambda z, e, _: z[0] + e / 2),
    "curve": _sparse_model(200, 500, 0.5, [[1, -1, 1, 1]], lambda z, e, _: np.exp(z[0]) + e / 2),
    "bowl": _sparse_model(300, 200, 0.3, [[1, 1, 1]], lambda z, e, _: z[0] ** 2 + e / 2),
    "ratio": _sparse_model(
        300, 200, 0.3, _PAIRS, lambda z, e, _: z[0] / (0.5 + (z[1] + 1.5) ** 2) + 0.2 * e
    ),
    "product": _sparse_model(300, 100, 0, _PAIRS, lambda z, e, _: z[0] * (z[1] + 1) + 0.4 * e),
    "spread": _sparse_model(
        400, 100, 0.3, _PAIRS, lambda z, e, _: z[0] + np.exp(0.8 * z[1]) * e / 2
    ),
    "masked": _sparse_model(
        200, 200, 0.8, [[1, -1.6, 1]], lambda z, e, _: np.tanh(2 * z[0]) + 0.15 * e, True
    ),
    "classes": _sparse_model(300, 500, 0.3, _PAIRS, _three_classes),
    "ring": _sparse_model(
        300,
        100,
        0,
        np.eye(2),
        lambda z, e, _: np.where(np.hypot(*z) + 0.15 * e > 1.18, "out", "in"),
    ),
    "ten faint": _sparse_model(
        200,
        1000,
        0.5,
        [[1, 3, 2, 4, 1.5, 3.5, 2.5, 2, 3, 1]],
        lambda z, e, _: 0.85 * z[0] + e,
        True,
    ),
    "scale": _sparse_model(
        200,
        1000,
        0.5,
        [[5, 4, 6, 3, 5, 4], [4, 5, 3, -6, -4, -5]],
        lambda z, e, _: 1.1 * z[0] * np.exp(1.1 * z[1] + e / 2),
        True,
    ),
    "twenty active": _sparse_model(
        400, 200, 0.3, [[1, -1] * 10], lambda z, e, _: np.sin(z[0]) + z[0] + e / 2
    ),
}
