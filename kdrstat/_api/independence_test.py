from typing import Any

from kdrstat._api.blocks import read_blocks
from kdrstat._checks import one_of, seed_from, whole_number
from kdrstat._design.sides import Block
from kdrstat._inference import independence
from kdrstat._inference.conditional import conditional_test, principal_coordinates
from kdrstat._numerics import hsic
from kdrstat._numerics.gram import EXACT_ROWS
from kdrstat._numerics.threads import single_threaded
from kdrstat._report.hypothesis import hypothesis_document
from kdrstat._results.hypothesis import TestResult
from kdrstat._sample.independent import as_independent
from kdrstat._sample.observations import Observations
from kdrstat._sample.responses import KernelFactor, observed_response
from kdrstat.exceptions import KdrstatError


@single_threaded
def independence_test(
    formula: str,
    data: Any,
    *,
    null: str = "auto",
    kernel: Any = "auto",
    response_kernel: Any = "auto",
    given_kernel: Any = "auto",
    standardize: bool = True,
    n_resamples: int = 999,
    subset: Any = None,
    missing: str = "drop",
    rng: Any = 0,
    n_jobs: int | None = None,
) -> TestResult:
    """Test that the sides of ``"y ~ x1 + x2"`` are independent, or of ``"y ~ x | z"`` given z.

    Each side may hold several variables, numeric or categorical. Other arguments are as in `kdr`.

    Parameters
    ----------
    null : {"auto", "permutation", "gamma", "spectral"}
        The null distribution of HSIC. "auto" permutes up to 1,000 rows, and is spectral beyond.
        The conditional test has a null of its own, and takes only "auto".
    kernel, response_kernel, given_kernel
        For x, y and z: "auto", a kernel of `kdrstat.operators` or its name, a function of two
        values of any type, or the n x n Gram matrix of the table's rows.
    standardize : bool
        Whether numeric columns are centred and scaled before a kernel of `operators` sees them.
    n_resamples : int
        The number of permutations.

    Returns
    -------
    TestResult
        With `statistic` and `pvalue`. It prints like a test in R.

    Examples
    --------
    >>> from kdrstat import datasets, independence_test
    >>> independence_test("Cultivar ~ .", datasets.load("wine")).pvalue
    0.001
    """
    one_of("null", null, ("auto", "permutation", "gamma", "spectral"))
    n_resamples, seed = whole_number("n_resamples", n_resamples, 1), seed_from(rng)
    kernels = response_kernel, kernel, given_kernel
    y, x, given, n_dropped = read_blocks(
        formula, data, kernels, standardize, subset=subset, missing=missing
    )
    notes = [f"Rows dropped for missing values: {n_dropped:,}."] * bool(n_dropped)
    for block in (y, x):
        if not block.is_default and block.gram.characteristic is False:
            notes.append(
                f"The kernel on {block.label} is not characteristic: it can miss dependence."
            )
    if given is None:
        return _unconditional(formula, y, x, null, n_resamples, seed, n_jobs, notes)
    if null != "auto":
        raise KdrstatError(f"The conditional test has no {null} null. Leave null at 'auto'.")
    return _conditional(formula, y, x, given, notes)


def _unconditional(
    formula: str,
    y: Block,
    x: Block,
    null: str,
    n_resamples: int,
    seed: int,
    n_jobs: Any,
    notes: list[str],
) -> TestResult:
    grams = y.test_gram, x.test_gram
    on_y, on_x = (gram.factor() for gram in grams)
    if null == "auto":
        null = "permutation" if len(on_y) <= EXACT_ROWS else "spectral"
    if null == "permutation":
        pvalue = independence.permutation_pvalue(on_x, on_y, n_resamples, seed, n_jobs)
    else:
        pvalue = (independence.gamma_pvalue if null == "gamma" else independence.spectral_pvalue)(
            on_x, on_y
        )
    if len(on_y) > EXACT_ROWS:
        notes.append(
            f"The kernels are low-rank factors, of rank {on_y.shape[1]} and {on_x.shape[1]}."
        )
    details = (
        f"response kernel: {grams[0].description}",
        f"predictor kernel: {grams[1].description}",
        f"null: {null}" + f", {n_resamples:,} resamples" * (null == "permutation"),
    )
    statistic, n, alternative = hsic.biased(on_x, on_y), len(on_y), "the two sides are dependent"
    report = hypothesis_document(
        "Kernel independence test",
        formula,
        ("HSIC", statistic),
        n,
        pvalue,
        alternative,
        details,
        notes,
    )
    return TestResult(statistic, pvalue, n, null, report)


def _conditional(formula: str, y: Block, x: Block, given: Block, notes: list[str]) -> TestResult:
    z = given.as_predictors() if given.is_default else principal_coordinates(given.gram.factor())

    def regression_of(side: Block) -> Observations:
        if side.is_default:
            return as_independent(z, observed_response(side.numbers, side.classes))
        return as_independent(z, KernelFactor.of(side.gram.factor()))

    def features_of(side: Block) -> str:
        if not side.is_default:
            return side.gram.description
        return "linear and Gaussian on ranks" if side.numbers.size else "delta"

    result, null = conditional_test(regression_of(x), regression_of(y)), "three-moment chi-square"
    details = (
        f"response kernel: {features_of(y)}; regressed by {result.smoothers[1]}",
        f"predictor kernel: {features_of(x)}; regressed by {result.smoothers[0]}",
        *[f"given kernel: {given.gram.description}" for _ in range(not given.is_default)],
        f"null: {null} for the mean product of the residuals",
    )
    report = hypothesis_document(
        "Kernel conditional independence test",
        formula,
        ("T", result.statistic),
        len(z),
        result.pvalue,
        f"the two sides are dependent given {given.label}",
        details,
        notes,
    )
    return TestResult(result.statistic, result.pvalue, len(z), null, report)
