"""The smoother, the step in the loadings, the variance and the rule for d, by dense formulas."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import contrast, differences, gaussian, normal_table, with_response

from kdrstat import kdr
from kdrstat._data.curve_basis import Curve
from kdrstat._families.student import Squares
from kdrstat._frame.problem import read_problem
from kdrstat._inference.dimension import held_out_rule
from kdrstat._sampling.independent import Independent
from kdrstat._smoothing import evidence
from kdrstat._smoothing.kernel_regression import KernelBasis, LinkPrior, Regression
from kdrstat._smoothing.likelihood import Rows
from kdrstat._smoothing.linearization import Linearization
from kdrstat._smoothing.loading_step import OnColumns, OnRows, gauss_newton_step
from kdrstat._smoothing.smooth import newton

N = 40
# Two scores and three covariates, of which the last two share a width.
KERNEL = LinkPrior(np.array([[0.9, 0.2], [-0.1, 0.5]]), np.array([0.4, 0.6, 0.6]), 0.7, 1.8)
MEMBERS = np.array([[1.0, 0], [0, 1], [0, 1]])
STRAIGHT = LinkPrior(np.eye(1), np.empty(0), 1e12, 0.0)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def plain_rows(y, design=None):
    n = len(y)
    design = design or Independent.of(np.ones(n))
    return Rows(y, design, np.empty((n, 0)), np.empty((0, 0)), np.arange(n))


def prior_covariance(points, kernel):
    """Of the function at the points, without its level."""
    return kernel.linear * points @ points.T + kernel.curved * gaussian(points @ kernel.matrix, 1)


def test_the_regression_is_the_gaussian_process_mean(rng):
    points, targets, weights = rng.normal(size=(N, 5)), rng.normal(size=(N, 2)), 1 + rng.random(N)
    regression = Regression(KernelBasis(points, KERNEL, points), weights[:, None])
    gram, expected = prior_covariance(points, KERNEL) + 1e6, []
    hat = gram @ np.linalg.inv(gram + np.diag(1 / weights))
    assert_allclose(regression.residualize(targets), targets - hat @ targets, atol=1e-5)
    assert_allclose(regression.leverages[:, 0], hat.diagonal(), atol=1e-5)
    for rest in ~np.eye(N, dtype=bool):
        system = gram[rest][:, rest] + np.diag(1 / weights[rest])
        expected += [targets[~rest] - gram[~rest][:, rest] @ np.linalg.solve(system, targets[rest])]
    assert_allclose(regression.held_out_residuals(targets), np.vstack(expected), atol=1e-5)


def test_a_surfaces_slopes_match_finite_differences(rng):
    points = rng.normal(size=(N, 5))
    surface = newton(
        KernelBasis(points, KERNEL), plain_rows(np.sin(points[:, :3])), Squares()
    ).surface
    expected = differences(lambda move: surface(points + np.pad(move, (0, 3))), np.zeros(2))
    assert_allclose(surface.with_slopes(points, 2)[1], np.moveaxis(expected, 0, 2), atol=1e-8)


def marginal_likelihood(rng, n_weights, size, n=N):
    points = rng.normal(size=(n, 5))
    targets = np.sin(points[:, :3]) + rng.normal(size=(n, 3))
    weights = rng.uniform(0.3, 2, (n, n_weights))
    return evidence.MarginalLikelihood(points, targets, weights, MEMBERS, KERNEL, size)


# Weights that the targets share or a column for each, and a dispersion of 1 or an unknown one.
WORKING_REGRESSIONS = pytest.mark.parametrize(
    ("n_weights", "size"), [(1, None), (3, None), (1, 39)]
)


@WORKING_REGRESSIONS
def test_the_marginal_likelihood_is_the_gaussian_density(rng, n_weights, size):
    objective = marginal_likelihood(rng, n_weights, size)
    objective.landmarks = points = objective.points
    # The level is integrated out, which leaves 39 contrasts.
    contrasts = np.linalg.svd(np.ones((N, 1)))[0][:, 1:].T

    def log_posterior(kernel):
        gram = prior_covariance(points, kernel)
        shapes = [contrasts @ (gram + np.diag(1 / w)) @ contrasts.T for w in objective.weights.T]
        # Targets that share their weights count as one, with the sum of their squares.
        parts = list(zip(shapes, np.hsplit(contrasts @ objective.targets, n_weights), strict=True))
        squares = sum(np.vdot(y, np.linalg.solve(shape, y)) for shape, y in parts)
        misfit = size * np.log(squares) if size else squares
        widths, variances = [*kernel.widths, *1 / kernel.scales[:2]], [kernel.linear, kernel.curved]
        prior = stats.norm.logpdf(np.log(widths), np.log(evidence.WIDTH), evidence._WIDTH_SPREAD)
        rest = stats.norm.logpdf(np.log(variances), 0, evidence._VARIANCE_SPREAD)
        return prior.sum() + rest.sum() - (misfit + np.linalg.slogdet(shapes)[1].sum()) / 2

    moves = rng.uniform(-0.3, 0.3, (4, objective.n_parameters))
    expected = [-log_posterior(objective.kernel(move)) for move in moves]
    assert_allclose(np.diff([objective(move)[0] for move in moves]), np.diff(expected), atol=1e-4)


@WORKING_REGRESSIONS
@pytest.mark.parametrize("warps", [(), (Curve(np.array([-1, 0, 3.0]), np.array([-2, 1, 2.0]), 0),)])
def test_the_marginal_likelihoods_gradient_matches_finite_differences(rng, n_weights, size, warps):
    objective = marginal_likelihood(rng, n_weights, size)
    objective.start = objective.start._replace(warps=warps)
    objective.landmarks = objective.points[:15]
    move = rng.uniform(-0.3, 0.3, objective.n_parameters)
    expected = differences(lambda at: objective(at)[0], move)
    assert_allclose(objective(move)[1](), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("solver", [OnColumns, OnRows])
@pytest.mark.parametrize("p", [6, 30])
def test_the_loadings_posterior_is_the_dense_one(rng, solver, p):
    x, y, weights = rng.normal(size=(15, p)), rng.normal(size=(15, 2)), 0.2 + rng.random((15, 2))
    variances, dispersions = rng.uniform(0.05, 1, p), np.array([0.5, 2.0])
    system = solver(x, weights, weights * y)
    found = system.posterior(variances, dispersions)
    precisions = (weights / dispersions).T
    spreads = np.linalg.inv(x.T * precisions[:, None] @ x + np.diag(1 / variances))
    means = np.einsum("apq,nq,an->pa", spreads, x, precisions * y.T)
    determined = 1 - spreads.diagonal(0, 1, 2).T / variances[:, None]
    assert_allclose(found.means, means, atol=1e-7)
    assert_allclose(found.determined, determined, rtol=1e-6)
    expected = np.einsum("np,apq,nq->na", x, spreads, x) / dispersions
    assert_allclose(system.score_variances(found, dispersions), expected, rtol=1e-6)


def linearized(x, y, basis, kernel, design=None):
    rows = plain_rows(y[:, None], design)
    link = newton(KernelBasis(x @ basis, kernel), rows, Squares()).surface
    return Linearization(x @ basis, rows, Squares(), kernel, link)


@pytest.mark.parametrize("p", [4, 60])
def test_the_left_out_shifts_are_refits_of_the_linearised_regression(rng, p):
    x, basis, variances = rng.normal(size=(N, p)), np.eye(p, 1), rng.uniform(0.1, 1, p) / p
    y = np.sin(x[:, 0]) + 0.3 * x[:, 1] + 0.3 * rng.normal(size=N)
    local = linearized(x, y, basis, LinkPrior(np.eye(1) / 2, np.empty(0), 1, 1))
    step = gauss_newton_step(local, x, basis, np.arange(p), variances, 1.0, None, 0)
    design = differences(lambda move: local.link(local.points + move), np.zeros(1))[0] * x
    response = y - local.link(local.points)[:, 0] + design[:, 0]

    def loadings(rows):
        system = design[rows].T @ design[rows] + np.diag(step.dispersion / variances)
        return np.linalg.solve(system, design[rows].T @ response[rows])

    whole = loadings(slice(None))
    assert_allclose((basis + step.change)[:, 0], whole, atol=1e-6)
    expected = [x[row] @ (loadings(np.arange(N) != row) - whole) for row in range(N)]
    assert_allclose(step.shifts[:, 0], expected, atol=1e-5)


def chosen(monkeypatch, means, spread=0.0, pvalue=0.0, response="e > 0", axes=1, **options):
    """From made-up losses, whose gaps to the best have a standard error of `spread`."""
    data = read_problem("factor(y) ~ .", with_response(normal_table(0, 100, 6), response), 0).data
    wobble, asked = np.tile([-1, 1], 50) * 10 * spread, set()

    def held_out(d, n_jobs=None):
        asked.add(d)
        return SimpleNamespace(data=data, losses=means[d] + wobble * (means[d] > min(means[1:])))

    cross_fit = SimpleNamespace(
        data=data,
        estimator=SimpleNamespace(most_directions=lambda rows: (len(means) - 1, "")),
        held=[np.arange(100) < 20],
        held_out=held_out,
        models=lambda d: [SimpleNamespace(n_informative=min(d, axes))],
        first_model=lambda d, n_jobs: SimpleNamespace(n_informative=min(d, axes)),
    )
    monkeypatch.setattr(held_out_rule, "_columns", lambda *_: {})
    monkeypatch.setattr(held_out_rule, "_independence_pvalue", lambda *_: pvalue)
    choice = held_out_rule.held_out_dimension(cross_fit, data, None, **options)
    return choice.d, choice.plausible, max(asked)


@pytest.mark.parametrize(
    ("means", "options", "expected"),
    [
        # 5% of a squared error is 0.025 in log likelihood.
        ([2, 1.024, 1, 1], {}, (1, [1, 2], 2)),
        ([2, 1.026, 1, 1], {}, (2, [2, 3], 3)),
        # Of classes it is 5% of the log loss; of a faint signal, a tenth of it and an error.
        ([2, 0.209, 0.2, 0.2], {}, (1, [1, 2], 2)),
        ([2, 0.211, 0.2, 0.2], {}, (2, [2, 3], 3)),
        ([1.1, 1.009, 1, 1], {}, (1, [1, 2], 2)),
        ([1.1, 1.011, 1, 1], {}, (2, [2, 3], 3)),
        ([1.1, 1.019, 1, 1], {"spread": 0.02}, (1, [1, 2, 3], 3)),
        ([1.1, 1.021, 1, 1], {"spread": 0.02}, (2, [1, 2, 3], 3)),
        ([2, 1.03, 1, 1], {"spread": 0.1}, (2, [1, 2, 3], 3)),
        # Two standard errors are plausible.
        ([2, 1.195, 1, 1], {"spread": 0.1}, (2, [1, 2, 3], 3)),
        ([2, 1.205, 1, 1], {"spread": 0.1}, (2, [2, 3], 3)),
        # Five classes have four linear directions, which are tried though the second adds nothing.
        ([2, 1.5, 1.5, 1.5, 1, 1], {"response": "argsort(e) % 5"}, (4, [4, 5], 5)),
        ([2, 1.5, 1.5, 1.5, 1, 1], {}, (1, [1, 2], 2)),
        # A level stretch is crossed if its axis is informative, but only for one step.
        ([2, 1.5, 1.5, 1, 1, 1], {"axes": 3}, (3, [3, 4], 4)),
        ([2, 1.5, 1.5, 1, 1, 1], {"axes": 2}, (1, [1, 2], 2)),
        ([2, 1.5, 1.5, 1.5, 1, 1], {"axes": 5}, (1, [1, 2, 3], 3)),
        # One more is tried while the last one gains.
        ([9, 8, 7, 6, 5, 5, 1], {}, (4, [4, 5], 5)),
        ([9, 8, 7, 6, 5, 5, 1], {"max_d": 3}, (3, [3], 3)),
        # The test alone decides between 0 and more.
        ([0.9, 1, 1], {"pvalue": 0.049}, (1, [1, 2], 2)),
        ([2, 1, 1], {"pvalue": 0.051, "spread": 0.05}, (0, [0, 1, 2], 2)),
        ([0.5, 1, 1], {"pvalue": 0.051, "spread": 0.05}, (0, [0], 2)),
    ],
)
def test_the_rule_for_d(monkeypatch, means, options, expected):
    assert chosen(monkeypatch, means, **options) == expected


def test_the_contrast_of_a_default_fit_to_two_classes_is_the_dense_trace():
    table = with_response(normal_table(0, 120, 3), "x1 + x1**2 + e > 1")
    fit, y = kdr("y ~ .", table, 1), table["y"].to_numpy()
    scores, tuning = fit.scores / fit.scores.std(ddof=0), fit.tuning
    expected = contrast(y[:, None] == y, scores, tuning["bandwidth"], tuning["regularization"])
    assert fit.contrast == pytest.approx(expected, rel=0.002)


@pytest.mark.parametrize("noise", [0.1, 1])
def test_under_normal_errors_the_loss_of_each_d_is_its_share_of_the_squared_error(noise):
    table = with_response(normal_table(0, 400, 3), f"x1 + {noise} * e")
    losses = kdr("y ~ .", table, 1).select_dimension().table
    assert_allclose(losses["contrast"], losses["squared_error"], rtol=0.1)
    assert losses.loc[0, "excess_se"] < 0.3


def test_the_evidence_for_a_prior_is_the_normal_density_of_the_responses():
    rng = np.random.default_rng(0)
    x, weights, y = rng.normal(size=(12, 3)), rng.random((12, 2)) + 0.5, rng.normal(size=(12, 2))
    variances, dispersions = np.array([0.2, 1, 7]), np.array([0.5, 2])

    def density(prior):
        laws = (x * prior @ x.T + np.diag(noise) for noise in (dispersions / weights).T)
        return sum(
            stats.multivariate_normal(cov=c).logpdf(each) for c, each in zip(laws, y.T, strict=True)
        )

    found = OnColumns(x, weights, weights * y).evidence(variances, dispersions)
    assert found == pytest.approx(density(variances) - density(0))
