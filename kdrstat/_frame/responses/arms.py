"""The arguments treatment and propensity."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from kdrstat._data.response_names import ResponseNames
from kdrstat._data.treated import Treated
from kdrstat._frame import data_warnings
from kdrstat._frame.model_frame import ModelFrame
from kdrstat._frame.responses.readers import read_response
from kdrstat._frame.variables import Variable, factorize, read_variable, several_variables
from kdrstat._numerics.arrays import Floats
from kdrstat._phrases import listed
from kdrstat.exceptions import KdrstatError

_MOST_ARMS, _LEAST_IN_ARM = 10, 5


def _arms(frame: ModelFrame) -> Variable:
    reading = frame.beside["treatment"]
    if (values := reading.defined_values(frame.kept)).ndim != 1:
        raise several_variables("treatment", reading.label)
    codes, arms = factorize(values, reading.precision)
    subject = f"The treatment {reading.label!r} has"
    if len(arms) < 2:
        raise KdrstatError(f"{subject} only one arm, {arms[0]!r}. At least two are needed.")
    if len(arms) > _MOST_ARMS:
        raise KdrstatError(
            f"{subject} {len(arms):,} values, and the limit is {_MOST_ARMS} arms. Cut a dose "
            "into a few, or make it a predictor and read effects()."
        )
    variable = Variable(reading.expression, codes, arms)
    data_warnings.warn_of_respellings([variable], frame.table, frame.kept)
    if (sizes := np.bincount(codes, frame.weights)).min() < _LEAST_IN_ARM:
        raise KdrstatError(
            f"{subject} only {sizes.min():g} rows in the arm {arms[sizes.argmin()]!r}, and each "
            f"needs {_LEAST_IN_ARM}. Merge that arm with another, or leave it out with subset."
        )
    return variable


def _known_propensities(frame: ModelFrame, arms: list[Any]) -> Floats:
    """The given propensities (rows, arms), or zeros if they are to be fitted."""
    given, count, n = frame.modelling.propensity, len(arms), len(frame.weights)
    if given is None:
        return np.zeros((n, count))
    if isinstance(given, Mapping):
        if set(given) != set(arms) or not all(isinstance(each, Real) for each in given.values()):
            raise KdrstatError(f"propensity must give a number for each arm: {listed(arms)}.")
        chances = np.tile([float(given[arm]) for arm in arms], (n, 1))
    elif count > 2:
        example = {arm: round(1 / count, 4) for arm in arms}
        raise KdrstatError(f"With {count} arms, give propensity as a dict, such as {example}.")
    elif isinstance(given, Real):
        chances = np.tile([1 - float(given), float(given)], (n, 1))
    else:
        variable = read_variable(frame.beside["propensity"], frame.kept, "predictor")
        if variable.levels is not None or variable.values.shape[1] > 1:
            raise KdrstatError(
                f"propensity must be the chance of {arms[1]!r}: a number for each row."
            )
        chances = np.hstack([1 - variable.values, variable.values])
    if (wrong := ~(chances > 0).all(axis=1) | (np.abs(chances.sum(axis=1) - 1) > 0.011)).any():
        raise KdrstatError(
            "propensity must give each arm a chance above 0, and they must sum to 1. In row "
            f"{frame.row_name(int(wrong.argmax()))} they are {chances[wrong][0].round(4)}."
        )
    return chances / chances.sum(axis=1, keepdims=True)


def read_treated(frame: ModelFrame) -> tuple[ResponseNames, Treated]:
    if frame.modelling.treatment is None:
        raise KdrstatError("propensity is the chance of a treatment. Name that with treatment=.")
    if frame.modelling.family is not None:
        raise KdrstatError("A treatment's effect is a difference of means. Leave family out.")
    names, response = read_response(frame)
    is_binary = len(names.levels or ()) == 2 and not names.numeric_names
    if not is_binary and (len(names.numeric_names) != 1 or names.levels):
        raise KdrstatError(
            f"A treatment needs one numeric or binary outcome, which {names.label!r} is not. Make "
            "it one, as by a condition; or leave treatment out, and read effects()."
        )
    y, arms = response.values, _arms(frame)
    if names.levels and is_binary:
        # Two numbers keep their units. Of two labels, the second counts as 1.
        is_numeric = frame.response.variables[0].levels is None
        y = np.array(names.levels if is_numeric else [0, 1], dtype=float)[response.codes, None]
        names = replace(
            names, label=names.label if is_numeric else f"P({names.label} = {names.levels[1]})"
        )
    names = ResponseNames(
        names.label, [], None, treatment=arms.label.removesuffix("="), arms=arms.levels
    )
    chances = _known_propensities(frame, arms.levels or [])
    return names, Treated(
        y,
        arms.values,
        chances,
        differences=np.zeros_like(chances[:, 1:]),
        has_known_chances=frame.modelling.propensity is not None,
        bound=float(np.ptp(y)) if is_binary else np.inf,
    )
