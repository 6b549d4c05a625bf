"""`fastpca.numba`. Compiling is slow, so each compiled function serves several checks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastpca

numba = pytest.importorskip("numba")
pytest.importorskip("fastpca.numba")


def test_a_pca_by_hand(rng):
    @numba.njit
    def denoise(X, weights, mean):
        values, vectors = fastpca.eigh(fastpca.covariance(X, sample_weight=weights, ddof=0), top=2)
        return values, fastpca.reconstruct(fastpca.project(X, vectors.T, mean), vectors.T, mean)

    for d in 3, 40:
        X, weights = rng.normal(size=(d, 90)).astype(np.float32).T + 5, rng.integers(0, 4, 90)
        mean = np.average(X, axis=0, weights=weights)
        expected, axes = np.linalg.eigh(np.cov(X.T, fweights=weights, ddof=0))
        values, rows = denoise(X, weights, mean)
        assert values.dtype == rows.dtype == np.float32
        assert_allclose(values, expected[-2:], rtol=1e-5)
        assert_allclose(rows, (X - mean) @ axes[:, -2:] @ axes[:, -2:].T + mean, rtol=1e-4)
    with pytest.raises(ValueError, match="one entry for each row"):
        denoise(X, weights[1:], mean)
    with pytest.raises(ValueError, match="numbers of columns"):
        denoise(X, weights, mean[1:])
    with pytest.raises(ValueError, match="NaN"):
        denoise(X * np.float32("inf"), weights, mean)


def test_stacks_and_triangles(rng):
    eigenvalues = numba.njit(lambda A, triangle: fastpca.eigvalsh(A, triangle))
    A = rng.integers(-9, 9, (2, 20, 5, 5))
    for triangle in "LU":
        assert_allclose(eigenvalues(A, triangle), np.linalg.eigvalsh(A, triangle), atol=1e-12)
    with pytest.raises(ValueError, match="UPLO must be"):
        eigenvalues(A, "X")
    with pytest.raises(ValueError, match="square"):
        eigenvalues(A[..., :4].copy(), "L")


def test_a_parallel_loop_is_cached_between_runs(run_python, tmp_path):
    (tmp_path / "client.py").write_text("""
import numba, numpy as np, fastpca.numba

@numba.njit(cache=True, parallel=True)
def largest(A):
    result = np.empty(len(A))
    for i in numba.prange(len(A)):
        result[i] = fastpca.eigh(A[i]).eigenvalues[-1]
    return result
""")
    code = f"""
        import sys, numpy as np
        sys.path.insert(0, {str(tmp_path)!r})
        from client import largest
        A = np.random.default_rng(0).normal(size=(5000, 3, 3))
        assert np.allclose(largest(A + A.mT), np.linalg.eigvalsh(A + A.mT)[:, -1])
        print(len(largest.stats.cache_hits))
    """
    assert [int(run_python(code)) for _ in range(2)] == [0, 1]
