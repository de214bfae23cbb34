"""What the terms that fail their tests do together, in the fit that has every term."""

from dataclasses import replace

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._methods.kdr.iteration import roughly
from kdrstat._methods.kdr.search import Search, SearchResult
from kdrstat._numerics.arrays import Ints
from kdrstat._smoothing.loading_step import LEAST_GAIN

_WORTHWHILE = 0.025  # log likelihood for each row, which is 5% of a squared error
_KEPT_SHARE = 0.98  # of the squared loadings
_MOST_WORK = 2e9  # multiplications in a step, which take about a tenth of a second


def is_too_large_for_every_term(data: Observations, d: int) -> bool:
    return d * min(data.x.shape) ** 2 * max(data.x.shape) > _MOST_WORK


def terms_suffice(dense: SearchResult, terms: Ints) -> bool:
    """Whether little log likelihood is due to the part of the scores that they do not predict."""
    index, columns = dense.state, dense.search.data.terms.columns_of(terms)
    assert index.step is not None
    local = index.linearized(index.scores)
    x, scores = local.adjusted(index.x[:, columns]), local.adjusted(index.scores)
    roots = np.sqrt(index.rows.weights * local.information.trace(axis1=1, axis2=2))[:, None]
    rest = scores - x @ np.linalg.lstsq(x * roots, scores * roots)[0]
    least = min(LEAST_GAIN, _WORTHWHILE * index.weights.sum())
    return bool(local.gain(rest) / index.step.dispersion < least)


def thinned(dense: SearchResult, significant: Ints) -> tuple[Ints, SearchResult]:
    """The terms that make up nearly all of the squared loadings, and the fit to them alone.

    They keep their prior variances. New ones would not allow for the selection, and shrink too
    little.
    """
    search, model, data = dense.search, dense.model, dense.search.data
    squares = np.bincount(data.terms.of_column, (dense.state.basis**2).sum(axis=1))
    order = np.argsort(-squares)
    count = np.searchsorted(np.cumsum(squares[order]), _KEPT_SHARE * squares.sum()) + 1
    terms = data.terms.with_margins(np.union1d(significant, order[: max(count, dense.state.d)]))
    fewer = Search(data.with_terms(terms), search.family, search.fixed._replace(variances=True))
    index = replace(fewer.resumed(model.with_terms(data, terms)), step=dense.state.step)
    return terms, dense._replace(search=fewer, state=roughly(index))
