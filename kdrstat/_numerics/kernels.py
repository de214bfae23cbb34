"""The kernels that users can name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from kdrstat._checks import one_of, positive_number, positive_or_auto, whole_number
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.gaussian import median_distance
from kdrstat._numerics.gram import Gram, precomputed, product_of
from kdrstat.exceptions import KdrstatError


def _rows(x: Any) -> np.ndarray:
    points = np.asarray(x)
    if points.ndim not in (1, 2) or len(points) < 2:
        raise KdrstatError("A kernel needs an array of at least 2 rows, one for each observation.")
    return points.reshape(len(points), -1)


def _numbers(x: Any) -> Floats:
    try:
        points = np.asarray(_rows(x), dtype=float, order="F")
    except (TypeError, ValueError) as error:
        raise KdrstatError(
            f"This kernel needs rows of numbers; Delta takes labels. {error}"
        ) from None
    if not np.isfinite(points).all():
        raise KdrstatError("This kernel needs finite numbers. Drop the rows that are not.")
    return points


class Kernel(ABC):
    """A positive semi-definite kernel. Only a characteristic one can detect every dependence."""

    @property
    @abstractmethod
    def characteristic(self) -> bool | None: ...

    @abstractmethod
    def _gram(self, x: Any) -> Gram: ...


@dataclass(frozen=True)
class _Radial(Kernel):
    bandwidth: float | str = "auto"
    characteristic: ClassVar[bool] = True
    _power: ClassVar[float]
    _formula: ClassVar[str]

    def __post_init__(self) -> None:
        positive_or_auto("bandwidth", self.bandwidth)

    def _gram(self, x: Any) -> Gram:
        points = _numbers(x)
        width = positive_or_auto("bandwidth", self.bandwidth) or median_distance(points)
        scaled = points / width

        def entries(i: int, rows: Any) -> Floats:
            gaps = scaled[rows] - scaled[i]
            exponents = np.einsum("ij,ij->i", gaps, gaps) ** (self._power / 2)
            return np.exp(-np.minimum(exponents, 100))

        description = f"{type(self).__name__}, width {width:.3g}, {self._formula}"
        return Gram(entries, np.ones(len(points)), description, True)


class Gaussian(_Radial):
    """The kernel ``exp(-|a - b|^2 / bandwidth^2)``, with no factor 2.

    Parameters
    ----------
    bandwidth : float or "auto"
        "auto" is the median distance between rows.

    Examples
    --------
    >>> from kdrstat.operators import Gaussian, gram
    >>> gram([0, 2], Gaussian(2.0))[0].round(3).tolist()
    [1.0, 0.368]
    """

    _power, _formula = 2, "exp(-|a - b|^2 / width^2)"


class Laplace(_Radial):
    """The kernel ``exp(-|a - b| / bandwidth)``, with the Euclidean distance.

    Parameters
    ----------
    bandwidth : float or "auto"
        "auto" is the median distance between rows.

    Examples
    --------
    >>> from kdrstat.operators import Laplace, gram
    >>> gram([0, 2], Laplace(1.0))[0].round(3).tolist()
    [1.0, 0.135]
    """

    _power, _formula = 1, "exp(-|a - b| / width)"


@dataclass(frozen=True)
class Linear(Kernel):
    """a'b, which sees only linear dependence.

    Examples
    --------
    >>> from kdrstat.operators import Linear, gram
    >>> gram([2, 3], Linear())[0].round(3).tolist()
    [4.0, 6.0]
    """

    characteristic: ClassVar[bool] = False

    def _gram(self, x: Any) -> Gram:
        points = _numbers(x)
        return Gram(
            lambda i, rows: points[rows] @ points[i], (points**2).sum(axis=1), "linear", False
        )


@dataclass(frozen=True)
class Polynomial(Kernel):
    """(a'b + offset)^degree, which sees moments up to the degree.

    Parameters
    ----------
    degree : int
    offset : float

    Examples
    --------
    >>> from kdrstat.operators import Polynomial, gram
    >>> gram([1, 2], Polynomial(2))[0].round(3).tolist()
    [4.0, 9.0]
    """

    degree: int = 2
    offset: float = 1.0
    characteristic: ClassVar[bool] = False

    def __post_init__(self) -> None:
        whole_number("degree", self.degree, 1)
        if self.offset != 0:
            positive_number("offset", self.offset)

    def _gram(self, x: Any) -> Gram:
        linear = Linear()._gram(x)
        return Gram(
            lambda i, rows: (linear.entries(i, rows) + self.offset) ** self.degree,
            (linear.diagonal + self.offset) ** self.degree,
            f"polynomial, degree {self.degree}",
            False,
        )


@dataclass(frozen=True)
class Delta(Kernel):
    """1 for equal rows and 0 for others: the kernel for classes.

    Examples
    --------
    >>> from kdrstat.operators import Delta, gram
    >>> gram(["a", "b", "a"], Delta())[0].round(3).tolist()
    [1.0, 0.0, 1.0]
    """

    characteristic: ClassVar[bool] = True

    def _gram(self, x: Any) -> Gram:
        labels = _rows(x)
        ones = np.ones(len(labels))
        return Gram(
            lambda i, rows: 1.0 * (labels[rows] == labels[i]).all(axis=1), ones, "delta", True
        )


@dataclass(frozen=True)
class Product(Kernel):
    """The product of kernels, each on its own columns or, without `columns`, on all.

    Parameters
    ----------
    kernels : list of kernels
    columns : list of lists of int, optional
        For each kernel, the positions of its columns.

    Examples
    --------
    >>> from kdrstat.operators import Delta, Gaussian, Product
    >>> Product([Gaussian(), Delta()], columns=[[0, 1], [2]]).characteristic
    True
    """

    kernels: Sequence[Kernel]
    columns: Sequence[Sequence[int]] | None = None

    def __post_init__(self) -> None:
        listed = isinstance(self.kernels, Sequence) and len(self.kernels) > 0
        if not listed or not all(isinstance(kernel, Kernel) for kernel in self.kernels):
            raise KdrstatError("Product needs a list of kernels, such as [Gaussian(), Delta()].")
        if self.columns is not None and len(self.columns) != len(self.kernels):
            raise KdrstatError("Product needs one list of columns for each kernel.")

    @property
    def characteristic(self) -> bool | None:
        flags = {kernel.characteristic for kernel in self.kernels}
        return flags.pop() if len(flags) == 1 else None

    def _gram(self, x: Any) -> Gram:
        points = _rows(x)
        chosen = self.columns or [range(points.shape[1])] * len(self.kernels)
        if {j for columns in chosen for j in columns} != set(range(points.shape[1])):
            raise KdrstatError(f"Product's columns must cover 0 to {points.shape[1] - 1} exactly.")
        parts = zip(self.kernels, chosen, strict=True)
        return product_of([kernel._gram(points[:, list(columns)]) for kernel, columns in parts])


def _pairwise(function: Callable[[Any, Any], float], objects: Sequence[Any]) -> Gram:
    def values(pairs: Any) -> Floats:
        results = [function(a, b) for a, b in pairs]
        if any(np.size(result) != 1 for result in results) or not np.isfinite(results).all():
            raise KdrstatError("A kernel function must give one finite number for two values.")
        return np.array(results, dtype=float).ravel()

    diagonal = values((item, item) for item in objects)
    if not diagonal.max() > 0:
        raise KdrstatError("A kernel function must give a similarity, with k(a, a) > 0.")
    name = f"the function {getattr(function, '__name__', 'given')}"
    every = np.arange(len(objects))
    return Gram(
        lambda i, rows: values((objects[j], objects[i]) for j in every[rows]), diagonal, name, None
    )


NAMED: dict[str, Callable[[], Kernel]] = {
    "gaussian": Gaussian,
    "laplace": Laplace,
    "linear": Linear,
    "polynomial": Polynomial,
    "delta": Delta,
}


def is_automatic(kernel: Any) -> bool:
    return kernel is None or (isinstance(kernel, str) and kernel == "auto")


def gram_of(x: Any, kernel: Any) -> Gram:
    """The Gram matrix of x under a kernel, its name, a function of two rows, or "precomputed"."""
    if isinstance(kernel, str):
        if one_of("A kernel's name", kernel, [*NAMED, "precomputed"]) != "precomputed":
            return NAMED[kernel]()._gram(x)
        matrix = _numbers(x)
        if matrix.shape[0] != matrix.shape[1]:
            raise KdrstatError(f"A precomputed Gram matrix must be square, not {matrix.shape}.")
        return precomputed(matrix)
    if isinstance(kernel, Kernel):
        return kernel._gram(x)
    if callable(kernel) and not isinstance(kernel, type):
        return _pairwise(kernel, x if isinstance(x, list) else list(np.asarray(x)))
    raise KdrstatError(
        "A kernel must be a name such as 'gaussian', an object such as operators.Gaussian(2.0), "
        f"a function of two values or a Gram matrix, not {kernel!r}."
    )
