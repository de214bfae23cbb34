"""The table that names the methods, and a method bound to its options."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from kdrstat._data.observations import Observations
from kdrstat._families.kinds import kind_of
from kdrstat._methods import candidate, cox, gkdr, glm, linear
from kdrstat._methods.classical import (
    contour,
    directional,
    ire,
    lasso_sir,
    mave,
    phd,
    save,
    sir,
    slice_moments,
)
from kdrstat._methods.kdr import estimator as kdr
from kdrstat._methods.kdr import options as kdr_settings
from kdrstat._methods.model import Model, Refitter, StraightModel, TestRow
from kdrstat._numerics.arrays import Floats
from kdrstat._phrases import in_words
from kdrstat._runtime.progress import progress
from kdrstat._sampling.design import Draw
from kdrstat.exceptions import KdrstatError


@dataclass(frozen=True)
class Method:
    label: str
    title: str
    fit: Callable[..., Model]
    options: tuple[str, ...] = ()
    model_type: type[Model] = Model
    takes_groups: bool = False
    takes_covariates: bool = False
    takes: tuple[str, ...] = ()  # the `ResponseKind.needs` that it meets, such as "censoring"
    has_likelihood: bool = False  # it uses the response's own, and so takes every kind
    takes_response_kernel: bool = False
    takes_wide_tables: bool = False
    takes_working_dimension: bool = False  # in its coordinate test
    reproduces_lm: bool = False  # its effects have the standard errors of R's HC3 or svyglm
    tests_censoring: bool = False  # its coordinate test allows for censoring
    held_in_refits: tuple[str, ...] = ()  # the options that are tuned once, on all the rows
    walks_a_path: bool = False  # its fit takes `previous`, with one direction fewer, and `rough`
    check_request: Callable[..., None] = candidate.check_request  # its options and its limits
    on_table: Callable[..., Model] | None = None  # extends a sample's fit to all the partitions
    most_directions: Callable[..., tuple[int, str]] | None = None
    dimension_test: Callable[..., TestRow] | None = None
    coordinate_test: Callable[..., TestRow] | None = None

    def allows_for(self, need: str) -> bool:
        return self.has_likelihood or need in self.takes


def _phd(label: str, residuals: bool) -> Method:
    fit = partial(phd.fit, residuals=residuals)
    test = partial(phd.dimension_test, residuals=residuals)
    title = "Principal Hessian directions"
    on_table = partial(phd.on_table, residuals=residuals)
    return Method(
        label, title, fit, check_request=phd.check_request, on_table=on_table, dimension_test=test
    )


def _mave(label: str, title: str, whole_distribution: bool) -> Method:
    fit = partial(mave.fit, whole_distribution=whole_distribution)
    check = partial(mave.check_request, whole_distribution=whole_distribution)
    return Method(label, title, fit, check_request=check)


_SLICES = ("n_slices",)
_KERNELS = ("bandwidth", "response_bandwidth", "regularization")
METHODS = {
    "kdr": Method(
        "KDR",
        "Kernel dimension reduction",
        kdr.fit,
        (*_KERNELS, "shrinkage", "sparse", "standardize", "solver", "max_iter"),
        kdr.KdrModel,
        takes_groups=True,
        takes_covariates=True,
        has_likelihood=True,
        takes_response_kernel=True,
        takes_wide_tables=True,
        walks_a_path=True,
        check_request=kdr_settings.check_request,
        on_table=kdr.on_table,
    ),
    "sir": Method(
        "SIR",
        "Sliced inverse regression",
        sir.fit,
        _SLICES,
        takes_groups=True,
        takes=("censoring",),
        takes_working_dimension=True,
        on_table=partial(slice_moments.on_table, sir.fit),
        most_directions=sir.most_directions,
        dimension_test=sir.dimension_test,
        coordinate_test=sir.coordinate_test,
    ),
    "save": Method(
        "SAVE",
        "Sliced average variance estimation",
        save.fit,
        _SLICES,
        on_table=partial(slice_moments.on_table, save.fit),
        dimension_test=save.dimension_test,
        coordinate_test=save.coordinate_test,
    ),
    "phd": _phd("pHd", residuals=True),
    "phdy": _phd("pHd (y)", residuals=False),
    "gkdr": Method(
        "gKDR",
        "Gradient-based kernel dimension reduction",
        gkdr.fit,
        (*_KERNELS, "standardize"),
        held_in_refits=_KERNELS,
        check_request=gkdr.check_request,
    ),
    "mave": _mave("MAVE", "MAVE for the mean", whole_distribution=False),
    "csmave": _mave("csMAVE", "MAVE for the distribution", whole_distribution=True),
    "contour": Method(
        "Contour",
        "Contour regression",
        contour.fit,
        ("variant", "proportion", "tube_radius"),
        check_request=contour.check_request,
    ),
    "lasso_sir": Method(
        "Lasso-SIR",
        "Sparse sliced inverse regression",
        lasso_sir.fit,
        _SLICES,
        check_request=lasso_sir.check_request,
        most_directions=lasso_sir.most_directions,
    ),
    "directional": Method("Directional", "Directional regression", directional.fit, _SLICES),
    "ire": Method(
        "IRE",
        "Inverse regression estimation",
        ire.fit,
        _SLICES,
        check_request=ire.check_request,
        most_directions=partial(sir.most_directions, label="IRE"),
        dimension_test=ire.dimension_test,
        coordinate_test=ire.coordinate_test,
    ),
    "pls": Method(
        "PLS",
        "Partial least squares",
        linear.partial_least_squares,
        check_request=linear.check_request,
    ),
    "linear": Method(
        "Linear",
        "Ridge regression",
        linear.ridge,
        reproduces_lm=True,
        model_type=StraightModel,
        check_request=linear.check_request,
        most_directions=linear.most_directions,
    ),
    "cox": Method(
        "Cox",
        "Cox's proportional hazards",
        cox.fit,
        model_type=StraightModel,
        tests_censoring=True,
        coordinate_test=cox.coordinate_test,
        takes_covariates=True,
        takes=("censoring",),
        check_request=cox.check_request,
        most_directions=cox.most_directions,
    ),
    "glm": Method(
        "GLM",
        "Generalised linear model",
        glm.fit,
        takes_groups=True,
        takes_covariates=True,
        has_likelihood=True,
        coordinate_test=glm.coordinate_test,
        check_request=glm.check_request,
        most_directions=glm.most_directions,
    ),
}
DEFAULT_METHODS = ("kdr", "sir", "save", "phd")
BASELINES = "linear", "glm"


@dataclass(frozen=True)
class Estimator:
    name: str
    options: Mapping[str, Any] = field(default_factory=dict)
    predictor_names: Sequence[str] = ()  # for messages

    @property
    def method(self) -> Method:
        return METHODS[self.name]

    @property
    def learns_curves(self) -> bool:
        """Whether it has the prior that keeps a curve smooth."""
        return "shrinkage" in self.method.options and not self.options.get("bandwidth")

    def with_options(self, **options: Any) -> "Estimator":
        return replace(self, options={**self.options, **options})

    def most_directions(self, data: Observations) -> tuple[int, str]:
        """How many directions the method can determine, and why no more."""
        p = data.terms.n_linear
        limits = [(p, f"there {'is 1 predictor' if p == 1 else f'are {p} predictors'}")]
        if self.method.most_directions is not None:
            limits.append(self.method.most_directions(data, **self.options))
        return min(limits)

    def refuse_spectrum(self, data: Observations) -> None:
        if data.terms.spectra and self.name != "kdr":
            raise KdrstatError(
                f"{self.method.label} cannot keep the loadings of spectrum() smooth. Use KDR, or "
                "write the channels as ordinary terms."
            )

    def check(self, data: Observations, d: int) -> None:
        """Refuse what the method cannot do, before any long work."""
        method = self.method
        # The linear model is still needed as a baseline for predictions.
        if self.name != kind_of(data.response).linear_method:
            self.refuse_spectrum(data)
        if data.groups is not None and not method.takes_groups:
            raise KdrstatError(f"{method.label} cannot condition on a group. Use KDR or SIR.")
        if data.given is not None and not method.takes_covariates:
            remedy = ", or pass a factor as group=" if method.takes_groups else ""
            raise KdrstatError(f"{method.label} cannot adjust for covariates. Use KDR{remedy}.")
        if (need := kind_of(data.response).needs) and not method.allows_for(need):
            able = [each.label for each in METHODS.values() if each.allows_for(need)]
            usable = [label for label in able if label != METHODS["glm"].label]
            raise KdrstatError(f"{method.label} cannot take {need}. Use {in_words(usable, 'or')}.")
        if not method.takes_response_kernel:
            data.response.require_values(method.label)
        most, reason = self.most_directions(data)
        if d > most:
            raise KdrstatError(f"d={d} is too large: {reason}. Use d <= {most}.")
        method.check_request(data, d, **self.options)

    def fit(
        self, data: Observations, d: int, rough: bool = False, previous: Model | None = None
    ) -> Model:
        """`rough` is for a fold, where a fraction of a standard error does not matter."""
        self.check(data, d)
        if d == 0:
            return Model(np.empty((data.x.shape[1], 0)))
        quicker = (
            {"rough": rough, "previous": previous if d > 1 else None}
            if self.method.walks_a_path
            else {}
        )
        try:
            with progress(self.method.label):
                return self.method.fit(data, d, **{**self.options, **quicker})
        except candidate.CollinearityError as error:
            raise error.of(error.columns, error.place, self.predictor_names) from None

    def fit_fold(self, data: Observations, d: int, previous: Model | None = None) -> Model:
        """Rows that lack a rare level cannot determine every column, so some get loadings of 0."""
        try:
            return self.fit(data, d, True, previous)
        except candidate.CollinearityError:
            columns = candidate.independent_columns(data)
        reduced, d = data.with_predictors(data.x[:, columns]), min(d, len(columns))
        basis = np.zeros((data.x.shape[1], d))
        basis[columns] = replace(self, predictor_names=()).fit(reduced, d, rough=True).basis
        return self.method.model_type(basis)

    def after(self, first: Model) -> "Estimator":
        """The estimator for the other folds. KDR's dear narrow start is not tried again for a
        further direction that the first fold did not find."""
        is_futile = self.method.walks_a_path and first.d > max(first.n_informative, 1)
        return self.with_options(narrow_start=False) if is_futile else self

    def holding(self, model: Model) -> "Estimator":
        """The estimator with its `held_in_refits` options fixed as the model tuned them."""
        held = self.method.held_in_refits
        return self.with_options(**{k: v for k, v in model.tuning.items() if k in held})

    def refitter(self, data: Observations, model: Model) -> Refitter:
        """A function from reweighted rows to a basis, by a fit from scratch.

        If the fit selected terms, so does each refit. A direction that the selection loses, or that
        neither fit determines, is a column of zeros.
        """
        held = self.holding(model)
        if model.kept is not None and "sparse" in self.method.options:
            held = held.with_options(sparse=True)
        return partial(held._refit, data, model.d, model.n_determined)

    def _refit(self, data: Observations, d: int, n_determined: int, draw: Draw) -> Floats:
        model = self.fit(data.drawn(draw), d, rough=True)
        basis = model.basis[:, : max(n_determined, model.n_determined)]
        return np.pad(basis, [(0, 0), (0, d - basis.shape[1])])


term_evidence, kernels_at = kdr.term_evidence, kdr.kernels_at
