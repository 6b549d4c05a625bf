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


def test_names_stay_text(pyplot):
    frame = pytest.importorskip("pandas").DataFrame(table(4), columns=NAMES)
    model = PCA().fit(frame)
    for ax in (plot.biplot(model, frame), plot.loadings(model)):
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
    for ax in (plot.scree(model), plot.biplot(model, X), plot.loadings(model)):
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
