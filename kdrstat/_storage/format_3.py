"""The migration from format 3 to 4."""

from typing import Any

import numpy as np

from kdrstat._data.observations import Predictors
from kdrstat._storage.stored_records import read_record

State = dict[str, Any]


def _rows(rows: State) -> State:
    """Add the fields that format 3 did not keep for a treatment.

    These are the differences between the arms' means, the bound, and whether the propensities were
    known. Propensities that are the same in every row were known, since fitted ones differ by fold.
    """
    if rows["response_kind"] != "treated":
        return rows | {"further": {}}
    chances = rows["context"]
    treated = {
        "differences": np.zeros_like(chances[:, 1:]),
        "has_known_chances": not np.ptp(chances, axis=0).any(),
        "bound": np.inf,
    }
    return rows | {"further": treated}


def _problem(problem: State) -> State:
    rows, label = _rows(problem["rows"]), problem["response_label"]
    # Only its label shows that an outcome was binary.
    if rows["further"] and label.startswith("P(") and " = " in label:
        rows["further"]["bound"] = 1.0
    return problem | {"rows": rows}


def _fit(fit: State) -> State:
    problem, forecast = _problem(fit["problem"]), fit["forecast"]
    if treated := (rows := problem["rows"])["further"]:
        # The predicted effects stand in for the differences, so the average stays as it was.
        given = rows["given"]["values"] if rows["given"] else rows["x"][:, :0]
        link = read_record(forecast["link"])
        treated["differences"] = link(Predictors(rows["x"], rows["groups"], given))
        forecast = forecast | {"bound": treated["bound"]}
    return fit | {"problem": problem, "forecast": forecast, "table_estimates": {}}


def _nested(value: Any) -> Any:
    """The fields of a result other than a fit, with each problem and set of rows migrated."""
    if type(value) in (list, tuple):
        return type(value)(map(_nested, value))
    if not isinstance(value, dict):
        return value
    if value.keys() == {"form", "state"} and value["form"] == "Solution":
        none = {"table_estimates": {"form": "mapping", "state": {}}}
        return value | {"state": _nested(value["state"]) | none}
    if value.keys() == {"form", "state"} and value["form"] in ("Problem", "Observations"):
        return value | {
            "state": (_problem if value["form"] == "Problem" else _rows)(value["state"])
        }
    return {key: _nested(each) for key, each in value.items()}


def _with_held_links(value: Any) -> Any:
    """Earlier links were held at the edge of the fitted scores, and keep their predictions."""
    if type(value) in (list, tuple):
        return type(value)(map(_with_held_links, value))
    if not isinstance(value, dict):
        return value
    inner = {key: _with_held_links(each) for key, each in value.items()}
    is_link = isinstance(name := value.get("record"), str) and name == "link"
    return {"extends": False} | inner if is_link else inner


def to_format_4(old: State) -> State:
    old = _with_held_links(old)
    return (_fit(old) if "problem" in old else _nested(old)) | {"format": 4}
