"""A model's settings, in words."""

from string import Formatter

import numpy as np

from kdrstat._inference.solution import Solution
from kdrstat._phrases import abridged
from kdrstat._report.document import significant

_FIXABLE = "bandwidth", "response_bandwidth", "regularization", "shrinkage"
_FAMILIES = {
    "indicators": "delta on y",
    "multinomial": "logistic likelihood",
    "cumulative logit": "cumulative logit",
    "poisson": "quasi-Poisson likelihood",
    "treatment": "treatment contrast",
    "hazard": "partial likelihood",
}
# Templates for methods other than KDR. A line is left out if the tuning and facts lack its value.
_LINES = {
    "linear": ["Ridge penalty: {regularization:.3g} (tuned)"],
    "mave": ["Smoother: local linear, Gaussian weights of width {bandwidth:.3g}"],
    "csmave": ["Smoother: local linear, Gaussian weights of width {bandwidth:.3g}"],
    "phd": ["Hessian: from the least-squares residuals"],
    "phdy": ["Hessian: from the response"],
    "contour": [
        "Contours: {variant}, on the flattest {proportion:.0%} of the pairs",
        "Tube radius: {tube_radius:.3g}",
    ],
    "gkdr": [
        "Predictor kernel: Gaussian, width {bandwidth:.3g}",
        "Response kernel: Gaussian, width {response_bandwidth:.3g}",
        "Regularization: {regularization:.3g}",
    ],
}


def _figures(value: float) -> str:
    return format(value, significant(value, 2)) if value else "0"


def _response_kernel(solution: Solution) -> str:
    facts, options = solution.model.facts, solution.estimator.options
    if width := options.get("response_bandwidth"):
        return f"width {width:g} on y (fixed)"
    if facts["family"] == "values and ranks":
        return "values and ranks of y"
    if facts["family"] in ("values", "gaussian"):
        is_linear = facts["family"] == "values" and solution.data.response.numbers.size
        return "linear in y" if is_linear else "the user's own on y"
    return _FAMILIES.get(facts["family"], f"{facts['family']} quasi-likelihood")


def _kdr_lines(solution: Solution) -> list[str]:
    model, options = solution.model, solution.estimator.options
    facts, tuning = model.facts, model.tuning

    def setting(name: str) -> str:
        value = options.get(name)
        return f"{name} {_figures(tuning[name]) if value is None else f'{value:g} (fixed)'}"

    if width := options.get("bandwidth"):
        units = "standardised" if options.get("standardize", True) else "raw"
        parts = [f"width {width:g} on {units} predictors (fixed)"]
    else:
        parts = [
            "width "
            + ", ".join(_figures(v) for k, v in tuning.items() if k.startswith("bandwidth"))
        ]
    parts += [_response_kernel(solution), setting("regularization")]
    parts += [] if width else [setting("shrinkage")]
    parts += ["exact solver"] * (facts["landmarks"] is None)
    parts += [f"tuned on {facts['tuning_rows']:,} rows"] if facts["tuning_rows"] else []
    lines = [f"Kernels: {'; '.join(parts)}"]
    if facts.get("asked_d", 0) > model.d:
        lines.insert(
            0, f"They span fewer than the {facts['asked_d']} directions that were asked for"
        )
    return lines


def has_tuned_kernels(solution: Solution) -> bool:
    """Whether it is KDR with nothing fixed, whose settings a summary's reader does not need."""
    options, facts = solution.estimator.options, solution.model.facts
    is_fixed = any(options.get(name) is not None for name in _FIXABLE)
    is_short = facts.get("asked_d", 0) > solution.d
    return solution.model.contrast is not None and not (is_fixed or is_short)


def settings_lines(solution: Solution) -> list[str]:
    model = solution.model
    if model.contrast is not None:
        return _kdr_lines(solution)
    known = {**model.tuning, **model.facts}
    templates = _LINES.get(solution.estimator.name, ["Slices: {n_slices}"]) if model.d else []
    lines = [
        line.format_map(known)
        for line in templates
        if all(name in known for _, name, _, _ in Formatter().parse(line) if name)
    ]
    if (values := model.eigenvalues) is not None:
        values = np.where(abs(values) < 1e-12 * abs(values).max(), 0, values)
        lines.append(f"Eigenvalues: {abridged([f'{value:.3g}' for value in values])}")
    return lines
