"""The Gram and Krylov routes add up whole rows, so the rounding of wide columns reaches every variance."""

import numpy as np
import pytest

import audit
import oracle
import realistic
from fastpca import PCA
from fastpca._linalg import blocks


@pytest.mark.parametrize(("seed", "shape"), [(11, None), (41, None), (324, (11, 27)), (681, None), (926, (22, 37))])
@pytest.mark.parametrize("solver", ["gram", "krylov"])
def test_small_variances_beside_timestamps_and_totals(seed, shape, solver):
    X, weights, _ = realistic.table(seed, shape)
    judge = audit.Judge(X, weights)
    for k in 2, None:
        if solver == "krylov" or len(X) < 50:
            judge.check_variances(PCA(k, solver=solver).fit(X, sample_weight=weights).explained_variance_, False)


def test_float32_products_are_kept_when_a_small_rest_is_resolved(monkeypatch):
    X = oracle.with_spectrum(np.arange(1.0, 200) ** -0.8, 200, 2000).astype(np.float32)
    calls, gram = [], blocks.gram
    monkeypatch.setattr(blocks, "gram", lambda *arguments: calls.append(1) or gram(*arguments))
    model, reference = PCA(60, solver="gram").fit(X), oracle.by_svd(X)
    assert not calls, "the rows were summed in float64"
    oracle.assert_model(model, reference)
    assert model.noise_variance_ * (2000 - 60) == pytest.approx(reference.variances[60:].sum(), rel=1e-4)
