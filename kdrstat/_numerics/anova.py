"""Kernels for single columns and for pairs, whose effects a joint kernel loses among many."""

from typing import Any

import numpy as np

from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.gaussian import median_distance
from kdrstat._numerics.gram import Gram
from kdrstat._numerics.moments import mid_ranks

# In the interaction kernel, the weight of a column's curvature beside its trend. Calibrated on
# benchmarks/size_and_power.py.
_CURVATURE_WEIGHT = 0.5


def with_main_effects(joint: Gram, numbers: Floats, factors: list[Ints]) -> Gram:
    """Half the joint kernel, and half the mean of a Gaussian or delta kernel on each column."""
    scaled = np.ascontiguousarray((numbers / [median_distance(c[:, None]) for c in numbers.T]).T)
    count = len(scaled) + len(factors)

    def entries(i: int, rows: Any) -> Floats:
        singles = np.exp(-np.minimum((scaled[:, rows] - scaled[:, [i]]) ** 2, 100)).sum(axis=0)
        singles += sum(codes[rows] == codes[i] for codes in factors)
        return (joint.entries(i, rows) + singles / count) / 2

    text = f"{joint.description}, averaged with a kernel on each of the {count} columns"
    return Gram(entries, joint.diagonal, text, True)


def pairwise_interactions(numbers: Floats, factors: list[Ints]) -> Gram:
    """The sum over ordered pairs of distinct columns of the product of their centred kernels."""
    n = len(numbers)
    trends = np.array([mid_ranks(column, np.ones(n)) - 0.5 for column in numbers.T]).reshape(-1, n)
    curvatures = trends**2 - (trends**2).mean(axis=1, keepdims=True)
    trends /= trends.std(axis=1, keepdims=True)
    curvatures *= _CURVATURE_WEIGHT / np.maximum(curvatures.std(axis=1, keepdims=True), 0.05)
    shares = [np.bincount(codes)[codes] / n for codes in factors]

    def between(first: Any, second: Any) -> Floats:
        singles = (
            trends[:, first] * trends[:, second] + curvatures[:, first] * curvatures[:, second]
        )
        total, squares = singles.sum(axis=0), np.einsum("ij,ij->j", singles, singles)
        for codes, share in zip(factors, shares, strict=True):
            centred = (codes[first] == codes[second]) - share[first] - share[second] + share.mean()
            centred /= 1 - share.mean()
            total, squares = total + centred, squares + centred**2
        return total**2 - squares

    diagonal = between(slice(None), slice(None))
    return Gram(lambda i, rows: between([i], rows), diagonal, "pairwise interactions", False)
