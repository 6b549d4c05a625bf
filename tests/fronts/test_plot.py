"""Summaries and pictures show the model's numbers, and names stay text."""

import io
import subprocess
import sys
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastpca import PCA, plot
from routes import B

NAMES = ["$x^2", "<b>", r"$\nonsense{$", "_hidden"]


def table(d):
    rng = np.random.default_rng(0)
    return rng.normal(size=(300, 3)) @ rng.normal(size=(3, d)) + rng.normal(size=(300, d))


@pytest.fixture
def pyplot():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    yield pyplot
    pyplot.close("all")


def test_summary_as_text():
    assert str(PCA().fit(B).summary()).splitlines() == [
        "PCA of 4 rows and 2 columns",
        "component  variance   share  cumulative",
        "      PC1    5.3333  80.00%      80.00%",
        "      PC2    1.3333  20.00%     100.00%",
    ]


def test_summary_as_html():
    html = ElementTree.fromstring(PCA().fit_covariance(np.diag([1e6, 1e-3])).summary()._repr_html_())
    assert html.find("caption").text == "PCA of 2 columns"
    assert [[cell.text for cell in row] for row in html.find("tbody")] == [
        ["PC1", "1.0000e+06", "100.00%", "100.00%"],
        ["PC2", "0.0010000", "<0.01%", "100.00%"],
    ]


def test_a_long_summary_is_shortened_unless_printed():
    summary = PCA().fit(table(200)).summary()
    assert len(str(summary).splitlines()) == 202
    assert len(repr(summary).splitlines()) < 30
    assert "PC200" in repr(summary)


def test_summary_of_constant_data():
    summary = PCA().fit(np.ones((5, 3))).summary()
    assert not summary.cumulative.any()
    assert "nan" not in str(summary)


def test_scree(pyplot):
    ax = pyplot.subplots()[1]
    assert plot.scree(PCA().fit(B), ax=ax) is ax
    assert_allclose([bar.get_height() for bar in ax.patches], [0.8, 0.2])
    assert_allclose(ax.lines[0].get_xydata(), [[1, 0.8], [2, 1]])


def test_biplot(pyplot):
    X = table(4)
    model = PCA().fit(X)
    ax = plot.biplot(model, X, components=(2, 0), c=X[:, 0])
    points, arrows = ax.collections
    assert_allclose(points.get_offsets(), model.transform(X)[:, [2, 0]])
    assert_allclose(points.get_array(), X[:, 0])
    tips = np.array([text.xy for text in sorted(ax.texts, key=lambda text: text.get_text())])
    stretch = tips / model.loadings_[:, [2, 0]]
    assert_allclose(stretch, abs(stretch[0, 0]))
    assert_allclose(np.sort(arrows.U), np.sort(tips[:, 0]))
    assert ax.get_ylabel() == f"PC1 ({model.explained_variance_ratio_[0]:.1%})"


@pytest.mark.parametrize("keyword", ["lw", "linewidth", "linewidths"])
def test_biplot_takes_a_line_width_by_any_name(pyplot, keyword):
    assert list(plot.biplot(PCA().fit(B), B, **{keyword: 2}).collections[0].get_linewidths()) == [2]


def test_biplot_of_a_dask_array(pyplot):
    model, chunked = PCA().fit(B), pytest.importorskip("dask.array").from_array(B, 2)
    assert_allclose(plot.biplot(model, chunked).collections[0].get_offsets(), model.transform(B))


def test_loadings(pyplot):
    model = PCA().fit(B)
    ax = plot.loadings(model)
    assert_allclose(ax.images[0].get_array(), model.loadings_)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["PC1\n80.0%", "PC2\n20.0%"]


def test_scree_on_a_log_scale(pyplot):
    ax = plot.scree(PCA().fit(np.c_[B, B]), log=True)
    assert ax.get_yscale() == "log"
    assert_allclose(ax.lines[0].get_xydata(), [[1, 32 / 3], [2, 8 / 3]])


def test_biplot_names_its_rows(pyplot):
    X = table(4)
    model = PCA().fit(X)
    ax = plot.biplot(model, X[:40], labels=[f"row {i}" for i in range(40)])
    places = {text.get_text(): text.xy for text in ax.texts}
    assert_allclose([places[f"row {i}"] for i in range(40)], model.transform(X[:40])[:, :2])
    named = [text.get_text() for text in plot.biplot(model, X, labels=range(300)).texts][4:]
    assert len(named) <= 30
    assert named[0] == str(np.hypot(*model.transform(X)[:, :2].T).argmax())
    with pytest.raises(ValueError, match="each of the 300 rows"):
        plot.biplot(model, X, labels="abc")


@pytest.mark.parametrize("groups", [["b 10", "b 9", "_a", "b 9"], ["white", "red", "blue", "red"], list("2101")])
def test_biplot_colours_groups_with_a_legend(pyplot, groups):
    ax = plot.biplot(PCA().fit(B), B, c=groups)
    legend = ax.get_legend()
    key = {text.get_text(): line.get_color() for text, line in zip(legend.get_texts(), legend.legend_handles)}
    assert list(key) == groups[2::-1]
    assert_allclose(ax.collections[0].get_facecolors()[:, :3], [key[group] for group in groups])


def test_biplot_colours_numbers_with_a_bar_and_keeps_colours(pyplot):
    model = PCA().fit(B)
    assert plot.biplot(model, B, c=[1, 5, 2, 3]).figure.axes[1].get_ylim() == (1, 5)
    for colours in ("red", ["red", "#f00", "r", "red"], [(1, 0, 0)] * 4, np.tile([1.0, 0, 0], (4, 1))):
        ax = plot.biplot(model, B, c=colours)
        assert (ax.get_legend(), len(ax.figure.axes)) == (None, 1)
        assert (ax.collections[0].get_facecolors()[:, :3] == (1, 0, 0)).all()


SPECTRA = table(3) @ np.sin(np.outer([1, 2, 3], np.linspace(0, 3, 400)))


def test_crowded_names_stay_in_the_frame_with_no_level_lines(pyplot):
    from matplotlib.text import Text

    ax = plot.biplot(PCA(2).fit(SPECTRA), SPECTRA)
    ax.figure.draw_without_rendering()
    for text in ax.texts:
        assert ax.bbox.y0 <= Text.get_window_extent(text).y0 < Text.get_window_extent(text).y1 <= ax.bbox.y1
        assert text.arrow_patch is None or abs(text.xyann[1]) > 3 * abs(text.xyann[0])


def test_ordered_columns_are_lines(pyplot):
    frame = pytest.importorskip("pandas").DataFrame
    years = PCA(2).fit(frame(table(4), columns=["1990", "2000", "2010", "2030"]))
    assert_allclose(plot.loadings(years).lines[1].get_xydata(), np.c_[[1990, 2000, 2010, 2030], years.loadings_[:, 1]])
    spectra = PCA(2).fit(SPECTRA)
    assert_allclose(plot.loadings(spectra).lines[0].get_ydata(), spectra.loadings_[:, 0])
    assert plot.loadings(spectra, kind="heatmap").images
    assert plot.loadings(PCA(2).fit(frame(table(40)))).images
    assert not plot.loadings(PCA().fit(B), kind="lines").images


def test_control_chart(pyplot):
    X = table(6)
    model, ax = PCA(3).fit(X), pyplot.subplots()[1]
    assert plot.control_chart(model, X, limits=(7, 8), ax=ax) is ax
    for chart, values, limit in zip(ax.figure.axes, (model.hotelling_t2(X), model.reconstruction_error(X)), (7, 8)):
        line, alarms, level = chart.lines
        assert_allclose(line.get_ydata(), values)
        assert_allclose(alarms.get_xdata(), np.flatnonzero(values > limit))
        assert_allclose(level.get_ydata(), limit)
    charts = plot.control_chart(model, X).figure.axes
    assert_allclose([chart.lines[2].get_ydata()[0] for chart in charts], model.control_limits(X))


def test_contributions(pyplot):
    X = table(30)
    model, row = PCA(3).fit(X), X[0] + 9 * (np.arange(30) == 17)
    ax = plot.contributions(model, row)
    assert ax.get_yticklabels()[0].get_text() == "x17"
    shares = [part[17] / part.sum() for part in model.contributions(row)]
    assert_allclose([bars[0].get_width() for bars in ax.containers], shares)
    with pytest.raises(ValueError, match="one row"):
        plot.contributions(model, X)


def test_names_stay_text(pyplot):
    frame = pytest.importorskip("pandas").DataFrame(table(4), columns=NAMES)
    model = PCA().fit(frame)
    plain = PCA().fit(B)
    by_rows = plot.biplot(plain, B, labels=NAMES), plot.biplot(plain, B, c=NAMES)
    lines, bars = plot.loadings(model, kind="lines"), plot.contributions(model, frame.iloc[0])
    for ax in (plot.biplot(model, frame), plot.loadings(model), lines, bars, *by_rows):
        with pyplot.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(svg := io.BytesIO(), format="svg")
        assert set(NAMES) <= set(ElementTree.fromstring(svg.getvalue()).itertext())


def test_names_do_not_overlap_at_200_columns(pyplot):
    from matplotlib.text import Text

    X = table(200)
    model = PCA().fit(X)
    biplot, heatmap = plot.biplot(model, X), plot.loadings(model)
    for ax, labels, count in ((biplot, biplot.texts, 15), (heatmap, heatmap.get_yticklabels(), 25)):
        ax.figure.draw_without_rendering()
        assert len(labels) == count
        assert not any(a.overlaps(b) for a, b in combinations(map(Text.get_window_extent, labels), 2))


@pytest.mark.parametrize("X", [np.ones((5, 3)), B * 1e-20, B.astype("f4")])
def test_degenerate_models_can_be_drawn(pyplot, X):
    model = PCA().fit(X)
    others = plot.scree(model, log=True), plot.control_chart(model, X), plot.contributions(model, X[0])
    for ax in (plot.scree(model), plot.biplot(model, X), plot.loadings(model), *others):
        ax.figure.draw_without_rendering()
        assert np.isfinite(ax.viewLim.get_points()).all()


def test_the_estimator_can_be_drawn(pyplot):
    pytest.importorskip("sklearn")
    from fastpca.sklearn import PCA

    assert plot.biplot(PCA().fit(B), B).get_xlabel() == "PC1 (80.0%)"


def test_bad_arguments_leave_no_figure(pyplot):
    with pytest.raises(ValueError, match="keeps 1"):
        plot.biplot(PCA(1).fit(B), B)
    with pytest.raises(ValueError, match="must list indices"):
        plot.loadings(PCA().fit(B), components=1)
    with pytest.raises(ValueError, match="top"):
        plot.loadings(PCA().fit(B), top=0)
    with pytest.raises(ValueError, match="not fitted"):
        plot.scree(PCA())
    with pytest.raises(TypeError, match="model must be"):
        plot.scree(B)
    assert not pyplot.get_fignums()


@pytest.mark.parametrize(
    ("package", "use", "extra"),
    [
        ("matplotlib", "import fastpca.plot; fastpca.plot.scree(fastpca.PCA().fit([[1], [2]]))", "plot"),
        ("sklearn", "import fastpca.sklearn", "sklearn"),
    ],
)
def test_a_missing_dependency_names_its_extra(package, use, extra):
    code = f"import sys; sys.modules[{package!r}] = None; {use}"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[-1]
    assert error.startswith("ImportError")
    assert f"fastpca[{extra}]" in error
