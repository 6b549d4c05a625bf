"""Settings that others have made in the process: stack sizes, floating-point modes, BLAS threads and containers."""

import platform as host
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import fastpca
from fastpca._runtime import platform, thread_limits


def test_a_small_stack_size_for_new_threads(run_python):
    code = """
        import threading, numpy as np, fastpca
        threading.stack_size(65536)
        fastpca.set_num_threads(3)
        X = np.random.default_rng(0).standard_normal((20000, 200))
        model = fastpca.PCA(5).fit(X)
        model.score_samples(X), fastpca.batch_pca(X.reshape(-1, 50, 20)), fastpca.eigh(X[:200], UPLO="L")
        print(np.allclose(model.explained_variance_, np.linalg.eigvalsh(np.cov(X.T))[:-6:-1]))
    """
    assert run_python(code) == "True"


@pytest.mark.skipif((host.machine(), host.libc_ver()[0]) != ("x86_64", "glibc"), reason="sets glibc's x86 fenv_t")
def test_denormals_flushed_by_another_library(run_python):
    code = """
        import ctypes, numpy as np, fastpca
        libm, environment = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
        def flush(on):
            libm.fegetenv(environment)
            environment[7] = environment[7] | 0x8040 if on else environment[7] & ~0x8040
            libm.fesetenv(environment)
        normal = np.random.default_rng(0).standard_normal((40000, 32))
        halves, singles = (3e-5 * normal).astype("f2"), (3e-39 * normal).astype("f4")
        expected, tiny = np.cov(halves.T.astype("f8")), np.float32(1e-40)
        def results():
            model = fastpca.PCA(4, whiten=True).fit(halves)
            return [
                fastpca.covariance(halves), fastpca.covariance(halves[:9]), fastpca.correlation(singles),
                model.transform(halves), model.transform(halves[0]), model.score_samples(halves),
                fastpca.batch_pca(halves.reshape(-1, 20, 4)).components,
            ]
        found = []
        for on, threads in (True, 3), (True, 1), (False, 3), (False, 1):
            flush(on)
            fastpca.set_num_threads(threads)
            found.append(b"".join(part.tobytes() for part in results()))
            assert (tiny * 2 > 0) != on
        print(len(set(found)), np.allclose(results()[0], expected, rtol=1e-5, atol=1e-15))
    """
    assert run_python(code) == "1 True"


def blas(name, threads, layer="pthreads"):
    return SimpleNamespace(internal_api=name, num_threads=threads, threading_layer=layer)


@pytest.mark.parametrize(
    ("libraries", "environment", "expected"),
    [
        ([blas("openblas", 8), blas("openblas", 1, "disabled")], {}, 8),
        ([blas("openblas", 2), blas("mkl", 1, "sequential")], {}, 2),
        ([blas("openblas", 1)], {"mkl": 1}, 1),
        ([blas("openblas", 8), blas("mkl", 1, "intel")], {"mkl": 1}, 8),
    ],
)
def test_which_blas_threads_are_a_limit(monkeypatch, libraries, environment, expected):
    found = SimpleNamespace(select=lambda user_api: SimpleNamespace(lib_controllers=libraries))
    monkeypatch.setitem(sys.modules, "threadpoolctl", SimpleNamespace(ThreadpoolController=lambda: found))
    monkeypatch.setattr(thread_limits, "_blas", None)
    monkeypatch.setattr(thread_limits, "_BLAS_THREADS", environment)
    monkeypatch.setattr(thread_limits, "visible_cpus", lambda: 8)
    fastpca.set_num_threads(8)
    assert fastpca.get_num_threads() == expected


@pytest.fixture
def container(tmp_path, monkeypatch):
    def enter(groups, files):
        for name, text in (files | {"own": groups}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        platform.cpu_quota.cache_clear()
        platform._memory_size.cache_clear()

    monkeypatch.setattr(platform, "_OWN_CGROUPS", str(tmp_path / "own"))
    monkeypatch.setattr(platform, "_CGROUP_ROOT", str(tmp_path))
    monkeypatch.setattr(thread_limits, "visible_cpus", lambda: 64)
    monkeypatch.setattr(thread_limits, "_OPENMP_THREADS", None)
    monkeypatch.setattr(thread_limits, "_blas", [])
    monkeypatch.delenv("FASTPCA_NUM_THREADS", raising=False)
    yield enter
    enter("", {})


CONTAINERS = {
    "version 2": ("0::/", {"cpu.max": "250000 100000", "memory.max": "100000000"}),
    "a parent's limit": (
        "0::/pod/job",
        {"pod/job/cpu.max": "max 100000", "pod/cpu.max": "3000 1000", "cpu.max": "9000 1000"}
        | {"pod/job/memory.max": "max", "pod/memory.max": "100000000"},
    ),
    "version 1": (
        "4:memory:/docker/a\n3:cpuset:/\n2:cpu,cpuacct:/docker/a\n0::/",
        {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100", "memory/memory.limit_in_bytes": "100000000"},
    ),
}


@pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
@pytest.mark.parametrize(("groups", "files"), CONTAINERS.values(), ids=CONTAINERS)
def test_the_limits_of_a_container(container, groups, files):
    container(groups, files)
    assert fastpca.get_num_threads() == 3
    with pytest.raises(MemoryError, match=r"may use 0\.1 GB"):
        fastpca.covariance(np.ones((3, 5000)))


def test_a_container_without_limits(container):
    container("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"})
    assert fastpca.get_num_threads() == 64
