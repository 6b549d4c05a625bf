"""A short draw of the audit on realistic tables, and checks of its oracle."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import audit
import oracle
import realistic
from fixed_point import truth


@pytest.mark.parametrize("first", range(0, 150, 30))
def test_every_route_on_small_tables(first):
    assert [line for seed in range(first, first + 30) for line in audit.faults(seed)] == []


@pytest.mark.parametrize("shape", [(34, 43), (20, 90), (3000, 20), (400, 70)])
def test_every_route_on_larger_tables(shape):
    assert [line for seed in range(4) for line in audit.faults(seed, shape)] == []


@pytest.mark.parametrize("seed", range(6))
def test_the_oracle_agrees_with_mpmath(seed):
    X = realistic.table(seed, (30, 6)).X
    variances, expected = truth(X).variances, oracle.exactly(X).variances
    assert_allclose(variances, expected[: len(variances)], rtol=1e-13)
    assert (np.abs(expected[len(variances) :]) < 1e-60 * expected[0]).all()


def test_the_audit_catches_a_covariance_that_is_solved_plainly():
    caught = 0
    for seed in range(30):
        X = realistic.table(seed, (60, 8), np.float64).X
        try:
            audit.Judge(X).check_variances(np.linalg.eigvalsh(np.cov(X.T))[::-1].clip(min=0), True)
        except AssertionError:
            caught += 1
    assert caught >= 8


@pytest.mark.parametrize(
    "seed", [1000629, 1001831, 1002382, 1003194, 1004836, 1004863, 1007428, 1008750, 1019647, 2016632, 2018943]
)
def test_tables_that_a_long_draw_found_hard(seed):
    assert audit.faults(seed) == []
