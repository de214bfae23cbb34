"""The search for directions, which adds one at a time from the best of several starts."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._families.family import Family
from kdrstat._families.feature_regression import FeatureFamily
from kdrstat._methods.kdr.index_model import FixedTuning, IndexModel, sphering
from kdrstat._methods.kdr.iteration import Stop, roughly, settled
from kdrstat._methods.kdr.options import KdrOptions
from kdrstat._methods.kdr.rotation import by_importance
from kdrstat._methods.kdr.starts import Starts, additive_start, least_squares_line
from kdrstat._methods.kernel_model import KernelModel
from kdrstat._methods.model import SearchPath
from kdrstat._numerics.arrays import Floats
from kdrstat._numerics.moments import centred
from kdrstat._numerics.row_keys import row_keys
from kdrstat._numerics.subspace import largest_angle
from kdrstat._numerics.whitening import Affine
from kdrstat._runtime.caching import cached_property
from kdrstat._smoothing.evidence import VARIANCE, first_kernel
from kdrstat._smoothing.kernel_regression import KernelBasis, LinkPrior, Regression
from kdrstat._smoothing.likelihood import Rows, group_points
from kdrstat._smoothing.loading_step import LEAST_GAIN
from kdrstat._smoothing.residuals import working_residuals
from kdrstat._smoothing.smooth import Smooth, newton, smooth
from kdrstat._smoothing.term_variances import marginal_chi_squares
from kdrstat.exceptions import KdrstatError

WIDE, NARROW = 2.0, 0.8
# In more directions than this, too few rows lie within a narrow kernel for it to see a ripple.
_MOST_NARROW = 3
# The total prior variance that the cosines start with, beside 1 for the linear parts; and the
# number of rounds for which competing starts are run.
_COSINE_VARIANCE, _TRIAL_ROUNDS = 0.01, 2
# Dropped terms start near 0, so that they grow only if the rows speak for them.
_DROPPED_VARIANCE = 0.01
_FAR_BETTER = 2.0  # a ratio of squared errors


class _Previous(NamedTuple):
    """What is known from the fit with one direction fewer."""

    basis: Floats
    link: Smooth  # of the search's own family
    # The residuals (n, k) of y itself, if that fit used it in place of its features. With little
    # noise they show a small further direction, which the features' lack of fit would hide.
    unexplained: Floats


class Search:
    """The rows that are searched, and the family from which each new direction starts."""

    def __init__(
        self, data: Observations, family: Family, fixed: FixedTuning, only_predicts: bool = False
    ) -> None:
        self.data, self.family, self.fixed, self.only_predicts = data, family, fixed, only_predicts
        self.standardization = data.terms.standardization(data.x, data.weights)
        self.x = self.standardization(data.x)
        cells = np.unique(row_keys(data.x), return_inverse=True)[1]
        self._columns = self.x, data.weights, data.terms.priors, cells, lambda: self._alone

    @cached_property
    def rows(self) -> Rows:
        return self.family.rows(self.data)

    @cached_property
    def null(self) -> Smooth[Family]:
        """The regression on the covariates, if there are any."""
        if not np.ptp(self.rows.y, axis=0).max() > 1e-9 * np.abs(self.rows.y).max():
            raise KdrstatError(
                "The response kernel sees no difference between these rows. Use a narrower "
                "response kernel, or more rows on which the response varies."
            )
        return smooth(self.rows.covariates, self.rows, self.family)

    @cached_property
    def starts(self) -> Starts:
        return Starts(self.x, self.data.weights, self.null, self.data.terms.linear_columns)

    @cached_property
    def _alone(self) -> Floats:
        targets, weights = self.starts.targets
        return marginal_chi_squares(centred(self.x, weights), targets, weights)

    def resumed(self, model: KernelModel, share: float = 1.0) -> IndexModel:
        """The state at a model of the same columns, perhaps fitted to other rows.

        Dropped terms get this share of the mean prior variance, so that they can come back.
        """
        data, variances = self.data, model.variances
        variances = np.where(variances > 0, variances, share * data.terms.mean_variances(variances))
        fit = model.family.rows(data, model.group_points), model.family, model.kernel, model.link
        basis = self.standardization.standardized(model.scoring.matrix)
        return IndexModel(*self._columns, *fit, basis, variances, self.fixed)

    def model(self, index: IndexModel, n_informative: int) -> KernelModel:
        scoring = Affine(self.standardization.centre, self.standardization.loadings(index.basis))
        fit = index.family, index.kernel, index.link, index.variances
        return KernelModel(scoring, group_points(self.data), *fit, n_informative)

    def _started(self, basis: Floats, width: float, previous: KernelModel | None) -> IndexModel:
        data, null = self.data, self.null
        basis = basis @ sphering(self.x @ basis, data.weights)
        kernel = first_kernel(self.rows, basis.shape[1], width)._replace(scales=null.kernel.scales)
        # The new direction may need other terms than the earlier ones.
        variances = np.full(data.terms.prior_shape, 1 / data.terms.n_linear)
        if data.terms.curves:
            # The cosines' prior variance matches their starting loadings; the updates may raise it.
            cosines = basis[data.terms.are_cosines]
            variances[:, 1] = (np.vdot(cosines, cosines) + _COSINE_VARIANCE) / max(cosines.size, 1)
        if previous:
            variances = previous.variances + data.terms.mean_variances(previous.variances)
        link = self.rows, null.likelihood, kernel, null.surface
        index = IndexModel(*self._columns, *link, basis, variances, self.fixed)
        return index.with_family(null.likelihood, self.rows).with_refitted_link().recorded("start")

    def _misfit(self, scores: Floats, unexplained: Floats) -> float:
        """The penalised sum of squares of a wide-kernel regression on these scores."""
        targets, weights = self.starts.targets
        targets = np.hstack([targets, unexplained])
        kernel = LinkPrior(np.eye(scores.shape[1]) / WIDE, np.empty(0), VARIANCE, VARIANCE)
        features = KernelBasis(scores @ sphering(scores, self.data.weights), kernel)
        residuals = Regression(features, weights[:, None]).residualize(targets)
        return float(weights @ (residuals * targets).sum(axis=1))

    def broad_link(self, scores: Floats, kernel: LinkPrior) -> Smooth:
        kernel = kernel._replace(scales=self.null.kernel.scales)
        return newton(
            KernelBasis(self.rows.points(scores), kernel), self.rows, self.null.likelihood
        )

    def _previous_fit(self, previous: KernelModel | None) -> _Previous:
        nothing = self.x[:, :0]
        if previous is None:
            return _Previous(self.x[:0].T, self.null, nothing)
        basis = self.standardization.standardized(previous.scoring.matrix)
        link = self.broad_link(scores := self.x @ basis, previous.kernel)
        if previous.family.name == self.family.name:
            return _Previous(basis, link, nothing)
        rows = previous.family.rows(self.data)
        own = newton(KernelBasis(rows.points(scores), previous.kernel), rows, previous.family)
        return _Previous(basis, link, working_residuals(own, len(scores))[0])

    def _ranked(self, bases: list[Floats], known: _Previous) -> list[Floats]:
        return sorted(bases, key=lambda basis: self._misfit(self.x @ basis, known.unexplained))

    def _candidates(self, known: _Previous) -> list[Floats]:
        if self.starts.rank <= (d := known.basis.shape[1]):
            raise KdrstatError(
                f"The predictors vary in only {self.starts.rank} directions on these rows, "
                f"too few for d={d + 1}. Lower d or add rows."
            )
        return self._ranked(self.starts.wide(*known), known)

    def candidates(self, previous: KernelModel | None) -> list[Floats]:
        """Bases with one more direction, the most promising first."""
        return self._candidates(self._previous_fit(previous))

    @cached_property
    def _rank_starts(self) -> Starts:
        return replace(self.starts, columns=self.data.terms.rank_columns)

    def _wide_start(self, previous: KernelModel | None) -> IndexModel:
        """The best start for one more direction, under a wide kernel.

        With s() terms, either their curves or the link can fit a nonlinearity, and the iteration is
        slow to shift it from one to the other. So starts from the linear columns, from the ranks
        and from an additive fit are each run for a few rounds. A fit that only predicts skips that
        trial.
        """
        known, terms = self._previous_fit(previous), self.data.terms
        bases = self._candidates(known)[:1]
        if not terms.are_cosines.any():
            return self._started(bases[0], WIDE, previous)
        if self._rank_starts.rank > known.basis.shape[1]:
            bases += self._ranked(self._rank_starts.wide(*known), known)[:1]
        additive = additive_start(self.x, self.data.weights, terms, known.link)
        bases.append(np.hstack([known.basis, additive]))
        if self.only_predicts:
            return self._started(self._ranked(bases, known)[0], WIDE, previous)
        trials = (roughly(self._started(each, WIDE, previous), _TRIAL_ROUNDS) for each in bases)
        return min(trials, key=lambda index: self._misfit(index.left_out, known.unexplained))

    def _simplified(self, index: IndexModel) -> IndexModel:
        simpler = self.family.simpler(self.data)
        return index.simplified(simpler, simpler.rows(self.data)) if simpler else index

    def _or_line(self, index: IndexModel) -> IndexModel:
        """The state, or a new start from the least-squares line if that predicts far better.

        The features of a skewed y are curved even where y is straight. If there is almost no noise,
        they can lead to a wrong direction that a narrow kernel then holds in place.
        """
        family, columns = self.family.simpler(self.data), self.data.terms.linear_columns
        if not isinstance(family, FeatureFamily) or 2 * len(columns) > len(self.x):
            return index
        rows = family.rows(self.data)
        if rows.y.shape[1] > 1:
            return index

        def squared_error(state: IndexModel) -> float:
            link = newton(KernelBasis(rows.points(state.left_out), state.kernel), rows, family)
            return float(rows.weights @ (rows.y - link.eta)[:, 0] ** 2)

        design = np.hstack([self.x[:, columns], rows.covariates])
        slopes, left_out_error = least_squares_line(design, rows.y, rows.weights)
        if (error := squared_error(index)) <= _FAR_BETTER * left_out_error:
            return index
        basis = np.zeros_like(index.basis)
        basis[columns] = slopes[: len(columns)]
        start = self._started(basis, WIDE, None).with_family(family, rows)
        line = roughly(start.with_refitted_link(max_steps=10))
        return line if squared_error(line) < error else index

    def _fitted(self, start: IndexModel, previous: KernelModel | None) -> "SearchResult":
        index = roughly(self._simplified(roughly(start)))
        if index.d == 1:
            index = self._or_line(index)
        return SearchResult(self, index, index.last_axis_gain() - LEAST_GAIN, previous)

    def up_to(
        self, d: int, previous: KernelModel | None, may_narrow: bool = True
    ) -> "SearchResult":
        """Fit d directions. If the last is not informative, a narrow-kernel start is tried too."""
        if d > 1 and previous is None:
            previous = self.up_to(d - 1, None).model
        found = self._fitted(self._wide_start(previous), previous)
        if found.margin > 0 or d > _MOST_NARROW or not may_narrow:
            return found
        narrow = roughly(self._started(self.starts.narrow(d), NARROW * d**0.5, previous), 1)
        if narrow.last_axis_gain() > LEAST_GAIN:
            other = self._fitted(narrow, previous)
            return other if other.margin > 0 else found
        return found

    def continued(self, found: "SearchResult") -> "SearchResult":
        """Continue from the result of a search on other rows."""
        index = replace(self.resumed(found.model), path=found.state.path)
        return found._replace(search=self, state=roughly(index.with_refitted_link()))

    def with_every_term(self, sparse: KernelModel) -> "SearchResult":
        """Continue from a fit to some of the terms."""
        index = self.resumed(sparse, _DROPPED_VARIANCE).with_refitted_link()
        return SearchResult(self, roughly(roughly(index)), 1.0, None)

    def at(self, matrix: Floats) -> IndexModel:
        """The state with these directions, and a link tuned from width 1 on `x @ matrix`."""
        basis = self.standardization.standardized(matrix)
        scale, index = sphering(self.x @ basis, self.data.weights), self._started(basis, WIDE, None)
        index = replace(index, kernel=index.kernel._replace(metric=np.linalg.inv(scale)))
        index = index.with_family(self.null.likelihood, self.rows)
        return self._simplified(index.with_refitted_link().with_refitted_link())


class SearchResult(NamedTuple):
    """The end of a search."""

    search: Search
    state: IndexModel
    margin: float  # the last axis's log Bayes factor less LEAST_GAIN; positive if informative
    previous: KernelModel | None  # with one direction fewer
    stop: Stop = Stop(True, "a rough fit was enough")

    @property
    def model(self) -> KernelModel:
        fewer = self.previous.n_informative if self.previous else 0
        return self.search.model(self.state, self.state.d if self.margin > 0 else fewer)

    def settled(self, most_rounds: int) -> "SearchResult":
        state, stop = settled(self.state, self.model.n_informative, most_rounds)
        return self._replace(state=state, stop=stop)

    def facts(self, n_rows: int) -> dict[str, Any]:
        index, used = self.state, len(self.search.data)
        return {
            "family": index.family.name,
            "n_features": len(index.link.intercept),
            "landmarks": len(index.link.centres),
            "tuning_rows": used if used < n_rows else None,
            "stop_reason": self.stop.reason,
        }

    def fields(self, settings: KdrOptions, n_rows: int) -> dict[str, Any]:
        """The fields of the `Model`. The exact solver takes every row as a landmark."""
        index, rows, kernel = self.state, self.state.rows, self.state.kernel
        if is_exact := settings.solver == "exact":
            points = rows.points(index.left_out)
            link = newton(
                KernelBasis(points, kernel, points), rows, index.family, index.link(points)
            )
            index = replace(index, link=link.surface)
        kernels, points = self._replace(state=index).model, rows.points(index.scores)
        features = KernelBasis(points, kernel._replace(linear=1e-30), points if is_exact else None)
        targets = centred(index.family.contrast_targets(rows.y), rows.weights)
        residuals = Regression(features, rows.weights[:, None]).residualize(targets)
        names, bases, widths = zip(*index.recorded("final").path, strict=True)
        roots = np.sqrt(index.weights)[:, None]
        angles = [largest_angle(index.x @ each * roots, index.scores * roots) for each in bases]
        tuning = {
            f"bandwidth_{j + 1}" if j else "bandwidth": float(w)
            for j, w in enumerate(kernel.widths)
        }
        tuning["regularization"] = float(1 / (kernel.curved * index.weights.sum()))
        tuning["shrinkage"] = index.step.shrinkage if index.step else 0.0
        return {
            "basis": by_importance(kernels, self.search.data),
            "tuning": tuning,
            "converged": self.stop.converged,
            "facts": self.facts(n_rows) | ({"landmarks": None} if is_exact else {}),
            "contrast": float(np.vdot(rows.weights[:, None] * residuals, targets) * kernel.curved),
            "kernels": kernels,
            "path": SearchPath(list(names), np.array(widths), np.array(angles)),
        }
