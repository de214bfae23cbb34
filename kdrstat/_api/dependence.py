from typing import Any

from kdrstat._api.blocks import read_blocks
from kdrstat._checks import one_of, positive_number
from kdrstat._numerics import hsic
from kdrstat._numerics.gram import product_of
from kdrstat._numerics.threads import single_threaded
from kdrstat.exceptions import KdrstatError

_HSIC = {"hsic": hsic.biased, "hsic_unbiased": hsic.unbiased, "hsic_scaled": hsic.scaled}
_CONDITIONAL = ("normalized", "trace_difference")


@single_threaded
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
    measure : str
        "hsic" (Tr[G_X G_Y] / n^2), "hsic_unbiased" or "hsic_scaled" (in [0, 1]) without ``|``;
        "normalized" or "trace_difference" with or without it. "auto" is "hsic" without ``|``
        and "normalized" with it.
    kernel, response_kernel, given_kernel
        For x, y and z, as in `independence_test`. "auto" is a Gaussian kernel of the median
        width on the numbers, times a delta kernel on the factors.
    regularization : float
        eps in G + n eps I, for "normalized" and "trace_difference".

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
    y, x, given, _ = read_blocks(
        formula, data, kernels, standardize, subset=subset, missing=missing
    )
    if measure == "auto":
        measure = "normalized" if given else "hsic"
    if measure in _HSIC:
        if given:
            raise KdrstatError(
                f"{measure!r} cannot condition. Use 'normalized' or 'trace_difference'."
            )
        return _HSIC[measure](x.gram.factor(), y.gram.factor())
    with_given = [given.gram] if given else []
    on_x, on_given = (
        product_of([x.gram, *with_given]).factor(),
        given.gram.factor() if given else None,
    )
    if measure == "normalized":
        return hsic.normalized(
            on_x, product_of([y.gram, *with_given]).factor(), regularization, on_given
        )
    on_y = y.gram.factor()
    before = hsic.conditional_trace(
        on_y, on_x[:, :0] if on_given is None else on_given, regularization
    )
    return before - hsic.conditional_trace(on_y, on_x, regularization)
