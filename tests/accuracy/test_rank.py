"""Rounding noise is not counted as variance, and no variance is taken for noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastpca
import oracle
from fastpca import PCA
from routes import both_precisions, solve


def multiples_of_flags(seed, n, d, levels=2):
    """Columns that move together and have few distinct values, so that their rounding errors add up."""
    rng = np.random.default_rng(seed)
    return rng.integers(1, levels, (n, 1)) * (rng.random((n, 1)) < 0.2) * rng.choice([0.1, 0.3, 0.7, 1.1], d)


@pytest.mark.parametrize("solver", oracle.SOLVERS)
def test_a_share_of_no_variance_is_reached_by_one_component(solver):
    model = PCA(0.9, solver=solver).fit(np.ones((40, 1000)))
    assert model.explained_variance_.tolist() == [0]
    oracle.assert_orthonormal(model.components_)


def test_a_second_pass_over_columns_that_round_alike():
    assert [PCA().fit(multiples_of_flags(seed, 250, 150, 5)).rank_ for seed in range(10)] == [1] * 10


@pytest.mark.parametrize("route", ["partial_fit", "merge", "batch", "batch-lanes"])
@pytest.mark.parametrize("d", [12, 100])
def test_one_pass_over_columns_that_round_alike(route, d):
    assert [np.count_nonzero(solve(route, multiples_of_flags(seed, 700, d))[0]) for seed in range(30)] == [1] * 30


def test_constant_columns_of_a_stack_add_no_rank(rng):
    stack = rng.standard_normal((1000, 100, 40)) @ rng.standard_normal((40, 40)) * (rng.random((1000, 1, 40)) > 0.3)
    found = np.count_nonzero(fastpca.batch_pca(stack).explained_variance, axis=1)
    assert found.tolist() == np.count_nonzero(stack[:, 0], axis=1).tolist()


@pytest.mark.parametrize("route", ["partial_fit", "batch"])
def test_a_group_of_narrow_columns_hides_no_variance_of_wide_ones(route, rng):
    a, b, c = rng.standard_normal((3, 500, 1))
    X = np.c_[a + 1e-6 * b, a, 1e-3 * (c + 0.01 * rng.standard_normal((500, 100))) + 1e-3 * a]
    assert solve(route, X)[0].all()


@pytest.mark.parametrize("n", [40_000, 400_000])
def test_the_rounding_of_many_merges_is_allowed_for(n):
    for seed in range(4):
        moments = fastpca.Moments()
        for batch in multiples_of_flags(seed, n, 6).reshape(-1, 4, 6):
            moments.update(batch)
        assert PCA().fit_moments(moments).rank_ == 1


@both_precisions
@pytest.mark.parametrize("d", [6, 20, 150])
def test_a_given_matrix_with_constant_columns_keeps_its_variance(dtype, d, rng):
    for _ in range(40):
        column = rng.integers(-3, 4, d) * (np.arange(d) != 2) * rng.uniform(1, 2) + (np.arange(d) == 0) * 5
        model = PCA().fit_covariance(np.outer(column, column).astype(dtype))
        assert model.rank_ == 1
        assert_allclose(model.explained_variance_[0], column @ column, rtol=oracle.tolerance(dtype))


def test_a_given_matrix_whose_entries_round_alike(rng):
    for _ in range(40):
        column = np.repeat(rng.uniform(1, 2, 2), 100)
        assert PCA().fit_covariance(np.outer(column, column).astype("f4")).rank_ == 1
