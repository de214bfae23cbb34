"""The migration from format 2 to 3.

Directions and predictions keep their numbers. What only standard errors and held-out losses need,
and format 2 did not have, is fitted to the stored rows at the stored directions.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._methods.model import Model
from kdrstat._methods.registry import kernels_at
from kdrstat._storage.stored_fit import read_problem
from kdrstat._storage.stored_records import write_record

State = dict[str, Any]
_IN_WORDS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "landmarks": (r"low-rank, (\d+) landmarks", int),
    "tuning_rows": (r"tuned on ([\d,]+) rows", lambda text: int(text.replace(",", ""))),
    "asked_d": (r"fewer than the (\d+) directions", int),
    "variant": (r"Contours: (\w+)", str),
    "proportion": (r"flattest (\d+)%", lambda text: int(text) / 100),
    "tube_radius": (r"tube radius (\S+)", float),
}


def _model(old: State, data: Observations, options: State) -> State:
    found = {key: re.search(pattern, old["description"]) for key, (pattern, _) in _IN_WORDS.items()}
    facts = {key: _IN_WORDS[key][1](match[1]) for key, match in found.items() if match}
    if kernels := old["kernels"]:
        features = {
            "family": kernels["response"]["kind"],
            "n_features": kernels["response"].get("mixing", np.eye(1)).shape[1],
        }
        features |= {"family": "hazard"} if "Cox's partial" in old["description"] else {}
        facts = {"landmarks": None, "tuning_rows": None} | features | facts
        matrix = kernels["scaling"] @ kernels["axes"] / kernels["widths"]
        kernels = write_record(kernels_at(data, matrix, kernels["supported"], **options))
    return {key: old[key] for key in old if key != "description"} | {
        "facts": facts,
        "kernels": kernels,
    }


def _link(old: State, surface: str) -> State:
    placing = {key: old[key] for key in ("centre", "matrix", "low", "high", "group_points")}
    unwarped = {"record": "surface", **old[surface], "warps": ()}
    return {"record": "link", **placing, "surface": unwarped}


def _numbers(old: State, distribution: State | None, data: Observations, basis: Any) -> State:
    unbounded = np.outer([-np.inf, np.inf], np.ones(data.response.numbers.shape[1]))
    kept = {"record": "number forecast", "mean": _link(old, "means"), "mean_bounds": unbounded}
    if distribution is None:
        fitted = write_record(Model(basis).forecast(data))
        return fitted.get("numbers", fitted) | kept
    errors = {key: distribution[key] for key in ("points", "weights", "pooled_share", "width")}
    return kept | {
        "location": kept["mean"],
        "log_scale": _link(distribution["log_scale"], "means"),
        "bounds": distribution["bounds"][:, None],
        "drift": 0.0,
        "errors": {"record": "errors", "values": distribution["errors"], "tails": (0, 0), **errors},
    }


def _forecast(old: State, distribution: State | None, data: Observations, basis: Any) -> State:
    if baseline := old.get("baseline"):
        hazard = {
            "record": "hazard",
            "cuts": baseline["cuts"],
            "times": baseline["times"],
            "increments": baseline["increments"][:, None],
            "n_causes": 1,
        }
        return {
            "record": "survival forecast",
            "link": _link(old, "means"),
            "hazard": hazard,
            "end": baseline["horizon"],
            "ties": np.empty((0, 2)),
        }
    numbers = old["means"] and _numbers(old, distribution, data, basis)
    classes = old["classes"] and {
        "record": "class forecast",
        "link": _link(old, "classes"),
        "least_share": old["least_share"],
    }
    if numbers and classes:
        return {"record": "mixed forecast", "numbers": numbers, "classes": classes}
    return numbers or classes


def to_format_3(old: State) -> State:
    problem = old["problem"] | dict.fromkeys(("pieces", "inputs", "counts", "causes", "arms"))
    problem |= {"treatment": "", "rows": problem["rows"] | {"context": np.empty((0, 0))}}
    chosen = old["dimension"]
    data, basis = (
        read_problem(problem | {"rows": problem["rows"] | {"further": {}}}).data,
        old["model"]["basis"],
    )
    return {
        "format": 3,
        "problem": problem,
        "method": old["method"],
        "options": old["options"],
        "model": _model(old["model"], data, old["options"]),
        "dimension": chosen
        and {key: chosen[key] for key in ("d", "criterion", "columns", "subsample")}
        | {"plausible": [chosen["d"]], "pvalue": None},
        "forecast": old["predictor"]
        and _forecast(old["predictor"], old["distribution"], data, basis),
    }
