"""Element types whose bits need decoding: bool, float16 and bfloat16."""

import ctypes
import platform

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastpca
from fastpca._linalg.products.native import centered_copy
from fastpca._runtime.bfloat16 import BFLOAT16
from fastpca._runtime.native import Columns

LAYOUTS = {
    "C": lambda X: X,
    "Fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(3, axis=1)[:, ::3],
}
every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
every_shape = pytest.mark.parametrize("shape", [(4, 2), (300, 3), (300, 37), (9, 70)])


def as_bfloat16(floats):
    """The leading 16 bits of each number, and the float32 numbers that they stand for."""
    words = (floats.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
    return words.view(BFLOAT16), (words.astype(np.uint32) << 16).view(np.float32)


def read(X):
    """Each number of a table as the kernels read it."""
    return fastpca.project(X, np.eye(X.shape[1]))


@every_layout
@every_shape
def test_true_is_any_byte_but_zero(layout, shape):
    rng = np.random.default_rng(0)
    raw = rng.integers(1, 256, shape, np.uint8) * (rng.random(shape) < 0.6)
    X, ones = layout(raw).view(bool), np.minimum(raw, 1).astype(float)
    assert_allclose(fastpca.covariance(X), np.cov(ones.T), atol=1e-14)
    assert_allclose(fastpca.covariance(np.stack([X, X]))[1], np.cov(ones.T), atol=1e-14)
    assert_array_equal(read(X), ones)
    assert_array_equal(centered_copy(Columns(X.T), None), ones)


def test_a_true_weight_counts_once():
    X = np.random.default_rng(0).standard_normal((6, 3))
    weights = np.array([255, 0, 2, 1, 0, 128], np.uint8).view(bool)
    assert_allclose(fastpca.covariance(X, sample_weight=weights), np.cov(X[[0, 2, 3, 5]].T), rtol=1e-12)


@every_layout
@every_shape
def test_bfloat16_gives_float32(layout, shape):
    X, floats = as_bfloat16(np.random.default_rng(0).standard_normal(shape) + 3)
    X, expected = layout(X), np.cov(floats.T)
    covariance, model = fastpca.covariance(X), fastpca.PCA(2).fit(X)
    assert covariance.dtype == model.components_.dtype == model.transform(X).dtype == np.float32
    assert_allclose(covariance, expected, atol=1e-5)
    assert_allclose(model.explained_variance_, np.linalg.eigvalsh(expected)[:-3:-1], rtol=1e-4)
    assert_array_equal(read(X), floats)


def test_bfloat16_of_ml_dtypes():
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    X = np.array([[2, 2], [-2, -2], [1, -1], [-1, 1]], bfloat16)
    model = fastpca.PCA().fit(X, sample_weight=np.ones(4, bfloat16))
    assert model.explained_variance_.dtype == np.float32
    assert_allclose(model.explained_variance_, [16 / 3, 4 / 3], rtol=1e-6)
    assert_allclose(fastpca.eigh(X[:2] * np.array([[1], [-1]], bfloat16))[0], [0, 4], atol=1e-6)
    assert_array_equal(fastpca.project(X, X[2:], X[0]), [[0, 0], [0, 0], [2, -2], [-2, 2]])


def test_nan_in_bfloat16_is_located():
    X, _ = as_bfloat16(np.array([[1, 2], [3, np.nan], [0, 1]]))
    with pytest.raises(ValueError, match=r"NaN .* row 1, column 1"):
        fastpca.PCA().fit(X)


@pytest.fixture
def flushed_subnormals():
    if (platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"):
        pytest.skip("knows the layout of fenv_t only in glibc on x86-64")
    libm, environment = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
    libm.fegetenv(environment)
    control = environment[7]  # MXCSR
    environment[7] |= 0x8040  # flush to zero, and denormals are zero
    libm.fesetenv(environment)
    yield
    environment[7] = control
    libm.fesetenv(environment)


@every_layout
@pytest.mark.parametrize("width", [1, 3, 32])
def test_every_float16_is_read_while_subnormals_are_flushed(layout, width, flushed_subnormals):
    words = np.arange(0x7C00 // 96 * 96, dtype=np.uint16).reshape(-1, width)
    exponents, fractions = words.astype(int) >> 10, words & 0x3FF
    expected = np.ldexp(fractions + 1024.0 * (exponents > 0), np.maximum(exponents, 1) - 25)
    assert_array_equal(read(layout(words.view(np.float16))), expected)
    assert_array_equal(read(layout((words | 0x8000).view(np.float16))), -expected)
