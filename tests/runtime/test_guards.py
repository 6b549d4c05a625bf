"""`out` arrays, and sizes past 32 bits or past the memory there is."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastpca
from fastpca import PCA
from routes import AXES, B, C

MODEL = PCA().fit(C + 5)
WRITERS = {
    "project": lambda X, out: fastpca.project(X, AXES, [1, 2], out=out),
    "reconstruct": lambda X, out: fastpca.reconstruct(X, AXES, [1, 2], out=out),
    "transform": lambda X, out: MODEL.transform(X, out=out),
    "inverse_transform": lambda X, out: MODEL.inverse_transform(X, out=out),
    "fit_transform": lambda X, out: PCA().fit_transform(X, out=out),
    "stack": lambda X, out: fastpca.project(X, AXES[None], out=None if out is None else out[None])[0],
}
every_writer = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


@every_writer
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", ">f8", "g"])
@pytest.mark.parametrize("part", [np.s_[:40, :2], np.s_[::-2, ::-2]], ids=["corner", "strided"])
def test_out_of_any_float_type_and_layout(write, dtype, part):
    canvas, expected = np.zeros((80, 4), dtype), np.zeros((80, 4), dtype)
    expected[part] = write(C, None)
    assert np.shares_memory(write(C, canvas[part]), canvas)
    assert_array_equal(canvas, expected)


@every_writer
@pytest.mark.parametrize("part", [np.s_[:4], np.s_[3:7], np.s_[3::-1]], ids=["same", "shifted", "reversed"])
def test_out_may_not_overlap_the_input(write, part):
    memory = C.copy()
    with pytest.raises(ValueError, match="overlaps"):
        write(memory[:4], memory[part])
    assert_array_equal(memory, C)


@every_writer
def test_out_may_interleave_with_the_input(write):
    memory = np.c_[C, C]
    assert_array_equal(write(memory[:, :2], memory[:, 2:]), write(C, None))


def test_out_may_not_overlap_the_other_operands():
    basis, memory, matrix = AXES.copy(), np.ones((2, 2)), sparse.csr_array(B[:2])
    for X, mean, out in (B[:2], None, basis), (B[:2], memory[0], memory), (matrix, None, matrix.data.reshape(2, 2)):
        with pytest.raises(ValueError, match="overlaps"):
            fastpca.project(X, basis, mean, out=out)
    with pytest.raises(ValueError, match="overlaps"):
        fastpca.project(matrix, basis, out=basis)


@every_writer
def test_an_unsuitable_out(write):
    with pytest.raises(ValueError, match="out has shape"):
        write(B, np.empty((4, 3)))
    with pytest.raises(ValueError, match="read-only"):
        write(B, np.broadcast_to(0.0, (4, 2)))
    with pytest.raises(TypeError, match="floats"):
        write(B, np.empty((4, 2), int))


def test_fitting_past_two_to_the_31_elements():
    n = 2**27 + 8
    column = np.zeros(n, "f4")  # pages that are never written take no memory
    column[-1] = 3
    assert_allclose(fastpca.covariance(np.broadcast_to(column[:, None], (n, 16))), np.full((16, 16), 9 / n), rtol=1e-5)


def test_projecting_past_two_to_the_31_bytes():
    X = np.zeros((2**20 + 8, 2048), "i1")
    X[-1] = 3
    scores = fastpca.project(X, np.ones((1, 2048)))
    assert scores[-1] == 3 * 2048 and not scores[:-1].any()


def test_results_that_cannot_fit_are_refused():
    with pytest.raises(ValueError, match="GB of memory"):
        fastpca.batch_pca(np.broadcast_to(B, (2**40, 4, 2)))


@pytest.mark.parametrize(
    "call",
    [
        fastpca.covariance,
        fastpca.correlation,
        lambda X: fastpca.batch_pca(np.broadcast_to(X[0], (X.shape[1],) * 2), 1),
        lambda X: fastpca.rolling_pca(X, halflife=2, n_components=1),
        lambda X: fastpca.local_pca(X, [[0, 1]]),
        lambda X: fastpca.covariance(sparse.csr_array(X)),
        fastpca.Moments().update,
        PCA().partial_fit,
        PCA(solver="covariance").fit,
    ],
)
def test_a_covariance_matrix_that_cannot_fit_is_refused(call):
    with pytest.raises(ValueError, match="GB of memory"):
        call(np.eye(3, 2_000_000))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_an_address_space_limit_is_respected(run_python):
    code = """
        import os, resource, numpy as np, fastpca
        X = np.random.default_rng(0).standard_normal((3, 20_000))
        fastpca.PCA(2).fit(X)
        with open("/proc/self/statm") as sizes:
            used = int(sizes.read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
        resource.setrlimit(resource.RLIMIT_AS, (used + 10**9, resource.RLIM_INFINITY))
        for call in fastpca.covariance, fastpca.PCA(solver="covariance").fit:
            try:
                call(X)
            except ValueError as error:
                print(error)
        print(fastpca.PCA(2).fit(X).solver_)
    """
    first, second, solver = run_python(code, OPENBLAS_NUM_THREADS="1", FASTPCA_NUM_THREADS="2").splitlines()
    assert "GB of memory" in first and "GB of memory" in second
    assert solver == "gram"
