"""Covariance matrices that are given."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import oracle
from fastpca import PCA, covariance
from fixed_point import truth
from routes import both_precisions


def with_eigenvalues(values):
    axes = np.linalg.qr(np.random.default_rng(0).standard_normal((len(values), len(values))))[0]
    matrix = axes * values @ axes.T
    return (matrix + matrix.T) / 2


@both_precisions
@pytest.mark.parametrize("d", [6, 60])
@pytest.mark.parametrize("tail", [1, 1e-4])
def test_a_few_components_and_the_noise(dtype, d, tail):
    C = with_eigenvalues(np.r_[9, 5, tail / np.arange(1, d - 1)]).astype(dtype)
    values, axes = linalg.eigh(C.astype(float))
    model, rtol = PCA(2).fit_covariance(C), oracle.tolerance(dtype)
    assert_allclose(model.explained_variance_, values[:-3:-1], rtol=rtol)
    assert_allclose(np.abs(model.components_ @ axes[:, :-3:-1]), np.eye(2), atol=rtol)
    assert_allclose(model.noise_variance_, values[:-2].mean(), rtol=rtol)


@both_precisions
@pytest.mark.parametrize("d", [6, 60])
def test_the_least_eigenvalue_is_judged_when_only_the_first_is_kept(dtype, d):
    with pytest.raises(ValueError, match=r"negative eigenvalue -(4|3\.99)"):
        PCA(1).fit_covariance(with_eigenvalues(np.r_[np.ones(d - 1), -4]).astype(dtype))
    singular = with_eigenvalues(np.r_[np.ones(d - 1), 0]).astype(dtype)
    assert PCA().fit_covariance(singular).rank_ == d - 1
    assert PCA(d - 1).fit_covariance(singular).noise_variance_ == 0


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("decimals", range(2, 11))
def test_rounded_correlations_of_marks_and_their_total(decimals, standardize, tmp_path):
    for seed in range(5):
        marks = np.random.default_rng(seed).normal(60, 12, (200, 3)).round()
        R = np.corrcoef(np.c_[marks, marks.sum(axis=1)].T).round(decimals)
        values, axes = linalg.eigh(R)
        model = PCA(standardize=standardize).fit_covariance(R)
        assert_allclose(model.explained_variance_, values[::-1].clip(min=0), rtol=1e-9, atol=1e-13)
        assert_allclose(np.abs(model.components_ @ axes[:, ::-1]), np.eye(4), atol=1e-9)
        assert_allclose(model.explained_variance_ratio_.sum(), 1)
    model.save(tmp_path / "model")


def test_negative_eigenvalues_count_as_zero_up_to_a_twentieth_of_the_trace():
    model = PCA(2).fit_covariance(with_eigenvalues(np.array([5, 3, 1, 0.1, -0.4])))
    assert_allclose([*model.explained_variance_, model.noise_variance_], [5, 3, 1.1 / 3])
    with pytest.raises(ValueError, match="over 5% of its trace"):
        PCA(2).fit_covariance(with_eigenvalues(np.array([5, 3, 1, 0.1, -0.5])))


@pytest.mark.parametrize("levels", [4, 30, 120])
def test_a_matrix_that_was_summed_in_float32_has_its_true_rank(levels, rng):
    for _ in range(1 + 120 // levels):
        X = np.eye(levels, dtype=np.float32)[rng.integers(0, levels, 5000)]
        centred = X - X.mean(axis=0)
        for C in centred.T @ centred / 4999, covariance(X):
            assert PCA().fit_covariance(C).rank_ == levels - 1


def test_a_repeated_wide_column_takes_no_narrow_one_with_it(rng):
    t = 3e16 * rng.random(1000)
    X = np.c_[t, t, rng.standard_normal((1000, 3))]
    assert_allclose(PCA().fit_covariance(covariance(X)).explained_variance_[:4], truth(X).variances, rtol=1e-9)
