"""Models with `missing=`: every input and route, streams, scores of rows with gaps, and saving."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gaussian
from allocations import peak_memory
from fastpca import PCA

METHODS = ["transform", "hotelling_t2", "reconstruction_error", "score_samples"]


def assert_same_fit(found, right, tolerance=1e-9):
    for name in ["explained_variance_", "explained_variance_ratio_", "components_", "mean_", "scale_", "n_samples_"]:
        assert_allclose(getattr(found, name), getattr(right, name), tolerance, tolerance, err_msg=name)
    assert_allclose(found.noise_variance_, right.noise_variance_, tolerance, tolerance)


def with_empty_lines(X):
    """A row and two columns more, without cells."""
    return np.insert(np.insert(X, [0, 3], np.nan, axis=1), 2, np.nan, axis=0)


@pytest.mark.parametrize("solver", ["auto", "covariance", "gram", "krylov", "svd"])
@pytest.mark.parametrize("shape", [(90, 12), (20, 70)])
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"center": False}, {"standardize": True, "clip": 1.5}])
def test_mean_is_the_fit_of_the_filled_table(rng, solver, shape, options):
    X, weights = gaussian.table(rng, *shape)[1], rng.integers(0, 3, shape[0])
    filled = gaussian.mean_filled(X, weights)
    right = PCA(3, solver=solver, **options).fit(filled, sample_weight=weights)
    model = PCA(3, solver=solver, missing="mean", **options).fit(X, sample_weight=weights)
    assert_same_fit(model, right)
    assert_allclose(model.impute(X), filled)
    wider = PCA(3, solver=solver, missing="mean", **options).fit(
        with_empty_lines(X), sample_weight=np.insert(weights, 2, 1)
    )
    assert_allclose(np.delete(wider.components_, [0, 4], 1), right.components_, atol=1e-8)
    assert_allclose(np.delete(wider.transform(with_empty_lines(X)), 2, 0), right.transform(filled), atol=1e-7)


@pytest.mark.parametrize("standardize", [False, "patterson"])
@pytest.mark.parametrize(("share", "sentinel"), [(0.01, -1), (0.01, -128), (0.4, -1)])
def test_genotypes(rng, standardize, share, sentinel):
    X = rng.binomial(2, rng.uniform(0, 0.5, 900), (60, 900)).astype(np.int8)
    X[rng.random(X.shape) < share] = X[:, 7] = sentinel
    filled = gaussian.mean_filled(np.delete(np.where(X < 0, np.nan, X), 7, 1))
    model = PCA(4, standardize=standardize, missing="mean", missing_values=sentinel).fit(X)
    right = PCA(4, standardize=standardize).fit(filled)
    assert_allclose(model.explained_variance_, right.explained_variance_, rtol=1e-11)
    assert_allclose(model.transform(X), right.transform(filled), atol=1e-8)
    whole = X.clip(0)
    assert_same_fit(PCA(4, standardize=standardize).fit(whole), PCA(4, standardize=standardize).fit(whole * 1.0))


def forms_of(X, tmp_path):
    gaps = np.isnan(X)
    yield np.asfortranarray(X), {}
    yield np.where(gaps, None, X).tolist(), {}
    yield np.ma.array(np.where(gaps, 1e20, X), mask=gaps), {}
    yield np.where(gaps, -999, X), {"missing_values": -999}
    yield sparse.csr_array(X), {}
    yield sparse.csc_array(np.nan_to_num(X)), {"missing_values": 0}
    yield pd.DataFrame(X).astype("Float64"), {}
    yield pytest.importorskip("polars").from_numpy(X).fill_nan(None), {}
    yield pytest.importorskip("dask.array").from_array(X, (len(X) // 3, 25)), {}
    with pytest.importorskip("h5py").File(tmp_path / "rows.h5", "w") as file:
        yield file.create_dataset("X", data=X), {}


@pytest.mark.parametrize(("missing", "shape"), [("em", (60, 7)), ("mean", (60, 7)), ("mean", (15, 60))])
def test_every_form_gives_the_same_model(rng, tmp_path, missing, shape):
    X = with_empty_lines(gaussian.table(rng, *shape, share=0.1)[1])
    right = PCA(2, missing=missing).fit(X)
    for form, options in forms_of(X, tmp_path):
        model = PCA(2, missing=missing, **options).fit(form)
        assert_same_fit(model, right)
        for method in ["transform", "impute", "score_samples"]:
            assert_allclose(np.asarray(getattr(model, method)(form)), getattr(right, method)(X), atol=1e-8)


@pytest.mark.parametrize("solver", ["covariance", "gram", "krylov"])
def test_sparse_rows_keep_their_zeros(rng, solver):
    X, weights = rng.poisson(0.1, (80, 200)).astype(float), rng.uniform(1, 2, 80)
    X[rng.random(X.shape) < 0.01] = np.nan
    filled = gaussian.mean_filled(X, weights)
    model = PCA(3, solver=solver, missing="mean").fit(sparse.csr_array(X), sample_weight=weights)
    assert_same_fit(model, PCA(3).fit(filled, sample_weight=weights), 1e-7)
    assert_allclose(model.transform(sparse.csr_array(X)), model.transform(filled), atol=1e-12)


@pytest.mark.parametrize("options", [{"missing": "em"}, {"missing": "mean"}, {"missing": "em", "missing_values": -1}])
@pytest.mark.parametrize("shape", [(40, 5), (3000, 60), (30, 200)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_without_gaps_the_bits_are_the_usual_ones(rng, options, shape, dtype):
    X = gaussian.table(rng, *shape)[0].astype(dtype)
    model, right = PCA(3, **options).fit(X), PCA(3).fit(X)
    assert_same_fit(model, right, 0)
    assert (model.n_iter_, model.solver_) == (1, right.solver_)
    assert_array_equal(model.transform(X), right.transform(X))
    assert_array_equal(model.impute(X), X)


@pytest.mark.parametrize("k", [2, 6, None])
@pytest.mark.parametrize("options", [{}, {"standardize": True, "whiten": True, "feature_weight": np.arange(1, 9)}])
def test_a_row_is_scored_as_completed_by_its_conditional_mean(rng, k, options):
    model = PCA(k, missing="em", **options).fit(gaussian.table(rng, 300, 8)[1])
    X = gaussian.table(rng, 40, 8, share=0.5)[1]
    completed = model.impute(X)
    assert_allclose(completed, gaussian.expectation(X, model.mean_, model.get_covariance())[0], atol=1e-9)
    assert_array_equal(completed[~np.isnan(X)], X[~np.isnan(X)])
    for method in (getattr(model, name) for name in METHODS):
        assert_allclose(method(X), method(completed), atol=1e-12)
        assert_allclose(method(X[3]), method(X)[3], atol=1e-12)
        assert_allclose(method(X.reshape(2, 20, 8))[1], method(X)[20:], atol=1e-12)
    assert_array_equal(model.impute(X[3], out=np.empty(8)), completed[3])
    assert_allclose(model.transform(X[3], out=np.empty(model.n_components_)), model.transform(X)[3], atol=1e-12)
    assert model.impute(X.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize("missing", ["em", "mean"])
@pytest.mark.parametrize("k", [2, None, "mle"])
def test_empty_rows_and_columns_are_left_out(rng, missing, k):
    X = gaussian.table(rng, 120, 6)[1]
    wider, empty = with_empty_lines(X), [0, 4]
    model, right = (
        PCA(k, missing=missing, standardize=True).fit(wider),
        PCA(k, missing=missing, standardize=True).fit(X),
    )
    assert np.isnan(model.mean_[empty]).all() and not model.components_[:, empty].any()
    assert (model.n_samples_, model.n_components_) == (120, right.n_components_)
    assert model.noise_variance_ == pytest.approx(right.noise_variance_)
    wider[5, 0] = 1e6  # the model knows nothing of this column
    for name in METHODS:
        found = getattr(model, name)(wider)
        assert np.isnan(found[2]).all()
        assert_allclose(np.delete(found, 2, 0), getattr(right, name)(X), atol=1e-7)
    rebuilt = model.inverse_transform(right.transform(X))
    assert np.isnan(rebuilt[:, empty]).all() and np.isnan(model.get_covariance()[empty]).all()
    assert_allclose(np.delete(rebuilt, empty, 1), right.inverse_transform(right.transform(X)), atol=1e-7)
    assert_array_equal(model.impute(wider)[[2, 5], 0], [np.nan, 1e6])
    assert_array_equal(model.impute(wider)[2], model.mean_)


def test_impute_keeps_the_order_and_labels_of_a_frame(rng):
    frame = pd.DataFrame(gaussian.table(rng, 50, 4)[1], columns=list("abcd"), index=np.arange(50) * 2)
    model = PCA(2, missing="em", output_type="input").fit(frame)
    pd.testing.assert_frame_equal(model.impute(frame[list("dbca")]), model.impute(frame)[list("dbca")])
    pd.testing.assert_series_equal(model.impute(frame.loc[4]), model.impute(frame).loc[4], check_names=False)


@pytest.mark.parametrize("start", ["partial_fit", "fit"])
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"center": False}])
def test_streams_with_gaps_are_exact(rng, tmp_path, start, options):
    whole, X = gaussian.table(rng, 200, 7)
    X[:60, 2], X[:, 5], X[120:150] = np.nan, np.nan, whole[120:150]
    X, weights = np.delete(X, 5, 1) + np.linspace(0, 9, 200)[:, None], rng.integers(0, 3, 200)
    X += 1e6 * options.get("center", True)
    model = getattr(PCA(3, missing="mean", **options), start)(X[:50], sample_weight=weights[:50])
    assert np.isnan(model.mean_[2])
    for rows in np.split(np.arange(50, 200), [1, 70, 100]):
        model.save(tmp_path / "stream")
        model = PCA.load(tmp_path / "stream").partial_fit(X[rows], sample_weight=weights[rows])
    filled = gaussian.mean_filled(X, weights)
    assert_same_fit(model, PCA(3, **options).fit(filled, sample_weight=weights), 1e-8)
    assert_allclose(model.impute(X), filled)
    batches = PCA(3, missing="mean", **options).fit(iter(np.split(X, 20)))
    assert_same_fit(batches, PCA(3, missing="mean", **options).fit(X), 1e-8)


def test_a_bad_batch_changes_nothing(rng):
    X = gaussian.table(rng, 60, 5)[1]
    model = PCA(2, missing="mean").partial_fit(X)
    for batch, message in [
        (np.where(X > 3, np.inf, X), "infinity"),
        (X[:, :4], "columns"),
        (np.ones((9, 4)), "columns"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(batch)
    assert_same_fit(model.partial_fit(np.full(5, np.nan)), PCA(2, missing="mean").fit(X))


@pytest.mark.parametrize("options", [{"missing": "em"}, {"missing": "mean", "center": False, "missing_values": -9.0}])
def test_a_saved_model_completes_rows_as_before(rng, tmp_path, options):
    X = with_empty_lines(gaussian.table(rng, 80, 6)[1])
    model = PCA(2, **options).fit(X)
    model.save(tmp_path / "model")
    for copy in (PCA.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (repr(copy), copy.n_iter_) == (repr(model), model.n_iter_)
        assert_array_equal(copy.impute(X), model.impute(X))
        assert_array_equal(copy.mean_, model.mean_)


@pytest.mark.parametrize("missing", ["raise", "em"])
def test_invalid_rows_are_nan_or_named(rng, missing):
    X = gaussian.table(rng, 60, 5)[0]
    model, bad = PCA(2, missing=missing).fit(X), X.copy()
    bad[7, 2] = np.inf
    for method in (getattr(model, name) for name in METHODS):
        right = method(X)
        right[7] = np.nan
        assert_allclose(method(bad, invalid="nan"), right)
        with pytest.raises(ValueError, match="infinity at row 7, column 2"):
            method(bad)
    scores = model.fit_transform(bad, sample_weight=np.arange(60) != 7, invalid="nan")
    assert_array_equal(np.isnan(model.inverse_transform(scores, invalid="nan")).all(1), np.arange(60) == 7)


def test_errors_say_why(rng):
    X = gaussian.table(rng, 30, 4)[1]
    for call, message in [
        (lambda: PCA().fit(X), r"NaN \(a missing value\) at row .*missing="),
        (lambda: PCA(missing="pairwise").fit(X), "missing must be one of"),
        (lambda: PCA(missing_values=-1).fit(X), "needs missing="),
        (lambda: PCA(missing="em").partial_fit(X), "several passes"),
        (lambda: PCA(missing="em").fit(iter([X])), "several passes"),
        (lambda: PCA(missing="em", standardize=True, clip=3).fit(X), "clip"),
        (lambda: PCA().fit(np.nan_to_num(X)).impute(X), "missing="),
        (lambda: PCA(missing="mean").fit(np.where(X > 3, np.inf, X)), "infinity at row"),
        (lambda: PCA(missing="mean").fit(X, sample_weight=-np.ones(30)), "not negative"),
        (lambda: PCA(missing="mean").fit(X).transform(X, invalid="skip"), "invalid must be one of"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("missing", ["em", "mean"])
def test_no_filled_table_is_held(rng, missing):
    X = np.tile(gaussian.table(rng, 5000, 16, share=0.01)[1].astype(np.float32), (80, 1))
    assert peak_memory(lambda: PCA(2, missing=missing).fit(X).hotelling_t2(X)) < X.nbytes / 2


def test_progress_shows_each_pass(rng, capsys):
    pytest.importorskip("tqdm")
    model = PCA(2, missing="em").fit(gaussian.table(rng, 50, 6)[1], progress=True)
    assert capsys.readouterr().err.count("100%") >= model.n_iter_


@pytest.mark.parametrize("missing", ["raise", "em", "mean"])
def test_the_estimator_takes_gaps_when_it_says_so(rng, missing):
    sklearn = pytest.importorskip("fastpca.sklearn")
    from sklearn.utils import get_tags

    estimator = sklearn.PCA(2, missing=missing)
    assert get_tags(estimator).input_tags.allow_nan == (missing != "raise")
    if missing != "raise":
        X = with_empty_lines(gaussian.table(rng, 60, 6)[1])
        right = PCA(2, missing=missing).fit(X)
        for form in (X, np.ma.masked_invalid(X), X.astype(object)):
            assert_allclose(estimator.fit_transform(form), right.transform(X))
        assert_allclose(estimator.impute(X), right.impute(X))
        assert np.isfinite(estimator.score(X)) and hasattr(estimator, "partial_fit") == (missing == "mean")
