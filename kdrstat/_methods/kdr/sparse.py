"""Which terms a sparse fit keeps: a few clear ones unshrunk, or many faint ones shrunk.

The constants are calibrated on benchmarks/sparse_fits.py.
"""

from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._methods.kdr.selection import quick_tuner
from kdrstat._methods.model import TermEvidence
from kdrstat._numerics.arrays import Floats, Ints
from kdrstat._numerics.lasso import NetFit, cross_validated_net, held_out_losses
from kdrstat._numerics.ridge import Ridge
from kdrstat._numerics.stepwise import GroupedRegression, backward, forward, group_tests
from kdrstat._sample.design import N_FOLDS, SamplingDesign
from kdrstat._sample.observations import Observations
from kdrstat._smoothing.predictability import predictability
from kdrstat._smoothing.working import Candidates

# How many inactive terms pass, on average, the tests to enter, to stay, and to be certain.
ENTERING, STAYING, BEYOND_DOUBT = 1.0, 0.02, 1e-10
# Terms that are proposed at once to open a direction, and how often that may come to nothing.
PROPOSALS, PATIENCE, MOST_ROUNDS = 4, 2, 10
# Twice the information that a direction must bring beyond its terms' critical values.
COST_OF_DIRECTION = 8.0
# And that any selection must bring, since a link fitted to noise makes its own term look clear.
COST_OF_OPENING = 6.0
# In paired standard errors, how much better the elastic net must predict: than some terms, or none.
MARGIN, MARGIN_OVER_NONE = 1.0, 2.0
NEGLIGIBLE_GAIN = 0.02
RIDGE_SHARE = 1.0
_NONE = np.empty(0, dtype=np.intp)


class Support(NamedTuple):
    terms: Ints
    # Of each of their columns, relative to the regression's curvature; None where all are clear.
    precisions: Floats | None = None


class _State(NamedTuple):
    terms: Ints
    supported: int
    merit: float
    ridge: Ridge | None  # on the leave-one-out scores of the supported axes
    widths: Floats


def staying_level(data: Observations) -> float:
    """The p-value under which a term is clear."""
    return STAYING / int(np.count_nonzero(data.terms.sizes))


def _stepwise(regression: GroupedRegression, start: Ints) -> Ints:
    return backward(regression, forward(regression, start, ENTERING), STAYING)


def _held_out_stepwise(regression: GroupedRegression, certain: Ints, folds: Ints) -> Floats:
    """Each fold selects afresh, but for the terms that no fold could lose."""
    predictions = np.empty_like(regression.y)
    for held in (folds == fold for fold in range(N_FOLDS)):
        training = regression.without(held)
        columns = regression.columns(_stepwise(training, certain))
        predictions[held] = regression.x[held][:, columns] @ training.solve(columns)[0]
    return held_out_losses(regression, predictions)


def _beats(net: NetFit, losses: Floats, design: SamplingDesign, margin: float) -> bool:
    gains = (1 - NEGLIGIBLE_GAIN) * losses - net.losses
    gain, error = design.mean_and_error((gains / design.weights)[:, None])
    return bool(gain[0] > margin * error[0])


class TermSearch:
    def __init__(self, data: Observations, d: int) -> None:
        self.data, self.d, self.candidates = data, d, Candidates(data)
        null, squares = self.candidates.null, data.weights**2
        # The kernels are tuned on one copy of each row, but all the copies are evidence.
        self.size = data.size * squares.sum() / (squares / data.design.replicates).sum()
        merit = self.size * predictability(null, null.targets) if null else 0.0
        self.empty = _State(_NONE, 0, merit, None, np.empty(0))

    def _fitted(self, terms: Ints) -> _State:
        if not len(terms):
            return self.empty
        tuner = quick_tuner(self.data.with_terms(terms), self.d)
        regression, kernel = tuner.on_scores()
        while len(kernel.widths) > max(tuner.supported, 1):
            kernel = kernel.without_last_axis()
        ridge, sizes = regression.ridge(kernel), self.data.terms.sizes
        share = staying_level(self.data)
        cost = scipy.special.chdtri(sizes[terms].clip(1) * len(kernel.widths), share).sum()
        information = self.size * predictability(ridge, self.candidates.features)
        merit = information - cost - COST_OF_DIRECTION * len(kernel.widths)
        return _State(terms, tuner.supported, merit, ridge, kernel.widths)

    def _proposals(self, state: _State, tried: Ints) -> Ints:
        promise = self.candidates.promise(state.ridge, state.terms)
        promise[state.terms], promise[tried] = -np.inf, -np.inf
        best = np.argsort(-promise)[:PROPOSALS]
        return best[np.isfinite(promise[best])]

    def _settled(self, terms: Ints) -> _State:
        """Fit, and select on the working regression, until the terms repeat."""
        seen: dict[bytes, _State] = {}
        closed = self.data.terms.with_margins
        terms = closed(terms)
        while terms.tobytes() not in seen and len(seen) < MOST_ROUNDS:
            state = seen[terms.tobytes()] = self._fitted(terms)
            if state.ridge is None:
                break
            working = self.candidates.working_regression(state.ridge, len(state.widths))[0]
            terms = closed(_stepwise(working, terms))
        cycle = list(seen.values())
        if terms.tobytes() in seen:
            cycle = cycle[list(seen).index(terms.tobytes()) :]
        return max(cycle, key=lambda state: state.merit)

    def _clear_terms(self) -> _State:
        best, tried, failures = self.empty, _NONE, 0
        while best.supported < self.d and failures < PATIENCE:
            proposals = self._proposals(best, tried)
            if not len(proposals):
                break
            found = self._settled(np.append(best.terms, proposals))
            if found.merit > best.merit and not np.array_equal(found.terms, best.terms):
                best, tried = found, _NONE
            else:
                tried, failures = np.append(tried, proposals), failures + 1
        is_signal = best.supported and best.merit > self.empty.merit + COST_OF_OPENING
        return best if is_signal else self.empty

    def _working(
        self, state: _State, straightened: bool = False
    ) -> tuple[GroupedRegression, Floats]:
        """And the matrix that turns its response into scores of variance 1."""
        if state.ridge is None:
            linear = self.candidates.linear_regression(self.d)
            return linear, np.eye(linear.y.shape[1])
        working, root = self.candidates.working_regression(
            state.ridge, len(state.widths), straightened
        )
        return working, root * state.widths

    def evidence(self) -> TermEvidence:
        clear, sizes = self._clear_terms(), self.data.terms.sizes
        tests = np.full((3, len(sizes)), np.nan)
        found = np.array(group_tests(self._working(clear)[0], clear.terms))
        tests[:, sizes > 0] = found[:, np.flatnonzero(sizes)]
        return TermEvidence(clear.terms, staying_level(self.data), *tests)

    def support(self, may_shrink: bool) -> Support:
        clear, design = self._clear_terms(), self.data.design
        if not may_shrink:
            return Support(clear.terms)
        working, to_scores = self._working(clear, straightened=True)
        folds = design.folds(np.random.default_rng(0))
        net = cross_validated_net(working, folds, RIDGE_SHARE)
        if np.isin(working.groups[np.isfinite(net.precisions)], clear.terms).all():
            return Support(clear.terms)
        certain = backward(working, clear.terms, BEYOND_DOUBT)
        # Where terms only just pass, others only just fail, and the doubt favours the net.
        margin = MARGIN * (2 * len(certain) / max(len(clear.terms), 1) - 1)
        losses = _held_out_stepwise(working, certain, folds)
        if _beats(net, losses, design, margin if len(clear.terms) else MARGIN_OVER_NONE):
            return self._shrunk(working, net, to_scores)
        return Support(clear.terms)

    def _shrunk(self, working: GroupedRegression, net: NetFit, to_scores: Floats) -> Support:
        """The net's penalty as one on loadings whose scores have variance 1."""
        groups, kept = working.groups, np.isfinite(net.precisions)
        terms = self.data.terms.with_margins(np.unique(groups[kept]))
        squares = (net.coefficients**2).sum(axis=1)
        # The penalty is weighed against the steepest axis, so on a flatter one it counts for less.
        turned = net.coefficients @ to_scores / np.linalg.svd(to_scores)[1][-1]
        flatness = np.bincount(groups, squares) / (
            np.bincount(groups, (turned**2).sum(axis=1)) + 1e-300
        )
        # Holding the scores' variance at 1 adds a multiplier, which this factor undoes.
        fitted = working.weights @ ((working.x @ net.coefficients) ** 2).sum(axis=1)
        share = 1 + net.precisions[kept] @ squares[kept] * working.weights.sum() / fitted
        precisions = np.where(kept, net.precisions, 0) * flatness[groups] / share
        precisions[~kept] = precisions.max()
        return Support(terms, precisions[self.data.terms.columns_of(terms)])
