"""`Moments`, `partial_fit` and `fit_moments`: the answer does not depend on how the rows arrive."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fastpca import PCA, Moments
from oracle import assert_model, by_svd, exactly, with_spectrum
from routes import B, both_precisions

X = with_spectrum(np.geomspace(5, 0.01, 9), 300) + np.arange(9) * 100
WEIGHTS = np.arange(300) % 4 / 2


def random_batches(rng, n, count):
    """Of shuffled rows; some are empty, and some hold one row."""
    return np.split(rng.permutation(n), np.sort(np.r_[0, 1, rng.integers(n, size=count)]))


def state(moments):
    return moments.count, moments.mean.tobytes(), moments.covariance().tobytes()


@both_precisions
@pytest.mark.parametrize("count", [0, 5, 400])
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"center": False}, {"ddof": 0}], ids=str)
def test_any_batches_in_any_order(rng, dtype, count, options):
    rows, model = X.astype(dtype), PCA(**options)
    for batch in random_batches(rng, 300, count):
        assert model.partial_fit(rows[batch], sample_weight=WEIGHTS[batch]) is model
    assert_model(model, by_svd(rows, WEIGHTS, **options), one_pass=True)
    assert (model.n_samples_, model.components_.dtype) == (WEIGHTS.sum(), dtype)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rows", [X, X + 1e12, X * np.geomspace(1e-8, 1e8, 9)], ids=["plain", "far", "mixed units"])
def test_any_merge_tree(seed, rows):
    rng = np.random.default_rng(seed)
    parts = [Moments().update(rows[batch]) for batch in random_batches(rng, 300, 40)]
    while len(parts) > 1:
        other = parts.pop(rng.integers(len(parts)))
        parts[rng.integers(len(parts))].merge(other)
    assert parts[0].count == 300
    assert_allclose(parts[0].mean, rows.mean(axis=0), rtol=1e-12, atol=1e-12 * rows.std(axis=0).min())
    assert_model(PCA().fit_moments(parts[0]), by_svd(rows), one_pass=True)


@pytest.mark.parametrize("d", [1, 3, 8, 33])
@pytest.mark.parametrize("kind", ["far", "outlier first", "ramp", "integers"])
def test_single_rows(rng, d, kind):
    rows = rng.standard_normal((700, d))
    rows = {
        "far": rows + 1e12,
        "outlier first": rows + 1e4 * (np.arange(700) == 0)[:, None],
        "ramp": rows + np.linspace(0, 1e3, 700)[:, None],
        "integers": (rows * 100).astype("i8") + 2**62,
    }[kind]
    moments = Moments()
    for row in rows:
        moments.update(row)
    reference = by_svd(rows - 2**62 if kind == "integers" else rows)
    assert_model(PCA().fit_moments(moments), reference, one_pass=True)


def test_results_match_numpy():
    moments = Moments().update(X[:100]).update(sparse.csr_array(X[100:200])).update(X[200:].tolist())
    assert moments.count == 300 and type(moments.count) is int
    assert_allclose(moments.mean, X.mean(axis=0), atol=1e-12)
    assert_allclose(moments.correlation(), np.corrcoef(X.T), atol=1e-12)
    for ddof in (0, 1, 2):
        assert_allclose(moments.covariance(ddof), np.cov(X.T, ddof=ddof), atol=1e-12)


def test_float32_results_need_every_batch_to_be_float32():
    moments = Moments().update(X.astype("f4")).update(X.astype("f2")).update(X[:0])
    assert (moments.covariance().dtype, moments.mean.dtype) == (np.float32, np.float64)
    assert moments.update(X[0]).covariance().dtype == np.float64


def test_counts_past_32_bits():
    moments = Moments().update(B, sample_weight=2**31).merge(Moments().update(B + [2, 0], sample_weight=2**31))
    assert moments.count == 2**34
    assert_allclose(moments.covariance(), [[3.5, 1.5], [1.5, 2.5]], rtol=1e-9)


def test_accumulators_share_nothing():
    rows = X.copy()
    first = Moments().update(rows)
    before, model = state(first), PCA().fit_moments(first)
    rows[:] = 0
    first.mean[:] = 0
    for other in (Moments().merge(first), copy.copy(first), copy.deepcopy(first)):
        other.update(X + 1)
    model.partial_fit(X + 1)
    assert state(first) == before
    assert model.n_samples_ == 600
    assert_allclose(first.merge(first).covariance(), np.cov(np.r_[X, X].T), atol=1e-12)


def test_columns_are_matched_by_name():
    table = pd.DataFrame(X[:, :3], columns=["a", "b", "c"])
    moments = Moments().update(table[:100]).update(table[100:200][["c", "a", "b"]])
    moments.merge(Moments().update(table[200:][["b", "c", "a"]]))
    assert_allclose(moments.covariance(), table.cov(), atol=1e-12)
    assert list(PCA().fit_moments(moments).feature_names_in_) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="missing: 'c'; extra: 'z'"):
        moments.merge(Moments().update(table.rename(columns={"c": "z"})))


@pytest.mark.parametrize("halflife", [0.5, 10, 1e4])
@pytest.mark.parametrize("size", [1, 7, 300])
def test_halflife_is_that_of_pandas(halflife, size):
    moments, faded = Moments(halflife=halflife), pd.DataFrame(X).ewm(halflife=halflife)
    for start in range(0, 300, size):
        moments.update(X[start : start + size]).update(X[:0])
    assert moments.count == 300
    assert_allclose(moments.mean, faded.mean().iloc[-1], atol=1e-11)
    assert_allclose(moments.covariance(), faded.cov().iloc[-9:], atol=1e-10)
    assert_allclose(moments.covariance(0), faded.cov(bias=True).iloc[-9:], atol=1e-10)
    assert_allclose(moments.correlation(), faded.corr().iloc[-9:], atol=1e-9)


def test_a_fading_model_goes_on_fading():
    model = PCA().fit_moments(Moments(halflife=20).update(X[:200])).partial_fit(X[200:])
    expected = np.linalg.eigvalsh(pd.DataFrame(X).ewm(halflife=20).cov().iloc[-9:])[::-1]
    assert_allclose(model.explained_variance_, expected, rtol=1e-7)


def test_weights_multiply_the_fading():
    moments = Moments(halflife=20)
    for rows in np.array_split(np.arange(300), 7):
        moments.update(X[rows], sample_weight=WEIGHTS[rows])
    weights = WEIGHTS * 0.5 ** (np.arange(300)[::-1] / 20)
    assert_allclose(moments.covariance(0), np.cov(X.T, aweights=weights, ddof=0), atol=1e-11)


def spoiled(value):
    rows = X.copy()
    rows[3, 2] = value
    return rows


BAD_BATCHES = {
    "NaN": (spoiled(np.nan), None, "NaN .* row 3, column 2"),
    "infinity in one row": (spoiled(np.inf)[3], None, "infinity at row 0, column 2"),
    "masked": (np.ma.masked_invalid(spoiled(np.nan)), None, "masked .* row 3, column 2"),
    "width": (X[:, :8], None, "8 columns"),
    "width of one row": (X[0, :8], None, "8 columns"),
    "number": (np.array(3.0), None, "2-D"),
    "complex": (X * 1j, None, "complex"),
    "negative weight": (X, -WEIGHTS, "sample_weight .* row 1"),
    "NaN weight": (X[0], np.nan, "sample_weight"),
    "few weights": (X, WEIGHTS[1:], "each of the 300 rows"),
    "weights that overflow": (X, np.full(300, 1e308), "too large"),
}


@pytest.mark.parametrize(("batch", "weights", "message"), BAD_BATCHES.values(), ids=BAD_BATCHES)
@pytest.mark.parametrize("halflife", [None, 50])
def test_a_bad_batch_changes_nothing(batch, weights, message, halflife):
    moments, spared = (Moments(halflife=halflife).update(X) for _ in range(2))
    model = PCA().fit_moments(moments)
    for add in (moments.update, model.partial_fit):
        with pytest.raises((ValueError, TypeError), match=message):
            add(batch, sample_weight=weights)
    assert state(moments.update(X[:5])) == state(spared.update(X[:5]))
    assert_array_equal(model.partial_fit(X[:5]).components_, PCA().fit_moments(spared).components_)


def test_a_bad_first_batch_fixes_no_width():
    model = PCA()
    with pytest.raises(ValueError, match="NaN"):
        model.partial_fit(spoiled(np.nan))
    assert model.partial_fit(B).n_features_in_ == 2


def test_what_cannot_be_done_is_named():
    for call, error, message in [
        (lambda: Moments().mean, ValueError, "too few rows"),
        (lambda: Moments().update(X[0]).covariance(), ValueError, "too few rows"),
        (lambda: Moments(halflife=3).update(X[0]).covariance(), ValueError, "too few rows"),
        (lambda: Moments(halflife=0), ValueError, "halflife"),
        (lambda: Moments(halflife=3).merge(Moments()), ValueError, "order of their rows"),
        (lambda: Moments().merge(Moments(halflife=3)), ValueError, "order of their rows"),
        (lambda: Moments().update(X).merge(Moments().update(B)), ValueError, "2 and 9 columns"),
        (lambda: Moments().merge(X), TypeError, "must be a Moments"),
        (lambda: PCA().fit_moments(X), TypeError, "must be a fastpca.Moments"),
        (lambda: PCA(solver="svd").partial_fit(X), ValueError, "needs all the rows"),
        (lambda: PCA(5).partial_fit(X[:3]).components_, ValueError, "at most"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_results_follow_each_batch():
    model = PCA(2)
    for stop in (20, 40, 60):
        assert_model(model.partial_fit(X[stop - 20 : stop]), exactly(X[:stop]), one_pass=True)
    assert model.fit(X[:10]).n_samples_ == 10


@both_precisions
@pytest.mark.parametrize("begin", [PCA.fit, PCA.fit_transform])
def test_partial_fit_goes_on_from_fit(dtype, begin):
    rows, model = X.astype(dtype), PCA(3, standardize=True)
    begin(model, rows[:200], sample_weight=WEIGHTS[:200])
    model.partial_fit(rows[200:], sample_weight=WEIGHTS[200:])
    assert_model(model, by_svd(rows, WEIGHTS, standardize=True), one_pass=True)


def test_partial_fit_goes_on_from_a_covariance_matrix():
    model = PCA().fit_covariance(np.cov(X[:200].T), mean=X[:200].mean(axis=0), n_samples=200)
    assert_model(model.partial_fit(X[200:]), by_svd(X), one_pass=True)


def test_partial_fit_says_when_it_cannot_go_on(rng):
    wide = rng.standard_normal((10, 2000))
    model = PCA(2).fit(wide)
    with pytest.raises(ValueError, match='cannot go on .* solver="covariance"'):
        model.partial_fit(wide)
    assert_model(model, by_svd(wide))
