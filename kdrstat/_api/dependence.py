"""dependence(): kernel measures of marginal and conditional dependence."""

from typing import Any

from kdrstat._api.dependence_formula import read_dependence_formula
from kdrstat._checks import one_of, positive_number
from kdrstat._numerics.gram import product_of
from kdrstat._numerics.kernel_moments import KernelMoments
from kdrstat._runtime.parallel import long_work
from kdrstat.exceptions import KdrstatError

_HSIC = {
    "hsic": KernelMoments.hsic,
    "hsic_unbiased": KernelMoments.hsic_unbiased,
    "hsic_scaled": KernelMoments.hsic_scaled,
}
_CONDITIONAL = ("normalized", "trace_difference")


@long_work
def dependence(
    formula: str,
    data: Any,
    *,
    measure: str = "auto",
    kernel: Any = "auto",
    response_kernel: Any = "auto",
    given_kernel: Any = "auto",
    regularization: float = 1e-3,
    standardize: bool = True,
    subset: Any = None,
    missing: str = "drop",
) -> float:
    """A kernel measure of the dependence in ``"y ~ x"``, or in ``"y ~ x | z"`` given z.

    Parameters
    ----------
    formula : str
    data : DataFrame
    measure : str
        "hsic" (Tr[G_X G_Y] / n^2), "hsic_unbiased" or "hsic_scaled" (in [0, 1]) without ``|``;
        "normalized" or "trace_difference" with or without it. "auto" is "hsic" without ``|``
        and "normalized" with it.
    kernel, response_kernel, given_kernel
        For x, y and z, as in `independence_test`. "auto" is a Gaussian kernel of the median
        width on the numbers, times a delta kernel on the factors.
    regularization : float
        eps in G + n eps I, for "normalized" and "trace_difference".
    standardize : bool
        Whether numeric columns are centred and scaled first.
    subset, missing
        As in `kdr`.

    Returns
    -------
    float

    Examples
    --------
    >>> from kdrstat import datasets, dependence
    >>> notes = datasets.load("banknote")
    >>> dependence("Status ~ Diagonal", notes) > dependence("Status ~ Length", notes)
    True
    """
    one_of("measure", measure, ("auto", *_HSIC, *_CONDITIONAL))
    regularization = positive_number("regularization", regularization)
    kernels = response_kernel, kernel, given_kernel
    blocks = read_dependence_formula(
        formula, data, kernels, standardize, subset=subset, missing=missing
    )
    if not blocks.tested[0].has_kernel:
        raise KdrstatError("These measures cannot take censoring. Use independence_test().")
    y, x = (block.gram for block in blocks.tested)
    given = [] if blocks.given is None else [blocks.given.gram]
    if measure == "auto":
        measure = "normalized" if given else "hsic"
    if measure in _HSIC:
        if given:
            raise KdrstatError(
                f"{measure!r} cannot condition. Use 'normalized' or 'trace_difference'."
            )
        return _HSIC[measure](KernelMoments([x, y]), 0, 1)
    if measure == "normalized":
        moments = KernelMoments([product_of([x, *given]), product_of([y, *given]), *given])
        return moments.normalized(0, 1, 2 if given else None, regularization)
    moments = KernelMoments([product_of([x, *given]), y, *given])
    before = moments.explained(1, 2, regularization) if given else 0.0
    return moments.explained(1, 0, regularization) - before
