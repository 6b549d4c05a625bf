"""pandas, Polars and PyArrow tables give what their arrays give, and keep their names."""

import datetime
import pickle
import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastpca
from fastpca import PCA, Moments

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 4)) @ rng.normal(size=(4, 4)) + [10, -5, 0, 100]
NAMES = list("abcd")


def in_chunks(table, rows):
    return pa.Table.from_batches(table.to_batches(rows))


NULLABLE = {
    pa.float64(): pd.Float64Dtype(),
    pa.float32(): pd.Float32Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.int8(): pd.Int8Dtype(),
    pa.bool_(): pd.BooleanDtype(),
}
# Each makes one kind of frame from an Arrow table.
KINDS = {
    "pandas": lambda table: table.to_pandas().copy(),
    "pandas-split": lambda table: table.to_pandas(split_blocks=True),
    "pandas-nullable": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
    "pandas-arrow": lambda table: in_chunks(table, 7).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "polars-chunked": lambda table: pl.from_arrow(in_chunks(table, 7), rechunk=False),
    "arrow": lambda table: table,
    "arrow-chunked": lambda table: in_chunks(table, 7),
    "arrow-batch": lambda table: table.to_batches()[0],
}


@pytest.fixture(params=KINDS)
def frame(request):
    return lambda **columns: KINDS[request.param](pa.table(columns))


def columns(order="abcd", values=X):
    return {name: values[:, NAMES.index(name)] for name in order}


def close(actual, expected):
    assert type(actual) is np.ndarray
    assert_allclose(actual, expected, rtol=1e-10, atol=1e-11)


@pytest.mark.parametrize("solver", ["covariance", "gram", "krylov", "svd"])
def test_every_solver_reads_frames(frame, solver):
    weights = np.arange(60) % 3
    model = PCA(2, solver=solver).fit(frame(**columns()), sample_weight=weights)
    assert_allclose(model.explained_variance_, np.linalg.eigvalsh(np.cov(X.T, fweights=weights))[:1:-1])
    assert model.feature_names_in_.tolist() == NAMES


def test_functions_read_frames(frame):
    T, axes, near = frame(**columns()), np.eye(4)[:2], np.arange(60).reshape(6, 10)
    close(fastpca.covariance(T), np.cov(X.T))
    close(fastpca.correlation(T), np.corrcoef(X.T))
    close(fastpca.project(T, axes, X[0]), (X - X[0])[:, :2])
    close(fastpca.reconstruct(frame(**columns("ab")), axes), X * [1, 1, 0, 0])
    close(fastpca.batch_pca(T).components, fastpca.batch_pca(X).components)
    close(fastpca.rolling_pca(T, window=9).components, fastpca.rolling_pca(X, window=9).components)
    close(fastpca.local_pca(T, near).components, fastpca.local_pca(X, near).components)
    C = frame(**columns(values=np.cov(X.T)))
    close(fastpca.eigh(C).eigenvalues, np.linalg.eigvalsh(np.cov(X.T)))
    assert PCA().fit_covariance(C).feature_names_in_.tolist() == NAMES


def test_reordered_columns_are_matched_by_name(frame):
    T, shuffled = frame(**columns()), frame(**columns("cadb"))
    model, plain = pickle.loads(pickle.dumps(PCA(2).fit(T))), PCA(2).fit(X)
    for method in ("transform", "reconstruction_error", "hotelling_t2", "score_samples"):
        close(getattr(model, method)(shuffled), getattr(plain, method)(X))
    close(model.transform(X), plain.transform(X))
    close(model.inverse_transform(frame(p=X[:, 0], q=X[:, 1])), plain.inverse_transform(X[:, :2]))
    twice = np.cov(np.r_[X, X].T)
    close(Moments().update(T).update(shuffled).covariance(), twice)
    close(Moments().update(T).merge(Moments().update(shuffled)).covariance(), twice)
    close(PCA().fit(T).partial_fit(shuffled).get_covariance(), twice)


def test_missing_and_extra_columns_are_named(frame):
    model, wrong = PCA().fit(frame(**columns())), frame(**columns("abc"), z=X[:, 3])
    for call in (model.transform, model.partial_fit, model.score_samples):
        with pytest.raises(ValueError, match="missing: 'd'; extra: 'z'"):
            call(wrong)
    assert model.n_samples_ == 60


def test_mixed_types_keep_their_digits(frame):
    small = rng.integers(0, 100, (60, 4))
    T = frame(big=small[:, 0] + 2**62, byte=small[:, 1].astype("u1"), flag=small[:, 2] > 50, x=small[:, 3].astype("f4"))
    small[:, 2] = small[:, 2] > 50
    close(fastpca.covariance(T), np.cov(small.T))


@pytest.mark.parametrize(("other", "result"), [("f4", "f4"), ("i1", "f8"), ("?", "f8"), ("f8", "f8")])
def test_only_float32_frames_give_float32(frame, other, result):
    T = frame(a=X[:, 0].astype("f4"), b=X[:, 2].astype(other))
    assert PCA().fit_transform(T).dtype == result
    assert fastpca.rolling_pca(T, window=9).components.dtype == result


def test_decimals_are_numbers(frame):
    cents = rng.integers(0, 10**6, 60)
    T = frame(price=[Decimal(int(value)) / 100 for value in cents], a=X[:, 0])
    close(fastpca.covariance(T), np.cov(cents / 100, X[:, 0]))


NOT_NUMBERS = {
    "text": pa.array(["1", "2", "3"]),
    "category": pa.array(["u", "v", "u"]).dictionary_encode(),
    "date": pa.array([datetime.date(2020, 1, day) for day in (1, 2, 3)]),
    "time": pa.array([1, 2, 3], pa.timestamp("us", "UTC")),
    "duration": pa.array([1, 2, 3], pa.duration("us")),
}


@pytest.mark.parametrize("kind", NOT_NUMBERS)
def test_other_columns_are_refused_by_name(frame, kind):
    T = frame(a=[1.0, 2, 4], odd=NOT_NUMBERS[kind], b=[0.0, 2, 1])
    for call in (PCA().fit, fastpca.covariance, Moments().update, fastpca.eigh, fastpca.batch_pca):
        with pytest.raises(TypeError, match="column 'odd' of [XA] must hold real numbers"):
            call(T)


@pytest.mark.parametrize("values", [pd.Categorical([1, 2, 1]), [1j, 2, 3], pd.period_range("2020", periods=3)])
def test_other_pandas_columns_are_refused_by_name(values):
    with pytest.raises(TypeError, match="column 'odd' of X"):
        PCA().fit(pd.DataFrame({"odd": values}))


@pytest.mark.parametrize("dtype", ["f8", "f4", "i1", "i8", "?"])
def test_a_null_is_an_error_unless_its_row_has_no_weight(frame, dtype):
    values, null = X[:, 2].astype(dtype), np.arange(60) == 41
    T = frame(a=X[:, 0], gap=pa.array(values, mask=null))
    model = PCA().fit(T, sample_weight=~null)
    close(model.get_covariance(), np.cov(X[~null, 0], values[~null]))
    for call in (PCA().fit, fastpca.correlation, Moments().update, model.transform, model.hotelling_t2):
        with pytest.raises(ValueError, match="missing value.* row 41, column 'gap'"):
            call(T)
    windows = fastpca.rolling_pca(T, window=5, invalid="nan").explained_variance
    assert_array_equal(np.flatnonzero(np.isnan(windows[:, 0])), range(37, 42))


@pytest.mark.parametrize("solver", ["covariance", "gram", "krylov", "svd"])
def test_a_null_without_weight_costs_integers_no_digits(frame, solver):
    small, null = np.random.default_rng(7).integers(0, 100, (60, 2)), np.arange(60) == 41
    T = frame(a=small[:, 0].astype(float), big=pa.array(small[:, 1] + 2**62, mask=null))
    if isinstance(T, pd.DataFrame) and T["big"].dtype == float:  # pandas has rounded them
        T["big"] = pd.Series([None if gap else 2**62 + int(cell) for cell, gap in zip(small[:, 1], null)], dtype=object)
    close(PCA(solver=solver).fit(T, sample_weight=~null).get_covariance(), np.cov(small[~null].T))


@pytest.mark.parametrize("make", [pd.DataFrame, lambda values, columns: pl.from_numpy(values, columns)])
def test_frames_that_are_one_array(make):
    values = np.asfortranarray(X)
    T = make(values, columns=NAMES)
    close(fastpca.covariance(T), np.cov(X.T))
    model = PCA(4).fit(T)
    assert model.feature_names_in_.tolist() == NAMES
    close(model.transform(T[list("cadb")]), (X - X.mean(axis=0)) @ model.components_.T)
    close(model.partial_fit(T).get_covariance(), np.cov(np.r_[X, X].T))
    values[41, 2] = np.nan
    for call in (PCA().fit, fastpca.covariance, fastpca.correlation, model.transform):
        with pytest.raises(ValueError, match="row 41, column 'c'"):
            call(make(values, columns=NAMES))
    with pytest.raises(TypeError, match="column 'a' of X"):
        PCA().fit(make(np.ones((3, 4), "M8[us]", order="F"), columns=NAMES))


def test_many_small_problems_name_a_null(frame):
    T = frame(a=X[:, 0], gap=pa.array(X[:, 1], mask=np.arange(60) == 41))
    calls = fastpca.batch_pca, lambda T: fastpca.rolling_pca(T, window=5), lambda T: fastpca.local_pca(T, [[40, 41]])
    for call in calls:
        with pytest.raises(ValueError, match="row 41, column 'gap'"):
            call(T)


def test_a_column_of_nulls_is_named(frame):
    with pytest.raises(ValueError, match="row 0, column 'gap'"):
        PCA().fit(frame(a=[1.0, 2], gap=pa.nulls(2)))


@pytest.mark.parametrize("dtype", ["Int64", "UInt8", "Float64", "boolean", "Sparse[float]", object])
def test_pandas_extension_columns(dtype):
    T = pd.DataFrame({"a": X[:5, 0], "b": pd.Series([1, 0, 1, 1, None], dtype=dtype)})
    close(fastpca.covariance(T[:4]), np.cov(X[:4, 0], [1, 0, 1, 1]))
    with pytest.raises(ValueError, match="row 4, column 'b'"):
        fastpca.covariance(T)


@pytest.mark.parametrize("dtype", ["Int128", "Float16"])
def test_rare_polars_columns(dtype):
    if not hasattr(pl, dtype):
        pytest.skip(f"this Polars has no {dtype}")
    T = pl.DataFrame({"a": X[:4, 0], "b": pl.Series([1, 0, 5, 1]).cast(getattr(pl, dtype))})
    close(fastpca.covariance(T), np.cov(X[:4, 0], [1, 0, 5, 1]))


@pytest.mark.parametrize(
    "labels",
    [
        pd.RangeIndex(4),
        pd.Index([7, "b", 2.5, None]),
        pd.Index([1.0, 2.0, np.nan, 4.0]),
        pd.date_range("2020", periods=4),
        pd.MultiIndex.from_product([["x", "y"], [1, 2]]),
    ],
)
def test_any_pandas_labels_are_names(labels):
    T = pd.DataFrame(X, columns=labels)
    model = PCA().fit(T)
    assert model.feature_names_in_.shape == (4,)
    assert model.feature_names_in_[1] == labels[1]
    for same in (T.copy(), T.iloc[:, [2, 0, 3, 1]]):
        close(model.transform(same), model.transform(X))
        close(model.transform(same.iloc[5]), model.transform(X[5]))


@pytest.mark.parametrize("make", [pd.DataFrame, lambda values, columns: pa.table(list(values.T), names=columns)])
def test_repeated_names_must_keep_their_order(make):
    model = PCA().fit(make(X, columns=list("aabc")))
    close(model.transform(make(X, columns=list("aabc"))), model.transform(X))
    with pytest.raises(ValueError, match="repeated: 'a'"):
        model.transform(make(X, columns=list("abca")))
    with pytest.raises(ValueError, match="repeated: 'a'"):
        PCA().fit(make(X[:, :3], columns=list("abc"))).transform(make(X, columns=list("aabc")))


def test_a_series_is_one_row():
    T = pd.DataFrame(X, columns=NAMES)
    model, row = PCA(2).fit(T), T.iloc[3]
    for same in (row[::-1], pd.Series(X[3]), pl.Series(X[3]), pa.array(X[3])):
        close(model.transform(same), model.transform(X[3]))
    assert model.reconstruction_error(row[::-1]) == model.reconstruction_error(X[3])
    with pytest.raises(ValueError, match="missing: 'a'; extra: 'z'"):
        model.transform(row.rename({"a": "z"}))


def test_a_stream_of_series_keeps_its_names():
    T, moments = pd.DataFrame(X, columns=NAMES), Moments()
    for i, row in T[:30].iterrows():
        moments.update(row[::-1] if i % 2 else row)
    close(moments.update(T[30:][NAMES[::-1]]).covariance(), np.cov(X.T))


def test_named_means_and_components_are_matched():
    T = pd.DataFrame(X, columns=NAMES)
    model, mean = PCA(2).fit(T), T.mean()[::-1]
    axes, scores = pd.DataFrame(model.components_, columns=NAMES), model.transform(X)
    close(PCA(2).fit_covariance(T.cov(), mean=mean).transform(T), scores)
    close(fastpca.project(T, model.components_, mean), scores)
    close(fastpca.project(T[list("cadb")], axes, mean), scores)
    close(fastpca.reconstruct(scores, axes, mean), model.inverse_transform(scores))


@pytest.mark.parametrize("series", [pd.Series, lambda w: pd.Series(w, dtype="Int64"), pl.Series, pa.array])
def test_a_series_as_weights(series):
    weights = [i % 3 for i in range(60)]
    close(fastpca.covariance(X, sample_weight=series(weights)), np.cov(X.T, fweights=weights))
    with pytest.raises(ValueError, match="sample_weight has .* row 59"):
        PCA().fit(X, sample_weight=series([*weights[1:], None]))


@pytest.mark.parametrize("public_only", [False, True])
def test_wide_pandas_frames(monkeypatch, public_only):
    values = np.random.default_rng(3).integers(0, 9, (50, 40))
    whole = pd.DataFrame(values)
    frames = whole, whole.astype({7: "f4"}), whole.astype({0: "Int64"}), whole.astype("f8"), whole.iloc[:, ::-1]
    model = PCA(3).fit(whole)
    if public_only:
        monkeypatch.delattr(pd.DataFrame, "_iter_column_arrays", raising=False)
    for T in frames:
        close(model.transform(T), model.transform(values))
    with pytest.raises(TypeError, match="column 39 of X"):
        model.transform(whole.astype({39: str}))


def numbered(values):
    return {f"x{j}": column for j, column in enumerate(values.T)}


@pytest.mark.parametrize("dtype", ["f8", "f4", "i1", "i8", "?"])
def test_wide_frames_of_one_type(frame, dtype):
    small = np.random.default_rng(4).integers(0, 2, (60, 40))
    values, null = (small + (2**62 if dtype == "i8" else 0)).astype(dtype), np.arange(60) == 41
    named, rtol = numbered(values), 1e-5 if dtype == "f4" else 1e-10
    C = fastpca.covariance(frame(**named))
    assert C.dtype == ("f4" if dtype == "f4" else "f8")
    assert_allclose(C, np.cov(small.T), atol=rtol)
    model = PCA(3).fit(frame(**named))
    assert_allclose(model.transform(frame(**dict(reversed(named.items())))), model.transform(values), atol=rtol)
    T = frame(**{**named, "x7": pa.array(small[:, 7].astype(dtype), mask=null)})
    assert_allclose(fastpca.covariance(T, sample_weight=~null), np.cov(small[~null].T), atol=rtol)
    assert fastpca.covariance(T, sample_weight=~null).dtype == C.dtype
    with pytest.raises(ValueError, match="missing value.* row 41, column 'x7'"):
        fastpca.covariance(T)


def test_one_odd_column_in_a_wide_frame(frame):
    small = np.random.default_rng(5).integers(0, 99, (3, 40))
    named = numbered(small.astype("f8"))
    close(fastpca.covariance(frame(**{**named, "x30": small[:, 30] + 2**62})), np.cov(small.T))
    for odd in NOT_NUMBERS.values():
        with pytest.raises(TypeError, match="column 'x30' of X"):
            PCA().fit(frame(**{**named, "x30": odd}))
        with pytest.raises(TypeError, match="column 'x0' of X"):
            PCA().fit(frame(**dict.fromkeys(named, odd)))


@pytest.mark.parametrize(("shape", "solver"), [((30_000, 40), "covariance"), ((300, 4_000), "gram")])
@pytest.mark.parametrize("convert", [lambda table: table, lambda table: pl.from_arrow(table, rechunk=False)])
def test_short_chunks_of_one_type_are_joined_in_blocks(shape, solver, convert):
    values = np.random.default_rng(6).random(shape)
    table = in_chunks(pa.table(numbered(values)), shape[0] // 7)
    model = PCA(3, solver=solver).fit(convert(table))
    close(
        model.explained_variance_,
        np.linalg.svd(values - values.mean(axis=0), compute_uv=False)[:3] ** 2 / (len(values) - 1),
    )
    close(model.transform(convert(table)), model.transform(values))
    close(model.transform(convert(table.select(table.column_names[::-1]))), model.transform(values))
    table = table.set_column(5, "x5", pa.array(values[:, 5], mask=np.arange(shape[0]) == shape[0] - 2))
    with pytest.raises(ValueError, match=f"row {shape[0] - 2}, column 'x5'"):
        model.transform(convert(table))


def test_empty_frames():
    T = pd.DataFrame(X, columns=NAMES)
    model = PCA(2).fit(T)
    for empty in (T[:0], pd.DataFrame(columns=NAMES), pl.from_pandas(T).clear(), pa.table(T).schema.empty_table()):
        assert model.transform(empty).shape == (0, 2)
        assert model.partial_fit(empty).n_samples_ == 60
    with pytest.raises(ValueError, match="no columns"):
        PCA().fit(T[[]])


def test_a_lazy_frame_is_refused():
    with pytest.raises(TypeError, match="collect"):
        PCA().fit(pl.LazyFrame(columns()))


def test_out_may_not_be_the_frame():
    values = X.copy()
    T = pd.DataFrame(values, columns=NAMES, copy=False)
    for same in (T, pd.DataFrame(columns(values=values), copy=False)):
        with pytest.raises(ValueError, match="overlaps"):
            PCA().fit(T).transform(same, out=values)


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
@pytest.mark.parametrize("chunk", [1_000, 70_001, 10**6])
def test_long_frames_are_read_in_blocks(library, chunk):
    n = 10**6
    values = np.random.default_rng(1).random((4, n))
    table = in_chunks(pa.table({**columns(values=values.T), "flag": values[0] > 0.5}), chunk)
    convert = {"pandas": lambda t: t.to_pandas(split_blocks=True), "polars": lambda t: pl.from_arrow(t, rechunk=False)}
    T = convert.get(library, lambda table: table)(table)
    whole = np.c_[values.T, values[0] > 0.5]
    tracemalloc.start()
    model = PCA().fit(T)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < whole.nbytes / 3
    close(model.get_covariance(), np.cov(whole.T))
    close(model.transform(T)[::997], model.transform(whole[::997]))


@pytest.mark.parametrize("chunks", [(9_000, 9_000), (9_000, 7_001), (2_500, 2_501)])
@pytest.mark.parametrize("convert", [lambda table: table, lambda table: pl.from_arrow(table, rechunk=False)])
def test_columns_with_their_own_chunks(chunks, convert):
    values = np.random.default_rng(2).random((2, 30_000))
    parts = [[*np.split(column, range(0, 30_000, size)), column[:0]] for column, size in zip(values, chunks)]
    T = convert(pa.table({"a": pa.chunked_array(parts[0]), "b": pa.chunked_array(parts[1])}))
    for solver in ("covariance", "svd", "krylov"):
        model = PCA(1, solver=solver).fit(T)
        close(model.get_covariance(), np.cov(values))
    close(model.transform(T), model.transform(values.T))
    close(fastpca.rolling_pca(T, window=9).mean, fastpca.rolling_pca(values.T, window=9).mean)


def test_a_null_in_a_late_chunk_is_placed_in_the_whole():
    n = 50_000
    table = pa.table({"a": np.arange(n), "b": pa.array(np.ones(n), mask=np.arange(n) == 43_210)})
    with pytest.raises(ValueError, match="row 43210, column 'b'"):
        PCA().fit(in_chunks(table, 10_000))
