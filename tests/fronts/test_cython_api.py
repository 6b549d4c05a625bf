"""`fastpca.cython_api`: through ctypes, and from a compiled client."""

import ctypes
import importlib.machinery
import importlib.util
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

import fastpca
from fastpca import cython_api

OK, BAD_ARGUMENT, SMALL_WORKSPACE, NOT_FINITE, NOT_SYMMETRIC, NOT_CONVERGED, TOO_FEW_ROWS = range(7)
MANUAL = Path(__file__).parents[2] / "docs" / "backend.md"
GUARD = 256

# Compiled clients depend on these. Add functions freely, but change none.
SIZE = "Py_ssize_t"
SIGNATURES = {
    "covariance_workspace": f"{SIZE} ({SIZE})",
    "eigh_workspace": f"{SIZE} ({SIZE})",
    "eigh_batch_workspace": f"{SIZE} ({SIZE})",
    "pca_batch_workspace": f"{SIZE} ({SIZE}, {SIZE})",
    "project_workspace": f"{SIZE} ({SIZE}, {SIZE}, {SIZE})",
    "reconstruct_workspace": f"{SIZE} ({SIZE}, {SIZE}, {SIZE})",
}
for suffix, real in [("f64", "double"), ("f32", "float")]:
    table, ending = f"{real} const *, {SIZE}, {SIZE}", f"{real} *, void *, {SIZE}"
    SIGNATURES[f"covariance_{suffix}"] = f"int ({table}, {SIZE}, {real} const *, double, double *, {ending})"
    SIGNATURES[f"eigh_{suffix}"] = f"int ({table}, {real} *, {ending})"
    SIGNATURES[f"eigh_batch_{suffix}"] = f"int ({table}, {SIZE}, {real} *, {ending})"
    SIGNATURES[f"pca_batch_{suffix}"] = f"int ({table}, {SIZE}, {SIZE}, double, {f'{real} *, ' * 3}{ending})"
    for name in ["project", "reconstruct"]:
        SIGNATURES[f"{name}_{suffix}"] = f"int ({table}, {SIZE}, {real} const *, {SIZE}, double const *, {ending})"

capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
both_precisions = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def call(name, *arguments):
    scalars = {"int": ctypes.c_int, "double": ctypes.c_double, SIZE: ctypes.c_ssize_t}
    types = [scalars.get(part.strip(), ctypes.c_void_p) for part in re.split(r"[(,]", SIGNATURES[name][:-1])]
    capsule = cython_api.__pyx_capi__[name]
    function = ctypes.CFUNCTYPE(*types)(capsule_pointer(capsule, capsule_name(capsule)))
    return function(*[value.ctypes.data if isinstance(value, np.ndarray) else value for value in arguments])


def run(name, dtype, size, *arguments):
    """With exactly `size` bytes of NaN at the worst alignment, between guards."""
    memory = np.full(size + 3 * GUARD, 0xFF, np.uint8)
    start = GUARD + -memory.ctypes.data % 64 + 1
    status = call(f"{name}_f{8 * np.dtype(dtype).itemsize}", *arguments, memory[start:], size)
    assert (memory[:start] == 0xFF).all() and (memory[start + size :] == 0xFF).all()
    return status


def covariance(x, weights=None, ddof=1):
    n, d = x.shape
    mean, out = np.empty(d), np.empty((d, d), x.dtype)
    stride = max(x.strides[0] // x.itemsize, d)
    size = call("covariance_workspace", d)
    return run("covariance", x.dtype, size, x, n, d, stride, weights, ddof, mean, out), mean, out


def eigh(a, k, with_vectors=True):
    d = len(a)
    values, vectors = np.empty(k, a.dtype), np.empty((d, k), a.dtype) if with_vectors else None
    return run("eigh", a.dtype, call("eigh_workspace", d), a, d, k, values, vectors), values, vectors


def affine(name, x, components, mean, z):
    (n, d), k = x.shape, len(components)
    source, target = (x, z) if name == "project" else (z, x)
    size = call(f"{name}_workspace", n, d, k)
    return run(name, x.dtype, size, source, n, d, max(x.strides[0] // x.itemsize, d), components, k, mean, target)


def padded_table(rng, n, d, dtype, offset=0):
    """Rows with NaN between them."""
    storage = np.full((n, d + 3), np.nan, dtype)
    storage[:, :d] = rng.normal(size=(n, d)) + offset
    return storage[:, :d]


def manual_block(language):
    return re.search(f"```{language}\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1]


def test_signatures_are_pinned():
    assert {name: capsule_name(capsule).decode() for name, capsule in cython_api.__pyx_capi__.items()} == SIGNATURES


def test_the_manual_gives_the_signatures():
    documented = {}
    for result, name, arguments in re.findall(r"(\w+) (\w+)\((.*?)\);", manual_block("c"), re.DOTALL):
        types = [
            re.sub(r"const (\w+)", r"\1 const", re.sub(r"\w+$", "", part)).strip() for part in arguments.split(",")
        ]
        for suffix, real in [("f64", "double"), ("f32", "float")]:
            documented[name.replace("f64", suffix)] = f"{result} ({', '.join(types)})".replace("real", real)
    assert documented == SIGNATURES


def test_status_codes_are_pinned():
    declarations = (Path(fastpca.__file__).parent / "cython_api.pxd").read_text()
    codes = {name: int(code) for name, code in re.findall(r"^    ([A-Z_]+) = (\d+)", declarations, re.MULTILINE)}
    names = ["OK", "BAD_ARGUMENT", "SMALL_WORKSPACE", "NOT_FINITE", "NOT_SYMMETRIC", "NOT_CONVERGED", "TOO_FEW_ROWS"]
    assert codes == {name: code for code, name in enumerate(names)}


@both_precisions
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("n", "d"), [(2, 1), (5, 3), (9, 40), (300, 8), (1500, 25), (700, 130), (40, 600)])
def test_covariance(dtype, weighted, n, d):
    rng = np.random.default_rng(n)
    x = padded_table(rng, n, d, dtype, offset=1e4)
    counts = rng.integers(1, 4, n) if weighted else None
    status, mean, out = covariance(x, counts.astype(dtype) if weighted else None)
    assert status == OK
    centred = x.astype(np.float64) - 1e4
    assert_allclose(mean, np.average(centred, axis=0, weights=counts) + 1e4, rtol=1e-15)
    assert_allclose(out, np.cov(centred, rowvar=False, fweights=counts), rtol=0, atol=100 * np.finfo(dtype).eps)


@both_precisions
@pytest.mark.parametrize(("d", "k"), [(1, 1), (2, 2), (3, 1), (7, 7), (33, 4), (100, 100)])
def test_eigh(dtype, d, k):
    a = np.random.default_rng(d).normal(size=(d, d)).astype(dtype)
    a = a + a.T
    expected = scipy.linalg.eigvalsh(a.astype(np.float64))[-k:]
    tolerance = 50 * d * np.finfo(dtype).eps
    status, values, vectors = eigh(a, k)
    assert status == OK
    assert_allclose(values, expected, rtol=0, atol=tolerance)
    assert_allclose(a @ vectors, vectors * values, rtol=0, atol=tolerance)
    assert_allclose(vectors.T @ vectors, np.eye(k), rtol=0, atol=tolerance)
    status, values, _ = eigh(a, k, with_vectors=False)
    assert status == OK
    assert_allclose(values, expected, rtol=0, atol=tolerance)


@both_precisions
@pytest.mark.parametrize("count", [0, 2, 37])
@pytest.mark.parametrize(("d", "k"), [(1, 1), (3, 3), (9, 2), (30, 30), (50, 7)])
def test_eigh_batch(dtype, count, d, k):
    rng = np.random.default_rng(d)
    x = rng.normal(size=(count, 2 * d, d)) * np.geomspace(1, 10.0 ** -rng.integers(0, 9, (count, 1)), d, axis=-1)
    a = (x.mT @ x).astype(dtype)
    values, vectors = np.empty((count, k), dtype), np.empty((count, d, k), dtype)
    assert run("eigh_batch", dtype, call("eigh_batch_workspace", d), a, count, d, k, values, vectors) == OK
    tolerance = 200 * d * np.finfo(dtype).eps
    assert_allclose(values, np.linalg.eigvalsh(a.astype(float))[:, -k:], rtol=0, atol=tolerance)
    assert_allclose(a @ vectors, vectors * values[:, None], rtol=0, atol=tolerance)


def pca_batch(x, k, ddof=1):
    count, n, d = x.shape
    results = [np.empty((count, *shape), x.dtype) for shape in [(d,), (k,), (k,), (k, d)]]
    return run("pca_batch", x.dtype, call("pca_batch_workspace", n, d), x, count, n, d, k, ddof, *results), *results


@both_precisions
@pytest.mark.parametrize("count", [1, 11])
@pytest.mark.parametrize(("n", "d"), [(2, 1), (30, 3), (3000, 5), (8, 40), (60, 48), (200, 70), (20, 900), (90, 130)])
def test_pca_batch(dtype, count, n, d):
    """Every other item is nearly collinear, and so takes the routes that need the most workspace."""
    x = np.random.default_rng(n).normal(size=(count, n, d))
    x[::2, :, 1:] = x[::2, :, :1] + 1e-5 * x[::2, :, 1:]
    x, k = x.astype(dtype), min(n - 1, d)
    status, mean, variances, ratios, components = pca_batch(x, k)
    assert status == OK
    wide, tolerance = x.astype(float), 1e-6 if dtype == np.float64 else 1e-3
    centred = wide - wide.mean(axis=1, keepdims=True)
    expected = np.linalg.svd(centred, compute_uv=False) ** 2 / (n - 1)
    floor = 100 * d * np.finfo(dtype).eps ** 2
    assert_allclose(mean, wide.mean(axis=1), atol=np.finfo(dtype).eps * 10)
    assert_allclose(variances, expected[:, :k], rtol=tolerance, atol=floor)
    assert_allclose(ratios, (expected / expected.sum(axis=1, keepdims=True))[:, :k], rtol=tolerance, atol=floor)
    assert_allclose((centred @ components.mT).var(axis=1, ddof=1), variances, rtol=tolerance, atol=floor)


@both_precisions
def test_bad_batches_give_a_status(dtype):
    x = np.random.default_rng(0).normal(size=(20, 3, 3)).astype(dtype)
    assert run("eigh_batch", dtype, 2**20, x, 20, 3, 3, np.empty(60, dtype), None) == NOT_SYMMETRIC
    assert run("eigh_batch", dtype, 2**20, x, -1, 3, 3, np.empty(60, dtype), None) == BAD_ARGUMENT
    assert pca_batch(x, 4)[0] == pca_batch(x, 1, ddof=-1)[0] == BAD_ARGUMENT
    assert run("pca_batch", dtype, 2**20, x, 20, 3, 3, 1, 1, None, None, None, None) == BAD_ARGUMENT
    assert pca_batch(x, 1, ddof=3)[0] == TOO_FEW_ROWS
    x[13, 1, 1] = np.nan
    assert pca_batch(x, 2)[0] == NOT_FINITE


@both_precisions
@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("n", [0, 1, 5, 64, 333])
@pytest.mark.parametrize(("d", "k"), [(1, 1), (1, 40), (3, 2), (17, 1), (50, 9), (130, 100), (1100, 3)])
def test_project_and_reconstruct(dtype, centred, n, d, k):
    rng = np.random.default_rng(d)
    x, components = padded_table(rng, n, d, dtype), rng.normal(size=(k, d)).astype(dtype) / dtype(np.sqrt(d * k))
    mean, z = rng.normal(size=d) if centred else None, np.empty((n, k), dtype)
    shift, tolerance = mean if centred else np.zeros(d), 100 * np.finfo(dtype).eps
    assert affine("project", x, components, mean, z) == OK
    assert_allclose(z, (x - shift) @ components.T, rtol=0, atol=tolerance)
    assert affine("reconstruct", x, components, mean, z) == OK
    assert_allclose(x, z.astype(np.float64) @ components + shift, rtol=0, atol=tolerance)
    assert np.isnan(x.base[:, d:]).all()


@both_precisions
def test_bad_values_give_a_status(dtype):
    x, huge = np.array([[1, 2], [3, 5], [4, 4]], dtype), np.finfo(dtype).max
    bad = np.array([[1, 2], [3, np.nan], [4, 4]], dtype)
    assert covariance(bad)[0] == NOT_FINITE
    assert covariance(bad, np.array([1, 0, 1], dtype))[0] == OK
    assert covariance(x, np.array([3, -1, 1], dtype))[0] == NOT_FINITE
    assert covariance(x * dtype(huge / 100))[0] == NOT_FINITE
    assert covariance(x[:1])[0] == covariance(x[:0], ddof=0)[0] == TOO_FEW_ROWS
    assert covariance(x, np.zeros(3, dtype))[0] == TOO_FEW_ROWS
    assert eigh(bad[:2], 2)[0] == eigh(np.full((2, 2), huge, dtype), 2)[0] == NOT_FINITE
    assert eigh(x[:2], 2)[0] == NOT_SYMMETRIC
    assert affine("project", bad, x[:2], None, x.copy()) == NOT_FINITE
    assert affine("reconstruct", x.copy(), x[:2], None, bad) == NOT_FINITE


@both_precisions
@pytest.mark.parametrize("name", ["covariance", "eigh", "project", "reconstruct"])
def test_bad_arguments_give_a_status(dtype, name):
    x, out, values = np.eye(3, dtype=dtype), np.empty((3, 3), dtype), np.empty(3, dtype)
    good, faults = {
        "covariance": ([x, 3, 3, 3, None, 1, None, out], [(1, -1), (2, 0), (3, 2), (5, -1), (5, np.nan), (7, None)]),
        "eigh": ([x, 3, 3, values, out], [(1, 0), (1, 2**40), (2, 0), (2, 4), (3, None)]),
    }.get(name, ([x, 3, 3, 3, x, 3, None, out], [(1, -1), (2, 0), (3, 2), (4, None), (5, 0), (7, None)]))
    assert run(name, dtype, 2**20, *good) == OK
    for place, value in [(0, None), *faults]:
        assert run(name, dtype, 2**20, *good[:place], value, *good[place + 1 :]) == BAD_ARGUMENT, place
    assert run(name, dtype, 0, *good) == run(name, dtype, 70, *good) == SMALL_WORKSPACE
    assert call(f"{name}_f{8 * x.itemsize}", *good, None, 2**20) == SMALL_WORKSPACE


def test_queries_refuse_impossible_shapes():
    for d in [0, -1, 2**40]:
        assert call("covariance_workspace", d) == call("eigh_workspace", d) == -1
    for shape in [(-1, 3, 2), (5, 0, 2), (5, 3, 0)]:
        assert call("project_workspace", *shape) == call("reconstruct_workspace", *shape) == -1


def test_the_manuals_client_builds_and_runs(tmp_path):
    (tmp_path / "tracks.pyx").write_text(manual_block("cython"))
    build = f"""
from Cython.Build import cythonize
from setuptools import Extension, setup

client = Extension("tracks", ["tracks.pyx"], extra_compile_args=["-O0", "-g0"])
modules = cythonize(client, include_path=[{str(Path(fastpca.__file__).parents[1])!r}])
setup(ext_modules=modules, script_args=["build_ext", "--inplace"])
"""
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True)
    client = importlib.util.module_from_spec(importlib.machinery.PathFinder.find_spec("tracks", [str(tmp_path)]))
    client.__spec__.loader.exec_module(client)

    tracks = np.random.default_rng(0).normal(size=(2000, 20, 3)) * [5, 1, 0.1] + 100
    mean = tracks.mean(axis=1, keepdims=True)
    axes = np.linalg.svd(tracks - mean, full_matrices=False).Vh[:, :1]
    straight = client.straighten(tracks)
    assert_allclose(straight, (tracks - mean) @ axes.transpose(0, 2, 1) @ axes + mean, rtol=1e-13)
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(np.concatenate(list(pool.map(client.straighten, np.split(tracks, 4)))), straight)
    tracks[7, 3, 1] = np.inf
    with pytest.raises(ValueError, match="track 7 failed with status 3"):
        client.straighten(tracks)
