"""Varimax and promax."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse
from scipy.spatial.transform import Rotation

import fastpca.sklearn
from fastpca import PCA
from routes import B

rng = np.random.default_rng(0)
FACTORS = rng.normal(size=(400, 3)) @ [[1, 0.4, 0.3], [0, 1, 0.2], [0, 0, 1]]
X = np.repeat(FACTORS, 4, axis=1) * rng.uniform(0.5, 2, 12) + 0.6 * rng.normal(size=(400, 12)) + 30


def criterion(loadings, normalize=True):
    rows = loadings / np.linalg.norm(loadings, axis=1, keepdims=True) if normalize else loadings
    return np.square(rows).var(axis=0).sum()


@pytest.mark.parametrize("normalize", [True, False])
def test_varimax_is_the_maximum(normalize):
    model = PCA(3).fit(X)
    rotation = model.rotate(normalize=normalize)

    def loss(angles):
        return -criterion(model.loadings_ @ Rotation.from_rotvec(angles).as_matrix(), normalize)

    best = optimize.minimize(loss, np.zeros(3), method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-15})
    assert_allclose(criterion(rotation.loadings, normalize), -best.fun, rtol=1e-12)
    assert_allclose(rotation.matrix.T @ rotation.matrix, np.eye(3), atol=1e-13)
    assert_array_equal(np.ptp(np.abs(rotation.loadings).argmax(axis=1).reshape(3, 4), axis=1), 0)


def test_varimax_leaves_a_start_that_is_level():
    angle = np.arctan(0.5)  # B's loadings lie this far to either side of its first axis
    turned = np.array([np.cos(np.pi / 4 - angle), np.sin(np.pi / 4 - angle)]) * np.sqrt(10 / 3)
    assert_allclose(np.sort(PCA().fit(B).rotate().loadings)[:, ::-1], [turned, turned])


def test_promax_is_the_least_squares_fit_to_the_fourth_powers():
    model = PCA(3, standardize=True).fit(X)
    start, promax = model.rotate().loadings, model.rotate("promax").loadings
    fitted = start @ np.linalg.lstsq(start, start * np.abs(start) ** 3, rcond=None)[0]
    cosines = (fitted / np.linalg.norm(fitted, axis=0)).T @ (promax / np.linalg.norm(promax, axis=0))
    assert_allclose(cosines.max(axis=0), 1, rtol=1e-12)


@pytest.mark.parametrize("method", ["varimax", "promax"])
@pytest.mark.parametrize(
    "options", [{}, {"standardize": True, "clip": 1.5}, {"whiten": "zca"}, {"n_components": 1}, {"n_components": 12}]
)
def test_the_parts_of_a_rotation_agree(method, options):
    model = PCA(**{"n_components": 3} | options).fit(X)
    before, rotation = model.components_.copy(), pickle.loads(pickle.dumps(model.rotate(method)))
    loadings, scores = rotation.loadings, rotation.transform(X)
    assert_allclose(loadings, model.loadings_ @ rotation.matrix, atol=1e-12)
    assert_allclose(np.atleast_2d(np.cov(scores.T)), rotation.correlation, atol=1e-11)
    rebuilt = (model.inverse_transform(model.transform(X)) - model.mean_) / model.scale_
    assert_allclose(scores @ loadings.T, rebuilt, atol=1e-10)
    assert_allclose(rotation.explained_variance.sum(), model.explained_variance_.sum())
    assert (np.diff(rotation.explained_variance) <= 0).all()
    assert_array_equal(loadings.max(axis=0), np.abs(loadings).max(axis=0))
    assert_allclose(rotation.transform(X[7]), scores[7])
    assert_allclose(rotation.transform(sparse.csr_array(X)), scores, atol=1e-10)
    assert_array_equal(model.components_, before)


def test_units_precision_and_constant_columns_change_nothing():
    right = PCA(3).fit(X).rotate("promax").loadings
    assert_allclose(PCA(3).fit(X * 1e-150).rotate("promax").loadings * 1e150, right, atol=1e-10)
    assert_allclose(PCA(3).fit(np.c_[X, np.ones(400)]).rotate("promax").loadings, np.r_[right, [[0] * 3]], atol=1e-10)
    single = fastpca.sklearn.PCA(3).fit(X.astype("f4")).rotate("promax")
    assert single.loadings.dtype == single.transform(X.astype("f4")).dtype == np.float32
    assert_allclose(single.loadings, right, atol=1e-4)


def test_labelled_rotations():
    frame = pd.DataFrame(X, np.arange(400) * 2, list("abcdefghijkl"))
    rotation = PCA(2, output_type="input").fit(frame).rotate()
    assert rotation.loadings.index.equals(frame.columns)
    scores = rotation.transform(frame.iloc[:, ::-1])
    assert (scores.index.equals(frame.index), list(scores)) == (True, ["RC1", "RC2"])
    assert_allclose(scores, PCA(2).fit(X).rotate().transform(X))


def test_what_cannot_be_rotated():
    with pytest.raises(ValueError, match=r"only 2 of the 4.*\.truncate\(2\)"):
        PCA().fit(np.c_[B, B]).rotate()
    with pytest.raises(ValueError, match="method"):
        PCA().fit(B).rotate("oblimin")
