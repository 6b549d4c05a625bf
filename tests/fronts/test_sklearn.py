"""The estimator passes scikit-learn's checks and its own tests of PCA, but for the documented differences."""

import copy
import inspect
import os
import pickle
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

pytest.importorskip("sklearn")

from sklearn import config_context, decomposition
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr
from sklearn.utils.estimator_checks import check_estimator

import fastpca
from fastpca.sklearn import PCA
from routes import B

X, y = load_wine(return_X_y=True)
OWN = "standardize center ddof feature_weight clip output_type missing missing_values".split()
ATTRIBUTES = "components_ explained_variance_ explained_variance_ratio_ singular_values_ mean_ noise_variance_".split()

# scikit-learn's tests that must fail, each for a difference that docs/scikit-learn.md lists.
DIFFERENCES = {
    "test_sparse_pca_solver_error": "every solver takes sparse input",
    "test_pca_validation": "every solver takes every n_components",
    "test_n_components_mle_error": "every solver takes every n_components",
    "test_n_components_none": "arpack keeps min(n, d) too",
    "test_pca_score": "whitening does not change the score",
    "test_pca_svd_solver_auto": "reads a private attribute",
    "test_pca_n_components_mostly_explained_variance_ratio": "a share that is reached exactly is enough",
    "test_fit_mle_too_few_samples": "the wording of the error",
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator", [PCA(), PCA(2, whiten=True, standardize=True)], ids=repr)
def test_check_estimator(estimator):
    check_estimator(estimator)


def test_scikit_learns_own_tests(tmp_path):
    (tmp_path / "swap.py").write_text(
        "import fastpca.sklearn, sklearn.decomposition\nsklearn.decomposition.PCA = fastpca.sklearn.PCA\n"
    )
    command = [sys.executable, "-m", "pytest", "-p", "swap", "--junitxml=report.xml", "-k", "not array_api"]
    run = subprocess.run(
        [*command, "--tb=line", "--pyargs", "sklearn.decomposition.tests.test_pca"],
        cwd=tmp_path,
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    cases = list(ElementTree.parse(tmp_path / "report.xml").iter("testcase"))
    failed = {case.get("name").partition("[")[0] for case in cases if {"failure", "error"} & {c.tag for c in case}}
    assert len(cases) > 200, run.stdout
    assert failed == set(DIFFERENCES), run.stdout


def test_takes_every_argument_with_the_same_default():
    ours, theirs = PCA().get_params(), decomposition.PCA().get_params()
    assert ours == theirs | {name: getattr(fastpca.PCA(), name) for name in OWN}
    assert list(inspect.signature(PCA).parameters) == [*inspect.signature(decomposition.PCA).parameters, *OWN]


@pytest.mark.parametrize("n_components", [0, 3, 0.9999, "mle", None])
def test_agrees_with_scikit_learn(n_components):
    ours, theirs = PCA(n_components).fit(X), decomposition.PCA(n_components, svd_solver="full").fit(X)
    for name in [*ATTRIBUTES, "n_components_", "n_samples_", "n_features_in_"]:
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, atol=1e-10, err_msg=name)
    for method in ("transform", "score_samples", "score"):
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), rtol=1e-6, atol=1e-8, err_msg=method)
    assert_allclose(ours.get_covariance(), theirs.get_covariance(), rtol=1e-8)
    assert_allclose(ours.get_precision(), theirs.get_precision(), rtol=1e-6, atol=1e-9)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())


@pytest.mark.parametrize("solver", ["full", "covariance_eigh", "arpack", "randomized"])
def test_every_solver_gives_the_same_answer(solver):
    assert_array_equal(PCA(svd_solver=solver).fit(X).components_, PCA().fit(X).components_)
    assert_allclose(PCA(2, svd_solver=solver).fit_transform(sparse.csr_array(X)), PCA(2).fit_transform(X))


def test_a_failed_fit_changes_nothing():
    model = PCA(2).fit(X)
    before = model.transform(X)
    for bad in ({"svd_solver": "fast"}, {"n_components": -1}, {"n_components": 4}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            model.set_params(**{"svd_solver": "auto", **bad}).fit(X[:, :3])
    assert_array_equal(model.transform(X), before)


def test_not_fitted():
    assert not hasattr(PCA(), "components_")
    with pytest.raises(NotFittedError):
        PCA().get_precision()


def test_a_stream_of_too_few_rows_is_not_fitted_yet():
    model = PCA(2).partial_fit(X[:1])
    assert not hasattr(model, "components_") and "PCA" in estimator_html_repr(model)
    with pytest.raises(NotFittedError, match="too few rows"):
        model.transform(X)
    assert_allclose(model.partial_fit(X[1:]).components_, PCA(2).fit(X).components_, atol=1e-12)


def test_a_model_that_could_not_be_loaded_is_not_saved(tmp_path):
    stretched = PCA(2).fit(X)
    stretched.components_ = 2 * stretched.components_
    for model in stretched, PCA(0).fit(X):
        with pytest.raises(ValueError, match="at least one component, each of length 1"):
            model.model_.save(tmp_path / "model.npz")
    assert not list(tmp_path.iterdir())


def test_standardize():
    model = PCA(3, standardize=True).fit(X)
    scaled = (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)
    assert_allclose(model.transform(X), decomposition.PCA(3).fit_transform(scaled), atol=1e-10)
    assert_allclose(model.get_precision(), np.linalg.inv(model.get_covariance()), rtol=1e-7)
    assert_allclose(model.score_samples(X), stats.multivariate_normal(model.mean_, model.get_covariance()).logpdf(X))


@pytest.mark.parametrize("n_components", [0, 3])
def test_weights_and_batches_equal_repeated_rows(n_components):
    weights = np.arange(len(X)) % 3
    repeated = X.repeat(weights, axis=0)
    streamed = PCA(n_components)
    for row in repeated[:100]:
        streamed.partial_fit(row[None])
    streamed.score(X)
    streamed = pickle.loads(pickle.dumps(streamed)).partial_fit(repeated[100:])
    expected = decomposition.PCA(n_components, svd_solver="full").fit(repeated)
    for model in (streamed, PCA(n_components).fit(X, sample_weight=weights)):
        for name in ATTRIBUTES:
            assert_allclose(getattr(model, name), getattr(expected, name), rtol=1e-8, atol=1e-10)
        assert_allclose(model.score(X, sample_weight=weights), expected.score(repeated))


def test_a_copy_has_its_own_rows():
    model = PCA().partial_fit(X)
    copy.copy(model).partial_fit(X)
    assert model.n_samples_ == len(X)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_score_is_finite_for_singular_models(dtype):
    digits = load_digits().data.astype(dtype)  # some pixels are constant in one fold but not in the next
    for model, data in [(PCA(), digits), (PCA(63), digits), (PCA(), digits[:30]), (PCA(1), np.ones((9, 3), dtype))]:
        assert np.isfinite(cross_val_score(model, data, cv=3)).all()
        assert np.isfinite(model.fit(data).get_precision()).all()


def test_the_floor_leaves_small_variances_alone():
    data = np.random.default_rng(0).normal(size=(50, 2)) * [1, 1e-12]
    padded = np.c_[data, np.zeros(50)]
    gaps = PCA().fit(padded).score_samples(padded) - PCA().fit(data).score_samples(data)
    assert np.ptp(gaps) < 1e-9


def test_axes_of_zero_variance_do_not_depend_on_row_order():
    data = np.c_[X[:, :3], X[:, :3] @ np.random.default_rng(0).normal(size=(3, 3)), np.ones(len(X))]
    axes = PCA().fit(data).components_
    assert_allclose(PCA().fit(data[::-1]).components_, axes, atol=1e-9)
    assert_allclose(axes @ axes.T, np.eye(7), atol=1e-13)
    assert_array_equal(axes[-1], np.eye(7)[-1])


@pytest.mark.parametrize("shape", [(20, 21), (20, 500)])
def test_the_last_axis_of_wide_data_is_fixed_too(shape):
    data = np.random.default_rng(0).normal(size=shape)
    axes = PCA().fit(data).components_
    assert_allclose(PCA().fit(data[::-1]).components_, axes, atol=1e-9)
    assert_allclose(axes @ axes.T, np.eye(20), atol=1e-13)


def test_components_can_be_flipped():
    model = PCA(2).fit(X)
    scores = model.transform(X)
    model.components_ = model.components_ * [[1], [-1]]
    assert_allclose(model.transform(X), scores * [1, -1])
    model.components_ *= -1
    assert_allclose(model.transform(X), scores * [-1, 1])
    loadings, row = model.loadings_, model.components_[1]
    model.transform(X)
    row *= -1
    assert_allclose(model.loadings_, loadings * [1, -1])
    model.components_[0] *= -1
    assert_allclose(pickle.loads(pickle.dumps(model)).transform(X), scores * [1, -1])


def test_fewer_components():
    model = PCA().fit(B)
    model.components_ = model.components_[:1]
    assert_allclose(model.inverse_transform(model.transform(B)), [[2, 2], [-2, -2], [0, 0], [0, 0]], atol=1e-12)
    assert_allclose([*model.explained_variance_, model.noise_variance_], [16 / 3, 4 / 3])
    assert list(model.get_feature_names_out()) == ["pca0"]


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("mix", [[[0, 1], [1, 0]], [[0.6, 0.8], [-0.8, 0.6]], [[2, 0], [1, 1]]])
def test_results_follow_rotated_components(mix, in_place):
    model, plain = PCA(2).fit(X), PCA(2).fit(X)
    if in_place:
        model.components_[:] = mix @ model.components_
    else:
        model.components_ = mix @ model.components_
    scores = model.transform(X)
    assert_allclose(scores, plain.transform(X) @ np.transpose(mix), atol=1e-10)
    assert_allclose(model.explained_variance_, scores.var(axis=0, ddof=1))
    assert_allclose(model.loadings_, model.components_.T * scores.std(axis=0, ddof=1))
    assert_allclose(model.model_.hotelling_t2(X), plain.model_.hotelling_t2(X))
    assert_allclose(model.get_precision(), plain.get_precision())


def test_axes_of_unknown_variance_are_refused():
    model = PCA(2).fit(X)
    axes, scores = model.components_.copy(), model.transform(X)
    for other in (np.eye(2, X.shape[1]), axes[[0, 0]], axes[:1] + axes[1:], axes[:, 1:], axes * np.nan):
        with pytest.raises(ValueError, match="components_ m"):
            model.components_ = other
    with pytest.raises(ValueError, match="not known"):
        model.components_ += 1
    assert_array_equal(model.components_, axes)
    assert_array_equal(model.transform(X), scores)


def test_partial_fit_is_hidden_where_it_cannot_go_on(rng):
    assert hasattr(PCA(), "partial_fit") and hasattr(PCA().fit(X), "partial_fit")
    assert not hasattr(PCA(2).fit(rng.standard_normal((10, 2000))), "partial_fit")


def test_routed_weights_pass_it_by_unless_it_asks(rng):
    weights = rng.random(len(X)) + 0.5
    with config_context(enable_metadata_routing=True):
        last = LinearRegression().set_fit_request(sample_weight=True)
        theirs, ours, asking = (
            make_pipeline(pca, clone(last)).fit(X, X[:, 0], sample_weight=weights)
            for pca in (decomposition.PCA(2), PCA(2), PCA(2).set_fit_request(sample_weight=True))
        )
        assert_allclose(ours.predict(X), theirs.predict(X))
    assert asking[0].n_samples_ == pytest.approx(weights.sum())


def test_grid_search_in_processes():
    def search(pca, jobs):
        pipeline = make_pipeline(StandardScaler(), pca, LogisticRegression())
        return GridSearchCV(pipeline, {"pca__n_components": [1, 2, 5]}, n_jobs=jobs, error_score="raise").fit(X, y)

    ours, theirs = search(PCA(), 2), search(decomposition.PCA(), 1)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_weights_pass_through_a_pipeline():
    weights = np.arange(len(X)) % 3
    scores = make_pipeline(PCA(2)).fit_transform(X, pca__sample_weight=weights)
    assert_allclose(scores, PCA(2).fit(X.repeat(weights, axis=0)).transform(X))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output(library):
    module, _ = pytest.importorskip(library), pytest.importorskip("pandas")
    frame = load_wine(as_frame=True).data[::-1]
    model = PCA(2).set_output(transform=library)
    for scores in (model.fit_transform(frame), model.transform(frame[frame.columns[::-1]])):
        assert isinstance(scores, module.DataFrame)
        assert list(scores.columns) == ["pca0", "pca1"]
        assert library == "polars" or scores.index.equals(frame.index)
        assert_allclose(scores.to_numpy(), PCA(2).fit_transform(X[::-1]))
    assert_allclose(model.inverse_transform(scores), model.inverse_transform(scores.to_numpy()))


def test_feature_names():
    pd = pytest.importorskip("pandas")
    frame = load_wine(as_frame=True).data
    model = PCA().fit(frame)
    assert_array_equal(model.feature_names_in_, frame.columns)
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.transform(X)
    with pytest.raises(ValueError, match="missing: 'ash'"):
        model.transform(frame.drop(columns="ash"))
    assert not hasattr(model.fit(pd.DataFrame(X)), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        model.fit(X).transform(frame)


def test_masked_cells_get_no_scores():
    masked = np.ma.masked_array(X, np.arange(X.size).reshape(X.shape) == 0)
    weights = np.arange(len(X)) > 0
    assert_allclose(PCA().fit(masked, sample_weight=weights).mean_, X[1:].mean(axis=0))
    with pytest.raises(ValueError, match="masked"):
        PCA().fit_transform(masked, sample_weight=weights)
    with pytest.raises(ValueError, match="masked"):
        PCA().fit(list(masked))


def test_dask_arrays_stay_lazy():
    array = pytest.importorskip("dask.array")
    scores = PCA(2).fit_transform(array.from_array(X, (50, 13)))
    assert isinstance(scores, array.Array)
    assert_allclose(scores.compute(), PCA(2).fit_transform(X))
