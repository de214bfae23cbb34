"""Kernel dimension reduction: a search on a sample of the rows, then a fit to them all."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._data.partitions import InMemory, Partitions
from kdrstat._methods.kdr.bandwidth import at_bandwidth
from kdrstat._methods.kdr.faint_terms import is_too_large_for_every_term, terms_suffice, thinned
from kdrstat._methods.kdr.index_model import FixedTuning, IndexModel
from kdrstat._methods.kdr.options import KdrOptions, check_request
from kdrstat._methods.kdr.passes import descend_on_table
from kdrstat._methods.kdr.rotation import by_importance
from kdrstat._methods.kdr.search import Search, SearchResult
from kdrstat._methods.kdr.sparse import Selection, TermSearch, kept_terms, staying_level
from kdrstat._methods.kernel_model import KernelModel
from kdrstat._methods.model import Model, Refitter, TermEvidence
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.whitening import bandwidth_units
from kdrstat._row_caps import REFINING_ROWS, TUNING_ROWS
from kdrstat._sampling.design import Draw

_SEARCH_ROWS_PER_COLUMN = 20


@dataclass(frozen=True)
class KdrModel(Model):
    kernels: KernelModel = field(kw_only=True)
    selection: Selection | None = None  # from which the search for one more direction goes on

    def _index(self, data: Observations) -> tuple[Search, IndexModel]:
        """The search and its state at this model, on the terms that have loadings."""
        terms = kept_terms(self.kernels)
        search = Search(data.with_terms(terms), self.kernels.family, FixedTuning())
        return search, search.resumed(self.kernels.with_terms(data, terms))

    def left_out_shifts(self, data: Observations) -> Floats:
        if len(data) > REFINING_ROWS:
            return super().left_out_shifts(data)
        draw, shifts = data.design.tuning_sample(REFINING_ROWS), np.zeros((len(data), self.d))
        step = self._index(data.drawn(draw))[1].held_step()
        shifts[draw.rows if draw else slice(None)] = step.shifts
        return shifts

    def freedom(self, data: Observations) -> Floats:
        step = self._index(data.tuning_sample(REFINING_ROWS))[1].held_step()
        freedom, columns = (
            np.zeros(len(self.basis)),
            data.terms.columns_of(kept_terms(self.kernels)),
        )
        freedom[columns] = step.determined[:, : self.n_determined].mean(axis=1)
        return freedom

    def misfits(self, data: Observations) -> Floats:
        local = self.kernels.linearization(data)
        return np.linalg.norm(local.rows.summed(local.gradients, len(data)), axis=1)

    def warm_refitter(self, data: Observations) -> Refitter:
        return partial(self._refit_nearby, data)

    def _refit_nearby(self, data: Observations, draw: Draw) -> Floats:
        search, index = self._index(data := data.drawn(draw))
        model = search.model(index.after_efficient_steps(1), self.n_informative)
        return by_importance(model.among_all_terms(data, kept_terms(self.kernels)), data)


def _search(data: Observations, n_rows: int, settings: KdrOptions) -> Search:
    part = data.tuning_sample(max(n_rows, _SEARCH_ROWS_PER_COLUMN * data.terms.n_linear))
    return Search(part, settings.family(part, data), settings.fixed, settings.only_predicts)


def _searched(
    data: Observations, d: int, settings: KdrOptions, previous: KernelModel | None
) -> SearchResult:
    """Search on a sample, then refine on a larger one if the table has more rows.

    If the last direction is not informative in the first sample, its search starts again.
    """
    search = _search(data, TUNING_ROWS, settings)
    found = search.up_to(d, previous, settings.narrow_start)
    if not search.data.design.is_subsample:
        return found
    larger = _search(data, REFINING_ROWS, settings)
    if len(larger.data) <= len(search.data):
        return found
    if found.margin <= 0:
        return larger.up_to(d, found.previous)
    return larger.continued(found)


def _on_terms(settings: KdrOptions, data: Observations, d: int) -> tuple[KernelModel, float]:
    found = _searched(data, d, settings, None)
    return found.model, found.margin


def _term_search(data: Observations, settings: KdrOptions) -> TermSearch:
    return TermSearch(_search(data, REFINING_ROWS, settings), data, partial(_on_terms, settings))


def _extended_to_table(
    model: Model, sample: Observations, table: Partitions, settings: KdrOptions
) -> Model:
    assert model.kernels is not None
    units = None
    if settings.bandwidth:
        units = bandwidth_units(sample.x, sample.weights, settings.standardize)
    found = descend_on_table(model.kernels, sample, table, units, settings.regularization)
    eps = settings.regularization or 1 / (found.model.kernel.curved * sample.size)
    return replace(
        model,
        basis=by_importance(found.model, sample),
        converged=found.stop.converged,
        facts={**model.facts, "stop_reason": found.stop.reason},
        contrast=found.contrast,
        tuning={**model.tuning, "regularization": eps},
        kernels=found.model,
    )


def _finished(found: SearchResult, data: Observations, settings: KdrOptions, rough: bool) -> Model:
    """The model for all the rows, from the result of a search on a sample."""
    # A table of counts is sampled by its copies, of which there can be many to few rows.
    has_every_row = len(found.search.data) >= len(data.validation_sample(None))
    if settings.bandwidth:
        model = KdrModel(**at_bandwidth(found, data, settings, rough))
    else:
        if not rough and len(found.search.data) >= len(data):
            found = found.settled(settings.max_iter)
        model = KdrModel(**found.fields(settings, len(data)))
    if width := settings.response_bandwidth:
        model = replace(model, tuning={**model.tuning, "response_bandwidth": width})
    if settings.bandwidth or has_every_row:
        return model
    sample = replace(found.search.data, design=found.search.data.design.as_whole_table())
    extended = _extended_to_table(model, sample, InMemory(data), settings)
    # With few distinct rows the link can fit any direction, so the passes may not converge. The
    # sample has every distinct row, and its fit is kept.
    if not extended.converged and len(found.search.data) >= len(data):
        return model
    return extended


def _dense(
    data: Observations, d: int, settings: KdrOptions, previous: KernelModel | None, rough: bool
) -> Model:
    return _finished(_searched(data, d, settings, previous), data, settings, rough)


def _on_kept(data: Observations, d: int, settings: KdrOptions, terms: Ints, rough: bool) -> Model:
    """The fit to these terms alone. It has fewer than d directions if they span fewer."""
    part = data.with_terms(terms)
    return _among_all_terms(_dense(part, min(d, part.rank), settings, None, rough), data, d, terms)


def _among_all_terms(model: Model, data: Observations, d: int, terms: Ints) -> Model:
    assert model.kernels is not None
    basis = np.zeros((data.x.shape[1], model.d))
    basis[data.terms.columns_of(terms)] = model.basis
    kernels, facts = model.kernels.among_all_terms(data, terms), {**model.facts, "asked_d": d}
    return replace(model, basis=basis, facts=facts, kernels=kernels, kept=terms)


def _significant(
    search: TermSearch, data: Observations, d: int, settings: KdrOptions, terms: Ints, rough: bool
) -> Model:
    """Backward elimination: drop the weakest term and refit, until all are significant.

    A rough link can leave a term's test few degrees of freedom. So a dropped term is tested again
    in the fit without it. If it is then highly significant, it is restored and the elimination
    stops.
    """
    level = staying_level(data)
    larger: Model | None = None
    while len(terms):
        model = _on_kept(data, d, settings, terms, rough)
        assert model.kernels is not None
        if larger:
            dropped = np.setdiff1d(kept_terms(larger.kernels), terms)
            if search.tests(model.kernels, dropped).pvalue[0] < level**2:
                return larger
        if (weakest := search.insignificant(model.kernels)) is None:
            return replace(model, tuning={**model.tuning, "selection_level": level})
        terms, larger = terms[terms != weakest], model
    return Model(np.empty((data.x.shape[1], 0)), kept=terms)


def _with_selection(model: Model, selection: Selection) -> Model:
    return replace(model, selection=selection) if isinstance(model, KdrModel) else model


def _sparse(
    search: TermSearch, selection: Selection, d: int, settings: KdrOptions, rough: bool
) -> Model:
    """The fit to the significant terms; and to the largest of the others, if together they add."""
    data, selected, terms = search.data, selection.model, kept_terms(selection.model)
    dense = None
    if not is_too_large_for_every_term(search.search.data, d):
        if selection.n_axes < d:
            dense = _searched(data, d, settings, None)
        if dense is None or dense.model.n_informative <= selection.n_axes:
            dense = search.search.with_every_term(selected) if selected else None
    if dense is None or terms_suffice(dense, terms):
        return _significant(search, data, d, settings, terms, rough)
    terms, shrunk = thinned(dense, terms)
    model = _finished(shrunk, data.with_terms(terms), settings, rough)
    return _among_all_terms(model, data, d, terms)


def _wide(
    data: Observations, d: int, settings: KdrOptions, previous: Model | None, rough: bool
) -> Model:
    """The fit to every term, started from a selection; or to the selected terms, if they suffice.

    If they do not, no selection is tried for further directions.
    """
    if d > 1 and previous is None:
        previous = _wide(data, d - 1, settings, None, rough=True)
    known = Selection() if previous is None else _selection_of(previous)
    search = _term_search(data, settings)
    selection = known and search.extended(known, d)
    if not (selection and selection.model and selection.n_axes == d):
        return _dense(data, d, settings, previous.kernels if previous else None, rough)
    dense, terms = search.search.with_every_term(selection.model), kept_terms(selection.model)
    if not terms_suffice(dense, terms):
        return _finished(dense, data, settings, rough)
    # The two fits now predict alike, so a fold is spared the tests.
    if rough or (model := _significant(search, data, d, settings, terms, rough)).d < d:
        model = _finished(dense, data, settings, rough)
    return _with_selection(model, selection)


def _selection_of(model: Model | None) -> Selection | None:
    return model.selection if isinstance(model, KdrModel) else None


def fit(
    data: Observations,
    d: int,
    *,
    previous: Model | None = None,
    rough: bool = False,
    **options: Any,
) -> Model:
    """`previous` is the rough fit with one direction fewer, if that is known."""
    settings = KdrOptions(**options)
    if not settings.may_select(data):
        return _dense(data, d, settings, previous.kernels if previous else None, rough)
    if not settings.sparse:
        return _wide(data, d, settings, previous, rough)
    search = _term_search(data, settings)
    selection = search.extended(_selection_of(previous) or Selection(), d)
    return _with_selection(_sparse(search, selection, d, settings, rough), selection)


def on_table(model: Model, sample: Observations, table: Partitions, **options: Any) -> Model:
    if not sample.design.is_subsample:
        return model
    return _extended_to_table(model, sample.as_whole_table(), table, KdrOptions(**options))


def term_evidence(data: Observations, d: int, model: Model | None = None) -> TermEvidence:
    """Tests of every term, under this sparse fit or else under a new selection."""
    check_request(data, d, sparse=True)
    search = _term_search(data, KdrOptions())
    kernels = (
        model.kernels
        if model and model.kernels
        else search.pruned(search.extended(Selection(), d).model)
    )
    return TermEvidence(kept_terms(kernels), staying_level(data), search.tests(kernels))


def kernels_at(
    data: Observations, matrix: Floats, n_informative: int, **options: Any
) -> KernelModel:
    """A link for a kernel of width 1 on `x @ matrix`, whose rows of zeros are dropped terms."""
    terms, settings = np.unique(data.terms.of_column[matrix.any(axis=1)]), KdrOptions(**options)
    search = _search(data.with_terms(terms), REFINING_ROWS, settings)
    index = search.at(matrix[data.terms.columns_of(terms)])
    return search.model(index, n_informative).among_all_terms(data, terms)
