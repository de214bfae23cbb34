"""scikit-learn transformers. They need the extra: pip install ".[sklearn]"."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from kdrstat._api.sdr import sdr
from kdrstat._checks import one_of
from kdrstat._design.problem import LEAST_ROWS
from kdrstat._design.table import settle
from kdrstat._numerics.arrays import Floats

__all__ = ["KDR", "SDR"]

_MOST_CLASSES = 10


class _Reducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    n_components: int | str
    response: str
    random_state: Any

    def _options(self) -> dict[str, Any]:
        raise NotImplementedError

    def _is_classes(self, column: np.ndarray) -> bool:
        if one_of("response", self.response, ("auto", "numeric", "classes")) != "auto":
            return self.response == "classes"
        if column.dtype.kind in "iu":
            return len(np.unique(column)) <= min(_MOST_CLASSES, len(column) / 2)
        return bool(settle(pd.Series(column)).dtype != float)

    def fit(self, X: Any, y: Any) -> Self:
        """Find the directions of X (n, p) that carry y, which may have several columns."""
        y_names = pd.DataFrame(y).columns if isinstance(y, pd.Series | pd.DataFrame) else []
        least = self.n_components if isinstance(self.n_components, int) else 1
        x, y = validate_data(
            self,
            X,
            y,
            multi_output=True,
            dtype=float,
            ensure_min_samples=LEAST_ROWS,
            ensure_min_features=least,
        )
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(x.shape[1])])
        table, responses = pd.DataFrame(x, columns=names), []
        for j, column in enumerate(np.reshape(y, (len(x), -1)).T):
            name = y_names[j] if len(y_names) and str(y_names[j]).isidentifier() else f"y{j}"
            while name in table:
                name += "_"
            table[name] = column
            responses.append(f"{'factor' if self._is_classes(column) else 'as.numeric'}(`{name}`)")
        formula = f"{' + '.join(responses)} ~ ."
        self.result_ = sdr(
            formula, table, self.n_components, rng=self.random_state, **self._options()
        )
        self.components_ = self.result_.directions.to_numpy().T
        self.mean_ = x.mean(axis=0)
        self.scale_ = self.result_.scores.to_numpy().std(axis=0)
        self._n_features_out = self.n_components_ = self.result_.d
        return self

    def transform(self, X: Any) -> Floats:
        """The scores, scaled to variance 1 on the training rows."""
        check_is_fitted(self)
        x = validate_data(self, X, reset=False, dtype=float)
        return (x - self.mean_) @ self.components_.T / self.scale_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class KDR(_Reducer):
    """Kernel dimension reduction as a transformer. The kernel options are those of `kdr`.

    Parameters
    ----------
    n_components : int or "auto"
        The number of directions, which messages and `result_` call d.
    response : {"auto", "numeric", "classes"}
        "auto" takes a y of text, booleans or at most 10 integers as classes. X must be numeric.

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
        standardize: bool = True,
        solver: str = "auto",
        response: str = "auto",
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.bandwidth = bandwidth
        self.response_bandwidth = response_bandwidth
        self.regularization = regularization
        self.standardize = standardize
        self.solver = solver
        self.response = response
        self.random_state = random_state

    def _options(self) -> dict[str, Any]:
        names = "bandwidth", "response_bandwidth", "regularization", "standardize", "solver"
        return {"method": "kdr"} | {name: getattr(self, name) for name in names}


class SDR(_Reducer):
    """Any method of `sdr` as a transformer. Other parameters and the attributes are as in `KDR`.

    The default of one component is the most that SIR has for two classes.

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
