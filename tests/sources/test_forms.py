"""Tensors, columns of vectors, records, arrays of many axes, iterators and masks give what their arrays give."""

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.lib.recfunctions import unstructured_to_structured
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastpca
import fastpca.sklearn
from allocations import peak_memory
from fastpca import PCA, Moments
from fastpca._sources import as_source
from fastpca._sources.leading import boxes

X = np.random.default_rng(0).integers(-8, 8, (60, 4)) * np.array([4.0, 2, 1, 0.5])  # exact in any type of float
WEIGHTS = np.arange(60) % 3
GAP = np.arange(60) == 42  # a row of weight zero


def assert_reads_as(table, rows=X, dtype="f8"):
    close = {"rtol": 0, "atol": 3e-3 if dtype == "f4" else 1e-10}
    plain = PCA(2).fit(rows)
    for solver in ("auto", "gram", "krylov", "svd"):
        model = PCA(2, solver=solver).fit(table)
        assert model.components_.dtype == dtype
        assert_allclose(model.explained_variance_, plain.explained_variance_, **close)
    assert_allclose(fastpca.covariance(table, sample_weight=WEIGHTS), np.cov(rows.T, fweights=WEIGHTS), **close)
    assert_allclose(Moments().update(table).covariance(), np.cov(rows.T), **close)
    for method in ("transform", "reconstruction_error"):
        assert_allclose(getattr(plain, method)(table), getattr(plain, method)(rows), **close)
    assert_allclose(fastpca.project(table, plain.components_, plain.mean_), plain.transform(rows), **close)
    assert_allclose(fastpca.rolling_pca(table, window=60).mean[0], rows.mean(axis=0), **close)
    assert_allclose(fastpca.sklearn.PCA(2).fit_transform(table), plain.transform(rows), **close)


class Exporter:
    """Speaks DLPack and nothing else."""

    def __init__(self, array, device=1):
        self.array, self.code = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.code, 0


def test_any_dlpack_tensor():
    assert_reads_as(Exporter(np.asfortranarray(X)))
    with pytest.raises(TypeError, match="move it to the CPU"):
        PCA().fit(Exporter(X, device=2))


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16", "float8_e4m3fn"])
def test_torch_tensors(torch, dtype):
    tensor, result = torch.tensor(X).to(getattr(torch, dtype)), "f8" if dtype == "float64" else "f4"
    assert_reads_as(torch.nn.Parameter(tensor), dtype=result)
    assert_reads_as(tensor.T.contiguous().T, dtype=result)
    assert_allclose(fastpca.covariance(list(torch.nn.Parameter(tensor))), np.cov(X.T), atol=1e-3)
    weights = torch.tensor(WEIGHTS).to(tensor.dtype)
    assert_allclose(fastpca.covariance(X, sample_weight=weights), np.cov(X.T, fweights=WEIGHTS))


@pytest.mark.filterwarnings("ignore:Sparse")
def test_odd_torch_tensors(torch):
    tensor = torch.tensor(X)
    for table in (tensor.to_sparse(), tensor.to_sparse_csr(), tensor.to_sparse_csc(), tensor.to_sparse_bsr((2, 2))):
        assert_reads_as(table)
    assert_reads_as(tensor.bfloat16().to_sparse().requires_grad_(), dtype="f4")
    assert_reads_as(torch.complex(tensor, tensor).conj().imag, -X)
    with pytest.raises(TypeError, match="on meta; move it"):
        PCA().fit(tensor.to("meta"))


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16"])
@pytest.mark.parametrize("shape", [(60,), (5, 12)])
def test_out_may_be_a_tensor(torch, dtype, shape):
    model, rows = PCA(2).fit(X), X.reshape(*shape, 4)
    right = torch.tensor(model.transform(rows)).to(getattr(torch, dtype))
    for call in (model.transform, lambda rows, out: fastpca.project(rows, model.components_, model.mean_, out=out)):
        out = torch.zeros_like(right)
        assert call(rows, out=out) is out
        assert_allclose(out.double(), right.double(), rtol=1e-6)
    with pytest.raises(ValueError, match="detach"):
        model.transform(rows, out=out.requires_grad_())


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_the_types_of_ml_dtypes(dtype):
    table = X.astype(getattr(pytest.importorskip("ml_dtypes"), dtype))
    assert_reads_as(table, table.astype(np.float64), "f4")


def fixed(rows, mask=None):
    return pa.array(rows.tolist(), pa.list_(pa.from_numpy_dtype(rows.dtype), rows.shape[1]), mask=mask)


def plain(rows, mask=None):
    return fixed(rows, mask).cast(pa.large_list(pa.from_numpy_dtype(rows.dtype)))


def in_chunks(lists):
    return pa.chunked_array([lists[:7], lists[7:7], lists[7:]])


# Each makes a column from an Arrow array of lists.
SERIES = {
    "arrow": lambda lists: lists,
    "arrow-chunked": in_chunks,
    "polars": pl.from_arrow,
    "polars-chunked": lambda lists: pl.from_arrow(in_chunks(lists), rechunk=False),
    "pandas-arrays": lambda lists: lists.to_pandas(),
    "pandas-arrow": lambda lists: pd.Series(lists, dtype=pd.ArrowDtype(lists.type)),
    "numpy-objects": lambda lists: lists.to_pandas().to_numpy(),
}
FRAMES = {"arrow": lambda table: table, "polars": pl.from_arrow, "pandas": lambda table: table.to_pandas()}


@pytest.mark.parametrize("series", SERIES.values(), ids=SERIES)
@pytest.mark.parametrize(("lists", "dtype"), [(fixed, "f4"), (plain, "f8")])
def test_a_column_of_vectors(series, lists, dtype):
    assert_reads_as(series(lists(np.r_[X[:3], X].astype(dtype))[3:]), dtype=dtype)
    gapped = series(lists(X, GAP))
    assert_allclose(fastpca.covariance(gapped, sample_weight=WEIGHTS), np.cov(X.T, fweights=WEIGHTS))
    with pytest.raises(ValueError, match="missing value.* row 42, column 0"):
        PCA().fit(gapped)
    with pytest.raises(ValueError, match="ragged.* from 2 to 4"):
        PCA().fit(series(pa.array([*X.tolist(), [1.0, 2.0]])))


def test_any_arrow_stream():
    class Result:
        def __init__(self, held):
            self.held = held

        def __arrow_c_stream__(self, requested_schema=None):
            return self.held.__arrow_c_stream__()

    table = pa.table(list(X.T), list("abcd"))
    assert_reads_as(Result(table))
    assert_reads_as(Result(in_chunks(fixed(X))))
    assert PCA().fit(Result(table)).feature_names_in_.tolist() == list("abcd")


def test_other_columns_of_vectors():
    assert_reads_as(pd.Series(X.tolist()))
    assert_reads_as(pd.Series([X[0].astype("f4"), *X[1:]]))
    assert_reads_as(pa.FixedShapeTensorArray.from_numpy_ndarray(X))
    with pytest.raises(ValueError, match="row 1, column 0"):
        PCA().fit(pa.array([[1, 2], [None, 3], [4, 4]]))
    with pytest.raises(TypeError, match="must hold real numbers"):
        PCA().fit(pa.array([["a"], ["b"]]))


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_vectors_in_a_frame(frame):
    assert_reads_as(frame(pa.table({"v": fixed(X)})))
    table = pa.table({"a": X[:, 0].astype("i8"), "v": plain(X[:, 1:3].astype("f4")), "b": X[:, 3]})
    assert_reads_as(frame(table))
    model = PCA(2).fit(frame(table))
    assert model.feature_names_in_.tolist() == ["a", "v[0]", "v[1]", "b"]
    assert_allclose(model.transform(frame(table.select(["v", "b", "a"]))), model.transform(X))
    assert_allclose(fastpca.covariance(frame(table.set_column(0, "a", [X[:, 0].astype("i8") + 2**62]))), np.cov(X.T))
    with pytest.raises(ValueError, match=r"row 42, column 'v\[0\]'"):
        PCA().fit(frame(table.set_column(1, "v", [fixed(X[:, 1:3], GAP)])))


@pytest.mark.parametrize("types", [["f8"] * 4, ["i2", ">f8", "f4", "f4"]])
def test_records(types):
    records = unstructured_to_structured(X, np.dtype(list(zip("abcd", types))), casting="unsafe")
    assert_reads_as(records)
    model = PCA(2).fit(records.view(np.recarray))
    assert model.feature_names_in_.tolist() == list("abcd")
    for order in (list("dcba"), list("cadb")):
        assert_allclose(model.transform(records[order]), model.transform(X))
        assert_allclose(model.transform(records[order][5]), model.transform(X[5]))
    masked = np.ma.array(records)
    masked["c"][42] = np.ma.masked
    assert_allclose(fastpca.covariance(masked, sample_weight=WEIGHTS), np.cov(X.T, fweights=WEIGHTS))
    with pytest.raises(ValueError, match="row 42, column 'c'"):
        PCA().fit(masked)


def test_records_of_other_fields():
    records = np.zeros(60, [("mask", "f8"), ("v", "f8", 3)])
    records["mask"], records["v"] = X[:, 0], X[:, 1:]
    assert_reads_as(records)
    with pytest.raises(TypeError, match="column 'label' of X must hold real numbers"):
        PCA().fit(np.zeros(5, [("a", "f8"), ("label", "U3")]))


@pytest.mark.parametrize("shape", [(1,), (7,), (3, 4), (2, 1, 3, 2)])
def test_boxes_hold_each_range(shape):
    entries = np.arange(np.prod(shape)).reshape(shape)
    for start, stop in zip(*np.triu_indices(entries.size + 1)):
        assert [cell for box in boxes(shape, start, stop) for cell in entries[box].flat] == list(range(start, stop))


@pytest.fixture(params=["C", "Fortran", "cropped", "masked", "HDF5", "Dask"])
def cube(request, tmp_path):
    with h5py.File(tmp_path / "cubes.h5", "w") as file:
        yield {
            "C": np.array,
            "Fortran": np.asfortranarray,
            "cropped": lambda array: np.pad(array, 1)[(slice(1, -1),) * array.ndim],
            "masked": np.ma.array,
            "HDF5": lambda array: file.create_dataset(str(len(file)), data=array, chunks=True),
            "Dask": lambda array: da.from_array(array, 2),
        }[request.param]


def test_leading_axes_are_rows(cube):
    rows, weights = X.reshape(3, 4, 5, 4), WEIGHTS.reshape(3, 4, 5)
    model = PCA(2).fit(X, sample_weight=WEIGHTS)
    for solver in ("auto", "gram", "svd"):
        scores = PCA(2, solver=solver).fit_transform(cube(rows), sample_weight=weights)
        assert_allclose(scores, model.transform(rows), atol=1e-10)
    assert_allclose(Moments().update(cube(rows)).covariance(), np.cov(X.T))
    assert_allclose(model.hotelling_t2(cube(rows)), model.hotelling_t2(X).reshape(3, 4, 5))
    assert_allclose(fastpca.covariance(cube(rows))[2, 1], np.cov(rows[2, 1].T))
    with pytest.raises(ValueError, match=r"shape \(3, 4, 5\), not \(4, 3, 5\)"):
        model.fit(cube(rows), sample_weight=weights.reshape(4, 3, 5))
    with pytest.raises(ValueError, match=r"row 2, column 0 of item \(2, 0\)|row 42, column 0"):
        model.fit(cube(np.where(GAP[:, None], np.nan, X).reshape(rows.shape)))


@pytest.mark.parametrize("shape", [(2, 500_000), (1000, 1000), (40, 160, 160)])
def test_a_cropped_cube_is_not_copied(shape):
    whole = np.resize(X, (*shape, 4))
    cropped, model = whole[(slice(None), *[slice(1, None)] * (len(shape) - 1))], PCA()
    assert peak_memory(lambda: model.fit(cropped)) < whole.nbytes / 2
    assert_allclose(model.get_covariance(), np.cov(cropped.reshape(-1, 4).T))


class Loader:
    def __iter__(self):
        return iter([X[:10], X[10], X[:0], sparse.csr_array(X[11:30]), X[30:].reshape(3, 10, 4)])


def test_an_iterator_of_batches():
    for batches in (Loader, lambda: iter(Loader()), lambda: (row for row in X)):
        assert_allclose(PCA().fit(batches()).get_covariance(), np.cov(X.T))
        assert_allclose(PCA().fit(X).partial_fit(batches()).get_covariance(), np.cov(np.r_[X, X].T))
        faded = Moments(halflife=9).update(X).update(batches())
        assert_allclose(faded.covariance(), Moments(halflife=9).update(np.r_[X, X]).covariance())
    model = PCA().fit(iter(np.split(X, 4)), sample_weight=iter(np.split(WEIGHTS, 4)))
    assert_allclose(model.get_covariance(), np.cov(X.T, fweights=WEIGHTS))
    assert Moments().update(Loader(), sample_weight=2).update(iter([])).count == 120


def test_a_bad_iterator_changes_nothing():
    model = PCA().fit(X)
    for call, error, message in [
        (lambda: model.partial_fit(iter([X, X * np.nan])), ValueError, "row 0, column 0 of batch 1"),
        (lambda: model.partial_fit(iter([X[:, :3]])), ValueError, "3 columns"),
        (lambda: model.fit(iter([X, X[:, :3]])), ValueError, "3 columns"),
        (lambda: model.fit(iter([])), ValueError, "too few rows"),
        (lambda: model.fit(iter([X, X]), sample_weight=iter([WEIGHTS])), ValueError, "as many batches"),
        (lambda: model.fit(iter([X]), sample_weight=WEIGHTS), TypeError, "iterator of each batch's weights"),
        (lambda: model.fit_transform(iter([X])), TypeError, "twice"),
        (lambda: model.transform(iter([X])), TypeError, "iterator"),
        (lambda: PCA(solver="svd").fit(iter([X])), ValueError, "all the rows at once"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert model.n_samples_ == 60


@pytest.fixture(params=["numpy", "astropy", "netCDF", "dask"])
def masked(request, tmp_path):
    """X with its first cell of the row `GAP` masked."""
    array = np.ma.array(X, mask=GAP[:, None] & [True, False, False, False])
    if request.param == "astropy":
        yield pytest.importorskip("astropy.utils.masked").Masked(X, array.mask)
    elif request.param == "netCDF":
        with pytest.importorskip("netCDF4").Dataset(tmp_path / "X.nc", "w") as file:
            axes = file.createDimension("row", 60), file.createDimension("column", 4)
            file.createVariable("X", "i2", axes, chunksizes=(7, 3)).scale_factor = np.float32(0.5)
            file["X"][:] = array
            yield file["X"]
    else:
        yield da.from_array(array, 7) if request.param == "dask" else array


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
def test_masks(masked):
    for solver in ("auto", "gram", "svd"):
        model = PCA(solver=solver).fit(masked, sample_weight=WEIGHTS)
        assert_allclose(model.get_covariance(), np.cov(X.T, fweights=WEIGHTS))
    for call in (PCA().fit, model.hotelling_t2, lambda table: PCA().fit(table, sample_weight=1)):
        with pytest.raises(ValueError, match="masked .* row 42, column 0"):
            np.asarray(call(masked))
    cells = as_source(masked, gaps=True).read(slice(0, 60), slice(None))
    assert_array_equal(np.argwhere(np.isnan(cells)), [[42, 0]])


@pytest.mark.parametrize("dense", [None, "f8", "i8"])
def test_a_sparse_frame_stays_sparse(dense):
    matrix = sparse.random_array((5000, 400), density=0.005, format="csc", random_state=0)
    frame, rows = pd.DataFrame.sparse.from_spmatrix(matrix).astype(pd.SparseDtype(float, 0)), matrix.toarray()
    if dense:
        frame[7] = rows[:, 7] = np.arange(5000, dtype=dense) % 3
    model = PCA(2).fit(frame)
    assert model.feature_names_in_.tolist() == list(range(400))
    assert_allclose(model.explained_variance_, PCA(2).fit(rows).explained_variance_)
    assert peak_memory(lambda: model.transform(frame)) < rows.nbytes / 10
    assert_allclose(model.transform(frame.iloc[:, ::-1]), model.transform(rows), atol=1e-12)
