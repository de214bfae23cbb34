"""Tables for the independence tests. With effect 0 the null hypothesis holds."""

import numpy as np
import pandas as pd


def _table(x, y, z=None):
    columns = {"y": y}
    for letter, block in (("x", x), ("z", z)):
        if block is not None:
            frame = pd.DataFrame(block)
            columns |= {f"{letter}{j + 1}": frame.iloc[:, j] for j in range(frame.shape[1])}
    return pd.DataFrame(columns)


def _unconditional(make):
    return lambda seed, effect, n=150: _table(*make(np.random.default_rng(seed), n, effect))


def _one_of(p):
    def make(rng, n, effect):
        x = rng.normal(size=(n, p))
        return x * 10.0 ** rng.uniform(-4, 4, p), effect * x[:, 0] ** 2 + rng.normal(size=n)

    return make


UNCONDITIONAL = {
    "continuous, 1 predictor": _one_of(1),
    "continuous, 1 of 5, mixed units": _one_of(5),
    "continuous, 1 of 13, mixed units": _one_of(13),
    "binary": lambda r, n, e: (x := r.random(n) < 0.3, r.random(n) < 0.3 + 0.3 * e * x),
    "tied": lambda r, n, e: (x := r.poisson(1, n), r.poisson(0.7 + 0.5 * e * x)),
    "sign of a product, 2 of 10": lambda r, n, e: (
        x := r.normal(size=(n, 10)),
        np.sign(e * x[:, 0] * x[:, 1] + 0.1 * r.normal(size=n)),
    ),
    "Cauchy": lambda r, n, e: (x := r.standard_cauchy(n), 0.5 * e * x + r.standard_cauchy(n)),
}
UNCONDITIONAL = {name: _unconditional(make) for name, make in UNCONDITIONAL.items()}


def _conditional(n_given, make, n_rows=300):
    """`make` gets z, two independent standard normal noises, the effect and the generator."""

    def design(seed, effect, n=n_rows):
        rng = np.random.default_rng(seed)
        z, u, v = rng.normal(size=(n, n_given)), rng.normal(size=n), rng.normal(size=n)
        x, y, *given = make(z.T, u, v, effect, rng)
        return _table(x, y, given[0] if given else z)

    return design


def _mixed(u, v, effect, strength=0.3):
    return 0.5 * (v + strength * effect * u)


def _factor_given(z, u, v, e, r):
    level = r.integers(4, size=len(u))
    shift = np.array([0, 2, -1, 0.5])[level] + z[0]
    given = pd.DataFrame({"f": np.array(list("abcd"))[level], "z": z[0]})
    return shift + 0.5 * u, np.abs(shift) + _mixed(u, v, e), given


def _all_discrete(z, u, v, e, r):
    given = (z > 0).T
    return given.sum(axis=1) + u > 1.5, given @ [1, -1, 1] + v + 0.5 * e * u > 0.5, given


def _three_classes(z, u, v, e, r):
    label = np.array(list("abc"))[np.digitize(z[0] + z[1] + v + 0.5 * e * u, [-0.8, 0.8])]
    return np.sin(z[0]) + z[1] + 0.5 * u, label


def _heavy(z, u, v, e, r):
    given = r.standard_t(3, z.shape)
    x_noise, y_noise = (w / np.sqrt(r.chisquare(3, len(u)) / 3) for w in (u, v))
    return given[0] + 0.5 * x_noise, given[0] - given[1] + _mixed(x_noise, y_noise, e), given.T


def _additive(z, u, v, e, r):
    shared = np.cos(1.5 * z).sum(axis=0)
    return shared + 0.5 * u, shared + _mixed(u, v, e)


CONDITIONAL = {
    "one curve": _conditional(
        1, lambda z, u, v, e, r: (np.sin(2 * z[0]) + u / 2, z[0] ** 2 + _mixed(u, v, e, 0.25))
    ),
    "five linear": _conditional(
        5, lambda z, u, v, e, r: ((s := z.sum(axis=0) / 5**0.5) + u / 2, s + _mixed(u, v, e))
    ),
    "one of five": _conditional(
        5, lambda z, u, v, e, r: (np.tanh(z[0] + u / 2), (z[0] + _mixed(u, v, e)) ** 3)
    ),
    "shared spread": _conditional(
        2, lambda z, u, v, e, r: ((s := np.exp(z[0] / 2)) * u, z[1] + s * v * np.exp(0.4 * e * u))
    ),
    "binary x and y": _conditional(
        3, lambda z, u, v, e, r: (z[0] + z[1] + u > 0, z[0] + z[1] + v + 0.7 * e * u > 0)
    ),
    "three classes": _conditional(3, _three_classes),
    "counts": _conditional(
        2,
        lambda z, u, v, e, r: (
            r.poisson(np.exp(0.5 + z[0] / 2 + 0.4 * u)),
            r.poisson(np.exp(0.5 + z[0] / 2 + 0.4 * e * u)),
        ),
    ),
    "factor in z": _conditional(1, _factor_given),
    "all discrete": _conditional(3, _all_discrete),
    "heavy tails": _conditional(3, _heavy),
    "interaction": _conditional(
        4, lambda z, u, v, e, r: (z[0] * z[1] + u / 2, z[0] * z[1] + z[2] + _mixed(u, v, e))
    ),
    "six curves": _conditional(6, _additive),
    "x nearly fixed by z": _conditional(
        2, lambda z, u, v, e, r: (np.abs(z[0]) + 0.02 * u, np.abs(z[0]) + 0.04 * _mixed(u, v, e))
    ),
}


def _correlated(u, v, rho):
    """Standard normal, with correlation rho with u."""
    return rho * u + np.sqrt(1 - rho**2) * v


def _shared(n_given, mean, noise=0.5, n_rows=300):
    """Both sides are the same function of z, plus noises with correlation 0.3 * effect."""

    def make(z, u, v, e, r):
        return mean(z) + noise * u, mean(z) + noise * _correlated(u, v, 0.3 * e)

    return _conditional(n_given, make, n_rows)


def _events(n_given, risk, cut, rho, n_rows, coarsen=lambda z: z):
    def make(z, u, v, e, r):
        return risk(z) + u > cut, risk(z) + _correlated(u, v, rho * e) > cut, coarsen(z.T)

    return _conditional(n_given, make, n_rows)


def _sparse_counts(z, u, v, e, r):
    return [np.floor(np.exp(0.4 * z[0] + w - 1.5)) for w in (u, _correlated(u, v, 0.6 * e))]


def _matched(size, slope=0):
    """Sets of rows share an effect; with a slope, a covariate matters too."""

    def make(z, u, v, e, r):
        sets = np.arange(len(u)) // size
        shared = z[0, sets] + slope * np.sin(2 * z[1])
        given = pd.DataFrame({"set": pd.Categorical(sets)} | ({"z": z[1]} if slope else {}))
        return shared + u, shared + _correlated(u, v, 0.5 * e), given

    return make


def _fast_sine(z, u, v, e, r):
    """After Lundborg, Kim, Shah and Samworth's paper on the projected covariance measure."""
    wave = np.sin(2 * np.pi * z[0])
    return wave + (0.1 + 0.9 * e) * u, wave + 0.2 * e * (wave + u) ** 2 + v


def _changing_sign(z, u, v, e, r):
    noise = _correlated(u, v, 0.6 * e * np.sin(3 * z[0]))
    return np.cos(z[0]) + 0.1 * u, np.exp(z[0]) + 0.1 * noise


HARD = {
    "1% events, binary z": _events(1, lambda z: 0, 2.33, 0.8, 1500, lambda z: z > 0),
    "5% events": _events(2, lambda z: z[0] / 2, 1.85, 0.7, 500),
    "sparse counts": _conditional(2, _sparse_counts, 400),
    "matched pairs": _conditional(2, _matched(2), 120),
    "fast sine": _conditional(7, _fast_sine, 500),
    "changing sign": _conditional(1, _changing_sign, 400),
    "shared step": _shared(2, lambda z: 2.0 * (z[0] > 0.3)),
    "staircase": _shared(2, lambda z: np.floor(1.5 * z[1])),
    "corner": _shared(3, lambda z: 2.0 * ((z[0] > 0) & (z[1] > -0.3))),
    "oblique wave": _shared(4, lambda z: np.sin(z[0] + z[1] - z[2])),
    "oblique kink": _shared(3, lambda z: np.abs(z[0] + z[1]), 0.1),
    "curved interaction": _shared(4, lambda z: 2 * np.sin(2 * z[0]) * np.cos(z[2])),
    "ten faint curves": _shared(10, lambda z: np.cos(1.5 * z).sum(axis=0)),
    "steep curve, little noise": _shared(3, lambda z: np.tanh(3 * z[0]), 0.01),
    "cone": _shared(3, lambda z: np.linalg.norm(z, axis=0), 0.1),
    "chequerboard": _shared(3, lambda z: np.sign(z[0] * z[1])),
    "2% events, steep risk": _events(1, lambda z: z[0], 2.9, 0.8, 1000),
    "1% events, continuous z": _events(2, lambda z: z[0] / 2, 2.6, 0.8, 1500),
    "matched triples and a covariate": _conditional(2, _matched(3, 1), 180),
}


def _distance(z):
    return 2 * np.linalg.norm(z[:3].T - [0.5, -1, 0.3], axis=1)


def _times_z(n_given, response):
    """The effect of x changes its sign with the third column of z."""

    def make(z, u, v, e, r):
        x = np.sin(z[0]) + u
        return x, np.tanh(z[1]) + response(x, e * z[2], v)

    return _conditional(n_given, make, 500)


JOINT = {
    "rotated chequerboard": _shared(4, lambda z: np.sign((z[0] + z[1] - z[2]) * (z[0] - 2 * z[1]))),
    "three-way sign": _shared(4, lambda z: np.sign(z[0] * z[1] * z[2])),
    "ball": _shared(3, lambda z: 2.0 * (np.linalg.norm(z, axis=0) < 1.5)),
    "distance from a point": _shared(5, _distance, 0.25),
    "maximum": _shared(4, lambda z: 2 * z.max(axis=0), 0.25),
    "largest absolute value": _shared(3, lambda z: 2 * np.abs(z).max(axis=0)),
    "fine chequerboard": _shared(2, lambda z: np.sign(np.sin(2 * z).prod(axis=0))),
    "square times z": _times_z(7, lambda x, w, v: 0.2 * x**2 * w + v),
    "spread times z": _times_z(4, lambda x, w, v: np.exp(0.3 * x * np.tanh(w)) * v),
}
