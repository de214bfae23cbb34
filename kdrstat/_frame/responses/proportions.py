"""The response of family="binomial", and errors for binomial data given without the family."""

import numpy as np

from kdrstat._families.binomial import Proportions
from kdrstat._formula.syntax import Node, deparse
from kdrstat._frame.model_frame import ModelFrame
from kdrstat._frame.variables import Variable
from kdrstat._frame.weights import are_fractional
from kdrstat._numerics.rounding import is_constant, tied
from kdrstat.exceptions import KdrstatError

_FORMS = "Write 'cbind(successes, failures) ~ x', or 'share ~ x' with the trials as weights=."
_MOST_DECIMALS = 9
# Any measurement can look like a percentage, so it is taken as one only below this probability.
_BY_CHANCE = 1e-4


def _is_one_number(variable: Variable) -> bool:
    return variable.levels is None and variable.values.shape[1] == 1


def _is_two_classes(variables: list[Variable]) -> bool:
    first, *others = variables
    if others or first.levels is not None:
        return not others and len(first.levels or ()) <= 2
    return _is_one_number(first) and bool(np.isin(tied(first.values), (0, 1)).all())


def read_proportions(frame: ModelFrame) -> tuple[str, Proportions] | None:
    """The label and the proportions; None for two classes, which are binomial in any case."""
    variables, trials = frame.response.variables, frame.trials
    if offset := frame.beside.get("offset"):
        raise KdrstatError(
            f"family='binomial' takes no offset. Adjust for it, as in 'y ~ x | {offset.label}'."
        )
    if trials is None:
        if not frame.surv_label and _is_two_classes(variables):
            return None
        label = frame.surv_label or ", ".join(each.label for each in variables)
        raise KdrstatError(
            f"family='binomial' needs two classes, or successes out of known trials, and {label!r} "
            f"is neither. {_FORMS} Otherwise leave family out."
        )
    first = variables[0].values.reshape(len(trials))
    if variables[0].levels is not None:  # truth values
        first = np.array(variables[0].levels, dtype=float)[first]
    shares = tied(first if len(variables) == 1 else np.rint(first) / trials)
    if (wrong := (shares < 0) | (shares > 1)).any():
        raise KdrstatError(
            f"The share {variables[0].label!r} must be from 0 to 1, and is {shares[wrong][0]:g} in "
            f"row {frame.row_name(int(wrong.argmax()))}. Divide a percentage by 100, and a count "
            "by its trials."
        )
    if is_constant(shares):
        raise KdrstatError(
            f"The share of successes is {shares[0]:g} in every row, so nothing can depend on it."
        )
    label = variables[0].label if len(variables) == 1 else f"share of {variables[0].label}"
    return label, Proportions.of(shares, trials)


def _subtracts(whole: Node, part: Node) -> bool:
    """Whether `whole` is written as a difference such as `size - part`."""
    while whole[0] == "group" or whole[:2] == ("call", "I"):
        whole = whole[1] if whole[0] == "group" else whole[2][0][1]
    return whole[0] == "sum" and ("-", part) in whole[1]


def _are_successes_and_failures(first: Variable, second: Variable) -> bool:
    """Whether both are counts, and their sum is constant or one is written as n - the other."""
    counts, trees = (
        np.hstack([first.values, second.values]),
        (first.expression.tree, second.expression.tree),
    )
    if (counts < 0).any() or are_fractional(counts).any():
        return False
    return _subtracts(*trees) or _subtracts(*trees[::-1]) or bool(is_constant(counts.sum(axis=1)))


def _chance_of_being_shares(values: np.ndarray, trials: np.ndarray) -> float:
    """The probability that uniform values (n,) would all look like successes / trials (n,).

    With k decimals, it is the product of min(1, trials / 10^k) over the values inside (0, 1). It is
    infinite if there are none, or if some value is not such a share to its last decimal.
    """
    places = (k for k in range(_MOST_DECIMALS) if np.allclose(values.round(k), values, 0, 1e-12))
    steps = trials * 10.0 ** -next(places, _MOST_DECIMALS - 2)
    successes = values * trials
    is_inside = (values > 0) & (values < 1)
    fits = (np.abs(successes - np.rint(successes)) <= steps / 2 + 1e-9).all()
    if not (fits and is_inside.any() and values.min() >= 0 and values.max() <= 1):
        return np.inf
    return float(np.prod(steps[is_inside].clip(max=1)))


def refuse_grouped_binary(frame: ModelFrame) -> None:
    """Refuse binomial data without the family, since as plain numbers they give another model."""
    variables, weighting = frame.response.variables, frame.binding.weighting
    if not all(map(_is_one_number, variables)):
        return
    trees = [each.expression.tree for each in variables]
    if any(tree[:2] == ("call", "as.numeric") for tree in trees):
        return
    written, numeric = deparse(trees[0]), "If it is a number like any other, write as.numeric({})."
    if len(variables) == 2 and _are_successes_and_failures(*variables):
        raise KdrstatError(
            f"{variables[0].label!r} and {variables[1].label!r} look like successes and failures. "
            f"Call kdr() with family='binomial'. For two numeric responses, write "
            f"cbind(as.numeric({written}), {deparse(trees[1])})."
        )
    if len(variables) > 1 or weighting is None:
        return
    values = tied(variables[0].values[:, 0])
    is_share = _chance_of_being_shares(values, frame.weights) <= 1
    if is_share or _chance_of_being_shares(values / 100, frame.weights) < _BY_CHANCE:
        response = "" if is_share else f" and the response I(({written}) / 100)"
        raise KdrstatError(
            f"{variables[0].label!r} looks like a share of successes with its trials as weights, "
            "which here would count as copies of the row. Call kdr() with family='binomial'"
            f"{response}. {numeric.format(written)}"
        )
