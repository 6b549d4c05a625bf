"""Control limits and contributions."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import fastpca.sklearn
from fastpca import PCA
from oracle import with_spectrum
from routes import B, both_precisions

X = with_spectrum(np.geomspace(9, 1, 10), 200) + np.arange(10) * 3
WIDE = with_spectrum(np.geomspace(9, 1, 19), 20, 50)


def jackson_mudholkar(variances, alpha):
    first, second, third = (np.sum(variances**power) for power in (1, 2, 3))
    h = 1 - 2 * first * third / (3 * second**2)
    return first * (stats.norm.isf(alpha) * np.sqrt(2 * second) * h / first + 1 + second * h * (h - 1) / first**2) ** (
        1 / h
    )


@pytest.mark.parametrize("rows", [X, WIDE, X * 1e-120], ids=["tall", "wide", "tiny"])
@pytest.mark.parametrize("standardize", [False, True])
def test_limits_follow_their_formulas(rows, standardize):
    n, model = len(rows), PCA(3, standardize=standardize).fit(rows)
    rest, errors = PCA(standardize=standardize).fit(rows).explained_variance_[3:], model.reconstruction_error(rows)
    t2 = 3 * (n**2 - 1) / (n * (n - 3)) * stats.f.isf(0.05, 3, n - 3)
    spread = (errors / errors.mean()).var(ddof=1)
    for table in (rows, sparse.csr_array(rows), da.from_array(rows, 7), rows.reshape(4, n // 4, -1)):
        assert_allclose(model.control_limits(table, 0.05), (t2, jackson_mudholkar(rest / rest[0], 0.05) * rest[0]))
        box = model.control_limits(table, 0.05, method="box")
        assert_allclose(box.q, errors.mean() * stats.chi2.isf(0.05, 2 / spread) * spread / 2)


def test_every_model_has_limits():
    right = PCA(3).fit(X).control_limits(X)
    models = (
        PCA(3).fit_covariance(np.cov(X.T), mean=X.mean(axis=0)),
        PCA(3).partial_fit(X),
        fastpca.sklearn.PCA(3).fit(X),
    )
    for model in models:
        assert_allclose(model.control_limits(X), right)
    assert_allclose(PCA(3, ddof=0).fit(X).control_limits(X), (right.t2 * 200 / 199, right.q))
    assert_allclose(PCA(3).fit(X.astype("f4")).control_limits(X.astype("f4")), right, rtol=1e-5)


@pytest.mark.parametrize(
    ("rest", "methods"),
    [(np.geomspace(1, 0.2, 12), ["jackson-mudholkar", "box"]), (np.r_[1, [0.03] * 40], ["jackson-mudholkar"])],
    ids=["even", "h0 is negative"],
)
def test_false_alarms_come_at_the_stated_rate(rng, rest, methods):
    deviations = np.sqrt(np.r_[20, 10, rest])
    fitted, new = (rng.standard_normal((n, len(deviations))) * deviations for n in (20_000, 60_000))
    model = PCA(2).fit(fitted)
    for method in methods:
        t2, q = model.control_limits(fitted, 0.02, method=method)
        assert_allclose(
            [(model.hotelling_t2(new) > t2).mean(), (model.reconstruction_error(new) > q).mean()], 0.02, 0.2
        )


@pytest.mark.parametrize("center", [True, False])
def test_the_limit_of_t2_holds_for_few_rows(rng, center):
    limit, tables = PCA(center=center).fit(X[:6, :3]).control_limits(X[:6, :3], 0.1).t2, rng.normal(size=(20_000, 7, 3))
    tables -= center * tables[:, 1:].mean(axis=1, keepdims=True)
    solved = np.linalg.solve(np.einsum("nij,nik->njk", tables[:, 1:], tables[:, 1:]) / 5, tables[:, 0, :, None])
    assert_allclose((np.einsum("ij,ij->i", tables[:, 0], solved[..., 0]) > limit).mean(), 0.1, 0.07)


@both_precisions
@pytest.mark.parametrize("method", ["jackson-mudholkar", "box"])
def test_rounding_is_no_alarm(dtype, method):
    rows = np.c_[X[:, :3], X[:, :3].sum(axis=1)].astype(dtype)
    for table, k in ((rows, 3), (rows, 4), (rows[:, :3], 3), (np.ones((9, 3), dtype), 1)):
        model = PCA(k).fit(table)
        assert (model.reconstruction_error(table) <= model.control_limits(table, method=method).q).all()
    model = PCA(3).fit(rows)
    assert model.reconstruction_error(rows[0] + [0, 0, 0, 0.1]) > model.control_limits(rows, method=method).q


def test_limits_that_cannot_be_known():
    model = PCA(3).fit(X)
    for call, message in [
        (lambda: PCA(19).fit(WIDE).control_limits(WIDE), "tell nothing of Q"),
        (lambda: model.control_limits(X[:1]), "at least 2 rows"),
        (lambda: model.control_limits(X[:0], method="box"), "at least 2 rows"),
        (lambda: PCA(3).fit_covariance(np.cov(X.T)).control_limits(X[:3]), "at least 4 rows"),
        (lambda: model.control_limits(X, 95), "alpha"),
        (lambda: model.control_limits(X, method="chi"), "method"),
        (lambda: model.control_limits(X[:, :4]), "4 columns"),
        (lambda: model.control_limits(np.where(X == X[5, 2], np.nan, X)), "row 5, column 2"),
        (lambda: model.contributions(np.where(X == X[5, 2], np.inf, X)), "row 5, column 2"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@both_precisions
@pytest.mark.parametrize("options", [{}, {"standardize": True, "whiten": True}, {"standardize": True, "clip": 1}])
def test_contributions(dtype, options):
    rows, model = X.astype(dtype), PCA(3, **options).fit(X.astype(dtype))
    close = {"rtol": 0, "atol": 1e-3 if dtype == np.float32 else 1e-10}
    t2, q = model.contributions(rows)
    assert (t2.dtype, q.shape) == (dtype, rows.shape)
    assert_allclose(t2, np.square(PCA(3, **options | {"whiten": "zca"}).fit(rows).transform(rows)), **close)
    assert_allclose(t2.sum(axis=1), model.hotelling_t2(rows), **close)
    assert_allclose(q.sum(axis=1), model.reconstruction_error(rows), **close)
    if "clip" not in options:
        assert_allclose(q, np.square((rows - model.inverse_transform(model.transform(rows))) / model.scale_), **close)
    for table in (sparse.csr_array(rows), da.from_array(rows, 70), np.asfortranarray(rows.reshape(4, 50, 10))):
        assert_allclose(np.reshape(model.contributions(table), (2, 200, 10)), (t2, q), **close)
    assert_allclose(model.contributions(rows[3]), (t2[3], q[3]), **close)


def test_contributions_of_long_tables_and_degenerate_models(rng):
    long = rng.standard_normal((30_000, 40))
    for rows, model in [
        (long, PCA(5).fit(long)),
        (X[:, :4], PCA(3).fit(np.c_[B, B])),
        (X[:, :3], PCA(1).fit(np.ones((5, 3)))),
        (X, fastpca.sklearn.PCA(0).fit(X).model_),
    ]:
        t2, q = model.contributions(rows)
        assert_allclose(t2.sum(axis=1), model.hotelling_t2(rows), atol=1e-10)
        assert_allclose(q.sum(axis=1), model.reconstruction_error(rows), atol=1e-10)


def test_labelled_contributions():
    frame = pd.DataFrame(X, np.arange(200) * 2, list("abcdefghij"))
    model = PCA(3, output_type="input").fit(frame)
    q = model.contributions(frame.iloc[:, ::-1]).q
    assert q.index.equals(frame.index) and q.columns.equals(frame.columns)
    assert_allclose(q, PCA(3).fit(X).contributions(X).q)
    assert model.contributions(frame.iloc[4]).q.idxmax() == q.iloc[4].idxmax()


@pytest.mark.parametrize("missing", ["mean", "em"])
def test_rows_with_gaps_count_as_completed(rng, missing):
    rows = np.where(rng.random(X.shape) < 0.05, np.nan, X)
    rows[9] = rows[:, 4] = np.nan
    model, seen = PCA(3, missing=missing).fit(rows), np.arange(200) != 9
    t2, q = model.contributions(rows)
    assert np.isnan([t2[9], q[9]]).all()
    assert_allclose(np.nansum(t2[seen], axis=1), model.hotelling_t2(rows[seen]))
    assert_allclose(np.nansum(q[seen], axis=1), model.reconstruction_error(rows[seen]))
    assert_allclose(model.contributions(rows[3]).q, q[3])
    completed = model.impute(rows[seen])
    for method in ("jackson-mudholkar", "box"):
        assert_allclose(model.control_limits(rows, method=method), model.control_limits(completed, method=method))
    rotation = model.rotate()
    assert_allclose(rotation.transform(rows)[seen], rotation.transform(completed), atol=1e-10)


@pytest.mark.parametrize(("n", "d", "k"), [(5, 1, 1), (33, 17, 1), (41, 25, 24), (37, 1100, 3)])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
def test_contributions_at_the_edges_of_tiles(rng, n, d, k, dtype):
    small = rng.integers(0, 99, (n, d))
    rows, plain = (small + (2**60 if dtype == "i8" else 0)).astype(dtype), PCA(k, whiten="zca").fit(small)
    right = np.square([plain.transform(small), small - plain.inverse_transform(plain.transform(small))])
    for table in (rows, np.asfortranarray(rows), pd.DataFrame(dict(enumerate(rows.T)), copy=False)):
        assert_allclose(
            PCA(k).fit(rows).contributions(table), right, *((1e-3, 1e-2) if dtype == "f4" else (1e-8, 1e-8))
        )


def test_contributions_of_a_bad_row_may_be_nan():
    model, bad = PCA(3).fit(X), np.arange(200) == 5
    parts = model.contributions(np.where(X == X[5, 2], np.inf, X), invalid="nan")
    assert_allclose(parts, np.where(bad[:, None], np.nan, model.contributions(X)))
