"""`batch_pca` of the groups of a table's rows."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastpca import batch_pca

LABELS = {
    "small integers": lambda codes: codes.astype("i2") - 7,
    "far integers": lambda codes: codes * 2**45,
    "floats": lambda codes: np.where(codes == 0, np.resize([0.0, -0.0], len(codes)), codes / 3),
    "dates": lambda codes: codes.astype("M8[D]"),
    "strings": lambda codes: codes.astype(str),
    "a list": lambda codes: codes.astype(str).tolist(),
    "categories": lambda codes: pd.Series(codes.astype(str), dtype="category"),
    "polars": lambda codes: pl.Series(codes.astype(str)),
}


@pytest.mark.parametrize("kind", LABELS)
def test_each_label_is_an_item(kind, rng):
    X, labels = rng.normal(size=(6000, 3)), LABELS[kind](rng.zipf(1.2, 6000) % 2000 - 1)
    result, grouped = batch_pca(X, groups=labels), pd.DataFrame(X).groupby(np.asarray(labels))
    assert_array_equal(result.groups, np.unique(np.asarray(labels)))
    assert_array_equal(result.n_samples, grouped.size())
    assert_allclose(result.mean, grouped.mean(), atol=1e-14)
    assert_allclose(result.explained_variance.sum(axis=1), grouped.var().sum(axis=1, skipna=False))


@pytest.mark.parametrize("d", [4, 30, 100])
def test_groups_of_any_size(d, rng):
    labels = rng.permutation(np.repeat(np.arange(8), [2, 3, 9, 40, 129, 300, 1000, 10_000]))
    X, weights = rng.normal(size=(len(labels), d)), rng.integers(1, 3, len(labels))
    result = batch_pca(X, 3, groups=labels, sample_weight=weights)
    for group in range(8):
        matrix = np.cov(X[labels == group].T, fweights=weights[labels == group])
        assert_allclose(result.explained_variance[group], np.linalg.eigvalsh(matrix)[:-4:-1], atol=1e-12)


def test_no_rows_give_no_groups():
    assert batch_pca(np.empty((0, 2)), groups=[]).components.shape == (0, 2, 2)


@pytest.mark.parametrize(
    "labels",
    [
        [1, 1, np.nan],
        ["a", "a", None],
        ["a", "a", np.nan],
        pd.array(["a", "a", None], "string"),
        np.array([1, 1, "NaT"], "m8[s]"),
        np.ma.array([1, 1, 1], mask=[0, 0, 1]),
    ],
)
def test_missing_labels_are_refused(labels):
    with pytest.raises(ValueError, match="missing label at row 2"):
        batch_pca(np.eye(3), groups=labels)


def test_bad_labels():
    frame = pd.DataFrame(np.eye(3))
    with pytest.raises(ValueError, match="one label for each of the 3 rows"):
        batch_pca(frame, groups=[0, 1])
    with pytest.raises(ValueError, match="another order"):
        batch_pca(frame, groups=frame[0][::-1])
    with pytest.raises(TypeError, match="cannot be sorted"):
        batch_pca(frame, groups=np.array([1, "a", 1], object))
