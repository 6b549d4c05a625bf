"""PyTorch on the CPU. Its input is a tensor before the clock starts."""

from functools import partial
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from . import Way, Ways, direct_flop, few, first, with_numpy

torch.set_grad_enabled(False)
hold = torch.from_numpy
set_threads = torch.set_num_threads


def load(data: Any, dtype: str) -> Tensor:
    """Its own conversion, which unlike NumPy's is threaded."""
    array = np.asarray(data.to_numpy() if hasattr(data, "to_numpy") else data)
    return torch.from_dlpack(array).to(getattr(torch, dtype))


def scatter(X: Tensor, average: Tensor) -> Tensor:
    n, mean = len(X), average @ X
    return torch.addmm(torch.outer(mean, mean), X.T, X, beta=-n / (n - 1), alpha=1 / (n - 1))


def top(C: Tensor, k: int) -> tuple[Tensor, Tensor]:
    values, vectors = torch.linalg.eigh(C)
    return values[..., -k:].flip(-1), vectors[..., -k:].flip(-1)


def covariance(X: ndarray) -> Ways:
    average = hold(with_numpy.averager(X))
    yield Way("addmm", lambda X: scatter(X, average))


def correlation(X: ndarray) -> Ways:
    average = hold(with_numpy.averager(X))

    def call(X: Tensor) -> Tensor:
        C = scatter(X, average)
        scale = C.diagonal().rsqrt()
        return C.mul_(scale).mul_(scale[:, None])

    yield Way("addmm", call)


def fit(X: ndarray, k: int) -> Ways:
    (n, d), average = X.shape, hold(with_numpy.averager(X))

    def gram(X: Tensor) -> tuple[Tensor, Tensor]:
        G = X @ X.T
        means = G.mean(0)
        values, U = top(G.sub_(means).sub_((means - means.mean())[:, None]), k)
        return values / (n - 1), (U * values.rsqrt()).T @ X

    if n >= d:
        yield Way("addmm + eigh", lambda X: top(scatter(X, average), k), first, direct_flop(2 * n, d, d))
    else:
        yield Way("Gram", gram, first, direct_flop(2 * d, n, n))
    if few(k, X.shape):
        lowrank = partial(torch.pca_lowrank, q=k)  # six products with k vectors, converged or not
        yield Way("pca_lowrank", lowrank, lambda usv: usv[1] ** 2 / (n - 1), 12 * n * d * k)


def transform(X: ndarray, train: ndarray, k: int) -> Ways:
    axes, mean = with_numpy.basis(train, k)
    W, offset = hold(axes), hold(-axes @ mean)
    yield Way("linear", lambda X: torch.nn.functional.linear(X, W, offset), lambda Z: (Z.numpy(), axes, mean))


def inverse_transform(Z: ndarray, train: ndarray, k: int) -> Ways:
    axes, mean = with_numpy.basis(train, k)
    W, offset = hold(axes), hold(mean)
    yield Way("addmm", lambda Z: torch.addmm(offset, Z, W), lambda X: (X, axes, mean))


def eigh(A: ndarray, k: int) -> Ways:
    yield Way("eigh", torch.linalg.eigh, lambda pair: (pair[0][..., -k:], pair[1][..., -k:]))


def eigvalsh(A: ndarray, k: int) -> Ways:
    yield Way("eigvalsh", torch.linalg.eigvalsh, lambda values: values[..., -k:])


def stacked_scatter(X: Tensor) -> Tensor:
    X = X - X.mean(1, keepdim=True)
    return torch.bmm(X.mT, X).div_(X.shape[1] - 1)


def stacked_covariance(X: ndarray, normalize: bool) -> Ways:
    def normalized(X: Tensor) -> Tensor:
        C = stacked_scatter(X)
        scale = C.diagonal(dim1=1, dim2=2).rsqrt()
        return C.mul_(scale[:, None]).mul_(scale[:, :, None])

    yield Way("bmm", normalized if normalize else stacked_scatter)


def stacked_project(X: ndarray, axes: ndarray, mean: ndarray) -> Ways:
    V, shift = hold(axes).mT, hold(mean)[:, None]
    yield Way("baddbmm", lambda X: torch.baddbmm(shift @ V, X, V, beta=-1))


def stacked_reconstruct(Z: ndarray, axes: ndarray, mean: ndarray) -> Ways:
    W, shift = hold(axes), hold(mean)[:, None]
    yield Way("baddbmm", lambda Z: torch.baddbmm(shift, Z, W))


def batch_pca(X: ndarray, k: int) -> Ways:
    m, n, d = X.shape
    yield Way("bmm + eigh", lambda X: top(stacked_scatter(X), k), first, m * direct_flop(2 * n, d, d))


def local_pca(points: ndarray, neighbors: ndarray, k: int) -> Ways:
    indices, shape = hold(neighbors.ravel()), (*neighbors.shape, points.shape[1])
    yield Way("gather + eigh", lambda P: top(stacked_scatter(P.index_select(0, indices).view(shape)), k), first)


def rolling_pca(X: ndarray, k: int, window: int) -> Ways:
    yield Way("updates + eigh", lambda X: top(hold(with_numpy.window_covariances(X.numpy(), window)), k), first)


def stream(X: ndarray, k: int) -> Ways:
    batches, rows, d = X.shape
    n, ones = batches * rows, hold(np.ones(rows, X.dtype))

    def call(X: Tensor) -> tuple[Tensor, Tensor]:
        S, sums = X.new_zeros(d, d), X.new_zeros(d)
        for batch in X:
            S.addmm_(batch.T, batch)
            sums.addmv_(batch.T, ones)
        return top(S.addr_(sums, sums, alpha=-1 / n).div_(n - 1), k)

    yield Way("addmm", call, first)


def default_variances(X: ndarray) -> ndarray:
    return (torch.pca_lowrank(hold(X), q=min(X.shape))[1] ** 2 / (len(X) - 1)).numpy()
