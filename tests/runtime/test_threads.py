"""Living in other people's processes: thread counts, concurrent calls, fork, Ctrl-C and import."""

import os
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal
from scipy import sparse

import fastpca
from fastpca import PCA
from fastpca._runtime.platform import cpu_quota, visible_cpus
from routes import both_precisions

UNSET = dict.fromkeys(["FASTPCA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"])
CPUS = min(visible_cpus(), cpu_quota() or 1024)


def fit_and_use(X, k, solver="auto", weights=None):
    model = PCA(k, solver=solver).fit(X, sample_weight=weights)
    scores = model.transform(X)
    return model.components_, model.explained_variance_, scores, model.inverse_transform(scores), model.score_samples(X)


# Each takes a table of 12000 x 60, which is enough for several tasks.
CALLS = {
    "covariance": lambda X: [fastpca.covariance(X), fastpca.covariance(X.reshape(-1, 600))],
    "tall": lambda X: fit_and_use(X, 10, weights=np.arange(12000) % 3),
    "refined": lambda X: fit_and_use(np.c_[X, X[:, :3] + 1e-6 * X[::-1, :3]], None),
    "gram": lambda X: fit_and_use(X.T, 10, "gram"),
    "krylov": lambda X: fit_and_use(X, 3, "krylov"),
    "svd": lambda X: fit_and_use(X, 3, "svd"),
    "sparse": lambda X: fit_and_use(sparse.csr_array(X * (X > 5 + X.std(axis=0))), 3, "krylov"),
    "sparse covariance": lambda X: [fastpca.covariance(sparse.csr_array(X * (X > 5 + X.std(axis=0))))],
    "stack": lambda X: [*fastpca.batch_pca(X.reshape(-1, 20, 3)), *fastpca.batch_pca(X.reshape(-1, 50, 20))],
    "eigh": lambda X: fastpca.eigh(X.reshape(-1, 4, 4), UPLO="L"),
    "large eigh": lambda X: fastpca.eigh(X.reshape(-1, 600)[:600], UPLO="L"),
    "short": lambda X: fit_and_use(X[:1000], 10),
    "local": lambda X: fastpca.local_pca(X[:, :3], np.arange(240_000).reshape(-1, 12) % 11_999),
    "windows": lambda X: [*fastpca.rolling_pca(X[:, :4], window=50), *fastpca.rolling_pca(X[:, :4], halflife=50)],
}


def table(dtype=np.float64):
    return (np.random.default_rng(0).standard_normal((12000, 60)) / np.arange(1, 61) + 5).astype(dtype)


def assert_same_bits(found, expected):
    assert [part.tobytes() == other.tobytes() for part, other in zip(found, expected, strict=True)] == [True] * len(
        found
    )


@both_precisions
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_same_bits_at_any_thread_count(call, dtype):
    X = table(dtype)
    fastpca.set_num_threads(1)
    expected = call(X)
    for count in 2, 5:
        fastpca.set_num_threads(count)
        assert_same_bits(call(X), expected)


def test_calls_from_many_threads_at_once():
    X, calls = table(), [call for name, call in CALLS.items() if name != "svd"]
    expected = [call(X) for call in calls]
    with ThreadPoolExecutor(8) as pool:
        for found, alone in zip(pool.map(lambda call: call(X), calls * 2), expected * 2, strict=True):
            assert_same_bits(found, alone)


def test_many_threads_read_one_unsolved_model():
    X = table()
    model, expected = PCA(5).partial_fit(X), PCA(5).partial_fit(X).transform(X)
    with ThreadPoolExecutor(8) as pool:
        for scores in pool.map(model.transform, [X] * 16):
            assert_array_equal(scores, expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_gives_the_same_answer(run_python):
    code = """
        import multiprocessing, os, sys, numpy as np, fastpca
        fastpca.set_num_threads(2)
        X = np.random.default_rng(0).standard_normal((20000, 60))
        def threads():
            return len(os.listdir("/proc/self/task")) if sys.platform == "linux" else None
        def fit():
            before = threads()
            return fastpca.PCA().fit(X).components_.tobytes(), before is None or threads() > before
        expected = fit()
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(fit).get(120) == expected, expected[1])
    """
    assert run_python(code) == "True True"


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_call_and_leaves_the_model(threads, run_python):
    """Each call would take hours."""
    code = f"""
        import _thread, signal, threading, numpy as np, fastpca
        fastpca.set_num_threads({threads})
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X = np.random.default_rng(0).standard_normal((100, 50))
        endless, model = np.broadcast_to(X[0], (10**11, 50)), fastpca.PCA().fit(X)
        before = model.transform(X)
        stack = np.broadcast_to(X[0, :2], (10**6, 10**6, 2))
        for call in model.fit, model.partial_fit, fastpca.covariance, fastpca.batch_pca:
            try:
                threading.Timer(0.05, _thread.interrupt_main).start()
                call(stack if call is fastpca.batch_pca else endless)
            except KeyboardInterrupt:
                print(model.n_samples_ == 100 and np.array_equal(model.transform(X), before))
    """
    assert run_python(code).split() == ["True"] * 4


def test_a_call_at_interpreter_exit(run_python):
    code = """
        import atexit, numpy as np, fastpca
        fastpca.set_num_threads(2)
        atexit.register(lambda: print(fastpca.PCA().fit(np.eye(20000, 60)).rank_))
    """
    assert run_python(code) == "60"


def test_exit_while_daemon_threads_compute(run_python):
    code = """
        import threading, time, numpy as np, fastpca
        fastpca.set_num_threads(4)
        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.2)
        slow = SlowExit()
        stack = np.broadcast_to(np.random.default_rng(0).standard_normal(2), (10**5, 10**6, 2))
        for _ in range(2):
            threading.Thread(target=fastpca.batch_pca, args=(stack,), daemon=True).start()
        time.sleep(0.1)
        print("done")
    """
    assert run_python(code) == "done"


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free-threaded Python")
def test_the_gil_stays_off(run_python):
    assert run_python("import sys, fastpca, fastpca.cython_api; print(sys._is_gil_enabled())") == "False"


def test_import_has_no_side_effects(run_python):
    code = """
        import os, sys, threading, warnings, numpy as np
        def state():
            tasks = os.listdir("/proc/self/task") if sys.platform == "linux" else threading.enumerate()
            return len(tasks), dict(os.environ), np.geterr(), list(warnings.filters), np.float32(1e-40) * 2 > 0
        before = state()
        import fastpca
        print(state() == before, sorted({"scipy", "pandas", "sklearn", "threadpoolctl"} & set(sys.modules)))
    """
    assert run_python(code) == "True []"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, CPUS),
        ({"OMP_NUM_THREADS": "3,1"}, 3),
        ({"OMP_NUM_THREADS": "many"}, CPUS),
        ({"OMP_NUM_THREADS": "3", "FASTPCA_NUM_THREADS": "5"}, 5),
        ({"OPENBLAS_NUM_THREADS": "1"}, CPUS),
    ],
)
def test_thread_count_from_the_environment(variables, expected, run_python):
    assert run_python("import fastpca, threadpoolctl; print(fastpca.get_num_threads())", **UNSET | variables) == str(
        expected
    )


def test_set_num_threads(monkeypatch):
    monkeypatch.setenv("FASTPCA_NUM_THREADS", "3")
    fastpca.set_num_threads(7)
    for wrong, error in (0, ValueError), (10**6, ValueError), (1.5, TypeError):
        with pytest.raises(error, match="threads"):
            fastpca.set_num_threads(wrong)
    assert fastpca.get_num_threads() == 7
    fastpca.set_num_threads(None)
    assert fastpca.get_num_threads() == 3
    monkeypatch.setenv("FASTPCA_NUM_THREADS", "lots")
    with pytest.raises(ValueError, match="FASTPCA_NUM_THREADS"):
        fastpca.get_num_threads()


def test_threadpoolctl_limits_apply():
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
    if max((library["num_threads"] for library in libraries), default=1) == 1:
        pytest.skip("BLAS has one thread already, so a limit cannot be seen")
    fastpca.set_num_threads(4)
    with threadpoolctl.threadpool_limits(1):
        assert fastpca.get_num_threads() == 1
    assert fastpca.get_num_threads() == 4


def test_joblib_workers_share_the_cpus(run_python):
    code = """
        import fastpca, joblib
        print(*joblib.Parallel(2)(joblib.delayed(fastpca.get_num_threads)() for _ in range(2)))
    """
    assert run_python(code, **UNSET).split() == [str(max(joblib.cpu_count() // 2, 1))] * 2
