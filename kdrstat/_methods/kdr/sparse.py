"""Which terms a sparse fit keeps: those that pass a test, given the others."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from kdrstat._data.observations import Observations
from kdrstat._methods.kdr.search import Search
from kdrstat._methods.kernel_model import KernelModel
from kdrstat._numerics.arrays import Floats, Ints, row_products
from kdrstat._numerics.least_squares.stepwise import GroupedRegression, backward, forward
from kdrstat._numerics.moments import centred, standard_deviations
from kdrstat._numerics.whitening import Affine
from kdrstat._runtime.caching import cached_property
from kdrstat._smoothing.likelihood import group_points
from kdrstat._smoothing.residuals import working_residuals
from kdrstat._smoothing.smooth import Smooth
from kdrstat._smoothing.warps import after
from kdrstat._variance.estimates import Tests
from kdrstat._variance.score_tests import TermTester

# How many inactive terms pass, on average, the tests to enter and to stay.
ENTERING, STAYING = 1.0, 0.02
# How many terms are proposed at once for a new direction, how many such batches are tried, and the
# most rounds of fitting and selecting for each.
PROPOSALS, PATIENCE, _MOST_ROUNDS = 4, 2, 10
_FEW_CHANGES = 8  # two sets count as alike if at most one term in so many differs
_PROBED_FEATURES, _MOST_PARTNERS = 3, 10

# Takes the data of some terms and d. Returns their fit and its `SearchResult.margin`.
Fitter = Callable[[Observations, int], tuple[KernelModel, float]]


class Selection(NamedTuple):
    model: KernelModel | None = None  # None if it has no informative axis
    n_tried: int = 0  # axes

    @property
    def n_axes(self) -> int:
        return self.model.n_informative if self.model else 0


def staying_level(data: Observations) -> float:
    """The p-value under which a term is significant."""
    return STAYING / int(np.count_nonzero(data.terms.sizes))


def kept_terms(model: KernelModel | None) -> Ints:
    return np.flatnonzero(model.variances[:, 0] if model else [])


def _bounded(columns: Floats, weights: Floats) -> Floats:
    """The columns, bounded by tanh so that outliers cannot decide a correlation; standardised."""
    values = np.tanh(columns / (2 * standard_deviations(columns, weights) + 1e-100))
    return centred(values, weights) / (standard_deviations(values, weights) + 1e-100)


@dataclass(frozen=True)
class TermSearch:
    search: Search  # on a sample of the rows, with one copy of each
    data: Observations  # the rows that the tests use
    fit: Fitter

    @cached_property
    def _straight(self) -> KernelModel:
        """A model without terms, whose link is linear along the residuals' leading components."""
        null, data = self.search.null, self.search.data
        score = null.likelihood.working(null.rows.y, null.eta).score
        count = 1 if null.likelihood.has_dispersion else max(score.shape[1] - 1, 1)
        components = np.linalg.eigh(score.T * null.rows.weights @ score)[1][:, ::-1]
        slopes = components[:, : min(count, _PROBED_FEATURES)].T
        d, link = len(slopes), null.surface
        link = link._replace(
            matrix=scipy.linalg.block_diag(np.eye(d), link.matrix),
            warps=after(d, link.warps),
            centres=np.pad(link.centres, [(0, 0), (d, 0)]),
            slopes=np.vstack([slopes, link.slopes]),
        )
        scoring = Affine(self.search.standardization.centre, np.zeros((data.x.shape[1], d)))
        fit = null.likelihood, null.kernel._replace(metric=np.eye(d)), link
        variances = np.zeros((len(data.terms.columns), 2))
        return KernelModel(scoring, group_points(data), *fit, variances, d)

    def _tester(self, model: KernelModel | None) -> TermTester:
        kernels = model or self._straight
        index = kernels.index(self.data)
        if model is None:
            scoring = index.scoring._replace(matrix=index.scoring.matrix[:, :0])
            kernel = index.kernel._replace(metric=np.eye(0))
            index = index._replace(scoring=scoring, kernel=kernel, n_informative=0)
        return TermTester(index.tested(self.data, kernels.family))

    def tests(self, model: KernelModel | None, terms: Ints | None = None) -> Tests:
        """A test of each term, given the model's other terms."""
        columns = self.data.terms.columns
        return self._tester(model)(columns if terms is None else [columns[j] for j in terms])

    def _stepwise(self, model: KernelModel | None) -> Ints:
        """The terms that forward and then backward selection keep in the Gauss-Newton step.

        The step's regression is simplified to one weight for each row.
        """
        local = (model or self._straight).linearization(self.search.data)
        rows, terms, d = local.rows, self.data.terms, local.scores.shape[1]
        total = np.tensordot(rows.weights, local.information, 1) / rows.design.size
        root = np.linalg.cholesky(total + (1e-8 * total.trace() + 1e-100) * np.eye(d))
        inverse = np.linalg.inv(root)
        # The weights have mean 1 and are softly bounded, so that a few steep rows cannot dominate.
        steepness = np.einsum("ab,nba->n", inverse.T @ inverse, local.information) / d + 0.02
        y = local.points[:, :d] @ root + local.gradients @ inverse.T / steepness[:, None]
        weights = rows.weights / (1 / steepness + 1 / 4)
        x, y = (centred(each, weights) for each in (self.search.x[rows.subjects], y))
        copies = rows.design.replicates
        regression = GroupedRegression(x, y, weights, terms.of_column, copies=copies)
        entered = forward(regression, kept_terms(model), ENTERING)
        return terms.with_margins(backward(regression, entered, STAYING))

    @cached_property
    def _absolute_values(self) -> Floats:
        return _bounded(np.abs(self.search.x), self.search.data.weights)

    def _screening_evidence(self, model: KernelModel | None) -> Floats:
        """For each term, the log of a Bayes factor that it belongs to a new direction.

        It averages score tests for an effect on the residuals' mean or spread: of the term, or of
        its product with a score or a kept column. Its absolute value is tested too.
        """
        search, terms = self.search, self.data.terms
        scores = model.scoring(search.data.x) if model else search.x[:, :0]
        link: Smooth = search.broad_link(scores, model.kernel) if model else search.null
        residuals, weights = working_residuals(link, len(scores))
        residuals = residuals[:, :_PROBED_FEATURES]
        residuals = _bounded(np.hstack([residuals, np.abs(residuals[:, : bool(model)])]), weights)
        kept_columns = terms.columns_of(kept_terms(model))[:_MOST_PARTNERS]
        partners = np.hstack([scores, search.x[:, kept_columns]])
        crossed = _bounded(row_products(residuals, _bounded(partners, weights)), weights)
        scale = weights[:, None] / np.linalg.norm(weights)
        linear = (np.hstack([residuals, crossed]) * scale).T @ search.x
        statistics = np.vstack([linear, (residuals * scale).T @ self._absolute_values])
        squares = np.array(
            [np.bincount(terms.of_column, row**2 - 1, len(terms.sizes)) for row in statistics]
        )
        evidence = scipy.special.logsumexp(squares / (2 * np.sqrt(terms.sizes.clip(1))), axis=0)
        return np.where(terms.sizes > 0, evidence, -np.inf)

    def fitted(self, terms: Ints, d: int) -> tuple[KernelModel | None, float]:
        """The fit to these terms, and its margin. It has fewer than d axes if they span fewer."""
        part = self.search.data.with_terms(terms)
        if not (len(terms) and (rank := part.rank)):
            return None, -np.inf
        model, margin = self.fit(part, min(d, rank))
        return model.among_all_terms(self.search.data, terms), margin if rank >= d else -np.inf

    def _fit_and_select(self, terms: Ints, d: int) -> tuple[KernelModel | None, float]:
        """Fit, and select in the fit's regression, until the terms nearly repeat an earlier set."""
        seen: list[Ints] = []
        for _ in range(_MOST_ROUNDS):
            seen.append(terms)
            model, margin = self.fitted(terms, d)
            terms = self._stepwise(model) if model else terms
            if min(len(np.setxor1d(terms, each)) for each in seen) <= len(terms) // _FEW_CHANGES:
                break
        return model, margin

    def _with_new_axis(self, model: KernelModel | None) -> KernelModel | None:
        """The model with one more axis, if its Bayes factor outweighs the odds against new terms.

        Terms that are significant under a linear link need no more evidence. None means no new
        axis.
        """
        kept, terms = kept_terms(model), self.data.terms
        d = model.n_informative + 1 if model else 1
        evidence_by_term = self._screening_evidence(model)
        linear_terms = kept[:0] if model else self._stepwise(None)
        evidence_by_term[kept] = evidence_by_term[linear_terms] = -np.inf
        ranked = np.argsort(-evidence_by_term)[
            : min(PATIENCE * PROPOSALS, np.isfinite(evidence_by_term).sum())
        ]
        for start in range(0, max(len(ranked), 1), PROPOSALS):
            proposed = np.concatenate([kept, linear_terms, ranked[start : start + PROPOSALS]])
            found, margin = self._fit_and_select(terms.with_margins(proposed), d)
            new = np.setdiff1d(kept_terms(found), kept)
            has_linear_term = np.isin(linear_terms, new).any()
            if found and (has_linear_term or margin > np.log(len(terms.sizes)) * len(new)):
                return replace(found, n_informative=d)
        found = self.fitted(linear_terms, 1)[0]
        return found and replace(found, n_informative=1)

    def insignificant(self, model: KernelModel) -> int | None:
        """The weakest term that fails the test, and is not another's margin."""
        kept = kept_terms(model)
        free = np.setdiff1d(kept, [m for j in kept for m in self.data.terms.margins[j]])
        pvalues = np.nan_to_num(self.tests(model, free).pvalue, nan=1.0)
        return None if pvalues.max() < staying_level(self.data) else int(free[pvalues.argmax()])

    def pruned(self, model: KernelModel | None) -> KernelModel | None:
        while model and (weakest := self.insignificant(model)) is not None:
            others = np.setdiff1d(kept_terms(model), weakest)
            model, _ = self.fitted(others, model.scoring.matrix.shape[1])
        return model

    def extended(self, start: Selection, d: int) -> Selection:
        """The selection after trying for up to d informative axes."""
        model, n_tried = start
        while n_tried < d and n_tried == (model.n_informative if model else 0):
            model, n_tried = self._with_new_axis(model) or model, n_tried + 1
        return Selection(model, n_tried)
