"""A test, printed as R prints one."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from kdrstat._frame.kernel_sides import KernelSide
from kdrstat._frame.problem import Problem
from kdrstat._independence.conditional import ConditionalTest
from kdrstat._independence.marginal import INTERACTION_SHARE, HsicTest
from kdrstat._inference.dimension.sufficiency import SufficiencyResult
from kdrstat._report.design_report import design_words
from kdrstat._report.document import Document
from kdrstat._row_caps import EXACT_ROWS
from kdrstat._sampling.design import SamplingDesign

_FEW_VALUES, _FEW_EVENTS, _LITTLE_VARIATION = 10, 5, 0.002
_PRODUCTS = "statistic: the squared sum of the residuals' products over its null mean"
_VARYING = "with a sign that varies with what is regressed on"
_COMPONENTS = {
    "location": "the locations of both sides",
    "shape of x": "the predictor's shape and the response's location",
    "shape of y": "the predictor's location and the response's shape",
    "spreads": "the spreads of both sides",
    "varying location": f"the locations, {_VARYING}",
    "varying shape of x": f"the predictor's shape and the response's location, {_VARYING}",
    "varying shape of y": f"the predictor's location and the response's shape, {_VARYING}",
}


class IndependenceQuestion(NamedTuple):
    """What an independence test was asked."""

    formula: str
    tested: list[KernelSide]  # y and x, or the terms of a mutual test
    given: KernelSide | None
    n_dropped: int
    constant: str | None  # a conditioning set that was left out
    rng: Any
    n_resamples: int
    design: SamplingDesign
    sampling_labels: dict[str, str]


def hypothesis_document(
    title: str,
    data: str,
    statistic: tuple[str, float],
    n_obs: int,
    pvalue: float,
    alternative: str,
    details: Sequence[str],
    notes: Sequence[str],
) -> Document:
    shown = "< 2.2e-16" if pvalue < 2.2e-16 else f"= {pvalue:.4g}"
    lines = [
        f"data: {data}",
        f"{statistic[0]} = {statistic[1]:.4g}, n = {n_obs:,}, p-value {shown}",
        f"alternative hypothesis: {alternative}",
        *details,
    ]
    return Document(title, lines, notes=notes)


def sufficiency_document(
    problem: Problem, d: int, found: SufficiencyResult, n_obs: int
) -> Document:
    seed = "no seed is used" if found.seed is None else f"seed {found.seed}"
    return hypothesis_document(
        "Test that the fitted directions are sufficient",
        f"{problem.formula}, d = {d}",
        ("T", found.statistic),
        n_obs,
        found.pvalue,
        f"{problem.response.label} depends on the predictors beyond these directions",
        [
            _PRODUCTS,
            f"response kernel: linear in the leading features of {problem.response.label}",
            "predictor kernel: linear, quadratic and interacting terms of the other directions",
            f"null: {found.null}, allowing for the estimated directions; {seed}",
        ],
        [f"Computed on a subsample of {found.subsample:,} rows."] if found.subsample else [],
    )


def _notes(setting: IndependenceQuestion) -> list[str]:
    notes, first = [], setting.tested[0]
    if setting.n_dropped:
        notes.append(f"Rows dropped for missing values: {setting.n_dropped:,}.")
    if words := design_words(setting.design, setting.sampling_labels):
        notes.append(f"Design: {words}.")
    if setting.constant:
        notes.append(f"{setting.constant} is constant, so this is the unconditional test.")
    if first.is_whole and 2 < (count := len(np.unique(first.numbers))) <= _FEW_VALUES:
        notes.append(
            f"{first.label} takes only {count} whole values and is treated as a number. "
            f"Write factor({first.label}) if they are classes."
        )
    return notes + [
        f"The kernel on {block.label} is not characteristic: it can miss dependence."
        for block in setting.tested
        if not block.is_default and block.gram.characteristic is False
    ]


def _null_line(setting: IndependenceQuestion, null: str, resamples: str | None) -> str:
    if resamples is None:
        return f"null: {null}; no seed is used"
    seed = f"seed {setting.rng}" if isinstance(setting.rng, Integral) else "no fixed seed"
    if isinstance(setting.rng, np.random.Generator):
        seed = "seed from the given generator"
    return f"null: {null}, {resamples} resamples, {seed}"


def _hsic_document(
    setting: IndependenceQuestion,
    found: HsicTest,
    title: str,
    name: str,
    claim: str,
    details: list[str],
) -> Document:
    n, notes = len(setting.tested[0]), _notes(setting)
    if n > EXACT_ROWS:
        ranks = " and ".join(map(str, found.ranks))
        notes.append(f"The kernels are low-rank factors, of rank {ranks}.")
    resamples = f"{setting.n_resamples:,}" if found.null == "permutation" else None
    null = found.null
    if not setting.design.is_exchangeable:
        null = "random signs on the sampled units" + ("" if resamples else f", as a {null}")
    details = [*details, _null_line(setting, null, resamples)]
    return hypothesis_document(
        title, setting.formula, (name, found.statistic), n, found.pvalue, claim, details, notes
    )


def independence_document(setting: IndependenceQuestion, found: HsicTest) -> Document:
    y, x = (block.test_grams for block in setting.tested)
    details = [
        "statistic: the biased estimator (V-statistic), Tr[G_X G_Y] / n^2",
        f"response kernel: {y[0].description}",
        f"predictor kernel: {x[0].description}",
    ]
    if len(y) + len(x) > 2:
        details.append(
            f"a kernel of pairwise interactions gets {INTERACTION_SHARE:.0%} of the level"
        )
    title, claim = "Kernel independence test", "the two sides are dependent"
    return _hsic_document(setting, found, title, "HSIC", claim, details)


def mutual_document(setting: IndependenceQuestion, found: HsicTest) -> Document:
    details = ["statistic: the biased estimator (V-statistic) of dHSIC"]
    name = "dHSIC" if setting.design.is_exchangeable else "HSIC"
    if not setting.design.is_exchangeable:
        details = [
            "statistic: HSIC of the last term with the rest; each is tested with those before"
        ]
    details += [f"kernel on {each.label}: {each.gram.description}" for each in setting.tested]
    title, claim = "Kernel mutual independence test", "the terms are not mutually independent"
    return _hsic_document(setting, found, title, name, claim, details)


def conditional_document(setting: IndependenceQuestion, found: ConditionalTest) -> Document:
    (y, x), given = setting.tested, setting.given
    names = [name for name in (y.also_given, given and given.label) if name]
    regression = y.regression.format(found.n_terms)
    if found.is_exact:
        regression = f"the means of {found.n_terms:,} cells"
    null = _null_line(setting, found.null, None)
    if found.n_strata is not None:
        within = f"permutation within {found.n_strata:,} strata"
        null = _null_line(setting, within, f"up to {setting.n_resamples:,}")
    details = [
        _PRODUCTS,
        f"strongest component: {_COMPONENTS[found.component]}",
        f"response kernel: {y.features}",
        f"predictor kernel: {x.features}",
        *([f"given kernel: {given.gram.description}"] if given and not given.is_default else []),
        f"regression on {' and '.join(names)}: {regression}",
        null,
    ]
    return hypothesis_document(
        "Kernel conditional independence test" if given else "Kernel log-rank test",
        setting.formula,
        ("T", found.statistic),
        len(y),
        found.pvalue,
        "the two sides are dependent" + (f" given {given.label}" if given else ""),
        details,
        _notes(setting),
    )


def weaknesses(setting: IndependenceQuestion, found: HsicTest | ConditionalTest) -> list[str]:
    """Warnings that the data cannot support the test."""
    messages = []
    for block in setting.tested:
        if (events := block.n_events) <= min(_FEW_EVENTS, len(block) / 5):
            messages.append(
                f"Too few events: {block.label!r} differs from its usual value in only "
                f"{events:.0f} of {len(block):,} rows, so the test has little power. Collect more "
                "such rows."
            )
    if isinstance(found, ConditionalTest) and setting.given is not None:
        messages += [
            f"{setting.given.label!r} leaves {block.label!r} almost no variation ({share:.2%} of "
            "its variance), so the result rests on a nearly perfect regression. Check that it is "
            "not determined by what is given, or condition on less."
            for block, share in zip(setting.tested[::-1], found.unexplained, strict=True)
            if share < _LITTLE_VARIATION
        ]
    return messages
