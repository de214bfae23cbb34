"""Predictors along which a mean bends, though no fitted direction shows it.

An average at chosen values of the predictors would be biased by such a bend, so the regression of
the means gives each of them a curve of its own.
"""

from dataclasses import replace

import numpy as np

from kdrstat._variance.derivatives import blocks_for
from kdrstat._variance.jacobian import N_BENDS, bends_of
from kdrstat._variance.linearized_fit import LinearizedFit
from kdrstat._variance.score_tests import score_test

_LEVEL = 0.01  # over all the predictors and outcomes


def with_missed_bends(fit: LinearizedFit) -> LinearizedFit:
    terms, x = fit.data.terms, fit.points.x
    is_number = (terms.sizes == 1)[terms.of_column] & ((x > x.min(0)) & (x < x.max(0))).any(axis=0)
    columns = np.flatnonzero(is_number & fit.prior.is_flat)
    if not (len(columns) and fit.index.kernel.curved and fit.basis.size):
        return fit
    pvalues = np.ones(len(columns))
    for block in blocks_for(fit, len(columns), N_BENDS):
        probes = bends_of(x[:, columns[block]])
        for each in fit.regressions:
            pvalues[block] = np.fmin(pvalues[block], score_test([each], [probes]).pvalue)
    bent = columns[pvalues < _LEVEL / len(columns) / len(fit.regressions)]
    return replace(fit, bent=tuple(bent)) if len(bent) else fit
