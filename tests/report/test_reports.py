import html
import shutil
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from matplotlib.text import Text
from numpy.testing import assert_allclose
from support import normal_table, with_response

from kdrstat import independence_test, kdr, sdr

NAMES = ["<script>", "a_b%", "$x$", r"[1]\{&#~^"]
LEVELS = [r"$\bad$", "_<b>"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def odd_fit(sample):
    table = sample.data.set_axis([*NAMES, "y"], axis=1)
    table["$y$"] = np.where(table.pop("y") > 1, *LEVELS)
    return kdr("`$y$` ~ .", table, 2)


@pytest.fixture(scope="module")
def odd_summary(odd_fit):
    return odd_fit.summary(bootstrap=10)


def test_names_stay_text_in_a_terminal_and_a_notebook(odd_fit, odd_summary):
    for result in (odd_fit, odd_summary):
        page = result._repr_html_()
        assert "<script>" not in page and "<b>" not in page
        for name in NAMES + LEVELS:
            assert name in str(result) and html.escape(name) in page


def test_latex_escapes_names(odd_summary):
    for escaped in (r"\textless{}script\textgreater{}", r"a\textunderscore{}b\%", r"\$x\$"):
        assert escaped in odd_summary.to_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(odd_fit, odd_summary, table, tmp_path):
    results = [odd_summary, odd_fit.compare(n_resamples=0), independence_test("y ~ x1 | x2", table)]
    body = "\n".join(result.to_latex() for result in results)
    (tmp_path / "page.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    )
    subprocess.run(
        ["pdflatex", "-halt-on-error", "page.tex"], cwd=tmp_path, check=True, capture_output=True
    )
    assert (tmp_path / "page.pdf").stat().st_size > 1000


@pytest.mark.parametrize(("kind", "names"), [("summary", [*LEVELS, "$y$"]), ("loadings", NAMES)])
def test_names_stay_text_in_plots(odd_fit, kind, names):
    figure = odd_fit.plot(kind).figure
    figure.canvas.draw()
    assert set(names) <= {
        text.get_text() for text in figure.findobj(Text) if not text.get_parse_math()
    }


def test_the_summary_plot_shows_the_scores_on_the_given_axes(notes_fit, notes):
    _, ax = plt.subplots()
    assert notes_fit.plot(ax=ax) is ax
    for points, (_, scores) in zip(
        ax.collections, notes_fit.scores.groupby(notes["Status"]), strict=True
    ):
        assert_allclose(np.sort(points.get_offsets(), axis=0), np.sort(scores, axis=0))


@pytest.mark.parametrize(
    ("formula", "d", "n_panels"),
    [
        ("y ~ .", 1, 1),
        ("y ~ .", 2, 2),
        ("y ~ .", 3, 2),
        ("y > 1 ~ .", 1, 1),
        ("y > 1 ~ .", 3, 1),
        ("y + x4 ~ .", 2, 4),
    ],
)
def test_the_summary_plot_suits_the_response(table, formula, d, n_panels):
    axes = kdr(formula, table, d).plot().figure.axes
    assert sum(ax.get_visible() and ax.get_label() != "<colorbar>" for ax in axes) == n_panels


def test_the_other_plots_show_their_results(fit):
    stability, dimension = fit.bootstrap(10), fit.select_dimension()
    assert stability.plot().lines[-1].get_xdata().max() == stability.angles["Dir1-2"].max()
    assert_allclose(
        dimension.plot().lines[0].get_ydata().astype(float), dimension.table["contrast"]
    )
    assert fit.plot("path").axes[1].lines[0].get_ydata()[-1] == pytest.approx(0, abs=1e-5)
    assert [ax.get_title() for ax in fit.plot("widths", bandwidths=[1, 3]).axes[:2]] == [
        "Width 1",
        "Width 3",
    ]
    panels = fit.compare(n_resamples=0).plot().axes[:4]
    assert [ax.get_title() for ax in panels] == ["KDR", "SIR", "SAVE", "pHd"]
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in panels}) == 1


def test_groups_are_told_apart_in_the_summary_plot(table):
    ax = kdr("y ~ .", table.assign(g=["a", "b"] * 30), 1, group="g").plot()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["a", "b"]
    assert len(ax.lines) == len(ax.collections) == 2


def test_methods_with_one_direction_are_plotted_against_the_response(table):
    panels = kdr("y ~ .", table, 1).compare(methods=["sir"], n_resamples=0).plot().axes
    assert [(ax.get_title(), ax.get_ylabel()) for ax in panels] == [("KDR", "y"), ("SIR", "y")]


@pytest.mark.parametrize("shared", [{"sharex": "col"}, {"sharey": "row"}, {"sharex": True}])
def test_the_callers_axes_may_already_be_shared(table, shared):
    figure, axes = plt.subplots(2, 2, **shared)
    result = sdr("y ~ .", table, 2, method="sir").compare(
        methods=["save", "phd", "directional"], n_resamples=0
    )
    assert result.plot(ax=axes) is figure
    assert len({(ax.get_xlim(), ax.get_ylim()) for ax in axes.flat}) == 1
    for ax in axes.flat:
        assert ax.viewLim.count_contains(ax.collections[0].get_offsets()) == 60


@pytest.mark.parametrize("style", ["default", "dark_background"])
def test_every_curve_and_class_shows_against_the_background(table, fit, style):
    classes = sdr("y ~ .", table.assign(y=list("abcdefghij") * 6), 1, method="sir")
    with plt.style.context(style):
        axes = [*fit.plot().axes, *fit.plot("path").axes, classes.plot()]
    for ax in axes:
        colours = [line.get_color() for line in ax.lines]
        colours += [points.get_facecolor()[0] for points in ax.collections]
        gaps = np.array([to_rgb(each) for each in colours]) - ax.get_facecolor()[:3]
        assert np.linalg.norm(gaps, axis=1).min() > 0.6


NOTEBOOK = """
import matplotlib.pyplot as plt
from IPython.core.interactiveshell import InteractiveShell
from kdrstat import sdr, simulate

shell = InteractiveShell.instance()
shell.enable_gui = lambda gui: None
shell.run_line_magic("matplotlib", "inline")
shell.push({"plt": plt, "fit": sdr("y ~ .", simulate.model_a(40).data, 2, method="sir")})
for cell in ("fit.plot()", "figure = fit.plot()", "fit.plot(ax=plt.subplots(1, 2)[1])"):
    shown = []
    shell.displayhook.write_output_prompt = lambda: None
    shell.displayhook.write_format_data = lambda data, metadata: shown.append(data)
    shell.display_pub.publish = lambda data, **options: shown.append(data)
    shell.run_cell(cell).raise_error()
    print(sum("image/png" in data for data in shown))
"""


def test_a_notebook_shows_several_panels_once(tmp_path, monkeypatch):
    pytest.importorskip("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    counts = subprocess.run([sys.executable, "-c", NOTEBOOK], check=True, capture_output=True)
    assert counts.stdout.split() == [b"1"] * 3


@pytest.fixture(scope="module")
def wide_fit():
    table = with_response(normal_table(0, 300, 40), "x7 + x30 + 0.5 * e")
    return kdr("y ~ .", table.rename(columns={"x7": "a name " * 10}), 1, sparse=False)


def test_a_wide_tables_reports_list_its_largest_loadings_within_a_page(wide_fit):
    for report in wide_fit, wide_fit.summary(bootstrap=0, dimension=False, compare=False):
        lines = str(report).splitlines()
        assert "The 10 largest of 40" in " ".join(str(report).split()) and len(lines) < 40
        assert (
            max(map(len, lines)) <= 96 and "\n  x30 " in str(report) and "\n  a name" in str(report)
        )


def test_the_loadings_plot_puts_the_largest_of_many_first(wide_fit):
    names = [tick.get_text() for tick in wide_fit.plot("loadings").get_yticklabels()]
    assert len(names) == 30 and max(map(len, names)) <= 40
    assert {name[:6] for name in names[:2]} == {"a name", "x30"}


def test_the_loadings_of_a_spectrum_are_a_curve_that_its_intervals_do_not_flatten():
    rng, places = np.random.default_rng(0), np.linspace(0, 1, 60)
    peaks = np.exp(-(((places - np.linspace(0, 1, 8)[:, None]) / 0.15) ** 2))
    heights = rng.normal(size=(100, 8))
    table = pd.DataFrame(heights @ peaks + 1e-4 * rng.normal(size=(100, 60))).add_prefix("nm")
    fit = kdr("y ~ .", table.assign(y=rng.normal(heights[:, 3], 0.1)), 1, sparse=False)
    ax, loadings = fit.plot("loadings"), fit.standardized_directions["Dir1"]
    assert_allclose(ax.lines[-1].get_ydata(), loadings)
    assert np.ptp(ax.get_ylim()) < 1.2 * np.ptp(loadings) and "too wide" in ax.get_ylabel()


def test_held_out_scores_can_be_coloured_by_a_column_outside_the_formula(table):
    table = table.assign(x1=table["x1"].mask(table.index == 3))
    fit = kdr("y ~ x1 + x2", table, 1)
    points = fit.plot(held_out=True, color="x4").collections[0]
    found = np.column_stack([points.get_offsets(), points.get_array()])
    expected = fit.cross_validate().scores.join(table[["y", "x4"]]).sort_values("y")
    assert_allclose(found[found[:, 1].argsort()], expected)


def test_the_residual_plot_shows_the_residuals_against_the_predictions(fit):
    found = fit.plot("residuals").axes[0].collections[0].get_offsets()
    expected = np.column_stack([fit.predict(), fit.residuals])
    assert_allclose(np.sort(found, axis=0), np.sort(expected, axis=0), atol=1e-12)


def test_the_surface_is_shaded_by_the_prediction(fit):
    filled = fit.plot("surface").collections[0]
    bands = np.digitize(fit.predict(), filled.levels[1:-1])
    paths, rows = filled.get_paths(), zip(bands, fit.scores.to_numpy(), strict=True)
    assert np.mean([paths[k].contains_point(at) for k, at in rows]) > 0.95


def test_true_probabilities_lie_along_the_calibration_plots_diagonal():
    table = with_response(normal_table(0, 800, 3), "x1 + x2 + e > 0")
    lines = kdr("y ~ .", table, 1).plot("calibration").lines
    marks = next(line.get_xydata() for line in lines if line.get_marker() == "o")
    assert np.ptp(marks[:, 0]) > 0.9 and abs(np.diff(marks)).max() < 0.12


def test_a_rare_baseline_level_does_not_crowd_out_the_predictors_that_matter():
    table = normal_table(0, 400, 8).assign(f=["a"] * 4 + list("bcdefghijklm") * 33)
    table = with_response(table, "0.3 * x1 + 6 * (f == 'a') + 0.2 * e")
    fit = kdr("y ~ .", table, 1, sparse=False)
    assert fit.standardized_directions["Dir1"].abs().idxmax() == "x1"
    assert "\n  x1 " in str(fit)


def test_terms_are_ranked_by_their_spread_and_not_by_their_number_of_levels():
    table = normal_table(0, 400, 1).assign(f=list("abcdefgh") * 50)
    table = with_response(table, "x1 + 1.4 * (f > 'd') + 0.3 * e")
    text = " ".join(str(kdr("y ~ f + x1", table, 1).summary(bootstrap=0, compare=False)).split())
    assert "largest first: x1 and f" in text


def test_a_fit_shows_the_order_of_its_classes_and_says_if_it_is_alphabetical(table):
    graded = table.assign(y=pd.qcut(table.y, 3, labels=["low", "mid", "high"]).astype(str))
    sorted_text = str(kdr("ordered(y) ~ x1", graded, 1))
    given = str(kdr("ordered(y, c('low', 'mid', 'high')) ~ x1", graded, 1))
    assert "(high < low < mid)" in sorted_text and "alphabetical" in sorted_text
    assert "(low < mid < high)" in given and "alphabetical" not in given


def test_the_summary_shows_a_predictors_effect_before_those_of_covariates():
    table = with_response(normal_table(0, 150, 3), "x1 + 3 * x2 + 2 * x3 + e / 2")
    summary = kdr("y ~ x1 | x2 + x3", table, 1).summary(bootstrap=0, dimension=False)

    assert summary.effects["term"].tolist() == ["x1", "x2", "x3"]
    assert "SIR, SAVE and pHd cannot adjust for covariates." in " ".join(str(summary).split())
