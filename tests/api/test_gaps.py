"""`covariance`, `correlation`, `project` and `reconstruct` with gaps and bad values."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastpca
import gaussian
from fastpca import correlation, covariance, project, reconstruct


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([(7, 3), (60, 9), (700, 70)]), st.floats(0.01, 0.97), st.integers(0, 9))
def test_pairwise_agrees_with_pandas(seed, shape, share, min_periods):
    rng = np.random.default_rng(seed)
    X = gaussian.table(rng, *shape, share=share)[1]
    X[:, 0], X[:, 1] = np.sign(X[:, 0] - 1), X[:, 1] * 1e6
    frame = pd.DataFrame(X)
    right = frame.cov(min_periods=max(min_periods, 2)).to_numpy()
    sizes = np.nan_to_num(frame.std().to_numpy()) + 1e-9
    found = covariance(X, missing="pairwise", min_periods=min_periods)
    assert_allclose(found / np.outer(sizes, sizes), right / np.outer(sizes, sizes), atol=1e-11)
    assert_array_equal(found, found.T)
    found = correlation(frame, missing="pairwise", min_periods=min_periods)
    assert_allclose(found, frame.corr(min_periods=min_periods), atol=1e-10)
    assert np.nanmax(np.abs(found), initial=0) <= 1


@pytest.mark.parametrize("d", [3, 80])
def test_pairwise_is_exact_when_a_pair_is_far_from_its_columns(rng, d):
    X = gaussian.table(rng, 600, d)[1] + 1e9
    X[:300, 0], X[:300, 1] = X[:300, 0] * 1e4, np.nan
    X[300:, 2] = 7.0
    x, y = (list(map(Fraction, column)) for column in X[~np.isnan(X[:, :2]).any(1), :2].T)
    exact = (sum(a * b for a, b in zip(x, y)) - sum(x) * sum(y) / len(x)) / (len(x) - 1)
    assert covariance(X, missing="pairwise")[0, 1] == pytest.approx(float(exact), rel=1e-12)
    assert covariance(X, missing="pairwise")[1, 2] == 0
    assert np.isnan(correlation(X, missing="pairwise")[1, 2])


@pytest.mark.parametrize("missing", ["pairwise", "em"])
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_correlation_at_any_magnitude(rng, missing, scale):
    X = gaussian.table(rng, 200, 5)[1]
    assert_allclose(correlation(X * scale, missing=missing), correlation(X, missing=missing), atol=1e-9)


@pytest.mark.parametrize("missing", ["pairwise", "em"])
def test_weights_count_rows_and_forms_agree(rng, missing):
    da = pytest.importorskip("dask.array")
    X, weights = gaussian.table(rng, 300, 6)[1], rng.integers(0, 4, 300)
    X[5], X[:, 4] = np.nan, np.nan
    right = covariance(np.repeat(X, weights, 0), missing=missing)
    assert np.isnan(right[4]).all()
    X[weights == 0] = np.inf
    forms = [
        da.from_array(X, (70, 4)),
        np.ma.array(np.nan_to_num(X), mask=np.isnan(X)),
        pd.DataFrame(X).astype("Float64"),
        np.stack([X, X]),
    ]
    for form in forms:
        found = covariance(form, sample_weight=weights, missing=missing)
        assert_allclose(found, np.broadcast_to(right, found.shape), atol=1e-9)
    marked = np.where(np.isnan(X), -999.9, X).astype(np.float32)
    found = covariance(marked, sample_weight=weights, missing=missing, missing_values=-999.9)
    assert found.dtype == np.float32
    assert_allclose(found, right, atol=1e-5)


@pytest.mark.parametrize("unsampled", [1e9, 1e170, np.inf])
def test_a_long_table_may_hold_anything_between_its_sampled_rows(rng, unsampled):
    X = gaussian.table(rng, 9000, 4)[1]
    X[1] = unsampled, np.nan, 1, 2
    if unsampled == np.inf:
        with pytest.raises(ValueError, match="infinity at row 1, column 0"):
            correlation(X, missing="pairwise")
    else:
        for rows in (X, X[:50]):
            right = pd.DataFrame(rows / [unsampled**0.5, 1, 1, 1]).corr().to_numpy()
            assert_allclose(correlation(rows, missing="pairwise")[1:], right[1:], atol=1e-12)


def test_dask_measures_doubtful_pairs_again_across_chunks(rng):
    da = pytest.importorskip("dask.array")
    X = gaussian.table(rng, 400, 4)[1]
    X[:100, 0], X[:100, 1] = 1e12, np.nan
    assert_allclose(correlation(da.from_array(X, 50), missing="pairwise"), pd.DataFrame(X).corr(), atol=1e-12)


def test_em_covariance_is_the_limit_of_textbook_em(rng):
    X = gaussian.table(rng, 60, 4)[1]
    found, right = covariance(X, missing="em", ddof=0), (np.zeros(4), np.eye(4))
    for _ in range(80):
        right = gaussian.em_step(X, *right)
    assert_allclose(found, right[1], atol=1e-9)
    assert_allclose(covariance(X, missing="em"), found * 60 / 59, atol=1e-9)
    assert_allclose(correlation(X, missing="em"), found / np.sqrt(np.outer(*[found.diagonal()] * 2)), atol=1e-9)


@pytest.mark.parametrize(
    "options", [{"missing": "pairwise"}, {"missing": "em", "missing_values": -1}, {"invalid": "nan"}]
)
@pytest.mark.parametrize("shape", [(30, 4), (3000, 40), (5, 30, 4)])
def test_without_gaps_the_bits_are_the_usual_ones(rng, options, shape):
    X = rng.standard_normal(shape).astype(np.float32)
    if len(shape) == 2 or "missing_values" not in options:
        assert_array_equal(covariance(X, **options), covariance(X))
    assert_allclose(correlation(X, **options), correlation(X), atol=1e-6)


@pytest.mark.parametrize("missing", ["raise", "pairwise", "em"])
def test_a_bad_item_is_nan_or_named(rng, missing):
    X = rng.standard_normal((2, 3, 40, 3))
    right = covariance(X)
    X[1, 2, 7, 1], right[1, 2] = np.inf, np.nan
    assert_allclose(covariance(X, missing=missing, invalid="nan"), right)
    assert np.isnan(covariance(X[1, 2], missing=missing, invalid="nan")).all()
    with pytest.raises(ValueError, match=r"infinity at row 7, column 1 of item \(1, 2\)"):
        covariance(X, missing=missing)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"NaN \(a missing value\) at row 1, column 0.*missing="),
        ({"missing": "mean"}, "missing must be one of"),
        ({"missing": "em", "min_periods": 5}, 'needs missing="pairwise"'),
        ({"missing": "pairwise", "min_periods": -1}, "not negative"),
        ({"missing_values": 0}, "needs missing="),
        ({"missing": "em", "missing_values": np.inf}, "never a gap"),
        ({"invalid": "ignore"}, "invalid must be one of"),
        ({"missing": "pairwise", "sample_weight": np.full(4, 0.25)}, "min_periods=0 and ddof=0"),
    ],
)
def test_errors_say_why(options, message):
    with pytest.raises(ValueError, match=message):
        covariance([[1, 2], [np.nan, 1], [4, 5], [0, 2]], **options)


def test_nan_items_of_a_stack_pass_through_project(rng):
    X = rng.standard_normal((5, 20, 4))
    X[1, 3, 2] = np.nan
    result = fastpca.batch_pca(X, 2, invalid="nan")
    X[3, 0, 0] = np.inf
    right = (X - result.mean[:, None]) @ result.components.swapaxes(1, 2)
    right[3, 0] = np.nan
    scores = project(X, result.components, result.mean, invalid="nan")
    assert_allclose(scores, right)
    rebuilt = reconstruct(scores, result.components, result.mean, invalid="nan")
    assert_allclose(rebuilt, right @ result.components + result.mean[:, None])


@pytest.mark.parametrize("form", ["array", "sparse", "dask", "masked", "half"])
def test_project_answers_the_good_rows(rng, form):
    X, axes = rng.standard_normal((50, 6)), rng.standard_normal((2, 6))
    X[4, 1], X[9, 0] = np.nan, -np.inf
    right = np.where(np.isfinite(X).all(1, keepdims=True), np.nan_to_num(X, neginf=0) @ axes.T, np.nan)
    if form == "sparse":
        X = pytest.importorskip("scipy.sparse").csr_array(X)
    elif form == "dask":
        X = pytest.importorskip("dask.array").from_array(X, (20, 6))
    elif form == "masked":
        X = np.ma.masked_invalid(X)
    out = np.empty((50, 2), np.float16) if form == "half" else None
    assert_allclose(np.asarray(project(X, axes, out=out, invalid="nan")), right, rtol=1e-3)
