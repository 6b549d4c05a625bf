"""Covariance matrices that are given, at orders on both sides of the change in how they are checked."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

import oracle
from fastpca import PCA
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
    with pytest.raises(ValueError, match=r"negative eigenvalue -0\.0(1|099)"):
        PCA(1).fit_covariance(with_eigenvalues(np.r_[np.ones(d - 1), -0.01]).astype(dtype))
    singular = with_eigenvalues(np.r_[np.ones(d - 1), 0]).astype(dtype)
    assert PCA().fit_covariance(singular).rank_ == d - 1
    assert PCA(d - 1).fit_covariance(singular).noise_variance_ == 0
