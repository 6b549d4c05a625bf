"""Memory maps, HDF5 and Zarr are read and written a block at a time."""

import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import fastpca
from allocations import peak_memory
from fastpca import PCA, Moments
from oracle import SOLVERS, assert_model, by_svd, with_spectrum

X = with_spectrum(np.geomspace(5, 0.1, 8), 300) + np.arange(8)
LONG = np.tile(X.astype("f4"), (1000, 1))  # three blocks


@pytest.fixture(params=["memmap", "h5py", "h5py in chunks", "zarr"])
def store(request, tmp_path):
    """Puts an array on disk."""
    with h5py.File(tmp_path / "arrays.h5", "w") as file:

        def put(array, name="X", mode="r"):
            chunks = (len(array) // 40 + 1, array.shape[1] // 2 + 1)
            if request.param == "zarr":
                return zarr.array(array, chunks=chunks, store=str(tmp_path / name))
            if request.param == "memmap":
                np.save(tmp_path / f"{name}.npy", array)
                return np.load(tmp_path / f"{name}.npy", mmap_mode=mode)
            return file.create_dataset(name, data=array, chunks=chunks if "chunks" in request.param else None)

        yield put


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2"])
def test_every_call_reads_from_disk(store, dtype):
    rows = (X * 10).astype(dtype)
    table, model, reference = store(rows), PCA(3).fit(rows), by_svd(rows)
    assert_model(PCA().fit(table), reference)
    assert_model(PCA().partial_fit(table), reference, one_pass=True)
    assert_allclose(fastpca.covariance(table), reference.covariance, atol=1e-3)
    for method in (model.transform, model.reconstruction_error, model.hotelling_t2, model.score_samples):
        assert_array_equal(method(table), method(rows), strict=True)


def test_every_solver_with_weights(store):
    weights = np.arange(40) % 3
    rows = np.where(weights[:, None] > 0, with_spectrum(np.geomspace(1, 1e-8, 39), 40, 60), np.nan)
    table = store(rows)
    for solver in SOLVERS:
        assert_model(PCA(20, solver=solver).fit(table, sample_weight=weights), by_svd(rows, weights))


def test_from_disk_to_disk_in_several_blocks(store):
    table, scores = store(LONG), store(np.zeros((len(LONG), 8)), "scores", "r+")
    rebuilt, model = store(np.zeros_like(LONG), "rebuilt", "r+"), PCA()
    assert model.fit_transform(table, out=scores) is scores
    assert_allclose(model.explained_variance_, by_svd(LONG[:300], np.full(300, 1000)).variances, rtol=1e-4)
    assert np.abs(scores[:] - model.transform(LONG)).max() < 1e-5
    assert model.inverse_transform(scores, out=rebuilt) is rebuilt
    assert np.abs(rebuilt[:] - LONG).max() < 1e-4


def test_a_bad_value_is_located_in_the_whole_table(store):
    rows = LONG.copy()
    rows[250_123, 5] = np.nan
    table = store(rows)
    for call in (PCA().fit, Moments().update, PCA().fit(X).transform):
        with pytest.raises(ValueError, match="NaN .* row 250123, column 5"):
            call(table)


def test_an_unsuitable_out_is_left_alone(store):
    model, table = PCA().fit(X), store(X, mode="r+")
    for out, error, message in [
        (store(np.ones((299, 8)), "short", "r+"), ValueError, "shape"),
        (store(np.ones((300, 8), int), "integers", "r+"), TypeError, "floats"),
        (table, ValueError, "overlaps"),
    ]:
        before = np.array(out)
        with pytest.raises(error, match=message):
            model.transform(table, out=out)
        assert_array_equal(out[:], before)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_memory_does_not_grow_with_a_memory_map(tmp_path, dtype):
    def peaks(n):
        table = np.lib.format.open_memmap(tmp_path / f"{n}.npy", "w+", dtype, (n, 8))
        table.reshape(-1, 300, 8)[:] = X.astype(dtype)
        table = np.load(tmp_path / f"{n}.npy", mmap_mode="r")
        out, model = np.memmap(tmp_path / f"{n}.out", dtype, "w+", shape=(n, 2)), PCA(2)
        return np.array([peak_memory(lambda: model.fit(table)), peak_memory(lambda: model.transform(table, out=out))])

    assert (peaks(2_400_000) < peaks(600_000) + 500_000).all()  # a byte for each row would be 1.8 MB more


def test_memory_does_not_grow_with_an_hdf5_file(tmp_path):
    def peak(n):
        with h5py.File(tmp_path / f"{n}.h5", "w") as file:
            table, out = file.create_dataset("X", (n, 8), "f4"), file.create_dataset("Z", (n, 2), "f4")
            table[:300] = X
            return peak_memory(lambda: PCA(2).fit_transform(table, out=out))

    assert peak(2_400_000) < peak(600_000) + 500_000


def test_chunks_listed_one_by_one():
    class Labelled:  # as xarray gives them for an array that Dask backs
        shape, dtype, chunks = X.shape, X.dtype, ((100, 200), (8,))

        def __getitem__(self, index):
            return X[index]

    assert_model(PCA().fit(Labelled()), by_svd(X))


def test_progress_draws_a_bar_and_changes_nothing(store, capsys):
    table = store(X)
    quiet = PCA().fit_transform(table)
    assert capsys.readouterr() == ("", "")
    assert_array_equal(PCA().fit_transform(table, progress=True), quiet)
    assert capsys.readouterr().err.count("300/300") >= 2


def test_progress_names_its_extra(run_python):
    code = """
        import sys, fastpca
        sys.modules["tqdm"] = None
        try:
            fastpca.PCA().fit([[1, 2], [3, 5]], progress=True)
        except ImportError as error:
            print(error)
    """
    assert "fastpca[progress]" in run_python(code)
