"""`truncate`, ZCA whitening, `as_linear`, and the summary in frames and notebooks."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastpca
from fastpca import PCA, sklearn
from oracle import with_spectrum
from routes import B, both_precisions

X = with_spectrum(np.geomspace(5, 0.1, 7), 60) + np.arange(7)


@pytest.mark.parametrize("options", [{}, {"whiten": True, "standardize": True}, {"solver": "svd"}], ids=str)
def test_truncate_is_the_smaller_fit(options, tmp_path):
    whole, small = PCA(5, **options).fit(X), PCA(2, **options).fit(X)
    whole.truncate(2).save(tmp_path / "model")
    for model in whole.truncate(2), PCA.load(tmp_path / "model"):
        assert repr(model) == repr(small)
        assert_allclose(model.noise_variance_, small.noise_variance_)
        assert_allclose(model.transform(X), small.transform(X), atol=1e-10)
        assert_allclose(model.score_samples(X), small.score_samples(X))
    assert whole.n_components_ == whole.n_components == 5


def test_a_truncated_model_goes_on_alone():
    whole = PCA().partial_fit(X[:30])
    assert_allclose(whole.truncate(2).partial_fit(X[30:]).components_, PCA(2).fit(X).components_, atol=1e-10)
    assert whole.n_samples_ == 30
    for k in 0, 8, 1.0:
        with pytest.raises((ValueError, TypeError), match="k must be"):
            whole.truncate(k)


@both_precisions
@pytest.mark.parametrize("k", [2, 5, 7])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda rows: da.from_array(rows, (25, 7))])
def test_zca(form, k, dtype):
    values, axes = np.linalg.eigh(np.cov(X.T))
    values, axes = values[-k:], axes[:, -k:]
    centred, tolerance = X - X.mean(axis=0), 1e-4 if dtype == np.float32 else 1e-10
    model = PCA(k, whiten="zca").fit(X.astype(dtype))
    white = model.transform(form(X.astype(dtype)))
    assert white.dtype == dtype
    assert_allclose(white, centred @ axes / np.sqrt(values) @ axes.T, atol=tolerance)
    assert_allclose(model.inverse_transform(white), centred @ axes @ axes.T + X.mean(axis=0), atol=tolerance)


@pytest.mark.parametrize("options", [{"whiten": "zca"}, {"standardize": True, "clip": 1}], ids=str)
def test_rows_stacks_and_out(options):
    model = PCA(2, **options).fit(X)
    whole = model.transform(X)
    assert_allclose(model.transform(X[3]), whole[3])
    assert_allclose(model.transform(X.reshape(3, 20, 7)), whole.reshape(3, 20, -1))
    assert model.transform(X[:0]).shape == (0, whole.shape[1])
    for rows, expected in (X, whole), (X[3], whole[3]):
        out = np.empty(expected.shape, np.float32)
        assert model.transform(rows, out=out) is out
        assert_allclose(out, expected, atol=1e-6)


def test_zca_leaves_out_axes_without_variance():
    rows = np.c_[X, X[:, 0] + X[:, 1]]
    assert_allclose(np.linalg.eigvalsh(np.cov(PCA(whiten="zca").fit_transform(rows).T)), [0] + [1] * 7, atol=1e-9)


def test_zca_keeps_the_names_of_the_columns():
    table = pd.DataFrame(X, columns=list("abcdefg"))
    white = sklearn.PCA(3, whiten="zca").set_output(transform="pandas").fit_transform(table)
    assert list(white) == list(table)
    model = PCA(3, whiten="zca").fit(table)
    assert_allclose(model.inverse_transform(white.iloc[:, ::-1]), model.inverse_transform(white))


@both_precisions
@pytest.mark.parametrize("whiten", [False, True, "zca"])
@pytest.mark.parametrize("options", [{}, {"center": False}, {"standardize": True, "feature_weight": np.arange(1, 8)}])
def test_as_linear(options, whiten, dtype):
    model = PCA(3, whiten=whiten, **options).fit(X.astype(dtype))
    A, b = model.as_linear()
    assert A.dtype == b.dtype == dtype
    assert_allclose(X @ A + b, model.transform(X), atol=1e-4 if dtype == np.float32 else 1e-11)


def test_the_summary_as_a_frame():
    summary = PCA().fit(B).summary()
    assert_allclose(summary.to_frame().loc[["PC1", "PC2"]], [[16 / 3, 0.8, 0.8], [4 / 3, 0.2, 1]])
    for frame in pd.DataFrame(summary), pl.DataFrame(summary):
        assert list(frame.columns) == ["component", "variance", "share", "cumulative"]
        assert_array_equal(frame["share"], summary.share)


def test_a_notebook_shows_the_summary():
    assert PCA()._repr_html_() is None and PCA().partial_fit(B[0])._repr_html_() is None
    html = PCA(center={"<b>": 0, "a": 0}).fit(B)._repr_html_()
    assert "80.00%" in html and "&lt;b&gt;" in html and "<b>" not in html


def test_result_and_error_types_are_exported():
    assert type(PCA().fit(B).summary()) is fastpca.Summary
    assert isinstance(fastpca.eigh(np.eye(2)), fastpca.EighResult)
    assert isinstance(fastpca.batch_pca(B[None]), fastpca.PCAResult)
    with pytest.raises(fastpca.NotFittedError):
        PCA().transform(B)
    with pytest.raises(fastpca.BadValueError):
        PCA().fit(B * np.nan)
    with pytest.raises(fastpca.TooLargeError):
        fastpca.covariance(np.broadcast_to(1.0, (2, 10**7)))


@pytest.mark.parametrize("whiten", [True, "zca"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, lambda rows: np.tile(rows, (40, 1, 1))])
def test_weak_float32_axes_are_whitened_in_float64(form, whiten, tmp_path):
    rows = with_spectrum(np.geomspace(1, 2e-6, 6), 500).astype("f4")
    PCA(whiten=whiten).fit(rows).save(tmp_path / "model")
    model = PCA.load(tmp_path / "model")
    white = model.transform(form(rows)).reshape(-1, 6)[:500]
    assert white.dtype == np.float32
    assert_allclose(np.cov(white.T), np.eye(6), atol=1e-5)
    assert_allclose(model.transform(rows[3]), white[3], atol=1e-5)
    assert_allclose(model.hotelling_t2(rows), np.square(white).sum(axis=1), rtol=1e-5)
    assert_allclose(model.truncate(5).hotelling_t2(rows).sum(), 5 * 499, rtol=1e-5)
