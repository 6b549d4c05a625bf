"""`rolling_pca`: windows that grow, signs, scores and gaps."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import fastpca
import oracle
from fastpca import rolling_pca

WINDOWS = {
    "rolling": ({"window": 60}, lambda frame, least: frame.rolling(60, least), 59),
    "expanding": ({}, lambda frame, least: frame.expanding(least), 0),
    "exponential": ({"halflife": 25}, lambda frame, least: frame.ewm(halflife=25, min_periods=least), 0),
}


def covariances(result):
    return result.components.swapaxes(-1, -2) * result.explained_variance[..., None, :] @ result.components


def series(n, d, rng):
    return rng.normal(size=(n, 1)) + rng.normal(size=(n, d))


@pytest.mark.parametrize("step", [1, 300])
@pytest.mark.parametrize("ddof", [0, 1])
def test_expanding_windows_agree_with_pandas(step, ddof, rng):
    X = series(2000, 3, rng)
    expected = pd.DataFrame(X).expanding(5).cov(ddof=ddof).to_numpy().reshape(-1, 3, 3)
    result = rolling_pca(X + 1e6, step=step, min_periods=5, ddof=ddof)
    assert_allclose(covariances(result), expected[::step], atol=1e-9)
    assert_array_equal(result.n_samples, np.arange(1, 2001, step))


@pytest.mark.parametrize("step", [1, 7])
@pytest.mark.parametrize("ddof", [0, 1])
def test_weights_count_rows_of_the_same_age(step, ddof, rng):
    X, counts = series(50, 2, rng), rng.integers(0, 4, 50)
    decay = 0.5 ** (np.arange(50)[::-1] / 9)
    result = rolling_pca(X, halflife=9, step=step, sample_weight=counts, ddof=ddof)
    assert_allclose(covariances(result)[-1], np.cov(X.T, fweights=counts, aweights=decay, ddof=ddof))


def test_signs(rng):
    X = rng.normal(size=(300, 3))
    sides, largest = rng.normal(size=(2, 3)), rolling_pca(X, 2, window=9, signs="largest")
    oracle.assert_sign_rule(largest.components.reshape(-1, 3))
    following, facing = rolling_pca(X, 2, window=9), rolling_pca(X, 2, window=9, signs=sides)
    assert ((following.components[1:] * following.components[:-1]).sum(axis=2) >= 0).all()
    assert ((facing.components * sides).sum(axis=2) >= 0).all()
    for result in following, facing:
        flips = (result.components * largest.components).sum(axis=2).round()
        assert_array_equal(result.components, largest.components * flips[..., None])
        assert_allclose(result.scores, largest.scores * flips)


def test_scores_keep_their_digits_far_from_zero(rng):
    X = rng.integers(-99, 99, (50, 2))
    assert_allclose(rolling_pca(X + 2**62, window=9).scores, rolling_pca(X / 1, window=9).scores, atol=1e-11)


@pytest.mark.parametrize("kind", WINDOWS)
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize(("d", "step"), [(1, 1), (4, 1), (9, 7)])
def test_gaps_and_late_starts_agree_with_pandas(kind, standardize, d, step, rng):
    X = np.where(rng.random((250, d)) < 0.1, np.nan, series(250, d, rng))
    X[:100, 0] = X[200] = np.nan
    options, window_of, first = WINDOWS[kind]
    window = window_of(pd.DataFrame(X), 0)
    matrices = (window.corr() if standardize else window.cov()).to_numpy().reshape(-1, d, d)[first::step]
    means = window_of(pd.DataFrame(X), 15).mean().to_numpy()[first::step]
    result = rolling_pca(X + 1e5, step=step, missing="pairwise", min_periods=15, standardize=standardize, **options)
    assert_allclose(result.mean - 1e5, means, atol=1e-9)
    for item, (matrix, kept) in enumerate(zip(matrices, ~np.isnan(means), strict=True)):
        if not kept.any():
            assert np.isnan(result.components[item]).all()
            continue
        values, vectors = np.linalg.eigh(np.where(np.outer(kept, kept), matrix, 0))
        assert_allclose(covariances(result)[item], vectors * values.clip(0) @ vectors.T, atol=1e-8)
        assert not result.components[item][:, ~kept].any()
        newest = (X[first + item * step] - means[item]) / result.scale[item]
        expected = np.nan if np.isnan(newest).all() else result.components[item] @ np.nan_to_num(newest)
        assert_allclose(result.scores[item], expected, atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"center": False}, {"ddof": 0, "standardize": True}])
@pytest.mark.parametrize("size", [1, 1e-170, 1e140])
def test_empty_rows_are_rows_of_no_weight(options, size, rng):
    X, weights = (series(80, 3, rng) + 2) * size, rng.integers(1, 4, 80)
    X[::5] = np.nan
    found = rolling_pca(X, window=20, missing="pairwise", sample_weight=weights, **options)
    expected = rolling_pca(X, window=20, sample_weight=weights * (np.arange(80) % 5 > 0), **options)
    assert_array_equal(found.n_samples, expected.n_samples)
    for part, other in zip(found, expected, strict=True):
        assert_allclose(part, other, rtol=1e-9)


def test_of_two_columns_never_seen_together_the_sparser_is_left_out(rng):
    X = series(20, 3, rng)
    X[:12, 0] = X[12:, 1] = np.nan
    result = rolling_pca(X, window=20, missing="pairwise")
    assert_array_equal(np.isnan(result.mean[0]), [True, False, False])
    assert_allclose(covariances(result)[0, 1:, 1:], pd.DataFrame(X[:, 1:]).cov())


def test_a_spike_or_infinity_among_gaps_leaves_no_trace(rng):
    X = np.ma.array(series(3000, 3, rng), mask=rng.random((3000, 3)) < 0.1)
    expected = rolling_pca(X, window=30, missing="pairwise").explained_variance
    X[5, 0], X[100, 1] = 1e120, np.inf
    with pytest.raises(ValueError, match="infinity at row 100, column 1"):
        rolling_pca(X, window=30, missing="pairwise")
    expected[71:101] = np.nan
    for threads in 1, 3:
        fastpca.set_num_threads(threads)
        found = rolling_pca(X, window=30, missing="pairwise", invalid="nan").explained_variance
        assert_allclose(found[6:], expected[6:], rtol=1e-11)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 3, "halflife": 2}, "not both"),
        ({"window": 3, "min_periods": 4}, "too short for min_periods=4"),
        ({"window": 3, "ddof": 3}, "too short for ddof=3"),
        ({"signs": "first"}, "signs must be one of"),
        ({"signs": np.ones((2, 4))}, "a row for each of the 4 components"),
        ({"missing": "em"}, "missing must be one of"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        rolling_pca(np.eye(4), **options)


@pytest.mark.parametrize("window", [2, 15, 16, 17, 31, 32, 33, 34, 70, 200])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_windows_of_every_length_around_a_batch(window, dtype, rng):
    X = (1000 * series(333, 2, rng) + 1e6).astype(dtype)
    X[150] *= 1000
    for options in {}, {"center": False}, {"standardize": True, "ddof": 0}:
        found = rolling_pca(X, window=window, signs="largest", **options)
        expected = fastpca.batch_pca(sliding_window_view(X, window, axis=0).swapaxes(1, 2), **options)
        for name in "mean", "scale", "explained_variance":
            assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-4 if dtype == "f4" else 1e-6)


@pytest.mark.parametrize("options", [{"window": 50}, {"halflife": 20}, {}])
@pytest.mark.parametrize("size", [1e-160, 1e-60, 1e120])
def test_any_magnitude(options, size, rng):
    X = series(200, 3, rng)
    X[100:] = X[100]
    found, expected = rolling_pca(X * size, **options), rolling_pca(X, **options)
    assert_allclose(found.explained_variance_ratio, expected.explained_variance_ratio, rtol=1e-8)
    assert_allclose(found.mean / size, expected.mean, atol=1e-14)


def test_results_in_the_kind_of_the_input(rng):
    frame = pd.DataFrame(series(30, 3, rng), pd.date_range("2020", periods=30, name="day"), list("abc"))
    options = {"n_components": 2, "window": 10, "step": 5}
    plain, result = rolling_pca(frame, **options), rolling_pca(frame, output_type="input", **options)
    pd.testing.assert_frame_equal(result.mean, frame.rolling(10).mean()[9::5])
    assert_array_equal(result.components.loc[frame.index[14], "PC2"][["a", "b", "c"]], plain.components[1, 1])
    assert_array_equal(result.scores["PC1"], plain.scores[:, 0])
    assert result.n_samples.to_dict() == dict.fromkeys(frame.index[9::5], 10)
    assert rolling_pca(pl.DataFrame(frame.to_dict("list")), output_type="input", **options).scale.columns == list("abc")
    array = pytest.importorskip("xarray").DataArray(frame, dims=["day", "asset"])
    components = rolling_pca(array, output_type="input", **options).components
    assert components.sel(day=frame.index[14], component="PC2", asset="c") == plain.components[1, 1, 2]
