"""AMD's AOCL Data Analytics."""

import warnings
from typing import Any

from aoclda.basic_stats import correlation_matrix, covariance_matrix
from aoclda.factorization import PCA
from numpy import ndarray

from . import Way, Ways, direct_flop

# It warns about arrays of one row or column, which are in both memory orders at once.
warnings.filterwarnings("ignore", "Cannot determine storage scheme|The provided array had a different order")


def covariance(X: ndarray) -> Ways:
    yield Way("", covariance_matrix)


def correlation(X: ndarray) -> Ways:
    yield Way("", correlation_matrix)


def choose(X: ndarray) -> tuple[str, float]:
    n, d = X.shape
    return ("syevd", direct_flop(n, d, d)) if n >= d else ("auto", 4 * direct_flop(d, n, n))


def fit(X: ndarray, k: int, method: str = "covariance") -> Ways:
    solver, flop = choose(X)
    model = PCA(k, method=method, solver=solver)  # reused, since making one costs more than a small fit
    yield Way(solver, model.fit, lambda model: model.variance, flop)


def standardized_fit(X: ndarray, k: int) -> Ways:
    return fit(X, k, "correlation")


def fit_transform(X: ndarray, k: int) -> Ways:
    solver, flop = choose(X)
    model = PCA(k, solver=solver)
    yield Way(solver, lambda X: model.fit(X).transform(X), flop=flop)


def fitted(X: ndarray, train: ndarray, k: int) -> tuple[PCA, Any]:
    # A model converts every input to the memory order that it was fitted in.
    model = PCA(k).fit(train.copy(order="F" if X.flags.fnc else "C"))
    return model, lambda result: (result, model.principal_components, model.column_means)


def transform(X: ndarray, train: ndarray, k: int) -> Ways:
    model, read = fitted(X, train, k)
    yield Way("", model.transform if X.ndim == 2 else lambda x: model.transform(x[None]), read)


def inverse_transform(Z: ndarray, train: ndarray, k: int) -> Ways:
    model, read = fitted(Z, train, k)
    yield Way("", model.inverse_transform, read)


def default_variances(X: ndarray) -> ndarray:
    return PCA(min(X.shape)).fit(X).variance
