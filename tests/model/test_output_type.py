"""`output_type="input"`: the same numbers, in the kind of the input and with its labels."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import fastpca
from fastpca import PCA, sklearn
from oracle import with_spectrum

X = with_spectrum(np.geomspace(5, 0.1, 6), 20) + np.arange(6)
NAMES, PCS = list("abcdef"), ["PC1", "PC2"]
FRAME = pd.DataFrame(X, pd.date_range("2020", periods=20, name="day"), pd.Index(NAMES, name="sensor"))
PLAIN = PCA(2).fit(X)
SCORES = PLAIN.transform(X)


def model(**options):
    return PCA(2, output_type="input", **options)


@pytest.fixture(params=["fit", "stream", "iterator", "file", "pickle", "estimator"])
def fit(request, tmp_path):
    def through_a_file(table):
        model().fit(table[:10]).save(tmp_path / "model")
        PCA.load(tmp_path / "model").partial_fit(table[10:]).save(tmp_path / "model")
        return PCA.load(tmp_path / "model")

    return {
        "fit": model().fit,
        "stream": lambda table: model().partial_fit(table[:10]).partial_fit(table[10:]),
        "iterator": lambda table: model().fit(iter([table[:10], table[10:]])),
        "file": through_a_file,
        "pickle": lambda table: pickle.loads(pickle.dumps(model().fit(table))),
        "estimator": sklearn.PCA(2, output_type="input").fit,
    }[request.param]


def test_pandas(fit):
    fitted = fit(FRAME)
    scores = fitted.transform(FRAME[NAMES[::-1]])
    assert_frame_equal(scores, pd.DataFrame(SCORES, FRAME.index, PCS))
    rebuilt = pd.DataFrame(PLAIN.inverse_transform(SCORES), FRAME.index, FRAME.columns)
    assert_frame_equal(fitted.inverse_transform(scores[PCS[::-1]]), rebuilt)
    assert_frame_equal(fitted.components_, pd.DataFrame(PLAIN.components_, PCS, FRAME.columns))
    assert_frame_equal(fitted.loadings_, pd.DataFrame(PLAIN.loadings_, FRAME.columns, PCS))
    assert_series_equal(fitted.mean_, FRAME.mean())
    assert_series_equal(fitted.score_samples(FRAME), pd.Series(PLAIN.score_samples(X), FRAME.index))


def test_each_call_follows_its_own_input():
    fitted = model().fit(FRAME)
    assert type(fitted.transform(X)) is type(model().fit(X).components_) is type(PLAIN.transform(FRAME)) is np.ndarray
    assert_series_equal(fitted.transform(FRAME.iloc[3]), pd.Series(SCORES[3], PCS))
    assert fitted.hotelling_t2(FRAME.iloc[3]) == pytest.approx(PLAIN.hotelling_t2(X[3]))
    assert fitted.transform(FRAME, out=(out := np.empty((20, 2)))) is out
    assert fitted.transform(FRAME[:0]).shape == (0, 2)
    assert model(whiten="zca").fit_transform(FRAME).columns.equals(FRAME.columns)
    assert list(model().fit_covariance(FRAME.cov()).components_) == NAMES
    with pytest.raises(ValueError, match="output_type must be one of"):
        PCA(output_type="pandas").fit(X)


def test_a_labelled_result_is_a_copy():
    fitted = model().fit(FRAME)
    components = fitted.components_
    components.iloc[0] = 0
    assert_allclose(fitted.components_, PLAIN.components_)


def test_levels_of_columns_are_kept():
    table = pd.DataFrame(X, columns=pd.MultiIndex.from_product([["x", "y"], [1, 2, 3]], names=["site", "depth"]))
    assert model().fit(table).components_.columns.identical(table.columns)


@pytest.mark.parametrize("table", [pl.DataFrame(X, NAMES), pa.table(list(X.T), NAMES)], ids=["polars", "arrow"])
def test_frames_without_an_index(table):
    fitted = model().fit(table)
    scores = fitted.transform(table)
    for result, names, expected in [
        (scores, PCS, SCORES),
        (fitted.inverse_transform(scores), NAMES, PLAIN.inverse_transform(SCORES)),
        (fitted.components_, NAMES, PLAIN.components_),
        (fitted.mean_, NAMES, [PLAIN.mean_]),
        (fastpca.covariance(table, output_type="input"), NAMES, np.cov(X.T)),
    ]:
        assert type(result) is type(table)
        assert_allclose(np.column_stack([result[name] for name in names]), expected, atol=1e-12)
    assert_allclose(fitted.hotelling_t2(table).to_numpy(), PLAIN.hotelling_t2(X))


@pytest.fixture
def field():
    xarray = pytest.importorskip("xarray")
    coordinates = {"day": FRAME.index, "lat": [10.0, 20.0], "lon": [0, 5, 10], "month": ("day", FRAME.index.month)}
    return xarray.DataArray(X.reshape(20, 2, 3), coordinates, ("day", "lat", "lon")).stack(space=("lat", "lon"))


def test_data_arrays(fit, field):
    fitted = fit(field)
    scores = fitted.transform(field)
    assert scores.dims == ("day", "component") and set(scores.coords) == {"day", "month", "component"}
    assert_allclose(scores.sel(component="PC2", day="2020-01-04"), SCORES[3, 1])
    assert_allclose(fitted.components_.unstack().sel(lat=20, lon=5), PLAIN.components_[:, 4])
    rebuilt = fitted.inverse_transform(scores)
    assert rebuilt.coords.equals(field.coords)
    assert_allclose(rebuilt, PLAIN.inverse_transform(SCORES))
    assert fitted.score_samples(field).dims == ("day",)


def test_a_lazy_data_array_stays_lazy(field):
    scores = model().fit_transform(field.chunk(day=8))
    assert scores.chunks == ((8, 8, 4), (2,))
    assert_allclose(scores, SCORES)


def test_covariance_and_correlation(field):
    assert_frame_equal(fastpca.covariance(FRAME, output_type="input"), FRAME.cov())
    assert_frame_equal(fastpca.correlation(FRAME, output_type="input"), FRAME.corr())
    matrix = fastpca.covariance(field, output_type="input").unstack()
    assert matrix.sel(lat=10, lon=5, lat_other=20, lon_other=0) == pytest.approx(np.cov(X.T)[1, 3])
    stack = fastpca.covariance(field.unstack().transpose("lat", "day", "lon"), output_type="input")
    assert_allclose(stack.sel(lat=20, lon=0, lon_other=10), np.cov(X.T)[3, 5])


def test_tensors(fit):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(X, requires_grad=True)
    fitted = fit(tensor)
    torch.testing.assert_close(fitted.transform(tensor), torch.tensor(SCORES))
    torch.testing.assert_close(fitted.mean_, tensor.detach().mean(0))
    torch.testing.assert_close(fastpca.covariance(tensor, output_type="input"), torch.cov(tensor.detach().T))
