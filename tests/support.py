"""Stored reference values, and dense formulas to check the package against."""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

from kdrstat import datasets

REFERENCE = Path(__file__).with_name("reference")


def reference(name):
    return json.loads((REFERENCE / f"{name}.json").read_text())


def input_table(file):
    """The table as R read it."""
    if (REFERENCE / file).exists():
        return pd.read_csv(REFERENCE / file)
    table = datasets.load(file.removesuffix(".csv"))
    if "Status" in table:
        table["counterfeit"] = (table.pop("Status") == "counterfeit").astype(int)
    if "Cultivar" in table:
        table["cultivar"] = table.pop("Cultivar").astype(int)
    return table


def gaussian(points, width):
    points = np.reshape(np.asarray(points), (len(points), -1))
    return np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / width**2)


def centred(gram):
    h = np.eye(len(gram)) - 1 / len(gram)
    return h @ gram @ h


def contrast(response_gram, scores, width, eps, linear_share=0):
    n, scores = len(scores), np.reshape(scores, (len(scores), -1))
    system = centred(gaussian(scores, width) + linear_share * scores @ scores.T) + n * eps * np.eye(
        n
    )
    return np.trace(np.linalg.solve(system, centred(response_gram)))


def differences(function, point, step=1e-5):
    """The derivative in each coordinate, along the first axis."""
    moves = step * np.eye(len(point))
    return np.array([function(point + move) - function(point - move) for move in moves]) / (
        2 * step
    )


def normal_table(seed, n, p):
    draws = np.random.default_rng(seed).normal(size=(n, p + 1))
    return pd.DataFrame(draws, columns=[*(f"x{j + 1}" for j in range(p)), "e"])


def with_response(table, expression):
    """y from an expression in the predictors and the noise e, which is then dropped."""
    columns = {name: column.to_numpy() for name, column in table.items()}
    result = table.drop(columns="e")
    result["y"] = eval(expression, {**vars(np), **columns})
    return result


class PlainUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        restorers = [("kdrstat._stored", "restore_fit"), ("kdrstat._stored", "restore_result")]
        assert module.startswith("numpy") or (module, name) in restorers
        return super().find_class(module, name)


def reloaded(result):
    return PlainUnpickler(io.BytesIO(pickle.dumps(result))).load()
