"""Labels on rows and columns are followed, and a stored index is not data."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import fastpca
import fastpca.sklearn
from fastpca import PCA, Moments

X = np.random.default_rng(0).normal(size=(60, 4)) * [4, 3, 2, 1] + 7
NAMES = list("abcd")
WEIGHTS = np.arange(60) % 4
FIELD = xr.DataArray(X, {"time": np.arange(60) * 3, "site": NAMES}, ("time", "site"))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(60) ** 2),
        pd.Index(np.arange(60.0) ** 2, name="id"),
        pd.date_range("2020", periods=60, name="day"),
        pd.MultiIndex.from_product([list("xy"), range(30)], names=[None, "n"]),
        pd.RangeIndex(60, name="a"),
    ],
)
def test_a_stored_index_is_left_out(tmp_path, index):
    pd.DataFrame(X, index, NAMES).to_parquet(tmp_path / "X.parquet")
    table = pq.read_table(tmp_path / "X.parquet")
    for stored in (table, table.to_batches()[0], pq.ParquetFile(tmp_path / "X.parquet").iter_batches(7)):
        model = PCA().fit(stored)
        assert model.feature_names_in_.tolist() == NAMES
        assert_allclose(model.get_covariance(), np.cov(X.T))
    assert_allclose(model.transform(table), model.transform(X))
    assert_allclose(fastpca.covariance(table.select(["b", "a"])), np.cov(X[:, 1::-1].T))
    assert_allclose(fastpca.rolling_pca(table, window=60).mean[0], X.mean(axis=0))
    if index.names == [None]:
        for bare in (pl.read_parquet(tmp_path / "X.parquet"), table.replace_schema_metadata()):
            assert_allclose(fastpca.covariance(bare), np.cov(X.T))


@pytest.fixture(params=["memory", "dask", "file"])
def stored(request, tmp_path):
    def store(field):
        if request.param != "file":
            return field.chunk({"time": 25, "site": 3}) if request.param == "dask" else field
        field.to_netcdf(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.nc", engine="scipy")
        return xr.open_dataarray(path, engine="scipy")

    return store


def test_the_columns_of_a_data_array_are_matched_by_name(stored):
    model, plain, turned = PCA(2).fit(stored(FIELD)), PCA(2).fit(X), stored(FIELD[:, [2, 0, 3, 1]])
    assert model.feature_names_in_.tolist() == NAMES
    for method in ("transform", "reconstruction_error", "hotelling_t2", "score_samples"):
        assert_allclose(getattr(model, method)(turned), getattr(plain, method)(X))
        assert_allclose(getattr(model, method)(turned[5]), getattr(plain, method)(X[5]))
    axes = xr.DataArray(model.components_, {"site": NAMES}, ("axis", "site"))
    assert_allclose(fastpca.project(turned, axes, FIELD.mean("time")[::-1]), plain.transform(X))
    assert_allclose(Moments().update(FIELD).update(turned).covariance(), np.cov(np.r_[X, X].T))
    with pytest.raises(ValueError, match="missing: 'a'; extra: 'z'"):
        model.transform(stored(FIELD.assign_coords(site=list("zbcd"))))


def test_a_data_array_stays_where_it_is(stored):
    field = stored(FIELD)
    loaded = field.variable._in_memory
    scores = PCA(2).fit_transform(field)
    assert isinstance(scores, da.Array) == bool(field.chunks)
    assert field.variable._in_memory == loaded


def test_a_data_array_must_be_a_table():
    cube = xr.DataArray(X.reshape(60, 2, 2), {"lat": [1, 2], "lon": [5, 6]}, ("time", "lat", "lon"))
    model = PCA(2).fit(cube.stack(cell=("lat", "lon")))
    for call in (PCA().fit, Moments().update, model.transform, model.hotelling_t2):
        with pytest.raises(ValueError, match=r"stack\(column=\('lat', 'lon'\)\)"):
            call(cube)
    assert_allclose(model.transform(cube[:, ::-1].stack(cell=("lat", "lon"))), model.transform(X))


def test_weights_with_the_rows_in_another_order_are_refused():
    frame = pd.DataFrame(X, np.random.default_rng(1).permutation(60) * 3, NAMES)
    weights, right = pd.Series(WEIGHTS, frame.index), np.cov(X.T, fweights=WEIGHTS)
    field = FIELD.assign_coords(time=frame.index)
    field_weights = xr.DataArray(WEIGHTS, {"time": frame.index})
    vectors = pd.Series(list(X), frame.index)
    for table in (frame, field, vectors):
        for call in (PCA().fit, PCA().fit_transform, PCA().partial_fit, Moments().update, fastpca.correlation):
            for other in (weights.sort_index(), field_weights.sortby("time")):
                with pytest.raises(ValueError, match=r"another order; pass sample_weight\.loc\[X\.index"):
                    call(table, sample_weight=other)
        for same in (weights, field_weights, weights.reset_index(drop=True), weights.sort_index().loc[frame.index]):
            assert_allclose(fastpca.covariance(table, sample_weight=same), right)
    by_position = fastpca.sklearn.PCA().fit(frame, sample_weight=pd.Series(WEIGHTS, frame.index[::-1]))
    assert_allclose(by_position.get_covariance(), right)


WIDE = np.random.default_rng(2).normal(size=(9, 40))
LABELS = [f"x{j}" for j in range(40)]


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index(LABELS),
        pd.Index(LABELS, object),
        pd.Index(np.arange(40) * 2),
        pd.MultiIndex.from_product([list("ab"), range(20)]),
    ],
)
def test_many_names_are_remembered_only_while_they_are_the_same(labels):
    frame = pd.DataFrame(WIDE, columns=labels.copy(deep=True))
    model = PCA(2).fit(frame)
    for _ in range(2):
        for same in (frame, frame.iloc[:, ::-1], pd.DataFrame(WIDE[:, ::-1], columns=labels[::-1])):
            assert_allclose(model.transform(same), model.transform(WIDE))
    if frame.columns.dtype == object and labels.nlevels == 1:
        frame.columns._data[0] = "other"  # Before pandas 3, `columns.array` allows this in public.
        with pytest.raises(ValueError, match="missing: 'x0'; extra: 'other'"):
            model.transform(frame)


def test_many_arrow_names():
    table = pa.table(list(WIDE.T), LABELS)
    model = PCA(2).fit(table)
    for same in (table, table.select(LABELS[::-1]), table, table.select(LABELS[::-1])):
        assert_allclose(model.transform(same), model.transform(WIDE))
