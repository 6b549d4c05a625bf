"""The rules that tell signal from noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastpca.sklearn
from fastpca import PCA
from fastpca._solvers.rules.hard_threshold import median_multiple
from fastpca._solvers.rules.parallel_analysis import count_above_noise
from oracle import SOLVERS

every_rule = pytest.mark.parametrize("rule", ["parallel", "gavish-donoho"])


def planted(n, d, k=4):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, k)) @ rng.normal(size=(k, d)) + rng.normal(size=(n, d)) + 10


@pytest.mark.parametrize(("rule", "standardize"), [("parallel", False), ("parallel", True), ("gavish-donoho", False)])
@pytest.mark.parametrize("shape", [(500, 30), (300, 100), (60, 400)])
def test_planted_components_are_found(rule, shape, standardize):
    X = planted(*shape)
    model, counted = PCA(rule, standardize=standardize).fit(X), PCA(4, standardize=standardize).fit(X)
    assert_allclose(model.components_, counted.components_, atol=1e-9)
    assert_allclose(model.noise_variance_, counted.noise_variance_)
    assert PCA(rule, standardize=standardize).fit(planted(*shape, k=0)).n_components_ == 1


@every_rule
def test_every_route_takes_a_rule(rule, tmp_path):
    X = planted(120, 30)
    PCA(rule).partial_fit(X[:50]).save(tmp_path / "model.npz")
    models = [
        *(PCA(rule, solver=solver).fit(X) for solver in SOLVERS),
        PCA.load(tmp_path / "model.npz").partial_fit(X[50:]),
        PCA(rule).fit_covariance(np.cov(X.T), n_samples=120),
        PCA(rule).fit(np.c_[X, np.ones((120, 40))].astype("f4")),
        PCA(rule).fit(X * 1e-200),
        PCA(rule, missing="mean").fit(np.where(X == X[5, 7], np.nan, X)),
        PCA(rule, missing="em").fit(np.where(X == X[5, 7], np.nan, X)),
        fastpca.sklearn.PCA(rule).fit(X),
    ]
    assert_array_equal([model.n_components_ for model in models], 4)
    with pytest.raises(ValueError, match="needs n_samples"):
        PCA(rule).fit_covariance(np.cov(X.T))
    with pytest.raises(ValueError, match="number of rows"):
        PCA(rule, ddof=0).fit(X, sample_weight=1 / 120)


@every_rule
def test_degenerate_tables(rule):
    for X in (np.ones((5, 3)), planted(9, 1), planted(2, 70), planted(9, 2), np.tile(planted(99, 1), 60)):
        assert PCA(rule).fit(X).n_components_ == PCA(rule, standardize=True).fit(X).n_components_ == 1


def test_the_hard_threshold_has_its_published_values():
    assert_allclose([median_multiple(ratio) for ratio in (0.05, 0.5, 1)], [1.5194, 2.1711, 2.8582], atol=3e-4)
    assert_allclose(median_multiple(1e-9), np.sqrt(2))


@pytest.mark.parametrize(
    ("n", "variances"),
    [(50, np.ones(4)), (80, np.ones(50)), (12, np.ones(200)), (40, np.geomspace(9, 1, 8)), (12, 1 / np.arange(1, 201))],
    ids=["few", "tall", "wide", "unequal", "wide and unequal"],
)
def test_parallel_analysis_cuts_at_the_95th_percentile_of_tables_of_noise(rng, n, variances):
    noise = rng.standard_normal((400, n, len(variances)))
    noise = (noise - noise.mean(axis=1, keepdims=True)) / noise.std(axis=1, keepdims=True) * np.sqrt(variances / n)
    second = np.linalg.svd(noise, compute_uv=False)[:, 1] ** 2
    for level, count in ((0.89, 1), (0.99, 2)):
        values = np.r_[variances.sum(), np.quantile(second, level), np.zeros(len(variances) - 2)]
        assert count_above_noise(values, variances, n - 1) == count
