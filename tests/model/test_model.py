"""The options and attributes of `PCA`."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from sklearn import decomposition

import fastpca
import oracle
from fastpca import PCA
from routes import B, C, both_precisions, every_fit, every_model

X = oracle.with_spectrum([6, 5, 4, 3, 2, 1.5, 1], 60) + np.arange(7) * 10
VARIANCES = np.array([36, 25, 16, 9, 4, 2.25, 1])


def assert_same_model(found, expected):
    for name in "components_", "explained_variance_", "singular_values_", "mean_", "scale_", "noise_variance_":
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-9, atol=1e-8, err_msg=name)
    assert found.n_samples_ == expected.n_samples_


@every_model
def test_attributes(fit):
    model = fit(X, 3)
    _, singular, axes = linalg.svd(X - X.mean(axis=0))
    assert_allclose(np.abs(model.components_ @ axes[:3].T), np.eye(3), atol=1e-9)
    oracle.assert_sign_rule(model.components_)
    assert_allclose(model.explained_variance_, VARIANCES[:3])
    assert_allclose(model.explained_variance_ratio_, VARIANCES[:3] / VARIANCES.sum())
    assert_allclose(model.singular_values_, singular[:3])
    assert_allclose(model.loadings_, model.components_.T * [6, 5, 4])
    assert_allclose(model.mean_, np.arange(7) * 10, atol=1e-13)
    assert_array_equal(model.scale_, np.ones(7))
    assert model.noise_variance_ == pytest.approx(VARIANCES[3:].mean())
    assert (model.n_components_, model.rank_, model.n_samples_, model.n_features_in_) == (3, 3, 60, 7)
    assert not hasattr(model, "feature_names_in_")


@pytest.mark.parametrize(
    ("element", "dtype"), [("f2", "f4"), ("f4", "f4"), ("f8", "f8"), ("g", "f8"), ("i1", "f8"), ("u4", "f8")]
)
def test_the_data_decides_the_result_type(element, dtype):
    data = (C + 2).astype(element)
    model = PCA(1).fit(data)
    results = [model.components_, model.explained_variance_, model.explained_variance_ratio_, model.singular_values_]
    results += [model.loadings_, model.get_covariance(), model.score_samples(data), PCA().fit(C).transform(data)]
    assert {result.dtype for result in results} == {np.dtype(dtype)}
    assert model.mean_.dtype == np.float64


@pytest.mark.parametrize(
    "container",
    [np.ndarray.tolist, lambda a: tuple(map(tuple, a)), lambda a: a.view(np.matrix), np.ma.array, memoryview],
    ids=["lists", "tuples", "matrix", "masked", "buffer"],
)
def test_containers(container):
    model = PCA(3).fit(container(X))
    assert_array_equal(model.components_, PCA(3).fit(X).components_)
    assert_array_equal(model.transform(container(X)), model.transform(X), strict=True)


def test_large_integers_in_an_object_array_stay_exact():
    assert_allclose(PCA().fit(B.astype(int).astype(object) + 2**62).explained_variance_, [16 / 3, 4 / 3])


@pytest.mark.parametrize(
    ("shape", "k", "solver"), [((5000, 60), None, "covariance"), ((30, 3000), 5, "gram"), ((2500, 2500), 2, "krylov")]
)
def test_the_route_suits_the_shape(shape, k, solver, rng):
    data = rng.standard_normal(shape, "f4")
    data[:, :2] *= [300, 200]
    assert PCA(k).fit(data).solver_ == solver


@pytest.mark.parametrize("solver", oracle.SOLVERS[1:])
def test_a_forced_route_is_reported(solver):
    assert PCA(2, solver=solver).fit(X).solver_ == solver


@every_model
def test_shares(fit):
    reached = np.cumsum(VARIANCES) / VARIANCES.sum()
    for count, share in enumerate(reached[:-1], 1):
        assert fit(X, share).n_components_ == count
        model = fit(X, share + 1e-6)
        assert model.n_components_ == count + 1
        assert model.noise_variance_ == pytest.approx(VARIANCES[count + 1 :].sum() / max(6 - count, 1))
    assert fit(np.c_[X, X], 1.0).n_components_ == 7


@every_model
def test_mle_agrees_with_scikit_learn(fit, rng):
    for rank, noise in (1, 0.3), (3, 0.5), (5, 1.5), (6, 0.1):
        data = oracle.with_spectrum(np.linspace(3, 1, rank), 80, 9) + noise * rng.standard_normal((80, 9))
        assert fit(data, "mle").n_components_ == decomposition.PCA("mle").fit(data).n_components_


@every_model
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("whiten", [False, True])
def test_scores_and_round_trip(fit, standardize, whiten):
    model = fit(X, standardize=standardize, whiten=whiten)
    scores = model.transform(X)
    assert_allclose(np.cov(scores.T), np.diag(np.ones(7) if whiten else model.explained_variance_), atol=1e-9)
    assert_allclose(scores.mean(axis=0), 0, atol=1e-12)
    assert_allclose(model.inverse_transform(scores), X, atol=1e-11)
    assert_allclose(model.transform(X[5]), scores[5], atol=1e-12)
    assert_allclose(model.transform(X.reshape(3, 20, 7)), scores.reshape(3, 20, 7), atol=1e-12)


@every_model
@pytest.mark.parametrize("ddof", [0, 1, 2.5])
def test_standardize_decomposes_the_correlation(fit, ddof):
    model = fit(X * np.geomspace(1e-9, 1e9, 7), standardize=True, ddof=ddof)
    assert_allclose(model.explained_variance_, linalg.eigvalsh(np.corrcoef(X.T))[::-1])
    assert_allclose(model.scale_, X.std(axis=0, ddof=ddof) * np.geomspace(1e-9, 1e9, 7))


@every_model
@pytest.mark.parametrize("ddof", [0, 1, 2.5])
def test_without_centring(fit, ddof):
    model = fit(X, center=False, ddof=ddof)
    assert_allclose(model.explained_variance_, linalg.svdvals(X) ** 2 / (60 - ddof))
    assert_array_equal(model.mean_, np.zeros(7))
    assert_allclose(model.transform(X), X @ model.components_.T, atol=1e-11)


@every_model
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"center": False}], ids=str)
def test_weights_repeat_rows(fit, options, rng):
    weights = rng.integers(0, 4, 60)
    expected = PCA(3, **options).fit(X.repeat(weights, axis=0))
    assert_same_model(fit(np.where(weights[:, None] > 0, X, np.nan), 3, weights, **options), expected)


@every_model
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_only_the_ratios_of_weights_matter_without_ddof(fit, unit, rng):
    weights = rng.uniform(1, 2, 60)
    expected = oracle.by_svd(X, weights, ddof=0).variances
    assert_allclose(fit(X, 3, weights * unit, ddof=0).explained_variance_, expected[:3])


@every_model
def test_weights_can_count_more_components_than_there_are_rows(fit):
    model = fit(X[:3], weights=np.array([2, 3, 4]))
    assert (model.n_components_, model.rank_) == (7, 2)
    oracle.assert_orthonormal(model.components_)


def test_zero_weight_hides_a_masked_cell():
    masked = np.ma.array(X, mask=np.eye(60, 7) > 0)
    assert_same_model(PCA(3).fit(masked, sample_weight=np.arange(60) >= 7), PCA(3).fit(X[7:]))


@every_fit
@both_precisions
def test_wide_tables_keep_as_many_components_as_rows(fit, dtype):
    model = fit(X.T.astype(dtype))
    assert (model.components_.shape, model.rank_, model.noise_variance_) == ((7, 60), 6, 0)
    oracle.assert_orthonormal(model.components_)
    oracle.assert_sign_rule(model.components_)


@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"center": False}, {"ddof": 0}], ids=str)
def test_fit_covariance(options):
    matrix = np.cov(X.T, ddof=options.get("ddof", 1))
    for given in matrix, matrix.tolist(), sparse.csr_array(matrix):
        model = PCA(3, **options).fit_covariance(given, mean=X.mean(axis=0), n_samples=60)
        assert_same_model(model, PCA(3, **options).fit(X))


def test_fit_covariance_without_a_mean_or_count():
    model = PCA().fit_covariance(np.cov(X.T))
    assert_allclose(model.explained_variance_, VARIANCES)
    assert_array_equal(model.mean_, np.zeros(7))
    assert model.n_samples_ is model.singular_values_ is None


@both_precisions
@pytest.mark.parametrize("decades", [0, 8])
@pytest.mark.parametrize("d", [9, 100])
def test_fit_covariance_finds_the_rank(dtype, decades, d):
    for seed in range(10):
        data = oracle.with_spectrum([3, 2, 1], 300, d, seed) * np.logspace(-decades / 2, decades / 2, d)
        for matrix in np.cov(data.T).astype(dtype), fastpca.covariance(data.astype(dtype)):
            assert PCA().fit_covariance(matrix).rank_ == 3
            assert PCA(3).fit_covariance(matrix).rank_ == 3


@every_fit
def test_inputs_are_not_changed(fit):
    data, weights = X.copy(), np.arange(60.0)
    data.flags.writeable = weights.flags.writeable = False
    fit(data, 3, weights, standardize=True, whiten=True).transform(data)
    assert_array_equal(data, X)
    assert_array_equal(weights, np.arange(60))


def test_settings_take_effect_at_the_next_fit():
    model = PCA(2).fit(X)
    scores = model.transform(X)
    model.whiten, model.n_components = True, 3
    assert_array_equal(model.transform(X), scores)
    assert_allclose(model.fit_transform(X).var(axis=0, ddof=1), np.ones(3))


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_are_independent(clone):
    model = PCA(3, whiten=True).fit(X)
    scores, other = model.transform(X), clone(model)
    assert_array_equal(other.transform(X), scores)
    assert other.partial_fit(X * 2).n_samples_ == 120
    assert_array_equal(model.transform(X), scores)


def test_repr_shows_what_was_changed():
    assert repr(PCA(3, whiten=True)) == "PCA(n_components=3, whiten=True)"
