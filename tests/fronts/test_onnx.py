"""A converted estimator gives the same scores in ONNX Runtime."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

from fastpca.sklearn import PCA, register_onnx_converter
from oracle import with_spectrum
from routes import both_precisions

skl2onnx, onnxruntime = pytest.importorskip("skl2onnx"), pytest.importorskip("onnxruntime")
X = with_spectrum(np.geomspace(5, 0.1, 7), 60) + 1000 * np.arange(7)


def in_onnx(model, rows):
    register_onnx_converter()
    session = onnxruntime.InferenceSession(skl2onnx.to_onnx(model, rows[:1]).SerializeToString())
    (result,) = session.run(None, {"X": rows})
    assert session.get_outputs()[0].shape[1] == result.shape[1]
    return result


@both_precisions
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"whiten": True, "standardize": True},
        {"whiten": "zca"},
        {"standardize": "pareto", "feature_weight": X[0] ** 2},
    ],
)
def test_same_scores(options, dtype):
    model = PCA(3, **options).fit(X.astype(dtype))
    expected = model.transform(X.astype(dtype))
    assert_allclose(in_onnx(model, X.astype(dtype)), expected, atol=30 * np.finfo(dtype).eps * abs(expected).max())


def test_clipping_in_a_pipeline():
    model = make_pipeline(MinMaxScaler(), PCA(3, standardize=True, clip=1)).fit(X)
    assert_allclose(in_onnx(model, X), model.transform(X), atol=1e-9)
