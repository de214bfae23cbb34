"""scikit-learn transformers. They need the extra: pip install ".[sklearn]"."""

import inspect
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from kdrstat._api.sdr import sdr
from kdrstat._checks import one_of, warn, without_warnings
from kdrstat._formula.precision import as_floats
from kdrstat._formula.syntax import deparse
from kdrstat._formula.vectors import settle
from kdrstat._frame.problem import LEAST_ROWS
from kdrstat._frame.spelling import is_partly_labelled
from kdrstat._frame.table import Table, without_caller_scope
from kdrstat._frame.weights import are_fractional
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import mean, standard_deviations
from kdrstat._results.fit import Fit
from kdrstat.exceptions import KdrstatError

__all__ = ["KDR", "SDR"]

_MOST_CLASSES = 10


def _response_columns(y: Any, validated: np.ndarray) -> list[pd.Series]:
    """With their own names and types, which validation loses."""
    if not isinstance(validated, np.ndarray):
        raise KdrstatError("y is a sparse matrix. Pass y.toarray().")
    if validated.dtype.names:
        raise KdrstatError(
            "y is a structured array. For censored times, use kdr('Surv(time, event) ~ .', table)."
        )
    if isinstance(y, pd.Series | pd.DataFrame | pd.Index | pd.api.extensions.ExtensionArray):
        return [column for _, column in pd.DataFrame(y).items()]
    if hasattr(y, "columns"):
        table = Table(y, {})
        return [table.column(name).rename(name) for name in table.names]
    return [pd.Series(column) for column in validated.reshape(len(validated), -1).T]


def _checked_weights(sample_weight: Any, n: int) -> Floats:
    if np.isscalar(sample_weight) or sample_weight is None:
        sample_weight = np.full(n, 1 if sample_weight is None else sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n,):
        raise KdrstatError(f"sample_weight must have the shape {(n,)}, not {weights.shape}.")
    if (weights < 0).any():
        raise KdrstatError(f"sample_weight must be at least 0, and holds {weights.min():g}.")
    if not weights.any():
        raise KdrstatError("Every sample_weight is zero. Give some rows a positive weight.")
    return weights


def _free_name(name: str, taken: Any) -> str:
    """One that a formula can quote."""
    name = name.replace("`", "'")
    while not name or name in taken:
        name += "_"
    return name


class _Reducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    n_components: int | str
    response: str
    random_state: Any

    def _options(self) -> dict[str, Any]:
        raise NotImplementedError

    def _is_classes(self, column: pd.Series, weights: Floats) -> bool:
        if one_of("response", self.response, ("auto", "numeric", "classes")) != "auto":
            return self.response == "classes"
        if pd.api.types.infer_dtype(column) == "integer":
            n_rows = np.count_nonzero(weights) if are_fractional(weights).any() else weights.sum()
            return column[weights > 0].nunique() <= min(_MOST_CLASSES, n_rows / 2)
        if isinstance(column.dtype, pd.CategoricalDtype) and is_partly_labelled(
            column.cat.categories
        ):
            raise KdrstatError(
                "y holds numbers as text: some of its numbers have labels. Convert it with "
                "pandas.to_numeric, after a look at those, or pass response='classes'."
            )
        return bool(as_floats(settle(column)).dtype != float)

    def _formula_and_table(
        self, x: Floats, y: list[pd.Series], weights: Floats
    ) -> tuple[str, dict[str, Any]]:
        """Every column is named, as '.' would doubt one that looks like an identifier."""
        table: dict[str, Any] = {}
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(x.shape[1])])
        for name, values in zip(names, x.T, strict=True):
            table[_free_name(name, table)] = values
        terms, responses = [deparse(("name", name)) for name in table], []
        for j, column in enumerate(y):
            is_named = isinstance(column.name, str) and column.name.isidentifier()
            name = _free_name(column.name if is_named else f"y{j}", table)
            is_classes = self._is_classes(column, weights)
            has_order = is_classes and getattr(column.dtype, "ordered", False)
            table[name] = column.array if has_order else np.asarray(column)
            responses.append(f"{'factor' if is_classes else 'as.numeric'}(`{name}`)")
        if len(terms) > 3 and not hasattr(self, "feature_names_in_"):
            terms[1:-1] = ["..."]
        return f"{' + '.join(responses)} ~ {' + '.join(terms)}", table

    def _reduce(self, formula: str, table: dict[str, Any], weights: Floats) -> Fit:
        rng = self.random_state
        if rng is None or isinstance(rng, np.random.RandomState):
            rng = check_random_state(rng).randint(2**31 - 1)
        kind = "sampling_weights" if are_fractional(weights).any() else "weights"
        options = {kind: weights, "rng": rng, **self._options()}
        result = sdr(formula, table, self.n_components, **options)
        if result.d:
            return result
        warn(
            "No dependence of y on X was found. The best direction is kept so "
            "that the next step has a column, but it is probably noise."
        )
        options |= {"sparse": False} if "sparse" in options else {}
        with without_warnings():  # those about the table have been given
            return sdr(formula, table, 1, **options)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Find the directions of X that carry y.

        Parameters
        ----------
        X : (n, p) array or DataFrame
        y : (n,) or (n, q) array
        sample_weight : (n,) array, optional
            Whole numbers are the copies of each row, as `weights` in `kdr`. Any others are
            `sampling_weights`, whose scale does not matter.

        Returns
        -------
        self

        Examples
        --------
        >>> from sklearn.datasets import load_wine
        >>> X, y = load_wine(return_X_y=True)
        >>> SDR(2).fit(X, y).n_components_
        2
        """
        # If this fit fails, an earlier one must not answer for it.
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        x, validated = validate_data(
            self,
            X,
            y,
            multi_output=True,
            dtype=float,
            ensure_min_samples=LEAST_ROWS if sample_weight is None else 2,
            ensure_min_features=self.n_components if isinstance(self.n_components, int) else 1,
        )
        weights = _checked_weights(sample_weight, len(x))
        formula, table = self._formula_and_table(x, _response_columns(y, validated), weights)
        with without_caller_scope():
            self.result_ = self._reduce(formula, table, weights)
        self.components_ = self.result_.directions.to_numpy().T
        self.mean_ = mean(x, weights)
        self.scale_ = standard_deviations((x - self.mean_) @ self.components_.T, weights)
        self._n_features_out = self.n_components_ = self.result_.d
        return self

    def transform(self, X: Any) -> Floats:
        """The scores, scaled to variance 1 on the training rows.

        Parameters
        ----------
        X : (n, p) array or DataFrame

        Returns
        -------
        (n, n_components) array

        Examples
        --------
        >>> from sklearn.datasets import load_wine
        >>> X, y = load_wine(return_X_y=True)
        >>> SDR(2).fit(X, y).transform(X).std(axis=0).round(6).tolist()
        [1.0, 1.0]
        """
        check_is_fitted(self)
        x = validate_data(self, X, reset=False, dtype=float)
        return (x - self.mean_) @ self.components_.T / self.scale_

    def get_support(self, indices: bool = False) -> np.ndarray:
        """Which features have a loading.

        Parameters
        ----------
        indices : bool
            Whether to give their positions, and not a mask.

        Returns
        -------
        array

        Examples
        --------
        >>> from sklearn.datasets import load_wine
        >>> X, y = load_wine(return_X_y=True)
        >>> int(SDR(2).fit(X, y).get_support().sum())
        13
        """
        check_is_fitted(self)
        mask = self.components_.any(axis=0)
        return np.flatnonzero(mask) if indices else mask

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A parameter that is newer than the pickle takes its default."""
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        super().__setstate__(defaults | state)


class KDR(_Reducer):
    """Kernel dimension reduction as a transformer.

    Parameters
    ----------
    n_components : int or "auto"
        The number of directions, which messages and `result_` call d. "auto" keeps at least one.
    response : {"auto", "numeric", "classes"}
        "auto" takes a y of text, booleans, categories or at most 10 integers as classes.
        X must be numeric.
    random_state : int, RandomState, Generator or None
        For the folds of ``n_components="auto"``, and the resamples of `result_`.
    bandwidth, response_bandwidth, regularization, shrinkage, sparse, standardize, solver
        As in `kdr`.

    Attributes
    ----------
    components_ : (n_components, p) array
        The directions. `transform` gives ``(X - mean_) @ components_.T / scale_``.
    result_ : Fit
        As `kdr` returns it, for `summary()` and the rest.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> KDR(n_components=2).fit_transform(*load_wine(return_X_y=True)).shape
    (178, 2)
    """

    def __init__(
        self,
        n_components: int | str = 2,
        *,
        bandwidth: float | str = "auto",
        response_bandwidth: float | str = "auto",
        regularization: float | str = "auto",
        shrinkage: float | str = "auto",
        sparse: bool | str = "auto",
        standardize: bool = True,
        solver: str = "auto",
        response: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.bandwidth = bandwidth
        self.response_bandwidth = response_bandwidth
        self.regularization = regularization
        self.shrinkage = shrinkage
        self.sparse = sparse
        self.standardize = standardize
        self.solver = solver
        self.response = response
        self.random_state = random_state

    def _options(self) -> dict[str, Any]:
        kernels = "bandwidth", "response_bandwidth", "regularization"
        names = *kernels, "shrinkage", "sparse", "standardize", "solver"
        return {"method": "kdr"} | {name: getattr(self, name) for name in names}


class SDR(_Reducer):
    """Any method of `sdr` as a transformer. Other parameters and the attributes are as in `KDR`.

    The default of one component is the most that SIR has for two classes.

    Parameters
    ----------
    n_components : int or "auto"
    method : str
        Any of `sdr`'s.
    n_slices : int, optional
    response : {"auto", "numeric", "classes"}
    random_state : int, RandomState, Generator or None

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> SDR(2, method="save").fit(*load_wine(return_X_y=True)).components_.shape
    (2, 13)
    """

    def __init__(
        self,
        n_components: int | str = 1,
        *,
        method: str = "sir",
        n_slices: int | None = None,
        response: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.n_slices = n_slices
        self.response = response
        self.random_state = random_state

    def _options(self) -> dict[str, Any]:
        return {"method": self.method, "n_slices": self.n_slices}
