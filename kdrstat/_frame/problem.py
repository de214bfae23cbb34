"""A formula read against a table."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from kdrstat._checks import seed_from
from kdrstat._data.observations import Observations
from kdrstat._data.partitions import Census, Partitions
from kdrstat._data.response_names import ResponseNames
from kdrstat._data.responses import KernelFactor, Response
from kdrstat._data.row_order import arranged
from kdrstat._families.kinds import kind_of
from kdrstat._families.wording import Wording
from kdrstat._frame.blueprint import Blueprint, read_predictors
from kdrstat._frame.kernel_sides import read_kernel_side, reads_objects
from kdrstat._frame.model_frame import ModelFrame, model_frame
from kdrstat._frame.responses.arms import read_treated
from kdrstat._frame.responses.readers import read_response
from kdrstat._frame.split_follow_up import matching_pieces
from kdrstat._frame.surv import joined_rows
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.kernels import is_automatic
from kdrstat._runtime.progress import progress
from kdrstat._sampling.design import Draw
from kdrstat._sampling.independent import Independent
from kdrstat._sampling.study import SamplingLabels
from kdrstat.exceptions import KdrstatError

LEAST_ROWS = 8


class LazyTable(Partitions, Protocol):
    @property
    def used(self) -> Any:
        """The rows that the fit uses, as a Dask table."""


class Source(NamedTuple):
    """The user's table, for a plot to take a column from, and the positions of the used rows."""

    data: Any
    rows: Ints


@dataclass(frozen=True, eq=False)
class Problem:
    formula: str
    blueprint: Blueprint
    response: ResponseNames
    data: Observations  # ordered by their values, with repeated rows merged
    positions: Ints  # where each of the table's used rows is in `data`
    index: pd.Index
    n_dropped: int
    seed: int
    sampling_labels: dict[str, str]  # of cluster, strata and the like, where given
    pieces: Response | None = None  # each used row's response before follow-ups were joined
    inputs: pd.DataFrame | None = None  # the used rows of columns that the predictors do not show
    counts: Floats | None = None  # each used row's frequency weight, unless all are 1
    census: Census | None = None  # of a table in partitions, if `data` is only a sample of it
    table: LazyTable | None = None  # never stored
    source: Source | None = None  # never stored

    @property
    def wording(self) -> Wording:
        return kind_of(self.data.response).wording(self.response, self.data)

    @property
    def n_obs(self) -> int:
        return self.census.n_used if self.census else len(self.index)

    @property
    def n_rows(self) -> float:
        """The number of rows in the whole table, counted with their frequency weights."""
        return self.census.size if self.census else self.data.design.n_rows


def _in_canonical_order(data: Observations, sampling: SamplingLabels) -> tuple[Observations, Ints]:
    """The observations ordered by their values, and the position of each input row among them.

    Rows that only continue a follow-up are joined first, so splitting a follow-up changes nothing.
    """
    response = data.response
    if not response.enters_late:
        return arranged(data, sampling)
    others = sampling.essential(data.weights).declared
    alike = np.column_stack(
        [data.x, data.given_values, *others, *([] if data.groups is None else [data.groups])]
    )
    pieces, counts = matching_pieces(response.values, response.codes, alike, data.weights)
    times, events = response.values[pieces], response.codes[pieces]
    last, places = np.unique(joined_rows(times, events, alike[pieces]), return_inverse=True)
    joined = data.drawn(Draw(pieces[last], Independent.of(counts[last])))
    np.minimum.at(joined.response.values[:, 0], places, times[:, 0])
    joined, positions = arranged(joined, sampling.take(pieces[last]))
    return joined, positions[places[np.unique(pieces, return_index=True)[1]]]


def _inputs(frame: ModelFrame, blueprint: Blueprint) -> pd.DataFrame | None:
    """The used rows of the columns that cannot be read off the predictors, such as x in log(x).

    They are kept because effects are reported for the table's own columns.
    """
    names = dict.fromkeys(name for each, _ in blueprint.all_recipes for name in each.columns)
    shown = blueprint.shown_columns
    columns = {name: frame.table.column(name) for name in names if name not in shown}
    taken = {name: each.array[frame.positions] for name, each in columns.items() if each.ndim == 1}
    return pd.DataFrame(taken) if taken else None


def read_problem(
    formula: str,
    data: Any,
    rng: Any,
    response_kernel: Any = "auto",
    standardize: bool = True,
    **rows: Any,
) -> Problem:
    """Read a formula against a table. `rows` holds subset, weights, the design and the like."""
    seed = seed_from(rng)
    frame = model_frame(
        formula, data, opaque=(reads_objects(response_kernel), False, False), **rows
    )
    problem = problem_of(formula, frame, seed, response_kernel, standardize)
    kept = data.copy(deep=False) if isinstance(data, pd.DataFrame) else data
    return replace(problem, source=Source(kept, frame.positions))


@progress("Preparing the rows")
def problem_of(
    formula: str, frame: ModelFrame, seed: int, response_kernel: Any, standardize: bool
) -> Problem:
    if (size := frame.weights.sum()) < LEAST_ROWS:
        counted = "" if size == len(frame.weights) else " (weights count copies of a row)"
        raise KdrstatError(
            f"Too few rows: {size:g} can be used{counted}, and at least {LEAST_ROWS} are needed."
        )
    if is_automatic(response_kernel):
        is_treated = any(each is not None for each in frame.modelling[1:])
        names, response = read_treated(frame) if is_treated else read_response(frame)
    elif any(each is not None for each in frame.modelling):
        raise KdrstatError(
            "response_kernel cannot be used with a family or a treatment. Leave it out."
        )
    else:
        block = read_kernel_side(frame.response, frame, response_kernel, standardize)
        names, response = ResponseNames(block.label, [], None), KernelFactor.of(block.gram.factor())
    blueprint, x, given = read_predictors(frame)
    if offset := frame.binding.beside.get("offset"):
        blueprint = replace(blueprint, offset=(offset, None))
    groups = frame.group.values if frame.group else None
    rows_read = Observations(
        x, response, Independent.of(frame.weights), blueprint.terms, groups, given
    )
    return Problem(
        formula.strip(),
        blueprint,
        names,
        *_in_canonical_order(rows_read, frame.sampling),
        frame.index,
        frame.n_dropped,
        seed,
        frame.sampling_labels,
        response if response.enters_late else None,
        _inputs(frame, blueprint),
        frame.weights if (frame.weights != 1).any() else None,
    )
