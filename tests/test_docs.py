"""Every example in the docs runs, the guide's figures are right, and the API reference is current."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastpca

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
HEAVY = {"anndata", "faiss", "onnxruntime", "skl2onnx", "torch", "xarray"}  # their examples run only where installed


def blocks(page):
    """Each is padded to its place, so that a traceback shows the page's lines."""
    text = page.read_text(encoding="utf-8")
    return ["\n" * text.count("\n", 0, match.start(1)) + match[1] for match in PYTHON_BLOCK.finditer(text)]


@pytest.fixture(autouse=True)
def _in_an_empty_directory(tmp_path, monkeypatch):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    pytest.importorskip("sklearn")
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_page_runs(page):
    namespace = {"__name__": "__main__"}
    for block in blocks(page):
        try:
            exec(compile(block, str(page), "exec"), namespace)
        except ModuleNotFoundError as error:
            if error.name not in HEAVY:
                raise


@pytest.mark.parametrize("script", sorted(DOCS.glob("examples/*.py")), ids=lambda script: script.name)
def test_example_runs(script):
    run = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr


def test_the_wine_example_agrees_with_statsmodels(capsys):
    statsmodels = pytest.importorskip("statsmodels.multivariate.pca")
    example, ours = blocks(DOCS / "guide.md")[0], {}
    exec(example, ours)
    assert len(example.strip().splitlines()) < 10
    assert capsys.readouterr().out in (DOCS / "guide.md").read_text(encoding="utf-8")
    assert Path("wine.png").stat().st_size

    model, n = ours["model"], len(ours["wine"])
    theirs = statsmodels.PCA(ours["wine"], 3, normalize=False)  # which divides by the ddof=0 deviation
    signs = np.sign(np.sum(model.components_.T * theirs.loadings.to_numpy(), axis=0))
    assert_allclose(model.components_.T, theirs.loadings * signs, atol=1e-12)
    assert_allclose(model.explained_variance_, theirs.eigenvals / n)
    assert_allclose(model.summary().cumulative, theirs.rsquare[1:])
    assert_allclose(ours["scores"], theirs.factors * signs * np.sqrt((n - 1) / n), atol=1e-11)
    assert list(model.feature_names_in_) == list(theirs.loadings.index)


def test_the_api_reference_is_current():
    script = runpy.run_path(str(DOCS / "make_api.py"))
    assert set(fastpca.__all__) <= {name for names in script["SECTIONS"].values() for name in names}
    assert script["PAGE"].read_text(encoding="utf-8") == script["render"](), "run python docs/make_api.py"
