"""What most users run today: scikit-learn with default settings, and LAPACK through NumPy."""

from typing import Any

from numpy import ndarray
from sklearn.decomposition import PCA, IncrementalPCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from . import Way, Ways, with_numpy
from .with_sklearn import variances

SKLEARN = "scikit-learn"


def load(data: Any, dtype: str) -> Any:
    """They convert their input themselves."""
    return data


def fit(X: Any, k: int) -> Ways:
    yield Way(SKLEARN, PCA(k).fit, variances)


def sparse_fit(X: Any, k: int) -> Ways:
    if k < min(X.shape):  # its default solver refuses more
        yield from fit(X, k)


def standardized_fit(X: ndarray, k: int) -> Ways:
    n = len(X)
    yield Way(SKLEARN, make_pipeline(StandardScaler(), PCA(k)).fit, lambda steps: variances(steps[-1]) * (n - 1) / n)


def fit_transform(X: ndarray, k: int) -> Ways:
    yield Way(SKLEARN, PCA(k).fit_transform)


def batch_pca(X: ndarray, k: int) -> Ways:
    yield Way(SKLEARN, lambda X: [variances(PCA(k).fit(item)) for item in X], flop=1e8 * len(X))


def stream(X: ndarray, k: int) -> Ways:
    def call(X: ndarray) -> IncrementalPCA:
        model = IncrementalPCA(k)
        for batch in X:
            model.partial_fit(batch)
        return model

    if k <= X.shape[1]:  # it needs k rows in a batch
        yield Way(SKLEARN, call, variances, len(X) * (1e8 + 4 * X[0].size * min(X[0].shape)))


def eigh(A: ndarray, k: int) -> Ways:
    for way in with_numpy.eigh(A, k):
        yield Way("LAPACK", way.call, way.read)


def eigvalsh(A: ndarray, k: int) -> Ways:
    for way in with_numpy.eigvalsh(A, k):
        yield Way("LAPACK", way.call, way.read)
