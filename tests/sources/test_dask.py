"""Dask arrays, under the local schedulers and on a cluster of worker processes."""

import os
import signal
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastpca
from fastpca import PCA, Moments
from oracle import assert_model, by_svd, with_spectrum
from routes import C_VARIANCES, C, both_precisions

X = with_spectrum(np.geomspace(5, 0.1, 6), 400) + np.arange(6) * 100
WEIGHTS = np.arange(400) % 4 / 2
COLLINEAR = with_spectrum(np.geomspace(1, 1e-9, 6), 400)


@pytest.fixture(autouse=True)
def _serial():
    with dask.config.set(scheduler="sync"):
        yield


def unknown(array, axis=0):
    """The same array, with chunks of sizes that Dask cannot know."""
    keep = da.ones(array.shape[axis], chunks=array.chunks[axis : axis + 1], dtype=bool)
    return array[:, keep] if axis else array[keep]


def counting(rows, reads, size=100):
    def read(chunk):
        reads.append(len(chunk))
        return chunk

    return da.from_array(rows, (size, -1)).map_blocks(read, meta=rows[:0], name=f"read-{id(reads)}")


LAYOUTS = {
    "one chunk": lambda rows: da.from_array(rows, -1),
    "many": lambda rows: da.from_array(rows, (23, -1)),
    "empty and single rows": lambda rows: da.from_array(rows, ((0, 1, 0, 150, 1, 248, 0), -1)),
    "columns": lambda rows: da.from_array(rows, (150, 4)),
    "unknown rows": lambda rows: unknown(da.from_array(rows, (150, 4))),
    "unknown columns": lambda rows: unknown(da.from_array(rows, (150, 4)), 1),
}
every_layout = pytest.mark.parametrize("chunked", LAYOUTS.values(), ids=LAYOUTS)


@every_layout
@both_precisions
def test_any_chunks(chunked, dtype):
    rows = X.astype(dtype)
    array, reference = chunked(rows), by_svd(rows)
    model = PCA().fit(array)
    assert_model(model, reference)
    assert (model.n_samples_, model.components_.dtype) == (400, dtype)
    assert_allclose(fastpca.covariance(array), reference.covariance, atol=100 * np.finfo(dtype).eps)
    assert_allclose(fastpca.correlation(array), np.corrcoef(rows.T), atol=100 * np.finfo(dtype).eps)
    assert_allclose(model.transform(array).compute(), model.transform(rows), atol=100 * np.finfo(dtype).eps)
    assert repr(array.chunks) == repr(chunked(rows).chunks)


@every_layout
@pytest.mark.parametrize(
    "convert",
    [np.asarray, lambda weights: da.from_array(weights, 70), lambda weights: unknown(da.from_array(weights, 70))],
    ids=["numpy", "dask", "unknown"],
)
def test_weights_hold_through_a_second_pass(chunked, convert):
    rows = np.where(WEIGHTS[:, None] > 0, COLLINEAR, np.nan)
    model = PCA().fit(chunked(rows), sample_weight=convert(WEIGHTS))
    assert_model(model, by_svd(rows, WEIGHTS))
    assert model.n_samples_ == WEIGHTS.sum()


def test_one_weight_for_all_rows():
    assert_model(PCA().fit(unknown(da.from_array(X, 150)), sample_weight=3), by_svd(X, np.full(400, 3)))


@pytest.mark.parametrize("solver", ["auto", "covariance", "krylov", "svd"])
@pytest.mark.parametrize("layout", ["empty and single rows", "unknown rows"])
def test_solvers(solver, layout):
    rows = with_spectrum(1 / np.arange(1, 61), 400) + 1e6
    model = PCA(3, solver=solver, standardize=True).fit(LAYOUTS[layout](rows), sample_weight=WEIGHTS)
    assert_model(model, by_svd(rows, WEIGHTS, standardize=True))


def test_a_wide_table_needs_no_covariance_matrix(rng):
    rows = rng.standard_normal((12, 40_000))
    assert_model(PCA().fit(da.from_array(rows, (5, 15_000))), by_svd(rows))


def test_column_chunks_are_not_joined_past_the_chunk_size():
    with dask.config.set({"array.chunk-size": 5000}):
        scores = PCA().fit_transform(da.from_array(X, (-1, 1)))
    assert max(scores.chunks[0]) * 6 * 8 <= 5000
    assert_allclose(scores.compute(), PCA().fit_transform(X), atol=1e-10)


def test_chunks_of_other_kinds():
    assert_allclose(PCA().fit(da.from_array(C.astype("i8") + 2**62, 7)).explained_variance_, C_VARIANCES)
    assert_model(PCA().fit(da.from_array(X, (150, -1)).map_blocks(sparse.csr_array)), by_svd(X))
    assert_allclose(PCA().fit_covariance(da.from_array(np.cov(C.T), 1)).explained_variance_, C_VARIANCES)


@pytest.mark.parametrize(("rows", "passes"), [(X, 1), (COLLINEAR, 2)])
def test_the_data_is_read_no_more_than_needed(rows, passes):
    reads = []
    array = unknown(counting(rows, reads))
    weights = da.ones_like(array[:, 0])
    PCA().fit(array, sample_weight=weights)
    assert sum(reads) == 400 * passes
    reads.clear()
    assert Moments().update(array, sample_weight=weights).count == 400
    assert sum(reads) == 400 * passes  # A stream reads the batch again on which a scatter stops being enough.


def test_streams_take_dask_batches():
    model = PCA().partial_fit(X[:100]).partial_fit(unknown(da.from_array(X[100:], 70)))
    assert_model(model.partial_fit(da.from_array(X)[:0]), by_svd(X), one_pass=True)
    with pytest.raises(TypeError, match="halflife"):
        Moments(halflife=3).update(da.from_array(X))


@both_precisions
@pytest.mark.parametrize("hide", [lambda array: array, unknown], ids=["known", "unknown"])
def test_results_for_each_row_are_lazy(dtype, hide):
    rows, reads = X.astype(dtype), []
    model, array = PCA(3, whiten=True).fit(rows), hide(counting(rows, reads))
    calls = [
        model.transform,
        model.reconstruction_error,
        model.hotelling_t2,
        model.score_samples,
        lambda table: model.inverse_transform(model.transform(table)),
        lambda table: fastpca.project(table, model.components_, model.mean_),
        lambda table: fastpca.reconstruct(table[:, :3], model.components_, model.mean_),
    ]
    results = [(call(array), call(rows)) for call in calls]
    assert not reads
    model.fit(np.eye(model.n_features_in_))
    for lazy, expected in results:
        assert (lazy.dtype, lazy.shape[1:]) == (dtype, expected.shape[1:])
        assert_allclose(lazy.compute(), expected, rtol=1e-5, atol=1e-5)


def test_bad_values_are_located():
    rows, weights, model = X.copy(), WEIGHTS.copy(), PCA().fit(X)
    rows[321, 5], weights[205] = np.nan, -1
    array = da.from_array(rows, (100, 4))
    with pytest.raises(ValueError, match="NaN .* at row 321, column 5"):
        model.fit(array)
    with pytest.raises(ValueError, match="NaN .* at row 321, column 5"):
        model.transform(array).compute()
    with pytest.raises(ValueError, match="at row 21, column 5 of chunk 3"):
        model.fit(unknown(array))
    with pytest.raises(ValueError, match="masked .* at row 321, column 5"):
        model.fit(da.ma.masked_invalid(array))
    with pytest.raises(ValueError, match="sample_weight has the value -1.0 at row 205"):
        model.fit(da.from_array(X, 100), sample_weight=weights)
    assert_model(model, by_svd(X))


def test_calls_that_gather_lose_no_row_of_a_long_chunk_of_unknown_size(rng):
    rows = rng.standard_normal((300_000, 2))
    result = fastpca.rolling_pca(unknown(da.from_array(rows, -1)), window=1000, step=1000)
    assert_allclose(result.mean, rows.reshape(300, 1000, 2).mean(axis=1), atol=1e-15)


def test_the_columns_of_a_dask_dataframe_are_matched_by_name():
    frame = dd.from_array(X, 100, columns=list("abcdef"))
    model = PCA(2).fit(frame)
    assert list(model.feature_names_in_) == list("abcdef")
    assert_allclose(model.transform(frame[list("fedcba")]), model.transform(X))


def test_a_gathered_stack_keeps_its_mask():
    stack = da.ma.masked_equal(da.from_array(X.reshape(4, 100, 6), 2), X[205, 3])
    with pytest.raises(ValueError, match=r"masked.*row 5, column 3 of item 2"):
        fastpca.batch_pca(stack)
    assert np.isnan(fastpca.batch_pca(stack, invalid="nan").mean[:, 0]).tolist() == [False, False, True, False]


def test_bad_arguments():
    array, model = da.from_array(X, 100), PCA(2).fit(X)
    for call, error, message in [
        (lambda: PCA().fit(array[:, 0]), ValueError, "2-D"),
        (lambda: PCA().fit(array * 1j), TypeError, "complex"),
        (lambda: PCA().fit(array[array[:, 0] > 1e9]), ValueError, "too few rows"),
        (lambda: PCA().fit(array, sample_weight=da.ones(399)), ValueError, "each of the 400 rows"),
        (lambda: PCA().fit(array, sample_weight=da.zeros(400)), ValueError, "zero for every row"),
        (lambda: PCA().fit(unknown(array), sample_weight=unknown(da.ones(396, chunks=99))), ValueError, "99 entries"),
        (lambda: model.transform(array[:, :5]), ValueError, "5 columns"),
        (lambda: model.transform(array, out=np.empty((400, 2))), TypeError, "lazy"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_progress(capsys):
    PCA().fit(da.from_array(X, 100), progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with (
        mock.patch.dict(os.environ),
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, silence_logs=50, **options) as workers,
    ):
        with Client(workers) as client:
            yield client


@pytest.fixture
def client(cluster, _serial):
    with dask.config.set(scheduler="distributed"):
        yield cluster


@pytest.mark.parametrize("solver", ["auto", "krylov", "svd"])
def test_a_cluster_gives_the_same_bits(client, solver):
    array = da.from_array(COLLINEAR, (50, 4))
    model = PCA(solver=solver).fit(array, sample_weight=WEIGHTS)
    assert_model(model, by_svd(COLLINEAR, WEIGHTS))
    assert_allclose(model.transform(array).compute(), model.transform(COLLINEAR), atol=1e-14)
    with dask.config.set(scheduler="sync"):
        assert_array_equal(PCA(solver=solver).fit(array, sample_weight=WEIGHTS).components_, model.components_)


def test_errors_and_progress_come_back_from_a_cluster(client, capsys):
    rows = X.copy()
    rows[321, 5] = np.inf
    with pytest.raises(ValueError, match="infinity at row 321, column 5"):
        PCA().fit(da.from_array(rows, 100))
    assert_model(PCA().fit(da.from_array(X, 100), progress=True), by_svd(X))
    assert "Completed" in capsys.readouterr().out


def test_a_model_can_be_sent_to_a_worker(client):
    model = PCA(3, standardize=True).fit(X)
    assert_array_equal(client.submit(model.transform, X).result(), model.transform(X))
    assert_array_equal(client.scatter(model).result().partial_fit(X).mean_, model.partial_fit(X).mean_)


def test_only_sums_leave_a_worker(client):
    def sent(dask_worker):
        return dask_worker.transfer_outgoing_bytes_total

    array = da.random.default_rng(0).standard_normal((400_000, 10), chunks=(50_000, 10))
    before = sum(client.run(sent).values())
    assert PCA(2).fit(array).n_samples_ == 400_000
    assert 0 < sum(client.run(sent).values()) - before < 20_000  # of 32 MB


def test_a_worker_is_killed_in_mid_fit(client, tmp_path):
    victim, tomb, tests = min(client.run(os.getpid).values()), tmp_path / "killed", os.getpid()

    def read(chunk):
        """The victim dies on its third chunk, and takes the sums of the first two with it."""
        if os.getpid() == victim != tests:
            with tomb.open("a") as file:
                file.write("x")
            if tomb.read_text() == "xxx":
                os.kill(victim, signal.SIGKILL)
        return chunk

    array = da.from_array(COLLINEAR, (10, -1))
    model = PCA().fit(array.map_blocks(read, meta=X[:0]))
    assert tomb.read_text() == "xxx"
    client.wait_for_workers(2, timeout=30)
    assert victim not in client.run(os.getpid).values()
    assert_model(model, by_svd(COLLINEAR))
    with dask.config.set(scheduler="sync"):
        assert_array_equal(model.components_, PCA().fit(array).components_)
