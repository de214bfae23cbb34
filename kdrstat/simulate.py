"""Regressions whose central subspace is known, and simulation studies on them."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from kdrstat._api.arguments import checked_estimator
from kdrstat._api.sdr import sdr
from kdrstat._api.subspace_distance import subspace_distance
from kdrstat._checks import one_of, seed_from, whole_number, without_warnings
from kdrstat._methods.registry import DEFAULT_METHODS
from kdrstat._numerics.arrays import Floats
from kdrstat._runtime.parallel import run_tasks
from kdrstat._stored import Stored
from kdrstat.exceptions import KdrstatError

__all__ = ["Sample", "model_a", "model_b", "study"]


@dataclass(frozen=True, eq=False)
class Sample(Stored):
    """A simulated table with its true subspace.

    Parameters
    ----------
    data : DataFrame or dict of columns
    basis : array
        The true directions, with a row for each predictor.
    formula : str
        What `study` fits.

    Examples
    --------
    >>> sample = model_a()
    >>> sample.formula, sample.data.shape, sample.basis.shape
    ('y ~ .', (100, 5), (4, 2))
    """

    data: Any
    basis: Floats
    formula: str = "y ~ ."


def _draw(n: int, p: int, rng: Any) -> tuple[Floats, Floats]:
    generator = np.random.default_rng(seed_from(rng))
    return generator.normal(size=(whole_number("n", n, 1), p)), generator.normal(size=n)


def _sample(x: Floats, y: Floats, d: int) -> Sample:
    table = pd.DataFrame(x, columns=[f"x{j + 1}" for j in range(x.shape[1])])
    return Sample(table.assign(y=y), np.eye(x.shape[1], d))


def model_a(n: int = 100, *, tau: float = 0.4, rng: Any = 0) -> Sample:
    """y = x1 / (0.5 + (x2 + 1.5)^2) + (1 + x2)^2 + tau e, with 4 standard normal predictors.

    Model A of Fukumizu, Bach and Jordan (2009), who took tau = 0.1, 0.4 and 0.8.

    Parameters
    ----------
    n : int
        The number of rows.
    tau : float
        The standard deviation of the noise.
    rng : int or numpy.random.Generator

    Returns
    -------
    Sample

    Examples
    --------
    >>> model_a(tau=0.1, rng=1).basis.shape
    (4, 2)
    """
    x, noise = _draw(n, 4, rng)
    return _sample(x, x[:, 0] / (0.5 + (x[:, 1] + 1.5) ** 2) + (1 + x[:, 1]) ** 2 + tau * noise, 2)


def model_b(n: int = 500, *, a: float = 0.5, rng: Any = 0) -> Sample:
    """y = (x1 - a)^2 e / 2, with 10 standard normal predictors: only the spread depends on x.

    The published model B, at a = 0, 0.5 and 1.

    Parameters
    ----------
    n : int
        The number of rows.
    a : float
        The x1 at which the spread is 0.
    rng : int or numpy.random.Generator

    Returns
    -------
    Sample

    Examples
    --------
    >>> model_b(a=0).data.shape
    (500, 11)
    """
    x, noise = _draw(n, 10, rng)
    return _sample(x, 0.5 * (x[:, 0] - a) ** 2 * noise, 1)


_PUBLISHED = {
    "A": {f"A tau={tau}": partial(model_a, tau=tau) for tau in (0.1, 0.4, 0.8)},
    "B": {f"B a={a}": partial(model_b, a=a) for a in (0.0, 0.5, 1.0)},
}


def _replicate(
    models: Mapping[str, Callable[..., Sample]],
    methods: Mapping[str, Mapping[str, Any]],
    seed: int,
    task: tuple[str, int],
) -> list[tuple]:
    model, replication = task
    sample, rows = models[model](rng=np.random.default_rng([seed, replication])), []
    if not isinstance(sample, Sample):
        raise KdrstatError(f"The model {model!r} must return a simulate.Sample(data, basis).")
    d = np.reshape(sample.basis, (len(sample.basis), -1)).shape[1]
    for name, options in methods.items():
        start, fit = time.perf_counter(), None
        try:
            with without_warnings():
                fit = sdr(sample.formula, sample.data, d, **options)
            note = "" if fit.converged else "did not converge"
        except KdrstatError as failure:
            note = str(failure)
        seconds = time.perf_counter() - start
        error = subspace_distance(fit, sample.basis) if fit else np.nan
        rows.append((model, name, replication, error, seconds, note))
    return rows


def study(
    models: str | Sequence[str] | Mapping[str, Callable[..., Sample]] = ("A", "B"),
    methods: Sequence[str] | Mapping[str, Mapping[str, Any]] = DEFAULT_METHODS,
    n_replications: int = 100,
    *,
    rng: Any = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Fit every method to the same samples of every model, at the true d.

    Parameters
    ----------
    models : "A", "B", a list of them, or a dict of generators
        A letter stands for that model's three published settings. A generator is called as
        ``generator(rng=...)`` with a numpy Generator, and returns a `Sample`.
    methods : list of `sdr`'s method names, or a dict from a label to `sdr`'s arguments
    n_replications : int
        The samples of each model.
    rng, n_jobs
        As in `kdr`.

    Returns
    -------
    DataFrame
        A row for each fit: model, method, replication, error (the Frobenius distance to the
        true projector), seconds, and a note if the fit failed or did not converge.

    Examples
    --------
    >>> table = study("A", {"KDR": {"method": "kdr"}, "SIR": {"method": "sir", "n_slices": 6}}, 3)
    >>> table.groupby("method")["error"].mean().idxmin()
    'KDR'
    """
    if not isinstance(models, Mapping):
        letters = [
            one_of("A model", m, _PUBLISHED) for m in np.atleast_1d(np.array(models, object))
        ]
        models = {name: make for letter in letters for name, make in _PUBLISHED[letter].items()}
    if not isinstance(methods, Mapping):
        methods = {name: {"method": name} for name in np.atleast_1d(methods).tolist()}
    for options in methods.values():
        checked_estimator(options.get("method"), {})
    count = whole_number("n_replications", n_replications, 1)
    tasks = [(model, replication) for model in models for replication in range(count)]
    batches = run_tasks(
        partial(_replicate, models, methods, seed_from(rng)), tasks, n_jobs, "Study"
    )
    columns = ["model", "method", "replication", "error", "seconds", "note"]
    return pd.DataFrame([row for batch in batches for row in batch], columns=columns)
