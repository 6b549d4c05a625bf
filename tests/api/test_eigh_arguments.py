"""`UPLO` and `out` of `eigh` and `eigvalsh`."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpca import eigh, eigvalsh


@pytest.fixture
def stack(rng):
    A = rng.standard_normal((2000, 4, 4))
    return A + A.mT


@pytest.mark.parametrize("triangle", "LU")
def test_the_triangle_by_position(triangle, rng):
    for A in rng.standard_normal((3, 3)), rng.standard_normal((9, 5, 5)):
        assert_allclose(eigh(A, triangle).eigenvalues, np.linalg.eigvalsh(A, triangle), atol=1e-13)
        assert_allclose(eigvalsh(A, triangle), np.linalg.eigvalsh(A, triangle), atol=1e-13)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("top", [None, 2])
def test_out_allocates_no_array(stack, dtype, top):
    A = stack.astype(dtype)
    expected = eigh(A, top=top)
    out, alone = tuple(map(np.empty_like, expected)), np.empty_like(expected[0])
    tracemalloc.start()
    found, found_alone = eigh(A, top=top, out=out), eigvalsh(A, top=top, out=alone)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000
    assert found.eigenvalues is out[0] and found.eigenvectors is out[1] and found_alone is alone
    assert_array_equal(out[1], expected[1])
    assert_allclose([out[0], alone], [expected[0]] * 2, atol=1e-5)


@pytest.mark.parametrize("method", ["auto", "lapack"])
def test_out_of_another_type_or_layout(stack, method):
    out = np.empty(8, np.float32)[::2], np.empty((4, 4), order="F")
    eigh(stack[0], method=method, out=out)
    assert_allclose(out[1] * out[0] @ out[1].T, stack[0], atol=1e-5)


def test_bad_out(stack):
    A, values, vectors = stack[0], np.zeros(4), np.zeros((4, 4))
    for out, error, message in [
        (vectors, TypeError, "tuple"),
        ((values.astype(int), vectors), TypeError, "floats"),
        ((values[:3], vectors), ValueError, "shape"),
        ((values, A), ValueError, "overlaps"),
        ((vectors[1], vectors), ValueError, "overlaps"),
        ((np.broadcast_to(values, 4), vectors), ValueError, "read-only"),
    ]:
        with pytest.raises(error, match=message):
            eigh(A, out=out)
    assert not (values.any() or vectors.any())
