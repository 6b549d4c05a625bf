"""What `save` writes, `load` reads back to the bit; so do pickle and deepcopy."""

import copy
import datetime
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpca import PCA, Moments
from oracle import with_spectrum
from routes import AXES, C_VARIANCES, MODELS, B, C, both_precisions

DATA = Path(__file__).parents[1] / "data"
X = with_spectrum(np.geomspace(5, 0.1, 7), 60) + np.arange(7) * 100
MORE = with_spectrum(np.geomspace(5, 0.1, 7), 20, seed=1) + np.arange(7) * 100
RESULTS = [name for name in vars(PCA) if name.endswith("_") and name[0] != "_" and name != "feature_names_in_"]


@pytest.fixture
def reload(tmp_path):
    def through_a_file(value):
        value.save(tmp_path / "saved")
        return type(value).load(tmp_path / "saved")

    return through_a_file


@pytest.fixture(params=["file", "pickle", "deepcopy"])
def clone(request, reload):
    return {"file": reload, "pickle": lambda value: pickle.loads(pickle.dumps(value)), "deepcopy": copy.deepcopy}[
        request.param
    ]


def assert_same_model(found, model, rows=X):
    assert repr(found) == repr(model)
    for name in RESULTS:
        assert type(getattr(found, name)) is type(getattr(model, name))
        assert_array_equal(getattr(found, name), getattr(model, name), name, strict=True)
    for method in (PCA.transform, PCA.score_samples, PCA.hotelling_t2, PCA.reconstruction_error):
        assert_array_equal(method(found, rows), method(model, rows), strict=True)
    scores = model.transform(rows)
    assert_array_equal(found.inverse_transform(scores), model.inverse_transform(scores), strict=True)


def assert_same_moments(found, moments):
    assert (found.count, found.halflife, repr(found)) == (moments.count, moments.halflife, repr(moments))
    assert_array_equal(found.mean, moments.mean, strict=True)
    assert_array_equal(found.covariance(), moments.covariance(), strict=True)


@both_precisions
@pytest.mark.parametrize("fit", MODELS.values(), ids=MODELS)
def test_every_route_keeps_its_bits(clone, fit, dtype):
    model = fit(X.astype(dtype), 3, np.arange(60) % 4 / 2, whiten=True, standardize=True)
    assert_same_model(clone(model), model, X.astype(dtype))


@pytest.mark.parametrize(
    "options", [{}, {"n_components": 1}, {"n_components": 1.0}, {"n_components": "mle"}, {"center": False, "ddof": 0.5}]
)
def test_a_clone_goes_on_learning_alone(clone, options):
    model = PCA(**options).fit(X)
    twin = clone(model)
    assert type(twin.n_components) is type(model.n_components)
    twin.partial_fit(MORE)
    assert (model.n_samples_, twin.n_samples_) == (60, 80)
    assert_same_model(twin, model.partial_fit(MORE))


@pytest.mark.parametrize("solver", ["covariance", "gram", "krylov", "svd"])
@pytest.mark.parametrize(
    "rows",
    [
        C * 1e-150,
        C * 1e153,
        C.astype("i8") + 2**62,
        np.ones((5, 3)),
        np.c_[C, np.full(40, 0.1), C.sum(axis=1)],
        X[:3],
        X[:, :1],
        X * np.geomspace(1e-100, 1e100, 7),
        (1 + 1e-6 * X / 100).astype("f4"),
    ],
    ids=["tiny", "huge", "integers", "constant", "singular", "wide", "one column", "mixed units", "nearly noise"],
)
def test_unusual_data(reload, rows, solver):
    model = PCA(solver=solver).fit(rows)
    assert_array_equal(reload(model).explained_variance_, model.explained_variance_)
    assert_array_equal(reload(model).transform(rows), model.transform(rows))
    moments = Moments().update(rows)
    assert_same_moments(reload(moments).update(rows[:2]), moments.update(rows[:2]))


def test_a_stream_is_saved_at_any_stage(clone):
    model, twin = PCA(2), clone(PCA(2))
    assert not hasattr(twin, "components_")
    for row in X[:4]:
        model.partial_fit(row)
        twin = clone(twin.partial_fit(row))
    assert_same_model(twin, model)


def test_a_model_that_cannot_go_on_still_cannot(clone):
    for model in (PCA(2, solver="svd").fit(X), PCA(2).fit_covariance(np.cov(X.T))):
        model.solver = "auto"
        twin = clone(model)
        assert_same_model(twin, model)
        with pytest.raises(ValueError, match="cannot go on"):
            twin.partial_fit(MORE)


def test_parameters_changed_after_the_fit_wait_for_the_next(clone):
    model = PCA(2).fit(X)
    model.whiten, model.n_components = True, 4
    twin = clone(model)
    assert_same_model(twin, model)
    assert_same_model(twin.partial_fit(MORE), model.partial_fit(MORE))


@both_precisions
@pytest.mark.parametrize("halflife", [None, 7.5])
def test_moments_go_on(clone, halflife, dtype):
    moments, twin = Moments(halflife=halflife), clone(Moments(halflife=halflife))
    assert twin.count == 0
    for rows, weights in ((X, None), (MORE, np.linspace(0, 2, 20)), (X[0], None), (X[1], None)):
        moments.update(rows.astype(dtype), sample_weight=weights)
        twin = clone(twin.update(rows.astype(dtype), sample_weight=weights))
        assert_same_moments(twin, moments)


def test_moments_that_have_faded_to_nothing(clone):
    moments = Moments(halflife=0.01).update(X).update(X, sample_weight=np.zeros(60))
    assert_array_equal(clone(moments).update(MORE).mean, moments.update(MORE).mean)


def test_a_pickle_whose_arrays_arrive_unaligned():
    model, buffers = PCA(3, standardize=True).fit(X), []
    message = pickle.dumps(model, 5, buffer_callback=buffers.append)
    shifted = [memoryview(b"_" + bytes(buffer.raw()))[1:] for buffer in buffers]
    assert_same_model(pickle.loads(message, buffers=shifted), model)


def test_load_gives_the_subclass(reload):
    class Mine(PCA):
        pass

    assert type(reload(Mine(2).fit(X))) is Mine


@pytest.mark.parametrize(
    "names",
    [
        ["a", ""],
        ["größe 日本 😀", 'nul\0 "quote" \ud800\0'],
        [7, "7"],
        [np.int64(2**62 + 1), 0.1],
        [("a", 1), ("a", 2)],
        [b"\xff", True],
        [pd.Timestamp("2020-01-02"), pd.Timestamp("2020-01-03 04:05", tz="UTC")],
        [datetime.date(2020, 1, 2), pd.Timedelta(days=-3, microseconds=1)],
    ],
    ids=["text", "odd text", "mixed", "numbers", "tuples", "bytes", "times", "dates"],
)
def test_column_names_survive(clone, names):
    table = pd.DataFrame(C * [1, 10], columns=pd.Index(names, dtype=object))
    model, reordered = clone(PCA().fit(table)), table.iloc[:, ::-1]
    assert list(model.feature_names_in_) == names
    assert_array_equal(model.transform(reordered), PCA().fit(table).transform(reordered))
    assert_allclose(clone(Moments().update(table)).update(reordered).covariance(0), np.cov(table.T, ddof=0))


@pytest.mark.parametrize("name", [pd.Interval(0, 1), pd.Timestamp("2020-01-01 00:00:00.000000001"), frozenset("a")])
def test_a_name_that_would_change_is_refused(tmp_path, name):
    model = PCA().fit(pd.DataFrame(C, columns=["a", name]))
    with pytest.raises(TypeError, match="column name .* cannot be saved exactly"):
        model.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_the_arrays_mean_what_the_format_says(tmp_path):
    rows = X * np.geomspace(1e-120, 1e120, 7)
    model = PCA(3, standardize=True).fit(rows)
    model.save(tmp_path / "model")
    with np.load(tmp_path / "model", allow_pickle=False) as file:
        assert (file["format"], file["version"]) == ("fastpca.PCA", 2)
        assert json.loads(str(file["parameters"]))["n_components"] == 3
        assert_array_equal(np.ldexp(file["fit/variances"], 2 * file["fit/exponent"]), model.explained_variance_)
        centred = (rows - file["fit/mean"] - file["fit/mean_remainder"]) / file["fit/scale"]
        assert_allclose(centred @ file["fit/components"].T, model.transform(rows), atol=1e-12)
        scaled = (rows - rows.mean(axis=0)) * file["moments/gain"]
        assert_allclose(file["moments/scatter"], (scaled.T @ scaled)[np.triu_indices(7)], rtol=1e-10)
        manual = (Path(__file__).parents[2] / "docs" / "file-format.md").read_text()
        assert [name for name in file if f"`{name}`" not in manual] == []


# The files in tests/data were written once, by the first release, and are never written again.
def test_version_1_model():
    """PCA(1, whiten=True).fit(DataFrame(C + [10, 0], columns=["a", ("b", 2)]))"""
    model = PCA.load(DATA / "model-v1.npz")
    assert repr(model) == "PCA(n_components=1, whiten=True)"
    assert (list(model.feature_names_in_), model.n_samples_, model.solver_) == (["a", ("b", 2)], 40, "covariance")
    assert_allclose(model.components_, AXES[:1])
    assert_allclose([*model.explained_variance_, model.noise_variance_], C_VARIANCES)
    assert_allclose(model.transform([13, 1]), [np.sqrt(8 / C_VARIANCES[0])])
    assert_allclose(model.partial_fit(B + [10, 0]).explained_variance_, [176 / 43])


def test_version_1_model_without_moments():
    """PCA(standardize=True, solver="svd").fit((C * [1, 8]).astype("f4"))"""
    model = PCA.load(DATA / "model-svd-v1.npz")
    assert model.components_.dtype == np.float32
    assert_allclose(model.explained_variance_, [1.6, 0.4], rtol=1e-6)
    assert_allclose(model.scale_, np.sqrt(100 / 39) * np.array([1, 8]))


def test_version_1_moments():
    """Moments(halflife=5).update(C * [1, 1e140])"""
    moments = Moments.load(DATA / "moments-v1.npz").update(B * [1, 1e140])
    expected = pd.DataFrame(np.r_[C, B]).ewm(halflife=5).cov().to_numpy()[-2:]
    assert moments.count == 44
    assert_allclose(moments.covariance(), expected * np.outer([1, 1e140], [1, 1e140]), rtol=1e-12)


def test_files_of_version_2_open():
    """They hold the rows of B with the first column repeated, and B with a gap and every scaling option."""
    repeated = np.c_[B, B[:, 0]]
    moments = Moments.load(DATA / "moments-factor-v2.npz").update(repeated)
    assert_allclose(moments.covariance(), np.cov(np.tile(repeated, (2, 1)).T))
    assert PCA().fit_moments(moments).rank_ == 2

    options = {"standardize": [1, 2], "feature_weight": [3, 1], "clip": 1.5, "whiten": "zca", "missing": "mean"}
    rows = np.vstack([B, [1, np.nan]])
    assert_allclose(PCA.load(DATA / "model-options-v2.npz").transform(rows), PCA(**options).fit_transform(rows))
