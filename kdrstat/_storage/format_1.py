"""The migration from format 1 to 2. Constants that format 1 did not store are written here."""

import re
from typing import Any

import numpy as np

from kdrstat._storage.stored_blueprint import blueprint_from_format_1

State = dict[str, Any]

_RANK_WIDTHS, _TAIL, _INTERDECILE_RANGE = (0.5, 0.15), 4.0, 2.56
_GROUP_SPACING, _LEAST_SHARE = 0.5**0.5, 1e-6


def _rows(data: State) -> State:
    values, codes = data["y"], data["classes"]
    kind = "numeric" if codes is None else "mixed" if values.size else "classes"
    if data["features"] is not None:
        kind, values = "kernel", data["features"]
    return {
        "x": data["x"],
        "response_kind": kind,
        "values": values,
        "codes": np.zeros(len(values), dtype=np.int8) if codes is None else codes,
        "groups": data["groups"],
        "given": None,
        "design": {
            "kind": "independent",
            "counts": data["weights"],
            "corrections": None,
            "share": 1.0,
        },
    }


def _problem(old: State) -> State:
    response = old["response"]
    return {
        **{key: old[key] for key in ("formula", "positions", "index", "n_dropped", "seed")},
        **{key: response[key] for key in ("numeric_names", "levels", "few_values")},
        "response_label": response["label"],
        "blueprint": blueprint_from_format_1(old["blueprint"]),
        "rows": _rows(old["data"]),
        "sampling_labels": {},
        "census": None,
    }


def _response_kernel(model: State) -> State:
    if (old := model["response"]) is None:
        return {"kind": "gaussian", "widths": model["response_widths"]}
    mixing, knots = old["mixing"], old["knots"]
    if not knots and old["n_classes"]:
        return {"kind": "indicators", "mixing": mixing, "n_classes": old["n_classes"]}
    centre, scale = np.zeros(len(mixing)), np.ones(len(mixing))
    if knots:
        low, centre, high = np.array([np.interp([0.1, 0.5, 0.9], r, v) for v, r in knots]).T
        scale = np.where(high > low, (high - low) / _INTERDECILE_RANGE, 1)
    values = {"kind": "values", "mixing": mixing, "centre": centre, "scale": scale}
    if not old["centres"]:
        return values
    ranks = {key: old[key] for key in ("knots", "n_classes", "centres")}
    return values | ranks | {"kind": "values and ranks", "tail": _TAIL, "widths": _RANK_WIDTHS}


def _kernels(model: State) -> State:
    return {
        "centre": model["scaling"]["centre"],
        "scaling": model["scaling"]["matrix"],
        **model["projection"],
        "shrinkage": 0.0,
        "loading_lengths": np.ones(len(model["projection"]["axes"])),
        "lasso": 0.0,
        "covariate_widths": None,
        "response": _response_kernel(model),
        "supported": model["supported"],
        "group_spacing": _GROUP_SPACING,
        "covariance": None,
    }


def _tuning(estimate: State, options: State) -> dict[str, float]:
    chosen = dict(estimate["tuning"])
    if "model" in chosen:
        kernel = chosen["model"]["projection"]
        first, *others = kernel["widths"]
        chosen = {"bandwidth": first} | {f"bandwidth_{j}": w for j, w in enumerate(others, 2)}
        chosen["regularization"] = kernel["regularization"]
        chosen["shrinkage"] = 0.0
        chosen["response_bandwidth"] = options.get("response_bandwidth")
    if slices := re.fullmatch(r"Slices: (\d+)", estimate["description"]):
        return {"n_slices": int(slices[1])}
    return {name: float(value) for name, value in chosen.items() if value is not None}


def _model(estimate: State, options: State) -> State:
    kept = "basis", "description", "converged", "eigenvalues", "contrast"
    kernels, path = (estimate["tuning"].get(key) for key in ("model", "path"))
    return {key: estimate[key] for key in kept} | {
        "tuning": _tuning(estimate, options),
        "kernels": kernels and _kernels(kernels),
        "kept": None,
        "path": path
        and {"stages": path["stage"], "widths": path["widths"], "angles": path["angle"]},
    }


def _predictor(old: State, n_means: int) -> State:
    """Format 1 had one kernel regression, with no linear part, for means and then probabilities."""
    d, size = old["matrix"].shape[1], old["centres"].shape[1]

    def surface(columns: slice) -> State | None:
        intercept = old["intercept"][columns]
        parts = {
            "matrix": np.eye(size),
            "centres": old["centres"],
            "coefficients": old["coefficients"][:, columns],
            "slopes": np.zeros((size, len(intercept))),
            "intercept": intercept,
        }
        return parts if len(intercept) else None

    return {
        "centre": old["centre"],
        "matrix": old["matrix"],
        "low": np.full(d, -np.inf),
        "high": np.full(d, np.inf),
        "group_points": _GROUP_SPACING * np.eye(max(size - d, 1), size - d),
        "least_share": _LEAST_SHARE,
        "means": surface(slice(n_means)),
        "classes": surface(slice(n_means, None)),
    }


def to_format_2(old: State) -> State:
    problem, chosen = _problem(old["problem"]), old["dimension"]
    return {
        "format": 2,
        "problem": problem,
        "method": old["method"],
        "options": old["options"],
        "model": _model(old["estimate"], old["options"]),
        "dimension": chosen
        and {key: chosen[key] for key in chosen if key != "formula"} | {"in_folds": True},
        "distribution": None,
        "predictor": old["predictor"]
        and _predictor(old["predictor"], len(problem["numeric_names"])),
    }
