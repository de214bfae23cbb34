"""independence_test(): kernel tests of marginal, mutual and conditional independence."""

from typing import Any

import numpy as np

from kdrstat._api.dependence_formula import DependenceFormula, read_dependence_formula
from kdrstat._checks import one_of, seed_from, warn, whole_number
from kdrstat._families.kinds import kind_of
from kdrstat._frame.kernel_sides import KernelSide
from kdrstat._independence.adjustment.conditioning import Conditions
from kdrstat._independence.conditional import ConditionalTest, principal_coordinates
from kdrstat._independence.design_based import design_based_test
from kdrstat._independence.marginal import HsicTest, Resampling, hsic_test, kernel_pairs
from kdrstat._independence.mutual import mutual_test
from kdrstat._independence.named_tests import CONDITIONAL_TESTS
from kdrstat._numerics.gram import product_of
from kdrstat._report.hypothesis_report import (
    IndependenceQuestion,
    conditional_document,
    independence_document,
    mutual_document,
    weaknesses,
)
from kdrstat._results.hypothesis import TestResult
from kdrstat._runtime.parallel import checked_jobs, long_work
from kdrstat.exceptions import KdrstatError


@long_work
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
    cluster: Any = None,
    order_by: Any = None,
    sampling_weights: Any = None,
    strata: Any = None,
    population: Any = None,
    missing: str = "drop",
    rng: Any = 0,
    n_jobs: int | None = None,
) -> TestResult:
    """Test that the sides of ``"y ~ x1 + x2"`` are independent, or of ``"y ~ x | z"`` given z.

    Each side may hold several variables, numeric or categorical. ``"~ a + b + c"`` tests that its
    terms are mutually independent.

    Parameters
    ----------
    formula : str
    data : DataFrame
    null : {"auto", "permutation", "gamma", "spectral"}
        The null distribution of HSIC. "auto" permutes up to 1,000 rows and wherever events are
        rare; otherwise it is "spectral", or "gamma" for mutual independence. The conditional
        test chooses its own null, and takes only "auto". Under a sampling design, whole
        clusters, blocks or rows get random signs instead.
    kernel, response_kernel, given_kernel
        For x, y and z: "auto", a kernel of `kdrstat.operators` or its name, a function of two
        values of any type, or the n x n Gram matrix of the table's rows. In a mutual test,
        `kernel` serves each term.
    standardize : bool
        Whether numeric columns are centred and scaled before a kernel of `operators` sees them.
    n_resamples : int
        The number of permutations. The conditional test stops early once p is clearly large.
    subset, cluster, order_by, sampling_weights, strata, population, missing, rng, n_jobs
        As in `kdr`.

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
    resampling = Resampling(
        whole_number("n_resamples", n_resamples, 1), seed_from(rng), checked_jobs(n_jobs)
    )
    kernels = response_kernel, kernel, given_kernel
    rows = {"subset": subset, "missing": missing}
    rows |= {"cluster": cluster, "order_by": order_by, "sampling_weights": sampling_weights}
    rows |= {"strata": strata, "population": population}
    blocks = read_dependence_formula(formula, data, kernels, standardize, one_sided=True, **rows)
    setting = IndependenceQuestion(
        formula,
        blocks.tested,
        blocks.given,
        blocks.n_dropped,
        blocks.constant,
        rng,
        n_resamples,
        blocks.design,
        blocks.sampling_labels,
    )
    found: HsicTest | ConditionalTest
    if blocks.given is not None or not blocks.tested[0].has_kernel:
        found = _conditional(blocks, blocks.given, null, resampling)
        report = conditional_document(setting, found)
    elif blocks.is_mutual:
        found = _mutual(blocks, null, resampling)
        report = mutual_document(setting, found)
    else:
        y, x = ([gram.factor() for gram in block.test_grams] for block in blocks.tested)
        if blocks.design.is_exchangeable:
            found = hsic_test(x, y, blocks.design, null, resampling)
        else:
            found = design_based_test(*kernel_pairs(x, y), blocks.design, null, resampling)
        report = independence_document(setting, found)
    for message in weaknesses(setting, found):
        warn(message)
    return TestResult(found.statistic, found.pvalue, len(blocks.tested[0]), found.null, report)


def _mutual(blocks: DependenceFormula, null: str, resampling: Resampling) -> HsicTest:
    grams = [block.gram for block in blocks.tested]
    if blocks.design.is_exchangeable:
        return mutual_test([gram.factor() for gram in grams], blocks.design, null, resampling)
    # The terms are mutually independent if each is independent of those before it together.
    pairs = [(product_of(grams[:k]).factor(), grams[k].factor()) for k in range(1, len(grams))]
    shares = np.full(len(pairs), 1 / len(pairs))
    return design_based_test(pairs[::-1], shares, blocks.design, null, resampling)


def _conditional(
    blocks: DependenceFormula, z: KernelSide | None, null: str, resampling: Resampling
) -> ConditionalTest:
    if null != "auto":
        raise KdrstatError(f"The conditional test has no {null} null. Leave null at 'auto'.")
    given = (
        Conditions(z.numbers, z.factors) if z else Conditions(blocks.tested[0].numbers[:, :0], [])
    )
    if z and not z.is_default:
        given = Conditions(principal_coordinates(z.gram.factor()), [])
    y, x = (block.as_response() for block in blocks.tested)
    test = CONDITIONAL_TESTS[kind_of(y).conditional_test]
    return test(x, y, given, blocks.design, resampling.n_resamples, resampling.seed)
