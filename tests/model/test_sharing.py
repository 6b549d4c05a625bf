"""A model stays whole when threads share it, when Ctrl-C arrives, and when its arrays are written to."""

import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpca import PCA, Moments, sklearn
from oracle import with_spectrum

X = with_spectrum(np.geomspace(5, 0.1, 12), 600) + np.arange(12)


def at_once(jobs):
    """Run the jobs in threads that start together."""
    barrier = threading.Barrier(len(jobs))
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(lambda job: (barrier.wait(), job())[1], jobs))


@pytest.mark.parametrize("kind", [PCA, sklearn.PCA])
@pytest.mark.parametrize("rows", [75, 12_000])
def test_every_batch_is_counted(rng, kind, rows):
    batches = rng.standard_normal((8, rows, 12)) + np.arange(8)[:, None, None]
    expected = np.linalg.eigvalsh(np.cov(batches.reshape(-1, 12).T))[::-1]
    for _ in range(4):
        model = kind()

        def add_and_read(batch, model=model):
            assert model.partial_fit(batch).n_samples_ % rows == 0

        at_once([lambda batch=batch: add_and_read(batch) for batch in batches])
        assert model.n_samples_ == 8 * rows
        assert_allclose(model.explained_variance_, expected, rtol=1e-9)


def test_first_batches_with_columns_in_different_orders(rng):
    table, moments = pd.DataFrame(rng.standard_normal((80_000, 4)) * [1, 2, 3, 4], columns=list("abcd")), Moments()
    parts = [table[i::4].iloc[:, np.roll(range(4), i)] for i in range(4)]
    at_once([lambda part=part: moments.update(part) for part in parts])
    names = PCA().fit_moments(moments).feature_names_in_
    assert_allclose(moments.covariance(), table[names].cov(), atol=1e-10)


def test_merges_both_ways_do_not_deadlock():
    a, b = Moments().update(X), Moments().update(X)
    at_once([lambda: [a.merge(b) for _ in range(20)], lambda: [b.merge(a) for _ in range(20)]])
    assert_allclose(a.covariance(0), np.cov(X.T, ddof=0), atol=1e-10)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
@pytest.mark.parametrize("weights", [None, np.ones(4)])
@pytest.mark.parametrize("halflife", [None, 1e15])
def test_an_interrupted_batch_is_wholly_in_or_out(rng, weights, halflife):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for delay in rng.uniform(1e-5, 2e-4, 150):
            model = PCA().fit_moments(Moments(halflife=halflife).update(np.zeros((4, 30))))
            ones = np.ones((4, 30))
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, delay)
                while True:
                    model.partial_fit(ones, sample_weight=weights)
            before = model.n_samples_
            assert model.mean_[0] == pytest.approx(1 - 4 / before, rel=1e-9)
            assert model.partial_fit(ones).n_samples_ == before + 4
    finally:
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_is_not_blocked_by_a_thread_of_its_parent():
    moments, holding, done = Moments().update(X), threading.Event(), threading.Event()

    def hold():
        with moments._stream.lock:
            holding.set()
            done.wait()

    threading.Thread(target=hold).start()
    holding.wait()
    child = os.fork()
    if not child:
        signal.alarm(10)
        os._exit(moments.update(X).count != 1200)
    done.set()
    assert os.waitpid(child, 0)[1] == 0


ARRAYS = "components_ explained_variance_ explained_variance_ratio_ singular_values_ loadings_ mean_ scale_".split()


@pytest.mark.parametrize("name", ARRAYS)
@pytest.mark.parametrize("standardize", [False, True])
def test_a_fitted_array_cannot_be_changed(name, standardize):
    fitted = PCA(3, standardize=standardize).fit(X)
    for model in fitted, pickle.loads(pickle.dumps(fitted)):
        before = getattr(model, name).copy()
        with pytest.raises(ValueError, match="read-only"):
            getattr(model, name)[0] *= -1
        model.summary().variance[:] = model.summary().share[:] = 0
        assert_array_equal(getattr(model, name), before)


def test_a_fit_of_float32_rows_goes_on(rng):
    rows = (rng.standard_normal((9000, 160)) * np.geomspace(1, 0.02, 160)).astype("f4") @ np.linalg.qr(
        rng.standard_normal((160, 160))
    )[0].astype("f4")
    model = PCA(16, solver="covariance").fit(rows[:8000]).partial_fit(rows[8000:])
    expected = np.linalg.eigvalsh(np.cov(rows.T))[::-1]
    assert_allclose(model.explained_variance_, expected[:16], rtol=1e-5)


def test_many_threads_first_read_an_unpickled_model():
    """Its variances are worked out on the first read, which without the GIL several threads make at once."""
    model = PCA(3).fit(X)
    for _ in range(30):
        twin = pickle.loads(pickle.dumps(model))
        for variances in at_once([lambda twin=twin: twin.explained_variance_] * 4):
            assert_array_equal(variances, model.explained_variance_)
