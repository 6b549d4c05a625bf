"""Residuals, Hotelling's T-squared and the likelihood, against their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import oracle
from fastpca import PCA
from routes import both_precisions, every_fit

X = oracle.with_spectrum([6, 5, 4, 3, 2, 1], 80) * [1, 2, 3, 1, 5, 0.5] + 10
NEW = np.random.default_rng(1).standard_normal((30, 6)) * 4 + 10
METHODS = [PCA.reconstruction_error, PCA.hotelling_t2, PCA.score_samples]


@pytest.mark.parametrize("k", [2, 6])
@pytest.mark.parametrize("options", [{}, {"whiten": True}, {"standardize": True}, {"center": False}], ids=str)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_definitions(k, options, store):
    model = PCA(k, **options).fit(X)
    axes, variances, noise = model.components_, model.explained_variance_, model.noise_variance_
    rows = (NEW - model.mean_) / model.scale_
    scores = rows @ axes.T
    covariance = (axes.T * (variances - noise) @ axes + noise * np.eye(6)) * np.outer(model.scale_, model.scale_)
    assert_allclose(model.reconstruction_error(store(NEW)), np.square(rows - scores @ axes).sum(axis=1), atol=1e-20)
    assert_allclose(model.hotelling_t2(store(NEW)), np.square(scores) @ (1 / variances))
    assert_allclose(model.get_covariance(), covariance)
    assert_allclose(model.score_samples(store(NEW)), stats.multivariate_normal(model.mean_, covariance).logpdf(NEW))


@pytest.mark.parametrize("method", METHODS)
def test_one_row_gives_one_number(method):
    model = PCA(2).fit(X)
    assert np.ndim(method(model, NEW[3])) == 0
    assert method(model, NEW[3]) == pytest.approx(method(model, NEW)[3])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_tiny_residual_keeps_its_digits(store):
    full, model = PCA().fit(X), PCA(2).fit(X)
    row = model.mean_ + 100 * full.components_[0] + 1e-7 * full.components_[4]
    assert_allclose(model.reconstruction_error(store(row[None])), [1e-14], rtol=1e-5)


@both_precisions
@pytest.mark.parametrize("k", [5, 6])
def test_likelihood_in_mixed_units(dtype, k):
    data = (X * np.geomspace(1e-5, 1e5, 6)).astype(dtype)
    rows = oracle.centred(data)
    spreads = rows.std(axis=0)
    expected = stats.multivariate_normal(cov=np.cov((rows / spreads).T)).logpdf(rows / spreads) - np.log(spreads).sum()
    model = PCA(k).fit(data)
    assert_allclose(model.score_samples(data), expected, rtol=10 * oracle.tolerance(dtype))
    assert_allclose(model.get_covariance(), np.cov(rows.T), rtol=10 * oracle.tolerance(dtype))


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_likelihood_of_tiny_and_huge_values(unit):
    expected = PCA(2).fit(X).score_samples(NEW) - 6 * np.log(unit)
    assert_allclose(PCA(2).fit(X * unit).score_samples(NEW * unit), expected)


@every_fit
@both_precisions
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("k", [3, 6])
def test_a_singular_model_has_a_density_on_its_support_only(fit, dtype, standardize, k):
    exact = oracle.with_spectrum([3, 2, 1], 50, 6) + 100
    data = exact.astype(dtype)
    model = fit(data, k, standardize=standardize)
    expected = stats.multivariate_normal(exact.mean(axis=0), np.cov(exact.T), allow_singular=True).logpdf(exact)
    assert_allclose(model.score_samples(data), expected, rtol=oracle.tolerance(dtype))
    assert_array_equal(model.score_samples(data + np.eye(1, 6, dtype=dtype)), -np.inf)
    assert_allclose(model.hotelling_t2(data).sum(), 3 * 49, rtol=oracle.tolerance(dtype))


def test_float32_rows_lie_on_the_support_of_a_float64_model():
    data = oracle.with_spectrum([3, 2, 1], 50, 6) + 100
    model = PCA().fit(data)
    assert_allclose(model.score_samples(data.astype("f4")), model.score_samples(data), rtol=1e-4)


def by_definition(model, rows):
    """Q and T-squared in extended precision, on the span of the model's axes."""
    axes = np.linalg.qr(model.components_.T.astype(float))[0].T.astype(np.longdouble)
    centred = (rows.astype(np.longdouble) - model.mean_) / model.scale_
    scores = centred @ axes.T
    return np.square(centred - scores @ axes).sum(axis=1), np.square(scores) @ (1 / model.explained_variance_)


@both_precisions
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("decay", [0.3, 1, 3])
@pytest.mark.parametrize(
    ("n", "d", "k"), [(70_001, 2, 1), (9_001, 5, 2), (3_001, 41, 9), (403, 130, 120), (101, 1_500, 3), (45, 1_500, 40)]
)
def test_every_row_keeps_the_tolerance(dtype, order, decay, n, d, k):
    rng = np.random.default_rng(2)
    spreads = np.arange(1.0, min(n, d) + 1) ** (-decay / np.log10(8 + k))
    rows = (rng.standard_normal((n, len(spreads))) * spreads) @ rng.random((len(spreads), d)) + 3
    model = PCA(k).fit(rows.astype(dtype))
    rows[:40] += np.geomspace(0.1, 100, 40)[:, None] * spreads.sum() * model.components_[0]
    rows = rows.astype(dtype, order)
    q, t2 = by_definition(model, rows)
    rtol, eps = oracle.tolerance(dtype), np.finfo(dtype).eps
    rounding = 4 * eps * np.linalg.norm(rows - model.mean_, axis=1)  # that of the axes moves a row by this much
    assert np.all(np.abs(np.sqrt(model.reconstruction_error(rows)) - np.sqrt(q)) <= rtol / 2 * np.sqrt(q) + rounding)
    assert_allclose(model.hotelling_t2(rows), t2, rtol=rtol, atol=rtol * 1e-3)
    likelihood = model.score_samples(rows) - model.score_samples(model.mean_)
    assert_allclose(likelihood, -0.5 * (t2 + q / model.noise_variance_), rtol=rtol, atol=rtol * d)


@pytest.mark.parametrize(("unit", "size"), [(1e-18, 1e8), (1e15, 1e-25), (1e-15, 1e25)])
def test_float32_rows_far_from_the_scale_of_the_model(unit, size):
    data = np.random.default_rng(3).standard_normal((200, 20))
    model = PCA(2, center=False).fit((data * unit).astype("f4"))
    rows = (data * unit * size).astype("f4")
    assert_allclose(model.reconstruction_error(rows), by_definition(model, rows)[0], rtol=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@both_precisions
def test_a_bad_cell_is_placed(method, bad, dtype):
    rows = np.tile(NEW, (1000, 1)).astype(dtype)
    rows[20_001, 4] = bad
    with pytest.raises(ValueError, match="row 20001, column 4"):
        method(PCA(2).fit(X.astype(dtype)), rows)


@pytest.mark.parametrize("method", METHODS)
def test_a_refitted_model_scores_anew(method):
    model = PCA(2).fit(X)
    method(model, NEW)
    assert_allclose(method(model.partial_fit(NEW), NEW), method(PCA(2).fit(np.r_[X, NEW]), NEW))
