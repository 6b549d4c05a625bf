"""Faiss, which works in float32 alone."""

from typing import Any

import faiss
import numpy as np
from numpy import ndarray

from . import Way, Ways, direct_flop
from .with_numpy import basis


def set_threads(count: int) -> None:
    faiss.omp_set_num_threads(count)


def train_on(X: ndarray, k: int) -> Any:
    model = faiss.PCAMatrix(X.shape[1], k)
    model.max_points_per_d = len(X)  # by default it fits a sample of the rows, which is another problem
    model.train(X)
    return model


def variances(model: Any, n: int) -> ndarray:
    return faiss.vector_to_array(model.eigenvalues)[: model.d_out] / (n - 1)  # it keeps sums of squares


def fit(X: ndarray, k: int) -> Ways:
    if X.dtype == np.float32:
        flop = direct_flop(max(X.shape), min(X.shape), k)
        yield Way("", lambda X: train_on(X, k), lambda model: variances(model, len(X)), flop)


def linear_map(train: ndarray, k: int) -> tuple[Any, ndarray, ndarray]:
    axes, mean = basis(train, k)
    model = faiss.LinearTransform(train.shape[1], k, True)
    faiss.copy_array_to_vector(axes.ravel(), model.A)
    faiss.copy_array_to_vector(-axes @ mean, model.b)
    model.is_trained = model.is_orthonormal = True
    return model, axes, mean


def transform(X: ndarray, train: ndarray, k: int) -> Ways:
    if X.dtype == np.float32:
        model, axes, mean = linear_map(train, k)
        yield Way("", model.apply if X.ndim == 2 else lambda x: model.apply(x[None]), lambda Z: (Z, axes, mean))


def inverse_transform(Z: ndarray, train: ndarray, k: int) -> Ways:
    if Z.dtype == np.float32:
        model, axes, mean = linear_map(train, k)
        # It restores only the part of the mean that the axes span.
        yield Way("", model.reverse_transform, lambda X: (X, axes, axes @ mean @ axes))


def default_variances(X: ndarray) -> ndarray:
    return variances(train_on(X.astype(np.float32), min(X.shape)), len(X))
