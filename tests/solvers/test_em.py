"""`missing="em"` finds the greatest likelihood, or says why there is none."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastpca
import gaussian
from fastpca import PCA
from fastpca._solvers.gaps import acceleration, low_rank


def assert_stationary(X, model, weights=None, atol=2e-9):
    """One more step of textbook EM must give the same model. It must have ddof=0."""
    scale, k = model.scale_, model.n_components_
    Y, covariance = (X - model.mean_) / scale, model.get_covariance() / np.outer(scale, scale)
    mean, expected = gaussian.em_step(Y, np.zeros(len(scale)), covariance, weights)
    if model.center is not True:
        mean, expected = 0 * mean, expected + np.outer(mean, mean)
    values = np.linalg.eigvalsh(expected)[::-1]
    assert_allclose(mean, 0, atol=atol * values[0] ** 0.5)
    assert_allclose(model.explained_variance_, values[:k], rtol=atol)
    assert_allclose(model.components_ @ expected / values[:k, None], model.components_, atol=atol)
    assert_allclose(model.noise_variance_, values[k:].sum() / max(len(values) - k, 1), rtol=atol)
    assert_allclose(model.explained_variance_ratio_, values[:k] / values.sum(), rtol=atol)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.integers(0, 999),
    st.sampled_from([(120, 6, None), (150, 9, 8), (200, 12, 2), (100, 30, 5), (25, 60, 2)]),
    st.floats(0.01, 0.4),
    st.booleans(),
    st.booleans(),
    st.booleans(),
)
def test_the_fit_is_a_fixed_point(seed, case, share, weighted, standardize, center):
    rng, (n, d, k) = np.random.default_rng(seed), case
    X, weights = gaussian.table(rng, n, d, share=share)[1], rng.uniform(0.5, 3, n) if weighted else None
    X[0, 0] = np.nan
    model = PCA(k, missing="em", ddof=0, standardize=standardize, center=center).fit(X, sample_weight=weights)
    assert_stationary(X, model, weights)
    assert model.n_iter_ > 1


def test_both_routes_agree_and_never_lose_likelihood(rng, monkeypatch):
    X, accepted, models = gaussian.table(rng, 300, 25, share=0.15)[1], [], []
    attempts = acceleration._attempts
    monkeypatch.setattr(acceleration, "_attempts", lambda step, *rest: accepted.append(step) or attempts(step, *rest))
    for forms_matrix in (True, False):
        accepted.clear()
        monkeypatch.setattr(low_rank, "forms_matrix", lambda *_, choice=forms_matrix: choice)
        models.append(PCA(6, missing="em", ddof=0).fit(X))
        assert all(after.likelihood >= before.likelihood - 1e-11 for before, after in pairwise(accepted))
        # The constant terms, and the unit of the solver.
        constant = np.isfinite(X).sum() * np.log(np.sqrt(2 * np.pi) * 2.0 ** models[-1]._fitted().exponent)
        right = gaussian.log_likelihood(X, models[-1].mean_, models[-1].get_covariance())
        assert accepted[-1].likelihood * len(X) - constant == pytest.approx(right, rel=1e-10)
    assert_allclose(models[0].get_covariance(), models[1].get_covariance(), atol=1e-8)


def test_a_monotone_pattern_has_andersons_closed_form(rng):
    X = rng.standard_normal((80, 2)) @ [[1, 0.8], [0, 0.5]]
    slope, intercept = np.polyfit(X[:50, 0], X[:50, 1], 1)
    residual, variance = np.var(X[:50, 1] - slope * X[:50, 0]), X[:, 0].var()
    X[50:, 1] = np.nan
    model = PCA(missing="em", ddof=0).fit(X)
    assert_allclose(model.mean_, [X[:, 0].mean(), intercept + slope * X[:, 0].mean()], atol=1e-9)
    right = [[variance, slope * variance], [slope * variance, residual + slope**2 * variance]]
    assert_allclose(model.get_covariance(), right, rtol=1e-9)


def test_ddof_scales_the_variances_and_standardize_uses_the_seen_cells(rng):
    X = gaussian.table(rng, 100, 8)[1]
    model = PCA(2, missing="em", standardize=True).fit(X)
    assert_allclose(model.scale_, np.nanstd(X, 0, ddof=1))
    plain = PCA(2, missing="em", ddof=0).fit(X / model.scale_)
    assert_allclose(model.explained_variance_, plain.explained_variance_ * 100 / 99, rtol=1e-9)


@pytest.mark.parametrize("k", [3, None])
def test_means_and_units_cost_no_digits(rng, k):
    X = np.round(gaussian.table(rng, 200, 9)[1] * 1024) / 1024
    model, far = (PCA(k, missing="em").fit(table) for table in (X, (X + 2.0**30) * 2.0**400))
    assert_allclose(far.explained_variance_, model.explained_variance_ * 2.0**800, rtol=1e-9)
    mixed = X * np.logspace(-3, 3, 9)
    if k is None:
        units = np.outer(*[np.logspace(-3, 3, 9)] * 2)
        assert_allclose(PCA(missing="em").fit(mixed).get_covariance() / units, model.get_covariance(), atol=1e-8)
    else:
        assert_stationary(mixed, PCA(k, missing="em", ddof=0).fit(mixed), atol=1e-8)


@pytest.mark.parametrize("k", [3, 5, None])
def test_rows_without_noise_are_recovered(rng, k):
    whole, X = gaussian.table(rng, 200, 14, share=0.15, noise=0)
    model = PCA(k, missing="em").fit(X)
    assert (model.rank_, model.noise_variance_) == (3, 0)
    assert_allclose(model.explained_variance_[:3], PCA(3).fit(whole).explained_variance_, rtol=1e-9)
    assert_allclose(model.impute(X), whole, atol=1e-8)


def test_collinear_and_one_hot_columns(rng):
    whole, X = gaussian.table(rng, 400, 5)
    hot = np.eye(3)[rng.integers(3, size=400)]
    hot[rng.random(400) < 0.2] = np.nan
    copy = np.where(rng.random(400) < 0.3, np.nan, 2 * whole[:, 0])
    model = PCA(missing="em", ddof=0).fit(np.c_[X, hot, copy])
    assert model.rank_ == 7
    merged = np.c_[np.where(np.isnan(copy), X[:, 0], copy / 2), X[:, 1:], hot[:, :2]]
    assert_allclose(model.get_covariance()[:7, :7], fastpca.covariance(merged, missing="em", ddof=0), atol=1e-8)


def test_rare_columns_and_nine_gaps_in_ten(rng):
    X = gaussian.table(rng, 300, 20, share=0.05)[1]
    for column, cells in enumerate([1, 2, 4, 20]):
        X[:cells, column], X[cells:, column] = rng.standard_normal(cells), np.nan
    model = PCA(3, missing="em", ddof=0).fit(X)
    assert_stationary(X, model)
    assert model.mean_[0] == X[0, 0] and not model.components_[:, 0].any()
    X = gaussian.table(rng, 500, 40, share=0.9)[1]
    assert_stationary(X, PCA(2, missing="em", ddof=0).fit(X))


def test_patterns_that_determine_no_model_are_refused(rng, monkeypatch):
    whole, X = gaussian.table(rng, 200, 8, share=0.05)
    X[:100, 0] = X[100:, 1] = np.nan
    assert_stationary(X, PCA(2, missing="em", ddof=0).fit(X))
    with pytest.raises(ValueError, match="no row has cells in both column 0 and column 1"):
        PCA(missing="em").fit(X)
    X[:100, :4], X[100:, 4:] = np.nan, np.nan
    X[100:, 1] = whole[100:, 1]
    with pytest.raises(ValueError, match="never seen together"):
        PCA(2, missing="em").fit(X)
    X = whole.copy()
    X[3:, 0] = np.nan
    with pytest.raises(ValueError, match="only 3 rows have all of the"):
        PCA(missing="em").fit(X)
    with pytest.raises(ValueError, match="needs more rows than columns"):
        PCA(missing="em").fit(X[1:7])
    with pytest.raises(ValueError, match="unknowns"):
        PCA(5, missing="em").fit(X[1:7])
    with pytest.raises(ValueError, match="no cells"):
        PCA(missing="em").fit(np.full((5, 3), np.nan))
    monkeypatch.setattr(acceleration, "MOST_PASSES", 3)
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        PCA(2, missing="em").fit(gaussian.table(rng, 50, 8)[1])


def test_fertility_rates():
    datasets = pytest.importorskip("statsmodels.datasets")
    X = datasets.fertility.load_pandas().data.iloc[:, 4:].to_numpy(float)
    model = PCA(3, missing="em", ddof=0).fit(X)
    rows, columns = ~np.isnan(X).all(1), ~np.isnan(X).all(0)
    assert_array_equal(np.isnan(model.mean_), ~columns)
    X = X[rows][:, columns]
    inner = PCA(3, missing="em", ddof=0).fit(X)
    assert_stationary(X, inner)
    assert_allclose(model.components_[:, columns], inner.components_, atol=1e-8)


@pytest.mark.parametrize(("k", "share"), [(3, 0.1), (3, 0.5), (None, 0.1)])
def test_the_bits_do_not_depend_on_threads(rng, k, share):
    X, results = gaussian.table(rng, 3000, 24, share=share)[1], []
    for threads in (1, 3):
        fastpca.set_num_threads(threads)
        model = PCA(k, missing="em").fit(X)
        results.append(np.r_[model.components_, model.impute(X), fastpca.covariance(X, missing="pairwise")])
    assert_array_equal(*results)
