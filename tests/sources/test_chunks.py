"""A pass reads each stored chunk once, and every block is checked against its declared shape."""

import dask
import dask.array as da
import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fastpca
from fastpca import PCA, Moments
from oracle import assert_model, by_svd, with_spectrum

WIDE = with_spectrum(np.geomspace(5, 0.1, 11), 12, 300) + 50
TALL = WIDE.T[:, :11].copy()


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    for constant in ("base.COPIED_ELEMENTS", "base.ONE_BLOCK", "disk.COPIED_ELEMENTS"):
        monkeypatch.setattr(f"fastpca._sources.{constant}", 120)
    monkeypatch.setattr("fastpca._sources.disk._HELD_ELEMENTS", 480)
    with dask.config.set(scheduler="sync"):
        yield


class Stored:
    """Counts how often each chunk is read. Like Zarr, it has no `chunks` if they differ in size."""

    def __init__(self, array, chunks):
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        self.sizes = da.from_array(array, chunks).chunks
        self.reads = np.zeros(tuple(map(len, self.sizes)), int)

    @property
    def chunks(self):
        raise NotImplementedError

    @property
    def read_chunk_sizes(self):
        return self.sizes

    def __getitem__(self, index):
        owners = (np.repeat(np.arange(len(sizes)), sizes)[part] for sizes, part in zip(self.sizes, index))
        self.reads[np.ix_(*map(np.unique, owners))] += 1
        return self.array[index]


def through_dask(stored):
    return da.from_array(stored, stored.sizes, name=False, meta=stored.array[:0, :0])


class Plain(Stored):
    chunks = None


LAYOUTS = [(1, -1), (5, -1), (-1, 7), (-1, 1), (5, 70), (-1, -1), ((1, 8, 3), (100, 1, 199))]


@pytest.mark.parametrize("chunks", LAYOUTS, ids=str)
@pytest.mark.parametrize("wrap", [lambda stored: stored, through_dask], ids=["disk", "dask"])
def test_a_wide_table_is_read_once_a_pass(chunks, wrap):
    stored = (Plain if wrap is through_dask else Stored)(WIDE, chunks)
    model = PCA().fit(wrap(stored))
    assert model.solver_ == "gram"
    assert_model(model, by_svd(WIDE))
    assert stored.reads.max() <= 3  # for the means, the Gram matrix and the axes


@pytest.mark.parametrize("chunks", [(7, -1), (-1, 1), (-1, 4), (130, 3), ((100, 1, 199), (1, 10))], ids=str)
def test_a_tall_table_is_read_once_a_pass(chunks):
    stored = Stored(TALL, chunks)
    assert_allclose(fastpca.covariance(stored), np.cov(TALL.T), atol=1e-13)
    assert (stored.reads == 1).all()
    model = PCA(3).fit(TALL)
    assert_allclose(model.transform(stored), model.transform(TALL), atol=1e-13)
    assert (stored.reads == 2).all()


def test_without_room_for_a_temporary_file_chunks_are_read_again(monkeypatch):
    monkeypatch.setattr("fastpca._sources.disk._has_room", lambda size: False)
    assert_model(PCA().fit(Stored(WIDE, (1, -1))), by_svd(WIDE))


@pytest.mark.parametrize("chunks", LAYOUTS, ids=str)
@pytest.mark.parametrize("chunked", [Stored, da.from_array], ids=["disk", "dask"])
def test_weights_and_bad_values_in_any_chunks(chunks, chunked):
    weights = np.arange(12) % 3
    rows = np.ma.masked_invalid(
        np.where(weights[:, None] > 0, with_spectrum(np.geomspace(1, 1e-9, 11), 12, 300), np.nan)
    )
    model = PCA(7, solver="gram").fit(chunked(rows, chunks), sample_weight=weights)
    assert_model(model, by_svd(rows.data, weights))
    for bad, found in ((np.ma.masked, "masked"), (np.inf, "infinity")):
        rows[10, 234] = bad
        with pytest.raises(ValueError, match=f"{found}.* row 10, column 234"):
            model.fit(chunked(rows, chunks), sample_weight=weights)


CHANGES = {
    "narrower": lambda block: block[:, :-1],
    "empty": lambda block: block[:, :0],
    "wider": lambda block: np.c_[block, block],
    "shorter": lambda block: block[1:],
    "longer": lambda block: np.r_[block, block],
    "flat": lambda block: block[:, 0],
    "deep": lambda block: block[..., None],
    "sparse": lambda block: sparse.csr_array(block[:, :-1]),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_blocks_unlike_their_declared_shape(change):
    class Lying(Stored):
        def __getitem__(self, index):
            return change(self.array[index])

    model = PCA(2).fit(TALL)
    calls = (
        PCA().fit,
        PCA(solver="gram").fit,
        Moments().update,
        fastpca.covariance,
        model.transform,
        model.score_samples,
    )
    lazy = (da.from_array(TALL, chunks).map_blocks(change, meta=TALL[:0]) for chunks in ((100, -1), (100, 4)))
    for table in (Lying(TALL, (100, 4)), *lazy):
        for call in calls:
            with pytest.raises(ValueError, match="a block of X has shape .* declared"):
                np.asarray(call(table))


def test_a_gathered_array_is_checked_too():
    wider = da.from_array(TALL, (100, -1)).map_blocks(CHANGES["wider"], meta=TALL[:0])
    for call in (fastpca.batch_pca, lambda table: fastpca.rolling_pca(table, window=9)):
        with pytest.raises(ValueError, match="declared"):
            call(wider)


def test_cells_that_are_arrays_are_refused(tmp_path):
    with h5py.File(tmp_path / "X.h5", "w") as file:
        with pytest.raises(ValueError, match="array in each cell"):
            PCA().fit(file.create_dataset("X", (20, 3), np.dtype(("f8", 2))))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["csr", "csc"])
def test_a_sparse_matrix_on_disk(tmp_path, form):
    anndata = pytest.importorskip("anndata")
    matrix = sparse.random(90, 120, 0.1, form, random_state=0)
    anndata.AnnData(matrix).write_h5ad(tmp_path / "X.h5ad")
    cells, weights = anndata.read_h5ad(tmp_path / "X.h5ad", backed="r"), np.arange(90) % 3
    for solver in ("covariance", "gram", "krylov", "svd"):
        model = PCA(3, solver=solver).fit(cells.X, sample_weight=weights)
        assert_model(model, by_svd(matrix.toarray(), weights))
    assert_allclose(model.transform(cells.X), model.transform(matrix), atol=1e-13)
    with pytest.raises(TypeError, match=r"AnnData; pass its matrix \.X"):
        model.fit(cells)
    cells.file.close()
