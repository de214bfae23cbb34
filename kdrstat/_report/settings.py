"""A model's settings, in words."""

from string import Formatter

from kdrstat._inference.solution import Solution

_FAMILIES = {
    "indicators": "delta",
    "multinomial": "delta, with the logistic likelihood",
    "cumulative logit": "none; the loss is the likelihood of the cumulative logit",
    "poisson": "none; the loss is Poisson's deviance, with any dispersion",
    "treatment": "none; the loss is least squares of the adjusted outcome on the treatment",
    "hazard": "none; the loss is Cox's partial likelihood, with a log hazard that may vary in time",
}
# Of the other methods, from their tuning and facts. A line with a missing value is left out.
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


def _response_kernel(solution: Solution) -> str:
    facts, options = solution.model.facts, solution.estimator.options
    if width := options.get("response_bandwidth"):
        return f"Gaussian, width {width:.3g} (fixed)"
    if facts["family"] == "values and ranks":
        count = facts["n_features"]
        return f"{count} feature{'s' * (count > 1)} of the values and ranks (tuned)"
    if facts["family"] == "values" and solution.data.response.numbers.size:
        return "linear (tuned: the mean alone locates the directions best)"
    return _FAMILIES.get(facts["family"], "the user's own")


def _kdr_lines(solution: Solution) -> list[str]:
    model, options = solution.model, solution.estimator.options
    facts, tuning = model.facts, model.tuning

    def number(name: str) -> str:
        return f"{tuning[name]:.3g} ({'tuned' if options.get(name) is None else 'fixed'})"

    lines = []
    if facts.get("asked_d", 0) > model.d:
        lines.append(f"They span fewer than the {facts['asked_d']} directions that were asked for")
    if width := options.get("bandwidth"):
        units = "standardised" if options.get("standardize", True) else "raw"
        lines.append(f"Predictor kernel: Gaussian, width {width:.3g} on {units} predictors (fixed)")
    else:
        widths = ", ".join(f"{v:.3g}" for name, v in tuning.items() if name.startswith("bandwidth"))
        lines.append(
            f"Predictor kernel: linear, plus Gaussian of width {widths} "
            "on whitened predictors (tuned)"
        )
    lines += [
        f"Response kernel: {_response_kernel(solution)}",
        f"Regularization: {number('regularization')}",
    ]
    if not width:
        lines.append(f"Shrinkage of the loadings: {number('shrinkage')}")
    solver = "exact" if facts["landmarks"] is None else f"low-rank, {facts['landmarks']} landmarks"
    solver += f", tuned on {facts['tuning_rows']:,} rows" if facts["tuning_rows"] else ""
    return [
        *lines,
        f"Solver: {solver}; contrast {model.contrast:.4g}" + "; converged" * model.converged,
    ]


def settings_lines(solution: Solution) -> list[str]:
    model = solution.model
    if model.contrast is not None:
        return _kdr_lines(solution)
    known = {**model.tuning, **model.facts}
    lines = _LINES.get(solution.estimator.name, ["Slices: {n_slices}"]) if model.d else []
    return [
        line.format_map(known)
        for line in lines
        if all(name in known for _, name, _, _ in Formatter().parse(line) if name)
    ]
