"""A share of no variance at all is reached by one component, on every route."""

import numpy as np
import pytest

from fastpca import PCA
from oracle import SOLVERS, assert_orthonormal


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_share_of_a_wide_constant_table(solver):
    model = PCA(0.9, solver=solver).fit(np.ones((40, 1000)))
    assert model.explained_variance_.tolist() == [0]
    assert_orthonormal(model.components_)
